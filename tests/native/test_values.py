import json
import random
import string

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ebbtide_store import InvalidInput
from ebbtide_store.native.values import MAX_ID_BYTES, MAX_NESTING, MAX_PAYLOAD_BYTES
from tests.native.support import everything
from tests.support.data import sql

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def nested(depth):
    value = 0
    for level in range(depth):
        value = [value] if level % 2 else {"in": value}
    return value


@settings(max_examples=15)
@given(value=JSON)
@example(value={"z\0": "\0 🦀 \ud83d \\u0000 \\\udc00 %s :x ' \"", "a": [10**40, -0.0, 1.0, 1e308]})
@example(value=nested(MAX_NESTING))
def test_any_json_value_comes_back_as_it_went_in(acme, value):
    acme.tasks.delete("t1")
    acme.tasks.create("t1", context_id="c1", data=value)
    seq = acme.conversations.append("c1", value).seq
    acme.conversations.add_digest("c1", value, through_seq=seq)
    acme.push_configs.set("t1", "hook", value)
    acme.state.for_context("c1").set("name", value)
    acme.state.for_user("u1").set("name", value)
    found = [
        acme.tasks.get("t1").data,
        acme.conversations.messages("c1", after=seq - 1)[0].data,
        acme.conversations.recap("c1").digest.data,
        acme.push_configs.list("t1")[0].data,
        acme.state.for_context("c1").get("name"),
        acme.state.for_user("u1").get("name"),
    ]
    assert repr(found) == repr([value] * 6)


def test_payloads_are_readable_with_plain_sql_and_stay_out_of_repr(acme, migrated):
    message = acme.conversations.append("c1", {"text": "blåbær 🦀"})
    assert sql(migrated, "SELECT data FROM ebbtide_messages") == [('{"text":"blåbær 🦀"}',)]
    assert "blåbær" not in repr([message, acme.tasks.create("t1", context_id="c1", data="blåbær")])


def test_the_size_limit_is_exact_and_binds_a_merge(acme):
    largest = {"a": "x" * (MAX_PAYLOAD_BYTES - len('{"a":""}'))}
    acme.tasks.create("t1", context_id="c1", data=largest)
    with pytest.raises(InvalidInput, match="limit is 16,777,216"):
        acme.tasks.merge("t1", {"b": 1})
    with pytest.raises(InvalidInput, match="16,777,217 bytes"):
        acme.tasks.update("t1", data={"é": largest["a"]})
    assert len(json.dumps(acme.tasks.get("t1").data, separators=",:")) == MAX_PAYLOAD_BYTES


def test_what_is_not_json_is_refused_without_being_quoted(store, acme):
    cycle = ["secret"]
    cycle.append(cycle)
    before = everything(store)
    for value in (
        *(b"secret", {"secret"}, float("nan"), float("inf"), 10**5000, cycle, [{1: "secret"}], {None: 1}),
        *(nested(MAX_NESTING + 1), nested(5000)),
    ):
        with pytest.raises(InvalidInput, match=r"not JSON|nested more than") as refusal:
            acme.conversations.append("c1", value)
        assert "secret" not in str(refusal.value)
    assert everything(store) == before


def test_the_longest_ids_fit_every_index(store):
    letters = random.Random(1)
    tenant, task, context, owner, other = (
        "".join(letters.choices(string.printable, k=MAX_ID_BYTES)) for _ in range(5)
    )
    view = store.tenant(tenant)
    view.tasks.create(task, context_id=context, owner=owner, state=other)
    view.push_configs.set(task, other, 1)
    view.state.for_context(context).set(other, 2)
    view.state.for_user(owner).set(other, 3)
    assert view.push_configs.list(task)[0].id == view.tasks.get(task).state == other
    assert view.state.for_context(context).keys() == view.state.for_user(owner).keys() == [other]


@pytest.mark.parametrize(
    "bad, cause",
    [("", "empty"), ("a\0", "NUL"), ("\ud800", "surrogate"), ("é" * 257, "limit is 512"), (7, "string")],
)
def test_a_bad_id_is_refused_wherever_it_is_given(store, acme, bad, cause):
    acme.tasks.create("t1", context_id="c1")
    before, tasks, talk, push = everything(store), acme.tasks, acme.conversations, acme.push_configs
    for call in (
        *(store.tenant, tasks.get, tasks.update, tasks.cancel, tasks.delete, talk.messages, talk.recap),
        *(push.list, push.delete, acme.state.for_context, acme.state.for_user),
        *(acme.state.for_context("c1").get, acme.state.for_user("u1").remove),
        lambda bad: acme.state.for_context("c1").set(bad, 1),
        lambda bad: tasks.create(bad, context_id="c1"),
        lambda bad: tasks.create("t2", context_id=bad),
        lambda bad: tasks.create("t2", context_id="c1", owner=bad),
        lambda bad: tasks.create("t2", context_id="c1", state=bad),
        lambda bad: tasks.update("t1", state=bad),
        lambda bad: tasks.list(context_id=bad),
        lambda bad: tasks.list(state=bad),
        lambda bad: tasks.list(owner=bad),
        lambda bad: talk.append(bad, 1),
        lambda bad: talk.add_digest(bad, 1, through_seq=0),
        lambda bad: push.set("t1", bad, 1),
        lambda bad: push.delete("t1", bad),
    ):
        with pytest.raises(InvalidInput, match=cause):
            call(bad)
    assert everything(store) == before
