"""What goes and what stays."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

from ebbtide_store import InvalidInput, Retention, RetentionPolicy, Swept
from ebbtide_store.holds import records as holds
from ebbtide_store.native import tables as native
from ebbtide_store.sweep import listing as candidates
from ebbtide_store.sweep import pauses
from tests.support.data import DAY, NOW
from tests.sweep.support import CUTOFF, OLD, POLICY, TICK, WINDOW, whole, without

FINISHED = ["canceled", "completed", "failed", "rejected"]
WAITING = ["auth_required", "input_required"]
UNFINISHED = ["Completed", "completed ", "needs-review", "submitted", "unknown", "working"]
AROUND_THE_CUTOFF = {"before": CUTOFF - TICK, "exactly": CUTOFF, "later": CUTOFF + TICK}


def test_nothing_is_deleted_until_a_policy_says_so(site):
    site.conversation("c1", NOW - 9000 * DAY)
    site.at(NOW - 9000 * DAY).state.for_user("u1").set("language", "nb")
    before = site.rows()
    assert site.sweep(RetentionPolicy()) == Swept()
    assert site.cleanup(None) == 0
    assert site.sweep(RetentionPolicy(timedelta.max, timedelta.max)) == Swept()
    assert site.cleanup(timedelta.max) == 0
    assert site.rows() == before


def test_a_context_expires_strictly_before_the_cutoff_in_whatever_zone_now_is_given(site):
    for name, written in AROUND_THE_CUTOFF.items():
        site.conversation(name, written)
    before = site.rows()
    assert site.sweep(now=NOW.astimezone(timezone(timedelta(hours=14)))) == whole(1)
    assert site.rows() == without(before, "before")
    assert site.sweep(now=NOW.astimezone(timezone(timedelta(hours=-12))) + TICK) == whole(1)
    assert site.rows() == without(before, "before", "exactly")


def test_any_write_keeps_a_context_and_no_read_does(site):
    writes = {
        "append": lambda t, c: t.conversations.append(c, "more"),
        "digest": lambda t, c: t.conversations.add_digest(c, "so far", through_seq=2),
        "create": lambda t, c: t.tasks.create("second", context_id=c, state="completed"),
        "update": lambda t, c: t.tasks.update(c, state="failed"),
        "delete": lambda t, c: t.tasks.delete(c),
        "push": lambda t, c: t.push_configs.set(c, "other", {}),
        "state": lambda t, c: t.state.for_context(c).set("topic", 2),
    }
    for name, write in writes.items():
        site.conversation(name)
        write(site.at(NOW), name)
    site.conversation("read")
    acme = site.at(NOW)
    assert acme.tasks.get("read") and acme.conversations.messages("read") and acme.push_configs.list("read")
    acme.state.for_user("u1").set("language", "nb")
    before = site.rows()
    assert site.sweep() == whole(1)
    assert site.rows() == without(before, "read")


def test_a_time_that_cannot_be_read_keeps_the_context(site):
    spoilt = (
        ["-infinity", "1970-01-01 00:00:00Z"]
        if site.postgres
        else ["", "0", "1 May", "2/1/2030", "soon", "1970-01-01"]
    )
    site.bare_contexts(["old", *(f"c{n}" for n in range(len(spoilt)))])
    for n, value in enumerate(spoilt):
        site.sql(f"UPDATE ebbtide_contexts SET updated_at = '{value}' WHERE id = 'c{n}'")
    result = site.sweep_by_command().json
    assert site.ids() == [f"c{n}" for n in range(len(spoilt))]
    assert result["blocked"] == {"unfinished": 0, "undated": len(spoilt)}


def test_only_finished_or_waiting_tasks_let_a_context_go(site):
    for state in FINISHED + WAITING + UNFINISHED:
        site.at(OLD).tasks.create(state, context_id=state, state=state)
    site.conversation("mixed")
    site.at(OLD).tasks.create("still going", context_id="mixed", state="working")
    site.at(OLD).conversations.append("no tasks", "hello")
    before = site.rows()
    result = site.sweep_by_command().json
    assert site.rows() == without(before, *FINISHED, *WAITING, "no tasks")
    assert Swept(**result["swept"]) == Swept(contexts=7, tasks=6, messages=1)
    assert result["blocked"]["unfinished"] == len(UNFINISHED) + 1


def test_the_janitor_evicts_only_finished_tasks(site):
    for state in FINISHED + WAITING + UNFINISHED:
        site.at(OLD).tasks.create(state, context_id="c1", state=state)
    assert site.cleanup() == len(FINISHED)
    assert site.ids(native.tasks.c.id) == sorted(WAITING + UNFINISHED)


def test_the_janitor_takes_a_task_and_its_push_configs_by_its_last_change_and_nothing_else(site):
    for name, written in AROUND_THE_CUTOFF.items():
        site.conversation(name, OLD, state="working")
        site.at(written).tasks.update(name, state="completed")
    site.conversation("talkative")
    site.at(NOW).conversations.append("talkative", "more")
    site.conversation("before", NOW, tenant="globex")
    before = site.rows()
    assert site.cleanup() == 2
    evicted = before - without(before, "before", "talkative")
    assert before - site.rows() == {row for row in evicted if row[0].endswith(("tasks", "push_configs"))}
    assert site.rows() < before
    assert site.audited() == Swept(tasks=2)


def test_user_state_goes_whole_by_its_own_window(site):
    for owner, written in AROUND_THE_CUTOFF.items():
        site.at(OLD).state.for_user(owner).set("language", "nb")
        site.at(written).state.for_user(owner).set("plan", "free")
    site.conversation("c1", owner="before")
    site.conversation("c2", CUTOFF, owner="before")
    before = site.rows()
    assert site.sweep() == whole(1)
    assert site.rows() == without(before, "c1")
    assert site.sweep(RetentionPolicy(keep_user_state=WINDOW)) == Swept(state_keys=2)
    assert site.rows() == without(before, "c1", "before")


def test_a_push_config_whose_task_never_came_expires_like_a_context(site):
    site.conversation("alive", NOW)
    strays = AROUND_THE_CUTOFF | {"alive": OLD}
    config = {"tenant": "acme", "id": "early", "owner": "", "data": "{}"}
    site.insert(native.push_configs, [config | {"task_id": t, "updated_at": at} for t, at in strays.items()])
    before = site.rows()
    assert site.cleanup() == 0
    assert site.rows() == before
    assert site.sweep() == Swept()
    assert site.rows() == without(before, "before")


def test_tenants_with_the_same_ids_are_swept_apart(site):
    for tenant in ("acme", "Acme", "acme ", "default", "a%"):
        site.conversation("c1", tenant=tenant)
    site.conversation("c1", tenant="busy", state="working")
    site.conversation("c1", NOW, tenant="recent")
    left = site.rows()
    assert site.sweep(tenant="nobody") == Swept()
    for tenant in ("a%", "default", "acme"):
        assert site.sweep(tenant=tenant) == whole(1)
        assert site.rows() == (left := without(left, "c1", tenant=tenant))
    assert site.sweep() == whole(2)
    assert site.rows() == {row for row in left if row[1] in ("busy", "recent")}


def test_ids_are_only_ever_text(site):
    awkward = [
        "'); DELETE FROM ebbtide_messages; --",
        '"$$ $ebbtide$ %s %(x)s :name {0} ?',
        "back\\slash\\u0000",
        "line\nbreak\t\x1b[2J",
        "null",
        "007",
        "1e3",
        " ",
        "😀é\u202e" * 50,
    ]
    for name in awkward:
        site.at(OLD, name).tasks.create(name, context_id=name, owner=name, state="completed")
        site.at(OLD, name).state.for_user(name).set(name, 1)
        site.at(NOW, name).conversations.append(f"{name}x", "stays")
    count = len(awkward)
    assert site.sweep(RetentionPolicy(WINDOW, WINDOW)) == Swept(count, count, state_keys=count)
    assert site.ids() == sorted(f"{name}x" for name in awkward)
    audited = site.sql("SELECT tenant, owner, context FROM ebbtide_audit WHERE contexts = 1")
    assert sorted(audited) == sorted((name,) * 3 for name in awkward)


@pytest.mark.parametrize("count", [15, 16])
def test_pages_of_blocked_contexts_hide_none_behind_them(site, monkeypatch, count):
    monkeypatch.setattr(candidates, "PAGE_SIZE", 4)
    # Byte order and a language's order disagree about these.
    names = sorted(f"{'aBé_'[n % 4]}{n}" for n in range(count))
    blocked = names[:5] + names[7:12]
    for age, name in enumerate(names):
        state = "working" if name in blocked else "completed"
        site.at(OLD - age * DAY).tasks.create(name, context_id=name, state=state)
    assert site.sweep() == Swept(count - len(blocked), count - len(blocked))
    assert site.ids() == blocked


@pytest.mark.parametrize("site", ["fast", "plain"], indirect=True)
def test_contexts_go_oldest_first_and_a_page_may_end_among_those_of_one_age(site, monkeypatch):
    monkeypatch.setattr(candidates, "PAGE_SIZE", 2)
    by_age = [["y", "z"], ["b", "held", "x"], ["w"], ["a", "c", "d", "e"]]
    for ticks, names in enumerate(by_age):
        site.bare_contexts(reversed(names), OLD + ticks * TICK)
    holds.add(site.store._database, "acme", context="held", reason="a dispute", actor="test")
    junk = {"j1": "-infinity", "j2": "-infinity", "j3": "0044-03-15 BC", "j4": "0001-01-01"}
    for name, time in junk.items():
        site.sql(f"INSERT INTO ebbtide_contexts VALUES ('acme', '{name}', NULL, now(), '{time}')")

    result = site.sweep_by_command().json

    gone = site.sql("SELECT context FROM ebbtide_audit WHERE contexts = 1 ORDER BY at, batch, position")
    assert "".join(name for (name,) in gone) == "yzbxwacde"
    assert site.ids() == ["held", *junk]
    assert (result["skipped"]["held"], result["blocked"]["undated"]) == (1, len(junk))


@pytest.mark.parametrize("site", ["fast"], indirect=True)
def test_a_backlog_of_several_full_pages_goes_in_one_sweep(site):
    count = 2 * candidates.PAGE_SIZE + 1
    site.bare_contexts(f"c{n}" for n in range(count))
    site.bare_contexts(["c1-recent"], CUTOFF)
    assert site.sweep() == site.audited() == Swept(contexts=count)
    assert site.ids() == ["c1-recent"]


def test_holds_and_pauses_bind_the_library(site, caplog):
    for context, tenant in [("held", "acme"), ("free", "acme"), ("paused", "globex")]:
        site.conversation(context, tenant=tenant)
    holds.add(site.store._database, "acme", context="held", reason="a dispute", actor="test")
    pauses.pause(site.store._database, "globex", actor="test")
    before = site.rows()
    assert site.cleanup() == 1
    assert site.sweep().contexts == 1
    assert site.rows() == without(before, "free")
    assert "paused for 'globex'" in caplog.text


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.sweep(POLICY, NOW.replace(tzinfo=None)), "time zone"),
        (lambda r: r.sweep(POLICY, "2025-06-01"), "datetime"),
        (lambda r: r.sweep(POLICY, datetime.min.replace(tzinfo=timezone(DAY / 2))), "year"),
        (lambda r: r.sweep(WINDOW, NOW), "RetentionPolicy"),
        (lambda r: r.sweep(POLICY, NOW, tenant=""), "tenant"),
        (lambda r: r.sweep(POLICY, NOW, tenant=["acme"]), "tenant"),
        (lambda r: r.sweep(POLICY, NOW, tenant="a\0"), "NUL"),
        (lambda r: r.sweep(RetentionPolicy(keep_contexts=30), NOW), "keep_contexts"),
        (lambda r: r.sweep(RetentionPolicy(keep_user_state=-DAY), NOW), "keep_user_state"),
        (lambda r: r.cleanup(timedelta(0), datetime.now(UTC)), "above zero"),
    ],
)
def test_a_wrong_argument_deletes_nothing(site, call, message):
    site.conversation("c1")
    with pytest.raises(InvalidInput, match=message):
        call(site.retention)
    assert site.ids(native.tasks.c.id) == ["c1"]


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_what_a_request_handler_holds_cannot_sweep(site):
    acme = site.store.tenant("acme")
    with pytest.raises(InvalidInput, match="needs the Store"):
        Retention(acme)
    for held in (site.store, acme, acme.tasks, acme.conversations, acme.state):
        assert not {"sweep", "cleanup", "store"} & set(dir(held))
