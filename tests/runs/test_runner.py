"""The four accidents that people fear, each on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ebbtide_store import Retention, RetentionPolicy, Store
from ebbtide_worker.erasure import erasure
from tests.support.data import DAY, sql
from tests.support.operator import Gate, ago
from tests.support.servers import wait_until


def test_a_window_cut_from_90_days_to_5_deletes_nothing_new_until_it_is_approved(pg):
    pg.add({"d1": 1, "d10": 10, "d30": 30, "d89": 89})
    pg.policy("90d")
    pg.run("sweep")
    pg.add({"d91": 91})

    pg.policy("5d")
    result = pg.json("sweep", status=1)

    assert pg.left() == {"d1", "d10", "d30", "d89"}
    assert result["braked"] == [
        {"tenant": "acme", "window": "keep_contexts", "applied": "90d", "wanted": "5d", "share": 0.6}
    ]
    assert "acme: braked: keep_contexts cut from 90d to 5d, newly expiring 60%" in pg.run("status").out

    pg.run("approve", "--yes")
    pg.run("sweep")
    assert pg.left() == {"d1"}


def test_a_dry_run_changes_no_row_and_could_not(pg):
    pg.add({"old": 40, "new": 1})
    pg.store.add_user_state("u1", ago(40))
    pg.policy("30d", user_state="30d", finished_tasks="1h")
    tables = [name for (name,) in sql(pg.url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")]
    before = {table: sql(pg.url, f"SELECT CAST(t AS text) FROM {table} t") for table in tables}

    assert pg.json("sweep", "--dry-run")["swept"]["contexts"] == 1
    assert pg.json("sweep", "--dry-run", "--now", "2999-01-01")["swept"]["contexts"] == 2
    assert pg.json("janitor", "--dry-run")["swept"]["tasks"] == 2
    erased = pg.json("erase", "--tenant", "acme", "--owner", "u1", "--dry-run", "--yes")
    assert (erased["dry_run"], erased["swept"]["contexts"]) == (True, 2)

    assert {table: sql(pg.url, f"SELECT CAST(t AS text) FROM {table} t") for table in tables} == before


def _sweep(runner, policy, _):
    return runner.run("sweep", lambda: policy).kept["held"]


def _erase(runner, policy, _):
    ready = runner.prepare(policy, deleting=True)
    return erasure.erase(runner, ready, erasure.Scope("acme", "u1"), None).kept_by_reason["held"]


def _library(_runner, _policy, url):
    with Store.open(url) as store:
        return 5 - Retention(store).sweep(RetentionPolicy(keep_contexts=30 * DAY), ago(0)).contexts


@pytest.mark.parametrize(
    ("kind", "delete", "fast_path", "scope"),
    [
        ("native", _sweep, "true", []),
        ("native", _sweep, "false", []),
        ("adk", _sweep, "true", ["--owner", "u1"]),
        ("a2a-sdk", _sweep, "false", ["--owner", "u1"]),
        ("native", _erase, "true", ["--owner", "u1"]),
        ("native", _library, "true", []),
    ],
)
def test_once_hold_add_has_returned_a_run_in_progress_deletes_nothing_that_it_covers(
    pg, delete, fast_path, scope
):
    pg.add({f"c{n}": 40 for n in range(1, 6)})
    pg.policy("30d", top=f"fast_path = {fast_path}")
    pg.run("resume")  # Creates ebbtide's tables.
    returned = threading.Event()

    def open_when_the_hold_waits_or_is_placed():
        wait_until(lambda: gate.waiting() == 2 or returned.is_set(), "the hold")
        gate.open()

    with pg.runner() as (runner, policy), ThreadPoolExecutor() as pool, Gate(pg.url, "c2") as gate:
        run = pool.submit(delete, runner, policy, pg.url)
        gate.reached()
        assert pg.left() == {"c2", "c3", "c4", "c5"}
        pool.submit(open_when_the_hold_waits_or_is_placed)
        pg.hold(*scope)
        when_it_returned = pg.left()
        returned.set()
        kept_by_the_hold = run.result()

    assert pg.left() == when_it_returned == {"c3", "c4", "c5"}
    assert kept_by_the_hold == 3


def test_erasing_one_user_never_erases_anyone_else(pg):
    for owner in ("u1", "u10", "U1", "u1 ", "%", None):
        pg.add({f"of {owner}": 1}, owner=owner)
    pg.add({"elsewhere": 1}, tenant="globex")
    everyone = pg.left()

    for scope in (
        [],
        ["--owner", ""],
        ["--owner", " "],
        ["--context", ""],
        ["--owner", "u1", "--owner", "u10"],
        ["--owner", "", "--context", "of u1"],
    ):
        pg.run("erase", "--tenant", "acme", "--yes", *scope, status=2)
    pg.run("erase", "--tenant", "", "--owner", "u1", "--yes", status=2)
    pg.run("erase", "--owner", "u1", "--yes", status=2)
    for owner in ("*", "u_", "u%", "None", "null", "' OR '1'='1"):
        assert pg.erase("--owner", owner)["swept"]["contexts"] == 0
    assert pg.left() == everyone

    pg.erase("--owner", "u1", "--exact")
    assert pg.left() == everyone - {"of u1"}
