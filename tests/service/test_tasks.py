"""The controls that go through a real worker."""

import ast

import pytest

from tests.support.servers import wait_until


@pytest.mark.slow
def test_a_worker_brakes_a_deployed_cut_shows_it_and_erases_on_request(pg):
    deployment, often = pg.deployment, 'sweep_schedule = "every 1s"'
    pg.add({"d1": 1, "d10": 10, "d91": 91})
    pg.add({"theirs": 1}, owner="u2")
    pg.policy("90d", often)
    pg.run("janitor")

    pg.policy("5d", often)
    worker = deployment.start().ready()
    call = deployment.celery("call", "ebbtide.erase", "--kwargs", '{"tenant": "acme", "owner": "u2"}')
    receipt = ast.literal_eval(deployment.celery("result", call.out.strip()).out)
    assert (receipt["complete"], receipt["swept"]["contexts"]) == (True, 1)

    wait_until(lambda: (pg.status()["sweep"]["last_error"] or "").startswith("braked"), "a braked run")
    wait_until(lambda: worker.metric("ebbtide_brake_waiting", tenant="acme") == 1, "the metric")
    assert pg.left() == {"d1", "d10"}

    pg.run("approve", "--yes")
    wait_until(lambda: pg.left() == {"d1"}, "the approved sweep")
