"""The HTTP API of a real worker."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import psycopg
import pytest

from ebbtide_worker.api.gate import LARGEST_BODY_BYTES, READS_AT_ONCE
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.operator import Gate, Operator
from tests.support.servers import wait_until

TOKEN = "a-token-that-is-long-enough"
ROUTES = {
    ("POST", "/v1/erasures"),
    ("GET", "/v1/erasures/{id}"),
    ("POST", "/v1/holds"),
    ("GET", "/v1/holds"),
    ("DELETE", "/v1/holds/{id}"),
    ("GET", "/v1/contexts/{id}"),
}
NOT_TONIGHT = 'sweep_schedule = "0 0 29 2 *"'


def start(site):
    worker = site.deployment.start(EBBTIDE_API_TOKEN=TOKEN).ready()
    headers = {"Authorization": f"Bearer {TOKEN}"}
    return worker, httpx.Client(
        base_url=f"http://127.0.0.1:{worker.port}", headers=headers, trust_env=False, timeout=60
    )


def closed(api, id):
    def look():
        reply = api.get(f"/v1/erasures/{id}").json()
        return reply["state"] != "pending" and reply

    return wait_until(look, "the erasure to close")


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """One worker for the tests in which nothing may happen."""
    folder = tmp_path_factory.mktemp("api")
    with Deployment(folder, f"sqlite:///{folder}/store.db") as deployment:
        site = Operator(deployment)
        site.add({"c1": 1})
        site.policy("30d")
        with start(site)[1] as api:
            yield site, api


def nothing_happened(site):
    recorded = (sql(site.url, f"SELECT 1 FROM ebbtide_{table}") for table in ("erasures", "holds"))
    return site.left() == {"c1"} and not any(recorded)


@pytest.mark.slow
def test_every_route_is_described_and_needs_the_token_while_the_probes_stay_open(idle):
    site, api = idle
    paths = api.get("/v1/openapi.json").json()["paths"]
    assert {(method.upper(), path) for path, methods in paths.items() for method in methods} >= ROUTES
    body = {"tenant": site.tenant, "owner": "u1", "reason": "r"}
    for header in ("", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN):
        for method, path in [*ROUTES, ("GET", "/v1/openapi.json"), ("GET", "/v1/other")]:
            reply = api.request(method, path.format(id=1), json=body, headers={"Authorization": header})
            assert reply.status_code == 401, (header, path)
    for path in ("/metrics", "/healthz", "/readyz"):
        assert api.get(path, headers={"Authorization": ""}).status_code == 200
    assert nothing_happened(site)


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("erasures", '{"tenant": "acme"}', 422, "an owner or a context"),
        ("erasures", '{"tenant": "acme", "owner": ""}', 422, "not empty"),
        ("erasures", '{"tenant": "acme", "owner": "u1", "context": null}', 422, "must not be null"),
        ("erasures", '{"tenant": "acme", "owner": "u1", "contxt": "c2"}', 422, "no field 'contxt'"),
        ("erasures", '{"tenant": "acme", "owner": "u2", "owner": "u1"}', 422, "given twice"),
        ("erasures", '{"tenant": "acme", "owner": 1}', 422, "string"),
        ("erasures", '{"tenant": "acme", "owner": "u\\u0000"}', 422, "NUL"),
        ("erasures", '{"tenant": "acme", "owner": "\\ud800"}', 422, "owner"),
        ("erasures?dry_run=true", '{"tenant": "acme", "owner": "u1"}', 422, "no query parameter 'dry_run'"),
        ("erasures", '{"tenant": "acme",', 422, "not valid JSON"),
        ("erasures", "[]", 422, "a JSON object"),
        ("erasures", "", 422, "a JSON object"),
        pytest.param("erasures", "[" * 50_000, 400, "body", id="nested"),
        pytest.param("erasures", " " * (LARGEST_BODY_BYTES + 1), 413, "larger than", id="oversized"),
        ("holds", '{"tenant": "acme"}', 422, "'reason'"),
        ("holds", '{"tenant": "acme", "reason": "r", "until": "2020-01-01"}', 422, "has passed"),
        ("holds", '{"tenant": "acme", "reason": "r", "until": "2999-01-01T00:00"}', 422, "no time zone"),
    ],
)
def test_a_request_that_is_unclear_is_refused_by_name_and_nothing_happens(idle, path, body, status, words):
    site, api = idle
    reply = api.post(f"/v1/{path}", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code == status and words in reply.json()["detail"], reply.text
    assert nothing_happened(site)


def test_what_is_not_there_is_not_found(idle):
    _, api = idle
    assert [api.get("/v1/erasures/x").status_code, api.delete("/v1/holds/7").status_code] == [404, 404]
    assert api.get("/v1/contexts/c1").status_code == 422


@pytest.mark.slow
def test_a_hold_stops_an_erasure_until_it_is_released_and_the_replies_are_the_commands(site):
    site.add({"a/b ?": 1, "held": 1})
    site.add({"other": 1}, owner="u2")
    site.policy("30d", NOT_TONIGHT)
    worker, api = start(site)
    with api:
        explained = api.get("/v1/contexts/a%2Fb%20%3F", params={"tenant": site.tenant}).json()
        assert explained["found"] == site.json("explain", "a/b ?", "--tenant", site.tenant)["found"] != []

        placed = api.post("/v1/holds", json={"tenant": site.tenant, "context": "held", "reason": "case 7"})
        assert placed.status_code == 201 and placed.json()["actor"].startswith("api:")
        assert api.get("/v1/holds").json() == site.json("hold", "list") != []

        first, again = (api.post("/v1/erasures", json={"tenant": site.tenant, "owner": "u1"}) for _ in "12")
        assert (first.status_code, again.json()) == (202, first.json())
        id = first.json()["id"]
        wait_until(lambda: worker.metric("ebbtide_open_erasures", state="held"), "the erasure to be held")
        assert site.left() == {"held", "other"}
        assert api.get(first.headers["Location"]).json()["state"] == "pending"

        assert api.delete(f"/v1/holds/{placed.json()['id']}").json()["frees_erasures"] == [id]
        done = closed(api, id)
        assert (done["state"], done["receipt"]["swept"]["contexts"], site.left()) == (
            "complete",
            2,
            {"other"},
        )
        assert api.get("/v1/contexts/held", params={"tenant": site.tenant}).json()["status"] == "deleted"
    assert TOKEN not in worker.log


@pytest.mark.slow
def test_an_accepted_erasure_outlives_its_worker(pg):
    pg.add({"c1": 1})
    pg.policy("30d", NOT_TONIGHT)
    worker, api = start(pg)
    with api, Gate(pg.url, "c1") as gate:
        id = api.post("/v1/erasures", json={"tenant": pg.tenant, "owner": "u1"}).json()["id"]
        gate.reached()
        worker.stop(signal.SIGKILL)
    assert pg.left() == {"c1"}
    # Its lease has run out.
    sql(pg.url, "UPDATE ebbtide_erasures SET due_at = requested_at")
    with start(pg)[1] as api:
        assert (closed(api, id)["state"], pg.left()) == ("complete", set())


@pytest.mark.slow
def test_the_probes_answer_while_every_route_is_stuck(pg):
    pg.add({"c1": 1})
    pg.policy("30d", NOT_TONIGHT)
    worker, api = start(pg)
    waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'ebbtide_holds'::regclass"
    with api, ThreadPoolExecutor(50) as callers, psycopg.connect(pg.url) as migration:
        migration.execute("LOCK ebbtide_holds")
        replies = [callers.submit(api.get, "/v1/holds") for _ in range(50)]
        wait_until(lambda: len(sql(pg.url, waiting)) >= READS_AT_ONCE, "the routes to wait")
        assert [worker.get(path)[0] for path in ("/metrics", "/healthz", "/readyz")] == [200] * 3
        assert not all(reply.done() for reply in replies)
        migration.rollback()
        assert {json.dumps(reply.result().json()) for reply in replies if reply.result().is_success} == {"[]"}


@pytest.mark.slow
def test_a_short_token_is_refused_at_the_start_and_with_none_the_api_is_off(lite):
    lite.policy("30d")
    refused = lite.deployment.start(EBBTIDE_API_TOKEN="hunter2")
    assert refused.popen.wait(60) == 2
    assert "EBBTIDE_API_TOKEN is too short" in refused.log and "hunter2" not in refused.log
    assert lite.deployment.start().ready().get("/v1/holds") == (
        404,
        "the API and the console are off: set EBBTIDE_API_TOKENS\n",
    )
