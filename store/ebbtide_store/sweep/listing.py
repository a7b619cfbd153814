"""Lists units, each with its verdict. Nothing here writes, and a deletion judges its unit again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import CompoundSelect, Connection, Row, Select, Text, bindparam, select

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.text import NotUtf8, as_name
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.errors import StoreUnavailable
from ebbtide_store.holds.matcher import with_covering_holds
from ebbtide_store.holds.records import COLUMNS as HOLD_COLUMNS
from ebbtide_store.holds.records import HoldReport
from ebbtide_store.holds.records import describe as describe_hold
from ebbtide_store.holds.table import holds
from ebbtide_store.times import EARLIEST, UtcDateTime

from . import verdict as expiry
from .model import DEFAULT_TENANT, BoundUnit, Key, rows_in, variable
from .outcomes import COUNTS, Candidate, Swept
from .summaries import Summary, among, anchor_keys, is_key, roles_of, summarize
from .verdict import CUTOFF, HOLDS_AT, UNLABELLED_CUTOFF, Purpose

PAGE_SIZE = 2000

_TENANT = bindparam("tenant", type_=Text)


class Limits(NamedTuple):
    """The times by which units are judged."""

    purpose: Purpose
    holds_at: datetime
    # Nothing is older than EARLIEST, so by default nothing has expired.
    cutoff: datetime = EARLIEST
    unlabelled_cutoff: datetime = EARLIEST

    @classmethod
    def of_erasure(cls, scope: Mapping[str, str], holds_at: datetime) -> "Limits":
        return cls("erase owner" if "owner" in scope else "erase context", holds_at)

    @property
    def values(self) -> dict[str, datetime]:
        cutoffs = {CUTOFF.key: self.cutoff, UNLABELLED_CUTOFF.key: self.unlabelled_cutoff}
        return cutoffs | {HOLDS_AT.key: self.holds_at}


class Page(NamedTuple):
    units: list[Candidate]
    # The place to go on from, if there can be more.
    next: Key | None
    # Whether the times of the units' other rows were left unread. Some that seem expired may then be recent.
    skimmed: bool = False


def page(
    connection: Connection,
    bound_unit: BoundUnit,
    tenant: str,
    limits: Limits,
    *,
    after: Key | None = None,
    scope: Mapping[str, str] | None = None,
    counted: bool = False,
    skimmed: bool = False,
) -> Page:
    """The tenant's next units that may have expired. `scope` narrows them to an "owner" or a "context"."""
    scope = scope or {}
    default, resumed = tenant == DEFAULT_TENANT, after is not None
    query = _page_query(
        bound_unit, limits.purpose, tuple(scope), default, resumed, counted, skimmed, PAGE_SIZE
    )
    values: dict[str, Any] = {"tenant": tenant, **limits.values, **key_values(after or ())}
    values |= {f"only_{role}": value for role, value in scope.items()}
    found = [_candidate(row, bound_unit, counted) for row in connection.execute(query, values).all()]
    theirs = [each for each in found if _is_listed_under(tenant, each)]
    if len(found) < PAGE_SIZE:
        return Page(theirs, None, skimmed)
    # A key that cannot be read marks no place.
    places = [each.place for each in found if _is_utf8(each.place)]
    if not places:
        raise StoreUnavailable(f"{PAGE_SIZE:,} ids in a row are not UTF-8: correct them in the table")
    return Page(theirs, places[-1], skimmed)


def pages(
    database: Database,
    bound_unit: BoundUnit,
    tenant: str,
    limits: Limits,
    *,
    after: Key | None = None,
    scope: Mapping[str, str] | None = None,
    counted: bool = False,
    may_skim: Callable[[], bool] = lambda: False,
) -> Iterator[Page]:
    """Every `page` from this place on.

    Reading each message's time is most of a listing's cost, and the deletion reads them all again. So once
    a page has turned out to be a backlog, later pages are skimmed, for as long as `may_skim`.
    """
    in_backlog = False
    while True:
        skimmed = in_backlog and may_skim()
        with database.read(SCAN_SECONDS) as connection:
            current = page(
                connection,
                bound_unit,
                tenant,
                limits,
                after=after,
                scope=scope,
                counted=counted,
                skimmed=skimmed,
            )
        yield current
        if (after := current.next) is None:
            return
        in_backlog = _is_backlog(current.units)


def _is_backlog(units: Sequence[Candidate]) -> bool:
    """Whether nearly all of these units have expired, and none stays because of its times."""
    kept = [unit.verdict for unit in units if unit.verdict != "expired"]
    return len(kept) <= len(units) // 20 and {"recent", "undated", "unlabelled"}.isdisjoint(kept)


