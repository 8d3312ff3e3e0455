"""`episode.wrap`, with the real SDKs against a loopback model."""

import asyncio
import base64
import gc
import gzip
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import openai
import pytest
from pydantic import BaseModel

from runreg.registry import ConflictError, InputError, doctor
from runreg.registry.recording import Submission
from runreg.registry.records import with_plain_markers

from support.dialects import KEY, Said
from support.model_server import Raw, completion
from support.stores import assert_one_identity
from support.viewer import png
from support.weather_agent import AGENTS, MODEL, TOOL
from support.weather_model import CONVERSATION, UNKNOWN_MODEL, client_of, conversation, weather_model

APIS = pytest.mark.parametrize("api", AGENTS)
ASKED = [{"role": "user", "content": "Where?"}]
PLACE = '{"city": "Paris"}'


class Place(BaseModel):
    city: str


@pytest.fixture
def run(sqlite_place, server):
    server.answer = weather_model(Said(PLACE))
    with sqlite_place.open() as registry, registry.start_run("wrapped", model=MODEL) as run:
        yield run


def resource(api, client):
    """The API's methods, and the arguments of a question."""
    if api == "responses":
        return client.responses, {"model": MODEL, "input": "Where?"}
    asked = {"model": MODEL, "messages": ASKED}
    return (client.chat.completions, asked) if api == "chat" else (client.messages, asked | {"max_tokens": 9})


def with_usage(api):
    return {"stream_options": {"include_usage": True}} if api == "chat" else {}


def typed(api):
    return {{"chat": "response_format", "responses": "text_format", "anthropic": "output_format"}[api]: Place}


def ask(client, *texts, **options):
    messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
    return client.chat.completions.create(**{"model": MODEL, "messages": messages} | options)


def assert_answered(episode, times):
    (trace,) = episode.traces
    assert [(item.text, item.parent) for item in trace.messages] == [
        *(("Where?", None), (PLACE, None)),
        *[(PLACE, 0)] * (times - 1),
    ]
    assert [(call.message, call.finish_reason, call.error) for call in trace.calls] == [
        (at + 1, "stop", None) for at in range(times)
    ]
    assert (trace.usage.input_tokens, trace.usage.output_tokens) == (125 * times, 105 * times)


@APIS
def test_an_agent_is_recorded_alike_on_each_api(registry, server, api):
    server.answer = weather_model()
    with registry.start_run("wrapped", model=MODEL) as run, run.episode("paris") as episode:
        AGENTS[api](episode.wrap(client_of(api, server)))

    ((trace,),) = (episode.traces for episode in assert_one_identity(registry, run.id))
    assert conversation(trace) == CONVERSATION
    assert trace.tools == [{"type": "function", "function": TOOL}]
    assert trace.agent.sampling == ({"max_tokens": 100} if api == "anthropic" else {"top_p": 0.5})
    assert [(call.message, call.finish_reason) for call in trace.calls] == [(2, "tool_calls"), (5, "stop"), (7, "stop")]
    assert all(call.started_at and call.seconds > 0 and call.source is None for call in trace.calls)
    usage = trace.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens) == (375, 315, 300)
    assert usage.cost == pytest.approx((75 * 0.15 + 300 * 0.075 + 315 * 0.6) / 1e6)


@APIS
def test_every_way_to_call_is_recorded(run, server, api):
    with run.episode("t") as episode:
        methods, asked = resource(api, episode.wrap(client_of(api, server)).with_options(timeout=30))
        methods.create(**asked)
        methods.parse(**asked, **typed(api))
        methods.with_raw_response.create(**asked).parse()
        list(methods.create(**asked, stream=True, **with_usage(api)))
        with methods.stream(**asked, **with_usage(api)) as stream:
            list(stream)
        with methods.with_streaming_response.create(**asked) as response:
            assert "Paris" in b"".join(response.iter_bytes(100_000)).decode()

    assert_answered(episode.finish(), 6)


