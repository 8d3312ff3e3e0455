"""What an author can write, and what is recorded for it."""

import asyncio
import itertools
import sys
import threading
from typing import Literal

import pytest

from runreg.registry import InputError
from runreg.runner import Rollout, Task, Taskset, evaluate, evaluate_async, group_reward, metric, reward

from support.model_server import ModelServer, Raw, completion, last_text, tool_call
from support.stores import assert_one_identity


class Echo(Taskset):
    system_prompt = "Repeat."

    def __init__(self, size=2):
        self.size = size

    def tasks(self):
        return [Task(id=f"t{number}", prompt=f"say {number}", answer=f"say {number}") for number in range(self.size)]

    @reward
    def correct(self, rollout):
        return rollout.reply == rollout.task.answer


def test_weighted_rewards_and_metrics_may_be_sync_or_async(run_eval, server):
    class Scored(Echo):
        @reward(weight=0.25, name="brief")
        async def is_brief(self, rollout):
            return 0.5

        @metric
        def characters(self, rollout):
            return len(rollout.reply)

    run, (episode, _) = run_eval(Scored, sampling={"temperature": 0.5})
    (trace,) = episode.traces
    assert (trace.rewards, trace.weights, trace.metrics) == (
        {"correct": 1, "brief": 0.5},
        {"brief": 0.25},
        {"characters": 5},
    )
    assert [(item.role, item.content) for item in trace.messages] == [
        ("system", "Repeat."),
        ("user", "say 0"),
        ("assistant", "say 0"),
    ]
    assert (trace.finish_reason, trace.is_truncated, trace.env.api, trace.usage.input_tokens) == (
        "stop",
        False,
        "v1",
        11,
    )
    assert (run.status, run.mean_reward, run.planned_episodes, run.output_tokens) == ("completed", 1.125, 2, 6)
    assert {key for key in server.requests[0] if key[0] != "_"} == {"model", "messages", "temperature"}


