"""The journal's own database: its tables, and reading and writing them."""

import secrets
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import URL, Boolean, Column, Connection, Integer, MetaData, Table, Text, func, select

from ebbtide_store.db.database import Database, chunks
from ebbtide_store.db.dialect import Access
from ebbtide_store.db.urls import display, is_local
from ebbtide_store.errors import StoreUnavailable
from ebbtide_store.times import UtcDateTime

from . import location
from .entries import Erasure, Hold

_metadata = MetaData()
_header = Table(
    "ebbtide_journal",
    _metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("identity", Text, nullable=False),
    Column("holds_revision", Text),
    Column("compared_at", UtcDateTime),
    Column("restarted_at", UtcDateTime),
)
_holds = Table(
    "ebbtide_journal_holds",
    _metadata,
    Column("key", Text, primary_key=True),
    Column("id", Integer, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("tenant", "owner", "context")),
    Column("since", UtcDateTime, nullable=False),
    Column("until", UtcDateTime),
    Column("released", Boolean, nullable=False),
)
_erasures = Table(
    "ebbtide_journal_erasures",
    _metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("owner", Text),
    Column("context", Text),
    *(Column(name, UtcDateTime, nullable=False) for name in ("requested_at", "covers_until")),
    *(Column(name, Integer, nullable=False) for name in ("revision", "mark")),
    Column("cancelled", Boolean, nullable=False),
    Column("covered", Text, nullable=False),
    Column("exact", Boolean),
    # The sum of the marks is read often, and must not have to read every covered unit.
    sa.Index("ebbtide_journal_erasures_mark", "mark"),
)


class JournalUnreachable(StoreUnavailable):
    """The journal cannot be used just now, so it is not known whether anything was lost."""


class Header(NamedTuple):
    # The name by which a shared journal knows its database.
    identity: str
    # The revision of the database's holds with which the journal's agree, and when every hold was compared.
    holds_revision: str | None = None
    compared_at: datetime | None = None
    # The last `recover --start-afresh` that the journal has obeyed.
    restarted_at: datetime | None = None


