"""SQLite files as other programs leave them, and as they use them meanwhile."""

import multiprocessing
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from ebbtide_store._database import Database
from ebbtide_store._deleting import candidates
from ebbtide_store._dialects.sqlite import turns
from tests.layouts.support import OLD, SWEEP, only

LATIN_1 = "CAST(x'4a6f73e9' AS text)"
_NOBODY = 65534


@pytest.mark.parametrize("column", ["id", "user_id"])
@pytest.mark.parametrize("tenants", [["acme"], ["acme", "globex"]])
@only("custom", "sqlite")
def test_text_that_is_not_utf8_fails_only_its_own_context(site, tables, monkeypatch, column, tenants):
    monkeypatch.setattr(candidates, "PAGE_SIZE", 2)
    for id in ("A", "Jose", "Z"):
        tables.add(id, OLD, messages=0)
    tables.add("other", OLD, tenant=tenants[-1])
    tables.run(f"UPDATE chats SET {column} = {LATIN_1} WHERE id = 'Jose'")

    result = site.run()

    assert (result.swept.contexts, tables.query("SELECT count(*) FROM chats")) == (3, [(1,)])
    assert {each["error"] for each in result.failed} == {
        "its id or owner is not UTF-8: correct it in the table"
    }


@only("custom", "sqlite")
def test_a_tenant_that_is_not_utf8_is_named_and_the_others_are_swept(site, tables):
    tables.add("theirs", OLD, tenant="Jose")
    tables.add("idle", OLD)
    tables.run(f"UPDATE chats SET org = {LATIN_1} WHERE org = 'Jose'")

    done = site.command(*SWEEP)

    assert tables.contexts() == {"theirs"}
    assert "is not UTF-8, so its data is not swept" in done.err


def _read_as_another_user(path):
    if os.geteuid() == 0:
        os.setuid(_NOBODY)
    with closing(Database(f"sqlite:///{path}", access="read")) as database, database.read() as connection:
        assert connection.exec_driver_sql("SELECT id FROM chats").all() == [("c",)]


def test_a_user_who_may_only_read_leaves_no_files_that_would_lock_the_owner_out():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "agent.db")
        with closing(sqlite3.connect(path)) as agent:
            agent.executescript("PRAGMA journal_mode = WAL; CREATE TABLE chats AS SELECT 'c' AS id")
        # Loads what the other user could not.
        Database(f"sqlite:///{path}", access="read").close()
        path.parent.chmod(0o777)
        path.chmod(0o444)

        reader = multiprocessing.get_context("fork").Process(target=_read_as_another_user, args=[path])
        reader.start()
        reader.join()

        assert (reader.exitcode, list(path.parent.iterdir())) == (0, [path])


class _Time:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@pytest.mark.parametrize("length", [0.001, 0.007, 0.03, 0.06, 0.15])
def test_a_waiting_writer_finds_the_lock_free_within_a_quarter_of_a_second(monkeypatch, length):
    clock, taken = _Time(), []
    monkeypatch.setattr(turns, "time", clock)
    series = turns.Turns()
    while clock.now < 3:
        with series:
            taken.append((clock.now, clock.now + length))
            clock.sleep(length)
    # The milliseconds after which SQLite's busy handler tries again.
    tries = [0, 1, 3, 8, 18, 33, 53, 78, 103, 128, 178, 228]

    def is_free(moment):
        return not any(start <= moment <= end for start, end in taken)

    assert all(any(is_free((arrival + ms) / 1000) for ms in tries) for arrival in range(0, 1000, 3))
    assert len(taken) * length > 0.6 * clock.now
