"""Measures how much data a cut newly expires.

The database's clock is used, and never a run's `now`, with which any cut could be made to look small.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta

from ebbtide_store import StoreUnavailable
from ebbtide_store.db.database import Database
from ebbtide_store.durations import longest
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import measuring
from ebbtide_store.sweep.model import GOVERNS, BoundUnit
from ebbtide_store.times import cutoff

from . import records as stored
from .decision import ADD_UP_FOR, Cut, Size


class Measurer:
    """Measures cuts at one moment. Each size includes the small cuts of the last `ADD_UP_FOR`."""

    def __init__(self, database: Database, layouts: Sequence[Layout]) -> None:
        self._database, self._layouts, self._now = database, layouts, database.now()
        self._earlier = stored.small_cuts(database, self._now - ADD_UP_FOR)

    def cuts(self, cuts: Sequence[Cut], only_in: Sequence[Layout] | None = None) -> dict[stored.Key, Size]:
        """The size of each cut that can be measured. With `only_in`, only those layouts are cut."""
        sizes: dict[stored.Key, Size] = {}
        for name in {cut.window for cut in cuts}:
            try:
                sizes |= self._of_one_window(name, [cut for cut in cuts if cut.window == name], only_in)
            except StoreUnavailable:
                # A count that timed out says nothing about the cut. A database that is down is an error.
                self._database.ping()
        return sizes

    def small_cut(self, cut: Cut, size: Size, layout: str = "") -> stored.SmallCut:
        """The record of a cut that needed no approval. It counts the units that no earlier record counts."""
        others = (each for each in self._earlier.get(cut.key, ()) if each[:2] != (layout, cut.wanted))
        units = max(size.units - sum(each.units for each in others), 0)
        return stored.SmallCut(layout, cut.wanted, cut.wanted if layout else cut.applied, units, self._now)

    def _of_one_window(
        self, name: str, cuts: list[Cut], only_in: Sequence[Layout] | None
    ) -> dict[stored.Key, Size]:
        def expired(layouts: Sequence[Layout], windows: Mapping[str, timedelta | None]) -> Counter[str]:
            cutoffs = {tenant: cutoff(self._now, window) for tenant, window in windows.items() if window}
            return measuring.expired(self._database, _governed(layouts, name), cutoffs, self._now)

        earlier = {cut.key[0]: self._earlier.get(cut.key, []) for cut in cuts}
        wanted = {cut.key[0]: cut.wanted for cut in cuts}
        spent = {tenant: sum(each.units for each in small_cuts) for tenant, small_cuts in earlier.items()}
        if only_in is not None:
            newly, deleted = expired(only_in, wanted), spent
        else:
            # The cut is measured from the window before the first small cut. The counts are made in this
            # order so that a sweep running meanwhile makes the cut look larger, never smaller.
            start = {c.key[0]: longest(c.applied, *(e.longer for e in earlier[c.key[0]])) for c in cuts}
            reached = {
                tenant: min(each.shorter for each in small_cuts)
                for tenant, small_cuts in earlier.items()
                if small_cuts
            }
            by_wanted, by_earlier = expired(self._layouts, wanted), expired(self._layouts, reached)
            by_start = expired(self._layouts, start)
            newly = by_wanted - by_start
            # What the small cuts expired has been deleted, except for the part that is still counted.
            deleted = Counter(spent) - (by_earlier - by_start)
        present = measuring.present(self._database, _governed(self._layouts, name))
        return {(t, name): Size(present[t], newly[t], deleted[t]) for t in wanted}


def _governed(layouts: Sequence[Layout], window: str) -> list[BoundUnit]:
    return [layout.units[GOVERNS[window]] for layout in layouts if GOVERNS[window] in layout.units]
