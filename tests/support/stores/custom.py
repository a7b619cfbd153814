from ebbtide_store import Swept

from .base import SECRET, Fixture


class Custom(Fixture):
    """A home-made schema of three levels. Its foreign keys do not cascade. An id is in one tenant only."""

    kind = "custom"
    has_tenant = has_owner = True
    size = Swept(contexts=1, messages=2)
    links = {"chats": "id", "chat_turns": "chat_id", "chat_files": "turn_id"}
    indexes = (
        "CREATE INDEX chat_turns_chat ON chat_turns (chat_id)",
        "CREATE INDEX chat_files_turn ON chat_files (turn_id)",
    )
    options = {
        "table": "chats",
        "key": "id",
        "time": "updated_at",
        "tenant": "org",
        "owner": "user_id",
        "children": [
            {"table": "chat_turns", "key": "chat_id", "time": "sent_at"},
            {"table": "chat_files", "key": "turn_id", "parent": "chat_turns", "counts": "nothing"},
        ],
    }

    def ddl(self):
        return [
            "CREATE TABLE chats (id text PRIMARY KEY, org text, user_id text, updated_at timestamptz)",
            """CREATE TABLE chat_turns (
                id text PRIMARY KEY, chat_id text NOT NULL REFERENCES chats,
                body text, sent_at timestamptz)""",
            "CREATE TABLE chat_files (turn_id text NOT NULL REFERENCES chat_turns, body text)",
        ]

    def rows(self, c):
        at = c.at.isoformat()
        yield "chats", {"id": c.id, "org": c.tenant, "user_id": c.owner, "updated_at": at}
        for n in range(c.messages):
            yield "chat_turns", {"id": f"{c.task}/{n}", "chat_id": c.id, "body": SECRET, "sent_at": at}
            yield "chat_files", {"turn_id": f"{c.task}/{n}", "body": SECRET}
