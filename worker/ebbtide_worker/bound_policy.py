"""A policy set against the database: which of its layouts may be swept, and what is amiss."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import lru_cache, partial

from ebbtide_schedules.brake import layout_brake
from ebbtide_schedules.policy.merging import Strictest
from ebbtide_schedules.policy.model import Policy
from ebbtide_store import EbbtideError, LayoutMismatch, ReadOnlyStore
from ebbtide_store.db.database import Database
from ebbtide_store.findings import Finding
from ebbtide_store.layouts import discovery
from ebbtide_store.layouts.binding import Binder, Layout, Variant, require_can_delete
from ebbtide_store.layouts.open_questions import keep_what_is_in_doubt, stops_its_layout
from ebbtide_store.layouts.options import LayoutOptions, nearest
from ebbtide_store.layouts.part_of.units import partners, parts_of
from ebbtide_store.schema import copy_plans
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS, WINDOW_OF, WINDOWS_OF, BoundUnit
from ebbtide_store.times import format_duration

from .logs import log

_MOST_CLOCK_ERROR = timedelta(minutes=5)
_MOST_TENANT_WARNINGS = 20
# The schedule and the brake are keyed by tenant, and a PostgreSQL index entry holds about 2,700 bytes.
LONGEST_TENANT_BYTES = 2000


class ClockAhead(EbbtideError):
    """One of the two clocks, this machine's and the database's, is far ahead of the other."""


class AwaitsApproval(EbbtideError):
    """A layout is new, or has changed, in a way that can expire more."""


class Disputed(AwaitsApproval):
    """Live workers' files differ on a layout. It waits for them to agree."""


class PartnerStopped(AwaitsApproval):
    """A layout that shares its conversations through `part_of` is stopped, so this one waits with it."""


