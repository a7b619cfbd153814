import enum

import pytest
from sqlalchemy import event

from ebbtide_store import (
    ConcurrentModification,
    InvalidInput,
    Store,
    Task,
    TaskAlreadyExists,
    TaskLimitReached,
    TaskNotFound,
)
from tests.native.support import everything, ids, together
from tests.support.data import NOW, sql


def test_a_task_starts_submitted_at_version_one(acme):
    created = acme.tasks.create("t1", context_id="c1")
    assert created == acme.tasks.get("t1") == Task("acme", "t1", "c1", None, "submitted", {}, 1, NOW, NOW)


def test_an_id_is_taken_only_in_its_own_tenant(store, acme):
    acme.tasks.create("t1", context_id="c1", data="acme's")
    with pytest.raises(TaskAlreadyExists):
        acme.tasks.create("t1", context_id="c2")
    store.tenant("globex").tasks.create("t1", context_id="c1", data="globex's")
    store.tenant("globex").tasks.update("t1", data="changed")
    store.tenant("globex").tasks.delete("t1")
    assert acme.tasks.get("t1").data == "acme's"


@pytest.mark.parametrize("tenant, task", [("acme", "absent"), ("globex", "t1")])
def test_an_absent_task_and_another_tenants_are_not_found(store, acme, clock, tenant, task):
    acme.tasks.create("t1", context_id="c1")
    before, tasks = everything(store), store.tenant(tenant).tasks
    clock.advance(hours=1)
    for call in (tasks.get, tasks.update, tasks.cancel, lambda task: tasks.merge(task, {"a": 1})):
        with pytest.raises(TaskNotFound):
            call(task)
    tasks.delete(task)
    assert everything(store) == before


def test_update_replaces_only_what_it_is_given(acme, clock):
    acme.tasks.create("t1", context_id="c1", owner="u1", state="working", data={"a": 1})
    clock.advance(minutes=1)
    changed = acme.tasks.update("t1", data={"b": 2})
    assert changed == Task("acme", "t1", "c1", "u1", "working", {"b": 2}, 2, NOW, clock.now)
    assert acme.tasks.update("t1", state="completed").data == {"b": 2}
    assert acme.tasks.update("t1", data=None).data is None
    assert acme.tasks.cancel("t1") == Task("acme", "t1", "c1", "u1", "canceled", None, 5, NOW, clock.now)


def test_a_stale_version_is_refused(acme):
    acme.tasks.create("t1", context_id="c1")
    current = acme.tasks.update("t1", state="working", expected_version=1)
    for call in (acme.tasks.update, acme.tasks.cancel, lambda *a, **k: acme.tasks.merge(*a, {}, **k)):
        for version in (0, 1, 3):
            with pytest.raises(ConcurrentModification, match="at version 2"):
                call("t1", expected_version=version)
    assert acme.tasks.get("t1") == current


def test_merge_sets_top_level_keys(acme):
    acme.tasks.create("t1", context_id="c1", data={"keep": 1, "swap": {"a": 1}})
    merged = acme.tasks.merge("t1", {"swap": {"b": 2}, "new": None}, state="completed")
    assert (merged.data, merged.state) == ({"keep": 1, "swap": {"b": 2}, "new": None}, "completed")


def test_merge_never_discards_data_that_is_not_an_object(acme):
    acme.tasks.create("t1", context_id="c1", data=[1])
    for keys in ({"a": 1}, [("a", 1)]):
        with pytest.raises(InvalidInput, match="use update"):
            acme.tasks.merge("t1", keys)
    assert acme.tasks.get("t1").data == [1]


def test_states_are_stored_in_one_spelling_and_unknown_ones_as_they_came(acme, migrated):
    class McpState(enum.StrEnum):
        CANCELLED = "cancelled"

    spellings = {
        "input-required": "input_required",
        "input_required": "input_required",
        "TASK_STATE_INPUT_REQUIRED": "input_required",
        "auth-required": "auth_required",
        "TASK_STATE_COMPLETED": "completed",
        "TASK_STATE_WORKING": "working",
        "TASK_STATE_UNSPECIFIED": "unknown",
        McpState.CANCELLED: "canceled",
        "canceled": "canceled",
        "Completed": "Completed",
        "needs-review": "needs-review",
    }
    for given in spellings:
        acme.tasks.create(given, context_id="c1", state=given)
        assert acme.tasks.update(given, state=given).state == spellings[given]
        assert given in ids(acme.tasks.list(state=given))
    assert dict(sql(migrated, "SELECT id, state FROM ebbtide_tasks")) == spellings


