"""The steps that blank a context's columns, and that keep triggers from moving its last write meanwhile."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

import sqlalchemy as sa
from sqlalchemy import BigInteger, BindParameter, Connection, Text, select

from ebbtide_store.db.derived import columns_read_by
from ebbtide_store.db.trigger_control import TimeColumns
from ebbtide_store.db.values import Expr

from .copying import Copier
from .model import BoundUnit, Part, belongs, variable
from .self_check import Update
from .step import Step, fail, refuse

_MOVED = variable("moved", BigInteger())


def staying_tables(bound_unit: BoundUnit) -> list[list[Part]]:
    """The parts that a redaction leaves in place, by table."""
    unit = bound_unit.unit
    staying = (part for part in unit.parts if unit.kind == "redaction" and part.reset is not None)
    return [list(parts) for _, parts in groupby(staying, lambda part: part.table)]


def with_time_keeping(connection: Connection, bound_unit: BoundUnit) -> BoundUnit:
    """Finds out how this role can keep triggers from stamping the rows that stay, if there are triggers."""
    is_at_risk = bound_unit.unit.kind == "redaction" and bound_unit.copy_plan.has_triggers
    if not (is_at_risk and (times := time_columns(bound_unit))):
        return bound_unit
    keeping = bound_unit.dialect.trigger_control.keep_times(connection, times)
    unit = bound_unit.unit
    if keeping.locks_tables:
        unit = replace(
            unit, table_locks=tuple(dict.fromkeys([*unit.table_locks, *(t.table for t in reversed(times))]))
        )
    return replace(bound_unit, unit=unit, time_keeping=keeping)


def time_columns(bound_unit: BoundUnit) -> list[TimeColumns]:
    found = []
    for number, parts in enumerate(staying_tables(bound_unit)):
        table, time = parts[0].table, parts[0].time
        # A recorded last write is looked up by the key, which is no time.
        read = (
            set() if time is None else columns_read_by(time).difference(*map(columns_read_by, parts[0].key))
        )
        if names := tuple(sorted(name for its_table, name in read if its_table == table.name)):
            noted = variable(f"times_{number}", Text())
            found.append(
                TimeColumns(table, bound_unit.copy_plan.of(table), belongs(bound_unit, parts), names, noted)
            )
    return found


def before_changes(bound_unit: BoundUnit) -> Iterator[Step]:
    if keeping := bound_unit.time_keeping:
        yield from (Step("Prepare to keep its times as they are", each) for each in keeping.before)
        yield from (Step("Note its times", query, [noted]) for query, noted in keeping.notes)


def after_changes(bound_unit: BoundUnit) -> Iterator[Step]:
    if not (keeping := bound_unit.time_keeping):
        return
    if keeping.moved:
        counts = _moved_counts(bound_unit)
        for count, (times, moved) in zip(counts.values(), keeping.moved, strict=True):
            yield Step(f"Count the rows of {times.table.name} that a trigger has stamped", moved, [count])
        yield Step("Add those up", select(reduce(operator.add, counts.values())), [_MOVED])
        yield from (Step("Set their times back", each, only_if=_MOVED) for each in keeping.repair)
        still = sa.case((_MOVED > 0, sa.or_(*(moved.scalar_subquery() > 0 for _, moved in keeping.moved))))
        cure = (
            "give its table a primary key" if keeping.overrules else bound_unit.dialect.trigger_control.cure
        )
        yield fail(f"a trigger would move its last write: {cure}", still)
    yield from (Step("Let triggers stamp times again", each) for each in keeping.after)


def copy_text(bound_unit: BoundUnit, parts: Sequence[Part]) -> Iterator[Step]:
    if parts[0].has_text is not None:
        copy = Copier.of(bound_unit, parts).copy_where(_with_text(bound_unit, parts))
        yield Step(f"Copy its rows with text in {parts[0].table.name}", copy)


def lock_text(bound_unit: BoundUnit, parts: Sequence[Part], number: int) -> Iterator[Step]:
    """Locks one table's rows with text, unless that is the root's one row, which is locked already."""
    part = parts[0]
    if part.has_text is None or (part.single and part in bound_unit.unit.locks):
        return
    rows = select().select_from(part.table).where(_with_text(bound_unit, parts))
    for statement in bound_unit.dialect.lock_rows(rows, part.table):
        yield Step(f"Lock its rows with text in {part.table.name}", statement, rows_into=_locked(number))


def blank(bound_unit: BoundUnit, parts: Sequence[Part], number: int) -> Update:
    """The update of one table, after `lock_text`."""
    part, blanked = parts[0], variable(f"blanked_{number}", BigInteger())
    counts = [count for table, count in _moved_counts(bound_unit).items() if table is part.table]
    if part.has_text is None:
        return Update(part.table, belongs(bound_unit, parts), [], counts)
    update = sa.update(part.table).where(_with_text(bound_unit, parts)).values(dict(part.reset or {}))
    steps = [Step(f"Blank its text in {part.table.name}", update, rows_into=blanked)]
    if any(lock_text(bound_unit, parts, number)):
        steps.append(
            refuse("Stop if that met a row that was not judged", "written_since", blanked > _locked(number))
        )
    return Update(part.table, belongs(bound_unit, parts), steps, [blanked, *counts])


def check_no_text_is_left(bound_unit: BoundUnit) -> Iterator[Step]:
    """Otherwise the context would count as redacted, and be redacted and copied again every night."""
    for parts in (each for each in staying_tables(bound_unit) if each[0].has_text is not None):
        left = sa.exists().select_from(parts[0].table).where(_with_text(bound_unit, parts))
        cure = "let it allow the blank, or give that value as `to`"
        yield fail(f"a trigger keeps or writes text in {parts[0].table.name}: {cure}", left)


def _locked(number: int) -> BindParameter[int]:
    return variable(f"locked_text_{number}", BigInteger())


def _with_text(bound_unit: BoundUnit, parts: Sequence[Part]) -> Expr:
    assert parts[0].has_text is not None
    return belongs(bound_unit, parts) & parts[0].has_text


def _moved_counts(bound_unit: BoundUnit) -> dict[sa.TableClause, BindParameter[int]]:
    moved = bound_unit.time_keeping.moved if bound_unit.time_keeping else ()
    return {times.table: variable(f"moved_{n}", BigInteger()) for n, (times, _) in enumerate(moved)}
