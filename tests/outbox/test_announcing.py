"""Which deletions send an event, when, and what it says. A receiver deletes files on its word."""

import pytest

from ebbtide_worker.outbox import event_bodies
from ebbtide_worker.outbox.queue import EVENTS
from ebbtide_worker.outbox.webhook import NotDelivered
from ebbtide_worker.sweep.runner import Runner
from tests.outbox.support import LAYOUT
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.operator import Operator, before_audit_row

on_postgres = pytest.mark.parametrize("chats", ["pg"], indirect=True)
on_sqlite = pytest.mark.parametrize("chats", ["sqlite"], indirect=True)
TRASH = 'keep_deleted = "7d"'


@pytest.mark.parametrize(
    ("chats", "fast_path"), [("pg", "true"), ("pg", "false"), ("sqlite", "true")], indirect=["chats"]
)
def test_a_swept_context_sends_one_event_and_nothing_of_it_is_kept(chats, fast_path):
    odd = 'it\'s "a" \\ :name %s $1 \N{SNOWMAN}'
    chats.policy(top=f"fast_path = {fast_path}", layout=LAYOUT.replace('["s3_key"]', '["s3_key", "bytes"]'))
    chats.chat("old", odd)
    chats.chat("recent", "stays.png", days=1)
    chats.run("sweep", "--dry-run")
    assert chats.outbox() == (0, 0)
    done = chats.run("sweep")

    assert chats.deliver() == [
        {
            "tenant": "acme",
            "layout": "chats",
            "owner": "u1",
            "context": "old",
            "action": "sweep",
            "announced": {"attachments": [{"s3_key": odd, "bytes": 5}]},
            "in_use": False,
            "more": False,
        }
    ]
    ((_, _, event),) = chats.receiver.requests
    (audited,) = chats.json("audit", "--context", "old")
    assert (event["type"], event["timestamp"]) == ("context.deleted", audited["at"])
    assert (chats.outbox(), chats.deliver()) == ((0, 0), [])
    assert ":name" not in done.out + done.err


@on_sqlite
def test_without_a_webhook_nothing_is_written(chats):
    chats.policy(announces=False)
    chats.chat("old", "a.png")
    chats.run("sweep")
    assert (chats.left(), chats.outbox()) == (set(), (0, 0))


@on_sqlite
def test_a_row_with_nothing_to_say_is_left_out_and_bytes_are_spelt_in_hex(chats):
    chats.chat("old", None, b"\x01\xab")
    chats.chat("bare")
    chats.run("sweep")
    assert chats.announced() == {"old": ["\\x01ab"], "bare": []}


@on_postgres
@pytest.mark.parametrize("fast_path", ["true", "false"])
def test_a_deletion_that_is_rolled_back_leaves_no_event(chats, fast_path):
    chats.policy(top=f"fast_path = {fast_path}")
    chats.chat("fails", "kept.png")
    chats.chat("goes", "gone.png")
    before_audit_row(chats.url, "IF NEW.context = 'fails' THEN RAISE 'no'; END IF;")
    chats.run("sweep", status=1)
    assert (chats.left(), chats.outbox()) == ({"fails"}, (1, 1))
    assert chats.announced() == {"goes": ["gone.png"]}


@on_postgres
def test_a_file_that_is_moving_to_another_chat_is_not_announced(chats):
    chats.policy(layout=LAYOUT.replace('shared_by = "s3_key"', ""))
    chats.chat("old", "moves.png")
    chats.chat("live", days=1)
    # It moves after the values were noted, and before the rows are deleted.
    sql(
        chats.url,
        """CREATE FUNCTION move() RETURNS trigger LANGUAGE plpgsql AS
           $$ BEGIN UPDATE attachments SET chat_id = 'live'; RETURN NEW; END $$;
           CREATE TRIGGER move AFTER INSERT ON ebbtide_event_values FOR EACH ROW EXECUTE FUNCTION move()""",
    )
    chats.run("sweep")
    assert (chats.left(), chats.outbox()) == ({"old", "live"}, (0, 0))


