"""Finds out, before anything goes to the trash, whether the tables' triggers would let it come back.

What a trigger does cannot be read from its definition. So a few units are deleted and restored in a
transaction that is then rolled back.
"""

from collections.abc import Sequence
from itertools import islice
from weakref import WeakSet

from sqlalchemy.exc import DBAPIError, IntegrityError

from ebbtide_store.db.database import Database
from ebbtide_store.db.driver_errors import DriverError
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.batch import Batch, unit_values
from ebbtide_store.sweep.listing import is_readable
from ebbtide_store.sweep.model import BoundUnit
from ebbtide_store.sweep.outcomes import Candidate
from ebbtide_store.sweep.plain_runner import take_steps

from . import entries
from .refusals import Refused
from .restoring import Restorer

_UNITS_TRIED = 3

# A change to a trigger or to the policy gives a new `BoundUnit`, which is rehearsed afresh.
_passed = WeakSet[BoundUnit]()


def why_not_restorable(
    database: Database, layout: Layout, batch: Batch, units: Sequence[Candidate]
) -> str | None:
    """Why the batch must not go to the trash, with the cure. It changes nothing."""
    if not (batch.keep_deleted and batch.bound_unit.copy_plan.has_triggers) or batch.bound_unit in _passed:
        return None
    try:
        restored = [
            _rehearse(database, layout, batch, u) for u in islice(filter(is_readable, units), _UNITS_TRIED)
        ]
    except Refused as refused:
        return (
            f"[layouts.{layout.name}] is not swept, because what it put in the trash could not be "
            f"restored: {refused}. Or remove keep_deleted."
        )
    if any(restored):
        _passed.add(batch.bound_unit)
    return None


def _rehearse(database: Database, layout: Layout, batch: Batch, unit: Candidate) -> bool:
    """Whether the unit came back. False proves nothing, as when it is locked. Otherwise raises `Refused`."""
    restorer = Restorer(database, actor=batch.actor, run=batch.run)
    with database.write_in_bulk() as connection:
        is_deleted = False
        try:
            is_deleted = not take_steps(connection, batch.steps, batch.values | unit_values(0, unit))
            if is_deleted:
                restorer.put_back(connection, [entries.get(database, connection, (batch.id, 0))], layout)
            return is_deleted
        except DBAPIError as error:
            if error.connection_invalidated:
                raise
            # A missing INSERT is no obstacle, since it can be granted on the day.
            if is_deleted and (isinstance(error, IntegrityError) or DriverError.of(error).refused_by_trigger):
                raise restorer.as_refusal(error) from None
            return False
        finally:
            connection.rollback()
