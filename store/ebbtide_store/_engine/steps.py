"""The statements of one unit's transaction. The plain path and the fast path both run exactly these."""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Integer, Select, Text, func, select
from sqlalchemy.types import TypeEngine

from .._books.holds import HOLDS_LOCK
from .._books.tables import audit
from .._time import UtcDateTime
from .listing import is_key
from .model import Expr, Part
from .report import COUNTS
from .rules import Match, Rules, Summary, Total, fact_type, facts_of, named
from .sql import UNTIMED

# Well under PostgreSQL's deadlock_timeout, so that it is never the writer who is made to fail.
LOCK_WAIT = "50ms"

_TEXT, _INTEGER, _TIME = Text(), Integer(), UtcDateTime()
# What the statements are told: about the batch, about the unit in hand (with its key), and by the recheck.
BATCH_VALUES: Mapping[str, TypeEngine[Any]] = {
    **dict.fromkeys(("action", "tenant", "layout", "reason", "actor", "run"), _TEXT),
    **dict.fromkeys(("at", "cutoff", "holds_at"), _TIME),
    "batch": sa.BigInteger(),
}
UNIT_VALUES: Mapping[str, TypeEngine[Any]] = {
    **dict.fromkeys(("owner", "context", "task"), _TEXT),
    **dict.fromkeys(("position", "dated_rows"), _INTEGER),
}
RECHECK_VALUES: Mapping[str, TypeEngine[Any]] = {"verdict": _TEXT, **dict.fromkeys(COUNTS, _INTEGER)}

Variable = Callable[[str, TypeEngine[Any]], Expr]


@dataclass(frozen=True)
class Step:
    statement: Select[Any] | sa.Delete | sa.Update
    # The variables that take the columns of its one row,
    into: Sequence[str] = ()
    # or the one that takes the number of rows it changed.
    rowcount_into: str | None = None


@dataclass(frozen=True)
class Steps:
    """In the order that they run."""

    # Orders this transaction against the placing of a hold, and stops it from waiting on writers.
    guards: list[Expr]
    # Each with whether the unit is gone if it finds no row. Going on unlocked could meet half of a new one.
    locks: list[tuple[Select[Any], bool]]
    # Each table's rows go, and say what they were. Judging the very rows deleted leaves no gap: one that
    # arrived a moment ago is either among them, and spoils the verdict, or not deleted at all.
    removals: list[Step]
    # Gives RECHECK_VALUES. Anything but "expired" must be rolled back.
    recheck: Select[Any]
    # The last look and the audit row. If it inserts nothing, the transaction must be rolled back.
    record: sa.Insert
    variables: Mapping[str, TypeEngine[Any]]
    # Those of them that are given anew for each unit.
    given: list[str]


def steps(rules: Rules, make_variable: Variable, *, erasing: bool) -> Steps:
    unit, variables = rules.unit, {}

    def variable(name: str, kind: TypeEngine[Any]) -> Expr:
        variables[name] = kind
        return make_variable(name, kind)

    value = {
        name: variable(name, kind) for name, kind in {**BATCH_VALUES, **UNIT_VALUES, **RECHECK_VALUES}.items()
    }
    key = [rules.sql.key_in(variable(f"key{n}", _TEXT), c) for n, c in enumerate(unit.anchors[0].key)]
    match, given = is_key(key), [*UNIT_VALUES, *(f"key{n}" for n in range(len(key)))]

    removals: list[Step] = []
    subtotals = defaultdict(list)
    totals = rules.totals({name for part in unit.parts for name in facts_of(part, counted=True)})
    for number, part in enumerate(unit.parts):
        theirs = rules.totals(facts_of(part, counted=True))
        if part.time is UNTIMED:
            del theirs["newest"], theirs["oldest"]
        into = {f"part{number}_{name}": total for name, total in theirs.items()}
        removals += _removal(rules, part, match, into)
        for name, (holder, total) in zip(theirs, into.items(), strict=True):
            kind = _INTEGER if total.aggregate == "count" else fact_type(total.fact)
            subtotals[name].append(variable(holder, kind))
    combined = {name: _combined(rules, total, subtotals[name]) for name, total in totals.items()}
    summary = Summary(rules, select(*named(combined)).subquery("summary"), key)
    recheck, record = _recheck(summary, value, erasing), _record(rules, match, value)
    if not rules.sql.postgres:
        # BEGIN IMMEDIATE has shut every writer out.
        return Steps([], [], removals, recheck, record, variables, given)
    guards: list[Expr] = [
        func.pg_advisory_xact_lock_shared(sa.literal(HOLDS_LOCK, sa.BigInteger)),
        func.set_config("lock_timeout", LOCK_WAIT, sa.true()),
    ]
    locks = [
        (
            rules.rows(part, match).add_columns(sa.true()).with_for_update(nowait=True, of=part.table),
            unit.anchors == [part],
        )
        for part in unit.locks
    ]
    return Steps(guards, locks, removals, recheck, record, variables, given)


