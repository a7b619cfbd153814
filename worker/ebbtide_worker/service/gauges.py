"""Gauges read from the database in the background, so that a scrape costs no query."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ebbtide_schedules import failures, timetable
from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.published import Published
from ebbtide_store.db.database import Database
from ebbtide_store.layouts import discovery
from ebbtide_store.layouts.kinds import KINDS
from ebbtide_store.native import counting
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.model import DEFAULT_TENANT
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.inventory import inventory_of
from ebbtide_worker.logs import log
from ebbtide_worker.outbox.queue import EVENTS, FILES
from ebbtide_worker.reports import sizes, unlabelled
from ebbtide_worker.reports.backlog import Backlog, backlogs
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.trash import resuming
from ebbtide_worker.wording import by_reason

from .metrics import Metrics
from .throttle import Throttle

_Fold = Callable[[list[float]], float]
# For each gauge: its labels, how tenants past the cap fold into one, and its help.
_GAUGES: dict[str, tuple[str, _Fold, str]] = {
    "overdue_contexts": ("tenant", sum, "Contexts that have expired and are still there."),
    "overdue_seconds": ("tenant", max, "How long ago the oldest overdue context expired."),
    "blocked_contexts": ("tenant reason", sum, "Contexts past their window that are kept."),
    "brake_waiting": ("tenant", sum, "Shortened windows that wait for approval."),
    "window_unusable": ("tenant", sum, "1 if all is kept because the tenant's chosen window cannot be used."),
    "tasks": ("tenant", sum, "Tasks in the native store."),
    "failed_contexts": ("tenant state", sum, "Contexts that could not be deleted."),
    "paused_since_timestamp_seconds": ("tenant", min, "When the pause in force began."),
    "last_success_timestamp_seconds": ("tenant operation", min, "When a run last ended with no fault."),
    "success_due_timestamp_seconds": (
        "tenant operation",
        min,
        "When two scheduled runs will have been missed.",
    ),
    "schedule_interval_seconds": ("tenant operation", max, "The longest gap between scheduled runs."),
    "layout_stopped": ("layout", max, "1 if a named layout is refused, or waits for the operator."),
    "unswept_layout": ("layout", max, "1 if the database holds this layout and the policy does not name it."),
    "unaccounted_tables": ("layout", max, "Tables that concern a layout, and that the policy does not name."),
    "unlabelled_contexts": ("layout", max, "Contexts, of any age, whose tenant cannot be read."),
    "layout_bytes": ("layout", max, "The space that a layout's tables and indexes take."),
    "trash_entries": ("", max, "Deleted contexts and other units that can be restored."),
    "trash_bytes": ("", max, "The space that the trash takes."),
    "trash_overdue_seconds": ("", max, "How far past its date the most overdue entry of the trash is."),
    "resume_copies_waiting": ("grants", max, "Resumed LangGraph threads whose state waits for these grants."),
    "open_erasures": ("state", max, "Erasures that are not closed, by whether a hold stops them."),
    "oldest_open_erasure_seconds": ("state", max, "How long ago the oldest of those was asked for."),
    "partial_erasures": ("", max, "Erasures that left data behind, and that nobody has dealt with."),
    "undelivered_events": ("", max, "Deletion events that the webhook has not yet accepted."),
    "oldest_undelivered_event_seconds": ("", max, "How long the oldest of those events has waited."),
    "undeleted_files": ("", max, "Files whose rows have gone for good, and that are still to be deleted."),
    "oldest_undeleted_file_seconds": ("", max, "How long the oldest of those files has waited."),
    "survey_timestamp_seconds": ("", max, "When the overdue and blocked gauges were computed."),
    "policy_valid": ("", max, "0 while deleting is paused by a policy file that does not validate."),
    "policy_files_differ": ("", max, "1 while the workers that are alive have different policies."),
    "journal_in_step": ("", max, "0 while the database is behind its journal, or that is unreachable."),
    "database_up": ("", max, "1 if the database answered the latest check."),
    "last_tick_timestamp_seconds": ("", max, "When a tick last came through this worker's broker."),
}
_Values = Iterable[tuple[tuple[str, ...], float]]


class Gauges(Collector):
    def __init__(self, database: Database, metrics: Metrics) -> None:
        self._database, self._metrics, self._published = database, metrics, Published(database)
        self._families: dict[str, GaugeMetricFamily] = {}
        self._tenants: list[str] = []
        self._discovery, self._discovered_under = Throttle(30), ""
        self._inventory, self._inventory_under = Throttle(30, lambda: database.now().timestamp()), ""
        self._unaccounted: dict[str, list[str]] = {}
        metrics.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        return iter(list(self._families.values()))

    def set(self, name: str, value: float) -> None:
        self._put(name, [((), value)])

    def refresh_records(self, policy: Policy) -> None:
        rows = timetable.everything(self._database)
        # Tenants that the policy names come first, then the oldest, so that all replicas label the same ones.
        self._tenants = list(dict.fromkeys([*policy.tenants, *(row.tenant for row in rows)]))
        self._metrics.start_at_zero(self._tenants, policy)
        self._put(
            "last_success_timestamp_seconds",
            (((r.tenant, r.operation), r.last_success_at.timestamp()) for r in rows if r.last_success_at),
        )
        self._put(
            "success_due_timestamp_seconds",
            (((r.tenant, r.operation), r.success_due_at.timestamp()) for r in rows),
        )
        gaps = {(r.operation, r.schedule): r.tenant for r in rows}
        seconds = {
            key: policy.of(tenant).cadence(key[0]).longest_gap().total_seconds()
            for key, tenant in gaps.items()
        }
        self._put(
            "schedule_interval_seconds",
            (((r.tenant, r.operation), seconds[r.operation, r.schedule]) for r in rows),
        )
        failed = {row.tenant: row for row in failures.counts(self._database)}
        self._put(
            "failed_contexts",
            (
                ((tenant, state), getattr(failed.get(tenant), state, 0))
                for tenant in {*self._tenants, *failed}
                for state in ("retrying", "quarantined")
            ),
        )
        paused = pauses.in_force(self._database).items()
        self._put("paused_since_timestamp_seconds", (((t,), p.since.timestamp()) for t, p in paused))
        self.set("policy_files_differ", bool(self._published.differing()))
        self._refresh_queues()

    def _refresh_queues(self) -> None:
        now, undelivered = self._database.now(), EVENTS.backlog(self._database)
        self.set("undelivered_events", undelivered.count)
        self.set("oldest_undelivered_event_seconds", _age(undelivered.oldest, now))
        undeleted = FILES.backlog(self._database, of_items=True)
        self.set("undeleted_files", undeleted.count)
        self.set("oldest_undeleted_file_seconds", _age(undeleted.oldest, now))
        asked = erasures.backlogs(self._database)
        self.set("partial_erasures", asked.pop("partial").requests)
        self._put("open_erasures", (((state,), each.requests) for state, each in asked.items()))
        ages = (((state,), _age(each.since, now)) for state, each in asked.items())
        self._put("oldest_open_erasure_seconds", ages)

    def refresh_backlog(self, bound: BoundPolicy) -> None:
        """The gauges that need a pass over the swept tables."""
        database = self._database
        in_force = brake.review(database, bound.policy, bound.layouts, self._tenants, "nothing")
        found = backlogs(bound, in_force, database.now())
        tasks = counting.by_tenant(database, "tasks")
        nothing = Backlog()
        each = [(tenant, found.get(tenant, nothing)) for tenant in self._tenants]
        self._put("overdue_contexts", (((tenant,), b.overdue) for tenant, b in each))
        self._put("overdue_seconds", (((tenant,), b.overdue_seconds) for tenant, b in each))
        self._put(
            "blocked_contexts", (((t, why), n) for t, b in each for why, n in by_reason(b.blocked).items())
        )
        self._put("brake_waiting", (((tenant,), len(b.braked)) for tenant, b in each))
        self._put("window_unusable", (((t,), t in in_force.suspended) for t in self._tenants))
        self._put("tasks", (((tenant,), tasks.get(tenant, 0)) for tenant in self._tenants))
        held_up = bound.held_up("sweep")
        self._put("layout_stopped", (((name,), name in held_up) for name in bound.policy.layouts))
        self._refresh_layouts(bound)
        self._refresh_trash()
        self.set("survey_timestamp_seconds", time.time())

    def _refresh_layouts(self, bound: BoundPolicy) -> None:
        # Unlabelled contexts are listed under the default tenant. With no such tenant, there are none to
        # count.
        searched = bound.layouts if DEFAULT_TENANT in self._tenants else []
        found = {each.layout: each.contexts for each in unlabelled.count(self._database, searched)}
        self._put("unlabelled_contexts", (((each.name,), found.get(each.name, 0)) for each in bound.layouts))
        tables = {each.name: sizes.of_tables(self._database, each) for each in bound.layouts}
        self._put("layout_bytes", (((name,), sum(size.values())) for name, size in tables.items() if size))

    def _refresh_trash(self) -> None:
        totals, now = trash.totals(self._database), self._database.now()
        self.set("trash_entries", totals.entries - totals.resume_only)
        threads, grants = resuming.waiting(self._database)
        self._put("resume_copies_waiting", [((grants or "",), threads)])
        self.set("trash_bytes", trash.size(self._database))
        self.set("trash_overdue_seconds", _age(totals.overdue_since, now))

    def refresh_unswept(self, policy: Policy) -> None:
        if self._discovery.due or policy.digest != self._discovered_under:
            with self._discovery.turn():
                unnamed = {
                    options.kind for options in discovery.unnamed(self._database, policy.layouts.values())
                }
            self._put("unswept_layout", (((kind,), 1) for kind in KINDS if kind in unnamed))
            self._discovered_under = policy.digest

    def refresh_unaccounted(self, bound: BoundPolicy) -> None:
        """Counts the open rows of the inventory, and logs their names whenever they change."""
        if not self._inventory.due and bound.policy.digest == self._inventory_under:
            return
        with self._inventory.turn():
            open_tables = [table for table in inventory_of(bound) if table.policy_lines]
        found = {name: [t.label for t in open_tables if t.layout == name] for name in bound.policy.layouts}
        for name, tables in found.items():
            if tables and tables != self._unaccounted.get(name):
                advice = "`ebbtide doctor` prints the policy line that settles each"
                log.warning("table_not_accounted_for", layout=name, tables=tables, advice=advice)
        self._put("unaccounted_tables", (((name,), len(tables)) for name, tables in found.items()))
        self._unaccounted, self._inventory_under = found, bound.policy.digest

    def _put(self, name: str, values: _Values) -> None:
        labels, fold, description = _GAUGES[name]
        groups: dict[tuple[str, ...], list[float]] = {}
        for key, value in values:
            if labels.startswith("tenant"):
                key = (self._metrics.label(key[0]), *key[1:])
            groups.setdefault(key, []).append(value)
        family = GaugeMetricFamily(f"ebbtide_{name}", description, labels=labels.split())
        for key, group in sorted(groups.items()):
            family.add_metric(key, fold(group))
        self._families[name] = family


def _age(since: datetime | None, now: datetime) -> float:
    return max((now - since).total_seconds(), 0) if since else 0
