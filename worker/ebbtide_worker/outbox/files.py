"""Deletes the files of deleted rows, from the service and from foreground commands.

A file goes only when its deletion is final and on disk, the gate lets it through, and nothing else names it.
One that cannot be deleted stays on the queue with its reason, and is tried again.
"""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

import sqlalchemy as sa
from sqlalchemy import Row, func, select

from ebbtide_store import EbbtideError, audit
from ebbtide_store.db import shared
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.text import NotUtf8
from ebbtide_store.db.values import Expr
from ebbtide_store.files.locations import Location, PathRefused
from ebbtide_store.layouts.custom.layout import Custom
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.reporting import OMIT_EMPTY, Report
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.outbox_tables import file_deletions, files
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.wording import counted

from . import file_names
from .file_names import SAMPLE_SIZE, File, Origin
from .queue import FILES, Key, key_of, retry_delay
from .storage import LocationUnusable, Storage, open_storage

_JOBS_AT_ONCE, _FILES_AT_ONCE = 200, 400
# The shared value that lists the buckets in which a deleted file has left an older version.
_VERSIONED = "versioned_locations"

_job, _file = file_deletions.c, files.c


class FilesReport(Report):
    deleted: int = 0
    missing: int = 0
    """They were not there, which counts as deleted."""
    shared: int = 0
    """They stay, because another row or trash entry names them."""
    failed: int = 0
    """They stay on the queue, and are tried again."""
    error: str | None = None
    """Why one of those failed."""

    def __bool__(self) -> bool:
        return bool(self.deleted or self.missing or self.shared or self.failed)


class ErasedFiles(Report):
    waiting: int = 0
    """The person's files that are still there. The erasure is not complete while there are any."""
    error: str | None = None
    old_versions_kept_in: Annotated[list[str], OMIT_EMPTY] = []
    """Buckets that keep a deleted file's older versions until their own lifecycle rule removes those."""


class WaitingFile(Report):
    tenant: str
    layout: str
    owner: str | None
    context: str | None
    table: str
    path: str
    since: datetime
    """When the deletion of its row became final."""
    state: str
    """"due", "failed", or "stopped" by a hold or a pause."""
    error: str | None


def delete_due(
    bound: BoundPolicy, actor: str, stopping: threading.Event, *only: Expr, seconds: float = math.inf
) -> FilesReport:
    """Works through the jobs that are due, trying each once. `only` narrows them."""
    database, deadline = bound.database, time.monotonic() + seconds
    deleter = _Deleter(bound, actor)
    if not FILES.any_due(database):
        return deleter.report
    file_names.note_trash(database, bound.layouts)
    with database.read() as connection:
        due_at_start = _job.due_at <= database.server_time(connection)
    while not stopping.is_set() and time.monotonic() < deadline:
        if not (jobs := FILES.claim(database, _JOBS_AT_ONCE, due_at_start, *only)):
            break
        deleter.do(jobs, stopping)
    if deleter.report:
        (log.warning if deleter.report.failed else log.info)("files_deleted", **deleter.report.model_dump())
    return deleter.report


def delete_now(bound: BoundPolicy, actor: str, stopping: threading.Event, *only: Expr) -> FilesReport:
    """`delete_due` for a command. It does not wait for a failed job's next turn, or for a worker."""
    database = bound.database
    if not database.records(select(_job.batch).where(_job.final_at.is_not(None), *only).limit(1)):
        return FilesReport()
    with database.write(SCAN_SECONDS) as connection:
        # A job that a worker has leased is taken too. Deleting a file twice does no harm.
        final = file_deletions.update().where(_job.final_at.is_not(None), *only)
        connection.execute(final.values(due_at=min(database.now(), database.server_time(connection))))
    return delete_due(bound, actor, stopping, *only)


def of_tenant(tenant: str | None) -> list[Expr]:
    return [] if tenant is None else [_job.tenant == tenant]


def erase(
    bound: BoundPolicy, actor: str, stopping: threading.Event, run: str, tenant: str, scope: Mapping[str, str]
) -> ErasedFiles:
    """Deletes an erasure's files, and those that earlier sweeps of its scope have left waiting."""
    database = bound.database
    in_scope = sa.and_(_job.tenant == tenant, *(_job[role] == name for role, name in scope.items()))
    theirs = _job.final_at.is_not(None) & ((_job.run == run) | in_scope)
    with database.write(SCAN_SECONDS) as connection:
        # Marked as an erasure's, these files no longer wait for a pause.
        connection.execute(
            file_deletions.update().where(theirs, _job.action != "erase").values(action="erase")
        )
    delete_now(bound, actor, stopping, theirs)
    ((waiting, error),) = database.records(
        select(func.count(), func.max(_job.error)).where(theirs, FILES.item_of_job)
    )
    in_use = {column.location.url for column in file_names.declared(bound.layouts).values()}
    versioned = sorted(in_use.intersection(shared.get(database, _VERSIONED) or ()))
    return ErasedFiles(waiting=waiting, error=error, old_versions_kept_in=versioned)


