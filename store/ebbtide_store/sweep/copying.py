"""The statements that copy a unit to the trash, inside the transaction that deletes it."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa
from sqlalchemy import BigInteger, Executable, FromClause, Insert, TableClause, Text, func, select

from ebbtide_store.db.copies import Source
from ebbtide_store.db.keys import column_of
from ebbtide_store.db.values import Expr
from ebbtide_store.errors import LayoutMismatch
from ebbtide_store.times import UtcDateTime

from . import shared_rows, threads
from .copy_plan import name_of
from .model import BoundUnit, Part, rows_in, variable
from .outcomes import COUNTS
from .trash_tables import pieces, trash
from .verdict import Totals, number, subject_of

# A piece ends with the row that takes it past this size, so no unit is too large to store or to read.
PIECE_BYTES = 1_000_000

ENTRY_KEY = {name: variable(name, BigInteger()) for name in ("batch", "position")}
# The value for the entry's column of that name.
DANGLING_KEYS = variable("dangling_keys", Text())

# A statement, with the name of its step.
Named = tuple[str, Executable]


def prepare(bound_unit: BoundUnit) -> Iterator[Named]:
    """What comes before the deletes. It copies the rows that foreign keys are about to delete or change."""
    plan, dialect = bound_unit.copy_plan, bound_unit.dialect
    if plan.obstacle:
        raise LayoutMismatch(plan.obstacle)
    for statement in dialect.copies.fix_formats():
        yield "Fix how values are written as text, so that the copy is exact", statement
    for part in reversed(bound_unit.unit.parts):
        if name_of(part.table) in plan.referred_to and part not in bound_unit.unit.locks:
            for statement in dialect.lock_rows(rows_in(part, bound_unit.key), part.table):
                yield f"Keep new rows from referring to its rows in {part.table.name}", statement
    for part in (each for each in bound_unit.unit.parts if each.is_shareable):
        copier = Copier.of(bound_unit, [part])
        rows = shared_rows.rows_to_copy(bound_unit, part).add_columns(copier.cells).subquery()
        yield f"Copy the rows of {part.table.name} that it refers to, shared or not", copier.copy(rows)
    for place, effect in enumerate(plan.side_effects, len(bound_unit.unit.parts)):
        name = effect.table.name
        for statement in dialect.lock_rows(
            select().select_from(effect.table).where(effect.where), effect.table
        ):
            yield f"Lock the rows of {name} that a foreign key reaches", statement
        copier = Copier(bound_unit, place, effect.table, cleared=effect.cleared)
        yield f"Copy the rows of {name} that a foreign key reaches", copier.copy_where(effect.where)


def columns_changed(bound_unit: BoundUnit) -> Expr:
    """Whether a column has been added, which the copy would lack. The deletes' locks keep it true."""
    tables = bound_unit.copy_plan.tables.values()
    return bound_unit.dialect.copies.column_count(tables) != number(
        sum(len(table.columns) for table in tables)
    )


def copy_for_resuming(bound_unit: BoundUnit) -> Iterator[Named]:
    """In place of a whole copy: the rows of a thread that a run needs if it has loaded the thread."""
    for statement in bound_unit.dialect.copies.fix_formats():
        yield "Fix how values are written as text, so that the copy is exact", statement
    for part in threads.parts_of_thread(bound_unit.unit):
        assert part.needed_to_resume is not None
        copy = Copier.of(bound_unit, [part]).copy_where(part.needed_to_resume)
        yield f"Copy the rows of {part.table.name} that a resumed run would need", copy


