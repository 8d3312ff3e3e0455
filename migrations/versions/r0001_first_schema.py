"""The first schema: runs, episodes and their parts, and the views that users query."""

import uuid
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine, UserDefinedType

revision = "0001"
down_revision = None


class SqliteFlag(UserDefinedType[bool]):
    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "RUNREG_BOOL"


NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TIME = sa.Text().with_variant(sa.DateTime(timezone=True), "postgresql")
FLAG = sa.Boolean().with_variant(SqliteFlag(), "sqlite")
TEXT, INT, BIG, REAL = sa.Text(), sa.Integer(), sa.BigInteger(), sa.Double[float]()


def required(kind: TypeEngine[Any], names: str) -> list[SchemaItem]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def optional(kind: TypeEngine[Any], names: str) -> list[SchemaItem]:
    return [sa.Column(name, kind) for name in names.split()]


def of_run(*key: str) -> list[SchemaItem]:
    return [
        sa.PrimaryKeyConstraint("run", *key),
        sa.ForeignKeyConstraint(["run"], ["run_rows.run"], ondelete="CASCADE"),
    ]


def of_episode(*key: str) -> list[SchemaItem]:
    return [*required(INT, " ".join(("run", "episode", *key))), sa.PrimaryKeyConstraint("run", "episode", *key)]


def head(column: str) -> sa.TextClause:
    return sa.text(f"substr({column}, 1, 200)")


def upgrade() -> None:
    postgres = op.get_bind().dialect.name == "postgresql"
    create_run_tables()
    create_run_indexes()
    create_episode_tables()
    lapsed = "now() - interval '60 seconds'" if postgres else "datetime('now', '-60 seconds')"
    for name, query in VIEWS.items():
        op.execute(f"create view {name} as {query.format(lapsed=lapsed)}")
    if postgres:
        # Postgres rounds only `numeric` to places, and `round(avg(reward), 2)` should work on both databases.
        op.execute(
            "create function round(double precision, integer) returns double precision "
            "language sql immutable strict as 'select round(cast($1 as numeric), $2)::double precision'"
        )


