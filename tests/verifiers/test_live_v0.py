"""v0 environments under real verifiers. Starting it costs seconds, so each test asks much of one run."""

import json
import re
import subprocess
from collections import Counter
from itertools import count

import pytest

from runreg import runner
from runreg.registry import InputError
from runreg.registry.formats.verifiers import convert
from runreg.registry.records import with_plain_markers

from support import verifiers
from support.model_server import Raw, completion, tool_call
from support.stores import assert_one_identity
from support.verifiers import evaluate, question_of, with_tokens

pytestmark = pytest.mark.slow

RELEASES = ["0.1.14", "0.3.1"]
KEY = "sk-test-0123456789abcdefghij"


@pytest.fixture(autouse=True)
def offline(isolated, monkeypatch, tmp_path):
    verifiers.stay_offline(monkeypatch, tmp_path)


def three_ways():
    """Answers each sum tersely, at length and wrongly, in turn."""
    turns = {}

    def answer(request):
        total = sum(map(int, re.findall(r"\d+", question_of(request))))
        return [f"{total}", f"It is {total}.", "No idea"][next(turns.setdefault(total, count())) % 3]

    return answer


def test_the_example_gets_the_rewards_of_verifiers_own_command(new_place, server, tmp_path):
    release, place = "0.3.1", new_place("postgres")
    server.answer = three_ways()
    own = [verifiers.command(release, "vf-eval"), "sums-v0", "-m", "m", "-b", server.url, "-k", "NO_KEY"]
    own += ["-n", "3", "-r", "3", "-a", '{"count": 3}', "-s", "-o", "out", "--disable-tui", "--disable-env-server"]
    subprocess.run(own, check=True, capture_output=True)
    (results,) = tmp_path.glob("out/**/results.jsonl")
    rows = [json.loads(line) for line in results.read_bytes().splitlines()]

    (tmp_path / "eval.toml").write_text('id = "sums-v0"\n[args]\ncount = 3\n')
    flags = ["-m", "m", "-b", server.url, "-r", 3, "--python", verifiers.python(release), "--json"]
    result = place.runs("eval", "@", "eval.toml", *flags)

    with place.open() as registry:
        run = registry.get_run(result.json[0]["id"])
        episodes = assert_one_identity(registry, run.id)
    assert Counter((episode.task.hash, episode.reward) for episode in episodes) == Counter(
        (convert.v0_task(row).hash, row["reward"]) for row in rows
    )
    assert {episode.reward for episode in episodes} == {1.25, 1.0, 0.0}
    assert sorted(Counter((episode.task.id, episode.group_id) for episode in episodes).values()) == [3, 3, 3]
    assert len({episode.group_id for episode in episodes}) == 3
    assert (run.env.id, run.env.api, run.env.split, run.env.args) == ("sums-v0", "v0", "eval", {"count": 3})
    assert run.env.version
    assert run.versions["verifiers"] == release
    assert "warning" not in result.err


ROUGH = """
import os, sys
import verifiers as vf
from datasets import Dataset

def add(a: int, b: int) -> str:
    "Add two numbers."
    return str(a + b)

def fragile(prompt, info):
    if prompt[-1]["content"] == "reward raises":
        raise KeyError("no such column")
    return info["worth"]

def together(prompts):
    return [1 / (prompts[0][-1]["content"] != "group reward raises")] * len(prompts)

class Rough(vf.ToolEnv):
    has_raised = False

    async def env_response(self, messages, state, **kwargs):
        if state["prompt"][-1]["content"] == "one rollout raises" and not self.has_raised:
            self.has_raised = True
            raise ValueError("the board is on fire")
        return await super().env_response(messages, state, **kwargs)

def load_environment(questions):
    print('{"answer": 0, "result": null}')
    os.write(1, b"\\xff not text\\n")
    print("my key is", os.environ["MY_KEY"], file=sys.stderr)
    rows = [{"question": text, "answer": "5", "info": {"worth": 0.5}} for text in questions]
    rubric = vf.Rubric(funcs=[fragile, together], weights=[2.0, 1.0])
    return Rough(tools=[add], dataset=Dataset.from_list(rows), rubric=rubric, sampling_args={"top_p": 0.9})
"""


