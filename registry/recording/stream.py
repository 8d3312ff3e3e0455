"""Commit a long stream of episodes in batches."""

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
    """Leaving its `with` block commits the rest, so that what came before a failure is not lost."""

    def __init__(self, encode: Callable[[Episode], Prepared], writer: Writer, *, keeps_records: bool) -> None:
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
        self._commit_at = time.monotonic() + BATCH_SECONDS

    def add(self, number: int, stamped: Episode) -> None:
        self._stamped.append((number, stamped))
        self._go_on()

    def refuse(self, number: int, error: InputError) -> None:
        self.refused[number] = error.with_traceback(None)
        self._go_on()

    def _go_on(self) -> None:
        if (now := time.monotonic()) > self._encode_at:
            self._encode_stamped()
            if now > self._commit_at:
                self._commit()
            self._encode_at = time.monotonic() + _STAMPING_SECONDS

    def _encode_stamped(self) -> None:
        while self._stamped:
            number, episode = self._stamped.popleft()
            try:
                self._batch[number] = item = self._encode(episode)
            except InputError as error:
                self.refused[number] = error.with_traceback(None)
                continue
            if not self._keeps_records:
                item.held = None
            self._bytes += len(item.json)
            if len(self._batch) >= BATCH_EPISODES or self._bytes >= BATCH_BYTES:
                self._commit()

    def _commit(self) -> None:
        batch, self._batch, self._bytes = self._batch, {}, 0
        for number, failure in zip(batch, self._writer.write([[item] for item in batch.values()]), strict=True):
            if failure is None:
                self.recorded += 1
            elif isinstance(failure, InputError):
                self.refused[number] = failure
            else:
                self._stamped.clear()  # or the run would have a gap
                raise failure
        self._commit_at = time.monotonic() + BATCH_SECONDS

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._encode_stamped()
        finally:
            self._commit()
