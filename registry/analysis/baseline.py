"""Find the two runs of a comparison, so that a gate never holds a run against itself."""

from dataclasses import dataclass

from ..catalog import RunFilter, RunName, newest_tagged, original_run, rescores_of, resolve_run, tag_in
from ..errors import NotFoundError
from ..queries import Reader, load_run
from ..records import Run, scoring_of
from .scorings import are_alike, has_outgrown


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
        new_run, new_original = load_run(connection, new_id), original_run(connection, new_id)
        within = new_run.experiment if experiment is None else experiment
        tagged = RunFilter(within, status="completed", tags=[tag])
        for _, run_id in connection.execute(newest_tagged(connection, tagged)).all():
            if original_run(connection, run_id) != new_original:
                family = [load_run(connection, other) for other in (run_id, *rescores_of(connection, run_id, tagged))]
                return Sides(_scored_most_like(new_run, family).id, new_id, tag)
    problem = f"The experiment {within!r} has no completed run with the tag {tag}, other than NEW ({new_id})."
    if new_run.rescores:
        problem += f" NEW is a rescore of {new_original}, which holds the same rollouts and so is no baseline."
    try:
        nearest = resolve_run(registry.store, base, experiment)
    except NotFoundError:
        raise NotFoundError(f"{problem} `runs list --tag {tag}` shows the runs that have it.") from None
    advice = "" if nearest in (new_id, new_original) else f"The newest run with that tag is {nearest}. "
    return Sides(
        nearest, new_id, tag, f"{problem} {advice}Tag a baseline with `runs tag`, or name the runs by their ids."
    )


def _scored_most_like(new: Run, family: list[Run]) -> Run:
    """Choose among a tagged run and its rescores with the same tag. A rescore wins only if it fits NEW better."""
    wanted = scoring_of(new)

    def fit(run: Run) -> tuple[object, ...]:
        scoring = scoring_of(run)
        return (
            run.env.version == new.env.version,
            scoring.extractor == wanted.extractor,
            run is family[0],
            run.started_at,
        )

    current = [run for run in family if not has_outgrown(family[0], run)]
    return max([run for run in current if are_alike(scoring_of(run), wanted)] or family[:1], key=fit)
