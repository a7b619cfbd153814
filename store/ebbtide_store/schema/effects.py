"""Forecasts where a change to some tables leads, through foreign keys, triggers and rules.

The forecast decides whether a transaction must check itself, and names the culprit when it fails. It is
never the check: that counts what the database really did.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.keys import ForeignKey
from ebbtide_store.db.triggers import EVENTS, Event, Trigger

Change = tuple[TableName, Event]


@dataclass
class Effects:
    # Every change, with those that it started from.
    changes: set[Change] = field(default_factory=set)
    triggers: list[Trigger] = field(default_factory=list)
    # The changes that triggers make with the privileges of whoever set them off.
    made_as_caller: set[Change] = field(default_factory=set)
    # The triggers and keys that change each table. A key that only sets a link to NULL is left out.
    causes: dict[TableName, list[Trigger | ForeignKey]] = field(default_factory=lambda: defaultdict(list))

    @property
    def tables(self) -> set[TableName]:
        return {table for table, _ in self.changes}

    @property
    def losing_rows(self) -> set[TableName]:
        return {table for table, event in self.changes if event == "DELETE"}

    def blame(self, table: TableName) -> tuple[str, ...]:
        """What changes the table, in words."""
        causes = self.causes.get(table, ())
        return tuple(dict.fromkeys(c.title if isinstance(c, ForeignKey) else str(c) for c in causes))


class Forecaster:
    """Reads the catalog as far as a change leads and no further, so unrelated tables cost nothing."""

    def __init__(
        self,
        connection: Connection,
        dialect: Dialect,
        referring_to: Callable[[TableName], Sequence[ForeignKey]],
    ) -> None:
        self._connection, self._dialect, self._referring_to = connection, dialect, referring_to
        self._triggers: dict[TableName, list[Trigger]] = {}
        self._writes: dict[Trigger, list[Change]] = {}

    def follow(self, changes: Iterable[Change], *, widely: bool = False) -> Effects:
        """Follows keys and triggers to everything that the given changes can set off.

        With `widely`, a trigger that writes to a table is taken to change it in every way. That covers an
        upsert, and a REPLACE that a table's own constraint asks for.
        """
        effects, new = Effects(), set(changes)
        while new:
            effects.changes |= new
            self._read_triggers({table for table, _ in new})
            found: set[Change] = set()
            for table, event in sorted(new):
                for trigger in (each for each in self._triggers[table] if event in each.events):
                    effects.triggers += [trigger] * (trigger not in effects.triggers)
                    for written, how in self._written_by(trigger):
                        effects.causes[written].append(trigger)
                        if trigger.runs_as_caller:
                            effects.made_as_caller.add((written, how))
                        found |= {(written, each) for each in (EVENTS if widely else [how])}
                for key, how in self._keys_set_off(table, event, widely):
                    effects.causes[key.child_root] += [key] * (
                        key.on_delete != "SET NULL" or event != "DELETE"
                    )
                    found.add((key.child_root, how))
            new = found - effects.changes
        return effects

    def _keys_set_off(
        self, table: TableName, event: Event, widely: bool
    ) -> Iterator[tuple[ForeignKey, Event]]:
        # An update seldom moves a key, so ON UPDATE is followed only to be safe.
        if event == "INSERT" or (event == "UPDATE" and not widely):
            return
        for key in self._referring_to(table):
            action = key.on_delete if event == "DELETE" else key.on_update
            if action not in ("RESTRICT", "NO ACTION"):
                yield key, event if action == "CASCADE" else "UPDATE"

    def _read_triggers(self, tables: set[TableName]) -> None:
        if unread := tables - self._triggers.keys():
            found = self._dialect.introspection.triggers_on(self._connection, unread)
            self._triggers |= {table: [each for each in found if each.table == table] for table in unread}

    def _written_by(self, trigger: Trigger) -> list[Change]:
        if trigger not in self._writes:
            # A bare name is looked for beside the trigger's table first, and then on the search path.
            wanted = [
                (
                    [write.table] if write.table[0] else [(trigger.table[0], write.table[1]), write.table],
                    write,
                )
                for write in trigger.writes()
            ]
            names = {name for names, _ in wanted for name in names}
            roots = self._dialect.keys.roots(self._connection, names) if names else {}
            self._writes[trigger] = [
                (root, write.event)
                for names, write in wanted
                if (root := next((roots[name] for name in names if name in roots), None))
            ]
        return self._writes[trigger]
