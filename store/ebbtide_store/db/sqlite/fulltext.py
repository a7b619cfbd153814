"""SQLite's FTS indexes. A deletion only adds a marker to one, and the words stay until it is merged."""

import re
from collections.abc import Collection, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection, func

from ebbtide_store.db.copies import TableName, quoted
from ebbtide_store.db.fulltext import FullText, Mirror
from ebbtide_store.db.triggers import IDENTIFIER, Trigger, Write, unquoted

from .introspection import virtual_tables

_MODULE = re.compile(r"\bUSING\s+[\"'`]?fts([345])\b", re.IGNORECASE)
_CONTENT = re.compile(rf"[(,]\s*content\s*=\s*({IDENTIFIER})", re.IGNORECASE)
_FIRST_COLUMN = re.compile(rf"\s*\(\s*({IDENTIFIER})")
# How many pages one step of a merge writes. The application's writers wait for no more than one step.
_PAGES = 500


class SqliteFullText(FullText):
    def mirrors(
        self, connection: Connection, tables: Collection[TableName], triggers: Sequence[Trigger]
    ) -> list[Mirror]:
        names, found = {name.lower() for _, name in tables}, []
        writes = [write for trigger in triggers if "DELETE" in trigger.events for write in trigger.writes()]
        for name, definition in sorted(virtual_tables(connection).items()):
            if not (module := _MODULE.search(definition)):
                continue
            own = [write for write in writes if write.table[1].lower() == name.lower()]
            # An index to which a deletion adds text is an archive, and no mirror.
            follows = bool(own) and all(map(_only_removes, own))
            content = _CONTENT.search(definition)
            if follows or (not own and content and unquoted(content[1]).lower() in names):
                found.append(Mirror((None, name), follows, incremental=module[1] == "5"))
        return found

    def purge(self, connection: Connection, mirror: Mirror, *, first: bool) -> bool:
        index = quoted(mirror.table[1])
        if not (mirror.follows_deletes and mirror.incremental):
            command = "optimize" if mirror.follows_deletes else "rebuild"
            connection.exec_driver_sql(f"INSERT INTO {index} ({index}) VALUES ('{command}')")
            return False
        before = _total_changes(connection)
        # A negative number starts a merge of the whole index, and a positive one goes on with it.
        pages = -_PAGES if first else _PAGES
        connection.exec_driver_sql(f"INSERT INTO {index} ({index}, rank) VALUES ('merge', {pages})")
        # The command itself counts as one change.
        return _total_changes(connection) - before > 1


def _only_removes(write: Write) -> bool:
    """An insert into the column that has the index's own name is a command, such as 'delete'."""
    column = _FIRST_COLUMN.match(write.rest)
    is_command = column is not None and unquoted(column[1]).lower() == write.table[1].lower()
    return write.event == "DELETE" or (write.event == "INSERT" and is_command)


def _total_changes(connection: Connection) -> int:
    return int(connection.execute(sa.select(func.total_changes())).scalar_one())
