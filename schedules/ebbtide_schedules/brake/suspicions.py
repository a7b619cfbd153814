"""Signs that a tenant's window is not the one that was meant, because a name is wrong somewhere.

Each needs to know which tenants have data. That can take a scan, so it is looked up only for a suspect.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from functools import cached_property, partial
from itertools import islice

from sqlalchemy import select

from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.windows_table import Table
from ebbtide_store.db.database import Database
from ebbtide_store.durations import is_shorter
from ebbtide_store.findings import Finding
from ebbtide_store.holds.table import holds, in_force_at
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.names import fold
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS

from . import records
from .wanted import wanted_window

# One of so many rows is nearly always of a known tenant, which settles the question in one short query.
_NAMES_TRIED_FIRST = 200


class Suspicions:
    def __init__(self, database: Database, policy: Policy, layouts: Sequence[Layout]) -> None:
        self._database, self._policy, self._layouts = database, policy, layouts
        self._former_names: dict[tuple[str, timedelta], str | None] = {}

    def about_names(self, table: Table, tenants: Collection[str]) -> Iterator[Finding]:
        """A problem for each of these tenants whose window may be meant to be longer. It keeps everything."""
        problem, unmatched = partial(Finding, level="problem", check="tenants"), self._unmatched_table(table)
        for tenant in tenants:
            if unmatched and any(self._policy.leaves_to_table(tenant, name) for name in GOVERNS):
                yield problem(code="windows_unmatched", tenant=tenant, message=unmatched)
            elif mistyped := self._mistyped_section(table, tenant):
                yield problem(code="tenant_mistyped", tenant=tenant, message=mistyped)

    def _mistyped_section(self, table: Table, tenant: str) -> str | None:
        """The reason, if a section with no data and a longer window was probably meant for this tenant."""
        policy = self._policy
        if policy.has_section(tenant) or not policy.tenants:
            return None
        for name in policy.near_names.typos_of(tenant):
            if self._keeps_more(table, name, tenant) and not self._is_real(fold(name)):
                return (
                    f"{policy.heading(name)} matches no data, and may be a typo of {tenant!r}: correct the "
                    f"name or, if they are two tenants, add the line {policy.heading(tenant)}"
                )
        return None

    def _unmatched_table(self, table: Table) -> str | None:
        """The reason, if `[windows_from]` has rows and none of them names a tenant in the data."""
        settings = self._policy.windows_from
        some = [spellings[0] for spellings in islice(table.names.values(), _NAMES_TRIED_FIRST)]
        if not (settings and some) or records.any_enrolled(self._database, among=some):
            return None
        if any(map(self._is_real, table.names)):
            return None
        # Unlabelled contexts are listed under the default tenant, and get the longest window anyway.
        units = [each.unit for layout in self._layouts for each in layout.units.values()]
        only_unlabelled = not self._policy.claims_unlabelled and all(unit.may_be_unlabelled for unit in units)
        if not (with_data := {*self._with_data.values()} - ({DEFAULT_TENANT} if only_unlabelled else set())):
            return None
        return (
            f"no row of {settings.table} is of a tenant that has data: set `tenant` in [windows_from] to the "
            f"column with names such as {min(with_data)!r}, or add that tenant's row"
        )

    def former_name(self, window_name: str, window: timedelta) -> str | None:
        """A better protected tenant that has vanished, and that a new one with this window may be."""
        if (key := (window_name, window)) not in self._former_names:
            protected = self._held_or_paused | {
                tenant
                for (tenant, name), applied in self._last_applied.items()
                if name == window_name and is_shorter(window, applied)
            }
            vanished = (name for name in sorted(protected) if fold(name) not in self._with_data)
            self._former_names[key] = next(vanished, None)
        return self._former_names[key]

    def _keeps_more(self, table: Table, one: str, other: str) -> bool:
        policy = self._policy
        copies_longer = policy.longest_keep_deleted([one, other]) != policy.of(other).keep_deleted
        return copies_longer or any(
            is_shorter(*(wanted_window(policy, table, each, name).window for each in (other, one)))
            for name in GOVERNS
        )

    def _is_real(self, folded: str) -> bool:
        return folded in self._enrolled or folded in self._with_data

    @cached_property
    def _held_or_paused(self) -> set[str]:
        """The held or paused tenants that have had data.

        A hold on a name that never had any is no evidence.
        """
        held = select(holds.c.tenant).where(in_force_at(self._database.now())).distinct()
        names = {*(row.tenant for row in self._database.records(held)), *pauses.in_force(self._database)}
        return {name for name in names if fold(name) in self._enrolled}

    @cached_property
    def _last_applied(self) -> dict[records.Key, timedelta | None]:
        return records.last_applied(self._database)

    @cached_property
    def _enrolled(self) -> set[str]:
        """The folded names of the tenants that have had data."""
        return {fold(tenant) for tenant in records.enrolled(self._database)}

    @cached_property
    def _with_data(self) -> dict[str, str]:
        """The tenants that have data now, by their folded names."""
        return {fold(tenant): tenant for layout in self._layouts for tenant in layout.tenants(self._database)}
