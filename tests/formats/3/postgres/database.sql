SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA runreg;
CREATE FUNCTION runreg.round(double precision, integer) RETURNS double precision
    LANGUAGE sql IMMUTABLE STRICT
    AS $_$select round(cast($1 as numeric), $2)::double precision$_$;
CREATE TABLE runreg.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE runreg.pack_rows (
    run integer NOT NULL,
    last integer NOT NULL,
    episodes text NOT NULL,
    suspects text NOT NULL,
    current bytea,
    superseded bytea
);
CREATE TABLE runreg.run_rows (
    run integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    experiment text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    layout text NOT NULL COLLATE pg_catalog."C",
    model text COLLATE pg_catalog."C",
    provider text COLLATE pg_catalog."C",
    environment text COLLATE pg_catalog."C",
    env_id text COLLATE pg_catalog."C",
    root_id text COLLATE pg_catalog."C",
    dir text COLLATE pg_catalog."C",
    parent_run_id text COLLATE pg_catalog."C",
    git_commit text COLLATE pg_catalog."C",
    braintrust_id text COLLATE pg_catalog."C",
    braintrust_url text COLLATE pg_catalog."C",
    git_dirty boolean,
    started_at timestamp with time zone NOT NULL,
    heartbeat_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone,
    episodes bigint NOT NULL,
    errors bigint NOT NULL,
    scored bigint NOT NULL,
    traces_without_usage bigint NOT NULL,
    traces_without_cost bigint NOT NULL,
    log_bytes bigint NOT NULL,
    planned_episodes bigint,
    input_tokens bigint,
    output_tokens bigint,
    mean_reward double precision,
    mean_reward_all double precision,
    cost double precision,
    last_episode integer NOT NULL,
    epoch integer NOT NULL,
    log_stale boolean NOT NULL,
    error text,
    owner text,
    tally text NOT NULL,
    body text NOT NULL,
    filled integer DEFAULT '-1'::integer NOT NULL,
    last_indexed integer DEFAULT 0 NOT NULL,
    derived integer DEFAULT '-1'::integer NOT NULL,
    owned_by text COLLATE pg_catalog."C",
    reused_cost double precision
);
CREATE VIEW runreg.archived_runs AS
 SELECT run_rows.id AS run_id
   FROM runreg.run_rows
  WHERE (run_rows.run IN ( SELECT pack_rows.run
           FROM runreg.pack_rows));
CREATE TABLE runreg.artifact_entry_rows (
    root_id text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    body text NOT NULL,
    action text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    sha256 text COLLATE pg_catalog."C",
    label text COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    step bigint
);
CREATE TABLE runreg.version_rows (
    name text NOT NULL COLLATE pg_catalog."C",
    sha256 text NOT NULL COLLATE pg_catalog."C",
    version integer NOT NULL,
    is_deleted boolean NOT NULL,
    kind text COLLATE pg_catalog."C",
    uri text COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    bytes bigint,
    files bigint,
    step bigint,
    created_at timestamp with time zone NOT NULL,
    metadata text NOT NULL
);
CREATE VIEW runreg.artifact_aliases AS
 SELECT a.name,
    a.label AS alias,
    v.version
   FROM (runreg.artifact_entry_rows a
     JOIN runreg.version_rows v ON (((v.name = a.name) AND (v.sha256 = a.sha256))))
  WHERE ((a.action = 'alias'::text) AND (NOT v.is_deleted) AND (NOT (EXISTS ( SELECT 1
           FROM runreg.artifact_entry_rows n
          WHERE ((n.name = a.name) AND (n.action = 'alias'::text) AND (n.label = a.label) AND (ROW(n.created_at, n.id) > ROW(a.created_at, a.id)))))));
CREATE TABLE runreg.artifact_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    "position" integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    sha256 text NOT NULL COLLATE pg_catalog."C",
    bytes bigint NOT NULL,
    media_type text COLLATE pg_catalog."C",
    path text COLLATE pg_catalog."C"
);
CREATE VIEW runreg.artifact_versions AS
 SELECT version_rows.name,
    version_rows.version,
    version_rows.kind,
    version_rows.sha256,
    version_rows.bytes,
    version_rows.run_id,
    version_rows.step,
    version_rows.uri,
    version_rows.created_at
   FROM runreg.version_rows
  WHERE (NOT version_rows.is_deleted);
CREATE TABLE runreg.episode_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    rollout integer NOT NULL,
    revision integer NOT NULL,
    slot bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    task_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    superseded_by text COLLATE pg_catalog."C",
    env_id text COLLATE pg_catalog."C",
    task_hash text COLLATE pg_catalog."C",
    model text COLLATE pg_catalog."C",
    group_id text COLLATE pg_catalog."C",
    dir text COLLATE pg_catalog."C",
    reward double precision,
    seconds double precision,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    error text,
    step bigint
);
CREATE VIEW runreg.artifacts AS
 SELECT e.id AS episode_id,
    x.name,
    x.sha256,
    x.bytes,
    x.media_type
   FROM (runreg.artifact_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))));
CREATE TABLE runreg.block_rows (
    segment integer NOT NULL,
    "bit" integer NOT NULL,
    run integer NOT NULL,
    first integer NOT NULL,
    last integer NOT NULL
);
CREATE TABLE runreg.body_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    body text NOT NULL
);
CREATE TABLE runreg.call_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    trace integer NOT NULL,
    "position" integer NOT NULL,
    model text COLLATE pg_catalog."C",
    finish_reason text COLLATE pg_catalog."C",
    input_tokens bigint,
    output_tokens bigint,
    cost double precision,
    seconds double precision,
    error text,
    reused_cost double precision,
    request_key text COLLATE pg_catalog."C",
    reused_from text COLLATE pg_catalog."C"
);
CREATE TABLE runreg.trace_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    trace integer NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    model text COLLATE pg_catalog."C",
    finish_reason text COLLATE pg_catalog."C",
    stop_condition text COLLATE pg_catalog."C",
    trainable boolean NOT NULL,
    is_truncated boolean,
    turns bigint,
    input_tokens bigint,
    output_tokens bigint,
    reward double precision,
    cost double precision,
    seconds double precision,
    error text,
    reused_cost double precision
);
CREATE VIEW runreg.calls AS
 SELECT t.id AS trace_id,
    x."position",
    x.model,
    x.finish_reason,
    x.input_tokens,
    x.output_tokens,
    x.seconds,
    x.error,
    x.cost,
    x.reused_cost,
    x.reused_from
   FROM ((runreg.call_rows x
     JOIN runreg.trace_rows t ON (((t.run = x.run) AND (t.episode = x.episode) AND (t.trace = x.trace))))
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))));
CREATE TABLE runreg.deleted_run_rows (
    id text NOT NULL COLLATE pg_catalog."C"
);
CREATE VIEW runreg.episode_history AS
 SELECT e.id,
    r.id AS run_id,
    e.env_id,
    e.task_id,
    e.task_hash,
    e.model,
    e.rollout,
    e.group_id,
    e.status,
    e.error,
    e.reward,
    e.started_at,
    e.finished_at,
    e.dir,
    e.seconds,
    e.revision,
    e.superseded_by,
    e.step,
    r.experiment,
    ( SELECT
                CASE
                    WHEN (count(t.input_tokens) = 1) THEN max(t.input_tokens)
                    WHEN (sum((t.input_tokens)::double precision) < ('9007199254740992'::bigint)::double precision) THEN (sum((t.input_tokens)::double precision))::bigint
                    ELSE NULL::bigint
                END AS "case"
           FROM runreg.trace_rows t
          WHERE ((t.run = e.run) AND (t.episode = e.episode))) AS input_tokens,
    ( SELECT
                CASE
                    WHEN (count(t.output_tokens) = 1) THEN max(t.output_tokens)
                    WHEN (sum((t.output_tokens)::double precision) < ('9007199254740992'::bigint)::double precision) THEN (sum((t.output_tokens)::double precision))::bigint
                    ELSE NULL::bigint
                END AS "case"
           FROM runreg.trace_rows t
          WHERE ((t.run = e.run) AND (t.episode = e.episode))) AS output_tokens,
    ( SELECT sum(t.cost) AS sum
           FROM runreg.trace_rows t
          WHERE ((t.run = e.run) AND (t.episode = e.episode))) AS cost
   FROM (runreg.episode_rows e
     JOIN runreg.run_rows r ON ((r.run = e.run)));
