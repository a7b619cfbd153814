"""Contexts that no sweep takes, because their tenant's name is too long to record or is not UTF-8."""

from collections.abc import Iterable, Iterator

from ebbtide_store.db.database import SCAN_SECONDS
from ebbtide_store.db.text import NotUtf8, as_name
from ebbtide_store.findings import Finding
from ebbtide_store.sweep import counts
from ebbtide_worker.bound_policy import LONGEST_TENANT_BYTES, BoundPolicy
from ebbtide_worker.wording import counted


def count_among(groups: Iterable[counts.Group]) -> int:
    return sum(group.units for group in groups if _is_unusable(as_name(group.tenant)))


def describe(contexts: int) -> str:
    return (
        f"{counted(contexts, 'context')} cannot be swept: a tenant's name must be UTF-8 text of at most "
        f"{LONGEST_TENANT_BYTES:,} bytes. Correct the name in the table."
    )


def findings(bound: BoundPolicy) -> Iterator[Finding]:
    for layout in (each for each in bound.layouts if "context" in each.units):
        if not any(map(_is_unusable, layout.stored_tenants(bound.database))):
            continue
        with bound.database.read(SCAN_SECONDS) as connection:
            contexts = count_among(counts.by_tenant(connection, layout.units["context"]))
        if contexts:
            message = describe(contexts)
            yield Finding(
                level="warning", check="tenants", code="tenant_unusable", layout=layout.name, message=message
            )


def _is_unusable(tenant: str) -> bool:
    return isinstance(tenant, NotUtf8) or len(tenant.encode()) > LONGEST_TENANT_BYTES
