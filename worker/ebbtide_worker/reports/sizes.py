"""How much space a layout's tables take. Nothing here writes."""

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.layouts.binding import Layout


def of_tables(database: Database, layout: Layout) -> dict[str, int] | None:
    """The bytes of each table with its indexes, largest first. None if the database keeps no statistics."""
    tables = {
        part.table.name: part.table for bound_unit in layout.units.values() for part in bound_unit.unit.parts
    }
    found = {}
    with database.read(SCAN_SECONDS) as connection:
        for name, table in tables.items():
            size = database.dialect.sizes.of_table(connection, table)
            if size is None:
                return None
            found[name] = size.total
    return dict(sorted(found.items(), key=lambda item: -item[1]))
