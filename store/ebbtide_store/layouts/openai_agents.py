"""The OpenAI Agents SDK's sessions."""

from typing import ClassVar

from sqlalchemy import TableClause

from ebbtide_store.schema.catalog import Catalog, Shape
from ebbtide_store.sweep.model import Part, Unit

from .options import LayoutOptions, Zone


class OpenAiAgents(LayoutOptions):
    shapes: ClassVar = {
        "agent_sessions": Shape("session_id created_at updated_at", "session_id", ""),
        "agent_messages": Shape("id session_id message_data created_at", "id"),
        "message_structure": Shape("session_id message_id branch_id", optional=True),
        "turn_usage": Shape("session_id branch_id user_turn_number", optional=True),
        "branch_reservations": Shape("session_id branch_id", optional=True),
        "session_clear_generations": Shape("session_id generation", optional=True),
    }
    renamable = ("agent_sessions", "agent_messages")
    tenant_sources = ("prefix:SEPARATOR",)

    # PostgreSQL writes these times in the zone of the agent's connection, which nothing records.
    timezone: Zone | None = None

    def units(self, catalog: Catalog) -> list[Unit]:
        table, items = catalog.table("agent_sessions"), catalog.table("agent_messages")
        if not catalog.dialect.has_time_zones and self.timezone not in (None, "UTC"):
            catalog.refuse("on SQLite these times are always UTC. Remove `timezone`.")
        if catalog.references(items, None) and not catalog.references(items, table):
            catalog.refuse(f"{items.name!r} belongs to another table than {table.name!r}. Check `tables`.")
        zone = self.timezone if catalog.dialect.has_time_zones else "UTC"
        time = catalog.values.time(table.c.updated_at, [zone])
        sessions = Part(table, (table.c.session_id,), anchor=True, single=True, time=time)
        messages = Part(items, (items.c.session_id,), counts={"messages": 1})
        parts = (*_advanced_session(catalog, table), messages, sessions)
        return [
            Unit("context", ("context",), parts, locks=(sessions,), zone_unknown=not zone, **self.tenancy)
        ]


def _advanced_session(catalog: Catalog, sessions: TableClause) -> list[Part]:
    """The tables of AdvancedSQLiteSession, which serve only the sessions table that they refer to."""
    structure = catalog.table_if_present("message_structure")
    if structure is None or not catalog.references(structure, sessions):
        return []
    parts = [Part(table, (table.c.session_id,)) for table in (structure, catalog.table("turn_usage"))]
    # These two hold no content. They stay, changed so that a live session object notices the clearing.
    branches = catalog.table_if_present("branch_reservations")
    if branches is not None and "is_empty" in branches.c:
        parts.append(Part(branches, (branches.c.session_id,), reset={"is_empty": 0}))
    if (clears := catalog.table_if_present("session_clear_generations")) is not None:
        parts.append(Part(clears, (clears.c.session_id,), reset={"generation": clears.c.generation + 1}))
    return parts
