"""`POST /v1/traces`."""

import gzip
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from runreg.registry import Registry, doctor, import_paths
from runreg.registry.formats.otel import archived_spans
from runreg.registry.records import with_plain_markers

from support import PROJECT, otlp
from support.api import TOKEN, Client, serving, started
from support.dialects import KEY
from support.otlp import chat, episode, request, span
from support.stores import assert_one_identity
from support.waiting import wait_until
from support.weather_agent import AGENTS, MODEL
from support.weather_model import CONVERSATION, client_of, conversation, weather_model

JSON = {"Content-Type": "application/json"}


@pytest.fixture(autouse=True)
def short_batches(monkeypatch):
    monkeypatch.setattr("runreg.registry.remote.spans.BATCH_SECONDS", 0.2)


@pytest.fixture
def api(place):
    with serving(place) as client:
        yield client


@pytest.fixture
def local(sqlite_place):
    with serving(sqlite_place) as client:
        yield client


def send(api, *spans, resource=()):
    assert api.post("/v1/traces", request(spans, resource), headers=JSON) == {}


def send_protobuf(api, path, data, headers=(), status=200):
    with api.connection() as connection:
        given = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/x-protobuf"} | dict(headers)
        connection.request("POST", path, data, given)
        response = connection.getresponse()
        assert (response.status, response.headers["Content-Type"]) == (status, "application/x-protobuf")
        return response.read()


def waiting(place):
    return place.execute("select count(*) from span_rows")[0][0]


def settled(place):
    """The runs, each with its episodes, once no span waits."""
    wait_until(lambda: not waiting(place))
    with place.open() as registry:
        runs = [registry.get_run(row["id"]) for row in registry.list_runs()]
        return [(run, registry.episodes(run.id)) for run in sorted(runs, key=lambda run: run.started_at)]


def test_a_trace_is_an_episode_as_soon_as_its_root_is_acknowledged(api, registry, place):
    *calls, root = episode(task="t", reward=0.5)
    send(api, *calls)
    assert registry.list_runs() == []
    send(api, root)

    (row,) = registry.list_runs()
    (recorded,) = registry.episodes(row["id"])
    assert (row["experiment"], row["model"], row["mean_reward"], recorded.task.id) == ("agent", "m", 0.5, "t")
    assert ([item.text for item in recorded.traces[0].messages], waiting(place)) == (["t", "a", "b", "c"], 0)


def test_spans_may_come_in_any_order_and_twice_from_several_clients(api, place):
    spans = [each for trace in range(1, 7) for each in episode(trace, f"t{trace % 3}", trace % 2)] * 2
    random.Random(0).shuffle(spans)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda each: send(api, each), spans))

    ((run, episodes),) = settled(place)
    assert (run.episodes, run.mean_reward, run.input_tokens, run.output_tokens) == (6, 0.5, 120, 24)
    assert sorted((item.task.id, item.rollout) for item in episodes) == [(f"t{n // 2}", n % 2) for n in range(6)]


def test_a_late_span_supersedes_the_episode_even_of_a_closed_run_and_a_late_score_stays(api, registry, place):
    first, late, root = episode()
    send(api, first, root)
    ((run, (early,)),) = settled(place)
    registry.score(early.id, metrics={"length": 3})
    api.post(f"/api/runs/{run.id}/finish", {})

    send(api, late)
    send(api, first, late, root)

    ((run, (fuller,)),) = settled(place)
    assert (run.status, run.input_tokens, fuller.supersedes, fuller.metrics) == (
        "completed",
        20,
        early.id,
        {"length": 3},
    )
    assert len(registry.episodes(run.id, history=True)) == 2
    assert_one_identity(registry, run.id)
    assert doctor(place.root, place.db).findings == []


def grades(registry, episode_id):
    return [(label.name, label.value, label.author) for label in registry.labels(episode_id)]


def test_labels_follow_an_episode_through_its_versions(api, registry, place):
    first, late, root = episode(reward=0.0)
    send(api, first, root)
    ((_, (early,)),) = settled(place)
    registry.label(early.id, {"reward": 0.5, "odd": "yes"}, author="first")
    before = registry.label(early.id, {"reward": 1}, author="second")

    send(api, late)
    ((_, (fuller,)),) = settled(place)
    assert grades(registry, fuller.id) == [("odd", "yes", "first"), ("reward", "1", "second")]
    assert [label.created_at for label in registry.labels(fuller.id)] == [label.created_at for label in before]
    assert registry.labels(early.id) == before

    registry.label(fuller.id, remove="odd", author="first")
    send(api, span(4, 1))
    ((_, (fullest,)),) = settled(place)
    registry.label(early.id, {"seen": "late"}, author="third")  # from a page that was open all the while
    assert grades(registry, fullest.id) == [("reward", "1", "second"), ("seen", "late", "third")]
    assert doctor(place.root, place.db).findings == []
    with Registry.open(save=False) as copy:
        import_paths(copy, place.root)
        assert copy.labels(fullest.id) == registry.labels(fullest.id)


