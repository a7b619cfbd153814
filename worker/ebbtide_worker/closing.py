"""Keeps ebbtide's records (holds, erasures, the audit) from roles that cannot read every swept row."""

import math
import time
from collections.abc import Iterator

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import StoreUnavailable
from ebbtide_store.db import shared
from ebbtide_store.db.copies import quoted
from ebbtide_store.findings import Finding

from .bound_policy import BoundPolicy
from .logs import log

# The shared value that lists the roles as which ebbtide has run. None of them is ever shut out, even while it
# lacks a grant on a table that someone has just added to the policy.
_WORKER_ROLES = "worker_roles"
_CHECK_SECONDS = 60


class Closer:
    """Closes the records whenever the swept tables change, and once a minute."""

    def __init__(self) -> None:
        self._tables: set[str] = set()
        self._due = -math.inf

    def close_records(self, bound: BoundPolicy) -> None:
        """Revokes the grants. A failure is only logged, because a hold or an erasure must not fail for it.

        `findings` shows what stays open.
        """
        tables = _swept_tables(bound)
        if (
            bound.database.read_only
            or not tables
            or (tables == self._tables and time.monotonic() < self._due)
        ):
            return
        self._tables, self._due = tables, time.monotonic() + _CHECK_SECONDS
        try:
            _remember_this_role(bound)
            if not (needed := _statements(bound)):
                return
            with bound.database.write() as connection:
                for statement in needed:
                    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            # Unless this role owns the tables or made the grant, PostgreSQL only warns and changes nothing.
            remaining = _statements(bound)
        except StoreUnavailable as error:
            log.warning("records_open", error=str(error), advice="`ebbtide doctor` prints what closes them")
            return
        if remaining:
            log.warning(
                "records_open", advice=f"as the owner of ebbtide's tables, run: {' '.join(remaining)}"
            )
        else:
            log.warning(
                "records_closed", advice=f"to keep ebbtide's records private, ran: {' '.join(needed)}"
            )


def findings(bound: BoundPolicy) -> Iterator[Finding]:
    if bound.database.installed and _swept_tables(bound) and (needed := _statements(bound)):
        message = (
            "ebbtide's holds, erasures and audit are open to a role that cannot read every swept row. "
            "A worker that owns the tables closes them by itself. Otherwise, as their owner, run:"
        )
        yield Finding(
            level="warning", check="exposed", code="records_open", message=message, sql=tuple(needed)
        )


def _swept_tables(bound: BoundPolicy) -> set[str]:
    # With no policy, the layout is only a default, and says nothing about what the worker's role must read.
    if bound.policy.digest == Policy().digest:
        return set()
    plans = (bound_unit.copy_plan for layout in bound.layouts for bound_unit in layout.units.values())
    return {quoted(table.schema, table.name) for plan in plans for table in plan.tables.values()}


def _statements(bound: BoundPolicy) -> list[str]:
    database, installation = bound.database, bound.database.dialect.installation
    workers = shared.get(database, _WORKER_ROLES) or []
    with database.read() as connection:
        if (role := installation.current_role(connection)) is None:
            return []
        has_agents = any(options.kind == "native" for options in bound.policy.layouts.values())
        return installation.closing_statements(
            connection, _swept_tables(bound), workers=[role, *workers], has_agents=has_agents
        )


def _remember_this_role(bound: BoundPolicy) -> None:
    database = bound.database
    with database.read() as connection:
        role = database.dialect.installation.current_role(connection)
    if role is not None and role not in (shared.get(database, _WORKER_ROLES) or []):
        with database.write() as connection:
            known = shared.lock(database, connection, _WORKER_ROLES, [])
            shared.put(database, connection, _WORKER_ROLES, sorted({*known, role}))
