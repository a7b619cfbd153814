"""What is in the scope of an erasure or an export: its units, its trash, and where nobody can look."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from ebbtide_schedules.brake import layout_brake
from ebbtide_store import InvalidInput, LayoutMismatch, audit
from ebbtide_store.layouts import discovery
from ebbtide_store.layouts.binding import Binder, Layout
from ebbtide_store.schema.grants import CannotRead
from ebbtide_store.sweep.model import DEFAULT_TENANT, BoundUnit
from ebbtide_store.sweep.outcomes import Candidate
from ebbtide_worker import coverage
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.trash import entries as trash

from . import personal_data
from . import requests as erasures
from . import search as searching

Scope = erasures.Scope


class Listed(NamedTuple):
    """A unit, as the deleting code sees it."""

    layout: str
    bound_unit: BoundUnit
    candidate: Candidate

    @property
    def unit(self) -> erasures.Covered:
        return erasures.Covered(
            self.layout, self.bound_unit.unit.kind, self.candidate.key, self.candidate.last_write
        )


def judged_as(scope: Scope) -> dict[str, str]:
    """An erasure that names a context takes it even if several people wrote in it."""
    return {"context": scope.context} if scope.context else scope.narrowing


def listed(bound: BoundPolicy, scope: Scope) -> list[Listed]:
    database, found = bound.database, list[Listed]()
    for layout in bound.layouts:
        for bound_unit in searching.units_for(layout, scope):
            units = personal_data.units_in_scope(database, bound_unit, scope.tenant, scope.narrowing)
            if scope.owner and scope.context:
                theirs = {unit.key for unit in units}
                by_id = personal_data.units_in_scope(database, bound_unit, scope.tenant, judged_as(scope))
                units = [unit for unit in by_id if unit.key in theirs]
            found += (Listed(layout.name, bound_unit, unit) for unit in units)
    return found


def settings(bound: BoundPolicy) -> dict[str, str]:
    """Each layout's section, as text. Under other settings, a listing could have found other units."""
    return {layout.name: layout.options.model_dump_json() for layout in bound.layouts}


def in_trash(bound: BoundPolicy, scope: Scope) -> list[trash.Entry]:
    return list(trash.entries(bound.database, trash.Selection(**vars(scope))))


def unit_of(entry: trash.Entry) -> erasures.Covered:
    return erasures.Covered(entry.layout, entry.kind, entry.key, entry.last_write)


def refuse_open_context(bound: BoundPolicy) -> None:
    """Where a key has several columns that `--context` could mean, a guess would reach the wrong ones."""
    for name, options in bound.policy.layouts.items():
        if why := options.context_left_open:
            raise InvalidInput(f"[layouts.{name}]: {why}")


def refuse_unclear(bound: BoundPolicy, scope: Scope, units: list[Listed], entries: list[trash.Entry]) -> None:
    """A context id must not stand for several people's conversations, or for either of two columns."""
    if scope.context:
        refuse_open_context(bound)
    owners = {each.candidate.owner or "" for each in units}
    owners |= {entry.owner or "" for entry in entries if entry.kind == "context"}
    if len(owners) > 1 and not scope.owner:
        some = ", ".join(repr(owner) if owner else "no owner" for owner in sorted(owners)[:5])
        raise InvalidInput(f"{len(owners)} owners have a context {scope.context!r} ({some}): add --owner")


def search(
    bound: BoundPolicy, scope: Scope, erased: Collection[erasures.Covered], owners: Collection[str]
) -> list[searching.Found]:
    """Searches every table directly. The audit says whose a row with no parent was, where it can."""
    found = []
    for layout in bound.layouts:
        here = searching.search(bound.database, layout, scope, erased, owners)
        orphans = {each.context for each in here if each.context and not each.rooted}
        known = audit.deleted_contexts(bound.database, layout.name, orphans)
        for each in here:
            record = None if each.rooted or each.owner else known.get(each.context or "")
            if record and record[0] == scope.tenant and scope.owner in (None, record[1]):
                found.append(replace(each, clue="named", owner=record[1], labelled=True))
            elif not (record and _was_anothers(each, scope, *record)):
                found.append(each)
    return found


def owners_of(units: Collection[Listed], scope: Scope) -> set[str]:
    return {owner for owner in (scope.owner, *(each.candidate.owner for each in units)) if owner}