def test_tools_are_plain_typed_functions_and_their_faults_go_back_to_the_model(run_eval, server):
    async def scale(rollout: Rollout, value: int, unit: Literal["m", "km"] = "m") -> dict:
        """Scale a length."""
        rollout.info["calls"] = rollout.info.get("calls", 0) + 1
        return {"scaled": 100 // value, "unit": unit}

    class WithTool(Echo):
        tools = [scale]

    script = [
        tool_call("scale", '{"value": 4'),
        tool_call("scale", {"value": "many"}),
        tool_call("shrink", {}),
        tool_call("scale", {"value": 0}),
        tool_call("scale", {"value": "4"}),
        "say 0",
    ]
    server.answer = lambda request: script.pop(0)
    _, (episode,) = run_eval(WithTool, num_tasks=1)

    (trace,) = episode.traces
    results = [message.content for message in trace.messages if message.role == "tool"]
    for result, expected in zip(
        results, ("not valid JSON", "value: Input should", "no tool 'shrink'", "ZeroDivision"), strict=False
    ):
        assert result.startswith("Error: ")
        assert expected in result
    assert results[4] == '{"scaled":25,"unit":"m"}'
    assert (episode.reward, trace.turns, trace.usage.input_tokens, trace.info) == (1.0, 6, 66, {"calls": 2})
    assert trace.messages[2].tool_calls[0].arguments == '{"value": 4'
    assert server.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"
    tool = server.requests[0]["tools"][0]["function"]
    assert (tool["name"], tool["description"], tool["parameters"]["required"]) == (
        "scale",
        "Scale a length.",
        ["value"],
    )
    assert tool["parameters"]["properties"]["unit"]["enum"] == ["m", "km"]


def test_a_conversation_goes_on_until_respond_ends_it_or_the_turns_run_out(run_eval):
    class Talk(Echo):
        max_turns = 3

        def respond(self, rollout):
            return None if rollout.task.id == "t0" and rollout.reply == "again" else "again"

    _, episodes = run_eval(Talk)
    traces = [episode.traces[0] for episode in episodes]
    assert [(item.turns, item.stop_condition, item.is_truncated) for item in traces] == [
        (2, "agent_completed", False),
        (3, "max_turns", True),
    ]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_group_reward_sees_all_rollouts_of_a_task(server, registry, concurrency):
    class Shortest(Echo):
        @group_reward(weight=2)
        def shortest(self, rollouts):
            assert len({rollout.task.id for rollout in rollouts}) == 1
            return [len(rollout.reply) == min(len(other.reply) for other in rollouts) for rollout in rollouts]

    lengths = itertools.count(1)
    server.answer = lambda request: "x" * next(lengths)
    (run,) = evaluate(
        Shortest, registry=registry, model="m", base_url=server.url, num_rollouts=3, max_concurrent=concurrency
    )

    assert_one_identity(registry, run.id)
    query = (
        "select count(*) as n, count(distinct task_id) as tasks, sum(reward) as total from episodes group by group_id"
    )
    assert registry.sql(query) == [{"n": 3, "tasks": 1, "total": 2.0}] * 2
    assert server.most_in_flight <= concurrency


async def cancels_its_own_task():
    (task := asyncio.create_task(asyncio.sleep(5))).cancel()
    await task


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: "high", "TypeError"),
        (lambda: sys.exit(3), "RuntimeError"),
        (lambda: next(iter(())), "RuntimeError"),
        (lambda: pytest.fail("no Exception"), "RuntimeError"),
        (lambda: cancels_its_own_task(), "RuntimeError"),
    ],
)
def test_a_reward_that_fails_gives_an_error_and_never_a_zero(run_eval, fault, error):
    class Faulty(Echo):
        @reward
        def fragile(self, rollout):
            return fault() if rollout.task.id == "t0" else 1.0

    run, (failed, fine) = run_eval(Faulty)
    assert (failed.status, failed.reward, failed.error.type, failed.error.stage) == ("error", None, error, "scoring")
    assert "'fragile'" in failed.error.message
    assert failed.traces[0].messages[-1].content == "say 0"
    assert (fine.reward, run.status, run.mean_reward, run.mean_reward_all) == (2.0, "completed", 2.0, 1.0)


def test_a_group_reward_that_fails_fails_its_whole_group(run_eval):
    class Miscounts(Echo):
        @group_reward
        def rank(self, rollouts):
            return [1.0]

    run, episodes = run_eval(Miscounts, num_rollouts=2)
    assert {(episode.reward, episode.error.stage) for episode in episodes} == {(None, "scoring")}
    assert run.status == "failed"
    assert "1 scores came back for 2 rollouts" in run.error


def test_a_metric_that_fails_is_null_and_costs_no_reward(run_eval, caplog):
    class Faulty(Echo):
        @metric
        def fragile(self, rollout):
            raise KeyError("x")

    run, episodes = run_eval(Faulty)
    assert (run.mean_reward, episodes[0].traces[0].metrics, len(caplog.messages)) == (1.0, {"fragile": None}, 1)


def test_an_episode_that_cannot_be_stored_still_counts_as_an_error(run_eval):
    class Cyclic(Echo):
        @metric
        def tangle(self, rollout):
            if rollout.task.id == "t0":
                rollout.info["me"] = rollout.info

    _, (refused, fine) = run_eval(Cyclic)
    assert (refused.error.stage, refused.reward, fine.reward) == ("recording", None, 1.0)
    assert refused.traces[0].messages[-1].content == "say 0"


def test_a_reward_cannot_alter_the_transcript_through_its_messages(run_eval):
    class Meddles(Echo):
        @metric
        def edit(self, rollout):
            rollout.messages.pop().content = "edited"

    assert [episode.traces[0].messages[-1].content for episode in run_eval(Meddles)[1]] == ["say 0", "say 1"]


