"""One paid call counts once, two calls count twice, and a call that cannot be read is reported."""

import json
import random

import pytest

from runreg.registry import Registry, import_paths
from runreg.registry.formats.otel import SpanTree, decode

from support import otlp, shared_fixtures
from support.otlp import chat, request, span, write_lines

ROOT = span(1, None, {"runreg.task": "t"})
CALL = chat("a", "b")
FAILED = {"status": {"code": 2, "message": "busy"}}


def timed(number, start, end, given=CALL, parent=1, **fields):
    """A span from `start` to `end`, in tenths of a second."""
    times = {"startTimeUnixNano": start, "endTimeUnixNano": end}
    return span(number, parent, given, **fields) | {name: otlp.START * 10**9 + at * 10**8 for name, at in times.items()}


def episode_of(**by_scope):
    scopes = [{"scope": {"name": name}, "spans": spans} for name, spans in (by_scope | {"app": [ROOT]}).items()]
    spans, faults = decode(json.dumps({"resourceSpans": [{"scopeSpans": scopes}]}).encode())
    assert faults == []
    return SpanTree(spans).episode(lambda _: "0" * 64)


def calls_of(**by_scope):
    return [call for trace in episode_of(**by_scope).traces for call in trace.calls]


@pytest.mark.parametrize(
    ("name", "input_tokens", "cost"),
    [
        ("sibling-twice", 1000, 0.0035),
        ("cache-semconv", 100_000, 0.06525),
        ("cache-short-names", 100_000, 0.06525),
        ("tempo", 1000, 0.0035),
    ],
)
def test_the_reported_inputs_give_their_right_values(registry, name, input_tokens, cost):
    report = import_paths(registry, shared_fixtures("reports") / "otel" / f"{name}.json")

    run = registry.get_run(report.runs[0].id)
    assert (report.problems, report.notes, run.episodes) == ([], [], 1)
    assert (run.input_tokens, run.output_tokens, run.cost) == (input_tokens, 100, pytest.approx(cost))


@pytest.mark.parametrize(
    "inner",
    [
        CALL,
        chat(),
        chat("a", "b", tokens=None),
        chat("a", "b", model="openai/m-2024-07-18"),
        CALL | {"gen_ai.usage.input_tokens": 4, "gen_ai.usage.cache_read_tokens": 6},
    ],
    ids=["alike", "no-messages", "no-tokens", "full-name", "cache-apart"],
)
def test_a_call_that_instrumentations_report_side_by_side_counts_once(inner):
    (trace,) = episode_of(framework=[timed(2, 0, 9)], sdk=[timed(3, 1, 8, inner)], proxy=[timed(4, 2, 7)]).traces

    assert ([call.usage.output_tokens for call in trace.calls], [each.text for each in trace.messages]) == (
        [2],
        ["a", "b"],
    )


@pytest.mark.parametrize(
    "other",
    [
        timed(3, 9, 12),
        timed(3, 5, 12),
        timed(3, 1, 8, chat("x", "b")),
        timed(3, 1, 8, chat("a", "x")),
        timed(3, 1, 8, chat("a", "b", tokens=(11, 2))),
        timed(3, 1, 8, chat("a", "b", tokens=(10, 3))),
        timed(3, 1, 8, chat("a", "b", model="m-mini")),
        timed(3, 1, 8, CALL | {"gen_ai.response.id": "second"}),
        timed(3, 1, 8, chat("a", "b", tokens=None), **FAILED),
    ],
    ids=["after", "overlapping", "prompt", "reply", "input", "output", "model", "response-id", "failed"],
)
def test_calls_that_differ_in_anything_count_twice(other):
    assert len(calls_of(first=[timed(2, 0, 9, CALL | {"gen_ai.response.id": "first"})], second=[other])) == 2


