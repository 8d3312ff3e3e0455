"""Importing the JSONL that `runs export` writes."""

import json
import re
from pathlib import Path

import pytest

from runreg.registry import Episode, Registry, export_runs, import_paths

from support.stores import assert_one_identity, lines_of, scored

FROZEN = Path(__file__).parents[1] / "formats"


@pytest.fixture
def origin(tmp_path):
    with Registry.open(tmp_path / "origin", f"sqlite:///{tmp_path / 'origin.db'}") as opened:
        yield opened


@pytest.fixture
def store():
    with Registry.open(save=False) as opened:
        yield opened


def record(registry, name="quiz", **settings):
    with registry.start_run(name, model="m", env="sums", **settings) as run:
        run.record(scored(1.0, usage={"input_tokens": 9, "output_tokens": 1, "cost": 0.5}), task="a")
        run.record(scored(0.0), task="a")
        run.record(scored(float("nan")), task="b")
        run.record(Episode(task="c", error="timeout"))
    return registry.get_run(run.id)


def exported(registry, tmp_path, *runs, name="run.jsonl"):
    export_runs(registry, [run.id for run in runs], tmp_path / name)
    return tmp_path / name


def added(registry, *paths):
    report = import_paths(registry, *paths)
    assert report.problems == []
    return [run.added for run in report.runs]


def test_several_runs_come_into_another_store_with_the_same_records(registry, origin, tmp_path):
    runs = [record(origin), record(origin, "sums", layout="packed", kind="train")]
    path = exported(origin, tmp_path, *runs)

    report = import_paths(registry, path)

    assert ([run.id for run in report.runs], report.problems) == ([run.id for run in runs], [])
    assert ["labels" in note and "attachments" in note for note in report.notes] == [True]
    assert exported(registry, tmp_path, *runs, name="again.jsonl").read_bytes() == path.read_bytes()
    for run in runs:
        copy = registry.get_run(run.id)
        for name in ("experiment", "model", "env", "kind", "layout", "status", "episodes", "mean_reward", "cost"):
            assert getattr(copy, name) == getattr(run, name)
        assert_one_identity(registry, run.id)
    assert added(registry, path) == [0, 0]


@pytest.mark.parametrize("status", ["completed", "interrupted", "running"])
def test_the_store_that_exported_a_run_is_left_as_it_is(origin, tmp_path, status):
    with origin.start_run("quiz", model="m", tags=["kept"]) as run:
        run.record(scored(), task="a")
        if status != "running":
            run.finish(status)
        before = origin.get_run(run.id)

        report = import_paths(origin, exported(origin, tmp_path, run))

        assert ([each.added for each in report.runs], report.problems, report.notes) == ([0], [], [])
        assert origin.get_run(run.id) == before


def test_a_later_export_brings_retries_and_late_scores_even_when_joined_to_the_first(store, origin, tmp_path):
    with origin.start_run("quiz", model="m") as run:
        run.record(Episode(task="a", rollout=0, error="timeout"))
        late = run.record(Episode(task="b"))
        first = exported(origin, tmp_path, run, name="first.jsonl")
        run.record(Episode(task="a", rollout=0, traces=[scored(1.0)]))
        origin.score(late.id, 0.5)
    second, joined = exported(origin, tmp_path, run), tmp_path / "joined.jsonl"
    joined.write_bytes(first.read_bytes() + second.read_bytes())

    with Registry.open(save=False) as other:
        assert (added(store, first, second), added(other, joined)) == ([2, 1], [3])
        for copy in (store.get_run(run.id), other.get_run(run.id)):
            assert (copy.status, copy.episodes, copy.errors, copy.mean_reward) == ("completed", 2, 0, 0.75)


def test_the_runs_own_directory_adds_its_settings_later(store, origin, tmp_path):
    run = record(origin, "A long name", config={"seed": 1})
    added(store, exported(origin, tmp_path, run))

    assert added(store, tmp_path / "origin" / run.dir) == [0]
    assert (store.get_run(run.id).experiment, store.get_run(run.id).config) == (run.experiment, run.config)


@pytest.mark.parametrize("release", ["1", "2"])
def test_episodes_of_earlier_formats_come_without_their_attachments_and_say_so(registry, tmp_path, release):
    lines = [line for log in sorted(FROZEN.glob(f"{release}/sqlite/root/*/traces.jsonl")) for line in lines_of(log)]
    (tmp_path / "run.jsonl").write_bytes(b"".join(lines))

    report = import_paths(registry, tmp_path / "run.jsonl")

    episodes = [episode for run in report.runs for episode in registry.episodes(run.id)]
    assert ([episode.id for episode in episodes], report.problems) == ([json.loads(line)["id"] for line in lines], [])
    missing = [each["name"] for episode in episodes for each in (episode.source or {}).get("missing_artifacts", [])]
    assert "shots/final.png" in missing
    assert any("without their attachments" in note for note in report.notes)
    for run in report.runs:
        assert_one_identity(registry, run.id)


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in data.splitlines()).encode(),
    ],
    ids=["windows", "sorted keys"],
)
def test_a_file_that_was_saved_again_is_found_in_a_folder(store, origin, tmp_path, resave):
    path = exported(origin, tmp_path, record(origin), name="sent/run.jsonl")
    path.write_bytes(resave(path.read_bytes()))

    assert added(store, path.parent) == [4]


def test_utf16_is_refused_by_name(store, origin, tmp_path):
    path = exported(origin, tmp_path, record(origin))
    path.write_bytes(path.read_text().encode("utf-16"))

    assert ["Save it as UTF-8" in problem.reason for problem in import_paths(store, path).problems] == [True]


def test_a_file_that_is_cut_short_leaves_its_run_interrupted_until_it_is_whole(store, origin, tmp_path):
    path = exported(origin, tmp_path, run := record(origin))
    (tmp_path / "cut.jsonl").write_bytes(path.read_bytes()[:-50])

    assert [problem.line for problem in import_paths(store, tmp_path / "cut.jsonl").problems] == [4]
    assert store.get_run(run.id).status == "interrupted"
    assert (added(store, path), store.get_run(run.id).status) == ([1], "completed")


def test_an_edited_reward_is_reported_and_not_taken(origin, tmp_path):
    path = exported(origin, tmp_path, run := record(origin))
    path.write_bytes(re.sub(rb":0\.0\b", b":1.0", path.read_bytes()))

    (problem,) = import_paths(origin, path).problems

    assert (problem.line, "another reward" in problem.reason, origin.get_run(run.id)) == (2, True, run)


def test_no_directory_in_the_file_leads_out_of_the_run(sqlite_place, origin, tmp_path):
    path = exported(origin, tmp_path, run := record(origin))
    path.write_bytes(path.read_bytes().replace(f"{run.dir}/a/".encode(), f"{run.dir}/../../outside/".encode()))

    with sqlite_place.open() as registry:
        report = import_paths(registry, path)

    assert ([problem.line for problem in report.problems], report.runs[0].added) == ([1, 2, None], 2)
    assert list(sqlite_place.root.parent.rglob("outside")) == []
