"""Pages of tasks, newest activity first."""

import base64
import json
from collections.abc import Iterable
from datetime import datetime
from enum import Enum
from typing import Final

from sqlalchemy import ColumnElement, func, select, tuple_

from ebbtide_store.db.database import Database
from ebbtide_store.errors import InvalidInput
from ebbtide_store.times import iso, utc

from .records import TaskPage, task_of
from .scope import Viewer
from .states import canonical
from .tables import tasks
from .values import identifier, whole_number

DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 100
MAX_TENANTS = 10_000
# Room for two ids made wholly of characters that JSON escapes.
_MAX_TOKEN_LENGTH = 10_000


class AllTenants(Enum):
    ALL_TENANTS = "all tenants"


ALL_TENANTS: Final = AllTenants.ALL_TENANTS
"""Makes `Store.list_tasks` cross every tenant. For operations only: never pass it for a request."""


def list_tasks(
    database: Database,
    tenants: Iterable[str] | AllTenants,
    viewer: Viewer,
    *,
    context_id: str | None,
    state: str | None,
    updated_after: datetime | None,
    page_size: int,
    page_token: str | None,
) -> TaskPage:
    whole_number(page_size, "page_size", 1, MAX_PAGE_SIZE)
    granted = None if tenants is ALL_TENANTS else _granted(tenants)
    matching = [viewer.filter(tasks.c.owner)]
    order = ["updated_at", "tenant", "id"]
    if granted is not None and len(granted) == 1:
        # In this form the indexes give the order.
        matching.append(tasks.c.tenant == granted[0])
        order.remove("tenant")
    elif granted is not None:
        matching.append(tasks.c.tenant.in_(granted))
    if context_id is not None:
        matching.append(tasks.c.context_id == identifier(context_id, "context_id"))
    if state is not None:
        matching.append(tasks.c.state == canonical(identifier(state, "state")))
    if updated_after is not None:
        matching.append(tasks.c.updated_at > utc(updated_after, "updated_after"))

    page = select(tasks).where(*matching).order_by(*(tasks.c[name].desc() for name in order))
    first = page_token is None or page_token == ""
    if not first:
        page = page.where(_after(page_token, order))
    with database.read() as connection:
        rows = connection.execute(page.limit(page_size + 1)).all()
        more = len(rows) > page_size
        total = len(rows)
        if more or not first:
            total = connection.execute(select(func.count()).select_from(tasks).where(*matching)).scalar_one()
    found = [task_of(row) for row in rows[:page_size]]
    if not more:
        return TaskPage(found, None, total)
    position = json.dumps([iso(found[-1].updated_at), found[-1].tenant, found[-1].id])
    return TaskPage(found, base64.urlsafe_b64encode(position.encode()).decode(), total)


def _granted(tenants: object) -> list[str]:
    if isinstance(tenants, str) or not isinstance(tenants, Iterable):
        raise InvalidInput('tenants must be a list of names, such as ["acme"], or ALL_TENANTS')
    granted = sorted({identifier(tenant, "tenant") for tenant in tenants})
    if len(granted) > MAX_TENANTS:
        raise InvalidInput(f"one listing covers at most {MAX_TENANTS:,} tenants, not {len(granted):,}")
    return granted


def _after(token: object, order: list[str]) -> ColumnElement[bool]:
    """A token holds a position and no scope, so a forged one can only leave rows out."""
    try:
        if not isinstance(token, str) or len(token) > _MAX_TOKEN_LENGTH:
            raise ValueError
        time, tenant, task_id = json.loads(base64.b64decode(token, b"-_", validate=True))
        position = {
            "updated_at": utc(datetime.fromisoformat(time)),
            "tenant": identifier(tenant, "tenant"),
            "id": identifier(task_id, "id"),
        }
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise InvalidInput("page_token is not valid: pass a page's next_page_token, unchanged") from None
    return tuple_(*(tasks.c[name] for name in order)) < tuple(position[name] for name in order)
