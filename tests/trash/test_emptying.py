"""When entries are destroyed, and what keeps them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from threading import Event

import pytest

from ebbtide_store.db.database import Database
from ebbtide_worker.trash import entries as trash
from tests.support.data import DAY, sql
from tests.support.operator import Gate, ago
from tests.support.servers import wait_until
from tests.support.stores.base import SECRET

from .support import ON_SQLITE, in_trash, let_time_pass, pieces, restore, sweep


def test_a_sweep_destroys_an_entry_at_its_own_date_whatever_the_policy_says_later(site):
    site.add({"due": 60, "waits": 60})
    sweep(site)
    each = pieces(site) // 2
    entry = site.json("trash", "list")[0]
    assert (
        datetime.fromisoformat(entry["restorable_until"]) - datetime.fromisoformat(entry["deleted_at"])
        == 7 * DAY
    )
    let_time_pass(site, "due")

    assert "trash_emptied" not in site.json("sweep", "--dry-run")
    assert "trash_emptied" not in site.json("sweep", "--tenant", "globex")
    assert sweep(site, deleted="1s")["trash_emptied"] == 1
    assert "trash_emptied" not in sweep(site, deleted=None)

    assert (in_trash(site), pieces(site)) == (["waits"], each)
    (row,) = site.json("audit", "--action", "empty_trash")
    assert (row["tenant"], row["reason"]) == ("acme", "1 entry: past their date")


@ON_SQLITE
def test_a_hold_on_what_is_in_the_trash_is_not_taken_for_a_misspelling(site):
    site.add({"swept": 60})
    sweep(site)
    hold = "hold", "add", "--tenant", "acme", "--reason", "to restore it", "--context"

    assert "only what is in the trash" in site.json(*hold, "swept")["warnings"][0]
    assert "covers nothing yet" in site.json(*hold, "swetp")["warnings"][0]


@ON_SQLITE
@pytest.mark.slow
def test_the_service_empties_it_between_sweeps(site):
    site.add({"due": 60, "waits": 60})
    sweep(site)
    let_time_pass(site, "due")

    worker = site.deployment.start()

    wait_until(lambda: worker.events("trash_emptied"), "the trash to be emptied")
    assert in_trash(site) == ["waits"]


def test_a_hold_keeps_exactly_what_it_covers_restorable_past_its_date(site):
    site.add({"by-id": 60, "free": 60})
    site.add({"by-owner": 60}, owner="u2")
    site.add({"by-tenant": 60}, tenant="bank")
    site.add({"by-id": 60}, tenant="globex", owner="u2")
    site.store.add_user_state("u1", ago(60))
    site.store.add_user_state("u2", ago(60))
    sweep(site, user_state="30d")
    site.hold("--context", "by-id")
    site.hold("--context", "free", "--owner", "someone else")
    site.hold("--owner", "u2")
    of_bank = site.hold(tenant="bank")
    let_time_pass(site)

    assert sweep(site, user_state="30d")["trash_emptied"] == 3
    assert site.json("trash", "empty", "--yes") == {"tenant": None, "destroyed": 0, "held": 4, "paused": 0}
    assert in_trash(site) == ["by-id", "by-owner", "by-tenant", "u2"]

    site.run("hold", "release", of_bank["id"])
    assert sweep(site, user_state="30d")["trash_emptied"] == 1
    assert restore(site)["entries_total"] == 3


def test_once_hold_add_has_returned_an_emptying_in_progress_destroys_nothing_more(pg, monkeypatch):
    monkeypatch.setattr(trash, "_DESTROYED_AT_ONCE", 1)
    pg.add({"c1": 60, "c2": 60, "c3": 60})
    sweep(pg)
    returned = Event()

    def open_when_the_hold_waits_or_is_placed():
        wait_until(lambda: gate.waiting() == 2 or returned.is_set(), "the hold")
        gate.open()

    with (
        closing(Database(pg.url)) as database,
        ThreadPoolExecutor() as pool,
        Gate(pg.url, action="empty_trash") as gate,
    ):
        emptying = pool.submit(trash.empty, database, None, actor="test")
        gate.reached()
        pool.submit(open_when_the_hold_waits_or_is_placed)
        pg.hold()
        when_it_returned = in_trash(pg)
        returned.set()
        assert emptying.result() == 1

    assert in_trash(pg) == when_it_returned == ["c2", "c3"]


@ON_SQLITE
@pytest.mark.parametrize("kind", ["custom"])
@pytest.mark.parametrize(("claimed", "kept"), [("", ["named", "other"]), ("[tenants.default]", ["named"])])
def test_an_entry_with_no_tenant_is_kept_by_the_holds_that_would_have_kept_its_context(site, claimed, kept):
    site.add({"named": 60, "other": 60})
    site.store.run("UPDATE chats SET org = NULL")
    sweep(site, more=claimed)
    site.hold(tenant="bank")
    site.hold("--context", "named", tenant="globex")

    site.run("trash", "empty", "--yes")

    assert in_trash(site) == kept


@ON_SQLITE
def test_a_pause_keeps_entries_and_they_are_not_overdue(site):
    site.add({"paused": 60})
    site.add({"due": 60}, tenant="globex")
    sweep(site)
    site.run("pause", "--tenant", "acme")
    let_time_pass(site)

    with closing(Database(site.url, access="read")) as database:
        assert trash.totals(database).overdue_since < ago(0.9) and trash.size(database) > 0
        assert sweep(site)["trash_emptied"] == 1
        assert (trash.totals(database).overdue_since, trash.totals(database).entries) == (None, 1)
    assert "Kept by a pause: 1 entry" in site.run("trash", "empty", "--yes").out
    assert in_trash(site) == ["paused"]


@ON_SQLITE
def test_emptying_early_asks_first_and_leaves_no_content_in_the_file(site, monkeypatch):
    monkeypatch.setattr(trash, "_DESTROYED_AT_ONCE", 2)
    monkeypatch.setattr(trash, "_PAGE", 2)
    site.add({f"c{n}": 60 for n in range(5)})
    site.add({"theirs": 60}, tenant="globex")
    sweep(site)

    site.run("trash", "empty", status=1)
    assert len(in_trash(site)) == 6
    assert "Destroyed 5 entries" in site.run("trash", "empty", "--tenant", "acme", stdin="y\n").out
    assert in_trash(site) == ["theirs"]

    site.run("trash", "empty", "--yes")
    sql(site.url, "PRAGMA wal_checkpoint(TRUNCATE)")
    assert SECRET.encode() not in (site.deployment.folder / "store.db").read_bytes()


@ON_SQLITE
def test_an_event_waits_while_its_context_is_in_the_trash_and_a_restore_cancels_it(site):
    site.add({"destroyed": 60, "restored": 60, "waits": 60})
    site.deployment.environment["EBBTIDE_WEBHOOK_SECRET"] = "whsec_" + "a" * 32
    sweep(site, more='[webhook]\nurl = "http://127.0.0.1:9/"')

    let_time_pass(site, "destroyed")
    sweep(site)
    restore(site, "--context", "restored")

    events = sql(site.url, "SELECT context, final_at IS NOT NULL FROM ebbtide_events ORDER BY 1")
    assert events == [("destroyed", True), ("waits", False)]
