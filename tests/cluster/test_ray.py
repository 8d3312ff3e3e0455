"""Evals on real Ray clusters. This process never imports Ray."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import zipfile
from pathlib import Path

import pytest

from runreg.registry import InputError
from runreg.runner import evaluate
from runreg.runner.cluster import packing
from runreg.runner.cluster.job import Job
from runreg.runner.config.model import EvalConfig

from support import PROJECT, missing, verifiers
from support.model_server import Raw, last_text
from support.ray_cluster import QUIET, only_loopback, two_nodes
from support.stores import assert_one_identity, finish

KEY, JUDGE_KEY, HEADER_KEY = "sk-policy-0123456789abcdef", "judge-0123456789abcdef", "team-0123456789abcdef"
TASKSET = """
import json, os, pathlib
from runreg.runner import Taskset, group_reward, metric, reward
from helpers.marks import mark

PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 5000}}

class Words(Taskset):
    agents = ("agent", "judge")

    def __init__(self, words):
        self.words = pathlib.Path(words).read_text().split()

    def setup(self, agents):
        agents.judge.api_key_var, agents.judge.trainable = "FOR_THE_JUDGE", False

    def tasks(self):
        self.bonus = json.loads((pathlib.Path(__file__).parent / "bonus.json").read_text())
        return [{"id": word, "prompt": [{"role": "user", "content": [PICTURE, {"type": "text", "text": word}]}]}
                for word in self.words]

    @reward
    async def length(self, rollout):
        await rollout.agents.judge.run("judge")
        rollout.info["odd"] = [b"\\0", float("nan"), "\\ud800", 2**70, {1}]
        if rollout.task.id == "raises":
            raise ValueError("no")
        if rollout.task.id == "endless":
            rollout.info["itself"] = rollout.info
        return mark(rollout.reply) + self.bonus

    @metric
    def node(self, rollout):
        return int(os.environ.get("RAY_RAYLET_PID", 0))

    @group_reward
    def place(self, rollouts):
        return list(range(len(rollouts)))
"""


@pytest.fixture(scope="module")
def cluster():
    with two_nodes() as started:
        yield started


def episodes_of(place):
    with place.open() as registry:
        return assert_one_identity(registry, "latest")


def outcome(episode):
    """All but ids, times and the node."""
    own = {"id", "run", "episode_id", "group_id", "dir", "started_at", "finished_at", "seconds", "metrics"}

    def rest(value):
        if isinstance(value, dict):
            return {name: rest(item) for name, item in value.items() if name not in own}
        return list(map(rest, value)) if isinstance(value, list) else repr(value)

    return (episode.task.id, episode.rollout), rest(episode.to_dict())


def processes_with(mark):
    """Each process that has this in its title or its variables, with its parent."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if mark.encode() in (process / "environ").read_bytes() + (process / "cmdline").read_bytes():
                found[int(process.name)] = int((process / "stat").read_text().rpartition(")")[2].split()[1])
        except OSError:
            continue
    return found


def kill_node(raylet):
    """With its actor, which would otherwise finish its calls first."""
    (actor,) = (pid for pid, parent in processes_with("ray::Actor").items() if parent == raylet)
    for pid in (raylet, actor):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.slow
