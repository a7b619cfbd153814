"""The routes for retention, holds and the trash. Each calls the function that its command uses."""

from datetime import time
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Path

from ebbtide_schedules import failures
from ebbtide_store.audit import Action
from ebbtide_store.holds import records as holds
from ebbtide_store.reporting import Report
from ebbtide_store.sweep import pauses
from ebbtide_worker import inputs
from ebbtide_worker.approval import ApprovalReport
from ebbtide_worker.erasure.people import owner_meant
from ebbtide_worker.holds import placing
from ebbtide_worker.reports import audit, changes
from ebbtide_worker.reports.explain import Explanation, explain
from ebbtide_worker.reports.plan import Plan, plan
from ebbtide_worker.reports.status import Status, status
from ebbtide_worker.trash import restore as restoring
from ebbtide_worker.trash.entries import Selection

from .access import AsAdmin, AsPrivacy, AsViewer
from .replies import Reply
from .requests import (
    ApprovalRequest,
    HoldRequest,
    Limit,
    Offset,
    PauseRequest,
    RestoreRequest,
    Text,
)

router = APIRouter(prefix="/v1")


class PauseChange(Report):
    tenant: str | None
    changed: bool
    paused: bool
    """Whether deleting is paused for it now. A tenant stays paused while all tenants are."""


@router.get("/status", response_model=Status)
def read_status(workspace: AsViewer, tenant: Text | None = None) -> Reply:
    """Whether retention is working. Like the command, it reads the swept tables, so do not poll it often."""
    return Reply(status(workspace, tenant))


@router.get("/plan", response_model=Plan)
def read_plan(workspace: AsViewer, tenant: Text | None = None) -> Reply:
    """What the next sweep would delete, and what would follow."""
    bound = workspace.bind_workers_policy()
    return Reply(plan(bound, {tenant} if tenant else bound.tenants(), workspace.database.now()))


@router.get("/contexts/{id:path}", response_model=Explanation)
def explain_context(id: Text, tenant: Text, workspace: AsViewer) -> Reply:
    """Why a context is kept, when it expires, or when it was deleted."""
    now = workspace.database.now()
    return Reply(explain(workspace.bind_last_valid().refuse_mismatch(), workspace.file, tenant, id, now))


@router.get("/failures", response_model=list[failures.FailureReport])
def list_failures(workspace: AsViewer, tenant: Text | None = None) -> Reply:
    """The contexts that could not be deleted."""
    return Reply([failures.describe(row) for row in failures.listed(workspace.database, tenant=tenant)])


@router.get("/audit", response_model=audit.AuditPage)
def read_audit(
    workspace: AsViewer,
    tenant: Text | None = None,
    owner: Text | None = None,
    context: Text | None = None,
    action: Action | None = None,
    run: Text | None = None,
    since: Text | None = None,
    until: Text | None = None,
    after: Text | None = None,
    limit: Limit = 100,
) -> Reply:
    """A page of the audit, newest first."""
    filters = {"tenant": tenant, "owner": owner, "context": context, "action": action, "run": run}
    start = since and inputs.instant(since, "since")
    end = until and inputs.instant(until, "until", time_of_day=time.max)
    return Reply(audit.page(workspace.database, limit, after, since=start, until=end, **filters))


@router.get("/deletions", response_model=list[audit.Day])
def read_deletions(workspace: AsViewer) -> Reply:
    """How many contexts were deleted on each of the last 30 days."""
    return Reply(audit.deleted_by_day(workspace.database, workspace.database.now()))


@router.get("/holds", response_model=list[holds.HoldReport])
def list_holds(workspace: AsViewer, tenant: Text | None = None) -> Reply:
    """The holds in force."""
    return Reply([holds.describe(hold) for hold in holds.in_force(workspace.database, tenant)])


@router.post("/holds", status_code=201, response_model=placing.PlacedHold)
def place_hold(asked: HoldRequest, workspace: AsPrivacy) -> Reply:
    """Places a legal hold. Once this has answered, nothing that the hold covers is deleted."""
    until = inputs.instant(asked.until, "until", time_of_day=time.max) if asked.until else None
    placed = placing.place(
        workspace.runner,
        workspace.bind_last_valid(),
        asked.tenant,
        owner=owner_meant(workspace, asked.tenant, asked.owner, asked.person),
        context=asked.context,
        reason=asked.reason,
        until=until,
        actor=workspace.actor,
    )
    return Reply(placed, 201)


@router.delete("/holds/{id}", response_model=placing.ReleasedHold)
def release_hold(
    id: Annotated[int, Path(ge=1, le=2**31 - 1)], workspace: AsPrivacy, reason: Text | None = None
) -> Reply:
    """Ends a hold, and says which erasures that frees."""
    return Reply(placing.release(workspace.runner, id, reason))


@router.get("/trash", response_model=list[restoring.EntryReport])
def list_trash(
    workspace: AsViewer,
    tenant: Text | None = None,
    owner: Text | None = None,
    context: Text | None = None,
    run: Text | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Reply:
    """What can be restored, newest first."""
    entries = restoring.restorable(workspace.database, Selection(tenant, owner, context, run))
    return Reply(list(islice(entries, offset, offset + limit)))


@router.post("/restores", response_model=restoring.RestoreReport)
def restore(asked: RestoreRequest, workspace: AsAdmin) -> Reply:
    """Puts swept data back from the trash. What is refused stays there, and the reply lists it."""
    since = inputs.instant(asked.since, "since") if asked.since else None
    selection = Selection(asked.tenant, asked.owner, asked.context, asked.run, since)
    return Reply(restoring.restore(workspace, selection, dry_run=asked.dry_run))


@router.post("/pauses", response_model=PauseChange)
def pause(asked: PauseRequest, workspace: AsAdmin) -> Reply:
    """Stops deleting, on every replica. Erasure still works."""
    changed = pauses.pause(workspace.database, asked.tenant, actor=workspace.actor, reason=asked.reason)
    return Reply(PauseChange(tenant=asked.tenant, changed=changed, paused=True))


@router.delete("/pauses", response_model=PauseChange)
def resume(workspace: AsAdmin, tenant: Text | None = None) -> Reply:
    """Lifts a tenant's pause or, with no `tenant`, the pause on all."""
    changed = pauses.resume(workspace.database, tenant, actor=workspace.actor)
    paused = pauses.is_paused(workspace.database, tenant or pauses.EVERYONE)
    return Reply(PauseChange(tenant=tenant, changed=changed, paused=paused))


@router.get("/changes", response_model=changes.WaitingChanges)
def read_changes(workspace: AsViewer) -> Reply:
    """What the worker's policy needs approved, and what that would delete."""
    return Reply(changes.waiting(workspace))


@router.post("/approvals", response_model=ApprovalReport)
def approve(asked: ApprovalRequest, workspace: AsAdmin) -> Reply:
    """Approves exactly the changes that have this digest. If others wait by now, it answers 409."""
    return Reply(changes.approve(workspace, asked.digest))
