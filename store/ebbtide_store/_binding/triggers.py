"""Triggers and rules that can cancel a DELETE with no error, as those of a soft delete do."""

import json

import sqlalchemy as sa

from .._deleting.model import Unit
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
    """The tables that have one."""
    names = {catalog.looked_up_as(part.table) for unit in units for part in unit.parts if part.reset is None}
    query = _ON_POSTGRES if catalog.dialect.name == "postgresql" else _ON_SQLITE
    return sorted(catalog.connection.scalars(query, {"names": json.dumps(list(names))}))
