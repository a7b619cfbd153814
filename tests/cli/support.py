"""Sample data, and the command on a terminal."""

import contextlib
import os
import pty
import select
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from sqlalchemy import MetaData

from ebbtide_store import Store
from tests.support.data import DAY, Clock, engine, sql
from tests.support.servers import wait_until

POLICY = """\
[defaults]
keep_contexts = "30d"
keep_finished_tasks = "1h"

[tenants.acme]
keep_contexts = "7d"
"""
EVERYTHING = {f"{tenant}/{days}" for tenant in ("acme", "globex") for days in (0, 10, 40)}
EXPIRED = {"acme/10", "acme/40", "globex/40"}

both = pytest.mark.parametrize("cli", ["sqlite", "pg"], indirect=True)


def fill(url):
    """Each context is named after its idle days, and has a message and a finished task."""
    clock = Clock()
    with Store.open(url, clock=clock) as store:
        for name in EVERYTHING:
            tenant, days = name.split("/")
            clock.now = datetime.now(UTC) - int(days) * DAY
            store.tenant(tenant).tasks.create(days, context_id=days, owner="u1", state="completed")
            store.tenant(tenant).conversations.append(days, "hello")


def left(cli, table="contexts"):
    return {"/".join(row) for row in sql(cli.url, f"SELECT tenant, id FROM ebbtide_{table}")}


def dump(url):
    tables = MetaData()
    with engine(url).connect() as connection:
        tables.reflect(connection)
        return {name: connection.execute(table.select()).all() for name, table in tables.tables.items()}


class Terminal:
    def __init__(self, deployment, *arguments):
        self._screen, theirs = pty.openpty()
        self._shown = b""
        self.process = subprocess.Popen(
            [sys.executable, "-m", "ebbtide_worker", *arguments],
            cwd=deployment.folder,
            env=deployment.environment | {"TERM": "xterm", "COLUMNS": "100"},
            stdin=theirs,
            stdout=subprocess.PIPE,
            stderr=theirs,
            text=True,
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()
        os.close(self._screen)

    @property
    def shown(self):
        # Reading fails, or gives nothing, once the command has gone.
        with contextlib.suppress(OSError):
            while select.select([self._screen], [], [], 0)[0] and (more := os.read(self._screen, 65536)):
                self._shown += more
        return self._shown.decode(errors="replace")

    def finish(self):
        wait_until(lambda: (self.shown, self.process.poll())[1] is not None, "the command to end")
        return self.process.returncode, self.process.stdout.read()
