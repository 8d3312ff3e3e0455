"""What the database expects of runs' files."""

import sqlalchemy as sa

from ..db import Snapshots, deleted_run_rows, run_rows, texts

_run = run_rows.c


def log_size(store: Snapshots, run_id: str) -> int | None:
    """Return the size of `traces.jsonl`, or of `traces.jsonl.zst`, in line with the database. None if it is stale."""
    with store.read() as connection:
        return connection.scalar(sa.select(_run.log_bytes).filter_by(id=run_id, log_stale=False))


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
