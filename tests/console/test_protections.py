"""Tokens, sessions, and the guards that cover every page."""

from types import SimpleNamespace

import pytest
from fastapi import HTTPException, Response

from ebbtide_store import InvalidInput
from ebbtide_worker import tokens
from ebbtide_worker.api.access import FAILURE_SECONDS, MOST_FAILURES, SignIns
from ebbtide_worker.console import sessions
from ebbtide_worker.console.application import CONTENT_POLICY

from .support import SECRETS, TOKENS, Client, shop_in, signed_in, text_of

KNOWN = tokens.parse(TOKENS, None)
SECRET = "s" * 20


def a_request(address="10.0.0.1", cookies=None, **headers):
    return SimpleNamespace(client=SimpleNamespace(host=address), headers=headers, cookies=cookies or {})


@pytest.mark.parametrize(
    ("named", "words"),
    [
        ("", "needs 1 to"),
        (SECRET, "not NAME:ROLE:SECRET"),
        (f"ann:owner:{SECRET}", "one of viewer, privacy, admin"),
        (f"a n:admin:{SECRET}", "letters, digits"),
        (f"ann:admin:{SECRET[1:]}", "too short"),
        (f"ann:admin:{SECRET},bob:viewer:{SECRET}", "one secret"),
        (f"ann:admin:{SECRET},Ann:viewer:{SECRET}2", "one name"),
    ],
)
def test_unclear_tokens_are_refused_without_quoting_a_secret(named, words):
    with pytest.raises(InvalidInput, match=words) as refused:
        tokens.parse(named, None)
    assert SECRET[1:] not in str(refused.value)


def test_wrong_tokens_lock_out_one_address_for_a_while_but_not_a_program_that_was_working():
    now = 0
    sign_ins, program = SignIns(KNOWN, lambda: now), a_request(authorization=f"Bearer {SECRETS['admin']}")
    assert sign_ins.by_header(program)
    assert [sign_ins.by_form(a_request(), "mistyped") for _ in range(MOST_FAILURES)] == [None] * MOST_FAILURES
    with pytest.raises(HTTPException) as refused:
        sign_ins.by_form(a_request(), SECRETS["viewer"])
    assert (refused.value.status_code, refused.value.headers) == (429, {"Retry-After": str(FAILURE_SECONDS)})
    assert sign_ins.by_header(program) and sign_ins.by_form(a_request("10.0.0.2"), SECRETS["viewer"])
    now = FAILURE_SECONDS
    assert sign_ins.by_form(a_request(), SECRETS["viewer"])


def test_the_sign_in_page_stops_checking_after_too_many_failures(tmp_path):
    with shop_in(tmp_path) as shop, Client(shop.serve().worker) as browser:
        tries = ["mistyped"] * MOST_FAILURES + [SECRETS["admin"]]
        replies = [browser.post("/console/sign-in", data={"token": token}) for token in tries]
        assert [reply.status_code for reply in replies] == [401] * MOST_FAILURES + [429]
        assert "Too many attempts" in text_of(replies[-1]) and not browser.cookies


def test_a_session_ends_with_its_time_and_with_any_change_to_its_token():
    now, response = 0, Response()
    sessions.Sessions(KNOWN, lambda: now).start(a_request(), response, KNOWN[0])
    name, _, cookie = response.headers["set-cookie"].partition(";")[0].partition("=")

    def is_accepted(known=TOKENS, cookie=cookie):
        replica = sessions.Sessions(tokens.parse(known, None), lambda: now)
        return bool(replica.find(a_request(cookies={name: cookie})))

    assert is_accepted()
    assert not is_accepted(TOKENS.replace(SECRETS["viewer"], SECRET))
    assert not is_accepted(TOKENS.replace(":viewer:", ":admin:"))
    assert not is_accepted(cookie=cookie.replace(b"viewer-1".hex(), b"admin-1".hex()))
    now = sessions.SESSION_SECONDS
    assert not is_accepted()


def test_the_cookie_is_safe_and_is_worthless_after_signing_out(shop):
    with Client(shop.worker) as proxy:
        headers = {"X-Forwarded-Proto": "https"}
        cookie = proxy.post("/console/sign-in", data={"token": SECRETS["admin"]}, headers=headers)
    attributes = set(cookie.headers["set-cookie"].split("; "))
    assert attributes >= {"HttpOnly", "Secure", "SameSite=lax", "Path=/console"}
    assert SECRETS["admin"] not in cookie.headers["set-cookie"]
    with (
        signed_in(shop.worker, "admin") as browser,
        Client(shop.worker, cookies=dict(browser.cookies)) as copy,
    ):
        assert copy.get("/console/holds").status_code == 200
        browser.submit(browser.page("holds"), "sign-out")
        assert copy.get("/console/holds").status_code == 401


def test_a_form_needs_its_sessions_key_and_this_origin(shop):
    hold = {"tenant": "forged", "reason": "case 1"}
    with signed_in(shop.worker, "admin") as browser, signed_in(shop.worker, "admin") as another:
        form = browser.page("holds/new")
        assert browser.post("/console/holds", data=hold).status_code == 403
        assert another.submit(form, "holds", **hold).status_code == 403
        for name, value in {"Sec-Fetch-Site": "same-site", "Origin": "http://127.0.0.1:1"}.items():
            browser.headers[name] = value
            assert browser.submit(form, "holds", **hold).status_code == 403
            del browser.headers[name]
        assert shop.json("hold", "list", "--tenant", "forged") == []
        assert browser.submit(form, "holds", **hold).status_code == 303
    assert [each["actor"] for each in shop.json("hold", "list", "--tenant", "forged")] == ["console:admin-1"]


@pytest.mark.parametrize("to", ["//example.test/", "/console/../v1/holds", "/console/%2e%2e/", "/metrics"])
def test_signing_in_leads_only_to_a_page_of_the_console(shop, to):
    with Client(shop.worker) as browser:
        reply = browser.post("/console/sign-in", params={"to": to}, data={"token": SECRETS["viewer"]})
    assert reply.headers["location"] == "/console/"


@pytest.mark.parametrize(
    ("role", "page", "status", "words"),
    [
        (None, "holds", 401, "Sign in"),
        ("viewer", "holds", 200, "Legal holds"),
        ("viewer", "nowhere", 404, "There is no page at this address"),
        ("viewer", "erasures/0", 404, "There is no erasure"),
        ("viewer", "holds/new", 403, "needs the role privacy"),
        ("viewer", "audit?since=yesterday", 422, "first day"),
        ("viewer", "audit?tenant=%00", 422, "NUL"),
        ("viewer", "holds?page=0", 422, "page"),
        ("viewer", "holds?tennant=acme", 422, "no query parameter"),
        ("admin", "erase?tenant=first", 422, "never means everyone"),
        ("admin", "erase?tenant=first&owner=&context=first-chat", 422, "not empty"),
    ],
)
def test_each_reply_is_a_page_that_says_what_happened_under_the_content_policy(
    shop, role, page, status, words
):
    with Client(shop.worker, role) as client:
        reply = client.page(page, status)
    assert words in text_of(reply)
    assert (reply.headers["content-security-policy"], reply.headers["cache-control"]) == (
        CONTENT_POLICY,
        "no-store",
    )
    assert "unsafe" not in CONTENT_POLICY
