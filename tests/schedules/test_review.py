"""The brake fails closed: small cuts add up, the unmeasured waits, and other files change nothing."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psycopg
import pytest

from ebbtide_store.db import database as _database
from ebbtide_store.sweep import measuring
from ebbtide_store.times import system_clock
from tests.schedules.support import braked, keep, layout
from tests.support.servers import wait_until

ON_SQLITE = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
ON_POSTGRES = pytest.mark.parametrize("url", ["pg"], indirect=True)
CHATS = layout()
# Twenty chats, so each is 5%. A window of 200d expires none, 190d one, 180d two, and so on.
AGES = range(5, 200, 10)


def younger_than(days, tenant="acme"):
    return {f"{tenant}{age}" for age in AGES if age < days}


@pytest.fixture
def running(app):
    app.add("acme", AGES)
    assert app.sweep(keep("365d") + CHATS).ok
    return app


def state(app):
    tables = "windows", "shared", "choices"
    return [sorted(map(repr, app.sql(f"SELECT * FROM ebbtide_{table}"))) for table in tables]


@pytest.mark.parametrize("job", ["sweep", "janitor"])
def test_small_cuts_add_up_whether_or_not_their_data_has_gone_yet(running, job):
    assert running.sweep(keep("170d") + CHATS, job=job).ok
    assert running.sweep(keep("160d") + CHATS, job=job).ok

    assert braked(running.sweep(keep("150d") + CHATS)) == [("acme", "150d", 0.25)]
    assert running.left() == younger_than(160)


@ON_SQLITE
@pytest.mark.parametrize(("hours", "passes"), [(167, False), (169, True)])
def test_a_small_cut_counts_for_seven_days(running, clock, hours, passes):
    running.sweep(keep("170d") + CHATS)
    clock.advance(hours=hours)
    assert running.sweep(keep("150d") + CHATS).ok == passes


@ON_SQLITE
def test_an_approval_resets_the_sum(running):
    running.sweep(keep("170d") + CHATS)
    running.approve(keep("150d") + CHATS)
    assert running.sweep().ok
    assert running.sweep(keep("130d") + CHATS).ok
    assert running.left() == younger_than(130)


@ON_SQLITE
def test_lengthening_does_not_reset_the_sum_and_one_cut_made_twice_counts_once(running):
    for window in ("170d", "365d", "170d", "forever"):
        assert running.sweep(keep(window) + CHATS).ok
    assert braked(running.sweep(keep("150d") + CHATS)) == [("acme", "150d", 0.25)]


@ON_POSTGRES
def test_a_cut_measured_while_the_table_is_rewritten_is_braked(running, monkeypatch):
    real = measuring.expired
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"

    with psycopg.connect(running.url) as migration, ThreadPoolExecutor(1) as pool:

        def commit():
            wait_until(lambda: running.sql(waiting), "the count to wait for the table")
            migration.commit()

        def behind_a_migration(*arguments):
            monkeypatch.setattr(measuring, "expired", real)
            migration.execute("ALTER TABLE chats ALTER pinned TYPE text")
            pool.submit(commit)
            return real(*arguments)

        monkeypatch.setattr(measuring, "expired", behind_a_migration)
        assert braked(running.sweep(keep("3d") + CHATS)) == [("acme", "3d", 1)]
    assert running.left() == younger_than(365)


@ON_POSTGRES
def test_a_cut_whose_count_times_out_is_braked_until_it_can_be_counted(running, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(measuring, "SCAN_SECONDS", 0.05)
        patched.setattr(measuring.counts, "by_tenant", lambda c, *_: c.exec_driver_sql("SELECT pg_sleep(5)"))
        assert braked(running.sweep(keep("190d") + CHATS)) == [("acme", "190d", None)]
    assert running.left() == younger_than(365)
    assert running.sweep().ok
    assert running.left() == younger_than(190)


@ON_SQLITE
@pytest.mark.parametrize("with_workers", [True, False])
def test_a_file_with_fewer_layouts_does_not_get_a_cut_accepted_for_the_others(app, replica, with_workers):
    app.add("acme", [1], "chats")
    app.add("acme", AGES, "notes")
    both = CHATS + layout("notes")
    if with_workers:
        replica(keep("365d") + both)
    app.sweep(keep("365d") + both)

    app.sweep(keep("3d") + CHATS, job="janitor")

    assert not app.sweep(keep("3d") + both).ok
    assert app.left("notes") == younger_than(365)


@ON_SQLITE
def test_another_file_than_the_workers_changes_nothing_that_the_brake_remembers(running, replica):
    replica(keep("365d") + CHATS).turn()
    running.approve(keep("20d") + layout(tenant=None))
    running.add("globex", [1])
    before = state(running)

    for other in (keep("forever"), keep("190d"), keep("3d"), keep("20d")):
        for layouts in (CHATS, layout(tenant=None), layout(name="c") + layout("notes"), ""):
            running.sweep(other + layouts, job="janitor")

    assert state(running) == before


@ON_SQLITE
def test_another_file_gets_no_round_by_small_cuts_a_larger_share_or_a_tenant_not_yet_seen(running, replica):
    replica(keep("365d") + CHATS)
    running.add("new", AGES)

    assert running.sweep(keep("170d") + CHATS).ok
    result = running.sweep(keep("150d", '[brake]\nmax_share = "100%"') + CHATS)

    assert braked(result) == [("acme", "150d", 0.25), ("new", "150d", 0.25)]
    assert running.left() == younger_than(170) | younger_than(170, "new")
    running.approve()
    assert running.sweep().ok


@ON_SQLITE
def test_removing_the_longest_window_is_a_cut_for_unlabelled_contexts(app):
    app.add("", AGES)
    app.sweep(keep("30d", '[tenants.bank]\nkeep_contexts = "forever"') + CHATS)

    (cut,) = app.sweep(keep("30d") + CHATS).braked

    assert (
        str(cut)
        == "keep_contexts of data with no readable tenant cut from forever to 30d, newly expiring 85%"
    )
    assert app.left() == younger_than(365, "")
    app.approve()
    assert app.sweep().ok
    assert app.left() == younger_than(30, "")


@ON_SQLITE
def test_unlabelled_contexts_keep_the_window_of_a_tenant_whose_cut_is_braked(app):
    app.add("", [*range(1, 20), 100])
    app.add("bank", [100])
    app.sweep(keep("30d", '[tenants.bank]\nkeep_contexts = "forever"') + CHATS)

    app.sweep(keep("30d") + CHATS, tenant="default")

    assert {"100", "bank100"} < app.left()


def test_a_clock_far_behind_the_databases_fails_a_sweep_and_backdates_no_erasure(pg, monkeypatch):
    pg.add({"old": 40, "erased": 1})
    pg.policy("30d")
    monkeypatch.setattr(_database, "system_clock", lambda: system_clock() - timedelta(days=400))

    assert "400d behind the database's" in pg.run("sweep", status=1).err
    pg.erase("--context", "erased")

    assert pg.left() == {"old"}
    assert pg.store.query("SELECT bool_and(at > now() - interval '1 hour') FROM ebbtide_audit") == [(True,)]


@pytest.mark.parametrize(
    "line",
    [
        'keep_audit = "6m"',
        *(
            f'defaults.{key} = "6m"'
            for key in ("keep_contexts", "keep_history", "keep_deleted", "redact_after")
        ),
        'tenants.acme.keep_user_state = "6 m"',
        *(
            f'windows_from = {{ table = "t", tenant = "id", keep_contexts = "c", {setting} }}'
            for setting in ('unit = "m"', 'at_least = "6m"', 'at_most = "6m"', 'delay = "1m"')
        ),
    ],
)
def test_a_bare_m_is_refused_where_it_could_mean_months(lite, line):
    lite.add({"a day old": 1})
    lite.deployment.policy(line)
    assert "minutes or months" in " ".join(lite.run("sweep", status=2).err.split())
    assert lite.left() == {"a day old"}


def test_minutes_can_be_spelt_out_and_stay_short_where_months_make_no_sense(lite):
    lite.add({"a day old": 1})
    lite.policy("6min", 'sweep_schedule = "every 5m"\n[retry]\nfirst_delay = "1m"', finished_tasks="5m")
    lite.run("sweep")
    assert lite.left() == set()


def test_a_command_beside_an_older_file_still_makes_the_workers_copies_and_events(site):
    site.add({"old": 40, "erased": 1})
    site.policy("30d", '[webhook]\nurl = "http://127.0.0.1:9/"', deleted="7d")
    site.publish()
    site.policy("30d")

    site.run("sweep")
    site.erase("--context", "erased")

    assert site.store.query("SELECT context FROM ebbtide_events ORDER BY 1") == [("erased",), ("old",)]
    assert site.store.query("SELECT context FROM ebbtide_trash") == [("old",)]
