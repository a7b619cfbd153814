"""The units that a request covers. They are recorded first, so that what begins later is not taken."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from ebbtide_store.db.database import Database, chunks
from ebbtide_store.sweep import stored_keys
from ebbtide_store.sweep.erasure_tables import units
from ebbtide_store.sweep.model import Key

_PAGE = 2000


@dataclass(frozen=True)
class Covered:
    """A unit, by its key. The other fields say what it was like when it was listed."""

    layout: str
    kind: str
    key: Key
    last_write: datetime | None = field(default=None, compare=False)
    # Release 0.2 recorded neither of these. A tenant of None says so, since every unit has one.
    tenant: str | None = field(default=None, compare=False)
    owner: str | None = field(default=None, compare=False)
    # By table, the ids of the rows that will lose the person's name if their account is deleted.
    row_ids: Mapping[str, Sequence[Any]] = field(default_factory=dict, compare=False)

    @property
    def id(self) -> str:
        return digest(self.layout, self.kind, stored_keys.dump(self.key))

    def to_json(self) -> str:
        written = self.last_write and self.last_write.isoformat()
        row_ids = {table: stored_keys.dump(tuple(ids)) for table, ids in self.row_ids.items()}
        whose = [self.tenant, self.owner, row_ids]
        return json.dumps([self.layout, self.kind, stored_keys.dump(self.key), written, *whose])

    @classmethod
    def from_json(cls, text: str) -> "Covered":
        layout, kind, key, written, *whose = json.loads(text)
        tenant, owner, row_ids = whose or (None, None, {})
        last_write = written and datetime.fromisoformat(written)
        row_ids = {table: stored_keys.load(ids) for table, ids in row_ids.items()}
        return cls(layout, kind, stored_keys.load(key), last_write, tenant, owner, row_ids)


# A scope's units. Each call starts again from the first page.
Pages = Callable[[], Iterable[Sequence[Covered]]]


def add(database: Database, connection: Connection, id: str, covered: Iterable[Covered]) -> list[Covered]:
    """Records these units as still to be erased. Returns those that the request did not have yet."""
    new, added = database.insert(units).values(erasure=id, done=False), list[Covered]()
    upsert = new.on_conflict_do_update(
        index_elements=["erasure", "id"], set_={"done": False, "unit": new.excluded.unit}
    )
    for some in chunks(covered):
        by_id = {each.id: each for each in some}
        waiting = select(units.c.id, units.c.unit).filter_by(erasure=id, done=False)
        known = dict(connection.execute(waiting.where(units.c.id.in_(by_id))).all())
        added += (each for its_id, each in by_id.items() if its_id not in known)
        for its_id in known.keys() & by_id.keys():
            by_id[its_id] = _with_earlier_rows(by_id[its_id], Covered.from_json(known[its_id]))
        connection.execute(upsert, [{"id": its_id, "unit": each.to_json()} for its_id, each in by_id.items()])
    return added


def pages(database: Database, id: str, *, also_done: bool = False) -> Iterator[list[Covered]]:
    """The request's units, a bounded number at a time."""
    query = select(units.c.id, units.c.unit).filter_by(erasure=id, **{} if also_done else {"done": False})
    after = ""
    while page := database.records(query.where(units.c.id > after).order_by(units.c.id).limit(_PAGE)):
        yield [Covered.from_json(row.unit) for row in page]
        if len(page) < _PAGE:
            return
        after = page[-1].id


def every(database: Database, id: str, *, also_done: bool = False) -> list[Covered]:
    """All of a request's units at once. Do not use it for a whole tenant, which may not fit in memory."""
    return [each for page in pages(database, id, also_done=also_done) for each in page]


def not_yet_done(database: Database, id: str, among: Sequence[Covered]) -> set[Covered]:
    """Filters `units` to those that the request has yet to erase."""
    query = select(units.c.id).filter_by(erasure=id, done=False)
    ids = (database.records(query.where(units.c.id.in_(some))) for some in chunks(u.id for u in among))
    found = {row.id for rows in ids for row in rows}
    return {each for each in among if each.id in found}


def note_done(database: Database, id: str, covered: Iterable[Covered], *, done: bool = True) -> None:
    """A unit that is done is not taken again: whatever has its key afterwards is new."""
    for some in chunks(each.id for each in covered):
        with database.write() as connection:
            theirs = units.update().where(units.c.erasure == id, units.c.id.in_(some))
            connection.execute(theirs.values(done=done))


def drop_notes(connection: Connection, id: str) -> None:
    connection.execute(
        units.update().where(units.c.erasure == id, units.c.notes.is_not(None)).values(notes=None)
    )


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def _with_earlier_rows(now: Covered, before: Covered) -> Covered:
    """Rows that have lost the person's name since the earlier listing are in no later one."""
    tables = {*now.row_ids, *before.row_ids}
    ids = {t: list({*now.row_ids.get(t, ()), *before.row_ids.get(t, ())}) for t in tables}
    return Covered(now.layout, now.kind, now.key, now.last_write, now.tenant, now.owner, ids)