def waiting(database: Database, tenant: str | None, limit: int) -> list[WaitingFile]:
    """The files whose rows have gone for good, failed ones first. Those of the trash are not among them."""
    state = sa.case(
        (~FILES.is_ready(database, database.now()), "stopped"), (_file.error.is_(None), "due"), else_="failed"
    )
    query = select(
        *_job["tenant", "layout", "owner", "context"],
        _file.source.label("table"),
        _file.path,
        _job.final_at.label("since"),
        state.label("state"),
        _file.error,
    ).where(FILES.item_of_job, _job.final_at.is_not(None), *of_tenant(tenant))
    rows = database.records(query.order_by(_file.error.is_(None), *files.primary_key).limit(limit))
    return [WaitingFile.model_construct(**row._asdict()) for row in rows]


def count_failed(database: Database, tenant: str | None) -> int:
    query = select(func.count()).where(FILES.item_of_job, _file.error.is_not(None), *of_tenant(tenant))
    return sum(count for (count,) in database.records(query))


def forget_failed(database: Database, tenant: str | None, *, actor: str, reason: str) -> int:
    """Takes the files that could not be deleted off the queue, and leaves them where they are."""
    its_job = sa.exists().where(FILES.item_of_job, *of_tenant(tenant))
    with database.write(SCAN_SECONDS) as connection:
        count = connection.execute(files.delete().where(_file.error.is_not(None), its_job)).rowcount
        emptied = _job.final_at.is_not(None), ~sa.exists().where(FILES.item_of_job)
        connection.execute(file_deletions.delete().where(*emptied))
        if count:
            why = f"{counted(count, 'file')}: {reason}"
            audit.record(connection, database.now(), "forget_files", actor, tenant=tenant, reason=why)
    return count


