import json

from ebbtide_store import Swept

from .base import SECRET, Fixture, naive

_STATES = "submitted working input-required completed canceled failed rejected auth-required unknown"
_INDEXED = (
    "tasks (context_id)",
    "tasks (created_at)",
    "tasks (status_state)",
    "task_history (task_id)",
    "task_history (timestamp)",
    "task_history (context_id, id)",
    "push_notification_configs (task_id)",
    "context_digests (context_id, covers_through_seq DESC)",
)
# A trigger dates each update of these, so old times have to be inserted.
_TOUCHED = ("tasks", "contexts", "push_notification_configs")


class A2aRs(Fixture):
    kind = "a2a-rs"
    has_owner = has_tasks = has_user_state = True
    size = Swept(contexts=1, tasks=1, messages=2, digests=1, state_keys=1)
    links = {
        "contexts": "id",
        "tasks": "id",
        "task_history": "task_id",
        "push_notification_configs": "task_id",
        "context_digests": "context_id",
        "context_state": "scope scope_key",
    }

    def ddl(self):
        time = "TIMESTAMP WITH TIME ZONE NOT NULL DEFAULT CURRENT_TIMESTAMP"
        serial = self.pick("bigserial PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")
        number, document = self.pick(("bigint", "text"), ("INTEGER", "JSONB"))
        state = f"status_state text NOT NULL CHECK (status_state IN {tuple(_STATES.split())})"
        of_task = "task_id text NOT NULL REFERENCES tasks (id) ON DELETE CASCADE"
        return [
            f"CREATE TABLE contexts (id text PRIMARY KEY, owner text, created_at {time}, updated_at {time})",
            f"""CREATE TABLE tasks (
                id text PRIMARY KEY, context_id text NOT NULL, {state}, status_message text,
                created_at {time}, updated_at {time}, metadata {document}, artifacts {document},
                version {number} NOT NULL DEFAULT 1)""",
            f"""CREATE TABLE task_history (
                id {serial}, {of_task}, timestamp {time}, {state}, message {document}, context_id text)""",
            f"""CREATE TABLE push_notification_configs (
                id text PRIMARY KEY, {of_task}, url text NOT NULL, token text, authentication {document},
                created_at {time}, updated_at {time})""",
            f"""CREATE TABLE context_digests (
                id {serial}, context_id text NOT NULL REFERENCES contexts (id) ON DELETE CASCADE,
                covers_through_seq {number} NOT NULL, summary text NOT NULL,
                replaced_messages {number} NOT NULL DEFAULT 0, model text NOT NULL DEFAULT '',
                created_at {time})""",
            f"""CREATE TABLE context_state (
                scope text NOT NULL, scope_key text NOT NULL, name text NOT NULL, value text NOT NULL,
                updated_at {time}, PRIMARY KEY (scope, scope_key, name))""",
            *(f"CREATE INDEX idx_a2a_rs_{n} ON {columns}" for n, columns in enumerate(_INDEXED)),
            *self._triggers(),
        ]

    def _triggers(self):
        if self.postgres:
            yield """CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
                AS 'BEGIN NEW.updated_at = now(); RETURN NEW; END'"""
        for table in _TOUCHED:
            yield f"CREATE TRIGGER touch_{table} " + self.pick(
                f"BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION touch()",
                f"""AFTER UPDATE ON {table}
                    BEGIN UPDATE {table} SET updated_at = CURRENT_TIMESTAMP WHERE id = NEW.id; END""",
            )

    def time(self, at):
        return self.pick(at, naive(at, precision="seconds"))

    def state(self, scope, key, at, name="topic"):
        row = {"scope": scope, "scope_key": key, "name": name, "value": SECRET}
        return "context_state", row | {"updated_at": self.time(at)}

    def rows(self, c):
        at, inside = self.time(c.at), {"context_id": c.id, "status_state": c.state.replace("_", "-")}
        times = {"created_at": at, "updated_at": at}
        yield "contexts", {"id": c.id, "owner": c.owner} | times
        yield "tasks", {"id": c.task} | inside | times
        # The last is a bare change of state.
        for message in [*[json.dumps({"text": SECRET})] * c.messages, None]:
            yield "task_history", {"task_id": c.task, "timestamp": at, "message": message} | inside
        yield "push_notification_configs", {"id": c.task, "task_id": c.task, "url": SECRET} | times
        digest = {"context_id": c.id, "covers_through_seq": 1, "summary": SECRET, "created_at": at}
        yield "context_digests", digest
        yield self.state("context", c.id, c.at)

    def add_user_state(self, owner, at, tenant="default"):
        assert tenant == self.tenant
        self.insert(self.state("user", owner, at))

    def user_states(self):
        return {owner for (owner,) in self.query("SELECT scope_key FROM context_state WHERE scope = 'user'")}
