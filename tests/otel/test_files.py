"""Importing OTLP files. `transfer/test_contract.py` has what every format promises."""

import gzip
import json
import time

import pytest

from runreg.layout.compression import zstd
from runreg.registry import Registry, import_paths
from runreg.registry.formats.otel import archived_spans

from support import otlp
from support.otlp import episode, request, write_lines
from support.stores import assert_one_identity
from support.weather_model import CONVERSATION, conversation

REQUESTS = [request(episode(1, "Zürich", 1.0)), request(episode(2, "b", 0.0))]
LINES = "".join(f"{json.dumps(each, ensure_ascii=False)}\n" for each in REQUESTS)


def framed(requests):
    return b"".join(len(each).to_bytes(4) + each for each in requests)


@pytest.fixture
def memory():
    with Registry.open(save=False) as registry:
        yield registry


def outcomes(registry, report):
    return [[(item.task.id, item.reward) for item in registry.episodes(run.id)] for run in report.runs]


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode(),
        LINES.strip().replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        ('{"resourceMetrics":[]}\n' + LINES).encode(),
        "\n".join(json.dumps(each, indent=2) for each in REQUESTS).encode(),
        json.dumps(REQUESTS).encode(),
        gzip.compress(LINES.encode(), mtime=0),
        zstd.compress(LINES.encode()),
        framed(map(zstd.compress, LINES.encode().splitlines())),
        json.dumps(otlp.with_unknown_fields(REQUESTS), indent=1).encode(),
        LINES.replace("resourceSpans", "batches").replace("scopeSpans", "instrumentationLibrarySpans").encode(),
        "".join(json.dumps({"trace": each, "metrics": {}}) + "\n" for each in REQUESTS).encode(),
    ],
    ids=[
        "lines",
        "windows",
        "utf-16",
        "metrics",
        "indented",
        "list",
        "gzip",
        "zstd",
        "zstd-frames",
        "unknown-fields",
        "grafana",
        "tempo-2",
    ],
)
def test_json_is_read_however_it_was_saved(memory, tmp_path, data):
    (tmp_path / "traces.json").write_bytes(data)
    report = import_paths(memory, tmp_path)

    assert (report.problems, report.notes, outcomes(memory, report)) == ([], [], [[("Zürich", 1.0), ("b", 0.0)]])


@pytest.mark.parametrize("pack", [b"".join, framed, lambda requests: framed(map(zstd.compress, requests))])
def test_protobuf_is_read_as_one_request_or_in_frames(memory, tmp_path, pack):
    (tmp_path / "traces.pb").write_bytes(pack(otlp.sent_by("genai-chat")))
    (run,) = import_paths(memory, tmp_path / "traces.pb").runs

    assert conversation(memory.episodes(run.id)[0].traces[0]) == CONVERSATION


@pytest.mark.parametrize("given", [".", "traces.jsonl"])
def test_a_file_with_the_name_of_verifiers_is_known_by_its_content(memory, tmp_path, given):
    write_lines(tmp_path / "traces.jsonl", *REQUESTS)
    report = import_paths(memory, tmp_path / given)

    assert (report.problems, outcomes(memory, report)) == ([], [[("Zürich", 1.0), ("b", 0.0)]])


def test_each_experiment_in_each_file_is_a_run_and_rotated_parts_are_one_file(memory, tmp_path):
    *calls, root = episode(2, "b")
    write_lines(tmp_path / "monday-2025-06-15T10-00-00.000.json", request([*episode(1, "a"), *calls]))
    write_lines(tmp_path / "monday.json", request([root]), request(episode(3, "c"), {"runreg.experiment": "other"}))
    write_lines(tmp_path / "tuesday.json", request(episode(4, "a")))

    report = import_paths(memory, tmp_path)

    assert outcomes(memory, report) == [[("a", 1), ("b", 1)], [("c", 1)], [("a", 1)]]
    runs = [memory.get_run(run.id) for run in report.runs]
    assert [(run.experiment, run.model, run.input_tokens) for run in runs] == [
        *(("agent", "m", 40), ("other", "m", 20), ("agent", "m", 20))
    ]