@APIS
def test_every_way_to_call_is_recorded_off_the_event_loop(run, server, api, monkeypatch):
    threads, result = set(), Submission.wait
    monkeypatch.setattr(Submission, "wait", lambda *given: threads.add(threading.get_ident()) or result(*given))

    async def harness():
        async with run.episode("t") as episode, episode.wrap(client_of(api, server, asynchronous=True)) as client:
            methods, asked = resource(api, client)
            await asyncio.gather(methods.create(**asked), methods.parse(**asked, **typed(api)))
            assert [event async for event in await methods.create(**asked, stream=True, **with_usage(api))]
            async with methods.stream(**asked, **with_usage(api)) as stream:
                assert [event async for event in stream]
            async with methods.with_streaming_response.create(**asked) as response:
                await response.parse()
        return await episode.afinish()

    assert_answered(asyncio.run(harness()), 5)
    assert threads
    assert threading.get_ident() not in threads


@APIS
def test_the_request_the_client_and_its_class_are_as_they_were(run, server, api):
    client = client_of(api, server)
    members = dict(vars(type(client)))
    with run.episode("t") as episode:
        wrapped = episode.wrap(client)
        answers = [methods.create(**asked) for methods, asked in (resource(api, each) for each in (wrapped, client))]

    assert isinstance(wrapped, type(client))
    assert (answers[0], vars(type(client))) == (answers[1], members)
    for request in server.requests:
        request["_headers"].pop("idempotency-key", None)
    by_the_sdk = {"x-stainless-raw-response": "raw"} if api == "anthropic" else {}  # for any client with middleware
    server.requests[1]["_headers"] |= by_the_sdk
    assert server.requests[0] == server.requests[1]
    assert_answered(episode.finish(), 1)


def test_a_history_is_stored_once_and_branches_where_it_was_rewritten(run, server):
    server.answer = lambda request: f"{len(request['messages'])}"
    with run.episode("t") as episode:
        for texts in (["a"], ["a", "1", "b"], ["a", "1", "b", "3", "c"], ["a", "one", "b"], ["summary"]):
            ask(episode.wrap(client_of("chat", server)), *texts)

    (trace,) = episode.finish().traces
    assert [[item.text for item in branch] for branch in trace.branches()] == [
        ["a", "1", "b", "3", "c", "5"],
        ["a", "one", "b", "3"],
        ["summary", "1"],
    ]
    assert [item.sampled for item in trace.messages if item.role == "assistant"] == [True] * 3 + [False, True, True]


def test_a_cache_mark_that_moves_and_a_screenshot_that_is_sent_again_make_no_branch(run, server):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png(64)).decode()}
    first = [{"type": "image", "source": source}, {"type": "text", "text": "Where?"}]
    mark = {"cache_control": {"type": "ephemeral"}}
    with run.episode("t") as episode:
        methods, asked = resource("anthropic", episode.wrap(client_of("anthropic", server)))
        reply = methods.create(**asked | {"messages": [{"role": "user", "content": [first[0], first[1] | mark]}]})
        contents = (first, reply.content, [{"type": "text", "text": "Sure?"} | mark])
        history = [{"role": ("user", "assistant")[at % 2], "content": each} for at, each in enumerate(contents)]
        methods.create(**asked | {"messages": history})

    recorded = episode.finish()
    assert [[item.text for item in branch] for branch in recorded.traces[0].branches()] == [
        ["Where?", PLACE, "Sure?", PLACE]
    ]
    assert [artifact.bytes for artifact in recorded.artifacts] == [len(png(64))]


def test_a_conversation_that_the_provider_keeps_is_one_conversation(run, server):
    with run.episode("t") as episode:
        methods, asked = resource("responses", episode.wrap(client_of("responses", server)))
        first = methods.create(**asked, instructions="Be brief.")
        methods.create(**asked | {"input": "Sure?"}, instructions="Be brief.", previous_response_id=first.id)

    (branch,) = episode.finish().traces[0].branches()
    assert [item.text for item in branch] == ["Be brief.", "Where?", PLACE, "Sure?", PLACE]


def test_each_agent_and_model_has_a_trace_and_a_changed_setting_is_noted(run, server):
    with run.episode("t") as episode:
        client = episode.wrap(client_of("chat", server))
        for temperature in (0, 1, 1):
            ask(client, "a", temperature=temperature)
        ask(client, "a", model="other")
        ask(episode.wrap(client, agent={"name": "judge", "trainable": False}), "Right?")

    traces = episode.finish().traces
    assert [(item.agent.name, item.agent.model, item.agent.trainable, len(item.calls)) for item in traces] == [
        ("agent", MODEL, True, 3),
        ("agent", "other", False, 1),
        ("judge", MODEL, False, 1),
    ]
    assert [call.source for call in traces[0].calls] == [None, {"sampling": {"temperature": 1}}, None]