class _Deleter:
    """One round of deleting, under one binding of the policy."""

    def __init__(self, bound: BoundPolicy, actor: str) -> None:
        self._bound, self._database, self._actor = bound, bound.database, actor
        self._columns = file_names.declared(bound.layouts)
        # Each location that has been opened, or why it cannot be used.
        self._storages: dict[Location, Storage | LocationUnusable] = {}
        # The locations in which a file has been found.
        self._proven: set[Location] = set()
        self.report = FilesReport()

    def do(self, claimed: Sequence[Row[Any]], stopping: threading.Event) -> None:
        jobs, errors = {key_of(job): job for job in claimed}, dict[Key, str]()
        for page in self._pages(list(jobs)):
            errors |= self._do_page(page, jobs)
            if stopping.is_set():
                break
        with self._database.write() as connection:
            now, theirs = self._database.server_time(connection), among(file_deletions, jobs)
            connection.execute(file_deletions.delete().where(theirs, ~sa.exists().where(FILES.item_of_job)))
            for key, error in errors.items():
                failures = jobs[key].attempts + 1
                retry = {"attempts": failures, "error": error, "due_at": now + retry_delay(failures)}
                connection.execute(file_deletions.update().where(among(file_deletions, [key])).values(retry))

    def _pages(self, keys: Sequence[Key]) -> Iterator[Sequence[Row[Any]]]:
        query = select(files).where(among(files, keys)).order_by(*files.primary_key).limit(_FILES_AT_ONCE)
        page = self._database.records(query)
        while page:
            yield page
            later = sa.tuple_(*files.primary_key) > _id_of(page[-1])
            page = self._database.records(query.where(later)) if len(page) == _FILES_AT_ONCE else []

    def _do_page(self, page: Sequence[Row[Any]], jobs: dict[Key, Row[Any]]) -> dict[Key, str]:
        """Deletes the page's files, and records how that went. Returns an error for each job that had one."""
        resolved, errors = dict[Row[Any], File](), dict[Row[Any], str]()
        stored_as = defaultdict[File, set[str]](set)
        for row in page:
            try:
                resolved[row] = self._resolve(row, jobs[key_of(row)].layout)
                stored_as[resolved[row]].add(row.path)
            except EbbtideError as error:
                errors[row] = str(error)
        in_use = file_names.still_named(self._database, self._columns, stored_as)
        # This comes second, so that the deletions which the search has just seen are on disk too.
        confirmed = FILES.confirm(self._database, list(jobs))
        # A job that has just been stopped protects its files from the other jobs as well.
        stopped = {file for row, file in resolved.items() if key_of(row) not in confirmed}
        resolved = {row: file for row, file in resolved.items() if file not in stopped}
        failures, missing = self._delete(set(resolved.values()) - in_use)
        errors |= {row: failures[file] for row, file in resolved.items() if file in failures}
        done = {row: file for row, file in resolved.items() if row not in errors}
        deleted = {
            file: jobs[key_of(row)].tenant
            for row, file in done.items()
            if file not in in_use and file not in missing
        }
        self._record(list(done), errors, Counter(deleted.values()))
        self.report.deleted += len(deleted)
        self.report.missing += len(missing)
        self.report.shared += len(in_use - stopped)
        self.report.failed += len(errors)
        self.report.error = next(iter(errors.values()), self.report.error)
        return {key_of(row): error for row, error in errors.items()}

    def _resolve(self, row: Row[Any], layout: str) -> File:
        for name, why in self._bound.stopped.items():
            if _names_files(self._bound.policy.layouts[name]):
                raise LocationUnusable(
                    f"whether a row of another conversation names it cannot be told: {why}"
                )
        column = self._columns.get(Origin(layout, row.source, row.source_column))
        if column is None:
            raise LocationUnusable(
                f"[layouts.{layout}] no longer says where the files of {row.source}.{row.source_column} "
                "are: put that back"
            )
        if isinstance(row.path, NotUtf8):
            raise PathRefused("its path is not UTF-8 text")
        return File(column.location, column.location.name_of(row.path, column.prefix))

    def _delete(self, wanted: set[File]) -> tuple[dict[File, str], set[File]]:
        """Returns why each file that stays does, and those that were not there."""
        failures, missing = dict[File, str](), set[File]()
        for location in {file.location for file in wanted}:
            names = [file.name for file in wanted if file.location == location]
            try:
                storage = self._storage(location)
                self._refuse_wrong_location(storage, names)
                outcome = storage.delete(names)
            except LocationUnusable as error:
                failures |= {File(location, name): str(error) for name in names}
                continue
            failures |= {File(location, name): error for name, error in outcome.errors.items()}
            missing |= {File(location, name) for name in outcome.missing}
            if storage.keeps_versions:
                self._note_versioned(location)
        return failures, missing

    def _storage(self, location: Location) -> Storage:
        """A location that fails its check is not asked again in this round."""
        if location not in self._storages:
            try:
                self._storages[location] = storage = open_storage(location)
                storage.check()
            except LocationUnusable as error:
                self._storages[location] = error
        if isinstance(found := self._storages[location], LocationUnusable):
            raise LocationUnusable(str(found))
        return found

    def _refuse_wrong_location(self, storage: Storage, names: Sequence[str]) -> None:
        """In an empty mount point or the wrong bucket, every file would seem to have gone already."""
        location, live = storage.location, list[str]()
        if location in self._proven:
            return
        for column in (each for each in self._columns.values() if each.location == location):
            for path in file_names.sample(self._database, column):
                with suppress(PathRefused):
                    live.append(location.name_of(path, column.prefix))
        if any(map(storage.has, [*names[:SAMPLE_SIZE], *live])):
            self._proven.add(location)
        elif live:
            raise LocationUnusable(
                f"{location.url} has neither these files nor those of live rows: correct the "
                "location, or mount it"
            )

    def _note_versioned(self, location: Location) -> None:
        with self._database.write() as connection:
            known = shared.lock(self._database, connection, _VERSIONED, [])
            shared.put(self._database, connection, _VERSIONED, sorted({*known, location.url}))

    def _record(self, done: Sequence[Row[Any]], errors: dict[Row[Any], str], by_tenant: Counter[str]) -> None:
        its_row = [column == sa.bindparam(f"its_{column.name}") for column in files.primary_key]

        def ids(row: Row[Any]) -> dict[str, Any]:
            return {f"its_{column.name}": row._mapping[column] for column in files.primary_key}

        with self._database.write() as connection:
            if done:
                connection.execute(files.delete().where(*its_row), list(map(ids, done)))
            if errors:
                connection.execute(
                    files.update().where(*its_row), [ids(row) | {"error": why} for row, why in errors.items()]
                )
            if by_tenant:
                rows = [
                    {"tenant": tenant, "reason": counted(count, "file")}
                    for tenant, count in by_tenant.items()
                ]
                audit.record_each(connection, self._database.now(), "delete_files", self._actor, rows)


def _names_files(options: LayoutOptions) -> bool:
    if not isinstance(options, Custom):
        return False
    declared = [
        options.files,
        *(each.files for each in options.children),
        *(each.files for each in options.user_state),
    ]
    return any(each and (each.at or options.files_at) for each in declared)


def _id_of(row: Row[Any]) -> tuple[Any, ...]:
    return tuple(row._mapping[column] for column in files.primary_key)
