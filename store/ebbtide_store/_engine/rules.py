"""The one definition of "expired". Listing, counting, explaining and deleting all judge by it.

Each table of a unit gives *facts*, one row of them for each of its own. A *summary* folds a unit's
facts into one row, and `verdict` reads that.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import FromClause, Select, Subquery, Text, case, cast, func, literal, null, select

from .._books.holds import covers
from .._time import UtcDateTime
from .model import DEFAULT_TENANT, Expr, Part, Unit
from .sql import UNTIMED, Sql, as_text

# Given a table's key columns, says which units are meant.
Match = Callable[[Sequence[Expr]], Expr]

_ZERO, _ONE = sa.literal_column("0", sa.Integer), sa.literal_column("1", sa.Integer)


@dataclass(frozen=True, eq=False)
class Rules:
    unit: Unit
    sql: Sql
    # False on a database that has no table of holds, and so no holds.
    holds_exist: bool
    # Whether an index leads to a unit's rows in every table.
    indexed: bool

    def rows(self, part: Part, match: Match) -> Select[Any]:
        """A select with no columns yet, over the part's rows in the matching units."""
        source: FromClause = part.table
        child, conditions = part, [part.where]
        while child.parent:
            source = source.join(child.parent.table, equal(child.key, child.parent.id))
            child = child.parent
            conditions.append(child.where)
        return select().select_from(source).where(match(child.key), *(c for c in conditions if c is not None))

    def condition(self, part: Part, match: Match) -> Expr:
        """The same rows, as a condition on the part's own table."""
        if part.parent:
            found: Expr = sa.tuple_(*part.key).in_(self.rows(part.parent, match).add_columns(*part.parent.id))
        else:
            found = match(part.key)
        return found if part.where is None else sa.and_(found, part.where)

    def facts(self, part: Part, *, counted: bool) -> list[Expr]:
        unit = self.unit
        facts: dict[str, Expr] = {"written": cast(null(), UtcDateTime) if part.time is None else part.time}
        if any(each.state is not None for each in unit.parts):
            facts["unfinished"] = _ZERO if part.state is None else case((blocks(part), _ONE), else_=_ZERO)
        for role in unit.attributes:
            facts[role] = as_text(part.attributes.get(role, null()))
        for name in self.counted if counted else ():
            amount = part.counts.get(name, 0)
            facts[name] = sa.literal_column(str(amount), sa.Integer) if isinstance(amount, int) else amount
        return [fact.label(name) for name, fact in facts.items()]

    @property
    def counted(self) -> list[str]:
        return sorted({name for part in self.unit.parts for name in part.counts})

    def summary(self, match: Match, *, counted: bool = False) -> "Summary":
        """One row for each matching unit. Counting what it holds means reading more tables."""
        selects = [
            self.rows(part, match).add_columns(*labelled(unit_key(part)), *self.facts(part, counted=counted))
            for part in self.unit.parts
            if gives_facts(part, counted)
        ]
        facts = sa.union_all(*selects).subquery("facts")
        key = list(facts.c)[: len(self.unit.key)]
        return self.fold(facts, key, grouped=True)

    def fold(self, facts: Subquery, key: Sequence[Expr], *, grouped: bool) -> "Summary":
        unit, written = self.unit, facts.c.written
        totals: dict[str, Expr] = {
            "newest": func.max(written),
            "oldest": func.min(written),
            "dated_rows": func.count(written),
        }
        for name in ("unfinished", *unit.attributes):
            if name in facts.c:
                totals[name] = func.max(facts.c[name])
        for role in unit.attributes if unit.attributes_vary else ():
            totals[f"mixed_{role}"] = func.min(facts.c[role]) != func.max(facts.c[role])
        totals |= {name: func.sum(facts.c[name]) for name in self.counted if name in facts.c}
        query = select(*(total.label(name) for name, total in totals.items()))
        if not grouped:
            return Summary(self, query.subquery("summary"), key)
        table = query.add_columns(*key).group_by(*key).subquery("summary")
        return Summary(self, table, list(table.c)[-len(key) :])

    def roles(self, part: Part) -> dict[str, Expr]:
        """Whose a row of an anchor is, as far as that row can say."""
        return dict(zip(self.unit.key, part.key, strict=True)) | dict(part.attributes)

    def tenant_source(self, roles: Mapping[str, Expr]) -> Expr | None:
        source = roles.get(self.unit.tenant_role)
        if source is None or not self.unit.tenant_separator:
            return source
        return self.sql.prefix(as_text(source), self.unit.tenant_separator)

    def tenant(self, roles: Mapping[str, Expr]) -> Expr:
        source = self.tenant_source(roles)
        if source is None:
            return literal(DEFAULT_TENANT, Text)
        if self.unit.tenant_never_blank:
            return source
        return func.coalesce(func.nullif(as_text(source), ""), DEFAULT_TENANT, type_=Text)


