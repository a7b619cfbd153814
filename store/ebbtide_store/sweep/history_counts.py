"""Counts and weighs the checkpoints of live threads, for plans and the brake. Nothing here writes."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import NamedTuple

from sqlalchemy import Connection

from ebbtide_store.times import EARLIEST, LATEST

from . import history_reading as reading
from .history_listing import Judge, cutoff_for
from .history_reading import THREADS_AT_ONCE, Thread
from .history_rule import Checkpoint, NotUnderstood
from .listing import Limits
from .model import UNLABELLED, BoundUnit

# The verdict of the checkpoints of a thread that has itself expired.
WITH_THREAD = "in_expired_threads"


class Moment(NamedTuple):
    """A time at which to judge, and the cutoffs that hold then, by tenant.

    Unlabelled units must also pass the cutoff under the key `UNLABELLED`. With none, they are kept.
    """

    at: datetime
    cutoffs: Mapping[str, datetime]
    # For history and redaction: the cutoffs by which whole contexts go at that time.
    context_cutoffs: Mapping[str, datetime] = {}


@dataclass
class Amount:
    checkpoints: int = 0
    bytes: int = 0
    oldest: datetime = LATEST

    def add(self, checkpoints: int, size: int, oldest: datetime) -> None:
        self.checkpoints += checkpoints
        self.bytes += size
        self.oldest = min(self.oldest, oldest)


# A tenant, whether its threads are only unlabelled ones, and a verdict for each moment.
Alike = tuple[str, bool, tuple[str, ...]]


def amounts(
    connection: Connection,
    bound_unit: BoundUnit,
    moments: Sequence[Moment],
    *,
    weighed: bool = False,
    ids: Sequence[str] | None = None,
) -> dict[Alike, Amount]:
    """Judges each checkpoint of every thread, or of these. Bytes are estimated only if `weighed`."""
    totals: dict[Alike, Amount] = {}
    overheads = reading.row_overheads(connection, bound_unit) if weighed else {}
    for some in _pages(connection, bound_unit) if ids is None else [ids]:
        # Holds can end between the moments.
        threads = {moment.at: reading.threads(connection, bound_unit, some, moment.at) for moment in moments}
        weights = reading.weights(connection, bound_unit, some, overheads) if weighed else repeat(0)
        for id, delta_channels, checkpoints in reading.checkpoints(connection, bound_unit, some):
            count = _ThreadCount([(moment, threads[moment.at][id]) for moment in moments], delta_channels)
            for checkpoint in checkpoints:
                count.add(checkpoint, next(weights))
            thread = threads[moments[0].at][id]
            for verdicts, amount in count.by_verdicts():
                total = totals.setdefault((thread.tenant, thread.unlabelled, verdicts), Amount())
                total.add(amount.checkpoints, amount.bytes, amount.oldest)
        # This ends the stream, and so closes its cursor.
        next(weights, None)
    return totals


def by_tenant(connection: Connection, bound_unit: BoundUnit) -> Counter[str]:
    """How many checkpoints each tenant has."""
    found = Counter[str]()
    for ids in _pages(connection, bound_unit):
        for thread in reading.threads(connection, bound_unit, ids, LATEST).values():
            found[thread.tenant] += thread.checkpoints
    return found


def _pages(connection: Connection, bound_unit: BoundUnit) -> Iterator[list[str]]:
    ids = reading.thread_ids(connection, bound_unit, after=None)
    while ids:
        yield ids
        ids = reading.thread_ids(connection, bound_unit, after=ids[-1]) if len(ids) == THREADS_AT_ONCE else []


class _ThreadCount:
    """One thread's checkpoints, by their verdicts."""

    def __init__(self, moments: Sequence[tuple[Moment, Thread]], delta_channels: Collection[str]) -> None:
        self._moments = moments
        self._judges = [Judge(thread, delta_channels, _limits(thread, at.cutoffs)) for at, thread in moments]
        self._amounts: dict[tuple[str, ...], Amount] = {}
        self._understood = [True] * len(moments)
        self._last_write = EARLIEST

    def add(self, checkpoint: Checkpoint, size: int) -> None:
        self._last_write = max(self._last_write, checkpoint.saved_at)
        verdicts = tuple(self._verdict(number, checkpoint) for number in range(len(self._judges)))
        self._amounts.setdefault(verdicts, Amount()).add(1, size, checkpoint.saved_at)

    def _verdict(self, number: int, checkpoint: Checkpoint) -> str:
        try:
            return self._judges[number].verdict(checkpoint)
        except NotUnderstood:
            self._understood[number] = False
            return ""

    def by_verdicts(self) -> Iterator[tuple[tuple[str, ...], Amount]]:
        """The counts by verdict. One on the whole thread, known only at its end, overrules the others."""
        overall = [self._overall(*each, ok) for each, ok in zip(self._moments, self._understood, strict=True)]
        for verdicts, amount in self._amounts.items():
            yield tuple(whole or own for whole, own in zip(overall, verdicts, strict=True)), amount

    def _overall(self, moment: Moment, thread: Thread, understood: bool) -> str | None:
        if thread.tenant not in moment.cutoffs:
            return "forever"
        idle = self._last_write < cutoff_for(thread, _limits(thread, moment.context_cutoffs))
        if idle and not (thread.held or thread.mixed_tenant):
            return WITH_THREAD
        return None if understood else "unknown_format"


def _limits(thread: Thread, cutoffs: Mapping[str, datetime]) -> Limits:
    # The thread already says whether it is held, so the time for holds is not read.
    return Limits("expiry", LATEST, cutoffs.get(thread.tenant, EARLIEST), cutoffs.get(UNLABELLED, EARLIEST))
