"""Make a stamped episode ready for its commit: its fields in their stored order, and its rows in each table."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from ...layout import codec
from ...layout.values import MAX_BYTES, too_large
from ..db import EPISODE_ITSELF, Row, real_column, row_of, slot_of, tables, text_column
from ..db.derived import derived_rows
from ..records import (
    Episode,
    Fields,
    Run,
    Secrets,
    Trace,
    add_null_keys,
    counted,
    episode_reward,
    failure_text,
    in_stored_order,
    turns_of,
    weighted_sum,
)
from .totals import Figures, figures_of, usage_columns

PART_TABLES = (tables.trace_rows, tables.call_rows, tables.score_rows, tables.artifact_rows, *tables.DERIVED_TABLES)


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
    fields: Fields
    """What `Episode.to_dict()` gives. The commit fills in the directory and the placement."""
    size: int
    """The bytes of its JSON, without what the commit fills in."""
    is_plain_json: bool
    """Whether no value in `fields` needs one of the codec's tags."""
    figures: Figures
    parts: tuple[tuple[Row, ...], ...]
    """The rows of each of `PART_TABLES`, without their leading `run` and `episode`."""
    placement: Placement | None = None
    """Set once a transaction has inserted the episode. That transaction may or may not have committed."""
    line: bytes = b""
    """The episode's line in `traces.jsonl`, once it is placed."""

    @property
    def dir(self) -> str | None:
        """The episode's directory. Empty while the episode waits for one, and None if the layout has none."""
        return self.fields.get("dir")

    def place(self, placement: Placement) -> None:
        """Give the episode its placement, and encode its line."""
        self.placement, fields = placement, self.fields
        fields["rollout"] = placement.rollout
        if placement.supersedes:
            fields["supersedes"] = placement.supersedes
        elif "supersedes" in fields:  # from an earlier try of the transaction
            del fields["supersedes"]
        self.line = codec.dumps(fields, is_plain_json=self.is_plain_json) + b"\n"


def plain_episode(run: Run, stamped: Fields, secrets: Secrets | None = None) -> PlainEpisode:
    """Make a stamped episode ready to commit, without `secrets`. Refuse an episode that is too large to store."""
    fields = _with_rewards(stamped)
    rollout = fields.pop("rollout", None)
    fields.pop("supersedes", None)
    json = codec.dumps(fields)
    if len(json) > MAX_BYTES:
        raise too_large()
    if secrets and secrets.appear_in(json):
        return plain_episode(run, Episode.from_dict(secrets.clean_record(fields | {"rollout": rollout})).to_dict())
    add_null_keys(fields)

    traces: list[Row] = []
    calls: list[Row] = []
    scores = _score_rows(EPISODE_ITSELF, fields)
    for number, trace in enumerate(fields["traces"]):
        traces.append(_trace_row(number, trace))
        if trace["calls"]:
            calls += _call_rows(number, trace)
        scores += _score_rows(number, trace)
    artifacts = _artifact_rows(fields) if fields["artifacts"] else ()
    # Tuples, which the garbage collector stops visiting, since a batch holds thousands of them.
    parts = tuple(map(tuple, (traces, calls, scores, artifacts, *derived_rows(fields))))
    slot, is_plain_json = slot_of_episode(run, fields), codec.is_untagged(json)
    return PlainEpisode(
        fields["id"], slot, rollout, rollout, fields, len(json), is_plain_json, figures_of(fields), parts
    )


def _with_rewards(stamped: Fields) -> Fields:
    """Put the fields of an episode and its traces in their stored order, and add the rewards that they come to."""
    episode, traces, trainable = in_stored_order(Episode, stamped), list[Fields](), list[bool]()
    for given in episode["traces"]:
        traces.append(trace := in_stored_order(Trace, given))
        trainable.append(trace["agent"]["trainable"])
        if (reward := weighted_sum(trace["rewards"], trace["weights"])) is not None:
            trace["reward"] = reward
    episode["traces"], of_traces = traces, [trace.get("reward") for trace in counted(traces, trainable)]
    if (reward := episode_reward(of_traces, weighted_sum(episode["rewards"], episode["weights"]))) is not None:
        episode["reward"] = reward
    return episode