def test_a_generator_that_blocks_holds_up_no_call_and_keeps_its_thread(run_eval, server):
    answered, threads = threading.Event(), set()

    class Slow(Echo):
        def tasks(self):
            for task in super().tasks():
                threads.add(threading.get_ident())
                yield task
                assert answered.wait(20)

    server.answer = lambda request: answered.set() or last_text(request)
    assert (run_eval(Slow(size=30))[0].mean_reward, len(threads)) == (1.0, 1)


def test_a_generator_is_never_read_past_the_last_task_that_is_wanted_and_may_reuse_its_objects(run_eval):
    read = []

    class Counted(Echo):
        def tasks(self):
            task = {}
            for number in range(12):
                read.append(number)
                task.update(id=str(number), prompt=f"say {number}", answer=f"say {number}")
                yield task

    run, episodes = run_eval(Counted, num_tasks=10)
    assert (read, sorted(int(episode.task.id) for episode in episodes), run.mean_reward) == ([*range(10)],) * 2 + (1,)


class Judged(Echo):
    agents = ("solver", "judge")

    def __init__(self, **judge):
        super().__init__()
        self.judge = judge

    def setup(self, agents):
        for name, value in self.judge.items():
            setattr(agents.judge, name, value)

    async def run(self, task, agents):
        solved = await agents.solver.run(task)
        verdict = await agents.judge.run(f"Judge: {solved.reply}")
        verdict.score("own", 0.0)


@pytest.mark.parametrize(
    ("judge", "trainable", "warnings"),
    [
        ({}, True, 0),
        ({"model": "m"}, True, 0),
        ({"model": "other"}, False, 1),
        ({"api_key_var": "JUDGE_KEY"}, False, 1),
        ({"model": "other", "trainable": False}, False, 0),
    ],
)
def test_only_the_runs_own_model_on_its_own_client_stays_trainable(
    run_eval, caplog, monkeypatch, judge, trainable, warnings
):
    monkeypatch.setenv("JUDGE_KEY", "key-of-the-judge")
    run, episodes = run_eval(Judged(**judge))
    agents = [trace.agent for trace in episodes[0].traces]
    assert [(item.name, item.model, item.trainable) for item in agents] == [
        ("solver", "m", True),
        ("judge", judge.get("model", "m"), trainable),
    ]
    assert run.mean_reward == (0.5 if trainable else 1.0)
    assert ["`agents.judge.trainable = False` in `setup()`" in message for message in caplog.messages] == [
        True
    ] * warnings