def test_the_next_server_brings_the_labels_and_scores_that_a_stopped_one_did_not(registry, place, monkeypatch):
    first, late, root = episode()
    with serving(place) as api, monkeypatch.context() as stopped:
        send(api, first, root)
        ((_, (early,)),) = settled(place)
        registry.label(early.id, {"reward": 0}, author="first")
        stopped.setattr("runreg.registry.remote.spans.SpanReceiver._follow", lambda *_: False)
        send(api, late)
        registry.score(early.id, metrics={"length": 3})
    assert (grades(registry, f"{root['traceId']}-3"), waiting(place)) == ([], 1)

    with serving(place):
        ((_, (fuller,)),) = settled(place)

    assert (grades(registry, fuller.id), fuller.metrics) == ([("reward", "0", "first")], {"length": 3})


def test_a_retry_does_not_take_the_labels_of_the_attempt_that_it_supersedes(registry):
    with registry.start_run("x") as run:
        run.record({"id": "a-1", "task": "t", "rollout": 0})
        run.record({"id": "a-2", "task": "t", "rollout": 0})
    registry.label("a-1", {"reward": 1}, author="first")

    assert registry.labels("a-2") == []


@pytest.mark.parametrize("told_by", ["service.instance.id", "process.pid"])
def test_launches_are_separate_runs_unless_they_name_the_same_run(api, place, told_by):
    for trace, launch, name in [(1, 1, None), (2, 2, None), (3, 1, None), (4, 3, "both"), (5, 4, "both")]:
        send(api, *episode(trace, reward=launch % 2), resource={told_by: launch, "runreg.run": name})

    assert [(run.episodes, run.mean_reward) for run, _ in settled(place)] == [(2, 1.0), (1, 0.0), (2, 0.5)]


def test_calls_that_cannot_be_read_are_logged_once(local, sqlite_place, caplog):
    for trace in (1, 2):
        send(local, span(1, None, chat() | {"acme.prompt": "a"}, trace=trace))

    assert [item.info for item in settled(sqlite_place)[0][1]] == [{"unread_calls": 1}] * 2
    assert caplog.text.count("could not read the messages of 1 of its model spans") == 1


def test_a_root_that_was_recorded_alone_is_not_counted_twice(local, sqlite_place):
    *calls, root = episode()
    send(local, root)
    assert settled(sqlite_place)[0][1][0].traces == []
    send(local, *calls)

    ((run, (recorded,)),) = settled(sqlite_place)
    assert (run.model, run.input_tokens, recorded.traces[0].agent.model) == ("m", 20, "m")
    send(local, *episode(2))
    with Registry.open(save=False) as copy:
        import_paths(copy, sqlite_place.root)
        assert (copy.get_run(run.id).episodes, copy.get_run(run.id).input_tokens) == (2, 40)


def test_many_late_spans_are_gathered_into_few_versions(sqlite_place, monkeypatch):
    monkeypatch.setattr("runreg.registry.remote.spans.BATCH_SECONDS", 600)
    with serving(sqlite_place) as api:
        for each in (span(1), *(span(number, 1, chat()) for number in range(2, 12))):
            send(api, each)

    assert (sqlite_place.execute("select count(*) from episode_history"), waiting(sqlite_place)) == ([(3,)], 7)


def test_what_a_request_has_no_time_for_is_recorded_after_the_answer(local, sqlite_place, monkeypatch):
    with monkeypatch.context() as hurry:
        hurry.setattr("runreg.registry.remote.spans._MOST_SECONDS", 0)
        send(local, *episode(1), *episode(2)[:2])
        assert waiting(sqlite_place) == 5

    wait_until(lambda: waiting(sqlite_place) == 2)
    assert sqlite_place.execute("select status from episodes") == [("ok",)]


