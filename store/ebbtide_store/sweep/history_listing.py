"""Lists the old checkpoints of live threads, in pieces. Each piece is a unit, with a transaction of its own.

A piece is a run of checkpoints that `history_rule` does not keep. A thread's pieces go newest first, so
that every checkpoint that is left between two transactions still has its ancestors.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.text import as_name
from ebbtide_store.times import EARLIEST

from . import history_reading as reading
from .history_reading import THREADS_AT_ONCE, Thread
from .history_rule import Checkpoint, Needs, NotUnderstood
from .listing import Limits, Page
from .model import BoundUnit, Key
from .outcomes import Candidate, Piece, Swept

# What one transaction deletes at most: checkpoints, and the bytes of their own rows.
MOST_CHECKPOINTS = 2000
MOST_BYTES = 32_000_000
# A page ends with the thread that takes it past this many checkpoints, so that a pause is soon noticed.
_PAGE_CHECKPOINTS = 20_000


class Judge:
    """Gives each checkpoint of one thread its verdict. Pass it every checkpoint, greatest id first."""

    def __init__(self, thread: Thread, delta_channels: Collection[str], limits: Limits) -> None:
        self._thread, self._cutoff = thread, limits.cutoff
        self._own = Needs(limits.cutoff, delta_channels)
        # A thread whose tenant cannot be read keeps what any tenant's window would.
        longer = cutoff_for(thread, limits)
        self.needs = self._own if longer == limits.cutoff else Needs(longer, delta_channels)

    def verdict(self, checkpoint: Checkpoint) -> str:
        kept_by_anyone = self.needs.keeps(checkpoint)
        if kept_by_anyone if self.needs is self._own else self._own.keeps(checkpoint):
            return "recent" if checkpoint.saved_at >= self._cutoff else "needed"
        if self._thread.held:
            return "held"
        if self._thread.mixed_tenant:
            return "undated"
        return "unlabelled" if kept_by_anyone else "expired"


def cutoff_for(thread: Thread, limits: Limits) -> datetime:
    return min(limits.cutoff, limits.unlabelled_cutoff) if thread.unlabelled else limits.cutoff


def pages(
    database: Database,
    bound_unit: BoundUnit,
    tenant: str,
    limits: Limits,
    *,
    listed: Sequence[tuple[str, Key]] | None = None,
    after: Key | None = None,
    unless_expired_by: Limits,
) -> Iterator[Page]:
    """The pieces of the tenant's threads or, given `listed`, of the threads with those tenants and keys.

    `unless_expired_by` leaves out the threads that go whole by those limits, for a run that only counts.
    """
    assert limits.purpose == "expiry", "an erasure takes whole threads"
    place = after or ()
    while True:
        with database.read(SCAN_SECONDS) as connection:
            if listed is None:
                last = place[0] if place else None
                ids = reading.thread_ids(connection, bound_unit, after=last, begun_before=limits.cutoff)
                wanted: list[tuple[Key, str, str]] = [((id,), tenant, id) for id in ids]
            else:
                start = place[0] + 1 if place else 0
                some = enumerate(listed[start : start + THREADS_AT_ONCE], start)
                wanted = [((position,), its_tenant, key[0]) for position, (its_tenant, key) in some]
            found = reading.threads(connection, bound_unit, [id for _, _, id in wanted], limits.holds_at)
        theirs = {
            id: found[id] for _, its_tenant, id in wanted if id in found and found[id].tenant == its_tenant
        }
        for page in _split(wanted, theirs):
            with database.read(SCAN_SECONDS) as connection:
                threads = [theirs[id] for _, _, id in page if id in theirs]
                pieces = _pieces(connection, bound_unit, threads, limits, unless_expired_by)
            units = []
            for its_place, its_tenant, id in page:
                gone = [] if listed is None else [Candidate((id,), (), its_tenant, None, id, None, "gone", 0)]
                if its := pieces.get(id) or gone:
                    # A run that stops among a thread's pieces goes on from before that thread.
                    units += [
                        *(each._replace(place=place) for each in its[:-1]),
                        its[-1]._replace(place=its_place),
                    ]
                place = its_place
            yield Page(units, place)
        if len(wanted) < THREADS_AT_ONCE:
            yield Page([], None)
            return


def _split(
    wanted: Sequence[tuple[Key, str, str]], threads: Mapping[str, Thread]
) -> Iterator[Sequence[tuple[Key, str, str]]]:
    start = checkpoints = 0
    for end, (_, _, id) in enumerate(wanted, 1):
        checkpoints += threads[id].checkpoints if id in threads else 0
        if checkpoints >= _PAGE_CHECKPOINTS or end == len(wanted):
            yield wanted[start:end]
            start, checkpoints = end, 0


def _pieces(
    connection: Connection, bound_unit: BoundUnit, threads: Sequence[Thread], limits: Limits, whole: Limits
) -> dict[str, list[Candidate]]:
    """Yields each thread's pieces, or else one unit that says why its old checkpoints stay."""
    by_id, found = {thread.id: thread for thread in threads}, {}
    for id, delta_channels, checkpoints in reading.checkpoints(connection, bound_unit, list(by_id)):
        thread = by_id[id]
        cutter = _Cutter(thread, Judge(thread, delta_channels, limits), cutoff_for(thread, limits))
        try:
            found[id] = cutter.cut(checkpoints)
        except NotUnderstood:
            found[id] = [cutter.unit("unknown_format")]
        if cutter.last_write < cutoff_for(thread, whole) and not thread.held:
            found[id] = [each for each in found[id] if each.verdict != "expired"]
    return found


class _Cutter:
    """Cuts one thread's expired checkpoints into pieces. It remembers only where each starts and ends."""

    def __init__(self, thread: Thread, judge: Judge, cutoff: datetime) -> None:
        self._thread, self._judge, self._cutoff = thread, judge, cutoff
        self.last_write = EARLIEST

    def cut(self, checkpoints: Iterable[Checkpoint]) -> list[Candidate]:
        # For each piece: its newest id, its oldest id, and how many checkpoints it has.
        runs: list[tuple[str, str, int]] = []
        head, blocked, count, size = "", None, 0, 0
        superseded = EARLIEST
        for checkpoint in checkpoints:
            head, self.last_write = head or checkpoint.id, max(self.last_write, checkpoint.saved_at)
            verdict = self._judge.verdict(checkpoint)
            if not runs and verdict == "needed":
                superseded = checkpoint.saved_at
            if verdict != "expired":
                blocked, count = blocked if verdict in ("recent", "needed") else verdict, 0
            elif 0 < count < MOST_CHECKPOINTS and size < MOST_BYTES:
                count, size = count + 1, size + checkpoint.bytes
                runs[-1] = runs[-1][0], checkpoint.id, count
            else:
                count, size = 1, checkpoint.bytes
                runs.append((checkpoint.id, checkpoint.id, count))
        superseded = superseded if superseded < self._cutoff else EARLIEST
        units, previous = [], None
        for newest, oldest, count in runs:
            piece = Piece(oldest, newest, previous, head, self._judge.needs.labelled_from, superseded)
            units.append(
                self.unit("expired")._replace(dated_rows=count, size=Swept(messages=count), piece=piece)
            )
            previous = oldest
        return units or ([self.unit(blocked)] if blocked else [])

    def unit(self, verdict: str) -> Candidate:
        thread = self._thread
        return Candidate(
            (thread.id,),
            (),
            thread.tenant,
            as_name(thread.owner),
            as_name(thread.id),
            None,
            verdict,
            0,
            unlabelled=thread.unlabelled,
        )
