"""Drafts what a policy says about people: the table of accounts, and the authors that are programs."""

import sqlalchemy as sa

from ebbtide_store.db.values import as_text
from ebbtide_store.layouts.custom.authors import likely_authors
from ebbtide_store.people import People
from ebbtide_store.schema import naming

from . import hints
from .lines import setting
from .tables import NO_ROWS, Tables

_PROGRAM_ROLES = {"assistant", "system", "tool", "ai", "bot", "agent", "function", "model"}
_MOST_EXCEPTED = 20
_MOST_SEARCHED = 8


def accounts_of(tables: Tables, root: str, owner: str, tenant: str | None) -> People | None:
    """The table of accounts. `owner` and `tenant` are the columns of `root` that have those roles."""
    if not (found := _referred_to(tables, root, owner)):
        return None
    table, key = found
    columns = tables.column_names(table)
    find_by = [column for column in columns if hints.finds_a_person(column)][:_MOST_SEARCHED]
    keys = {"schema": tables.schema, "table": table, "key": key, "find_by": find_by}
    return People.model_validate(keys | {"tenant": tenant if tenant in columns else None})


def _referred_to(tables: Tables, root: str, owner: str) -> tuple[str, str] | None:
    """The table and column that the owner's column refers to, by a foreign key or by its values."""
    for key in (each for each in tables.keys(root) if owner in each.columns):
        parent = tables.parent_of(key)
        return (parent, key.referred[key.columns.index(owner)]) if parent else None
    for table in (
        each for each in tables.names if hints.holds_accounts(each) or naming.refers_to(owner, each)
    ):
        if len(primary_key := tables.primary_key(table)) != 1:
            continue
        # The accounts need no grant, so where they cannot be read their name must do.
        match = tables.match(root, owner, table, primary_key[0]) if tables.is_readable(table) else NO_ROWS
        if match and (match.confirms or (not match.sampled and naming.refers_to(owner, table))):
            return table, primary_key[0]
    return None


def people_section(people: People) -> list[str]:
    notes = {"table": "guess: the accounts", "find_by": "what --person searches"}
    keys = people.model_dump(by_alias=True, exclude_defaults=True)
    return [
        "[people]",
        *(line for key, value in keys.items() for line in setting(key, value, notes.get(key, ""))),
    ]


def author_of(tables: Tables, table: str, owners: tuple[str, str]) -> str | None:
    """The column that a layout takes for the author where the policy names none."""
    found = likely_authors(tables.catalog, tables.clause(table), tables.clause(owners[0]), owners[1])
    return found[0] if len(found) == 1 else None


def programs_among(tables: Tables, table: str, author: str, owners: tuple[str, str]) -> list[str]:
    """The values of an author's column that are no person, such as "assistant".

    A value must own no conversation, and either sound like a program or only ever have a program's role.
    `owners` is the table and column of the conversations' owners.
    """
    rows = tables.clause(table)
    role = next((each for each in rows.c if naming.words(each.name) in ("role", "sender_type")), None)
    query = sa.select(as_text(rows.c[author]), sa.null() if role is None else as_text(role))
    roles: dict[str, set[str]] = {}
    for name, its_role in tables.rows(table, query.where(as_text(rows.c[author]) != "")):
        roles.setdefault(name, set()).add(str(its_role).lower())
    programs = sorted(
        name for name, its in roles.items() if hints.is_a_program(name) or its <= _PROGRAM_ROLES
    )
    owner = as_text(tables.clause(owners[0]).c[owners[1]])
    owning = {
        name for (name,) in tables.rows(owners[0], sa.select(owner).where(owner.in_(programs)).distinct())
    }
    return [name for name in programs if name not in owning and "@" not in name][:_MOST_EXCEPTED]
