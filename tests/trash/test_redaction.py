"""An idle conversation loses its text and keeps its rows, under the same rules as a deletion."""

from contextlib import closing

import pytest

from tests.service.support import Replica
from tests.support.data import Clock, sql
from tests.support.operator import ago

from .support import (
    BOTH_RUNNERS,
    ON_POSTGRES,
    ON_SQLITE,
    Chats,
    everything,
    in_trash,
    let_time_pass,
    refusals,
)

WINDOW = 'redact_after = "30d"'
MESSAGES = '{{ table = "messages", key = "chat_id", time = "created_at", redact = {} }}'


class Redacted(Chats):
    def __init__(self, site, *statements, title='["title"]', messages='["body"]', layout=""):
        super().__init__(site, *statements, layout=f"redact = {title}\n{layout}")
        self.children = MESSAGES.format(messages)

    def redact(self, windows=WINDOW, **how):
        return self.sweep(windows, **how)

    def with_text(self):
        titled = "SELECT id FROM chats WHERE title IS NOT NULL"
        return {
            id
            for (id,) in sql(self.site.url, f"{titled} UNION SELECT chat_id FROM messages WHERE body <> ''")
        }

    def redactions(self):
        return sorted(sql(self.site.url, "SELECT context FROM ebbtide_audit WHERE action = 'redact'"))

    def figures(self):
        chats = sql(self.site.url, "SELECT id, org, user_id, updated_at FROM chats ORDER BY id")
        return chats, sql(self.site.url, "SELECT id, chat_id, created_at FROM messages ORDER BY id")


def test_only_idle_unprotected_conversations_lose_their_text_and_get_it_back(site):
    chats = Redacted(
        site, "ALTER TABLE chats ADD pinned boolean", layout='keep = [{ column = "pinned", is = true }]'
    )
    for id in ("idle", "idle too", "pinned", "held", "answered"):
        chats.add(id, 31)
    chats.add("recent", 29)
    chats.run("UPDATE chats SET pinned = (id = 'pinned')")
    chats.say("answered", 1)
    chats.policy()
    site.hold("--context", "held", tenant="acme")
    before, figures = everything(site.url), chats.figures()

    chats.redact()
    chats.redact()

    assert (chats.with_text(), chats.figures()) == ({"pinned", "held", "answered", "recent"}, figures)
    assert (chats.redactions(), in_trash(site)) == ([("idle",), ("idle too",)], ["idle", "idle too"])
    again = site.json("restore", "--tenant", "acme", "--context", "idle", "--yes", status=1)
    assert refusals(again) == {"idle": "would_expire"}
    assert (chats.restore()["unredacted"], everything(site.url)) == (2, before)


def test_a_column_that_cannot_be_null_gets_its_empty_value_or_the_one_named(site):
    kinds = {"words": "text", "data": site.store.pick("jsonb", "json"), "amount": "integer", "state": "text"}
    added = (f"ALTER TABLE messages ADD {name} {kind} NOT NULL DEFAULT '7'" for name, kind in kinds.items())
    chats = Redacted(site, *added, messages='["words", "data", "amount", { column = "state", to = "gone" }]')
    chats.add("idle", 60, messages=1)
    before = everything(site.url)

    chats.redact()
    chats.redact()

    blanks = sql(site.url, "SELECT words, CAST(data AS text), amount, state FROM messages")
    assert (blanks, chats.redactions()) == ([("", "{}", 0, "gone")], [("idle",)])
    chats.restore()
    assert everything(site.url) == before


def test_new_text_is_redacted_in_its_turn_and_an_undo_overwrites_nothing(site):
    chats = Redacted(site)
    chats.add("idle", 60)
    chats.redact()
    chats.say("idle", 40)
    chats.redact()
    assert (chats.with_text(), len(chats.redactions())) == (set(), 2)
    chats.run("UPDATE chats SET title = 'renamed'")

    assert chats.restore()["rows_rewritten"] == 1

    said = sql(site.url, "SELECT title, body FROM chats, messages ORDER BY messages.id")
    assert said == [("renamed", "said 0 in idle"), ("renamed", "said 1 in idle"), ("renamed", "later")]


