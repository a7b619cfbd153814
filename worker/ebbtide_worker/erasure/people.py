"""Finds a person's id from what staff know of them, such as an e-mail address, through `[people]`."""

import re
import unicodedata

import sqlalchemy as sa
from sqlalchemy import Connection, TableClause, func
from sqlalchemy.exc import NoSuchTableError

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import InvalidInput, ReadOnlyStore
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.db.dialects import dialect_of
from ebbtide_store.db.values import Expr, as_text
from ebbtide_store.layouts.options import nearest
from ebbtide_store.people import People
from ebbtide_store.schema.comparing import Comparer
from ebbtide_worker.workspace import Workspace

from .reports import Person

_MOST_FOUND = 50
_MOST_NAMED = 5


def find(database: Database, policy: Policy, text: str, tenant: str | None = None) -> list[Person]:
    """The accounts with this id, or with this text in a column of `find_by`, whatever its letter case."""
    if (people := policy.people) is None:
        raise InvalidInput("the policy has no [people] section to find a person in: add it, or use --owner")
    text, found = text.strip(), list[Person]()
    with database.read(SCAN_SECONDS) as connection:
        table, same = accounts_table(connection, people), Comparer(connection).same
        if grants := grants_to_search(connection, people):
            raise ReadOnlyStore(f"to find a person, this role must read [people]. Run: {' '.join(grants)}")
        has_id = same(table.c[people.key], text)
        query = sa.select(
            has_id.label("has_id"),
            as_text(table.c[people.key]),
            as_text(table.c[people.tenant]) if people.tenant else sa.null(),
            *(as_text(table.c[name]) for name in people.find_by),
        ).where(table.c[people.key].is_not(None))
        query = query.where(sa.or_(has_id, *(_may_be(table.c[name], text) for name in people.find_by)))
        if tenant and people.tenant:
            query = query.where(same(table.c[people.tenant], tenant))
        with connection.execute(query, execution_options={"yield_per": 1000}) as rows:
            for by_id, owner, its_tenant, *values in rows:
                if by_id or any(value and _caseless(value) == _caseless(text) for value in values):
                    details = dict(zip(people.find_by, values, strict=True))
                    found.append(Person(owner=owner, tenant=its_tenant, details=details))
                if len(found) == _MOST_FOUND:
                    break
    return found


def owner_meant(workspace: Workspace, tenant: str, owner: str | None, person: str | None) -> str | None:
    """The owner that a request names, directly or as a `person`."""
    if person is None:
        return owner
    if owner is not None:
        raise InvalidInput("give the owner or the person, and not both")
    return _owner_of(workspace.database, workspace.last_valid_policy(), person, tenant)


def _owner_of(database: Database, policy: Policy, text: str, tenant: str) -> str:
    """The id of the one account that `find` gives. None or several is an error, as a guess could be wrong."""
    owners = sorted({person.owner for person in find(database, policy, text, tenant)})
    assert policy.people
    if not owners:
        columns = " or ".join([*policy.people.find_by, policy.people.key])
        where = f" in tenant {tenant}" if policy.people.tenant else ""
        raise InvalidInput(
            f"nobody in {policy.people.table}{where} has the {columns} {text!r:.100}: check the spelling, or "
            "use --owner if the account has been deleted"
        )
    if len(owners) > 1:
        some = ", ".join(map(repr, owners[:_MOST_NAMED]))
        raise InvalidInput(f"{len(owners)} people match {text!r:.100} ({some}): name one with --owner")
    return owners[0]


def grants_to_search(connection: Connection, people: People) -> tuple[str, ...]:
    """The grants that `find` lacks. An erasure by id needs none."""
    wanted = {(people.schema_name, people.table): ("SELECT",)}
    return tuple(dialect_of(connection).copies.grants_needed(connection, wanted))


def accounts_table(connection: Connection, people: People) -> TableClause:
    """The table as it is now. It is refused unless it has the columns that the section names."""
    try:
        columns = sa.inspect(connection).get_columns(people.table, people.schema_name)
    except (NoSuchTableError, sa.exc.OperationalError):
        raise InvalidInput(
            f"[people]: there is no table {people.table!r}: check `table` and `schema`"
        ) from None
    table = sa.table(
        people.table, *(sa.column(c["name"], c["type"]) for c in columns), schema=people.schema_name
    )
    for name in filter(None, [people.key, people.tenant, *people.find_by]):
        if name not in table.c:
            hint = nearest(name, table.c.keys())
            raise InvalidInput(f"[people]: {people.table!r} has no column {name!r}: {hint}")
    return table


def _may_be(column: Expr, text: str) -> Expr:
    """Narrows the search. A database may know the case of ASCII letters only, so `_caseless` decides."""
    lowered = func.lower(func.trim(as_text(column)), type_=sa.Text)
    if text.isascii():
        return lowered == text.lower()
    ascii_runs = re.split(r"[^\x00-\x7f]+", unicodedata.normalize("NFC", text))
    return sa.and_(sa.true(), *(lowered.contains(run.lower(), autoescape=True) for run in ascii_runs if run))


def _caseless(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().lower())
