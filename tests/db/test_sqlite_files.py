"""SQLite files as other programs leave them, and as they use them meanwhile."""

import multiprocessing
import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from ebbtide_store.db.database import Database
from ebbtide_store.db.sqlite import turns
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep import shortlists
from ebbtide_worker.sweep import runner
from tests.layouts.support import OLD, SWEEP, only
from tests.service.support import HOURLY, Replica
from tests.support.data import Clock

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
        "its id or owner is not UTF-8 text: correct it in the table"
    }


@pytest.mark.parametrize("column", ["id", "user_id", "org"])
@only("custom", "sqlite")
def test_a_name_that_is_stored_as_a_blob_escapes_neither_a_hold_nor_an_erasure(site, tables, column):
    tables.add("held", OLD, messages=0, owner="ann")
    tables.add("idle", OLD)
    tables.run(f"UPDATE chats SET {column} = CAST({column} AS BLOB) WHERE id = 'held'")
    ann = "--tenant", "acme", "--owner", "ann"
    hold = site.command("hold", "add", *ann, "--context", "held", "--reason", "a dispute")

    done = site.command(*SWEEP)

    if column == "org":
        # A tenant is warned of once a day.
        assert "is not UTF-8 text" in hold.err + done.err
    else:
        assert "it covers 1 context" in hold.out
        assert done.json["skipped"]["held"] == 1
    assert tables.query("SELECT CAST(id AS text) FROM chats") == [("held",)]
    assert site.command("hold", "release", "1").status == 0
    assert not site.command("erase", *ann, "--yes", "--json").json["complete"]


@pytest.mark.parametrize("test", [{"is": "pinned"}, {"is_not": "plain"}, {"contains": "pin"}])
@only("custom", "sqlite")
def test_a_keep_rule_matches_a_word_that_is_stored_as_a_blob(site, tables, test):
    tables.run("ALTER TABLE chats ADD status text DEFAULT 'plain'")
    for id in ("pinned", "idle"):
        tables.add(id, OLD)
    tables.run("UPDATE chats SET status = CAST(id AS BLOB) WHERE id = 'pinned'")

    site.sweep(section=tables.section(keep=[{"column": "status", **test}]))

    assert tables.contexts() == {"pinned"}


@pytest.mark.parametrize("longest", [1, shortlists.LONGEST])
@pytest.mark.parametrize("unreadable", [LATIN_1, "x'9fff00112233445566778899aabbccdd'"])
@only("custom", "sqlite")
def test_the_service_finds_such_an_id_again_from_its_cursor_and_in_a_retry(
    site, tables, monkeypatch, tmp_path, unreadable, longest
):
    monkeypatch.setattr(shortlists, "LONGEST", longest)
    monkeypatch.setattr(runner, "SLICE_SECONDS", 0)
    monkeypatch.setattr(candidates, "PAGE_SIZE", 2)
    for id in ("A", "B", "Jose", "Z"):
        tables.add(id, OLD, messages=0)
    tables.add("other", OLD, tenant="globex")
    tables.run(f"UPDATE chats SET id = {unreadable} WHERE id = 'Jose'")
    clock = Clock()
    worker = Replica(site.url, clock, tmp_path / "worker.toml", site.policy(HOURLY))

    with closing(worker.database):
        worker.turn()
        assert tables.query(f"SELECT id = {unreadable} FROM chats") == [(1,)]
        assert [worker.row(each).last_error for each in ("acme", "globex")] == [
            "1 could not be deleted",
            None,
        ]
        [failure] = worker.failures().values()
        clock.now = failure["retry_at"]
        worker.turn()
        assert [each["attempts"] for each in worker.failures().values()] == [2]


@only("custom", "sqlite")
def test_a_tenant_that_is_not_utf8_is_named_and_the_others_are_swept(site, tables):
    tables.add("theirs", OLD, tenant="Jose")
    tables.add("idle", OLD)
    tables.run(f"UPDATE chats SET org = {LATIN_1} WHERE org = 'Jose'")

    done = site.command(*SWEEP)

    assert tables.contexts() == {"theirs"}
    assert "is not UTF-8 text, so its data is not swept" in done.err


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
