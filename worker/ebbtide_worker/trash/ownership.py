"""Works out who owns a trash entry now. A conversation can change hands after it was copied.

An entry follows its layout's `lookup`. An entry with only part of a conversation follows the live one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, select

from ebbtide_store.db.copies import EntryKey
from ebbtide_store.db.database import SCAN_SECONDS, Database, chunks
from ebbtide_store.db.text import as_name
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.holds.matcher import SEPARATOR
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.schema.comparing import Comparer
from ebbtide_store.sweep import outbox_tables
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.model import PARTIAL_KINDS, Kind, rows_of
from ebbtide_store.sweep.summaries import roles_of
from ebbtide_store.sweep.trash_tables import trash
from ebbtide_store.sweep.verdict import tenant_of
from ebbtide_worker.bound_policy import BoundPolicy

from .contents import Contents

_PAGE = 2000


class Filed(NamedTuple):
    """An entry, with the names that it is filed under. `matcher.Subject` explains them."""

    batch: int
    position: int
    at: datetime
    last_write: datetime
    layout: str
    kind: Kind
    # The unit's key, still packed as the trash stores it.
    key: Any
    tenant: str
    owner: str | None
    context: str | None
    task: str | None
    # None if the layout knew of no authors when the copy was made.
    guests: str | None
    has_owner: bool
    owner_unknown: bool
    unlabelled: bool
    claimed: bool
    tenantless: bool

    @property
    def id(self) -> EntryKey:
        return self.batch, self.position

    @property
    def name(self) -> str:
        return next((name for name in (self.task, self.context, self.owner) if name is not None), "")

    @property
    def guest_names(self) -> set[str]:
        return {name for name in (self.guests or "").split(SEPARATOR) if name}


def pages(database: Database, *conditions: Expr) -> Iterator[list[Filed]]:
    """The matching entries as they are filed, in one pass."""
    query = select(*trash.c[Filed._fields]).where(*conditions).order_by(*trash.primary_key).limit(_PAGE)
    page = database.records(query)
    while page:
        yield [Filed(*row) for row in page]
        later = sa.tuple_(*trash.primary_key) > (page[-1].batch, page[-1].position)
        page = database.records(query.where(later)) if len(page) == _PAGE else []


def refile(bound: BoundPolicy, *conditions: Expr) -> None:
    """Brings these entries' names up to date, so that the right holds keep them. It precedes destroying."""
    layouts = bound.as_approved().layouts
    may_have_moved = sa.or_(
        trash.c.kind.in_(PARTIAL_KINDS),
        trash.c.layout.in_(bound.looked_up),
        trash.c.layout.in_(with_authors(layouts)) & trash.c.guests.is_(None),
    )
    for page in pages(bound.database, may_have_moved, *conditions):
        as_of_now(bound, page, record=True)


def with_authors(layouts: Iterable[Layout]) -> set[str]:
    """The names of the layouts that say who wrote each row."""
    return {
        each.name for each in layouts if "context" in each.units and each.units["context"].unit.has_authors
    }


def as_of_now(bound: BoundPolicy, entries: Sequence[Filed], *, record: bool) -> list[Filed]:
    """The entries under their present tenant and owner. With `record`, the trash is updated to match."""
    database, moved = bound.database, dict[EntryKey, Filed]()
    for layout in bound.as_approved().layouts:
        if its := [entry for entry in entries if entry.layout == layout.name]:
            with database.read(SCAN_SECONDS) as connection:
                now = [_with_guests(connection, layout, each) for each in _followed(connection, layout, its)]
            moved |= {new.id: new for old, new in zip(its, now, strict=True) if new != old}
    for some in chunks(moved.values() if record else ()):
        with database.write() as connection:
            for entry in some:
                _record(connection, entry)
    return [moved.get(entry.id, entry) for entry in entries]


def guest_list(names: Iterable[str]) -> str:
    return "".join(f"{SEPARATOR}{name}{SEPARATOR}" for name in sorted(names))


def _record(connection: Connection, entry: Filed) -> None:
    """The entry's event and files wait under the same names."""
    values = {
        name: getattr(entry, name) for name in ("tenant", "owner", "guests", "owner_unknown", "unlabelled")
    }
    for table in (trash, outbox_tables.events, outbox_tables.file_deletions):
        connection.execute(table.update().where(among(table, [entry.id])).values(values))


