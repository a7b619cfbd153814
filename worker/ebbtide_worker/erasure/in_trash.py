"""The entries of the trash that concern a scope. Requests that are made together share one pass over it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from sqlalchemy import select

from ebbtide_store import audit
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.holds.matcher import Subject
from ebbtide_store.names import fold, same_name
from ebbtide_store.sweep import gate
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.model import DEFAULT_TENANT, BoundUnit
from ebbtide_store.sweep.trash_tables import trash
from ebbtide_worker import coverage
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.outbox import file_names
from ebbtide_worker.trash import ownership
from ebbtide_worker.trash.contents import Contents, CopiedRow
from ebbtide_worker.trash.ownership import Filed

from .covered import Covered
from .reports import Item
from .scope import Scope

# "whole": all of the entry goes. "own rows": only what the person wrote in it goes.
# "shared": other people's rows are in it too, and cannot be taken or parted. "unknown": it may be anyone's.
Share = Literal["whole", "own rows", "shared", "other spelling", "unknown"]
_Match = Literal["same", "other spelling", "unknown"] | None


class Concerned(NamedTuple):
    entry: Filed
    share: Share
    unit: Covered

    @property
    def item(self) -> Item:
        entry = self.entry
        kind = "guest_rows" if self.share == "own rows" else entry.kind
        return Item(layout=entry.layout, kind=f"{kind} in the trash", name=entry.name, owner=entry.owner)


class TrashSearch:
    """Tells what each entry is to one scope. `units` are the scope's live ones."""

    def __init__(self, bound: BoundPolicy, scope: Scope, units: Collection[Covered]) -> None:
        self._bound, self.scope = bound, scope
        self._layouts = {layout.name: layout for layout in bound.as_approved().layouts}
        # The trash has a name as the rows spelt it. Live rows show which spellings the database matches.
        self._tenants = _matched(scope.tenant, (unit.tenant for unit in units))
        self.people = _matched(scope.owner, (unit.owner for unit in units))
        ids = {str(value) for unit in units for value in unit.key}
        self._contexts = _matched(scope.context, ids)
        self._tenantless = {
            n for n, each in self._layouts.items() if not coverage.has_tenant(each, scope.tenant)
        }
        # An entry that has none of these names is of no concern, unless its names are unknown or out of date.
        self.clues = {fold(name) for name in (*scope.narrowing.values(), *ids)} or {fold(scope.tenant)}

    def among(self, entries: Iterable[Filed]) -> list[Concerned]:
        unpack, found = self._bound.database.dialect.copies.unpack, []
        for entry in entries:
            if share := self._share_in(entry):
                kind = entry.kind if self._is_owned(entry) else "guest_rows"
                whose = entry.tenant, self.scope.owner or entry.owner
                unit = Covered(entry.layout, kind, tuple(unpack(entry.key)[0]), entry.last_write, *whose)
                found.append(Concerned(entry, share, unit))
        return found

    def contexts_of(self, entry: Filed) -> BoundUnit | None:
        """The unit that says who wrote the entry's rows, if its layout still does."""
        layout = self._layouts.get(entry.layout)
        return layout.units["context"] if layout and ownership.with_authors([layout]) else None

    def own_rows(self, entry: Filed) -> set[CopiedRow] | None:
        """What the person wrote in the entry. None if it cannot be parted from the rest."""
        if (contexts := self.contexts_of(entry)) is None:
            return None
        with self._bound.database.read(SCAN_SECONDS) as connection:
            contents = Contents(connection, contexts, entry.id)
        rows = contents.written_by(self.people.__contains__)
        return rows if contents.can_lose(rows, self.people) else None

    def take_own_rows(self, entry: Filed, *, actor: str, run: str) -> bool:
        """Takes what the person wrote out of the entry, unless it is held. Says whether that changed it."""
        database, contexts = self._bound.database, self.contexts_of(entry)
        if contexts is None:
            return False
        with database.write(SCAN_SECONDS) as connection:
            gate.keep_new_holds_waiting(connection, database.dialect)
            now = database.server_time(connection)
            free = gate.lets_through(Subject.stored_in(trash), database.dialect, now, erasing=True)
            locked = select(trash.c.batch).where(among(trash, [entry.id]), free).with_for_update(of=trash)
            if connection.execute(locked).first() is None:
                return False
            contents = Contents(connection, contexts, entry.id)
            rows = contents.written_by(self.people.__contains__)
            if not (rows and contents.can_lose(rows, self.people)):
                return False
            guests = ownership.guest_list(entry.guest_names - self.people)
            contents.take_out(rows, guests)
            file_names.release_erased_rows(database, connection, contexts.unit, entry.id, run)
            names = {"tenant": entry.tenant, "owner": self.scope.owner, "context": entry.context}
            reason = "1 entry: one author's rows erased"
            audit.record(connection, database.now(), "empty_trash", actor, **names, reason=reason, run=run)
        return True

    def _is_owned(self, entry: Filed) -> bool:
        return self.scope.owner is None or entry.owner in self.people

    def _share_in(self, entry: Filed) -> Share | None:
        matches = {self._tenant_of(entry), self._owner_of(entry), self._match(entry.context, self._contexts)}
        if None in matches:
            return None
        if matches != {"same"}:
            return "other spelling" if "other spelling" in matches else "unknown"
        if self.scope.owner is None:
            return "whole"
        if not self._is_owned(entry):
            return "own rows"
        if not entry.guest_names - self.people:
            return "shared" if entry.owner_unknown and not self.scope.context else "whole"
        contexts = self.contexts_of(entry)
        when_shared = contexts.unit.when_shared if contexts else None
        return "whole" if when_shared == "erase" else "own rows" if when_shared == "leave" else "shared"

    def _tenant_of(self, entry: Filed) -> _Match:
        sections = self._bound.policy.tenants
        match = self._match(entry.tenant, self._tenants)
        if match == "other spelling" and {entry.tenant, self.scope.tenant} <= sections.keys():
            return None
        # A lookup that finds nothing may have lost its row, so no claim settles whose such an entry is.
        anyones = entry.unlabelled and (not entry.claimed or entry.layout in self._bound.looked_up)
        tenantless = entry.tenant == DEFAULT_TENANT and entry.layout in self._tenantless
        return match or ("unknown" if anyones or tenantless else None)

    def _owner_of(self, entry: Filed) -> _Match:
        matches = {self._match(name, self.people) for name in (entry.owner, *entry.guest_names)}
        if entry.has_owner and entry.owner_unknown:
            matches.add("unknown")
        surest: Sequence[_Match] = "same", "other spelling", "unknown"
        return next((each for each in surest if each in matches), None)

    def _match(self, name: str | None, wanted: Collection[str]) -> _Match:
        if not wanted or name in wanted:
            return "same"
        is_alike = name is not None and not self.scope.exact and same_name(name, min(wanted))
        return "other spelling" if is_alike else None


