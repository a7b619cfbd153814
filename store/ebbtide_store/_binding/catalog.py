"""Looks a layout's tables up in the database, and refuses any that are not what it expects."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, TableClause
from sqlalchemy.engine.interfaces import ReflectedForeignKeyConstraint
from sqlalchemy.exc import NoSuchTableError, SAWarning

from .._dialects import DIALECTS
from .._dialects.values import Expr
from .._errors import LayoutMismatch

# Reflection warns of column types and expression indexes that it does not know. Neither matters here.
warnings.filterwarnings("ignore", "Did not recognize type|Skipped unsupported reflection", SAWarning)


@dataclass(frozen=True)
class Shape:
    """A table as its framework makes it. Column names are separated by spaces."""

    columns: str
    primary_key: str | None = None
    # Columns that only some versions have. None: any other column is expected.
    may_have: str | None = None
    optional: bool = False


class Catalog:
    def __init__(
        self,
        connection: Connection,
        layout: str,
        schema: str | None,
        shapes: Mapping[str, Shape],
        renamed: Mapping[str, str],
    ) -> None:
        self.connection = connection
        self.dialect = DIALECTS[connection.dialect.name]
        self.values = self.dialect.values
        self.warnings: list[str] = []
        # Everything that was read, so that a change in the tables can be told from none.
        self.seen: dict[str, Any] = {}
        # The tables that hold a version, each with the query that reads it and the newest that is known.
        self.versions: dict[TableClause, tuple[sa.Select[Any], int]] = {}
        self._inspector = sa.inspect(connection)
        self.layout, self._schema, self._shapes, self._renamed = layout, schema, shapes, renamed
        if schema and self.dialect.name != "postgresql" and schema != "main":
            self.refuse("SQLite has no schemas. Remove `schema`.")

    def refuse(self, why: str) -> NoReturn:
        raise LayoutMismatch(f"[layouts.{self.layout}]: {why}")

    def table(self, role: str) -> TableClause:
        """The table that plays this part in the framework, under whatever name it has here."""
        return self.named(self._renamed.get(role, role), self._shapes[role])

    def has(self, role: str) -> bool:
        return role in self._renamed or self._inspector.has_table(role, self._schema)

    def table_if_present(self, role: str) -> TableClause | None:
        return self.table(role) if self.has(role) else None

    def is_view(self, name: str) -> bool:
        return name in self._inspector.get_view_names(self._schema)

    def named(self, name: str, shape: Shape) -> TableClause:
        try:
            types = {each["name"]: each["type"] for each in self._inspector.get_columns(name, self._schema)}
        except NoSuchTableError:
            self.refuse(
                f"there is no table {name!r}. Check the database URL, `schema` and the table names; "
                "`ebbtide doctor` lists the layouts that it finds."
            )
        # SQLite holds any value in any column, but turns numbers to text in a column of text.
        columns = (
            sa.column(
                column, kind if self.dialect.name == "postgresql" or isinstance(kind, sa.String) else None
            )
            for column, kind in types.items()
        )
        table = sa.table(name, *columns, schema=self._schema)
        self.seen[name] = {column: repr(kind) for column, kind in types.items()}
        self.require(table, shape.columns.split())
        if shape.primary_key and set(self.primary_key(table)) != set(shape.primary_key.split()):
            self.refuse(
                f"the primary key of {name!r} is not ({shape.primary_key.replace(' ', ', ')}), so it is "
                "another product's table or a version that this ebbtide does not know."
            )
        if shape.may_have is not None and (
            extra := set(types) - {*f"{shape.columns} {shape.may_have}".split()}
        ):
            self.warnings.append(f"{name!r} has columns that ebbtide does not know or read: {sorted(extra)}")
        return table

    def require(self, table: TableClause, columns: Iterable[str]) -> None:
        if missing := [column for column in columns if column not in table.c]:
            self.refuse(
                f"{table.name!r} has no column {', '.join(map(repr, missing))}; it has "
                f"{', '.join(table.c.keys())}. `ebbtide doctor` lists the layouts that these tables match."
            )

    def declared_type(self, table: TableClause, column: str) -> sa.types.TypeEngine[Any]:
        return next(
            c["type"] for c in self._inspector.get_columns(table.name, self._schema) if c["name"] == column
        )

    def primary_key(self, table: TableClause) -> list[str]:
        return self._inspector.get_pk_constraint(table.name, self._schema)["constrained_columns"]

    def references(
        self, child: TableClause, parent: TableClause | None
    ) -> list[ReflectedForeignKeyConstraint]:
        """The child's foreign keys to `parent`, or to any table."""
        keys = self._inspector.get_foreign_keys(child.name, self._schema)
        return [key for key in keys if parent is None or key["referred_table"].lower() == parent.name.lower()]

    def index_columns(self, table: TableClause) -> list[list[str | None]]:
        """The columns of each index that can serve any row of the table."""
        found: list[list[str | None]] = [list(self.primary_key(table))]
        for index in self._inspector.get_indexes(table.name, self._schema, include_auto_indexes=True):
            options = index.get("dialect_options", {})
            if not any(option.endswith(("_where", "_invalid", "_using")) for option in options):
                found.append(index["column_names"])
        return found

    def expect_version(self, version: ColumnClause[Any], newest: int, *where: Expr) -> None:
        """For `refuse_newer_versions`, which can run only once the role is known to be able to read."""
        assert isinstance(version.table, TableClause)
        self.versions[version.table] = sa.select(version).where(*where), newest

    def refuse_newer_versions(self) -> None:
        for query, newest in self.versions.values():
            for found in self.connection.scalars(query).all():
                if not (str(found).isdecimal() and int(found) <= newest):
                    self.refuse(
                        f"the tables are at version {found!r:.20}, and this ebbtide knows up to {newest}. "
                        "Upgrade it."
                    )

    def quoted(self, table: TableClause) -> str:
        return self._undoubled(self.connection.dialect.identifier_preparer.format_table(table))

    def looked_up_as(self, table: TableClause) -> str:
        """The name by which a query of the database's own catalog finds the table."""
        return self.quoted(table) if self.dialect.name == "postgresql" else table.name

    def quoted_name(self, name: str) -> str:
        return self._undoubled(self.connection.dialect.identifier_preparer.quote(name))

    def _undoubled(self, sql: str) -> str:
        """SQLAlchemy doubles each % in a name for psycopg, which is wrong in a value or on a screen."""
        return sql.replace("%%", "%") if self.dialect.name == "postgresql" else sql
