"""A database as each release left it opens whole. `make_dumps.py` says what the dumps hold."""

import contextlib
import json
import sqlite3

import psycopg
import pytest

from ebbtide_store import Store
from tests.outbox.support import SECRET, Receiver
from tests.service.support import allow_deleting, contexts
from tests.support.data import sql
from tests.support.servers import wait_until

from .make_dumps import DUMPS, policy

EACH_RELEASE = pytest.mark.parametrize("release", ["0.1", "0.2"])


def load(url, dump):
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(dump.read_text())
    else:
        with psycopg.connect(url) as connection:
            connection.execute(dump.read_text())


@pytest.fixture
def release():
    return "0.2"


@pytest.fixture
def dump(release, url):
    return f"{release}-{'sqlite' if url.startswith('sqlite') else 'pg'}"


@pytest.fixture
def old(deployment, url, release, dump):
    """A deployment on the release's database, with the policy that its workers last had."""
    load(url, DUMPS / f"{dump}.sql")
    if release != "0.1":
        deployment.environment["EBBTIDE_JOURNAL_URL"] = f"sqlite:///{deployment.folder}/journal.db"
        load(deployment.environment["EBBTIDE_JOURNAL_URL"], DUMPS / f"{dump}-journal.sql")
    deployment.policy(policy(release, cut="7d"))
    return deployment


def run(deployment, line, status=0):
    done = deployment.command(*line.split(), "--json")
    assert done.status == status, done
    return done.json


def chats(url):
    return {id for (id,) in sql(url, "SELECT id FROM chats")}


def only_keys_of(released, value):
    """`value` without the keys that later releases have added."""
    if isinstance(released, dict) and isinstance(value, dict):
        return {key: only_keys_of(released[key], value[key]) for key in released.keys() & value.keys()}
    if isinstance(released, list) and len(released) == len(value):
        return list(map(only_keys_of, released, value))
    return value


@EACH_RELEASE
def test_the_listings_are_the_same_before_and_after_the_upgrade(old, dump):
    listed = json.loads((DUMPS / f"{dump}-listings.json").read_text())
    for _ in ("read-only commands do not migrate", "upgraded"):
        assert only_keys_of(listed, {line: run(old, line) for line in listed}) == listed
        assert "acme" in run(old, "plan")["tenants"]
        run(old, "resume --tenant nobody")


@EACH_RELEASE
def test_holds_pauses_approvals_and_the_brake_stay_in_force(old, url, release):
    allow_deleting(url)
    sql(url, "INSERT INTO chats VALUES ('old', 'acme', 'u5', '2020-01-01 00:00:00', NULL)")
    sql(
        url, "INSERT INTO chats VALUES ('in use', 'acme', 'u5', '2999-01-01 00:00:00', '2020-01-01 00:00:00')"
    )

    result = run(old, "sweep", status=1)

    assert (contexts(url), chats(url)) == (
        {"held", "live", "waits", "braked", "allowed"},
        {"to erase", "in use"},
    )
    assert (result["paused"], [cut["tenant"] for cut in result["braked"]]) == (["paused"], ["cut"])
    old.policy(policy(release, approved="8d", notes=release != "0.1"))
    assert run(old, "sweep")["stopped"] == {}
    assert contexts(url) == {"held", "live", "waits", "braked"}
    assert sql(url, "SELECT id FROM notes") == ([("note",)] if release == "0.1" else [])
    old.policy(policy(release, time="began"))
    assert list(run(old, "sweep", status=1)["stopped"]) == ["chats"]
    with Store.open(url) as store:
        assert store.tenant("kept").tasks.get("live").data == [1]


@EACH_RELEASE
def test_the_workers_policy_stays_published(old):
    run(old, "resume --tenant nobody")
    old.policy_path.unlink()
    assert run(old, "plan")["tenants"]["cut"]["braked"][0]["wanted"] == "7d"


def test_the_trash_is_restored_and_the_journal_is_in_step(old, url):
    assert old.command("recover").status == 0
    run(old, "hold add --tenant acme --reason restoring")

    run(old, "restore --tenant acme --context swept --yes")
    run(old, "restore --tenant acme --context gone --yes")

    assert sql(url, "SELECT body, file FROM lines WHERE chat = 'swept'") == [
        ("said in swept: \u00e9", "swept.png")
    ]
    with Store.open(url) as store:
        assert store.tenant("acme").tasks.get("gone").data == [1]


@pytest.mark.slow
def test_a_worker_sends_the_waiting_events_and_finishes_the_open_erasure(old, url):
    with Receiver() as receiver:
        old.policy(policy("0.2", cut="7d", webhook=receiver.url))
        run(old, "hold release 2")
        run(old, "trash empty --tenant acme --yes")
        old.start(EBBTIDE_WEBHOOK_SECRET=SECRET).ready()
        wait_until(lambda: len(receiver.requests) == 4, "the events")

    announced = {event["data"]["context"]: event["data"]["announced"] for _, _, event in receiver.requests}
    files = {chat: {"lines": [{"file": f"{chat}.png"}]} for chat in ("swept", "erased", "to erase")}
    assert announced == files | {"gone": {}}
    wait_until(lambda: {each["state"] for each in run(old, "erasures list")} == {"complete"}, "the erasure")
    assert chats(url) == set()


@pytest.mark.parametrize(("url", "release"), [("pg", "0.1")], indirect=["url"])
def test_the_doctor_says_beforehand_if_the_role_cannot_upgrade_the_tables(old, url):
    sql(url, "CREATE ROLE before_upgrading LOGIN")
    sql(url, "GRANT ALL ON ALL TABLES IN SCHEMA public TO before_upgrading")
    sql(url, "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO before_upgrading")
    sql(url, "CREATE ROLE agent_before_upgrading")
    sql(url, "ALTER TABLE ebbtide_holds OWNER TO agent_before_upgrading")
    old.environment["EBBTIDE_DATABASE_URL"] = url.replace("//postgres@", "//before_upgrading@")

    findings = run(old, "doctor", status=1)["findings"]
    for statement in [
        each for finding in findings if finding["check"] == "privileges" for each in finding["sql"]
    ]:
        sql(url, statement)

    assert run(old, "resume --tenant nobody")["changed"] is False
    may_still_write = "SELECT has_table_privilege('agent_before_upgrading', 'ebbtide_holds', 'INSERT')"
    assert sql(url, may_still_write) == [(True,)]
