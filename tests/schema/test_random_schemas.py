"""Whatever its keys and triggers, a sweep changes only what the policy names, and a restore undoes it."""

import random
from collections import Counter
from contextlib import closing, suppress

import pytest
import sqlalchemy as sa

from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store import LayoutMismatch
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Binder
from ebbtide_store.sweep.driver import Run, Target, sweep
from ebbtide_worker.trash.rehearsal import why_not_restorable
from tests.layouts.support import NOW, OLD, RECENT, WINDOW, only
from tests.schema.support import trigger

SCHEMAS = 20
ACTIONS = ["CASCADE"] * 4 + ["SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"]
# For each table of the layout under test, the table that it hangs from.
LAYOUT = {"chats": None, "jobs": "chats", "messages": "chats", "files": "messages"}
OUTSIDE = ["outside1", "outside2"]
TABLES = [*LAYOUT, "notes", *OUTSIDE]
HELD = "5"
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
may_change = {may_change}
leave = {leave}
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
        # The tables that triggers write to.
        self.written = set()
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

    def triggers(self):
        """Row `n` of every table is context `n`'s, so `OLD.id` aims at the context in hand."""
        choose = self.random.choice
        for k in range(self.random.randint(1, 3)):
            event, target = choose(["DELETE"] * 3 + ["INSERT", "UPDATE"]), choose(TABLES)
            # An UPDATE trigger fires when a link is cleared. This one cannot set itself off again.
            table = choose(TABLES[:-1] if event == "UPDATE" else list(LAYOUT))
            target = "outside2" if event == "UPDATE" else target
            row = f"CAST({'NEW' if event == 'INSERT' else 'OLD'}.id AS text)"
            aim, when = choose([row, row, "'7'"]), choose(["true", f"{row} = '2'"])
            chosen = f"WHERE CAST(id AS text) = {aim} AND {when}"
            # With a `link`, the new row is in the context that it aims at.
            link = ", link" if LAYOUT.get(target) else ""
            new_id = f"CAST(CAST(id AS integer) + {k + 1}00 AS {self.key_types[target]})"
            copy = f"SELECT {new_id}, mark, at{link}"
            bodies = [
                f"DELETE FROM {target}{self.n} {chosen}",
                f"UPDATE {target}{self.n} SET at = '{RECENT}' {chosen}",
                f"INSERT INTO {target}{self.n} (id, mark, at{link}) {copy} FROM {target}{self.n} {chosen}",
            ]
            timing = choose(["BEFORE", "AFTER", "DEFERRED"])
            # A trigger that writes to its own table could go on for ever.
            if target != table:
                self.written.add(target)
                yield from trigger(
                    self.store, f"t{self.n}_{k}", timing, event, f"{table}{self.n}", choose(bodies)
                )

    def rows(self, tables, *, exactly=False):
        """By mark. Unless `exactly`, a link that the schema clears is ignored, except in a held context."""
        found = {}
        with self.store.engine.connect() as connection:
            for table in tables:
                may_clear = {
                    c for t, cs, _, action in self.keys if (t, action) == (table, "SET NULL") for c in cs
                }
                for row in connection.execute(sa.text(f"SELECT * FROM {table}{self.n}")).mappings():
                    ignored = () if exactly or row["mark"] in (HELD, "note") else may_clear
                    values = repr({name: value for name, value in row.items() if name not in ignored})
                    found.setdefault(row["mark"], set()).add((table, values))
        return found


def sweep_chats(site, n, policy):
    """Every second time with copies. Returns the errors for which contexts stayed."""
    layouts, outcomes = parse(policy, "policy").policy.layouts, []
    with closing(Database(site.url)) as database:
        layout = Binder(database).bind(f"chats{n}", layouts[f"chats{n}"], among=layouts)
        if problems := [each for each in layout.findings if each.stops_deleting]:
            raise LayoutMismatch(problems[0])
        target = Target(
            layout.name, layout.units["context"], "default", WINDOW, keep_deleted=n % 2 * WINDOW or None
        )
        run = Run("sweep", NOW, "test", id=f"{n:012x}", fast_path=site.fast_path)

        def rehearsed(batch, units):
            """The test restores all that was copied, so the trial restore must have no objection."""
            assert why_not_restorable(database, layout, batch, units) is None, n
            return True

        sweep(
            database, run, [target], lambda each: outcomes.extend(each.outcomes) or True, may_delete=rehearsed
        )
    return [each.error for each in outcomes if each.error]


def check_random_schemas(site, seeds, *, with_triggers):
    """Asserts the rule on each schema, and counts what happened, so that a test can show it was not idle."""
    seen, store = Counter(), site.store
    site.command(
        "hold", "add", "--tenant", "default", "--context", HELD, "--reason", "x", section="[layouts.native]"
    )
    for n in seeds:
        schema = Schema(store, n)
        store.run(*schema.create(), *schema.fill(), *(schema.triggers() if with_triggers else ()))
        allowed = [table for table in OUTSIDE if schema.random.random() < 0.7]
        left = [table for table in OUTSIDE if table not in allowed and schema.random.random() < 0.7]
        lists = {"may_change": [f"{t}{n}" for t in allowed], "leave": [f"{t}{n}" for t in left]}
        policy = POLICY.format(n=n, **lists)
        guarded = [table for table in TABLES if table not in allowed]
        before, whole = schema.rows(guarded), schema.rows(TABLES, exactly=True)

        with suppress(LayoutMismatch):
            errors = sweep_chats(site, n, policy)
            seen.update(
                swept=1,
                guarded=sum("refers to it, by" in error for error in errors),
                caught=sum("not its own." in error or "does not allow" in error for error in errors),
            )

        audited = store.query(f"SELECT context FROM ebbtide_audit WHERE layout = 'chats{n}' AND contexts = 1")
        deleted = {id.strip() for (id,) in audited}
        assert deleted <= {"1", "2", "3", "4", "06"}, n
        assert schema.rows(guarded) == {m: rows for m, rows in before.items() if m not in deleted}, n
        seen["deleted"] += len(deleted)
        if n % 2 and deleted:
            seen["restored"] += check_restore(site, schema, policy, whole, allowed)
    return seen


def check_restore(site, schema, policy, whole, allowed):
    """All is as it was, except where `may_change` lets a trigger write. Says if there was such a restore."""
    keep = '[defaults]\nkeep_deleted = "7d"\n'
    done = site.command("restore", "--run", f"{schema.n:012x}", "--yes", keep=keep, section=policy)
    # A trigger that changes a table in `may_change` can also set off the keys that lead from it.
    exact = [table for table in TABLES if not (schema.written & {*allowed} and table in allowed)]
    was = {mark: found for mark, rows in whole.items() if (found := {row for row in rows if row[0] in exact})}
    assert (done.status, schema.rows(exact, exactly=True)) == (0, was), (schema.n, done)
    return 1


@only("custom", "fast", "sqlite")
def test_whatever_the_keys_only_the_rows_that_the_policy_names_change(site):
    seen = check_random_schemas(site, range(SCHEMAS), with_triggers=False)

    assert seen["swept"] > SCHEMAS / 2 and seen["guarded"] > 3 and seen["deleted"] > SCHEMAS, seen


@only("custom")
@pytest.mark.parametrize(
    "seeds", [range(100, 112), pytest.param(range(112, 160), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_whatever_the_triggers_only_the_rows_that_the_policy_names_change(site, seeds):
    seen = check_random_schemas(site, seeds, with_triggers=True)

    assert seen["caught"] > 3 and seen["deleted"] > len(seeds) / 2 and seen["restored"], seen
