"""Looks a layout's tables up in the database, and refuses any that are not what it expects."""

import copy
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import sqlalchemy as sa
from sqlalchemy import ColumnClause, Connection, TableClause
from sqlalchemy.engine.interfaces import ReflectedForeignKeyConstraint
from sqlalchemy.exc import NoSuchTableError, OperationalError, SAWarning

from ebbtide_store.db.conversions import Conversion, Unrelated
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.db.values import Expr
from ebbtide_store.errors import LayoutMismatch
from ebbtide_store.findings import Finding

# Reflection warns of column types and expression indexes that it does not know. Neither matters here.
warnings.filterwarnings(
    "ignore", "Did not recognize type|Could not instantiate type|Skipped unsupported reflection", SAWarning
)


class NeedsChange(LayoutMismatch):
    """The tables can be swept once some statements have been run."""

    def __init__(self, layout: str, why: str, statements: Sequence[str]) -> None:
        super().__init__(f"[layouts.{layout}]: {why} Run: {' '.join(statements)}")
        self.why, self.statements = why, tuple(statements)


def columns_by_table(connection: Connection, schema: str | None) -> dict[str, set[str]]:
    """The tables of one schema. SQLite's virtual ones are left out: their extension may not be loaded."""
    inspector = sa.inspect(connection)
    virtual = dialect_of(connection).introspection.virtual_tables(connection)
    names = sorted(set(inspector.get_table_names(schema)) - virtual)
    reflected = inspector.get_multi_columns(schema, filter_names=names) if names else {}
    return {name: {each["name"] for each in columns} for (_, name), columns in sorted(reflected.items())}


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
        self.dialect = dialect_of(connection)
        self.values = self.dialect.values
        self.conversions = self.dialect.conversions
        self.findings: list[Finding] = []
        # Everything that was read, so that a change in the tables can be told from none.
        self.seen: dict[str, Any] = {}
        # The queries of rows that the binding depends on, each with its answer.
        self.answers: list[tuple[sa.Select[Any], Sequence[Any]]] = []
        # The tables that hold a version, each with the query that reads it and the newest that is known.
        self.versions: dict[TableClause, tuple[sa.Select[Any], int]] = {}
        # The tables that a `lookup` reads, each with the column that it searches.
        self.looked_up: dict[TableClause, str] = {}
        # The tables whose rows keep others in use, each with the columns by which it is searched.
        self.referring: list[tuple[TableClause, tuple[str, ...]]] = []
        self._inspector = sa.inspect(connection)
        self.layout, self.schema, self._shapes, self._renamed = layout, schema, shapes, renamed
        self._refuse_unusable_schema()

    def in_schema(self, schema: str | None) -> "Catalog":
        """A view of another schema, which notes what it reads in the same places."""
        other = copy.copy(self)
        other.schema = schema
        other._refuse_unusable_schema()
        return other

    def for_layout(
        self, layout: str, schema: str | None, shapes: Mapping[str, Shape], renamed: Mapping[str, str]
    ) -> "Catalog":
        """A catalog for the tables of another layout, which reports its own findings."""
        other = self.in_schema(schema)
        other.layout, other._shapes, other._renamed, other.findings = layout, shapes, renamed, []
        return other

    def _refuse_unusable_schema(self) -> None:
        if self.schema and not self.dialect.has_schemas and self.schema != "main":
            self.refuse(f"{self.dialect.product} has no schemas. Remove `schema`.")

    def ask_for(self, why: str, statements: Sequence[str]) -> NoReturn:
        raise NeedsChange(self.layout, why, statements)

    def refuse(self, why: str) -> NoReturn:
        raise LayoutMismatch(f"[layouts.{self.layout}]: {why}")

    def table(self, role: str) -> TableClause:
        """The table that plays this part in the framework, under whatever name it has here."""
        return self.named(self._renamed.get(role, role), self._shapes[role])

    def has(self, role: str) -> bool:
        return role in self._renamed or self.has_table(role)

    def has_table(self, name: str) -> bool:
        try:
            return self._inspector.has_table(name, self.schema)
        except OperationalError as error:
            self._refuse_virtual(name, error)

    def columns_by_table(self) -> dict[str, set[str]]:
        return columns_by_table(self.connection, self.schema)

    def is_same_table(self, one: TableClause, other: TableClause) -> bool:
        default = self._inspector.default_schema_name
        return (one.schema or default, one.name) == (other.schema or default, other.name)

    def table_if_present(self, role: str) -> TableClause | None:
        return self.table(role) if self.has(role) else None

    def is_view(self, table: TableClause) -> bool:
        return table.name in self._inspector.get_view_names(table.schema)

    def view_definition(self, name: str) -> str | None:
        """The view's SQL, or None if this schema has no such view."""
        try:
            return self._inspector.get_view_definition(name, self.schema)
        except NoSuchTableError:
            return None

    def named(self, name: str, shape: Shape) -> TableClause:
        try:
            types = {each["name"]: each["type"] for each in self._inspector.get_columns(name, self.schema)}
        except NoSuchTableError:
            elsewhere = ", ".join(self.dialect.hidden_schemas_with(self.connection, name))
            self.refuse(
                f"there is no table {name!r}{f' here, but there is in {elsewhere}' * bool(elsewhere)}. "
                "Check the database URL, `schema` and the table names; "
                "`ebbtide doctor` lists the layouts that it finds."
            )
        except OperationalError as error:
            self._refuse_virtual(name, error)
        # SQLite holds any value in any column, but turns numbers to text in a column of text.
        columns = (
            sa.column(column, kind if self.dialect.enforces_types or isinstance(kind, sa.String) else None)
            for column, kind in types.items()
        )
        table = sa.table(name, *columns, schema=self.schema)
        self.seen[table.fullname] = {column: repr(kind) for column, kind in types.items()}
        self.require(table, shape.columns.split())
        if shape.primary_key and set(self.primary_key(table)) != set(shape.primary_key.split()):
            self.refuse(
                f"the primary key of {name!r} is not ({shape.primary_key.replace(' ', ', ')}), so it is "
                "another product's table or a version that this ebbtide does not know."
            )
        if shape.may_have is not None and (
            extra := set(types) - {*f"{shape.columns} {shape.may_have}".split()}
        ):
            self.warn(f"{name!r} has columns that ebbtide does not know or read: {sorted(extra)}")
        return table

    def warn(self, message: str) -> None:
        """Notes something about these tables that an operator should know, and that loses no data."""
        self.findings.append(
            Finding(
                level="warning", check="tables", code="layout_warning", message=message, layout=self.layout
            )
        )

    def _refuse_virtual(self, name: str, error: OperationalError) -> NoReturn:
        if "no such module" not in str(error.orig):
            raise error
        self.refuse(f"{name!r} is a virtual table, and ebbtide cannot load its extension. Leave it out.")

    def convert(self, value: Expr, key: ColumnClause[Any]) -> Conversion:
        """A column, or some text, as a value that can be compared with `key`."""
        own = self._describe(value) if isinstance(value, ColumnClause) else None
        try:
            return self.conversions.convert(value, own, key, self._describe(key))
        except Unrelated as error:
            self.refuse(f"{value if isinstance(value, ColumnClause) else 'text'} and {key} {error}.")

    def parser_of(self, key: ColumnClause[Any]) -> Callable[[Expr], Expr] | None:
        """A function that reads text as a value of `key`, and needs no connection. None if there is none."""
        conversions, described = self.conversions, self._describe(key)

        def parse(text: Expr) -> Expr:
            return conversions.convert(text, None, key, described).value

        try:
            parse(sa.literal("", sa.Text))
        except Unrelated:
            return None
        return parse

    def compares_exactly(self, column: ColumnClause[Any]) -> bool:
        name = f"whether {column} compares exactly"
        if name not in self.seen:
            self.seen[name] = self.conversions.compares_exactly(self.connection, column)
        return bool(self.seen[name])

    def _describe(self, column: ColumnClause[Any]) -> Any:
        name = f"the storage of {column}"
        if name not in self.seen:
            self.seen[name] = self.conversions.describe(self.connection, column)
        return self.seen[name]

    def refuse_undeletable(self, tables: Iterable[TableClause]) -> None:
        """Otherwise `plan` would promise deletions that all fail."""
        for table in dict.fromkeys(tables):
            if error := self.dialect.introspection.why_undeletable(self.connection, self.quoted(table)):
                self.refuse(
                    f"ebbtide cannot delete from {table.name!r}: an index or a trigger on it needs code that "
                    f"only the application has ({error}). Move the table to another database, or take it out "
                    "of the layout: for a preset, with `without`."
                )

    def require_json(self, table: TableClause, column: str) -> None:
        if self.dialect.enforces_types and not isinstance(table.c[column].type, sa.JSON):
            self.refuse(f"{table.name}.{column} has a `path`, so its type must be json or jsonb.")

    def require(self, table: TableClause, columns: Iterable[str]) -> None:
        if missing := [column for column in columns if column not in table.c]:
            self.refuse(
                f"{table.name!r} has no column {', '.join(map(repr, missing))}; it has "
                f"{', '.join(table.c.keys())}. `ebbtide doctor` lists the layouts that these tables match."
            )

    def declared_type(self, table: TableClause, column: str) -> sa.types.TypeEngine[Any]:
        return next(
            c["type"] for c in self._inspector.get_columns(table.name, table.schema) if c["name"] == column
        )

    def primary_key(self, table: TableClause) -> list[str]:
        return self._inspector.get_pk_constraint(table.name, table.schema)["constrained_columns"]

    def references(
        self, child: TableClause, parent: TableClause | None
    ) -> list[ReflectedForeignKeyConstraint]:
        """The child's foreign keys to `parent`, or to any table."""
        keys = self._inspector.get_foreign_keys(child.name, child.schema)
        return [key for key in keys if parent is None or key["referred_table"].lower() == parent.name.lower()]

    def index_columns(self, table: TableClause) -> list[list[str | None]]:
        """The columns of each index that can serve any row of the table."""
        found: list[list[str | None]] = [list(self.primary_key(table))]
        for index in self._inspector.get_indexes(table.name, table.schema, include_auto_indexes=True):
            options = index.get("dialect_options", {})
            if not any(option.endswith(("_where", "_invalid", "_using")) for option in options):
                found.append(index["column_names"])
        return found

    def ask(self, query: sa.Select[Any]) -> Sequence[Any]:
        """Reads one column of rows. The layout is bound again if the answer changes."""
        answer = self.connection.scalars(query).all()
        self.answers.append((query, answer))
        return answer

    def expect_version(self, version: ColumnClause[Any], newest: int, *where: Expr) -> None:
        """Notes a version for `refuse_newer_versions` to check, once the role is known to be able to read."""
        assert isinstance(version.table, TableClause)
        self.versions[version.table] = sa.select(version).where(*where), newest

    def refuse_newer_versions(self) -> None:
        for query, newest in self.versions.values():
            for found in self.ask(query):
                if not (str(found).isdecimal() and int(found) <= newest):
                    self.refuse(
                        f"the tables are at version {found!r:.20}, and this ebbtide knows up to {newest}. "
                        "Upgrade it."
                    )

    def quoted(self, table: TableClause) -> str:
        return self._undoubled(self.connection.dialect.identifier_preparer.format_table(table))

    def quoted_name(self, name: str) -> str:
        return self._undoubled(self.connection.dialect.identifier_preparer.quote(name))

    def spelt(self, expression: Expr) -> str:
        """An expression over one table, as a statement about that table would have it."""
        options = {"literal_binds": True, "include_table": False}
        return self._undoubled(str(expression.compile(self.connection, compile_kwargs=options)))

    def _undoubled(self, sql: str) -> str:
        """SQLAlchemy doubles each % in a name for psycopg, which is wrong in a value or on a screen."""
        return sql.replace("%%", "%") if self.connection.dialect.paramstyle == "pyformat" else sql