@pytest.mark.parametrize("stream", [False, True])
def test_each_of_several_choices_is_a_branch_and_their_tokens_count_once(run, server, stream):
    body = completion("x")
    body["choices"].append(completion("y")["choices"][0] | {"index": 1})
    chunks = [{"choices": [item | {"delta": item["message"]}]} for item in body["choices"][::-1]]
    events = "".join(f"data: {json.dumps(event)}\n\n" for event in (*chunks, body | {"choices": []}))
    server.answer = lambda _: Raw(body=events if stream else body)
    with run.episode("t") as episode:
        list(ask(episode.wrap(client_of("chat", server)), "a", n=2, stream=stream))

    (trace,) = episode.finish().traces
    assert [[item.text for item in branch] for branch in trace.branches()] == [["a", "x"], ["a", "y"]]
    assert (len(trace.calls), trace.usage.output_tokens) == (1, 3)


@APIS
def test_an_error_reaches_the_caller_and_is_recorded_with_its_prompt(run, server, api):
    with run.episode("t") as episode:
        methods, asked = resource(api, episode.wrap(client_of(api, server)))
        with pytest.raises(Exception, match="does not exist"):
            methods.create(**asked | {"model": UNKNOWN_MODEL})

    recorded = episode.finish()
    ((call,), (message,)) = recorded.traces[0].calls, recorded.traces[0].messages
    assert (call.error.type, call.error.status_code, call.message, message.text) == (
        "NotFoundError",
        404,
        None,
        "Where?",
    )
    assert recorded.status == "ok"  # the harness caught it


def test_the_sdks_retries_are_one_call(run, server):
    answers = [Raw(500, {}, {"retry-after-ms": 1}), "fine", *[Raw(429, {}, {"retry-after-ms": 1})] * 3]
    server.answer = lambda _: answers.pop(0)
    with run.episode("t") as episode:
        ask(client := episode.wrap(client_of("chat", server, max_retries=2)), "a")
        with pytest.raises(openai.RateLimitError):
            ask(client, "a")

    calls = episode.finish().traces[0].calls
    assert [(call.retries, call.error and call.error.status_code) for call in calls] == [(1, None), (2, 429)]


def test_a_reply_that_parse_refuses_was_still_given_and_paid_for(run, server):
    server.answer = weather_model(Said('{"ci', ending="length"))
    with run.episode("t") as episode, pytest.raises(openai.LengthFinishReasonError):
        episode.wrap(client_of("chat", server)).chat.completions.parse(model=MODEL, messages=ASKED, **typed("chat"))

    (trace,) = episode.finish().traces
    assert (trace.messages[-1].text, trace.is_truncated, trace.usage.output_tokens) == ('{"ci', True, 105)


def test_a_stream_without_usage_leaves_the_total_unknown(run, server):
    with run.episode("t") as episode:
        ask(client := episode.wrap(client_of("chat", server)), "a")
        list(ask(client, "a", stream=True))

    (trace,) = episode.finish().traces
    assert (trace.turns, trace.usage.input_tokens, trace.usage.cost) == (2, None, None)


@contextmanager
def stalling(api, *, breaks=False):
    """Serve a gzipped stream up to the text `Par`, and then wait, or break the connection."""
    request = {"model": MODEL, "stream": True, "_headers": {"authorization": f"Bearer {KEY}"}}
    path = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "anthropic": "/v1/messages"}[api]
    events = weather_model(Said("Paris"))(request | {"_path": path}).body
    data = gzip.compress(events[: events.index("\n\n", events.index('"Par"')) + 2].encode())

    def serve():
        with listener.accept()[0] as connection:
            while not connection.recv(2**16).endswith(b"}"):
                pass
            head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-encoding: gzip\r\n"
            connection.sendall(head + b"content-length: 99999\r\n\r\n" + data[:-8])
            is_over.wait(0 if breaks else 30)

    is_over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield type("Server", (), {"url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1"})
        is_over.set()


def assert_abandoned(episode):
    (trace,) = episode.traces
    assert [(call.finish_reason, call.error) for call in trace.calls] == [("abandoned", None)]
    assert (trace.messages[-1].text, trace.usage and trace.usage.output_tokens) == ("Par", None)


