"""`runs resume`, and the ways in which a run stops."""

import json
import signal
import threading
import time

import pytest

from runreg.registry import InputError, doctor, summarize
from runreg.registry.db import bodies
from runreg.registry.recording import change_run
from runreg.runner import Taskset, evaluate, resume, reward

from support.model_server import ModelServer, Raw, last_text
from support.mounts import in_mount_namespace
from support.stores import assert_one_identity, lines_of


def write_quiz(path, numbers, **changed):
    rows = [{"id": f"q{n}", "prompt": f"say {n}", "answer": f"say {n}"} | changed.get(f"q{n}", {}) for n in numbers]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def quiz(tmp_path):
    return write_quiz(tmp_path / "quiz.jsonl", range(6))


@pytest.fixture
def partial(registry, server, quiz):
    """q0 and q2 are done, q1 failed, and a token limit kept the rest from running."""
    server.answer = lambda request: Raw(400, "refused") if last_text(request) == "say 1" else last_text(request)
    settings = {"max_concurrent": 1, "max_total_tokens": 28, "sampling": {"temperature": 0}}
    (run,) = evaluate(quiz, registry=registry, model="m", base_url=server.url, **settings)
    assert (run.status, run.episodes, run.errors) == ("interrupted", 3, 1)
    assert "28 tokens" in run.error
    server.requests.clear()
    return run


def test_resume_matches_tasks_by_identity_and_takes_a_new_endpoint_key_and_directory(
    registry, partial, quiz, tmp_path, monkeypatch
):
    kept = registry.episodes(partial.id)
    write_quiz(quiz, reversed(range(6)))
    monkeypatch.setenv("NEW_KEY", "a-new-key")
    monkeypatch.chdir("/")
    with ModelServer() as moved:
        run = resume(
            partial.id,
            registry=registry,
            base_url=moved.url,
            api_key_var="NEW_KEY",
            max_concurrent=4,
            max_total_tokens=999,
        )
        assert sorted(map(last_text, moved.requests)) == ["say 1", "say 3", "say 4", "say 5"]
        assert resume(partial.id, registry=registry) == run
        assert len(moved.requests) == 4

    assert (run.id, run.status, run.episodes, run.errors, run.mean_reward_all) == (partial.id, "completed", 6, 0, 1.0)
    assert assert_one_identity(registry, run.id)[:2] == [kept[0], kept[2]]
    assert lines_of(registry.store.root.path / run.dir / "superseded.jsonl") == [kept[1].to_json() + b"\n"]


def test_a_limit_counts_what_was_spent_before_the_resume(registry, partial, server):
    assert (resume(partial.id, registry=registry).status, server.requests) == ("interrupted", [])


def test_a_change_that_affects_results_is_refused_by_name(registry, place, partial, quiz, server):
    def refused(cause, **settings):
        with pytest.raises(InputError, match=cause):
            resume(partial.id, registry=registry, **settings)

    before = place.files()
    refused(r"sampling\.temperature \(0 -> 1\)", sampling={"temperature": 1})
    refused(r"sampling\.top_p \(unset -> 0\.5\)", sampling={"top_p": 0.5})
    refused(r"seed \(0 -> 2\), model \('m' -> 'other'\)", model="other", seed=2)
    refused("scorer", scorer="includes")
    write_quiz(quiz, range(6), q2={"answer": "other"})
    refused("the prompt or answer of 'q2' has changed")
    write_quiz(quiz, [1, 2, 3, 4, 5, 6])
    refused("'q0' is no longer among them")
    write_quiz(quiz, range(7))
    refused("there are 7 now, and there were 6")
    write_quiz(quiz, range(6), q5={"prompt": "other"})
    refused("a task that has not run yet has changed")
    assert (server.requests, registry.get_run(partial.id)) == ([], partial)
    assert {name: data for name, data in place.files().items() if ".runreg" not in name}.items() <= before.items()

    config = place.root / partial.dir / "config.toml"
    config.write_text(config.read_text().replace("temperature = 0", "temperature = 2"))
    refused(r"sampling\.temperature \(0 -> 2\)")


def test_so_is_a_change_in_the_tasksets_code_or_in_a_variable(registry, server, monkeypatch):
    def taskset(weight=1.0, judge="j"):
        class Judged(Taskset):
            agents = ("solver", "judge")

            def tasks(self):
                return ["hi"]

            def setup(self, agents):
                agents.judge.model, agents.judge.trainable = judge, False

            correct = reward(weight=weight, name="correct")(lambda self, rollout: 1)

        return Judged

    monkeypatch.setenv("STYLE", "Be brief.")
    (run,) = evaluate(taskset(), registry=registry, model="m", base_url=server.url, system_prompt="${env:STYLE}")
    assert resume(run.id, registry=registry, taskset=taskset()) == run
    with pytest.raises(InputError, match=r"agents\.judge\.model \('j' -> 'k'\), weights\.correct \(1\.0 -> 10\.0\)"):
        resume(run.id, registry=registry, taskset=taskset(10, "k"))
    monkeypatch.setenv("STYLE", "Be wordy.")
    with pytest.raises(InputError, match=r"from_variables\.system_prompt"):
        resume(run.id, registry=registry, taskset=taskset())


