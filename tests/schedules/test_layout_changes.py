"""Which changes to a layout wait, and that neither a name nor an older file is a way round."""

import pytest

from ebbtide_schedules.policy.layout_changes import dangers, section_of
from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store.holds import records as holds
from tests.schedules.support import keep, layout

pytestmark = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
MONTH = keep("30d")
PINNED = '{ column = "pinned", is = true }'
LINES = 'children = [{{ table = "lines", key = "{}"{} }}]'.format
OWNER = 'owner = "usr"\n'
NOTES = 'user_state = [{{ table = "notes", owner = "usr"{} }}]'.format


@pytest.mark.parametrize(
    ("before", "after", "waits_for"),
    [
        ("", "table_lock = true", None),
        (LINES("chat", ""), LINES("chat", ', counts = "nothing", announce = ["file"]'), None),
        ("", f"keep = [{PINNED}]", None),
        (f"keep = [{PINNED}]", 'keep = [{ name = "starred", column = "pinned", is = true }]', None),
        (f"keep = [{PINNED}]", "", 'the keep rules, dropping {"column": "pinned"'),
        ('keep = [{ column = "s", is = ["a", "b"] }]', 'keep = [{ column = "s", is = ["a"] }]', "keep rules"),
        (LINES("chat", ""), LINES("usr", ""), 'the key of lines from "chat" to "usr"'),
        ("", LINES("chat", ""), "the children, adding lines"),
        (LINES("chat", ""), "", "the children, dropping lines"),
        (OWNER, OWNER + NOTES(""), None),
        (OWNER, OWNER + NOTES(', time = "at"'), "the user state, adding notes"),
        (OWNER + NOTES(""), OWNER + NOTES(', time = "at"'), "the time of notes from unset"),
        (OWNER + NOTES(""), OWNER, "the user state, dropping notes"),
        ("", 'owner = "usr"', 'owner from unset to "usr"'),
        ("", 'lookup = { table = "t", key = "k", owner = "o" }', "lookup from unset"),
    ],
)
def test_only_listed_differences_are_harmless(url, before, after, waits_for):
    found = dangers(*(section_of(parse(layout(more=m), "").policy.layouts["chats"]) for m in (before, after)))
    assert [waits_for in each for each in found] == ([True] if waits_for else [])


def test_a_key_of_a_later_release_and_a_renamed_table_wait(url):
    assert dangers({"kind": "x"}, {"kind": "x", "unheard_of": False}) == ["unheard_of from unset to false"]
    assert dangers({"tables": {}}, {"tables": {"tasks": "t"}}) == ['tables from unset to {"tasks": "t"}']


def test_changing_the_key_of_a_child_waits_and_its_rows_stay(app):
    app.sql("CREATE TABLE lines (chat text, usr text)")
    app.sweep(MONTH + layout(more=LINES("chat", "")))
    app.add("acme", [1, 40])
    app.sql("INSERT INTO lines VALUES ('acme1', 'acme40')")

    assert "the key of lines" in app.sweep(MONTH + layout(more=LINES("usr", ""))).stopped["chats"]
    assert app.sql("SELECT chat FROM lines") == [("acme1",)]


def test_a_keep_rule_applies_at_once_and_then_cannot_be_dropped_without_approval(app):
    app.sweep(MONTH + layout())
    app.add("acme", [40, 50])
    app.sql("UPDATE chats SET pinned = true WHERE id = 'acme40'")

    assert app.sweep(MONTH + layout(more=f"keep = [{PINNED}]")).ok
    assert list(app.sweep(MONTH + layout()).stopped) == ["chats"]
    assert app.left() == {"acme40"}


