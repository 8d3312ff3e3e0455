"""Commit a long stream of episodes in batches."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Self

from ..errors import InputError
from ..records import Episode
from .rows import Prepared
from .writer import Writer

BATCH_EPISODES = 512
BATCH_BYTES = 8 * 2**20
BATCH_SECONDS = 1.0
# Stamping a few dozen and then encoding them suits the processor's caches, and saves a tenth of the time.
_STAMPING_SECONDS = 0.003


class Stream:
    """Leaving its `with` block commits the rest. Whatever stops it, what it has recorded has no gap.

    An episode leaves one stage only once it is in the next, since Ctrl-C may come between any two steps.
    """

    def __init__(
        self, encode: Callable[[Episode], Prepared], writer: Writer, *, keeps_records: bool, is_saved: bool
    ) -> None:
        self.recorded = 0
        self.refused: dict[int, InputError] = {}
        """By the number that the caller gave the episode."""
        self._encode = encode
        self._writer = writer
        self._keeps_records = keeps_records
        self._stamped: deque[tuple[int, Episode]] = deque()
        self._batch: dict[int, Prepared] = {}
        self._bytes = 0
        self._encode_at = 0.0
        self._committed_at = time.monotonic()
        self._failure: Exception | None = None
        self._turn = threading.Lock()
        self._has_ended = threading.Event()
        if is_saved:
            threading.Thread(target=self._commit_when_due, name="runreg stream", daemon=True).start()

    def add(self, number: int, stamped: Episode) -> None:
        self._stamped.append((number, stamped))
        if time.monotonic() > self._encode_at:
            self._work(whole=False)
            self._encode_at = time.monotonic() + _STAMPING_SECONDS
        if self._failure:
            raise self._failure

    def refuse(self, number: int, error: InputError) -> None:
        self.refused[number] = error.with_traceback(None)

    def _commit_when_due(self) -> None:
        """A source that has gone quiet must not keep what it gave from the disk."""
        while not self._has_ended.wait(BATCH_SECONDS / 4):
            if time.monotonic() > self._committed_at + BATCH_SECONDS:
                self._work(whole=True)

    def _work(self, *, whole: bool) -> None:
        with self._turn:
            if self._failure:
                return
            try:
                self._encode_stamped()
                if whole:
                    self._commit()
            except Exception as error:
                self._failure = error

    def _encode_stamped(self) -> None:
        while self._stamped:
            number, episode = self._stamped[0]
            try:
                self._batch[number] = item = self._encode(episode)
                self._bytes += len(item.json)
                item.held = item.held if self._keeps_records else None
            except InputError as error:
                self.refuse(number, error)
            except Exception:
                self._commit()
                raise
            self._stamped.popleft()
            if len(self._batch) >= BATCH_EPISODES or self._bytes >= BATCH_BYTES:
                self._commit()

    def _commit(self) -> None:
        failures = self._writer.write([[item] for item in self._batch.values()])
        numbers, self._batch, self._bytes, self._committed_at = self._batch, {}, 0, time.monotonic()
        for number, failure in zip(numbers, failures, strict=True):
            if failure is None:
                self.recorded += 1
            elif isinstance(failure, InputError):
                self.refused[number] = failure
            else:
                raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._has_ended.set()
        self._work(whole=True)
        if self._failure and self._failure is not error:
            raise self._failure
        if error and self.refused:
            first = min(self.refused)
            error.add_note(
                f"Before that, {len(self.refused)} were refused, first number {first}: {self.refused[first]}"
            )
