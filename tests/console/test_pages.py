"""The pages about retention: the overview, a tenant, the trash, the audit and waiting changes."""

import csv
import html
import re

import pytest

from ebbtide_worker.console.rendering import PAGE_ROWS
from tests.support.data import sql
from tests.support.servers import wait_until

from .support import CONTENT, POLICY, Client, Shop, shop_in, signed_in, text_of

MARKUP = '=<b id="x">\'&\u202e/?#'


def links(page):
    return [html.unescape(link) for link in re.findall('<a [^>]*href="/console/([^"]*)"', page.text)]


@pytest.mark.slow
def test_a_mistake_is_seen_and_undone(deployment):
    shop = Shop(deployment)
    shop.add("acme", "ann", {"recent": 1, "soon": 27, "swept": 90, "also swept": 90})
    shop.json("sweep")
    with signed_in(shop.serve().worker, "admin") as browser:
        overview = browser.read("")
        assert "Retention is working" in overview and "Deleted in 30 days 2" in overview
        assert not re.search(
            "task|janitor|digest|checkpoint", overview + browser.read("tenant", tenant="acme")
        )
        # Stored, due now, within 7 days and within 30.
        assert "Conversations 30 days 2 0 1 2" in browser.read("tenant", tenant="acme")
        assert "In the trash" in browser.read("conversation", tenant="acme", context="swept")

        assert "Hold it first" in browser.read("restore", tenant="acme", context="swept")
        browser.submit(browser.page("holds/new", tenant="acme", context="swept"), "holds", reason="needed")
        browser.submit(browser.page("restore", tenant="acme", context="swept"), "restore")
        assert "Restored 1 conversation, 1 message." in browser.read("trash")
    assert shop.chats("acme") == {"recent", "soon", "swept"}
    assert [row["actor"] for row in shop.json("audit", "--action", "restore")] == ["console:admin-1"]


@pytest.mark.slow
def test_only_the_change_that_was_shown_is_approved(tmp_path):
    def shorten_to(days):
        shop.deployment.policy(POLICY.replace("30d", f"{days}d"))
        wait_until(lambda: f"30 days {days} days" in browser.read("changes"), "the change to be shown")
        return browser.page("changes")

    def in_force():
        return shop.json("status")["tenants"][0]["in_force"]["keep_contexts"]

    with shop_in(tmp_path) as shop:
        shop.add("acme", "ann", {"a": 1, "b": 5, "c": 20, "d": 20})
        shop.json("sweep")
        with signed_in(shop.serve().worker, "admin") as browser:
            seen = shorten_to(10)
            assert "Conversations of acme 2 of 4" in text_of(seen)
            newer = shorten_to(2)
            assert (browser.submit(seen, "changes").status_code, in_force()) == (409, "30d")
            assert (browser.submit(newer, "changes").status_code, in_force()) == (303, "2d")


@pytest.mark.slow
def test_a_pause_shows_at_once_and_is_lifted(shop):
    shop.add("pausing", "pia", {"p1": 1})
    with signed_in(shop.worker, "admin") as browser:
        browser.submit(browser.page("tenant", tenant="pausing"), "pause", reason="moving house")
        paused = browser.page("tenant", tenant="pausing")
        assert "by console:admin-1: moving house" in text_of(paused)
        assert shop.json("status", "--tenant", "pausing")["tenants"][0]["paused"]
        browser.submit(paused, "resume")
    assert not shop.json("status", "--tenant", "pausing")["tenants"][0]["paused"]


def test_a_page_shows_the_last_survey_until_it_is_refreshed(shop):
    shop.add("surveyed", "sue", {"v1": 1})
    with signed_in(shop.worker, "viewer") as browser:
        first = browser.page("tenant", tenant="surveyed")
        shop.add("surveyed", "sue", {"v2": 1})
        assert "Conversations 30 days 1 " in browser.read("tenant", tenant="surveyed")
        browser.submit(first, "refresh")
        wait_until(lambda: "Conversations 30 days 2 " in browser.read("tenant", tenant="surveyed"))


def test_the_pages_of_the_trash_and_the_audit_have_each_row_once_as_the_csv_does(shop):
    ids = {f"many-{number}" for number in range(PAGE_ROWS + 5)}
    shop.add("many", "max", dict.fromkeys(ids, 90))
    shop.json("sweep", "--tenant", "many")
    with Client(shop.worker, "viewer") as client:
        for name in ("trash", "audit"):
            first = client.page(name, owner="max")
            older = html.unescape(re.search('rel="next" href="/console/([^"]*)"', first.text)[1])
            second = client.page(older)
            assert sorted(re.findall(r"many-\d+", text_of(first) + text_of(second))) == sorted(ids)
            assert 'rel="next"' not in second.text
            rows = csv.DictReader(client.page(f"{name}.csv", owner="max").text.splitlines())
            assert sorted(row["context"] for row in rows) == sorted(ids)


@pytest.mark.slow
def test_stored_text_stays_text_and_no_page_has_content_or_a_broken_link(tmp_path):
    with shop_in(tmp_path) as shop:
        shop.add(MARKUP, MARKUP, {MARKUP: 1, f"old {MARKUP}": 90}, email=MARKUP)
        shop.json("sweep")
        scope = f"--tenant={MARKUP}", f"--owner={MARKUP}", f"--reason={MARKUP}"
        shop.json("hold", "add", *scope)
        shop.json("erase", *scope, "--yes", status=1)
        pages, waiting = {}, [""]
        with signed_in(shop.serve().worker, "admin") as browser:
            while waiting:
                if (address := waiting.pop()) not in pages:
                    pages[address] = browser.page(address)
                    waiting += links(pages[address])
    kinds = {re.sub(r"\?.*|/\w*\d\w*", "", address) for address in pages}
    assert kinds >= {
        "tenant",
        "person",
        "erase",
        "conversation",
        "erasures/certificate",
        "restore",
        "audit.csv",
    }
    for address, page in pages.items():
        assert CONTENT not in page.text and "\u202e" not in page.text, address
        if ".csv" in address:
            assert not any(cell.startswith("=") for row in csv.reader(page.text.splitlines()) for cell in row)
        else:
            assert "<b id" not in page.text, address


@pytest.mark.slow
def test_a_broken_layout_comes_first_with_its_cause_and_a_hold_can_still_be_placed(tmp_path):
    with shop_in(tmp_path) as shop:
        shop.add("acme", "ann", {"a1": 1})
        with signed_in(shop.serve().worker, "privacy") as browser:
            first = browser.page("")
            sql(shop.url, "ALTER TABLE chats RENAME COLUMN updated_at TO changed_at")

            def refreshed():
                browser.submit(browser.page("") if "/refresh" in browser.page("").text else first, "refresh")
                return (
                    re.search("needs attention|could not be brought up to date", text := browser.read(""))
                    and text
                )

            assert "updated_at" in wait_until(refreshed, "the overview to show it")
            placed = browser.submit(browser.page("holds/new"), "holds", tenant="acme", reason="case 3")
            assert (placed.status_code, len(shop.json("hold", "list"))) == (303, 1)