CREATE VIEW runreg.episodes AS
 SELECT e.id,
    r.id AS run_id,
    e.env_id,
    e.task_id,
    e.task_hash,
    e.model,
    e.rollout,
    e.group_id,
    e.status,
    e.error,
    e.reward,
    e.started_at,
    e.finished_at,
    e.dir,
    e.seconds,
    e.revision,
    e.step,
    r.experiment,
    ( SELECT
                CASE
                    WHEN (count(t.input_tokens) = 1) THEN max(t.input_tokens)
                    WHEN (sum((t.input_tokens)::double precision) < ('9007199254740992'::bigint)::double precision) THEN (sum((t.input_tokens)::double precision))::bigint
                    ELSE NULL::bigint
                END AS "case"
           FROM runreg.trace_rows t
          WHERE ((t.run = e.run) AND (t.episode = e.episode))) AS input_tokens,
    ( SELECT
                CASE
                    WHEN (count(t.output_tokens) = 1) THEN max(t.output_tokens)
                    WHEN (sum((t.output_tokens)::double precision) < ('9007199254740992'::bigint)::double precision) THEN (sum((t.output_tokens)::double precision))::bigint
                    ELSE NULL::bigint
                END AS "case"
           FROM runreg.trace_rows t
          WHERE ((t.run = e.run) AND (t.episode = e.episode))) AS output_tokens,
    ( SELECT sum(t.cost) AS sum
           FROM runreg.trace_rows t
          WHERE ((t.run = e.run) AND (t.episode = e.episode))) AS cost
   FROM (runreg.episode_rows e
     JOIN runreg.run_rows r ON ((r.run = e.run)))
  WHERE (e.superseded_by IS NULL);
CREATE TABLE runreg.event_rows (
    run integer NOT NULL,
    "position" integer NOT NULL,
    messages integer NOT NULL,
    episode_id text NOT NULL COLLATE pg_catalog."C",
    task_id text COLLATE pg_catalog."C",
    blobs text COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    body text NOT NULL
);
CREATE TABLE runreg.exclusion_rows (
    root_id text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    author text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    body text NOT NULL,
    env_id text COLLATE pg_catalog."C",
    task_id text NOT NULL COLLATE pg_catalog."C",
    reason text,
    withdrawn boolean NOT NULL
);
CREATE VIEW runreg.exclusions AS
 SELECT x.env_id,
    x.task_id,
    x.reason,
    x.author,
    x.created_at
   FROM ( SELECT exclusion_rows.root_id,
            exclusion_rows."position",
            exclusion_rows.id,
            exclusion_rows.author,
            exclusion_rows.created_at,
            exclusion_rows.body,
            exclusion_rows.env_id,
            exclusion_rows.task_id,
            exclusion_rows.reason,
            exclusion_rows.withdrawn,
            row_number() OVER (PARTITION BY exclusion_rows.env_id, exclusion_rows.task_id ORDER BY exclusion_rows.created_at DESC, exclusion_rows.id DESC) AS recency
           FROM runreg.exclusion_rows) x
  WHERE ((x.recency = 1) AND (NOT x.withdrawn));
CREATE TABLE runreg.field_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    "position" integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C",
    number double precision
);
CREATE VIEW runreg.fields AS
 SELECT e.id AS episode_id,
    r.id AS run_id,
    x.name,
    x.value,
    x.number
   FROM ((runreg.field_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))))
     JOIN runreg.run_rows r ON ((r.run = x.run)));
CREATE TABLE runreg.gram_rows (
    segment integer NOT NULL,
    gram integer NOT NULL,
    blocks bytea NOT NULL
);
CREATE TABLE runreg.label_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    "position" bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    author text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    body text NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    author_kind text NOT NULL COLLATE pg_catalog."C",
    value text COLLATE pg_catalog."C",
    number double precision,
    note text
);
CREATE VIEW runreg.label_history AS
 SELECT e.id AS episode_id,
    r.id AS run_id,
    x.name,
    x.value,
    x.number,
    x.note,
    x.author,
    x.author_kind,
    x.created_at,
    x.id
   FROM ((runreg.label_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode))))
     JOIN runreg.run_rows r ON ((r.run = x.run)));
CREATE VIEW runreg.labels AS
 SELECT e.id AS episode_id,
    r.id AS run_id,
    x.name,
    x.value,
    x.number,
    x.note,
    x.author,
    x.author_kind,
    x.created_at,
    x.id
   FROM ((runreg.label_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode))))
     JOIN runreg.run_rows r ON ((r.run = x.run)))
  WHERE ((x.value IS NOT NULL) AND (e.superseded_by IS NULL) AND (NOT (EXISTS ( SELECT 1
           FROM runreg.label_rows n
          WHERE ((n.run = x.run) AND (n.episode = x.episode) AND (n.name = x.name) AND (ROW(n.created_at, n.id) > ROW(x.created_at, x.id)))))));
CREATE TABLE runreg.link_rows (
    run integer NOT NULL,
    "position" integer NOT NULL,
    relation text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    step bigint,
    artifact text COLLATE pg_catalog."C"
);
CREATE VIEW runreg.links AS
 SELECT r.id AS run_id,
    x.relation,
    x.target,
    x.step,
    x.artifact
   FROM (runreg.link_rows x
     JOIN runreg.run_rows r ON ((r.run = x.run)))
UNION ALL
 SELECT r.id AS run_id,
    x.label AS relation,
    x.sha256 AS target,
    x.step,
    x.name AS artifact
   FROM (runreg.artifact_entry_rows x
     JOIN runreg.run_rows r ON ((r.id = x.run_id)))
  WHERE (x.action = 'link'::text);
CREATE TABLE runreg.message_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    trace integer NOT NULL,
    "position" integer NOT NULL,
    parent integer,
    role text NOT NULL COLLATE pg_catalog."C",
    content text,
    reasoning text,
    tool_calls text
);
CREATE VIEW runreg.messages AS
 SELECT t.id AS trace_id,
    x."position",
    x.parent,
    x.role,
    x.content,
    x.reasoning,
    x.tool_calls
   FROM ((runreg.message_rows x
     JOIN runreg.trace_rows t ON (((t.run = x.run) AND (t.episode = x.episode) AND (t.trace = x.trace))))
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))));
CREATE TABLE runreg.model_rows (
    run integer NOT NULL,
    "position" integer NOT NULL,
    model text NOT NULL COLLATE pg_catalog."C"
);
CREATE VIEW runreg.open_episodes AS
 SELECT x.episode_id AS id,
    r.id AS run_id,
    max(x.task_id) AS task_id,
    min(x.created_at) AS started_at,
    max(x.created_at) AS updated_at,
    sum(x.messages) AS messages
   FROM (runreg.event_rows x
     JOIN runreg.run_rows r ON ((r.run = x.run)))
  GROUP BY r.id, x.episode_id;
