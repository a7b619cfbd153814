"""Why one context is still there, when it will go, or when it went."""

from datetime import datetime
from itertools import islice
from typing import Annotated

from pydantic import PlainSerializer, computed_field

from ebbtide_schedules import failures
from ebbtide_schedules.brake import review as brake
from ebbtide_schedules.brake.decision import Cut
from ebbtide_schedules.brake.in_force import InForce, Origin
from ebbtide_schedules.policy.policy_file import PolicyFile
from ebbtide_store import Swept
from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.durations import longest
from ebbtide_store.holds.records import HoldReport
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.reporting import NOT_IN_JSON, OMIT_EMPTY, OMIT_NONE, Duration, Report, Window
from ebbtide_store.sweep import counts, pauses
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep.model import DEFAULT_TENANT, WINDOW_OF, BoundUnit, Kind
from ebbtide_store.sweep.outcomes import Candidate
from ebbtide_store.times import EARLIEST, LATEST, cutoff
from ebbtide_worker import orphans
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.trash import entries as trash
from ebbtide_worker.wording import later, named_counts

from . import audit

# One id can name a context in each layout and of each owner, and can be used again after a deletion.
_MOST_SHOWN = 100


class BlockingTask(Report):
    task: str
    state: str | None


class History(Report):
    """What `keep_history` would take of a thread now."""

    window: Duration
    checkpoints: int
    bytes: int
    # Why its old checkpoints stay, if not only because it needs them.
    kept: str | None


class Expiry(Report):
    """What one more window does to some of a context's data."""

    window: Window
    # "forever", "recent", "expired", "redacted", or the reason that the data stays past the window.
    status: str
    expires: datetime | None


class Found(Report):
    """A context that is in its tables."""

    layout: str
    # The kind of layout, which has its own names for what `size` counts.
    kind: Annotated[str, NOT_IN_JSON]
    owner: str | None
    # "forever", "recent", "expired", or the reason that it is kept past its window.
    status: str
    last_write: datetime | None
    expires: datetime | None
    size: Swept
    # The name of a keep rule that matches it, whatever its age.
    keep_rule: str | None
    # Whether its tenant cannot be read.
    unlabelled: bool
    blocking_tasks: list[BlockingTask]
    holds: list[HoldReport]
    failure: failures.FailureReport | None
    history: Annotated[History | None, OMIT_NONE]
    # What `redact_after` does to its text.
    redaction: Annotated[Expiry | None, OMIT_NONE] = None

    @property
    def named_size(self) -> dict[str, int]:
        return named_counts(self.size, self.kind)


class Restorable(Report):
    """A deleted context whose copy is in the trash."""

    layout: str
    owner: str | None
    run: str
    deleted_at: datetime
    until: datetime
    # Whether a hold keeps the copy past that date.
    held: bool


class Explanation(Report):
    """All that is known of one context: where it is, why it stays, and when it was deleted."""

    tenant: str
    context: str
    # The tenant's `keep_contexts` as it is applied, and the place in the policy that sets it.
    window: Window
    policy_line: str
    # If the tenant may choose its window: where this one comes from, and any shorter one that waits.
    windows_from: Annotated[Origin | None, OMIT_NONE]
    braked: Annotated[Cut, PlainSerializer(str, str)] | None
    paused: bool
    # The layouts that were not searched, each with the reason.
    stopped: dict[str, str]
    found: list[Found]
    # The audit's rows for its deletions, newest first.
    deleted: list[audit.AuditRow]
    restorable: list[Restorable]
    # The audit's rows for its redactions, and the copies of its text that are in the trash.
    redacted: Annotated[list[audit.AuditRow], OMIT_EMPTY] = []
    restorable_text: Annotated[list[Restorable], OMIT_EMPTY] = []
    # By layout: the rows that name it, although it is gone.
    orphans: Annotated[dict[str, Expiry], OMIT_EMPTY] = {}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> str:
        """`recent`, `expired`, `deleted`, `unknown`, or why it is kept."""
        if self.found:
            return self.found[0].status
        return "deleted" if self.deleted or self.restorable else "unknown"


def explain(bound: BoundPolicy, file: PolicyFile, tenant: str, context: str, now: datetime) -> Explanation:
    """What is known of a tenant's context, from the tables and the audit. It writes nothing."""
    database = bound.database
    in_force = brake.review(database, bound.policy, bound.layouts, [tenant], "nothing")
    window = in_force.windows[tenant]["keep_contexts"]
    origin = in_force.origins.get(tenant, {}).get("keep_contexts")
    line = file.line(tenant, "keep_contexts")
    found = (
        _describe(bound, layout, unit, in_force, tenant, now)
        for layout in bound.layouts
        if "context" in layout.units
        for unit in candidates.in_scope(database, layout.units["context"], tenant, {"context": context})
    )
    deletions = (row for row in audit.read(database, tenant=tenant, context=context) if row.contexts)
    redactions = (
        row for row in audit.read(database, tenant=tenant, context=context) if row.action == "redact"
    )
    return Explanation(
        tenant=tenant,
        context=context,
        window=window,
        policy_line=file.line_of_table("keep_contexts") if origin and origin.source != "defaults" else line,
        windows_from=origin,
        braked=next((cut for cut in in_force.braked if cut.window == "keep_contexts"), None),
        paused=pauses.is_paused(database, tenant),
        stopped=bound.held_up("sweep"),
        found=list(islice(found, _MOST_SHOWN)),
        deleted=list(islice(deletions, _MOST_SHOWN)),
        restorable=_copies(bound, tenant, context, "context"),
        redacted=list(islice(redactions, _MOST_SHOWN)),
        restorable_text=_copies(bound, tenant, context, "redaction"),
        orphans=_orphans(bound, context, now),
    )


