"""Read across the runs that a filter chooses: an experiment's runs, and one task's episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from ..catalog import RunFilter, starts_or_ends, true_status
from ..db import episode_rows, run_rows, text_column
from ..errors import NotFoundError
from .episodes import IS_CURRENT
from .snapshot import RunSnapshot

_episode, _run = episode_rows.c, run_rows.c
_OLDEST_FIRST = (_run.started_at, _run.id)


@dataclass(frozen=True, eq=False)
class ExperimentRun(RunSnapshot):
    status: str


def experiment_runs(connection: sa.Connection, experiment: str, where: RunFilter | None) -> list[ExperimentRun]:
    """Return the experiment's runs that pass the filter, oldest first. Raises NotFoundError if none does."""
    conditions = replace(where or RunFilter(), experiment=experiment).conditions(connection)
    query = sa.select(_run.run, _run.id, true_status(connection)).where(*conditions)
    if runs := [ExperimentRun(connection, *row) for row in connection.execute(query.order_by(*_OLDEST_FIRST))]:
        return runs
    names = sa.select(_run.experiment)
    if connection.scalar(names.where(_run.experiment == text_column(experiment)).limit(1)) is not None:
        raise NotFoundError(f"No run of the experiment {experiment!r} passes the filters. `runs list` shows its runs.")
    recent = names.group_by(_run.experiment).order_by(sa.func.max(_run.started_at).desc()).limit(8)
    known = ", ".join(connection.scalars(recent))
    advice = f"The most recent are: {known}." if known else "The store has no runs yet: try `runs demo`."
    raise NotFoundError(f"There is no experiment named {experiment!r}. {advice}")


def task_episodes(connection: sa.Connection, task_id: str, where: RunFilter) -> Sequence[Any]:
    """Return a task's current episodes, by run, env, model and rollout. Raises NotFoundError if no run has it."""
    task_id = text_column(task_id)
    query = (
        sa.select(_run.id.label("run_id"), _run.experiment, _run.started_at)
        .add_columns(*_episode["id", "task_id", "task_hash", "model", "env_id", "rollout", "status", "reward"])
        .join_from(run_rows, episode_rows)
        .where(*replace(where, env=None).conditions(connection), _episode.task_id == task_id, IS_CURRENT)
        .order_by(*_OLDEST_FIRST, _episode.env_id.nulls_first(), _episode.model.nulls_first(), _episode.rollout)
    )
    if where.env is not None:  # the episode's, since a run may mix several
        query = query.where(_episode.env_id == text_column(where.env))
    if where.model is not None:
        query = query.where(_episode.model.is_(None) | (_episode.model == text_column(where.model)))
    if rows := connection.execute(query).all():
        return rows
    near = sa.select(_episode.task_id).where(starts_or_ends(_episode.task_id, task_id)).group_by(_episode.task_id)
    found = connection.scalars(near.order_by(sa.func.length(_episode.task_id), _episode.task_id).limit(5)).all()
    if task_id in found:
        return []
    advice = f"Ids like it: {', '.join(found)}." if found else "`runs tasks --experiment NAME` lists task ids."
    raise NotFoundError(f"No run has a task with the id {task_id!r}. {advice}")