@dataclass(frozen=True)
class BoundPolicy:
    database: Database
    policy: Policy
    layouts: list[Layout]
    stopped: dict[str, EbbtideError]
    # What the brake made of the layouts.
    decision: layout_brake.Decision
    # The stopped layouts that fit their tables, and only wait for approval or for the workers to agree.
    waiting: list[Layout]
    # Problems that stop no layout, because the contexts that they concern are kept. A sweep exits 1.
    open_questions: Sequence[Finding] = ()

    @property
    def looked_up(self) -> dict[str, str]:
        """The layouts that have a `lookup`, each with its table."""
        return {name: each.lookup.table for name, each in self.policy.layouts.items() if each.lookup}

    def held_up(self, operation: str) -> dict[str, str]:
        """For each layout that a run cannot finish, why. An open question holds up only sweeps."""
        reasons = {name: str(error) for name, error in self.stopped.items()}
        for question in self.open_questions if operation == "sweep" else ():
            reasons.setdefault(str(question.layout), str(question))
        return reasons

    def for_erasure(self) -> "BoundPolicy":
        """Adds the new layouts that wait for approval. Only their windows wait, and an erasure uses none."""
        return self._including({change.layout for change in self.decision.changes if change.is_new})

    def as_approved(self) -> "BoundPolicy":
        """Adds every layout that only waits for approval. For looking ahead, never for deleting."""
        return self._including({layout.name for layout in self.waiting})

    def _including(self, names: Collection[str]) -> "BoundPolicy":
        ready = {*names, *(name for name, error in self.stopped.items() if isinstance(error, PartnerStopped))}
        ready &= {layout.name for layout in self.waiting}
        names = {name for name in ready if partners(name, self.policy.layouts) <= ready}
        return replace(
            self,
            layouts=[*self.layouts, *(layout for layout in self.waiting if layout.name in names)],
            stopped={name: error for name, error in self.stopped.items() if name not in names},
            waiting=[layout for layout in self.waiting if layout.name not in names],
        )

    def bind_other(
        self,
        name: str,
        options: LayoutOptions,
        *,
        claimed: bool | None = None,
        variant: Variant | None = None,
    ) -> Layout:
        """Binds a section that is not in the policy, such as a layout's earlier settings, or a variant."""
        claimed = self.policy.claims_unlabelled if claimed is None else claimed
        among = self.policy.layouts
        return Binder(self.database).bind(name, options, claimed=claimed, among=among, variant=variant)

    def refuse_mismatch(self) -> "BoundPolicy":
        """At a start, tables that cannot be swept are an error. Later they stop only their own layout."""
        for error in self.stopped.values():
            if not isinstance(error, AwaitsApproval):
                raise error
        return self

    def tenants(self) -> set[str]:
        """The tenants that have data, except any whose name is too long to record.

        A name can come from an end user, and must not stop every run.
        """
        found = {tenant for layout in self.layouts for tenant in layout.tenants(self.database)}
        too_long = {tenant for tenant in found if len(tenant.encode()) > LONGEST_TENANT_BYTES}
        if too_long:
            _warn_too_long(min(too_long)[:100], len(too_long), self.database.now().date())
        return found - too_long

    def units(self, operation: str) -> Iterator[tuple[Layout, BoundUnit, str]]:
        """What the operation deletes, in order, each with the name of its window."""
        every = [(layout, *each) for layout in self.readers_first() for each in layout.units.items()]
        # A thread that is about to go with its chat is not trimmed first.
        for layout, kind, bound_unit in sorted(every, key=lambda each: each[1] == "history"):
            if WINDOW_OF.get(kind) in WINDOWS_OF[operation]:
                yield layout, bound_unit, WINDOW_OF[kind]

    def keep_deleted(self, bound_unit: BoundUnit, tenant: str) -> timedelta | None:
        """How long copies are kept. An unlabelled unit may be any tenant's, so it gets the longest time."""
        if tenant == DEFAULT_TENANT and bound_unit.unit.may_be_unlabelled and not bound_unit.claimed:
            return self.policy.longest_keep_deleted()
        return self.policy.of(tenant).keep_deleted

    def readers_first(self) -> Iterator[Layout]:
        """The layouts in sweeping order: one that looks its owners up in another's table goes first."""
        readers, left = self.readers_of_lookups(), {layout.name: layout for layout in self.layouts}
        while left:
            yield left.pop(min(left, key=lambda name: not readers[name].isdisjoint(left)))

    def readers_of_lookups(self) -> dict[str, set[str]]:
        """For each layout, the others that learn their tenant or owner from one of its tables."""
        readers = {}
        for layout in self.layouts:
            tables = {
                part.table.name for bound_unit in layout.units.values() for part in bound_unit.unit.parts
            }
            looking_up = {name for name, table in self.looked_up.items() if table in tables}
            readers[layout.name] = {*looking_up, *parts_of(layout.name, self.policy.layouts)} - {layout.name}
        return readers

    def log_findings(self, known_tenants: Collection[str]) -> None:
        for finding in self.findings(known_tenants):
            subject = finding.model_dump(include={"layout", "tenant"}, exclude_none=True)
            log.warning(
                finding.code, **subject, **{"error" if finding.stops_deleting else "advice": str(finding)}
            )

    def findings(self, known_tenants: Collection[str]) -> Iterator[Finding]:
        """Everything that could make a run miss data although it looks healthy."""
        for name, error in self.stopped.items():
            yield Finding(
                level="problem", check="layout", code="layout_stopped", layout=name, message=str(error)
            )
        yield from self.open_questions
        warning = partial(Finding, level="warning", check="layout")
        strangers = [tenant for tenant in self.policy.tenants if tenant not in known_tenants]
        for tenant in strangers[:_MOST_TENANT_WARNINGS]:
            message = never_seen(tenant, known_tenants)
            yield warning(check="tenants", code="tenant_never_seen", tenant=tenant, message=message)
        kinds = {kind for layout in self.layouts for kind in layout.units}
        for window in sorted(self.policy.windows_set):
            if kinds and not self.stopped and GOVERNS[window] not in kinds:
                message = f"{window} applies to none of the layouts, so it deletes nothing"
                yield warning(check="policy", code="window_does_not_apply", message=message)
        for layout in self.layouts:
            for statement in layout.missing_indexes:
                message = "sweeps are slow until you run:"
                yield warning(code="index_missing", layout=layout.name, message=message, sql=(statement,))
            for finding in (*layout.findings, *layout.foreign_keys):
                yield warning(code="layout_warning", layout=layout.name, message=str(finding))
        for options in discovery.unnamed(self.database, self.policy.layouts.values()):
            where = f" in the schema {options.schema_name}" if options.schema_name else ""
            message = f"its data{where} is not swept: `ebbtide doctor` prints the section to add"
            yield warning(code="layout_not_named", layout=options.kind, message=message)


