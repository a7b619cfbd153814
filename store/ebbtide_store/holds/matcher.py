"""The one definition of what a hold covers: live rows, trash entries, events, files and receipts alike.

Whatever could be destroyed is described as a `Subject`. A hold covers it if the hold's tenant is the
subject's, and the hold's owner and context, where it names them, are among the subject's. Names match in any
spelling, and a name that is unknown matches every hold's.

The subject's names are turned into the few keys that such a hold would have, and those are looked up in an
index. So the cost does not depend on how many holds there are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cache, lru_cache, reduce
from typing import Any

import sqlalchemy as sa
from sqlalchemy import FromClause, Join, Select, Text, func

from ebbtide_store.db.conditions import always, both, either, never
from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.folding import folded
from ebbtide_store.db.values import Expr

from .table import ANY, KEYS, holds, in_force_at, joined, key_of

# Separates the names in a list that is stored as one text. Folding reads it as a space.
SEPARATOR = "\x1f"

# No list is the common case, and leaves its part out of the SQL. So does `sa.false()` for a flag.
NameList = Expr | None

_FLAGS = ("owner_unknown", "unlabelled", "claimed", "tenantless")
_ONE: Expr = sa.literal_column("1")


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """Whose some data is, and what is not known about that, as SQL expressions."""

    tenant: Expr
    # Either may be NULL: a context can have no owner, and user state is in no context.
    owner: Expr
    context: Expr
    # Other people who wrote in it, and other ids that a hold may mean it by. See `name_list`.
    guests: NameList = None
    other_ids: NameList = None
    # Its owner is not recorded or cannot be read, so a hold on any owner may be meant for it.
    owner_unknown: Expr
    # It should name a tenant and does not, so a hold of any tenant may be meant for it.
    unlabelled: Expr
    # The policy says that unlabelled data is the default tenant's. Others' holds then need to name its id.
    claimed: Expr
    # Its layout records no tenant. A hold of any tenant covers it by naming its id or one of its owners.
    tenantless: Expr

    @classmethod
    @cache
    def stored_in(cls, table: FromClause) -> "Subject":
        """The subject of each row of a table that has the columns which `to_store` names."""
        return cls(**{each.name: table.c[each.name] for each in fields(cls)})

    def to_store(self) -> dict[str, Expr]:
        """The columns that keep the subject after its rows, and perhaps its layout, have gone."""
        values = {name: sa.null() if value is None else value for name, value in vars(self).items()}
        return values | {name: values[name].is_(sa.true()) for name in _FLAGS}


def subject_columns() -> list[sa.Column[Any]]:
    """The columns in which a new table keeps a subject."""
    names = (sa.Column(name, Text) for name in ("owner", "context", "guests", "other_ids"))
    flags = (sa.Column(name, sa.Boolean, nullable=False) for name in _FLAGS)
    return [sa.Column("tenant", Text, nullable=False), *names, *flags]


def name_list(first: Expr, *others: Expr) -> Expr:
    """These names as one text, for `Subject`. A name may be NULL."""
    text: Expr = func.replace(func.coalesce(first, ""), SEPARATOR, " ", type_=Text)
    return text.concat(SEPARATOR).concat(name_list(*others)) if others else text


def delimited(*names: Expr) -> Expr:
    """Like `name_list`, with a separator on both sides of each name, so that one can be taken out again."""
    mark = sa.literal(SEPARATOR, Text)
    marked = (mark.concat(func.replace(name, SEPARATOR, " ", type_=Text)).concat(mark) for name in names)
    texts: list[Expr] = [func.coalesce(each, "", type_=Text) for each in marked]
    return reduce(lambda left, right: left.concat(right), texts)


def is_held(subject: Subject, dialect: Dialect, at: Expr | datetime) -> Expr:
    """Whether a hold that is in force at this time covers the subject. It is never NULL."""
    lists, keys = _keys_of_covering_holds(subject, dialect)
    lookups: list[Expr] = [
        _in_index_order(holds.c[name], wanted, at).limit(1).scalar_subquery().is_not(None)
        for name, wanted in keys.items()
    ]
    if not dialect.stores_folded_names:
        lookups.append(_holds(_matches_before_keys_are_filled_in(keys), at).exists())
    found = sa.or_(*lookups)
    if lists:
        found = sa.select(_ONE).select_from(*lists).where(found).correlate_except(*lists).exists()
    # Most databases have no hold at all, and then no name is folded.
    return sa.select(_ONE).select_from(holds).correlate(None).exists() & found


def any_in_force(at: Expr | datetime) -> Expr:
    return _holds(sa.true(), at).exists()


def with_covering_holds(rows: FromClause, subject: Subject, dialect: Dialect, at: Expr | datetime) -> Join:
    """Joins a table of subjects to `holds`: a row for each hold that covers one, perhaps more than once."""
    lists, keys = _keys_of_covering_holds(subject, dialect)
    for names in lists:
        rows = rows.join(names, sa.true())
    if not dialect.stores_folded_names:
        matches = (holds.c[name].in_(wanted) for name, wanted in keys.items())
        return rows.join(holds, sa.or_(*matches, _matches_before_keys_are_filled_in(keys)) & in_force_at(at))
    # In a plain join PostgreSQL would compare each subject with each hold. This looks them up for each row.
    lookups = (
        _in_index_order(holds.c[name], wanted, at)
        .where(sa.or_(*(each.is_not(None) for each in wanted)))
        .with_only_columns(holds.c.id)
        for name, wanted in keys.items()
    )
    found = sa.union_all(*lookups).lateral()
    return rows.join(found, sa.true()).join(holds, holds.c.id == found.c.id)


# The outbox asks about the same stored subject for every job, and these expressions are slow to build.
@lru_cache(maxsize=32)
def _keys_of_covering_holds(
    subject: Subject, dialect: Dialect
) -> tuple[list[FromClause], dict[str, list[Expr]]]:
    """For each of the holds' keys, the values that a covering hold can have. One that does not apply is NULL.

    Where the subject has lists of names, the values are for one row of the tables that are returned too.
    """
    owners, owner = _each_name(subject.owner, subject.guests, dialect)
    ids, context = _each_name(subject.context, subject.other_ids, dialect)
    tenant = folded(subject.tenant)
    # A hold on its id covers it whichever owner the hold names, unless it is known to have another.
    no_owner = either(subject.owner_unknown, func.coalesce(subject.owner, "") == "")
    # Whether the holds of other tenants reach it: all of them, those on its owner, and those on its id.
    anyones = both(subject.unlabelled, sa.not_(subject.claimed))
    by_owner = either(anyones, subject.tenantless)
    by_id = either(subject.unlabelled, subject.tenantless)
    rules: dict[str, list[tuple[Expr, Sequence[Expr]]]] = {
        "full_key": [(sa.true(), (tenant, o, c)) for o in (ANY, owner) for c in (ANY, context)],
        "any_owner_key": [(subject.owner_unknown, (tenant, ANY)), (no_owner, (tenant, context))],
        "any_tenant_key": [
            (anyones, (ANY, ANY)),
            (by_owner, (owner, ANY)),
            *((by_id, (o, context)) for o in (ANY, owner)),
        ],
        "context_key": [
            (both(anyones, subject.owner_unknown), (ANY,)),
            (both(by_id, no_owner), (context,)),
        ],
    }
    keys = {
        name: [_only_if(applies, joined(*names)) for applies, names in its if not never(applies)]
        for name, its in rules.items()
    }
    return [*owners, *ids], {name: wanted for name, wanted in keys.items() if wanted}


def _each_name(name: Expr, others: NameList, dialect: Dialect) -> tuple[list[FromClause], Expr]:
    """The folded name or, where there are others, a table of them all and its column."""
    if others is None:
        return [], folded(name)
    every = name_list(name).concat(func.coalesce(sa.literal(SEPARATOR, Text).concat(others), ""))
    table, part = dialect.folded_parts(every, SEPARATOR)
    return [table], part


def _only_if(condition: Expr, value: Expr) -> Expr:
    return value if always(condition) else sa.case((condition, value))


def _holds(condition: Expr, at: Expr | datetime) -> Select[Any]:
    return sa.select(_ONE).select_from(holds).where(condition, in_force_at(at)).correlate_except(holds)


def _in_index_order(key: Expr, wanted: Sequence[Expr], at: Expr | datetime) -> Select[Any]:
    """The holds in force that have one of these keys, asked for so that PostgreSQL uses the key's index.

    With EXISTS it expects an early match, and scans the table. Ordering prevents that, but it ignores the
    order of a key that can have only one value. So the list always has a second, which matches nothing.
    """
    return _holds(key.in_([*wanted, sa.null()]), at).order_by(key)


def _matches_before_keys_are_filled_in(keys: Mapping[str, Sequence[Expr]]) -> Expr:
    """Another program, or an older ebbtide, can insert a hold. It binds at once, though it costs more."""
    names = {role: holds.c[role] for role in KEYS["full_key"]}
    matches = (key_of(name, names).in_(wanted) for name, wanted in keys.items())
    return holds.c.full_key.is_(None) & sa.or_(*matches)
