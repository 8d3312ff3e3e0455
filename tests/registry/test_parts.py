"""Every form of a message gives the same parts, and every reader shows those parts."""

import base64
import csv
import io
import json

import pytest
from anthropic.types import MessageParam
from botocore.session import get_session
from botocore.validate import validate_parameters
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessageParam

from runreg.registry import (
    Episode,
    ImagePart,
    Message,
    OtherPart,
    ReasoningPart,
    RefusalPart,
    Registry,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    Trace,
    export_runs,
    export_verifiers,
    search,
    summarize,
)
from runreg.registry.analysis import count_replies
from runreg.registry.braintrust.spans import episode_rows
from runreg.registry.db import bodies
from runreg.registry.records import Secrets, openai_conversation, parts_of, task_hash
from runreg.runner.scanning.transcript import transcript_of

from support.message_forms import (
    ANSWER,
    ARGUMENTS,
    ASKED,
    FORMS,
    INPUT,
    RESULT,
    SAID,
    THOUGHT,
    URL,
    image_block,
    text,
    turn,
)
from support.sdk_types import faults
from support.viewer import png, viewing


def exported(registry, run_id, format):
    export_runs(registry, run_id, file := io.BytesIO(), format=format)
    return file.getvalue().decode()


def check_parts(messages):
    asked, reply, result, answer = (message.parts() for message in messages)
    assert (asked[0], asked[1].type, asked[1].url, len(asked)) == (TextPart(ASKED), "image", URL, 2)
    assert reply == [ReasoningPart(THOUGHT), TextPart(SAID), ToolCallPart(reply[2].id, "forecast", ARGUMENTS)]
    assert [(part.type, part.parts, part.is_error) for part in result] == [("tool_result", (TextPart(RESULT),), False)]
    assert answer == [TextPart(ANSWER)]
    assert (messages[0].text, messages[1].text) == (ASKED, SAID)


def check_chat(messages, *, reasoning=None):
    """Check the conversation in OpenAI's form."""
    asked, reply, result, answer = messages
    assert asked == turn("user", text(ASKED), {"type": "image_url", "image_url": {"url": URL}})
    (call,) = reply["tool_calls"]
    assert call == {"id": call["id"], "type": "function", "function": {"name": "forecast", "arguments": ARGUMENTS}}
    assert reply == {"role": "assistant", "content": SAID, "tool_calls": [call]} | (reasoning or {})
    assert (result["role"], result["content"], result.get("tool_call_id")) == ("tool", RESULT, call["id"])
    assert answer in ({"role": "assistant", "content": ANSWER}, turn("assistant", text(ANSWER)))


def check_sql(registry, trace):
    query = f"select content, reasoning, tool_calls from messages where trace_id = '{trace.id}' order by position"
    asked, reply, _, answer = registry.sql(query)
    assert (asked["content"], reply["content"], reply["reasoning"], answer["content"]) == (ASKED, SAID, THOUGHT, ANSWER)
    assert [(call["name"], call["arguments"]) for call in json.loads(reply["tool_calls"])] == [("forecast", ARGUMENTS)]
    calls = registry.sql(f"select name, arguments, result from tool_calls where trace_id = '{trace.id}'")
    assert [tuple(call.values()) for call in calls] == [("forecast", ARGUMENTS, RESULT)]


def check_exports(registry, run_id, directory):
    conversation = json.loads(exported(registry, run_id, "sft"))["messages"]
    check_chat(conversation)
    assert [fault for message in conversation for fault in faults(message, ChatCompletionMessageParam)] == []

    (row,) = csv.DictReader(io.StringIO(exported(registry, run_id, "csv").lstrip("\ufeff")))
    assert (row["prompt"], row["completion"], row["turns"]) == (ASKED, ANSWER, "2")

    export_verifiers(registry, run_id, directory)
    (trace,) = json.loads((directory / "traces.jsonl").read_text())["traces"]
    asked, reply, result, answer = (node["message"] for node in trace["nodes"])
    assert asked == conversation[0]
    assert (reply["content"], reply["reasoning_content"], reply["tool_calls"][0]["name"]) == (SAID, THOUGHT, "forecast")
    assert (result["role"], result["content"], answer["content"]) == ("tool", RESULT, ANSWER)


