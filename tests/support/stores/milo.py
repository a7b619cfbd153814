import json

from ebbtide_store import Swept

from .base import SECRET, Fixture

_TIME = "timestamptz NOT NULL DEFAULT now()"
_KEY = "project_name context_id"


class Milo(Fixture):
    kind = "milo"
    has_tenant = has_tasks = has_janitor = True
    on_sqlite = False
    size = Swept(contexts=1, tasks=1, messages=2)
    links = {"conversations": _KEY, "messages": _KEY, "a2a_tasks": "task_id"}
    indexes = ("CREATE INDEX a2a_tasks_context_id_idx ON a2a_tasks (project_name, context_id)",)

    def ddl(self):
        return [
            f"""CREATE TABLE conversations (
                project_name text, context_id text, created_at {_TIME}, last_active_at {_TIME},
                turn_count bigint NOT NULL DEFAULT 0, name text, archived_at timestamptz,
                compactions bigint NOT NULL DEFAULT 0, PRIMARY KEY (project_name, context_id))""",
            "CREATE INDEX ON conversations (project_name, last_active_at DESC)",
            "CREATE INDEX ON conversations (project_name, last_active_at DESC) WHERE archived_at IS NOT NULL",
            f"""CREATE TABLE messages (
                project_name text, context_id text, seq bigint,
                role text NOT NULL CHECK (role IN ('user', 'assistant')), content text NOT NULL,
                created_at {_TIME}, PRIMARY KEY (project_name, context_id, seq),
                FOREIGN KEY (project_name, context_id) REFERENCES conversations ON DELETE CASCADE)""",
            f"""CREATE TABLE a2a_tasks (
                task_id text PRIMARY KEY, project_name text NOT NULL DEFAULT '',
                context_id text NOT NULL DEFAULT '', state text NOT NULL DEFAULT '',
                version bigint NOT NULL, task jsonb NOT NULL, updated_at {_TIME})""",
            "CREATE INDEX ON a2a_tasks (project_name, updated_at DESC, task_id DESC)",
            f"""CREATE TABLE project_memory (
                project_name text, key text, value text NOT NULL, updated_at {_TIME}, created_at {_TIME},
                PRIMARY KEY (project_name, key))""",
        ]

    def task(self, id, context, at, state="completed", tenant="acme"):
        row = {"task_id": id, "project_name": tenant, "context_id": context, "version": 1, "updated_at": at}
        return "a2a_tasks", row | {"state": f"TASK_STATE_{state.upper()}", "task": json.dumps(SECRET)}

    def rows(self, c):
        key = {"project_name": c.tenant, "context_id": c.id, "created_at": c.at}
        yield "conversations", key | {"last_active_at": c.at, "turn_count": c.messages // 2}
        for n in range(c.messages):
            yield "messages", key | {"seq": n + 1, "role": ("user", "assistant")[n % 2], "content": SECRET}
        yield self.task(c.task, c.id, c.at, c.state, c.tenant)
