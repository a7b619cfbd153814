"""Runs transactions from Python: it sends each step, and each commit waits for the disk."""

import time
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Executable
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.database import Database
from ebbtide_store.db.driver_errors import DriverError

from .batch import BATCH_SECONDS, Batch, Outcomes, Units, unit_values
from .listing import is_readable
from .outcomes import Outcome
from .step import REFUSAL, Step


def delete(database: Database, batch: Batch, units: Units) -> Outcomes:
    """Tries the units in order, until the batch's time is up."""
    outcomes: Outcomes = {}
    deadline = time.monotonic() + BATCH_SECONDS
    for position, unit in units.items():
        if is_readable(unit):
            answer = _transaction(database, batch.steps, batch.values | unit_values(position, unit))
            outcomes[position] = batch.outcome(unit, answer)
        else:
            # A name that is not text could match no hold, so such a unit is never deleted.
            outcomes[position] = Outcome(
                unit, "failed", "its id or owner is not UTF-8 text: correct it in the table"
            )
        if time.monotonic() > deadline or (batch.stop_at_failure and outcomes[position].result == "failed"):
            break
    return outcomes


def _transaction(database: Database, steps: Sequence[Step], variables: dict[str, Any]) -> str | DriverError:
    with database.write_in_bulk() as connection:
        try:
            database.dialect.make_durable(connection)
            if refusal := take_steps(connection, steps, variables):
                return refusal
            # Inside the `try`, because a deferred constraint fails here.
            connection.commit()
            return "deleted"
        except DBAPIError as error:
            fault = DriverError.of(error)
            if fault.general:
                raise
            return fault
        finally:
            connection.rollback()


def take_steps(connection: Connection, steps: Iterable[Step], variables: dict[str, Any]) -> str | None:
    """Sends the steps in an open transaction. Returns the refusal that stopped them, if one did."""
    for step in steps:
        _send(connection, step, variables)
        if refusal := variables.get(REFUSAL.key):
            return str(refusal)
    return None


def _send(connection: Connection, step: Step, variables: dict[str, Any]) -> None:
    if step.only_if is not None and not variables[step.only_if.key]:
        return
    result = connection.execute(_statement(step), variables, execution_options={"preserve_rowcount": True})
    if step.into:
        row = result.one_or_none() or [None] * len(step.into)
        variables.update(zip((each.key for each in step.into), row, strict=True))
    if step.rows_into is not None:
        variables[step.rows_into.key] = result.rowcount
    result.close()


@lru_cache(maxsize=1024)
def _statement(step: Step) -> Executable:
    """The step's statement, with any time in its result as text. Python has no value for 'infinity'."""
    statement = step.statement
    if not (step.into and isinstance(statement, sa.Select | sa.Delete)):
        return statement
    given = statement.selected_columns if isinstance(statement, sa.Select) else statement.exported_columns
    columns = zip(given, step.into, strict=True)
    carried = (sa.cast(c, sa.Text) if isinstance(into.type, sa.DateTime) else c for c, into in columns)
    untyped = [sa.type_coerce(column, sa.types.NullType()).label(None) for column in carried]
    if isinstance(statement, sa.Select):
        return statement.with_only_columns(*untyped, maintain_column_froms=True)
    assert statement.whereclause is not None
    return sa.delete(statement.table).where(statement.whereclause).returning(*untyped)