def pages_of(
    database: Database,
    bound_unit: BoundUnit,
    listed: Sequence[tuple[str, Key]],
    limits: Limits,
    *,
    after: Key | None = None,
    counted: bool = False,
) -> Iterator[Page]:
    """The units with these tenants and keys. One that is no more, or is now another tenant's, is "gone"."""
    for start in range(after[0] + 1 if after else 0, len(listed), PAGE_SIZE):
        some = listed[start : start + PAGE_SIZE]
        with database.read(SCAN_SECONDS) as connection:
            if bound_unit.indexed:
                database.dialect.prefer_indexes(connection)
            found = _with_keys(connection, bound_unit, [key for _, key in some], limits, counted)
        units = []
        for position, (tenant, key) in enumerate(some, start):
            unit = found.get(key)
            if unit is None or not _is_listed_under(tenant, unit):
                # A key that cannot be read finds nothing, so it goes on to be reported as a failure.
                name, verdict = (None, "gone") if _is_utf8(key) else (str(key[-1]), "expired")
                unit = Candidate(key, (), tenant, None, name, None, verdict, 0)
            units.append(unit._replace(place=(position,)))
        yield Page(units, units[-1].place if start + PAGE_SIZE < len(listed) else None)


def _with_keys(
    connection: Connection, bound_unit: BoundUnit, keys: Sequence[Key], limits: Limits, counted: bool
) -> dict[Key, Candidate]:
    typed = bound_unit.dialect.values.key_table(keys, bound_unit.unit.anchors[0].key)
    query = _judged(
        summarize(bound_unit, among(typed), counted=counted), limits.purpose, counted, age=sa.null()
    )
    units = (_candidate(row, bound_unit, counted) for row in connection.execute(query, limits.values))
    found = {unit.key: unit for unit in units}
    # Under a collation that ignores case, a unit can come back under another spelling of its key.
    missing = {key: examine(connection, bound_unit, key, limits) for key in keys if key not in found}
    return found | {key: unit for key, unit in missing.items() if unit}


def examine(connection: Connection, bound_unit: BoundUnit, key: Key, limits: Limits) -> Candidate | None:
    """The unit with this key, if it still exists."""
    row = connection.execute(_one_query(bound_unit, limits.purpose), limits.values | key_values(key)).first()
    return _candidate(row, bound_unit, counted=True) if row else None


def in_scope(
    database: Database, bound_unit: BoundUnit, tenant: str, scope: Mapping[str, str]
) -> Iterator[Candidate]:
    """Every unit of an owner or with a context id, whatever its age, judged as an erasure would."""
    limits = Limits.of_erasure(scope, database.now())
    for each in pages(database, bound_unit, tenant, limits, scope=scope, counted=True):
        yield from each.units


def matching(
    connection: Connection, bound_unit: BoundUnit, keys: Select[Any] | CompoundSelect[Any], limits: Limits
) -> list[Candidate]:
    """The units whose keys this query gives, whatever their age and tenant, each with its size."""
    summary = summarize(bound_unit, among(keys.cte("ebbtide_matching")), counted=True)
    query = _judged(summary, limits.purpose, counted=True, age=sa.null())
    return [_candidate(row, bound_unit, counted=True) for row in connection.execute(query, limits.values)]


def blocking_tasks(connection: Connection, bound_unit: BoundUnit, key: Key) -> list[Row[Any, Any]]:
    """The id and state of some tasks that keep this context."""
    queries = [
        rows_in(part, bound_unit.key)
        .add_columns(part.id[-1], sa.func.substr(part.state, 1, 64))
        .where(expiry.is_unfinished(part))
        for part in bound_unit.unit.parts
        if part.state is not None
    ]
    return [row for query in queries for row in connection.execute(query.limit(20), key_values(key))]


def holds_on(connection: Connection, bound_unit: BoundUnit, key: Key, at: datetime) -> list[HoldReport]:
    """The holds that cover the unit with this key."""
    if not bound_unit.holds_exist:
        return []
    summary = summarize(bound_unit, is_key(bound_unit.key))
    covered = with_covering_holds(summary.table, expiry.subject_of(summary), bound_unit.dialect, at)
    query = select(*HOLD_COLUMNS).select_from(covered).distinct().order_by(holds.c.id)
    return [describe_hold(row) for row in connection.execute(query, key_values(key))]


def is_readable(unit: Candidate) -> bool:
    return _is_utf8((*unit.key, unit.tenant, unit.owner, unit.context, unit.task))


def _is_utf8(values: Sequence[Any]) -> bool:
    return not any(isinstance(value, NotUtf8) for value in values)


def key_values(key: Key) -> dict[str, Any]:
    """The values of the variables in `BoundUnit.key`."""
    return {f"ebbtide_key{position}": value for position, value in enumerate(key)}


