"""Conversations in which several people wrote."""

from tests.erasure.chat_app import UNDO
from tests.erasure.support import carry_on, left, on_sqlite


def test_a_guests_rows_go_from_other_peoples_conversations_and_nothing_else_does(app):
    app.chat("theirs", "u2", "u1", "u3")
    app.chat("own", "u1")

    receipt = app.erase("--owner", "u1")

    assert (receipt["swept"]["contexts"], receipt["swept"]["messages"]) == (1, 3)
    assert (app.ids(), app.traces_of("u1")) == ({"theirs"}, set())
    assert app.ids("messages") == {"theirs/u2", "theirs/u3", "theirs/reply"}
    assert app.ids("reactions") == {"theirs/u2", "theirs/u3"}


def test_a_shared_conversation_stays_until_the_policy_says_and_the_receipt_prints_both_lines(app):
    app.chat("c1", "u1", "u2")

    done = app.run("erase", "--tenant", "acme", "--owner", "u1", "--yes", status=1)

    assert 'when_shared = "erase"' in done.out
    assert 'when_shared = "leave"' in done.out
    assert app.ids("messages") == {"c1/u1", "c1/u2", "c1/reply"}


def test_with_leave_only_the_owners_rows_go_and_the_receipt_lists_the_rest(app):
    app.chat("c1", "u1", "u2")
    app.policy('when_shared = "leave"')

    receipt = app.erase("--owner", "u1")

    assert ("chats", "when_shared", "c1") in [
        (each["table"], each["why"], each.get("context")) for each in receipt["left_in_place"]
    ]
    assert (app.ids("messages"), app.traces_of("u1")) == ({"c1/u2", "c1/reply"}, set())


def test_with_erase_it_goes_whole_but_not_while_a_guest_is_held(app):
    app.chat("c1", "u1", "u2")
    app.policy('when_shared = "erase"')
    hold = app.hold("--owner", "u2")
    assert hold["covers"] == {"chats": {"context": 1}}

    receipt = app.erase("--owner", "u1", status=1)

    assert [(each["name"], each["reason"], each["holds"]) for each in receipt["kept"]] == [
        ("c1", "held", [hold["id"]])
    ]
    assert app.ids("messages") == {"c1/u1", "c1/u2", "c1/reply"}
    app.run("hold", "release", hold["id"])
    assert (carry_on(app), app.ids("messages")) == (["complete"], set())


def test_a_hold_on_a_guest_keeps_the_conversation_from_a_sweep_and_its_copy_in_the_trash(app):
    app.chat("swept", "u1", "u2", age=40)
    app.policy(top=UNDO)
    app.run("sweep")
    app.chat("shared", "u1", "u2", age=40)
    app.chat("alone", "u1", age=40)
    app.hold("--owner", "U2")

    app.run("sweep")
    app.run("trash", "empty", "--yes")

    assert (app.ids(), app.in_trash()) == ({"shared"}, {"swept"})


def test_a_hold_on_the_owner_keeps_a_guests_rows_live_and_in_the_trash(app):
    app.chat("swept", "u2", "u1", age=40)
    app.chat("live", "u2", "u1")
    app.policy(top=UNDO)
    app.run("sweep")
    hold = app.hold("--owner", "u2")

    receipt = app.erase("--owner", "u1", status=1)

    assert left(receipt) == [("live", "held"), ("swept", "held")]
    assert [each["holds"] for each in receipt["kept"]] == [[hold["id"]]] * 2
    assert app.traces_of("u1") == {"messages", "reactions", "ebbtide_trash_pieces"}
    assert app.json("hold", "release", hold["id"])["frees_erasures"] == [receipt["run"]]
    assert (carry_on(app), app.traces_of("u1")) == (["complete"], set())


def test_an_entry_of_the_trash_loses_only_the_persons_rows_and_can_still_be_restored(app):
    app.chat("theirs", "u2", "u1", age=40)
    app.chat("shared", "u1", "u3", age=40)
    app.chat("own", "u1", age=40)
    app.policy('when_shared = "leave"', top=UNDO)
    run = app.json("sweep")["run"]

    receipt = app.erase("--owner", "u1")

    assert (receipt["trash_emptied"], receipt["trash_edited"], app.traces_of("u1")) == (1, 2, set())
    app.policy('when_shared = "leave"')
    app.run("restore", "--run", run, "--yes")
    assert app.ids("messages") == {"theirs/u2", "theirs/reply", "shared/u3", "shared/reply"}
    assert app.ids("reactions") == {"theirs/u2", "shared/u3"}


@on_sqlite
def test_a_shared_entry_of_the_trash_stays_until_the_policy_says(app):
    app.chat("c1", "u1", "u2", age=40)
    app.policy(top=UNDO)
    app.run("sweep")

    receipt = app.erase("--owner", "u1", status=1)

    assert (left(receipt), len(receipt["choices"]), app.in_trash()) == ([("c1", "shared")], 1, {"c1"})


@on_sqlite
def test_rows_that_the_conversation_has_a_copy_of_are_not_called_erased(app):
    app.chat("c1", "u2", "u1")
    text = app.deployment.policy_path.read_text()
    app.deployment.policy(text.replace('["assistant"]', '["assistant"], inseparable = true'))

    assert left(app.erase("--owner", "u1", status=1)) == [("c1", "shared")]
    assert app.ids("messages") == {"c1/u1", "c1/u2", "c1/reply"}


def test_an_export_has_the_persons_rows_and_nobody_elses(app):
    app.chat("swept", "u2", "u1", age=40)
    app.chat("theirs", "u2", "u1")
    app.chat("shared", "u1", "u3")
    app.policy(top=UNDO)
    app.run("sweep")

    done = app.run("export", "--tenant", "acme", "--owner", "u1")

    assert [done.out.count(f"<said by {each}>") for each in ("u1", "u2", "u3")] == [6, 0, 0]
    assert done.out.count("a reply") == 1
