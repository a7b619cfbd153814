"""The doctor's check of each location of files."""

from collections.abc import Iterator
from functools import partial

from ebbtide_store.db.database import Database
from ebbtide_store.files.locations import PathRefused
from ebbtide_store.findings import Finding, Level
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.model import FileColumn

from . import file_names
from .storage import LocationUnusable, open_storage


def of_files(database: Database, layout: Layout) -> Iterator[Finding]:
    finding = partial(Finding, check="files", code="files_location", layout=layout.name)
    for origin, column in file_names.declared([layout]).items():
        try:
            for level, message in _check(database, column):
                yield finding(level=level, message=f"{origin.table}.{origin.column}: {message}")
        except LocationUnusable as error:
            yield finding(level="problem", message=f"{origin.table}.{origin.column}: {error}")


def _check(database: Database, column: FileColumn) -> Iterator[tuple[Level, str]]:
    storage, url = open_storage(column.location), column.location.url
    storage.check()
    paths, found, refusals = file_names.sample(database, column), 0, []
    for path in paths:
        try:
            found += storage.has(column.location.name_of(path, column.prefix))
        except PathRefused as error:
            refusals.append(str(error))
    if refusals:
        level: Level = "problem" if len(refusals) == len(paths) else "warning"
        yield level, f"{len(refusals)} of {len(paths)} sampled files would be refused: {refusals[0]}"
    if not paths:
        yield "ok", f"{url} can be used, and no row names a file yet"
    elif found:
        yield "ok", f"{found} of {len(paths)} sampled files are in {url}"
    elif len(refusals) < len(paths):
        yield "problem", f"none of {len(paths)} sampled files is in {url}: correct the location, or mount it"
    if storage.keeps_versions:
        yield (
            "warning",
            f"{url} keeps old versions of deleted files: give it a lifecycle rule that removes them",
        )