def create_run_tables() -> None:
    info = op.create_table("registry_info", *required(NAME, "id"), sa.PrimaryKeyConstraint("id"))
    op.bulk_insert(info, [{"id": uuid.uuid4().hex}])
    op.create_table(
        "root_rows",
        *required(NAME, "id"),
        *required(TEXT, "host path"),
        *optional(TEXT, "artifacts"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "run_rows",
        sa.Column("run", INT, primary_key=True),
        *required(NAME, "id experiment kind status layout"),
        *optional(NAME, "model provider environment env_id root_id dir parent_run_id git_commit"),
        *optional(NAME, "braintrust_id braintrust_url"),
        *optional(FLAG, "git_dirty"),
        *required(TIME, "started_at heartbeat_at"),
        *optional(TIME, "finished_at"),
        *required(BIG, "episodes errors scored traces_without_usage traces_without_cost log_bytes"),
        *optional(BIG, "planned_episodes input_tokens output_tokens"),
        *optional(REAL, "mean_reward mean_reward_all cost"),
        *required(INT, "last_episode epoch"),
        *required(FLAG, "log_stale"),
        *optional(TEXT, "error owner"),
        *required(TEXT, "tally body"),
        sa.UniqueConstraint("id", name="run_id_is_unique"),
        sqlite_autoincrement=True,
    )
    small: dict[str, Any] = {"sqlite_with_rowid": False}
    op.create_table(
        "model_rows", *required(INT, "run position"), *required(NAME, "model"), *of_run("position"), **small
    )
    op.create_table(
        "tag_rows", *required(INT, "run"), *required(NAME, "name"), *optional(NAME, "value"), *of_run("name"), **small
    )


def create_run_indexes() -> None:
    op.create_index("runs_by_start", "run_rows", ["started_at", "id"])
    for name in ("status", "episodes", "errors", "mean_reward", "cost"):
        op.create_index(f"runs_by_{name}", "run_rows", [name, "started_at", "id"])
    for name in ("experiment", "model", "env_id"):
        op.create_index(f"runs_by_{name}", "run_rows", [head(name), "started_at", "id"])
    op.create_index("runs_by_dir", "run_rows", [head("dir")])
    op.create_index("runs_by_parent", "run_rows", ["parent_run_id"])
    op.create_index("runs_by_end_of_id", "run_rows", [sa.text("substr(id, length(id) - 3)")])
    op.create_index("models_by_name", "model_rows", [head("model")])
    op.create_index("tags_by_value", "tag_rows", ["name", head("value")])


def create_episode_tables() -> None:
    small: dict[str, Any] = {"sqlite_with_rowid": False}
    op.create_table(
        "episode_rows",
        *required(INT, "run episode rollout revision"),
        *required(BIG, "slot"),
        *required(NAME, "id task_id status"),
        *optional(NAME, "superseded_by env_id task_hash model group_id dir"),
        *optional(REAL, "reward seconds"),
        *optional(TIME, "started_at finished_at"),
        *optional(TEXT, "error"),
        sa.PrimaryKeyConstraint("run", "episode"),
        sa.UniqueConstraint("id", name="episode_id_is_unique"),
        **small,
    )
    current = sa.text("superseded_by is null")
    op.create_index(
        "one_current_episode",
        "episode_rows",
        ["run", "slot", "rollout"],
        unique=True,
        sqlite_where=current,
        postgresql_where=current,
    )
    op.create_table("body_rows", *of_episode(), *required(TEXT, "body"))
    op.create_table(
        "trace_rows",
        *of_episode("trace"),
        *required(NAME, "id agent"),
        *optional(NAME, "model finish_reason stop_condition"),
        *required(FLAG, "trainable"),
        *optional(FLAG, "is_truncated"),
        *optional(BIG, "turns input_tokens output_tokens"),
        *optional(REAL, "reward cost seconds"),
        *optional(TEXT, "error"),
        sa.UniqueConstraint("id", name="trace_id_is_unique"),
        **small,
    )
    op.create_table(
        "call_rows",
        *of_episode("trace", "position"),
        *optional(NAME, "model finish_reason"),
        *optional(BIG, "input_tokens output_tokens"),
        *optional(REAL, "cost seconds"),
        *optional(TEXT, "error"),
        **small,
    )
    op.create_table(
        "score_rows",
        *of_episode("trace", "position"),
        *required(NAME, "name kind"),
        *optional(REAL, "value weight"),
        **small,
    )
    op.create_table(
        "message_rows",
        *of_episode("trace", "position"),
        *optional(INT, "parent"),
        *required(NAME, "role"),
        *optional(TEXT, "content reasoning tool_calls"),
    )
    op.create_table(
        "artifact_rows",
        *of_episode("position"),
        *required(NAME, "name sha256"),
        *required(BIG, "bytes"),
        *optional(NAME, "media_type path"),
        **small,
    )
    op.create_index("artifacts_by_hash", "artifact_rows", ["sha256"])


EPISODE_COLUMNS = """e.id, r.id as run_id, e.env_id, e.task_id, e.task_hash, e.model, e.rollout, e.group_id, e.status,
    e.error, e.reward, e.started_at, e.finished_at, e.dir, e.seconds, e.revision"""
EPISODE = "join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null"
TRACE = "join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace"

VIEWS = {
    "runs": """select id, experiment, model, provider, env_id, kind,
        case when status = 'running' and heartbeat_at < {lapsed} then 'crashed' else status end as status,
        dir, started_at, finished_at, episodes, errors, mean_reward, mean_reward_all, input_tokens, output_tokens,
        cost, parent_run_id, braintrust_id, braintrust_url, scored, planned_episodes, traces_without_usage,
        traces_without_cost, environment, layout, git_commit, git_dirty, error
        from run_rows""",
    "episodes": f"""select {EPISODE_COLUMNS}
        from episode_rows e join run_rows r on r.run = e.run where e.superseded_by is null""",
    "episode_history": f"""select {EPISODE_COLUMNS}, e.superseded_by
        from episode_rows e join run_rows r on r.run = e.run""",
    "traces": f"""select x.id, e.id as episode_id, r.id as run_id, e.env_id, e.task_id, x.agent, x.model, x.trainable,
        x.reward, x.finish_reason, x.is_truncated, x.turns, x.input_tokens, x.output_tokens, x.cost,
        x.trace as position, x.stop_condition, x.seconds, x.error
        from trace_rows x {EPISODE} join run_rows r on r.run = e.run""",
    "calls": f"""select t.id as trace_id, x.position, x.model, x.finish_reason, x.input_tokens, x.output_tokens,
        x.seconds, x.error, x.cost
        from call_rows x {TRACE} {EPISODE}""",
    "scores": f"""select e.id as episode_id, t.id as trace_id, x.name, x.kind, x.value, x.weight
        from score_rows x {EPISODE} left {TRACE}""",
    "messages": f"""select t.id as trace_id, x.position, x.parent, x.role, x.content, x.reasoning, x.tool_calls
        from message_rows x {TRACE} {EPISODE}""",
    "tags": "select r.id as run_id, x.name, x.value from tag_rows x join run_rows r on r.run = x.run",
    "artifacts": f"select e.id as episode_id, x.name, x.sha256, x.bytes, x.media_type from artifact_rows x {EPISODE}",
}