def _with_guests(connection: Connection, layout: Layout, entry: Filed) -> Filed:
    if entry.guests is not None or entry.kind != "context" or not with_authors([layout]):
        return entry
    authors = Contents(connection, layout.units["context"], entry.id).authors()
    return entry._replace(guests=guest_list(authors - {entry.owner}))


def _followed(connection: Connection, layout: Layout, entries: Sequence[Filed]) -> list[Filed]:
    lookup, contexts = layout.options.lookup, layout.units.get("context")
    if contexts is None:
        return list(entries)

    def may_follow(entry: Filed) -> bool:
        """Where the database hands a number out again, a row that has it now may be another conversation."""
        reused = contexts.dialect.searching.reuses_ids and entry.owner and (entry.context or "").isdigit()
        return entry.context is not None and not reused

    parts = [entry for entry in entries if entry.kind in PARTIAL_KINDS and may_follow(entry)]
    live = _live_owners(connection, layout, parts)
    entries = [_renamed(entry, live.get(entry.id, {})) for entry in entries]
    if lookup and lookup.by == "context":
        ids = {entry.id: entry.context for entry in entries if may_follow(entry)}
    elif lookup and lookup.by == "owner" and not lookup.owner:
        ids = {entry.id: entry.owner for entry in entries}
    else:
        return entries
    names = _looked_up(connection, layout, {id for id in ids.values() if id})
    return [_renamed(entry, names.get(ids.get(entry.id) or "", {})) for entry in entries]


def _renamed(entry: Filed, names: Mapping[str, str | None]) -> Filed:
    if tenant := names.get("tenant"):
        entry = entry._replace(tenant=tenant, unlabelled=False)
    if owner := names.get("owner"):
        entry = entry._replace(owner=owner, owner_unknown=False)
    return entry


def _live_owners(
    connection: Connection, layout: Layout, entries: Sequence[Filed]
) -> dict[EntryKey, dict[str, str | None]]:
    """For each entry whose conversation is live and has one owner, that owner."""
    contexts, comparer = layout.units["context"], Comparer(connection)
    if "owner" in contexts.unit.key:
        return {}
    owners = defaultdict[tuple[Any, Any], set[Any]](set)
    for anchor in contexts.unit.anchors:
        roles = roles_of(contexts, anchor)
        for some in chunks(entries if {"owner", "context"} <= roles.keys() else ()):
            named = [role for role in ("tenant", "context") if role == "context" or role in contexts.unit.key]
            wanted = (comparer.among(roles[role], {getattr(each, role) for each in some}) for role in named)
            columns = tenant_of(contexts, roles), as_text(roles["context"]), as_text(roles["owner"])
            for row in connection.execute(rows_of(anchor, *wanted).add_columns(*columns).distinct()):
                tenant, context, owner = map(as_name, row)
                owners[tenant, context].update(filter(None, [owner]))
    found = {entry.id: owners[entry.tenant, entry.context] for entry in entries}
    return {id: {"owner": min(names)} for id, names in found.items() if len(names) == 1}


def _looked_up(connection: Connection, layout: Layout, ids: set[str]) -> dict[str, dict[str, str | None]]:
    """The tenant and owner that the `lookup` gives, for each of these ids that it has one row for."""
    lookup = layout.options.lookup
    assert lookup
    schemas = [schema for schema, name in layout.reach.looked_up if name.lower() == lookup.table.lower()]
    schema = lookup.schema_name or next(iter(schemas), layout.options.schema_name)
    columns = sa.inspect(connection).get_columns(lookup.table, schema)
    table = sa.table(
        lookup.table, *(sa.column(each["name"], each["type"]) for each in columns), schema=schema
    )
    query = select(*(as_text(table.c[name]).label(None) for name in (lookup.key, *lookup.columns.values())))
    rows = defaultdict[str, list[dict[str, str | None]]](list)
    for some in chunks(ids):
        for id, *names in connection.execute(
            query.where(Comparer(connection).among(table.c[lookup.key], some))
        ):
            rows[id].append(dict(zip(lookup.columns, map(as_name, names), strict=True)))
    return {id: found[0] for id, found in rows.items() if len(found) == 1}
