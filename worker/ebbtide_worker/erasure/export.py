"""One person's rows, or one context's, for an access request. It finds them as an erasure would."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.trash import entries as trash

from . import attempt, export_rows
from . import scope as scopes
from .receipt import describe, describe_entry, describe_rows, trash_not_searched


class Line(NamedTuple):
    layout: str
    table: str
    context: str | None
    in_trash: bool
    row: dict[str, Any]


@dataclass(frozen=True)
class Export:
    scope: scopes.Scope
    units: list[scopes.Listed]
    entries: list[trash.Entry]
    # What may be this person's, and may be someone else's too.
    left_out: list[dict[str, Any]]
    not_searched: dict[str, str]
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return not (self.left_out or self.not_searched)

    def as_json(self) -> dict[str, Any]:
        said = {name: getattr(self, name) for name in ("left_out", "not_searched", "warnings")}
        return {**vars(self.scope), "complete": self.ok, **said}


def find(bound: BoundPolicy, scope: scopes.Scope) -> Export:
    # The trash last, so that a unit that is being swept is seen in one place or the other.
    units = scopes.listed(bound, scope)
    seen = attempt.look(bound, scope, {each.unit for each in units}, scopes.owners_of(units, scope))
    entries = scopes.in_trash(bound, scope)
    scopes.refuse_unclear(bound, scope, units, entries)
    units = [*seen.units, *seen.remnants]
    shared = [each for each in units if each.candidate.verdict == "shared"]
    mixed = [] if scope.context else [entry for entry in entries if entry.owner_unknown]
    left_out = [each | {"reason": "shared"} for each in (*map(describe, shared), *map(describe_entry, mixed))]
    return Export(
        scope,
        [each for each in units if each not in shared],
        [entry for entry in entries if entry not in mixed],
        [*left_out, *map(describe_rows, seen.rows)],
        scopes.not_searched(bound, scope) | trash_not_searched(scopes.uncertain_trash(bound, scope)),
        scopes.warnings(bound, scope),
    )


def lines(bound: BoundPolicy, export: Export) -> Iterator[Line]:
    """The rows, as they are read. A unit that is swept before its turn is read from the trash."""
    scope, entries = export.scope, export.entries
    for layout, bound_unit, unit in export.units:
        empty = True
        for table, row in export_rows.rows(
            bound.database, bound_unit, unit.key, None if scope.context else scope.owner
        ):
            empty = False
            yield Line(layout, table, unit.context, False, row)
        if empty:
            swept = (e for e in scopes.in_trash(bound, scope) if (e.layout, e.key) == (layout, unit.key))
            entries = [*entries, *(entry for entry in swept if entry not in entries)]
    for entry in entries:
        for table, row in trash.rows(bound.database, entry):
            yield Line(entry.layout, table, entry.context, True, row)
