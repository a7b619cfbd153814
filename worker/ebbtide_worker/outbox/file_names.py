"""Who still names a file: a live row, an entry in the trash, or a job that the gate has stopped."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Row, select

from ebbtide_store import audit
from ebbtide_store.db.copies import Source
from ebbtide_store.db.database import SCAN_SECONDS, Database, chunks
from ebbtide_store.files.locations import LONGEST_PATH_BYTES, Location
from ebbtide_store.holds.matcher import Subject
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.file_steps import file_columns
from ebbtide_store.sweep.model import FileColumn, Unit
from ebbtide_store.sweep.outbox_tables import file_deletions, files
from ebbtide_store.sweep.trash_tables import pieces, trash

from .queue import FILES, Key, key_of, release

# How many trash entries one transaction reads. On SQLite the application's writers wait for it.
_ENTRIES_AT_ONCE = 100
# How many files are looked for, to tell a wrong location from files that have gone already.
SAMPLE_SIZE = 20


class Origin(NamedTuple):
    """The column from which a path was taken."""

    layout: str
    table: str
    column: str


@dataclass(frozen=True)
class File:
    location: Location
    name: str


def declared(layouts: Sequence[Layout]) -> dict[Origin, FileColumn]:
    """Every `files` of these layouts that has a location."""
    return {
        Origin(layout.name, part.table.name, part.files.column.name): part.files
        for layout in layouts
        for bound_unit in layout.units.values()
        for part in bound_unit.unit.parts
        if part.files
    }


def sample(database: Database, column: FileColumn) -> list[str]:
    """Some of the paths that live rows hold."""
    path = sa.cast(column.column, sa.Text)
    with database.read(SCAN_SECONDS) as connection:
        return list(connection.scalars(select(path).where(path != "").limit(SAMPLE_SIZE)))


def still_named(
    database: Database, columns: dict[Origin, FileColumn], stored_as: dict[File, set[str]]
) -> set[File]:
    """The files that must stay, because a row or trash entry still names them.

    Deleting that row queues the file again. `stored_as` has the paths under which each file was queued.
    """
    named = set[File]()
    # One snapshot, so that a unit which is being restored is seen either in the trash or in its tables.
    with database.read(SCAN_SECONDS) as connection:
        not_ready = ~FILES.is_ready(database, database.server_time(connection))
        for origin, column in columns.items():
            meanings = _spellings(column, stored_as)
            # A job of a layout that the policy no longer names may be this one's, under an earlier name.
            others = {each.layout for each in columns} - {origin.layout}
            its_own = file_deletions.c.layout.not_in(others), files.c.source == origin.table
            for paths in chunks(meanings):
                live = select(sa.cast(column.column, sa.Text)).where(
                    database.dialect.values.is_spelt(column.column, paths)
                )
                waiting = select(files.c.path).where(
                    files.c.path.in_(paths), FILES.item_of_job, *its_own, not_ready
                )
                found = {*connection.scalars(live.distinct()), *connection.scalars(waiting.distinct())}
                # Under a collation that ignores case, a row can answer in another spelling.
                folded = {path.casefold().rstrip() for path in found - meanings.keys()}
                named.update(
                    file
                    for path in paths
                    if path in found or path.casefold() in folded
                    for file in meanings[path]
                )
    return named


def _spellings(column: FileColumn, stored_as: dict[File, set[str]]) -> dict[str, set[File]]:
    """The paths by which this column could name any of the files."""
    meanings = defaultdict[str, set[File]](set)
    for file, paths in stored_as.items():
        if (name := file.location.name_in(column.location, file.name)) is not None:
            as_queued = paths if file.location == column.location else ()
            for path in (*column.location.spellings(name, column.prefix), *as_queued):
                meanings[path].add(file)
    return meanings


def note_trash(database: Database, layouts: Sequence[Layout]) -> None:
    """Queues the files of the entries that went to the trash before `files` was set, or under another column.

    Their paths are in the copied rows. Call this before destroying any entry, and before deleting any file.
    """
    for layout in layouts:
        for kind, bound_unit in layout.units.items():
            if (columns := file_columns(bound_unit.unit)) is None:
                continue
            entry = trash.c
            unnoted = select(entry.batch, entry.position).filter_by(layout=layout.name, kind=kind)
            job = file_deletions.c
            noted = sa.exists().where(
                job.batch == entry.batch, job.position == entry.position, job.file_columns == columns
            )
            page = unnoted.where(~noted).order_by(entry.batch, entry.position).limit(_ENTRIES_AT_ONCE)
            keys = list(map(key_of, database.records(page)))
            while keys:
                with database.write_in_bulk() as connection:
                    _note_entries(database, connection, bound_unit.unit, keys)
                later = sa.tuple_(entry.batch, entry.position) > keys[-1]
                keys = list(map(key_of, database.records(page.where(later))))


def release_erased_rows(
    database: Database, connection: Connection, unit: Unit, entry: Key, erasure: str
) -> None:
    """Queues the files of the rows that an erasure has just cut out of an entry, in the same transaction.

    All the entry's files become due, and it is then read again. So those that it still names are kept.
    """
    if file_columns(unit) is None:
        return
    moved = {"batch": audit.new_batch(), "position": 0}
    for table in (file_deletions, files):
        connection.execute(table.update().where(among(table, [entry])).values(moved))
    release(connection, [(moved["batch"], 0)], database.server_time(connection), erasure=erasure)
    _note_entries(database, connection, unit, [entry])


def _note_entries(database: Database, connection: Connection, unit: Unit, wanted: Collection[Key]) -> None:
    # This locks the entries, and leaves out any that has just been restored or destroyed.
    lock = (
        select(*trash.primary_key).where(among(trash, wanted)).order_by(*trash.primary_key).with_for_update()
    )
    keys = list(map(key_of, connection.execute(lock)))
    FILES.drop(connection, keys)
    columns = {part.table.name: part.files.column.name for part in unit.parts if part.files}
    described = select(*pieces.primary_key, pieces.c.source).where(among(pieces, keys))
    numbers = defaultdict[tuple[Key, int], int](int)
    for piece in connection.execute(described).all():
        source, rows = Source.from_json(piece.source), []
        for path in _paths_in(database, connection, piece, source, columns.get(source.table)):
            numbers[key_of(piece), piece.part] += 1
            place = {"batch": piece.batch, "position": piece.position, "part": piece.part}
            origin = {"source": source.table, "source_column": columns[source.table]}
            rows.append(place | origin | {"number": numbers[key_of(piece), piece.part], "path": path})
        if rows:
            connection.execute(files.insert(), rows)
    job = {name: trash.c[name] for name in ("batch", "position", "action", "run", "layout")}
    values = job | Subject.stored_in(trash).to_store() | {"attempts": sa.literal(0)}
    values["file_columns"] = sa.literal(file_columns(unit))
    entries = select(*values.values()).where(among(trash, keys))
    connection.execute(file_deletions.insert().from_select(list(values), entries))


def _paths_in(
    database: Database,
    connection: Connection,
    piece: Row[*tuple[Any, ...]],
    source: Source,
    column: str | None,
) -> Iterator[str]:
    # Rows that were only changed are still in their table, and so are their files.
    if column not in source.names or source.reset or source.cleared:
        return
    its_cells = select(pieces.c.cells).where(*(each == piece._mapping[each] for each in pieces.primary_key))
    place = source.names.index(column)
    for row in database.dialect.copies.unpack(connection.scalar(its_cells)):
        if (cell := row[place]) not in (None, "", b""):
            text = cell.decode(errors="surrogateescape") if isinstance(cell, bytes) else str(cell)
            # Text that is not UTF-8 cannot be stored from here. With a NUL in its place it is refused too.
            yield re.sub("[\ud800-\udfff]", "\0", text[: LONGEST_PATH_BYTES + 1])