def test_a_run_that_loses_a_node_ends_as_a_local_one_does(cluster, new_place, tmp_path):
    words = [*("w" * length for length in range(1, 15)), "raises", "endless"]
    (tmp_path / "evals/helpers").mkdir(parents=True)
    (tmp_path / "evals/words.py").write_text(TASKSET)
    (tmp_path / "evals/helpers/marks.py").write_text("mark = len")
    (tmp_path / "evals/bonus.json").write_text("0.5")
    (tmp_path / "words.txt").write_text(" ".join(words))
    server, place, local = cluster.server, new_place(), new_place()
    keys = {"OPENAI_API_KEY": KEY, "FOR_THE_JUDGE": JUDGE_KEY, "TEAM": HEADER_KEY}
    most_in_flight = []

    def kill_a_node():
        most_in_flight.append(server.most_in_flight)
        kill_node(cluster.raylets[0])

    both_are_busy = threading.Barrier(6, kill_a_node, timeout=60)

    def answer(request):
        word = "fine" if last_text(request) == "judge" else last_text(request)[1]["text"]
        if len(word) > 5 and not most_in_flight:
            both_are_busy.wait()
        return word

    server.answer, server.requests = answer, []
    flags = ["--args.words", "words.txt", "--headers.X-Key", "${env:TEAM}", "-r", 3, "-c", 6]
    done = cluster.runs(
        place, "eval", "evals/words.py", *flags, "-m", "m", "--ray-address", cluster.address, "--json", env=keys
    )
    requests = list(server.requests)
    config = place.root / done.json[0]["dir"] / "config.toml"
    assert 'executor = "ray"' in config.read_text()
    cluster.runs(local, "eval", "@", config, "--executor", "local", env=keys)

    episodes = episodes_of(place)
    assert sorted((item.task.id, item.rollout) for item in episodes) == sorted((w, n) for w in words for n in range(3))
    assert place.execute("select count(*), count(distinct group_id) from episode_history") == [(48, 16)]
    assert dict(map(outcome, episodes)) == dict(map(outcome, episodes_of(local)))
    good = [item for item in episodes if item.status == "ok"]
    assert len(good) == 42
    assert all(item.reward == len(item.task.id) + 0.5 + item.rollout and item.artifacts for item in good)
    assert {item.traces[0].metrics["node"] for item in good} == set(cluster.raylets)
    assert len(requests) == 48 * 2 + 3  # the group that the node held ran twice
    assert most_in_flight == [6]
    sent = {(request["_headers"]["authorization"], request["_headers"].get("x-key")) for request in requests}
    assert sent == {(f"Bearer {KEY}", HEADER_KEY), (f"Bearer {JUDGE_KEY}", None)}
    written = [path.read_bytes() for top in (place.root, cluster.home) for path in top.rglob("*") if path.is_file()]
    assert not [key for key in keys.values() for text in (*written, done.err.encode()) if key.encode() in text]


@pytest.mark.slow
def test_a_suites_prompts_are_made_before_they_travel(cluster, sqlite_place, tmp_path):
    (tmp_path / "quiz").mkdir()
    (tmp_path / "quiz/a.csv").write_text("question,system,answer\n1,Own.,Q1\n")
    (tmp_path / "train.csv").write_text("question,answer\n2,Q2\n")
    (tmp_path / "prompt.j2").write_text("Q{{ question }}")
    cluster.server.answer = lambda request: " ".join(message["content"] for message in request["messages"])
    flags = (
        "--template-file",
        "prompt.j2",
        "--few-shot",
        1,
        "--few-shot-file",
        "train.csv",
        "--system-prompt",
        "Mine.",
    )
    cluster.runs(sqlite_place, "eval", "quiz", "-m", "m", *flags, "--ray-address", cluster.address)
    with sqlite_place.open() as registry:
        (episode,) = registry.episodes(registry.get_run("latest").id)
    assert (episode.task.data, episode.traces[0].messages[-1].text) == ({"subset": "a"}, "Mine. Q2 Q2 Q1")


