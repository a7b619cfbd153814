"""A large object goes and returns with its row, and stays while anything points to it."""

import pytest

from ebbtide_store.sweep import copying
from tests.support.data import sql

from .support import BOTH_RUNNERS, ON_POSTGRES, Chats, everything

pytestmark = ON_POSTGRES
MANAGED = (
    "CREATE TRIGGER managed BEFORE UPDATE OR DELETE ON messages FOR EACH ROW EXECUTE FUNCTION lo_manage(file)"
)


@pytest.fixture
def chats(site):
    return Chats(site, "CREATE EXTENSION lo", "ALTER TABLE messages ADD file lo")


def attach(chats, id, content, *chat_ids):
    chats.run(f"SELECT lo_from_bytea({id}, '{content}')")
    for chat in chat_ids:
        chats.run(f"UPDATE messages SET file = {id} WHERE chat_id = '{chat}'")


def objects(site):
    return dict(sql(site.url, "SELECT oid, encode(lo_get(oid), 'escape') FROM pg_largeobject_metadata"))


@BOTH_RUNNERS
def test_an_object_goes_with_the_last_row_that_points_to_it(site, chats, top):
    for id, days in {"old": 60, "sharing": 60, "live": 1, "pictured": 60}.items():
        chats.add(id, days)
    attach(chats, 70001, "own", "old")
    attach(chats, 70002, "shared", "sharing", "live")
    attach(chats, 70003, "avatar", "pictured")
    chats.run("CREATE TABLE avatars (picture oid)", "INSERT INTO avatars VALUES (70003)")

    chats.sweep(deleted=None, top=top)
    assert objects(site) == {70002: "shared", 70003: "avatar"}
    site.erase("--context", "live")

    assert (objects(site), chats.left()) == ({70003: "avatar"}, set())


def test_an_object_stays_while_a_trash_entry_points_to_it(site, chats):
    for id, days in {"back": 60, "old": 60, "erased": 1}.items():
        chats.add(id, days)
    attach(chats, 70001, "returns", "back")
    attach(chats, 70002, "shared", "old", "erased")

    chats.sweep()
    site.erase("--context", "erased")
    assert objects(site) == {70001: "returns", 70002: "shared"}
    chats.restore("--context", "back")
    site.run("trash", "empty", "--yes")

    assert (objects(site), sql(site.url, "SELECT * FROM ebbtide_trash_objects")) == ({70001: "returns"}, [])


@BOTH_RUNNERS
def test_an_object_that_a_trigger_deletes_returns_with_its_owner_and_grants(site, chats, top, monkeypatch):
    monkeypatch.setattr(copying, "PIECE_BYTES", 8)
    chats.add("old", 60, messages=1)
    chats.add("blank", 60, messages=1)
    attach(chats, 70001, "twelve bytes", "old")
    attach(chats, 70002, "", "blank")
    chats.run(
        MANAGED,
        "ALTER LARGE OBJECT 70001 OWNER TO pg_monitor",
        "GRANT SELECT ON LARGE OBJECT 70001 TO PUBLIC",
    )
    rights = "SELECT oid, lomowner, CAST(unnest(lomacl) AS text) FROM pg_largeobject_metadata ORDER BY 1, 3"
    before = everything(site.url), objects(site), sql(site.url, rights)

    chats.sweep(top=top)
    assert objects(site) == {}
    chats.restore()

    assert (everything(site.url), objects(site), sql(site.url, rights)) == before


def test_a_trigger_cannot_delete_an_object_that_a_live_row_points_to(site, chats):
    chats.add("old", 60, messages=1)
    chats.add("live", 1, messages=1)
    attach(chats, 70001, "shared", "old", "live")
    chats.run(MANAGED)

    (failed,) = chats.sweep(status=1)["failed"]

    assert "another row still points" in failed["error"]
    assert (objects(site), chats.left()) == ({70001: "shared"}, {"old", "live"})
