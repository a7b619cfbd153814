"""A sweep goes by one time and one lock for each context, and the same for each owner's state."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from ebbtide_store import (
    ConcurrentModification,
    InvalidInput,
    Retention,
    Store,
    TaskAlreadyExists,
    TaskNotFound,
)
from ebbtide_store.native.tables import contexts, messages, push_configs, tasks, users
from tests.native.support import empty, everything, rows
from tests.support.data import DAY, NOW, sql
from tests.support.servers import wait_until

OPENING = {
    "create": lambda acme: acme.tasks.create("t2", context_id="c1"),
    "append": lambda acme: acme.conversations.append("c1", "hello"),
    "digest": lambda acme: acme.conversations.add_digest("c1", "nothing yet", through_seq=0),
    "set state": lambda acme: acme.state.for_context("c1").set("a", 2),
}
NEEDING_THE_TASK = {
    "update": lambda acme: acme.tasks.update("t1", state="failed"),
    "merge": lambda acme: acme.tasks.merge("t1", {"a": 1}),
    "cancel": lambda acme: acme.tasks.cancel("t1"),
    "set push config": lambda acme: acme.push_configs.set("t1", "other", {}),
}
REMOVING = {
    "delete": lambda acme: acme.tasks.delete("t1"),
    "remove state": lambda acme: acme.state.for_context("c1").remove("a"),
    "delete push config": lambda acme: acme.push_configs.delete("t1"),
}
WRITES = OPENING | NEEDING_THE_TASK | REMOVING


def seed(acme):
    acme.tasks.create("t1", context_id="c1", owner="u1", state="completed")
    acme.push_configs.set("t1", "hook", {})
    acme.conversations.append("c1", "old")
    acme.state.for_context("c1").set("a", 1)
    acme.state.for_user("u1").set("a", 1)


@pytest.mark.parametrize("shift, expected", [(DAY, NOW + DAY), (-DAY, NOW)])
def test_every_write_dates_its_context_alone_and_never_backwards(store, migrated, clock, shift, expected):
    for name, write in WRITES.items():
        empty(migrated)
        clock.now = NOW
        seed(store.tenant("acme"))
        store.tenant("acme").conversations.append("c2", "old")
        store.tenant("globex").tasks.create("t1", context_id="c1")
        clock.now += shift
        write(store.tenant("acme"))
        dates = rows(store, contexts.c.tenant, contexts.c.id, contexts.c.updated_at)
        assert dates == [("acme", "c1", expected), ("acme", "c2", NOW), ("globex", "c1", NOW)], name
        assert rows(store, users.c.updated_at) == [(NOW,)], name


def test_a_slow_clock_does_not_age_a_task(acme, clock):
    seed(acme)
    clock.advance(days=-1)
    assert acme.tasks.cancel("t1").updated_at == NOW


def test_writes_to_user_state_date_its_owner_and_never_backwards(store, acme, clock):
    seed(acme)
    state = acme.state.for_user("u1")
    for write in (lambda: state.set("b", 1), lambda: state.remove("b")):
        latest = clock.now + 2 * DAY
        for clock.now in (latest, latest - DAY):
            write()
            assert rows(store, users.c.updated_at) == [(latest,)]
    assert rows(store, contexts.c.updated_at) == [(NOW,)]


def test_reads_and_refused_writes_change_nothing(store, acme, clock):
    seed(acme)
    before = everything(store)
    clock.advance(days=1)
    for read in (acme.conversations.messages, acme.conversations.recap, acme.push_configs.list):
        for name in ("c1", "t1", "absent"):
            read(name)
    assert acme.tasks.list().tasks == [acme.tasks.get("t1")]
    assert acme.state.for_context("c1").all() == acme.state.for_user("u1").all() == {"a": 1}
    with pytest.raises(ConcurrentModification):
        acme.tasks.update("t1", expected_version=9)
    with pytest.raises(TaskAlreadyExists):
        acme.tasks.create("t1", context_id="new")
    assert everything(store) == before


def test_what_a_request_handler_holds_cannot_sweep(acme):
    for held in (acme, acme.tasks, acme.conversations, acme.state, acme.push_configs):
        with pytest.raises(InvalidInput, match="needs the Store"):
            Retention(held)


def behind(url, lock, deletions, write):
    """Runs the write while another transaction holds that lock, and then deletes from those tables."""
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with Store.open(url) as store, ThreadPoolExecutor() as threads, psycopg.connect(url) as deleter:
        empty(url)
        seed(store.tenant("acme"))
        deleter.execute(f"SELECT 1 FROM ebbtide_{lock} FOR UPDATE NOWAIT")
        outcome = threads.submit(write, store.tenant("acme"))
        wait_until(lambda: sql(url, waiting), "the write to wait", seconds=10)
        for table in deletions:
            deleter.execute(f"DELETE FROM ebbtide_{table}")
        deleter.commit()
        return type(outcome.exception()), {
            table.name: len(rows(store, table)) for table in (contexts, tasks, messages, push_configs)
        }


def test_a_write_that_waited_for_a_sweep_starts_afresh_or_finds_nothing(pg_url):
    whole = ["push_configs", "tasks", "messages", "digests", "context_state", "contexts"]
    for name, write in WRITES.items():
        error, left = behind(pg_url, "contexts", whole, write)
        assert error is (TaskNotFound if name in NEEDING_THE_TASK else type(None)), name
        assert list(left.values()) == [name in OPENING, name == "create", name == "append", 0], name


def test_a_write_that_waited_for_the_janitor_leaves_no_push_config_behind(pg_url):
    for name, write in NEEDING_THE_TASK.items():
        error, left = behind(pg_url, "tasks", ["push_configs", "tasks"], write)
        assert (error, list(left.values())) == (TaskNotFound, [1, 0, 1, 0]), name
