"""Runs transactions inside PostgreSQL: a loop that takes the same steps, and commits after each unit.

It saves the round trips, plans each statement once, and waits for the disk once for the batch. A commit
that is lost in a crash takes its audit row with it, and the unit is simply deleted again.
"""

import json
import logging
import secrets
import threading
from functools import lru_cache
from typing import Any, NamedTuple, cast

import psycopg
from sqlalchemy import Connection, Dialect
from sqlalchemy.exc import DBAPIError

from ebbtide_store.db.database import STATEMENT_SECONDS, Database
from ebbtide_store.db.driver_errors import LOCK_CODES, DriverError

from . import batches, plain_runner
from .batch import BATCH_SECONDS, Batch, Outcomes, Units, unit_values
from .outcomes import Outcome
from .plpgsql import UNDO, Script
from .step import Step

_log = logging.getLogger("ebbtide.fast_path")

_LOOP = """
DECLARE
    ebbtide_body jsonb := (SELECT body FROM ebbtide_batches WHERE id = ebbtide_id);
    {declarations}
    ebbtide_deadline timestamptz := clock_timestamp() + interval '{seconds} seconds';
    ebbtide_answers text[] := '{{}}';
    ebbtide_faults jsonb := '{{}}';
    ebbtide_failed boolean := false;
    ebbtide_ignored text;
    ebbtide_constraint text;
    ebbtide_stack text;
BEGIN
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    FOREACH {unit_variables} IN ARRAY
        ARRAY(SELECT ROW({unit_values}) FROM jsonb_array_elements(ebbtide_body -> 'units') AS unit)
    LOOP
        ebbtide_ignored := set_config('synchronous_commit', 'off', true);
        ebbtide_ignored := set_config('plan_cache_mode', 'force_generic_plan', true);
        -- Any unit may be planned afresh, because ANALYZE discards plans.
        ebbtide_ignored := set_config('jit', 'off', true);
        {tuning}
        BEGIN
            {steps}
            ebbtide_refusal := 'deleted';
        EXCEPTION WHEN SQLSTATE '{undo}' THEN
            NULL;
        WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS
                ebbtide_constraint = CONSTRAINT_NAME, ebbtide_stack = PG_EXCEPTION_CONTEXT;
            ebbtide_faults := ebbtide_faults || jsonb_build_object(
                ebbtide_position, ARRAY[SQLSTATE, ebbtide_constraint, ebbtide_stack]);
            ebbtide_refusal := CASE WHEN SQLSTATE IN {lock_codes} THEN 'locked' ELSE 'failed' END;
        END;
        COMMIT AND CHAIN;
        ebbtide_answers := array_append(ebbtide_answers, ebbtide_refusal);
        ebbtide_failed := ebbtide_refusal NOT IN ('deleted', 'gone', 'locked');
        EXIT WHEN clock_timestamp() > ebbtide_deadline
            OR ebbtide_failed AND (ebbtide_body ->> 'stop_at_failure')::boolean;
    END LOOP;
    UPDATE ebbtide_batches SET body = jsonb_build_array(ebbtide_answers, ebbtide_faults)
    WHERE id = ebbtide_id;
END
"""


class _Loop(NamedTuple):
    text: str
    # The variables that have a value of their own, such as those of keep rules.
    constants: dict[str, Any]


def delete(database: Database, batch: Batch, units: Units) -> Outcomes:
    """Tries the units in order, until the batch's time is up."""
    each_unit = [unit_values(*unit) for unit in units.items()]
    loop = _loop(tuple(batch.steps), tuple(each_unit[0]), batch.bound_unit.indexed, database.engine.dialect)
    body = loop.constants | batch.values | {"stop_at_failure": batch.stop_at_failure}
    body["units"] = [list(values.values()) for values in each_unit]
    row = batches.put(database, batch.at, json.dumps(body, default=str))
    with database.connect() as connection:
        broken = _run(connection, loop.text, row)
    reply = batches.take(database, row)
    answers = {} if broken else _answers(reply, units)
    broken = broken or next((a for a in answers.values() if isinstance(a, DriverError) and a.general), None)
    if not broken:
        return {position: batch.outcome(units[position], answer) for position, answer in answers.items()}
    # The loop cannot say whose fault a timeout or a failed commit was, so the plain runner decides those.
    outcomes = {n: Outcome(units[n], "deleted") for n in batch.committed(database) & units.keys()}
    outcomes |= plain_runner.delete(database, batch, {n: units[n] for n in units if n not in outcomes})
    explained = (
        broken.locked or broken.timed_out or any(each.result != "deleted" for each in outcomes.values())
    )
    if broken.general or not explained:
        _log.warning(
            "the fast path failed on layout %s, and the plain path did not: %s", batch.layout, broken
        )
    return outcomes


def _run(connection: Connection, loop: str, row: int) -> DriverError | None:
    """Runs the loop on the batch in that row of `ebbtide_batches`. Returns the error that broke it off."""
    tag = f"$ebbtide_{secrets.token_hex(8)}$"
    # statement_timeout cannot be set for one statement outside a transaction.
    driver = cast(psycopg.Connection[Any], connection.connection.driver_connection)
    watchdog = threading.Timer(STATEMENT_SECONDS, driver.cancel_safe)
    watchdog.daemon = True
    watchdog.start()
    try:
        connection.exec_driver_sql(f"DO {tag} DECLARE ebbtide_id bigint := {row:d}; BEGIN {loop}; END {tag}")
    except DBAPIError as error:
        if error.connection_invalidated:
            raise
        return DriverError.of(error)
    finally:
        watchdog.cancel()
    return None


def _answers(reply: str, units: Units) -> dict[int, str | DriverError]:
    """How the transaction ended, for each unit that the loop reached."""
    in_order, faults = json.loads(reply)
    answers: dict[int, str | DriverError] = dict(zip(units, in_order, strict=False))
    for position, (code, constraint, stack) in faults.items():
        answers[int(position)] = DriverError(code, "", constraint, stack)
    return answers


@lru_cache(maxsize=64)
def _loop(steps: tuple[Step, ...], of_unit: tuple[str, ...], indexed: bool, dialect: Dialect) -> _Loop:
    script = Script(steps, dialect)
    types = dict.fromkeys(of_unit, "TEXT") | {name: script.type_of(name) for name in script.variables}
    text = _LOOP.format(
        declarations=" ".join(f"{name} {kind} := ebbtide_body ->> '{name}';" for name, kind in types.items()),
        seconds=BATCH_SECONDS,
        unit_variables=", ".join(of_unit),
        unit_values=", ".join(f"CAST(unit ->> {n} AS {types[name]})" for n, name in enumerate(of_unit)),
        # A plan that was made while the tables were small must not turn each unit into a scan.
        tuning="ebbtide_ignored := set_config('enable_seqscan', 'off', true);" if indexed else "",
        steps="\n".join(f"{statement};" for step in script.statements for statement in step),
        undo=UNDO,
        lock_codes=LOCK_CODES,
    )
    return _Loop(
        text, {name: each.value for name, each in script.variables.items() if each.value is not None}
    )
