BEGIN TRANSACTION;
CREATE TABLE chats (id text PRIMARY KEY, org text, usr text, at timestamp, began timestamp);
INSERT INTO "chats" VALUES('to erase','acme','u4','2020-01-01 00:00:00',NULL);
CREATE TABLE ebbtide_added_windows (
	tenant TEXT NOT NULL, 
	name TEXT NOT NULL, 
	applied DOUBLE, 
	approved DOUBLE, 
	waiting DOUBLE, 
	waiting_share DOUBLE, 
	PRIMARY KEY (tenant, name)
);
INSERT INTO "ebbtide_added_windows" VALUES('acme','keep_history',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_added_windows" VALUES('approved','keep_history',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_added_windows" VALUES('cut','keep_history',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_added_windows" VALUES('kept','keep_history',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_added_windows" VALUES('paused','keep_history',NULL,NULL,NULL,NULL);
CREATE TABLE ebbtide_additions_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT ebbtide_additions_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "ebbtide_additions_version" VALUES('0007');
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
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:21:59.378787',1841771027846141916,0,'hold','acme',NULL,NULL,'held',NULL,'hold 1: lawsuit','operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:01.044747',1841771029554890338,0,'hold','acme',NULL,'u4',NULL,NULL,'hold 2: audit','operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:03.258601',1841771031818781540,0,'pause','paused',NULL,NULL,NULL,NULL,NULL,'operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:06.218580',1841771034847842173,0,'erase','acme','chats','u3','erased',NULL,'erasure request','operator','edea05d7f4d1',1,0,1,0,0);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:06.457711',1841771035093799539,0,'erasure','acme',NULL,'u3',NULL,NULL,'complete: erasure request','operator','edea05d7f4d1',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:08.206470',1841771036884360069,0,'erasure','acme',NULL,'u4',NULL,NULL,'partial: erasure request','operator','0b7f6f92fa03',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:09.949147',1841771038667944583,1,'sweep','acme','native','u1','gone',NULL,'keep_contexts = 30d','operator','380f96eb04ca',1,1,1,0,0);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:10.215009',1841771038940186388,0,'sweep','acme','chats','u2','swept',NULL,'keep_contexts = 30d','operator','380f96eb04ca',1,0,1,0,0);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 00:00:00.000000',-71212136161365912,0,'ran','cut',NULL,NULL,NULL,NULL,'sweep finished: keep_contexts = 36000d','operator','380f96eb04ca',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 00:00:00.000000',-69366495940415909,0,'ran','kept',NULL,NULL,NULL,NULL,'sweep finished: keep_contexts = 36000d','operator','380f96eb04ca',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 00:00:00.000000',-19876038833632065,0,'ran','acme',NULL,NULL,NULL,NULL,'sweep did not finish: keep_contexts = 30d','operator','380f96eb04ca',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 00:00:00.000000',-10085361714559463,0,'ran','approved',NULL,NULL,NULL,NULL,'sweep finished: keep_contexts = 36000d','operator','380f96eb04ca',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:12.640278',1841771041423657149,0,'publish',NULL,NULL,NULL,NULL,NULL,'policy ece56322e4ba7ba6: defaults.keep_contexts from forever to 30d; defaults.keep_deleted from unset to 36000d; tenants.kept.keep_contexts from unset to 36000d; tenants.cut.keep_contexts from unset to 7d; tenants.approved.keep_contexts from unset to 36000d; webhook.url set; layouts.chats.kind from unset to "custom"; layouts.chats.table_lock from unset to false; layouts.chats.table from unset to "chats"; layouts.chats.key from unset to ["id"]; layouts.chats.time.1.column from unset to "at"; layouts.chats.time.1.ignore_z from unset to false; layouts.chats.time.1.optional from unset to false; layouts.chats.tenant from unset to "org"; layouts.chats.owner from unset to "usr"; layouts.chats.children.1.table from unset to "lines"; layouts.chats.children.1.key from unset to ["chat"]; layouts.chats.children.1.counts from unset to "messages"; layouts.chats.children.1.optional from unset to false; layouts.chats.children.1.every_suffix from unset to false; layouts.chats.children.1.announce from unset to ["file"]; layouts.chats.timezone from unset to "UTC"','worker:operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 00:00:00.000000',-9619109883302231,0,'ran','cut',NULL,NULL,NULL,NULL,'sweep did not finish: keep_contexts = 36000d','operator','c3e22a81001e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:22.947104',1841771051977843958,0,'approve','approved',NULL,NULL,NULL,NULL,'keep_contexts cut from 36000d to 8d, newly expiring 100%','operator',NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_audit" VALUES('2026-12-30 04:22:24.612094',1841771053682800171,0,'approve',NULL,'notes',NULL,NULL,NULL,'[layouts.notes] is new, and expires 100% of a tenant''s data','operator',NULL,NULL,NULL,NULL,NULL,NULL);
CREATE TABLE ebbtide_batches (
	id BIGINT NOT NULL, 
	at DATETIME NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE ebbtide_choices (
	tenant TEXT NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	source TEXT NOT NULL, 
	applies_at DATETIME, 
	allowed DOUBLE, 
	among INTEGER, 
	PRIMARY KEY (tenant, name)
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
CREATE TABLE ebbtide_erasure_units (
	erasure TEXT NOT NULL, 
	id TEXT NOT NULL, 
	unit TEXT NOT NULL, 
	done BOOLEAN NOT NULL, 
	PRIMARY KEY (erasure, id)
);
INSERT INTO "ebbtide_erasure_units" VALUES('edea05d7f4d1','cf4fd1c59d552b66372925a58c1cdecb','["chats", "context", ["erased"], "2020-01-01T00:00:00+00:00"]',1);
INSERT INTO "ebbtide_erasure_units" VALUES('0b7f6f92fa03','de0075dc2cb03fc560f19eee6de9b400','["chats", "context", ["to erase"], "2020-01-01T00:00:00+00:00"]',0);
CREATE TABLE ebbtide_erasures (
	id TEXT NOT NULL, 
	scope TEXT, 
	tenant TEXT NOT NULL, 
	owner TEXT, 
	context TEXT, 
	reason TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	requested_at DATETIME NOT NULL, 
	covers_until DATETIME NOT NULL, 
	state TEXT NOT NULL, 
	closed_at DATETIME, 
	revision INTEGER NOT NULL, 
	mark INTEGER NOT NULL, 
	listed_by JSON NOT NULL, 
	not_searched JSON NOT NULL, 
	failures INTEGER NOT NULL, 
	holds JSON NOT NULL, 
	due_at DATETIME NOT NULL, 
	lease TEXT, 
	receipt JSON, 
	PRIMARY KEY (id)
);
INSERT INTO "ebbtide_erasures" VALUES('edea05d7f4d1',NULL,'acme','u3',NULL,'erasure request','operator','2026-12-30 04:22:06.068096','2026-12-30 04:22:06.068096','complete','2026-12-30 04:22:06.457711',0,1439965367,'{"native": "{\"kind\":\"native\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null}", "chats": "{\"kind\":\"custom\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null,\"table\":\"chats\",\"key\":[\"id\"],\"time\":\"at\",\"tenant\":\"org\",\"owner\":\"usr\",\"children\":[{\"table\":\"lines\",\"key\":[\"chat\"],\"parent\":null,\"time\":null,\"counts\":\"messages\",\"path\":null,\"announce\":[\"file\"],\"shared_by\":null}],\"timezone\":\"UTC\",\"time_unit\":null,\"context\":null,\"counts\":null,\"announce\":null,\"shared_by\":null,\"copies\":null}"}','{}',0,'[]','2026-12-30 04:22:36.278576',NULL,'{"dry_run": false, "now": "2026-12-30T04:22:06.130685Z", "run": "edea05d7f4d1", "swept": {"contexts": 1, "tasks": 0, "messages": 1, "digests": 0, "state_keys": 0}, "skipped": {"locked": 0, "written_since": 0, "held": 0}, "blocked": {"unfinished": 0, "undated": 0}, "failed": [], "failed_total": 0, "tenants": {"acme": {"contexts": 1, "tasks": 0, "messages": 1, "digests": 0, "state_keys": 0}}, "braked": [], "paused": [], "stopped": {}, "error": null, "tenant": "acme", "owner": "u3", "context": null, "complete": true, "not_searched": {}, "warnings": [], "remaining": {"contexts": 0, "tasks": 0, "messages": 0, "digests": 0, "state_keys": 0}, "kept": [], "state": "complete", "searched": {"native": ["ebbtide_context_state", "ebbtide_contexts", "ebbtide_digests", "ebbtide_messages", "ebbtide_push_configs", "ebbtide_tasks", "ebbtide_user_state", "ebbtide_users"], "chats": ["chats", "lines"]}, "undelivered_events": 1}');
INSERT INTO "ebbtide_erasures" VALUES('0b7f6f92fa03','a5be81a0fbce1b5478a4b1fdacf39f6e','acme','u4',NULL,'erasure request','operator','2026-12-30 04:22:07.915742','2026-12-30 04:22:07.915742','pending',NULL,0,506335515,'{"native": "{\"kind\":\"native\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null}", "chats": "{\"kind\":\"custom\",\"schema_name\":null,\"tables\":{},\"tenant_from\":null,\"table_lock\":false,\"lookup\":null,\"table\":\"chats\",\"key\":[\"id\"],\"time\":\"at\",\"tenant\":\"org\",\"owner\":\"usr\",\"children\":[{\"table\":\"lines\",\"key\":[\"chat\"],\"parent\":null,\"time\":null,\"counts\":\"messages\",\"path\":null,\"announce\":[\"file\"],\"shared_by\":null}],\"timezone\":\"UTC\",\"time_unit\":null,\"context\":null,\"counts\":null,\"announce\":null,\"shared_by\":null,\"copies\":null}"}','{}',0,'[2]','2026-12-30 05:22:08.206470',NULL,'{"dry_run": false, "now": "2026-12-30T04:22:07.989844Z", "run": "0b7f6f92fa03", "swept": {"contexts": 0, "tasks": 0, "messages": 0, "digests": 0, "state_keys": 0}, "skipped": {"locked": 0, "written_since": 0, "held": 1}, "blocked": {"unfinished": 0, "undated": 0}, "failed": [], "failed_total": 0, "tenants": {}, "braked": [], "paused": [], "stopped": {}, "error": null, "tenant": "acme", "owner": "u4", "context": null, "complete": false, "not_searched": {}, "warnings": [], "remaining": {"contexts": 1, "tasks": 0, "messages": 1, "digests": 0, "state_keys": 0}, "kept": [{"layout": "chats", "kind": "context", "name": "to erase", "owner": "u4", "reason": "held", "holds": [2]}], "state": "pending", "searched": {"native": ["ebbtide_context_state", "ebbtide_contexts", "ebbtide_digests", "ebbtide_messages", "ebbtide_push_configs", "ebbtide_tasks", "ebbtide_user_state", "ebbtide_users"], "chats": ["chats", "lines"]}}');
CREATE TABLE ebbtide_event_values (
	batch BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	part INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	source TEXT NOT NULL, 
	announced TEXT NOT NULL, 
	shared TEXT, 
	PRIMARY KEY (batch, position, part, number)
);
INSERT INTO "ebbtide_event_values" VALUES(1841771034847842173,0,0,1,'lines','{"file":"erased.png"}',NULL);
INSERT INTO "ebbtide_event_values" VALUES(1841771038940186388,0,0,1,'lines','{"file":"swept.png"}',NULL);
CREATE TABLE ebbtide_events (
	batch BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	layout TEXT NOT NULL, 
	owner TEXT, 
	context TEXT, 
	"key" TEXT NOT NULL, 
	any_tenant BOOLEAN NOT NULL, 
	any_owner BOOLEAN NOT NULL, 
	final_at DATETIME, 
	due_at DATETIME, 
	piece INTEGER NOT NULL, 
	attempts INTEGER NOT NULL, 
	error TEXT, 
	PRIMARY KEY (batch, position)
);
INSERT INTO "ebbtide_events" VALUES(1841771034847842173,0,'erase','acme','chats','u3','erased','{"0":"erased"}',0,0,'2026-12-30 04:22:06.218580','2026-12-30 04:22:16.089952',0,1,'the receiver cannot be reached (All connection attempts failed): check [webhook] url');
INSERT INTO "ebbtide_events" VALUES(1841771038667944583,1,'sweep','acme','native','u1','gone','{"0":"acme","1":"gone"}',0,0,NULL,NULL,0,0,NULL);
INSERT INTO "ebbtide_events" VALUES(1841771038940186388,0,'sweep','acme','chats','u2','swept','{"0":"swept"}',0,0,NULL,NULL,0,0,NULL);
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
INSERT INTO "ebbtide_failures" VALUES('d4929f4aa6d5d0171b7f985928f3687d','acme','native','context','["acme", "bad"]','bad','u1','SQLITE_CONSTRAINT_TRIGGER: a trigger or an ON DELETE RESTRICT key of the application''s refuses',2,'2026-12-30 04:22:21.138633','2026-12-30 04:23:31.779379',NULL);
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
INSERT INTO "ebbtide_holds" VALUES(1,'acme','','held','lawsuit','operator','2026-12-30 04:21:59.378787',NULL);
INSERT INTO "ebbtide_holds" VALUES(2,'acme','u4','','audit','operator','2026-12-30 04:22:01.044747',NULL);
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
INSERT INTO "ebbtide_pauses" VALUES('paused',NULL,'operator','2026-12-30 04:22:03.258601');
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
INSERT INTO "ebbtide_schedules" VALUES('acme','janitor','every 5m','2026-12-30 04:22:10.343037','2026-12-30 04:27:15.114818',NULL,NULL,NULL,NULL,'2026-12-30 04:22:15.114853','2026-12-30 04:22:15.114853','2026-12-30 04:32:15.114818',NULL);
INSERT INTO "ebbtide_schedules" VALUES('approved','janitor','every 5m','2026-12-30 04:22:10.343037','2026-12-30 04:27:15.114818',NULL,NULL,NULL,NULL,'2026-12-30 04:22:15.114853','2026-12-30 04:22:15.114853','2026-12-30 04:32:15.114818',NULL);
INSERT INTO "ebbtide_schedules" VALUES('cut','janitor','every 5m','2026-12-30 04:22:10.343037','2026-12-30 04:27:15.114818',NULL,NULL,NULL,NULL,'2026-12-30 04:22:15.114853','2026-12-30 04:22:15.114853','2026-12-30 04:32:15.114818',NULL);
INSERT INTO "ebbtide_schedules" VALUES('kept','janitor','every 5m','2026-12-30 04:22:10.343037','2026-12-30 04:27:15.114818',NULL,NULL,NULL,NULL,'2026-12-30 04:22:15.114853','2026-12-30 04:22:15.114853','2026-12-30 04:32:15.114818',NULL);
INSERT INTO "ebbtide_schedules" VALUES('acme','sweep','0 3 * * * UTC','2026-12-30 04:22:10.346959','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:22:21.165005',NULL,'2027-01-01 03:00:00.000000','1 could not be deleted');
INSERT INTO "ebbtide_schedules" VALUES('approved','sweep','0 3 * * * UTC','2026-12-30 04:22:10.346959','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:22:21.165005','2026-12-30 04:22:21.165005','2027-01-01 03:00:00.000000',NULL);
INSERT INTO "ebbtide_schedules" VALUES('cut','sweep','0 3 * * * UTC','2026-12-30 04:22:10.346959','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:22:21.165005','2026-12-30 04:22:10.354849','2027-01-01 03:00:00.000000','braked: keep_contexts cut from 36000d to 7d, newly expiring 100%');
INSERT INTO "ebbtide_schedules" VALUES('kept','sweep','0 3 * * * UTC','2026-12-30 04:22:10.346959','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,'2026-12-30 04:22:21.165005','2026-12-30 04:22:21.165005','2027-01-01 03:00:00.000000',NULL);
INSERT INTO "ebbtide_schedules" VALUES('paused','janitor','every 5m','2026-12-30 04:22:12.682812','2026-12-30 04:22:12.677159',NULL,NULL,NULL,NULL,NULL,NULL,'2026-12-30 04:27:12.677159',NULL);
INSERT INTO "ebbtide_schedules" VALUES('paused','sweep','0 3 * * * UTC','2026-12-30 04:22:12.690087','2026-12-31 03:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,'2027-01-01 03:00:00.000000',NULL);
CREATE TABLE ebbtide_shared (
	name TEXT NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "ebbtide_shared" VALUES('identity','"d3c64717665c2179a08e6846bf3f7752"');
INSERT INTO "ebbtide_shared" VALUES('swept_layouts','{"entries": [{"name": "native", "applied": {"section": {"kind": "native", "tables": {}, "table_lock": false}, "claimed": false, "windows": null}, "approved": null, "waiting": null, "waiting_share": null, "in_policy": true, "inherited": false}, {"name": "chats", "applied": {"section": {"kind": "custom", "tables": {}, "table_lock": false, "table": "chats", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [{"table": "lines", "key": ["chat"], "counts": "messages", "announce": ["file"]}], "timezone": "UTC"}, "claimed": false, "windows": null}, "approved": null, "waiting": null, "waiting_share": null, "in_policy": true, "inherited": false}, {"name": "notes", "applied": null, "approved": {"section": {"kind": "custom", "tables": {}, "table_lock": false, "table": "notes", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [], "timezone": "UTC"}, "claimed": false, "windows": "cd2b8e5d3134162b"}, "waiting": null, "waiting_share": null, "in_policy": true, "inherited": false}], "webhook": "http://127.0.0.1:9/", "copy": {"native": {"applied": {"kind": "native", "tables": {}, "table_lock": false}}, "chats": {"applied": {"kind": "custom", "tables": {}, "table_lock": false, "table": "chats", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [{"table": "lines", "key": ["chat"], "counts": "messages"}], "timezone": "UTC"}}}}');
INSERT INTO "ebbtide_shared" VALUES('layouts','{"native": {"applied": {"kind": "native", "tables": {}, "table_lock": false}}, "chats": {"applied": {"kind": "custom", "tables": {}, "table_lock": false, "table": "chats", "key": ["id"], "time": "at", "tenant": "org", "owner": "usr", "children": [{"table": "lines", "key": ["chat"], "counts": "messages"}], "timezone": "UTC"}}}');
INSERT INTO "ebbtide_shared" VALUES('brake','{}');
INSERT INTO "ebbtide_shared" VALUES('policy','{"edition": "e5d374ef873ed45b80cf3212a2e92a65", "digest": "ece56322e4ba7ba6", "by_workers": true}');
INSERT INTO "ebbtide_shared" VALUES('policy_text','{"edition": "e5d374ef873ed45b80cf3212a2e92a65", "text": "\n[defaults]\nkeep_contexts = \"30d\"\nkeep_deleted = \"36000d\"\n[webhook]\nurl = \"http://127.0.0.1:9/\"\n[tenants.kept]\nkeep_contexts = \"36000d\"\n[tenants.cut]\nkeep_contexts = \"7d\"\n[tenants.approved]\nkeep_contexts = \"36000d\"\n[layouts.native]\n[layouts.chats]\nkind = \"custom\"\nkey = \"id\"\ntenant = \"org\"\nowner = \"usr\"\ntimezone = \"UTC\"\ntable = \"chats\"\ntime = \"at\"\nchildren = [{ table = \"lines\", key = \"chat\", announce = [\"file\"] }]\n\n", "name": "ebbtide.toml"}');
CREATE TABLE ebbtide_small_cuts (
	tenant TEXT NOT NULL, 
	name TEXT NOT NULL, 
	layout TEXT NOT NULL, 
	shorter DOUBLE NOT NULL, 
	longer DOUBLE, 
	units BIGINT NOT NULL, 
	at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, name, layout, shorter)
);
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
CREATE TABLE ebbtide_trash (
	batch BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	until DATETIME NOT NULL, 
	last_write DATETIME NOT NULL, 
	action TEXT NOT NULL, 
	run TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	layout TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	owner TEXT, 
	context TEXT, 
	task TEXT, 
	"key" BLOB NOT NULL, 
	other_ids TEXT, 
	has_owner BOOLEAN NOT NULL, 
	owner_unknown BOOLEAN NOT NULL, 
	unlabelled BOOLEAN NOT NULL, 
	claimed BOOLEAN NOT NULL, 
	contexts INTEGER, 
	tasks INTEGER, 
	messages INTEGER, 
	digests INTEGER, 
	state_keys INTEGER, 
	PRIMARY KEY (batch, position)
);
INSERT INTO "ebbtide_trash" VALUES(1841771038667944583,1,'2026-12-30 04:22:09.949147','2125-07-24 04:22:09.949147','2020-01-01 00:00:00.000000','sweep','380f96eb04ca','acme','native','context','u1','gone',NULL,X'5B5B227461636D65222C2274676F6E65225D5D',NULL,1,0,0,0,1,1,1,0,0);
INSERT INTO "ebbtide_trash" VALUES(1841771038940186388,0,'2026-12-30 04:22:10.215009','2125-07-24 04:22:10.215009','2020-01-01 00:00:00.000000','sweep','380f96eb04ca','acme','chats','context','u2','swept',NULL,X'5B5B22747377657074225D5D',NULL,1,0,0,0,1,0,1,0,0);
CREATE TABLE ebbtide_trash_pieces (
	batch BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	part INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	row_count INTEGER NOT NULL, 
	source TEXT NOT NULL, 
	cells BLOB NOT NULL, 
	PRIMARY KEY (batch, position, part, number)
);
INSERT INTO "ebbtide_trash_pieces" VALUES(1841771038667944583,1,4,0,1,'{"table":"ebbtide_tasks","columns":[["tenant","TEXT"],["id","TEXT"],["context_id","TEXT"],["owner","TEXT"],["state","TEXT"],["data","TEXT"],["version","BIGINT"],["created_at","DATETIME"],["updated_at","DATETIME"]]}',X'5B5B227461636D65222C2274676F6E65222C2274676F6E65222C22747531222C2274636F6D706C65746564222C22745B315D222C312C2274323032302D30312D30312030303A30303A30302E303030303030222C2274323032302D30312D30312030303A30303A30302E303030303030225D5D');
INSERT INTO "ebbtide_trash_pieces" VALUES(1841771038667944583,1,3,0,1,'{"table":"ebbtide_messages","columns":[["tenant","TEXT"],["context_id","TEXT"],["seq","BIGINT"],["data","TEXT"],["created_at","DATETIME"]]}',X'5B5B227461636D65222C2274676F6E65222C312C22745C2268656C6C6F5C22222C2274323032302D30312D30312030303A30303A30302E303030303030225D5D');
INSERT INTO "ebbtide_trash_pieces" VALUES(1841771038667944583,1,0,0,1,'{"table":"ebbtide_contexts","columns":[["tenant","TEXT"],["id","TEXT"],["owner","TEXT"],["created_at","DATETIME"],["updated_at","DATETIME"]]}',X'5B5B227461636D65222C2274676F6E65222C22747531222C2274323032302D30312D30312030303A30303A30302E303030303030222C2274323032302D30312D30312030303A30303A30302E303030303030225D5D');
INSERT INTO "ebbtide_trash_pieces" VALUES(1841771038940186388,0,1,0,1,'{"table":"lines","columns":[["id","INTEGER"],["chat","TEXT"],["body","TEXT"],["file","TEXT"]]}',X'5B5B302C22747377657074222C22747361696420696E2073776570743A20C3A9222C227473776570742E706E67225D5D');
INSERT INTO "ebbtide_trash_pieces" VALUES(1841771038940186388,0,0,0,1,'{"table":"chats","columns":[["id","TEXT"],["org","TEXT"],["usr","TEXT"],["at","timestamp"],["began","timestamp"]]}',X'5B5B22747377657074222C227461636D65222C22747532222C2274323032302D30312D30312030303A30303A3030222C6E756C6C5D5D');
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
INSERT INTO "ebbtide_windows" VALUES('acme','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('acme','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('approved','keep_contexts',3110400000.0,691200.0,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('approved','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('approved','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('cut','keep_contexts',3110400000.0,NULL,604800.0,1.0);
INSERT INTO "ebbtide_windows" VALUES('cut','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('cut','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('kept','keep_contexts',3110400000.0,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('kept','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('kept','keep_user_state',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('paused','keep_contexts',2592000.0,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('paused','keep_finished_tasks',NULL,NULL,NULL,NULL);
INSERT INTO "ebbtide_windows" VALUES('paused','keep_user_state',NULL,NULL,NULL,NULL);
CREATE TABLE ebbtide_workers (
	id TEXT NOT NULL, 
	actor TEXT NOT NULL, 
	seen_at DATETIME NOT NULL, 
	valid BOOLEAN NOT NULL, 
	edition TEXT NOT NULL, 
	name TEXT, 
	text TEXT NOT NULL, 
	PRIMARY KEY (id)
);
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
CREATE INDEX ebbtide_trash_until ON ebbtide_trash (until, batch, position);
CREATE INDEX ebbtide_trash_context ON ebbtide_trash (context);
CREATE UNIQUE INDEX ebbtide_erasures_scope ON ebbtide_erasures (scope);
CREATE INDEX ebbtide_erasures_state ON ebbtide_erasures (state, mark);
CREATE INDEX ebbtide_events_due ON ebbtide_events (due_at);
CREATE INDEX ebbtide_events_context ON ebbtide_events (context);
CREATE INDEX ebbtide_event_values_shared ON ebbtide_event_values (shared);
CREATE TRIGGER refuse BEFORE DELETE ON ebbtide_contexts FOR EACH ROW WHEN (OLD.id LIKE 'bad') BEGIN SELECT RAISE(ABORT, 'the-patient-said'); END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('ebbtide_holds',2);
COMMIT;