def test_the_resource_says_which_traces_share_a_run(local, sqlite_place):
    send(local, *episode(1), *episode(2, model="other"))
    send(local, *episode(3), resource={"runreg.experiment": "quiz"})
    send(local, *episode(4), resource={"runreg.run": "again"})

    assert [(run.experiment, run.tags, [item.model for item in held]) for run, held in settled(sqlite_place)] == [
        ("agent", {}, ["m", "other"]),
        ("quiz", {}, ["m"]),
        ("agent", {"runreg.run": "again"}, ["m"]),
    ]


def test_silence_completes_a_run_and_records_a_trace_without_a_root_as_crashed(sqlite_place):
    with serving(sqlite_place, idle_seconds=0.3) as api:
        send(api, *episode()[:2])
        wait_until(lambda: sqlite_place.execute("select status from runs") == [("completed",)])
        send(api, *episode(2))

        (_, (crashed,)), (_, (later,)) = settled(sqlite_place)
    assert (crashed.error.type, crashed.traces[0].turns, later.status) == ("crashed", 2, "ok")


@pytest.mark.parametrize("name", ["openai-v2-old", "genai-events"])
def test_protobuf_with_its_messages_in_logs_gives_what_its_file_does(local, sqlite_place, name):
    requests = otlp.sent_by(name)
    is_log = [b"event.name" in data or b"operation.details" in data for data in requests]
    for path, wanted in (("/v1/traces", False), ("/v1/logs", True)):
        data = b"".join(data for data, kind in zip(requests, is_log, strict=True) if kind == wanted)
        answer = send_protobuf(local, path, gzip.compress(data), {"Content-Encoding": "gzip"})
        assert not ExportTraceServiceResponse.FromString(answer).HasField("partial_success")

    ((_, episodes),) = settled(sqlite_place)
    with Registry.open(save=False) as other:
        imported = other.episodes(import_paths(other, otlp.SAMPLES / f"{name}.pb.gz").runs[0].id)
    assert conversation(episodes[0].traces[0]) == CONVERSATION
    for ours, theirs in zip(episodes, imported, strict=True):
        assert (ours.id, ours.traces[0].messages, ours.traces[0].calls) == (
            *(theirs.id, theirs.traces[0].messages, theirs.traces[0].calls),
        )


def test_a_bad_request_is_refused_and_a_bad_span_is_counted(local, sqlite_place, monkeypatch):
    monkeypatch.setattr("runreg.cli.server.otlp.MAX_BODY_BYTES", 10_000)
    gzipped = JSON | {"Content-Encoding": "gzip"}
    for status, body, headers, said in [
        (400, b"{oops", JSON, "not OTLP in JSON"),
        (400, {"resourceSpans": {}}, JSON, "`resourceSpans` is not a list"),
        (400, gzip.compress(b"{}")[:-4], gzipped, "not gzip"),
        (413, gzip.compress(b" " * 20_000), gzipped, "at most"),
        (415, b"{}", JSON | {"Content-Encoding": "br"}, "Send gzip"),
        (415, b"{}", {"Content-Type": "text/plain"}, "application/json"),
    ]:
        assert said in local.post("/v1/traces", body, headers=headers, expect=status)["message"]
    Client(local.url, None).post("/v1/traces", request(episode()), headers=JSON, expect=401)
    assert not sqlite_place.root.exists()

    answer = local.post("/v1/traces", request([*episode(), span(4) | {"spanId": "4"}]), headers=JSON)

    assert (answer["partialSuccess"]["rejectedSpans"], len(settled(sqlite_place)[0][1])) == ("1", 1)


def test_an_error_for_a_request_in_protobuf_is_a_status(local):
    for status, body, headers, said in [
        (400, b"\n\xff", {}, "not OTLP traces in protobuf"),
        (400, b"\n", {"Content-Encoding": "gzip"}, "not gzip"),
        (415, b"", {"Content-Encoding": "br"}, "Send gzip"),
        (401, b"", {"Authorization": "Bearer wrong"}, "token"),
    ]:
        assert said in Status.FromString(send_protobuf(local, "/v1/traces", body, headers, status)).message
    assert "no route" in Status.FromString(send_protobuf(local, "/v1/metrics", b"", status=404)).message


def test_unknown_fields_are_ignored(local, sqlite_place):
    assert local.post("/v1/traces", {"future": 1}, headers=JSON) == {}
    assert local.post("/v1/traces", otlp.with_unknown_fields(request(episode())), headers=JSON) == {}
    send_protobuf(local, "/v1/traces", b"\xf8\x07\x01" + b"".join(otlp.sent_by("genai-chat")))  # field 127

    assert [(run.episodes, run.mean_reward) for run, _ in settled(sqlite_place)] == [(1, 1.0), (2, 0.75)]


