"""PostgreSQL's large objects. A row points to one by a column of type `oid`, or of a domain such as `lo`."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import BigInteger, Connection, Integer, Select, Text, cast, func, select
from sqlalchemy.dialects.postgresql import ARRAY, OID

from ebbtide_store.db.large_objects import LargeObjects, Pointer
from ebbtide_store.db.values import Expr

# A condition on a row of pg_type.
IS_POINTER_TYPE = "CAST('oid' AS regtype) IN (pg_type.oid, typbasetype)"

# A partition's rows are read through its parent. The oids in an extension's tables name parts of the schema.
_POINTERS = sa.text(f"""
    SELECT nspname, relname, attname,
           has_schema_privilege(relnamespace, 'USAGE') AND has_column_privilege(attrelid, attnum, 'SELECT')
           AND NOT row_security_active(attrelid)
    FROM pg_attribute
    JOIN pg_type ON pg_type.oid = atttypid
    JOIN pg_class ON pg_class.oid = attrelid
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE {IS_POINTER_TYPE} AND attnum > 0 AND relkind IN ('r', 'p') AND NOT relispartition
      AND nspname !~ '^pg_' AND nspname <> 'information_schema' AND NOT EXISTS (
          SELECT FROM pg_depend
          WHERE classid = CAST('pg_class' AS regclass) AND objid = attrelid AND deptype = 'e')
    ORDER BY 1, 2, 3
""")
# The server spells these statements, so that no stored name becomes SQL unquoted. The role 0 is PUBLIC.
_PERMISSIONS = sa.text("""
    SELECT format('ALTER LARGE OBJECT %s OWNER TO %I', CAST(:id AS oid), CAST(:owner AS text))
    UNION ALL
    SELECT format('GRANT %s ON LARGE OBJECT %s TO %I', privilege_type, CAST(:id AS oid),
                  CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END)
           || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM aclexplode(CAST(:grants AS aclitem[]))
""")
_CREATE = sa.text("""
    SELECT lo_create(CAST(:id AS oid))
    WHERE NOT EXISTS (SELECT FROM pg_largeobject_metadata WHERE oid = CAST(:id AS oid))
""")
_WRITE = sa.text("SELECT lo_put(CAST(:id AS oid), CAST(:start AS bigint), CAST(:data AS bytea))")
# The first key of the advisory lock on an object, whose id is the second.
_OBJECT_LOCK = 0x0EBB71DE
# The arguments of lo_open and lo_lseek64 that mean "for reading" and "from the end".
_INV_READ, _SEEK_END = 0x40000, 2

_objects = sa.table("pg_largeobject_metadata", sa.column("oid"), sa.column("lomowner"), sa.column("lomacl"))


def find(connection: Connection) -> LargeObjects:
    return PostgresLargeObjects(tuple(Pointer(*row) for row in connection.execute(_POINTERS)))


class PostgresLargeObjects(LargeObjects):
    def listed(self, pointed_to: Sequence[Select[Any]]) -> Select[Any]:
        ids = cast(func.array_agg(_objects.c.oid), Text)
        return select(ids).where(_objects.c.oid.in_(sa.union_all(*pointed_to)))

    def existing(self, ids: Expr) -> Select[Any]:
        return select(_objects.c.oid).where(_objects.c.oid == sa.any_(cast(ids, ARRAY(OID))))

    def lock(self, ids: Expr) -> Select[Any]:
        id = _each(ids)
        return select(func.pg_advisory_xact_lock(sa.literal(_OBJECT_LOCK, Integer), cast(id, Integer)))

    def content(self, ids: Expr, chunk_bytes: int) -> Select[Any]:
        its = _objects.c
        size = func.lo_lseek64(func.lo_open(its.oid, _INV_READ), 0, _SEEK_END)
        starts = func.generate_series(cast(0, BigInteger), size, cast(chunk_bytes, BigInteger))
        start = starts.column_valued("start", joins_implicitly=True)
        data = func.lo_get(its.oid, start, chunk_bytes)
        return self.existing(ids).add_columns(
            start.label("start"),
            data.label("data"),
            func.pg_get_userbyid(its.lomowner).label("owner"),
            its.lomacl,
        )

    def any_lost(self, ids: Expr) -> Expr:
        id = _each(ids)
        gone = ~sa.exists().where(_objects.c.oid == id).correlate_except(_objects)
        return select(id).where(gone, self._is_pointed_to(id)).exists()

    def any_not_owned(self, ids: Expr) -> Expr:
        return self.existing(ids).where(sa.not_(func.pg_has_role(_objects.c.lomowner, "USAGE"))).exists()

    def unlink_unused(self, ids: Expr) -> Select[Any]:
        id = _objects.c.oid
        return self.existing(ids).where(~self._is_pointed_to(id)).with_only_columns(func.lo_unlink(id))

    def recreate(self, connection: Connection, chunks: Sequence[Sequence[str]], made: set[str]) -> None:
        for id, start, data, owner, grants in chunks:
            if id not in made and connection.scalar(_CREATE, {"id": id}):
                made.add(id)
                for statement in connection.scalars(
                    _PERMISSIONS, {"id": id, "owner": owner, "grants": grants}
                ).all():
                    connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
            if id in made:
                connection.execute(_WRITE, {"id": id, "start": start, "data": data})

    def _is_pointed_to(self, id: Expr) -> Expr:
        tables = (sa.table(each.table, sa.column(each.column), schema=each.schema) for each in self.pointers)
        return sa.or_(*(sa.exists().where(table.c[0] == id).correlate_except(table) for table in tables))


def _each(ids: Expr) -> Expr:
    return func.unnest(cast(ids, ARRAY(OID))).column_valued("ebbtide_object")
