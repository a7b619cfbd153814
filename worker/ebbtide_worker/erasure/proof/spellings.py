"""Finds the other ways in which the tables spell the names that some requests give.

No index answers "which values are spellings of this one", so each distinct value has to be read. Where an
index leads from one distinct value to the next, that costs one row for each. Otherwise it is one pass over
the table, which all the requests share.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, FromClause

from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.db.text import as_name
from ebbtide_store.db.values import Expr, as_text, is_number
from ebbtide_store.names import fold
from ebbtide_store.schema.comparing import Comparer
from ebbtide_worker.erasure.scope import Scope

_STREAMED = {"yield_per": 5000}


class Spellings:
    """The values, in the tables that have been read, that are spellings of the scopes' names."""

    def __init__(self, scopes: Collection[Scope]) -> None:
        self._wanted = {
            role: {fold(name) for scope in scopes if (name := scope.names[role])}
            for role in ("tenant", "owner", "context")
        }
        # By role and folded name.
        self._found = defaultdict[tuple[str, str], set[str]](set)
        # The folded names in each table and role that had to be read in full.
        self._passed_over: dict[tuple[FromClause, str], set[str]] = {}

    def of(self, role: str, name: str) -> set[str]:
        """Every spelling of the name that was found, and the name itself."""
        return self._found[role, fold(name)] | {name}

    def is_absent(self, table: FromClause, role: str, name: str) -> bool:
        """Whether a pass has shown that no row has this name. Looking for it would take another pass."""
        return fold(name) not in self._passed_over.get((table, role), {fold(name)})

    def read(self, connection: Connection, table: FromClause, columns: Mapping[str, Sequence[Expr]]) -> None:
        """Notes the spellings in these columns of a table, which are given by role."""
        texts = [(role, c) for role, its in columns.items() if self._wanted[role] for c in its]
        for role in {role for role, column in texts if _has_one_spelling(column)}:
            self.note(role, self._wanted[role])
        texts = [(role, column) for role, column in texts if not _has_one_spelling(column)]
        if not self._read_by_index(connection, next(iter(columns.get("tenant", ())), None), texts):
            self._read_in_one_pass(connection, table, texts)

    def _read_by_index(
        self, connection: Connection, tenant: Expr | None, texts: Sequence[tuple[str, Expr]]
    ) -> bool:
        """False, with nothing read, unless an index serves each column, alone or after the tenant."""
        searching, same = dialect_of(connection).searching, Comparer(connection).same

        def is_indexed(column: Expr, *conditions: Expr) -> bool:
            following = sa.select(column).where(column > sa.literal_column("''"), *conditions)
            query = following.order_by(column).limit(1)
            return isinstance(column, ColumnClause) and searching.reads_in_index_order(connection, query)

        others = [(role, column) for role, column in texts if role != "tenant"]
        tenant_is_text = len(others) < len(texts)
        if all(is_indexed(column) for _, column in others) and (others or not tenant_is_text):
            for role, column in others:
                names = self.note(role, _distinct_values(connection, column))
                if tenant is not None and tenant_is_text and names:
                    theirs = sa.select(as_text(tenant)).where(sa.or_(*(same(column, each) for each in names)))
                    self.note("tenant", connection.scalars(theirs.distinct()))
            return True
        if tenant is None or (tenant_is_text and not is_indexed(tenant)):
            return False
        in_a_tenant = tenant == sa.select(tenant).limit(1).correlate(None).scalar_subquery()
        if not all(is_indexed(column, in_a_tenant) for _, column in others):
            return False
        tenants = self.note("tenant", _distinct_values(connection, tenant)) if tenant_is_text else None
        for name in self._wanted["tenant"] if tenants is None else tenants:
            for role, column in others:
                self.note(role, _distinct_values(connection, column, same(tenant, name)))
        return True

    def _read_in_one_pass(
        self, connection: Connection, table: FromClause, columns: Sequence[tuple[str, Expr]]
    ) -> None:
        query = (
            sa.select(*(as_text(column).label(None) for _, column in columns)).select_from(table).distinct()
        )
        seen: dict[str, set[str]] = {role: set() for role, _ in columns}
        with connection.execute(query, execution_options=_STREAMED) as rows:
            for row in rows:
                for (role, _), value in zip(columns, row, strict=True):
                    seen[role].update(map(fold, self.note(role, [value])))
        for role, names in seen.items():
            self._passed_over.setdefault((table, role), set()).update(names)

    def note(self, role: str, values: Iterable[Any]) -> set[str]:
        """Keeps those of these values that are spellings of a wanted name, and returns them."""
        texts = (str(as_name(value)) for value in values if value is not None)
        spellings = {text for text in texts if fold(text) in self._wanted[role]}
        for text in spellings:
            self._found[role, fold(text)].add(text)
        return spellings


def _has_one_spelling(column: Expr) -> bool:
    """A uuid or a number is stored in one form, which is the folded one."""
    return isinstance(column.type, sa.Uuid) or is_number(column.type)


def _distinct_values(connection: Connection, column: Expr, *conditions: Expr) -> Iterator[Any]:
    """Hops along an index from each value to the next."""

    def first(*more: Expr) -> Expr:
        return sa.select(column).where(*conditions, *more).order_by(column).limit(1).scalar_subquery()

    hops = sa.select(first(column.is_not(None)).label("value")).cte("ebbtide_hops", recursive=True)
    following = first(column > hops.c.value).correlate(hops)
    hops = hops.union_all(sa.select(following).select_from(hops).where(hops.c.value.is_not(None)))
    with connection.execute(sa.select(hops.c.value), execution_options=_STREAMED) as rows:
        yield from (value for (value,) in rows)
