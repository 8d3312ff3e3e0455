"""The tables as the newest revision leaves them. They are internal: users query the views.

Rows are keyed by small numbers, so that one run's rows lie together and no id is stored twice: `run` numbers the
runs, `episode` a run's episodes in commit order, and `trace` an episode's traces.
"""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine

from .types import BIG, FLAG, INT, NAME, REAL, TEXT, TIME

EPISODE_ITSELF = -1
"""The `trace` of a score that was given to the episode."""

metadata = sa.MetaData()


def _columns(kind: TypeEngine[Any], names: str, *, null: bool = True) -> list[SchemaItem]:
    return [sa.Column(name, kind, nullable=null) for name in names.split()]


def _key(parent: str, parent_key: str, own_key: str = "") -> list[SchemaItem]:
    above = parent_key.split()
    return [
        sa.PrimaryKeyConstraint(*above, *own_key.split()),
        sa.ForeignKeyConstraint(above, [f"{parent}.{name}" for name in above], ondelete="CASCADE"),
    ]


def _episode_part(name: str, own_key: str, *columns: SchemaItem) -> sa.Table:
    key_columns = _columns(INT, f"run episode {own_key}", null=False)
    return sa.Table(name, metadata, *key_columns, *columns, *_key("episode_rows", "run episode", own_key))


registry_info = sa.Table("registry_info", metadata, sa.Column("id", NAME, primary_key=True))

root_rows = sa.Table(
    "root_rows",
    metadata,
    sa.Column("id", NAME, primary_key=True),
    *_columns(TEXT, "host path", null=False),
    *_columns(TEXT, "artifacts"),  # the object store that holds its blobs, if one does
)

run_rows = sa.Table(
    "run_rows",
    metadata,
    sa.Column("run", INT, primary_key=True),
    *_columns(NAME, "id experiment kind status layout", null=False),
    *_columns(NAME, "model provider environment env_id root_id dir parent_run_id git_commit"),
    *_columns(NAME, "braintrust_id braintrust_url"),
    *_columns(FLAG, "git_dirty"),
    *_columns(TIME, "started_at heartbeat_at", null=False),
    *_columns(TIME, "finished_at"),
    *_columns(BIG, "episodes errors scored traces_without_usage traces_without_cost", null=False),
    *_columns(BIG, "planned_episodes input_tokens output_tokens"),
    *_columns(REAL, "mean_reward mean_reward_all cost"),
    # The size that traces.jsonl has if no append was lost, and whether it holds lines that are out of date.
    *_columns(BIG, "log_bytes", null=False),
    *_columns(FLAG, "log_stale", null=False),
    # `epoch` rises with each new owner, and a writer from an earlier one can no longer commit.
    *_columns(INT, "last_episode epoch", null=False),
    *_columns(TEXT, "error owner"),
    *_columns(TEXT, "tally body", null=False),
    sa.UniqueConstraint("id", name="run_id_is_unique"),
    sa.Index("runs_by_start", "started_at", "id"),
    sa.Index("runs_by_status", "status"),
    # Postgres limits the size of a B-tree's key, and an experiment's name has no limit.
    sa.Index("runs_by_experiment", "experiment", "started_at", "id", info={"only": "sqlite"}),
    sa.Index("runs_by_experiment_hash", "experiment", info={"only": "postgresql"}),
)

model_rows = sa.Table(
    "model_rows",
    metadata,
    *_columns(INT, "run position", null=False),
    *_columns(NAME, "model", null=False),
    *_key("run_rows", "run", "position"),
)

tag_rows = sa.Table(
    "tag_rows",
    metadata,
    *_columns(INT, "run", null=False),
    *_columns(NAME, "name", null=False),
    *_columns(NAME, "value"),
    *_key("run_rows", "run", "name"),
)

episode_rows = sa.Table(
    "episode_rows",
    metadata,
    *_columns(INT, "run episode rollout revision", null=False),
    # A hash of the task id and the model: they can be too long for an index, and the model can be NULL.
    *_columns(BIG, "slot", null=False),
    *_columns(NAME, "id task_id status", null=False),
    *_columns(NAME, "superseded_by env_id task_hash model group_id dir"),
    *_columns(REAL, "reward seconds"),
    *_columns(TIME, "started_at finished_at"),
    *_columns(TEXT, "error"),
    *_key("run_rows", "run", "episode"),
    sa.UniqueConstraint("id", name="episode_id_is_unique"),
    sa.Index("one_current_episode", "run", "slot", "rollout", unique=True),  # among those not superseded
)

body_rows = _episode_part("body_rows", "", *_columns(TEXT, "body", null=False))

trace_rows = _episode_part(
    "trace_rows",
    "trace",
    *_columns(NAME, "id agent", null=False),
    *_columns(NAME, "model finish_reason stop_condition"),
    *_columns(FLAG, "trainable", null=False),
    *_columns(FLAG, "is_truncated"),
    *_columns(BIG, "turns input_tokens output_tokens"),
    *_columns(REAL, "reward cost seconds"),
    *_columns(TEXT, "error"),
    sa.UniqueConstraint("id", name="trace_id_is_unique"),
)

call_rows = _episode_part(
    "call_rows",
    "trace position",
    *_columns(NAME, "model finish_reason"),
    *_columns(BIG, "input_tokens output_tokens"),
    *_columns(REAL, "cost seconds"),
    *_columns(TEXT, "error"),
)

score_rows = _episode_part(
    "score_rows", "trace position", *_columns(NAME, "name kind", null=False), *_columns(REAL, "value weight")
)

message_rows = _episode_part(
    "message_rows",
    "trace position",
    *_columns(INT, "parent"),
    *_columns(NAME, "role", null=False),
    *_columns(TEXT, "content reasoning tool_calls"),
)

artifact_rows = _episode_part(
    "artifact_rows",
    "position",
    *_columns(NAME, "name sha256", null=False),
    *_columns(BIG, "bytes", null=False),
    *_columns(NAME, "media_type path"),
    sa.Index("artifacts_by_hash", "sha256"),
)
