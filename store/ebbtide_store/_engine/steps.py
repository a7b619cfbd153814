"""The statements of one unit's transaction. The plain path and the fast path both run exactly these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
from .rules import Match, Rules, Summary, gives_facts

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
class Steps:
    # Orders this transaction against the placing of a hold, and stops it from waiting on writers.
    guards: list[Expr]
    locks: list[Select[Any]]
    # Gives RECHECK_VALUES. Anything but "expired" must be rolled back.
    recheck: Select[Any]
    deletes: list[sa.Delete | sa.Update]
    # The last look and the audit row. If it inserts nothing, the transaction must be rolled back.
    record: sa.Insert


def steps(rules: Rules, variable: Variable, *, erasing: bool) -> Steps:
    unit = rules.unit
    value = {
        name: variable(name, kind) for name, kind in {**BATCH_VALUES, **UNIT_VALUES, **RECHECK_VALUES}.items()
    }
    key = [rules.sql.key_in(variable(f"key{n}", _TEXT), c) for n, c in enumerate(unit.anchors[0].key)]
    match = is_key(key)
    removals = {part: _removal(rules, part, match) for part in unit.parts}
    record = _record(rules, match, value)
    if not rules.sql.postgres:
        # BEGIN IMMEDIATE has shut every writer out, so nothing can change between these statements.
        recheck = _recheck(_summary(rules, match, key, {}), value, erasing)
        return Steps([], [], recheck, list(removals.values()), record)

    # One statement deletes and judges the very rows that it deleted. A row that arrived a moment ago is
    # then either among them, and spoils the verdict, or not deleted at all.
    removed = {
        part: statement.returning(*rules.facts(part, counted=True)).cte(f"ebbtide_removed{number}")
        for number, (part, statement) in enumerate(removals.items())
    }
    deleted = {part: rows for part, rows in removed.items() if part.reset is None}
    recheck = _recheck(_summary(rules, match, key, deleted), value, erasing).add_cte(*removed.values())
    guards: list[Expr] = [
        func.pg_advisory_xact_lock_shared(sa.literal(HOLDS_LOCK, sa.BigInteger)),
        func.set_config("lock_timeout", LOCK_WAIT, sa.true()),
    ]
    locks = [
        rules.rows(part, match).add_columns(sa.true()).with_for_update(nowait=True, of=part.table)
        for part in unit.locks
    ]
    return Steps(guards, locks, recheck, [], record)


def _removal(rules: Rules, part: Part, match: Match) -> sa.Delete | sa.Update:
    statement = sa.delete(part.table) if part.reset is None else sa.update(part.table).values(**part.reset)
    return statement.where(rules.condition(part, match))


def _summary(rules: Rules, match: Match, key: list[Expr], deleted: Mapping[Part, sa.CTE]) -> Summary:
    facts = [
        select(deleted[part])
        if part in deleted
        else rules.rows(part, match).add_columns(*rules.facts(part, counted=True))
        for part in rules.unit.parts
        if gives_facts(part, counted=True)
    ]
    return rules.fold(sa.union_all(*facts).subquery("facts"), key, grouped=False)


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
