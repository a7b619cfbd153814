"""What has become of the units that a request covers. Whose a unit is can change while the request waits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal

import sqlalchemy as sa

from ebbtide_store.db.database import SCAN_SECONDS, chunks
from ebbtide_store.db.reading import read_latest
from ebbtide_store.layouts.binding import Layout, Variant
from ebbtide_store.names import same_name
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep.listing import Limits
from ebbtide_store.sweep.model import BoundUnit, Key, Kind, Unit
from ebbtide_store.sweep.outcomes import Candidate
from ebbtide_store.sweep.summaries import among, anchor_keys
from ebbtide_worker.bound_policy import BoundPolicy

from . import listing, variants
from .covered import Covered
from .listing import Listed
from .scope import Scope

# "nameless": it has lost its tenant or owner. "unclear": its id may have been given to a new context.
_Fate = Literal["theirs", "nameless", "unclear", "passed on"]


@dataclass
class Present:
    """Covered units, sorted by what has become of them. A unit that is in no list has gone."""

    # Still in the scope. The verdict of each says whether it can go.
    theirs: list[Listed] = field(default_factory=list)
    # The person's conversations that stay for the others who wrote in them, as the policy says.
    left_for_others: list[Listed] = field(default_factory=list)
    # Written since the request, with nothing to show that each is the unit that was listed.
    unclear: list[Listed] = field(default_factory=list)
    # Their ids are now another person's or another tenant's. They are neither erased nor reported.
    passed_on: list[Listed] = field(default_factory=list)

    def extend(self, other: "Present") -> None:
        for name, units in vars(other).items():
            getattr(self, name).extend(units)


class FollowUp:
    """Looks covered units up by their keys, for one request."""

    def __init__(
        self, bound: BoundPolicy, scope: Scope, requested_at: datetime, *, exporting: bool = False
    ) -> None:
        """An export gives the owner their part of a shared conversation, whatever `when_shared` says."""
        self._exporting = exporting
        self._bound, self._database, self._scope, self._since = bound, bound.database, scope, requested_at
        self._variants: dict[str, BoundUnit] = {}

    def of(self, covered: Iterable[Covered], layouts: Iterable[Layout] | None = None) -> Present:
        by_kind, present = defaultdict[tuple[str, str], list[Covered]](list), Present()
        for each in covered:
            by_kind[each.layout, each.kind].append(each)
        for layout in self._bound.layouts if layouts is None else layouts:
            for bound_unit in listing.units_for(layout, self._scope):
                for some in chunks(by_kind[layout.name, bound_unit.unit.kind]):
                    present.extend(self._whole_units(layout, bound_unit, some))
            for some in chunks(by_kind[layout.name, "guest_rows"]):
                present.theirs += self._own_rows(layout, some)
        return present

    def remnant(self, layout: Layout, kind: Kind, key: Key) -> Listed | None:
        """What is left of a unit whose root row is gone, unless it turns out to be someone else's."""
        scope = self._scope
        bound_unit = self._variant(layout, kind, variants.without_root, claimed=False, person=scope.owner)
        with self._database.read(SCAN_SECONDS) as connection:
            unit = candidates.examine(connection, bound_unit, key, self._limits(bound_unit))
        if unit is None or (unit.owner and scope.owner not in (None, unit.owner)):
            return None
        return (
            Listed(layout.name, bound_unit, unit) if unit.tenant == scope.tenant or unit.unlabelled else None
        )

    def _whole_units(self, layout: Layout, bound_unit: BoundUnit, covered: Sequence[Covered]) -> Present:
        kind, present = bound_unit.unit.kind, Present()
        if kind != "context" and (row_ids := _row_ids(covered)):
            owner = covered[0].key[bound_unit.unit.key.index("owner")]
            bound_unit = self._variant(
                layout, kind, variants.with_disowned_rows, owner=owner, row_ids=row_ids
            )
        fates = defaultdict[_Fate, list[tuple[Covered, Candidate]]](list)
        for then, now in self._look_up(bound_unit, covered):
            fates[self._fate(bound_unit, then, now)].append((then, now))
        present.unclear = [Listed(layout.name, bound_unit, now) for _, now in fates["unclear"]]
        present.passed_on = [Listed(layout.name, bound_unit, now) for _, now in fates["passed on"]]
        staying = [then for then, _ in fates["passed on"]]
        groups = [(bound_unit, fates["theirs"]), *self._named_again(layout, kind, fates["nameless"])]
        for its_unit, pairs in groups:
            left = self._left_for_others(its_unit, [then for then, now in pairs if now.verdict == "shared"])
            staying += left
            for then, now in pairs:
                where = present.left_for_others if then in left else present.theirs
                where.append(Listed(layout.name, its_unit, now))
        # What they wrote in a conversation that stays is still theirs.
        present.theirs += self._own_rows(layout, staying) if kind == "context" else ()
        return present

    def _fate(self, bound_unit: BoundUnit, then: Covered, now: Candidate) -> _Fate:
        scope, unit = self._scope, bound_unit.unit
        tenant, owner = self._names(then)
        # The rows of such a unit can name several people, and the candidate has only one of the names.
        if now.verdict == "shared" and unit.attributes_vary:
            return "theirs"
        if not now.unlabelled and now.tenant not in (tenant, scope.tenant):
            return "passed on"
        if owner and now.owner and now.owner not in (owner, scope.owner) and not scope.everything:
            return "passed on"
        nameless = (now.unlabelled and now.tenant != tenant) or bool(owner and not now.owner)
        if not nameless and (scope.everything or owner):
            return "theirs"
        # No name shows that it is the same unit, and SQLite gives a deleted row's id to the next one.
        may_be_new = now.last_write != then.last_write and any(isinstance(value, int) for value in now.key)
        claimed = bool(now.owner and not owner and then.tenant and not scope.everything)
        if (may_be_new or claimed) and not listing.began_by(self._database, bound_unit, now.key, self._since):
            return "passed on" if claimed else "unclear"
        return "nameless" if nameless else "theirs"

    def _names(self, covered: Covered) -> tuple[str, str | None]:
        """The unit's tenant and owner when it was listed."""
        return (covered.tenant, covered.owner) if covered.tenant else (self._scope.tenant, self._scope.owner)

    def _named_again(
        self, layout: Layout, kind: Kind, nameless: Sequence[tuple[Covered, Candidate]]
    ) -> Iterable[tuple[BoundUnit, list[tuple[Covered, Candidate]]]]:
        """Judges each unit under the names that it had, so that their holds bind and the audit has them."""
        by_names = defaultdict[tuple[str, str | None], list[Covered]](list)
        for then, _ in nameless:
            tenant, owner = self._names(then)
            by_names[tenant, None if self._scope.everything else owner].append(then)
        for (tenant, owner), covered in by_names.items():
            named = self._variant(layout, kind, variants.with_known_names, tenant=tenant, owner=owner)
            yield named, self._look_up(named, covered)

    def _left_for_others(self, bound_unit: BoundUnit, shared: Sequence[Covered]) -> list[Covered]:
        """The contexts that stay under `when_shared = "leave"`, because other people wrote in them."""
        if not (shared and (self._exporting or bound_unit.unit.when_shared == "leave")):
            return []
        ignoring_authors = replace(bound_unit, unit=replace(bound_unit.unit, when_shared="erase"))
        return [then for then, now in self._look_up(ignoring_authors, shared) if now.verdict != "shared"]

    def _own_rows(self, layout: Layout, covered: Sequence[Covered]) -> list[Listed]:
        """The person's rows in these contexts, for each that has some."""
        scope, contexts = self._scope, layout.units.get("context")
        if not (
            covered and scope.owner and contexts and any(map(variants.is_separable, contexts.unit.parts))
        ):
            return []
        wholes = self._look_up(contexts, covered, Limits.of_erasure({}, self._database.now()))
        verdicts = {
            now.key: now.verdict for _, now in wholes if now.unlabelled or same_name(now.tenant, scope.tenant)
        }
        if not verdicts:
            return []
        whose: dict[str, Any] = {"tenant": scope.tenant, "person": scope.owner, "row_ids": _row_ids(covered)}
        own_rows = self._variant(layout, "context", variants.rows_written_by, **whose)
        keys = own_rows.dialect.values.key_table([*verdicts], own_rows.unit.anchors[0].key)
        with read_latest(self._database, SCAN_SECONDS) as connection:
            found = candidates.matching(connection, own_rows, sa.select(keys), self._limits(own_rows))
        judged = (each._replace(verdict=verdicts.get(each.key, each.verdict)) for each in found)
        return [Listed(layout.name, own_rows, each) for each in judged]

    def _look_up(
        self, bound_unit: BoundUnit, covered: Sequence[Covered], limits: Limits | None = None
    ) -> list[tuple[Covered, Candidate]]:
        """Pairs each covered unit that still has a root row with its present state."""
        anchors = bound_unit.unit.anchors
        if not covered:
            return []
        typed = bound_unit.dialect.values.key_table([each.key for each in covered], anchors[0].key)
        rooted = sa.union(*(anchor_keys(part).where(among(typed)(part.key)).distinct() for part in anchors))
        with read_latest(self._database, SCAN_SECONDS) as connection:
            found = candidates.matching(connection, bound_unit, rooted, limits or self._limits(bound_unit))
        by_key = {each.key: each for each in found}
        # Under a collation that ignores case, a unit can come back under another spelling of its key.
        respelt = [by_key[key] for key in by_key.keys() - {each.key for each in covered}]
        pairs = []
        for then in covered:
            alike = (now for now in respelt if all(map(same_name, map(str, now.key), map(str, then.key))))
            if now := by_key.get(then.key) or next(alike, None) or self._if_unreadable(then):
                pairs.append((then, now))
        return pairs

    def _if_unreadable(self, covered: Covered) -> Candidate | None:
        """A key that is not UTF-8 finds nothing. Its unit must go on to be reported as a failure."""
        tenant, owner = self._names(covered)
        unit = Candidate(covered.key, (), tenant, owner, str(covered.key[-1]), None, "expired", 0)
        readable = candidates.is_readable(unit._replace(tenant="", owner=None))
        return None if readable else unit._replace(last_write=covered.last_write)

    def _limits(self, bound_unit: BoundUnit) -> Limits:
        return Limits.of_erasure(listing.judged_as(self._scope, bound_unit), self._database.now())

    def _variant(
        self,
        layout: Layout,
        kind: Kind,
        derive: Callable[..., Unit],
        claimed: bool | None = None,
        **given: Any,
    ) -> BoundUnit:
        """Binding reads the catalog, so each variant is bound once, and only when some data needs it."""
        name = repr((layout.name, kind, derive.__name__, given))
        if name not in self._variants:
            variant = Variant(kind, lambda connection, bound_unit: derive(connection, bound_unit, **given))
            bound = self._bound.bind_other(layout.name, layout.options, claimed=claimed, variant=variant)
            (self._variants[name],) = bound.units.values()
        return self._variants[name]


def _row_ids(covered: Iterable[Covered]) -> Mapping[str, Sequence[Any]]:
    found = defaultdict[str, list[Any]](list)
    for each in covered:
        for table, ids in each.row_ids.items():
            found[table] += ids
    return {table: sorted(ids) for table, ids in found.items()}
