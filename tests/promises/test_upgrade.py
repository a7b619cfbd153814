"""A database as release 0.1.0 left it keeps opening, and 0.1.0 is safe beside this release."""

from datetime import UTC, datetime

import pytest

from ebbtide_store import Store
from tests.service.support import allow_deleting, contexts, refuse_deleting, seed
from tests.support.data import sql
from tests.support.servers import wait_until

ON_SQLITE = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
_AGENT = """
import os
from datetime import UTC, datetime, timedelta
from ebbtide_store import Store

for tenant, context, days in {contexts}:
    then = datetime.now(UTC) - timedelta(days=days)
    with Store.open(os.environ["EBBTIDE_DATABASE_URL"], clock=lambda: then) as store:
        tasks = store.tenant(tenant).tasks
        tasks.create(context, context_id=context, owner="u1", state="completed", data=[1])
        store.tenant(tenant).conversations.append(context, "hello", owner="u1")
"""
_POLICY = """
[defaults]
keep_contexts = "30d"
[tenants.cut]
keep_contexts = "{cut}"
[layouts.native]
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "{time}"
timezone = "UTC"
children = [{{ table = "lines", key = "chat" }}]
"""


def test_all_that_the_release_recorded_is_in_force(released, deployment, url):
    stored = [("acme", "gone", 40), ("acme", "held", 40), ("acme", "bad", 40), ("acme", "live", 1)]
    released.python(_AGENT.format(contexts=[*stored, ("paused", "waits", 40), ("cut", "braked", 40)]))
    sql(url, "CREATE TABLE chats (id text PRIMARY KEY, at timestamp, began timestamp)")
    sql(url, "CREATE TABLE lines (chat text PRIMARY KEY)")
    refuse_deleting(url, "bad")
    released.policy(_POLICY.format(cut="365d", time="at"))
    released.ebbtide("hold add --tenant acme --context held --reason lawsuit")
    released.ebbtide("pause --tenant paused")
    released.ebbtide("sweep", status=1)
    released.policy(_POLICY.format(cut="7d", time="at"))
    released.ebbtide("sweep", status=1)
    listings = "audit", "hold list", "failures list"
    recorded = [released.ebbtide(f"{line} --json").json for line in listings]
    sql(url, "INSERT INTO chats VALUES ('old', '2020-01-01 00:00:00', NULL)")
    sql(url, "INSERT INTO chats VALUES ('in use', '2999-01-01 00:00:00', '2020-01-01 00:00:00')")

    assert [deployment.command(*line.split(), "--json").json for line in listings] == recorded
    allow_deleting(url)
    result = deployment.command("sweep", "--json").json

    assert contexts(url) == {"held", "live", "waits", "braked"}
    assert (result["paused"], [cut["tenant"] for cut in result["braked"]]) == (["paused"], ["cut"])
    # The layout was accepted before the upgrade, so it is swept, and a change to it waits.
    assert (result["stopped"], sql(url, "SELECT id FROM chats")) == ({}, [("in use",)])
    deployment.policy(_POLICY.format(cut="7d", time="began"))
    assert list(deployment.command("sweep", "--json").json["stopped"]) == ["chats"]
    with Store.open(url) as store:
        assert store.tenant("acme").tasks.get("live").data == [1]


def test_the_released_agent_and_worker_restart_on_an_upgraded_database(released, deployment, url):
    released.python(_AGENT.format(contexts=[("acme", "first", 40)]))
    deployment.policy('[defaults]\nkeep_contexts = "30d"\nkeep_deleted = "7d"\nsweep_schedule = "every 1h"\n')
    worker = deployment.start().ready()
    wait_until(lambda: not contexts(url), "the sweep")
    assert worker.stop() == 0

    released.python(_AGENT.format(contexts=[("acme", "second", 40), ("acme", "live", 1)]))
    released.policy('[defaults]\nkeep_contexts = "30d"\nsweep_schedule = "every 1s"\n')
    released.start().ready()

    wait_until(lambda: contexts(url) == {"live"}, "the released worker's sweep")


@ON_SQLITE
def test_a_released_worker_stops_deleting_once_the_policy_uses_what_it_does_not_know(
    released, deployment, url, tmp_path
):
    seed(url, datetime.now(UTC), "acme", "first")
    policy = '[defaults]\nkeep_contexts = "30d"\nsweep_schedule = "every 1s"\n'
    (tmp_path / "old.toml").write_text(policy)
    old = released.start(EBBTIDE_POLICY=str(tmp_path / "old.toml")).ready()
    wait_until(lambda: not contexts(url), "the released worker's sweep")

    deployment.policy(policy + 'keep_deleted = "7d"\n')
    new = deployment.start().ready()
    wait_until(lambda: old.metric("ebbtide_policy_valid") == 0, "the released worker to stop")
    assert new.stop() == 0
    seed(url, datetime.now(UTC), "acme", "second")
    sql(url, "UPDATE ebbtide_schedules SET due_at = '2020-01-01 00:00:00.000000'")
    ticked = old.metric("ebbtide_last_tick_timestamp_seconds")
    wait_until(lambda: old.metric("ebbtide_last_tick_timestamp_seconds") > ticked + 6, "two more ticks")

    assert contexts(url) == {"second"}


@pytest.mark.parametrize("url", ["pg"], indirect=True)
def test_the_doctor_says_beforehand_if_the_role_cannot_add_the_new_tables(released, deployment, url):
    released.python(_AGENT.format(contexts=[("acme", "first", 40)]))
    sql(url, "CREATE ROLE before_upgrading LOGIN")
    sql(url, "GRANT ALL ON ALL TABLES IN SCHEMA public TO before_upgrading")
    sql(url, "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO before_upgrading")
    deployment.environment["EBBTIDE_DATABASE_URL"] = url.replace("//postgres@", "//before_upgrading@")
    deployment.policy('[defaults]\nkeep_contexts = "30d"\n')

    findings = deployment.command("doctor", "--json").json["findings"]
    [grant] = [statement for each in findings if each["level"] == "problem" for statement in each["sql"]]
    sql(url, grant)

    assert (deployment.command("doctor").status, deployment.command("sweep").status) == (0, 0)
