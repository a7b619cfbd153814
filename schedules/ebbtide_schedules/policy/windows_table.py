"""Reads the windows that tenants have chosen, from the application's table that `[windows_from]` names."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal
from uuid import UUID
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from sqlalchemy.types import TypeEngine

from ebbtide_store import StoreUnavailable
from ebbtide_store.db.database import STATEMENT_SECONDS, Database
from ebbtide_store.db.reading import read_latest
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.durations import parse_stored
from ebbtide_store.names import fold

from .model import IN_MINUTES, Policy, WindowsFrom

MOST_ROWS = 1_000_000
# A value in the table that is no window.
INVALID: Literal["invalid"] = "invalid"
# For more tenants than this, the whole table is read.
_MOST_NAMED = 2000
# Values are cut to this length. It is longer than any duration, so a cut value is still refused.
_LONGEST_VALUE = 200
_NAMES_FRESH_FOR = timedelta(seconds=30)

# None is forever.
Value = timedelta | Literal["invalid"] | None


@dataclass(frozen=True)
class Table:
    """What the table says."""

    # By tenant and window. A tenant that has not chosen has no entry.
    values: Mapping[tuple[str, str], Value] = field(default_factory=dict)
    # The tenant of every row, chosen or not, under the folded form that its spellings share.
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Why the table could not be read, if it could not.
    error: str | None = None


@dataclass(frozen=True)
class _Index:
    """What the last read of the whole table learnt. With it, a few tenants' rows are found without a scan."""

    settings: WindowsFrom
    read_at: datetime
    tenant_type: TypeEngine[Any]
    names: Mapping[str, Sequence[str]]


_indexes = WeakKeyDictionary[Database, _Index]()


def read(database: Database, policy: Policy, tenants: Collection[str] | None) -> Table:
    """What these tenants have chosen under any spelling of their names, or what all tenants have."""
    if not (settings := policy.windows_from):
        return Table()
    index, now = _indexes.get(database), database.now()
    try:
        fresh = index and index.settings == settings and abs(now - index.read_at) < _NAMES_FRESH_FOR
        if index and fresh and tenants is not None and len(tenants) <= _MOST_NAMED:
            spellings = {name for tenant in tenants for name in index.names.get(fold(tenant), ())}
            rows = _rows(database, settings, index.tenant_type, {*tenants, *spellings})
        else:
            rows = _rows(database, settings, sa.types.NULLTYPE, None)
            index = _indexes[database] = _Index(settings, now, _tenant_type(database, settings), _names(rows))
    except StoreUnavailable as error:
        return Table(error=f"[windows_from] cannot read {settings.table!r}: {error}")
    values: dict[tuple[str, str], Value] = {}
    first: dict[tuple[str, str], str | None] = {}
    for tenant, *texts in rows:
        for window, text in zip(settings.columns, texts, strict=True):
            key = str(tenant), window
            if first.setdefault(key, text) != text:
                # Two rows of one tenant disagree.
                values[key] = INVALID
            elif text is not None:
                values.setdefault(key, _value(text, settings.unit, window))
    return Table(values, index.names)


def _rows(
    database: Database, settings: WindowsFrom, tenant_type: TypeEngine[Any], only: Collection[str] | None
) -> Sequence[Sequence[str | None]]:
    """Each row's tenant and then its windows. They are read as text, so that no value can fail to load."""
    columns: dict[str, sa.ColumnClause[Any]] = {name: sa.column(name) for name in settings.columns.values()}
    tenant = sa.column(settings.tenant, tenant_type)
    source = sa.table(settings.table, tenant, *columns.values(), schema=settings.schema_name)
    name = sa.cast(tenant, sa.Text)
    windows = (
        sa.func.substr(sa.cast(source.c[column], sa.Text), 1, _LONGEST_VALUE)
        for column in settings.columns.values()
    )
    query = sa.select(name.label("tenant"), *windows).where(name > "").limit(MOST_ROWS + 1)
    if only is not None:
        query = query.where(_is_one_of(database, tenant, only))
    with read_latest(database, STATEMENT_SECONDS) as connection:
        # A row that row-level security hides would pass for a tenant with no choice.
        database.dialect.read_strictly(connection)
        if only is not None:
            database.dialect.prefer_indexes(connection)
        rows = connection.execute(query).all()
    if len(rows) > MOST_ROWS:
        raise StoreUnavailable(f"it has over {MOST_ROWS:,} rows: name a view of the tenants that chose")
    return rows


def _is_one_of(database: Database, tenant: Expr, names: Collection[str]) -> Expr:
    """Whether the column holds one of these names.

    It compares in the column's own type where the names allow that, because a cast would bypass the index.
    """
    if isinstance(tenant.type, sa.Integer) and all(re.fullmatch("[0-9]{1,18}", name) for name in names):
        return sa.type_coerce(tenant, sa.BigInteger).in_([int(name) for name in names])
    if isinstance(tenant.type, sa.Uuid):
        uuids = (name for name in names if re.fullmatch("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", name))
        return tenant.in_([UUID(name) for name in uuids])
    return database.dialect.values.is_one_of(as_text(tenant), names)


def _tenant_type(database: Database, settings: WindowsFrom) -> TypeEngine[Any]:
    with database.read() as connection:
        columns = sa.inspect(connection).get_columns(settings.table, settings.schema_name)
    return next((each["type"] for each in columns if each["name"] == settings.tenant), sa.types.NULLTYPE)


def _names(rows: Sequence[Sequence[str | None]]) -> dict[str, list[str]]:
    names = defaultdict(list)
    for tenant in sorted({str(row[0]) for row in rows}):
        names[fold(tenant)].append(tenant)
    return dict(names)


@lru_cache(maxsize=4096)
def _value(text: str, unit: str | None, window: str) -> Value:
    try:
        return parse_stored(text, unit, m_is_minutes=window in IN_MINUTES)
    except ValueError:
        return INVALID
