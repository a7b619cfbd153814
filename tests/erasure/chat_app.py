"""An ordinary chat application, with accounts, notes, and conversations in which several people write."""

from tests.erasure.support import holding
from tests.schema.support import trigger
from tests.support.data import engine, sql
from tests.support.operator import Operator, ago

TABLES = (
    "CREATE TABLE users (id text PRIMARY KEY, org text, email text)",
    """CREATE TABLE chats (id text PRIMARY KEY, org text, user_id text REFERENCES users {on_delete},
        title text, at timestamptz)""",
    """CREATE TABLE messages (id text PRIMARY KEY, chat_id text NOT NULL REFERENCES chats ON DELETE CASCADE,
        user_id text, body text, at timestamptz)""",
    """CREATE TABLE reactions (id text PRIMARY KEY, message_id text REFERENCES messages ON DELETE CASCADE,
        body text)""",
)
NOTES = "CREATE TABLE notes (id text PRIMARY KEY, org text, user_id text REFERENCES users, body text)"
PEOPLE = '[people]\ntable = "users"\nkey = "id"\ntenant = "org"\nfind_by = ["email"]\n'
UNDO = '[defaults]\nkeep_contexts = "30d"\nkeep_deleted = "7d"\n'
CHATS = """
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "at"
tenant = "org"
owner = "user_id"
{keys}

[[layouts.chats.children]]
table = "messages"
key = "chat_id"
time = "at"
author = {{ column = "user_id", except = ["assistant"] }}

[[layouts.chats.children]]
table = "reactions"
parent = "messages"
key = "message_id"
counts = "nothing"
"""


def words_of(person):
    """The marker that is in all that this person has written, and nowhere else."""
    return f"<said by {person}>"


class ChatApp(Operator):
    """The accounts u1, u2 and u3 of the tenant `acme`, and no conversation yet."""

    def __init__(self, deployment, on_delete=""):
        self.deployment, self.url, self.tenant = deployment, deployment.url, "acme"
        self.postgres = self.url.startswith("postgres")
        self.sql(*(each.format(on_delete=on_delete) for each in TABLES))
        self.sign_up("u1", "u2", "u3")
        self.policy()

    def sql(self, *statements):
        return [sql(self.url, each) for each in statements][-1]

    def policy(self, keys="", *, top="", more=""):
        self.deployment.policy(f"{top}\n{CHATS.format(keys=keys)}\n{more}")

    def sign_up(self, *people, org="acme"):
        self.sql(*(f"INSERT INTO users VALUES ('{each}', '{org}', '{each}@example.test')" for each in people))

    def chat(self, id, owner, *guests, age=1, org="acme", saying=""):
        """A conversation with a message from each person, a reaction to each, and the assistant's reply."""
        at = ago(age).isoformat()
        rows = [f"INSERT INTO chats VALUES ('{id}', '{org}', '{owner}', 'a title', '{at}')"]
        for author in (owner, *guests):
            message, words = f"{id}/{author}", words_of(author) + saying
            rows.append(f"INSERT INTO messages VALUES ('{message}', '{id}', '{author}', '{words}', '{at}')")
            rows.append(f"INSERT INTO reactions VALUES ('{message}', '{message}', '{words}')")
        self.sql(*rows, f"INSERT INTO messages VALUES ('{id}/reply', '{id}', 'assistant', 'a reply', '{at}')")

    def ids(self, table="chats"):
        return {id for (id,) in self.sql(f"SELECT id FROM {table}")}

    def traces_of(self, person):
        """The tables, ebbtide's own included, that have anything that the person wrote."""
        return holding(self.url, words_of(person))

    def in_trash(self):
        return {each["context"] for each in self.json("trash", "list")}

    def add_notes(self, *people):
        rows = (
            f"INSERT INTO notes VALUES ('{each}', 'acme', '{each}', '{words_of(each)}')" for each in people
        )
        self.sql(NOTES, *rows)

    def archive_deleted_messages(self):
        copy = "INSERT INTO archive VALUES (OLD.chat_id, OLD.user_id, OLD.body)"
        self.sql("CREATE TABLE archive (chat_id text, user_id text, body text)")
        self.sql(*trigger(self, "keep", "AFTER", "DELETE", "messages", copy))

    def delete_account(self, person):
        with engine(self.url).connect() as connection:
            if not self.postgres:
                connection.exec_driver_sql("PRAGMA foreign_keys = ON")
            connection.exec_driver_sql(f"DELETE FROM users WHERE id = '{person}'")
            connection.commit()
