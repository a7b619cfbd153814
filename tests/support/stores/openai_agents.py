import json
from functools import cached_property
from zoneinfo import ZoneInfo

from ebbtide_store import Swept

from .base import SECRET, Fixture, naive


class OpenAiAgents(Fixture):
    kind = "openai-agents"
    size = Swept(contexts=1, messages=2)
    links = {"agent_sessions": "session_id", "agent_messages": "session_id"}

    def ddl(self):
        time = f"timestamp {self.pick('NOT NULL', '')} DEFAULT CURRENT_TIMESTAMP"
        return [
            f"""CREATE TABLE agent_sessions (
                session_id varchar PRIMARY KEY, created_at {time}, updated_at {time})""",
            f"""CREATE TABLE agent_messages (
                id {self.pick("serial", "INTEGER")} PRIMARY KEY,
                session_id varchar NOT NULL REFERENCES agent_sessions (session_id) ON DELETE CASCADE,
                message_data text NOT NULL, created_at {time})""",
            "CREATE INDEX idx_agent_messages_session_id ON agent_messages (session_id, id)",
        ]

    @cached_property
    def zone(self):
        """The database's clock writes these times, in its own zone."""
        return ZoneInfo(self.query("SHOW timezone")[0][0] if self.postgres else "UTC")

    @cached_property
    def options(self):
        return {"timezone": self.zone.key} if self.postgres else {}

    def time(self, at):
        return naive(at, self.zone, self.pick("microseconds", "seconds"))

    def rows(self, c):
        both = {"session_id": c.id, "created_at": self.time(c.at)}
        yield "agent_sessions", both | {"updated_at": self.time(c.at)}
        for _ in range(c.messages):
            yield "agent_messages", both | {"message_data": json.dumps({"content": SECRET})}