@pytest.mark.parametrize("release", RELEASES)
def test_nothing_of_a_rough_environment_is_lost(release, sqlite_place, server, tmp_path, monkeypatch, caplog):
    (tmp_path / "rough.py").write_text(ROUGH)
    monkeypatch.setenv("MY_KEY", KEY)
    flaky = count()

    def answer(request):
        question = question_of(request)
        if question == "refused" or (question == "flaky" and next(flaky) == 0):
            return Raw(500, {"error": {"message": f"down, {KEY}"}}, {"Retry-After": "0"})
        if question == "too long":
            return Raw(400, {"error": {"message": "This model's maximum context length is 8 tokens"}})
        if question == "endless" or (question in ("tool", "one rollout raises") and len(request["messages"]) == 1):
            return tool_call("add", {"a": 2, "b": 3})
        return with_tokens(completion("5\u2028", "length" if question == "cut" else "stop", reasoning_content="Hm."))

    server.answer = answer
    questions = ["tool", "cut", "endless", "flaky", "refused", "too long"]
    questions += ["reward raises", "group reward raises", "one rollout raises"]
    run, episodes = evaluate(
        sqlite_place,
        release,
        id="rough",
        base_url=server.url,
        api_key_var="MY_KEY",
        kind="train",
        args={"questions": questions},
        extra_env_kwargs={"max_turns": 3, "max_trns": 1},
        sampling={"temperature": 0.5},
        headers={"X-Team": "evals"},
        num_rollouts=3,
        max_concurrent=2,
        max_retries=1,
    )
    groups = {text: [episode for episode in episodes if episode.task.prompt == text] for text in questions}
    traces = {text: group[0].traces[0] for text, group in groups.items()}

    assert (run.status, run.env.split, len(episodes)) == ("completed", "train", 27)
    assert "rough has no eval split" in caplog.text
    assert "--extra_env_kwargs.max_trns" in caplog.text
    assert "my key is [redacted]" in with_plain_markers(caplog.text)
    assert not any(KEY.encode() in content for content in sqlite_place.files().values())

    sent = server.requests[0]
    assert (sent["temperature"], sent["top_p"], sent["logprobs"], sent["return_token_ids"]) == (0.5, 0.9, True, True)
    assert (sent["_headers"]["authorization"], sent["_headers"]["x-team"]) == (f"Bearer {KEY}", "evals")
    assert server.most_in_flight <= 2

    tool = traces["tool"]
    _, asked, result, reply = tool.messages
    assert (asked.tool_calls[0].name, json.loads(asked.tool_calls[0].arguments)) == ("add", {"a": 2, "b": 3})
    assert (result.role, result.content, result.tool_call_id) == ("tool", "5", "call_1")
    assert (reply.content, reply.reasoning, reply.token_ids, reply.logprobs) == (
        "5\u2028",
        "Hm.",
        [7, 8],
        [-0.5, -0.25],
    )
    assert tool.prompt_token_ids(1) == [1, 2, 3]
    assert [call.finish_reason for call in tool.calls] == ["tool_calls", "stop"]
    assert (tool.rewards, tool.weights, tool.reward) == ({"fragile": 0.5, "together": 1.0}, {"fragile": 2.0}, 2.0)
    assert (tool.usage.input_tokens, tool.metrics["add_calls"], tool.info) == (22, 1, {"worth": 0.5})
    assert tool.agent.sampling == {"top_p": 0.9, "temperature": 0.5}

    assert (traces["cut"].finish_reason, traces["cut"].is_truncated) == ("length", True)
    assert (traces["too long"].is_truncated, traces["too long"].error) == (True, None)
    assert traces["endless"].turns == 3
    assert sorted(episode.traces[0].calls[0].retries or 0 for episode in groups["flaky"]) == [0, 0, 1]

    refused = groups["refused"][0].error
    assert (refused.stage, refused.status_code) == ("model", 500)
    assert with_plain_markers(refused.message) == "HTTP 500: down, [redacted]"
    assert sum(question_of(request) == "refused" for request in server.requests) == 3 * 2
    for text, kind in [("reward raises", "KeyError"), ("group reward raises", "ZeroDivisionError")]:
        for episode in groups[text]:
            assert (episode.error.stage, episode.error.type, episode.reward) == ("scoring", kind, None)
            assert "rough.py" in episode.error.traceback
    (burnt,) = [episode for episode in groups["one rollout raises"] if episode.error]
    assert (burnt.error.stage, burnt.error.message) == ("environment", "the board is on fire")
    assert burnt.traces[0].messages[1].tool_calls


