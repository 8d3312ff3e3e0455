"""Record the episodes that were left open, by a process that died or by a run that closed, as errors."""

import logging
from contextlib import suppress

from ..errors import ConflictError, InputError
from ..queries import open_episodes
from ..records import Failure, Run
from ..store import Store
from .open_episode import OpenEpisode
from .task_ids import identify_task
from .validation import validated_fields
from .writer import RunWriter

CRASHED = Failure(type="crashed", message="The process that was recording this episode died.")
UNFINISHED = Failure(type="Unfinished", message="The run closed before this episode was finished.")

log = logging.getLogger("runreg")


def open_episode_ids(writer: RunWriter) -> list[str]:
    with writer.store.read() as connection:
        return [row["id"] for row in open_episodes(connection, writer.run.id)]


def end_open_episodes(writer: RunWriter, error: Failure) -> None:
    """Record each open episode of a run that this process owns as an error, with all that the episode had."""
    if not open_episode_ids(writer):
        return
    writer.ownership.fence()
    for episode_id in open_episode_ids(writer):
        try:
            if found := OpenEpisode.load(writer, episode_id):
                _end(writer, found, error)
        except InputError as refusal:
            log.warning("The open episode %s could not be recorded, and stays open. %s", episode_id, refusal)


def end_crashed_episodes(store: Store, run: Run) -> None:
    """Record the open episodes of a run whose owner is gone as errors, and leave the run ended as it was."""
    writer = RunWriter(store, run)
    try:
        writer.ownership.take_over()
        end_open_episodes(writer, CRASHED)
    finally:
        writer.ownership.close(run.ending)


def _end(writer: RunWriter, found: OpenEpisode, error: Failure) -> None:
    episode = found.whole()
    episode.status, episode.error, episode.finished_at = "error", error, found.updated_at
    try:
        identify_task(validated_fields(episode))
    except InputError:  # the episode ended before anything said what its task was
        episode.task.id = episode.id

    def commit() -> None:
        writer.appender.submit([writer.stamper.stamp(episode, ended_now=False)], [found.id]).wait()

    with suppress(ConflictError):
        return commit()
    for record in (episode, *episode.traces):  # the harness gave one of them an id that another record has
        record.id = ""
    return commit()
