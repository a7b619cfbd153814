"""What logical replication means for a layout: rows that cannot be deleted, and copies that would leave."""

from ebbtide_store.db.copies import quoted
from ebbtide_store.sweep.model import Unit
from ebbtide_store.sweep.trash_tables import pieces

from .catalog import Catalog


def refuse_without_identity(catalog: Catalog, units: list[Unit]) -> None:
    """A publication must be able to name each row that changes, or the database refuses the change."""
    parts = [part for unit in units for part in unit.parts]
    deleted: dict[str, str | None] = {catalog.quoted(part.table): None for part in parts if not part.reset}
    updated: dict[str, str | None] = {
        catalog.quoted(part.table): quoted(next(iter(part.reset))) for part in parts if part.reset
    }
    for tables in filter(None, (deleted, updated)):
        if refusal := catalog.dialect.installation.why_changes_fail(catalog.connection, tables):
            catalog.ask_for(refusal.reason, list(refusal.sql))


def why_trash_is_not_private(catalog: Catalog) -> str | None:
    """A subscriber would keep the copies after ebbtide has destroyed them, and an erasure cannot reach it."""
    names = ", ".join(catalog.dialect.installation.publications_of(catalog.connection, pieces.name))
    if not names:
        return None
    return (
        f"the publication {names} would send every copy in {pieces.name} to its subscribers. "
        "Publish a list of tables without that one"
    )
