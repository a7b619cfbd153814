"""Which holds cover which live units, for receipts and reports. Nothing here decides a deletion."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Select

from ebbtide_store.db.values import Expr
from ebbtide_store.holds.matcher import with_covering_holds
from ebbtide_store.holds.table import holds

from .model import BoundUnit, Key
from .summaries import Summary, has_key, labelled, summarize
from .verdict import subject_of


def count(
    connection: Connection, bound_unit: BoundUnit, hold: int, at: datetime, most: int
) -> dict[bool, int]:
    """How many units the hold covers, up to `most`, by whether they name no tenant."""
    summary = _every_unit(bound_unit)
    covered = _covered(summary, at, summary.unlabelled.label("unlabelled"), *labelled(summary.key))
    some = covered.where(holds.c.id == hold).limit(most).subquery()
    query = sa.select(some.c.unlabelled, sa.func.count()).group_by(some.c.unlabelled)
    return {bool(unlabelled): units for unlabelled, units in connection.execute(query)}


def holds_in_use(connection: Connection, bound_unit: BoundUnit, at: datetime) -> set[int]:
    """The ids of the holds that cover at least one unit."""
    return set(connection.scalars(_covered(_every_unit(bound_unit), at, holds.c.id)))


def each_covered(connection: Connection, bound_unit: BoundUnit, at: datetime) -> Iterator[tuple[int, Key]]:
    """Each hold's id, with the key of each unit that it covers."""
    summary = _every_unit(bound_unit)
    key = map(bound_unit.dialect.values.key_out, summary.key)
    for hold, *values in connection.execute(_covered(summary, at, holds.c.id, *labelled(list(key)))):
        yield hold, tuple(values)


def _every_unit(bound_unit: BoundUnit) -> Summary:
    # Only these tables say whose a unit is, so the others need not be read.
    parts = tuple(part for part in bound_unit.unit.parts if part.anchor or part.attributes or part.authors)
    return summarize(replace(bound_unit, unit=replace(bound_unit.unit, parts=parts)), has_key)


def _covered(summary: Summary, at: datetime, *columns: Expr) -> Select[*tuple[Any, ...]]:
    covered = with_covering_holds(summary.table, subject_of(summary), summary.bound_unit.dialect, at)
    return sa.select(*columns).select_from(covered).distinct()
