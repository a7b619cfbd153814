"""Copies on PostgreSQL. A cell is a value's own text form, and a piece is an array of rows of cells.

JSON would not be exact: it loses the bounds of an array, and the difference between `null` and NULL.
Copies are made and put back inside the server, so they never pass through the worker.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from itertools import groupby
from operator import itemgetter
from typing import Any

import psycopg
import sqlalchemy as sa
from sqlalchemy import Connection, Select, Text, cast, func
from sqlalchemy.dialects.postgresql import REGCLASS, array
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from ebbtide_store.db.copies import (
    Column,
    Copies,
    Copy,
    Definition,
    Group,
    Reference,
    TableName,
    quoted,
)
from ebbtide_store.db.large_objects import LargeObjects
from ebbtide_store.db.values import Expr

from . import large_objects

# Under other settings a float is rounded, and a time or an interval can be read back as a different one.
_FORMATS = {
    "DateStyle": "ISO",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "lc_monetary": "C",
    "array_nulls": "on",
    "xmloption": "content",
}
_COLUMNS = sa.text(f"""
    SELECT place, nspname, relname, relhassubclass AND relkind = 'r' AND EXISTS (
               SELECT FROM pg_inherits WHERE inhparent = pg_class.oid), row_security_active(pg_class.oid),
           coalesce(attnum = ANY (conkey), false),
           attname, format_type(atttypid, atttypmod), format_type(atttypid, -1), NOT attnotnull,
           atthasdef OR attidentity <> '' OR typdefault IS NOT NULL, attgenerated <> '',
           {large_objects.IS_POINTER_TYPE}
    FROM unnest(CAST(:names AS text[])) WITH ORDINALITY AS wanted (name, place)
    JOIN pg_class ON pg_class.oid = to_regclass(name)
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped
    JOIN pg_type ON pg_type.oid = atttypid
    LEFT JOIN pg_constraint ON conrelid = pg_class.oid AND contype = 'p'
    ORDER BY place, attnum
""")
_WANTED = "unnest(CAST(:names AS text[])) WITH ORDINALITY AS wanted (name, place)"
_REFERENCES = sa.text(f"""
    SELECT place, array_agg(CAST(ours.attname AS text) ORDER BY n), nspname, relname,
           array_agg(CAST(theirs.attname AS text) ORDER BY n), convalidated
    FROM {_WANTED}
    JOIN pg_constraint ON conrelid = to_regclass(name) AND contype = 'f' AND conparentid = 0
    JOIN pg_class ON pg_class.oid = confrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS pair (own, other, n)
    JOIN pg_attribute AS ours ON (ours.attrelid, ours.attnum) = (conrelid, own)
    JOIN pg_attribute AS theirs ON (theirs.attrelid, theirs.attnum) = (confrelid, other)
    WHERE EXISTS (SELECT FROM pg_trigger WHERE tgconstraint = pg_constraint.oid AND tgenabled <> 'D')
    GROUP BY place, conname, nspname, relname, convalidated ORDER BY place, conname
""")
# `conenforced` came with PostgreSQL 18, so it is read in a way that older servers accept.
_UNVALIDATED_CHECKS = sa.text(f"""
    SELECT place, conname, pg_get_expr(conbin, conrelid)
    FROM {_WANTED} JOIN pg_constraint ON conrelid = to_regclass(name) AND contype = 'c' AND NOT convalidated
    WHERE to_jsonb(pg_constraint) ->> 'conenforced' IS DISTINCT FROM 'false' ORDER BY place, conname
""")
_TRIGGERS = sa.text(f"""
    SELECT DISTINCT place FROM {_WANTED}
    CROSS JOIN LATERAL (
        SELECT to_regclass(name) UNION SELECT relid FROM pg_partition_tree(to_regclass(name))
    ) AS family (member)
    JOIN (
        SELECT tgrelid, tgenabled FROM pg_trigger
        WHERE tgconstrrelid = 0 AND tgconstrindid = 0 OR NOT tgisinternal
        UNION ALL SELECT ev_class, ev_enabled FROM pg_rewrite
    ) AS fired (relation, enabled) ON relation = member AND enabled <> 'D'
