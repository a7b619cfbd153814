"""A named step of a deleting transaction. Steps pass values to later ones through variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BindParameter, Executable, Text

from ebbtide_store.db.values import Expr

from .model import variable

# A step that sets this to anything but NULL ends the transaction, and it is rolled back.
REFUSAL = variable("refusal", Text())
# A refusal that starts with this is a failure, and the rest of it says why.
FAILED = "failed: "


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    statement: Executable
    # The variables that take the columns of its one row.
    into: Sequence[BindParameter[Any]] = ()
    # The variable that takes the number of rows that it locked or deleted.
    rows_into: BindParameter[Any] | None = None
    # A count. While it is zero, the step is skipped.
    only_if: BindParameter[Any] | None = None


def refuse(name: str, reason: str, condition: Expr) -> Step:
    """A step that rolls the transaction back, for this reason, if the condition is true."""
    return Step(name, sa.select(sa.case((condition, reason))), [REFUSAL])


def fail(message: str, condition: Expr) -> Step:
    """A step that rolls the transaction back and reports a failure, if the condition is true."""
    return refuse(f"Stop if {message.partition(': ')[0]}", FAILED + message, condition)
