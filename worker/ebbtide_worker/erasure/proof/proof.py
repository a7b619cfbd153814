"""The proof of an erasure: a search of every table for what is left, and why each such thing is.

It takes nothing on trust from the deleting code. The layouts' tables are searched directly, and so are the
other tables of the inventory and the trash. The deleting code is asked only to explain what was found.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ebbtide_store import Swept
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.toml_text import toml_key
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure import listing
from ebbtide_worker.erasure.covered import Covered, Pages
from ebbtide_worker.erasure.follow_up import FollowUp, Present
from ebbtide_worker.erasure.in_trash import Concerned
from ebbtide_worker.erasure.listing import Listed
from ebbtide_worker.erasure.reports import Choice, LeftInPlace, Remainder
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.trash import entries as trash

from . import blind_spots, layout_tables, other_tables
from .layout_tables import Found
from .passes import Passes

MOST_LISTED = 100


@dataclass
class Proof:
    """What is left, and where nobody could look. The fields are those of the `Receipt`."""

    bound: BoundPolicy
    scope: Scope
    kept: list[Remainder] = field(default_factory=list)
    kept_by_reason: Counter[str] = field(default_factory=Counter)
    remaining: Swept = field(default_factory=Swept)
    left_in_place: list[LeftInPlace] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    searched: dict[str, list[str]] = field(default_factory=dict)
    not_searched: dict[str, str] = field(default_factory=dict)
    later: int = 0
    held_units: int = 0
    _unknown_entries: int = 0

    @property
    def holds(self) -> set[int]:
        """Some of the holds that block the erasure: enough to know when to try again."""
        return {id for each in self.kept for id in each.holds}

    @property
    def is_clean(self) -> bool:
        return not (self.kept or self.not_searched)

    def fields(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def keep(self, remainder: Remainder) -> None:
        if self._has_room_for(remainder.reason):
            self.kept.append(remainder)
        self.kept_by_reason[remainder.reason] += 1

    def note_units(self, units: Iterable[Listed], reason: str | None = None) -> None:
        """Notes units that are still there. Unless a reason is given, it is each one's verdict."""
        for each in units:
            verdict = each.candidate.verdict
            why = reason or ("not deleted" if verdict == "expired" else verdict)
            holds = self._holds_on(each) if why == "held" and self._has_room_for(why) else []
            self.keep(Remainder(**dict(each.item), reason=why, holds=holds))
            self.remaining += each.candidate.size or Swept()
            self.held_units += why == "held"
            if why == "shared" and each.bound_unit.unit.has_authors:
                self._offer_when_shared(each.layout)

    def note_left_for_others(self, layout: str, context: str, *, in_trash: bool = False) -> None:
        table = self._layout(layout).units["context"].unit.anchors[-1].table.name
        reason = f"others wrote in this conversation{' in the trash' * in_trash}, and `when_shared` leaves it"
        self.left_in_place.append(
            LeftInPlace(table=table, why="when_shared", reason=reason, rows=1, context=context)
        )

    def note_entries(self, entries: Sequence[Concerned]) -> None:
        """Notes entries that are still in the trash, with something of the scope's in them."""
        takeable = [each.entry.id for each in entries if each.share in ("whole", "own rows")]
        holds = trash.holds_on(self.bound.database, takeable)
        for each in entries:
            entry = each.entry
            if each.share == "unknown":
                self._note_unknown_entry()
                continue
            reason = each.share if entry.id not in holds else "held" if holds[entry.id] else "not deleted"
            tenant = entry.tenant if entry.tenant != self.scope.tenant else None
            self.keep(
                Remainder(**dict(each.item), reason=reason, holds=holds.get(entry.id, []), tenant=tenant)
            )
            if reason == "shared" and entry.guest_names and each.unit.kind != "guest_rows":
                self._offer_when_shared(entry.layout)

    def _note_unknown_entry(self) -> None:
        self._unknown_entries += 1
        why = f"{self._unknown_entries:,} of its entries may be this person's, but their names are unknown"
        cure = "`ebbtide trash list` shows them, and `ebbtide trash empty` destroys them"
        self.not_searched["the trash"] = f"{why}; {cure}"

    def _has_room_for(self, reason: str) -> bool:
        """The first of each reason is always listed."""
        return len(self.kept) < MOST_LISTED or not self.kept_by_reason[reason]

    def _layout(self, name: str) -> Layout:
        return next(layout for layout in self.bound.as_approved().layouts if layout.name == name)

    def _holds_on(self, listed: Listed) -> list[int]:
        # A person's rows in a conversation are kept by the holds on the conversation.
        is_part = listed.bound_unit.unit.kind == "guest_rows"
        bound_unit = self._layout(listed.layout).units["context"] if is_part else listed.bound_unit
        with self.bound.database.read(SCAN_SECONDS) as connection:
            found = candidates.holds_on(
                connection, bound_unit, listed.candidate.key, self.bound.database.now()
            )
        return [hold.id for hold in found]

    def _offer_when_shared(self, layout: str) -> None:
        line = f"[layouts.{toml_key(layout)}]\nwhen_shared = "
        choice = Choice(
            about=f"shared conversations in {layout}", erase=f'{line}"erase"', leave=f'{line}"leave"'
        )
        is_open = layout in self.bound.policy.layouts and not getattr(
            self.bound.policy.layouts[layout], "when_shared", None
        )
        if self.scope.owner and is_open and choice not in self.choices:
            self.choices.append(choice)


