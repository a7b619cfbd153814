"""Notices a custom layout that dates conversations only by their creation, and does not say `age_from`.

Such a conversation would be deleted one window after it began, however recently someone wrote in it.
`open_questions` keeps them all.
"""

from sqlalchemy import TableClause, inspect

from ebbtide_store.findings import Finding
from ebbtide_store.schema import naming
from ebbtide_store.schema.catalog import Catalog
from ebbtide_store.toml_text import toml_key

from .keys import Times
from .section import CustomSection

DATED_BY_CREATION = "dated_by_creation"


def check(section: CustomSection, catalog: Catalog, root: TableClause) -> None:
    own = _present(root, section.time)
    created = next(filter(naming.is_creation_time, own), None)
    if section.age_from or not created or any(map(_follows_writes, own)):
        return
    if _each_write_adds_a_row(section, catalog, root):
        return
    for child in (each for each in section.children if each.time and catalog.has_table(each.table)):
        # A message's creation is a write to its conversation. That of a vote, say, does not show the rest.
        if child.counts != "nothing" or naming.holds_messages(child.table):
            return
    catalog.findings.append(
        Finding(
            level="problem",
            check="time",
            code=DATED_BY_CREATION,
            layout=catalog.layout,
            message=(
                f"{root.name}.{created} says when a conversation began, so one that is in use would be "
                "deleted. All are kept. Add a column that every write moves to `time`, or give the "
                "messages' table a `time`. If conversations are meant to expire by their age, write:"
            ),
            policy_lines=(f"[layouts.{toml_key(catalog.layout)}]", 'age_from = "creation"'),
        )
    )


def _present(table: TableClause, times: Times) -> list[str]:
    return [each.column for each in times if each.column in table.c]


def _follows_writes(column: str) -> bool:
    return not (naming.is_creation_time(column) or naming.is_time_of_one_event(column))


def _each_write_adds_a_row(section: CustomSection, catalog: Catalog, root: TableClause) -> bool:
    """Whether the root has a row for each message, and not one for each conversation."""
    if section.counts == "messages" or naming.holds_messages(root.name):
        return True
    identity = {*section.key, section.tenant, section.owner}
    return not any(identity.issuperset(columns) for columns in _unique_keys(catalog, root))


def _unique_keys(catalog: Catalog, table: TableClause) -> list[list[str | None]]:
    indexes = inspect(catalog.connection).get_indexes(table.name, table.schema, include_auto_indexes=True)
    keys: list[list[str | None]] = [[*catalog.primary_key(table)]]
    return [key for key in (*keys, *(each["column_names"] for each in indexes if each["unique"])) if key]