CREATE TABLE runreg.packed_prompt_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    digest text NOT NULL
);
CREATE TABLE runreg.point_rows (
    run integer NOT NULL,
    step bigint NOT NULL,
    series integer NOT NULL,
    "position" bigint NOT NULL,
    value double precision
);
CREATE TABLE runreg.registry_info (
    id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE runreg.reply_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    filtered integer NOT NULL,
    refused integer NOT NULL,
    empty integer NOT NULL
);
CREATE TABLE runreg.root_rows (
    id text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL,
    path text NOT NULL,
    artifacts text
);
CREATE SEQUENCE runreg.run_rows_run_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE runreg.run_rows_run_seq OWNED BY runreg.run_rows.run;
CREATE VIEW runreg.runs AS
 SELECT run_rows.id,
    run_rows.experiment,
    run_rows.model,
    run_rows.provider,
    run_rows.env_id,
    run_rows.kind,
        CASE
            WHEN ((run_rows.status = 'running'::text) AND (run_rows.heartbeat_at < (now() - '00:01:00'::interval))) THEN 'crashed'::text
            ELSE run_rows.status
        END AS status,
    run_rows.dir,
    run_rows.started_at,
    run_rows.finished_at,
    run_rows.episodes,
    run_rows.errors,
    run_rows.mean_reward,
    run_rows.mean_reward_all,
    run_rows.input_tokens,
    run_rows.output_tokens,
    run_rows.cost,
    run_rows.parent_run_id,
    run_rows.braintrust_id,
    run_rows.braintrust_url,
    run_rows.scored,
    run_rows.planned_episodes,
    run_rows.traces_without_usage,
    run_rows.traces_without_cost,
    run_rows.environment,
    run_rows.layout,
    run_rows.git_commit,
    run_rows.git_dirty,
    run_rows.error,
    run_rows.reused_cost,
    run_rows.owned_by AS owner
   FROM runreg.run_rows;
CREATE TABLE runreg.scalar_entry_rows (
    run integer NOT NULL,
    "position" bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    body text NOT NULL
);
CREATE TABLE runreg.series_rows (
    run integer NOT NULL,
    series integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C"
);
CREATE VIEW runreg.scalar_history AS
 SELECT r.id AS run_id,
    s.name,
    p.step,
    p.value,
    e.created_at AS logged_at
   FROM (((runreg.run_rows r
     CROSS JOIN runreg.point_rows p)
     CROSS JOIN runreg.series_rows s)
     LEFT JOIN runreg.scalar_entry_rows e ON (((e.run = p.run) AND (e."position" = p."position"))))
  WHERE ((p.run = r.run) AND (s.run = p.run) AND (s.series = p.series));
CREATE VIEW runreg.scalars AS
 SELECT r.id AS run_id,
    s.name,
    p.step,
    p.value,
    e.created_at AS logged_at
   FROM (((runreg.run_rows r
     CROSS JOIN runreg.point_rows p)
     CROSS JOIN runreg.series_rows s)
     LEFT JOIN runreg.scalar_entry_rows e ON (((e.run = p.run) AND (e."position" = p."position"))))
  WHERE ((p.run = r.run) AND (s.run = p.run) AND (s.series = p.series) AND (NOT (EXISTS ( SELECT 1
           FROM runreg.point_rows n
          WHERE ((n.run = p.run) AND (n.series = p.series) AND (n.step = p.step) AND (n."position" > p."position"))))));
CREATE TABLE runreg.score_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    trace integer NOT NULL,
    "position" integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    value double precision,
    weight double precision
);
CREATE VIEW runreg.scores AS
 SELECT e.id AS episode_id,
    t.id AS trace_id,
    x.name,
    x.kind,
    x.value,
    x.weight
   FROM ((runreg.score_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))))
     LEFT JOIN runreg.trace_rows t ON (((t.run = x.run) AND (t.episode = x.episode) AND (t.trace = x.trace))));
CREATE TABLE runreg.setting_rows (
    run integer NOT NULL,
    "position" integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C",
    number double precision
);
CREATE VIEW runreg.settings AS
 SELECT r.id AS run_id,
    x.name,
    x.value,
    x.number
   FROM (runreg.setting_rows x
     JOIN runreg.run_rows r ON ((r.run = x.run)));
CREATE TABLE runreg.span_rows (
    root_id text NOT NULL COLLATE pg_catalog."C",
    trace_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    may_be_root boolean NOT NULL,
    body text NOT NULL,
    owner text COLLATE pg_catalog."C"
);
CREATE TABLE runreg.tag_rows (
    run integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    value text COLLATE pg_catalog."C"
);
CREATE VIEW runreg.tags AS
 SELECT r.id AS run_id,
    x.name,
    x.value
   FROM (runreg.tag_rows x
     JOIN runreg.run_rows r ON ((r.run = x.run)));
CREATE TABLE runreg.task_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    prompt text,
    answer text
);
CREATE VIEW runreg.tasks AS
 SELECT f.run_id,
    f.task_id,
    e.task_hash,
    COALESCE(x.prompt, ( SELECT m.content
           FROM runreg.message_rows m
          WHERE ((m.run = f.run) AND (m.episode = f.episode) AND (m.trace = 0) AND (m.role = 'user'::text))
          ORDER BY m."position"
         LIMIT 1)) AS prompt,
    x.answer,
    f.env_id
   FROM ((( SELECT r.id AS run_id,
            r.run,
            e_1.env_id,
            e_1.task_id,
            COALESCE(min(
                CASE
                    WHEN (e_1.task_hash IS NOT NULL) THEN e_1.episode
                    ELSE NULL::integer
                END), min(e_1.episode)) AS episode
           FROM (runreg.episode_rows e_1
             JOIN runreg.run_rows r ON ((r.run = e_1.run)))
          WHERE (e_1.superseded_by IS NULL)
          GROUP BY r.id, r.run, e_1.env_id, e_1.task_id) f
     JOIN runreg.episode_rows e ON (((e.run = f.run) AND (e.episode = f.episode))))
     LEFT JOIN runreg.task_rows x ON (((x.run = f.run) AND (x.episode = f.episode))));
CREATE TABLE runreg.token_rows (
    name text NOT NULL COLLATE pg_catalog."C",
    role text NOT NULL COLLATE pg_catalog."C",
    created_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone,
    digest text COLLATE pg_catalog."C"
);
ALTER TABLE ONLY runreg.token_rows ALTER COLUMN digest SET STATISTICS 0;
CREATE TABLE runreg.tool_call_rows (
    run integer NOT NULL,
    episode integer NOT NULL,
    trace integer NOT NULL,
    "position" integer NOT NULL,
    message integer NOT NULL,
    call_id text COLLATE pg_catalog."C",
    name text COLLATE pg_catalog."C",
    arguments text,
    result text,
    result_message integer,
    is_error boolean
);
CREATE VIEW runreg.tool_calls AS
 SELECT r.id AS run_id,
    e.id AS episode_id,
    t.id AS trace_id,
    x."position",
    x.message,
    x.call_id,
    x.name,
    x.arguments,
    COALESCE(x.result, m.content) AS result,
    x.is_error
   FROM ((((runreg.tool_call_rows x
     JOIN runreg.trace_rows t ON (((t.run = x.run) AND (t.episode = x.episode) AND (t.trace = x.trace))))
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))))
     JOIN runreg.run_rows r ON ((r.run = x.run)))
     LEFT JOIN runreg.message_rows m ON (((m.run = x.run) AND (m.episode = x.episode) AND (m.trace = x.trace) AND (m."position" = x.result_message))));
CREATE VIEW runreg.traces AS
 SELECT x.id,
    e.id AS episode_id,
    r.id AS run_id,
    e.env_id,
    e.task_id,
    x.agent,
    x.model,
    x.trainable,
    x.reward,
    x.finish_reason,
    x.is_truncated,
    x.turns,
    x.input_tokens,
    x.output_tokens,
    x.cost,
    x.trace AS "position",
    x.stop_condition,
    x.seconds,
    x.error,
    x.reused_cost
   FROM ((runreg.trace_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))))
     JOIN runreg.run_rows r ON ((r.run = e.run)));
