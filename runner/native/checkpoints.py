"""Keep an episode of several turns as an open episode, so that a kill loses at most its last turn."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import ne

from ...layout.errors import InputError
from ...registry.recording import own_copy
from ...registry.records import Episode, Trace
from ..scheduling.engine import SaveEvent

log = logging.getLogger("runreg")


class Checkpoints:
    """Saves what an episode's traces have gained since the last time."""

    def __init__(self, episode: Episode, save_event: SaveEvent) -> None:
        self._episode, self._save_event = episode, save_event
        self._saved: list[tuple[int, int]] = []
        """How many messages and calls of each trace."""
        self._one_at_a_time = asyncio.Lock()
        self._is_refused = False

    async def save(self, traces: Sequence[Trace]) -> None:
        async with self._one_at_a_time:
            sizes = [(len(trace.messages), len(trace.calls)) for trace in traces]
            if self._is_refused or sizes == self._saved:
                return
            try:
                # Copied here and now, since the conversation may go on meanwhile.
                for first, adds in [(first, own_copy(adds)) for first, adds in self._additions(traces, sizes)]:
                    await self._save_event(self._episode, adds, first)
            except InputError as error:  # the episode's own commit will name it, if it is still so
                self._is_refused = True
                log.warning("The task %s goes on without saving its turns. %s", self._episode.task.id, error)
            self._saved = sizes

    def _additions(self, traces: Sequence[Trace], sizes: list[tuple[int, int]]) -> Iterator[tuple[int, Episode]]:
        """Yield what each trace has gained, with its position, and then the new traces. Others are left out."""
        for position in compress(count(), map(ne, self._saved, sizes)):
            trace, (messages, calls) = traces[position], self._saved[position]
            part = Trace.model_construct(messages=trace.messages[messages:], calls=trace.calls[calls:])
            yield position, Episode().model_copy(update={"traces": [part]})
        if new := [trace.model_copy(update={"rewards": {}, "metrics": {}}) for trace in traces[len(self._saved) :]]:
            yield len(self._saved), (Episode() if self._saved else self._episode).model_copy(update={"traces": new})
