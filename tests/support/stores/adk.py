import json

from ebbtide_store import Swept

from .base import SECRET, Fixture, naive


class Adk(Fixture):
    """As DatabaseSessionService makes them. An owner is required."""

    kind = "adk"
    has_tenant = has_owner = has_user_state = True
    size = Swept(contexts=1, messages=2)
    links = {"sessions": "app_name user_id id", "events": "app_name user_id session_id"}
    options = {"timezone": "UTC"}

    def ddl(self):
        return [
            """CREATE TABLE sessions (
                app_name varchar(128), user_id varchar(128), id varchar(128), state json NOT NULL,
                create_time timestamp NOT NULL, update_time timestamp NOT NULL,
                PRIMARY KEY (app_name, user_id, id))""",
            """CREATE TABLE events (
                id varchar(128), app_name varchar(128), user_id varchar(128), session_id varchar(128),
                invocation_id varchar(256) NOT NULL, timestamp timestamp NOT NULL, event_data json,
                PRIMARY KEY (id, app_name, user_id, session_id),
                FOREIGN KEY (app_name, user_id, session_id) REFERENCES sessions (app_name, user_id, id)
                    ON DELETE CASCADE)""",
            "CREATE INDEX idx_events ON events (app_name, user_id, session_id, timestamp DESC, id DESC)",
            """CREATE TABLE user_states (
                app_name varchar(128), user_id varchar(128), state json NOT NULL,
                update_time timestamp NOT NULL, PRIMARY KEY (app_name, user_id))""",
            """CREATE TABLE app_states (
                app_name varchar(128) PRIMARY KEY, state json NOT NULL, update_time timestamp NOT NULL)""",
            "CREATE TABLE adk_internal_metadata (key varchar(128) PRIMARY KEY, value varchar(256) NOT NULL)",
            "INSERT INTO adk_internal_metadata VALUES ('schema_version', '1')",
        ]

    def rows(self, c):
        who, at, data = {"app_name": c.tenant, "user_id": c.owner}, naive(c.at), json.dumps({"text": SECRET})
        yield "sessions", who | {"id": c.id, "state": data, "create_time": at, "update_time": at}
        for n in range(c.messages):
            event = {"id": f"e{n}", "invocation_id": "i", "timestamp": at, "event_data": data}
            yield "events", who | {"session_id": c.id} | event

    def add_user_state(self, owner, at, tenant="acme"):
        state = {"state": json.dumps({"language": SECRET}), "update_time": naive(at)}
        self.insert(("user_states", {"app_name": tenant, "user_id": owner} | state))

    def user_states(self):
        rows = self.query("SELECT user_id, CAST(state AS text) FROM user_states")
        return {owner for owner, state in rows if state != "{}"}