ALTER TABLE ONLY runreg.run_rows ALTER COLUMN run SET DEFAULT nextval('runreg.run_rows_run_seq'::regclass);
INSERT INTO runreg.alembic_version VALUES ('0003');
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 273, '066418dd8071b47514c1b11d6e892570', '2027-01-03 01:36:58.439102+09', '{"format_version":3,"id":"066418dd8071b47514c1b11d6e892570","created_at":"2027-01-02T16:36:58.439102Z","name":"data","action":"save","sha256":"fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63","version":1,"kind":"dataset","bytes":3,"files":1,"metadata":{}}', 'save', 'data', 'fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63', NULL, NULL, NULL);
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 545, '066418dd816d88ebe79c29fad470eb1c', '2027-01-03 01:36:58.503571+09', '{"format_version":3,"id":"066418dd816d88ebe79c29fad470eb1c","created_at":"2027-01-02T16:36:58.503571Z","name":"data","action":"link","sha256":"fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63","relation":"uses","run_id":"20270102-163658-e666631cf1875cbc"}', 'link', 'data', 'fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63', 'uses', '20270102-163658-e666631cf1875cbc', NULL);
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 856, '066418dd81a68e8f6bff28ea74b2b8d4', '2027-01-03 01:36:58.518168+09', '{"format_version":3,"id":"066418dd81a68e8f6bff28ea74b2b8d4","created_at":"2027-01-02T16:36:58.518168Z","name":"policy","action":"save","sha256":"adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a","version":1,"bytes":5,"files":1,"run_id":"20270102-163658-e666631cf1875cbc","step":1,"metadata":{}}', 'save', 'policy', 'adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a', NULL, '20270102-163658-e666631cf1875cbc', 1);
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 1143, '066418dd81c060a720a00a441c721198', '2027-01-03 01:36:58.524778+09', '{"format_version":3,"id":"066418dd81c060a720a00a441c721198","created_at":"2027-01-02T16:36:58.524778Z","name":"policy","action":"link","sha256":"adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a","relation":"produces","run_id":"20270102-163658-e666631cf1875cbc","step":1}', 'link', 'policy', 'adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a', 'produces', '20270102-163658-e666631cf1875cbc', 1);
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 1459, '066418dd823929ad042125687488e86a', '2027-01-03 01:36:58.555699+09', '{"format_version":3,"id":"066418dd823929ad042125687488e86a","created_at":"2027-01-02T16:36:58.555699Z","name":"policy","action":"save","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c","version":2,"bytes":6,"files":1,"run_id":"20270102-163658-e666631cf1875cbc","step":2,"metadata":{"n":1}}', 'save', 'policy', '5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c', NULL, '20270102-163658-e666631cf1875cbc', 2);
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 1746, '066418dd826a5573bd253bf5e2454aca', '2027-01-03 01:36:58.568287+09', '{"format_version":3,"id":"066418dd826a5573bd253bf5e2454aca","created_at":"2027-01-02T16:36:58.568287Z","name":"policy","action":"link","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c","relation":"produces","run_id":"20270102-163658-e666631cf1875cbc","step":2}', 'link', 'policy', '5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c', 'produces', '20270102-163658-e666631cf1875cbc', 2);
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 1974, '066418dd826a7cc55993d00b166f8473', '2027-01-03 01:36:58.568318+09', '{"format_version":3,"id":"066418dd826a7cc55993d00b166f8473","created_at":"2027-01-02T16:36:58.568318Z","name":"policy","action":"alias","alias":"best","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c"}', 'alias', 'policy', '5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c', 'best', NULL, NULL);
INSERT INTO runreg.artifact_entry_rows VALUES ('651dd3232b4042268abb57cd26401533', 2188, '066418dd835493baa810f09392025a92', '2027-01-03 01:36:58.628253+09', '{"format_version":3,"id":"066418dd835493baa810f09392025a92","created_at":"2027-01-02T16:36:58.628253Z","name":"policy","action":"delete","sha256":"adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a"}', 'delete', 'policy', 'adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a', NULL, NULL, NULL);
INSERT INTO runreg.artifact_rows VALUES (1, 6, 0, 'shots/final.png', '6ec9c2b0eb14010746c8bce8939303b382344b296206612eb8a907a37b2b2f37', 6, 'image/png', NULL);
INSERT INTO runreg.body_rows VALUES (1, 1, '{"format_version":3,"id":"066418dd7c73ba10bd10b10375eb78d6","revision":1,"run":{"id":"20270102-163657-59deac35e88d3de8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried"},"model":"openai/m","status":"error","error":{"message":"boom"},"dir":"agent__openai_m__20270102-163657-59deac35e88d3de8/retried/20270102-163657-59deac35e88d3de8","finished_at":"2027-01-02T16:36:58.177520Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[],"reward":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (1, 2, '{"format_version":3,"id":"066418dd7c8aa09b31b67edf0d5210b2","revision":1,"run":{"id":"20270102-163657-59deac35e88d3de8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"odd","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20270102-163657-59deac35e88d3de8/odd/20270102-163657-59deac35e88d3de8","finished_at":"2027-01-02T16:36:58.183364Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7c8aaa617c23cb531351842a","episode_id":"066418dd7c8aa09b31b67edf0d5210b2","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0},{"role":"assistant","content":"nul\u0000 lone\ud800","reasoning":0,"tool_calls":0,"parent":0}],"calls":[{"message":1,"finish_reason":"stop","usage":{"input_tokens":9,"output_tokens":1,"cost":0.25}}],"rewards":{"a":0.1},"weights":{},"metrics":{},"usage":{"input_tokens":9,"output_tokens":1,"cost":0.25},"finish_reason":"stop","is_truncated":false,"info":{"n":1180591620717411303424},"reward":0.1,"error":null}],"reward":0.1,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (1, 3, '{"format_version":3,"id":"066418dd7ca6ba985b7c8fe1e593c99a","revision":1,"run":{"id":"20270102-163657-59deac35e88d3de8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"066418dd7ca72b0bdb41428a820240e8","status":"ok","dir":"agent__openai_m__20270102-163657-59deac35e88d3de8/group/20270102-163657-59deac35e88d3de8","finished_at":"2027-01-02T16:36:58.190543Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7ca6c34ebc1bbde0ed16b3a8","episode_id":"066418dd7ca6ba985b7c8fe1e593c99a","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.2},"weights":{},"metrics":{},"info":{},"reward":0.2,"error":null}],"reward":0.2,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (1, 4, '{"format_version":3,"id":"066418dd7ca71e6e250aabb62c11aee0","revision":1,"run":{"id":"20270102-163657-59deac35e88d3de8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"066418dd7ca72b0bdb41428a820240e8","status":"ok","dir":"agent__openai_m__20270102-163657-59deac35e88d3de8/group/20270102-163657-59deac35e88d3de8-2","finished_at":"2027-01-02T16:36:58.190631Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7ca721b95d9db177134472fb","episode_id":"066418dd7ca71e6e250aabb62c11aee0","run":0,"env":0,"task":0,"agent":{"name":"judge","model":"openai/m","trainable":false},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":{"$float":"NaN"}},"weights":{},"metrics":{},"info":{},"reward":{"$float":"NaN"},"error":null}],"reward":{"$float":"NaN"},"error":null,"rollout":1}');
INSERT INTO runreg.body_rows VALUES (1, 5, '{"format_version":3,"id":"066418dd7cb951045118483dedaee514","revision":1,"run":{"id":"20270102-163657-59deac35e88d3de8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20270102-163657-59deac35e88d3de8/retried/20270102-163657-59deac35e88d3de8-2","finished_at":"2027-01-02T16:36:58.195302Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7cb95b74d7232f3132c8d066","episode_id":"066418dd7cb951045118483dedaee514","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0,"supersedes":"066418dd7c73ba10bd10b10375eb78d6"}');
INSERT INTO runreg.body_rows VALUES (1, 6, '{"format_version":3,"id":"066418dd7ce40d1b2449214f3e407200","revision":2,"run":{"id":"20270102-163657-59deac35e88d3de8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"agent/tv","data":{"site":"tv"}},"model":"openai/m","step":3,"status":"ok","dir":"agent__openai_m__20270102-163657-59deac35e88d3de8/agent_tv/20270102-163657-59deac35e88d3de8","started_at":"2027-01-02T16:36:58.206288Z","finished_at":"2027-01-02T16:36:58.213780Z","rewards":{"success":1.0},"weights":{},"metrics":{"steps":3.0},"result":{"why":"done"},"artifacts":[{"name":"shots/final.png","sha256":"6ec9c2b0eb14010746c8bce8939303b382344b296206612eb8a907a37b2b2f37","bytes":6,"media_type":"image/png","trace":0,"messages_before":0}],"info":{},"traces":[],"reward":1.0,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (2, 1, '{"format_version":3,"id":"066418dd7fd71e805f16e6606fa3073a","revision":1,"run":{"id":"20270102-163658-ed7f7aed1bd81e6f","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2027-01-02T16:36:58.399552Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7fd735128d10f8e0df60f41c","episode_id":"066418dd7fd71e805f16e6606fa3073a","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (2, 2, '{"format_version":3,"id":"066418dd7fd9004ab1ac3d7460865db7","revision":1,"run":{"id":"20270102-163658-ed7f7aed1bd81e6f","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2027-01-02T16:36:58.400024Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7fd90f5126becb050cd6dc4a","episode_id":"066418dd7fd9004ab1ac3d7460865db7","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":1}');
INSERT INTO runreg.body_rows VALUES (2, 3, '{"format_version":3,"id":"066418dd7fd92854b7f52ab16937a812","revision":1,"run":{"id":"20270102-163658-ed7f7aed1bd81e6f","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"b","status":"ok","finished_at":"2027-01-02T16:36:58.400051Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7fd92ea71048a121a16744e7","episode_id":"066418dd7fd92854b7f52ab16937a812","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"b","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (3, 1, '{"format_version":3,"id":"066418dd82bc36a704b3aea37f60f896","revision":1,"run":{"id":"20270102-163658-e666631cf1875cbc","type":"train"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"m","step":1,"status":"ok","dir":"training__m__20270102-163658-e666631cf1875cbc/t/20270102-163658-e666631cf1875cbc","finished_at":"2027-01-02T16:36:58.589260Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd82bc40418c950983013d2991","episode_id":"066418dd82bc36a704b3aea37f60f896","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (4, 1, '{"format_version":3,"id":"066418dd83e3aeb7c55bafabc211046d","revision":1,"run":{"id":"20270102-163658-8403374e0f61d18d","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"status":"ok","dir":"eval__20270102-163658-8403374e0f61d18d/t/20270102-163658-8403374e0f61d18d","finished_at":"2027-01-02T16:36:58.664899Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd83e3ba20764ef6c2bea40e97","episode_id":"066418dd83e3aeb7c55bafabc211046d","run":0,"env":0,"task":0,"agent":{"name":"agent","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0}');
INSERT INTO runreg.call_rows VALUES (1, 2, 0, 0, 'openai/m', 'stop', 9, 1, 0.25, NULL, NULL, NULL, NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (1, 2, 0, 1, -2307558610882120024, '066418dd7c8aa09b31b67edf0d5210b2', 'odd', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', NULL, 'agent__openai_m__20270102-163657-59deac35e88d3de8/odd/20270102-163657-59deac35e88d3de8', 0.1, NULL, NULL, '2027-01-03 01:36:58.183364+09', NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (1, 3, 0, 1, 4412807335085934328, '066418dd7ca6ba985b7c8fe1e593c99a', 'group', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', '066418dd7ca72b0bdb41428a820240e8', 'agent__openai_m__20270102-163657-59deac35e88d3de8/group/20270102-163657-59deac35e88d3de8', 0.2, NULL, NULL, '2027-01-03 01:36:58.190543+09', NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (1, 4, 1, 1, 4412807335085934328, '066418dd7ca71e6e250aabb62c11aee0', 'group', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', '066418dd7ca72b0bdb41428a820240e8', 'agent__openai_m__20270102-163657-59deac35e88d3de8/group/20270102-163657-59deac35e88d3de8-2', NULL, NULL, NULL, '2027-01-03 01:36:58.190631+09', NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (1, 1, 0, 1, -8663812941931730850, '066418dd7c73ba10bd10b10375eb78d6', 'retried', 'error', '066418dd7cb951045118483dedaee514', 'web', NULL, 'openai/m', NULL, 'agent__openai_m__20270102-163657-59deac35e88d3de8/retried/20270102-163657-59deac35e88d3de8', NULL, NULL, NULL, '2027-01-03 01:36:58.17752+09', 'boom', NULL);
INSERT INTO runreg.episode_rows VALUES (1, 5, 0, 1, -8663812941931730850, '066418dd7cb951045118483dedaee514', 'retried', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', NULL, 'agent__openai_m__20270102-163657-59deac35e88d3de8/retried/20270102-163657-59deac35e88d3de8-2', 1, NULL, NULL, '2027-01-03 01:36:58.195302+09', NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (1, 6, 0, 2, 8310355480975525481, '066418dd7ce40d1b2449214f3e407200', 'agent/tv', 'ok', NULL, 'web', NULL, 'openai/m', NULL, 'agent__openai_m__20270102-163657-59deac35e88d3de8/agent_tv/20270102-163657-59deac35e88d3de8', 1, 0.007492, '2027-01-03 01:36:58.206288+09', '2027-01-03 01:36:58.21378+09', NULL, 3);
INSERT INTO runreg.episode_rows VALUES (2, 1, 0, 1, 1976796686452171856, '066418dd7fd71e805f16e6606fa3073a', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', 'a', NULL, NULL, 0.5, NULL, NULL, '2027-01-03 01:36:58.399552+09', NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (2, 2, 1, 1, 1976796686452171856, '066418dd7fd9004ab1ac3d7460865db7', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', 'a', NULL, NULL, 0.5, NULL, NULL, '2027-01-03 01:36:58.400024+09', NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (2, 3, 0, 1, -7467656082323467329, '066418dd7fd92854b7f52ab16937a812', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', 'b', NULL, NULL, 0.5, NULL, NULL, '2027-01-03 01:36:58.400051+09', NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (3, 1, 0, 1, 5392019560680498000, '066418dd82bc36a704b3aea37f60f896', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', 'm', NULL, 'training__m__20270102-163658-e666631cf1875cbc/t/20270102-163658-e666631cf1875cbc', 1, NULL, NULL, '2027-01-03 01:36:58.58926+09', NULL, 1);
INSERT INTO runreg.episode_rows VALUES (4, 1, 0, 1, -8368354105319896527, '066418dd83e3aeb7c55bafabc211046d', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', NULL, NULL, 'eval__20270102-163658-8403374e0f61d18d/t/20270102-163658-8403374e0f61d18d', 1, NULL, NULL, '2027-01-03 01:36:58.664899+09', NULL, NULL);
INSERT INTO runreg.exclusion_rows VALUES ('651dd3232b4042268abb57cd26401533', 200, '066418dd7f2bdfb08ec570e2735bb237', 'reviewer', '2027-01-03 01:36:58.355694+09', '{"format_version":3,"id":"066418dd7f2bdfb08ec570e2735bb237","author":"reviewer","created_at":"2027-01-02T16:36:58.355694Z","env_id":"web","task_id":"odd","reason":"No answer fits.","withdrawn":false}', 'web', 'odd', 'No answer fits.', false);
INSERT INTO runreg.field_rows VALUES (1, 2, 0, 'info.n', '1180591620717411303424', 1.1805916207174113e+21);
INSERT INTO runreg.field_rows VALUES (1, 6, 0, 'data.site', 'tv', NULL);
INSERT INTO runreg.label_rows VALUES (1, 6, 257, '066418dd7e9704dbf1f887b179925e38', 'reviewer', '2027-01-03 01:36:58.317583+09', '{"format_version":3,"id":"066418dd7e9704dbf1f887b179925e38","author":"reviewer","created_at":"2027-01-02T16:36:58.317583Z","episode_id":"066418dd7ce40d1b2449214f3e407200","name":"reward","value":"0","note":"It bought the wrong one.","author_kind":"person"}', 'reward', 'person', '0', 0, 'It bought the wrong one.');
INSERT INTO runreg.label_rows VALUES (1, 6, 518, '066418dd7e9794cb90cbbba12ef07e77', 'reviewer', '2027-01-03 01:36:58.317719+09', '{"format_version":3,"id":"066418dd7e9794cb90cbbba12ef07e77","author":"reviewer","created_at":"2027-01-02T16:36:58.317719Z","episode_id":"066418dd7ce40d1b2449214f3e407200","name":"fault","value":"grader","note":"It bought the wrong one.","author_kind":"person"}', 'fault', 'person', 'grader', NULL, 'It bought the wrong one.');
INSERT INTO runreg.label_rows VALUES (1, 6, 728, '066418dd7ee52a9930dad2e8e0ff5a47', 'reviewer', '2027-01-03 01:36:58.337586+09', '{"format_version":3,"id":"066418dd7ee52a9930dad2e8e0ff5a47","author":"reviewer","created_at":"2027-01-02T16:36:58.337586Z","episode_id":"066418dd7ce40d1b2449214f3e407200","name":"fault","author_kind":"person"}', 'fault', 'person', NULL, NULL, NULL);
INSERT INTO runreg.link_rows VALUES (4, 0, 'evaluates', '5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c', 2, 'policy');
INSERT INTO runreg.message_rows VALUES (1, 2, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (1, 2, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (1, 2, 0, 2, 0, 'assistant', 'nul� lone�', 'é', '[{"name":"f"}]');
INSERT INTO runreg.message_rows VALUES (1, 3, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (1, 3, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (1, 4, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (1, 4, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (1, 5, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (1, 5, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (2, 1, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (2, 1, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (2, 2, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (2, 2, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (2, 3, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (2, 3, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (3, 1, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (3, 1, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (4, 1, 0, 0, NULL, 'user', 'Say hello.', NULL, NULL);
INSERT INTO runreg.message_rows VALUES (4, 1, 0, 1, 0, 'assistant', 'Hello.', NULL, NULL);
INSERT INTO runreg.model_rows VALUES (1, 0, 'openai/m');
INSERT INTO runreg.model_rows VALUES (2, 0, 'a');
INSERT INTO runreg.model_rows VALUES (2, 1, 'b');
INSERT INTO runreg.model_rows VALUES (3, 0, 'm');
INSERT INTO runreg.point_rows VALUES (3, 1, 1, 156, 0.5);
INSERT INTO runreg.point_rows VALUES (3, 1, 2, 156, NULL);
INSERT INTO runreg.point_rows VALUES (3, 1, 1, 291, 0.25);
INSERT INTO runreg.registry_info VALUES ('c373e3c7b65840c395c233f20528a1e1');
INSERT INTO runreg.root_rows VALUES ('651dd3232b4042268abb57cd26401533', 'host', '/root-of-the-store', NULL);
INSERT INTO runreg.run_rows VALUES (1, '20270102-163657-59deac35e88d3de8', 'agent', 'eval', 'completed', 'tree', 'openai/m', NULL, NULL, 'web', '651dd3232b4042268abb57cd26401533', 'agent__openai_m__20270102-163657-59deac35e88d3de8', NULL, NULL, 'b-1', NULL, NULL, '2027-01-03 01:36:57.936548+09', '2027-01-03 01:36:58.168288+09', '2027-01-03 01:36:58.232155+09', 5, 0, 4, 3, 3, 5378, NULL, 9, 1, 0.575, 0.46, 0.25, 6, 1, false, NULL, NULL, '{"cost": ["1", 1072], "episodes": ["5", 0], "input_tokens": ["9", 0], "output_tokens": ["1", 0], "reward": ["126666666666667", 1019], "reward_all": ["126666666666667", 1019], "scored": ["1", 2], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0], "truncation_known": ["1", 0], "with_cost": ["1", 0], "with_input_tokens": ["1", 0], "with_output_tokens": ["1", 0]}', '{"format_version":3,"id":"20270102-163657-59deac35e88d3de8","experiment":"agent","models":["openai/m"],"model":"openai/m","provider":null,"environment":null,"env":{"id":"web","version":null,"api":null,"args":{"n":1},"split":null},"kind":"eval","status":"completed","error":null,"layout":"tree","root_id":"651dd3232b4042268abb57cd26401533","dir":"agent__openai_m__20270102-163657-59deac35e88d3de8","started_at":"2027-01-02T16:36:57.936548Z","finished_at":"2027-01-02T16:36:58.232155Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{"team":"rl"},"config":{"seed":null,"sampling":{"temperature":0.5}},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":{"experiment_id":"b-1","experiment_name":"agent","experiment_url":null,"project_id":null,"project_name":null,"project_url":null,"requested_name":null,"verified":false},"source":null,"owner":"root"}', -1, 0, 6, 'root', NULL);
INSERT INTO runreg.run_rows VALUES (2, '20270102-163658-ed7f7aed1bd81e6f', 'mixed', 'eval', 'completed', 'packed', NULL, NULL, NULL, NULL, '651dd3232b4042268abb57cd26401533', 'mixed__20270102-163658-ed7f7aed1bd81e6f', NULL, NULL, NULL, NULL, NULL, '2027-01-03 01:36:58.387103+09', '2027-01-03 01:36:58.390911+09', '2027-01-03 01:36:58.404276+09', 3, 0, 3, 3, 3, 2619, NULL, NULL, NULL, 0.5, 0.5, NULL, 3, 1, false, NULL, NULL, '{"episodes": ["3", 0], "reward": ["3", 1073], "reward_all": ["3", 1073], "scored": ["3", 0], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0]}', '{"format_version":3,"id":"20270102-163658-ed7f7aed1bd81e6f","experiment":"mixed","models":["a","b"],"model":null,"provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"eval","status":"completed","error":null,"layout":"packed","root_id":"651dd3232b4042268abb57cd26401533","dir":"mixed__20270102-163658-ed7f7aed1bd81e6f","started_at":"2027-01-02T16:36:58.387103Z","finished_at":"2027-01-02T16:36:58.404276Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":null,"source":null,"owner":"root"}', -1, 0, 3, 'root', NULL);
INSERT INTO runreg.run_rows VALUES (3, '20270102-163658-e666631cf1875cbc', 'training', 'train', 'completed', 'tree', 'm', NULL, NULL, NULL, '651dd3232b4042268abb57cd26401533', 'training__m__20270102-163658-e666631cf1875cbc', NULL, NULL, NULL, NULL, NULL, '2027-01-03 01:36:58.425445+09', '2027-01-03 01:36:58.429668+09', '2027-01-03 01:36:58.59184+09', 1, 0, 1, 1, 1, 973, NULL, NULL, NULL, 1, 1, NULL, 1, 1, false, NULL, NULL, '{"episodes": ["1", 0], "reward": ["1", 1074], "reward_all": ["1", 1074], "scored": ["1", 0], "traces_without_cost": ["1", 0], "traces_without_usage": ["1", 0]}', '{"format_version":3,"id":"20270102-163658-e666631cf1875cbc","experiment":"training","models":["m"],"model":"m","provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"train","status":"completed","error":null,"layout":"tree","root_id":"651dd3232b4042268abb57cd26401533","dir":"training__m__20270102-163658-e666631cf1875cbc","started_at":"2027-01-02T16:36:58.425445Z","finished_at":"2027-01-02T16:36:58.591840Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":null,"source":null,"owner":"root"}', -1, 0, 1, 'root', NULL);
INSERT INTO runreg.run_rows VALUES (4, '20270102-163658-8403374e0f61d18d', 'eval', 'eval', 'completed', 'tree', NULL, NULL, NULL, NULL, '651dd3232b4042268abb57cd26401533', 'eval__20270102-163658-8403374e0f61d18d', '20270102-163657-59deac35e88d3de8', NULL, NULL, NULL, NULL, '2027-01-03 01:36:58.640743+09', '2027-01-03 01:36:58.646555+09', '2027-01-03 01:36:58.668173+09', 1, 0, 1, 1, 1, 931, NULL, NULL, NULL, 1, 1, NULL, 1, 1, false, NULL, NULL, '{"episodes": ["1", 0], "reward": ["1", 1074], "reward_all": ["1", 1074], "scored": ["1", 0], "traces_without_cost": ["1", 0], "traces_without_usage": ["1", 0]}', '{"format_version":3,"id":"20270102-163658-8403374e0f61d18d","experiment":"eval","models":[],"model":null,"provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"eval","status":"completed","error":null,"layout":"tree","root_id":"651dd3232b4042268abb57cd26401533","dir":"eval__20270102-163658-8403374e0f61d18d","started_at":"2027-01-02T16:36:58.640743Z","finished_at":"2027-01-02T16:36:58.668173Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":"20270102-163657-59deac35e88d3de8","evaluates":{"run_id":null,"artifact":"policy","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c","step":2},"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":null,"source":null,"owner":"root"}', -1, 0, 1, 'root', NULL);
INSERT INTO runreg.scalar_entry_rows VALUES (3, 156, '066418dd817ac1ee1a9186f8e7c7b375', '2027-01-03 01:36:58.506931+09', '{"format_version":3,"id":"066418dd817ac1ee1a9186f8e7c7b375","logged_at":"2027-01-02T16:36:58.506931Z","step":1,"values":{"loss":0.5,"kl":{"$float":"NaN"}}}');
INSERT INTO runreg.scalar_entry_rows VALUES (3, 291, '066418dd817adf3ef7f45d22d242589d', '2027-01-03 01:36:58.506973+09', '{"format_version":3,"id":"066418dd817adf3ef7f45d22d242589d","logged_at":"2027-01-02T16:36:58.506973Z","step":1,"values":{"loss":0.25}}');
INSERT INTO runreg.score_rows VALUES (1, 2, 0, 0, 'a', 'reward', 0.1, 1);
INSERT INTO runreg.score_rows VALUES (1, 3, 0, 0, 'correct', 'reward', 0.2, 1);
INSERT INTO runreg.score_rows VALUES (1, 4, 0, 0, 'correct', 'reward', NULL, 1);
INSERT INTO runreg.score_rows VALUES (1, 5, 0, 0, 'correct', 'reward', 1, 1);
INSERT INTO runreg.score_rows VALUES (1, 6, -1, 0, 'success', 'reward', 1, 1);
INSERT INTO runreg.score_rows VALUES (1, 6, -1, 1, 'steps', 'metric', 3, NULL);
INSERT INTO runreg.score_rows VALUES (2, 1, 0, 0, 'correct', 'reward', 0.5, 1);
INSERT INTO runreg.score_rows VALUES (2, 2, 0, 0, 'correct', 'reward', 0.5, 1);
INSERT INTO runreg.score_rows VALUES (2, 3, 0, 0, 'correct', 'reward', 0.5, 1);
INSERT INTO runreg.score_rows VALUES (3, 1, 0, 0, 'correct', 'reward', 1, 1);
INSERT INTO runreg.score_rows VALUES (4, 1, 0, 0, 'correct', 'reward', 1, 1);
INSERT INTO runreg.series_rows VALUES (3, 1, 'loss');
INSERT INTO runreg.series_rows VALUES (3, 2, 'kl');
INSERT INTO runreg.setting_rows VALUES (1, 0, 'sampling.temperature', '0.5', 0.5);
INSERT INTO runreg.tag_rows VALUES (1, 'team', 'rl');
INSERT INTO runreg.token_rows VALUES ('ci', 'write', '2027-01-03 01:36:58.698722+09', '2027-01-03 01:36:58.703317+09', NULL);
INSERT INTO runreg.tool_call_rows VALUES (1, 2, 0, 0, 2, NULL, 'f', NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (1, 2, 0, '066418dd7c8aaa617c23cb531351842a', 'agent', 'openai/m', 'stop', NULL, true, false, 1, 9, 1, 0.1, 0.25, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (1, 3, 0, '066418dd7ca6c34ebc1bbde0ed16b3a8', 'agent', 'openai/m', NULL, NULL, true, NULL, 1, NULL, NULL, 0.2, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (1, 4, 0, '066418dd7ca721b95d9db177134472fb', 'judge', 'openai/m', NULL, NULL, false, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (1, 5, 0, '066418dd7cb95b74d7232f3132c8d066', 'agent', 'openai/m', NULL, NULL, true, NULL, 1, NULL, NULL, 1, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (2, 1, 0, '066418dd7fd735128d10f8e0df60f41c', 'agent', 'a', NULL, NULL, true, NULL, 1, NULL, NULL, 0.5, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (2, 2, 0, '066418dd7fd90f5126becb050cd6dc4a', 'agent', 'a', NULL, NULL, true, NULL, 1, NULL, NULL, 0.5, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (2, 3, 0, '066418dd7fd92ea71048a121a16744e7', 'agent', 'b', NULL, NULL, true, NULL, 1, NULL, NULL, 0.5, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (3, 1, 0, '066418dd82bc40418c950983013d2991', 'agent', 'm', NULL, NULL, true, NULL, 1, NULL, NULL, 1, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (4, 1, 0, '066418dd83e3ba20764ef6c2bea40e97', 'agent', NULL, NULL, NULL, true, NULL, 1, NULL, NULL, 1, NULL, NULL, NULL, NULL);
INSERT INTO runreg.version_rows VALUES ('data', 'fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63', 1, false, 'dataset', NULL, NULL, 3, 1, NULL, '2027-01-03 01:36:58.439102+09', '{}');
INSERT INTO runreg.version_rows VALUES ('policy', '5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c', 2, false, NULL, NULL, '20270102-163658-e666631cf1875cbc', 6, 1, 2, '2027-01-03 01:36:58.555699+09', '{"n":1}');
INSERT INTO runreg.version_rows VALUES ('policy', 'adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a', 1, true, NULL, NULL, '20270102-163658-e666631cf1875cbc', 5, 1, 1, '2027-01-03 01:36:58.518168+09', '{}');
SELECT pg_catalog.setval('runreg.run_rows_run_seq', 4, true);
ALTER TABLE ONLY runreg.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY runreg.artifact_entry_rows
    ADD CONSTRAINT artifact_entry_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.artifact_entry_rows
    ADD CONSTRAINT artifact_entry_rows_pkey PRIMARY KEY (root_id, "position");
ALTER TABLE ONLY runreg.artifact_rows
    ADD CONSTRAINT artifact_rows_pkey PRIMARY KEY (run, episode, "position");
ALTER TABLE ONLY runreg.block_rows
    ADD CONSTRAINT block_rows_pkey PRIMARY KEY (segment, "bit");
ALTER TABLE ONLY runreg.body_rows
    ADD CONSTRAINT body_rows_pkey PRIMARY KEY (run, episode);
ALTER TABLE ONLY runreg.call_rows
    ADD CONSTRAINT call_rows_pkey PRIMARY KEY (run, episode, trace, "position");
ALTER TABLE ONLY runreg.deleted_run_rows
    ADD CONSTRAINT deleted_run_rows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runreg.episode_rows
    ADD CONSTRAINT episode_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.episode_rows
    ADD CONSTRAINT episode_rows_pkey PRIMARY KEY (run, episode);
ALTER TABLE ONLY runreg.event_rows
    ADD CONSTRAINT event_rows_pkey PRIMARY KEY (run, episode_id, "position");
ALTER TABLE ONLY runreg.exclusion_rows
    ADD CONSTRAINT exclusion_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.exclusion_rows
    ADD CONSTRAINT exclusion_rows_pkey PRIMARY KEY (root_id, "position");
ALTER TABLE ONLY runreg.field_rows
    ADD CONSTRAINT field_rows_pkey PRIMARY KEY (run, episode, "position");
ALTER TABLE ONLY runreg.gram_rows
    ADD CONSTRAINT gram_rows_pkey PRIMARY KEY (segment, gram);
ALTER TABLE ONLY runreg.label_rows
    ADD CONSTRAINT label_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.label_rows
    ADD CONSTRAINT label_rows_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY runreg.link_rows
    ADD CONSTRAINT link_rows_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY runreg.message_rows
    ADD CONSTRAINT message_rows_pkey PRIMARY KEY (run, episode, trace, "position");
ALTER TABLE ONLY runreg.model_rows
    ADD CONSTRAINT model_rows_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY runreg.pack_rows
    ADD CONSTRAINT pack_rows_pkey PRIMARY KEY (run, last);
ALTER TABLE ONLY runreg.packed_prompt_rows
    ADD CONSTRAINT packed_prompt_rows_pkey PRIMARY KEY (run, episode);
ALTER TABLE ONLY runreg.point_rows
    ADD CONSTRAINT point_rows_pkey PRIMARY KEY (run, step, series, "position");
ALTER TABLE ONLY runreg.registry_info
    ADD CONSTRAINT registry_info_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runreg.reply_rows
    ADD CONSTRAINT reply_rows_pkey PRIMARY KEY (run, episode);
ALTER TABLE ONLY runreg.root_rows
    ADD CONSTRAINT root_rows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runreg.run_rows
    ADD CONSTRAINT run_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.run_rows
    ADD CONSTRAINT run_rows_pkey PRIMARY KEY (run);
ALTER TABLE ONLY runreg.scalar_entry_rows
    ADD CONSTRAINT scalar_entry_id_is_unique UNIQUE (run, id);
ALTER TABLE ONLY runreg.scalar_entry_rows
    ADD CONSTRAINT scalar_entry_rows_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY runreg.score_rows
    ADD CONSTRAINT score_rows_pkey PRIMARY KEY (run, episode, trace, "position");
ALTER TABLE ONLY runreg.series_rows
    ADD CONSTRAINT series_name_is_unique UNIQUE (run, name);
ALTER TABLE ONLY runreg.series_rows
    ADD CONSTRAINT series_rows_pkey PRIMARY KEY (run, series);
ALTER TABLE ONLY runreg.setting_rows
    ADD CONSTRAINT setting_rows_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY runreg.span_rows
    ADD CONSTRAINT span_rows_pkey PRIMARY KEY (root_id, trace_id, key);
ALTER TABLE ONLY runreg.tag_rows
    ADD CONSTRAINT tag_rows_pkey PRIMARY KEY (run, name);
ALTER TABLE ONLY runreg.task_rows
    ADD CONSTRAINT task_rows_pkey PRIMARY KEY (run, episode);
ALTER TABLE ONLY runreg.token_rows
    ADD CONSTRAINT token_rows_pkey PRIMARY KEY (name);
ALTER TABLE ONLY runreg.tool_call_rows
    ADD CONSTRAINT tool_call_rows_pkey PRIMARY KEY (run, episode, trace, "position");
ALTER TABLE ONLY runreg.trace_rows
    ADD CONSTRAINT trace_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.trace_rows
    ADD CONSTRAINT trace_rows_pkey PRIMARY KEY (run, episode, trace);
ALTER TABLE ONLY runreg.version_rows
    ADD CONSTRAINT version_number_is_unique UNIQUE (name, version);
ALTER TABLE ONLY runreg.version_rows
    ADD CONSTRAINT version_rows_pkey PRIMARY KEY (name, sha256);
CREATE INDEX amended_episodes ON runreg.episode_rows USING btree (run, revision) WHERE (revision > 1);
CREATE INDEX artifact_entries_by_label ON runreg.artifact_entry_rows USING btree (name, action, label, created_at);
CREATE INDEX artifact_entries_by_run ON runreg.artifact_entry_rows USING btree (run_id);
CREATE INDEX artifact_entries_by_version ON runreg.artifact_entry_rows USING btree (name, action, sha256);
CREATE INDEX artifacts_by_hash ON runreg.artifact_rows USING btree (sha256);
CREATE INDEX blocks_by_run ON runreg.block_rows USING btree (run);
CREATE INDEX calls_by_request ON runreg.call_rows USING btree (request_key, run, episode) WHERE (request_key IS NOT NULL);
CREATE INDEX labels_by_episode ON runreg.label_rows USING btree (run, episode, name, created_at);
CREATE INDEX links_by_target ON runreg.link_rows USING btree (target);
CREATE INDEX models_by_name ON runreg.model_rows USING btree (substr(model, 1, 200));
CREATE UNIQUE INDEX one_current_episode ON runreg.episode_rows USING btree (run, slot, rollout) WHERE (superseded_by IS NULL);
CREATE INDEX runs_by_cost ON runreg.run_rows USING btree (cost, started_at, id);
CREATE INDEX runs_by_dir ON runreg.run_rows USING btree (substr(dir, 1, 200));
CREATE INDEX runs_by_end_of_id ON runreg.run_rows USING btree (substr(id, (length(id) - 3)));
CREATE INDEX runs_by_env_id ON runreg.run_rows USING btree (substr(env_id, 1, 200), started_at, id);
CREATE INDEX runs_by_episodes ON runreg.run_rows USING btree (episodes, started_at, id);
CREATE INDEX runs_by_errors ON runreg.run_rows USING btree (errors, started_at, id);
CREATE INDEX runs_by_experiment ON runreg.run_rows USING btree (substr(experiment, 1, 200), started_at, id);
CREATE INDEX runs_by_mean_reward ON runreg.run_rows USING btree (mean_reward, started_at, id);
CREATE INDEX runs_by_model ON runreg.run_rows USING btree (substr(model, 1, 200), started_at, id);
CREATE INDEX runs_by_owner ON runreg.run_rows USING btree (substr(owned_by, 1, 200), started_at, id);
CREATE INDEX runs_by_parent ON runreg.run_rows USING btree (parent_run_id);
CREATE INDEX runs_by_start ON runreg.run_rows USING btree (started_at, id);
CREATE INDEX runs_by_status ON runreg.run_rows USING btree (status, started_at, id);
CREATE INDEX runs_to_derive ON runreg.run_rows USING btree (run) WHERE (derived < last_episode);
CREATE INDEX runs_to_index ON runreg.run_rows USING btree (run) WHERE (last_indexed < last_episode);
CREATE INDEX tags_by_value ON runreg.tag_rows USING btree (name, substr(value, 1, 200));
ALTER TABLE ONLY runreg.block_rows
    ADD CONSTRAINT block_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.event_rows
    ADD CONSTRAINT event_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.label_rows
    ADD CONSTRAINT label_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.link_rows
    ADD CONSTRAINT link_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.model_rows
    ADD CONSTRAINT model_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.pack_rows
    ADD CONSTRAINT pack_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.scalar_entry_rows
    ADD CONSTRAINT scalar_entry_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.series_rows
    ADD CONSTRAINT series_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.setting_rows
    ADD CONSTRAINT setting_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.tag_rows
    ADD CONSTRAINT tag_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
