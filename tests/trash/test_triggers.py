"""What is swept into the trash comes back exactly, whatever triggers fire on the way in."""

import pytest

from tests.support.data import sql

from .support import ON_POSTGRES, Chats, everything, in_trash

_COUNTS = "UPDATE chats SET said = said + 1 WHERE id = NEW.chat_id"
_CHARGES = "UPDATE credits SET left_over = left_over - 1"
_CREDITS = ("CREATE TABLE credits (left_over integer)", "INSERT INTO credits VALUES (100)")


def test_a_counter_is_not_doubled_and_no_credit_is_taken_again(site):
    chats = Chats(site, "ALTER TABLE chats ADD said integer DEFAULT 0", *_CREDITS)
    chats.trigger("AFTER INSERT ON messages", _COUNTS, _CHARGES)
    for id, days in {"old": 60, "older": 70, "new": 1}.items():
        chats.add(id, days, messages=3)
    before = everything(site.url)

    chats.sweep()
    assert chats.left() == {"new"}
    chats.restore()

    assert everything(site.url) == before


def test_a_total_that_may_change_follows_the_rows_out_and_in(site):
    chats = Chats(
        site, "ALTER TABLE chats ADD said integer DEFAULT 0", *_CREDITS, layout='may_change = ["credits"]'
    )
    chats.trigger("AFTER INSERT ON messages", _COUNTS, _CHARGES)
    chats.trigger("AFTER DELETE ON messages", "UPDATE credits SET left_over = left_over + 1")
    chats.add("old", 60, messages=3)
    before = everything(site.url)

    chats.sweep()
    assert sql(site.url, "SELECT * FROM credits") == [(100,)]
    chats.restore()

    assert everything(site.url) == before


def test_a_row_that_a_trigger_adds_to_each_chat_returns_once_as_it_was(site):
    chats = Chats(site, "CREATE TABLE settings (chat_id text PRIMARY KEY REFERENCES chats, model text)")
    chats.children += ', { table = "settings", key = "chat_id" }'
    chats.trigger("AFTER INSERT ON chats", "INSERT INTO settings VALUES (NEW.id, 'default')")
    chats.add("old", 60)
    chats.run("UPDATE settings SET model = 'chosen'")
    before = everything(site.url)

    chats.sweep()
    assert chats.left() == set()
    chats.restore()

    assert everything(site.url) == before


def as_a_plain_role(site):
    """A role that may read and write every table, and can keep no trigger from firing."""
    role = f"plain_{site.url.rpartition('/')[2]}"
    site.store.run(
        f"CREATE ROLE {role} LOGIN",
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
        f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}",
    )
    site.deployment.environment["EBBTIDE_DATABASE_URL"] = site.url.replace("//postgres@", f"//{role}@")


@ON_POSTGRES
@pytest.mark.parametrize(
    ("body", "cure"),
    [(_CHARGES, 'may_change = ["credits"]'), ("RAISE EXCEPTION 'closed'", "session_replication_role")],
)
def test_nothing_is_swept_that_a_trigger_would_keep_from_returning(site, body, cure):
    chats = Chats(site, *_CREDITS)
    chats.add("old", 60)
    chats.trigger("AFTER INSERT ON messages", body)
    as_a_plain_role(site)
    before = everything(site.url)

    stopped = chats.sweep(status=1)["stopped"]["app"]

    assert (cure in stopped, everything(site.url), in_trash(site)) == (True, before, [])
    assert sql(site.url, "SELECT * FROM ebbtide_audit WHERE action IN ('sweep', 'restore')") == []
    chats.sweep(deleted=None)
    assert chats.left() == set()


@ON_POSTGRES
def test_a_plain_role_sets_back_what_triggers_do_to_the_conversation_itself(site):
    chats = Chats(site, "ALTER TABLE chats ADD said integer DEFAULT 0")
    chats.trigger("AFTER INSERT ON messages", _COUNTS)
    chats.add("old", 60, messages=3)
    as_a_plain_role(site)
    before = everything(site.url)

    chats.sweep()
    assert chats.left() == set()
    chats.restore()

    assert everything(site.url) == before