""")
_GRANTS = sa.text("""
    SELECT format('GRANT %s ON %s TO %I;', string_agg(privilege, ', '), to_regclass(name), current_user)
    FROM unnest(CAST(:names AS text[]), CAST(:privileges AS text[])) AS wanted (name, privilege)
    WHERE NOT has_table_privilege(to_regclass(name), privilege)
    GROUP BY name ORDER BY name
""")
# The role 0 is PUBLIC. Row-level security hides nothing from a role that bypasses it, from the table's
# owner, or from a role that one policy lets read everything and none restricts.
_REVOKES = sa.text("""
    WITH readers AS (
        SELECT DISTINCT grantee, coalesce(rolname, 'public') AS role, rolsuper OR rolbypassrls AS bypasses
        FROM pg_class
        JOIN pg_attribute ON attrelid = pg_class.oid AND attname = 'cells'
        CROSS JOIN aclexplode(relacl || attacl)
        LEFT JOIN pg_roles ON pg_roles.oid = grantee
        WHERE pg_class.oid = to_regclass('ebbtide_trash_pieces')
          AND privilege_type = 'SELECT' AND grantee <> relowner
    )
    SELECT format('REVOKE ALL ON ebbtide_trash_pieces FROM %I CASCADE;', role) FROM readers
    WHERE role <> current_user AND EXISTS (
        SELECT FROM unnest(CAST(:names AS text[])) AS name JOIN pg_class ON pg_class.oid = to_regclass(name)
        WHERE NOT has_table_privilege(role, pg_class.oid, 'SELECT')
           OR NOT has_schema_privilege(role, relnamespace, 'USAGE')
           OR relrowsecurity AND bypasses IS NOT TRUE
              AND NOT (grantee <> 0 AND pg_has_role(grantee, relowner, 'USAGE') AND NOT relforcerowsecurity)
              AND NOT coalesce((
                  SELECT bool_or(pg_get_expr(polqual, polrelid) = 'true') AND bool_and(polpermissive)
                  FROM pg_policy
                  WHERE polrelid = pg_class.oid AND polcmd IN ('*', 'r') AND EXISTS (
                      SELECT FROM unnest(polroles) AS member
                      WHERE member = 0 OR grantee <> 0 AND pg_has_role(grantee, member, 'USAGE'))
              ), false))
    ORDER BY role
""")
_SIZE = sa.text("""
    SELECT coalesce(sum(pg_total_relation_size(to_regclass(name))), 0)
    FROM unnest(ARRAY['ebbtide_trash', 'ebbtide_trash_pieces']) AS name
