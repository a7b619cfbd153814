"""A role with only the grants that docs/deploy.md lists can do all of ebbtide's work."""

import re
import signal
from uuid import uuid4

import psycopg
import pytest

from ebbtide_store import Store
from tests.deploy.support import ROOT, conversations, create_sessions_tables, write_conversations
from tests.support.data import Clock, sql
from tests.support.deployment import Deployment
from tests.support.servers import wait_until

EVERY_LAYOUT, FOREIGN, NATIVE = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.S)
POLICY = """
[defaults]
keep_contexts = "{window}"
keep_user_state = "30d"
keep_finished_tasks = "1h"
sweep_schedule = "every 1h"
[pacing]
contexts_per_second = 1000
[layouts.{layout}]
leave = ["pins"]
"""


@pytest.fixture
def as_role(postgres, pg_url, tmp_path):
    """Makes the deployment of a role that has these grants, and none of those that PUBLIC starts with."""
    role, database = f"role_{uuid4().hex}", pg_url.rpartition("/")[2]

    def grant(statements):
        with psycopg.connect(pg_url) as owner:
            owner.execute(f"REVOKE ALL ON DATABASE {database} FROM PUBLIC")
            owner.execute(
                "REVOKE ALL ON SCHEMA public FROM PUBLIC; REVOKE ALL ON LANGUAGE plpgsql FROM PUBLIC"
            )
            statements = (EVERY_LAYOUT + statements).replace("DATABASE agent", f"DATABASE {database}")
            owner.execute(re.sub(r"\bebbtide\b", role, statements))
        return Deployment(tmp_path, postgres.url(database, role))

    return grant


def do_everything(deployment, layout, tenant):
    """Sweeps `40d` by the schedule and `10d` by hand, and erases `2d`. Deleting `50d` fails at first."""

    def command(line, status=0):
        done = deployment.command(*line.split())
        assert done.status == status, f"{line}: {done.out}{done.err}"

    deployment.policy(POLICY.format(layout=layout, window="30d"))
    worker = deployment.start().ready()
    wait_until(lambda: "sweep" in [run["operation"] for run in worker.events("run_finished")], "the sweep")
    wait_until(lambda: worker.metric("ebbtide_survey_timestamp_seconds"), "the gauges")
    worker.stop(signal.SIGKILL)
    assert set(re.findall(r'"event": "(\w+_failed)"', worker.log)) == {"delete_failed"}

    command("failures retry", status=1)
    command(f"hold add --tenant {tenant} --context 1d --reason lawsuit")
    command(f"erase --tenant {tenant} --context 1d --yes", status=1)
    command(f"erase --tenant {tenant} --context 2d --yes")
    deployment.policy(POLICY.format(layout=layout, window="7d"))
    # Its one problem is the key that keeps `50d`.
    assert deployment.command("doctor", "--json").json["grants"] == []
    for line in ("hold release 1", "pause", "resume", "approve --yes", "janitor"):
        command(line)
    command("sweep", status=1)
    for line in ("plan", "status", "audit", "hold list", "failures list", f"explain 1d --tenant {tenant}"):
        command(line)


def refuse_to_delete_50d(url, table, columns):
    """With a foreign key, since a trigger would call for more grants."""
    sql(url, f"CREATE TABLE pins AS SELECT {columns} FROM {table} WHERE '50d' IN ({columns})")
    sql(url, f"ALTER TABLE pins ADD FOREIGN KEY ({columns}) REFERENCES {table}")


def test_the_native_grants_are_enough_and_cannot_add_to_a_conversation(pg_url, as_role):
    write_conversations(pg_url, ["acme"], 1, 2, 10, 40, 50)
    with Store.open(pg_url, clock=Clock()) as store:
        store.tenant("acme").tasks.create("t1", context_id="old", state="completed")
        store.tenant("acme").state.for_user("u1").set("language", "nb")
    refuse_to_delete_50d(pg_url, "ebbtide_contexts", "tenant, id")
    with as_role(NATIVE) as deployment:
        do_everything(deployment, "native", "acme")
        with psycopg.connect(deployment.url) as role, pytest.raises(psycopg.errors.InsufficientPrivilege):
            role.execute("INSERT INTO ebbtide_messages DEFAULT VALUES")
    assert conversations(pg_url) == {("acme", "1d"), ("acme", "50d")}
    assert sql(pg_url, "SELECT 1 FROM ebbtide_tasks UNION SELECT 1 FROM ebbtide_user_state") == []


def test_the_grants_for_another_framework_s_tables_are_enough(pg_url, as_role):
    create_sessions_tables(pg_url)
    for days in (1, 2, 10, 40, 50):
        then = f"localtimestamp - interval '{days} days'"
        sql(pg_url, f"INSERT INTO agent_sessions VALUES ('{days}d', {then}, {then})")
        sql(pg_url, f"INSERT INTO agent_messages VALUES ({days}, '{days}d', 'hello', {then})")
    refuse_to_delete_50d(pg_url, "agent_sessions", "session_id")
    with as_role(FOREIGN) as deployment:
        do_everything(deployment, "openai-agents", "default")
    for table in ("agent_sessions", "agent_messages"):
        assert sql(pg_url, f"SELECT session_id FROM {table} ORDER BY 1") == [("1d",), ("50d",)]
