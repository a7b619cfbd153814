"""Joins SQL conditions of which some are constants, and leaves those constants out of the statement.

`sa.or_` and `sa.and_` wrap a constant, so that a later step can no longer tell that it has nothing to ask.
"""

import sqlalchemy as sa

from .values import Expr

_WRAPPED_FALSE, _WRAPPED_TRUE = sa.or_(sa.false()), sa.and_(sa.true())


def never(condition: Expr) -> bool:
    return condition is sa.false() or condition.compare(_WRAPPED_FALSE)


def always(condition: Expr) -> bool:
    return condition is sa.true() or condition.compare(_WRAPPED_TRUE)


def either(*conditions: Expr) -> Expr:
    if any(map(always, conditions)):
        return sa.true()
    possible = [each for each in conditions if not never(each)]
    return sa.or_(*possible) if possible else sa.false()


def both(*conditions: Expr) -> Expr:
    if any(map(never, conditions)):
        return sa.false()
    uncertain = [each for each in conditions if not always(each)]
    return sa.and_(*uncertain) if uncertain else sa.true()