def _copies(bound: BoundPolicy, tenant: str, context: str, kind: Kind) -> list[Restorable]:
    entries = trash.entries(bound.database, trash.Selection(tenant, context=context, restorable=True))
    copies = (
        Restorable(layout=e.layout, owner=e.owner, run=e.run, deleted_at=e.at, until=e.until, held=e.held)
        for e in entries
        if e.kind == kind
    )
    return list(islice(copies, _MOST_SHOWN))


def _orphans(bound: BoundPolicy, context: str, now: datetime) -> dict[str, Expiry]:
    """They are listed under the default tenant, whichever tenant's the context was."""
    database, found = bound.database, {}
    for layout in (each for each in bound.layouts if "orphan" in each.units):
        bound_unit = layout.units["orphan"]
        for unit in candidates.in_scope(database, bound_unit, DEFAULT_TENANT, {"context": context}):
            in_force = brake.review(database, bound.policy, bound.layouts, [DEFAULT_TENANT], "nothing")
            found[layout.name] = expiry = _expiry(bound, bound_unit, unit, in_force, now)
            if expiry.status == "expired" and orphans.waiting(database, [layout]):
                expiry.status = "awaiting_approval"
    return found


def _expiry(
    bound: BoundPolicy, bound_unit: BoundUnit, unit: Candidate, in_force: InForce, now: datetime
) -> Expiry:
    name = WINDOW_OF[bound_unit.unit.kind]
    own, unlabelled = in_force.windows.get(unit.tenant, {}).get(name), in_force.unlabelled[name]
    window = longest(own, unlabelled) if unit.unlabelled else own
    if window is None:
        return Expiry(window=None, status="forever", expires=None)
    limits = candidates.Limits("expiry", now, cutoff(now, window), cutoff(now, window))
    with bound.database.read(SCAN_SECONDS) as connection:
        unit = candidates.examine(connection, bound_unit, unit.key, limits) or unit
    # An orphan with no time of its own has no date until a sweep has seen it.
    expires = later(unit.last_write, window) if unit.last_write and unit.last_write < LATEST else None
    return Expiry(window=window, status=unit.verdict, expires=expires)


def _describe(
    bound: BoundPolicy,
    layout: Layout,
    unit: Candidate,
    in_force: InForce,
    tenant: str,
    now: datetime,
) -> Found:
    window, unlabelled_window = (
        in_force.windows[tenant]["keep_contexts"],
        in_force.unlabelled["keep_contexts"],
    )
    bound_unit = layout.units["context"]
    cutoffs = (cutoff(now, each) if each else EARLIEST for each in (window, unlabelled_window))
    with bound.database.read(SCAN_SECONDS) as connection:
        judged = candidates.examine(
            connection, bound_unit, unit.key, candidates.Limits("expiry", now, *cutoffs)
        )
        blocking = candidates.blocking_tasks(connection, bound_unit, unit.key)
        holds = candidates.holds_on(connection, bound_unit, unit.key, now)
    unit = judged or unit
    # A context whose tenant cannot be read must be past both windows.
    windows = [window, unlabelled_window] if unit.unlabelled else [window]
    applied = longest(*windows)
    expires = later(unit.last_write, applied) if unit.last_write and applied else None
    soon = None if unit.unlabelled else in_force.upcoming(tenant, "keep_contexts")
    if soon and soon.pending and soon.applies_at and unit.last_write:
        # The tenant has chosen a shorter window, which will apply by itself.
        expires = min(max(soon.applies_at, later(unit.last_write, soon.pending)), expires or LATEST)
    failed = failures.listed(bound.database, id=failures.identity(layout.name, "context", unit.key))
    is_redacting = "redaction" in layout.units and in_force.windows[tenant]["redact_after"]
    return Found(
        layout=layout.name,
        kind=layout.options.kind,
        owner=unit.owner,
        status=unit.verdict if window else "forever",
        last_write=unit.last_write,
        expires=expires,
        size=unit.size or Swept(),
        keep_rule=unit.keep_rule,
        unlabelled=unit.unlabelled,
        blocking_tasks=[BlockingTask(task=task, state=state) for task, state in blocking],
        holds=holds,
        failure=failures.describe(failed[0]) if failed else None,
        history=_history(bound, layout, unit, in_force, now),
        redaction=_expiry(bound, layout.units["redaction"], unit, in_force, now) if is_redacting else None,
    )


def _history(
    bound: BoundPolicy, layout: Layout, thread: Candidate, in_force: InForce, now: datetime
) -> History | None:
    window = in_force.windows.get(thread.tenant, {}).get("keep_history")
    if not (window and "history" in layout.units):
        return None
    moment = counts.Moment(now, in_force.cutoffs("keep_history", now))
    with bound.database.read(SCAN_SECONDS) as connection:
        groups = counts.of_history(connection, layout.units["history"], [moment], [thread.key[0]])
    going = [group for group in groups if group.verdicts[0] == "expired"]
    reasons = {group.verdicts[0] for group in groups} - {"expired", "recent", "needed"}
    checkpoints, size = sum(group.units for group in going), sum(group.bytes for group in going)
    return History(window=window, checkpoints=checkpoints, bytes=size, kept=min(reasons, default=None))
