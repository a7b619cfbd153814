"""A name that is spelt otherwise, mistyped or changed never shortens a window."""

import pytest

from ebbtide_schedules.policy.typos import NearNames
from ebbtide_store.holds import records as holds
from tests.schedules.support import braked, keep, layout

ON_SQLITE = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
UUID = "5d2c9a51-7a0e-4b8f-9c36-1f4e8b7d0a23"


def policy(*sections):
    return keep("30d", "\n".join(sections)) + layout()


def section(tenant, window="forever"):
    return f'[tenants."{tenant}"]\nkeep_contexts = "{window}"'


@pytest.mark.parametrize(("written", "stored"), [("Bank", "bank"), (UUID.upper(), UUID), ("bank", "bank ")])
def test_a_section_protects_every_spelling_of_its_name(app, written, stored):
    app.add_many([stored, "other"], [90, 400])
    assert app.sweep(policy(section(written, "365d"))).ok
    assert app.left() == {f"{stored}90"}


@ON_SQLITE
def test_a_shorter_window_is_only_for_the_exact_name_and_a_section_each_makes_two_tenants(app):
    app.add_many(["Bank", "bank", "Acme", "acme"], [10, 90])
    assert app.sweep(policy(section("Bank", "1d"), section("Acme"), "[tenants.acme]")).ok
    assert app.left() == {"bank10", "Acme10", "Acme90", "acme10"}


def test_a_likely_typo_keeps_the_data_until_the_printed_line_settles_it(app):
    app.add_many(["bank", "other"], [90])
    result = app.sweep(policy(section("bnak")))
    assert (result.ok, app.left()) == (False, {"bank90"})
    assert result.suspended["bank"].endswith("add the line [tenants.bank]")

    assert app.sweep(policy(section("bnak"), "[tenants.bank]")).ok
    assert app.left() == set()


@ON_SQLITE
def test_a_worker_keeps_the_data_of_a_likely_typo_too(app, replica):
    app.add_many(["bank", "other"], [90])
    replica(policy(section("bnak"))).turn()
    assert app.left() == {"bank90"}


@ON_SQLITE
def test_a_similar_name_is_no_typo_if_it_has_data_or_keeps_no_longer(app):
    app.add_many(["bank", "tank", "acme"], [90])
    assert app.sweep(policy(section("tank"), section("amce", "7d"))).ok
    assert app.left() == {"tank90"}


def test_slips_of_the_hand_are_typos_and_the_names_in_a_series_are_not():
    slips = {
        "bnak": "bank",
        "bannk": "bank",
        "Bnk": "bank",
        "acme_corp": "acme-corp",
        "acmecorp": "acme corp",
    }
    slips |= {"imb": "ibm", "nortwind-7": "northwind-7", UUID[:-1]: UUID, UUID[:-1] + "4": UUID}
    series = {"team-12": "team-13", "team-1": "team-12", "team-21": "team-12", "team-a": "team-b", "p_": "p"}
    series |= {"shop-de": "shop-dk", "acme2": "acme", "eu": "ue", "Bank": "bank", "bank": "cafe"}
    series |= {f"{0:031}1": f"{0:031}2"}
    typos = {typed for typed, meant in (slips | series).items() if NearNames([typed]).typos_of(meant)}
    assert typos == slips.keys()


@pytest.mark.parametrize("protection", ["hold", "section"])
def test_a_tenant_that_appears_as_a_protected_one_vanishes_waits_for_approval(app, protection):
    app.add("bank", [*range(1, 20), 90])
    app.add("acme", [1])
    with app.session(policy(section("bank")) if protection == "section" else policy()) as workspace:
        if protection == "hold":
            holds.add(workspace.database, "bank", reason="case 7", actor="test")
    assert app.sweep().ok
    app.sql("UPDATE chats SET org = 'northwind' WHERE org = 'bank'")
    app.add("fresh", [1])

    for _ in range(2):
        result = app.sweep()
        assert (braked(result), "bank90" in app.left()) == ([("northwind", "30d", 0.05)], True)
        assert "may be 'bank'" in str(result.braked[0])

    app.approve()
    assert (app.sweep().ok, "bank90" in app.left()) == (True, False)


@ON_SQLITE
def test_a_new_tenant_needs_no_approval_while_the_protected_ones_are_there(app):
    app.add_many(["bank", "gone"], [90])
    assert app.sweep(policy(section("bank"))).ok
    app.add("northwind", [90])
    assert (app.sweep().ok, app.left()) == (True, {"bank90"})
