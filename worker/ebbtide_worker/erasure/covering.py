"""Settles which units a request covers: when it is made, or later if a layout could not be read then."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import chain

from sqlalchemy import ColumnClause

from ebbtide_store import InvalidInput
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.summaries import roles_of
from ebbtide_worker.bound_policy import BoundPolicy

from . import covered, in_trash, listing, notes, requests
from .covered import Covered, Pages
from .follow_up import FollowUp
from .in_trash import TrashSearch
from .requests import Request
from .scope import Scope

# If one of these settings changes, the keys that a request recorded may name other rows.
_IDENTIFYING = ("kind", "schema_name", "table", "key")
_MOST_UNCLEAR = 100


def settings(layouts: Iterable[Layout]) -> dict[str, str]:
    """Each layout's section as text, recorded so that a later attempt can tell whether it has changed."""
    return {layout.name: layout.options.model_dump_json() for layout in layouts}


def now(bound: BoundPolicy, scope: Scope, *, refile: bool) -> Iterable[Sequence[Covered]]:
    """Lists what the scope covers, live and in the trash. Refuses a scope that cannot be what was meant.

    Layouts that wait for approval are listed too, because their rows may be gone by the time of approval.
    """
    database, layouts = bound.database, bound.as_approved().layouts
    _refuse_impossible_owner(bound, scope)
    if scope.context:
        refuse_open_context(bound)
    if scope.everything:
        return chain(in_the_trash(bound, scope, (), refile=refile), listing.pages(database, layouts, scope))
    # The live units are listed on both sides of the trash, so that none is missed as it is swept or restored.
    before = list(chain(*listing.pages(database, layouts, scope)))
    entries = list(chain(*in_the_trash(bound, scope, before, refile=refile)))
    after = list(chain(*listing.pages(database, layouts, scope)))
    units = list({each: each for each in (*entries, *before, *after)}.values())
    owners = {each.owner or "" for each in units if each.kind in ("context", "memory")}
    if len(owners) > 1 and not scope.owner:
        some = ", ".join(repr(owner) if owner else "no owner" for owner in sorted(owners)[:5])
        raise InvalidInput(f"{len(owners)} owners have a context {scope.context!r} ({some}): add --owner")
    return [units]


def in_the_trash(
    bound: BoundPolicy, scope: Scope, live: Collection[Covered], *, refile: bool
) -> Iterator[list[Covered]]:
    """The scope's units that have been swept, and of which the trash has a copy."""
    for page in in_trash.concerning(bound, TrashSearch(bound, scope, live), refile=refile):
        yield [each.unit for each in page if each.share in ("whole", "own rows", "shared")]


def for_reading(bound: BoundPolicy, scope: Scope) -> tuple[Pages, Sequence[Covered]]:
    """The scope's units for a preview or an export, which record nothing.

    They are given in pages, and also as one list. For a whole tenant that list is empty.
    """
    if scope.everything:
        return lambda: listing.pages(bound.database, bound.layouts, scope), []
    (units,) = now(bound, scope, refile=False)
    return lambda: [units], units


def record(bound: BoundPolicy, request: Request, pages: Iterable[Sequence[Covered]], *, noting: bool) -> None:
    """Adds these units to the request. With `noting`, their events and files are noted too."""
    database, announces = bound.database, bound.policy.webhook is not None
    readable = bound.as_approved()
    noted = [
        layout
        for layout in (readable.layouts if noting else ())
        if any(notes.is_needed(each, announces=announces) for each in layout.units.values())
    ]
    follow_up = FollowUp(readable, request.scope, request.covers_until)
    for page in pages:
        with database.write() as connection:
            covered.add(database, connection, request.id, page)
        # A conversation that stays for the others who wrote in it has no event, and keeps their files.
        going = (each for each in follow_up.of(page, noted).theirs if each.candidate.verdict != "shared")
        notes.take(database, request, going, announces=announces)


def catch_up(bound: BoundPolicy, request: Request) -> Request:
    """Lists each layout that is new or has changed since the request, for what existed at the request."""
    database, current = bound.database, settings(bound.layouts)
    behind = [
        layout for layout in bound.layouts if request.listed_by.get(layout.name) != current[layout.name]
    ]
    if not behind:
        return request
    rekeyed = {
        name
        for name, then in request.listed_by.items()
        if _identity(then) != _identity(current.get(name, then))
    }
    for page in covered.pages(database, request.id) if rekeyed else ():
        covered.note_done(database, request.id, (each for each in page if each.layout in rekeyed))
    unclear = dict(request.not_searched)
    pages = as_at(bound, behind, request.scope, request.covers_until, {}, unclear, wary=True)
    record(bound, request, pages, noting=False)
    return requests.note_listed(database, request, settings(behind), unclear)


def as_at(
    bound: BoundPolicy,
    layouts: Collection[Layout],
    scope: Scope,
    instant: datetime,
    known: Mapping[Covered, datetime | None],
    unclear: dict[str, str],
    *,
    wary: bool,
) -> Iterator[list[Covered]]:
    """The scope's live units that already existed then. Those that may have are added to `unclear`.

    `known` has the last writes of the units that were listed then. With `wary`, a unit that was written since
    is unclear unless its rows can show when it began.
    """
    units = {(layout.name, str(kind)): each for layout in layouts for kind, each in layout.units.items()}
    for page in listing.pages(bound.database, layouts, scope):
        existed = []
        for each in page:
            bound_unit = units[each.layout, "context" if each.kind == "guest_rows" else each.kind]
            written = each.last_write
            unchanged = (each in known and written == known[each]) or (
                written is not None and written <= instant
            )
            if unchanged or listing.began_by(bound.database, bound_unit, each.key, instant):
                existed.append(each)
            elif each in known or written is None or (wary and not listing.shows_beginning(bound_unit)):
                place = f"{each.kind} {each.key[-1]} in {each.layout}"
                place = place if len(unclear) < _MOST_UNCLEAR else f"more in {each.layout}"
                unclear[place] = "it may have begun after the erasure, so it was left; erase again to take it"
        yield existed


def refuse_open_context(bound: BoundPolicy) -> None:
    """Where a key has several columns that `--context` could mean, a guess would reach the wrong ones."""
    for name, options in bound.policy.layouts.items():
        if why := options.context_left_open:
            raise InvalidInput(f"[layouts.{name}]: {why}")


def _refuse_impossible_owner(bound: BoundPolicy, scope: Scope) -> None:
    """An address where owners are numbers would find nobody, and so pass for a complete erasure."""
    if scope.owner is None or bound.stopped:
        return
    units = [each for layout in bound.layouts for each in listing.units_for(layout, scope)]
    roots = (roles_of(each, anchor) for each in units for anchor in each.unit.anchors)
    columns = [roles["owner"] for roles in roots if "owner" in roles]
    columns += (author.column for each in units for part in each.unit.parts for author in part.authors)
    stored = [column for column in columns if isinstance(column, ColumnClause)]
    # An owner that is computed, as from JSON, can be anything.
    if not stored or len(stored) < len(columns):
        return
    with bound.database.read() as connection:
        if any(bound.database.dialect.searching.can_hold(connection, each, scope.owner) for each in stored):
            return
    raise InvalidInput(
        f"no owner can be {scope.owner!r:.100}, since {stored[0]} cannot hold such a value: "
        "give the id, or find it with --person"
    )


def _identity(section: str) -> list[object]:
    return list(map(json.loads(section).get, _IDENTIFYING))