def test_launches_are_separate_runs_unless_they_name_the_same_run(registry, tmp_path):
    def launch(number, name=None):
        return request(episode(number, reward=number % 2), {"service.instance.id": str(number), "runreg.run": name})

    (source := tmp_path / "source").mkdir()
    write_lines(source / "a.json", launch(1), launch(2), launch(3, "both"))
    write_lines(source / "b.json", launch(4, "both"))

    assert outcomes(registry, import_paths(registry, source)) == [[("t", 1)], [("t", 0)], [("t", 1), ("t", 0)]]
    assert [run.added for run in import_paths(registry, source).runs] == [0, 0, 0]


def test_no_command_line_or_header_is_stored(registry, place, tmp_path_factory):
    spans = [otlp.span(1, None, otlp.chat("a", "b") | otlp.COMMAND_LINES | otlp.HEADERS)]
    path = write_lines(tmp_path_factory.mktemp("source") / "traces.json", request(spans, otlp.COMMAND_LINES))
    (recorded,) = registry.episodes(import_paths(registry, path).runs[0].id)

    archive = repr(archived_spans(recorded, registry.store.root.blobs.get)).encode()
    assert otlp.PLAIN_SECRET.encode() not in b"".join([archive, recorded.to_json(), *place.files().values()])


def test_a_trace_that_has_grown_supersedes_its_episode(registry, tmp_path):
    first, late, root = episode()
    (source := tmp_path / "source").mkdir()
    early = write_lines(tmp_path / "early.json", request([first, root]))
    (run,) = import_paths(registry, early).runs
    write_lines(source / "traces.json", request([first, root]), request([late]))

    assert [import_paths(registry, path).runs[0].added for path in (source, source, early)] == [1, 0, 0]
    (grown,) = assert_one_identity(registry, run.id)
    assert (grown.rollout, grown.traces[0].turns, registry.get_run(run.id).input_tokens) == (0, 2, 20)


def test_calls_that_come_after_a_lone_root_was_imported_do_not_count_it_twice(memory, tmp_path):
    import_paths(memory, write_lines(tmp_path / "traces.json", request(episode()[-1:])))
    report = import_paths(memory, write_lines(tmp_path / "traces.json", request(episode())))

    assert (outcomes(memory, report), "before any of its calls" in report.problems[0].reason) == ([[("t", 1)]], True)


def test_a_trace_without_its_root_waits_for_an_hour_and_is_then_a_crash(memory, tmp_path):
    running = episode(2)[0] | {"endTimeUnixNano": time.time_ns()}
    report = import_paths(memory, write_lines(tmp_path / "traces.json", request([*episode(1)[:2], running])))

    (crashed,) = memory.episodes(report.runs[0].id)
    assert (crashed.error.type, len(crashed.traces[0].messages)) == ("crashed", 4)
    assert "skipped 1 of its traces, which have no root span yet" in report.notes[0]


@pytest.mark.parametrize(
    ("data", "reason", "count"),
    [(LINES.encode("cp1252"), "not UTF-8", 1), (f"Started\n{LINES}".encode(), "not JSON", 2)],
)
def test_a_line_in_another_encoding_or_of_other_output_is_named(memory, tmp_path, data, reason, count):
    (tmp_path / "agent.log").write_bytes(data)
    report = import_paths(memory, tmp_path)

    ((episodes,), (problem,)) = outcomes(memory, report), report.problems
    assert (len(episodes), problem.line, reason in problem.reason) == (count, 1, True)


def test_a_file_that_is_still_being_written_gives_what_it_has(memory, tmp_path):
    (tmp_path / "traces.json").write_text(LINES[:-20])
    report = import_paths(memory, tmp_path)

    assert (report.problems, outcomes(memory, report)) == ([], [[("Zürich", 1.0)]])
    assert "cut short" in report.notes[0]


def test_a_request_that_unpacks_past_the_limit_is_refused(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("runreg.registry.formats.otel.files.MAX_BYTES", 10_000)
    (tmp_path / "traces.gz").write_bytes(gzip.compress(LINES.encode() + b" " * 20_000))
    report = import_paths(memory, tmp_path)

    assert (len(outcomes(memory, report)[0]), "larger than the limit" in report.problems[0].reason) == (2, True)
