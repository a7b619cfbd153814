"""Folds the rows that are in the tables now into one row of totals for each unit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import CTE, Select, Subquery, func

from ebbtide_store.db.values import UNTIMED, Expr
from ebbtide_store.times import UtcDateTime

from .model import BoundUnit, Part, equal, rows_of, unit_key
from .outcomes import COUNTS
from .verdict import Totals, facts_of, fold, folds, number

# Given a table's key columns, says which units are meant.
Match = Callable[[Sequence[Expr]], Expr]


@dataclass(frozen=True, eq=False)
class Summary(Totals):
    """Totals that are the columns of a subquery, with a row for each unit."""

    table: Subquery

    @property
    def last_write(self) -> Expr:
        """The newest time, or `UNTIMED` where none can be read. Python could not decode a junk value."""
        return sa.type_coerce(sa.case((self["newest"] > UNTIMED, self["newest"]), else_=UNTIMED), UtcDateTime)

    @property
    def keep_rule(self) -> Expr:
        """The position in `Unit.keep_rules` of a rule that keeps the unit, or NULL."""
        return self.folded.get("keep_rule", sa.cast(sa.null(), sa.Integer))


def summarize(
    bound_unit: BoundUnit,
    match: Match,
    *,
    counted: bool = False,
    skimmed: bool = False,
    sums: Callable[[Part], Mapping[str, Expr]] = lambda _: {},
) -> Summary:
    """One row for each matching unit. Counting what each holds means reading more tables.

    If `skimmed`, only the time of a unit's own row is read. Its other rows are counted, and taken to be old.
    `sums` names further totals, and gives what each row of a part adds to them.
    """
    unit = bound_unit.unit
    facts = {part: facts_of(unit, part) | (_amounts(part) if counted else {}) for part in unit.parts}
    for part in unit.parts if skimmed else ():
        if part.time is not None and not (part.anchor and part.single):
            facts[part]["written"] = UNTIMED
    absent = {name: _blank(name) for theirs in facts.values() for name in theirs}
    summed = {name: number(0) for part in unit.parts for name in sums(part)}
    facts, absent = {part: {**facts[part], **sums(part)} for part in unit.parts}, absent | summed
    selects = [
        rows_of(part, match(unit_key(part))).add_columns(*labelled(unit_key(part)), *named(absent | theirs))
        for part, theirs in facts.items()
        if theirs
    ]
    pooled = sa.union_all(*selects).subquery("facts")
    key = list(pooled.c)[: len(unit.key)]
    totals = {
        name: fold(bound_unit, how, pooled.c[fact]) for name, (how, fact) in folds(unit, absent).items()
    }
    totals |= {name: func.sum(pooled.c[name]) for name in summed}
    totals["dated_rows"] = func.count(pooled.c.written)
    table = sa.select(*named(totals), *key).group_by(*key).subquery("summary")
    return Summary(bound_unit, list(table.c)[-len(key) :], {name: table.c[name] for name in totals}, table)


def is_key(key: Sequence[Expr]) -> Match:
    return lambda columns: equal(columns, key)


def among(keys: CTE) -> Match:
    return lambda columns: sa.tuple_(*columns).in_(sa.select(keys))


def has_key(columns: Sequence[Expr]) -> Expr:
    """Matches every unit."""
    return sa.and_(*(column.is_not(None) for column in columns))


def anchor_keys(part: Part) -> Select[Any]:
    """The unit's key, for each row of an anchor that is worth listing."""
    worth_listing = [] if part.nominates is None else [part.nominates]
    return rows_of(part, has_key(part.key), *worth_listing).add_columns(*labelled(part.key))


def roles_of(bound_unit: BoundUnit, part: Part) -> dict[str, Expr]:
    """The tenant, owner and context of an anchor's row, as far as that row can say."""
    return dict(zip(bound_unit.unit.key, part.key, strict=True)) | dict(part.attributes)


def named(columns: Mapping[str, Expr]) -> list[Expr]:
    return [column.label(name) for name, column in columns.items()]


def labelled(key: Sequence[Expr]) -> list[Expr]:
    return [column.label(f"k{position}") for position, column in enumerate(key)]


def _amounts(part: Part) -> dict[str, Expr]:
    return {name: number(each) if isinstance(each, int) else each for name, each in part.counts.items()}


def _blank(fact: str) -> Expr:
    """Stands in for a fact in the rows of a table that does not have it."""
    if fact in (*COUNTS, "texts"):
        return number(0)
    kinds: dict[str, Any] = {"written": UtcDateTime(), "unfinished": sa.Integer(), "keep_rule": sa.Integer()}
    return sa.cast(sa.null(), kinds.get(fact, sa.Text()))
