"""Recording works on plain dicts. Whatever form an episode comes in, its stored form is that of its model."""

from datetime import UTC, datetime, timedelta, timezone
from enum import StrEnum

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runreg.layout import codec
from runreg.registry import Episode, Message, Registry, RunregError, Trace, Usage
from runreg.registry.recording import own_copy
from runreg.registry.recording.validation import validated_fields
from runreg.registry.records import stored_fields

from support.stores import assert_one_identity


class Role(StrEnum):
    USER = "user"


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def one_of(*values):
    return st.sampled_from(values)


TOKYO = datetime(2026, 7, 1, 9, tzinfo=timezone(timedelta(hours=9)))
TIMES = one_of(None, TOKYO, TOKYO.astimezone(UTC), "2026-07-01T09:00:01.5+09:00", 1_780_000_000, "noon")
VALUES = one_of({}, {"a": (1, 2), "b": None, "c": float("nan")}, {1: b"\xff"}, {"$float": "x"}, None)
SCORES = one_of({}, {"a": 1}, {"a": 0.5, "b": None}, {"a": True}, {"a": "0.5"}, {"a": {"score": 1, "weight": 2}})
FAILURES = one_of(None, "boom", ValueError("boom"), {}, {"type": "T", "message": "m", "status_code": 500})
USAGES = one_of(
    None,
    {},
    {"output_tokens": 2, "input_tokens": 1, "cost": 1},
    {"input_tokens": -1},
    {"input_tokens": 1.0},
    {"prompt_tokens": 3, "completion_tokens": 1},
    {"input_tokens": 1, "output_tokens": 1, "service_tier": "default"},
    {"input_tokens": 1, "output_tokens": 1, "service_tier": "flex"},
    Usage(input_tokens=5),
)
TOOL_CALLS = one_of(
    {},
    {"name": "f", "id": "1", "arguments": "{}"},
    {"name": "f", "arguments": {"x": 1}},
    {"name": "f", "arguments": b"{}"},
    {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}},
)
MESSAGES = one_of(Message.user("model"), {"content": "no role"}) | st.builds(
    lambda rest, role: rest | {"role": role},
    some(
        content=one_of("hi", "", "lone \ud800", None, b"bytes", Role.USER, [{"type": "text", "text": "hi", "n": (1,)}]),
        reasoning_content=one_of("thought"),
        sampled=one_of(True, False, None, 1),
        tool_calls=st.lists(TOOL_CALLS, max_size=2),
        logprobs=one_of([-1, None, -0.5], (0.5,)),
        extra=VALUES,
    ),
    one_of("user", "assistant", Role.USER),
)
TASKS = one_of(
    "t", 7, {"id": 7}, {"answer": None, "id": "t"}, {"prompt": "Q", "answer": (1, 2), "data": {"k": 1}}
) | some(prompt=st.lists(MESSAGES, max_size=1))
TRACES = one_of(Trace(rewards={"a": 1})) | some(
    messages=st.lists(MESSAGES, max_size=2),
    calls=st.lists(some(usage=USAGES, error=FAILURES, started_at=TIMES, finish_reason=one_of("length")), max_size=2),
    agent=one_of("judge", {}, {"trainable": False, "model": "other"}, {"model": "other", "sampling": {"t": 1}}),
    rewards=SCORES,
    usage=USAGES,
    error=FAILURES,
    started_at=TIMES,
    format_version=one_of(1, 2, 99),
)
EPISODES = st.builds(
    lambda rest, task: rest | {"task": task},
    some(
        traces=st.lists(TRACES, max_size=2),
        rewards=SCORES,
        result=one_of(None, False, {"ok": (1,)}),
        env=one_of("web", {"args": {"a": 1}, "id": "web"}),
        finished_at=TIMES,
        step=one_of(3, "3", True, -1),
        info=VALUES,
    ),
    TASKS,
)


def outcome(read, fields):
    try:
        return codec.dumps(read(fields))
    except RunregError as error:
        return str(error), vars(error)


def without_computed(episode):
    """Leave out what only `to_dict` adds, and what recording drops in any case."""
    for record in (episode, episode["task"], *episode["traces"]):
        for name in [name for name, value in record.items() if name == "reward" or value is None]:
            del record[name]
    return episode


@settings(max_examples=400)
@given(EPISODES | TRACES.filter(lambda trace: isinstance(trace, dict) and "messages" in trace))
def test_a_dict_is_read_or_refused_exactly_as_its_model_would_be(fields):
    plain = outcome(lambda given: without_computed(validated_fields(given)), fields)
    assert plain == outcome(lambda given: without_computed(own_copy(given).to_dict()), fields)


