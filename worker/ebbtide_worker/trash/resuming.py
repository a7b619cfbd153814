"""Gives a LangGraph thread back to a run that was using it when it was swept or trimmed.

The sign is a checkpoint whose parent is in the trash.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime

import sqlalchemy as sa
from sqlalchemy import TableClause, func, select

from ebbtide_store.db.copies import EntryKey
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.values import Expr
from ebbtide_store.findings import Finding
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import threads
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.driver import new_run_id
from ebbtide_store.sweep.trash_tables import trash
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.wording import counted

from . import entries
from .entries import Entry, Selection
from .refusals import Refused
from .restoring import CannotRestore, Restorer


def any_watched(database: Database) -> bool:
    """Whether there is an entry to look after. It costs little, so an idle worker can ask often."""
    now = database.now()
    return any(database.records(select(trash.c.batch).where(each).limit(1)) for each in _watched(now))


def mend(bound: BoundPolicy, actor: str) -> int:
    """Puts back what runs have turned out to need, and counts the threads."""
    database, mended = bound.database, 0
    if not any_watched(database):
        return 0
    restorer = Restorer(database, actor=actor, run=new_run_id())
    for layout in bound.as_approved().layouts:
        for (tenant, context), parents in _missing_parents(database, layout).items():
            its_entries = entries.entries(database, Selection(tenant, context=context))
            candidates = [entry for entry in its_entries if entry.layout == layout.name and entry.thread]
            mended += _mend_thread(database, restorer, layout, _needed(database, candidates, parents))
    return mended


def waiting(database: Database) -> tuple[int, str | None]:
    """How many threads wait for a grant, and the statements that make it."""
    theirs = trash.c.thread.is_not(None) & trash.c.needed_grants.is_not(None)
    found = database.records(
        select(func.count(trash.c.thread.distinct()), func.max(trash.c.needed_grants)).where(theirs)
    )
    return (found[0][0], found[0][1]) if found else (0, None)


def findings(database: Database) -> Iterator[Finding]:
    count, grants = waiting(database)
    if grants:
        runs = counted(count, "resumed LangGraph run")
        yield Finding(
            level="problem",
            check="trash",
            code="resume_copy_waiting",
            message=f"this role cannot give {runs} the state that was swept. Run:",
            sql=(grants,),
        )


def _watched(now: datetime) -> list[Expr]:
    """A run saves soon after it has loaded. Older entries get a last look before they are destroyed."""
    of_a_thread = trash.c.thread.is_not(None)
    older = (trash.c.until <= now) | trash.c.needed_grants.is_not(None)
    return [of_a_thread & (trash.c.at > now - threads.RESUME_COPY_LASTS), of_a_thread & older]


def _missing_parents(database: Database, layout: Layout) -> dict[tuple[str, str | None], set[str]]:
    """By tenant and context, the missing parents of checkpoints that were saved after a deletion."""
    parts = filter(None, (threads.checkpoints_of(bound_unit.unit) for bound_unit in layout.units.values()))
    found = defaultdict[tuple[str, str | None], set[str]](set)
    for table in {(part.table.schema, part.table.name): part.table for part in parts}.values():
        with database.read(SCAN_SECONDS) as connection:
            for query in _saved_since(table, layout.name, database.now()):
                for tenant, context, parent in connection.execute(query):
                    found[tenant, context].add(parent)
    return found


def _saved_since(checkpoints: TableClause, layout: str, now: datetime) -> Iterator[sa.Select[str, str, str]]:
    saved = checkpoints.alias("saved")
    row, entry = saved.c, trash.c
    query = select(entry.tenant, entry.context, row.parent_checkpoint_id).distinct()
    query = query.join_from(trash, saved, row.thread_id == entry.thread).where(
        entry.layout == layout,
        sa.or_(*_watched(now)),
        row.parent_checkpoint_id.is_not(None),
        threads.lacks_parent(checkpoints, saved),
    )
    yield query.where(entry.kind != "history")
    # The oldest checkpoint that a trim left lacks its parent too, and is meant to.
    forked = (row.checkpoint_ns == "") & (row.checkpoint_id > entry.newest_checkpoint)
    yield query.where(entry.kind == "history", forked, row.parent_checkpoint_id <= entry.newest_checkpoint)


def _needed(database: Database, candidates: list[Entry], parents: set[str]) -> list[Entry]:
    """The entries back to the last that has one of these checkpoints. Later ones took blobs that it names."""
    needed: list[Entry] = []
    for number, entry in enumerate(candidates):
        with closing(entries.rows(database, entry.id)) as rows:
            has = parents.intersection(
                row["checkpoint_id"] for _, row in rows if "parent_checkpoint_id" in row
            )
        if has:
            needed, parents = candidates[: number + 1], parents - has
        if not parents:
            break
    return needed


def _mend_thread(database: Database, restorer: Restorer, layout: Layout, needed: list[Entry]) -> bool:
    for entry in needed:
        names = {"tenant": entry.tenant, "layout": entry.layout, "context": entry.context}
        try:
            restorer.restore_thread(entry, layout)
        except CannotRestore as denied:
            _keep_until_granted(database, [each.id for each in needed], denied)
            return False
        except Refused as refused:
            if refused.reason != "gone":
                log.error("thread_not_mended", **names, error=str(refused))
            return False
        log.info("thread_mended", **names)
    return bool(needed)


def _keep_until_granted(database: Database, ids: list[EntryKey], denied: CannotRestore) -> None:
    """The thread is in use again, so the copy must outlast its date. The worker renews this as it tries."""
    at_least = database.now() + threads.RESUME_COPY_LASTS
    with database.write() as connection:
        new = trash.update().where(among(trash, ids), trash.c.needed_grants.is_(None))
        if connection.execute(new.values(needed_grants=" ".join(denied.grants))).rowcount:
            log.error("resume_copy_waiting", error=str(denied))
        connection.execute(
            trash.update().where(among(trash, ids), trash.c.until < at_least).values(until=at_least)
        )
