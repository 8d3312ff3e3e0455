"""Small files beside a run's lock, which outlive the process that has the run open and tell what it had under way."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from . import atomic
from .root import Root


class RunMarkers:
    def __init__(self, root: Root, run_id: str) -> None:
        self._run_id = run_id
        self._owner = root.owner_file(run_id)
        self._uploads = self._owner.with_suffix(".uploads")
        self._resumed = self._owner.with_suffix(".resumed")

    def note_upload(self) -> None:
        """Call before a client's blob is stored. The first call's time lasts until the run closes, whoever owns it."""
        with suppress(FileExistsError):
            self._uploads.touch(exist_ok=False)
            atomic.sync(self._uploads.parent)

    def first_upload(self) -> float | None:
        """Return the file system's time of the first `note_upload`, if there was one."""
        try:
            return self._uploads.stat().st_mtime
        except FileNotFoundError:
            return None

    def note_resume(self, last_episode: int) -> None:
        atomic.write(self._resumed, b"%d" % last_episode, durable=True)

    def resumed_after(self) -> int | None:
        """Return the number of the run's last episode when a client resumed the run, if a client did."""
        try:
            return int(self._resumed.read_bytes())
        except FileNotFoundError:
            return None

    def release(self) -> None:
        """Remove the markers of an open run. The owner's goes last: while it is there, the close is not finished."""
        for path in (self._uploads, self._resumed, self._owner):
            path.unlink(missing_ok=True)

    def _open_episode(self, episode_id: str) -> Path:
        # An id may hold a colon, or differ from another id only in case.
        return self._owner.with_name(f"{self._run_id}.{hashlib.sha256(episode_id.encode()).hexdigest()[:16]}.open")

    def note_open(self, episode_id: str) -> None:
        """Leave word of an episode that only the database has, so that a rebuild can report its loss."""
        with suppress(OSError):  # the episode is committed, and must not fail for the sake of a report
            self._open_episode(episode_id).write_bytes(episode_id.encode())

    def note_ended(self, episode_id: str) -> None:
        with suppress(OSError):  # a rebuild passes over the marker of an episode that is recorded
            self._open_episode(episode_id).unlink()


def open_episode_markers(root: Root, run_id: str = "*") -> Iterator[tuple[str, str, Path]]:
    """Yield the run's id, the episode's id and the marker of each episode that was noted as open."""
    for path in sorted(root.owner_file("any").parent.glob(f"{run_id}.*.open")):
        with suppress(FileNotFoundError):  # the episode has ended meanwhile
            yield path.name.partition(".")[0], path.read_text(errors="replace"), path
