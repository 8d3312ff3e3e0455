"""What an appender remembers of its run's rollout numbers, to save work. The database alone settles them."""

import threading
from collections.abc import Iterable

from .rows import EncodedEpisode

MOST_SLOTS = 2**16


class RolloutNumbers:
    """A slot is what rollouts are numbered under: see `slot_of`."""

    def __init__(self) -> None:
        self._expected: dict[int, int] = {}
        """The next rollout of each recent slot, if all that is queued commits."""
        self._last: dict[int, int] | None = {}
        """The last committed rollout of every slot. None once the run has episodes that this does not cover."""
        self._episodes = 0
        self._failed: dict[int, set[int]] = {}
        """After a resume: the failed rollouts of each slot that no new episode has taken yet."""
        self._taking_failed = threading.Lock()

    def retry(self, failed: dict[int, set[int]]) -> None:
        self._failed = failed

    def to_take(self, slot: int, named: int | None) -> int | None:
        """Return the rollout that an episode names, or else a failed rollout for the episode to take over, if any."""
        if failed := self._failed.get(slot):
            with self._taking_failed:
                named = min(failed, default=None) if named is None else named
                failed.difference_update([named])
        return named

    def expect(self, slot: int, rollout: int | None) -> int:
        """Return the rollout that an episode which is being queued will probably get."""
        expected = self._expected.get(slot, 0) if rollout is None else rollout
        self._expected[slot] = expected + 1
        return expected

    def last_rollouts(self, episodes_in_run: int, batch: Iterable[EncodedEpisode]) -> dict[int, int] | None:
        """Return the last rollout of each of the batch's slots that has one. None if the database must be asked."""
        if episodes_in_run != self._episodes:  # the run was resumed, or another process records into it too
            self._last = None
        if (last := self._last) is None:
            return None
        return {item.slot: last[item.slot] for item in batch if item.slot in last}

    def committed(self, inserted: Iterable[EncodedEpisode]) -> None:
        last = self._last
        if len(self._expected) > MOST_SLOTS:
            self._expected, self._last, last = {}, None, None
        for item in inserted:
            rollout = item.placement[0]
            self._expected[item.slot] = rollout + 1
            self._episodes += 1
            if last is not None and rollout > last.get(item.slot, -1):
                last[item.slot] = rollout

    def forget(self) -> bool:
        """Have every later commit ask the database. Return whether commits did without that until now."""
        had_all, self._last = self._last is not None, None
        return had_all