def test_the_janitor_and_user_state_send_nothing(tmp_path, installed_sqlite_url, receiver):
    with Deployment(tmp_path, installed_sqlite_url) as deployment:
        site = Operator(deployment)
        site.add({"old": 40})
        hook = f'[webhook]\nurl = "{receiver.url}"'
        site.policy(more=hook, finished_tasks="1h", user_state="1d")
        assert site.json("janitor")["swept"]["tasks"] == 1
        site.run("sweep")
        assert sql(site.url, "SELECT context FROM ebbtide_events") == []
        site.erase("--context", "old")
        assert sql(site.url, "SELECT context, action FROM ebbtide_events") == [("old", "erase")]


def restore(chats, context):
    chats.policy(f'{TRASH}\n[tenants.{chats.tenant}]\nkeep_contexts = "90d"')
    chats.run("restore", "--tenant", chats.tenant, "--context", context, "--yes")


def test_an_event_waits_for_the_trash_and_a_restore_cancels_it(chats):
    chats.policy(TRASH)
    chats.chat("restored", "kept.png")
    chats.chat("destroyed", "gone.png")
    chats.chat("erased", "theirs.png", owner="u2")
    chats.run("sweep")
    assert chats.deliver() == []
    with chats.runner() as (runner, _):
        assert EVENTS.backlog(runner.database).count == 0

    restore(chats, "restored")
    assert chats.outbox() == (2, 2)
    assert chats.erase("--owner", "u2")["undelivered_events"] == 1
    assert [(data["context"], data["action"]) for data in chats.deliver()] == [("erased", "erase")]
    chats.run("trash", "empty", "--yes")
    assert chats.announced() == {"destroyed": ["gone.png"]}
    assert (chats.left(), chats.outbox()) == ({"restored"}, (0, 0))


def test_an_event_says_that_its_id_is_in_use_again(chats):
    for id in ("reused", "in the trash", "free"):
        chats.chat(id)
    chats.run("sweep")
    chats.chat("in the trash")
    chats.chat("reused", days=0, org="globex")
    chats.policy(TRASH, announces=False)
    chats.run("sweep")
    chats.policy(TRASH)
    in_use = {data["context"]: data["in_use"] for data in chats.deliver()}
    assert in_use == {"reused": True, "in the trash": True, "free": False}


def test_an_id_is_in_use_if_the_receiver_could_not_tell_two_contexts_apart(chats):
    sql(
        chats.url,
        "CREATE TABLE talks (id int, project int, org text, at text, PRIMARY KEY (org, id, project))",
    )
    old, new = "2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"
    for row in (5, 1, "acme", old), (5, 2, "acme", new), (6, 1, "acme", old), (6, 1, "globex", new):
        sql(chats.url, f"INSERT INTO talks VALUES {row}")
    chats.policy(
        layout='[layouts.talks]\nkind = "custom"\ntable = "talks"\nkey = ["org", "id", "project"]\n'
        'context = "id"\ntime = "at"\ntenant = "org"'
    )
    chats.run("sweep")
    assert {data["context"]: data["in_use"] for data in chats.deliver()} == {"5": True, "6": False}


def test_a_shared_file_is_announced_by_the_last_context_to_go(chats):
    chats.chat("first", "own.png", "shared.png")
    chats.chat("second", "shared.png", days=1)
    chats.chat("third", "shared.png", days=1)
    chats.run("sweep")
    assert chats.announced() == {"first": ["own.png"]}

    sql(chats.url, "UPDATE chats SET at = '2020-01-01T00:00:00Z' WHERE id = 'third'")
    chats.policy(TRASH)
    chats.run("sweep")
    chats.erase("--context", "second")
    assert chats.announced() == {"second": []}
    chats.run("trash", "empty", "--yes")
    assert chats.announced() == {"third": ["shared.png"]}


@pytest.mark.parametrize("older_entry", [False, True])
@pytest.mark.parametrize("org", ["acme", "globex"])
def test_a_file_that_may_be_in_trash_from_without_the_webhook_waits_for_it(chats, older_entry, org):
    if older_entry:
        chats.policy(TRASH)
        chats.chat("older")
        chats.run("sweep")
    chats.policy(TRASH, announces=False)
    chats.chat("trashed", "shared.png", org=org)
    chats.chat("erased", "shared.png", days=1)
    chats.run("sweep")
    chats.policy(TRASH)
    chats.erase("--context", "erased")
    with pytest.raises(NotDelivered, match="went to the trash while"):
        chats.deliver()
    chats.tenant = org
    restore(chats, "trashed")
    chats.end_the_wait()
    assert chats.announced() == {"erased": []}


