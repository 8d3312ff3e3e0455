"""A label that is sent again is stored once, and a backup that does not end leaves no partial copy."""

import errno
import itertools
import os
import signal
import sqlite3
import sys
from contextlib import ExitStack, closing

import pytest

from runreg.layout import atomic
from runreg.layout.blobs import DiskBlobs
from runreg.layout.bucket import BucketError
from runreg.registry import StorageError, archive_runs, backup, delete_runs, disk_usage, doctor
from runreg.registry.recording import add_labels

from support.crashes import processes
from support.losses import doomed_backup
from support.stores import finish, lines_of


def recorded(registry):
    with registry.start_run("e") as run, run.episode("t") as episode:
        episode.attach("a.png", b"pixels")
    return registry.get_run(run.id), episode.id


def test_a_label_or_an_exclusion_that_is_sent_again_is_stored_once(place, registry):
    run, episode_id = recorded(registry)
    file = place.root / run.dir / "labels.jsonl"
    first = registry.label(episode_id, {"reward": 1}, author="a")
    file.unlink()  # as if the first writer had died after its commit
    assert (registry.label(episode_id, {"reward": 1}, author="a"), len(lines_of(file))) == (first, 1)
    for value, author, note in ((1, "a", "Sure."), (1, "b", None), (0, "b", None), (1, "b", None)):
        registry.label(episode_id, {"reward": value}, author=author, note=note)
    there_and_back = [{"episode_id": episode_id, "name": "reward", "author": "b", "value": value} for value in (0, 1)]
    add_labels(registry.store, there_and_back)
    assert (len(lines_of(file)), registry.labels(episode_id)[0].value) == (7, "1")
    assert registry.exclude("t", author="a") == registry.exclude("t", author="a")
    assert (len(lines_of(place.root / "exclusions.jsonl")), doctor(place.root, place.db).findings) == (1, [])


def test_maintenance_takes_a_run_as_its_record(registry):
    run, _ = recorded(registry)
    assert disk_usage(registry, run).runs[0].run_id == archive_runs(registry, run)[0].after.run_id == run.id
    assert [each.id for each in delete_runs(registry, run)] == [run.id]


@pytest.mark.slow
def test_the_next_backup_removes_the_working_copy_of_one_that_was_killed(place, registry, tmp_path):
    recorded(registry)
    for step in itertools.count(1, 9):
        process = processes().Process(target=doomed_backup, args=(place, tmp_path / "backups" / f"{step}", step))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
    assert (step > 10, os.listdir(tmp_path / "backups")) == (True, [f"{step}"])
    assert doctor(tmp_path / "backups" / f"{step}").findings == []


def test_a_backup_leaves_the_working_copy_of_one_that_is_under_way(registry, tmp_path, monkeypatch):
    recorded(registry)
    sync_tree = atomic.sync_tree

    def meanwhile(path):
        monkeypatch.setattr(atomic, "sync_tree", sync_tree)
        backup(registry, tmp_path / "backups/second")

    monkeypatch.setattr(atomic, "sync_tree", meanwhile)
    backup(registry, tmp_path / "backups/first")
    assert [doctor(path).runs_checked for path in (tmp_path / "backups").iterdir()] == [1, 1]


@pytest.mark.slow
def test_a_terminated_backup_leaves_nothing(sqlite_place, tmp_path):
    with sqlite_place.open() as registry:
        recorded(registry)
    script = """import signal, runreg.cli, runreg.layout.atomic as atomic
atomic.sync_tree = lambda _: signal.raise_signal(signal.SIGTERM)
runreg.cli.main()"""
    finish(sqlite_place.python(script, "backup", tmp_path / "backups/copy"), 128 + signal.SIGTERM)
    assert os.listdir(tmp_path / "backups") == []


@pytest.mark.parametrize("fault", ["checkpoint", "last sync", "bucket"])
def test_a_backup_that_fails_leaves_nothing(registry, tmp_path, monkeypatch, fault):
    recorded(registry)
    target = tmp_path / "backups" / ("copy" if fault == "bucket" else "copy.db")
    module, sync = sys.modules[backup.__module__], atomic.sync
    settle_runs, readers = module._settle_runs, ExitStack()

    def hold_up_checkpoint(source, copy, root, *arguments, **options):
        readers.enter_context(closing(sqlite3.connect(root.database_file))).execute("select 1 from run_rows").fetchall()
        return settle_runs(source, copy, root, *arguments, **options)

    def fail_once_renamed(path):
        if target.exists():
            raise OSError(errno.EIO, "Input/output error")
        sync(path)

    def unreachable(*_):
        raise BucketError("The bucket cannot be reached.")

    faults = {
        "checkpoint": (module, "_settle_runs", hold_up_checkpoint),
        "last sync": (atomic, "sync", fail_once_renamed),
        "bucket": (DiskBlobs, "get", unreachable),
    }
    monkeypatch.setattr(*faults[fault])
    with readers, pytest.raises(StorageError, match="backup"):
        backup(registry, target)
    assert os.listdir(target.parent) == []