def _is_listed_under(tenant: str, unit: Candidate) -> bool:
    # An erasure must report a unit that it cannot take because another tenant shares it.
    return unit.tenant == tenant or unit.verdict == "shared"


@lru_cache(maxsize=256)
def _page_query(
    bound_unit: BoundUnit,
    purpose: Purpose,
    scope: tuple[str, ...],
    default: bool,
    resumed: bool,
    counted: bool,
    skimmed: bool,
    size: int,
) -> Select[Any]:
    unit, aged = bound_unit.unit, purpose == "expiry"
    # A blank label is listed under the default tenant. Any other is a plain equality, which an index serves.
    exact = unit.tenant_never_blank or not default
    fixed = unit.tenant_role if exact and not unit.tenant_separator and len(unit.key) > 1 else None
    order = [position for position, role in enumerate(unit.key) if role != fixed]
    by_age = aged and unit.oldest_first

    def place(key: Sequence[Expr], time: Expr | None) -> list[Any]:
        columns = [key[position] for position in order]
        return [time, *columns] if by_age else columns

    # An expired unit has only old rows, so any row of its anchors leads to it.
    sources = []
    for part in unit.anchors:
        roles = roles_of(bound_unit, part)
        label = expiry.tenant_label(bound_unit, roles)
        tenant = as_text(label) if exact and label is not None else expiry.tenant_of(bound_unit, roles)
        query = anchor_keys(part).where(tenant == _TENANT)
        for role in scope:
            # A chat can also be named by the id of its thread.
            names = unit.context_roles if role == "context" and role in unit.context_roles else (role,)
            wanted = bindparam(f"only_{role}", type_=Text)
            query = query.where(sa.or_(*(as_text(roles.get(name, sa.null())) == wanted for name in names)))
        assert part.time is not None
        if aged and part.one_time is not None:
            query = query.group_by(*part.key).having(part.one_time < CUTOFF)
        else:
            query = query.where(part.time < CUTOFF) if aged else query
            query = query if part.single else query.distinct()
        if resumed:
            time = sa.cast(variable(f"key{len(unit.key)}", Text()), UtcDateTime)
            query = query.where(
                sa.tuple_(*place(part.key, part.time)) > sa.tuple_(*place(bound_unit.key, time))
            )
        sources.append(query.order_by(*place(part.key, part.time)).limit(size))
    keys = sources[0]
    if len(sources) > 1:
        pooled = sa.union_all(*(select(source.subquery()) for source in sources)).subquery()
        keys = select(pooled).distinct().order_by(*place(list(pooled.c), None)).limit(size)
    summary = summarize(bound_unit, among(keys.cte("ebbtide_keys")), counted=counted, skimmed=skimmed)
    # The age is passed as text, since Python could not decode a junk time.
    judged = _judged(summary, purpose, counted, age=as_text(summary["newest"]) if by_age else sa.null())
    return judged.order_by(*place(summary.key, summary["newest"]))


@lru_cache(maxsize=256)
def _one_query(bound_unit: BoundUnit, purpose: Purpose) -> Select[Any]:
    return _judged(
        summarize(bound_unit, is_key(bound_unit.key), counted=True), purpose, counted=True, age=sa.null()
    )


def _judged(summary: Summary, purpose: Purpose, counted: bool, age: Expr) -> Select[Any]:
    """The columns that `_candidate` reads."""
    columns: list[Expr] = [
        *(summary.bound_unit.dialect.values.key_out(column) for column in summary.key),
        age,
        summary.tenant,
        *(summary.role(name) for name in ("owner", "context", "task")),
        expiry.verdict(summary, purpose),
        summary["dated_rows"],
    ]
    if counted:
        keep_rule = sa.case((expiry.is_kept(summary), summary.keep_rule))
        columns += [summary.last_write, keep_rule, summary.unlabelled, *map(summary.count, COUNTS)]
    return select(*(column.label(f"c{n}") for n, column in enumerate(columns))).select_from(summary.table)


def _candidate(row: Sequence[Any], bound_unit: BoundUnit, counted: bool) -> Candidate:
    width = len(bound_unit.unit.key)
    key, (age, tenant, owner, context, task, verdict, dated_rows, *details) = tuple(row[:width]), row[width:]
    tenant, owner, context, task = map(as_name, (tenant, owner, context, task))
    place = key if age is None else (*key, age)
    unit = Candidate(key, place, tenant, owner, context, task, verdict, dated_rows)
    if not counted:
        return unit
    newest, keep_rule, unlabelled, *counts = details
    return unit._replace(
        last_write=newest if newest > EARLIEST else None,
        size=Swept(*map(int, counts)),
        keep_rule=None if keep_rule is None else bound_unit.unit.keep_rules[keep_rule],
        unlabelled=bool(unlabelled),
    )
