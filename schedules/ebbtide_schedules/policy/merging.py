"""Merges policies that apply at the same time, so that nothing is lost to the difference between them."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any

from ebbtide_store.durations import longest
from ebbtide_store.layouts.options import LayoutOptions

from .layout_changes import dangers, only_events_differ, section_of, share_a_table
from .model import Policy, TenantPolicy, keeping_most


class Strictest(Policy):
    """The policy while live workers' files differ: nothing goes that any of them would keep."""

    policies: tuple[Policy, ...]
    # The layouts that some file lacks, or reads another way. They are not swept.
    disputed: frozenset[str]

    @property
    def claims_unlabelled(self) -> bool:
        return all(each.claims_unlabelled for each in self.policies)

    def has_section(self, tenant: str) -> bool:
        return all(each.has_section(tenant) for each in self.policies)

    def sets(self, tenant: str, key: str) -> bool:
        return any(each.sets(tenant, key) for each in self.policies)

    def disagree_on_table(self, tenant: str, window: str) -> bool:
        """Whether only some files let the tenant choose this window, or they read the choice differently."""
        tables = [
            each.windows_from if each.leaves_to_table(tenant, window) else None for each in self.policies
        ]
        return any(table != tables[0] for table in tables)

    @cached_property
    def digest(self) -> str:
        return "+".join(each.digest for each in self.policies)


class _BesideWorkers(Policy):
    """A command's own policy, whose copies stay in the trash at least as long as the workers' would."""

    own: Policy
    workers: Policy

    def of(self, tenant: str) -> TenantPolicy:
        return self.own.of(tenant).model_copy(update={"keep_deleted": self.longest_keep_deleted([tenant])})

    def longest_keep_deleted(self, tenants: Iterable[str] | None = None) -> timedelta | None:
        names = None if tenants is None else list(tenants)
        times = (each.longest_keep_deleted(names) for each in (self.own, self.workers))
        return max(filter(None, times), default=None)

    @cached_property
    def digest(self) -> str:
        return self.own.digest


def strictest(policies: Sequence[Policy]) -> Policy:
    """A policy that keeps whatever any of these keeps. The first one supplies the other settings."""
    distinct = list({each.digest: each for each in policies}.values())
    first = distinct[0]
    if len(distinct) == 1:
        return first
    layouts, disputed = _layouts(distinct)
    tenants = dict.fromkeys(tenant for each in distinct for tenant in each.tenants)
    settings: dict[str, Any] = {name: getattr(first, name) for name in Policy.model_fields} | {
        "defaults": keeping_most([each.defaults for each in distinct]),
        "tenants": {tenant: keeping_most([each.of(tenant) for each in distinct]) for tenant in tenants},
        "keep_audit": longest(*(each.keep_audit for each in distinct)),
        "brake": min((each.brake for each in distinct), key=lambda brake: brake.max_share),
        "webhook": next((each.webhook for each in distinct if each.webhook), None),
        "windows_from": next((each.windows_from for each in distinct if each.windows_from), None),
        "layouts": layouts,
    }
    return Strictest.model_construct(**settings, policies=tuple(distinct), disputed=frozenset(disputed))


def with_workers_safeguards(policy: Policy, workers: Policy) -> Policy:
    """A command's policy, with the copies and the events that the workers' policy asks for.

    An older file on someone's laptop must not delete for good what the workers would have kept a copy of.
    """
    layouts = {
        name: next((theirs for theirs in workers.layouts.values() if only_events_differ(own, theirs)), own)
        for name, own in policy.layouts.items()
    }
    settings: dict[str, Any] = {name: getattr(policy, name) for name in Policy.model_fields}
    settings |= {"webhook": workers.webhook or policy.webhook, "layouts": layouts}
    return _BesideWorkers.model_construct(**settings, own=policy, workers=workers)


def _layouts(policies: Sequence[Policy]) -> tuple[dict[str, LayoutOptions], set[str]]:
    """Every layout that any file names, each once, and the names of those that not all agree on."""

    def all_allow(options: LayoutOptions) -> bool:
        return all(
            any(not dangers(section_of(theirs), section_of(options)) for theirs in policy.layouts.values())
            for policy in policies
        )

    every = [(name, options) for policy in policies for name, options in policy.layouts.items()]
    layouts: dict[str, LayoutOptions] = {}
    disputed = set()
    for agreed in (True, False):
        for name, options in every:
            if all_allow(options) == agreed and not any(share_a_table(options, o) for o in layouts.values()):
                name = f"{name} (another file's)" if name in layouts else name
                layouts[name] = options
                disputed |= set() if agreed else {name}
    return layouts, disputed
