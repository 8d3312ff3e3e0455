BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE artifact_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	bytes BIGINT NOT NULL, 
	media_type TEXT, 
	path TEXT, 
	PRIMARY KEY (run, episode, position)
)
 WITHOUT ROWID

;
INSERT INTO "artifact_rows" VALUES(1,6,0,'shots/final.png','6ec9c2b0eb14010746c8bce8939303b382344b296206612eb8a907a37b2b2f37',6,'image/png',NULL);
CREATE TABLE body_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run, episode)
);
INSERT INTO "body_rows" VALUES(1,1,'{"format_version":1,"id":"0663712d7eccd61c31fe4e81f0e90b74","revision":1,"run":{"id":"20261225-083325-b3fe987c92d4facd","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried"},"model":"openai/m","status":"error","error":{"message":"boom"},"dir":"agent__openai_m__20261225-083325-b3fe987c92d4facd/retried/20261225-083325-b3fe987c92d4facd","finished_at":"2026-12-25T08:33:26.002891Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[],"reward":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(1,2,'{"format_version":1,"id":"0663712d7f0363ac1924c97f86bd985a","revision":1,"run":{"id":"20261225-083325-b3fe987c92d4facd","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"odd","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20261225-083325-b3fe987c92d4facd/odd/20261225-083325-b3fe987c92d4facd","finished_at":"2026-12-25T08:33:26.016860Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d7f036fe62128de7c049eaf8d","episode_id":"0663712d7f0363ac1924c97f86bd985a","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0},{"role":"assistant","content":"nul\u0000 lone\ud800","reasoning":0,"tool_calls":0,"parent":0}],"calls":[{"message":1,"finish_reason":"stop","usage":{"input_tokens":9,"output_tokens":1,"cost":0.25}}],"rewards":{"a":0.1},"weights":{},"metrics":{},"usage":{"input_tokens":9,"output_tokens":1,"cost":0.25},"finish_reason":"stop","is_truncated":false,"info":{"n":1180591620717411303424},"reward":0.1,"error":null}],"reward":0.1,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(1,3,'{"format_version":1,"id":"0663712d7f146948a3b7edae62ba4407","revision":1,"run":{"id":"20261225-083325-b3fe987c92d4facd","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"0663712d7f13e3b4dc836199faa603ed","status":"ok","dir":"agent__openai_m__20261225-083325-b3fe987c92d4facd/group/20261225-083325-b3fe987c92d4facd","finished_at":"2026-12-25T08:33:26.021221Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d7f147104c89505a446a98d16","episode_id":"0663712d7f146948a3b7edae62ba4407","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.2},"weights":{},"metrics":{},"info":{},"reward":0.2,"error":null}],"reward":0.2,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(1,4,'{"format_version":1,"id":"0663712d7f15e5dc88bf84dbdbb9e4de","revision":1,"run":{"id":"20261225-083325-b3fe987c92d4facd","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"0663712d7f13e3b4dc836199faa603ed","status":"ok","dir":"agent__openai_m__20261225-083325-b3fe987c92d4facd/group/20261225-083325-b3fe987c92d4facd-2","finished_at":"2026-12-25T08:33:26.021601Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d7f15ef07abea19b8cac35dda","episode_id":"0663712d7f15e5dc88bf84dbdbb9e4de","run":0,"env":0,"task":0,"agent":{"name":"judge","model":"openai/m","trainable":false},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":{"$float":"NaN"}},"weights":{},"metrics":{},"info":{},"reward":{"$float":"NaN"},"error":null}],"reward":{"$float":"NaN"},"error":null,"rollout":1}');
INSERT INTO "body_rows" VALUES(1,5,'{"format_version":1,"id":"0663712d7f259a810231ef7116241db0","revision":1,"run":{"id":"20261225-083325-b3fe987c92d4facd","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20261225-083325-b3fe987c92d4facd/retried/20261225-083325-b3fe987c92d4facd-2","finished_at":"2026-12-25T08:33:26.025622Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d7f25a388f46790ce6dd712fa","episode_id":"0663712d7f259a810231ef7116241db0","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0,"supersedes":"0663712d7eccd61c31fe4e81f0e90b74"}');
INSERT INTO "body_rows" VALUES(1,6,'{"format_version":1,"id":"0663712d7f3ca8012dca21975c78e31e","revision":2,"run":{"id":"20261225-083325-b3fe987c92d4facd","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"agent/tv"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20261225-083325-b3fe987c92d4facd/agent_tv/20261225-083325-b3fe987c92d4facd","started_at":"2026-12-25T08:33:26.031478Z","finished_at":"2026-12-25T08:33:26.039469Z","rewards":{"success":1.0},"weights":{},"metrics":{"steps":3.0},"result":{"why":"done"},"artifacts":[{"name":"shots/final.png","sha256":"6ec9c2b0eb14010746c8bce8939303b382344b296206612eb8a907a37b2b2f37","bytes":6,"media_type":"image/png"}],"info":{},"traces":[],"reward":1.0,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(2,1,'{"format_version":1,"id":"0663712d802272f53b6c5ed8af1c1f2e","revision":1,"run":{"id":"20261225-083326-dc5096e00294cefc","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2026-12-25T08:33:26.090349Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d80227e0e354ed5515ca2f519","episode_id":"0663712d802272f53b6c5ed8af1c1f2e","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(2,2,'{"format_version":1,"id":"0663712d8023d3f36bcc92e093126fba","revision":1,"run":{"id":"20261225-083326-dc5096e00294cefc","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2026-12-25T08:33:26.090704Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d8023dc8ee25732d59c44f2fb","episode_id":"0663712d8023d3f36bcc92e093126fba","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":1}');
INSERT INTO "body_rows" VALUES(2,3,'{"format_version":1,"id":"0663712d802449cf65402aae05900c3f","revision":1,"run":{"id":"20261225-083326-dc5096e00294cefc","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"b","status":"ok","finished_at":"2026-12-25T08:33:26.090823Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":1,"id":"0663712d8024502a6a612e240f1c201a","episode_id":"0663712d802449cf65402aae05900c3f","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"b","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
CREATE TABLE call_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	trace INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	model TEXT, 
	finish_reason TEXT, 
	input_tokens BIGINT, 
	output_tokens BIGINT, 
	cost DOUBLE, 
	seconds DOUBLE, 
	error TEXT, 
	PRIMARY KEY (run, episode, trace, position)
)
 WITHOUT ROWID

;
INSERT INTO "call_rows" VALUES(1,2,0,0,'openai/m','stop',9,1,0.25,NULL,NULL);
CREATE TABLE episode_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	rollout INTEGER NOT NULL, 
	revision INTEGER NOT NULL, 
	slot BIGINT NOT NULL, 
	id TEXT NOT NULL, 
	task_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	superseded_by TEXT, 
	env_id TEXT, 
	task_hash TEXT, 
	model TEXT, 
	group_id TEXT, 
	dir TEXT, 
	reward DOUBLE, 
	seconds DOUBLE, 
	started_at TEXT, 
	finished_at TEXT, 
	error TEXT, 
	PRIMARY KEY (run, episode), 
	CONSTRAINT episode_id_is_unique UNIQUE (id)
)
 WITHOUT ROWID

;
INSERT INTO "episode_rows" VALUES(1,1,0,1,-8663812941931730850,'0663712d7eccd61c31fe4e81f0e90b74','retried','error','0663712d7f259a810231ef7116241db0','web',NULL,'openai/m',NULL,'agent__openai_m__20261225-083325-b3fe987c92d4facd/retried/20261225-083325-b3fe987c92d4facd',NULL,NULL,NULL,'2026-12-25 08:33:26.002891+00:00','boom');
INSERT INTO "episode_rows" VALUES(1,2,0,1,-2307558610882120024,'0663712d7f0363ac1924c97f86bd985a','odd','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m',NULL,'agent__openai_m__20261225-083325-b3fe987c92d4facd/odd/20261225-083325-b3fe987c92d4facd',0.1,NULL,NULL,'2026-12-25 08:33:26.016860+00:00',NULL);
INSERT INTO "episode_rows" VALUES(1,3,0,1,4412807335085934328,'0663712d7f146948a3b7edae62ba4407','group','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m','0663712d7f13e3b4dc836199faa603ed','agent__openai_m__20261225-083325-b3fe987c92d4facd/group/20261225-083325-b3fe987c92d4facd',0.2,NULL,NULL,'2026-12-25 08:33:26.021221+00:00',NULL);
INSERT INTO "episode_rows" VALUES(1,4,1,1,4412807335085934328,'0663712d7f15e5dc88bf84dbdbb9e4de','group','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m','0663712d7f13e3b4dc836199faa603ed','agent__openai_m__20261225-083325-b3fe987c92d4facd/group/20261225-083325-b3fe987c92d4facd-2',NULL,NULL,NULL,'2026-12-25 08:33:26.021601+00:00',NULL);
INSERT INTO "episode_rows" VALUES(1,5,0,1,-8663812941931730850,'0663712d7f259a810231ef7116241db0','retried','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m',NULL,'agent__openai_m__20261225-083325-b3fe987c92d4facd/retried/20261225-083325-b3fe987c92d4facd-2',1.0,NULL,NULL,'2026-12-25 08:33:26.025622+00:00',NULL);
INSERT INTO "episode_rows" VALUES(1,6,0,2,-865461745490947812,'0663712d7f3ca8012dca21975c78e31e','agent/tv','ok',NULL,'web',NULL,'openai/m',NULL,'agent__openai_m__20261225-083325-b3fe987c92d4facd/agent_tv/20261225-083325-b3fe987c92d4facd',1.0,0.007991,'2026-12-25 08:33:26.031478+00:00','2026-12-25 08:33:26.039469+00:00',NULL);
INSERT INTO "episode_rows" VALUES(2,1,0,1,1976796686452171856,'0663712d802272f53b6c5ed8af1c1f2e','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94','a',NULL,NULL,0.5,NULL,NULL,'2026-12-25 08:33:26.090349+00:00',NULL);
INSERT INTO "episode_rows" VALUES(2,2,1,1,1976796686452171856,'0663712d8023d3f36bcc92e093126fba','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94','a',NULL,NULL,0.5,NULL,NULL,'2026-12-25 08:33:26.090704+00:00',NULL);
INSERT INTO "episode_rows" VALUES(2,3,0,1,-7467656082323467329,'0663712d802449cf65402aae05900c3f','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94','b',NULL,NULL,0.5,NULL,NULL,'2026-12-25 08:33:26.090823+00:00',NULL);
CREATE TABLE message_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	trace INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	parent INTEGER, 
	role TEXT NOT NULL, 
	content TEXT, 
	reasoning TEXT, 
	tool_calls TEXT, 
	PRIMARY KEY (run, episode, trace, position)
);
INSERT INTO "message_rows" VALUES(1,2,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(1,2,0,1,0,'assistant','Hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(1,2,0,2,0,'assistant','nul� lone�','é','[{"name":"f"}]');
INSERT INTO "message_rows" VALUES(1,3,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(1,3,0,1,0,'assistant','Hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(1,4,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(1,4,0,1,0,'assistant','Hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(1,5,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(1,5,0,1,0,'assistant','Hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(2,1,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(2,1,0,1,0,'assistant','Hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(2,2,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(2,2,0,1,0,'assistant','Hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(2,3,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(2,3,0,1,0,'assistant','Hello.',NULL,NULL);
CREATE TABLE model_rows (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "model_rows" VALUES(1,0,'openai/m');
INSERT INTO "model_rows" VALUES(2,0,'a');
INSERT INTO "model_rows" VALUES(2,1,'b');
CREATE TABLE registry_info (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "registry_info" VALUES('dcd2070d8e18410cba8b94a4dc46a5c6');
CREATE TABLE root_rows (
	id TEXT NOT NULL, 
	host TEXT NOT NULL, 
	path TEXT NOT NULL, 
	artifacts TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "root_rows" VALUES('c641a845a6534b43a00f45be164f3c46','host','/root-of-the-store',NULL);
CREATE TABLE run_rows (
	run INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	experiment TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	status TEXT NOT NULL, 
	layout TEXT NOT NULL, 
	model TEXT, 
	provider TEXT, 
	environment TEXT, 
	env_id TEXT, 
	root_id TEXT, 
	dir TEXT, 
	parent_run_id TEXT, 
	git_commit TEXT, 
	braintrust_id TEXT, 
	braintrust_url TEXT, 
	git_dirty RUNREG_BOOL, 
	started_at TEXT NOT NULL, 
	heartbeat_at TEXT NOT NULL, 
	finished_at TEXT, 
	episodes BIGINT NOT NULL, 
	errors BIGINT NOT NULL, 
	scored BIGINT NOT NULL, 
	traces_without_usage BIGINT NOT NULL, 
	traces_without_cost BIGINT NOT NULL, 
	log_bytes BIGINT NOT NULL, 
	planned_episodes BIGINT, 
	input_tokens BIGINT, 
	output_tokens BIGINT, 
	mean_reward DOUBLE, 
	mean_reward_all DOUBLE, 
	cost DOUBLE, 
	last_episode INTEGER NOT NULL, 
	epoch INTEGER NOT NULL, 
	log_stale RUNREG_BOOL NOT NULL, 
	error TEXT, 
	owner TEXT, 
	tally TEXT NOT NULL, 
	body TEXT NOT NULL, 
	CONSTRAINT run_id_is_unique UNIQUE (id)
);
INSERT INTO "run_rows" VALUES(1,'20261225-083325-b3fe987c92d4facd','agent','eval','completed','tree','openai/m',NULL,NULL,'web','c641a845a6534b43a00f45be164f3c46','agent__openai_m__20261225-083325-b3fe987c92d4facd',NULL,NULL,'b-1',NULL,NULL,'2026-12-25 08:33:25.805691+00:00','2026-12-25 08:33:25.984000+00:00','2026-12-25 08:33:26.050531+00:00',5,0,4,3,3,5318,NULL,9,1,0.575,0.46,0.25,6,1,0,NULL,NULL,'{"cost": ["1", 1072], "episodes": ["5", 0], "input_tokens": ["9", 0], "output_tokens": ["1", 0], "reward": ["126666666666667", 1019], "reward_all": ["126666666666667", 1019], "scored": ["1", 2], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0], "with_cost": ["1", 0], "with_input_tokens": ["1", 0], "with_output_tokens": ["1", 0]}','{"format_version":1,"id":"20261225-083325-b3fe987c92d4facd","experiment":"agent","models":["openai/m"],"model":"openai/m","provider":null,"environment":null,"env":{"id":"web","version":null,"api":null,"args":{"n":1},"split":null},"kind":"eval","status":"completed","error":null,"layout":"tree","root_id":"c641a845a6534b43a00f45be164f3c46","dir":"agent__openai_m__20261225-083325-b3fe987c92d4facd","started_at":"2026-12-25T08:33:25.805691Z","finished_at":"2026-12-25T08:33:26.050531Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{"team":"rl"},"config":{"seed":null},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.1.0","python":"3.11.7"},"braintrust":{"experiment_id":"b-1","experiment_name":"agent","experiment_url":null,"project_id":null,"project_name":null,"project_url":null,"requested_name":null,"verified":false},"source":null}');
INSERT INTO "run_rows" VALUES(2,'20261225-083326-dc5096e00294cefc','mixed','eval','completed','packed',NULL,NULL,NULL,NULL,'c641a845a6534b43a00f45be164f3c46','mixed__20261225-083326-dc5096e00294cefc',NULL,NULL,NULL,NULL,NULL,'2026-12-25 08:33:26.082373+00:00','2026-12-25 08:33:26.085000+00:00','2026-12-25 08:33:26.093292+00:00',3,0,3,3,3,2619,NULL,NULL,NULL,0.5,0.5,NULL,3,1,0,NULL,NULL,'{"episodes": ["3", 0], "reward": ["3", 1073], "reward_all": ["3", 1073], "scored": ["3", 0], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0]}','{"format_version":1,"id":"20261225-083326-dc5096e00294cefc","experiment":"mixed","models":["a","b"],"model":null,"provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"eval","status":"completed","error":null,"layout":"packed","root_id":"c641a845a6534b43a00f45be164f3c46","dir":"mixed__20261225-083326-dc5096e00294cefc","started_at":"2026-12-25T08:33:26.082373Z","finished_at":"2026-12-25T08:33:26.093292Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.1.0","python":"3.11.7"},"braintrust":null,"source":null}');
CREATE TABLE score_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	trace INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	value DOUBLE, 
	weight DOUBLE, 
	PRIMARY KEY (run, episode, trace, position)
)
 WITHOUT ROWID

;
INSERT INTO "score_rows" VALUES(1,2,0,0,'a','reward',0.1,1.0);
INSERT INTO "score_rows" VALUES(1,3,0,0,'correct','reward',0.2,1.0);
INSERT INTO "score_rows" VALUES(1,4,0,0,'correct','reward',NULL,1.0);
INSERT INTO "score_rows" VALUES(1,5,0,0,'correct','reward',1.0,1.0);
INSERT INTO "score_rows" VALUES(1,6,-1,0,'success','reward',1.0,1.0);
INSERT INTO "score_rows" VALUES(1,6,-1,1,'steps','metric',3.0,NULL);
INSERT INTO "score_rows" VALUES(2,1,0,0,'correct','reward',0.5,1.0);
INSERT INTO "score_rows" VALUES(2,2,0,0,'correct','reward',0.5,1.0);
INSERT INTO "score_rows" VALUES(2,3,0,0,'correct','reward',0.5,1.0);
CREATE TABLE tag_rows (
	run INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT, 
	PRIMARY KEY (run, name), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "tag_rows" VALUES(1,'team','rl');
CREATE TABLE trace_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	trace INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	agent TEXT NOT NULL, 
	model TEXT, 
	finish_reason TEXT, 
	stop_condition TEXT, 
	trainable RUNREG_BOOL NOT NULL, 
	is_truncated RUNREG_BOOL, 
	turns BIGINT, 
	input_tokens BIGINT, 
	output_tokens BIGINT, 
	reward DOUBLE, 
	cost DOUBLE, 
	seconds DOUBLE, 
	error TEXT, 
	PRIMARY KEY (run, episode, trace), 
	CONSTRAINT trace_id_is_unique UNIQUE (id)
)
 WITHOUT ROWID

;
INSERT INTO "trace_rows" VALUES(1,2,0,'0663712d7f036fe62128de7c049eaf8d','agent','openai/m','stop',NULL,1,0,1,9,1,0.1,0.25,NULL,NULL);
INSERT INTO "trace_rows" VALUES(1,3,0,'0663712d7f147104c89505a446a98d16','agent','openai/m',NULL,NULL,1,NULL,1,NULL,NULL,0.2,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(1,4,0,'0663712d7f15ef07abea19b8cac35dda','judge','openai/m',NULL,NULL,0,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(1,5,0,'0663712d7f25a388f46790ce6dd712fa','agent','openai/m',NULL,NULL,1,NULL,1,NULL,NULL,1.0,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(2,1,0,'0663712d80227e0e354ed5515ca2f519','agent','a',NULL,NULL,1,NULL,1,NULL,NULL,0.5,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(2,2,0,'0663712d8023dc8ee25732d59c44f2fb','agent','a',NULL,NULL,1,NULL,1,NULL,NULL,0.5,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(2,3,0,'0663712d8024502a6a612e240f1c201a','agent','b',NULL,NULL,1,NULL,1,NULL,NULL,0.5,NULL,NULL,NULL);
CREATE INDEX runs_by_start ON run_rows (started_at, id);
CREATE INDEX runs_by_status ON run_rows (status, started_at, id);
CREATE INDEX runs_by_episodes ON run_rows (episodes, started_at, id);
CREATE INDEX runs_by_errors ON run_rows (errors, started_at, id);
CREATE INDEX runs_by_mean_reward ON run_rows (mean_reward, started_at, id);
CREATE INDEX runs_by_cost ON run_rows (cost, started_at, id);
CREATE INDEX runs_by_experiment ON run_rows (substr(experiment, 1, 200), started_at, id);
CREATE INDEX runs_by_model ON run_rows (substr(model, 1, 200), started_at, id);
CREATE INDEX runs_by_env_id ON run_rows (substr(env_id, 1, 200), started_at, id);
CREATE INDEX runs_by_dir ON run_rows (substr(dir, 1, 200));
CREATE INDEX runs_by_parent ON run_rows (parent_run_id);
CREATE INDEX runs_by_end_of_id ON run_rows (substr(id, length(id) - 3));
CREATE INDEX models_by_name ON model_rows (substr(model, 1, 200));
CREATE INDEX tags_by_value ON tag_rows (name, substr(value, 1, 200));
CREATE UNIQUE INDEX one_current_episode ON episode_rows (run, slot, rollout) WHERE superseded_by is null;
CREATE INDEX artifacts_by_hash ON artifact_rows (sha256);
CREATE VIEW runs as select id, experiment, model, provider, env_id, kind,
        case when status = 'running' and heartbeat_at < datetime('now', '-60 seconds') then 'crashed' else status end as status,
        dir, started_at, finished_at, episodes, errors, mean_reward, mean_reward_all, input_tokens, output_tokens,
        cost, parent_run_id, braintrust_id, braintrust_url, scored, planned_episodes, traces_without_usage,
        traces_without_cost, environment, layout, git_commit, git_dirty, error
        from run_rows;
CREATE VIEW episodes as select e.id, r.id as run_id, e.env_id, e.task_id, e.task_hash, e.model, e.rollout, e.group_id, e.status,
    e.error, e.reward, e.started_at, e.finished_at, e.dir, e.seconds, e.revision
        from episode_rows e join run_rows r on r.run = e.run where e.superseded_by is null;
CREATE VIEW episode_history as select e.id, r.id as run_id, e.env_id, e.task_id, e.task_hash, e.model, e.rollout, e.group_id, e.status,
    e.error, e.reward, e.started_at, e.finished_at, e.dir, e.seconds, e.revision, e.superseded_by
        from episode_rows e join run_rows r on r.run = e.run;
CREATE VIEW traces as select x.id, e.id as episode_id, r.id as run_id, e.env_id, e.task_id, x.agent, x.model, x.trainable,
        x.reward, x.finish_reason, x.is_truncated, x.turns, x.input_tokens, x.output_tokens, x.cost,
        x.trace as position, x.stop_condition, x.seconds, x.error
        from trace_rows x join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null join run_rows r on r.run = e.run;
CREATE VIEW calls as select t.id as trace_id, x.position, x.model, x.finish_reason, x.input_tokens, x.output_tokens,
        x.seconds, x.error, x.cost
        from call_rows x join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null;
CREATE VIEW scores as select e.id as episode_id, t.id as trace_id, x.name, x.kind, x.value, x.weight
        from score_rows x join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null left join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace;
CREATE VIEW messages as select t.id as trace_id, x.position, x.parent, x.role, x.content, x.reasoning, x.tool_calls
        from message_rows x join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null;
CREATE VIEW tags as select r.id as run_id, x.name, x.value from tag_rows x join run_rows r on r.run = x.run;
CREATE VIEW artifacts as select e.id as episode_id, x.name, x.sha256, x.bytes, x.media_type from artifact_rows x join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('run_rows',2);
COMMIT;
