"""The object that `sweep`, `janitor` and `erase` return."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.timetable import Problem
from ebbtide_store import Swept
from ebbtide_store.reporting import OMIT_EMPTY, Report, to_plain
from ebbtide_store.sweep.driver import Run
from ebbtide_store.sweep.model import DEFAULT_TENANT
from ebbtide_store.sweep.outcomes import Progress
from ebbtide_worker.orphans import MostlyOrphans, describe_wait
from ebbtide_worker.outbox.files import FilesReport
from ebbtide_worker.wording import named_counts

# The rest are counted, and `ebbtide failures list` has them all.
_MOST_FAILURES_LISTED = 1000


class RunReport(Report):
    """What a run deleted, and what it left. `Result` describes the fields that they share."""

    dry_run: bool
    now: datetime
    run: str
    swept: Swept
    skipped: dict[str, int]
    """Units that were listed, and found to be locked, written to or held when their turn came."""
    blocked: dict[str, int]
    """Units past their window that stay, by reason."""
    failed: list[dict[str, str]]
    failed_total: int
    tenants: dict[str, Swept]
    braked: list[Cut]
    paused: list[str]
    stopped: dict[str, str]
    suspended: Annotated[dict[str, str], OMIT_EMPTY]
    trimmed: Annotated[int, OMIT_EMPTY]
    untrimmed: Annotated[dict[str, int], OMIT_EMPTY]
    trash_emptied: Annotated[int, OMIT_EMPTY]
    redacted: Annotated[int, OMIT_EMPTY] = 0
    not_redacted: Annotated[dict[str, int], OMIT_EMPTY] = {}
    orphans: Annotated[int, OMIT_EMPTY] = 0
    orphans_kept: Annotated[dict[str, int], OMIT_EMPTY] = {}
    orphans_waiting: Annotated[list[str], OMIT_EMPTY] = []
    files: Annotated[FilesReport, OMIT_EMPTY] = FilesReport()
    error: str | None


@dataclass
class Result:
    run: Run
    by_tenant: dict[str, Swept] = field(default_factory=lambda: defaultdict(Swept))
    kept: Counter[str] = field(default_factory=Counter)
    failed: list[dict[str, str]] = field(default_factory=list)
    failures_by_tenant: Counter[str] = field(default_factory=Counter)
    braked: list[Cut] = field(default_factory=list)
    paused: list[str] = field(default_factory=list)
    # Layouts that were not swept, and why.
    stopped: dict[str, str] = field(default_factory=dict)
    # Tenants that kept everything because a window of theirs is invalid or cannot be read, and why.
    suspended: dict[str, str] = field(default_factory=dict)
    # How many entries of the trash were past their date, and were destroyed.
    trash_emptied: int = 0
    # How many contexts lost their text, by tenant. The rows that this deleted are in `by_tenant`.
    redacted: Counter[str] = field(default_factory=Counter)
    # How many sets of orphans went. Each set is what one missing conversation, or other parent, left behind.
    orphans: int = 0
    # The sets that are past their window and stay, by reason.
    orphans_kept: Counter[str] = field(default_factory=Counter)
    # The tables for whose sake a layout's orphans wait for approval.
    orphans_waiting: list[MostlyOrphans] = field(default_factory=list)
    # What became of the files that were due, in a run by hand. The service deletes files in the background.
    files: FilesReport = field(default_factory=FilesReport)
    # The checkpoints that were trimmed from live threads, which `swept` also counts, as messages.
    trimmed: int = 0
    # The threads whose old checkpoints stay, by reason.
    untrimmed: Counter[str] = field(default_factory=Counter)
    # The contexts that are past `redact_after` and keep their text, by reason.
    not_redacted: Counter[str] = field(default_factory=Counter)
    # The kind of each layout, and what went under the names that those kinds have for it.
    kinds: dict[str, str] = field(default_factory=dict)
    swept_by_name: Counter[str] = field(default_factory=Counter)
    # Why the run ended early, if it did.
    error: str | None = None

    def add(self, progress: Progress) -> None:
        tenant = progress.tenant
        if progress.paused and tenant not in self.paused:
            self.paused.append(tenant)
        if progress.swept != Swept():
            self.by_tenant[tenant] += progress.swept
            self.swept_by_name.update(named_counts(progress.swept, self.kinds.get(progress.layout, "")))
        if progress.kind == "history":
            self.trimmed += progress.swept.messages
            self.untrimmed += progress.kept
        elif progress.kind == "redaction":
            self.redacted += Counter({tenant: len(progress.deleted)})
            self.not_redacted += progress.kept
        elif progress.kind == "orphan":
            self.orphans += len(progress.deleted)
            self.orphans_kept += progress.kept
        else:
            self.kept += progress.kept
        self.failures_by_tenant[tenant] += len(progress.failures)
        self.failed += [
            {"tenant": tenant, "layout": progress.layout, "context": each.candidate.name, "error": each.error}
            for each in progress.failures[: _MOST_FAILURES_LISTED - len(self.failed)]
        ]

    @property
    def swept(self) -> Swept:
        return sum(self.by_tenant.values(), Swept())

    @property
    def ok(self) -> bool:
        return not (
            self.failed
            or self.files.failed
            or self.braked
            or self.orphans_waiting
            or self.stopped
            or self.suspended
            or self.error
        )

    def problems(self) -> dict[str, Problem]:
        """For each tenant whose own data was not all dealt with, why not."""
        failed = {
            tenant: Problem(f"{count} could not be deleted")
            for tenant, count in self.failures_by_tenant.items()
            if count
        }
        braked = {cut.tenant: Problem(f"braked: {cut}", is_failure=False) for cut in self.braked}
        suspended = {t: Problem(f"no window: {why}", is_failure=False) for t, why in self.suspended.items()}
        orphans = Problem(describe_wait(self.orphans_waiting), is_failure=False)
        return ({DEFAULT_TENANT: orphans} if self.orphans_waiting else {}) | failed | braked | suspended

    @property
    def common_problem(self) -> Problem | None:
        """What kept the run from finishing for every tenant."""
        message = self.error or next(iter(self.stopped.values()), None)
        return Problem(message) if message else None

    def report(self) -> RunReport:
        return RunReport(
            dry_run=self.run.dry_run,
            now=self.run.now,
            run=self.run.id,
            swept=self.swept,
            skipped={reason: self.kept[reason] for reason in ("locked", "written_since", "held")},
            blocked={reason: self.kept[reason] for reason in ("unfinished", "undated")}
            | {reason: self.kept[reason] for reason in ("kept", "unlabelled") if self.kept[reason]},
            failed=sorted(self.failed, key=lambda each: tuple(each.values())),
            failed_total=self.failures_by_tenant.total(),
            tenants=self.by_tenant,
            braked=self.braked,
            paused=self.paused,
            stopped=self.stopped,
            suspended=self.suspended,
            trimmed=self.trimmed,
            untrimmed=self.untrimmed,
            trash_emptied=self.trash_emptied,
            redacted=self.redacted.total(),
            not_redacted=self.not_redacted,
            orphans=self.orphans,
            orphans_kept=self.orphans_kept,
            orphans_waiting=[str(table) for table in self.orphans_waiting],
            files=self.files,
            error=self.error,
        )

    def as_json(self) -> dict[str, Any]:
        return dict(to_plain(self.report()))
