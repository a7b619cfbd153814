"""Contexts whose tenant cannot be read, and what an operator can do about them."""

from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.reporting import Report
from ebbtide_store.sweep import counts
from ebbtide_store.sweep.model import DEFAULT_TENANT


class Unlabelled(Report):
    """The contexts of one layout, of any age, that should name a tenant and do not."""

    layout: str
    contexts: int
    # Whether the policy gives them to the default tenant.
    claimed: bool
    # What becomes of them, and how to label or claim them.
    advice: str

    @classmethod
    def of(cls, layout: Layout, contexts: int) -> "Unlabelled":
        claimed = layout.units["context"].claimed
        if claimed:
            advice = f"[tenants.{DEFAULT_TENANT}] claims them, so its windows apply."
        else:
            advice = (
                "They go only when every tenant's window has passed and no hold could mean them. "
                f"To label them, {_how_to_label(layout)}. "
                f"To claim them, add a [tenants.{DEFAULT_TENANT}] section to the policy."
            )
        return cls(layout=layout.name, contexts=contexts, claimed=claimed, advice=advice)

    def __str__(self) -> str:
        subject = "1 context has" if self.contexts == 1 else f"{self.contexts:,} contexts have"
        return f"{subject} no tenant that can be read. {self.advice}"


def count(database: Database, layouts: list[Layout]) -> list[Unlabelled]:
    """A report for each layout that has unlabelled contexts. It reads each main table once."""
    with database.read(SCAN_SECONDS) as connection:
        found = [
            Unlabelled.of(layout, counts.unlabelled(connection, layout.units["context"]))
            for layout in layouts
            if "context" in layout.units
        ]
    return [each for each in found if each.contexts]


def _how_to_label(layout: Layout) -> str:
    options = layout.options
    if options.lookup and options.looks_up_tenant:
        return f"give each exactly one row in {options.lookup.table!r}"
    source, _, detail = (options.tenant_from or "").partition(":")
    if source == "metadata":
        return f"put {detail!r}, as a string, in the metadata of every run"
    if source == "prefix":
        return f"start each context's id with its tenant and {detail!r}"
    return "record an owner for each" if source == "owner" else "fill in the column that holds the tenant"
