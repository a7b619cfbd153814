"""Rows whose conversation is gone expire too, as unlabelled data, and a wrong key takes nothing."""

import pytest

from ebbtide_store.sweep.driver import Sweeper
from tests.service.support import Replica
from tests.support.data import Clock, sql
from tests.support.operator import ago

from .support import BOTH_RUNNERS, ON_POSTGRES, ON_SQLITE, everything, refusals

WINDOW = 'keep_contexts = "30d"'
_POLICY = """{top}
[defaults]
{windows}
[layouts.app]
kind = "custom"
table = "chats"
key = "id"
time = "updated_at"
tenant = "org"
owner = "user_id"
{layout}
children = [
    {{ table = "messages", key = "{key}", time = "created_at" }},
    {{ table = "ratings", key = "message_id", parent = "messages", counts = "nothing" }},
    {{ table = "labels", key = "chat_id", counts = "nothing" }},
    {more}
]
"""


class App:
    """Three levels of tables with no foreign keys, whose keys differ in type, and five live chats."""

    def __init__(self, site):
        self.site, self.run = site, site.store.run
        self.run(
            "CREATE TABLE chats (id text PRIMARY KEY, org text, user_id text, updated_at timestamptz)",
            "CREATE TABLE messages (id integer PRIMARY KEY, chat_id text, body text, created_at timestamptz)",
            "CREATE TABLE ratings (message_id integer, remark text)",
            "CREATE TABLE labels (chat_id text, name text)",
            "CREATE INDEX messages_chat ON messages (chat_id)",
            "CREATE INDEX ratings_message ON ratings (message_id)",
            "CREATE INDEX labels_chat ON labels (chat_id)",
        )
        for number in range(100, 105):
            self.chat(f"live{number}")
            self.message(number, f"live{number}", 90)
            self.run(f"INSERT INTO labels VALUES ('live{number}', 'live')")
        self.policy()

    def chat(self, id):
        self.run(f"INSERT INTO chats VALUES ('{id}', 'acme', 'u1', '{ago(1).isoformat()}')")

    def message(self, id, chat, days):
        values = {"id": id, "chat": chat, "at": ago(days).isoformat()}
        sql(self.site.url, "INSERT INTO messages VALUES (:id, :chat, 'said', :at)", values)
        self.run(f"INSERT INTO ratings VALUES ({id}, 'good')")

    def text(self, windows=WINDOW, *, layout="sweep_orphans = true", key="chat_id", top="", more=""):
        return _POLICY.format(windows=windows, layout=layout, key=key, top=top, more=more)

    def policy(self, *arguments, **keywords):
        self.site.deployment.policy(self.text(*arguments, **keywords))

    def left(self, query="SELECT id FROM messages"):
        """Beside the five live ones, which must all be there."""
        ids, live = {id for (id,) in sql(self.site.url, query)}, set(range(100, 105))
        assert live <= ids
        return ids - live

    def ratings(self):
        return self.left("SELECT message_id FROM ratings")

    def labels(self):
        return {id for (id,) in sql(self.site.url, "SELECT chat_id FROM labels WHERE name <> 'live'")}

    def sweep_on(self, day):
        """A sweep by a worker whose clock is that many days behind."""
        with self.site.runner(clock=Clock(ago(day))) as (runner, policy):
            result = runner.run("sweep", lambda: policy)
        assert result.ok, result.as_json()
        return result


@pytest.fixture
def app(site):
    return App(site)


@BOTH_RUNNERS
def test_old_orphans_go_with_what_hangs_from_them_and_return_exactly(app, top):
    for id, (chat, days) in enumerate([("old", 31), ("young", 90), ("young", 29), (None, 90), ("", 90)]):
        app.message(id, chat, days)
    app.policy(f'{WINDOW}\nkeep_deleted = "7d"', top=top)
    before, plan = everything(app.site.url), app.site.json("plan")
    explained = app.site.json("explain", "old", "--tenant", "acme")["orphans"]["app"]

    report = app.site.json("sweep")

    assert app.left() == app.ratings() == {1, 2, 3, 4}
    assert (report["orphans"], report["swept"]["messages"], plan["swept"]) == (1, 1, report["swept"])
    assert (plan["orphans"]["app"]["now"], plan["orphans"]["app"]["within_7_days"]) == (1, 2)
    assert explained["status"] == "expired"
    assert sql(app.site.url, "SELECT context, reason FROM ebbtide_audit WHERE kind = 'orphan'") == [
        ("old", "orphans, past keep_contexts = 30d")
    ]
    app.policy('keep_deleted = "7d"')
    app.site.run("restore", "--run", report["run"], "--yes")
    assert everything(app.site.url) == before


