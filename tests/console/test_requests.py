"""Answering a person's request, in the console and over `/v1`."""

import json

import pytest

from tests.support.data import sql
from tests.support.servers import wait_until

from .support import CONTENT, POLICY, Client, Shop, shop_in, signed_in, text_of

AGREED = {"reason": "ticket 7", "confirmation": "yes"}


def erase(browser, fields=AGREED, **scope):
    """Returns the erasure's id."""
    sent = browser.submit(browser.page("erase", **scope), "erase", **fields)
    assert sent.status_code == 303, text_of(sent)
    return sent.headers["location"].rpartition("/")[2]


def test_from_an_address_to_the_certificate(deployment):
    shop = Shop(deployment)
    shop.add("acme", "ann", {"a1": 1, "a2": 2, "swept": 90}, "Ann@example.test")
    shop.add("acme", "bob", {"b1": 1})
    shop.json("sweep")
    with signed_in(shop.serve().worker, "privacy") as browser:
        person = browser.page("find", text=" ann@EXAMPLE.test ")
        for words in ("2 conversations, 2 messages, and 1 item in the trash", "chats 3 rows", "invoices"):
            assert words in text_of(person)

        exported = browser.submit(person, "exports", format="text").text
        assert exported.count(f"{CONTENT}\n") == 3 and "b1" not in exported and "It is complete." in exported
        (row,) = shop.json("audit", "--action", "export")
        assert (row["actor"], row["tenant"], row["owner"]) == ("console:privacy-1", "acme", "ann")

        asking = browser.page("erase", tenant="acme", owner="ann")
        assert "2 conversations, 2 messages, and 1 item in the trash" in text_of(asking)
        assert browser.submit(asking, "erase", reason="ticket 7").status_code == 422
        assert (shop.json("erasures", "list"), shop.chats("acme")) == ([], {"a1", "a2", "b1"})

        id = erase(browser, tenant="acme", owner="ann")
        assert (shop.attempted(id)["state"], shop.chats("acme")) == ("complete", {"b1"})
        certificate = browser.read(f"erasures/{id}/certificate")
        assert "Nothing was found" in browser.read("person", tenant="acme", owner="ann")
    for words in (
        "Certificate of erasure",
        "Reason ticket 7",
        "by console:privacy-1",
        "Erased 2 conversations, 2 messages, and 1 item in the trash.",
        "Still there Nothing was found.",
        "invoices, 1 row.",
    ):
        assert words in certificate
    assert "example.test" not in certificate

    printed = deployment.command("erasures", "show", id, "--html")
    assert "<style>" in printed.out and "href=" not in printed.out
    from_the_file = text_of(type("Page", (), {"text": printed.out}))
    assert from_the_file.partition("Issued")[0] in certificate
    assert deployment.command("erasures", "show", id, "--html", "--json").status == 2


def test_a_held_erasure_says_what_it_waits_for_and_is_certified_only_after_the_release(shop):
    shop.add("held", "hana", {"h1": 1})
    with signed_in(shop.worker, "privacy") as browser:
        browser.submit(browser.page("holds/new", tenant="held", owner="hana"), "holds", reason="case 9")
        assert "It covers 1 conversation in chats" in browser.read("holds")
        (hold,) = (each["id"] for each in shop.json("hold", "list", "--tenant", "held"))
        assert f"Under hold {hold} : case 9" in browser.read("person", tenant="held", owner="hana")
        id = erase(browser, tenant="held", owner="hana")
        shop.attempted(id)
        assert "waits for a hold open for" in browser.read("erasures", tenant="held")
        assert f"Kept by hold {hold}" in browser.read(f"erasures/{id}")
        record = browser.read(f"erasures/{id}/certificate")
        assert "Certificate" not in record and "Under a legal hold: 1 item in chats" in record
        assert shop.chats("held") == {"h1"}

        releasing = browser.page(f"holds/{hold}/release")
        assert f"Erasure {id} waits for this hold" in text_of(releasing)
        browser.submit(releasing, "holds")
        wait_until(lambda: "Certificate of erasure" in browser.read(f"erasures/{id}/certificate"))
    assert shop.chats("held") == set()