def bind(
    database: Database, binder: Binder, policy: Policy, *, deleting: bool, sweeping: bool
) -> BoundPolicy:
    """Finds the layouts that may be used. `sweeping` is deleting by windows, which an erasure does not."""
    if deleting:
        refuse_wrong_clock(database, or_behind=sweeping)
    layouts: dict[str, Layout] = {}
    stopped: dict[str, EbbtideError] = {}
    readable: list[Layout] = []
    disputed = policy.disputed if isinstance(policy, Strictest) else ()
    for name, options in policy.layouts.items():
        try:
            layout = binder.bind(name, options, claimed=policy.claims_unlabelled, among=policy.layouts)
            readable.append(layout)
            if name in disputed:
                continue
            if problems := [str(each) for each in layout.findings if stops_its_layout(each)]:
                raise LayoutMismatch(f"[layouts.{name}]: {' '.join(problems)}")
            if deleting:
                require_can_delete(database, layout)
            if sweeping and policy.uses_trash:
                for statement in copy_plans.require_can_copy(database, layout.name, layout.copy_plans):
                    log.warning(
                        "trash_closed", layout=name, advice=f"to keep its copies private, ran: {statement}"
                    )
            layouts[name] = layout
        except (LayoutMismatch, ReadOnlyStore) as error:
            stopped[name] = error
    for name in disputed:
        stopped[name] = Disputed(
            f"the workers' files differ on [layouts.{name}]: it is stopped until they agree"
        )
    checked, questions = keep_what_is_in_doubt(database, readable)
    waiting = [layout for layout in checked if layout.name in disputed]
    layouts = {layout.name: layout for layout in checked if layout.name in layouts}
    decision = layout_brake.decide(database, policy, list(layouts.values()))
    if deleting:
        layout_brake.mark_trash_ownership_unknown(database, decision.adopted)
    for change in decision.changes:
        waiting.append(layouts.pop(change.layout))
        stopped[change.layout] = AwaitsApproval(f"{change}: it is stopped until `ebbtide approve`")
    causes = set(stopped)
    for name in list(layouts):
        if cause := min(partners(name, policy.layouts) & causes, default=None):
            waiting.append(layouts.pop(name))
            stopped[name] = PartnerStopped(
                f"[layouts.{name}] shares its conversations with [layouts.{cause}], and is stopped with it"
            )
    return BoundPolicy(database, policy, list(layouts.values()), stopped, decision, waiting, questions)


def never_seen(tenant: str, known: Collection[str]) -> str:
    hint = nearest(tenant, known)
    return "the store has no data of this tenant" + (f": {hint}" if hint.endswith("?") else "")


@lru_cache(maxsize=1)
def _warn_too_long(start: str, in_all: int, _once_on: date) -> None:
    advice = f"its data is not swept: shorten the name to {LONGEST_TENANT_BYTES:,} bytes"
    log.warning("tenant_name_too_long", starts_with=start, in_all=in_all, advice=advice)


def refuse_wrong_clock(database: Database, *, or_behind: bool = True) -> None:
    """Raises if this machine's clock and the database's differ too much to trust either."""
    lead = database.clock_lead()
    if lead > _MOST_CLOCK_ERROR or (or_behind and -lead > _MOST_CLOCK_ERROR):
        amount = format_duration(timedelta(seconds=round(abs(lead).total_seconds())))
        raise ClockAhead(
            f"this machine's clock is {amount} {'ahead of' if lead > timedelta(0) else 'behind'} the "
            "database's, so nothing is deleted: set the one that is wrong"
        )
