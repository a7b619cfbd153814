import json

from ebbtide_store import Swept

from .base import SECRET, Fixture, naive


class A2aSdk(Fixture):
    kind = "a2a-sdk"
    has_owner = has_tasks = True
    size = Swept(contexts=1, tasks=1, messages=2)
    links = {
        "tasks": "id",
        "push_notification_configs": "task_id",
        "task_versions": "task_id",
        "task_events": "task_id",
    }
    indexes = ("CREATE INDEX tasks_context_id_idx ON tasks (context_id)",)

    def ddl(self):
        blob = self.pick("bytea", "BLOB")
        return [
            """CREATE TABLE tasks (
                id varchar(36) PRIMARY KEY, context_id varchar(36) NOT NULL, kind varchar(16) NOT NULL,
                owner varchar(255), last_updated timestamp, status json NOT NULL, artifacts json,
                history json, protocol_version varchar(16), metadata json)""",
            "CREATE INDEX ix_tasks_id ON tasks (id)",
            "CREATE INDEX idx_tasks_owner_last_updated ON tasks (owner, last_updated)",
            f"""CREATE TABLE push_notification_configs (
                task_id varchar(36), config_id varchar(255), config_data {blob} NOT NULL, owner varchar(255),
                protocol_version varchar(16), PRIMARY KEY (task_id, config_id))""",
            "CREATE INDEX ix_push_notification_configs_owner ON push_notification_configs (owner)",
            """CREATE TABLE task_versions (
                task_id varchar(36) PRIMARY KEY, owner varchar(255), version bigint NOT NULL)""",
            f"""CREATE TABLE task_events (
                seq {self.pick("bigserial", "INTEGER")} PRIMARY KEY, task_id varchar(36) NOT NULL,
                owner varchar(255), task_version bigint NOT NULL, event_data {blob} NOT NULL)""",
            "CREATE INDEX ix_task_events_task_id ON task_events (task_id)",
        ]

    def rows(self, c):
        status = {"state": f"TASK_STATE_{c.state.upper()}", "timestamp": c.at.isoformat()}
        task = {
            "id": c.task,
            "context_id": c.id,
            "kind": "task",
            "owner": c.owner,
            "last_updated": naive(c.at),
            "status": json.dumps(status),
            "history": json.dumps([{"parts": [{"text": SECRET}]}] * c.messages),
            "protocol_version": "1.0",
        }
        its = {"task_id": c.task, "owner": c.owner}
        yield "tasks", task
        yield "push_notification_configs", its | {"config_id": "p", "config_data": SECRET.encode()}
        yield "task_versions", its | {"version": 1}
        yield "task_events", its | {"task_version": 1, "event_data": SECRET.encode()}