def test_one_of_many_creates_wins(acme):
    outcomes = together(8, lambda n: acme.tasks.create("t1", context_id=f"c{n % 4}").version)
    assert (outcomes.count(1), outcomes.count(TaskAlreadyExists)) == (1, 7)


def test_one_of_many_updates_from_a_version_wins(acme):
    acme.tasks.create("t1", context_id="c1")
    outcomes = together(8, lambda n: acme.tasks.update("t1", data=n, expected_version=1).data)
    assert [n for n in outcomes if n is not ConcurrentModification] == [acme.tasks.get("t1").data]


def test_updates_take_turns_and_merges_lose_no_key(acme):
    acme.tasks.create("t1", context_id="c1")

    def write(n):
        merges = [acme.tasks.merge("t1", {f"{n}.{i}": i}).version for i in range(5)]
        return [*merges, acme.tasks.update("t1", state="working").version]

    assert sorted(version for versions in together(8, write) for version in versions) == [*range(2, 50)]
    assert acme.tasks.get("t1").data == {f"{n}.{i}": i for n in range(8) for i in range(5)}


def test_threads_share_a_database_in_memory():
    with Store.open("sqlite:///:memory:") as store:
        acme = store.tenant("acme")
        acme.tasks.create("t1", context_id="c1")
        together(8, lambda n: [acme.tasks.merge("t1", {str(n): n}), acme.tasks.list()])
        assert acme.tasks.get("t1").data == {str(n): n for n in range(8)}


@pytest.fixture
def capped(store, migrated):
    with Store.open(migrated, max_tasks=3) as opened:
        yield opened


def test_the_cap_is_per_tenant_and_says_how_to_lift_it(capped):
    tasks = capped.tenant("acme").tasks
    for task in "abc":
        tasks.create(task, context_id="c1")
    before = everything(capped)
    with pytest.raises(TaskLimitReached, match=r"cap of 3 tasks.*max_tasks.*keep_finished_tasks"):
        tasks.create("d", context_id="c2")
    with pytest.raises(TaskAlreadyExists):
        tasks.create("a", context_id="c1")
    assert everything(capped) == before
    assert tasks.update("a", state="completed").version == 2
    assert capped.tenant("globex").tasks.create("d", context_id="c2").version == 1


def test_the_cap_is_exact_under_concurrent_writers_as_tasks_come_and_go(capped, migrated):
    tasks = capped.tenant("acme").tasks
    for attempt, room in enumerate([3, 1, 2, 0]):
        outcomes = together(8, lambda n, a=attempt: tasks.create(f"{a}.{n}", context_id=f"c{n}").version)
        assert (outcomes.count(1), outcomes.count(TaskLimitReached)) == (room, 8 - room)
        held = ids(tasks.list())
        if attempt == 0:
            tasks.delete(held[0])
        if attempt == 1:
            sql(migrated, "DELETE FROM ebbtide_tasks WHERE id <> :id", {"id": held[0]})


def test_tasks_made_without_a_cap_count_against_one(capped, migrated):
    with Store.open(migrated, max_tasks=None) as uncapped:
        for task in "abcde":
            uncapped.tenant("acme").tasks.create(task, context_id="c1")
    with pytest.raises(TaskLimitReached):
        capped.tenant("acme").tasks.create("f", context_id="c1")


def test_create_counts_no_rows_below_the_cap_or_while_hovering_at_it(capped):
    statements, tasks = [], capped.tenant("acme").tasks
    event.listen(capped._database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    for n in range(10):
        tasks.delete(str(n - 3))
        tasks.create(str(n), context_id="c1")
    assert not [statement for statement in statements if "count(" in statement]
    with pytest.raises(TaskLimitReached):
        tasks.create("more", context_id="c1")
    assert "count(" in statements[-1]


@pytest.mark.parametrize("cap", [0, -1, True, 1.5, "10"])
def test_a_bad_cap_is_refused(cap):
    with pytest.raises(InvalidInput, match="max_tasks"):
        Store.open("sqlite://", max_tasks=cap)
