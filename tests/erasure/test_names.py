"""Whom a request names: other spellings, impossible ids, and `--person`."""

import pytest

from tests.erasure.chat_app import PEOPLE, UNDO
from tests.erasure.support import on_sqlite, states


def spellings(receipt):
    return {
        (each.get("tenant"), each["owner"]) for each in receipt["kept"] if each["reason"] == "other spelling"
    }


def test_another_spelling_of_the_tenant_makes_it_partial_and_is_shown(app):
    app.chat("c1", "u1")

    receipt = app.erase("--owner", "u1", tenant="Acme", status=1)

    assert (spellings(receipt), app.ids()) == ({("acme", "u1")}, {"c1"})


@pytest.mark.parametrize("place", ["owner", "guest", "trash"])
def test_another_spelling_of_the_owner_stays_and_makes_it_partial_unless_it_is_exact(app, place):
    app.sign_up("ann@example.test", "Ann@example.test")
    app.chat("lower", "ann@example.test")
    authors = ["u2", "Ann@example.test"] if place == "guest" else ["Ann@example.test"]
    app.chat("upper", *authors, age=40 if place == "trash" else 1)
    app.policy(top=UNDO)
    app.run("sweep")

    receipt = app.erase("--owner", "ann@example.test", status=1)

    assert spellings(receipt) == {(None, "Ann@example.test")}
    assert app.erase("--owner", "ann@example.test", "--exact")["complete"]
    assert (app.traces_of("ann@example.test"), bool(app.traces_of("Ann@example.test"))) == (set(), True)


@on_sqlite
def test_two_spellings_that_each_have_a_section_are_two_tenants(app):
    app.chat("c1", "u1")
    app.chat("c2", "u1", org="Acme")
    app.policy(top="[tenants.acme]\n[tenants.Acme]")

    assert (app.erase("--owner", "u1")["complete"], app.ids()) == (True, {"c2"})


def test_an_address_is_refused_where_owners_are_numbers(app):
    app.sql("CREATE TABLE talks (id integer PRIMARY KEY, user_id integer, at timestamptz)")
    app.deployment.policy(
        '[layouts.talks]\nkind = "custom"\ntable = "talks"\nkey = "id"\ntime = "at"\nowner = "user_id"'
    )

    done = app.run("erase", "--tenant", "default", "--owner", "ann@example.test", "--yes", status=2)

    assert ("--person" in done.err, states(app)) == (True, [])


@on_sqlite
def test_the_audit_tells_erasing_nobody_from_erasing_somebody(app):
    app.chat("c1", "u1")

    nobody = app.erase("--owner", "u9")
    app.erase("--owner", "u1")

    rows = {row["owner"]: row for row in app.json("audit", "--action", "erasure")}
    assert (rows["u1"]["contexts"], rows["u1"]["messages"], rows["u1"]["warnings"]) == (1, 2, None)
    assert (rows["u9"]["contexts"], [rows["u9"]["warnings"]]) == (0, nobody["warnings"])
    assert f"Warning: {nobody['warnings'][0]}" in app.run("erasures", "show", nobody["run"]).out


def test_a_person_is_found_by_their_address_in_any_letter_case(app):
    app.sql("INSERT INTO users VALUES ('g1', 'globex', 'u1@example.test')")
    app.chat("c1", "u1")
    app.chat("c2", "u2")
    app.policy(top=PEOPLE)

    assert "c1/u1" in app.run("export", "--tenant", "acme", "--person", "U1@Example.test").out
    assert app.hold("--person", "u2@example.test")["owner"] == "u2"
    assert (app.erase("--person", "U1@Example.test")["owner"], app.ids()) == ("u1", {"c2"})


@on_sqlite
@pytest.mark.parametrize(
    ("top", "options", "error"),
    [
        (PEOPLE, ["--person", "nobody@example.test"], "nobody in users"),
        (PEOPLE, ["--person", "u1@example.test"], "2 people match"),
        (PEOPLE, ["--person", "u2@example.test", "--owner", "u1"], "not both"),
        (PEOPLE, ["--person", "u2@example.test", "--everything"], "the whole tenant"),
        ("", ["--person", "u2@example.test"], "no [people] section"),
    ],
)
def test_a_person_who_is_not_exactly_one_account_is_refused(app, top, options, error):
    app.sql("INSERT INTO users VALUES ('twin', 'acme', 'U1@example.test')")
    app.chat("c1", "u1")
    app.policy(top=top)

    assert error in app.run("erase", "--tenant", "acme", "--yes", *options, status=2).err
    assert app.ids() == {"c1"}
