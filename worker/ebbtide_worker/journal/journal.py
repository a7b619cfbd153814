"""The journal: a second database that remembers holds and erasures, as ids only, when the swept one forgets.

Each change is made in the swept database first, and copied afterwards by `Journal.update`. So whatever the
journal has, and the swept database lacks, was lost.
"""

import hashlib
import json
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Boolean, Column, Connection, Integer, MetaData, Table, Text, func, select

from ebbtide_store import audit
from ebbtide_store.audit import audit as audit_rows
from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.db.urls import display, parse_url
from ebbtide_store.errors import EbbtideError, InvalidInput, StoreUnavailable
from ebbtide_store.holds.table import holds
from ebbtide_store.sweep import pauses
from ebbtide_store.sweep.pauses import pauses as pause_rows
from ebbtide_store.times import UtcDateTime, iso
from ebbtide_worker.erasure import requests as erasures
from ebbtide_worker.erasure.requests import Covered, Request

# The name of the shared value by which a journal knows its database.
_IDENTITY = "identity"
# And of the one that says that it was found behind. A pause would not do: a person can replace or lift that.
_FOUND_BEHIND = "found_behind"
_BEHIND = "this database is behind its journal"

_metadata = MetaData()
_identity = Table(
    "ebbtide_journal",
    _metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("identity", Text, nullable=False),
)
_holds = Table(
    "ebbtide_journal_holds",
    _metadata,
    # Made from the scope and `since`, because a restored database gives out the same numbers again.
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
    # One covered unit on each line.
    Column("covered", Text, nullable=False),
)


class JournalUnreachable(StoreUnavailable):
    """The journal cannot be used just now, so it is not known whether anything was lost."""


class OutOfStep(EbbtideError):
    """The database is behind its journal, or the journal is another database's."""


class Hold(NamedTuple):
    id: int
    tenant: str
    owner: str
    context: str
    since: datetime
    until: datetime | None

    @property
    def key(self) -> str:
        return hashlib.sha256(json.dumps([*self[1:4], iso(self.since)]).encode()).hexdigest()[:32]


class Erasure(NamedTuple):
    request: Request
    covered: list[Covered]


@dataclass
class Lost:
    """What the journal has and the swept database lacks."""

    identity: str | None = None
    holds: list[Hold] = field(default_factory=list)
    # Holds that were released, and have come back.
    releases: list[Hold] = field(default_factory=list)
    # The ids of erasures, cancelled or not.
    erasures: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def __str__(self) -> str:
        counts = (f"{name}: {len(getattr(self, name)):,}" for name in ("holds", "releases", "erasures"))
        return (
            f"{_BEHIND}, as after a restore (missing {', '.join(counts)}), "
            "so nothing is deleted: run `ebbtide recover`"
        )


@dataclass
class _Unwritten:
    """What the swept database has and the journal lacks."""

    identity: bool = False
    holds: list[Hold] = field(default_factory=list)
    releases: list[Hold] = field(default_factory=list)
    erasures: list[str] = field(default_factory=list)