class Storage:
    """The journal's database. It connects only when used, and any failure raises `JournalUnreachable`."""

    def __init__(self, url: URL, *, read_only: bool, is_default: bool) -> None:
        self._url, self._read_only, self._is_default = url, read_only, is_default
        self.path = Path(url.database) if is_local(url) and url.database else None
        self.name = str(self.path) if is_default else display(url)
        self._opened: Database | None = None
        self._opening = threading.Lock()
        # The stored columns by table, once the tables have been seen. An older journal lacks some.
        self._columns: dict[str, set[str]] = {}

    def close(self) -> None:
        if self._opened:
            self._opened.close()
        self._opened, self._columns = None, {}

    def header(self) -> Header | None:
        """None if the journal is yet to be made."""
        if self._read_only and self._is_default and self.path and not self.path.exists():
            return None
        with self._transaction() as connection:
            if not self._columns and not self._inspect(connection):
                return None
        if not self._read_only and self._missing_columns():
            self._make_tables()
        with self._transaction() as connection:
            row = connection.execute(self._select(_header, Header._fields)).first()
        return Header(**row._asdict()) if row else None

    def create(self, identity: str) -> None:
        """Makes the tables, for the database of this name, unless someone else just has."""
        self._make_tables()
        with self._transaction(write=True) as connection:
            connection.execute(
                self._database.insert(_header).values(id=1, identity=identity).on_conflict_do_nothing()
            )

    def holds(self) -> dict[Hold, bool]:
        """Every hold, and whether it was released."""
        with self._transaction() as connection:
            return {Hold.model_validate(row): row.released for row in connection.execute(select(_holds))}

    def last_hold_id(self) -> int:
        with self._transaction() as connection:
            return connection.scalar(select(func.max(_holds.c.id))) or 0

    def write_holds(
        self, holds: Iterable[tuple[Hold, bool]], *, was: str | None, agrees_with: str | None, **header: Any
    ) -> None:
        """Stores holds, each with whether it was released, and the database's revision that they reflect.

        If the stored revision is no longer `was`, someone else has written holds too, so the revision is
        stored as unknown.
        """
        new = self._database.insert(_holds)
        # A hold that was placed again may have a new id. A release is never taken back.
        again = {"id": new.excluded.id, "released": new.excluded.released | _holds.c.released}
        unknown = f"unknown {secrets.token_hex(8)}"
        unchanged = _header.c.holds_revision.is_not_distinct_from(was)
        revision = sa.case((unchanged, agrees_with or unknown), else_=unknown)
        with self._transaction(write=True) as connection:
            connection.execute(_header.update().values(holds_revision=revision, **header))
            for some in chunks(holds):
                rows = [dict(hold) | {"key": hold.key, "released": released} for hold, released in some]
                connection.execute(new.on_conflict_do_update(index_elements=["key"], set_=again), rows)

    def erasure_marks(self) -> tuple[int, int]:
        with self._transaction() as connection:
            count, total = connection.execute(select(func.count(), func.sum(_erasures.c.mark))).one()
        return count, total or 0

    def erasure_revisions(self) -> dict[str, int]:
        with self._transaction() as connection:
            return {
                row.id: row.revision for row in connection.execute(select(*_erasures.c["id", "revision"]))
            }

    def erasures(self, ids: Collection[str]) -> list[Erasure]:
        """The journalled erasures, oldest first."""
        query = self._select(_erasures, Erasure.model_fields)
        with self._transaction() as connection:
            rows = [
                row
                for some in chunks(ids)
                for row in connection.execute(query.where(_erasures.c.id.in_(some)))
            ]
        return sorted(map(Erasure.model_validate, rows), key=lambda each: (each.requested_at, each.id))

    def write_erasures(self, erasures: Collection[Erasure]) -> None:
        new = self._database.insert(_erasures)
        is_newer = _erasures.c.revision < new.excluded.revision
        upsert = new.on_conflict_do_update(
            index_elements=["id"], set_=dict(new.excluded.items()), where=is_newer
        )
        with self._transaction(write=True) as connection:
            connection.execute(upsert, [dict(each) for each in erasures])

    def forget_everything(self, restarted_at: datetime) -> None:
        is_due = _header.c.restarted_at.is_(None) | (_header.c.restarted_at < restarted_at)
        values = {"restarted_at": restarted_at, "holds_revision": None}
        with self._transaction(write=True) as connection:
            if connection.execute(_header.update().where(is_due).values(values)).rowcount:
                connection.execute(_holds.delete())
                connection.execute(_erasures.delete())

    def _select(self, table: Table, names: Iterable[str]) -> sa.Select[*tuple[Any, ...]]:
        return select(*(table.c[name] for name in names if name in self._columns.get(table.name, table.c)))

    def _inspect(self, connection: Connection) -> bool:
        inspector = sa.inspect(connection)
        if inspector.has_table(_header.name):
            self._columns = {
                name: {column["name"] for column in inspector.get_columns(name)} for name in _metadata.tables
            }
        return bool(self._columns)

    def _missing_columns(self) -> list[Column[Any]]:
        stored = self._columns.items()
        return [
            each for table, names in stored for each in _metadata.tables[table].c if each.name not in names
        ]

    def _make_tables(self) -> None:
        with self._transaction(write=True) as connection:
            self._database.dialect.lock_for_migration(connection, "2s")
            if refusal := self._database.dialect.installation.why_no_new_tables(connection):
                raise StoreUnavailable(str(refusal))
            _metadata.create_all(connection)
            self._inspect(connection)
            for column in self._missing_columns():
                definition = sa.schema.CreateColumn(column).compile(connection)
                connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {definition}")
            for index in _erasures.indexes:
                index.create(connection, checkfirst=True)
        self._columns = {}

    @property
    def _database(self) -> Database:
        with self._opening:
            # An open connection would go on writing to a file that has been removed.
            if self.path and not self.path.exists():
                self.close()
                if not self._read_only:
                    self._create_file(self.path)
            if self._opened is None:
                access: Access = "read" if self._read_only else "create"
                self._opened = Database(self._url, access=access, own_tables=False)
            return self._opened

    def _create_file(self, path: Path) -> None:
        try:
            location.create_private(path, with_folder=self._is_default)
        except OSError as error:
            raise self._unreachable(f"{path} cannot be made ({error.strerror})") from None

    @contextmanager
    def _transaction(self, *, write: bool = False) -> Iterator[Connection]:
        try:
            database = self._database
            with database.write() if write else database.read() as connection:
                if write:
                    database.dialect.make_durable(connection)
                yield connection
        except JournalUnreachable:
            raise
        except StoreUnavailable as error:
            # The journal's tables may have been dropped, so they are looked up again next time.
            self._columns = {}
            raise self._unreachable(str(error)) from None

    def _unreachable(self, cause: str) -> JournalUnreachable:
        cure = ". Mend it, or name a writable folder in XDG_STATE_HOME or a database in EBBTIDE_JOURNAL_URL"
        return JournalUnreachable(f"the journal cannot be reached: {cause}{cure * self._is_default}")
