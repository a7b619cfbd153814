"""Triggers and rules that can cancel a DELETE with no error, as those of a soft delete do."""

import json
from collections.abc import Iterator

import sqlalchemy as sa

from ebbtide_store.sweep.model import BoundUnit, Guard, Unit, rows_in

from .catalog import Catalog

# The bits of 11 are FOR EACH ROW, BEFORE and DELETE. Event 4 is DELETE.
_ON_POSTGRES = sa.text("""
    SELECT name FROM json_array_elements_text(CAST(:names AS json)) AS name
    WHERE CAST(name AS regclass) IN (
        SELECT tgrelid FROM pg_trigger WHERE tgtype & 11 = 11 AND tgenabled <> 'D'
        UNION SELECT ev_class FROM pg_rewrite WHERE ev_type = '4' AND is_instead)
""")
_ON_SQLITE = sa.text("""
    SELECT DISTINCT names.value FROM json_each(:names) AS names
    JOIN sqlite_master AS own ON names.value = own.tbl_name COLLATE NOCASE
    WHERE own.type = 'trigger' AND own.sql LIKE '%DELETE%RAISE%IGNORE%'
""")


def cancelling(catalog: Catalog, units: list[Unit]) -> list[str]:
    """The tables that have one. Each gets a warning."""
    names = {catalog.looked_up_as(part.table) for unit in units for part in unit.parts if part.reset is None}
    query = _ON_POSTGRES if catalog.dialect.name == "postgresql" else _ON_SQLITE
    found = sorted(catalog.connection.scalars(query, {"names": json.dumps(list(names))}))
    for table in found:
        catalog.warn(
            f"a trigger or rule on {table} can cancel a DELETE: the context then stays, as a failure"
        )
    return found


def guards(catalog: Catalog, bound_unit: BoundUnit, tables: list[str]) -> Iterator[Guard]:
    """Look for a row that would not go, so that its unit is neither torn nor counted."""
    for part in bound_unit.unit.parts:
        if part.reset is None and catalog.looked_up_as(part.table) in tables:
            left = rows_in(part, bound_unit.key).add_columns(sa.true()).exists()
            yield Guard(
                f"a trigger or rule on {part.table.name} cancelled its deletion", left, after=part.table
            )
