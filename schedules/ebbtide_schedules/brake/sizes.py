"""Measures cuts for the brake. By the clock, never a run's `now`, which could make any cut look small."""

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


class Measure:
    """Sizes as they are at one moment, each including the small cuts of the last days."""

    def __init__(self, database: Database, layouts: Sequence[Layout]) -> None:
        self._database, self._layouts, self._now = database, layouts, database.now()
        self._earlier = stored.small_cuts(database, self._now - ADD_UP_FOR)

    def cuts(self, cuts: Sequence[Cut], only_in: Sequence[Layout] | None = None) -> dict[stored.Key, Size]:
        """The size of each cut that can be measured. With `only_in`, they apply to those layouts alone."""
        sizes: dict[stored.Key, Size] = {}
        for name in {cut.window for cut in cuts}:
            try:
                sizes |= self._of_one_window(name, [cut for cut in cuts if cut.window == name], only_in)
            except StoreUnavailable:
                # A count that timed out says nothing about the cut. A database that is down is an error.
                self._database.ping()
        return sizes

    def small_cut(self, cut: Cut, size: Size, layout: str = "") -> stored.SmallCut:
        """What to remember of a cut that passed: the units that no other remembered cut accounts for."""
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
        spent = {tenant: sum(each.units for each in its) for tenant, its in earlier.items()}
        if only_in is not None:
            newly, deleted = expired(only_in, wanted), spent
        else:
            # From the window before the first of the small cuts. They are counted in this order so that
            # a sweep running meanwhile makes a cut look larger, never smaller.
            start = {c.key[0]: longest(c.applied, *(e.longer for e in earlier[c.key[0]])) for c in cuts}
            reached = {tenant: min(each.shorter for each in its) for tenant, its in earlier.items() if its}
            by_wanted, by_earlier = expired(self._layouts, wanted), expired(self._layouts, reached)
            by_start = expired(self._layouts, start)
            newly = by_wanted - by_start
            # What they expired has gone, but for what is still there.
            deleted = Counter(spent) - (by_earlier - by_start)
        present = measuring.present(self._database, _governed(self._layouts, name))
        return {(t, name): Size(present[t], newly[t], deleted[t]) for t in wanted}


def _governed(layouts: Sequence[Layout], window: str) -> list[BoundUnit]:
    return [layout.units[GOVERNS[window]] for layout in layouts if GOVERNS[window] in layout.units]
