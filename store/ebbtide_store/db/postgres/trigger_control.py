"""On PostgreSQL a trigger cannot be kept from one table. So it fires, and what it did is checked and undone.

Where that does not give an exact result, and nothing is lost by it, the rows go in with triggers muted.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa
from sqlalchemy import Connection, Text, cast, func, select
from sqlalchemy.dialects.postgresql import JSONB, array
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.copies import Copy, Definition, Group, TableName
from ebbtide_store.db.driver_errors import DriverError
from ebbtide_store.db.keys import column_of
from ebbtide_store.db.trigger_control import NotExact, TimeColumns, TimeKeeping, TriggerControl
from ebbtide_store.db.values import Expr

from . import muting
from .copies import PostgresCopies
from .keys import NamedType
from .reinsertion import Counters, Reinsertion

_COPIES = PostgresCopies()


class PostgresTriggerControl(TriggerControl):
    cure = muting.CURE

    def put_back(
        self, connection: Connection, group: Group, copies: Sequence[Copy], changeable: Collection[TableName]
    ) -> list[int]:
        way_to_mute = muting.find(connection, [copy.table for copy in copies])
        if way_to_mute and way_to_mute.locks_tables:
            # The application's writers would queue behind a lock that has to wait.
            connection.exec_driver_sql("SET LOCAL lock_timeout = '500ms'")
        connection.exec_driver_sql("SAVEPOINT ebbtide_restore")
        failures: list[Exception] = []
        # Unless an attempt shows otherwise, triggers are taken to maintain the changeable tables.
        triggers_needed = bool(changeable)
        for table_by_table in (True, False):
            attempt = Reinsertion(connection, group, copies, changeable, way_to_mute)
            try:
                return attempt.run(table_by_table=table_by_table)
            except NotExact as error:
                failures.insert(0, error)
                triggers_needed = attempt.changed_changeable_table
            except DBAPIError as error:
                if error.connection_invalidated or DriverError.of(error).timed_out:
                    raise
                failures.append(error)
            connection.exec_driver_sql("ROLLBACK TO ebbtide_restore")
            if isinstance(failures[0], NotExact):
                break
        if (
            way_to_mute
            and not triggers_needed
            and (counts := _put_back_muted(connection, group, copies, way_to_mute))
        ):
            return counts
        raise failures[0]

    @contextmanager
    def confined(
        self, connection: Connection, written: Collection[Definition], changeable: Collection[TableName]
    ) -> Iterator[None]:
        counters = Counters(connection, {*changeable, *((table.schema, table.name) for table in written)})
        yield
        counters.refuse_other_tables()

    def keep_times(self, connection: Connection, times: Sequence[TimeColumns]) -> TimeKeeping:
        # The rows of a table with no primary key cannot be found again, so a stamp on them is a failure.
        keyed = [each for each in times if each.definition.primary_key]
        names = {name for each in keyed for name in each.columns}
        mute = muting.find(connection, [each.definition for each in keyed], names) if keyed else None
        updates = [_set_back(each) for each in keyed]
        return TimeKeeping(
            locks_tables=bool(mute and mute.locks_tables),
            overrules=mute is not None,
            before=_COPIES.fix_formats(),
            notes=[(_note(each), each.noted) for each in times],
            moved=[(each, _count_moved(each)) for each in times],
            repair=[*mute.before, *updates, *mute.after] if mute else updates,
        )


def _put_back_muted(
    connection: Connection, group: Group, copies: Sequence[Copy], mute: muting.Muting
) -> list[int] | None:
    """Restores with triggers off. Returns None if a foreign key, which is then unchecked, finds no row."""
    for statement in mute.before:
        connection.execute(statement)
    counts = _COPIES.put_back(connection, group, copies)
    for statement in mute.after:
        connection.execute(statement)
    unchecked = [] if mute.locks_tables else [(copy, key) for copy in copies for key in copy.table.references]
    return None if any(_COPIES.dangles(connection, group, *each) for each in unchecked) else counts


def _texts(times: TimeColumns, columns: Sequence[str]) -> Expr:
    return func.to_jsonb(array([cast(column_of(times.table, name), Text) for name in columns]), type_=JSONB)


def _note(times: TimeColumns) -> sa.Select[str]:
    """A JSON object with each row's times under its key. The rows are locked, so only triggers move them."""
    key, values = times.definition.primary_key, _texts(times, times.columns)
    name = cast(_texts(times, key) if key else values, Text)
    rows = select(name.label("name"), values.label("times")).select_from(times.table).where(times.rows)
    locked = rows.with_for_update(nowait=True, of=times.table).correlate(None).subquery()
    return select(cast(func.jsonb_object_agg(locked.c.name, locked.c.times), Text))


def _noted(times: TimeColumns) -> Expr:
    """The times that a row had, or NULL for a row that has arrived since."""
    # As a subquery, the text is parsed once and not for each row.
    every = select(cast(times.noted, JSONB)).scalar_subquery()
    name = _texts(times, times.definition.primary_key or times.columns)
    return every.op("->", return_type=JSONB)(cast(name, Text))


def _has_moved(times: TimeColumns) -> Expr:
    noted = _noted(times)
    return noted != _texts(times, times.columns) if times.definition.primary_key else noted.is_(None)


def _count_moved(times: TimeColumns) -> sa.Select[int]:
    return select(func.count()).select_from(times.table).where(times.rows, _has_moved(times))


def _set_back(times: TimeColumns) -> sa.Update:
    types = {column.name: NamedType(column.type) for column in times.definition.columns}
    values = {
        name: cast(_noted(times).op("->>")(sa.literal_column(f"{place:d}")), types[name])
        for place, name in enumerate(times.columns)
    }
    return sa.update(times.table).where(times.rows, _has_moved(times)).values(values)
