import pytest

from ebbtide_store import Digest, InvalidInput, Message, PushConfig, Recap, TaskNotFound
from ebbtide_store.native.tables import contexts, push_configs, users
from tests.native.support import rows, together
from tests.support.data import NOW


def test_messages_keep_their_order_and_come_in_pages(store, acme, clock):
    for n in range(1, 6):
        assert acme.conversations.append("c1", {"n": n}) == Message(n, {"n": n}, clock.now)
        clock.advance(seconds=-1)
    assert acme.conversations.append("c2", "other").seq == 1

    def page(**options):
        return [message.data["n"] for message in acme.conversations.messages("c1", **options)]

    assert page() == page(limit=2**63 - 1) == [1, 2, 3, 4, 5]
    assert [page(after=after, limit=2) for after in (0, 2, 4, 2**63 - 1)] == [[1, 2], [3, 4], [5], []]
    assert acme.conversations.messages("absent") == store.tenant("globex").conversations.messages("c1") == []
    for name, value in [("after", -1), ("after", 2**63), ("limit", 0), ("limit", "2")]:
        with pytest.raises(InvalidInput, match=name):
            page(**{name: value})


def test_concurrent_appends_each_get_their_own_place(acme):
    appended = together(8, lambda n: [acme.conversations.append("c1", [n, i]) for i in range(5)])
    stored = acme.conversations.messages("c1")
    assert [message.seq for message in stored] == [*range(1, 41)]
    assert sorted((message for own in appended for message in own), key=lambda m: m.seq) == stored


def test_a_recap_is_the_furthest_digest_and_what_follows(acme):
    talk = acme.conversations
    assert talk.recap("c1") == Recap(None, [])
    said = [talk.append("c1", n) for n in range(4)]
    assert talk.recap("c1") == Recap(None, said)
    talk.add_digest("c1", "draft", through_seq=3)
    talk.add_digest("c1", "final", through_seq=3)
    talk.add_digest("c1", "late and shorter", through_seq=1)
    assert talk.recap("c1") == Recap(Digest(3, "final", NOW), said[3:])
    assert talk.messages("c1") == said


def test_a_digest_cannot_cover_messages_that_are_not_there(store, acme):
    with pytest.raises(InvalidInput, match="has 0 messages"):
        acme.conversations.add_digest("swept", "a summary of what went", through_seq=1)
    assert rows(store, contexts) == []


@pytest.mark.parametrize("kind", ["for_context", "for_user"])
def test_state_is_set_listed_and_removed(store, acme, kind):
    neighbours = [
        acme.state.for_user("x") if kind == "for_context" else acme.state.for_context("x"),
        getattr(acme.state, kind)("y"),
        getattr(store.tenant("globex").state, kind)("x"),
    ]
    for neighbour in neighbours:
        neighbour.set("b", "next door")
    state = getattr(acme.state, kind)("x")
    assert (state.get("b"), state.get("b", 7)) == (None, 7)
    for name, value in [("b", 1), ("a", None), ("b", [2])]:
        state.set(name, value)
    assert (state.keys(), state.all(), state.get("a", 7)) == (["a", "b"], {"a": None, "b": [2]}, None)
    state.remove("b")
    state.remove("b")
    assert state.all() == {"a": None}
    assert [neighbour.all() for neighbour in neighbours] == [{"b": "next door"}] * 3


def test_removing_state_opens_nothing(store, acme):
    acme.state.for_context("c1").remove("a")
    acme.state.for_user("u1").remove("a")
    assert rows(store, contexts) == rows(store, users) == []


def test_push_configs_are_replaced_removed_and_go_with_their_task(store, acme):
    with pytest.raises(TaskNotFound):
        acme.push_configs.set("t1", "a", {})
    for task in ("t1", "t2", "t3"):
        acme.tasks.create(task, context_id="c1", owner="u1")
        for config, data in [("b", 1), ("a", 2), ("b", 3)]:
            acme.push_configs.set(task, config, data)
    assert acme.push_configs.list("t1") == [PushConfig("a", "u1", 2), PushConfig("b", "u1", 3)]
    assert store.tenant("globex").push_configs.list("t1") == []
    acme.push_configs.delete("t1", "a")
    acme.push_configs.delete("t2")
    acme.tasks.delete("t3")
    assert rows(store, push_configs.c.task_id, push_configs.c.id) == [("t1", "b")]