def is_remnant(found: searching.Found, scope: Scope) -> bool:
    """Whether these rows are certainly in the scope, though their root row is gone."""
    exact = all(getattr(found, role) == value for role, value in scope.narrowing.items())
    return bool(found.key) and not found.rooted and found.clue == "named" and found.labelled and exact


def not_searched(bound: BoundPolicy, scope: Scope) -> dict[str, str]:
    """The places where this person's data could be and cannot be looked for, each with the reason."""
    database, places = bound.database, {name: str(error) for name, error in bound.stopped.items()}
    for options in discovery.unnamed(database, bound.policy.layouts.values()):
        name = options.kind + f" in the schema {options.schema_name}" * bool(options.schema_name)
        places[name] = "the policy does not name it; `ebbtide doctor` prints the section to add"
    for name in _dropped_layouts(bound):
        places.setdefault(name, "it was swept here before, and this policy does not name it; add its section")
    for layout in bound.layouts:
        if why := _why_not(bound, layout, scope):
            places[layout.name] = why
    places |= personal_data.unsearched_memory(database, bound.layouts, of_owner=not scope.context)
    if not places and _nowhere_to_look(bound):
        places["the application's tables"] = (
            "no policy names any; set EBBTIDE_POLICY, or run `ebbtide doctor`"
        )
    return places


def warnings(bound: BoundPolicy, scope: Scope) -> list[str]:
    """What does not make it partial, and yet may mean that something was missed."""
    found = coverage.under_another_tenant(bound, scope.tenant) + coverage.if_unknown(bound, scope.tenant)
    for layout in bound.layouts:
        if layout.options.outside:
            found.append(f"{layout.name} also keeps {layout.options.outside}, which ebbtide does not reach")
        bound_unit = layout.units.get("context")
        if (
            bound_unit
            and not scope.context
            and personal_data.has_ownerless(bound.database, bound_unit, scope.tenant)
        ):
            found.append(f"{layout.name} has contexts with no owner: they are taken to be nobody's")
    return found


def uncertain_trash(bound: BoundPolicy, scope: Scope) -> int:
    """Counts the trash's entries that may be in the scope, and are not filed under it."""
    tenantless = {layout.name for layout in bound.layouts if not coverage.has_tenant(layout, scope.tenant)}
    selection = trash.Selection(**vars(scope))
    return trash.uncertain(bound.database, selection, tenantless=tenantless, looked_up=bound.looked_up)


def _was_anothers(found: searching.Found, scope: Scope, tenant: str, owner: str | None) -> bool:
    """Whether the audit's record of a context with this id shows that its remains are not in the scope."""
    if found.labelled and tenant != scope.tenant:
        # The record is of another tenant's context with the same id.
        return False
    return tenant not in (scope.tenant, DEFAULT_TENANT) or bool(owner and scope.owner not in (None, owner))


def _why_not(bound: BoundPolicy, layout: Layout, scope: Scope) -> str | None:
    if not scope.owner:
        return None
    if not layout.records_owner:
        return "it records no owner; erase there with --context alone"
    if layout.options.hides_user_state and not scope.context:
        return "under a tenant prefix, its user state has no tenant"
    if "context" in layout.units and personal_data.names_no_owner(bound.database, layout.units["context"]):
        return "none of its rows has an owner; check how the policy reads it, or erase with --context alone"
    return None


def _dropped_layouts(bound: BoundPolicy) -> Iterator[str]:
    """Those that an earlier policy had, whose tables still have rows and are in no layout of this one."""
    named = {
        (options.schema_name, table)
        for options in bound.policy.layouts.values()
        for table in options.table_names
    }
    for name, options in layout_brake.recorded(bound.database):
        if {(options.schema_name, table) for table in options.table_names} <= named:
            continue
        try:
            if personal_data.has_rows(bound.database, Binder(bound.database).bind(name, options)):
                yield name
        except CannotRead:
            yield name
        except LayoutMismatch:
            if personal_data.any_exists(bound.database, options, but_not=named):
                yield name


def _nowhere_to_look(bound: BoundPolicy) -> bool:
    """With no layout named, only ebbtide's own store is searched. If that is unused, it proves nothing."""
    if bound.policy.layouts and "layouts" in bound.policy.model_fields_set:
        return False
    if any(personal_data.has_rows(bound.database, layout) for layout in bound.layouts):
        return False
    return next(audit.read(bound.database, layout="native"), None) is None
