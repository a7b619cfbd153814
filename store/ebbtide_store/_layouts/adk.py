"""Google ADK's sessions. An app is a tenant, a user an owner, a session a context."""

from typing import ClassVar

from sqlalchemy import case, literal_column

from .._binding.catalog import Catalog, Shape
from .._deleting.model import Part, Unit
from .options import LayoutOptions, Zone

_NEWEST_SCHEMA = 1
# SqliteSessionService writes epoch seconds where DatabaseSessionService writes text.
_SECONDS = 1


class Adk(LayoutOptions):
    shapes: ClassVar = {
        "sessions": Shape("app_name user_id id state create_time update_time", "app_name user_id id", ""),
        "events": Shape("id app_name user_id session_id invocation_id timestamp"),
        "user_states": Shape("app_name user_id state update_time", "app_name user_id", optional=True),
        "adk_internal_metadata": Shape("key value", optional=True),
    }

    timezone: Zone = "UTC"

    def units(self, catalog: Catalog) -> list[Unit]:
        if (metadata := catalog.table_if_present("adk_internal_metadata")) is not None:
            catalog.expect_version(metadata.c.value, _NEWEST_SCHEMA, metadata.c.key == "schema_version")
        return [self._sessions(catalog), *self._user_state(catalog)]

    def _sessions(self, catalog: Catalog) -> Unit:
        values, session_table, event_table = (
            catalog.values,
            catalog.table("sessions"),
            catalog.table("events"),
        )
        session, event = session_table.c, event_table.c
        updated = values.time(session.update_time, [self.timezone], _SECONDS)
        if self.timezone != "UTC":
            # ADK 1.x creates a session in UTC, and only its appends are in local time.
            created = values.time(session.update_time, [self.timezone, "UTC"], _SECONDS)
            updated = case((session.update_time == session.create_time, created), else_=updated)
        sessions = Part(
            session_table,
            (session.app_name, session.user_id, session.id),
            anchor=True,
            single=True,
            time=updated,
        )
        # An append copies its event's time into `update_time`, which can so move backwards.
        events = Part(
            event_table,
            (event.app_name, event.user_id, event.session_id),
            time=values.time(event.timestamp, [self.timezone], _SECONDS),
            counts={"messages": 1},
        )
        return Unit("context", ("tenant", "owner", "context"), (events, sessions), locks=(sessions,))

    def _user_state(self, catalog: Catalog) -> list[Unit]:
        if (table := catalog.table_if_present("user_states")) is None:
            return []
        keys = catalog.values.json_size(table.c.state, "object")
        state = Part(
            table,
            (table.c.app_name, table.c.user_id),
            where=keys > 0,
            anchor=True,
            # This one is set by the database's clock, in the zone of the writer's connection.
            time=catalog.values.time(table.c.update_time, [self.timezone, None], _SECONDS),
            counts={"state_keys": keys},
            # Without its row, every append to that user's other sessions raises.
            reset={"state": literal_column("'{}'")},
        )
        return [Unit("user_state", ("tenant", "owner"), (state,), locks=(state,))]