NATIVE = """
from runreg.runner import Task, Taskset, metric, reward

class Sums(Taskset):
    def tasks(self):
        return [Task(prompt="What is 1 + 3?", system_prompt="Answer with a number.", answer="4")]

    @reward
    def correct(self, rollout):
        return 1.0

    @reward(weight=0.25)
    def shortest(self, rollout):
        return 1.0

    @metric
    def characters(self, rollout):
        return 1
"""


def filled(value, path=""):
    """The paths of the fields that hold something."""
    if isinstance(value, dict):
        return {found for key, item in value.items() if key != "source" for found in filled(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {found for index, item in enumerate(value) for found in filled(item, f"{path}.{index}")}
    return set() if value is None else {path}


def test_a_bridged_trace_fills_the_fields_of_a_native_one(sqlite_place, server, tmp_path):
    (tmp_path / "native.py").write_text(NATIVE)
    usage = {"prompt_tokens": 11, "completion_tokens": 3}
    usage |= {"prompt_tokens_details": {"cached_tokens": 8}, "completion_tokens_details": {"reasoning_tokens": 2}}
    server.answer = lambda _: with_tokens(completion("4", usage=usage | {"cost": 0.5}, reasoning_content="1 + 3"))
    settings = {"model": "m", "base_url": server.url, "num_tasks": 1, "kind": "train", "sampling": {"seed": 1}}

    _, (episode,) = evaluate(sqlite_place, "0.3.1", id="sums-v0", **settings)
    with sqlite_place.open() as registry:
        (run,) = runner.evaluate("native.py", registry=registry, **settings)
        native = registry.episodes(run.id)[0].traces[0]

    bridged = episode.traces[0]
    assert filled(native.to_dict()) <= filled(bridged.to_dict())
    extra = filled(bridged.to_dict()) - filled(native.to_dict())
    assert {path for path in extra if not path.startswith(".timing")} == {".env.split", ".metrics.num_turns"}
    for name in ("agent", "messages", "rewards", "weights", "usage", "finish_reason", "is_truncated"):
        assert getattr(bridged, name) == getattr(native, name)
    assert bridged.task.id == native.task.id


def test_a_refused_key_stops_the_run_at_once_in_a_group_of_environments_too(sqlite_place, server, tmp_path):
    (tmp_path / "both.py").write_text(
        "import sums_v0, verifiers\n"
        "def load_environment(): return verifiers.EnvGroup([sums_v0.load_environment(n) for n in (1, 2)])"
    )
    server.answer = lambda _: Raw(401, {"error": {"message": "Who are you?"}})

    run, episodes = evaluate(sqlite_place, "0.3.1", id="both", base_url=server.url, max_concurrent=1)

    assert run.status == "failed"
    assert "refused the API key" in run.error
    assert [(episode.error.stage, episode.error.status_code) for episode in episodes] == [("model", 401)]
    assert episodes[0].traces[0].messages[-1].content == "What is 1 + 3?"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("def load_environment(size=1): ...", r"unexpected keyword argument 'sise'.*--args\.size"),
        ("import not_installed", r"No module named 'not_installed' \(.*broken\.py, line 1\)"),
        ("import os; print('out of luck'); os._exit(7)", r"exited with code 7 \(its last output: out of luck\)"),
    ],
)
def test_an_environment_that_does_not_load_is_bad_input(source, said, sqlite_place, tmp_path):
    (tmp_path / "broken.py").write_text(source)
    with pytest.raises(InputError, match=said):
        evaluate(sqlite_place, "0.3.1", id="broken", args={"sise": 2})
    with sqlite_place.open() as registry:
        assert registry.sql("select id from runs") == []
