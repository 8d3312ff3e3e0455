"""Record the standard trace from dicts. An earlier commit's Python runs this too, so it imports no test tools."""

from . import standard
from .episodes import fields_of
from .measuring import Clock
from .places import Place


def record(count: int, layout: str, batched: bool) -> float:
    """Return the episodes a second of one run, from its start to the sync of its files."""
    place, clock, samples = Place.inherited(), Clock(), standard.samples(0, count)
    place.create()
    with (
        place.open() as registry,
        clock.running(),
        registry.start_run(standard.EXPERIMENT, model=standard.MODEL, layout=layout) as live,
    ):
        if batched:
            live.record_many(map(fields_of, samples))
        else:
            for sample in samples:
                live.record(fields_of(sample))
    place.require_episodes(count)
    return count / clock.seconds
