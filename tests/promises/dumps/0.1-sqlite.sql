BEGIN TRANSACTION;
CREATE TABLE chats (id text PRIMARY KEY, org text, usr text, at timestamp, began timestamp);
INSERT INTO "chats" VALUES('to erase','acme','u4','2020-01-01 00:00:00',NULL);
CREATE TABLE ebbtide_audit (
	at DATETIME NOT NULL, 
	batch BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	tenant TEXT, 
	layout TEXT, 
	owner TEXT, 
	context TEXT, 
	task TEXT, 
	reason TEXT, 
	actor TEXT, 
	run TEXT, 
	contexts INTEGER, 
	tasks INTEGER, 
	messages INTEGER, 
	digests INTEGER, 
	state_keys INTEGER, 
	PRIMARY KEY (at, batch, position)
);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:19:55.977101',1841770901483415345,0,'hold','acme',NULL,NULL,'held',NULL,'hold 1: lawsuit','operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:19:57.625996',1841770903172890223,0,'hold','acme',NULL,'u4',NULL,NULL,'hold 2: audit','operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:19:58.988423',1841770904565655514,0,'pause','paused',NULL,NULL,NULL,NULL,NULL,'operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:20:00.542913',1841770906155977301,1,'sweep','acme','native','u1','gone',NULL,'keep_contexts = 30d','operator','6d5261f691a9',1,1,1,0,0);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:20:00.588176',1841770906202319660,0,'sweep','acme','chats','u3','erased',NULL,'keep_contexts = 30d','operator','6d5261f691a9',1,0,1,0,0);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:20:00.588176',1841770906202319660,1,'sweep','acme','chats','u2','swept',NULL,'keep_contexts = 30d','operator','6d5261f691a9',1,0,1,0,0);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:20:02.496240',1841770908156167665,0,'publish',NULL,NULL,NULL,NULL,NULL,'policy 3f0c6cfa19ea10c6','worker:operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:20:06.184308',1841770911932747789,0,'approve','approved',NULL,NULL,NULL,NULL,'keep_contexts cut from 36000d to 8d, newly expiring 100%','operator',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE ebbtide_batches (
	id BIGINT NOT NULL, 
	at DATETIME NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE ebbtide_context_state (
	tenant TEXT NOT NULL, 
	context_id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (tenant, context_id, name), 
	FOREIGN KEY(tenant, context_id) REFERENCES ebbtide_contexts (tenant, id) ON DELETE RESTRICT
);
CREATE TABLE ebbtide_contexts (
	tenant TEXT NOT NULL, 
	id TEXT NOT NULL, 
	owner TEXT, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, id)
);
INSERT INTO "ebbtide_contexts" VALUES('acme','held','u1','2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_contexts" VALUES('acme','bad','u1','2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_contexts" VALUES('kept','live','u1','2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_contexts" VALUES('paused','waits','u1','2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_contexts" VALUES('cut','braked','u1','2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_contexts" VALUES('approved','allowed','u1','2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
CREATE TABLE ebbtide_digests (
	tenant TEXT NOT NULL, 
	context_id TEXT NOT NULL, 
	through_seq BIGINT NOT NULL, 
	data TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, context_id, through_seq), 
	FOREIGN KEY(tenant, context_id) REFERENCES ebbtide_contexts (tenant, id) ON DELETE RESTRICT
);
CREATE TABLE ebbtide_failures (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	layout TEXT NOT NULL, 
	unit TEXT NOT NULL, 
	"key" JSON NOT NULL, 
	context TEXT, 
	owner TEXT, 
	error TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	failed_at DATETIME NOT NULL, 
	retry_at DATETIME, 
	lease TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "ebbtide_failures" VALUES('d4929f4aa6d5d0171b7f985928f3687d','acme','native','context','["acme", "bad"]','bad','u1','SQLITE_CONSTRAINT_TRIGGER',2,'2026-12-30 04:20:04.629814','2026-12-30 04:21:09.519879',NULL);
CREATE TABLE ebbtide_holds (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	tenant TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	context TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	since DATETIME NOT NULL, 
	until DATETIME
);
INSERT INTO "ebbtide_holds" VALUES(1,'acme','','held','lawsuit','operator','2026-12-30 04:19:55.977101',NULL);
INSERT INTO "ebbtide_holds" VALUES(2,'acme','u4','','audit','operator','2026-12-30 04:19:57.625996',NULL);
CREATE TABLE ebbtide_messages (
	tenant TEXT NOT NULL, 
	context_id TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	data TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, context_id, seq), 
	FOREIGN KEY(tenant, context_id) REFERENCES ebbtide_contexts (tenant, id) ON DELETE RESTRICT
);
INSERT INTO "ebbtide_messages" VALUES('acme','held',1,'"hello"','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_messages" VALUES('acme','bad',1,'"hello"','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_messages" VALUES('kept','live',1,'"hello"','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_messages" VALUES('paused','waits',1,'"hello"','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_messages" VALUES('cut','braked',1,'"hello"','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_messages" VALUES('approved','allowed',1,'"hello"','2020-01-01 00:00:00.000000');
CREATE TABLE ebbtide_pauses (
	tenant TEXT NOT NULL, 
	reason TEXT, 
	actor TEXT NOT NULL, 
	since DATETIME NOT NULL, 
	PRIMARY KEY (tenant)
);
INSERT INTO "ebbtide_pauses" VALUES('paused',NULL,'operator','2026-12-30 04:19:58.988423');
CREATE TABLE ebbtide_push_configs (
	tenant TEXT NOT NULL, 
	task_id TEXT NOT NULL, 
	id TEXT NOT NULL, 
	owner TEXT DEFAULT '' NOT NULL, 
	data TEXT NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, task_id, id, owner)
);
CREATE TABLE ebbtide_schedules (
	tenant TEXT NOT NULL, 
	operation TEXT NOT NULL, 
	schedule TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	due_at DATETIME NOT NULL, 
	lease TEXT, 
	leased_until DATETIME, 
	started_at DATETIME, 
	progress JSON, 
	last_run_at DATETIME, 
	last_success_at DATETIME, 
	success_due_at DATETIME NOT NULL, 
	last_error TEXT, 
	PRIMARY KEY (tenant, operation)
);
INSERT INTO "ebbtide_schedules" VALUES('acme','janitor','every 5m','2026-12-30 04:20:00.605678','2026-12-30 04:20:00.605678',NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-30 04:25:00.605678',NULL);
INSERT INTO "ebbtide_schedules" VALUES('approved','janitor','every 5m','2026-12-30 04:20:00.605678','2026-12-30 04:20:00.605678',NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-30 04:25:00.605678',NULL);
INSERT INTO "ebbtide_schedules" VALUES('cut','janitor','every 5m','2026-12-30 04:20:00.605678','2026-12-30 04:20:00.605678',NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-30 04:25:00.605678',NULL);
INSERT INTO "ebbtide_schedules" VALUES('kept','janitor','every 5m','2026-12-30 04:20:00.605678','2026-12-30 04:20:00.605678',NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-30 04:25:00.605678',NULL);
INSERT INTO "ebbtide_schedules" VALUES('acme','sweep','0 3 * * * UTC','2026-12-30 04:20:00.605678','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:20:04.674531',NULL,'2027-01-01 03:00:00.000000','1 could not be deleted');
INSERT INTO "ebbtide_schedules" VALUES('approved','sweep','0 3 * * * UTC','2026-12-30 04:20:00.605678','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:20:04.674531','2026-12-30 04:20:04.674531','2027-01-01 03:00:00.000000',NULL);
INSERT INTO "ebbtide_schedules" VALUES('cut','sweep','0 3 * * * UTC','2026-12-30 04:20:00.605678','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:20:04.674531','2026-12-30 04:20:00.611723','2027-01-01 03:00:00.000000','braked: keep_contexts cut from 36000d to 7d, newly expiring 100%');
INSERT INTO "ebbtide_schedules" VALUES('kept','sweep','0 3 * * * UTC','2026-12-30 04:20:00.605678','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:20:04.674531','2026-12-30 04:20:04.674531','2027-01-01 03:00:00.000000',NULL);
INSERT INTO "ebbtide_schedules" VALUES('paused','janitor','every 5m','2026-12-30 04:20:02.535651','2026-12-30 04:20:02.535651',NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-30 04:25:02.535651',NULL);
INSERT INTO "ebbtide_schedules" VALUES('paused','sweep','0 3 * * * UTC','2026-12-30 04:20:02.535651','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,'2027-01-01 03:00:00.000000',NULL);
CREATE TABLE ebbtide_shared (
	name TEXT NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "ebbtide_shared" VALUES('layouts','{"native": {"applied": {"kind": "native", "tables": {}, "table_lock": false}}, "chats": {"applied": {"kind": "custom", "tables": {}, "table_lock": false, "table": "chats", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [{"table": "lines", "key": ["chat"], "counts": "messages"}], "timezone": "UTC"}}}');
INSERT INTO "ebbtide_shared" VALUES('policy','{"edition": "d6d73b446ec5e1dc", "digest": "3f0c6cfa19ea10c6"}');
INSERT INTO "ebbtide_shared" VALUES('policy_text','{"edition": "d6d73b446ec5e1dc", "text": "\n[defaults]\nkeep_contexts = \"30d\"\n\n[tenants.kept]\nkeep_contexts = \"36000d\"\n[tenants.cut]\nkeep_contexts = \"7d\"\n[tenants.approved]\nkeep_contexts = \"36000d\"\n[layouts.native]\n[layouts.chats]\nkind = \"custom\"\nkey = \"id\"\ntenant = \"org\"\nowner = \"usr\"\ntimezone = \"UTC\"\ntable = \"chats\"\ntime = \"at\"\nchildren = [{ table = \"lines\", key = \"chat\" }]\n\n", "name": "ebbtide.toml"}');
CREATE TABLE ebbtide_task_counts (
	tenant TEXT NOT NULL, 
	at_most BIGINT NOT NULL, 
	PRIMARY KEY (tenant)
);
INSERT INTO "ebbtide_task_counts" VALUES('acme',3);
INSERT INTO "ebbtide_task_counts" VALUES('kept',1);
INSERT INTO "ebbtide_task_counts" VALUES('paused',1);
INSERT INTO "ebbtide_task_counts" VALUES('cut',1);
INSERT INTO "ebbtide_task_counts" VALUES('approved',1);
CREATE TABLE ebbtide_tasks (
	tenant TEXT NOT NULL, 
	id TEXT NOT NULL, 
	context_id TEXT NOT NULL, 
	owner TEXT, 
	state TEXT NOT NULL, 
	data TEXT NOT NULL, 
	version BIGINT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, id), 
	FOREIGN KEY(tenant, context_id) REFERENCES ebbtide_contexts (tenant, id) ON DELETE RESTRICT
);
INSERT INTO "ebbtide_tasks" VALUES('acme','held','held','u1','completed','[1]',1,'2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_tasks" VALUES('acme','bad','bad','u1','completed','[1]',1,'2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_tasks" VALUES('kept','live','live','u1','completed','[1]',1,'2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_tasks" VALUES('paused','waits','waits','u1','completed','[1]',1,'2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_tasks" VALUES('cut','braked','braked','u1','completed','[1]',1,'2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
INSERT INTO "ebbtide_tasks" VALUES('approved','allowed','allowed','u1','completed','[1]',1,'2020-01-01 00:00:00.000000','2020-01-01 00:00:00.000000');
CREATE TABLE ebbtide_user_state (
	tenant TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	name TEXT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (tenant, owner, name), 
	FOREIGN KEY(tenant, owner) REFERENCES ebbtide_users (tenant, owner) ON DELETE RESTRICT
);
CREATE TABLE ebbtide_users (
	tenant TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, owner)
);
CREATE TABLE ebbtide_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT ebbtide_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "ebbtide_version" VALUES('0003');
CREATE TABLE ebbtide_windows (
	tenant TEXT NOT NULL, 
	name TEXT NOT NULL, 
	applied DOUBLE, 
	approved DOUBLE, 
	waiting DOUBLE, 
	waiting_share DOUBLE, 
	PRIMARY KEY (tenant, name)
);
INSERT INTO "ebbtide_windows" VALUES('acme','keep_contexts',2592000.0,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('acme','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('acme','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('approved','keep_contexts',3110400000.0,691200.0,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('approved','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('approved','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('cut','keep_contexts',3110400000.0,NULL,604800.0,1.0);
INSERT INTO "ebbtide_windows" VALUES('cut','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('cut','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('kept','keep_contexts',3110400000.0,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('kept','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('kept','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('paused','keep_contexts',2592000.0,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('paused','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('paused','keep_finished_tasks',NULL,NULL,NULL,NULL);
CREATE TABLE lines (id integer PRIMARY KEY, chat text, body text, file text);
INSERT INTO "lines" VALUES(2,'to erase','said in to erase: é','to erase.png');
CREATE TABLE notes (id text PRIMARY KEY, org text, usr text, at timestamp);
INSERT INTO "notes" VALUES('note','noted','u9','2020-01-01 00:00:00');
CREATE INDEX ebbtide_contexts_owner ON ebbtide_contexts (tenant, owner);
CREATE INDEX ebbtide_push_configs_task ON ebbtide_push_configs (task_id);
CREATE INDEX ebbtide_users_idle ON ebbtide_users (tenant, updated_at);
CREATE INDEX ebbtide_tasks_activity ON ebbtide_tasks (tenant, updated_at, id);
CREATE INDEX ebbtide_tasks_context ON ebbtide_tasks (tenant, context_id, updated_at, id);
CREATE INDEX ebbtide_tasks_owner ON ebbtide_tasks (tenant, owner, updated_at, id);
CREATE INDEX ebbtide_tasks_state ON ebbtide_tasks (tenant, state, updated_at, id);
CREATE INDEX ebbtide_audit_context ON ebbtide_audit (context);
CREATE INDEX ebbtide_failures_due ON ebbtide_failures (retry_at);
CREATE INDEX ebbtide_holds_scope ON ebbtide_holds (tenant, context, owner);
CREATE INDEX ebbtide_schedules_due ON ebbtide_schedules (due_at);
CREATE INDEX ebbtide_schedules_lease ON ebbtide_schedules (lease);
CREATE INDEX ebbtide_contexts_age ON ebbtide_contexts (tenant, updated_at, id);
CREATE TRIGGER refuse BEFORE DELETE ON ebbtide_contexts FOR EACH ROW WHEN (OLD.id LIKE 'bad') BEGIN SELECT RAISE(ABORT, 'the-patient-said'); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('ebbtide_holds',2);
COMMIT;
