"""Who is due, and when."""

from datetime import UTC, datetime, timedelta

from ebbtide_schedules.timetable import SOON
from ebbtide_store.sweep import pauses
from tests.service.support import HOURLY, NIGHTLY, contexts, parts
from tests.support.data import DAY, NOW, sql
from tests.support.stores import A2aRs, Context

HOUR = timedelta(hours=1)


def test_each_tenant_is_swept_at_its_own_time_and_not_before(replica, seed, clock, url):
    for tenant in ("acme", "oslo", "often"):
        seed(tenant, f"{tenant}-old")
    seed("acme", "acme-recent", days=28)
    worker = replica(
        NIGHTLY + '[tenants.oslo]\ntimezone = "Europe/Oslo"\n[tenants.often]\nsweep_schedule = "every 6h"'
    )
    assert worker.turn() == ["often"]
    assert worker.row("often").due_at == NOW + 6 * HOUR

    for tenant, hour in ("oslo", 1), ("acme", 3):
        due = datetime(2025, 6, 2, hour, tzinfo=UTC)
        clock.now = due - timedelta(seconds=1)
        assert worker.turn() == []
        assert f"{tenant}-old" in contexts(url)
        clock.now = due
        assert worker.turn() == [tenant]
        assert (worker.row(tenant).last_success_at, worker.row(tenant).due_at) == (due, due + DAY)
    assert contexts(url) == {"acme-recent"}


def test_the_janitor_has_its_own_schedule_and_leaves_the_conversation(replica, seed, clock, url):
    seed("acme", "finished", days=1)
    seed("acme", "working", days=1, state="working")
    worker = replica(NIGHTLY + 'keep_finished_tasks = "1h"')
    assert worker.turn() == ["acme"]
    assert (parts(url, "finished"), parts(url, "working")) == ((0, 2), (1, 2))
    assert worker.row("acme", "janitor").due_at == NOW + timedelta(minutes=5)
    assert worker.row("acme").last_run_at is None


def test_a_tenant_with_nothing_to_delete_gets_no_job_and_succeeds(replica, seed, url):
    seed("recent", "a", days=29)
    seed("unfinished", "b", state="working")
    seed("forever", "c")
    worker = replica(HOURLY + '[tenants.forever]\nkeep_contexts = "forever"\n[tenants.absent]')
    assert worker.turn() == []
    for tenant in ("recent", "unfinished", "forever", "absent"):
        assert (worker.row(tenant).last_success_at, worker.row(tenant).due_at) == (NOW, NOW + HOUR)
    assert contexts(url) == {"a", "b", "c"}


def test_many_blocked_contexts_neither_earn_a_job_nor_hide_an_expired_one(replica, seed, url):
    for tenant in ("blocked", "mixed"):
        seed(tenant, *(f"{tenant}-{n}" for n in range(6)), state="working")
    seed("mixed", "old")
    assert replica().turn() == ["mixed"]
    assert len(contexts(url)) == 12


def test_a_tenant_is_not_hidden_by_old_rows_that_do_not_say_whose_they_are(replica, url):
    store = A2aRs(url).create()
    kept = {f"kept-{n}" for n in range(15)}
    store.add_many(Context(name, NOW - 40 * DAY, owner="bank") for name in kept)
    store.add("old", NOW - 40 * DAY, owner="acme")
    store.add("unowned", NOW - 40 * DAY, owner=None)
    tenants = '[tenants.default]\n[tenants.bank]\nkeep_contexts = "forever"\n'
    worker = replica(HOURLY + tenants + store.section(tenant_from="owner"))
    assert worker.turn() == ["acme", "default"]
    assert store.contexts() == kept


def test_runs_missed_in_downtime_happen_once(replica, seed, clock, url):
    seed("acme", "old")
    assert replica(NIGHTLY).turn() == []
    clock.advance(days=5)
    restarted = replica(NIGHTLY)
    assert restarted.turn() == ["acme"]
    seed("acme", "imported")
    clock.advance(minutes=1)
    assert restarted.turn() == []
    assert restarted.row("acme").due_at == datetime(2025, 6, 7, 3, tzinfo=UTC)
    assert contexts(url) == {"imported"}


def test_a_changed_schedule_takes_effect_at_once_in_both_directions(replica, seed, clock, url):
    seed("acme", "first")
    worker = replica(NIGHTLY)
    assert worker.turn() == []
    worker.path.write_text(HOURLY)
    assert worker.turn() == ["acme"]

    seed("acme", "second")
    worker.path.write_text(NIGHTLY)
    assert worker.turn() == []
    clock.advance(hours=2)
    assert worker.turn() == []
    assert contexts(url) == {"second"}


