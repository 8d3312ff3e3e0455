"""What an import asks about the runs and episodes that are already stored."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from ..db import Snapshots, episode_rows, run_rows, slot_of, text_column, trace_rows
from ..errors import NotFoundError
from ..records import Episode, Run
from .episodes import load_run

_episode, _run = episode_rows.c, run_rows.c
_SCORE = sa.select(sa.func.sum(trace_rows.c.reward)).filter_by(run=_episode.run, episode=_episode.episode)
_STORED = sa.select(_episode.id, _run.id, _episode.status, _SCORE.scalar_subquery()).join_from(episode_rows, run_rows)


class Stored(NamedTuple):
    run_id: str
    status: str
    score: float | None
    """The sum of its traces' rewards."""


def stored_episodes(store: Snapshots, ids: Iterable[str]) -> dict[str, Stored]:
    with store.read() as connection:
        rows = connection.execute(_STORED.where(_episode.id.in_(list(map(text_column, ids)))))
        return {episode_id: Stored(*rest) for episode_id, *rest in rows}


def stored_run(store: Snapshots, run_id: str) -> Run | None:
    try:
        with store.read() as connection:
            return load_run(connection, run_id)
    except NotFoundError:
        return None


def current_attempt(store: Snapshots, run: Run, episode: Episode) -> str | None:
    """Return the id of the episode that now holds the same rollout of the same task."""
    key = sa.select(_run.run).filter_by(id=run.id).scalar_subquery()
    slot = slot_of(run, episode.task.id, episode.model, episode.step, episode.env and episode.env.id)
    place = {"run": key, "slot": slot, "rollout": episode.rollout}
    with store.read() as connection:
        return connection.scalar(sa.select(_episode.id).filter_by(**place, superseded_by=None))


def runs_with_only_errors(store: Snapshots, experiment: str) -> list[Run]:
    query = sa.select(_run.id).where(_run.experiment == text_column(experiment), _run.episodes == _run.errors)
    with store.read() as connection:
        return [load_run(connection, run_id) for run_id in connection.scalars(query).all()]


def first_run_mentioning(store: Snapshots, text: str) -> str | None:
    with store.read() as connection:
        return connection.scalar(sa.select(_run.id).where(_run.body.contains(text)).order_by(_run.run).limit(1))
