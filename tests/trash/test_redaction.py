"""An idle conversation loses its text and keeps its rows, under the same rules as a deletion."""

import pytest

from tests.support.data import sql
from tests.support.operator import ago

from .support import BOTH_RUNNERS, ON_POSTGRES, ON_SQLITE, Chats, everything, in_trash, refusals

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

    assert (report["skipped"]["written_since"], chats.with_text()) == (1, {"woken"})
    assert sql(site.url, "SELECT count(*) FROM messages WHERE chat_id = 'woken' AND body IS NULL") == [(0,)]


def test_an_erasure_takes_the_copy_of_the_text_too(site):
    chats = Redacted(site)
    chats.add("idle", 60)
    chats.add("other", 60, owner="u2")
    chats.redact()

    site.erase("--owner", "u1", tenant="acme")

    assert (chats.left(), in_trash(site)) == ({"other"}, ["other"])
