"""Find the two runs of a comparison, so that a gate never holds a run against itself."""

from dataclasses import dataclass

from ..catalog import RunFilter, RunName, original_run, resolve_run, tag_in, tagged_runs
from ..errors import NotFoundError
from ..queries import Reader, load_run


@dataclass(frozen=True)
class Sides:
    base_id: str
    new_id: str
    base_tag: str | None = None
    """The tag by which BASE was named, as `NAME=VALUE`."""
    no_baseline: str | None = None
    """Why BASE is no baseline for a gate, if no run with its tag is one."""


def find_sides(registry: Reader, base: RunName, new: RunName, experiment: str | None) -> Sides:
    """Resolve BASE and NEW. BASE's `tag:` means the newest completed run of the experiment with rollouts of its own."""
    new_id = resolve_run(registry.store, new, experiment)
    if (tag := tag_in(base)) is None:
        return Sides(resolve_run(registry.store, base, experiment), new_id)
    with registry.store.read() as connection:
        within = load_run(connection, new_id).experiment if experiment is None else experiment
        new_original = original_run(connection, new_id)
        for run_id in tagged_runs(connection, RunFilter(within, status="completed", tags=[tag])):
            if original_run(connection, run_id) != new_original:
                return Sides(run_id, new_id, tag)
    problem = f"The experiment {within!r} has no completed run with the tag {tag}, other than NEW ({new_id})."
    try:
        nearest = resolve_run(registry.store, base, experiment)
    except NotFoundError:
        raise NotFoundError(f"{problem} `runs list --tag {tag}` shows the runs that have it.") from None
    advice = f"The newest run with that tag is {nearest}. " if nearest != new_id else ""
    return Sides(nearest, new_id, tag, f"{problem} {advice}Tag a baseline with `runs tag`, or name BASE by its id.")