def begin(bound: BoundPolicy, scopes: Collection[Scope]) -> Passes:
    """Makes the passes that these scopes share. Do it after the deletions that are to be proved."""
    passes = Passes(bound, scopes)
    layout_tables.read_spellings(passes)
    other_tables.read_spellings(passes)
    return passes


class Search:
    """The search of the layouts' tables for one scope. What it finds is set against the covered units."""

    def __init__(self, passes: Passes, scope: Scope, follow_up: FollowUp, units: Pages) -> None:
        self._passes, self._scope, self._follow_up, self._units = passes, scope, follow_up, units
        # A whole tenant's units may not fit in memory. What they leave behind is found by having no parent.
        self._covered = set[Covered]() if scope.everything else {each for page in units() for each in page}
        owners = {owner for owner in (scope.owner, *(each.owner for each in self._covered)) if owner}
        self._found = layout_tables.search(passes, scope, self._covered, owners)
        # Listed after the search, so that a context that begins meanwhile is known to be a later one.
        listed = () if scope.everything else listing.pages(passes.database, passes.bound.layouts, scope)
        self.listed = {each for page in listed for each in page}
        # The units that the proof already reports whole, and those of which only the person's own rows count.
        self._reported, self._staying = set[Covered](), set[Covered]()

    def present(self) -> Iterator[tuple[Sequence[Covered], Present]]:
        """Yields each page of covered units with its present state.

        Exhaust it before calling `unexplained`.
        """
        found = {each.unit for each in self._found} | {_as_guest(each) for each in self._found} | self.listed
        for page in self._units():
            present = self._follow_up.of(page)
            self._reported |= {each.unit for each in (*present.theirs, *present.unclear)} & found
            self._staying |= {each.unit for each in (*present.left_for_others, *present.passed_on)} & found
            yield page, present

    def remnants(self) -> list[Listed]:
        """The units whose root row is gone, and whose other rows are surely in the scope."""
        scope, layouts = self._scope, {layout.name: layout for layout in self._passes.bound.layouts}
        rootless = (each for each in self._found if not each.rooted)
        theirs = {
            each.unit: each.kind
            for each in rootless
            if each.unit in self._covered or _is_surely_in(scope, each)
        }
        found = (self._follow_up.remnant(layouts[u.layout], kind, u.key) for u, kind in theirs.items() if u)
        return [each for each in found if each]

    def unexplained(self, remnants: Iterable[Listed]) -> tuple[list[Found], int]:
        """The rows that are in no unit that has been reported, and how many units began after the request."""
        scope, reported = self._scope, self._reported | {each.unit for each in remnants}
        later, rows = self.listed - self._covered - reported, list[Found]()
        for each in self._found:
            units = {each.unit, _as_guest(each) if each.has_authors else None}
            is_anothers = each.unit in self._staying and not (each.has_authors and each.owner == scope.owner)
            # The rows past the search's limit are most likely more of the units that are reported.
            if units & reported or units & later or is_anothers or (each.stands_for_more and reported):
                continue
            if each.unit and scope.everything and each.rooted and each.labelled and each.clue == "named":
                later.add(each.unit)
            else:
                rows.append(each)
        return rows, len(later)

    def conclude(self, proof: Proof, rows: Iterable[Found], every_unit: Pages) -> None:
        """Adds these rows to the proof, and then all that is outside the layouts' tables."""
        passes, scope = self._passes, self._scope
        for each in rows:
            where: dict[str, Any] = {
                "layout": each.layout,
                "kind": each.kind,
                "table": each.table,
                "rows": each.rows,
            }
            name = each.context or each.owner or ""
            proof.keep(
                Remainder(
                    **where, name=name, owner=each.owner, tenant=each.tenant, reason=_reason(each, scope)
                )
            )
        proof.searched = {layout.name: layout_tables.tables(layout, scope) for layout in passes.bound.layouts}
        outside = other_tables.search(passes, scope, every_unit)
        if outside.searched:
            proof.searched["other tables"] = outside.searched
        for remainder in outside.remainders:
            proof.keep(remainder)
        proof.left_in_place += outside.left_in_place
        proof.choices += outside.choices
        proof.not_searched |= blind_spots.not_searched(passes, scope) | outside.not_searched


def _as_guest(found: Found) -> Covered | None:
    return Covered(found.layout, "guest_rows", found.key) if found.key else None


def _is_surely_in(scope: Scope, found: Found) -> bool:
    exact = all(getattr(found, role) == name for role, name in scope.narrowing.items())
    return found.clue == "named" and found.labelled and exact


def _reason(found: Found, scope: Scope) -> str:
    """Why the deleting code does not reach these rows."""
    if found.clue != "named":
        return found.clue
    if not found.rooted:
        return "no parent"
    if not found.labelled:
        return "no tenant"
    return "shared" if found.has_authors and scope.owner else "out of reach"