def _removal(rules: Rules, part: Part, match: Match, into: Mapping[str, Total]) -> list[Step]:
    """Each table by the cheapest statement that gives its totals, since starting one is most of its cost."""
    facts = facts_of(part, counted=True)
    removal = sa.delete(part.table) if part.reset is None else sa.update(part.table).values(**part.reset)
    removal = removal.where(rules.condition(part, match))
    if not facts:
        return [Step(removal)]
    counts_rows = any(isinstance(amount, int) and amount == 1 for amount in part.counts.values())
    if len(into) == 1 and (counts_rows or part.time is UNTIMED):
        return [Step(removal, rowcount_into=next(iter(into)))]

    def totals(rows: sa.FromClause) -> Step:
        return Step(select(*(total.over(rows) for total in into.values())), list(into))

    if part.reset is not None or not rules.sql.postgres:
        # An update would return the new values, so read the locked rows first.
        return [totals(rules.rows(part, match).add_columns(*named(facts)).subquery()), Step(removal)]
    if part.single:
        own = (sa.literal(1) if total.aggregate == "count" else facts[total.fact] for total in into.values())
        return [Step(removal.returning(*(each.label(None) for each in own)), list(into))]
    return [totals(removal.returning(*named(facts)).cte("ebbtide_removed"))]


def _combined(rules: Rules, total: Total, subtotals: Sequence[Expr]) -> Expr:
    if total.aggregate in ("count", "sum"):
        return reduce(operator.add, (func.coalesce(each, 0) for each in subtotals))
    if len(subtotals) == 1:
        return subtotals[0]
    if rules.sql.postgres:
        return (func.greatest if total.aggregate == "max" else func.least)(
            *subtotals, type_=subtotals[0].type
        )
    # SQLite's max(a, b) is NULL if either is. Its aggregate passes over NULL.
    rows = sa.union_all(*(select(each.label(total.fact)) for each in subtotals)).subquery()
    return select(total.over(rows)).scalar_subquery()


def _recheck(summary: Summary, value: Mapping[str, Expr], erasing: bool) -> Select[Any]:
    dated_rows = summary.table.c.dated_rows
    changed = [summary.tenant != value["tenant"], summary.role("owner").is_distinct_from(value["owner"])]
    if not erasing:
        # Catches a write that carries an old time, or none.
        changed.append(dated_rows > value["dated_rows"])
    verdict = sa.case(
        (dated_rows == 0, "gone"),
        (sa.or_(*changed), "written_since"),
        else_=summary.verdict(None if erasing else value["cutoff"], value["holds_at"]),
    )
    counts = (summary.count(name).label(name) for name in COUNTS)
    return select(verdict.label("verdict"), *counts).select_from(summary.table)


def _record(rules: Rules, match: Match, value: Mapping[str, Expr]) -> sa.Insert:
    row = select(*(value[column.name] for column in audit.c))
    for part in rules.unit.last_look:
        row = row.where(~rules.rows(part, match).add_columns(sa.true()).exists())
    return sa.insert(audit).from_select(list(audit.c), row)