@dataclass(frozen=True, eq=False)
class Summary:
    rules: Rules
    table: Subquery
    key: Sequence[Expr]

    @property
    def _roles(self) -> dict[str, Expr]:
        unit = self.rules.unit
        return dict(zip(unit.key, self.key, strict=True)) | {r: self.table.c[r] for r in unit.attributes}

    @property
    def tenant(self) -> Expr:
        return self.rules.tenant(self._roles)

    def role(self, name: str) -> Expr:
        return as_text(self._roles.get(name, null()))

    def count(self, name: str) -> Expr:
        if name == "contexts":
            return _ONE if self.rules.unit.kind == "context" else _ZERO
        return self.table.c.get(name, _ZERO)

    def mixed(self, role: str) -> Expr:
        """Whether the unit's rows name more than one tenant, or owner."""
        return self.table.c.get(f"mixed_{role}", sa.false())

    def hold_conditions(self, at: Expr) -> list[Expr]:
        unit = self.rules.unit
        return covers(
            at,
            tenant=self.tenant,
            owner=self.role("owner"),
            context=self.role("context") if unit.records("context") else None,
            # Where the owner cannot be told, any owner's hold may be meant for this.
            owner_unknown=self.mixed("owner") if unit.records("owner") else sa.true(),
        )

    def held(self, at: Expr) -> Expr:
        conditions = self.hold_conditions(at) if self.rules.holds_exist else []
        return sa.or_(sa.false(), *(sa.exists().where(condition) for condition in conditions))

    def verdict(self, cutoff: Expr | None, holds_at: Expr) -> Expr:
        """Why the unit stays, or "expired". No cutoff is erasure, which sets age and state aside."""
        column = self.table.c
        no_one_tenant = self.mixed(self.rules.unit.tenant_role)
        if cutoff is None:
            reasons = {"held": self.held(holds_at), "shared": sa.or_(no_one_tenant, self.mixed("owner"))}
        else:
            reasons = {
                "recent": column.newest >= cutoff,
                "held": self.held(holds_at),
                "unfinished": column.get("unfinished", _ZERO) > _ZERO,
                "undated": sa.or_(column.oldest < UNTIMED, column.newest.is_(None), no_one_tenant),
            }
        return case(*((applies, reason) for reason, applies in reasons.items()), else_="expired")


def gives_facts(part: Part, counted: bool) -> bool:
    return part.time is not None or part.state is not None or (counted and bool(part.counts))


def blocks(part: Part) -> Expr:
    """Whether a task's state keeps its context. NULL and unheard-of states do."""
    assert part.state is not None
    return part.state.in_(part.sweepable).is_not(sa.true())


def unit_key(part: Part) -> tuple[Expr, ...]:
    return unit_key(part.parent) if part.parent else part.key


def labelled(key: Sequence[Expr]) -> list[Expr]:
    return [column.label(f"k{position}") for position, column in enumerate(key)]


def equal(left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    return sa.and_(*(a == b for a, b in zip(left, right, strict=True)))
