"""Turn a stamped episode into plain values: its fields as JSON holds them, and its rows in each table.

No record model is kept past this point, so a full batch costs the garbage collector little.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ...layout import codec
from ...layout.values import MAX_BYTES, too_large
from ..db import EPISODE_ITSELF, Row, count_column, real_column, row_of, slot_of, tables, text_column, time_column
from ..db.derived import derived_rows
from ..records import PLACEMENT, Episode, Event, Run, Secrets, Trace, Usage
from .totals import Figures, figures_of

PART_TABLES = (tables.trace_rows, tables.call_rows, tables.score_rows, tables.artifact_rows, *tables.DERIVED_TABLES)
_DIR = tables.episode_rows.c.keys().index("dir") - tables.episode_rows.c.keys().index("revision")


class Placement(NamedTuple):
    """What only the commit can decide about an episode."""

    rollout: int
    supersedes: str | None


@dataclass(slots=True)
class PlainEpisode:
    """An episode that is ready to commit."""

    id: str
    slot: int
    named_rollout: int | None
    """The rollout that the caller gave. A stored episode with the same id must have this rollout too."""
    rollout: int | None
    """The rollout to take: the caller's, or that of a failed attempt. None takes the next free one."""
    fields: dict[str, Any]
    """`Episode.to_dict()`. The commit fills in the directory and the placement."""
    size: int
    """The bytes of its JSON, before the commit's additions."""
    is_plain_json: bool
    """Whether no value in `fields` needs one of the codec's tags."""
    figures: Figures
    row: list[Any]
    """The row of `episode_rows`, without its leading `run`, `episode` and `rollout`."""
    parts: tuple[list[Row], ...]
    """The rows of each of `PART_TABLES`, without their leading `run` and `episode`."""
    placement: Placement | None = None
    """Set once a transaction has inserted the episode. That transaction may or may not have committed."""
    line: bytes = b""
    """The episode's line in `traces.jsonl`, once it is placed."""

    @property
    def dir(self) -> str | None:
        """The episode's directory. Empty while the episode waits for one, and None if the layout has none."""
        return self.fields.get("dir")

    def set_dir(self, directory: str) -> None:
        self.fields["dir"] = self.row[_DIR] = directory

    def place(self, placement: Placement) -> None:
        """Give the episode its placement, and encode its line."""
        self.placement, fields = placement, self.fields
        fields["rollout"] = placement.rollout
        if placement.supersedes:
            fields["supersedes"] = placement.supersedes
        else:
            fields.pop("supersedes", None)
        self.line = codec.dumps(fields, is_plain_json=self.is_plain_json) + b"\n"


def plain_episode(run: Run, episode: Episode, secrets: Secrets | None = None) -> PlainEpisode:
    """Make the plain form of a stamped episode, without `secrets`. Refuse an episode that is too large to store."""
    fields = episode.to_dict()
    json = codec.dumps(fields)
    if len(json) > MAX_BYTES:
        raise too_large()
    if secrets and secrets.appear_in(json):
        return plain_episode(run, Episode.from_dict(secrets.clean_record(fields)))
    for name in PLACEMENT:
        fields.pop(name, None)

    traces: list[Row] = []
    calls: list[Row] = []
    scores = _score_rows(EPISODE_ITSELF, episode)
    for number, trace in enumerate(episode.traces):
        traces.append(_trace_row(number, trace, fields["traces"][number]["reward"]))
        if trace.calls:
            calls += _call_rows(number, trace)
        scores += _score_rows(number, trace)
    artifacts = [row_of(tables.artifact_rows, item, position=at) for at, item in enumerate(episode.artifacts)]
    slot, reward, rollout = slot_of(run, episode), fields["reward"], episode.rollout
    return PlainEpisode(
        episode.id,
        slot,
        rollout,
        rollout,
        fields,
        len(json),
        codec.is_untagged(json),
        figures_of(episode, reward),
        _episode_row(episode, slot, reward),
        (traces, calls, scores, artifacts, *derived_rows(fields)),
    )


@dataclass(slots=True)
class PlainEvent:
    """An event of an open episode that is ready to commit."""

    episode_id: str
    position: int
    body: str
    row: Row
    may_replace: bool = False
    """Whether an earlier try may have committed an event at this position, and only its answer was lost."""


def plain_event(episode_id: str, position: int, task_id: str | None, event: Event, secrets: Secrets) -> PlainEvent:
    adds = event.adds
    if secrets.appear_in(body := event.to_json()):
        body = codec.dumps(secrets.clean_record(event.to_dict()))
    text = body.decode()
    row = row_of(
        tables.event_rows,
        event,
        position=position,
        messages=sum(len(trace.messages) for trace in adds.traces),
        episode_id=episode_id,
        task_id=task_id and secrets.clean_record({"id": task_id})["id"],
        blobs=" ".join(artifact.sha256 for artifact in adds.artifacts) or None,
        created_at=datetime.now(UTC),
        body=text,
    )
    return PlainEvent(episode_id, position, text, row)


# The rows below are written out in the order of their tables' columns, since every episode has them and `row_of`
# takes three times as long. A test compares each column with the record.


def _seconds(record: Episode | Trace) -> float | None:
    if record.started_at is None or record.finished_at is None:
        return None
    return (record.finished_at - record.started_at).total_seconds()


def _usage_columns(usage: Usage | None) -> Row:
    if usage is None:
        return None, None, None
    return count_column(usage.input_tokens), count_column(usage.output_tokens), real_column(usage.cost)


def _episode_row(episode: Episode, slot: int, reward: float | None) -> list[Any]:
    task = episode.task
    return [
        episode.revision,
        slot,
        episode.id,
        text_column(task.id),
        episode.status,
        None,  # superseded_by
        episode.env and text_column(episode.env.id),
        text_column(task.hash),
        text_column(episode.model),
        text_column(episode.group_id),
        text_column(episode.dir),
        real_column(reward),
        _seconds(episode),
        time_column(episode.started_at),
        time_column(episode.finished_at),
        episode.error and text_column(str(episode.error)),
        episode.step,
    ]


def _trace_row(number: int, trace: Trace, reward: float | None) -> Row:
    agent = trace.agent
    input_tokens, output_tokens, cost = _usage_columns(trace.usage)
    return (
        number,
        trace.id,
        text_column(agent.name),
        text_column(agent.model),
        text_column(trace.finish_reason or None),
        text_column(trace.stop_condition or None),
        agent.trainable,
        trace.is_truncated,
        trace.turns,
        input_tokens,
        output_tokens,
        real_column(reward),
        cost,
        _seconds(trace),
        trace.error and text_column(str(trace.error)),
    )


def _call_rows(number: int, trace: Trace) -> list[Row]:
    return [
        (
            number,
            position,
            text_column(call.model or trace.agent.model),
            text_column(call.finish_reason or None),
            *_usage_columns(call.usage),
            real_column(call.seconds),
            call.error and text_column(str(call.error)),
        )
        for position, call in enumerate(trace.calls)
    ]


def _score_rows(number: int, record: Episode | Trace) -> list[Row]:
    rows: list[Row] = []
    for name, score in record.rewards.items():
        weight = real_column(record.weights[name]) if name in record.weights else 1.0
        rows.append((number, len(rows), text_column(name), "reward", real_column(score), weight))
    for name, score in record.metrics.items():
        rows.append((number, len(rows), text_column(name), "metric", real_column(score), None))
    return rows
