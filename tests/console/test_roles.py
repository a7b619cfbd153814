"""Every route of `/v1` and the console, against every role and against no token."""

import itertools
from typing import NamedTuple

import pytest

from ebbtide_worker.service import web
from ebbtide_worker.tokens import ROLES
from tests.support.data import sql

from .support import CONTENT, SECRETS, Client, signed_in

_NUMBERS = itertools.count()


class Call(NamedTuple):
    """A request that succeeds with the role, and with each role above it."""

    role: str
    method: str
    route: str
    query: str = ""
    body: dict | None = None

    def __str__(self):
        return f"{self.method} {self.route}{' whole tenant' * ('everything' in f'{self.query}{self.body}')}"


_PERSON, _WHOLE = "tenant={tenant}&owner={owner}", "tenant={tenant}&everything=true"
_ABOUT_PERSON, _ABOUT_WHOLE = (
    {"tenant": "{tenant}", "owner": "{owner}"},
    {"tenant": "{tenant}", "everything": True},
)
_CONFIRMED = {"reason": "ticket 1", "confirmation": "{tenant}"}
_LISTS = "status plan failures audit deletions holds trash changes erasures"
_PAGES = "find erasures holds holds.csv trash trash.csv audit audit.csv changes"

CALLS = [
    *(Call("viewer", "GET", f"/v1/{name}") for name in _LISTS.split()),
    Call("viewer", "GET", "/v1/contexts/{chat}", "tenant={tenant}"),
    Call("viewer", "GET", "/v1/people", "text={owner}"),
    Call("viewer", "GET", "/v1/stored", _PERSON),
    Call("viewer", "GET", "/v1/erasures/{pending}"),
    Call("privacy", "POST", "/v1/holds", body=_ABOUT_PERSON | {"reason": "case 1"}),
    Call("privacy", "DELETE", "/v1/holds/{hold}"),
    *(Call("privacy", "POST", f"/v1/{name}", body=_ABOUT_PERSON) for name in ("erasures", "exports")),
    *(Call("admin", "POST", f"/v1/{name}", body=_ABOUT_WHOLE) for name in ("erasures", "exports")),
    Call("privacy", "POST", "/v1/erasures/{pending}/cancel", body={}),
    Call("admin", "POST", "/v1/erasures/{pending_tenant}/cancel", body={}),
    Call("privacy", "POST", "/v1/erasures/{partial}/close", body={"reason": "by hand"}),
    Call("admin", "POST", "/v1/restores", body=_ABOUT_PERSON),
    Call("admin", "POST", "/v1/pauses", body={"tenant": "{tenant}"}),
    Call("admin", "DELETE", "/v1/pauses", "tenant={tenant}"),
    Call("admin", "POST", "/v1/approvals", body={"digest": "{digest}"}),
    *(Call("viewer", "GET", f"/console/{name}") for name in ("", *_PAGES.split())),
    Call("viewer", "GET", "/console/tenant", "tenant={tenant}"),
    Call("viewer", "GET", "/console/conversation", "tenant={tenant}&context={chat}"),
    Call("viewer", "GET", "/console/person", _PERSON),
    Call("viewer", "GET", "/console/erasures/{pending}"),
    Call("viewer", "GET", "/console/erasures/{pending}/certificate"),
    Call("viewer", "POST", "/console/refresh"),
    Call("viewer", "POST", "/console/sign-out"),
    Call("privacy", "GET", "/console/holds/new"),
    Call("privacy", "POST", "/console/holds", _PERSON, {"reason": "case 1"}),
    *(Call("privacy", method, "/console/holds/{hold}/release") for method in ("GET", "POST")),
    *(
        Call(role, method, f"/console/{name}", query, _CONFIRMED if method == "POST" else None)
        for role, query in (("privacy", _PERSON), ("admin", _WHOLE))
        for method, name in (("GET", "erase"), ("POST", "erase"), ("POST", "exports"))
    ),
    Call("privacy", "POST", "/console/erasures/{pending}/cancel"),
    Call("admin", "POST", "/console/erasures/{pending_tenant}/cancel"),
    Call("privacy", "POST", "/console/erasures/{partial}/close", body={"reason": "by hand"}),
    *(Call("admin", method, "/console/restore", _PERSON) for method in ("GET", "POST")),
    *(Call("admin", "POST", f"/console/{name}", "tenant={tenant}") for name in ("pause", "resume")),
    Call("admin", "POST", "/console/changes", "digest={digest}"),
]
OPEN = {
    ("GET", "/console"),
    ("GET", "/console/static/{}"),
    ("GET", "/console/sign-in"),
    ("POST", "/console/sign-in"),
}


