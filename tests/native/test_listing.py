import base64
import json
from datetime import timedelta, timezone

import pytest
from sqlalchemy import event

from ebbtide_store import ALL_TENANTS, InvalidInput, TaskPage
from tests.native.support import ids
from tests.support.data import NOW


def walk(list_page, *tenants, **options):
    found, totals, token = [], set(), None
    while True:
        page = list_page(*tenants, page_token=token, **options)
        found += [(task.tenant, task.id) for task in page.tasks]
        totals.add(page.total)
        if (token := page.next_page_token) is None:
            assert totals == {len(found)}
            return found


def token(*position):
    return base64.urlsafe_b64encode(json.dumps(position).encode()).decode()


def test_newest_activity_comes_first_and_filters_combine(acme, clock):
    for task, context, state in [("a", "c1", "working"), ("b", "c2", "failed"), ("c", "c1", "failed")]:
        acme.tasks.create(task, context_id=context, state=state)
        clock.advance(seconds=1)
    acme.tasks.merge("a", {})
    at_b = (NOW + timedelta(seconds=1)).astimezone(timezone(timedelta(hours=9)))
    assert ids(acme.tasks.list()) == ["a", "c", "b"]
    assert ids(acme.tasks.list(context_id="c1")) == ["a", "c"]
    assert ids(acme.tasks.list(state="TASK_STATE_FAILED")) == ["c", "b"]
    assert ids(acme.tasks.list(updated_after=at_b)) == ["a", "c"]
    assert ids(acme.tasks.list(updated_after=at_b - timedelta(microseconds=1))) == ["a", "c", "b"]
    assert acme.tasks.list(context_id="c2", state="working") == TaskPage([], None, 0)


def test_a_page_holds_fifty_by_default(acme):
    for n in range(51):
        acme.tasks.create(str(n), context_id="c1")
    page = acme.tasks.list()
    assert (len(page.tasks), page.total) == (50, 51)
    assert acme.tasks.list(page_size=51).next_page_token is None


def test_pages_neither_skip_nor_repeat_when_times_and_ids_tie(store):
    names = ["a", "B", "é", "_", "😀", "\uffff", "a b", "\x01" * 512]
    for tenant in ("acme", "Globex", "other"):
        for name in names:
            store.tenant(tenant).tasks.create(name, context_id="c1")

    def expected(*tenants):
        return sorted(((tenant, name) for tenant in tenants for name in names), reverse=True)

    for size in (1, 4, 100):
        assert walk(store.tenant("acme").tasks.list, page_size=size) == expected("acme")
        granted = ["acme", "Globex", "acme", "absent"]
        assert walk(store.list_tasks, granted, page_size=size) == expected("acme", "Globex")
        assert walk(store.list_tasks, ALL_TENANTS, page_size=size) == expected("acme", "Globex", "other")


def test_a_token_outlives_the_task_it_stopped_at(acme):
    for task in "abc":
        acme.tasks.create(task, context_id="c1")
    first = acme.tasks.list(page_size=1)
    acme.tasks.delete("c")
    assert ids(acme.tasks.list(page_token=first.next_page_token)) == ["b", "a"]


def test_no_tenants_is_an_empty_page_and_nothing_else_means_all(store, acme):
    acme.tasks.create("t1", context_id="c1")
    for none in ([], (), iter([]), ["*"], ["%"], ["all tenants"]):
        assert store.list_tasks(none) == TaskPage([], None, 0)
    for bad in (None, "acme", "", [""], [None], [ALL_TENANTS], map(str, range(10_001))):
        with pytest.raises(InvalidInput, match="tenant"):
            store.list_tasks(bad)


def test_a_token_never_widens_the_scope(store, acme):
    acme.tasks.create("mine", context_id="c1", owner="u1")
    acme.tasks.create("theirs", context_id="c2", owner="u2")
    for task in "yz":
        store.tenant("globex").tasks.create(task, context_id="c1", owner="u1")
    borrowed = store.list_tasks(ALL_TENANTS, page_size=1).next_page_token
    for page_token in (borrowed, token("9999-01-01T00:00:00Z", "globex", "z")):
        page = acme.tasks.list(owner="u1", page_token=page_token)
        assert (ids(page), page.total) == (["mine"], 1)


def test_a_bad_size_token_or_time_is_named(acme):
    time = "2025-01-01T00:00:00Z"
    bad = {
        "page_size": [0, -1, 101, True, 1.0, "5", None],
        "page_token": [
            *("junk", "é", "=", 7, b"", "A" * 20_000, base64.b64encode(b"[" * 5000).decode()),
            *(token(), token(time, "t"), token(time, "t", 1), token(time, "t", "\0"), token(1, "t", "a")),
            *(token("2025-01-01", "t", "a"), token("0001-01-01T00:00:00+09:00", "t", "a")),
        ],
        "updated_after": [NOW.replace(tzinfo=None), "2025-01-01"],
    }
    for name, values in bad.items():
        for value in values:
            with pytest.raises(InvalidInput, match=name):
                acme.tasks.list(**{name: value})


@pytest.mark.parametrize(
    "filters, index",
    [
        ({}, "ebbtide_tasks_activity"),
        ({"updated_after": NOW - timedelta(days=1)}, "ebbtide_tasks_activity"),
        ({"state": "failed"}, "ebbtide_tasks_state"),
        ({"owner": "u7", "require_owner": True}, "ebbtide_tasks_owner"),
        ({"owner": None}, "ebbtide_tasks_owner"),
        ({"context_id": "c7"}, "ebbtide_tasks_context"),
    ],
)
def test_a_page_is_read_from_the_index_for_its_filter(store, acme, filters, index):
    numbers = "WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 2000)"
    time = "'2025-06-01 12:00:00.000000'"
    with store._database.write() as connection:
        for table, columns in [
            ("contexts", "'c' || n, 'u' || n"),
            ("tasks", "'t' || n, 'c' || n, 'u' || n, 'working', '{}', 1"),
        ]:
            fill = f"{numbers} INSERT INTO ebbtide_{table} SELECT 'acme', {columns}, {time}, {time} FROM s"
            connection.exec_driver_sql(fill)
        if store._database.dialect.product == "PostgreSQL":
            connection.exec_driver_sql("ANALYZE ebbtide_tasks")
    sent = []
    event.listen(store._database.engine, "before_cursor_execute", lambda *call: sent.append(call[2:4]))
    acme.tasks.list(**filters)
    [(query, values)] = [call for call in sent if "LIMIT" in call[0]]
    explain = "EXPLAIN" if store._database.dialect.product == "PostgreSQL" else "EXPLAIN QUERY PLAN"
    with store._database.read() as connection:
        assert index in str(connection.exec_driver_sql(f"{explain} {query}", values).all())
