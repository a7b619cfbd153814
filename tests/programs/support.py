"""Runs the real programs, and the one story that each of them is put through."""

import json
import os
import shutil
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
import sqlalchemy as sa

from ebbtide_schedules.policy import policy_file
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Binder
from tests.support.data import engine
from tests.support.servers import wait_until

_ROOT = Path(__file__).parents[2]
_DRIVERS = Path(__file__).with_name("drivers")
KEEP = '[defaults]\nkeep_contexts = "1min"\nkeep_deleted = "30d"\n'
# Each program writes one of these wherever it stores what was said.
IDLE, LIVE, REMEMBERED = "idlemarker", "livemarker", "memorymarker"
OTHERS = "othersmarker", "othersmemory"


@cache
def installed(name):
    """The folder of a pinned program. The first call installs it, unless that has been done."""
    subprocess.run([_ROOT / "scripts/install-programs", name], check=True)
    return _ROOT / ".tools/programs" / name


def offline(folder, **variables):
    """A program's whole environment. It has no proxy, key or address of the developer's."""
    quiet = {"DO_NOT_TRACK": "1", "MASTRA_TELEMETRY_DISABLED": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    return {"PATH": os.defpath, "HOME": str(folder), "TZ": "UTC", **quiet, **variables}


class Driven:
    """A script in drivers/, whose functions can be called as methods."""

    def __init__(self, folder, script, *arguments):
        if script.endswith(".mjs"):
            node = installed("node")
            # Node looks for packages from the script's own folder upwards.
            shutil.copytree(_DRIVERS, folder / "drivers")
            (folder / "node_modules").symlink_to(node / "node_modules")
            command = [node / "bin/node", folder / "drivers" / script]
        else:
            command = [installed("chainlit") / "bin/python", _DRIVERS / script]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen([*command, *arguments], cwd=folder, env=offline(folder), **pipes)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()

    def __getattr__(self, name):
        def call(*arguments):
            print(json.dumps([name, *arguments]), file=self._process.stdin, flush=True)
            for line in self._process.stdout:
                if line.startswith("answer "):
                    return json.loads(line.removeprefix("answer "))
            raise RuntimeError(f"the program exited during {name}: see its standard error")

        return call


def contents(url):
    """Every row of every table in every schema, as text. A partition's rows are under its parent."""
    with engine(url).connect() as connection:
        inspector = sa.inspect(connection)
        is_postgres = connection.dialect.name == "postgresql"
        partitions = "SELECT relname FROM pg_class WHERE relispartition"
        hidden = set(connection.exec_driver_sql(partitions).scalars()) if is_postgres else set()
        return {
            name: sorted(
                repr(tuple(row)) for row in connection.execute(sa.select(sa.text("*")).select_from(table))
            )
            for schema in set(inspector.get_schema_names()) - {"information_schema"}
            for name in set(inspector.get_table_names(schema)) - hidden
            for table in [sa.table(name, schema=schema)]
        }


def of_the_program(url):
    return {name: rows for name, rows in contents(url).items() if not name.startswith("ebbtide_")}


def rows_with(marker, tables):
    """By table. Bytes are searched too, since their `repr` shows ASCII as it is."""
    found = {name: [row for row in rows if marker in row] for name, rows in tables.items()}
    return {name: rows for name, rows in found.items() if rows}


def assert_every_table_is_accounted_for(site, section, unrelated):
    """Each table is swept, or erased, or left with a reason, or is one of `unrelated`."""
    layouts = policy_file.parse(section, "ebbtide.toml").policy.layouts
    with closing(Database(site.url, access="read")) as database:
        bound = [Binder(database).bind(name, options) for name, options in layouts.items()]
    units = [each.unit for layout in bound for each in layout.units.values()]
    taken = {part.table.name for unit in units for part in unit.parts}
    left = {table for options in layouts.values() for table in options.leave if options.why_left(table)}
    assert sorted(of_the_program(site.url).keys() - taken - left - set(unrelated.split())) == []
    assert sorted((taken | left) & set(unrelated.split())) == []


def next_second():
    """Waits for a second to begin, and returns it. Some programs write their times in whole seconds."""
    second = int(time.time()) + 1
    wait_until(lambda: time.time() >= second, "the next second")
    return datetime.fromtimestamp(second, UTC)


def sweep_restore_and_erase(
    site, program, section, *, written_to, remembered_in="", owners=("ann", "bob"), redacts=False
):
    """Writes through the program, then sweeps, restores and erases, reading back through it each time.

    `written_to` and `remembered_in` are the tables that must hold a conversation's words and a person's.
    With no `owners`, conversations are erased by their ids.
    With `redacts`, a redaction is made and undone too.
    """
    ann, bob = owners or (None, None)
    idle = program.converse("idle", ann, IDLE)
    then = next_second() + timedelta(minutes=1)
    live = program.converse("live", ann, LIVE)
    program.converse("others", bob, OTHERS[0])
    if remembered_in:
        program.remember(ann, REMEMBERED)
        program.remember(bob, OTHERS[1])
    before, markers = of_the_program(site.url), {IDLE, LIVE, OTHERS[0]}
    markers |= {REMEMBERED, OTHERS[1]} if remembered_in else set()
    assert set(rows_with(IDLE, before)) == set(written_to.split())
    assert set(rows_with(REMEMBERED, before)) == set(remembered_in.split())

    def assert_only_these_are_gone(*gone):
        now, readable = of_the_program(site.url), str(program.read())
        for marker in markers:
            assert rows_with(marker, now) == ({} if marker in gone else rows_with(marker, before)), marker
        assert {marker for marker in markers if marker not in readable} == set(gone) & markers

    def command(*arguments):
        policy = {"section": section, "keep": '[defaults]\nkeep_deleted = "30d"\n'}
        done = site.command(*arguments, "--tenant", "default", "--yes", "--json", **policy)
        assert done.status == 0, done
        return done.json

    def assert_restored():
        command("restore", "--context", idle)
        restored = of_the_program(site.url)
        assert [name for name in before if restored[name] != before[name]] == []
        assert_only_these_are_gone()

    if redacts:
        site.sweep(section=section, keep=KEEP.replace("keep_contexts", "redact_after"), now=then)
        assert_only_these_are_gone(IDLE)
        assert_restored()

    assert site.sweep(section=section, keep=KEEP, now=then).swept.contexts == 1
    assert_only_these_are_gone(IDLE)
    assert_restored()

    # The erasure must now find one conversation in the trash, and one in the tables.
    assert site.sweep(section=section, keep=KEEP, now=then).swept.contexts == 1
    scopes = [("--owner", ann)] if owners else [("--context", idle), ("--context", live)]
    receipts = [command("erase", *scope) for scope in scopes]
    assert all(receipt["complete"] for receipt in receipts), receipts
    assert_only_these_are_gone(IDLE, LIVE, REMEMBERED)
    everything = contents(site.url)
    assert (rows_with(IDLE, everything), everything["ebbtide_trash"]) == ({}, [])
    return receipts[0]


def on(kind, *databases):
    return pytest.mark.parametrize("site", [f"{kind}/{each}" for each in databases], indirect=True)


def found_by_the_doctor(site):
    """The sections that a newcomer is given for this database, in which the doctor finds no problem."""
    site.deployment.policy_path.unlink(missing_ok=True)
    done = site.deployment.command("doctor", "--json")
    assert done.status == 0, done.out
    policy = done.json["starter_policy"].replace("# timezone", "timezone")
    return policy[policy.index("[layouts.") :]