def pages(bound: BoundPolicy, searches: Collection[TrashSearch], *, refile: bool) -> Iterator[list[Filed]]:
    """The entries that could concern any of these searches, under the names that they have now."""
    clues = set[str]().union(*(search.clues for search in searches))
    tenants = {fold(search.scope.tenant) for search in searches}
    with_authors = ownership.with_authors(bound.as_approved().layouts)
    looked_up = bound.looked_up

    def could_concern(entry: Filed) -> bool:
        names = filter(None, (entry.tenant, entry.owner, entry.context, *entry.guest_names))
        unread = entry.guests is None and entry.layout in with_authors and fold(entry.tenant) in tenants
        unknown = entry.unlabelled or entry.tenantless or (entry.has_owner and entry.owner_unknown)
        return unread or unknown or entry.layout in looked_up or not clues.isdisjoint(map(fold, names))

    for page in ownership.pages(bound.database):
        if some := [entry for entry in page if could_concern(entry)]:
            yield ownership.as_of_now(bound, some, record=refile)


def concerning(bound: BoundPolicy, search: TrashSearch, *, refile: bool) -> Iterator[list[Concerned]]:
    return filter(None, map(search.among, pages(bound, [search], refile=refile)))


def _matched(name: str | None, stored: Iterable[str | None]) -> set[str]:
    return {name, *(each for each in stored if each and same_name(each, name))} if name else set()