@APIS
@pytest.mark.parametrize("how", ["closed", "collected", "kept"])
def test_an_abandoned_stream_keeps_its_text_and_makes_the_tokens_unknown(run, api, how):
    with stalling(api) as server, run.episode("t") as episode:
        methods, asked = resource(api, episode.wrap(client_of(api, server)))
        stream = methods.create(**asked, stream=True)
        next(event for event in stream if "'Par'" in repr(event))
        if how == "closed":
            stream.close()
        if how == "collected":
            del stream
            gc.collect()

    assert_abandoned(episode.finish())


@APIS
def test_a_stream_whose_task_is_cancelled_is_abandoned(run, api):
    async def harness(server):
        async with run.episode("t") as episode, episode.wrap(client_of(api, server, asynchronous=True)) as client:
            methods, asked = resource(api, client)
            with pytest.raises(TimeoutError):  # noqa: PT012
                async with asyncio.timeout(None) as limit:
                    async for event in await methods.create(**asked, stream=True):
                        if "'Par'" in repr(event):
                            limit.reschedule(0)
        return await episode.afinish()

    with stalling(api) as server:
        assert_abandoned(asyncio.run(harness(server)))


@APIS
def test_a_stream_that_breaks_is_an_error_with_its_text(run, api):
    with stalling(api, breaks=True) as server, run.episode("t") as episode:
        methods, asked = resource(api, episode.wrap(client_of(api, server)))
        with pytest.raises(Exception, match=r"(?i)connection"):
            list(methods.create(**asked, stream=True))

    (trace,) = episode.finish().traces
    assert (trace.messages[-1].text, trace.calls[0].error.stage, trace.turns) == ("Par", "model", 0)


def test_no_key_is_stored(sqlite_place, run, server):
    secrets = key, header, token = "plain-words-that-open-the-door", "words-for-the-gateway-alone", "words-for-the-tool"
    server.answer = lambda request: Raw(401, {"error": {"message": str(request["_headers"]) + str(request["tools"])}})
    client = client_of("responses", server, api_key=key, default_headers={"X-Gateway-Token": header})
    with pytest.raises(openai.AuthenticationError, match=key), run.episode("t") as episode:
        episode.wrap(client).responses.create(model=MODEL, input=key, tools=[{"type": "mcp", "authorization": token}])
    run.finish()

    assert "[redacted]" in with_plain_markers(episode.finish().traces[0].calls[0].error.message)
    assert not [name for name, data in sqlite_place.files().items() for secret in secrets if secret.encode() in data]


def test_threads_may_share_a_client_and_episodes_stay_apart(run, server):
    server.answer = lambda request: request["messages"][0]["content"].upper()
    client, episodes = client_of("chat", server), [run.episode("a"), run.episode("b")]
    wrapped = [episode.wrap(client) for episode in episodes]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: ask(wrapped[number % 2], f"q{number}"), range(12)))

    for parity, episode in enumerate(episodes):
        branches = {tuple(item.text for item in branch) for branch in episode.finish().traces[0].branches()}
        assert branches == {(f"q{number}", f"Q{number}") for number in range(parity, 12, 2)}


def test_a_call_after_the_episode_is_not_sent_and_other_clients_are_refused(run, server):
    with run.episode("t") as episode:
        ask(client := episode.wrap(client_of("chat", server)), "a")
        with pytest.raises(InputError, match="openai or the anthropic package, not dict"):
            episode.wrap({})

    with pytest.raises(ConflictError, match="has ended"):
        ask(client, "a")
    assert len(server.requests) == 1


KILLED = """
import sys, openai
from runreg.registry import Registry
client = Registry.open().start_run("agent").episode("t").wrap(openai.OpenAI(base_url=sys.argv[1], api_key="unused"))
messages = []
for text in ("a", "b"):
    messages.append({"role": "user", "content": text})
    messages.append(client.chat.completions.create(model="m", messages=messages).choices[0].message)
"""


@pytest.mark.slow
def test_a_kill_during_a_call_keeps_all_before_it(place, server):
    server.answer = lambda request: "A" if len(request["messages"]) == 1 else process.kill() or "B"
    with place.python(KILLED, server.url) as process:
        assert process.wait() == -signal.SIGKILL

    doctor(place.root, place.db, repair=True)
    with place.open() as registry:
        (episode,) = registry.episodes(registry.list_runs()[0]["id"])
    (trace,) = episode.traces
    assert (episode.error.type, [item.text for item in trace.messages]) == ("crashed", ["a", "A", "b"])
    assert trace.usage.input_tokens == 11
