"""Shows the inventory: each table that concerns a conversation or a person, and what accounts for it."""

from collections.abc import Iterator, Mapping, Sequence

from ebbtide_store import reporting
from ebbtide_store.findings import Finding
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.schema.inventory import RelatedTable, Standing
from ebbtide_store.schema.references import Reference
from ebbtide_store.toml_text import toml_key
from ebbtide_worker.wording import counted

_STANDINGS: dict[Standing, str] = {
    "layout": "in the layout",
    "mirror": "goes with its rows",
    "leave": "left",
    "accounts": "the accounts, left",
    "lookup": "the lookup",
    "windows_from": "windows_from",
    "may_change": "may change",
    "open": "open",
}
_WHAT_IT_NAMES = {"context": "a conversation", "owner": "a person"}
_EVIDENCE = {"foreign key": "foreign key", "values": "values match", "name": "only the name matches"}


class InventoryRow(reporting.Report):
    table: str
    layout: str
    standing: Standing
    """What accounts for the table. With "open", nothing does."""
    related_by: list[str]
    reason: str | None
    """Why a preset leaves it."""
    readable: bool
    policy_lines: dict[str, str]
    """The ways to settle it, by "erase", "leave" and "may_change". It is settled if there are none."""

    @classmethod
    def of(cls, related: RelatedTable) -> "InventoryRow":
        # A chat and its thread have one id, so the same column is found for each of their layouts.
        by_column: dict[tuple[str, ...], Reference] = {}
        for reference in related.references if related.standing != "layout" else ():
            by_column.setdefault(reference.columns, reference)
        references = map(_describe, by_column.values())
        return cls(
            table=related.label,
            layout=related.layout,
            standing=related.standing,
            related_by=[*references, *(f"changed by {cause}" for cause in related.changed_by)],
            reason=related.reason,
            readable=related.readable,
            policy_lines=dict(related.policy_lines),
        )

    @property
    def standing_in_words(self) -> str:
        return "open" if self.policy_lines else _STANDINGS[self.standing]

    @property
    def settled_by(self) -> str:
        """The line to write, or the heading of the section, for each way to settle it."""
        erase, leave, allow = (self.policy_lines.get(way, "") for way in ("erase", "leave", "may_change"))
        either = " or ".join(filter(None, [erase.partition("\n")[0], leave]))
        return "; ".join(filter(None, [either, allow]))


def _describe(reference: Reference) -> str:
    named = _WHAT_IT_NAMES.get(reference.role) or f"a row of {reference.parent[1]}"
    return f"{', '.join(reference.columns)} names {named} ({_EVIDENCE[reference.evidence]})"


def findings(inventory: Sequence[RelatedTable], layouts: Mapping[str, Layout]) -> Iterator[Finding]:
    """For each layout, the lines that settle all of its open tables at once."""
    for layout in dict.fromkeys(each.layout for each in inventory):
        own = [each for each in inventory if each.layout == layout]
        if not (tables := [each for each in own if "leave" in each.policy_lines]):
            continue
        lines = [
            f"[layouts.{toml_key(layout)}]",
            layouts[layout].reach.policy_line("leave", (t.table for t in tables)),
        ]
        if sections := [each.policy_lines["erase"] for each in tables if "erase" in each.policy_lines]:
            lines += ["# Or take a table out of that line, and have its rows deleted too:"]
            lines += [f"# {line}" for section in sections for line in section.splitlines()]
        yield Finding(
            level="warning",
            check="inventory",
            code="table_not_accounted_for",
            layout=layout,
            message=(
                f"the policy does not account for {counted(len(tables), 'table')} in which a person or a "
                "conversation is named. An erasure that finds rows there is partial. To leave them, write:"
            ),
            policy_lines=tuple(lines),
        )