@pytest.mark.slow
def test_ctrl_c_and_a_refused_key_stop_a_run_that_any_executor_resumes(cluster, sqlite_place, tmp_path):
    (tmp_path / "echo.csv").write_text("question,answer\n" + "".join(f"{n},{n}\n" for n in range(40)))
    server, place, stuck, released = cluster.server, sqlite_place, threading.Event(), threading.Event()

    def answer(request):
        if last_text(request) == "10":
            stuck.set()
            released.wait(60)
        return last_text(request)

    server.answer = answer
    arguments = ("eval", "echo.csv", "-m", "m", "-c", 1, "--executor", "ray")
    running = cluster.start(place, *arguments, env={"RAY_ADDRESS": cluster.address, "MARK": str(tmp_path)})
    while not stuck.wait(0.1):
        assert running.poll() is None, running.communicate()
    os.killpg(running.pid, signal.SIGINT)
    assert "runs resume" in finish(running, 130).err
    released.set()
    assert place.execute("select status, episodes from runs") == [("interrupted", 10)]
    assert processes_with(f"MARK={tmp_path}") == {}

    server.answer = lambda request: Raw(401, {"error": {"message": "Who?"}})
    refused = cluster.runs(place, "resume", "latest", "--ray-address", cluster.address, code=1)
    assert "refused the API key" in refused.err
    assert place.execute("select status, episodes, errors from runs") == [("failed", 11, 1)]

    server.answer = last_text
    cluster.runs(place, "resume", "latest", "--executor", "local")
    assert [episode.reward for episode in episodes_of(place)] == [1] * 40


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("runreg-9.0.dist-info/METADATA", "Name: runreg\nVersion: 9.0", "has runreg 9.0, not"),
        pytest.param("runreg/__init__.py", "raise ImportError", "cannot import runreg", marks=pytest.mark.soak),
    ],
)
@pytest.mark.slow
def test_a_node_without_this_runreg_is_named_before_anything_is_recorded(
    cluster, sqlite_place, request, file, text, said
):
    path = cluster.home / "packages" / file
    path.parent.mkdir()
    request.addfinalizer(lambda: shutil.rmtree(path.parent))
    path.write_text(text)
    done = cluster.runs(sqlite_place, "eval", "arithmetic", "-m", "m", "--ray-address", cluster.address, code=2)
    assert said in done.err
    assert "pip install 'runreg[ray]==" in done.err
    assert not list(sqlite_place.root.glob("arithmetic*"))


