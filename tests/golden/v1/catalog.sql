BEGIN TRANSACTION;
CREATE TABLE channels (name TEXT PRIMARY KEY, tenant TEXT NOT NULL,
           live BIGINT NOT NULL, next BIGINT NOT NULL);
INSERT INTO "channels" VALUES('chat','admin',1,0);
CREATE TABLE cluster (id BIGINT PRIMARY KEY, secret TEXT NOT NULL, decisions BIGINT NOT NULL);
INSERT INTO "cluster" VALUES(1,'golden-node-secret',6);
CREATE TABLE followers (channel TEXT NOT NULL, tenant TEXT NOT NULL, id TEXT NOT NULL,
           ready BIGINT NOT NULL, serving BIGINT NOT NULL, problem TEXT NOT NULL,
           seen_ms BIGINT NOT NULL, PRIMARY KEY (channel, tenant, id));
CREATE TABLE intents (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, kind TEXT NOT NULL,
           spec TEXT NOT NULL, brief TEXT NOT NULL,
           summary TEXT NOT NULL, state TEXT NOT NULL, problem TEXT NOT NULL DEFAULT '',
           stamp TEXT NOT NULL DEFAULT '', created_ms BIGINT NOT NULL, expires_ms BIGINT NOT NULL,
           ended_ms BIGINT NOT NULL DEFAULT 0, step BIGINT NOT NULL DEFAULT 0,
           pace DOUBLE PRECISION NOT NULL DEFAULT 0, revision BIGINT NOT NULL DEFAULT 0,
           sealed BIGINT NOT NULL, bytes BIGINT NOT NULL, file_count BIGINT NOT NULL,
           files TEXT NOT NULL, changed_ms BIGINT NOT NULL, content TEXT NOT NULL);
INSERT INTO "intents" VALUES('d3a1ee977e94','admin','files','{"copies":1,"kind":"files","place":"s3://corpus/web","priority":"normal","ttl":3600.0,"zones":["a"]}','{"copies":1,"kind":"files","place":"s3://corpus/web","priority":"normal","ttl":3600.0,"zones":["a"]}','s3://corpus/web','ready','','e5974f78b56492b0-1798563995585-0',1798563995585,9223372036854775807,0,0,0.0,0,1,5,2,'2 187ef4436122d1cc2f40dc2b92f0eba0 s3://corpus/web/a
3 a256e6b336afdc38c564789c399b516c s3://corpus/web/b/c
',1798563995585,'dd166471cbbbd85b386c90950f414432');
CREATE TABLE nodes (id TEXT PRIMARY KEY, member TEXT NOT NULL, draining BIGINT NOT NULL,
           seen_ms BIGINT NOT NULL, stats TEXT NOT NULL, traffic TEXT NOT NULL);
CREATE TABLE progress (intent TEXT NOT NULL, node TEXT NOT NULL, stamp TEXT NOT NULL,
           outcome BIGINT NOT NULL, problem TEXT NOT NULL, done_bytes BIGINT NOT NULL,
           moved_bytes BIGINT NOT NULL, read_bytes BIGINT NOT NULL,
           byte_hours DOUBLE PRECISION NOT NULL, PRIMARY KEY (intent, node));
INSERT INTO "progress" VALUES('d3a1ee977e94','d4c0cf1c628d','e5974f78b56492b0-1798563995585-0',1,'',5,5,0,1.6016666666666666489e-06);
CREATE TABLE raised (place TEXT PRIMARY KEY, version TEXT NOT NULL,
           original BIGINT NOT NULL, applied BIGINT NOT NULL);
CREATE TABLE releases (channel TEXT NOT NULL, number BIGINT NOT NULL, place TEXT NOT NULL,
           intent TEXT NOT NULL, state TEXT NOT NULL, problem TEXT NOT NULL DEFAULT '',
           files TEXT NOT NULL, spec TEXT NOT NULL, patience_ms BIGINT NOT NULL,
           created_ms BIGINT NOT NULL, first_ready_ms BIGINT NOT NULL DEFAULT 0,
           live_ms BIGINT NOT NULL DEFAULT 0, request TEXT NOT NULL, back_to BIGINT NOT NULL,
           rejected BIGINT NOT NULL DEFAULT 0, PRIMARY KEY (channel, number));
INSERT INTO "releases" VALUES('chat',1,'s3://corpus/web','d3a1ee977e94','live','','[{"crc32c":3802278198,"name":"a","place":"s3://corpus/web/a","size":2,"version":"187ef4436122d1cc2f40dc2b92f0eba0"},{"crc32c":910875488,"name":"b/c","place":"s3://corpus/web/b/c","size":3,"version":"a256e6b336afdc38c564789c399b516c"}]','{"copies":1,"kind":"files","place":"s3://corpus/web","priority":"normal","ttl":3600.0,"zones":["a"]}',300000,1798563995585,0,1798563995793,'ca11a19415839d4d6d5ddcd1552d87da',0,0);
CREATE TABLE rules (prefix TEXT PRIMARY KEY, zone TEXT NOT NULL);
INSERT INTO "rules" VALUES('s3://corpus/closed','a');
CREATE TABLE schema_versions (part TEXT PRIMARY KEY, version BIGINT NOT NULL);
INSERT INTO "schema_versions" VALUES('cluster',1);
CREATE TABLE tenants (name TEXT PRIMARY KEY, access_key TEXT NOT NULL UNIQUE,
           secret_key TEXT NOT NULL, settings TEXT NOT NULL);
INSERT INTO "tenants" VALUES('admin','golden','golden-secret','{"admin":true,"bandwidth":null,"cache":null,"copies":4096,"intents":4096,"priority":"urgent","read":[],"share":1.0,"write":[]}');
INSERT INTO "tenants" VALUES('vision','vision','vision-secret','{"admin":false,"bandwidth":null,"cache":1073741824,"copies":64,"intents":256,"priority":"normal","read":["s3://corpus/web"],"share":1.0,"write":[]}');
CREATE INDEX intents_by_end ON intents (ended_ms);
COMMIT;
