"""What real frameworks sent for the weather agent. `frameworks/make.py` made the captures."""

import gzip
import json

import pytest

from runreg.registry import Registry, import_paths

from support import PROJECT
from support.weather_agent import MODEL, TOOL, WEATHER
from support.weather_model import CONVERSATION, conversation

CAPTURES = PROJECT / "tests" / "otel" / "frameworks"
NAMES = sorted(path.name.removesuffix(".jsonl.gz") for path in CAPTURES.glob("*.jsonl.gz"))
CACHED = {"vercel-5": [None, None, 100]}  # which reports the cache of a stream alone
WITHOUT_SERVED_MODEL = {"logfire-agents-chat"}


def imported(path):
    with Registry.open(save=False) as registry:
        report = import_paths(registry, path)
        assert (report.problems, report.notes) == ([], [])
        (episode,) = registry.episodes(report.runs[0].id)
    return episode


@pytest.mark.parametrize("name", NAMES)
def test_each_framework_gives_the_conversation_and_each_paid_call_once(name):
    episode = imported(CAPTURES / f"{name}.jsonl.gz")

    (trace,) = episode.traces
    assert (episode.task.id, episode.model, episode.reward, episode.info) == ("paris", MODEL, 0.75, {})
    assert trace.agent.name == ("forecaster" if "agents" in name else "agent")
    assert conversation(trace) == CONVERSATION
    (tool,) = (each["function"] for each in trace.tools)
    assert (tool["name"], list(tool["parameters"]["properties"])) == (TOOL["name"], ["city"])
    assert [(call.usage.input_tokens, call.usage.output_tokens) for call in trace.calls] == [(125, 105)] * 3
    assert [call.usage.cached_input_tokens for call in trace.calls] == CACHED.get(name, [100] * 3)
    served = None if name in WITHOUT_SERVED_MODEL else f"{MODEL}-2024-07-18"
    assert [call.source.get("served_model") for call in trace.calls] == [served] * 3
    assert trace.calls[0].finish_reason == "tool_calls"
    if name not in CACHED:
        assert trace.usage.cost == pytest.approx(3 * (25 * 0.15 + 100 * 0.075 + 105 * 0.6) / 1e6)


@pytest.mark.parametrize(
    "name", ["langchain-alone", "langsmith-langchain", "logfire-agents-responses", "vercel-6", "vercel-7"]
)
def test_a_tools_span_gives_its_result_where_no_later_prompt_has_it(name, tmp_path):
    requests = [json.loads(line) for line in gzip.decompress((CAPTURES / f"{name}.jsonl.gz").read_bytes()).splitlines()]
    for scope in (scope for each in requests for held in each["resourceSpans"] for scope in held["scopeSpans"]):
        scope["spans"] = [span for span in scope["spans"] if "Paris has" not in json.dumps(span)]
    (tmp_path / "traces.json").write_text(json.dumps(requests))

    (trace,) = imported(tmp_path / "traces.json").traces

    results = {message.tool_call_id: message.text for message in trace.messages if message.role == "tool"}
    assert results == {"call_0_0": WEATHER["Paris"], "call_0_1": WEATHER["Zürich"]}