def test_a_hold_stops_an_event_and_keeps_the_files_that_it_shares(chats):
    chats.chat("held", "shared.png", owner="u2")
    chats.chat("free", "shared.png", "own.png")
    chats.chat("theirs", org="globex", owner="u2")
    chats.run("sweep")
    hold = chats.hold("--owner", "u2")
    assert chats.announced() == {"free": ["own.png"], "theirs": []}
    chats.run("hold", "release", hold["id"])
    assert chats.announced() == {"held": ["shared.png"]}


@on_sqlite
def test_a_hold_on_any_tenant_stops_the_event_of_a_context_that_had_none(chats):
    chats.chat("anyone's", org=None)
    chats.run("sweep")
    chats.hold(tenant="globex")
    assert (chats.left(), chats.deliver(), chats.outbox()) == (set(), [], (1, 0))


@on_sqlite
def test_a_pause_stops_the_events_of_a_sweep_but_not_of_an_erasure(chats):
    chats.chat("swept")
    chats.chat("erased", days=1)
    chats.run("sweep")
    chats.run("pause")
    chats.erase("--context", "erased")
    assert chats.announced() == {"erased": []}
    chats.run("resume")
    assert chats.announced() == {"swept": []}


def test_no_event_goes_once_another_process_has_found_the_database_behind_its_journal(chats, monkeypatch):
    chats.chat("swept")
    chats.run("sweep")
    # As if this worker had compared the two just before.
    monkeypatch.setattr(Runner, "require_in_step", lambda _: None)
    sql(chats.url, "INSERT INTO ebbtide_shared (name, value) VALUES ('found_behind', 'true')")
    assert (chats.deliver(), chats.outbox()) == ([], (1, 0))
    sql(chats.url, "DELETE FROM ebbtide_shared WHERE name = 'found_behind'")
    assert chats.announced() == {"swept": []}


def test_many_values_go_in_pieces_with_an_id_each(chats, monkeypatch):
    monkeypatch.setattr(event_bodies, "ROWS_PER_PIECE", 2)
    chats.chat("old", *"abcd")
    chats.run("sweep")
    chats.receiver.answer = lambda data: 204 if data["more"] else 500
    with pytest.raises(NotDelivered):
        chats.deliver()
    assert chats.outbox() == (1, 2)
    chats.receiver.answer = lambda _: 204
    chats.end_the_wait()
    chats.deliver()

    (_, first, one), (_, second, two), (_, again, repeated) = chats.receiver.requests
    assert first != second == again and two == repeated
    files = [row["s3_key"] for piece in (one, two) for row in piece["data"]["announced"]["attachments"]]
    assert (sorted(files), chats.outbox()) == ([*"abcd"], (0, 0))


@on_sqlite
def test_an_event_whose_layout_has_gone_waits_and_says_why(chats):
    chats.chat("old", "a.png")
    chats.run("sweep")
    chats.policy(layout="[layouts.native]")
    with pytest.raises(NotDelivered, match=r"no longer has \[layouts.chats\]"):
        chats.deliver()
    assert (chats.receiver.requests, chats.outbox()) == ([], (1, 1))


@on_sqlite
def test_a_value_that_cannot_be_sent_holds_up_only_its_own_event(chats):
    for id in ("first", "latin", "last"):
        chats.chat(id, f"{id}.png")
    sql(chats.url, "UPDATE attachments SET s3_key = CAST(x'e9' AS text) WHERE chat_id = 'latin'")
    chats.run("sweep")

    assert chats.announced() == {"first": ["first.png"], "last": ["last.png"]}
    ((error,),) = sql(chats.url, "SELECT error FROM ebbtide_events")
    assert "announces from attachments is not UTF-8" in error


@on_sqlite
def test_a_file_that_is_shared_by_a_binary_id_is_not_announced(chats):
    chats.policy(layout=LAYOUT.replace('shared_by = "s3_key"', 'shared_by = "digest"'))
    chats.chat("old", "shared.png")
    chats.chat("live", "shared.png", days=1)
    sql(chats.url, "ALTER TABLE attachments ADD COLUMN digest blob DEFAULT x'ff00e9'")
    chats.run("sweep")
    assert chats.announced() == {"old": []}
