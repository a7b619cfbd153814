"""Whatever foreign keys a schema has, a sweep leaves every other context as it was."""

import random
from collections import Counter
from contextlib import closing, suppress

import sqlalchemy as sa

from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store import LayoutMismatch
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Binder
from ebbtide_store.sweep.driver import Run, Target, sweep
from tests.layouts.support import NOW, OLD, RECENT, WINDOW, only

SCHEMAS = 20
ACTIONS = ["CASCADE"] * 4 + ["SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"]
# For each table of the layout under test, the table that it hangs from.
LAYOUT = {"chats": None, "jobs": "chats", "messages": "chats", "files": "messages"}
TABLES = [*LAYOUT, "notes", "outside1", "outside2"]
# A key's type, and types that another column may have while it still refers to that key.
TYPES = {
    "postgresql": {
        "text": ["text", "varchar(9)"],
        "bigint": ["bigint", "integer"],
        "char(9)": ["char(9)", "text"],
    },
    "sqlite": {"text": ["text", "", "text COLLATE NOCASE", "integer"], "integer": ["integer", "text", ""]},
}
POLICY = """
[layouts.chats{n}]
kind = "custom"
table = "chats{n}"
key = "id"
time = "at"
children = [
  {{ table = "jobs{n}", key = "link" }},
  {{ table = "messages{n}", key = "link", time = "at" }},
  {{ table = "files{n}", key = "link", parent = "messages{n}" }},
]
[layouts.notes{n}]
kind = "custom"
table = "notes{n}"
key = "id"
time = "at"
"""


class Schema:
    """Each row's `mark` says which context it was made for. The sweep never reads that."""

    def __init__(self, store, n):
        self.store, self.n, self.random = store, n, random.Random(n)
        choose, types = self.random.choice, TYPES[store.engine.name]
        self.key_types = {table: choose(list(types)) for table in TABLES}
        # (table, columns, target, action), with the layout's own links first.
        self.keys = [
            (table, ["link"], above, choose([None, "CASCADE", "NO ACTION"]))
            for table, above in LAYOUT.items()
            if above
        ]
        for k in range(self.random.randint(1, 5)):
            columns = choose([[f"ref{k}"], [f"ref{k}", f"salt{k}"]])
            self.keys.append((choose(TABLES), columns, choose(TABLES), choose(ACTIONS)))
        self.types = {(t, c[0]): choose(types[self.key_types[target]]) for t, c, target, _ in self.keys}

    def create(self):
        later = []
        for table in TABLES:
            lines = [f"id {self.key_types[table]} PRIMARY KEY", "salt integer", "mark text", "at timestamptz"]
            constraints = []
            for _, columns, target, action in (key for key in self.keys if key[0] == table):
                lines += [
                    f"{columns[0]} {self.types[table, columns[0]]}",
                    *(f"{c} integer" for c in columns[1:]),
                ]
                referred = ", ".join(["id", "salt"][: len(columns)])
                key = f"FOREIGN KEY ({', '.join(columns)}) REFERENCES {target}{self.n} ({referred})"
                constraints += [f"{key} ON DELETE {action}"] * bool(action)
            lines += ["UNIQUE (id, salt)", *self.store.pick([], constraints)]
            later += self.store.pick([f"ALTER TABLE {table}{self.n} ADD {each}" for each in constraints], [])
            yield f"CREATE TABLE {table}{self.n} ({', '.join(lines)})"
        yield from later

    def fill(self):
        """Eight contexts, of which the last three are in use, with one row in each table."""
        for table in TABLES:
            for id in range(1, 9):
                mark = {"notes": "note", "outside1": "", "outside2": ""}.get(table, str(id))
                at = RECENT if id > 5 or table == "notes" else OLD
                yield f"INSERT INTO {table}{self.n} (id, salt, mark, at) VALUES ('{id}', 0, '{mark}', '{at}')"
        if self.key_types["chats"] == "text":
            # A column of numbers takes this for the id of a context that is in use.
            yield f"INSERT INTO chats{self.n} (id, salt, mark, at) VALUES ('06', 0, '06', '{OLD}')"
        for table, columns, _, _ in self.keys:
            for id in range(1, 9):
                target = id if columns == ["link"] else self.random.choice([None, None, id, *range(1, 9, 3)])
                if target:
                    values = ", ".join([f"{columns[0]} = '{target}'", *(f"{c} = 0" for c in columns[1:])])
                    yield f"UPDATE {table}{self.n} SET {values} WHERE id = '{id}'"

    def rows(self, held):
        """By mark. A link that the schema says to clear may be cleared, unless its row is held."""
        found = {}
        with self.store.engine.connect() as connection:
            for table in [*LAYOUT, "notes"]:
                may_clear = {
                    c for t, cs, _, action in self.keys if (t, action) == (table, "SET NULL") for c in cs
                }
                for row in connection.execute(sa.text(f"SELECT * FROM {table}{self.n}")).mappings():
                    ignored = () if row["mark"] in (held, "note") else may_clear
                    values = repr({name: value for name, value in row.items() if name not in ignored})
                    found.setdefault(row["mark"], set()).add((table, values))
        return found


def sweep_chats(site, n):
    """Every second time with copies. Says how many contexts a guard kept."""
    layouts, outcomes = parse(POLICY.format(n=n), "policy").policy.layouts, []
    with closing(Database(site.url)) as database:
        layout = Binder(database).bind(f"chats{n}", layouts[f"chats{n}"], among=layouts)
        target = Target(
            layout.name, layout.units["context"], "default", WINDOW, keep_deleted=n % 2 * WINDOW or None
        )
        sweep(database, Run("sweep", NOW, "test"), [target], lambda p: outcomes.extend(p.outcomes) or True)
    return sum("refers to it, by" in each.error for each in outcomes)


@only("custom", "fast", "sqlite")
def test_every_row_of_every_other_context_is_unchanged(site):
    seen, store = Counter(), site.store
    store.run(
        "INSERT INTO ebbtide_holds (tenant, owner, context, reason, actor, since) "
        "VALUES ('default', '', '5', '', '', '2020-01-01 00:00:00.000000')"
    )
    for n in range(SCHEMAS):
        schema = Schema(store, n)
        store.run(*schema.create(), *schema.fill())
        before = schema.rows(held="5")

        with suppress(LayoutMismatch):
            seen.update(swept=1, guarded=sweep_chats(site, n))

        audited = store.query(f"SELECT context FROM ebbtide_audit WHERE layout = 'chats{n}' AND contexts = 1")
        deleted = {id.strip() for (id,) in audited}
        assert deleted <= {"1", "2", "3", "4", "06"}, (n, schema.keys)
        assert schema.rows(held="5") == {m: rows for m, rows in before.items() if m not in deleted}, (
            n,
            schema.keys,
        )
        seen["deleted"] += len(deleted)

    assert seen["swept"] > SCHEMAS / 2 and seen["guarded"] > 5 and seen["deleted"] > SCHEMAS, seen
