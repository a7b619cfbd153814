"""Which of a policy's layouts a command looks in, and what it cannot see there."""

from dataclasses import replace

from ebbtide_schedules import _brake
from ebbtide_store import _schema
from ebbtide_store._database import Database
from ebbtide_store._engine.model import DEFAULT_TENANT
from ebbtide_store._layouts.binding import Binder, Layout

from .._ready import AwaitsApproval, Ready, never_seen


def as_approved(ready: Ready) -> Ready:
    """With the layouts that only wait for approval. For looking ahead, never for deleting."""
    waiting = [name for name, error in ready.stopped.items() if isinstance(error, AwaitsApproval)]
    layouts = [Binder(ready.database).bind(name, ready.policy.layouts[name]) for name in waiting]
    stopped = {name: error for name, error in ready.stopped.items() if name not in waiting}
    return replace(ready, layouts=[*ready.layouts, *layouts], stopped=stopped)


def has_tenant(layout: Layout, tenant: str) -> bool:
    """False where the tables record no tenant, unless this is the one that then has them all."""
    units = (rules.unit for rules in layout.rules.values())
    return tenant == DEFAULT_TENANT or all(unit.records(unit.tenant_role) for unit in units)


def under_another_tenant(ready: Ready, tenant: str) -> list[str]:
    """A warning for each layout where a person's data could be, but not under this tenant."""
    return [
        f"{layout.name} records no tenant, so this does not reach its data: --tenant {DEFAULT_TENANT} does"
        for layout in ready.layouts
        if not has_tenant(layout, tenant)
    ]


def unseen_by_others(database: Database) -> list[str]:
    """A warning for each other set of ebbtide's tables, whose workers a hold or a pause does not bind."""
    return [
        f"a worker that uses ebbtide's tables in the schema {schema} will not see this: "
        "to bind it, run this again with that worker's EBBTIDE_DATABASE_URL"
        for schema in _schema.elsewhere(database)
    ]


def if_unknown(ready: Ready, tenant: str) -> list[str]:
    """A warning if the tenant has never had data, since a misspelt name would pass for an empty tenant."""
    known = ready.tenants() | _brake.enrolled(ready.database)
    return [] if tenant in known else [f"{tenant}: {never_seen(tenant, known)}"]
