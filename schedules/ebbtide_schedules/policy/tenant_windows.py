"""Reads the windows that tenants have chosen, from a table of the application's."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from ebbtide_store.db.database import STATEMENT_SECONDS, Database
from ebbtide_store.db.reading import read_latest
from ebbtide_store.errors import StoreUnavailable

MOST_ROWS = 1_000_000
# For more tenants than this, the whole table is read.
_MOST_NAMED = 2000
# Longer than any duration, so that what is cut short here is still refused as one.
_LONGEST_VALUE = 200
_SETTINGS = {
    # Without the second, a row that row-level security hides would pass for a tenant with no choice.
    "postgresql": ["SET LOCAL IntervalStyle = iso_8601; SET LOCAL row_security = off"],
    "sqlite": [],
}


def read(
    database: Database,
    schema: str | None,
    table: str,
    tenant: str,
    columns: Sequence[str],
    only: Collection[str] | None = None,
) -> Sequence[Sequence[str | None]]:
    """Each row's tenant and then its `columns`, as text, in one query. It has at least the rows of `only`.

    As text, no value can fail to load and so hide the other tenants' rows.
    """
    source = sa.table(table, *map(sa.column, {tenant, *columns}), schema=schema)
    name = sa.cast(source.c[tenant], sa.Text)
    values = (sa.func.substr(sa.cast(source.c[column], sa.Text), 1, _LONGEST_VALUE) for column in columns)
    query = sa.select(name.label("tenant"), *values).where(name > "").limit(MOST_ROWS + 1)
    if only is not None and len(only) <= _MOST_NAMED:
        query = query.where(database.dialect.values.is_one_of(name, only))
    with read_latest(database, STATEMENT_SECONDS) as connection:
        for statement in _SETTINGS[database.dialect.name]:
            connection.exec_driver_sql(statement)
        rows = connection.execute(query).all()
    if len(rows) > MOST_ROWS:
        raise StoreUnavailable(f"it has over {MOST_ROWS:,} rows: name a view of the tenants that chose")
    return rows
