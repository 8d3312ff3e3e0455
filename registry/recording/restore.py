"""Bring a run back into the database from its files."""

from collections.abc import Callable, Iterable
from itertools import islice

import sqlalchemy as sa

from ..db import episode_rows, run_rows
from ..errors import ConflictError
from ..queries import load_run
from ..records import Amendment, Episode, Run
from ..store import Store
from .commit import amend_episode, insert_episodes
from .mirror import Mirror
from .rows import encode_stored
from .run_row import LockedRun, insert_run

_BATCH = 128


def restore_run(store: Store, run: Run, read: Callable[[], Iterable[Episode]], *, replace: bool) -> int | None:
    """Insert the episodes and late scores that are in the run's files but missing from the database, unchanged.

    `replace` drops the run's rows first. All is one transaction, so that a kill leaves no run half there. Returns how
    many episodes were added or amended, or None if the database had everything or the run is live.
    """
    database = store.database
    of_run = sa.select(episode_rows.c.id, episode_rows.c.revision).join(run_rows).where(run_rows.c.id == run.id)

    def restore(connection: sa.Connection) -> int | None:
        is_known = connection.scalar(sa.select(run_rows.c.run).filter_by(id=run.id)) is not None
        if is_known and not replace and load_run(connection, run.id).status == "running":
            return None
        revisions: dict[str, int] = {row.id: row.revision for row in connection.execute(of_run)}
        missing = set(revisions) if replace else set[str]()
        if replace:
            LockedRun(database, connection, run.id).delete()
            revisions.clear()
        if replace or not is_known:
            insert_run(database, connection, run, None)
        row, episodes, count = LockedRun(database, connection, run.id), iter(read()), 0
        while batch := list(islice(episodes, _BATCH)):
            missing -= {episode.id for episode in batch}
            new = [encode_stored(run, episode) for episode in batch if episode.id not in revisions]
            insert_episodes(row, new)
            newer = [episode for episode in batch if episode.revision > revisions.get(episode.id, episode.revision)]
            for episode in newer:
                amend_episode(row, run, episode.id, Amendment.of(episode))
            row.save()
            count += len(new) + len(newer)
        if missing:
            raise ConflictError(
                f"The run's files lack {len(missing)} of its episodes, so its damaged rows were left as they are."
            )
        if count and is_known:  # the database was an older copy, and so was its record of the run
            row.update(run, owner=None)
        return count if count or not is_known else None

    with Mirror(database, store.root_named(run.root_id), run).lock():
        return database.write(restore)