def test_without_the_option_they_stay(app):
    app.message(1, "gone", 90)
    app.policy(layout="")
    app.site.run("sweep")
    assert app.left() == {1}


@ON_SQLITE
def test_the_doctor_offers_the_option_for_orphans_and_not_for_rows_with_no_key(app):
    def findings():
        report = app.site.deployment.command("doctor", "--json").json
        return [
            (each["level"], each["check"]) for each in report["findings"] if "'messages'" in each["message"]
        ]

    app.policy(layout="")
    app.message(1, None, 90)
    assert findings() == [("warning", "no_context")]
    app.run("UPDATE messages SET chat_id = 'gone' WHERE id = 1")
    assert findings() == [("warning", "orphans")]
    app.policy()
    assert findings() == [("ok", "orphans")]


def test_a_row_with_no_time_expires_from_when_it_was_first_seen(app, monkeypatch):
    monkeypatch.setattr("ebbtide_worker.bound_policy.refuse_wrong_clock", lambda *_, **__: None)
    app.run("INSERT INTO labels VALUES ('gone', 'x'), ('back', 'x')", "INSERT INTO ratings VALUES (1, 'x')")
    app.sweep_on(60)
    app.chat("back")
    app.run("INSERT INTO ratings VALUES (2, 'x')")
    app.sweep_on(40)
    app.run("DELETE FROM chats WHERE id = 'back'")

    app.sweep_on(31)
    assert (app.labels(), app.ratings()) == ({"gone", "back"}, {1, 2})
    app.sweep_on(29)
    assert (app.labels(), app.ratings()) == ({"back"}, {2})
    app.sweep_on(0)
    assert (app.labels(), app.ratings()) == (set(), set())
    assert sql(app.site.url, "SELECT * FROM ebbtide_last_writes") == []


@ON_SQLITE
@pytest.mark.parametrize(("window", "left"), [("60d", {1}), ("forever", {1, 2})])
def test_they_must_be_past_every_tenants_window(app, window, left):
    app.message(1, "a", 59)
    app.message(2, "b", 61)
    app.policy(f'{WINDOW}\n[tenants.acme]\nkeep_contexts = "{window}"')
    app.site.run("sweep")
    assert app.left() == left


@ON_SQLITE
def test_a_claim_on_unlabelled_data_cannot_take_them_from_their_tenant(app):
    app.message(1, "gone", 90)
    app.policy(f"{WINDOW}\n[tenants.default]")
    done = app.site.deployment.command("sweep")
    assert (done.status > 0, "an orphan may be any tenant's" in done.err, app.left()) == (True, True, {1})


@pytest.mark.parametrize(
    ("scope", "left"), [((), {1, 2}), (("--owner", "anyone"), {1, 2}), (("--context", "A"), {1})]
)
def test_a_hold_that_may_be_meant_for_them_keeps_them(app, scope, left):
    app.message(1, "a", 90)
    app.message(2, "b", 90)
    app.run("INSERT INTO ratings VALUES (3, 'of a message in some conversation')")
    app.site.run("sweep", "--dry-run")
    app.site.hold(*scope, tenant="acme")
    app.site.run("sweep")
    app.run("UPDATE ebbtide_last_writes SET last_write = '2020-01-01 00:00:00.000000'")

    app.site.run("sweep")

    assert (app.left(), app.ratings()) == (left, {*left, 3})
    app.site.run("hold", "release", "1", "--reason", "settled")
    app.site.run("sweep")
    assert app.left() == app.ratings() == set()


def test_a_wrong_key_waits_for_approval_and_conversations_go_meanwhile(app):
    app.run(f"INSERT INTO chats VALUES ('old', 'acme', 'u1', '{ago(40).isoformat()}')")
    app.policy(key="body")

    plan, report = app.site.json("plan"), app.site.json("sweep", status=1)

    assert (report["swept"]["contexts"], app.left(), plan["swept"]) == (1, set(), report["swept"])
    assert report["orphans_waiting"] == plan["orphans_waiting"]
    assert "5 of 5 rows of messages are orphans" in report["orphans_waiting"][0]


