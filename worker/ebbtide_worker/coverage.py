"""Which of a policy's layouts a command looks in, and what it cannot see there."""

from ebbtide_schedules.brake.records import enrolled
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.model import DEFAULT_TENANT

from .bound_policy import BoundPolicy, never_seen


def has_tenant(layout: Layout, tenant: str) -> bool:
    """Whether this tenant can have data in the layout. Tables that record no tenant have only one."""
    units = (bound_unit.unit for bound_unit in layout.units.values())
    return tenant == DEFAULT_TENANT or all(unit.records(unit.tenant_role) for unit in units)


def under_another_tenant(bound: BoundPolicy, tenant: str) -> list[str]:
    """A warning for each layout where a person's data could be, but not under this tenant."""
    return [
        f"{layout.name} records no tenant, so this does not reach its data: --tenant {DEFAULT_TENANT} does"
        for layout in bound.layouts
        if not has_tenant(layout, tenant)
    ]


def unseen_by_others(database: Database) -> list[str]:
    """A warning for each other set of ebbtide's tables, whose workers a hold or a pause does not bind."""
    return [
        f"a worker that uses ebbtide's tables in the schema {other.schema} will not see this: "
        "to bind it, run this again with that worker's EBBTIDE_DATABASE_URL"
        for other in database.other_installations()
        if not other.has_own_data
    ]


def if_unknown(bound: BoundPolicy, tenant: str) -> list[str]:
    """A warning if the tenant has never had data, since a misspelt name would pass for an empty tenant."""
    known = bound.tenants() | enrolled(bound.database)
    return [] if tenant in known else [f"{tenant}: {never_seen(tenant, known)}"]
