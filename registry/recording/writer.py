"""Commit episodes for one run. Callers that are waiting share a commit, and one's fault never costs another."""

import threading
from collections import deque
from dataclasses import dataclass

from ..errors import InputError, MirrorError, RunregError
from ..records import Episode
from ..store import Store
from .commit import add_episodes
from .mirror import Mirror
from .rows import Prepared

Outcome = list[Episode] | RunregError
"""The episodes as they are stored, or why a group was not."""


@dataclass(slots=True)
class _Group:
    items: list[Prepared]
    is_settled: bool = False
    failure: RunregError | None = None


class Writer:
    def __init__(self, store: Store, mirror: Mirror, run_id: str, epoch: int) -> None:
        self._store = store
        self._mirror = mirror
        self._run_id = run_id
        self._epoch = epoch
        self._waiting: deque[_Group] = deque()
        self._turn = threading.Lock()

    def write(self, groups: list[list[Prepared]]) -> list[RunregError | None]:
        """Commit each group whole or not at all, and say what kept it out. The others' items are then as stored."""
        ours = [_Group(items) for items in groups]
        self._waiting.extend(ours)
        with self._turn:
            if not all(group.is_settled for group in ours):
                batch = [self._waiting.popleft() for _ in range(len(self._waiting))]
                try:
                    self._write(batch)
                finally:  # after Ctrl-C, say: the other callers still wait for an answer
                    mine = set(map(id, ours))
                    self._waiting.extend(group for group in batch if not group.is_settled and id(group) not in mine)
        return [group.failure for group in ours]

    def _write(self, batch: list[_Group]) -> None:
        try:
            with self._mirror.lock():
                self._commit(batch)
        except RunregError as error:
            for group in batch:
                if not group.is_settled:
                    self._refuse(group, error)

    def _commit(self, batch: list[_Group]) -> None:
        items = [item for group in batch for item in group.items]
        database = self._store.database
        try:
            stored = database.write(
                lambda connection: add_episodes(database, connection, self._run_id, self._epoch, items)
            )
        except InputError as error:
            for item in items:
                item.placement = None
            if len(batch) == 1:
                self._refuse(batch[0], error)
                return
            self._commit(batch[: len(batch) // 2])
            self._commit(batch[len(batch) // 2 :])
            return

        # One that was found stored but has a placement is ours too: the answer to its first commit was lost.
        new = [item for item in items if item.placement]
        for item in items:
            if item.placement is None:
                item.held = stored[item.id]
                if item.dir != item.held.dir:
                    self._mirror.release(item.dir)
            elif item.held is not None:
                vars(item.held).update(rollout=item.placement.rollout, supersedes=item.placement.supersedes)
        failure = None
        try:
            self._mirror.add(new)
        except MirrorError as error:
            failure = error
        for group in batch:
            group.is_settled, group.failure = True, failure

    def _refuse(self, group: _Group, error: RunregError) -> None:
        group.is_settled, group.failure = True, error
        for item in group.items:
            self._mirror.release(item.dir)
