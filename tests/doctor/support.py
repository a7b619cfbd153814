"""An application whose schema ebbtide has never seen, and an operator who starts from the doctor's draft."""

import tomllib

import sqlalchemy as sa

from tests.support.data import engine
from tests.support.operator import ago

OLD, RECENT = ago(90), ago(1)
# In the tests' DDL, these words stand for a type that each database spells in its own way.
_TYPES = {
    "postgresql": {"SERIAL": "serial", "TIME": "timestamptz"},
    "sqlite": {"SERIAL": "integer", "TIME": "text"},
}


def ms(time):
    return int(time.timestamp() * 1000)


class Application:
    def __init__(self, deployment):
        self.deployment, self.engine = deployment, engine(deployment.url)

    def create(self, script):
        with self.engine.begin() as connection:
            for word, spelt in _TYPES[self.engine.name].items():
                script = script.replace(f" {word}", f" {spelt}")
            for statement in filter(str.strip, script.split(";")):
                connection.exec_driver_sql(statement)

    def add(self, table, **values):
        """Times go in as ISO text, which both databases take. Without an offset, they are in UTC."""
        texts = {name: v.isoformat() if hasattr(v, "isoformat") else v for name, v in values.items()}
        columns, marks = ", ".join(f'"{name}"' for name in texts), ", ".join(f":{name}" for name in texts)
        with self.engine.begin() as connection:
            connection.execute(sa.text(f'INSERT INTO "{table}" ({columns}) VALUES ({marks})'), texts)

    def rows(self):
        """The application's rows, by table. Empty tables are left out."""
        with self.engine.connect() as connection:
            names = [name for name in sa.inspect(connection).get_table_names() if "ebbtide_" not in name]
            found = {name: connection.exec_driver_sql(f'SELECT * FROM "{name}"').all() for name in names}
        return {name: sorted(map(tuple, rows), key=repr) for name, rows in found.items() if rows}

    def run(self, *arguments, status=0):
        done = self.deployment.command(*arguments)
        assert done.status == status, done.out + done.err
        return done

    def draft(self, table=None, status=0):
        """Saves the doctor's policy, sets its window and nothing else, and returns the doctor's report."""
        report = self.run(
            "doctor", *(["--table", table] if table else []), "--write", "--json", status=status
        )
        self.edit('keep_contexts = "forever"', 'keep_contexts = "30d"')
        return report.json

    @property
    def text(self):
        return self.deployment.policy_path.read_text()

    @property
    def policy(self):
        return tomllib.loads(self.text)

    def children(self, layout):
        return [child["table"] for child in self.policy["layouts"][layout].get("children", [])]

    def edit(self, old, new):
        assert old in self.text, self.text
        self.deployment.policy(self.text.replace(old, new))

    def accept(self, key):
        """Takes the comment sign off a line that the draft offers."""
        self.edit(f"\n# {key} = ", f"\n{key} = ")

    def sweeps_the_idle_conversation_whole(self, table, converse):
        """`converse(number, last_write)` writes a conversation that began long ago."""
        converse(1, RECENT)
        in_use = self.rows()
        converse(2, OLD)
        both = self.rows()

        report = self.draft(table)

        assert self.run("sweep", "--json").json["swept"]["contexts"] == 1, self.text
        assert self.rows() == in_use, self.text
        self.edit('keep_contexts = "30d"', 'keep_contexts = "forever"')
        ((tenant, context),) = self.query("SELECT tenant, context FROM ebbtide_trash")
        self.run("restore", "--tenant", tenant, "--context", context, "--yes")
        assert self.rows() == both
        self.edit('keep_contexts = "forever"', 'keep_contexts = "30d"')
        return report

    def query(self, statement):
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(statement)]


def found(report, check):
    return [each for each in report["findings"] if each["check"] == check]
