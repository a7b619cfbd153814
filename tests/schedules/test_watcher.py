"""The published policy is the file of a live worker, and while files differ the longest keeping wins."""

import contextlib
import sqlite3

import pytest

from ebbtide_schedules.policy.policy_file import PolicyInvalid
from ebbtide_schedules.policy.published import ALIVE, Published
from ebbtide_worker.reports import notices
from tests.schedules.support import keep, layout

ON_SQLITE = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
# With the brake off, only the workers' files keep anything.
NO_BRAKE = '[brake]\nmax_share = "100%"\n'


def policy(window, more="", layouts=None):
    return NO_BRAKE + keep(window, more) + (layouts or layout())


def live_for(seconds, clock, *workers):
    for _ in range(seconds // 5):
        clock.advance(seconds=5)
        for worker in workers:
            worker.turn()


def published_days(worker):
    return Published(worker.database).last_valid().policy.defaults.keep_contexts.days


def copy(source, target):
    with (
        contextlib.closing(sqlite3.connect(source)) as one,
        contextlib.closing(sqlite3.connect(target)) as two,
    ):
        one.backup(two)


def test_an_old_replica_that_comes_and_goes_deletes_nothing_and_leaves_nothing_in_force(app, replica, clock):
    app.add("acme", [100, 400])
    worker, old = replica(policy("365d")), replica(policy("30d"))
    live_for(10, clock, old, worker)
    assert app.sweep(policy("30d")).ok
    (notice,) = notices.every(worker.database, worker.watcher.current())
    assert "policy files differ" in notice.message

    live_for(40, clock, worker)

    assert (app.left(), published_days(worker), Published(worker.database).differing()) == (
        {"acme100"},
        365,
        {},
    )


@ON_SQLITE
@pytest.mark.parametrize("how", ["leaves", "dies"])
def test_a_shorter_window_applies_once_the_last_worker_with_the_longer_has_gone(app, replica, clock, how):
    app.add("acme", [100])
    old, new = replica(policy("365d")), replica(policy("30d"))
    live_for(40, clock, old, new)
    if how == "leaves":
        old.watcher.leave()
    else:
        live_for(20, clock, new)
    assert app.left() == {"acme100"}

    live_for(5 if how == "leaves" else 15, clock, new)

    assert (app.left(), published_days(new)) == (set(), 30)
    new.watcher.leave()
    assert Published(new.database).last_valid().policy.defaults.keep_contexts.days == 30


@ON_SQLITE
def test_after_an_outage_the_others_are_not_taken_for_dead_at_once(app, replica, clock):
    app.add("acme", [100])
    slow, quick = replica(policy("365d")), replica(policy("30d"))
    clock.advance(hours=1)
    live_for(25, clock, quick)
    live_for(40, clock, slow, quick)
    assert app.left() == {"acme100"}


@ON_SQLITE
def test_a_restored_database_does_not_bring_back_its_policy(app, replica, clock, url, tmp_path):
    app.add("acme", [100])
    one, other = replica(policy("40d")), replica(policy("40d"))
    copy(url.removeprefix("sqlite:///"), tmp_path / "backup")
    one.path.write_text(policy("400d"))
    one.watcher.check()
    live_for(5, clock, other)

    copy(tmp_path / "backup", url.removeprefix("sqlite:///"))
    # The one with the old file is first, and finds only the backup's word on the mended one.
    live_for(10, clock, other, one)
    other.watcher.leave()
    live_for(40, clock, one)

    assert (app.left(), published_days(one)) == ({"acme100"}, 400)


@ON_SQLITE
@pytest.mark.parametrize(
    ("stricter", "left"),
    [
        (policy("30d", '[tenants.acme]\nkeep_contexts = "forever"'), {"acme100", "acme101", "100"}),
        (policy("30d", layouts=layout(more='keep = [{ column = "pinned", is = true }]')), {"acme101"}),
        (policy("30d", layouts=layout(tenant=None)), {"acme100", "acme101", "100", "b100"}),
        (policy("30d", layouts=layout("notes")), {"acme100", "acme101", "100", "b100"}),
        (
            policy("30d", '[windows_from]\ntable = "orgs"\ntenant = "id"\nkeep_contexts = "days"'),
            {"acme100", "acme101", "100", "b100"},
        ),
    ],
    ids=["tenant", "keep rule", "tenancy", "other layout", "windows_from"],
)
def test_nothing_goes_that_one_file_would_keep(app, replica, clock, stricter, left):
    app.add_many(["acme", "b", ""], [100])
    app.add("acme", [101])
    app.sql("UPDATE chats SET pinned = true WHERE id = 'acme101'")
    loose = replica(policy("30d", "[tenants.default]"))
    replica(stricter)
    live_for(10, clock, loose)
    assert app.left() == left


@ON_SQLITE
def test_the_pause_for_a_broken_file_ends_with_its_worker_and_stops_no_erasure(app, replica, clock):
    app.add("acme", [100])
    broken, other = replica(policy("30d")), replica(policy("30d"))
    broken.path.write_text("[defaults")
    assert list(broken.watcher.last_valid().layouts) == ["chats"]
    with pytest.raises(PolicyInvalid):
        other.turn()
    clock.now += ALIVE
    other.watcher.check()
    live_for(5, clock, other)
    assert app.left() == set()


@ON_SQLITE
def test_a_workers_file_that_this_release_cannot_read_pauses_deleting_while_it_lives(app, replica, clock):
    app.add("acme", [100])
    worker, other = replica(policy("30d")), replica(policy("31d"))
    app.sql(
        "UPDATE ebbtide_workers SET edition = 'e', text = 'later_key = 1' WHERE actor = :it",
        {"it": other.path.stem},
    )
    with pytest.raises(PolicyInvalid, match="later_key"):
        worker.turn()
    clock.now += ALIVE
    worker.watcher.check()
    live_for(5, clock, worker)
    assert app.left() == set()


@ON_SQLITE
def test_the_published_file_stays_while_any_worker_has_it(app, replica):
    first, stray, _ = replica(policy("365d")), replica(policy("30d")), replica(policy("365d"))
    first.watcher.leave()
    assert published_days(stray) == 365


@ON_SQLITE
def test_the_audit_says_what_changed_and_keeps_a_url_to_itself(app, replica):
    worker = replica(policy("90d"))
    more = '[tenants.bank]\nkeep_contexts = "forever"\n[webhook]\nurl = "http://u:secret@127.0.0.1/"'
    worker.path.write_text(policy("30d", more, layout(tenant=None)))
    worker.watcher.check()
    worker.path.write_text("# A comment.\n" + worker.path.read_text())
    digest = worker.watcher.current().digest

    _, (_, reason) = app.audit("publish")
    assert reason == (
        f'policy {digest}: defaults.keep_contexts from 90d to 30d; layouts.chats.tenant from "org" to unset; '
        "tenants.bank.keep_contexts from unset to forever; webhook.url set"
    )
