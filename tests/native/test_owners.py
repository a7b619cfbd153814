import pytest

from ebbtide_store import OwnerMismatch, Recap, TaskNotFound
from tests.native.support import everything, ids, together

VIEWS = [
    ({}, {"u1", "u2", "nobody"}),
    ({"owner": "u1"}, {"u1", "nobody"}),
    ({"owner": None}, {"nobody"}),
    ({"owner": "u1", "require_owner": True}, {"u1"}),
    ({"owner": None, "require_owner": True}, set()),
    ({"require_owner": True}, set()),
]


@pytest.mark.parametrize("who, visible", VIEWS)
def test_one_rule_decides_who_reaches_what(store, acme, who, visible):
    for name, owner in [("u1", "u1"), ("u2", "u2"), ("nobody", None)]:
        acme.tasks.create(name, context_id=name, owner=owner)
        acme.conversations.append(name, "hello")
        acme.state.for_context(name).set("topic", "billing")
    for page in (acme.tasks.list(**who), store.list_tasks(["acme", "globex"], **who)):
        assert (set(ids(page)), page.total) == (visible, len(visible))

    for name in ("u1", "u2", "nobody"):
        state = acme.state.for_context(name, **who)
        calls = [
            lambda task: acme.tasks.get(task, **who),
            lambda task: acme.tasks.update(task, state="working", **who),
            lambda task: acme.tasks.merge(task, {"a": 1}, **who),
            lambda task: acme.tasks.cancel(task, **who),
            lambda task: acme.push_configs.set(task, "hook", {}, **who),
        ]
        if name in visible:
            for call in calls:
                call(name)
            assert len(acme.conversations.messages(name, **who)) == len(state.all()) == 1
            assert len(acme.push_configs.list(name, **who)) == 1
            acme.tasks.delete(name, **who)
            continue
        acme.push_configs.set(name, "hook", {})
        before = everything(store)
        for call in calls:
            with pytest.raises(TaskNotFound):
                call(name)
        with pytest.raises(OwnerMismatch):
            state.set("topic", "theft")
        with pytest.raises(OwnerMismatch):
            state.remove("topic")
        acme.tasks.delete(name, **who)
        acme.push_configs.delete(name, **who)
        assert acme.conversations.messages(name, **who) == acme.push_configs.list(name, **who) == []
        assert acme.conversations.recap(name, **who) == Recap(None, [])
        assert (state.get("topic"), state.keys(), state.all()) == (None, [], {})
        assert everything(store) == before
    assert set(ids(acme.tasks.list())) == {"u1", "u2", "nobody"} - visible


def test_a_write_that_names_another_owner_is_refused(store, acme, clock):
    acme.conversations.append("c1", "hello", owner="u1")
    before = everything(store)
    clock.advance(hours=1)
    for write in (
        lambda: acme.tasks.create("t1", context_id="c1", owner="u2"),
        lambda: acme.conversations.append("c1", "mine", owner="u2"),
        lambda: acme.conversations.add_digest("c1", "mine", through_seq=1, owner="u2"),
    ):
        with pytest.raises(OwnerMismatch) as refusal:
            write()
        assert "u1" not in str(refusal.value)
    assert everything(store) == before


def test_every_task_in_an_owned_context_is_that_owners(store, acme):
    store.tenant("globex").tasks.create("namesake", context_id="c1")
    acme.tasks.create("elsewhere", context_id="c2")
    acme.tasks.create("before", context_id="c1")
    acme.conversations.append("c1", "hello", owner="u1")
    assert acme.tasks.create("after", context_id="c1").owner == "u1"
    assert set(ids(acme.tasks.list(owner="u1", require_owner=True))) == {"before", "after"}
    assert set(ids(store.list_tasks(["acme", "globex"], owner="u2"))) == {"elsewhere", "namesake"}


@pytest.mark.parametrize("already_open", [False, True])
def test_one_of_many_first_owners_wins(acme, already_open):
    if already_open:
        acme.conversations.append("c1", "hello")
    outcomes = together(8, lambda n: acme.tasks.create(f"t{n}", context_id="c1", owner=f"u{n}"))
    assert [task for task in outcomes if task is not OwnerMismatch] == acme.tasks.list().tasks
    assert outcomes.count(OwnerMismatch) == 7


def test_push_configs_on_an_unowned_task_are_private_and_lapse_when_it_is_claimed(acme):
    acme.tasks.create("t1", context_id="c1")
    for owner in ("u1", "u2", None):
        acme.push_configs.set("t1", "hook", f"for {owner}", owner=owner)
    for owner in ("u1", "u2", None):
        assert [config.data for config in acme.push_configs.list("t1", owner=owner)] == [f"for {owner}"]
    assert [config.owner for config in acme.push_configs.list("t1")] == [None, "u1", "u2"]
    acme.conversations.append("c1", "hello", owner="u1")
    assert [config.owner for config in acme.push_configs.list("t1")] == ["u1"]
