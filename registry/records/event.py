"""An event: one addition to an episode that is still open."""

from functools import cache

from pydantic import Field

from .base import Nested, Record
from .episode import Episode
from .trace import Trace
from .usage import Count

_APPENDED = ("messages", "calls", "artifacts")
_MERGED = ("rewards", "weights", "metrics", "info")


class Sent(Nested):
    """The request that brought an event, by which a server knows it when it comes again."""

    key: str
    digest: str
    position: Count = 0
    """What it was answered: the position of its first message."""


class Event(Record):
    adds: Episode = Field(default_factory=Episode)
    """Only what is new. Lists are appended, scores and info are merged, and any other field that is set replaces."""
    trace: Count = 0
    """The position of the trace that the first of `adds.traces` continues, or begins."""
    sent: Sent | None = None

    def apply_to(self, episode: Episode) -> None:
        _extend(episode, self.adds)
        for position, part in enumerate(self.adds.traces, self.trace):
            if position == len(episode.traces):
                episode.traces.append(Trace())
            _extend(episode.traces[position], part)


@cache
def _blank(kind: type[Episode] | type[Trace]) -> Episode | Trace:
    return kind()


def _extend(record: Episode | Trace, part: Episode | Trace) -> None:
    blank = _blank(type(part)).__dict__
    for name, value in part.__dict__.items():
        if value is None or name == "traces" or value == blank[name]:
            continue
        if name in _APPENDED:
            getattr(record, name).extend(value)
        elif name in _MERGED:
            getattr(record, name).update(value)
        else:
            setattr(record, name, value)
