"""The store: one database, and a view of it for each tenant."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Self

from ebbtide_store.db.database import Database
from ebbtide_store.db.dialect import POOL_SIZE
from ebbtide_store.native.listing import DEFAULT_PAGE_SIZE, AllTenants, list_tasks
from ebbtide_store.native.records import TaskPage
from ebbtide_store.native.scope import Owner, Scope, Viewer
from ebbtide_store.native.tenant import Tenant
from ebbtide_store.native.values import OMITTED, identifier, whole_number

from .times import Clock, system_clock

DEFAULT_MAX_TASKS = 10_000

# The last migration that changed the tables of the task store.
_TASK_STORE_REVISION = "0003"


class Store:
    """The task store on one database. Open one for each process; threads may share it."""

    def __init__(self, database: Database, max_tasks: int | None) -> None:
        self._database = database
        self._max_tasks = max_tasks
        # For async callers, and started on demand. A stalled database must not use up the event
        # loop's own threads, which also resolve host names.
        self._threads = ThreadPoolExecutor(POOL_SIZE, "ebbtide-store")

    @classmethod
    def open(
        cls, url: str, *, clock: Clock = system_clock, max_tasks: int | None = DEFAULT_MAX_TASKS
    ) -> Self:
        """Connects and migrates, or raises `StoreUnavailable`. `max_tasks` is per tenant; None is no cap."""
        if max_tasks is not None:
            whole_number(max_tasks, "max_tasks (None for no cap)", 1)
        # The task store needs none of the worker's later tables. But the agent's role is often the only
        # one that may create tables, so it makes them if it can.
        database = Database(url, clock=clock, usable_from=_TASK_STORE_REVISION, only_native=True)
        return cls(database, max_tasks)

    def tenant(self, name: str) -> Tenant:
        """That tenant's data. A tenant needs no setting up, and this call does not reach the database."""
        return Tenant(self._scope(name))

    def list_tasks(
        self,
        tenants: Iterable[str] | AllTenants,
        *,
        context_id: str | None = None,
        state: str | None = None,
        updated_after: datetime | None = None,
        owner: Owner = OMITTED,
        require_owner: bool = False,
        page_size: int = DEFAULT_PAGE_SIZE,
        page_token: str | None = None,
    ) -> TaskPage:
        """`Tasks.list` across these tenants, which may be none. `ALL_TENANTS` is for operations only."""
        return list_tasks(
            self._database,
            tenants,
            Viewer.of(owner, require_owner),
            context_id=context_id,
            state=state,
            updated_after=updated_after,
            page_size=page_size,
            page_token=page_token,
        )

    def ping(self) -> None:
        """Raises `StoreUnavailable` unless the database answers."""
        self._database.ping()

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _scope(self, tenant: str) -> Scope:
        return Scope(self._database, identifier(tenant, "tenant"), self._max_tasks)
