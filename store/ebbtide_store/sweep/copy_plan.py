"""What must be known of the real tables to copy a unit's rows to the trash."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlalchemy import TableClause

from ebbtide_store.db.copies import Definition, TableName
from ebbtide_store.db.large_objects import LargeObjects
from ebbtide_store.db.values import Expr


@dataclass(frozen=True)
class SideEffect:
    """The rows of one table that a foreign key deletes, or changes, when the unit in hand is deleted."""

    table: TableClause = field(compare=False)
    where: Expr = field(compare=False)
    # The columns that are set to NULL. With none, the rows are deleted.
    cleared: tuple[str, ...] = ()


@dataclass(frozen=True)
class CopyPlan:
    tables: Mapping[TableName, Definition] = field(default_factory=dict)
    # Parents come before their children.
    side_effects: tuple[SideEffect, ...] = ()
    # The tables whose rows are locked first, so that no new row can come to refer to them.
    referred_to: frozenset[TableName] = frozenset()
    # Why a copy could not be whole or exact, if so.
    obstacle: str | None = None
    # A digest of the expressions that date a unit, keep it and say whose it is.
    dating: str = ""
    # None unless one of the tables can point to a large object.
    large_objects: LargeObjects | None = None

    @property
    def has_triggers(self) -> bool:
        return any(table.has_triggers for table in self.tables.values())

    def of(self, table: TableClause) -> Definition:
        return self.tables[name_of(table)]


def name_of(table: TableClause) -> TableName:
    return table.schema, table.name
