import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import filelock
import pytest

from runreg.layout import locks
from runreg.layout.errors import StorageError


def test_the_quick_way_and_filelocks_keep_each_other_out(tmp_path, monkeypatch):
    path, other = tmp_path / "new" / "a.lock", filelock.FileLock(tmp_path / "new" / "a.lock")
    monkeypatch.setattr(locks, "LOCK_SECONDS", 0.05)
    for is_quick in (False, True):  # the first makes the file
        with locks.locked(path):
            assert bool(locks._held) == is_quick
            with pytest.raises(filelock.Timeout):
                other.acquire(timeout=0)
    with other, ThreadPoolExecutor(1) as pool, pytest.raises(StorageError, match="has held"):
        pool.submit(locks.locked(path).__enter__).result()


def die_holding(path, child_id):
    with locks.locked(path):
        if (forked := os.fork()) == 0:
            time.sleep(60)
            os._exit(0)
        child_id.write_text(str(forked))
        os._exit(0)


def test_a_forked_child_does_not_keep_its_dead_parents_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LOCK_SECONDS", 20)
    (path := tmp_path / "a.lock").touch()
    get_context("fork").Process(target=die_holding, args=(path, tmp_path / "id")).start()
    while not ((tmp_path / "id").exists() and (child := (tmp_path / "id").read_text())):
        time.sleep(0.01)
    try:
        with locks.locked(path):
            os.kill(int(child), 0)  # it still lives
    finally:
        os.kill(int(child), signal.SIGKILL)
