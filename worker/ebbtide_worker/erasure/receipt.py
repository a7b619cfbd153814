"""An erasure's receipt, and the proof on which it rests."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ebbtide_store import Swept
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.sweep import listing as candidates
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.sweep.result import Result
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.wording import named_counts

from . import requests as erasures
from . import search as searching
from .scope import Listed, Scope

_MOST_LISTED = 100


@dataclass
class Receipt(Result):
    scope: Scope = field(kw_only=True)
    # The request's state. A preview has none.
    state: erasures.State | None = None
    # The tables that were searched, by layout. Then the places that could not be, and why.
    searched: dict[str, list[str]] = field(default_factory=dict)
    not_searched: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # What the second look found of the covered units. None if there was no such look.
    remaining: Swept | None = None
    # All that is left, and in a preview all that would go. Only the first are printed.
    left: list[dict[str, Any]] = field(default_factory=list)
    going: list[dict[str, Any]] = field(default_factory=list)
    # How many units began after the request, and so are not its business.
    later: int = 0
    undelivered_events: int = 0

    @property
    def ok(self) -> bool:
        proved = super().ok and not (self.not_searched or self.left)
        return proved and self.state in (None, "complete")

    @property
    def holds(self) -> set[int]:
        return {id for each in self.left for id in each["holds"]}

    def named(self, counts: Swept) -> dict[str, int]:
        """Its counts span attempts and layouts, so they have a framework's names only where there is one."""
        kinds = set(self.kinds.values())
        return named_counts(counts, kinds.pop() if len(kinds) == 1 else "")

    def any_left(self, reason: str) -> bool:
        return any(each["reason"] == reason for each in self.left)

    def as_json(self) -> dict[str, Any]:
        optional = {
            name: getattr(self, name) for name in ("state", "searched", "later", "undelivered_events")
        }
        return super().as_json() | {
            **vars(self.scope),
            "complete": self.ok,
            "not_searched": self.not_searched,
            "warnings": self.warnings,
            "remaining": self.remaining and dict(vars(self.remaining)),
            "kept": self.left[:_MOST_LISTED],
            **({"would_erase": self.going[:_MOST_LISTED]} if self.run.dry_run else {}),
            **{name: value for name, value in optional.items() if value},
        }

    def note_units(self, bound: BoundPolicy, units: Collection[Listed]) -> None:
        """Notes covered units that are still there, each with the reason and with its holds."""
        now = bound.database.now()
        with bound.database.read(SCAN_SECONDS) as connection:
            for each in units:
                verdict = each.candidate.verdict
                named = verdict == "held" and len(self.left) < _MOST_LISTED
                its_holds = (
                    candidates.holds_on(connection, each.bound_unit, each.candidate.key, now) if named else []
                )
                reason = "not deleted" if verdict == "expired" else verdict
                self.left.append(describe(each) | {"reason": reason, "holds": [h.id for h in its_holds]})
        self.remaining = sum((each.candidate.size or Swept() for each in units), Swept())
        self.kept["held"] = sum(each.candidate.verdict == "held" for each in units)

    def note_trash(self, bound: BoundPolicy, entries: Collection[trash.Entry], uncertain: int) -> None:
        its_holds = trash.holds_on(bound.database, [entry.id for entry in entries])
        for entry in entries:
            why = {"reason": "held" if entry.held else "not deleted", "holds": its_holds[entry.id]}
            self.left.append(describe_entry(entry) | why)
        self.not_searched |= trash_not_searched(uncertain)

    def note_rows(self, found: Collection[searching.Found]) -> None:
        """Notes what only the direct search could see."""
        self.left += (describe_rows(each) | {"holds": []} for each in found)


def trash_not_searched(uncertain: int) -> dict[str, str]:
    why = f"{uncertain:,} of its entries may be this person's, but their names are unknown or spelt otherwise"
    cure = "`ebbtide trash list` shows them, and `ebbtide trash empty` destroys them"
    return {"the trash": f"{why}; {cure}"} if uncertain else {}


def describe_rows(found: searching.Found) -> dict[str, Any]:
    name = found.context or found.owner or ""
    where = {"layout": found.layout, "kind": found.kind, "name": name, "owner": found.owner}
    return where | {"reason": _reason(found), "table": found.table, "rows": found.rows}


def describe(listed: Listed) -> dict[str, Any]:
    unit = listed.candidate
    return {
        "layout": listed.layout,
        "kind": listed.bound_unit.unit.kind,
        "name": unit.name,
        "owner": unit.owner,
    }


def describe_entry(entry: trash.Entry) -> dict[str, Any]:
    return {
        "layout": entry.layout,
        "kind": f"{entry.kind} in the trash",
        "name": entry.name,
        "owner": entry.owner,
    }


def _reason(found: searching.Found) -> str:
    """Why the deleting code does not reach these rows."""
    if found.clue != "named":
        return found.clue
    if not found.rooted:
        return "no parent"
    return "out of reach" if found.labelled else "no tenant"