def test_a_run_that_no_eval_started_cannot_be_resumed(registry):
    with registry.start_run("by hand") as run, pytest.raises(InputError, match="still running"):
        resume(run.id, registry=registry)
    with pytest.raises(InputError, match="not started by `runs eval`"):
        resume(run.id, registry=registry)


def test_resume_reads_no_bodies_and_completes_the_mirror_before_it_calls_the_model(registry, server, quiz, monkeypatch):
    shared = {"registry": registry, "max_concurrent": 1}
    (run,) = evaluate(quiz, model="m", base_url=server.url, max_total_tokens=28, **shared)
    with monkeypatch.context() as patch:
        patch.setattr(bodies, "assemble", None)
        assert resume(run.id, max_total_tokens=56, **shared).episodes == 4

    path, seen = registry.store.root.path / run.dir, []
    for lost in (path / "traces.jsonl", *path.glob("q0/*/*")):
        lost.unlink()
    server.answer = lambda request: (
        seen.append((len(lines_of(path / "traces.jsonl")), len(list(path.glob("q0/*/*"))))) or ""
    )
    resume(run.id, max_total_tokens=999, **shared)
    assert seen == [(4, 2), (5, 2)]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
@pytest.mark.slow
def test_a_signal_keeps_what_has_finished_and_names_the_way_on(place, registry, server, quiz, number, code):
    release = threading.Event()
    server.answer = lambda request: (len(server.requests) > 3 and release.wait(60)) and "" or last_text(request)  # noqa: RUF021
    process = place.start("eval", quiz, "-m", "m", "-b", server.url, "-c", 1, "--json")
    try:
        while len(server.requests) < 4 and process.poll() is None:
            time.sleep(0.02)
        with pytest.raises(InputError, match=f"process {process.pid}"):
            resume("latest", registry=registry)
        process.send_signal(number)
        out, err = process.communicate(timeout=30)
    finally:
        release.set()
        process.kill()

    (run,) = json.loads(out)
    assert (process.returncode, run["status"], run["episodes"]) == (code, "interrupted", 3)
    assert f"runs resume {run['id']}\n" in err
    assert doctor(place.root, place.db).findings == []
    (resumed,) = place.runs("resume", run["id"], "-c", 2, "--json").json
    assert (resumed["id"], resumed["status"], resumed["episodes"], len(server.requests)) == (
        run["id"],
        "completed",
        6,
        7,
    )
    assert any("may have billed" in note for note in summarize(registry, run["id"]).notes)


@pytest.mark.parametrize("status", ["crashed", "interrupted"])
def test_a_crash_leaves_a_note_on_the_cost_and_a_budget_does_not(place, registry, partial, status):
    def notes():
        return [note for note in summarize(registry, partial.id).notes if "may have billed" in note]

    change_run(registry.store, partial.id, lambda _: {"status": status})
    before = notes()
    assert resume(partial.id, registry=registry, max_total_tokens=999).status == "completed"
    assert (len(before), notes()) == (status == "crashed", before)
    assert doctor(place.root, place.db).findings == []


@pytest.mark.slow
def test_a_full_disk_stops_the_run_before_more_is_spent_and_says_so(place, server, tmp_path):
    quiz = write_quiz(tmp_path / "long.jsonl", range(500))
    server.answer = lambda request: "x" * 20_000
    place.root.mkdir()
    script = f"""
        mount -t tmpfs -o size=1500k none "$RUNS_ROOT"
        runs eval {quiz} -m m -b {server.url} -c 4 || echo "exit $?"
        mount -o remount,size=100m "$RUNS_ROOT"
        runs list --json > stopped.json
        runs doctor --repair
    """
    done = in_mount_namespace(script, place.variables)
    (run,) = json.loads((tmp_path / "stopped.json").read_text())
    assert "exit 1" in done.stdout
    assert "No space left on device" in done.stderr or "disk is full" in done.stderr
    assert f"runs resume {run['id']}" in done.stderr
    assert run["status"] in ("failed", "crashed")
    assert 0 < run["episodes"] <= len(server.requests) <= run["episodes"] + 4 < 100