def test_a_common_dict_needs_no_model_and_shares_nothing_with_its_copy():
    message = {"role": "assistant", "content": [{"type": "text", "text": "4"}], "refusal": None}
    fields = {"task": "t", "traces": [{"messages": [message], "usage": {"prompt_tokens": 1}, "info": {"a": [1]}}]}
    first, second = stored_fields(fields), stored_fields(fields)
    for trace in first["traces"]:
        trace["info"]["a"].clear()
        trace["messages"][0]["content"].clear()
        trace["calls"].append({})
        trace["agent"]["name"] = first["rewards"]["a"] = "changed"
    assert stored_fields(fields) == second


@pytest.fixture(scope="module")
def memory_run():
    with Registry.open(save=False) as registry, registry.start_run("e", model="gpt-4.1-mini") as run:
        yield registry, run


@settings(max_examples=150)
@given(EPISODES)
def test_what_is_stored_has_the_bytes_that_its_model_writes(memory_run, fields):
    _, run = memory_run
    try:
        submission = run.writer.appender.submit([run.writer.stamper.stamp(fields)])
    except RunregError:
        return
    (saved,) = submission.result()
    assert submission.items[0].line == saved.to_json() + b"\n"


def test_each_column_holds_its_own_field(registry):
    usage = {"input_tokens": 11, "output_tokens": 12, "cost": 0.13}
    call = {"model": "called", "finish_reason": "stop", "usage": usage, "seconds": 1.5, "error": "of the call"}
    trace = {
        "id": "trace-id",
        "agent": {"name": "judge", "model": "other", "trainable": False},
        "calls": [call, {}, {}],
        "usage": {"input_tokens": 21, "output_tokens": 22, "cost": 0.23},
        "rewards": {"a": {"score": 0.5, "weight": 3}},
        "finish_reason": "length",
        "stop_condition": "max_turns",
        "error": {"type": "Late", "message": "of the trace"},
        "started_at": TOKYO,
        "finished_at": TOKYO + timedelta(seconds=2),
    }
    episode = {
        "id": "episode-id",
        "task": {"id": "task-id", "hash": "task-hash"},
        "group_id": "group",
        "rollout": 4,
        "step": 5,
        "rewards": {"b": 0.25},
        "error": "of the episode",
        "started_at": TOKYO,
        "finished_at": TOKYO + timedelta(seconds=3),
        "traces": [trace],
    }
    with registry.start_run("e", model="m", env="web") as run:
        saved = run.record(episode)

    assert_one_identity(registry, run.id, [saved])
    shared = {"run_id": run.id, "env_id": "web", "task_id": "task-id"}
    assert (
        registry.sql("select * from episodes")[0].items()
        >= (
            shared
            | {"id": "episode-id", "task_hash": "task-hash", "model": "m", "rollout": 4, "group_id": "group", "step": 5}
            | {
                "status": "error",
                "error": "of the episode",
                "reward": 1.75,
                "dir": saved.dir,
                "seconds": 3,
                "revision": 1,
            }
            | {"started_at": "2026-07-01 00:00:00.000000+00:00", "finished_at": "2026-07-01 00:00:03.000000+00:00"}
        ).items()
    )
    assert (
        registry.sql("select * from traces")[0].items()
        >= (
            shared
            | {"id": "trace-id", "agent": "judge", "model": "other", "trainable": False, "reward": 1.5, "turns": 2}
            | {"finish_reason": "length", "is_truncated": True, "stop_condition": "max_turns", "seconds": 2}
            | {"input_tokens": 21, "output_tokens": 22, "cost": 0.23, "error": "Late: of the trace"}
        ).items()
    )
    assert (
        registry.sql("select * from calls where position = 0")[0].items()
        >= (usage | {"model": "called", "finish_reason": "stop", "seconds": 1.5, "error": "of the call"}).items()
    )


def test_two_questions_behind_one_few_shot_example_are_two_tasks(registry):
    def asked(question):
        example = [{"role": "user", "content": "1+1?"}, {"role": "assistant", "content": "2", "sampled": False}]
        return {"messages": [*example, {"role": "user", "content": question}, {"role": "assistant", "content": "?"}]}

    with registry.start_run("e") as run:
        saved = [run.record(asked("2+2?")), run.record(Trace(**asked("3+3?"))), run.record(asked("2+2?"))]
    assert [episode.rollout for episode in saved] == [0, 0, 1]
    assert saved[0].task.id == saved[2].task.id != saved[1].task.id


def test_a_directory_that_cannot_be_made_stops_a_stream_without_a_gap_and_costs_no_later_record(sqlite_place):
    with sqlite_place.open() as registry, registry.start_run("e") as run:
        (run.path / "b").write_text("a file of the user's")
        with pytest.raises(Exception, match="Could not write the files"):
            run.record_many(Episode(task=name) for name in "abc")
        run.record(Episode(task="d"))
        assert [episode.task.id for episode in registry.episodes(run.id)] == ["a", "d"]
