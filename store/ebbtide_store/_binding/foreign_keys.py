"""Foreign keys that make a deletion reach further than the layout says, or stop it."""

import json
from dataclasses import dataclass

import sqlalchemy as sa

from .._deleting.model import Part, Unit
from .catalog import Catalog

# Each gives the keys that refer to the named tables: the name of the referring table if it is one of
# them, the name to show for it, the table referred to, the referring columns, and the action on delete.
_ON_POSTGRES = sa.text("""
    SELECT child, CAST(CAST(conrelid AS regclass) AS text), parent,
           (SELECT CAST(json_agg(attname) AS text) FROM pg_attribute
            WHERE attrelid = conrelid AND attnum = ANY (conkey)),
           CASE WHEN confdeltype = 'c' THEN 'CASCADE' WHEN confdeltype IN ('n', 'd') THEN 'SET' END
    FROM pg_constraint
    JOIN json_array_elements_text(CAST(:names AS json)) AS parent ON confrelid = CAST(parent AS regclass)
    LEFT JOIN json_array_elements_text(CAST(:names AS json)) AS child ON conrelid = CAST(child AS regclass)
    WHERE contype = 'f' AND conparentid = 0
    ORDER BY 2, 3, 4
""")
_ON_SQLITE = sa.text("""
    SELECT child.value, tables.name, parent.value, json_group_array(keys."from"),
           CASE WHEN keys.on_delete = 'CASCADE' THEN 'CASCADE' WHEN keys.on_delete LIKE 'SET%' THEN 'SET' END
    FROM sqlite_master AS tables
    JOIN pragma_foreign_key_list(tables.name) AS keys
    JOIN json_each(:names) AS parent ON parent.value = keys."table" COLLATE NOCASE
    LEFT JOIN json_each(:names) AS child ON child.value = tables.name COLLATE NOCASE
    WHERE tables.type = 'table'
    GROUP BY tables.name, keys.id
""")


@dataclass(frozen=True)
class ForeignKey:
    child: str
    columns: tuple[str, ...]
    parent: str
    # "CASCADE", "SET" (NULL or DEFAULT), or None for one that blocks.
    action: str | None
    # Whether the layout deletes from the referring table too.
    inside: bool

    def __str__(self) -> str:
        effect = {
            "CASCADE": "also deletes the rows that refer to it, however recent, and does not count them",
            "SET": "also changes the rows that refer to it",
            None: "fails while a row refers to it",
        }[self.action]
        link = f"{self.child} ({', '.join(self.columns)}) has a foreign key to {self.parent}"
        return f"{link}: deleting a row there {effect}"


def unforeseen(catalog: Catalog, units: list[Unit]) -> tuple[ForeignKey, ...]:
    """Refuses a key by which one conversation would take another with it, and returns the others."""
    parts: dict[str, list[Part]] = {}
    for part in (part for unit in units for part in unit.parts if part.reset is None):
        parts.setdefault(catalog.looked_up_as(part.table), []).append(part)
    query = _ON_POSTGRES if catalog.dialect.name == "postgresql" else _ON_SQLITE
    rows = catalog.connection.execute(query, {"names": json.dumps(list(parts))}).all()
    # The tables in the order that they are deleted from.
    order, found = list(parts), []
    for ours, child, parent, columns, action in rows:
        key = ForeignKey(child, tuple(json.loads(columns)), parent, action, inside=ours is not None)
        if ours is None:
            found.append(key)
        elif any(part.anchor for part in parts[ours]) and not any(
            _is_its_key(key, part) for part in parts[ours]
        ):
            if action == "CASCADE":
                catalog.refuse(f"{key}. That could be a live conversation: make the key ON DELETE SET NULL.")
            found.append(key)
        elif order.index(ours) > order.index(parent) and action != "SET":
            catalog.refuse(f"{key}. In `children`, list {child} after {parent}.")
        elif ours == parent and action == "CASCADE":
            # A tree of messages is sound, unless it can branch into another conversation.
            found.append(key)
    return tuple(found)


def _is_its_key(key: ForeignKey, part: Part) -> bool:
    return set(key.columns) <= {column.key for column in part.key}