""")
_attributes = sa.table("pg_attribute", sa.column("attrelid"), sa.column("attnum"), sa.column("attisdropped"))


class PostgresCopies(Copies):
    restores_dangling_keys = False

    def define(self, connection: Connection, tables: Collection[TableName]) -> dict[TableName, Definition]:
        names, found = list(tables), {}

        def by_table(query: sa.TextClause) -> Mapping[int, list[tuple[Any, ...]]]:
            rows = connection.execute(query, {"names": [quoted(*name) for name in names]})
            return defaultdict(list, {n: [row[1:] for row in its] for n, its in groupby(rows, itemgetter(0))})

        references, triggers, checks = map(by_table, (_REFERENCES, _TRIGGERS, _UNVALIDATED_CHECKS))
        for place, rows in by_table(_COLUMNS).items():
            schema, name, inherited, row_security = rows[0][:4]
            in_key = {Column(*row[5:]): row[4] for row in rows}
            found[names[place - 1]] = Definition(
                schema,
                name,
                columns=tuple(in_key),
                primary_key=tuple(column.name for column in in_key if in_key[column]),
                inherited=inherited,
                row_security=row_security,
                references=tuple(
                    Reference(name, tuple(own), (its_schema, parent), tuple(referred), validated)
                    for own, its_schema, parent, referred, validated in references[place]
                ),
                has_triggers=place in triggers,
                unvalidated_checks=tuple(checks[place]),
            )
        return found

    def column_count(self, tables: Collection[Definition]) -> Expr:
        ids = [cast(sa.literal(quoted(table.schema, table.name), Text), REGCLASS) for table in tables]
        column = _attributes.c
        live = column.attrelid.in_(ids), column.attnum > 0, sa.not_(column.attisdropped)
        return sa.select(func.count()).where(*live).scalar_subquery()

    def fix_formats(self) -> Sequence[Select[Any]]:
        settings: list[Expr] = [func.set_config(*each, sa.true(), type_=Text) for each in _FORMATS.items()]
        return [sa.select(reduce(lambda left, right: left.concat(right), settings))]

    def cells(self, values: Sequence[Expr]) -> Expr:
        return array([cast(value, Text) for value in values])

    def size(self, cells: Expr) -> Expr:
        return func.pg_column_size(cells, type_=sa.Integer)

    def pack(self, cells: Expr) -> Expr:
        return func.array_agg(cells)

    def pack_one(self, cells: Expr) -> Expr:
        return array([cells])

    def unpack(self, piece: Any) -> list[list[Any]]:
        return list(piece)

    def without_rows(self, piece: Any, places: Collection[int]) -> tuple[Any, int]:
        rows = [row for place, row in enumerate(piece) if place not in places]
        return rows, len(rows)

    def fits(self, connection: Connection, group: Group, copy: Copy, place: int, column: Column) -> bool:
        # The stored name of the type is only looked up, so that it never becomes SQL.
        lookup = sa.select(func.format_type(func.to_regtype(copy.source.columns[place][1]), -1))
        old = connection.scalar(lookup) or "text"
        cell = f"c{place}"
        stored = f"CAST(CAST({cell} AS {escaped(column.type)}) AS text)"
        if old != column.unlimited_type and {old, column.unlimited_type} == {"json", "jsonb"}:
            old = "jsonb"
        as_before = [f"CAST({value} AS {escaped(old)})" for value in (stored, cell)]
        # Not every type has an equality, but numbers must be compared as such: 1.50 is 1.5.
        left, right = as_before if old == "numeric" else (f"CAST({each} AS text)" for each in as_before)
        changed = f"{left} IS DISTINCT FROM {right}" + ("" if column.nullable else f" OR {cell} IS NULL")
        connection.exec_driver_sql("SAVEPOINT ebbtide_fits")
        try:
            query = f"SELECT EXISTS (SELECT FROM {copied_rows(copy)} WHERE {changed})"
            return not connection.exec_driver_sql(query, group._asdict()).scalar_one()
        except (DataError, IntegrityError):
            connection.exec_driver_sql("ROLLBACK TO ebbtide_fits")
            return False

    def put_back(self, connection: Connection, group: Group, copies: Sequence[Copy]) -> list[int]:
        return list(connection.exec_driver_sql(_inserts(copies), group._asdict()).one())

    def ids_taken(self, connection: Connection, group: Group, copy: Copy) -> bool:
        # A sequence never hands a value out twice.
        return False

    def forgive_dangling_keys(self, connection: Connection) -> None:
        raise NotImplementedError("PostgreSQL checks a foreign key at each insert")

    def dangles(self, connection: Connection, group: Group, copy: Copy, key: Reference) -> bool:
        values = cell_values(copy)
        if not values.keys() >= {*key.columns}:
            return False
        pairs = zip(key.referred, key.columns, strict=True)
        same = " AND ".join(f"parent.{sql_name(theirs)} = {values[own]}" for theirs, own in pairs)
        is_set = " AND ".join(f"{values[own]} IS NOT NULL" for own in key.columns)
        found = f"EXISTS (SELECT FROM {sql_name(*key.parent)} AS parent WHERE {same} FOR KEY SHARE)"
        query = f"SELECT EXISTS (SELECT FROM {copied_rows(copy)} WHERE {is_set} AND NOT {found})"
        return bool(connection.exec_driver_sql(query, group._asdict()).scalar_one())

    def large_objects(self, connection: Connection) -> LargeObjects:
        return large_objects.find(connection)

    def violation(self, error: DBAPIError) -> str | None:
        if isinstance(error.orig, psycopg.Error) and (details := error.orig.diag).constraint_name:
            return (
                f"the constraint {details.constraint_name} of {details.table_name or details.datatype_name}"
            )
        return None

    def bytes_used(self, connection: Connection) -> int:
        return int(connection.execute(_SIZE).scalar_one())

    def grants_needed(self, connection: Connection, wanted: Mapping[TableName, Sequence[str]]) -> list[str]:
        pairs = [(quoted(*table), each) for table, privileges in wanted.items() for each in privileges]
        values = {"names": [name for name, _ in pairs], "privileges": [each for _, each in pairs]}
        return list(connection.scalars(_GRANTS, values))

    def revokes_needed(self, connection: Connection, tables: Collection[Definition]) -> list[str]:
        return list(connection.scalars(_REVOKES, {"names": [quoted(t.schema, t.name) for t in tables]}))


def _inserts(copies: Sequence[Copy]) -> str:
    """One statement for all the tables. Foreign keys are checked at its end, so circles go back too."""
    inserts = ", ".join(f"part{copy.part:d} AS ({insert_statement(copy)} RETURNING 1)" for copy in copies)
    counts = ", ".join(f"(SELECT count(*) FROM part{copy.part:d})" for copy in copies)
    return f"WITH {inserts} SELECT {counts}"


def insert_statement(copy: Copy) -> str:
    names = ", ".join(sql_name(column.name) for _, column in copy.written)
    values = ", ".join(cell_values(copy).values())
    insert = (
        f"INSERT INTO {sql_name(copy.table.schema, copy.table.name)} ({names}) "
        f"OVERRIDING SYSTEM VALUE SELECT {values} FROM {copied_rows(copy)}"
    )
    if copy.source.reset:
        changes = ", ".join(f"{sql_name(name)} = excluded.{sql_name(name)}" for name in copy.source.reset)
        key = ", ".join(map(sql_name, copy.table.primary_key))
        return f"{insert} ON CONFLICT ({key}) DO UPDATE SET {changes}"
    return f"{insert} ON CONFLICT DO NOTHING" if copy.merges else insert


def copied_rows(copy: Copy) -> str:
    """The copy's rows, with the columns c0, c1 and so on."""
    places = range(len(copy.source.columns))
    columns = ", ".join(f"unnest(cells[:][{place + 1}:{place + 1}]) AS c{place}" for place in places)
    pieces = (
        "SELECT cells FROM ebbtide_trash_pieces WHERE batch = %(batch)s AND position = ANY (%(positions)s) "
        f"AND part = {copy.part:d} ORDER BY position, number"
    )
    return f"(SELECT {columns} FROM ({pieces}) AS pieces) AS copied"


def cell_values(copy: Copy) -> dict[str, str]:
    """For each column that a restore writes, its value in a row of `copied_rows`."""
    # A cast to a type with a length would cut the value short, where the insert refuses it.
    return {c.name: f"CAST(copied.c{place} AS {escaped(c.unlimited_type)})" for place, c in copy.written}


def sql_name(*names: str | None) -> str:
    return escaped(quoted(*names))


def escaped(sql: str) -> str:
    """psycopg takes a single % for the start of a parameter."""
    return sql.replace("%", "%%")
