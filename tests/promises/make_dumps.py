"""Runs a release from the git history, and dumps the databases that it writes into `dumps/`.

Run it once for each release: `python -m tests.promises.make_dumps 0.2 fec35d8`. Never edit a dump.
Whatever must stay has a window of 36,000 days, so that the dumps mean the same in any year.
"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.layouts.support import KEEP
from tests.outbox.support import SECRET
from tests.service.support import refuse_deleting
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.servers import Postgres, program, wait_until
from tests.support.stores import PRESETS

DUMPS = Path(__file__).with_name("dumps")
LISTINGS = {"0.1": ["audit", "hold list", "failures list"]}
LISTINGS["0.2"] = [*LISTINGS["0.1"], "trash list", "erasures list"]
_AGENT = """
import os
from datetime import UTC, datetime
from ebbtide_store import Store

with Store.open(os.environ["EBBTIDE_DATABASE_URL"], clock=lambda: datetime(2020, 1, 1, tzinfo=UTC)) as store:
    for tenant, context in [("acme", "gone"), ("acme", "held"), ("acme", "bad"), ("kept", "live"),
                            ("paused", "waits"), ("cut", "braked"), ("approved", "allowed")]:
        data = store.tenant(tenant)
        data.tasks.create(context, context_id=context, owner="u1", state="completed", data=[1])
        data.conversations.append(context, "hello", owner="u1")
"""
_TABLES = [
    "CREATE TABLE chats (id text PRIMARY KEY, org text, usr text, at timestamp, began timestamp)",
    "CREATE TABLE lines (id integer PRIMARY KEY, chat text, body text, file text)",
    "CREATE TABLE notes (id text PRIMARY KEY, org text, usr text, at timestamp)",
    "INSERT INTO notes VALUES ('note', 'noted', 'u9', '2020-01-01 00:00:00')",
]
_CHATS = {"swept": "u2", "erased": "u3", "to erase": "u4"}


def policy(
    release, *, cut="36000d", approved="36000d", time="at", notes=False, webhook="http://127.0.0.1:9/"
):
    is_first = release == "0.1"
    later = "" if is_first else f'keep_deleted = "36000d"\n[webhook]\nurl = "{webhook}"'
    announce = "" if is_first else ', announce = ["file"]'
    keys = 'kind = "custom"\nkey = "id"\ntenant = "org"\nowner = "usr"\ntimezone = "UTC"'
    new_layout = f'[layouts.notes]\n{keys}\ntable = "notes"\ntime = "at"' if notes else ""
    return f"""
[defaults]
keep_contexts = "30d"
{later}
[tenants.kept]
keep_contexts = "36000d"
[tenants.cut]
keep_contexts = "{cut}"
[tenants.approved]
keep_contexts = "{approved}"
[layouts.native]
[layouts.chats]
{keys}
table = "chats"
time = "{time}"
children = [{{ table = "lines", key = "chat"{announce} }}]
{new_layout}
"""


def operate(release, deployment):
    """Leaves one of everything that the release records. Returns what its listings print."""
    url = deployment.url

    def ebbtide(line, *more, status=0):
        done = deployment.spawn("ebbtide_worker", *line.split(), *more)
        assert done.status == status, done
        return done

    (deployment.folder / "agent.py").write_text(_AGENT)
    assert deployment.spawn("agent").status == 0
    for statement in _TABLES:
        sql(url, statement)
    for number, (chat, owner) in enumerate(_CHATS.items()):
        sql(url, f"INSERT INTO chats VALUES ('{chat}', 'acme', '{owner}', '2020-01-01 00:00:00', NULL)")
        sql(url, f"INSERT INTO lines VALUES ({number}, '{chat}', 'said in {chat}: \u00e9', '{chat}.png')")
    refuse_deleting(url, "bad")
    deployment.policy(policy(release))
    ebbtide("hold add --tenant acme --context held --reason lawsuit")
    ebbtide("hold add --tenant acme --owner u4 --reason audit")
    ebbtide("pause --tenant paused")
    if release != "0.1":
        ebbtide("erase --tenant acme --owner u3 --yes")
        ebbtide("erase --tenant acme --owner u4 --yes", status=1)
    ebbtide("sweep", status=1)
    deployment.policy(policy(release, cut="7d"))
    worker = deployment.start().ready()
    wait_until(lambda: worker.events("braked"), "the worker's first tick")
    assert worker.stop() == 0
    ebbtide("sweep", status=1)
    (deployment.folder / "next.toml").write_text(
        policy(release, cut="7d", approved="8d", notes=release != "0.1")
    )
    ebbtide("approve --policy next.toml --yes --tenant approved")
    if release != "0.1":
        (deployment.folder / "next.toml").write_text(policy(release, approved="8d", notes=True))
        ebbtide("approve --policy next.toml --yes")
    return {line: ebbtide(line, "--json").json for line in LISTINGS[release]}


def dump(url):
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            return "\n".join(connection.iterdump()) + "\n"
    command = [program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return "".join(f"{line}\n" for line in lines if line and not line.startswith(("--", "\\")))


def recorded_presets(postgres, folder, python_path):
    """What the release records of each of its presets once it has swept by it."""
    recorded = {}
    for kind in sorted(file.stem for file in folder.glob("store/**/presets/*.toml") if "." not in file.stem):
        with postgres.database() as url, Deployment(folder, url) as deployment:
            deployment.environment["PYTHONPATH"] = python_path
            deployment.policy(KEEP + PRESETS[kind](url).create().section())
            assert deployment.spawn("ebbtide_worker", "sweep").status == 0
            ((recorded[kind],),) = sql(url, "SELECT value FROM ebbtide_shared WHERE name = 'swept_layouts'")
    return recorded


def main(release, commit):
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres, postgres.database() as pg_url:
        code = Path(scratch)
        archive = subprocess.run(["git", "archive", commit], check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
        python_path = os.pathsep.join(f"{code}/{package}" for package in ("store", "schedules", "worker"))
        if presets := recorded_presets(postgres, code, python_path):
            (DUMPS / f"{release}-presets.json").write_text(json.dumps(presets) + "\n")
        for name, url in {"pg": pg_url, "sqlite": f"sqlite:///{code}/store.db"}.items():
            (folder := code / name).mkdir()
            journal = f"sqlite:///{folder}/journal.db"
            with Deployment(folder, url) as deployment:
                deployment.environment |= {
                    "PYTHONPATH": python_path,
                    "EBBTIDE_ACTOR": "operator",
                    **(
                        {"EBBTIDE_JOURNAL_URL": journal, "EBBTIDE_WEBHOOK_SECRET": SECRET}
                        if release != "0.1"
                        else {}
                    ),
                }
                listed = operate(release, deployment)
            (DUMPS / f"{release}-{name}.sql").write_text(dump(url))
            (DUMPS / f"{release}-{name}-listings.json").write_text(json.dumps(listed) + "\n")
            if release != "0.1":
                (DUMPS / f"{release}-{name}-journal.sql").write_text(dump(journal))


if __name__ == "__main__":
    main(*sys.argv[1:])
