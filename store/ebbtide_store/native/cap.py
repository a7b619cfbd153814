"""The cap on a tenant's tasks. Its count is an upper bound, made exact whenever it passes the cap."""

from functools import cache

from sqlalchemy import Connection, Executable, func, select, update

from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.errors import TaskLimitReached

from .scope import TENANT, Scope
from .tables import task_counts, tasks

_SET = update(task_counts).where(task_counts.c.tenant == TENANT)
_LOWER = _SET.values(at_most=task_counts.c.at_most - 1)
_COUNT = select(func.count()).select_from(tasks).where(tasks.c.tenant == TENANT)
_RECOUNT = _SET.values(at_most=_COUNT.scalar_subquery()).returning(task_counts.c.at_most)


@cache
def _raise(dialect: Dialect) -> Executable:
    return (
        dialect.insert(task_counts)
        .values(tenant=TENANT, at_most=1)
        .on_conflict_do_update(index_elements=["tenant"], set_={"at_most": task_counts.c.at_most + 1})
        .returning(task_counts.c.at_most)
    )


def count_in(connection: Connection, scope: Scope) -> None:
    """Counts a task that was just inserted. Call it last: the tenant's other creates wait for the commit."""
    key = {"in_tenant": scope.tenant}
    # Counted without a cap too, since another process may have one.
    at_most: int = connection.execute(_raise(dialect_of(connection)), key).scalar_one()
    cap = scope.max_tasks
    # A statement of its own, so that it sees every create that held the lock before this one.
    if cap is not None and at_most > cap and connection.execute(_RECOUNT, key).scalar_one() > cap:
        raise TaskLimitReached(
            f"the tenant {scope.tenant!r} has reached its cap of {cap:,} tasks: raise max_tasks in "
            "Store.open, or set keep_finished_tasks in the policy so that the janitor evicts finished ones"
        )


def count_out(connection: Connection, scope: Scope) -> None:
    """Spares a tenant that deletes one task for each it creates from a recount every time."""
    connection.execute(_LOWER, {"in_tenant": scope.tenant})