@pytest.mark.parametrize("form", FORMS)
def test_every_reader_reads_every_form(form, sqlite_place, tmp_path):
    given = Trace(messages=FORMS[form], reward=1.0)
    with sqlite_place.open() as registry, viewing(sqlite_place) as viewer:
        with registry.start_run("e", model="m") as run:
            run.record(given, task="t")
        (episode,) = registry.episodes(run.id)
        (trace,) = episode.traces
        assert trace.messages == given.messages
        check_parts(trace.messages)
        check_chat([message.to_openai() for message in trace.messages])
        check_sql(registry, trace)
        check_exports(registry, run.id, tmp_path / "verifiers")
        assert count_replies(registry, run.id) == (0, 0, 0)

        for needle, field in ((THOUGHT, "reasoning"), (SAID, "content"), (f"forecast({ARGUMENTS}", "tool_calls")):
            assert [hit.snippets[0].field for hit in search(registry, needle)] == [field]
        assert [hit.snippets[0].position for hit in search(registry, RESULT)] == [2]

        root, span = episode_rows(registry.get_run(run.id), episode, Secrets())
        assert root["output"] == ANSWER
        check_chat(span["input"] + span["output"], reasoning={"reasoning": THOUGHT})

        page = viewer.get(f"/episodes/{episode.id}")
    assert f"Reasoning {THOUGHT}" in page.text
    assert "Calls forecast city Oslo" in page.text
    assert f'<img src="{URL}"' in page.html
    assert RESULT in page.html.partition('class="result')[2].partition("</article>")[0]

    shown = sqlite_place.runs("show", episode.id).out
    for line in (ASKED, "<image>", f"| (reasoning) {THOUGHT}", SAID, f"-> forecast({ARGUMENTS})", RESULT, ANSWER):
        assert shown.count(line) == 1, line

    scanned = transcript_of(episode, 10_000)
    _, reply, result, _ = map(json.loads, scanned.text.splitlines())
    assert (reply["reasoning"], reply["content"], result["content"]) == (THOUGHT, SAID, RESULT)
    assert reply["tool_calls"].endswith(f"forecast({ARGUMENTS})")
    assert scanned.has_media


def test_sql_reads_every_form_on_both_databases(registry):
    with registry.start_run("e", model="m") as run:
        episodes = [run.record(Trace(messages=messages), task=form) for form, messages in FORMS.items()]
    for episode in episodes:
        check_sql(registry, episode.traces[0])
    assert registry.episodes(run.id) == episodes


def test_the_samples_are_of_the_sdks_own_types():
    assert [fault for message in FORMS["anthropic"] for fault in faults(message, MessageParam)] == []
    request = get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
    validate_parameters({"modelId": "m", "messages": FORMS["bedrock"]}, request)


def result(value, call_id="1", name=None, *, is_error=False, kind="json"):
    part = TextPart(value) if isinstance(value, str) else OtherPart(kind, value)
    return ToolResultPart(call_id, name, (part,), is_error)