@pytest.mark.parametrize(
    "meanwhile",
    ["", layout("notes", name="c"), "[layouts.native]"],
    ids=["at once", "other table", "dropped"],
)
def test_an_old_file_put_back_does_not_get_round_a_hold(app, meanwhile):
    old, new = MONTH + layout(name="c", tenant=None), MONTH + layout()
    app.sweep(old)
    app.approve(new)
    assert app.sweep().ok
    app.add("bank", [40])
    app.add("bank", range(20))
    with app.session() as opened:
        holds.add(opened.database, "bank", reason="case 7", actor="test")
    if meanwhile:
        app.approve(MONTH + meanwhile)
        app.sweep()

    both = old + layout("notes") * ("notes" in meanwhile)
    assert 'tenant from "org" to unset' in app.sweep(both).stopped["c"]
    assert "bank40" in app.left()


def test_a_second_section_for_the_same_table_is_a_change_and_not_a_new_layout(app):
    app.add("bank", range(20))
    app.sweep(MONTH + layout())
    again = layout(name="again", tenant=None, more='schema = "main"')
    assert list(app.sweep(MONTH + layout() + again).stopped) == ["again"]


def test_a_trial_by_hand_leaves_the_approval_and_the_workers_layout(app, replica, clock):
    worker = replica(MONTH + layout(tenant=None))
    worker.turn()
    app.approve(MONTH + layout())
    assert app.sweep(job="janitor").ok

    for text in (MONTH + layout(tenant=None), MONTH + layout()):
        app.add("acme", [40])
        worker.path.write_text(text)
        clock.advance(seconds=5)
        worker.turn()
        assert app.left() == set()


def test_approving_another_file_withdraws_the_approval_of_a_layout(app):
    app.sweep(MONTH + layout())
    app.approve(MONTH + layout(tenant=None))
    assert app.approve(MONTH + layout()).withdrawn_layouts == ["chats"]
    assert app.sweep(MONTH + layout(tenant=None)).stopped


@pytest.mark.parametrize(("old", "waits"), [(2, False), (3, True)])
def test_a_new_layout_is_measured_like_a_cut(app, old, waits):
    app.add("acme", range(10 - old))
    app.add("acme", range(40, 40 + old), "notes")
    app.sweep(MONTH + layout())

    result = app.sweep(MONTH + layout() + layout("notes"))

    assert (list(result.stopped), len(app.left("notes"))) == ((["notes"], old) if waits else ([], 0))


def test_a_new_layout_stays_braked_can_be_erased_from_and_is_approved_with_its_windows(app):
    app.add("acme", [1])
    app.sweep(MONTH + layout())
    app.add("globex", [10, 40], "notes")
    both = layout() + layout("notes")
    assert "is new, and expires 50% of a tenant's data" in app.sweep(MONTH + both).stopped["notes"]
    app.add("globex", range(9), "notes")
    assert app.sweep().stopped
    with app.session() as opened:
        assert [each.name for each in opened.bind_for_erasure().layouts] == ["chats", "notes"]

    app.approve()
    assert app.sweep(keep("2d") + both).stopped
    assert len(app.left("notes")) == 11
    assert app.sweep(MONTH + both).ok
    assert app.left("notes") == {f"globex{age}" for age in (*range(9), 10)}


@pytest.mark.parametrize("tenant", ["", "acme"])
def test_claiming_unlabelled_contexts_waits_if_there_are_any(app, tenant):
    bank = '[tenants.bank]\nkeep_contexts = "forever"\n'
    app.sweep(keep("30d", bank) + layout())
    app.add(tenant, [40])

    result = app.sweep(keep("30d", bank + "[tenants.default]") + layout())

    assert (list(result.stopped), app.left()) == (([], set()) if tenant else (["chats"], {"40"}))
    app.approve()
    assert (app.sweep().ok, app.left()) == (True, set())


def test_an_erasure_goes_by_the_last_layouts_that_were_swept_when_the_file_is_invalid(app):
    app.sweep('[webhook]\nurl = "http://127.0.0.1/hook"\n' + MONTH + layout())
    with app.session(keep("1 month") + layout()) as opened:
        policy = opened.last_valid_policy()
    assert (list(policy.layouts), policy.webhook.url, policy.windows_set) == (
        ["chats"],
        "http://127.0.0.1/hook",
        set(),
    )
