"""Drafts what a policy says about people: the table of accounts, and the authors that are programs."""

from typing import NamedTuple

import sqlalchemy as sa

from ebbtide_store.db.values import as_text
from ebbtide_store.schema import naming

from . import hints
from .lines import setting
from .tables import Tables

_PROGRAM_ROLES = {"assistant", "system", "tool", "ai", "bot", "agent", "function", "model"}
_MOST_EXCEPTED = 20


class Accounts(NamedTuple):
    table: str
    key: str


def accounts_of(tables: Tables, root: str, owner: str) -> Accounts | None:
    """The table that the owner's column refers to, by a foreign key or by its values."""
    for key in (each for each in tables.keys(root) if owner in each.columns):
        parent = tables.parent_of(key)
        return Accounts(parent, key.referred[key.columns.index(owner)]) if parent else None
    for table in (each for each in tables.names if hints.holds_accounts(each) or naming.refers_to(owner, each)):
        if len(primary_key := tables.primary_key(table)) == 1:
            match = tables.match(root, owner, table, primary_key[0])
            if match and (match.confirms or (not match.sampled and naming.refers_to(owner, table))):
                return Accounts(table, primary_key[0])
    return None


def people_section(tables: Tables, accounts: Accounts, tenant: str | None) -> list[str]:
    """`tenant` is the conversations' column of that role."""
    columns = tables.column_names(accounts.table)
    lines = ["[people]", *(setting("schema", tables.schema) if tables.schema else ())]
    lines += [*setting("table", accounts.table, "guess: the accounts"), *setting("key", accounts.key)]
    lines += setting("tenant", tenant) if tenant in columns else ()
    if find_by := list(filter(hints.finds_a_person, columns)):
        lines += setting("find_by", find_by[:8], "what --person searches")
    return lines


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
    programs = sorted(name for name, its in roles.items() if hints.is_a_program(name) or its <= _PROGRAM_ROLES)
    owner = as_text(tables.clause(owners[0]).c[owners[1]])
    owning = {name for (name,) in tables.rows(owners[0], sa.select(owner).where(owner.in_(programs)).distinct())}
    return [name for name in programs if name not in owning and "@" not in name][:_MOST_EXCEPTED]
