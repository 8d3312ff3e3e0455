"""The versions of an episode that was made of OpenTelemetry spans.

A late span gives a fuller episode, which supersedes the earlier version. Unlike a retry it is the same attempt, so the
labels and late scores of every version count on the current one.
"""

import hashlib
from collections.abc import Iterator

import sqlalchemy as sa

from ..db import episode_rows, label_rows, text_column
from ..records import Label, Run

_episode, _label = episode_rows.c, label_rows.c
_COPY_OF = "copy_of"


def has_versions(run: Run) -> bool:
    return (run.source or {}).get("format") == "otel"


def of_trace(trace_id: str) -> sa.ColumnElement[bool]:
    """Match the versions of a trace's episode. The id of each is the trace's id, a dash and a number."""
    return (_episode.id > f"{trace_id}-") & (_episode.id < f"{trace_id}.")


def trace_of(episode_id: str) -> str:
    return episode_id.rpartition("-")[0]


def fuller_episode(connection: sa.Connection, run: Run, episode_id: str) -> str | None:
    """Return the id of the last version of an episode, or None if no fuller version has superseded the episode."""
    last = episode_id
    while has_versions(run):
        later = connection.scalar(sa.select(_episode.superseded_by).filter_by(id=text_column(last)))
        if later is None or not trace_of(later) or trace_of(later) != trace_of(episode_id):
            break
        last = later
    return None if last == episode_id else last


def labels_to_follow(connection: sa.Connection, run: Run, episode_id: str) -> Iterator[Label]:
    """Yield a copy of each of a superseded version's own labels, for the last version.

    A copy keeps its author and time, so the newest label still counts. Its id is the same whenever it is made.
    """
    if (fuller := fuller_episode(connection, run, episode_id)) is None:
        return
    named_since = {label.name for label in _own_labels(connection, fuller)}
    for label in _own_labels(connection, episode_id):
        if label.value is None and label.name in named_since:  # the withdrawal is not of the label that counts
            continue
        digest = hashlib.sha256(f"{label.id} {fuller}".encode()).hexdigest()
        # A scan's call was paid for once, so its usage stays with the original.
        info = {name: value for name, value in (label.info or {}).items() if name != "usage"} | {_COPY_OF: label.id}
        yield label.model_copy(update={"id": label.id[:16] + digest[:16], "episode_id": fuller, "info": info})


def _own_labels(connection: sa.Connection, episode_id: str) -> list[Label]:
    query = sa.select(_label.body).where(_label.run == _episode.run, _label.episode == _episode.episode)
    bodies = connection.scalars(query.where(_episode.id == text_column(episode_id)).order_by(_label.position))
    return [label for label in map(Label.from_json, bodies) if _COPY_OF not in (label.info or {})]
