"""The inventory of related tables, for a whole policy."""

from collections.abc import Sequence
from contextlib import suppress

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import LayoutMismatch, ReadOnlyStore
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.schema.inventory import Accounts, RelatedTable, take_inventory

from .bound_policy import BoundPolicy


def inventory_of(bound: BoundPolicy, *, confirm: bool = True) -> list[RelatedTable]:
    """Stopped layouts count too, if their tables can be read: an unnamed table may be what stops them."""
    policy, layouts = bound.policy, {layout.name: layout for layout in (*bound.layouts, *bound.waiting)}
    for name in policy.layouts.keys() - layouts.keys():
        with suppress(LayoutMismatch, ReadOnlyStore):
            layouts[name] = bound.bind_other(name, policy.layouts[name])
    in_order = [layouts[name] for name in policy.layouts if name in layouts]
    return inventory_under(bound.database, policy, in_order, confirm=confirm)


def inventory_under(
    database: Database, policy: Policy, layouts: Sequence[Layout], *, confirm: bool = True
) -> list[RelatedTable]:
    """Takes any layouts, such as the doctor's drafts. The policy names the tables of accounts and windows."""
    people, windows = policy.people, policy.windows_from
    return take_inventory(
        database,
        layouts,
        accounts=Accounts((people.schema_name, people.table), people.key, people.find_by) if people else None,
        windows_from=(windows.schema_name, windows.table) if windows else None,
        confirm=confirm,
    )
