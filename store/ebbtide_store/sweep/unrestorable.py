"""The steps for rows that break a constraint already, and that the database would so not take back."""

from collections.abc import Iterator

import sqlalchemy as sa
from sqlalchemy import TableClause, Text, select

from ebbtide_store.db.copies import Reference
from ebbtide_store.db.keys import column_of
from ebbtide_store.db.values import Expr

from .copy_plan import name_of
from .copying import DANGLING_KEYS
from .model import BoundUnit, belongs
from .step import Step, fail

_CURE = "so it could not be restored: mend the row, or drop the constraint"


def check(bound_unit: BoundUnit) -> Iterator[Step]:
    """Notes the keys that lead nowhere, where a restore can allow for those. Otherwise the unit stays."""
    dangling = []
    for table, rows, link in _deleted(bound_unit):
        definition = bound_unit.copy_plan.of(table)
        for name, condition in definition.unvalidated_checks:
            broken = _any(table, rows, sa.text(f"NOT ({condition})".replace(":", r"\:")))
            yield fail(f"a row of {table.name} breaks the constraint {name}, {_CURE}", broken)
        for key in definition.references:
            if key.validated or {*key.columns} == link:
                continue
            dangles = _any(table, rows, _dangles(table, key))
            if bound_unit.dialect.copies.restores_dangling_keys:
                dangling.append(sa.case((dangles, sa.literal(f"{key.label}\n", Text)), else_=""))
            else:
                yield fail(f"a row of {table.name} refers to no row of {key.parent[1]}, {_CURE}", dangles)
    if dangling:
        labels = sa.func.nullif(sum(dangling[1:], dangling[0]), "")
        yield Step("Note the foreign keys that lead nowhere already", select(labels), [DANGLING_KEYS])


def _deleted(bound_unit: BoundUnit) -> Iterator[tuple[TableClause, Expr, set[str]]]:
    """The rows that go, by table, with the columns that lead to a parent which goes with them."""
    unit, plan = bound_unit.unit, bound_unit.copy_plan
    for part in (each for each in unit.parts if each.reset is None):
        linked = not (part.anchor or part.via) and len(unit.anchors) == 1
        link = {column.name for column in part.key if linked and isinstance(column, sa.ColumnClause)}
        yield part.table, belongs(bound_unit, [part]), link
    own = {name_of(part.table) for part in unit.parts}
    yield from (
        (e.table, e.where, set()) for e in plan.side_effects if not e.cleared and name_of(e.table) not in own
    )


def _dangles(table: TableClause, key: Reference) -> Expr:
    parent = sa.table(key.parent[1], *map(sa.column, key.referred), schema=key.parent[0]).alias(
        "ebbtide_parent"
    )
    own = [column_of(table, name) for name in key.columns]
    found = sa.exists().where(*(theirs == ours for theirs, ours in zip(parent.c, own, strict=True)))
    return sa.and_(*(column.is_not(None) for column in own), ~found.correlate(table))


def _any(table: TableClause, *conditions: Expr | sa.TextClause) -> Expr:
    return sa.exists().select_from(table).where(*conditions).correlate(None)
