"""What the database expects of runs' files."""

import sqlalchemy as sa

from ..db import Snapshots, deleted_run_rows, episode_rows, run_rows, texts

_run = run_rows.c


def log_size(store: Snapshots, run_id: str) -> int | None:
    """Return the size of `traces.jsonl`, or of `traces.jsonl.zst`, in line with the database. None if it is stale."""
    with store.read() as connection:
        return connection.scalar(sa.select(_run.log_bytes).filter_by(id=run_id, log_stale=False))


def closed_with_stale_logs(store: Snapshots, root_id: str) -> list[str]:
    """Return the ids of a root's closed runs whose logs have yet to be written again."""
    query = sa.select(_run.id).filter_by(root_id=root_id, log_stale=True).where(_run.status != "running")
    with store.read() as connection:
        return list(connection.scalars(query))


def last_episode(store: Snapshots, run_id: str) -> int:
    """Return the number of the run's last committed episode, or 0."""
    with store.read() as connection:
        return connection.execute(sa.select(_run.last_episode).filter_by(id=run_id)).scalar_one()


def rollouts_failed_after(connection: sa.Connection, run_id: str, number: int) -> list[tuple[int, int]]:
    """Return the slot and the rollout of each failed episode that was committed after the episode with this number."""
    episode = episode_rows.c
    query = sa.select(episode.slot, episode.rollout).join_from(episode_rows, run_rows)
    query = query.where(_run.id == run_id, episode.episode > number, episode.status == "error")
    return [(row.slot, row.rollout) for row in connection.execute(query)]


def is_archived(store: Snapshots, run_id: str) -> bool:
    with store.read() as connection:
        return texts.is_archived(connection, run_id)


def run_directory_names(store: Snapshots) -> list[str]:
    """Return the directories of all runs but the adopted ones."""
    with store.read() as connection:
        return list(connection.scalars(sa.select(_run.dir).where(_run.layout != "adopted", _run.dir.is_not(None))))


def root_ids(store: Snapshots) -> dict[str, str | None]:
    """Return the id of each run with that of the root which has its files."""
    with store.read() as connection:
        return {row.id: row.root_id for row in connection.execute(sa.select(_run.id, _run.root_id))}


def deleted_runs(store: Snapshots) -> set[str]:
    """Return the ids of the runs that were deleted from another host, and have not been imported again."""
    query = sa.select(deleted_run_rows.c.id).where(~sa.exists().where(_run.id == deleted_run_rows.c.id))
    with store.read() as connection:
        return set(connection.scalars(query))
