"""The rows inside an entry of the trash, by who wrote them, so that one person's can be taken out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnClause, Connection, select

from ebbtide_store.db.copies import EntryKey, Source
from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import Expr
from ebbtide_store.sweep.deletion_keys import among
from ebbtide_store.sweep.model import BoundUnit, Part
from ebbtide_store.sweep.trash_tables import pieces, trash


@dataclass(frozen=True, eq=False)
class CopiedRow:
    table: str
    # The part and number of its piece, and its place there.
    piece: tuple[int, int]
    place: int
    values: dict[str, Any]

    def texts(self, columns: Sequence[str]) -> tuple[str | None, ...]:
        return tuple(_as_text(self.values.get(name)) for name in columns)


class Contents:
    """The rows of one entry. `contexts` is its layout's unit, which says how the tables hang together."""

    def __init__(self, connection: Connection, contexts: BoundUnit, entry: EntryKey) -> None:
        self._connection, self._contexts, self._entry = connection, contexts, entry
        self._stored: dict[tuple[int, int], Any] = {}
        self._rows = defaultdict[str, list[CopiedRow]](list)
        for piece in connection.execute(
            select(pieces).where(among(pieces, [entry])).order_by(pieces.c.part, pieces.c.number)
        ):
            source = Source.from_json(piece.source)
            self._stored[piece.part, piece.number] = piece.cells
            # Rows that merely referred to the unit are no part of it.
            for place, cells in enumerate(
                [] if source.cleared else contexts.dialect.copies.unpack(piece.cells)
            ):
                values = dict(zip(source.names, cells, strict=True))
                self._rows[source.table].append(
                    CopiedRow(source.table, (piece.part, piece.number), place, values)
                )

    def __iter__(self) -> Iterator[CopiedRow]:
        return (row for rows in self._rows.values() for row in rows)

    def authors(self) -> set[str]:
        return {
            name
            for part in self._contexts.unit.parts
            for row in self._of(part)
            for name in _authors(part, row)
        }

    def written_by(self, is_meant: Callable[[str], bool]) -> set[CopiedRow]:
        """The rows of these authors, with the rows beneath them, and the uploads that only they refer to."""
        found = set[CopiedRow]()
        for part in reversed(self._contexts.unit.parts):
            parents = [*filter(None, [part.parent]), *(part.via.other_parents if part.via else ())]
            above = [(row, row.texts(_names(parent.id))) for parent in parents for row in self._of(parent)]
            going = {id for row, id in above if row in found} - {id for row, id in above if row not in found}
            for row in self._of(part):
                by_them = not part.via_root and any(map(is_meant, _authors(part, row)))
                if by_them or row.texts(_names(part.key)) in going:
                    found.add(row)
        return found

    def can_lose(self, rows: Collection[CopiedRow], people: Collection[str]) -> bool:
        """Whether these rows are all that these people wrote, and the rest can be restored alone."""
        unit, plan, tables = self._contexts.unit, self._contexts.copy_plan, {row.table for row in rows}
        for part in unit.parts:
            for row in self._of(part):
                authors = _authors(part, row)
                is_unclear = row in rows and (
                    len(part.authors) > 1 or any(a.inseparable for a in part.authors)
                )
                lacks_author = any(each.column.name not in row.values for each in part.authors)
                stays_theirs = row not in rows and not authors.isdisjoint(people)
                takes_anothers = row in rows and bool(authors - {*people}) and unit.when_shared != "erase"
                if is_unclear or lacks_author or stays_theirs or takes_anothers:
                    return False
            links = (*part.key, *part.parent.id) if part.parent and part.parent.table.name in tables else ()
            if self._of(part) and not all(isinstance(each, ColumnClause) for each in links):
                return False
        for table in plan.tables.values():
            if table.name in tables and any(column.points_to_object for column in table.columns):
                return False
            for key in table.references:
                lost = {row.texts(key.referred) for row in rows if row.table == key.parent[1]}
                if any(row not in rows and row.texts(key.columns) in lost for row in self._rows[table.name]):
                    return False
        return True

    def take_out(self, rows: Collection[CopiedRow], guests: str) -> None:
        """Rewrites the entry without these rows. `guests` are the other authors who remain."""
        places, mine = defaultdict[tuple[int, int], set[int]](set), among(pieces, [self._entry])
        for row in rows:
            places[row.piece].add(row.place)
        for (its_part, number), gone in places.items():
            cells, count = self._contexts.dialect.copies.without_rows(self._stored[its_part, number], gone)
            change = pieces.update().values(cells=cells, row_count=count) if count else pieces.delete()
            self._connection.execute(change.where(mine).filter_by(part=its_part, number=number))
        counts = Counter[str]()
        for part in {part.table: part for part in self._contexts.unit.parts}.values():
            theirs = [row for row in self._of(part) if row in rows]
            counts.update({name: len(theirs) for name, each in part.counts.items() if isinstance(each, int)})
        fewer = {name: trash.c[name] - count for name, count in counts.items()}
        self._connection.execute(
            trash.update().where(among(trash, [self._entry])).values(guests=guests, **fewer)
        )

    def _of(self, part: Part) -> list[CopiedRow]:
        return self._rows.get(part.table.name, [])


def _authors(part: Part, row: CopiedRow) -> set[str]:
    names = ((author, _as_text(row.values.get(author.column.name))) for author in part.authors)
    return {name for author, name in names if name and name not in author.not_people}


def _names(columns: Sequence[Expr]) -> list[str]:
    return [each.name if isinstance(each, ColumnClause | Derived) else "" for each in columns]


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    return None if cell is None else str(cell)
