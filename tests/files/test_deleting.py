"""A file goes only when its deletion is final, no hold applies, and nothing else names it."""

import os

import pytest

from ebbtide_store.files.locations import PathRefused, parse_location
from ebbtide_worker.outbox.storage import Folder
from tests.files.support import TRASH
from tests.support.data import sql
from tests.support.operator import before_audit_row
from tests.support.servers import wait_until

on_sqlite = pytest.mark.parametrize("app", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("app", ["pg"], indirect=True)


def leave_on_the_queue(app):
    """Sweeps while the folder is away, so that the files stay due."""
    away = app.place.path.rename(app.place.path.with_name("away"))
    report = app.json("sweep", status=1)
    away.rename(app.place.path)
    return report


def test_a_sweep_deletes_the_files_of_what_it_deletes_and_no_others(app):
    app.chat("old", "a.pdf", "u1/b*.png", "ü %41.txt")
    app.chat("no file", paths=[None, ""])
    app.chat("gone already", paths=["c.pdf"])
    app.chat("recent", "u1/b1.png", days=1)
    app.run("sweep", "--dry-run")
    assert len(app.files()) == 4

    report = app.json("sweep")["files"]
    assert (report["deleted"], report["missing"], report["failed"]) == (3, 1, 0)
    assert app.files() == {"u1/b1.png"}
    assert sql(app.url, "SELECT reason FROM ebbtide_audit WHERE action = 'delete_files'") == [("3 files",)]
    assert sql(app.url, "SELECT 1 FROM ebbtide_files UNION SELECT 1 FROM ebbtide_file_deletions") == []


@on_postgres
def test_a_deletion_that_is_rolled_back_deletes_no_file(app):
    app.chat("a", "a.pdf")
    app.chat("b", "b.pdf")
    before_audit_row(app.url, "IF NEW.context = 'a' THEN RAISE 'no'; END IF;")
    app.run("sweep", status=1)
    assert (app.files(), app.waiting()) == ({"a.pdf"}, {})


def test_a_file_stays_while_its_chat_can_be_restored(app):
    app.policy(TRASH)
    app.chat("restored", "a.pdf")
    app.chat("left", "b.pdf")
    app.run("sweep")
    app.run("files", "delete")
    assert app.files() == {"a.pdf", "b.pdf"}

    app.hold("--context", "restored")
    app.run("restore", "--tenant", "acme", "--context", "restored", "--yes")
    app.end_time_in_trash()
    assert "Deleted 1 file." in app.run("sweep").out
    assert app.files() == {"a.pdf"}


def test_a_file_goes_with_the_last_row_or_trash_entry_that_names_it(app):
    app.policy(f"[tenants.slow]\n{TRASH}")
    app.chat("first", "live.pdf", "trashed.pdf", "own.pdf")
    app.chat("live", paths=[f"{app.place.path}/live.pdf"], days=1)
    app.chat("trashed", paths=["./trashed.pdf"], org="slow")
    assert app.json("sweep")["files"]["shared"] == 2
    assert app.files() == {"live.pdf", "trashed.pdf"}

    app.run("trash", "empty", "--yes")
    assert app.files() == {"live.pdf"}
    sql(app.url, "UPDATE chats SET at = '2020-01-01T00:00:00+00:00'")
    app.run("sweep")
    assert app.files() == set()


@on_sqlite
def test_the_trash_of_a_renamed_layout_still_keeps_its_files(app):
    app.policy(f"[tenants.slow]\n{TRASH}")
    app.chat("trashed", "a.pdf", org="slow")
    app.run("sweep")
    app.deployment.policy(app.deployment.policy_path.read_text().replace("layouts.chats", "layouts.talks"))
    app.chat("other", "a.pdf", "b.pdf")
    app.run("sweep")
    assert app.files() == {"a.pdf"}


def test_turning_files_on_needs_approval_and_finds_those_of_the_trash(app):
    app.policy(TRASH, has_files=False)
    app.chat("trashed", "a.pdf", "shared.pdf")
    app.run("sweep")
    app.policy()
    app.chat("later", "b.pdf", "shared.pdf")
    assert "ebbtide approve" in app.run("sweep", status=1).out
    app.run("approve", "--yes")
    app.run("sweep")
    assert app.files() == {"a.pdf", "shared.pdf"}
    app.run("trash", "empty", "--yes")
    assert app.files() == set()


@on_sqlite
def test_an_entry_from_before_files_were_on_is_read_before_it_is_destroyed(app):
    app.policy(TRASH, has_files=False)
    app.chat("trashed", "a.pdf")
    app.run("sweep")
    app.policy(TRASH)
    app.run("approve", "--yes")
    app.end_time_in_trash()
    app.run("sweep")
    assert app.files() == set()


def test_a_hold_or_a_pause_stops_a_file_whose_row_has_gone(app):
    app.chat("held", "held.pdf", "shared.pdf", owner="u2")
    app.chat("paused", "paused.pdf", org="other")
    app.chat("free", "free.pdf", "shared.pdf")
    assert "cannot be opened" in leave_on_the_queue(app)["files"]["error"]
    app.hold("--owner", "U2")
    app.run("pause", "--tenant", "other", "--reason", "checking")
    app.run("files", "delete")
    assert app.files() == {"held.pdf", "shared.pdf", "paused.pdf"}
    assert {each["state"] for each in app.json("files", "list")} == {"stopped"}

    app.run("hold", "release", "1", "--reason", "settled")
    app.run("resume", "--tenant", "other")
    app.run("files", "delete")
    assert app.files() == set()


@on_sqlite
def test_a_path_that_leaves_the_root_or_names_no_file_is_refused_and_reported(app, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "keep.txt").write_text("not an upload")
    (app.place.path / "linked").symlink_to(outside)
    (app.place.path / "link.txt").symlink_to(outside / "keep.txt")
    app.chat("live", "folder/in.pdf", days=1)
    refused = {
        "../outside/keep.txt": "`..`",
        f"{outside}/keep.txt": "is outside",
        f"{app.place.path}/../outside/keep.txt": "`..`",
        "s3://bucket/folder/in.pdf": "is outside",
        "linked/keep.txt": "through a link",
        "link.txt": "names a link",
        "folder": "names a folder",
        "folder/": "names a folder",
        "x" * 1025: "longer than",
    }
    app.chat("old", "fine.pdf", paths=[*refused, "fine.pdf", "folder/*"])
    assert "9 files could not be deleted" in app.run("sweep", status=1).out
    assert (outside / "keep.txt").exists()
    assert app.files() == {"folder/in.pdf", "link.txt"}
    waiting = app.waiting()
    assert waiting.keys() == refused.keys()
    assert [path for path, why in refused.items() if why not in waiting[path]] == []
    assert "9 files not yet deleted" in " ".join(app.deployment.command("status").out.split())

    assert app.json("files", "forget", "--reason", "not ours", "--yes") == {"forgotten": 9}
    app.run("sweep")


def test_a_folder_that_becomes_a_link_after_its_check_is_not_followed(tmp_path, monkeypatch):
    for name in ("root/sub", "outside"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "a").write_text("content")
    lstat = os.lstat

    def swap_after(name, **options):
        found = lstat(name, **options)
        if name == b"sub":
            (tmp_path / "root/sub").rename(tmp_path / "moved")
            (tmp_path / "root/sub").symlink_to(tmp_path / "outside")
        return found

    monkeypatch.setattr(os, "lstat", swap_after)
    assert list(Folder(parse_location(f"file://{tmp_path}/root")).delete(["sub/a"]).errors) == ["sub/a"]
    assert (tmp_path / "outside/a").exists()


@on_sqlite
def test_a_prefix_is_the_application_s_name_for_the_location(app):
    app.policy(prefix="/data/up")
    app.chat("old", "a.pdf", "b.pdf", paths=["/data/up/a.pdf", "/data/uploads/b.pdf"])
    app.run("sweep", status=1)
    assert app.files() == {"b.pdf"}


@on_sqlite
def test_a_wrong_location_does_not_pass_for_success_and_can_be_corrected(app, tmp_path):
    (tmp_path / "empty").mkdir()
    app.policy(at=f"file://{tmp_path}/empty")
    app.chat("old", "a.pdf")
    app.chat("live", "b.pdf", days=1)
    assert "none of 2 sampled files" in app.run("doctor", "--json", status=1).out
    assert "has neither these files" in app.json("sweep", status=1)["files"]["error"]

    app.policy()
    assert "1 of 1 sampled files" in app.deployment.command("doctor", "--json").out
    app.run("approve", "--yes")
    app.run("sweep")
    assert app.files() == {"b.pdf"}


@on_postgres
@pytest.mark.slow
def test_a_worker_retries_and_goes_on_when_a_hold_ends(app):
    app.chat("held", "held.pdf")
    app.chat("free", "free.pdf")
    app.chat("refused", paths=["../a"])
    leave_on_the_queue(app)
    app.hold("--context", "held")
    worker = app.deployment.start().ready()
    wait_until(lambda: app.files() == {"held.pdf"}, "the retry")
    wait_until(lambda: worker.metric("ebbtide_undeleted_files") == 1, "the gauge")
    assert worker.metric("ebbtide_oldest_undeleted_file_seconds") > 0
    app.run("hold", "release", "1", "--reason", "settled")
    wait_until(lambda: not app.files(), "the held file to go")


@pytest.mark.parametrize(
    "url", ["/srv/uploads", "file://srv/uploads", "file:///", "file:///srv/../etc", "s3://key:secret@b/p"]
)
def test_a_location_that_is_unclear_is_refused_and_not_quoted(url):
    with pytest.raises(ValueError, match=r"write|name the folder") as refused:
        parse_location(url)
    assert "secret" not in str(refused.value)


@pytest.mark.parametrize(
    "path", ["/uploads/a", "a//b", "./a", "s3://other/uploads/a", "s3://bucket/uploads2/a"]
)
def test_a_key_that_a_client_would_read_as_another_is_refused(path):
    with pytest.raises(PathRefused):
        parse_location("s3://bucket/uploads").name_of(path, None)


def test_an_erasure_is_complete_only_when_the_persons_files_are_gone(app):
    app.policy(TRASH)
    app.chat("swept", "swept.pdf")
    app.run("sweep")
    app.chat("live", "live.pdf", "shared.pdf", days=1)
    app.chat("another's", "theirs.pdf", "shared.pdf", days=1, owner="u2")
    away = app.place.path.rename(app.place.path.with_name("away"))

    waiting = app.erase("--owner", "u1", status=1)
    assert (waiting["complete"], waiting["files_waiting"]) == (False, 2)
    away.rename(app.place.path)

    assert app.erase("--owner", "u1")["complete"]
    assert app.files() == {"theirs.pdf", "shared.pdf"}


@on_sqlite
def test_a_worker_reads_an_entry_from_before_files_were_on_too(app):
    app.policy(TRASH, has_files=False)
    app.chat("trashed", "a.pdf")
    app.run("sweep")
    app.policy(TRASH)
    app.run("approve", "--yes")
    app.end_time_in_trash()

    app.deployment.start().ready()

    wait_until(lambda: not app.files(), "the file to go")
