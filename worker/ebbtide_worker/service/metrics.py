"""What this worker has counted, and the tenant labels under which it shows it."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, disable_created_metrics

from ebbtide_schedules.policy.model import Policy
from ebbtide_store.sweep.outcomes import COUNTS, Progress

from .throttle import Throttle

ALL_TENANTS = "*"
OTHER_TENANTS = "__other__"
_KINDS_OF = {"sweep": COUNTS, "janitor": ("tasks",), "erase": COUNTS}
_BUCKETS = (0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 1800, 7200)

disable_created_metrics()  # type: ignore[no-untyped-call]


class Metrics:
    def __init__(self, most_labels: int) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._swept = Counter(
            "ebbtide_swept",
            "Rows deleted by this worker.",
            ["tenant", "layout", "operation", "kind"],
            registry=registry,
        )
        self._trimmed = Counter(
            "ebbtide_trimmed",
            "Checkpoints removed from live threads.",
            ["tenant", "layout"],
            registry=registry,
        )
        self._redacted = Counter(
            "ebbtide_redacted", "Contexts that lost their text.", ["tenant", "layout"], registry=registry
        )
        self._orphans = Counter("ebbtide_orphans", "Sets of orphans deleted.", ["layout"], registry=registry)
        self._failures = Counter(
            "ebbtide_failures", "Failed attempts.", ["tenant", "operation"], registry=registry
        )
        self._duration = Histogram(
            "ebbtide_run_duration_seconds",
            "Working time of a run.",
            ["operation"],
            registry=registry,
            buckets=_BUCKETS,
        )
        for operation in _KINDS_OF:
            self._duration.labels(operation)
            self._failures.labels(ALL_TENANTS, operation)
        self._most_labels = most_labels
        self._labelled: set[str] = set()
        # When the gauges are next read from the database.
        self.records, self.backlog = Throttle(1), Throttle(2)

    def label(self, tenant: str | None) -> str:
        """The tenant's label in the metrics.

        Labels go to the first tenants that ask, and are never taken back, so that no counter moves between
        labels.
        """
        if not tenant:
            return ALL_TENANTS
        # A tenant that is really called "*" must not pass for everyone.
        if len(self._labelled) < self._most_labels and tenant not in (ALL_TENANTS, OTHER_TENANTS):
            self._labelled.add(tenant)
        return tenant if tenant in self._labelled else OTHER_TENANTS

    def start_at_zero(self, tenants: Iterable[str], policy: Policy) -> None:
        """Creates a tenant's counters at zero, so that Prometheus's `increase()` sees its first run."""
        layouts = policy.layouts
        for layout in (name for name, options in layouts.items() if options.sweep_orphans):
            self._orphans.labels(layout)
        for label in {self.label(tenant) for tenant in tenants}:
            for layout in layouts if "keep_history" in policy.windows_set else ():
                self._trimmed.labels(label, layout)
            for layout in layouts if "redact_after" in policy.windows_set else ():
                self._redacted.labels(label, layout)
            for operation, kinds in _KINDS_OF.items():
                self._failures.labels(label, operation)
                for layout in layouts:
                    for kind in kinds:
                        self._swept.labels(label, layout, operation, kind)

    def observe(self, tenant: str, operation: str, progress: Progress) -> None:
        for kind, count in vars(progress.swept).items():
            if count:
                self._swept.labels(self.label(tenant), progress.layout, operation, kind).inc(count)
        if progress.kind == "history":
            self._trimmed.labels(self.label(tenant), progress.layout).inc(progress.swept.messages)
        if progress.kind == "redaction":
            self._redacted.labels(self.label(tenant), progress.layout).inc(len(progress.deleted))
        if progress.kind == "orphan":
            self._orphans.labels(progress.layout).inc(len(progress.deleted))
        if progress.failures:
            self.failed(tenant, operation, len(progress.failures))
        if progress.deleted:
            self.changed()

    def failed(self, tenant: str | None, operation: str, attempts: int = 1) -> None:
        self._failures.labels(self.label(tenant), operation).inc(attempts)
        self.changed()

    def ran(self, operation: str, seconds: float, *, idle: bool = False) -> None:
        self._duration.labels(operation).observe(seconds)
        if not idle:
            self.changed()

    def changed(self) -> None:
        self.records.hurry()
        self.backlog.hurry()
