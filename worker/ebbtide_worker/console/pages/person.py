"""Finding a person, what is stored about them, and exporting or erasing it.

The same pages serve for one conversation and for a whole tenant.
"""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from starlette.responses import RedirectResponse

from ebbtide_store import InvalidInput
from ebbtide_store.sweep.model import DEFAULT_TENANT
from ebbtide_worker.api import downloads
from ebbtide_worker.api.access import AsPrivacy, AsViewer, require_role_for
from ebbtide_worker.api.requests import Text
from ebbtide_worker.console.rendering import Filter, Form, done, render, reports
from ebbtide_worker.console.templating import url
from ebbtide_worker.erasure import erasure, people
from ebbtide_worker.erasure.reports import Person, Receipt
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.reports.stored import Stored, stored
from ebbtide_worker.workspace import Workspace

router = APIRouter()

_MOST_ERASURES_SHOWN = 5


def _scope(
    tenant: Text, owner: Text | None = None, context: Text | None = None, everything: bool = False
) -> Scope:
    """The exact ids are in the address, so what a page shows is what its form acts on."""
    return Scope(tenant, owner, context, everything)


_Scope = Annotated[Scope, Depends(_scope)]


def _has_tenants(workspace: Workspace) -> bool:
    units = (each.unit for layout in workspace.bind_last_valid().layouts for each in layout.units.values())
    return any(unit.records(unit.tenant_role) for unit in units)


@router.get("/find")
def find_page(request: Request, workspace: AsViewer, text: Filter = None, tenant: Filter = None) -> Response:
    policy, has_tenants = workspace.last_valid_policy(), _has_tenants(workspace)
    text, tenant = text and text.strip(), tenant and tenant.strip()
    found = list[Person]()
    if text and policy.people:
        found = (
            reports(request)
            .lookups.current(
                ("people", text, tenant), lambda: people.find(workspace.database, policy, text, tenant)
            )
            .report
        )
    # Where the tables record no tenant, all their data is the default tenant's, whatever an account says.
    given = tenant if has_tenants else DEFAULT_TENANT
    matches = [(person, person.tenant or given if has_tenants else given) for person in found]
    if len(matches) == 1 and matches[0][1]:
        return RedirectResponse(url("person", tenant=matches[0][1], owner=found[0].owner), 303)
    if text and given and not policy.people:
        return RedirectResponse(url("person", tenant=given, owner=text), 303)
    return render(
        request, "find", text=text, tenant=given, has_tenants=has_tenants, people=policy.people, found=matches
    )


@router.get("/person")
def person_page(request: Request, workspace: AsViewer, scope: _Scope) -> Response:
    def look_up() -> tuple[Stored, Person | None]:
        return stored(workspace, scope), _account(workspace, scope)

    # A whole tenant takes as long as a survey, and must not keep a person's look-up waiting.
    queue = reports(request).surveys if scope.everything else reports(request).lookups
    dated = queue.current(("stored", scope), look_up)
    earlier = erasure.listed(workspace.database, **scope.names, limit=_MOST_ERASURES_SHOWN)
    earlier = [each for each in earlier if each.everything or not scope.everything]
    report, account = dated.report
    return render(
        request, "person", dated=dated, stored=report, account=account, scope=scope, earlier=earlier
    )


def _account(workspace: Workspace, scope: Scope) -> Person | None:
    policy = workspace.last_valid_policy()
    if not (scope.owner and policy.people):
        return None
    tenant = scope.tenant if _has_tenants(workspace) else None
    found = people.find(workspace.database, policy, scope.owner, tenant)
    return next((person for person in found if person.owner == scope.owner), None)


@router.post("/exports")
def export(request: Request, workspace: AsPrivacy, form: Form, scope: _Scope) -> Response:
    require_role_for(request, scope)
    return downloads.export(workspace, scope, readable=form.optional("format") != "rows")


@router.get("/erase")
def erase_form(request: Request, workspace: AsPrivacy, scope: _Scope) -> Response:
    require_role_for(request, scope)

    def look_up() -> tuple[Receipt, Person | None]:
        bound = workspace.bind_for_erasure(deleting=False)
        return erasure.preview(workspace.runner, bound, scope), _account(workspace, scope)

    queue = reports(request).surveys if scope.everything else reports(request).lookups
    preview, account = queue.current(("preview", scope), look_up).report
    return render(request, "erase", preview=preview, account=account, scope=scope)


@router.post("/erase")
def erase(request: Request, workspace: AsPrivacy, form: Form, scope: _Scope) -> Response:
    require_role_for(request, scope)
    if scope.everything and form.optional("confirmation") != scope.tenant.strip():
        raise InvalidInput("that is not the tenant's name, so nothing was erased: type it exactly")
    if not form.optional("confirmation"):
        raise InvalidInput("the erasure was not confirmed, so nothing was erased: tick the box")
    asked = replace(scope, exact=bool(form.optional("exact")))
    id = erasure.request(workspace.runner, workspace.bind_for_erasure(), asked, form.required("reason"))
    return done(request, url(f"erasures/{id}"), None)