def test_what_is_wrong_on_this_machine_is_said_before_ray_is_imported(tmp_path, monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    settings = {"model": "baseline/careful", "root": tmp_path / "store", "ray_address": "127.0.0.1:9"}
    with pytest.raises(InputError, match=r"Could not reach the Ray cluster at 127\.0\.0\.1:9.*refused"):
        evaluate("arithmetic", **settings)
    with pytest.raises(InputError, match="train run would learn from another model"):
        evaluate("arithmetic", kind="train", agents={"agent": {"model": "baseline/sloppy"}}, **settings)
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install 'runreg\[ray\]'"):
        evaluate("arithmetic", **settings)
    assert not list(tmp_path.glob("store/arithmetic*"))
    (run,) = evaluate("arithmetic", executor="local", num_tasks=1, **settings)
    assert not {"executor", "ray_address"} & run.config.keys()


def test_stores_keys_and_environments_do_not_travel(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    travel = ["set.py", "data/a.csv"]
    stay = [".env", "prod.env", ".git/x", "env/pyvenv.cfg", "env/x.py", "store/.runreg/x", "store/y", "big/x", "a.log"]
    for name, text in (dict.fromkeys(travel + stay, "x") | {"notes.txt": KEY, ".rayignore": "big/\n*.log"}).items():
        (tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "code" / name).write_text(text)
    (tmp_path / "code/data/up").symlink_to(tmp_path / "code")
    monkeypatch.chdir(tmp_path / "code")
    config = EvalConfig(taskset="set.py", args={"listed": ["big/x", "a.log"], "key": "prod.env"})
    job = Job("1", config.model_dump(), {}, {}, False, str(tmp_path), str(tmp_path / "code"))
    warnings = []
    packing.pack(job, tmp_path / "none", tmp_path / "files.zip", warnings.append)
    with zipfile.ZipFile(tmp_path / "files.zip") as packed:
        assert {name.partition("/code/")[2] for name in packed.namelist()} == {"", *travel}
    assert warnings == [f"{tmp_path}/code/notes.txt holds a key, so it is not sent to the workers."]
    with (tmp_path / "code/data/weights").open("wb") as file:
        file.truncate(packing.MAX_BYTES)
    with pytest.raises(Exception, match=r"much of it in data\. List what the workers do not need in .*\.rayignore"):
        packing.pack(job, tmp_path / "none", tmp_path / "files.zip", warnings.append)


SCRIPT = """
import os, sys
from runreg.runner import Taskset, evaluate, reward

class Own(Taskset):
    def __init__(self, parent):
        self.parent = parent

    def tasks(self):
        return ["Reverse this text: one", "Reverse this text: two"]

    @reward
    def elsewhere_but_at_home(self, rollout):
        return os.getpid() != self.parent and os.environ["HOME"] == home

home, before = os.environ["HOME"], dict(os.environ)
(run,) = evaluate(Own(os.getpid()), model="baseline/careful", executor="ray", max_concurrent=1)
assert (run.status, run.episodes, run.mean_reward) == ("completed", 2, 1), run
assert dict(os.environ) == before and "ray" not in sys.modules
"""


@pytest.mark.slow
def test_a_local_ray_contacts_no_other_host_and_leaves_nothing(sqlite_place, tmp_path):
    """The quiet settings are left to runreg, so this runs only where there is no other host."""
    if not only_loopback():
        pytest.skip("This machine does not allow a network namespace.")
    if not shutil.which("strace"):
        missing("strace is not installed.")
    (tmp_path / "code").mkdir()
    (tmp_path / "code/script.py").write_text(SCRIPT)
    calls = tmp_path / "calls"
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmsg,sendmmsg,bind", "-o", calls]
    variables = {name: value for name, value in sqlite_place.variables.items() if not name.startswith("RAY_")}
    command = [*only_loopback(), *trace, sys.executable, "code/script.py"]
    # strace ends only when the last process that it follows has.
    done = finish(subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))

    assert done.err == ""
    text = calls.read_text(errors="replace")
    pattern = r'(connect|send\w+)\(.*sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"'
    reached = {(host, port) for _, port, host in re.findall(pattern, text)}
    assert len(reached) > 3
    assert {host for host, _ in reached} <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "53" not in {port for _, port in reached}
    (scratch,) = set(re.findall(r'sun_path="(/.*?/runreg-\w+)/', text))
    assert not Path(scratch).exists()


FATAL = """
import os
from runreg.runner import Taskset, reward

class Fatal(Taskset):
    def __init__(self, every):
        self.every = every

    def tasks(self):
        return [{"id": str(number), "prompt": "hi"} for number in range(1, 13)]

    @reward
    def survives(self, rollout):
        return int(rollout.task.id) % self.every or os._exit(1)
"""


@pytest.mark.soak
def test_a_task_that_kills_its_worker_fails_alone_and_many_of_them_stop_the_run(cluster, new_place, tmp_path):
    (tmp_path / "fatal.py").write_text(FATAL)
    cluster.server.answer = last_text
    arguments = ("eval", "fatal.py", "-m", "m", "--ray-address", cluster.address)
    cluster.runs(one := new_place(), *arguments, "--args.every", 7, "-c", 4)
    episodes = episodes_of(one)
    assert len(episodes) == 12
    assert [(item.task.id, item.error.type) for item in episodes if item.error] == [("7", "WorkerEnded")]
    done = cluster.runs(every := new_place(), *arguments, "--args.every", 1, "-c", 1, code=1)
    assert "3 tasks in a row" in done.err
    assert every.execute("select status, episodes, errors from runs") == [("failed", 3, 3)]


@pytest.mark.soak
def test_a_node_that_ray_is_slow_to_miss_fails_no_task(sqlite_place, tmp_path):
    (tmp_path / "echo.csv").write_text("question,answer\n" + "".join(f"{n},{n}\n" for n in range(200)))
    with two_nodes(SLOW_TO_NOTICE="1") as cluster:

        def answer(request):
            if last_text(request) == "20" and len(cluster.raylets) == 2:
                kill_node(cluster.raylets.pop())
            time.sleep(0.5)
            return last_text(request)

        cluster.server.answer = answer
        cluster.runs(sqlite_place, "eval", "echo.csv", "-m", "m", "-c", 8, "--ray-address", cluster.address)
        assert len(cluster.server.requests) > 200
    assert [episode.reward for episode in episodes_of(sqlite_place)] == [1] * 200


@pytest.mark.soak
@pytest.mark.parametrize("lost", ["head", "raylets"])
def test_a_lost_cluster_leaves_a_run_that_resumes(sqlite_place, tmp_path, lost):
    (tmp_path / "echo.csv").write_text("question,answer\n" + "".join(f"{n},{n}\n" for n in range(400)))
    with two_nodes() as cluster:
        doomed = [cluster.head] if lost == "head" else list(cluster.raylets)

        def answer(request):
            while last_text(request) == "5" and doomed:
                os.kill(doomed.pop(), signal.SIGKILL)
            time.sleep(0.5)
            return last_text(request)

        cluster.server.answer = answer
        flags = ("-c", 2, "--timeout", 4, "--ray-address", cluster.address)
        done = cluster.runs(sqlite_place, "eval", "echo.csv", "-m", "m", *flags, code=1)
        assert "cannot go on with the Ray cluster" in done.err
        assert "runs resume" in done.err
        assert sqlite_place.execute("select status, episodes >= 4, errors from runs") == [("failed", 1, 0)]
        cluster.server.answer = last_text
        cluster.runs(sqlite_place, "resume", "latest", "--executor", "local", "-c", 32)
    assert [episode.reward for episode in episodes_of(sqlite_place)] == [1] * 400


@pytest.mark.soak
@pytest.mark.parametrize(("version", "name"), [("0.3.1", ["--id", "sums_v0"]), ("0.4.0", ["sums_v1"])])
def test_verifiers_environments_give_what_they_give_locally(new_place, tmp_path, monkeypatch, version, name):
    (home := tmp_path / "home").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    verifiers.stay_offline(monkeypatch, home)
    offline = {name: value for name, value in os.environ.items() if name.startswith(("PRIME_", "HF_"))}
    arguments = ("eval", *name, "--python", verifiers.python(version), "-m", "m", "-n", 4, "-r", 2)
    with two_nodes(**offline) as cluster:
        shutil.copytree(home / ".local", cluster.home / ".local")
        assert str(PROJECT / "examples/verifiers") in os.environ["PYTHONPATH"]  # on this side alone
        cluster.server.answer = lambda request: str(sum(map(int, re.findall(r"\d+", verifiers.question_of(request)))))
        cluster.runs(place := new_place(), *arguments, "--ray-address", cluster.address)
        cluster.runs(local := new_place(), *arguments)
    query = "select task_id, rollout, status, reward from episodes order by 1, 2"
    assert place.execute(query) == local.execute(query)
    assert place.execute("select episodes, errors, mean_reward > 0 from runs") == [(8, 0, 1)]


@pytest.mark.slow
def test_a_grid_with_limits_runs_on_ray_and_is_reused_here(cluster, sqlite_place):
    cluster.server.answer, cluster.server.requests = lambda request: "crane", []
    flags = ["eval", "word-game", "-m", "m", "-n", 1, "--grid", "token_limit=14,28", "--time-limit", 600, "--json"]
    rows = cluster.runs(sqlite_place, *flags, "--ray-address", cluster.address).json
    assert [(row["status"], row["truncation_rate"], row["input_tokens"]) for row in rows] == [
        ("completed", 1, 11),
        ("completed", 1, 22),
    ]
    with sqlite_place.open() as registry:
        assert "ray" in registry.get_run(rows[1]["id"]).versions
    assert [row["reused_calls"] for row in cluster.runs(sqlite_place, *flags, "--reuse").json] == [1, 2]
    assert len(cluster.server.requests) == 3


@pytest.mark.slow
def test_workers_run_a_replys_tests_and_use_the_judges_prompt(cluster, sqlite_place, tmp_path):
    if not shutil.which("bwrap"):
        missing("bubblewrap is not installed.")
    rows = [{"text": "Write f.", "test_list": [f"assert f() == {number}"]} for number in (1, 2)]
    (tmp_path / "code.json").write_text(json.dumps(rows))
    (tmp_path / "judge.j2").write_text("Tidy? {{ reply }}")
    cluster.server.answer = lambda request: "CORRECT" if last_text(request).startswith("Tidy?") else "f = lambda: 1"
    flags = ["--metric", "judge", "--judge-prompt", "judge.j2", "--ray-address", cluster.address]
    cluster.runs(sqlite_place, "eval", "code.json", "-m", "m", *flags)
    traces = [episode.traces[0] for episode in episodes_of(sqlite_place)]
    found = sorted((trace.reward, trace.info["tests"]["outcome"], trace.metrics["judge"]) for trace in traces)
    assert found == [(0, "failed", 1), (1, "passed", 1)]
