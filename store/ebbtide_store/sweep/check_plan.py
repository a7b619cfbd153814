"""What a unit's transaction must know of the real schema to check itself, and why that can fail."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sqlalchemy import TableClause

from ebbtide_store.db.changes import SchemaCheck
from ebbtide_store.db.copies import TableName
from ebbtide_store.db.fulltext import Mirror
from ebbtide_store.db.values import Expr

# The transaction's refusal when a trigger, rule or foreign key has changed since the layout was bound.
SCHEMA_CHANGED = "schema_changed"
# Each other refusal of the check is one of these, a space, and the table that it is about.
Breach = Literal["cancelled", "added_rows", "deleted_others", "rewrote_others", "changed_table"]


class ClearedLinks(NamedTuple):
    """The rows of one table that stay, and whose link to the unit in hand a foreign key sets to NULL."""

    root: TableName
    table: TableClause
    where: Expr


class OwnUpdates(NamedTuple):
    """Statements in triggers that update a deleted row's own parent, and so no other unit's row."""

    parent: TableName
    child: TableName
    # How many run for each deleted row of the child, at most.
    statements: int


class Failure(NamedTuple):
    message: str
    # Whether it is about rows of other contexts, which may themselves be about to go.
    about_others: bool


@dataclass(frozen=True)
class Counting:
    """Set where a trigger or a rule fires, so that only the database's own counts tell what was changed."""

    home: str | None
    # The real table behind each of the unit's.
    roots: Mapping[TableName, TableName]
    # The statements that start the counting, and the tables that it may concern.
    start: tuple[str, ...]
    watched: frozenset[TableName]
    may_change: frozenset[TableName]
    # The tables of the policy's layouts. Even where `may_change` names one, none of its rows may be deleted.
    swept: frozenset[TableName]
    # The triggers and keys that are forecast to change each table, and all the triggers that fire.
    causes: Mapping[TableName, tuple[str, ...]]
    triggers: Mapping[TableName, tuple[str, ...]]
    cleared: tuple[ClearedLinks, ...] = field(compare=False)
    own_updates: tuple[OwnUpdates, ...] = ()

    def failure(self, refusal: str) -> Failure | None:
        """Explains a refusal of the check. None if it is another step's."""
        breach, _, name = refusal.partition(" ")
        table = next((each for each in self.watched | self.swept if dotted(each) == name), None)
        label = label_of(table, self.home) if table else name.removeprefix(f"{self.home}.")
        suspects = [trigger for triggers in self.triggers.values() for trigger in triggers]
        known = (self.triggers if breach == "cancelled" else self.causes).get(table or (None, name))
        culprit = " or ".join(known or suspects) or "a foreign key"
        spare = "Change it so that it spares them, for example by skipping ebbtide's role"
        if breach == "changed_table" and table not in self.swept:
            allow = f"To allow that, add {json.dumps(label, ensure_ascii=False)} to the layout's `may_change`"
            return Failure(f"{culprit} changed {label}, which the policy does not allow. {allow}", False)
        what = {
            "cancelled": f"cancelled its deletion from {label}. Let it allow ebbtide's role to delete",
            "added_rows": f"added rows to {label} that cannot go with it. Let it skip ebbtide's role",
            "deleted_others": f"deleted rows of {label} that are not its own. {spare}",
            "rewrote_others": f"wrote rows of {label} that are not its own. {spare}",
            "changed_table": f"changed rows of {label} that are not its own. {spare}",
        }.get(breach)
        return Failure(f"{culprit} {what}", "not its own" in what) if what else None


@dataclass(frozen=True)
class CheckPlan:
    # None only for a unit that has not been set against the real schema, and cannot be deleted.
    schema: SchemaCheck | None = None
    counting: Counting | None = None
    # The full-text indexes in which a deleted row's words stay until they are purged.
    mirrors: tuple[Mirror, ...] = ()


def dotted(table: TableName) -> str:
    return ".".join(filter(None, table))


def label_of(table: TableName, home: str | None) -> str:
    """A table as a policy names it, given the schema that its layout is in."""
    return table[1] if table[0] == home else dotted(table)
