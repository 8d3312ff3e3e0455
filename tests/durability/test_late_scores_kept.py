"""A late score is in the files once it is acknowledged, though the logs are not written again for each score."""

import shutil

import pytest

from runreg.registry import archive_runs, backup, doctor, import_paths
from runreg.registry.store import rewrites

from support.losses import lose_database
from support.stores import Place, assert_one_identity, scored

SCORES = "late+scores.jsonl"


@pytest.fixture(autouse=True)
def no_rewrite(monkeypatch):
    """Leave the logs as a process does that is killed before their rewrite is due."""
    monkeypatch.setattr(rewrites.Rewrites, "request", lambda *_: None)


def graded(registry, layout="packed"):
    """Return the directory and the attempts of a closed run whose every attempt has late scores."""
    with registry.start_run("e", layout=layout) as run:
        run.record_group([scored()] * 3, task=SCORES)
        run.record({"task": SCORES, "rollout": 0})
    for at, episode in enumerate(registry.episodes(run.id, history=True)):
        registry.score(episode.id, {"late": {"score": at, "weight": 2}})
        registry.score(episode.id, metrics={"odd": float("inf")}, result={"verdict": "\0"})
    return registry.store.root.path / registry.get_run(run.id).dir, registry.episodes(run.id, history=True)


def assert_has(place, episodes):
    with place.open() as registry:
        assert registry.episodes("latest", history=True) == episodes
        assert_one_identity(registry, "latest")
    assert (doctor(place.root, place.db).findings, list(place.root.glob(f"*/{SCORES}"))) == ([], [])


@pytest.mark.parametrize("layout", ["packed", "tree"])
def test_a_rebuild_has_every_late_score(place, layout):
    with place.open() as registry:
        directory, episodes = graded(registry, layout)
    assert b'"late"' not in (directory / "traces.jsonl").read_bytes().replace(SCORES.encode(), b"")
    assert doctor(place.root, place.db).findings == []
    lose_database(place)
    assert doctor(place.root, place.db, rebuild=True).findings == []
    assert_has(place, episodes)


def test_an_import_a_backup_a_checkout_and_an_archive_have_them(place, tmp_path):
    with place.open() as registry:
        directory, episodes = graded(registry)
        shutil.copytree(directory, copied := tmp_path / "copied" / directory.name)
        backup(registry, tmp_path / "backup")
        with Place(tmp_path / "mate", place.db or str(place.root / ".runreg/registry.db")).open() as mate:
            mate.checkout("latest")
        archive_runs(registry, "latest")
        assert not (directory / SCORES).exists()
        archive_runs(registry, "latest", undo=True)
    with (imported := Place(tmp_path / "imported")).open() as registry:
        import_paths(registry, copied)
    for each in (place, imported, Place(tmp_path / "backup")):
        assert_has(each, episodes)
    checked_out = tmp_path / "mate" / directory.name / "traces.jsonl"
    assert checked_out.read_bytes() == (directory / "traces.jsonl").read_bytes()


def test_an_import_that_is_repeated_takes_the_scores_that_came_since(sqlite_place, tmp_path):
    with sqlite_place.open() as registry, Place(tmp_path / "other").open() as other:
        with registry.start_run("e", layout="packed") as run:
            episode = run.record(scored(), task="t")
        for metrics in ({}, {"late": 1}):
            latest = registry.score(episode.id, metrics=metrics)
            shutil.copytree(sqlite_place.root, tmp_path / "files", ignore=lambda *_: [".runreg"], dirs_exist_ok=True)
            import_paths(other, tmp_path / "files" / registry.get_run(run.id).dir)
            assert other.get_episode(episode.id) == latest


def test_the_files_of_a_running_run_have_them(registry, tmp_path):
    with registry.start_run("e", layout="packed") as run:
        episode = registry.score(run.record(scored(), task="t").id, {"late": 1})
        shutil.copytree(registry.store.root.path, tmp_path / "files", ignore=lambda *_: [".runreg"])
    assert not list(registry.store.root.path.glob(f"*/{SCORES}"))
    assert doctor(tmp_path / "files", rebuild=True).findings == []
    assert_has(Place(tmp_path / "files"), [episode])


def test_doctor_tells_lost_and_damaged_scores_from_waiting_ones(place):
    with place.open() as registry:
        directory, _ = graded(registry)
    lines = (directory / SCORES).read_bytes().splitlines(keepends=True)
    (directory / SCORES).write_bytes(b"".join(lines[:-1]) + lines[-1].replace(b'"metrics":', b'"metrics"'))
    assert [finding.kind for finding in doctor(place.root, place.db).findings] == ["damaged_file"]
    lose_database(place)
    (finding,) = doctor(place.root, place.db, rebuild=True).findings
    assert (finding.kind, SCORES in finding.detail) == ("unreadable_source", True)
    assert len(list(place.root.glob(f".runreg/replaced/*/*/{SCORES}"))) == 1


def test_an_older_database_does_not_overwrite_them(sqlite_place, tmp_path):
    with sqlite_place.open() as registry:
        with registry.start_run("e", layout="packed") as run:
            episode = run.record(scored(), task="t")
        backup(registry, tmp_path / "old.db")
        episode = registry.score(episode.id, {"late": 1})
    lose_database(sqlite_place)
    shutil.copy(tmp_path / "old.db", sqlite_place.root / ".runreg/registry.db")
    assert [finding.kind for finding in doctor(sqlite_place.root, repair=True).findings] == ["unknown_episodes"]
    assert doctor(sqlite_place.root, rebuild=True).findings == []
    assert_has(sqlite_place, [episode])
