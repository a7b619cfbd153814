BEGIN TRANSACTION;
CREATE TABLE ebbtide_journal (
	id INTEGER NOT NULL, 
	identity TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "ebbtide_journal" VALUES(1,'d3c64717665c2179a08e6846bf3f7752');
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
INSERT INTO "ebbtide_journal_erasures" VALUES('edea05d7f4d1','acme','u3',NULL,'2026-12-30 04:22:06.068096','2026-12-30 04:22:06.068096',0,1439965367,0,'["chats", "context", ["erased"], "2020-01-01T00:00:00+00:00"]');
INSERT INTO "ebbtide_journal_erasures" VALUES('0b7f6f92fa03','acme','u4',NULL,'2026-12-30 04:22:07.915742','2026-12-30 04:22:07.915742',0,506335515,0,'["chats", "context", ["to erase"], "2020-01-01T00:00:00+00:00"]');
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
INSERT INTO "ebbtide_journal_holds" VALUES('852a004b88dcdc66de8cbcdfb8d9f443',1,'acme','','held','2026-12-30 04:21:59.378787',NULL,0);
INSERT INTO "ebbtide_journal_holds" VALUES('8e30b027968604c6fd608a90d5f37033',2,'acme','u4','','2026-12-30 04:22:01.044747',NULL,0);
COMMIT;
