"""Which window a tenant asks for, and why. The brake then says whether it applies yet."""

from datetime import timedelta
from typing import Literal, NamedTuple

from ebbtide_schedules.policy.merging import Strictest
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.windows_table import INVALID, Table
from ebbtide_store.durations import is_shorter
from ebbtide_store.names import fold
from ebbtide_store.times import format_duration


class Wanted(NamedTuple):
    window: timedelta | None
    # Where the window comes from. The last two keep everything: "invalid" means that the table's value is
    # not a duration, and "unknown" that the window cannot be determined for now.
    source: Literal["section", "table", "defaults", "invalid", "unknown"]
    # What is wrong, or why the window is not the value that the tenant chose.
    note: str | None = None

    @property
    def suspends(self) -> bool:
        """Whether all the tenant's data is kept, whatever its other windows are."""
        return self.source in ("invalid", "unknown")


def wanted_window(policy: Policy, table: Table, tenant: str, name: str) -> Wanted:
    """The window that a tenant asks for, or a longer one that another spelling of its name asks for."""
    own = _own_window(policy, table, tenant, name)
    if own.suspends or policy.has_section(tenant) or not (policy.tenants or table.names):
        return own
    others = {*policy.other_spellings(tenant), *table.names.get(fold(tenant), ())} - {tenant}
    for other in sorted(others):
        of_other = _own_window(policy, table, other, name)
        if of_other.suspends:
            return of_other
        if of_other.source != "defaults" and is_shorter(own.window, of_other.window):
            own = Wanted(of_other.window, own.source, f"{other!r}, a spelling of the same name, keeps longer")
    return own


def _own_window(policy: Policy, table: Table, tenant: str, name: str) -> Wanted:
    """A tenant's window comes from its section, else from the application's table, else from the defaults."""
    if isinstance(policy, Strictest) and policy.disagree_on_table(tenant, name):
        return Wanted(None, "unknown", "the workers' files differ on whether [windows_from] sets it, or how")
    in_file = getattr(policy.of(tenant), name)
    if not (policy.windows_from and policy.leaves_to_table(tenant, name)):
        return Wanted(in_file, "section" if policy.sets(tenant, name) else "defaults")
    if table.error:
        return Wanted(None, "unknown", table.error)
    if (tenant, name) not in table.values:
        return Wanted(in_file, "defaults")
    settings, chosen = policy.windows_from, table.values[tenant, name]
    if chosen == INVALID:
        cure = 'one clear duration above zero, such as "180d" or "6min"'
        cure += "" if settings.unit else ", and a number needs `unit`"
        return Wanted(None, "invalid", f"{settings.table}.{settings.columns[name]} must be NULL or {cure}")
    if settings.at_least and is_shorter(chosen, settings.at_least):
        return Wanted(settings.at_least, "table", f"{format_duration(chosen)} was raised to at_least")
    if is_shorter(settings.at_most, chosen):
        return Wanted(settings.at_most, "table", f"{format_duration(chosen)} was lowered to at_most")
    return Wanted(chosen, "table")
