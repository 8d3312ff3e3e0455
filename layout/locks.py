"""File locks."""

import os
import sys
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from .errors import StorageError

LOCK_SECONDS = 600

_held: set[int] = set()


@contextmanager
def locked(path: Path) -> Generator[None]:
    """Keep out other threads and processes. The system drops the lock when its holder dies."""
    if (descriptor := _take_if_free(path)) is not None:
        try:
            yield
        finally:
            _release(descriptor)
        return

    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        lock.acquire(timeout=LOCK_SECONDS, poll_interval=0.003)
    except Timeout:
        raise StorageError(
            f"Another process has held {path} for {LOCK_SECONDS} s. Nothing was changed. Wake or end that process."
        ) from None
    try:
        yield
    finally:
        lock.release()


if sys.platform == "win32":

    def _take_if_free(path: Path) -> int | None:
        return None

    def _release(descriptor: int) -> None: ...

else:
    import fcntl

    def _take_if_free(path: Path) -> int | None:
        """The very lock that filelock takes, whose bookkeeping costs a fifth of a commit. All else is left to it."""
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        except OSError:
            return None
        _held.add(descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.fstat(descriptor).st_nlink:  # a file that was removed meanwhile keeps nobody out
                return descriptor
        except OSError:
            pass
        except BaseException:
            _release(descriptor)
            raise
        _held.discard(descriptor)
        os.close(descriptor)
        return None

    def _release(descriptor: int) -> None:
        if descriptor in _held:
            _held.discard(descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            finally:
                os.close(descriptor)

    def _let_go_in_child() -> None:
        """Or a forked child would keep the lock after its parent's death."""
        while _held:
            os.close(_held.pop())

    os.register_at_fork(after_in_child=_let_go_in_child)