@ON_SQLITE
def test_turning_it_on_is_braked_and_one_approval_covers_a_table_of_orphans(app):
    for number in range(6):
        app.message(number, f"gone{number}", 90)
    app.policy(layout="")
    app.site.run("sweep")
    app.policy()
    assert "sweep_orphans" in app.site.json("sweep", status=1)["stopped"]["app"]
    assert len(app.left()) == 6

    assert len(app.site.json("approve", "--yes")["layouts"]) == 2

    assert (app.site.json("sweep")["orphans"], app.left()) == (6, set())
    app.policy(layout="")
    app.site.run("sweep")


@ON_POSTGRES
@BOTH_RUNNERS
def test_rows_whose_conversation_arrives_after_they_were_listed_stay(app, top, monkeypatch):
    app.message(1, "imported", 90)
    app.run("DELETE FROM ratings WHERE message_id = 1")
    app.policy(top=top)
    delete = Sweeper.delete
    monkeypatch.setattr(Sweeper, "delete", lambda *given: (app.chat("imported"), delete(*given))[1])

    assert (app.site.json("sweep")["orphans_kept"], app.left()) == ({"written_since": 1}, {1})


def test_they_are_not_restored_into_a_newer_conversation_with_that_id(app):
    app.message(1, "reused", 90)
    app.policy(f'{WINDOW}\nkeep_deleted = "7d"')
    run = app.site.json("sweep")["run"]
    app.chat("reused")
    app.policy('keep_deleted = "7d"')

    report = app.site.json("restore", "--run", run, "--yes", status=1)

    assert (refusals(report), app.left()) == ({"reused": "in_use"}, set())


def test_their_files_go_unless_a_live_conversation_shares_them(app, tmp_path):
    folder = tmp_path / "uploads"
    folder.mkdir()
    for name in ("own", "shared", "of_a_rating"):
        (folder / name).write_text("content")
    app.message(1, "gone", 90)
    app.run(
        "CREATE TABLE uploads (id text PRIMARY KEY, path text)",
        "INSERT INTO uploads VALUES ('own', 'own'), ('shared', 'shared'), ('other', 'of_a_rating')",
        "ALTER TABLE ratings ADD upload text",
        "INSERT INTO ratings VALUES (1, '', 'own'), (1, '', 'shared'), (100, '', 'shared'), (2, '', 'other')",
    )
    files = f'files = {{ column = "path", at = "{folder.as_uri()}" }}'
    app.policy(more=f'{{ table = "uploads", parent = "ratings", via = "upload", {files} }}')

    app.site.run("sweep")
    assert {path.name for path in folder.iterdir()} == {"shared", "of_a_rating"}
    app.run("UPDATE ebbtide_last_writes SET last_write = '2020-01-01 00:00:00.000000'")
    app.site.run("sweep")

    assert [path.name for path in folder.iterdir()] == ["shared"]
    assert sql(app.site.url, "SELECT id FROM uploads") == [("shared",)]


def test_the_service_brakes_them_too_and_counts_them(app, tmp_path):
    for number in range(6):
        app.message(number, f"gone{number}", 90)
    clock, policy = Clock(ago(0)), app.text(f'{WINDOW}\nsweep_schedule = "every 1min"')
    replica = Replica(app.site.url, clock, app.site.deployment.policy_path, policy)

    def next_run():
        clock.advance(seconds=61)
        replica.turn()

    try:
        replica.turn()
        next_run()
        assert len(app.left()) == 6
        assert "6 of 11 rows of messages" in app.site.status("default")["sweep"]["last_error"]
        app.site.run("approve", "--yes")
        next_run()
    finally:
        replica.database.close()

    assert app.left() == set()
    assert replica.metrics.registry.get_sample_value("ebbtide_orphans_total", {"layout": "app"}) == 6


@ON_SQLITE
def test_an_erasure_is_partial_while_orphans_that_may_be_the_persons_are_in_the_trash(app):
    app.message(1, "gone", 90)
    app.policy(f'{WINDOW}\nkeep_deleted = "7d"')
    app.site.run("sweep")

    assert not app.site.erase("--owner", "u2", tenant="acme", status=1)["complete"]
    app.site.run("trash", "empty", "--yes")
    assert app.site.erase("--owner", "u2", tenant="acme")["complete"]