class Journal:
    def __init__(self, database: Database, url: str) -> None:
        """It connects only when it is used. It is read-only if `database` is."""
        self._database = database
        self._url = parse_url(url)
        self.name = display(self._url)
        if _place(self._url) == _place(database.url):
            raise InvalidInput(
                "EBBTIDE_JOURNAL_URL names the swept database, which a restore takes back too: name another"
            )

    @cached_property
    def _journal(self) -> Database:
        return Database(self._url, access="read" if self._database.read_only else "create", own_tables=False)

    def close(self) -> None:
        if "_journal" in vars(self):
            self._journal.close()

    def lost(self) -> Lost:
        """Compares the two, and changes neither."""
        return self._compare()[0]

    def update(self) -> Lost:
        """Copies what is new to the journal. If anything was lost, it pauses all deleting, and says what."""
        lost, unwritten = self._compare()
        if unwritten.identity:
            self._introduce()
            lost, unwritten = self._compare()
        if unwritten != _Unwritten():
            self._write(unwritten)
        stopped = lost and found_behind(self._database) and pauses.EVERYONE in pauses.in_force(self._database)
        return self._stop_deleting() if lost and not stopped else lost

    def _stop_deleting(self) -> Lost:
        """Compares again under a lock that recovering takes too, so as not to undo a recovery."""
        database = self._database
        with database.write() as connection:
            shared.lock(database, connection, _FOUND_BEHIND, False)
            if lost := self.lost():
                shared.put(database, connection, _FOUND_BEHIND, True)
                # This also stops whatever deletes without knowing of the journal.
                reason = f"{_BEHIND}: `ebbtide recover`"
                pauses.place(database, connection, None, actor=pauses.JOURNAL, reason=reason)
        return lost

    def require_in_step(self) -> None:
        """Raises `OutOfStep` or `JournalUnreachable`, unless it is known that nothing was lost."""
        if lost := self.lost() if self._database.read_only else self.update():
            raise OutOfStep(str(lost))

    def erasure(self, id: str) -> Erasure:
        with self._using() as connection:
            row = connection.execute(select(_erasures).filter_by(id=id)).one()
        request = Request(
            row.id,
            row.tenant,
            row.owner,
            row.context,
            reason="repeated from the journal",
            actor=pauses.JOURNAL,
            requested_at=row.requested_at,
            covers_until=row.covers_until,
            state="cancelled" if row.cancelled else "pending",
            revision=row.revision,
        )
        return Erasure(request, [Covered.from_json(line) for line in row.covered.splitlines()])

    def put_back(self, lost: Lost, repeated: Sequence[Erasure], actor: str) -> None:
        """Gives the swept database all that it lost, in one transaction, and lifts the journal's pause."""
        database = self._database
        with database.write() as connection:
            database.dialect.lock_holds(connection)
            now = database.now()
            # Someone else may have recovered since `lost` was read.
            present = _local_holds(connection)
            shared.put(database, connection, _FOUND_BEHIND, False)
            if lost.identity:
                shared.put(database, connection, _IDENTITY, lost.identity)
            for hold in (hold for hold in lost.holds if hold.key not in present):
                reason = f"placed again from the journal, where it was hold {hold.id}"
                values = hold._asdict() | {"reason": reason, "actor": actor}
                del values["id"]
                id = connection.scalar(holds.insert().values(values).returning(holds.c.id))
                audit.record(connection, now, "hold", actor, **_scope(hold), reason=f"hold {id}: {reason}")
            for hold in (present[hold.key] for hold in lost.releases if hold.key in present):
                connection.execute(holds.delete().filter_by(id=hold.id))
                reason = f"hold {hold.id}: released again, as the journal says"
                audit.record(connection, now, "release", actor, **_scope(hold), reason=reason)
            for erasure in repeated:
                erasures.put_back(database, connection, *erasure)
            if connection.execute(pause_rows.delete().filter_by(actor=pauses.JOURNAL)).rowcount:
                audit.record(connection, now, "resume", actor)
            counts = f"holds: {len(lost.holds)}, releases: {len(lost.releases)}, erasures: {len(repeated)}"
            audit.record(connection, now, "recover", actor, reason=counts)

    @contextmanager
    def _using(self, *, to_write: bool = False) -> Iterator[Connection]:
        try:
            with self._journal.write() if to_write else self._journal.read() as connection:
                if to_write:
                    self._journal.dialect.make_durable(connection)
                yield connection
        except StoreUnavailable as error:
            raise JournalUnreachable(f"the journal cannot be reached: {error}") from None

    def _compare(self) -> tuple[Lost, _Unwritten]:
        # The journal is read first, so that all it has was committed before the other is read.
        with self._using() as connection:
            exists = sa.inspect(connection).has_table(_identity.name)
            theirs = connection.scalar(select(_identity.c.identity)) if exists else None
            if theirs is None:
                return Lost(), _Unwritten(identity=True)
            rows = connection.execute(select(*_holds.c[Hold._fields], _holds.c.released))
            journalled = {Hold(*row[:-1]): row.released for row in rows}
            marks = tuple(connection.execute(_marks(_erasures)).one())
        ours = shared.get(self._database, _IDENTITY)
        if ours not in (None, theirs):
            raise OutOfStep(
                f"the journal at {self.name} belongs to another database, so nothing is deleted: "
                "give each database a journal of its own in EBBTIDE_JOURNAL_URL"
            )
        lost, unwritten = Lost(identity=None if ours else theirs), _Unwritten()
        self._compare_holds(journalled, lost, unwritten)
        if [marks] != [tuple(row) for row in self._database.records(_marks(erasures.erasures))]:
            self._compare_erasures(lost, unwritten)
        # With no identity, it is not yet known to be this journal's database.
        return lost, unwritten if ours else _Unwritten()

    def _compare_holds(self, journalled: Mapping[Hold, bool], lost: Lost, unwritten: _Unwritten) -> None:
        rows = self._database.records(select(*holds.c[Hold._fields]))
        present = {hold.key: hold for hold in map(Hold._make, rows)}
        unwritten.holds = [hold for hold in present.values() if hold not in journalled]
        lost.releases = [hold for hold, released in journalled.items() if released and hold.key in present]
        absent = [hold for hold, released in journalled.items() if not (released or hold.key in present)]
        unwritten.releases = _released(self._database, absent)
        lost.holds = sorted(set(absent) - set(unwritten.releases))

    def _compare_erasures(self, lost: Lost, unwritten: _Unwritten) -> None:
        with self._using() as connection:
            query = select(*_erasures.c["id", "revision"]).order_by(_erasures.c.requested_at)
            theirs = {row.id: row.revision for row in connection.execute(query)}
        ours = {
            row.id: row.revision
            for row in self._database.records(select(*erasures.erasures.c["id", "revision"]))
        }
        lost.erasures = [id for id, revision in theirs.items() if revision > ours.get(id, -1)]
        unwritten.erasures = [id for id, revision in ours.items() if revision > theirs.get(id, -1)]

    def _introduce(self) -> None:
        """Makes the journal's tables, and tells it which database it belongs to."""
        database = self._database
        with database.write() as connection:
            database.dialect.make_durable(connection)
            identity = shared.lock(database, connection, _IDENTITY, secrets.token_hex(16))
        with self._using(to_write=True) as connection:
            journal = self._journal
            journal.dialect.lock_for_migration(connection, "2s")
            _metadata.create_all(connection)
            connection.execute(
                journal.insert(_identity).values(id=1, identity=identity).on_conflict_do_nothing()
            )

    def _write(self, unwritten: _Unwritten) -> None:
        with self._using(to_write=True) as connection:
            for hold in unwritten.holds:
                new = self._journal.insert(_holds).values(**hold._asdict(), key=hold.key, released=False)
                # A hold that was placed again has a new number.
                connection.execute(new.on_conflict_do_update(index_elements=["key"], set_={"id": hold.id}))
            for hold in unwritten.releases:
                connection.execute(_holds.update().filter_by(key=hold.key).values(released=True))
        for request in filter(None, (erasures.get(self._database, id) for id in unwritten.erasures)):
            covered = erasures.covered_by(self._database, request.id, also_done=True)
            row = {name: value for name, value in vars(request).items() if name in _erasures.c}
            row |= {"mark": erasures.mark_of(request.id, request.revision)}
            row |= {
                "cancelled": request.state == "cancelled",
                "covered": "\n".join(map(Covered.to_json, covered)),
            }
            new, older = self._journal.insert(_erasures).values(row), _erasures.c.revision < request.revision
            with self._using(to_write=True) as connection:
                connection.execute(new.on_conflict_do_update(index_elements=["id"], set_=row, where=older))


