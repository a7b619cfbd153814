BEGIN TRANSACTION;
CREATE TABLE ebbtide_journal (
	id INTEGER NOT NULL, 
	identity TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "ebbtide_journal" VALUES(1,'f7c58f973344dc6d6a84204cb9faf403');
CREATE TABLE ebbtide_journal_erasures (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	owner TEXT, 
	context TEXT, 
	requested_at DATETIME NOT NULL, 
	covers_until DATETIME NOT NULL, 
	revision INTEGER NOT NULL, 
	mark INTEGER NOT NULL, 
	cancelled BOOLEAN NOT NULL, 
	covered TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "ebbtide_journal_erasures" VALUES('90a1441397b6','acme','u3',NULL,'2026-12-30 04:21:22.332387','2026-12-30 04:21:22.332387',0,1020011040,0,'["chats", "context", ["erased"], "2020-01-01T00:00:00+00:00"]');
INSERT INTO "ebbtide_journal_erasures" VALUES('a9740342fef5','acme','u4',NULL,'2026-12-30 04:21:24.209642','2026-12-30 04:21:24.209642',0,2092828580,0,'["chats", "context", ["to erase"], "2020-01-01T00:00:00+00:00"]');
CREATE TABLE ebbtide_journal_holds (
	"key" TEXT NOT NULL, 
	id INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	context TEXT NOT NULL, 
	since DATETIME NOT NULL, 
	until DATETIME, 
	released BOOLEAN NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "ebbtide_journal_holds" VALUES('0e86423ead7b9b82b88d29ea881fe0d3',1,'acme','','held','2026-12-30 04:21:18.023453',NULL,0);
INSERT INTO "ebbtide_journal_holds" VALUES('8aec1674569c753feed383ed084040ae',2,'acme','u4','','2026-12-30 04:21:19.311056',NULL,0);
COMMIT;
