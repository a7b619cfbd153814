"""A worker notices a migration before its next deletion, and its gauges raise an alert."""

import pytest
from structlog.testing import capture_logs

from ebbtide_schedules.policy import watcher
from tests.layouts.support import only
from tests.schema.support import CHATS, ids, on_delete
from tests.service.support import HOURLY, Replica

pytestmark = only("custom", "fast", "sqlite")


@pytest.fixture
def worker(site, db, clock, tmp_path, monkeypatch):
    """It has started, and has found nothing amiss. Its first sweep is due within the hour."""
    monkeypatch.setattr(watcher, "_SETTLE_SECONDS", 0)
    replica = Replica(site.url, clock, tmp_path / "worker.toml", HOURLY + CHATS)
    replica.tick()
    assert gauges(replica) == {"stopped": 0, "unaccounted": 0}
    yield replica
    replica.database.close()


def gauges(worker):
    worker.scrape()
    stopped, unaccounted = (
        worker.series(name, "layout") for name in ("layout_stopped", "unaccounted_tables")
    )
    return {"stopped": stopped["chats"], "unaccounted": unaccounted["chats"]}


def an_hour_later(worker, clock):
    """The gauges after the next sweep, and what was logged."""
    clock.advance(hours=1)
    with capture_logs() as logs:
        worker.turn()
        return gauges(worker), {entry["event"]: entry for entry in logs}


def allow(worker, line):
    worker.path.write_text(HOURLY + CHATS + line)


def test_a_new_cascade_stops_the_layout_until_the_policy_names_the_table(worker, db, clock):
    db.run(
        "CREATE TABLE invoices (id text PRIMARY KEY, chat_id text REFERENCES chats ON DELETE CASCADE)",
        "INSERT INTO invoices VALUES ('today', 'old')",
    )

    shown, logs = an_hour_later(worker, clock)

    assert shown == {"stopped": 1, "unaccounted": 1}
    assert 'may_change = ["invoices"]' in logs["layout_stopped"]["error"]
    assert (ids(db), ids(db, "invoices")) == ({"old", "other", "live"}, {"today"})

    allow(worker, 'leave = ["invoices"]')

    assert an_hour_later(worker, clock)[0]["stopped"] == 0
    assert (ids(db), ids(db, "invoices")) == ({"old", "live"}, {"today"})


def test_a_new_trigger_is_logged_and_changes_nothing(worker, db, clock):
    db.run("CREATE TABLE tally (id text)")
    on_delete(db, "chats", "INSERT INTO tally VALUES ('one more')")

    shown, logs = an_hour_later(worker, clock)

    assert shown == {"stopped": 0, "unaccounted": 1}
    assert 'may_change = ["tally"]' in logs["layout_warning"]["advice"]
    assert (ids(db), ids(db, "tally")) == ({"old", "other", "live"}, set())


def test_a_new_table_that_only_names_a_chat_raises_the_alert_and_stops_no_sweep(worker, db, clock):
    db.run("CREATE TABLE ratings (id text, chat_id text)", "INSERT INTO ratings VALUES ('good', 'old')")

    shown, logs = an_hour_later(worker, clock)

    assert shown == {"stopped": 0, "unaccounted": 1}
    assert logs["table_not_accounted_for"]["tables"] == ["ratings"]
    assert (ids(db), ids(db, "ratings")) == ({"live"}, {"good"})
    assert "table_not_accounted_for" not in an_hour_later(worker, clock)[1]

    allow(worker, 'leave = ["ratings"]')

    assert an_hour_later(worker, clock)[0] == {"stopped": 0, "unaccounted": 0}
