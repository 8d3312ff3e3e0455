BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE artifact_entry_rows (
	root_id TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	id TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	body TEXT NOT NULL, 
	action TEXT NOT NULL, 
	name TEXT NOT NULL, 
	sha256 TEXT, 
	label TEXT, 
	run_id TEXT, 
	step BIGINT, 
	PRIMARY KEY (root_id, position), 
	CONSTRAINT artifact_entry_id_is_unique UNIQUE (id)
);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',273,'066418dd755bf034241df737e1b62971','2027-01-02 16:36:57.712638+00:00','{"format_version":3,"id":"066418dd755bf034241df737e1b62971","created_at":"2027-01-02T16:36:57.712638Z","name":"data","action":"save","sha256":"fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63","version":1,"kind":"dataset","bytes":3,"files":1,"metadata":{}}','save','data','fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63',NULL,NULL,NULL);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',545,'066418dd75cc9094136c1636f0a83a26','2027-01-02 16:36:57.741464+00:00','{"format_version":3,"id":"066418dd75cc9094136c1636f0a83a26","created_at":"2027-01-02T16:36:57.741464Z","name":"data","action":"link","sha256":"fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63","relation":"uses","run_id":"20270102-163657-9251b08cf648e307"}','link','data','fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63','uses','20270102-163657-9251b08cf648e307',NULL);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',856,'066418dd75e0d2ddc2d50937b5efa6ad','2027-01-02 16:36:57.746649+00:00','{"format_version":3,"id":"066418dd75e0d2ddc2d50937b5efa6ad","created_at":"2027-01-02T16:36:57.746649Z","name":"policy","action":"save","sha256":"adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a","version":1,"bytes":5,"files":1,"run_id":"20270102-163657-9251b08cf648e307","step":1,"metadata":{}}','save','policy','adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a',NULL,'20270102-163657-9251b08cf648e307',1);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',1143,'066418dd76066264498aee93b4866db4','2027-01-02 16:36:57.756267+00:00','{"format_version":3,"id":"066418dd76066264498aee93b4866db4","created_at":"2027-01-02T16:36:57.756267Z","name":"policy","action":"link","sha256":"adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a","relation":"produces","run_id":"20270102-163657-9251b08cf648e307","step":1}','link','policy','adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a','produces','20270102-163657-9251b08cf648e307',1);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',1459,'066418dd76251711ee4b94aad19d53d1','2027-01-02 16:36:57.764127+00:00','{"format_version":3,"id":"066418dd76251711ee4b94aad19d53d1","created_at":"2027-01-02T16:36:57.764127Z","name":"policy","action":"save","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c","version":2,"bytes":6,"files":1,"run_id":"20270102-163657-9251b08cf648e307","step":2,"metadata":{"n":1}}','save','policy','5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c',NULL,'20270102-163657-9251b08cf648e307',2);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',1746,'066418dd76496001844a5faa4de1fdb3','2027-01-02 16:36:57.773417+00:00','{"format_version":3,"id":"066418dd76496001844a5faa4de1fdb3","created_at":"2027-01-02T16:36:57.773417Z","name":"policy","action":"link","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c","relation":"produces","run_id":"20270102-163657-9251b08cf648e307","step":2}','link','policy','5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c','produces','20270102-163657-9251b08cf648e307',2);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',1974,'066418dd76508069a25cf56edea8c8d6','2027-01-02 16:36:57.775242+00:00','{"format_version":3,"id":"066418dd76508069a25cf56edea8c8d6","created_at":"2027-01-02T16:36:57.775242Z","name":"policy","action":"alias","alias":"best","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c"}','alias','policy','5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c','best',NULL,NULL);
INSERT INTO "artifact_entry_rows" VALUES('4c8de0f2102c493e82927b969da3770a',2188,'066418dd76b62dcc3e0b918d3caf4321','2027-01-02 16:36:57.801270+00:00','{"format_version":3,"id":"066418dd76b62dcc3e0b918d3caf4321","created_at":"2027-01-02T16:36:57.801270Z","name":"policy","action":"delete","sha256":"adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a"}','delete','policy','adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a',NULL,NULL,NULL);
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
CREATE TABLE block_rows (
	segment INTEGER NOT NULL, 
	bit INTEGER NOT NULL, 
	run INTEGER NOT NULL, 
	first INTEGER NOT NULL, 
	last INTEGER NOT NULL, 
	PRIMARY KEY (segment, bit), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE
);
CREATE TABLE body_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run, episode)
);
INSERT INTO "body_rows" VALUES(1,1,'{"format_version":3,"id":"066418dd70f727c6c60620c2f9f0bd31","revision":1,"run":{"id":"20270102-163657-c0a90fc8289efdb8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried"},"model":"openai/m","status":"error","error":{"message":"boom"},"dir":"agent__openai_m__20270102-163657-c0a90fc8289efdb8/retried/20270102-163657-c0a90fc8289efdb8","finished_at":"2027-01-02T16:36:57.424781Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[],"reward":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(1,2,'{"format_version":3,"id":"066418dd719a48a6246c9a42debe2710","revision":1,"run":{"id":"20270102-163657-c0a90fc8289efdb8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"odd","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20270102-163657-c0a90fc8289efdb8/odd/20270102-163657-c0a90fc8289efdb8","finished_at":"2027-01-02T16:36:57.466559Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd719a9884450d13e090808528","episode_id":"066418dd719a48a6246c9a42debe2710","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0},{"role":"assistant","content":"nul\u0000 lone\ud800","reasoning":0,"tool_calls":0,"parent":0}],"calls":[{"message":1,"finish_reason":"stop","usage":{"input_tokens":9,"output_tokens":1,"cost":0.25}}],"rewards":{"a":0.1},"weights":{},"metrics":{},"usage":{"input_tokens":9,"output_tokens":1,"cost":0.25},"finish_reason":"stop","is_truncated":false,"info":{"n":1180591620717411303424},"reward":0.1,"error":null}],"reward":0.1,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(1,3,'{"format_version":3,"id":"066418dd71b37ff3960626bdf4fc76ba","revision":1,"run":{"id":"20270102-163657-c0a90fc8289efdb8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"066418dd71b40321312459eff8ca76c1","status":"ok","dir":"agent__openai_m__20270102-163657-c0a90fc8289efdb8/group/20270102-163657-c0a90fc8289efdb8","finished_at":"2027-01-02T16:36:57.472920Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd71b388559731c81472d6d147","episode_id":"066418dd71b37ff3960626bdf4fc76ba","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.2},"weights":{},"metrics":{},"info":{},"reward":0.2,"error":null}],"reward":0.2,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(1,4,'{"format_version":3,"id":"066418dd71b3f46d8a8b185fd7087479","revision":1,"run":{"id":"20270102-163657-c0a90fc8289efdb8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"group","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","group_id":"066418dd71b40321312459eff8ca76c1","status":"ok","dir":"agent__openai_m__20270102-163657-c0a90fc8289efdb8/group/20270102-163657-c0a90fc8289efdb8-2","finished_at":"2027-01-02T16:36:57.473022Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd71b3f7a09497f767a5a24b08","episode_id":"066418dd71b3f46d8a8b185fd7087479","run":0,"env":0,"task":0,"agent":{"name":"judge","model":"openai/m","trainable":false},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":{"$float":"NaN"}},"weights":{},"metrics":{},"info":{},"reward":{"$float":"NaN"},"error":null}],"reward":{"$float":"NaN"},"error":null,"rollout":1}');
INSERT INTO "body_rows" VALUES(1,5,'{"format_version":3,"id":"066418dd71d4e48973bb013ebc85e354","revision":1,"run":{"id":"20270102-163657-c0a90fc8289efdb8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"retried","hash":"t1-ca18f76b22bde1326c94"},"model":"openai/m","status":"ok","dir":"agent__openai_m__20270102-163657-c0a90fc8289efdb8/retried/20270102-163657-c0a90fc8289efdb8-2","finished_at":"2027-01-02T16:36:57.481468Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd71d4ede0d31768242403a61f","episode_id":"066418dd71d4e48973bb013ebc85e354","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"openai/m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0,"supersedes":"066418dd70f727c6c60620c2f9f0bd31"}');
INSERT INTO "body_rows" VALUES(1,6,'{"format_version":3,"id":"066418dd7204b89d0d06f52ac67385b3","revision":2,"run":{"id":"20270102-163657-c0a90fc8289efdb8","type":"eval"},"env":{"id":"web","args":{"n":1}},"task":{"id":"agent/tv","data":{"site":"tv"}},"model":"openai/m","step":3,"status":"ok","dir":"agent__openai_m__20270102-163657-c0a90fc8289efdb8/agent_tv/20270102-163657-c0a90fc8289efdb8","started_at":"2027-01-02T16:36:57.493751Z","finished_at":"2027-01-02T16:36:57.514912Z","rewards":{"success":1.0},"weights":{},"metrics":{"steps":3.0},"result":{"why":"done"},"artifacts":[{"name":"shots/final.png","sha256":"6ec9c2b0eb14010746c8bce8939303b382344b296206612eb8a907a37b2b2f37","bytes":6,"media_type":"image/png","trace":0,"messages_before":0}],"info":{},"traces":[],"reward":1.0,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(2,1,'{"format_version":3,"id":"066418dd7478b1279b737273a54b46c5","revision":1,"run":{"id":"20270102-163657-802c642436a37b53","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2027-01-02T16:36:57.654494Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7478cd177ba64a5adc135a2e","episode_id":"066418dd7478b1279b737273a54b46c5","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(2,2,'{"format_version":3,"id":"066418dd747a5539e1062de48b44f7d7","revision":1,"run":{"id":"20270102-163657-802c642436a37b53","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"a","status":"ok","finished_at":"2027-01-02T16:36:57.654887Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd747a5ef1e8f83232ee943e89","episode_id":"066418dd747a5539e1062de48b44f7d7","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"a","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":1}');
INSERT INTO "body_rows" VALUES(2,3,'{"format_version":3,"id":"066418dd747a77872ea06e0cfae57cc5","revision":1,"run":{"id":"20270102-163657-802c642436a37b53","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"b","status":"ok","finished_at":"2027-01-02T16:36:57.654917Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd747a7dbe84c2c933de9e1ce9","episode_id":"066418dd747a77872ea06e0cfae57cc5","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"b","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":0.5},"weights":{},"metrics":{},"info":{},"reward":0.5,"error":null}],"reward":0.5,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(3,1,'{"format_version":3,"id":"066418dd7673e00bf0d06b60e07e03a5","revision":1,"run":{"id":"20270102-163657-9251b08cf648e307","type":"train"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"model":"m","step":1,"status":"ok","dir":"training__m__20270102-163657-9251b08cf648e307/t/20270102-163657-9251b08cf648e307","finished_at":"2027-01-02T16:36:57.784313Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd7673eb264f2f88e1a7508785","episode_id":"066418dd7673e00bf0d06b60e07e03a5","run":0,"env":0,"task":0,"agent":{"name":"agent","model":"m","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0}');
INSERT INTO "body_rows" VALUES(4,1,'{"format_version":3,"id":"066418dd76fc3b8a8d21872e9e678af1","revision":1,"run":{"id":"20270102-163657-cc3205d3802330e0","type":"eval"},"env":{"args":{}},"task":{"id":"t","hash":"t1-ca18f76b22bde1326c94"},"status":"ok","dir":"eval__20270102-163657-cc3205d3802330e0/t/20270102-163657-cc3205d3802330e0","finished_at":"2027-01-02T16:36:57.819216Z","rewards":{},"weights":{},"metrics":{},"artifacts":[],"info":{},"traces":[{"format_version":3,"id":"066418dd76fc46623466af061537e833","episode_id":"066418dd76fc3b8a8d21872e9e678af1","run":0,"env":0,"task":0,"agent":{"name":"agent","trainable":true},"messages":[{"role":"user","content":0},{"role":"assistant","content":0}],"calls":[],"rewards":{"correct":1.0},"weights":{},"metrics":{},"info":{},"reward":1.0,"error":null}],"reward":1.0,"error":null,"rollout":0}');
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
	error TEXT, reused_cost DOUBLE, request_key TEXT, reused_from TEXT, 
	PRIMARY KEY (run, episode, trace, position)
)
 WITHOUT ROWID

;
INSERT INTO "call_rows" VALUES(1,2,0,0,'openai/m','stop',9,1,0.25,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE deleted_run_rows (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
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
	error TEXT, step BIGINT, 
	PRIMARY KEY (run, episode), 
	CONSTRAINT episode_id_is_unique UNIQUE (id)
)
 WITHOUT ROWID

;
INSERT INTO "episode_rows" VALUES(1,1,0,1,-8663812941931730850,'066418dd70f727c6c60620c2f9f0bd31','retried','error','066418dd71d4e48973bb013ebc85e354','web',NULL,'openai/m',NULL,'agent__openai_m__20270102-163657-c0a90fc8289efdb8/retried/20270102-163657-c0a90fc8289efdb8',NULL,NULL,NULL,'2027-01-02 16:36:57.424781+00:00','boom',NULL);
INSERT INTO "episode_rows" VALUES(1,2,0,1,-2307558610882120024,'066418dd719a48a6246c9a42debe2710','odd','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m',NULL,'agent__openai_m__20270102-163657-c0a90fc8289efdb8/odd/20270102-163657-c0a90fc8289efdb8',0.1,NULL,NULL,'2027-01-02 16:36:57.466559+00:00',NULL,NULL);
INSERT INTO "episode_rows" VALUES(1,3,0,1,4412807335085934328,'066418dd71b37ff3960626bdf4fc76ba','group','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m','066418dd71b40321312459eff8ca76c1','agent__openai_m__20270102-163657-c0a90fc8289efdb8/group/20270102-163657-c0a90fc8289efdb8',0.2,NULL,NULL,'2027-01-02 16:36:57.472920+00:00',NULL,NULL);
INSERT INTO "episode_rows" VALUES(1,4,1,1,4412807335085934328,'066418dd71b3f46d8a8b185fd7087479','group','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m','066418dd71b40321312459eff8ca76c1','agent__openai_m__20270102-163657-c0a90fc8289efdb8/group/20270102-163657-c0a90fc8289efdb8-2',NULL,NULL,NULL,'2027-01-02 16:36:57.473022+00:00',NULL,NULL);
INSERT INTO "episode_rows" VALUES(1,5,0,1,-8663812941931730850,'066418dd71d4e48973bb013ebc85e354','retried','ok',NULL,'web','t1-ca18f76b22bde1326c94','openai/m',NULL,'agent__openai_m__20270102-163657-c0a90fc8289efdb8/retried/20270102-163657-c0a90fc8289efdb8-2',1.0,NULL,NULL,'2027-01-02 16:36:57.481468+00:00',NULL,NULL);
INSERT INTO "episode_rows" VALUES(1,6,0,2,8310355480975525481,'066418dd7204b89d0d06f52ac67385b3','agent/tv','ok',NULL,'web',NULL,'openai/m',NULL,'agent__openai_m__20270102-163657-c0a90fc8289efdb8/agent_tv/20270102-163657-c0a90fc8289efdb8',1.0,0.021161,'2027-01-02 16:36:57.493751+00:00','2027-01-02 16:36:57.514912+00:00',NULL,3);
INSERT INTO "episode_rows" VALUES(2,1,0,1,1976796686452171856,'066418dd7478b1279b737273a54b46c5','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94','a',NULL,NULL,0.5,NULL,NULL,'2027-01-02 16:36:57.654494+00:00',NULL,NULL);
INSERT INTO "episode_rows" VALUES(2,2,1,1,1976796686452171856,'066418dd747a5539e1062de48b44f7d7','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94','a',NULL,NULL,0.5,NULL,NULL,'2027-01-02 16:36:57.654887+00:00',NULL,NULL);
INSERT INTO "episode_rows" VALUES(2,3,0,1,-7467656082323467329,'066418dd747a77872ea06e0cfae57cc5','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94','b',NULL,NULL,0.5,NULL,NULL,'2027-01-02 16:36:57.654917+00:00',NULL,NULL);
INSERT INTO "episode_rows" VALUES(3,1,0,1,5392019560680498000,'066418dd7673e00bf0d06b60e07e03a5','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94','m',NULL,'training__m__20270102-163657-9251b08cf648e307/t/20270102-163657-9251b08cf648e307',1.0,NULL,NULL,'2027-01-02 16:36:57.784313+00:00',NULL,1);
INSERT INTO "episode_rows" VALUES(4,1,0,1,-8368354105319896527,'066418dd76fc3b8a8d21872e9e678af1','t','ok',NULL,NULL,'t1-ca18f76b22bde1326c94',NULL,NULL,'eval__20270102-163657-cc3205d3802330e0/t/20270102-163657-cc3205d3802330e0',1.0,NULL,NULL,'2027-01-02 16:36:57.819216+00:00',NULL,NULL);
CREATE TABLE event_rows (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	messages INTEGER NOT NULL, 
	episode_id TEXT NOT NULL, 
	task_id TEXT, 
	blobs TEXT, 
	created_at TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run, episode_id, position), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE
);
CREATE TABLE exclusion_rows (
	root_id TEXT NOT NULL, 
	position BIGINT NOT NULL, 
	id TEXT NOT NULL, 
	author TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	body TEXT NOT NULL, 
	env_id TEXT, 
	task_id TEXT NOT NULL, 
	reason TEXT, 
	withdrawn RUNREG_BOOL NOT NULL, 
	PRIMARY KEY (root_id, position), 
	CONSTRAINT exclusion_id_is_unique UNIQUE (id)
);
INSERT INTO "exclusion_rows" VALUES('4c8de0f2102c493e82927b969da3770a',200,'066418dd73f0ffb82dd58035a613f018','reviewer','2027-01-02 16:36:57.619721+00:00','{"format_version":3,"id":"066418dd73f0ffb82dd58035a613f018","author":"reviewer","created_at":"2027-01-02T16:36:57.619721Z","env_id":"web","task_id":"odd","reason":"No answer fits.","withdrawn":false}','web','odd','No answer fits.',0);
CREATE TABLE field_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	number DOUBLE, 
	PRIMARY KEY (run, episode, position)
);
INSERT INTO "field_rows" VALUES(1,2,0,'info.n','1180591620717411303424',1.18059162071741130344e+21);
INSERT INTO "field_rows" VALUES(1,6,0,'data.site','tv',NULL);
CREATE TABLE gram_rows (
	segment INTEGER NOT NULL, 
	gram INTEGER NOT NULL, 
	blocks BLOB NOT NULL, 
	PRIMARY KEY (segment, gram)
);
CREATE TABLE label_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	position BIGINT NOT NULL, 
	id TEXT NOT NULL, 
	author TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	body TEXT NOT NULL, 
	name TEXT NOT NULL, 
	author_kind TEXT NOT NULL, 
	value TEXT, 
	number DOUBLE, 
	note TEXT, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE, 
	CONSTRAINT label_id_is_unique UNIQUE (id)
);
INSERT INTO "label_rows" VALUES(1,6,257,'066418dd7389c2427c502a7648ef1d85','reviewer','2027-01-02 16:36:57.593295+00:00','{"format_version":3,"id":"066418dd7389c2427c502a7648ef1d85","author":"reviewer","created_at":"2027-01-02T16:36:57.593295Z","episode_id":"066418dd7204b89d0d06f52ac67385b3","name":"reward","value":"0","note":"It bought the wrong one.","author_kind":"person"}','reward','person','0',0.0,'It bought the wrong one.');
INSERT INTO "label_rows" VALUES(1,6,518,'066418dd738a794ee37a4d7fc5092714','reviewer','2027-01-02 16:36:57.593468+00:00','{"format_version":3,"id":"066418dd738a794ee37a4d7fc5092714","author":"reviewer","created_at":"2027-01-02T16:36:57.593468Z","episode_id":"066418dd7204b89d0d06f52ac67385b3","name":"fault","value":"grader","note":"It bought the wrong one.","author_kind":"person"}','fault','person','grader',NULL,'It bought the wrong one.');
INSERT INTO "label_rows" VALUES(1,6,728,'066418dd73c0d38d0652b395de232d6d','reviewer','2027-01-02 16:36:57.607388+00:00','{"format_version":3,"id":"066418dd73c0d38d0652b395de232d6d","author":"reviewer","created_at":"2027-01-02T16:36:57.607388Z","episode_id":"066418dd7204b89d0d06f52ac67385b3","name":"fault","author_kind":"person"}','fault','person',NULL,NULL,NULL);
CREATE TABLE link_rows (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	relation TEXT NOT NULL, 
	target TEXT NOT NULL, 
	step BIGINT, 
	artifact TEXT, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE
);
INSERT INTO "link_rows" VALUES(4,0,'evaluates','5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c',2,'policy');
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
INSERT INTO "message_rows" VALUES(3,1,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(3,1,0,1,0,'assistant','Hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(4,1,0,0,NULL,'user','Say hello.',NULL,NULL);
INSERT INTO "message_rows" VALUES(4,1,0,1,0,'assistant','Hello.',NULL,NULL);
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
INSERT INTO "model_rows" VALUES(3,0,'m');
CREATE TABLE pack_rows (
	run INTEGER NOT NULL, 
	last INTEGER NOT NULL, 
	episodes TEXT NOT NULL, 
	suspects TEXT NOT NULL, 
	current BLOB, 
	superseded BLOB, 
	PRIMARY KEY (run, last), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE
);
CREATE TABLE packed_prompt_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	PRIMARY KEY (run, episode)
);
CREATE TABLE point_rows (
	run INTEGER NOT NULL, 
	step BIGINT NOT NULL, 
	series INTEGER NOT NULL, 
	position BIGINT NOT NULL, 
	value DOUBLE, 
	PRIMARY KEY (run, step, series, position)
)
 WITHOUT ROWID

;
INSERT INTO "point_rows" VALUES(3,1,1,156,0.5);
INSERT INTO "point_rows" VALUES(3,1,1,291,0.25);
INSERT INTO "point_rows" VALUES(3,1,2,156,NULL);
CREATE TABLE registry_info (
	id TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "registry_info" VALUES('8917b8d65f304293947af0d9a7bd836d');
CREATE TABLE reply_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	filtered INTEGER NOT NULL, 
	refused INTEGER NOT NULL, 
	empty INTEGER NOT NULL, 
	PRIMARY KEY (run, episode)
)
 WITHOUT ROWID

;
CREATE TABLE root_rows (
	id TEXT NOT NULL, 
	host TEXT NOT NULL, 
	path TEXT NOT NULL, 
	artifacts TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "root_rows" VALUES('4c8de0f2102c493e82927b969da3770a','host','/root-of-the-store',NULL);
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
	body TEXT NOT NULL, filled INTEGER DEFAULT '-1' NOT NULL, last_indexed INTEGER DEFAULT '0' NOT NULL, derived INTEGER DEFAULT '-1' NOT NULL, owned_by TEXT, reused_cost DOUBLE, 
	CONSTRAINT run_id_is_unique UNIQUE (id)
);
INSERT INTO "run_rows" VALUES(1,'20270102-163657-c0a90fc8289efdb8','agent','eval','completed','tree','openai/m',NULL,NULL,'web','4c8de0f2102c493e82927b969da3770a','agent__openai_m__20270102-163657-c0a90fc8289efdb8',NULL,NULL,'b-1',NULL,NULL,'2027-01-02 16:36:57.095156+00:00','2027-01-02 16:36:57.392000+00:00','2027-01-02 16:36:57.529880+00:00',5,0,4,3,3,5378,NULL,9,1,0.575,0.46,0.25,6,1,0,NULL,NULL,'{"cost": ["1", 1072], "episodes": ["5", 0], "input_tokens": ["9", 0], "output_tokens": ["1", 0], "reward": ["126666666666667", 1019], "reward_all": ["126666666666667", 1019], "scored": ["1", 2], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0], "truncation_known": ["1", 0], "with_cost": ["1", 0], "with_input_tokens": ["1", 0], "with_output_tokens": ["1", 0]}','{"format_version":3,"id":"20270102-163657-c0a90fc8289efdb8","experiment":"agent","models":["openai/m"],"model":"openai/m","provider":null,"environment":null,"env":{"id":"web","version":null,"api":null,"args":{"n":1},"split":null},"kind":"eval","status":"completed","error":null,"layout":"tree","root_id":"4c8de0f2102c493e82927b969da3770a","dir":"agent__openai_m__20270102-163657-c0a90fc8289efdb8","started_at":"2027-01-02T16:36:57.095156Z","finished_at":"2027-01-02T16:36:57.529880Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{"team":"rl"},"config":{"seed":null,"sampling":{"temperature":0.5}},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":{"experiment_id":"b-1","experiment_name":"agent","experiment_url":null,"project_id":null,"project_name":null,"project_url":null,"requested_name":null,"verified":false},"source":null,"owner":"root"}',-1,0,6,'root',NULL);
INSERT INTO "run_rows" VALUES(2,'20270102-163657-802c642436a37b53','mixed','eval','completed','packed',NULL,NULL,NULL,NULL,'4c8de0f2102c493e82927b969da3770a','mixed__20270102-163657-802c642436a37b53',NULL,NULL,NULL,NULL,NULL,'2027-01-02 16:36:57.639708+00:00','2027-01-02 16:36:57.641000+00:00','2027-01-02 16:36:57.659612+00:00',3,0,3,3,3,2619,NULL,NULL,NULL,0.5,0.5,NULL,3,1,0,NULL,NULL,'{"episodes": ["3", 0], "reward": ["3", 1073], "reward_all": ["3", 1073], "scored": ["3", 0], "traces_without_cost": ["3", 0], "traces_without_usage": ["3", 0]}','{"format_version":3,"id":"20270102-163657-802c642436a37b53","experiment":"mixed","models":["a","b"],"model":null,"provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"eval","status":"completed","error":null,"layout":"packed","root_id":"4c8de0f2102c493e82927b969da3770a","dir":"mixed__20270102-163657-802c642436a37b53","started_at":"2027-01-02T16:36:57.639708Z","finished_at":"2027-01-02T16:36:57.659612Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":null,"source":null,"owner":"root"}',-1,0,3,'root',NULL);
INSERT INTO "run_rows" VALUES(3,'20270102-163657-9251b08cf648e307','training','train','completed','tree','m',NULL,NULL,NULL,'4c8de0f2102c493e82927b969da3770a','training__m__20270102-163657-9251b08cf648e307',NULL,NULL,NULL,NULL,NULL,'2027-01-02 16:36:57.675340+00:00','2027-01-02 16:36:57.677000+00:00','2027-01-02 16:36:57.786020+00:00',1,0,1,1,1,973,NULL,NULL,NULL,1.0,1.0,NULL,1,1,0,NULL,NULL,'{"episodes": ["1", 0], "reward": ["1", 1074], "reward_all": ["1", 1074], "scored": ["1", 0], "traces_without_cost": ["1", 0], "traces_without_usage": ["1", 0]}','{"format_version":3,"id":"20270102-163657-9251b08cf648e307","experiment":"training","models":["m"],"model":"m","provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"train","status":"completed","error":null,"layout":"tree","root_id":"4c8de0f2102c493e82927b969da3770a","dir":"training__m__20270102-163657-9251b08cf648e307","started_at":"2027-01-02T16:36:57.675340Z","finished_at":"2027-01-02T16:36:57.786020Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":null,"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":null,"source":null,"owner":"root"}',-1,0,1,'root',NULL);
INSERT INTO "run_rows" VALUES(4,'20270102-163657-cc3205d3802330e0','eval','eval','completed','tree',NULL,NULL,NULL,NULL,'4c8de0f2102c493e82927b969da3770a','eval__20270102-163657-cc3205d3802330e0','20270102-163657-c0a90fc8289efdb8',NULL,NULL,NULL,NULL,'2027-01-02 16:36:57.809874+00:00','2027-01-02 16:36:57.811000+00:00','2027-01-02 16:36:57.821801+00:00',1,0,1,1,1,931,NULL,NULL,NULL,1.0,1.0,NULL,1,1,0,NULL,NULL,'{"episodes": ["1", 0], "reward": ["1", 1074], "reward_all": ["1", 1074], "scored": ["1", 0], "traces_without_cost": ["1", 0], "traces_without_usage": ["1", 0]}','{"format_version":3,"id":"20270102-163657-cc3205d3802330e0","experiment":"eval","models":[],"model":null,"provider":null,"environment":null,"env":{"id":null,"version":null,"api":null,"args":{},"split":null},"kind":"eval","status":"completed","error":null,"layout":"tree","root_id":"4c8de0f2102c493e82927b969da3770a","dir":"eval__20270102-163657-cc3205d3802330e0","started_at":"2027-01-02T16:36:57.809874Z","finished_at":"2027-01-02T16:36:57.821801Z","planned_episodes":null,"tasks_digest":null,"resolved":null,"parent_run_id":"20270102-163657-c0a90fc8289efdb8","evaluates":{"run_id":null,"artifact":"policy","sha256":"5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c","step":2},"tags":{},"config":{},"git_commit":null,"git_dirty":null,"versions":{"runreg":"0.3.0","python":"3.11.7"},"braintrust":null,"source":null,"owner":"root"}',-1,0,1,'root',NULL);
CREATE TABLE scalar_entry_rows (
	run INTEGER NOT NULL, 
	position BIGINT NOT NULL, 
	id TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE, 
	CONSTRAINT scalar_entry_id_is_unique UNIQUE (run, id)
);
INSERT INTO "scalar_entry_rows" VALUES(3,156,'066418dd75d4486545a0047c3eff2391','2027-01-02 16:36:57.743420+00:00','{"format_version":3,"id":"066418dd75d4486545a0047c3eff2391","logged_at":"2027-01-02T16:36:57.743420Z","step":1,"values":{"loss":0.5,"kl":{"$float":"NaN"}}}');
INSERT INTO "scalar_entry_rows" VALUES(3,291,'066418dd75d46aa1ab36ea22dc175937','2027-01-02 16:36:57.743465+00:00','{"format_version":3,"id":"066418dd75d46aa1ab36ea22dc175937","logged_at":"2027-01-02T16:36:57.743465Z","step":1,"values":{"loss":0.25}}');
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
INSERT INTO "score_rows" VALUES(3,1,0,0,'correct','reward',1.0,1.0);
INSERT INTO "score_rows" VALUES(4,1,0,0,'correct','reward',1.0,1.0);
CREATE TABLE series_rows (
	run INTEGER NOT NULL, 
	series INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (run, series), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE, 
	CONSTRAINT series_name_is_unique UNIQUE (run, name)
)
 WITHOUT ROWID

;
INSERT INTO "series_rows" VALUES(3,1,'loss');
INSERT INTO "series_rows" VALUES(3,2,'kl');
CREATE TABLE setting_rows (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	number DOUBLE, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES run_rows (run) ON DELETE CASCADE
);
INSERT INTO "setting_rows" VALUES(1,0,'sampling.temperature','0.5',0.5);
CREATE TABLE span_rows (
	root_id TEXT NOT NULL, 
	trace_id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	may_be_root RUNREG_BOOL NOT NULL, 
	body TEXT NOT NULL, owner TEXT, 
	PRIMARY KEY (root_id, trace_id, "key")
);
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
CREATE TABLE task_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	prompt TEXT, 
	answer TEXT, 
	PRIMARY KEY (run, episode)
);
CREATE TABLE token_rows (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	created_at TEXT NOT NULL, 
	revoked_at TEXT, 
	digest TEXT, 
	PRIMARY KEY (name)
);
INSERT INTO "token_rows" VALUES('ci','write','2027-01-02 16:36:57.835893+00:00','2027-01-02 16:36:57.839515+00:00',NULL);
CREATE TABLE tool_call_rows (
	run INTEGER NOT NULL, 
	episode INTEGER NOT NULL, 
	trace INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	message INTEGER NOT NULL, 
	call_id TEXT, 
	name TEXT, 
	arguments TEXT, 
	result TEXT, 
	result_message INTEGER, 
	is_error RUNREG_BOOL, 
	PRIMARY KEY (run, episode, trace, position)
);
INSERT INTO "tool_call_rows" VALUES(1,2,0,0,2,NULL,'f',NULL,NULL,NULL,NULL);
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
	error TEXT, reused_cost DOUBLE, 
	PRIMARY KEY (run, episode, trace), 
	CONSTRAINT trace_id_is_unique UNIQUE (id)
)
 WITHOUT ROWID

;
INSERT INTO "trace_rows" VALUES(1,2,0,'066418dd719a9884450d13e090808528','agent','openai/m','stop',NULL,1,0,1,9,1,0.1,0.25,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(1,3,0,'066418dd71b388559731c81472d6d147','agent','openai/m',NULL,NULL,1,NULL,1,NULL,NULL,0.2,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(1,4,0,'066418dd71b3f7a09497f767a5a24b08','judge','openai/m',NULL,NULL,0,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(1,5,0,'066418dd71d4ede0d31768242403a61f','agent','openai/m',NULL,NULL,1,NULL,1,NULL,NULL,1.0,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(2,1,0,'066418dd7478cd177ba64a5adc135a2e','agent','a',NULL,NULL,1,NULL,1,NULL,NULL,0.5,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(2,2,0,'066418dd747a5ef1e8f83232ee943e89','agent','a',NULL,NULL,1,NULL,1,NULL,NULL,0.5,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(2,3,0,'066418dd747a7dbe84c2c933de9e1ce9','agent','b',NULL,NULL,1,NULL,1,NULL,NULL,0.5,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(3,1,0,'066418dd7673eb264f2f88e1a7508785','agent','m',NULL,NULL,1,NULL,1,NULL,NULL,1.0,NULL,NULL,NULL,NULL);
INSERT INTO "trace_rows" VALUES(4,1,0,'066418dd76fc46623466af061537e833','agent',NULL,NULL,NULL,1,NULL,1,NULL,NULL,1.0,NULL,NULL,NULL,NULL);
CREATE TABLE version_rows (
	name TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	is_deleted RUNREG_BOOL NOT NULL, 
	kind TEXT, 
	uri TEXT, 
	run_id TEXT, 
	bytes BIGINT, 
	files BIGINT, 
	step BIGINT, 
	created_at TEXT NOT NULL, 
	metadata TEXT NOT NULL, 
	PRIMARY KEY (name, sha256), 
	CONSTRAINT version_number_is_unique UNIQUE (name, version)
);
INSERT INTO "version_rows" VALUES('data','fa312fb8bb808a74281acb42cc3c249fac4d0fb23466e34ef334adb2838e8c63',1,0,'dataset',NULL,NULL,3,1,NULL,'2027-01-02 16:36:57.712638+00:00','{}');
INSERT INTO "version_rows" VALUES('policy','5454a6511b073c952eb68e9627763422a4a72e86be8439cd41a77b672b10b28c',2,0,NULL,NULL,'20270102-163657-9251b08cf648e307',6,1,2,'2027-01-02 16:36:57.764127+00:00','{"n":1}');
INSERT INTO "version_rows" VALUES('policy','adae93e80ef0fe90981c2b59a2aace763bc5202ae7e76ff3c0bfc5bb8e27f37a',1,1,NULL,NULL,'20270102-163657-9251b08cf648e307',5,1,1,'2027-01-02 16:36:57.746649+00:00','{}');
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
CREATE VIEW scores as select e.id as episode_id, t.id as trace_id, x.name, x.kind, x.value, x.weight
        from score_rows x join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null left join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace;
CREATE VIEW messages as select t.id as trace_id, x.position, x.parent, x.role, x.content, x.reasoning, x.tool_calls
        from message_rows x join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null;
CREATE VIEW tags as select r.id as run_id, x.name, x.value from tag_rows x join run_rows r on r.run = x.run;
CREATE VIEW artifacts as select e.id as episode_id, x.name, x.sha256, x.bytes, x.media_type from artifact_rows x join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null;
CREATE INDEX labels_by_episode ON label_rows (run, episode, name, created_at);
CREATE INDEX runs_to_index ON run_rows (run) WHERE last_indexed < last_episode;
CREATE VIEW fields as select e.id as episode_id, r.id as run_id, x.name, x.value, x.number
        from field_rows x join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null join run_rows r on r.run = x.run;
CREATE VIEW settings as select r.id as run_id, x.name, x.value, x.number from setting_rows x join run_rows r on r.run = x.run;
CREATE VIEW tasks as select f.run_id, f.task_id, e.task_hash,
        coalesce(x.prompt, (
            select m.content from message_rows m
            where m.run = f.run and m.episode = f.episode and m.trace = 0 and m.role = 'user'
            order by m.position limit 1
        )) as prompt, x.answer, f.env_id
        from (
            select r.id as run_id, r.run, e.env_id, e.task_id,
                coalesce(min(case when e.task_hash is not null then e.episode end), min(e.episode)) as episode
            from episode_rows e join run_rows r on r.run = e.run where e.superseded_by is null
            group by r.id, r.run, e.env_id, e.task_id
        ) f
        join episode_rows e on e.run = f.run and e.episode = f.episode
        left join task_rows x on x.run = f.run and x.episode = f.episode;
CREATE VIEW tool_calls as select r.id as run_id, e.id as episode_id, t.id as trace_id, x.position, x.message, x.call_id,
        x.name, x.arguments, coalesce(x.result, m.content) as result, x.is_error
        from tool_call_rows x join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null join run_rows r on r.run = x.run
        left join message_rows m
            on m.run = x.run and m.episode = x.episode and m.trace = x.trace and m.position = x.result_message;
CREATE VIEW labels as select e.id as episode_id, r.id as run_id, x.name, x.value, x.number, x.note, x.author, x.author_kind,
    x.created_at, x.id from label_rows x join episode_rows e on e.run = x.run and e.episode = x.episode join run_rows r on r.run = x.run where x.value is not null and e.superseded_by is null and not exists (
            select 1 from label_rows n where n.run = x.run and n.episode = x.episode and n.name = x.name
                and (n.created_at, n.id) > (x.created_at, x.id)
        );
CREATE VIEW label_history as select e.id as episode_id, r.id as run_id, x.name, x.value, x.number, x.note, x.author, x.author_kind,
    x.created_at, x.id from label_rows x join episode_rows e on e.run = x.run and e.episode = x.episode join run_rows r on r.run = x.run;
CREATE VIEW exclusions as select env_id, task_id, reason, author, created_at from (
            select *, row_number() over (partition by env_id, task_id order by created_at desc, id desc) as recency
            from exclusion_rows
        ) x where recency = 1 and not withdrawn;
CREATE VIEW open_episodes as select x.episode_id as id, r.id as run_id, max(x.task_id) as task_id,
        min(x.created_at) as started_at, max(x.created_at) as updated_at, sum(x.messages) as messages
        from event_rows x join run_rows r on r.run = x.run group by r.id, x.episode_id;
CREATE VIEW archived_runs as select id as run_id from run_rows where run in (select run from pack_rows);
CREATE INDEX runs_to_derive ON run_rows (run) WHERE derived < last_episode;
CREATE INDEX blocks_by_run ON block_rows (run);
CREATE INDEX runs_by_owner on run_rows (substr(owned_by, 1, 200), started_at, id);
CREATE VIEW runs as select id, experiment, model, provider, env_id, kind,
        case when status = 'running' and heartbeat_at < datetime('now', '-60 seconds') then 'crashed' else status end as status,
        dir, started_at, finished_at, episodes, errors, mean_reward, mean_reward_all, input_tokens, output_tokens,
        cost, parent_run_id, braintrust_id, braintrust_url, scored, planned_episodes, traces_without_usage,
        traces_without_cost, environment, layout, git_commit, git_dirty, error, reused_cost,
        owned_by as owner from run_rows;
CREATE VIEW traces as select x.id, e.id as episode_id, r.id as run_id, e.env_id, e.task_id, x.agent, x.model, x.trainable,
        x.reward, x.finish_reason, x.is_truncated, x.turns, x.input_tokens, x.output_tokens, x.cost,
        x.trace as position, x.stop_condition, x.seconds, x.error, x.reused_cost
        from trace_rows x join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null join run_rows r on r.run = e.run;
CREATE INDEX links_by_target ON link_rows (target);
CREATE INDEX artifact_entries_by_version ON artifact_entry_rows (name, action, sha256);
CREATE INDEX artifact_entries_by_label ON artifact_entry_rows (name, action, label, created_at);
CREATE INDEX artifact_entries_by_run ON artifact_entry_rows (run_id);
CREATE VIEW scalar_history as select r.id as run_id, s.name, p.step, p.value, e.created_at as logged_at
    from run_rows r cross join point_rows p cross join series_rows s
    left join scalar_entry_rows e on e.run = p.run and e.position = p.position
    where p.run = r.run and s.run = p.run and s.series = p.series;
CREATE VIEW scalars as select r.id as run_id, s.name, p.step, p.value, e.created_at as logged_at
    from run_rows r cross join point_rows p cross join series_rows s
    left join scalar_entry_rows e on e.run = p.run and e.position = p.position
    where p.run = r.run and s.run = p.run and s.series = p.series and not exists (select 1 from point_rows n
        where n.run = p.run and n.series = p.series and n.step = p.step and n.position > p.position);
CREATE VIEW artifact_versions as select name, version, kind, sha256, bytes, run_id, step, uri, created_at
        from version_rows where not is_deleted;
CREATE VIEW artifact_aliases as select a.name, a.label as alias, v.version
        from artifact_entry_rows a join version_rows v on v.name = a.name and v.sha256 = a.sha256
        where a.action = 'alias' and not v.is_deleted and not exists (select 1 from artifact_entry_rows n
            where n.name = a.name and n.action = 'alias' and n.label = a.label
            and (n.created_at, n.id) > (a.created_at, a.id));
CREATE VIEW links as select r.id as run_id, x.relation, x.target, x.step, x.artifact
        from link_rows x join run_rows r on r.run = x.run
        union all select r.id, x.label, x.sha256, x.step, x.name
        from artifact_entry_rows x join run_rows r on r.id = x.run_id where x.action = 'link';
CREATE INDEX amended_episodes ON episode_rows (run, revision) WHERE revision > 1;
CREATE VIEW episodes as select e.id, r.id as run_id, e.env_id, e.task_id, e.task_hash, e.model, e.rollout, e.group_id, e.status,
    e.error, e.reward, e.started_at, e.finished_at, e.dir, e.seconds, e.revision, e.step, r.experiment, (select case when count(t.input_tokens) = 1 then max(t.input_tokens)
        when sum(cast(t.input_tokens as double precision)) < 9007199254740992 then cast(sum(cast(t.input_tokens as double precision)) as bigint) end from trace_rows t where t.run = e.run and t.episode = e.episode) as input_tokens, (select case when count(t.output_tokens) = 1 then max(t.output_tokens)
        when sum(cast(t.output_tokens as double precision)) < 9007199254740992 then cast(sum(cast(t.output_tokens as double precision)) as bigint) end from trace_rows t where t.run = e.run and t.episode = e.episode) as output_tokens,
    (select sum(t.cost) from trace_rows t where t.run = e.run and t.episode = e.episode) as cost from episode_rows e join run_rows r on r.run = e.run where e.superseded_by is null;
CREATE VIEW episode_history as select e.id, r.id as run_id, e.env_id, e.task_id, e.task_hash, e.model, e.rollout, e.group_id, e.status,
    e.error, e.reward, e.started_at, e.finished_at, e.dir, e.seconds, e.revision, e.superseded_by, e.step, r.experiment, (select case when count(t.input_tokens) = 1 then max(t.input_tokens)
        when sum(cast(t.input_tokens as double precision)) < 9007199254740992 then cast(sum(cast(t.input_tokens as double precision)) as bigint) end from trace_rows t where t.run = e.run and t.episode = e.episode) as input_tokens, (select case when count(t.output_tokens) = 1 then max(t.output_tokens)
        when sum(cast(t.output_tokens as double precision)) < 9007199254740992 then cast(sum(cast(t.output_tokens as double precision)) as bigint) end from trace_rows t where t.run = e.run and t.episode = e.episode) as output_tokens,
    (select sum(t.cost) from trace_rows t where t.run = e.run and t.episode = e.episode) as cost from episode_rows e join run_rows r on r.run = e.run;
CREATE INDEX calls_by_request ON call_rows (request_key, run, episode) WHERE request_key is not null;
CREATE VIEW calls as select t.id as trace_id, x.position, x.model, x.finish_reason, x.input_tokens, x.output_tokens,
    x.seconds, x.error, x.cost, x.reused_cost, x.reused_from
    from call_rows x join trace_rows t on t.run = x.run and t.episode = x.episode and t.trace = x.trace
    join episode_rows e on e.run = x.run and e.episode = x.episode and e.superseded_by is null;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('run_rows',4);
COMMIT;
