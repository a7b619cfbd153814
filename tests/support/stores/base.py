import json
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from uuid import NAMESPACE_OID, uuid5

import sqlalchemy as sa

from tests.support.data import engine

# In every message, so that a test can look for content where none may be.
SECRET = "words-of-a-customer"


@dataclass(frozen=True)
class Context:
    id: str
    at: datetime
    tenant: str | None = None
    owner: str | None = "u1"
    state: str = "completed"
    messages: int = 2

    @property
    def task(self):
        return str(uuid5(NAMESPACE_OID, repr((self.tenant, self.owner, self.id))))


class Fixture:
    kind: str
    has_tenant = has_owner = has_tasks = has_user_state = has_janitor = False
    on_sqlite = has_blank_ids = True
    # For each table, the columns that tie a row to its context.
    links: dict[str, str]
    # Those that ebbtide asks for and the framework does not make.
    indexes = ()
    options = {}

    def __init__(self, url):
        self.url = url
        self.postgres = url.startswith("postgresql")
        self.engine = engine(url)
        self.tenant = "acme" if self.has_tenant else "default"
        self._added = {}

    def ddl(self):
        raise NotImplementedError

    def rows(self, context):
        """(table, row) for all that the framework stores of a context, parents first."""
        raise NotImplementedError

    def create(self, *, indexed=True):
        self.run(*self.ddl(), *self.indexes * indexed)
        return self

    def section(self, **options):
        lines = (f"{key} = {_toml(value)}\n" for key, value in (self.options | options).items())
        return f"[layouts.{self.kind}]\n{''.join(lines)}"

    def add(self, id, at, **details):
        return self.add_many([Context(id, at, **details)])[0]

    def add_many(self, contexts):
        added, rows = [], []
        for given in contexts:
            assert self.has_tenant or given.tenant in (None, self.tenant), f"{self.kind} records no tenant"
            tenant = self.tenant if given.tenant is None else given.tenant
            added.append(replace(given, tenant=tenant, owner=given.owner if self.has_owner else None))
            for table, row in self.rows(added[-1]):
                rows.append((table, row))
                self._added[table, *(row[column] for column in self.links[table].split())] = added[-1]
        self.insert(*rows)
        return added

    def keys(self):
        with self.engine.connect() as connection:
            found = {
                (table, *row)
                for table, columns in self.links.items()
                for row in connection.execute(sa.select(_table(table, columns.split())))
            }
        return {(each.tenant, each.owner, each.id) for link, each in self._added.items() if link in found}

    def contexts(self):
        return {id for _, _, id in self.keys()}

    def dump(self):
        with self.engine.connect() as connection:
            return {
                table: sorted(map(repr, connection.exec_driver_sql(f"SELECT * FROM {table}")))
                for table in self.links
            }

    def insert(self, *rows):
        grouped = defaultdict(list)
        for table, row in rows:
            grouped[table, *row].append(row)
        with self.engine.begin() as connection:
            for (table, *columns), values in grouped.items():
                connection.execute(sa.insert(_table(table, columns)), values)

    def run(self, *statements):
        with self.engine.begin() as connection:
            if not self.postgres:
                # Otherwise each statement of DDL waits for the disk.
                connection.exec_driver_sql("BEGIN")
            for statement in statements:
                connection.exec_driver_sql(statement.replace("%", "%%") if self.postgres else statement)

    def query(self, statement):
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.execute(sa.text(statement))]

    def pick(self, on_postgres, on_sqlite):
        return on_postgres if self.postgres else on_sqlite


def naive(instant, zone=UTC, precision="microseconds"):
    return instant.astimezone(zone).replace(tzinfo=None).isoformat(" ", precision)


def _table(name, columns):
    return sa.table(name, *map(sa.column, columns))


def _toml(value):
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {_toml(each)}' for key, each in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)