def write_entry(deleted: Totals, *, resume_only: bool = False) -> Insert:
    """The entry by which the copy is found, held and destroyed."""
    bound_unit, copies = deleted.bound_unit, deleted.bound_unit.dialect.copies
    row: dict[str, Expr] = {
        **ENTRY_KEY,
        **subject_of(deleted).to_store(),
        **{name: variable(name, Text()) for name in ("action", "run", "tenant", "layout")},
        **{name: variable(name, Text()) for name in ("owner", "context", "task")},
        "at": variable("at", UtcDateTime()),
        "until": variable("restorable_until", UtcDateTime()),
        "last_write": deleted["newest"],
        "dating": sa.literal(bound_unit.copy_plan.dating, Text),
        "dangling_keys": DANGLING_KEYS,
        "kind": sa.literal(bound_unit.unit.kind, Text),
        "key": copies.pack_one(copies.cells(bound_unit.key)),
        "has_owner": sa.true() if bound_unit.unit.records("owner") else sa.false(),
        **{name: deleted.count(name) for name in COUNTS},
    }
    if threads.checkpoints_of(bound_unit.unit):
        row |= {"thread": threads.THREAD, "newest_checkpoint": threads.NEWEST_CHECKPOINT}
    if resume_only:
        if_it_had_a_thread = select(*row.values(), sa.true()).where(threads.THREAD.is_not(None))
        return trash.insert().from_select([*row, "resume_only"], if_it_had_a_thread)
    return trash.insert().inline().values(row)


class Copier:
    """Copies the rows of one table. A restore puts the parts back in the order of their numbers."""

    def __init__(
        self,
        bound_unit: BoundUnit,
        part: int,
        table: TableClause,
        *,
        single: bool = False,
        reset: Sequence[str] = (),
        cleared: Sequence[str] = (),
        redacted: Sequence[tuple[str, str | None]] = (),
    ) -> None:
        self._copies, self._part, self._table, self._single = bound_unit.dialect.copies, part, table, single
        self._definition = definition = bound_unit.copy_plan.of(table)
        # A row that only referred to the unit is someone else's, so nothing more than the link is kept.
        wanted = [
            c for c in definition.columns if not cleared or c.name in (*definition.primary_key, *cleared)
        ]
        columns = tuple((column.name, column.type) for column in wanted)
        self._source = Source(
            definition.schema, definition.name, columns, tuple(reset), tuple(cleared), tuple(redacted)
        )
        self.cells = self._copies.cells([self._column(name) for name, _ in columns]).label("ebbtide_cells")

    @classmethod
    def of(cls, bound_unit: BoundUnit, parts: Sequence[Part]) -> "Copier":
        """The copier for these parts' table. Parents are deleted last, so they are numbered first."""
        first, every = parts[0], bound_unit.unit.parts
        single = first.single and len(parts) == 1
        return cls(
            bound_unit,
            len(every) - 1 - every.index(first),
            first.table,
            single=single,
            reset=() if first.blanks else list(first.reset or ()),
            redacted=[(name, blank.text) for name, blank in first.blanks.items()],
        )

    def copy_where(self, condition: Expr) -> Insert:
        """Copies rows that are still in the table."""
        order = [self._column(name) for name in filter(None, [self._definition.insertion_order])]
        return self.copy(
            select(self.cells).select_from(self._table).where(condition).order_by(*order).subquery()
        )

    def copy(self, rows: FromClause) -> Insert:
        """Copies these rows, which have the column `self.cells`. Rows with a `via_row` are packed by it."""
        copies, cells = self._copies, rows.c[self.cells.name]
        row: dict[str, Expr] = {
            **ENTRY_KEY,
            "part": number(self._part),
            "source": variable(f"source_{self._part}", Text(), self._source.to_json()),
        }
        if self._single:
            row |= {"number": number(0), "row_count": number(1), "cells": copies.pack_one(cells)}
            return pieces.insert().from_select(list(row), select(*row.values()))
        so_far = func.sum(copies.size(cells)).over(rows=(None, 0))
        via_row = [rows.c.via_row] if "via_row" in rows.c else []
        numbered = select(cells, (so_far // number(PIECE_BYTES)).label("piece"), *via_row).subquery()
        packed, groups = copies.pack(numbered.c[cells.name]), list(numbered.c)[1:]
        row |= {"number": numbered.c.piece, "row_count": func.count(), "cells": packed}
        if via_row:
            row |= {"number": func.row_number().over(order_by=groups), "via_row": numbered.c.via_row}
        return pieces.insert().from_select(list(row), select(*row.values()).group_by(*groups))

    def _column(self, name: str) -> Expr:
        return column_of(self._table, name)