def test_a_run_that_ends_after_the_schedule_changed_does_not_restore_the_old_one(replica, seed, clock):
    seed("acme", "old")
    worker, other = replica(NIGHTLY), replica(NIGHTLY)
    worker.turn()
    clock.advance(hours=15)

    def change_meanwhile(*_):
        for each in (worker, other):
            each.path.write_text(HOURLY)
            each.watcher.check()
        other.tick()

    worker.runner.observer = change_meanwhile
    assert worker.turn() == ["acme"]
    other.turn()
    assert other.row("acme").due_at == clock.now + HOUR


def test_a_new_tenant_is_found_without_being_listed(replica, seed, clock, url):
    worker = replica()
    worker.turn()
    seed("newcomer", "old")
    clock.advance(seconds=5)
    assert worker.turn() == ["newcomer"]
    assert contexts(url) == set()


def test_a_replica_that_has_not_yet_seen_a_tenant_does_not_call_its_run_a_success(replica, seed, clock, url):
    worker = replica(NIGHTLY + "[tenants.acme]")
    clock.now = datetime(2025, 6, 2, 2, 59, 59, tzinfo=UTC)
    worker.turn()
    seed("acme", "imported")
    clock.advance(seconds=1)
    assert worker.turn() == ["acme"]
    assert contexts(url) == set()


def test_a_paused_tenant_keeps_its_run_until_it_is_resumed(replica, seed, url, tiny_slices):
    seed("acme", "a1", "a2")
    seed("globex", "g1")
    worker = replica()
    pauses.pause(worker.database, "globex", actor="test")
    assert worker.tick() == ["acme"]
    worker.do(worker.queue.popleft())
    pauses.pause(worker.database, "acme", actor="test")
    worker.drain()
    assert (worker.turn(), contexts(url)) == ([], {"a2", "g1"})
    assert worker.row("acme").last_success_at is None

    for tenant in ("acme", "globex"):
        pauses.resume(worker.database, tenant, actor="test")
    assert (worker.turn(), contexts(url)) == (["acme", "globex"], set())


def test_a_layout_that_stops_is_reported_and_the_others_go_on(replica, seed, clock, url):
    store = A2aRs(url).create()
    worker = replica(HOURLY + "[layouts.native]\n" + store.section())
    worker.turn()
    seed("acme", "old")
    store.add("foreign", NOW - 40 * DAY)
    clock.now += HOUR
    store.run("ALTER TABLE task_history RENAME TO moved")
    worker.turn()
    worker.scrape()
    assert contexts(url) == set()
    assert worker.series("layout_stopped", "layout") == {"native": 0, "a2a-rs": 1}
    assert "task_history" in worker.row("acme").last_error

    store.run("ALTER TABLE moved RENAME TO task_history")
    clock.now += SOON
    worker.turn()
    assert (store.contexts(), worker.row("acme").last_error) == (set(), None)


def test_its_own_tables_stay_bounded(replica, seed, clock, url):
    def tenants_in(table):
        return {tenant for (tenant,) in sql(url, f"SELECT tenant FROM ebbtide_{table} WHERE tenant > ''")}

    seed("left", "old")
    seed("stays", "busy", state="working")
    worker = replica('keep_audit = "10d"\n' + HOURLY)
    worker.turn()
    clock.advance(minutes=1)
    worker.turn()
    clock.advance(days=9)
    worker.turn()
    assert (tenants_in("audit"), tenants_in("schedules")) == ({"left"}, {"left", "stays"})
    clock.advance(days=2)
    worker.turn()
    # The evidence that retention ran is kept for longer.
    assert sql(url, "SELECT count(*) FROM ebbtide_audit WHERE action NOT IN ('ran', 'publish')") == [(0,)]
    assert sql(url, "SELECT count(*) FROM ebbtide_batches") == [(0,)]
    assert tenants_in("schedules") == tenants_in("windows") == {"stays"}


def test_a_short_absence_does_not_make_the_brake_forget_a_tenant(replica, seed, clock, url):
    seed("acme", "old", days=-60)
    worker = replica()
    worker.turn()
    for step in {"days": 100}, {"minutes": 1}:
        clock.advance(**step)
        worker.turn()
    assert contexts(url) == set()

    seed("acme", "recent", days=-90)
    worker.path.write_text(HOURLY.replace("30d", "3d"))
    clock.advance(hours=1)
    worker.turn()
    assert contexts(url) == {"recent"}
    assert "braked" in worker.row("acme").last_error