def test_deleting_the_newest_rows_does_not_make_a_conversation_look_older(site):
    chats = Redacted(site, messages='"rows"')
    chats.add("answered", 400)
    chats.say("answered", 40)
    before, both = everything(site.url), f'{WINDOW}\nkeep_contexts = "365d"'

    chats.redact(both)
    chats.redact(both)
    assert (chats.left(), sql(site.url, "SELECT * FROM messages")) == ({"answered"}, [])

    chats.policy('keep_contexts = "35d"')
    site.run("approve", "--yes")
    site.run("sweep")
    assert (chats.left(), sql(site.url, "SELECT * FROM ebbtide_last_writes")) == (set(), [])
    chats.policy(both)
    site.run("restore", "--tenant", "acme", "--context", "answered", "--yes")
    site.run("sweep")
    assert chats.left() == {"answered"}
    chats.restore()
    assert everything(site.url) == before


def test_a_trigger_that_stamps_updates_moves_no_last_write(site):
    chats = Redacted(site)
    chats.add("idle", 60)
    chats.add("recent", 1)
    now = f"'{ago(0).isoformat()}'"
    chats.trigger("AFTER UPDATE ON messages", f"UPDATE chats SET updated_at = {now} WHERE id = NEW.chat_id")
    if site.store.pick(True, False):
        chats.trigger("BEFORE UPDATE ON chats", f"NEW.updated_at = {now}")
    else:
        chats.trigger(
            "AFTER UPDATE OF title ON chats", f"UPDATE chats SET updated_at = {now} WHERE id = NEW.id"
        )
    before, figures = everything(site.url), chats.figures()

    chats.redact()
    assert (chats.with_text(), chats.figures()) == ({"recent"}, figures)
    chats.restore()

    assert everything(site.url) == before


def test_a_trigger_that_archives_the_text_keeps_the_conversation_as_it_is(site):
    chats = Redacted(site, "CREATE TABLE edits (body text)")
    chats.add("idle", 60)
    chats.trigger("AFTER UPDATE ON messages", "INSERT INTO edits VALUES (OLD.body)")
    before = everything(site.url)

    (failed,) = chats.redact(status=1)["failed"]

    assert ("edits" in failed["error"], everything(site.url)) == (True, before)


@ON_SQLITE
@pytest.mark.parametrize("column", ["id", "updated_at", "user_id", "titel"])
def test_a_column_that_the_layout_reads_or_lacks_is_refused(site, column):
    chats = Redacted(site, title=f'["{column}"]')
    chats.add("idle", 60)
    chats.policy(WINDOW)

    done = site.deployment.command("sweep")

    assert (done.status > 0, column in done.err, chats.with_text()) == (True, True, {"idle"})


@ON_SQLITE
def test_an_undo_never_writes_into_another_conversations_row_with_the_same_id(site):
    chats = Redacted(site)
    chats.add("idle", 60, messages=1)
    chats.redact()
    chats.run("DELETE FROM messages")
    chats.add("other", 0, messages=1, owner="u2")
    chats.run("UPDATE messages SET body = NULL")

    assert chats.restore()["rows_rewritten"] == 1

    assert sql(site.url, "SELECT chat_id, body FROM messages") == [("other", None)]


@ON_POSTGRES
@BOTH_RUNNERS
def test_a_conversation_that_is_written_to_after_it_was_listed_keeps_its_text(site, top, monkeypatch):
    chats = Redacted(site)
    chats.add("idle", 60)
    chats.add("woken", 60)
    chats.before_each_batch(monkeypatch, lambda: chats.say("woken", 0))

    report = chats.redact(top=top, deleted=None)

    assert (report["not_redacted"], chats.with_text()) == ({"written_since": 1}, {"woken"})
    assert sql(site.url, "SELECT count(*) FROM messages WHERE chat_id = 'woken' AND body IS NULL") == [(0,)]


def test_an_erasure_takes_the_copy_of_the_text_too(site):
    chats = Redacted(site)
    chats.add("idle", 60)
    chats.add("other", 60, owner="u2")
    chats.redact()

    site.erase("--owner", "u1", tenant="acme")

    assert (chats.left(), in_trash(site)) == ({"other"}, ["other"])