class Names(dict):
    """The names that a call has in braces. Each thing is made when a call first needs it."""

    def __init__(self, shop, admin):
        number = next(_NUMBERS)
        super().__init__(tenant=f"roles{number}", owner=f"person{number}", chat=f"talk{number}")
        self.shop, self.admin = shop, admin
        shop.add(self["tenant"], self["owner"], {self["chat"]: 1})

    def __missing__(self, name):
        self[name] = getattr(self, name)()
        return self[name]

    def digest(self):
        return self.admin.get("/v1/changes").json()["digest"]

    def hold(self):
        return self.admin.post("/v1/holds", json={"tenant": self["tenant"], "reason": "case 1"}).json()["id"]

    def pending(self):
        return self["hold"] and self._erasure("--owner", self["owner"])

    def pending_tenant(self):
        return self["hold"] and self._erasure("--everything")

    def partial(self):
        return self._erasure("--owner", self["owner"].upper())

    def _erasure(self, *scope):
        return self.shop.json("erase", "--tenant", self["tenant"], "--yes", *scope, status=1)["run"]


def prepare(call, names):
    """The request's address and body, with the names filled in."""
    address = f"{call.route}?{call.query}".removesuffix("?").format_map(names)
    body = call.body and {k: v.format_map(names) if isinstance(v, str) else v for k, v in call.body.items()}
    return {"method": call.method, "url": address, "json" if address.startswith("/v1") else "data": body}


def acts_of_tokens(shop):
    by_a_token = "WHERE actor LIKE 'api:%' OR actor LIKE 'console:%'"
    tables = "audit", "erasures", "holds", "pauses"
    return [sql(shop.url, f"SELECT count(*) FROM ebbtide_{table} {by_a_token}") for table in tables]


def test_the_calls_cover_every_route():
    def shape(path):
        return "/".join("{}" if "{" in part else part for part in path.split("/"))

    served = {
        (method.upper(), shape(path))
        for gate in web.applications([], None).values()
        for path, methods in gate._app.openapi()["paths"].items()
        for method in methods
    }
    assert served == OPEN | {(call.method, shape(call.route)) for call in CALLS}


@pytest.fixture(scope="module")
def clients(shop):
    made = {role: Client(shop.worker, role) for role in (None, *ROLES)}
    yield made
    for client in made.values():
        client.close()


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_a_route_serves_its_role_and_those_above_and_does_nothing_for_the_others(shop, clients, call):
    lowest, names = ROLES.index(call.role), Names(shop, clients["admin"])
    request = prepare(call, names)
    before = acts_of_tokens(shop)
    for role in (None, *ROLES[:lowest]):
        refused = clients[role].request(**request)
        assert refused.status_code == (403 if role else 401), role
        assert CONTENT not in refused.text
    assert acts_of_tokens(shop) == before
    for role in ROLES[lowest:]:
        served = clients[role].request(**request)
        assert served.status_code in (200, 201, 202, 303), (role, served.text)
        assert (CONTENT in served.text) == call.route.endswith("/exports")
        if call.method != "GET" and role != ROLES[-1]:
            request = prepare(call, Names(shop, clients["admin"]))


def test_a_browser_has_the_role_of_its_token_and_is_offered_only_what_that_allows(shop):
    shop.add("offered", "olga", {"olga-1": 1})
    offered = {}
    for role in ROLES:
        with signed_in(shop.worker, role) as browser:
            text = browser.read("person", tenant="offered", owner="olga") + browser.read("")
            offered[role] = [words for words in ("Export as text", "Pause deleting") if words in text]
            assert browser.get("/console/holds/new").status_code == (403 if role == "viewer" else 200)
            assert browser.get("/v1/holds").status_code == 401
    assert offered == {
        "viewer": [],
        "privacy": ["Export as text"],
        "admin": ["Export as text", "Pause deleting"],
    }
    assert not any(secret in shop.worker.log for secret in SECRETS.values())
