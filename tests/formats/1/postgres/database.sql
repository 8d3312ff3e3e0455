SELECT pg_catalog.set_config('search_path', '', false);
CREATE SCHEMA runreg;
CREATE FUNCTION runreg.round(double precision, integer) RETURNS double precision
    LANGUAGE sql IMMUTABLE STRICT
    AS $_$select round(cast($1 as numeric), $2)::double precision$_$;
CREATE TABLE runreg.alembic_version (
    version_num character varying(32) NOT NULL
);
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
    error text
);
CREATE VIEW runreg.artifacts AS
 SELECT e.id AS episode_id,
    x.name,
    x.sha256,
    x.bytes,
    x.media_type
   FROM (runreg.artifact_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))));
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
    error text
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
    error text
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
    x.cost
   FROM ((runreg.call_rows x
     JOIN runreg.trace_rows t ON (((t.run = x.run) AND (t.episode = x.episode) AND (t.trace = x.trace))))
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))));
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
    body text NOT NULL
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
    e.superseded_by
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
    e.revision
   FROM (runreg.episode_rows e
     JOIN runreg.run_rows r ON ((r.run = e.run)))
  WHERE (e.superseded_by IS NULL);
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
CREATE TABLE runreg.registry_info (
    id text NOT NULL COLLATE pg_catalog."C"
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
    run_rows.error
   FROM runreg.run_rows;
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
    x.error
   FROM ((runreg.trace_rows x
     JOIN runreg.episode_rows e ON (((e.run = x.run) AND (e.episode = x.episode) AND (e.superseded_by IS NULL))))
     JOIN runreg.run_rows r ON ((r.run = e.run)));
ALTER TABLE ONLY runreg.run_rows ALTER COLUMN run SET DEFAULT nextval('runreg.run_rows_run_seq'::regclass);
INSERT INTO runreg.alembic_version VALUES ('0001');
INSERT INTO runreg.artifact_rows VALUES (1, 6, 0, 'shots/final.png', '6ec9c2b0eb14010746c8bce8939303b382344b296206612eb8a907a37b2b2f37', 6, 'image/png', NULL);
INSERT INTO runreg.body_rows VALUES (1, 1, '{"format_version":1,"id":"0663712d83a045dca371788716f0af93","revision":1,"run":{"id":"20261225-083326-a056fb5ad626e08f","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried"},"model":"openai/m","status":"error","error":{"message":"boom"},"dir":"agent__openai_m__20261225-083326-a056fb5ad626e08f/retried/20261225-083326-a056fb5ad626e08f","finished_at":"2026-12-25T08:33:26.319167Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[],"reward":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (1, 2, '{"format_version":1,"id":"0663712d83be3d786bf5365f013f37ec","revision":1,"run":{"id":"20261225-083326-a056fb5ad626e08f","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"odd","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20261225-083326-a056fb5ad626e08f/odd/20261225-083326-a056fb5ad626e08f","finished_at":"2026-12-25T08:33:26.326839Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d83be4811025d3e7c7669d158","episode_id":"0663712d83be3d786bf5365f013f37ec","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0},{"role":"assistant","content":"nul\u0000 lone\ud800","reasoning":0,"tool_calls":0,"parent":0}],"calls":[{"message":1,"finish_reason":"stop","usage":{"input_tokens":9,"output_tokens":1,"cost":0.25}}],"rewards":{"a":0.1},"weights":{},"metrics":{},"usage":{"input_tokens":9,"output_tokens":1,"cost":0.25},"finish_reason":"stop","is_truncated":false,"info":{"n":1180591620717411303424},"reward":0.1,"error":null}],"reward":0.1,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (1, 3, '{"format_version":1,"id":"0663712d83d67dea3ef605926ca3964d","revision":1,"run":{"id":"20261225-083326-a056fb5ad626e08f","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"0663712d83d5f72a08383c0d1b4d9d30","status":"ok","dir":"agent__openai_m__20261225-083326-a056fb5ad626e08f/group/20261225-083326-a056fb5ad626e08f","finished_at":"2026-12-25T08:33:26.333049Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d83d6856d1a3ad9d868b5d65c","episode_id":"0663712d83d67dea3ef605926ca3964d","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.2},"weights":{},"metrics":{},"info":{},"reward":0.2,"error":null}],"reward":0.2,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (1, 4, '{"format_version":1,"id":"0663712d83d7ded4f9db3307ee76997b","revision":1,"run":{"id":"20261225-083326-a056fb5ad626e08f","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"0663712d83d5f72a08383c0d1b4d9d30","status":"ok","dir":"agent__openai_m__20261225-083326-a056fb5ad626e08f/group/20261225-083326-a056fb5ad626e08f-2","finished_at":"2026-12-25T08:33:26.333403Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d83d7e77d73bb8887bfb5f1e3","episode_id":"0663712d83d7ded4f9db3307ee76997b","run":0,"env":0,"task":0,"agent":{"name":"judge","model":"openai/m","trainable":false},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":{"$float":"NaN"}},"weights":{},"metrics":{},"info":{},"reward":{"$float":"NaN"},"error":null}],"reward":{"$float":"NaN"},"error":null,"rollout":1}');
INSERT INTO runreg.body_rows VALUES (1, 5, '{"format_version":1,"id":"0663712d83ec696d01ca4078a78d85d2","revision":1,"run":{"id":"20261225-083326-a056fb5ad626e08f","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20261225-083326-a056fb5ad626e08f/retried/20261225-083326-a056fb5ad626e08f-2","finished_at":"2026-12-25T08:33:26.338661Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d83ec7378bd7336b8ff3062c6","episode_id":"0663712d83ec696d01ca4078a78d85d2","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0,"supersedes":"0663712d83a045dca371788716f0af93"}');
INSERT INTO runreg.body_rows VALUES (1, 6, '{"format_version":1,"id":"0663712d8409f1253313ffdbd24a9cf2","revision":2,"run":{"id":"20261225-083326-a056fb5ad626e08f","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"agent/tv"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20261225-083326-a056fb5ad626e08f/agent_tv/20261225-083326-a056fb5ad626e08f","started_at":"2026-12-25T08:33:26.346185Z","finished_at":"2026-12-25T08:33:26.351171Z","rewards":{"success":1.0},"weights":{},"metrics":{"steps":3.0},"result":{"why":"done"},"artifacts":[{"name":"shots/final.png","sha256":"6ec9c2b0eb14010746c8bce8939303b382344b296206612eb8a907a37b2b2f37","bytes":6,"media_type":"image/png"}],"info":{},"traces":[],"reward":1.0,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (2, 1, '{"format_version":1,"id":"0663712d853610db27903487a361b491","revision":1,"run":{"id":"20261225-083326-935c87c1e26d0c17","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2026-12-25T08:33:26.423050Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d85361dabc11f73d228f6c481","episode_id":"0663712d853610db27903487a361b491","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
INSERT INTO runreg.body_rows VALUES (2, 2, '{"format_version":1,"id":"0663712d853747e69cdfcd1604521162","revision":1,"run":{"id":"20261225-083326-935c87c1e26d0c17","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2026-12-25T08:33:26.423363Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d85374e698afc6461a2960f04","episode_id":"0663712d853747e69cdfcd1604521162","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":1}');
INSERT INTO runreg.body_rows VALUES (2, 3, '{"format_version":1,"id":"0663712d8537b9a4345a5657211a135f","revision":1,"run":{"id":"20261225-083326-935c87c1e26d0c17","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"b","status":"ok","finished_at":"2026-12-25T08:33:26.423479Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d8537bf4987874bc78464982e","episode_id":"0663712d8537b9a4345a5657211a135f","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"b","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
INSERT INTO runreg.call_rows VALUES (1, 2, 0, 0, 'openai/m', 'stop', 9, 1, 0.25, NULL, NULL);
INSERT INTO runreg.episode_rows VALUES (1, 2, 0, 1, -2307558610882120024, '0663712d83be3d786bf5365f013f37ec', 'odd', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', NULL, 'agent__openai_m__20261225-083326-a056fb5ad626e08f/odd/20261225-083326-a056fb5ad626e08f', 0.1, NULL, NULL, '2026-12-25 17:33:26.326839+09', NULL);
INSERT INTO runreg.episode_rows VALUES (1, 3, 0, 1, 4412807335085934328, '0663712d83d67dea3ef605926ca3964d', 'group', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', '0663712d83d5f72a08383c0d1b4d9d30', 'agent__openai_m__20261225-083326-a056fb5ad626e08f/group/20261225-083326-a056fb5ad626e08f', 0.2, NULL, NULL, '2026-12-25 17:33:26.333049+09', NULL);
INSERT INTO runreg.episode_rows VALUES (1, 4, 1, 1, 4412807335085934328, '0663712d83d7ded4f9db3307ee76997b', 'group', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', '0663712d83d5f72a08383c0d1b4d9d30', 'agent__openai_m__20261225-083326-a056fb5ad626e08f/group/20261225-083326-a056fb5ad626e08f-2', NULL, NULL, NULL, '2026-12-25 17:33:26.333403+09', NULL);
INSERT INTO runreg.episode_rows VALUES (1, 1, 0, 1, -8663812941931730850, '0663712d83a045dca371788716f0af93', 'retried', 'error', '0663712d83ec696d01ca4078a78d85d2', 'web', NULL, 'openai/m', NULL, 'agent__openai_m__20261225-083326-a056fb5ad626e08f/retried/20261225-083326-a056fb5ad626e08f', NULL, NULL, NULL, '2026-12-25 17:33:26.319167+09', 'boom');
INSERT INTO runreg.episode_rows VALUES (1, 5, 0, 1, -8663812941931730850, '0663712d83ec696d01ca4078a78d85d2', 'retried', 'ok', NULL, 'web', 't1-ca18f76b22bde1326c94', 'openai/m', NULL, 'agent__openai_m__20261225-083326-a056fb5ad626e08f/retried/20261225-083326-a056fb5ad626e08f-2', 1, NULL, NULL, '2026-12-25 17:33:26.338661+09', NULL);
INSERT INTO runreg.episode_rows VALUES (1, 6, 0, 2, -865461745490947812, '0663712d8409f1253313ffdbd24a9cf2', 'agent/tv', 'ok', NULL, 'web', NULL, 'openai/m', NULL, 'agent__openai_m__20261225-083326-a056fb5ad626e08f/agent_tv/20261225-083326-a056fb5ad626e08f', 1, 0.004986, '2026-12-25 17:33:26.346185+09', '2026-12-25 17:33:26.351171+09', NULL);
INSERT INTO runreg.episode_rows VALUES (2, 1, 0, 1, 1976796686452171856, '0663712d853610db27903487a361b491', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', 'a', NULL, NULL, 0.5, NULL, NULL, '2026-12-25 17:33:26.42305+09', NULL);
INSERT INTO runreg.episode_rows VALUES (2, 2, 1, 1, 1976796686452171856, '0663712d853747e69cdfcd1604521162', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', 'a', NULL, NULL, 0.5, NULL, NULL, '2026-12-25 17:33:26.423363+09', NULL);
INSERT INTO runreg.episode_rows VALUES (2, 3, 0, 1, -7467656082323467329, '0663712d8537b9a4345a5657211a135f', 't', 'ok', NULL, NULL, 't1-ca18f76b22bde1326c94', 'b', NULL, NULL, 0.5, NULL, NULL, '2026-12-25 17:33:26.423479+09', NULL);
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
INSERT INTO runreg.model_rows VALUES (1, 0, 'openai/m');
INSERT INTO runreg.model_rows VALUES (2, 0, 'a');
INSERT INTO runreg.model_rows VALUES (2, 1, 'b');
INSERT INTO runreg.registry_info VALUES ('55ab4b5f4bd14f3b9d4309fed645e4de');
INSERT INTO runreg.root_rows VALUES ('02cf9c2708c24b069af8b642e0e170c3', 'host', '/root-of-the-store', NULL);
INSERT INTO runreg.run_rows VALUES (1, '20261225-083326-a056fb5ad626e08f', 'agent', 'eval', 'completed', 'tree', 'openai/m', NULL, NULL, 'web', '02cf9c2708c24b069af8b642e0e170c3', 'agent__openai_m__20261225-083326-a056fb5ad626e08f', NULL, NULL, 'b-1', NULL, NULL, '2026-12-25 17:33:26.147215+09', '2026-12-25 17:33:26.312765+09', '2026-12-25 17:33:26.367353+09', 5, 0, 4, 3, 3, 5318, NULL, 9, 1, 0.575, 0.46, 0.25, 6, 1, false, NULL, NULL, '{"cost": ["1", 1072], "episodes": ["5", 0], "input_tokens": ["9", 0], "output_tokens": ["1", 0], "reward": ["126666666666667", 1019], "reward_all": ["126666666666667", 1019], "scored": ["1", 2], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0], "with_cost": ["1", 0], "with_input_tokens": ["1", 0], "with_output_tokens": ["1", 0]}', '{"format_version":1,"id":"20261225-083326-a056fb5ad626e08f","experiment":"agent","models":["openai/m"],"model":"openai/m","provider":null,"environment":null,"env":{"id":"web","version":null,"api":null,"args":{"n":1},"split":null},"kind":"eval","status":"completed","error":null,"layout":"tree","root_id":"02cf9c2708c24b069af8b642e0e170c3","dir":"agent__openai_m__20261225-083326-a056fb5ad626e08f","started_at":"2026-12-25T08:33:26.147215Z","finished_at":"2026-12-25T08:33:26.367353Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{"team":"rl"},"config":{"seed":null},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.1.0","python":"3.11.7"},"braintrust":{"experiment_id":"b-1","experiment_name":"agent","experiment_url":null,"project_id":null,"project_name":null,"project_url":null,"requested_name":null,"verified":false},"source":null}');
INSERT INTO runreg.run_rows VALUES (2, '20261225-083326-935c87c1e26d0c17', 'mixed', 'eval', 'completed', 'packed', NULL, NULL, NULL, NULL, '02cf9c2708c24b069af8b642e0e170c3', 'mixed__20261225-083326-935c87c1e26d0c17', NULL, NULL, NULL, NULL, NULL, '2026-12-25 17:33:26.412096+09', '2026-12-25 17:33:26.416203+09', '2026-12-25 17:33:26.430494+09', 3, 0, 3, 3, 3, 2619, NULL, NULL, NULL, 0.5, 0.5, NULL, 3, 1, false, NULL, NULL, '{"episodes": ["3", 0], "reward": ["3", 1073], "reward_all": ["3", 1073], "scored": ["3", 0], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0]}', '{"format_version":1,"id":"20261225-083326-935c87c1e26d0c17","experiment":"mixed","models":["a","b"],"model":null,"provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"eval","status":"completed","error":null,"layout":"packed","root_id":"02cf9c2708c24b069af8b642e0e170c3","dir":"mixed__20261225-083326-935c87c1e26d0c17","started_at":"2026-12-25T08:33:26.412096Z","finished_at":"2026-12-25T08:33:26.430494Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.1.0","python":"3.11.7"},"braintrust":null,"source":null}');
INSERT INTO runreg.score_rows VALUES (1, 2, 0, 0, 'a', 'reward', 0.1, 1);
INSERT INTO runreg.score_rows VALUES (1, 3, 0, 0, 'correct', 'reward', 0.2, 1);
INSERT INTO runreg.score_rows VALUES (1, 4, 0, 0, 'correct', 'reward', NULL, 1);
INSERT INTO runreg.score_rows VALUES (1, 5, 0, 0, 'correct', 'reward', 1, 1);
INSERT INTO runreg.score_rows VALUES (1, 6, -1, 0, 'success', 'reward', 1, 1);
INSERT INTO runreg.score_rows VALUES (1, 6, -1, 1, 'steps', 'metric', 3, NULL);
INSERT INTO runreg.score_rows VALUES (2, 1, 0, 0, 'correct', 'reward', 0.5, 1);
INSERT INTO runreg.score_rows VALUES (2, 2, 0, 0, 'correct', 'reward', 0.5, 1);
INSERT INTO runreg.score_rows VALUES (2, 3, 0, 0, 'correct', 'reward', 0.5, 1);
INSERT INTO runreg.tag_rows VALUES (1, 'team', 'rl');
INSERT INTO runreg.trace_rows VALUES (1, 2, 0, '0663712d83be4811025d3e7c7669d158', 'agent', 'openai/m', 'stop', NULL, true, false, 1, 9, 1, 0.1, 0.25, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (1, 3, 0, '0663712d83d6856d1a3ad9d868b5d65c', 'agent', 'openai/m', NULL, NULL, true, NULL, 1, NULL, NULL, 0.2, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (1, 4, 0, '0663712d83d7e77d73bb8887bfb5f1e3', 'judge', 'openai/m', NULL, NULL, false, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (1, 5, 0, '0663712d83ec7378bd7336b8ff3062c6', 'agent', 'openai/m', NULL, NULL, true, NULL, 1, NULL, NULL, 1, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (2, 1, 0, '0663712d85361dabc11f73d228f6c481', 'agent', 'a', NULL, NULL, true, NULL, 1, NULL, NULL, 0.5, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (2, 2, 0, '0663712d85374e698afc6461a2960f04', 'agent', 'a', NULL, NULL, true, NULL, 1, NULL, NULL, 0.5, NULL, NULL, NULL);
INSERT INTO runreg.trace_rows VALUES (2, 3, 0, '0663712d8537bf4987874bc78464982e', 'agent', 'b', NULL, NULL, true, NULL, 1, NULL, NULL, 0.5, NULL, NULL, NULL);
SELECT pg_catalog.setval('runreg.run_rows_run_seq', 2, true);
ALTER TABLE ONLY runreg.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY runreg.artifact_rows
    ADD CONSTRAINT artifact_rows_pkey PRIMARY KEY (run, episode, "position");
ALTER TABLE ONLY runreg.body_rows
    ADD CONSTRAINT body_rows_pkey PRIMARY KEY (run, episode);
ALTER TABLE ONLY runreg.call_rows
    ADD CONSTRAINT call_rows_pkey PRIMARY KEY (run, episode, trace, "position");
ALTER TABLE ONLY runreg.episode_rows
    ADD CONSTRAINT episode_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.episode_rows
    ADD CONSTRAINT episode_rows_pkey PRIMARY KEY (run, episode);
ALTER TABLE ONLY runreg.message_rows
    ADD CONSTRAINT message_rows_pkey PRIMARY KEY (run, episode, trace, "position");
ALTER TABLE ONLY runreg.model_rows
    ADD CONSTRAINT model_rows_pkey PRIMARY KEY (run, "position");
ALTER TABLE ONLY runreg.registry_info
    ADD CONSTRAINT registry_info_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runreg.root_rows
    ADD CONSTRAINT root_rows_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runreg.run_rows
    ADD CONSTRAINT run_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.run_rows
    ADD CONSTRAINT run_rows_pkey PRIMARY KEY (run);
ALTER TABLE ONLY runreg.score_rows
    ADD CONSTRAINT score_rows_pkey PRIMARY KEY (run, episode, trace, "position");
ALTER TABLE ONLY runreg.tag_rows
    ADD CONSTRAINT tag_rows_pkey PRIMARY KEY (run, name);
ALTER TABLE ONLY runreg.trace_rows
    ADD CONSTRAINT trace_id_is_unique UNIQUE (id);
ALTER TABLE ONLY runreg.trace_rows
    ADD CONSTRAINT trace_rows_pkey PRIMARY KEY (run, episode, trace);
CREATE INDEX artifacts_by_hash ON runreg.artifact_rows USING btree (sha256);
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
CREATE INDEX runs_by_parent ON runreg.run_rows USING btree (parent_run_id);
CREATE INDEX runs_by_start ON runreg.run_rows USING btree (started_at, id);
CREATE INDEX runs_by_status ON runreg.run_rows USING btree (status, started_at, id);
CREATE INDEX tags_by_value ON runreg.tag_rows USING btree (name, substr(value, 1, 200));
ALTER TABLE ONLY runreg.model_rows
    ADD CONSTRAINT model_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
ALTER TABLE ONLY runreg.tag_rows
    ADD CONSTRAINT tag_rows_run_fkey FOREIGN KEY (run) REFERENCES runreg.run_rows(run) ON DELETE CASCADE;