def slot_of_episode(run: Run, episode: Fields) -> int:
    return slot_of(run, episode["task"]["id"], episode.get("model"), episode.get("step"), episode["env"].get("id"))


@dataclass(slots=True)
class PlainEvent:
    """An event of an open episode that is ready to commit."""

    episode_id: str
    position: int
    body: str
    row: Row
    may_replace: bool = False
    """Whether an earlier try may have committed an event at this position, and only its answer was lost."""


def plain_event(episode_id: str, position: int, task_id: str | None, event: Fields, secrets: Secrets) -> PlainEvent:
    """Make an event, in its plain form, ready to commit, without `secrets`."""
    adds = event["adds"]
    if secrets.appear_in(body := codec.dumps(event)):
        body = codec.dumps(secrets.clean_record(event))
    text = body.decode()
    row = row_of(
        tables.event_rows,
        None,
        position=position,
        messages=sum(len(trace["messages"]) for trace in adds["traces"]),
        episode_id=episode_id,
        task_id=task_id and secrets.clean_record({"id": task_id})["id"],
        blobs=" ".join(artifact["sha256"] for artifact in adds["artifacts"]) or None,
        created_at=datetime.now(UTC),
        body=text,
    )
    return PlainEvent(episode_id, position, text, row)


# The rows below are written out in the order of their tables' columns. A test compares each column with the record.


def episode_row(item: PlainEpisode) -> Row:
    """Return the row of `episode_rows` for an episode that is placed, without its leading `run` and `episode`."""
    episode, get = item.fields, item.fields.get
    return (
        episode["rollout"],
        episode["revision"],
        item.slot,
        item.id,
        text_column(episode["task"]["id"]),
        episode["status"],
        None,  # superseded_by
        text_column(episode["env"].get("id")),
        text_column(episode["task"].get("hash")),
        text_column(get("model")),
        text_column(get("group_id")),
        text_column(get("dir")),
        item.figures.reward,
        _seconds(episode),
        _time_column(get("started_at")),
        _time_column(get("finished_at")),
        episode["error"] and text_column(failure_text(episode["error"])),
        get("step"),
    )


def _trace_row(number: int, trace: Fields) -> Row:
    agent, (input_tokens, output_tokens, cost) = trace["agent"], usage_columns(trace)
    return (
        number,
        trace["id"],
        text_column(agent["name"]),
        text_column(agent.get("model")),
        text_column(trace.get("finish_reason") or None),
        text_column(trace.get("stop_condition") or None),
        agent["trainable"],
        trace.get("is_truncated"),
        turns_of(trace),
        input_tokens,
        output_tokens,
        real_column(trace["reward"]),
        cost,
        _seconds(trace),
        trace["error"] and text_column(failure_text(trace["error"])),
    )


def _call_rows(number: int, trace: Fields) -> list[Row]:
    return [
        (
            number,
            position,
            text_column(call.get("model") or trace["agent"].get("model")),
            text_column(call.get("finish_reason") or None),
            *usage_columns(call),
            real_column(call.get("seconds")),
            text_column(failure_text(call["error"])) if "error" in call else None,
        )
        for position, call in enumerate(trace["calls"])
    ]


def _score_rows(number: int, record: Fields) -> list[Row]:
    rows: list[Row] = []
    weights = record["weights"]
    for name, score in record["rewards"].items():
        weight = real_column(weights[name]) if name in weights else 1.0
        rows.append((number, len(rows), text_column(name), "reward", real_column(score), weight))
    for name, score in record["metrics"].items():
        rows.append((number, len(rows), text_column(name), "metric", real_column(score), None))
    return rows


def _artifact_rows(episode: Fields) -> list[Row]:
    unknown = {"media_type": None, "path": None}
    numbered = enumerate(episode["artifacts"])
    return [row_of(tables.artifact_rows, None, **unknown | artifact, position=at) for at, artifact in numbered]


def _seconds(record: Fields) -> float | None:
    if "started_at" not in record or "finished_at" not in record:
        return None
    return (
        datetime.fromisoformat(record["finished_at"]) - datetime.fromisoformat(record["started_at"])
    ).total_seconds()


def _time_column(stored: str | None) -> str | None:
    """Return what `time_column` would for a time as records store it, which is in UTC and has microseconds."""
    return stored and f"{stored[:10]} {stored[11:-1]}+00:00"