def test_a_judge_elsewhere_gets_neither_the_runs_key_nor_its_sampling(run_eval, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key-of-the-run")
    with ModelServer() as elsewhere:
        run_eval(
            Judged(),
            agents={"judge": {"base_url": elsewhere.url}},
            sampling={"max_tokens": 5},
            headers={"X-Team": "rl"},
        )
    assert server.requests[0]["_headers"]["authorization"] == "Bearer key-of-the-run"
    assert (server.requests[0]["_headers"]["x-team"], server.requests[0]["max_tokens"]) == ("rl", 5)
    assert len(elsewhere.requests) == 2
    assert not any(text in str(elsewhere.requests) for text in ("key-of-the-run", "x-team", "max_tokens"))


def test_a_train_run_fails_before_any_model_call(server, memory):
    settings = {"registry": memory, "base_url": server.url, "kind": "train"}
    with pytest.raises(InputError, match=r"agents\.judge\.trainable = False"):
        evaluate(Judged(model="a"), model=["a", "b"], **settings)
    with pytest.raises(InputError, match="needs a trainable agent"):
        evaluate(Judged(trainable=False), model="a", agents={"solver": {"trainable": False}}, **settings)
    assert server.requests == memory.list_runs() == []


def test_standing_cannot_be_changed_once_it_is_settled(run_eval):
    class Late(Judged):
        async def run(self, task, agents):
            agents.judge.trainable = False

    assert "AttributeError" in run_eval(Late())[0].error


def test_a_train_run_keeps_token_ids_and_logprobs_without_repeating_the_history(run_eval, server):
    class TwoTurns(Echo):
        def respond(self, rollout):
            return "more" if len(rollout.messages) < 4 else None

    def answer(request):
        assert (request["logprobs"], request["return_token_ids"]) == (True, True)
        body = completion("hi") | {"prompt_token_ids": [1, 2] if len(request["messages"]) == 2 else [1, 2, 7, 8, 3]}
        body["choices"][0] |= {"token_ids": [7, 8], "logprobs": {"content": [{"logprob": -0.5}, {"logprob": -1}]}}
        return body

    server.answer = answer
    _, (episode,) = run_eval(TwoTurns, kind="train", num_tasks=1)
    (trace,) = episode.traces
    assert (trace.run.type, trace.messages[-1].token_ids, trace.messages[-1].logprobs) == (
        "train",
        [7, 8],
        [-0.5, -1.0],
    )
    assert (trace.calls[1].prompt_token_ids, trace.prompt_token_ids(1)) == ([3], [1, 2, 7, 8, 3])


def test_concurrency_is_bounded_and_tasks_are_streamed(run_eval, server):
    ahead = []

    class Endless(Echo):
        endless = True

        def tasks(self):
            for number in itertools.count():
                ahead.append(number - len(server.requests))
                yield {"prompt": f"say {number}"}

    four_at_once = threading.Barrier(4, timeout=90)
    server.answer = lambda request: (four_at_once.wait(), "ok")[1]
    with pytest.raises(InputError, match="with -n"):
        run_eval(Endless)
    run, _ = run_eval(Endless, num_tasks=40, max_concurrent=4)
    assert (run.episodes, len(ahead)) == (40, 40)
    assert server.most_in_flight == 4
    assert max(ahead) < 4 + 4, "those that are under way, and as many that are read ahead"


def test_a_task_stream_that_breaks_loses_nothing_that_was_begun(run_eval, memory):
    class Breaks(Echo):
        def tasks(self):
            yield from super().tasks()
            raise OSError("the dataset went away")

    with pytest.raises(InputError, match=r"the dataset went away .*test_tasksets\.py, line"):
        run_eval(Breaks)
    assert [(row["status"], row["episodes"]) for row in memory.list_runs()] == [("failed", 2)]


def test_tasks_that_hash_alike_are_named_by_their_order_before_any_shuffle(run_eval):
    class Twins(Echo):
        def tasks(self):
            return [Task(prompt=f"say {number // 2}", data={"place": number}) for number in range(12)]

    def places(**settings):
        return {episode.task.id: episode.task.data["place"] for episode in run_eval(Twins, **settings)[1]}

    everything, drawn = places(), places(shuffle=True, num_tasks=5)
    assert all(
        name.endswith("-2") == (place % 2 == 1) for name, place in everything.items() if len(name) != 23 or place % 2
    )
    assert len(everything) == 12
    assert drawn.items() < everything.items()
    assert drawn == places(shuffle=True, num_tasks=5) != places(shuffle=True, num_tasks=5, seed=1)
    assert sorted(drawn.values()) != list(range(5))


def test_two_tasks_with_one_id_are_refused_before_any_call(run_eval, server):
    class Clash(Echo):
        def tasks(self):
            return [*super().tasks(), Task(id="t0", prompt="other")]

    with pytest.raises(InputError, match="have the id 't0'"):
        run_eval(Clash)
    assert server.requests == []


def test_the_async_twin_runs_evals_side_by_side_and_the_sync_one_works_inside_a_loop(server, registry):
    async def main():
        shared = {"registry": registry, "base_url": server.url}
        both = await asyncio.gather(*(evaluate_async(Echo, model=name, args={"size": 20}, **shared) for name in "ab"))
        return [*both[0], *both[1], *evaluate(Echo, model="c", **shared)]

    for run, name in zip(asyncio.run(main()), "abc", strict=True):
        assert {episode.traces[0].agent.model for episode in assert_one_identity(registry, run.id)} == {name}


@pytest.mark.parametrize(
    ("scorer", "verdict", "outcome"),
    [("numeric", "", 1.0), ("judge", "VERDICT: INCORRECT", 0.0), ("judge", "Hm.", None)],
)
def test_a_data_file_is_scored_as_asked(run_eval, server, tmp_path, scorer, verdict, outcome):
    (tmp_path / "Quiz.CSV").write_bytes("sep=;\r\nID;Question ; Answer\r\n\r\n007;Café?;007\r\n".encode("cp1252"))
    server.answer = lambda request: verdict if request["model"] == "j" else "It is 7."
    run, (episode,) = run_eval("Quiz.CSV", scorer=scorer, judge_model="j" if verdict else None)
    assert (episode.task.id, episode.task.prompt, episode.task.answer, episode.reward) == (
        "007",
        "Café?",
        "007",
        outcome,
    )
    assert [trace.agent.trainable for trace in episode.traces] == [True, False][: 1 + bool(verdict)]
    assert (run.env.id, run.experiment, run.env.args["scorer"]) == ("Quiz", "Quiz", scorer)


def test_a_fault_late_in_a_data_file_is_found_before_any_call(run_eval, server, tmp_path):
    (tmp_path / "quiz.csv").write_text("question,answer\n" + "".join(f"q{n},{n}\n" for n in range(100)) + "a,b,c\n")
    with pytest.raises(InputError, match="line 102"):
        run_eval("quiz.csv")
    assert server.requests == []


TASKSET = """
from runreg.runner import Task, Taskset, reward
from neighbour import WORD

class First(Taskset):
    def __init__(self, times: int = 1):
        self.times = times
    def tasks(self):
        yield Task(prompt=WORD * self.times)
    @reward
    def length(self, rollout):
        return len(rollout.reply)
"""


def test_a_taskset_is_a_file_or_a_module(run_eval, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "neighbour.py").write_text("WORD = 'ab'")
    (tmp_path / "my_quiz.py").write_text(TASKSET)
    (tmp_path / "json.py").write_text(TASKSET + "class Second(First): pass")
    assert run_eval("my_quiz.py", args={"times": 3})[0].mean_reward == 6
    assert run_eval("my-quiz")[0].env.id == "my-quiz"
    assert run_eval("json.py:Second")[0].config["taskset"] == f"{tmp_path}/json.py:Second"

    (tmp_path / "broken.py").write_text("x = 1\nundefined\n")
    for taskset, settings, cause in [
        ("json.py", {}, "several tasksets: First, Second"),
        ("my_quiz.py", {"args": {"timez": 1}}, r"It takes --args\.times"),
        ("my_quiz.py", {"scorer": "exact"}, "--scorer has no effect"),
        ("neighbour.py", {}, "no subclass"),
        ("broken.py", {}, r"NameError.*broken\.py, line 2"),
        ("absent.jsonl", {}, "no file absent.jsonl"),
    ]:
        with pytest.raises(InputError, match=cause):
            run_eval(taskset, **settings)


@pytest.mark.parametrize("name", ["reverse-text", "arithmetic", "word-game", "solver-judge"])
def test_a_bundled_taskset_tells_a_careful_player_from_a_sloppy_one_and_from_nonsense(memory, run_eval, server, name):
    careful, sloppy = evaluate(name, registry=memory, model=["baseline/careful", "baseline/sloppy"], num_rollouts=3)
    assert careful.mean_reward > sloppy.mean_reward > 0.2
    assert (careful.errors, careful.experiment, careful.input_tokens) == (0, name, None)
    server.answer = lambda request: "VERDICT: INCORRECT" if "<reply>" in last_text(request) else "no idea"
    assert run_eval(name, num_tasks=3)[0].mean_reward == 0


def test_a_failed_call_in_one_agent_fails_the_episode_and_keeps_every_trace(run_eval, server):
    server.answer = lambda request: (
        Raw(400, {"error": {"message": "too long"}}) if "Judge" in last_text(request) else "x"
    )
    _, episodes = run_eval(Judged(trainable=False))
    assert [(item.reward, item.error.stage, len(item.traces)) for item in episodes] == [(None, "model", 2)] * 2
