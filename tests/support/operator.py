import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from datetime import UTC, datetime

import psycopg

from ebbtide_schedules.policy import policy_file, workers
from ebbtide_schedules.policy.published import edition_of
from ebbtide_store.db.database import Database
from ebbtide_worker.sweep.runner import Runner
from tests.support.data import DAY, sql
from tests.support.servers import wait_until
from tests.support.stores import EVERYWHERE, PRESETS, STORES, Context

# Once each, on the cheaper database where there is a choice.
EACH_LAYOUT = list({kind: (database, kind) for database, kind in EVERYWHERE}.values())
_GATE = 42


def ago(days):
    return datetime.now(UTC) - days * DAY


def publish(url, file, error=None):
    """Leaves a file in force as the last worker does. With `error`, its file was broken when it stopped."""
    with contextlib.closing(Database(url)) as database:
        row = workers.Worker("the last", "worker", database.now(), edition_of(file), error)
        workers.report(database, row, file.text, file.name)
        workers.mark_stopped(database, row.id)


class Operator:
    """A deployment, and the store that it sweeps."""

    def __init__(self, deployment, kind="native"):
        self.deployment, self.url = deployment, deployment.url
        self.store = (STORES | PRESETS)[kind](self.url).create()
        self.tenant = self.store.tenant

    def add(self, ages, **details):
        """Contexts by id, each idle for that many days."""
        self.store.add_many([Context(id, ago(days), **details) for id, days in ages.items()])

    def text(self, contexts=None, more="", *, top="", layout=None, **windows):
        windows = {"contexts": contexts, **windows}
        lines = "".join(f'keep_{name} = "{window}"\n' for name, window in windows.items() if window)
        return f"{top}\n[defaults]\n{lines}{more}\n{self.store.section(**layout or {})}"

    def policy(self, *arguments, **keywords):
        self.deployment.policy(self.text(*arguments, **keywords))

    def other_file(self, *arguments, **keywords):
        path = self.deployment.folder / "next.toml"
        path.write_text(self.text(*arguments, **keywords))
        return path

    def run(self, *arguments, status=0, stdin=""):
        done = self.deployment.command(*arguments, stdin=stdin)
        assert done.status == status, done
        return done

    def json(self, *arguments, **expected):
        return self.run(*arguments, "--json", **expected).json

    def hold(self, *scope, tenant=None):
        return self.json("hold", "add", "--tenant", tenant or self.tenant, "--reason", "case 7", *scope)

    def erase(self, *scope, tenant=None, status=0):
        return self.json("erase", "--tenant", tenant or self.tenant, "--yes", *scope, status=status)

    def status(self, tenant=None):
        return self.json("status", "--tenant", tenant or self.tenant)["tenants"][0]

    def left(self):
        return self.store.contexts()

    def publish(self):
        """What a worker leaves behind that has started with the file, and stopped."""
        publish(self.url, policy_file.load(self.deployment.policy_path))

    @contextlib.contextmanager
    def runner(self, journal_url="none", **options):
        """What a command or a worker runs on, with the policy. Unlike a command, it can go in a thread."""
        with contextlib.closing(Database(self.url, **options)) as database:
            runner = Runner(database, "test", journal_url=journal_url)
            with contextlib.closing(runner.journal):
                yield runner, policy_file.load(self.deployment.policy_path).policy

    def on_terminal(self, *arguments):
        """The bytes that a real terminal of 80 by 24 receives."""
        screen, program = pty.openpty()
        fcntl.ioctl(program, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        environment = {k: v for k, v in self.deployment.environment.items() if k not in ("COLUMNS", "LINES")}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), program)
        command = [sys.executable, "-m", "ebbtide_worker", *arguments]
        received = b""
        with subprocess.Popen(
            command, cwd=self.deployment.folder, env=environment | {"TERM": "xterm"}, **streams
        ) as process:
            os.close(program)
            with contextlib.suppress(OSError):
                while chunk := os.read(screen, 65536):
                    received += chunk
        os.close(screen)
        assert process.returncode == 0, received
        return received.decode()


def uncoloured(received):
    return re.sub(r"\x1b\[[0-9;]*m", "", received).splitlines()


def before_audit_row(url, body):
    """Runs PL/pgSQL in every transaction that writes to the audit: for a deletion, just before it commits."""
    sql(
        url,
        f"""CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
            AS $$ BEGIN {body} RETURN NEW; END $$;
            CREATE TRIGGER hook BEFORE INSERT ON ebbtide_audit FOR EACH ROW EXECUTE FUNCTION hook()""",
    )


class Gate:
    """Holds up the deletion of one context, or an audited action, with rows deleted and nothing committed."""

    def __init__(self, url, context=None, *, action=None):
        self.url = url
        when = (
            f"NEW.action = '{action}'" if action else f"NEW.context = '{context}' AND NEW.layout IS NOT NULL"
        )
        before_audit_row(url, f"IF {when} THEN PERFORM pg_advisory_xact_lock({_GATE}); END IF;")

    def __enter__(self):
        self._keeper = psycopg.connect(self.url, autocommit=True)
        self._keeper.execute(f"SELECT pg_advisory_lock({_GATE})")
        return self

    def __exit__(self, *_):
        self.open()

    def waiting(self):
        """How many sessions wait: at the gate, or behind the one that does."""
        query = (
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        )
        return len(sql(self.url, query))

    def reached(self):
        wait_until(self.waiting, "the run to reach the gate")

    def open(self):
        self._keeper.close()
