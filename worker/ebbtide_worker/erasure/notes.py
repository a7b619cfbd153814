"""The event and the files of each covered unit, noted when the request is made.

An application may delete the account as soon as it has asked for the erasure, and its foreign keys then take
the rows. The notes are all that is left to say which files were the person's.
"""

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Insert, select

from ebbtide_store import audit
from ebbtide_store.db.database import SCAN_SECONDS, Database, chunks
from ebbtide_store.sweep import announcing, erasure_tables, file_steps, outbox_tables
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.listing import is_readable, key_values
from ebbtide_store.sweep.model import BoundUnit
from ebbtide_store.sweep.summaries import is_key, summarize
from ebbtide_store.sweep.verdict import Totals

from .covered import Covered
from .listing import Listed
from .requests import Request

_JOBS = outbox_tables.events, outbox_tables.file_deletions
_TABLES = {table.name: table for table in (*_JOBS, outbox_tables.event_values, outbox_tables.files)}
_UNITS_AT_ONCE = 50


def is_needed(bound_unit: BoundUnit, *, announces: bool) -> bool:
    return (announces and bound_unit.unit.kind == "context") or bool(file_steps.file_columns(bound_unit.unit))


def take(database: Database, request: Request, units: Iterable[Listed], *, announces: bool) -> None:
    """Stores, with each unit, what deleting it now would put in the outbox."""
    wanted = [u for u in units if is_needed(u.bound_unit, announces=announces) and is_readable(u.candidate)]
    for start in range(0, len(wanted), _UNITS_AT_ONCE):
        with database.write(SCAN_SECONDS) as connection:
            for each in wanted[start : start + _UNITS_AT_ONCE]:
                if rows := _outbox_rows(connection, request, each, announces):
                    its = erasure_tables.units.update().filter_by(erasure=request.id, id=each.unit.id)
                    connection.execute(its.values(notes=json.dumps(rows)))


def release(database: Database, request: Request, gone: Collection[Covered], *, actor: str) -> int:
    """Queues the noted events and files of these units, which have gone, unless ebbtide deleted them itself.

    Returns how many the application had deleted.
    """
    units, released = erasure_tables.units, 0
    for some in chunks(each.id for each in gone):
        noted = units.c.erasure == request.id, units.c.id.in_(some), units.c.notes.is_not(None)
        if not database.records(select(units.c.id).where(*noted).limit(1)):
            continue
        with database.write(SCAN_SECONDS) as connection:
            for (notes,) in connection.execute(select(units.c.notes).where(*noted).with_for_update()).all():
                released += _queue(database, connection, request, json.loads(notes), actor)
            connection.execute(units.update().where(*noted).values(notes=None))
    return released


def _outbox_rows(connection: Connection, request: Request, listed: Listed, announces: bool) -> dict[str, Any]:
    """Runs the deletion's own statements for the outbox, and takes their rows out again before the commit."""
    bound_unit, unit, key = listed.bound_unit, listed.candidate, (audit.new_batch(), 0)
    named = {
        "action": "erase",
        "run": request.id,
        "layout": listed.layout,
        "batch": key[0],
        "position": key[1],
    }
    named |= {role: getattr(unit, role) for role in ("tenant", "owner", "context")}
    values = {f"ebbtide_{name}": value for name, value in named.items()} | key_values(unit.key)
    summary = summarize(bound_unit, is_key(bound_unit.key))
    texts = {name: total for name, total in summary.folded.items() if isinstance(total.type, sa.String)}
    row = connection.execute(select(summary["dated_rows"], *texts.values()), values).first()
    if row is None:
        return {}
    known = {name: sa.cast(value, sa.Text) for name, value in zip(texts, row[1:], strict=True)}
    for _, statement in _statements(Totals(bound_unit, bound_unit.key, dict(known)), announces):
        connection.execute(statement, values)
    rows = {
        name: connection.execute(table.delete().where(among(table, [key])).returning(*table.c)).all()
        for name, table in _TABLES.items()
    }
    if not rows[outbox_tables.files.name]:
        del rows[outbox_tables.file_deletions.name]
    return {
        name: [dict(zip(_TABLES[name].c.keys(), each, strict=True)) for each in its]
        for name, its in rows.items()
        if its
    }


def _statements(totals: Totals, announces: bool) -> Iterator[tuple[str, Insert]]:
    if announces:
        yield from announcing.note_values(totals.bound_unit)
        yield from announcing.write_event(totals.bound_unit, totals, in_trash=True)
    yield from file_steps.note_paths(totals.bound_unit)
    yield from file_steps.queue_files(totals, in_trash=True)


def _queue(
    database: Database, connection: Connection, request: Request, rows: dict[str, Any], actor: str
) -> bool:
    job = next(rows[table.name][0] for table in _JOBS if table.name in rows)
    names = {name: job[name] for name in ("tenant", "layout", "owner", "context")}
    deleted = select(audit.audit.c.at).filter_by(**names).where(audit.audit.c.at >= request.requested_at)
    deleted = deleted.where(audit.audit.c.action.in_(["erase", "sweep"]), audit.audit.c.contexts > 0)
    if job["context"] is not None and connection.execute(deleted.limit(1)).first():
        return False
    now, batch = database.server_time(connection), audit.new_batch()
    for name, its in rows.items():
        due = {"final_at": now, "due_at": now} if _TABLES[name] in _JOBS else {}
        connection.execute(_TABLES[name].insert(), [row | due | {"batch": batch} for row in its])
    reason = f"{request.reason} (the application had deleted its rows)"
    audit.record(
        connection, database.now(), "erase", actor, **names, batch=batch, reason=reason, run=request.id
    )
    return True
