"""Google ADK's sessions. An app is a tenant, a user an owner, a session a context."""

from typing import ClassVar

from sqlalchemy import TableClause, case, func, literal_column, select

from ebbtide_store.db.values import UNREADABLE, UNTIMED, Expr
from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Part, Unit

from .options import LayoutOptions, Zone

_NEWEST_SCHEMA = 1
# SqliteSessionService writes seconds since 1970, and ADK for TypeScript milliseconds. The rest write text.
_TICKS = 1, 1000


class Adk(LayoutOptions):
    shapes: ClassVar = {
        "sessions": Shape("app_name user_id id state create_time update_time", "app_name user_id id", ""),
        "events": Shape("id app_name user_id session_id invocation_id timestamp"),
        "user_states": Shape("app_name user_id state update_time", "app_name user_id", optional=True),
        "memory_events": Shape("app_name user_id session_id timestamp content_json", optional=True),
        "adk_internal_metadata": Shape("key value", optional=True),
    }
    tenant_is_a_program = True

    # Some releases write the agent's local time. With none named, only an event's own data can tell.
    timezone: Zone | None = None

    def units(self, catalog: Catalog) -> list[Unit]:
        if (metadata := catalog.table_if_present("adk_internal_metadata")) is not None:
            catalog.expect_version(metadata.c.value, _NEWEST_SCHEMA, metadata.c.key == "schema_version")
        return [self._sessions(catalog), *self._user_state(catalog), *self._memory(catalog)]

    def _sessions(self, catalog: Catalog) -> Unit:
        session_table, event_table = catalog.table("sessions"), catalog.table("events")
        session, event = session_table.c, event_table.c

        def updated_in(*zones: str | None) -> Expr:
            return catalog.values.time(session.update_time, zones, *_TICKS)

        if self.timezone is None:
            # After an append it only repeats an event's time, and the event dates the session better.
            updated = case(
                (session.update_time > session.create_time, updated_in("UTC")), else_=updated_in(None)
            )
        else:
            # ADK 1.x creates a session in UTC, and only its appends are in local time.
            created = session.update_time == session.create_time
            updated = case((created, updated_in(self.timezone, "UTC")), else_=updated_in(self.timezone))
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
            time=self._event_time(catalog, event_table),
            counts={"messages": 1},
        )
        key = "tenant", "owner", "context"
        return Unit("context", key, (events, sessions), locks=(sessions,), zone_unknown=not self.timezone)

    def _event_time(self, catalog: Catalog, events: TableClause) -> Expr:
        """Since schema 1 an event's data has its time in seconds too, which no wrong zone can make older."""
        values, event = catalog.values, events.c
        written = values.time(event.timestamp, [self.timezone], *_TICKS)
        if "event_data" not in event:
            return written
        proved = values.epoch(values.json_text(event.event_data, "timestamp"))
        if self.timezone:
            return values.newest(written, func.coalesce(proved, UNREADABLE, type_=written.type))
        in_utc = values.time(event.timestamp, ["UTC"], *_TICKS)
        return values.newest(in_utc, func.coalesce(proved, written, type_=written.type))

    def _state_time(self, catalog: Catalog, states: TableClause) -> Expr:
        """A value that is written again unchanged does not move `update_time`, but its event shows it."""
        values, events = catalog.values, catalog.table("events")
        # The database's clock sets this column, in the zone of the writer's connection.
        changed = values.time(states.c.update_time, [self.timezone, None], *_TICKS)
        # Schema 0 has an event's changes of state in a pickle.
        changes = next((events.c[name] for name in ("event_data", "actions") if name in events.c), None)
        if changes is None:
            return changed
        theirs = (events.c.app_name == states.c.app_name) & (events.c.user_id == states.c.user_id)
        marker = '"user:' if changes.name == "event_data" else "user:"
        writes = select(func.max(self._event_time(catalog, events))).where(
            theirs, values.mentions(changes, marker)
        )
        latest = func.coalesce(writes.correlate(states).scalar_subquery(), UNREADABLE)
        return case((changed < UNTIMED, UNREADABLE), else_=values.newest(changed, latest))

    def _user_state(self, catalog: Catalog) -> list[Unit]:
        if (table := catalog.table_if_present("user_states")) is None:
            return []
        keys = catalog.values.json_size(table.c.state, "object")
        state = Part(
            table,
            (table.c.app_name, table.c.user_id),
            where=keys > 0,
            anchor=True,
            time=self._state_time(catalog, table),
            counts={"state_keys": keys},
            # Without its row, every append to that user's other sessions raises.
            reset={"state": literal_column("'{}'")},
        )
        return [Unit("user_state", ("tenant", "owner"), (state,), locks=(state,), zone_unknown=True)]

    def _memory(self, catalog: Catalog) -> list[Unit]:
        """SqliteMemoryService's copies of events. They outlive sessions, and only erasure takes them."""
        if (table := catalog.table_if_present("memory_events")) is None:
            return []
        memory = Part(
            table,
            (table.c.app_name, table.c.user_id, table.c.session_id),
            anchor=True,
            time=catalog.values.time(table.c.timestamp, [self.timezone], *_TICKS),
            counts={"messages": 1},
        )
        return [Unit("memory", ("tenant", "owner", "context"), (memory,), open_to_inserts=(memory,))]