FILES = [{"type": "file", "name": "a.txt"}]
FAILED = {"type": "web_search_tool_result_error", "error_code": "unavailable"}
RARE_PARTS = [
    ({"type": "redacted_thinking", "data": "c2ln"}, [ReasoningPart("")]),
    ({"reasoningContent": {"redactedContent": b"sig"}}, [ReasoningPart("")]),
    ({"type": "refusal", "refusal": "No."}, [RefusalPart("No.")]),
    ({"type": "text", "text": "No.", "refusal": True}, [TextPart("No."), RefusalPart("")]),
    ({"citationsContent": {"content": [{"text": "Cited."}], "citations": []}}, [TextPart("Cited.")]),
    ({"type": "image", "source": {"type": "file", "file_id": "f"}}, [ImagePart()]),
    ({"type": "server_tool_use", "id": "1", "name": "find", "input": {}}, [ToolCallPart("1", "find", "{}", True)]),
    (
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": FAILED},
        [result(FAILED, is_error=True, kind="web_search_tool_result")],
    ),
    (
        {"type": "web_search_call", "id": "1", "action": {"query": "q"}},
        [ToolCallPart("1", "web_search", '{"action":{"query":"q"}}', True)],
    ),
    (
        {"type": "mcp_call", "id": "1", "name": "add", "arguments": "{}", "error": "Down."},
        [ToolCallPart("1", "add", "{}", True), result("Down.", name="add", is_error=True)],
    ),
    (
        {"type": "tool_use", "tool_type": "mcp_call", "id": "1", "name": "add", "arguments": "{}", "result": "2"},
        [ToolCallPart("1", "add", "{}", True), result("2", name="add")],
    ),
    ({"type": "custom_tool_call", "call_id": "1", "name": "sh", "input": "ls"}, [ToolCallPart("1", "sh", "ls")]),
    ({"toolResult": {"toolUseId": "1", "content": [{"json": INPUT}]}}, [result(INPUT)]),
    ({"functionResponse": {"name": "f", "response": {"output": 2}}}, [result({"output": 2}, None, "f")]),
    ({"type": "tool-result", "toolCallId": "1", "result": FILES}, [result(FILES)]),
    ({"type": "document", "source": {"type": "text", "data": "Read me."}}, [OtherPart("document", "Read me.")]),
    ({"type": "novel", "holds": 1}, [OtherPart("novel", {"holds": 1})]),
]


@pytest.mark.parametrize(("stored", "parts"), RARE_PARTS)
def test_rarer_parts(stored, parts):
    assert Message(role="assistant", content=[stored]).parts() == parts


def test_a_providers_own_tool_and_a_document_are_exported_in_openais_form():
    found = [{"type": "web_search_result", "title": "Oslo", "encrypted_content": "QUJD" * 40}]
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "QUJD"}}
    reply = turn(
        "assistant",
        {"type": "web_search_call", "id": "0", "action": {}},
        {"type": "server_tool_use", "id": "1", "name": "web_search", "input": INPUT},
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": found},
        text(ANSWER),
    )
    (asked,), (call, answered, answer) = openai_conversation([turn("user", pdf), reply])
    assert asked == turn("user", {"type": "file", "file": {"file_data": "data:application/pdf;base64,QUJD"}})
    assert [each["id"] for each in call["tool_calls"]] == [answered["tool_call_id"]] == ["1"]
    assert "Oslo" in answered["content"]
    assert "QUJD" not in answered["content"]
    assert answer == {"role": "assistant", "content": ANSWER}


def test_several_results_in_one_message_are_exported_apart_with_their_stored_images(tmp_path):
    encoded = base64.b64encode(png(50)).decode()
    calls = [{"type": "tool_use", "id": name, "name": "look", "input": {}} for name in "ab"]
    signed = {"signature": "f" * 64}
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": signed},
        {"type": "tool_result", "tool_use_id": "b", "content": [image_block(encoded)]},
    ]
    messages = [
        turn("user", "Go."),
        turn("assistant", *calls),
        turn("user", *results, "More."),
        turn("assistant", "Ok."),
    ]
    with Registry.open(tmp_path / "store") as registry:
        with registry.start_run("e", model="m") as run:
            episode = run.record(Trace(messages=messages, calls=[{"message": 3}]))
        rows = json.loads(exported(registry, run.id, "sft"))["messages"]
        export_verifiers(registry, run.id, tmp_path / "out")
    assert episode.traces[0].messages[2].parts()[1].parts[0].url.startswith("runreg-blob:")
    assert [row["role"] for row in rows] == ["user", "assistant", "tool", "tool", "user", "assistant"]
    assert json.loads(rows[2]["content"]) == signed
    assert rows[3]["content"] == [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}]
    (trace,) = json.loads((tmp_path / "out/traces.jsonl").read_text())["traces"]
    assert [node["message"]["role"] for node in trace["nodes"]] == [row["role"] for row in rows]
    assert ([node.get("parent") for node in trace["nodes"]], trace["calls"][0]["node"]) == ([None, 0, 1, 2, 3, 4], 5)