def found_behind(database: Database) -> bool:
    """Whether anyone has found it behind its journal since it was last recovered. This needs no journal."""
    return bool(shared.get(database, _FOUND_BEHIND))


def refuse_if_found_behind(database: Database) -> None:
    if found_behind(database):
        raise OutOfStep(
            f"{_BEHIND}, so nothing is deleted: run `ebbtide recover`, with EBBTIDE_JOURNAL_URL set"
        )


def is_journalled(database: Database) -> bool:
    """Whether it has ever been given a journal."""
    return shared.get(database, _IDENTITY) is not None


def is_yet_to_be_made(database: Database, url: str) -> bool:
    """Whether the URL names a SQLite file that is not there, for a database that has never had a journal."""
    parsed = parse_url(url)
    missing = parsed.drivername == "sqlite" and not Path(parsed.database or "").exists()
    return missing and not is_journalled(database)


def _place(url: sa.URL) -> object:
    return url.host, url.port or 5432, url.database, url.query.get("host"), url.query.get("port")


def _marks(table: Table) -> sa.Select[Any, Any]:
    """The same for two sets of erasures that are the same, and cheaper than comparing them."""
    return select(func.count(), func.sum(table.c.mark))


def _local_holds(connection: Connection) -> dict[str, Hold]:
    return {hold.key: hold for hold in map(Hold._make, connection.execute(select(*holds.c[Hold._fields])))}


def _released(database: Database, absent: Collection[Hold]) -> list[Hold]:
    """Those whose release is in the audit. The others have vanished."""
    if not absent:
        return []
    # Release 0.1 dates these rows by its own clock.
    since = min(hold.since for hold in absent) - timedelta(days=1)
    query = select(*audit_rows.c["reason", "tenant", "owner", "context"]).filter_by(action="release")
    rows = database.records(query.where(audit_rows.c.at >= since))
    released = {(row.reason.partition(":")[0], *row[1:]) for row in rows}
    return [hold for hold in absent if (f"hold {hold.id}", *_scope(hold).values()) in released]


def _scope(hold: Hold) -> dict[str, str | None]:
    return {"tenant": hold.tenant, "owner": hold.owner or None, "context": hold.context or None}