def test_another_spelling_makes_it_partial_until_someone_says_that_it_is_another_person(shop):
    shop.add("spelt", "sam", {"s1": 1})
    shop.add("spelt", "Sam", {"s2": 1})
    with signed_in(shop.worker, "privacy") as browser:
        assert [name in browser.read("find", text="sam@example.test") for name in ("sam", "Sam")] == [
            True
        ] * 2
        exported = browser.submit(browser.page("person", tenant="spelt", owner="sam"), "exports").text
        assert "NOT complete" in exported and "s2" not in exported
        first = erase(browser, tenant="spelt", owner="sam")
        assert shop.attempted(first)["state"] == "partial"
        assert "Stored under another spelling" in browser.read(f"erasures/{first}")
        assert "Record of an incomplete erasure" in browser.read(f"erasures/{first}/certificate")
        second = erase(browser, AGREED | {"exact": "yes"}, tenant="spelt", owner="sam")
        assert (shop.attempted(second)["state"], shop.chats("spelt")) == ("complete", {"s2"})


def test_a_whole_tenant_goes_only_after_its_name_is_typed(shop):
    shop.add("leaving", "lea", {"l1": 1})
    shop.add("staying", "stan", {"l2": 1})
    with signed_in(shop.worker, "admin") as browser:
        assert "1 conversation" in browser.read("person", tenant="leaving", everything="true")
        asking = browser.page("erase", tenant="leaving", everything="true")
        for typed in ("yes", "staying", ""):
            assert browser.submit(asking, "erase", reason="left", confirmation=typed).status_code == 422
        assert shop.json("erasures", "list", "--tenant", "leaving") == []
        shop.attempted(
            erase(browser, AGREED | {"confirmation": "leaving"}, tenant="leaving", everything="true")
        )
    assert (shop.chats("leaving"), shop.chats("staying")) == (set(), {"l2"})


def test_the_api_holds_exports_and_erases_by_address(shop):
    shop.add("by api", "ida", {"i1": 1})
    shop.add("by api", "ivo", {"i2": 1})
    ida, ivo = ({"tenant": "by api", "person": f"{name}@example.test"} for name in ("ida", "ivo"))
    with Client(shop.worker, "privacy") as api:
        assert [each["owner"] for each in api.get("/v1/people", params={"text": ida["person"]}).json()] == [
            "ida"
        ]
        stored = api.get("/v1/stored", params={"tenant": "by api", "owner": "ida"}).json()
        assert (stored["rows"], stored["preview"]["swept"]["contexts"]) == ({"chats": 1, "messages": 1}, 1)

        *rows, last = map(json.loads, api.post("/v1/exports", json=ida).text.splitlines())
        printed = shop.deployment.command("export", "--tenant", "by api", "--owner", "ida").out
        assert rows == list(map(json.loads, printed.splitlines())) and last["summary"]["complete"]

        for unclear in (
            ida | {"person": "nobody@example.test"},
            ida | {"owner": "ivo"},
            ida | {"person": None},
        ):
            for route in ("holds", "erasures"):
                assert api.post(f"/v1/{route}", json=unclear | {"reason": "r"}).status_code == 422
        assert api.post("/v1/holds", json=ivo | {"reason": "case 2"}).json()["owner"] == "ivo"
        shop.attempted(api.post("/v1/erasures", json=ida).json()["id"])
        listed = api.get("/v1/erasures", params={"tenant": "by api"}).json()
    assert listed == shop.json("erasures", "list", "--tenant", "by api")
    assert [(each["actor"], each["state"]) for each in listed] == [("api:privacy-1", "complete")]
    assert shop.chats("by api") == {"i2"}


@pytest.mark.parametrize("has_people", [True, False])
@pytest.mark.slow
def test_where_chats_have_no_tenant_nobody_is_asked_for_one(tmp_path, has_people):
    before, _, layouts = POLICY.partition("[layouts.chats]")
    before = before if has_people else before.partition("[people]")[0]
    with shop_in(tmp_path) as shop:
        shop.deployment.policy(before + "[layouts.chats]" + layouts.replace('tenant = "org"\n', ""))
        shop.add("acme", "ann", {"a1": 1})
        sql(shop.url, "ALTER TABLE chats DROP COLUMN org")
        with Client(shop.serve().worker, "viewer") as client:
            assert "Tenant" not in client.read("find")
            found = client.page("find", text="ann@example.test" if has_people else "ann")
    assert dict(found.url.params) == {"tenant": "default", "owner": "ann"}
    assert "1 conversation, 1 message" in text_of(found)
