"""`--everything`."""

import json

import pytest

from ebbtide_store.sweep import listing
from ebbtide_worker.erasure import covered
from tests.erasure.chat_app import UNDO
from tests.erasure.support import carry_on, left, on_sqlite

EVERYTHING = "--tenant", "acme", "--everything"


@pytest.fixture
def tenants(app, monkeypatch):
    """Each tenant has a swept chat. `acme` has more live ones than fit in a page."""
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    monkeypatch.setattr(covered, "_PAGE", 2)
    app.sign_up("g1", org="globex")
    for number in range(5):
        app.chat(f"a{number}", "u1", "u2")
    app.chat("a-swept", "u3", age=40)
    app.chat("g", "g1", org="globex")
    app.chat("g-swept", "g1", org="globex", age=40)
    app.policy(top=UNDO)
    app.run("sweep")
    return app


def test_all_of_one_tenant_goes_shared_or_swept_and_nothing_of_another(tenants):
    receipt = tenants.erase("--everything")

    assert (receipt["swept"]["contexts"], receipt["trash_emptied"]) == (5, 1)
    assert (tenants.ids(), tenants.in_trash()) == ({"g"}, {"g-swept"})
    assert [(each["table"], each["rows"]) for each in receipt["left_in_place"]] == [("users", 3)]


def test_a_hold_binds_it_and_what_begins_later_is_spared(tenants):
    holds = tenants.hold("--context", "a3"), tenants.hold("--owner", "u3")

    assert left(tenants.erase("--everything", status=1)) == [("a-swept", "held"), ("a3", "held")]

    tenants.chat("later", "u1", age=-1)
    for hold in holds:
        tenants.run("hold", "release", hold["id"])
    assert (carry_on(tenants), tenants.ids(), tenants.in_trash()) == (
        ["complete"],
        {"g", "later"},
        {"g-swept"},
    )


@on_sqlite
def test_the_tenants_rows_in_another_table_make_it_partial(tenants):
    tenants.add_notes("u1", "u2")

    (kept,) = tenants.erase("--everything", status=1)["kept"]

    assert (kept["table"], kept["rows"]) == ("notes", 2)


@on_sqlite
def test_it_asks_for_the_tenants_name_and_is_never_implied(tenants):
    tenants.run("erase", "--tenant", "acme", "--yes", status=2)
    tenants.run("erase", *EVERYTHING, "--owner", "u1", "--yes", status=2)
    assert "Would delete 5 contexts" in tenants.run("erase", *EVERYTHING, stdin="yes\n", status=1).err
    assert len(tenants.ids()) == 6

    tenants.run("erase", *EVERYTHING, stdin="acme\n")

    assert tenants.ids() == {"g"}


def test_an_export_has_all_the_tenants_rows_and_no_others(tenants):
    lines = map(json.loads, tenants.run("export", *EVERYTHING).out.splitlines())

    chats = [(line["row"]["id"], line["in_trash"]) for line in lines if line["table"] == "chats"]

    assert sorted(chats) == [("a-swept", True), *((f"a{number}", False) for number in range(5))]


@on_sqlite
def test_one_run_is_restored_across_its_tenants(tenants):
    (run,) = {each["run"] for each in tenants.json("trash", "list")}
    tenants.policy()

    tenants.run("restore", "--run", run, "--yes")

    assert {"a-swept", "g-swept"} <= tenants.ids()
