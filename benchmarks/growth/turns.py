"""Storage against the length of a conversation, as `runs eval` records it."""

from collections.abc import Iterator
from pathlib import Path

from .. import require
from ..model import instant_model
from ..places import place_at
from ..processes import RUNS, WITH_BENCHMARKS, run
from ..taskset import eval_arguments
from . import Finding

_LINEAR = 1.1


def measure_turns(database: str, server: str | None, root: Path, lengths: list[int], count: int) -> Iterator[Finding]:
    """Storage is linear if a turn takes no more room in a longer conversation than in the shortest."""
    each: dict[int, float] = {}
    with instant_model() as url:
        for turns in sorted(lengths):
            with place_at(root, server) as place:
                place.create()
                empty = place.size()
                arguments = eval_arguments(url, count, "--args.turns", turns, "--layout", "packed")
                run([RUNS, *arguments], place.variables | WITH_BENCHMARKS)
                each[turns] = (place.size() - empty) / (count * turns) / 1e3
                with place.open() as registry:
                    require("turns", registry.sql("select turns from traces"), [{"turns": turns}] * count)
    (shortest, small), *longer = each.items()
    for turns, large in longer:
        work = f"{shortest} turns, and {turns}"
        yield Finding(work, database, " KB", small, large, f"≤ {_LINEAR}", large <= _LINEAR * small)