def test_plan_status_explain_and_a_dry_run_agree_with_the_sweep(site):
    chats = Redacted(site)
    for id, days in {"expired": 400, "idle": 40, "held": 40, "soon": 25, "recent": 1}.items():
        chats.add(id, days)
    chats.policy(f'{WINDOW}\nkeep_contexts = "365d"')
    site.hold("--context", "held", tenant="acme")

    def explained(id):
        return site.json("explain", id, "--tenant", "acme")

    text = site.json("plan")["tenants"]["acme"]["redact_after"]
    assert (text["now"], text["within_7_days"], text["kept"]["held"]) == (1, 2, 1)
    assert 0 < text["bytes"] < 50
    assert "It would redact 1 context." in site.run("plan").out
    assert (site.status("acme")["to_redact"], site.json("sweep", "--dry-run")["redacted"]) == (1, 1)
    states = [explained(id)["found"][0]["redaction"]["status"] for id in ("idle", "held", "soon")]
    assert states == ["expired", "held", "recent"]

    said = site.run("sweep").out

    assert ("Redacted 1 context." in said, "Not redacted: 1 held." in said) == (True, True)
    assert (chats.with_text(), chats.redactions()) == ({"held", "soon", "recent"}, [("idle",)])
    after = explained("idle")
    assert after["found"][0]["redaction"]["status"] == "redacted"
    assert (len(after["redacted"]), len(after["restorable_text"]), after["restorable"]) == (1, 1, [])
    assert "to_redact" not in site.status("acme")


@ON_SQLITE
def test_a_pause_and_the_brake_stop_it_as_they_stop_a_deletion(site):
    chats = Redacted(site)
    chats.add("idle", 60)
    chats.redact('redact_after = "90d"')

    assert [cut["window"] for cut in chats.redact(status=1)["braked"]] == ["redact_after"]
    site.run("approve", "--yes")
    site.run("pause")
    site.run("sweep")
    assert chats.with_text() == {"idle"}
    site.run("resume")
    site.run("sweep")
    assert chats.with_text() == set()


@ON_SQLITE
def test_each_tenant_has_its_own_window_and_unlabelled_text_gets_the_longest(site):
    chats = Redacted(site)
    for id, days, org in [("a", 40, "acme"), ("b", 40, "bank"), ("none", 40, ""), ("none, old", 70, "")]:
        chats.add(id, days, org=org)
    chats.layout += '\n[tenants.bank]\nredact_after = "60d"'

    chats.redact()

    assert chats.with_text() == {"b", "none"}


def test_a_scheduled_run_redacts_and_counts_that(site):
    chats = Redacted(site)
    chats.add("idle", 60)
    chats.add("recent", 1)
    chats.policy(f'{WINDOW}\nsweep_schedule = "every 1min"')
    clock, path = Clock(ago(0)), site.deployment.policy_path
    replica = Replica(site.url, clock, path, path.read_text())

    with closing(replica.database):
        for _ in range(3):
            replica.turn()
            clock.advance(seconds=61)

    count = replica.metrics.registry.get_sample_value(
        "ebbtide_redacted_total", {"tenant": "acme", "layout": "app"}
    )
    assert (chats.with_text(), count) == ({"recent"}, 1)


def test_rows_that_go_lose_their_files_once_the_undo_has_ended(site, tmp_path):
    chats = Redacted(site, "CREATE TABLE uploads (chat_id text REFERENCES chats, path text)")
    (folder := tmp_path / "uploads").mkdir()
    files = f'files = {{ column = "path", at = "{folder.as_uri()}" }}'
    chats.children += f', {{ table = "uploads", key = "chat_id", redact = "rows", {files} }}'
    for id, days in {"idle": 60, "recent": 1}.items():
        chats.add(id, days)
        chats.run(f"INSERT INTO uploads VALUES ('{id}', '{id}')")
        (folder / id).write_text("content")

    chats.redact()
    assert sql(site.url, "SELECT path FROM uploads") == [("recent",)]
    assert {path.name for path in folder.iterdir()} == {"idle", "recent"}
    let_time_pass(site)
    chats.redact()

    assert ([path.name for path in folder.iterdir()], chats.left()) == (["recent"], {"idle", "recent"})
