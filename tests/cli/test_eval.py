"""`runs eval`, as a real process."""

import json
import os
import pty
import subprocess
import sys
import time
import tomllib

import pytest

from runreg.runner import EvalConfig

from support.model_server import Raw, last_text, tool_call
from support.stores import assert_one_identity


def play_arithmetic(request):
    if request["messages"][-1]["role"] == "tool":
        return last_text(request)
    expression = last_text(request).removeprefix("What is ").removesuffix("?")
    return (
        Raw(400, {"error": "refused"}) if expression[0] == "5" else tool_call("calculator", {"expression": expression})
    )


ROWS = [
    "select experiment, model, env_id, kind, status, episodes, errors, mean_reward, mean_reward_all from runs",
    "select task_id, rollout, task_hash, model, group_id, status, error, reward from episodes order by 1, 2",
    "select task_id, agent, trainable, reward, finish_reason, turns, output_tokens from traces order by 1",
    *(
        f"select t.task_id, {columns} from {name} x join traces t on t.id = x.trace_id order by 1, 2"
        for name, columns in (
            ("messages", "x.position, parent, role, content, reasoning, tool_calls"),
            ("calls", "x.position, x.model, x.finish_reason, x.input_tokens, x.error"),
            ("scores", "name, kind, value, weight"),
        )
    ),
]


@pytest.mark.slow
def test_the_same_eval_gives_the_same_rows_on_both_databases(new_place, server):
    server.answer = play_arithmetic
    rows = []
    for place in (new_place("sqlite"), new_place("postgres")):
        (run,) = place.runs("eval", "arithmetic", "-m", "m", "-b", server.url, "-r", 2, "--json").json
        assert (run["episodes"], run["mean_reward"]) == (60, 1.0)
        assert 0 < run["errors"] < 60
        with place.open() as registry:
            assert_one_identity(registry, run["id"])
            rows.append([repr(registry.sql(query)) for query in ROWS])
    assert rows[0] == rows[1]


def test_several_models_give_one_run_each_and_a_config_that_runs_again(sqlite_place, server, tmp_path):
    (tmp_path / "quiz.jsonl").write_text('{"Input": "007", "Target": "007"}\n{"Input": "7", "Target": "007"}\n')
    flags = ["--num_rollouts", 2, "--base_url", server.url, "--sampling.max-tokens", 9, "--sampling.stop", '["x"]']
    flags += [
        "--sampling.presence_penalty",
        "-1.5",
        "--sampling.user=007",
        "--tag",
        "ci",
        "--layout",
        "packed",
        "--rich",
        "false",
    ]
    result = sqlite_place.runs("eval", *flags, "quiz.jsonl", "--scorer", "exact", "-m", "a/x", "-m", "b", "--json")

    assert [(run["experiment"], run["model"], run["mean_reward"]) for run in result.json] == [
        ("quiz", "a/x", 0.5),
        ("quiz", "b", 0.5),
    ]
    assert "quiz on b: 4/4, mean 0.500 (n=4), 0 errors, 56 tokens, completed" in result.err
    assert "\x1b" not in result.err
    config = sqlite_place.root / result.json[0]["dir"] / "config.toml"
    sampling = {"max_tokens": 9, "stop": ["x"], "presence_penalty": -1.5, "user": "007"}
    assert tomllib.loads(config.read_text())["sampling"] == sampling

    (again,) = sqlite_place.runs("eval", "@", config, "-r", 1, "--sampling.max_tokens", 3, "--json", cwd="/").json
    assert (again["model"], again["episodes"], again["layout"], again["tags"]) == ("a/x", 2, "packed", {"ci": None})
    assert server.requests[-1].items() >= (sampling | {"max_tokens": 3}).items()


def test_no_save_leaves_nothing_and_what_a_taskset_prints_stays_out_of_the_json(sqlite_place, server, tmp_path):
    (tmp_path / "noisy.py").write_text(
        "import os\nfrom runreg.runner import Taskset\nprint('loading'); os.system('echo a child')\n"
        "class Noisy(Taskset):\n    def tasks(self): return ['hi']\n"
    )
    result = sqlite_place.runs("eval", "noisy.py", "-m", "m", "-b", server.url, "--no-save", "--json")
    assert [(run["episodes"], run["dir"], run["mean_reward"]) for run in result.json] == [(1, None, None)]
    assert "loading\na child" in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["noisy.py"]


@pytest.mark.slow
def test_a_terminal_shows_live_progress(sqlite_place, server):
    terminal, device = pty.openpty()
    process = sqlite_place.start(
        "eval", "reverse-text", "-m", "m", "-b", server.url, stderr=device, env={"TERM": "xterm"}
    )
    os.close(device)
    shown = b""
    try:
        while chunk := os.read(terminal, 4096):
            shown += chunk
    except OSError:  # how Linux reports the end of a terminal
        pass
    os.close(terminal)
    assert process.wait() == 0
    assert "━".encode() in shown
    assert b"40/40, mean 0.000 (n=40), 0 errors, 560 tokens" in shown


def test_a_bad_key_gives_one_clear_message_and_exit_code_1(sqlite_place, server):
    server.answer = lambda request: Raw(401, {"error": {"message": "Incorrect API key provided: wrong-key"}})
    result = sqlite_place.runs(
        "eval",
        "reverse-text",
        "-m",
        "a",
        "-m",
        "b",
        "-b",
        server.url,
        "-k",
        "KEY",
        "--json",
        env={"KEY": "wrong-key"},
        code=1,
    )
    assert [run["status"] for run in result.json] == ["failed"]
    assert result.err.count("HTTP 401") == result.err.count("Check the key in KEY") == 1
    assert "wrong-key" not in result.out + result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("reverse-text --id gsm8k -m m", "not both"),
        ("reverse-text", "Name a model"),
        ("reverse-text -m m -r 0", "num_rollouts: Input should be greater"),
        ("reverse-text -m m --samplin.seed 1", "--samplin.seed is not a setting"),
        ("@ typo.toml", "Did you mean 'num_tasks'"),
    ],
)
def test_bad_usage_exits_2_and_creates_nothing(sqlite_place, tmp_path, arguments, cause):
    (tmp_path / "typo.toml").write_text('taskset = "arithmetic"\nmodel = "m"\nnum_task = 3\n')
    result = sqlite_place.runs("eval", *arguments.split(), "--json", code=2)
    assert cause in result.err
    assert not result.out
    assert not sqlite_place.root.exists()


def test_the_config_tells_v0_from_v1():
    v0, v1 = EvalConfig(id="org/gsm8k@1.0"), EvalConfig(taskset="evals/quiz.py:Hard")
    assert [(config.is_legacy, config.env_id) for config in (v0, v1)] == [(True, "org/gsm8k@1.0"), (False, "quiz")]


@pytest.mark.parametrize(("limit", "is_capped"), [("-Sn 150", False), ("-n 180", True)])
@pytest.mark.slow
def test_many_calls_at_once_leave_recording_the_files_that_it_needs(sqlite_place, server, limit, is_capped):
    server.answer = lambda request: time.sleep(0.3) or "fine"
    arguments = ["eval", "reverse-text", "-r", "6", "-c", "240", "-m", "m", "-b", server.url, "--max-retries", "0"]
    command = [
        sys.executable,
        "-m",
        "runreg.cli",
        *arguments,
        "--timeout",
        "2.5",
        "--root",
        sqlite_place.root,
        "--json",
    ]
    done = subprocess.run(["sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [(run["episodes"], run["errors"]) for run in json.loads(done.stdout)] == [(240, 0)]
    assert ("Raise `ulimit -n`" in done.stderr) == is_capped