def test_a_request_keeps_what_only_some_servers_know():
    cached = turn("user", text("Long.") | {"cache_control": {"type": "ephemeral"}}, {"type": "novel"})
    assert Message(**cached).to_openai() == cached
    assert Message(role="assistant", refusal="No.").to_openai() == {"role": "assistant", "content": ""}


KEYS = "type text content parts input output source data image image_url format response thinking toolUse extra items"
KINDS = "text image tool_use tool_result reasoning message file document refusal mcp_call image_generation_call"
ANYTHING = st.recursive(
    st.none() | st.integers(0, 1) | st.just(b"x") | st.sampled_from(["", *KINDS.split()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=8,
)
PART = st.builds(
    lambda kind, key, value: {"type": kind, key: value}, *map(st.sampled_from, (KINDS.split(), KEYS.split())), ANYTHING
)


@given(st.sampled_from(["user", "assistant", "tool"]), st.lists(PART | ANYTHING, max_size=3), ANYTHING)
def test_a_message_of_any_shape_is_read_and_stored_whole(role, content, other):
    extra = dict.fromkeys(("function_call", "refusal", "items", "reasoning_details", "audio"), other)
    message = Message(role=role, content=content, extra=extra)
    assert message.parts() == parts_of(message.to_dict())
    assert message.to_openai()["role"]
    assert openai_conversation([message.to_dict()])[0]
    fields = Episode(task="t", traces=[Trace(messages=[message])]).to_dict()
    fields, _ = bodies.take_apart(fields)
    assert fields["traces"][0]["messages"] == [message.to_dict()]


def test_the_task_hash_does_not_follow_the_reading_of_parts():
    prompt = [Message(**FORMS[form][0]) for form in ("otel", "bedrock")] + [
        Message(**FORMS["ai sdk"][1] | {"role": "user"})
    ]
    assert task_hash(prompt, 4) == "t1-b05952b633b67137857f"


EXAMPLE = [
    {"role": "system", "content": "Add."},
    {"role": "user", "content": "1+1?"},
    {"role": "assistant", "content": "2", "sampled": False},
]


@pytest.mark.parametrize(
    ("marks", "length"),
    [((None, None), 1), ((False, None), 3), ((None, True), 3), ((True, True), 1), ((False, False), 4)],
)
def test_a_prompt_ends_at_the_first_answer(marks, length):
    turns = [each for mark in marks for each in (turn("user", "?"), turn("assistant", "!", sampled=mark))]
    trace = Trace(messages=turns)
    assert trace.prompt() == trace.messages[:length]


@pytest.mark.parametrize("in_task", [False, True])
def test_every_reader_shows_the_question_and_not_the_example(registry, in_task):
    prompt = [*EXAMPLE, {"role": "user", "content": "2+3?"}]
    later = [turn("assistant", "Sure?"), turn("user", "Yes."), turn("assistant", "5")]
    with registry.start_run("e", model="m") as run:
        task = {"id": "t", "prompt": prompt if in_task else None}
        episode = run.record(Trace(messages=prompt + later, reward=1.0), task=task)
    assert [row["prompt"] for row in registry.sql("select prompt from tasks")] == ["2+3?"]
    assert [item.value for item in summarize(registry, run.id, by="prompt").slices] == ["2+3?"]
    assert next(csv.DictReader(io.StringIO(exported(registry, run.id, "csv"))))["prompt"] == "2+3?"
    root, span = episode_rows(registry.get_run(run.id), episode, Secrets())
    assert (root["input"]["prompt"], len(span["input"])) == ("2+3?", 4)


def test_an_example_is_no_completion_but_a_likeliest_choice_is():
    asked = [*EXAMPLE, turn("user", "2+3?")]
    with Registry.open(save=False) as registry:
        with registry.start_run("e", model="m") as run:
            run.record(Trace(messages=asked, error="timeout"), task="failed")
            run.record(Trace(messages=[*asked, turn("assistant", "5", sampled=False)]), task="choice")
        rows = csv.DictReader(io.StringIO(exported(registry, run.id, "csv")))
    assert [row["completion"] for row in rows] == ["", "5"]