def test_identical_calls_at_the_same_time_each_count():
    assert len(calls_of(sdk=[timed(2, 0, 9), timed(3, 0, 9), timed(4, 1, 8)])) == 3
    chance = random.Random(0)
    for _ in range(30):
        starts = [chance.randrange(10) for _ in range(6)]
        times = [(start, start + chance.randrange(8, 20)) for start in starts]
        outer = [timed(10 + at, start, end) for at, (start, end) in enumerate(times)]
        inner = [timed(20 + at, start + chance.randint(1, 3), end - 1) for at, (start, end) in enumerate(times)]
        assert len(calls_of(framework=outer, sdk=inner)) == 6


def test_a_repeated_call_keeps_its_agent_its_cache_and_its_served_model():
    judge = timed(2, 0, 10, {"openinference.span.kind": "EVALUATOR"}, name="judge")
    outer = timed(3, 1, 9, CALL | {"gen_ai.usage.cache_read_tokens": 6}, parent=2)
    (trace,) = episode_of(framework=[judge, outer], sdk=[timed(4, 2, 8, CALL | {"gen_ai.response.model": "n"})]).traces

    (call,) = trace.calls
    assert (trace.agent.name, call.usage.cached_input_tokens, call.source["served_model"]) == ("judge", 6, "n")


def test_a_tool_that_two_instrumentations_report_has_one_result():
    tool = {"gen_ai.tool.name": "look", "gen_ai.tool.call.result": "y"}
    (trace,) = episode_of(first=[timed(2, 0, 1), timed(3, 2, 5, tool)], second=[timed(4, 3, 4, tool)]).traces

    assert [message.text for message in trace.messages] == ["a", "b", "y"]


def test_steps_that_only_hand_a_reply_on_are_no_calls():
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 2}}
    body = json.dumps({"choices": [{"message": {"content": "b"}, "finish_reason": "stop"}]} | usage)
    steps = [
        timed(3, 2, 3, CALL | {"langsmith.span.kind": "prompt"}),
        timed(4, 3, 4, CALL | {"langsmith.span.kind": "chain"}),
    ]
    chain = timed(5, 5, 6, {"openinference.span.kind": "CHAIN", "output.value": body})

    assert len(calls_of(sdk=[timed(2, 0, 1)], langsmith=steps, openinference=[chain])) == 1


def test_vercels_count_of_anthropics_input_gets_the_cache():
    own = {"input_tokens": 10, "output_tokens": 2, "cache_read_input_tokens": 5, "cache_creation_input_tokens": 3}
    given = {
        "ai.operationId": "ai.generateText.doGenerate",
        "ai.usage.promptTokens": 10,
        "ai.usage.completionTokens": 2,
    }
    given["ai.response.providerMetadata"] = json.dumps({"anthropic": {"usage": own}})
    (call,) = calls_of(ai=[timed(2, 0, 1, given | {"gen_ai.usage.input_tokens": 10})])

    assert (call.usage.input_tokens, call.usage.cached_input_tokens, call.usage.cache_write_tokens) == (18, 5, 3)


def test_calls_whose_content_cannot_be_read_are_counted_and_reported(tmp_path):
    unread = [{"acme.prompt": "a"}, {"gen_ai.prompt": '{"query": "a"}'}, {"gen_ai.input.messages": '[{"role": "us'}]
    read = [{}, {"gen_ai.prompt": "a", "gen_ai.completion": '{"answer": 4}'}]
    spans = [span(number, 1, chat() | given) for number, given in enumerate(unread + read, 2)]
    with Registry.open(save=False) as registry:
        report = import_paths(registry, write_lines(tmp_path / "traces.json", request([ROOT, *spans])))
        (episode,) = registry.episodes(report.runs[0].id)

    (note,), (trace,) = report.notes, episode.traces
    assert "could not read the messages of 3 of its model spans" in note
    assert (episode.info, trace.usage.input_tokens) == ({"unread_calls": 3}, 50)
    assert [message.text for message in trace.messages] == ['{"query": "a"}', '[{"role": "us', "a", '{"answer": 4}']