def test_no_command_line_or_header_is_stored(api, registry, place):
    call = span(2, 1, chat("a", "b") | otlp.COMMAND_LINES | otlp.HEADERS)
    send(api, call, resource=otlp.COMMAND_LINES)
    assert otlp.PLAIN_SECRET not in repr(place.execute("select body from span_rows"))
    send(api, span(1), resource=otlp.COMMAND_LINES | {"process.pid": 7})

    ((_, (recorded,)),) = settled(place)
    archive = repr(archived_spans(recorded, registry.store.root.blobs.get)).encode()
    assert otlp.PLAIN_SECRET.encode() not in b"".join([archive, recorded.to_json(), *place.files().values()])
    assert recorded.source["resource"] == {"service.name": "agent", "process.pid": 7}


def test_no_secret_is_stored_even_while_it_waits(local, sqlite_place):
    leaks = {"http.request.header.authorization": ["Bearer words-for-a-door"], "url.full": f"http://m/?key={KEY}"}
    call = span(2, 1, chat(f"Mine is {TOKEN}", "sk-a-made-up-key-0123456789") | leaks)
    send(local, call, resource={"process.command_line": f"agent --api-key {KEY}"})
    send(local, span(1, status={"code": 2, "message": f"Bad key {KEY}"}))

    ((_, (recorded,)),) = settled(sqlite_place)
    with sqlite_place.open() as registry:
        archive = repr(archived_spans(recorded, registry.store.root.blobs.get)).encode()
    stored = b"".join([archive, *sqlite_place.files().values()])
    assert [secret for secret in (KEY, TOKEN, "words-for-a-door") if secret.encode() in stored] == []
    texts = [with_plain_markers(item.text) for item in recorded.traces[0].messages]
    assert texts == ["Mine is [redacted]", "sk-a-made-up-key-0123456789"]


def test_spans_whose_episode_cannot_be_written_are_kept_and_tried_again(local, sqlite_place, caplog):
    send(local, *episode(1))
    sqlite_place.execute("create trigger no_room before insert on episode_rows begin select absent(); end")
    send(local, *episode(2))
    assert (waiting(sqlite_place), "its spans are kept" in caplog.text) == (3, True)

    sqlite_place.execute("drop trigger no_room")

    assert len(settled(sqlite_place)[0][1]) == 2


@pytest.mark.slow
def test_no_acknowledged_span_is_lost_in_a_kill(place):
    spans = [each for trace in range(1, 41) for each in episode(trace, f"t{trace}")]
    chance = random.Random(0)
    chance.shuffle(spans)

    def feed(api):
        while spans:
            send(api, spans[-1])
            spans.pop()

    for _ in range(4):
        with ThreadPoolExecutor(1) as pool, started(place) as (_, api):
            pool.submit(feed, api)
            goal = len(spans) - 20
            wait_until(lambda goal=goal: len(spans) <= max(goal, 0))
            time.sleep(chance.uniform(0, 0.03))
    with started(place) as (_, api):
        feed(api)
        ((run, episodes),) = settled(place)

    assert (len(episodes), run.mean_reward, run.input_tokens) == (40, 1.0, 800)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["chat", "responses"])
@pytest.mark.parametrize(
    "module", ["opentelemetry.instrumentation.genai.openai", "openinference.instrumentation.openai"]
)
def test_a_real_instrumentation_gives_the_messages_and_tokens_that_wrap_does(local, sqlite_place, server, module, kind):
    server.answer = weather_model()
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")} | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": local.url,
        "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{TOKEN}",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "span_only",
        "OPENAI_API_KEY": KEY,
    }
    agent = [PROJECT / "tests" / "support" / "otel_agent.py", f"{module}:OpenAIInstrumentor", kind, server.url]
    subprocess.run([sys.executable, *agent], env=variables, check=True, timeout=120)
    with (
        Registry.open(save=False) as other,
        other.start_run("wrapped", model=MODEL) as run,
        run.episode("paris") as live,
    ):
        AGENTS[kind](live.wrap(client_of(kind, server)))

    ((_, (traced, _)),), wrapped = settled(sqlite_place), live.finish()
    ((ours,), (theirs,)) = traced.traces, wrapped.traces
    assert conversation(ours) == conversation(theirs) == CONVERSATION
    assert (traced.task, ours.tools, ours.agent, ours.usage) == (wrapped.task, theirs.tools, theirs.agent, theirs.usage)
    assert [call.usage for call in ours.calls] == [call.usage for call in theirs.calls]
