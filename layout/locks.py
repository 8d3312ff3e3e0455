"""File locks."""

import os
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from .errors import StorageError

if TYPE_CHECKING:
    from filelock import BaseFileLock

LOCK_SECONDS = 600
_MOST_IDLE = 256

_idle: "dict[tuple[int, Path], BaseFileLock]" = {}
"""Released locks, kept because making a lock costs half as much as taking it. A forked child must make its own, so the
key has the process id. A lock leaves this table while it is held, so no two holders ever share one."""


@contextmanager
def locked(path: Path) -> Generator[None]:
    """Keep out other threads and processes. The system drops the lock when its holder dies."""
    with ExitStack() as release:
        if not take(path, release, LOCK_SECONDS):
            raise StorageError(
                f"Another process has held {path} for {LOCK_SECONDS} s. Nothing was changed. Wake or end that process."
            )
        yield


def take(path: Path, release: ExitStack, seconds: float) -> bool:
    """Hold the lock until `release` closes. Return False if it was not free within that time."""
    from filelock import FileLock, Timeout  # not at the top, where commands that only read would pay for the import

    key = (os.getpid(), path)
    lock = _idle.pop(key, None) or FileLock(path, thread_local=False)
    try:
        lock.acquire(timeout=seconds, poll_interval=0.003)
    except Timeout:
        return False
    release.callback(_release, key, lock)
    return True


def _release(key: tuple[int, Path], lock: "BaseFileLock") -> None:
    lock.release()
    if len(_idle) >= _MOST_IDLE:
        _idle.clear()
    _idle[key] = lock
