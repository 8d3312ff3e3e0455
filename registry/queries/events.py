"""Read the episodes that have begun and not ended."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from ..catalog import one_of, starts_or_ends
from ..db import event_rows, run_rows, text_column, views
from ..records import Episode, Event, RunRef, Sent

_event = event_rows.c


@dataclass
class EpisodeSoFar:
    """An open episode as far as it has been read. Its record has no `status`."""

    run_id: str
    episode: Episode
    last_event: int = -1
    size: int = 0
    """The characters of its events."""
    updated_at: datetime | None = None
    sent: dict[str, Sent] = field(default_factory=dict[str, Sent])
    """The requests that brought its events, by their keys."""

    def read_on(self, connection: sa.Connection) -> bool:
        """Add the events that have come since. Return False if the episode has ended."""
        run = connection.execute(sa.select(run_rows.c.run, run_rows.c.kind).filter_by(id=self.run_id)).first()
        if run is None:
            return False
        query = sa.select(_event.position, _event.created_at, _event.body)
        query = query.filter_by(run=run.run, episode_id=self.episode.id).where(_event.position >= self.last_event)
        is_open = False
        for row in connection.execute(query.order_by(_event.position)):
            is_open = True
            if row.position > self.last_event:
                (event := Event.from_json(row.body)).apply_to(self.episode)
                if event.sent:
                    self.sent[event.sent.key] = event.sent
                self.last_event, self.size = row.position, self.size + len(row.body)
                self.updated_at = datetime.fromisoformat(row.created_at)
        self.episode.run = RunRef(id=self.run_id, type=run.kind)
        return is_open


def open_episodes(connection: sa.Connection, run_id: str) -> list[dict[str, Any]]:
    """Return a run's rows of the `open_episodes` view, oldest first."""
    view = views.open_episodes
    query = sa.select(view).where(view.c.run_id == run_id).order_by(view.c.started_at, view.c.id)
    return [dict(row) for row in connection.execute(query).mappings()]


def find_open_episode(connection: sa.Connection, reference: str, *, whole: bool = True) -> EpisodeSoFar | None:
    """Load the open episode with this id, or unless `whole` with a unique start or end of an id like it."""
    reference = text_column(reference)
    fits = _event.episode_id == reference if whole else starts_or_ends(_event.episode_id, reference)
    run_id = (
        sa.select(run_rows.c.id).where(run_rows.c.run == _event.run).scalar_subquery()
    )  # a join would scan the runs
    query = sa.select(_event.episode_id, run_id.label("id")).where(fits).distinct()
    runs: dict[str, str] = {row.episode_id: row.id for row in connection.execute(query.limit(6))}
    if (episode_id := one_of(list(runs), reference, "open episode")) is None:
        return None
    return load_open_episode(connection, runs[episode_id], episode_id)


def run_of_open_episode(connection: sa.Connection, episode_id: str) -> str | None:
    """Return the id of the unclosed run in which this episode is open, if there is one."""
    has_it = sa.exists().where(_event.run == run_rows.c.run, _event.episode_id == text_column(episode_id))
    query = sa.select(run_rows.c.id).where(run_rows.c.status == "running", has_it).limit(1)
    return connection.scalar(query)


def load_open_episode(connection: sa.Connection, run_id: str, episode_id: str) -> EpisodeSoFar | None:
    found = EpisodeSoFar(run_id, Episode(id=episode_id))
    return found if found.read_on(connection) else None


def open_blobs(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> set[str]:
    """Return the hashes of what is attached to the open episodes of the runs that meet `conditions`."""
    query = sa.select(_event.blobs).join_from(event_rows, run_rows).where(_event.blobs.is_not(None), *conditions)
    return {sha256 for blobs in connection.scalars(query) for sha256 in blobs.split()}
