"""The figures that another tool reported for a run. They are kept in the run's `source`."""

from contextlib import suppress

from ...layout.values import as_dict, as_list
from ..errors import InputError
from .base import Nested
from .run import Run
from .usage import Count


class Reported(Nested):
    name: str
    """The tool's own name for it."""
    value: float
    score: str | None = None
    """The reward or metric whose mean it stands for: `reward` is the episodes'. None if it is no mean, as BLEU."""
    episodes: Count | None = None
    """How many the tool counted."""
    method: str | None = None
    """What the tool did other than average, as in `reduces each sample's epochs with max`."""


def reported_by_source(run: Run) -> list[Reported]:
    """Return the figures that an import kept. A user's own `source` may hold anything, which is passed over."""
    found: list[Reported] = []
    for fields in as_list(as_dict(run.source).get("reported")):
        with suppress(InputError):
            found.append(Reported.from_dict(fields))
    return found
