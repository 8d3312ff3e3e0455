"""Follow one task across runs."""

from dataclasses import dataclass
from itertools import groupby

from ..catalog import RunFilter
from ..queries import Reader, load_run, task_episodes
from ..records import scoring_of
from .estimates import mean
from .result import Result


@dataclass(frozen=True)
class Rollout(Result):
    episode_id: str
    rollout: int
    status: str
    reward: float | None


@dataclass(frozen=True)
class Appearance(Result):
    """One model's rollouts of a task in one run."""

    run_id: str
    experiment: str
    started_at: str
    model: str | None
    env_id: str | None
    task_id: str
    task_hash: str | None
    content_changed: bool
    """Whether the task's hash differs from that of the last appearance in this environment that has one."""
    mean: float | None
    scored: int
    episodes: int
    errors: int
    rollouts: tuple[Rollout, ...]
    rescores: str | None = None
    """If the run is a rescore, the run whose rollouts these are. They are then no further tries."""
    scoring: str | None = None


def task_history(registry: Reader, task_id: str, *, where: RunFilter | None = None) -> list[Appearance]:
    """Return how a task went in each run that has it, oldest first. Each environment's task of that id is its own.

    Args:
        registry: An open registry.
        task_id: The task's id.
        where: Which runs to take.

    Raises:
        NotFoundError: No run that matches has the task.
        InputError: The filter is not valid.

    Example:
        for appearance in task_history(registry, "sums/1", where=RunFilter(experiment="sums")):
            print(appearance.run_id, appearance.mean)
    """
    with registry.store.read() as connection:
        rows = task_episodes(connection, task_id, where or RunFilter())
        runs = {run_id: load_run(connection, run_id) for run_id in {row.run_id for row in rows}}
    history: list[Appearance] = []
    last_hashes: dict[str | None, str] = {}
    for _, group in groupby(rows, key=lambda row: (row.run_id, row.env_id, row.model)):
        first, *_ = episodes = list(group)
        values = [row.reward for row in episodes if row.status == "ok" and row.reward is not None]
        task_hash = next((row.task_hash for row in episodes if row.task_hash), None)
        last_hash = last_hashes.get(first.env_id)
        history.append(
            Appearance(
                run_id=first.run_id,
                experiment=first.experiment,
                started_at=first.started_at,
                model=first.model,
                env_id=first.env_id,
                task_id=first.task_id,
                task_hash=task_hash,
                content_changed=bool(task_hash and last_hash) and task_hash != last_hash,
                mean=mean(values) if values else None,
                scored=len(values),
                episodes=len(episodes),
                errors=sum(row.status != "ok" for row in episodes),
                rollouts=tuple(Rollout(row.id, row.rollout, row.status, row.reward) for row in episodes),
                rescores=runs[first.run_id].rescores,
                scoring=scoring_of(runs[first.run_id]).label,
            )
        )
        if task_hash:
            last_hashes[first.env_id] = task_hash
    return history
