"""With nothing set, the journal is a private file on each machine."""

import shutil
import stat
from pathlib import Path

import pytest

from tests.journal.test_journal import BEHIND, back_up, drop_our_tables
from tests.support.data import sql


def journals(folder):
    return sorted(Path(folder).rglob("journal-*.db"))


def on_machine(site, name):
    site.deployment.environment["XDG_STATE_HOME"] = str(site.deployment.folder / name)


def held_owners(site):
    return {hold["id"]: hold["owner"] for hold in site.json("hold", "list")}


def test_a_restore_cannot_drop_a_hold_unnoticed_and_only_the_owner_can_read_the_file(site):
    site.add({"held": 40})
    site.add({"free": 40}, owner="u2")
    site.policy("30d")
    for command in "doctor", "plan", "status":
        site.deployment.command(command)
    assert journals(site.deployment.folder) == []
    restore = back_up(site)
    site.hold("--owner", "u1")
    restore()

    assert BEHIND in site.run("sweep", status=1).err
    assert BEHIND in " ".join(site.deployment.command("status").out.split())
    assert site.left() == {"held", "free"}
    site.run("recover", "--yes")
    site.run("sweep")

    (file,) = journals(site.deployment.folder)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (file, file.parent)] == [0o600, 0o700]
    assert site.left() == {"held"}


def test_none_turns_it_off(lite):
    lite.deployment.environment["EBBTIDE_JOURNAL_URL"] = "none"
    lite.hold()
    assert journals(lite.deployment.folder) == []


def test_an_id_never_comes_to_mean_another_hold(site):
    restore = back_up(site)
    for owner in "u1", "u2", "u3", "u4":
        site.hold("--owner", owner)
    for id in 1, 4:
        site.run("hold", "release", id)
    restore()

    site.hold("--owner", "before recovering")
    site.run("recover", "--yes")
    on_machine(site, "another")
    site.hold("--owner", "afterwards")
    site.run("hold", "release", 2)

    assert held_owners(site) == {3: "u3", 5: "before recovering", 6: "afterwards"}


def test_what_one_replica_found_missing_is_recovered_from_any_other(lite):
    lite.add({"held": 40})
    lite.add({"erased": 1}, owner="u2")
    lite.policy("30d")
    restore = back_up(lite)
    lite.hold("--owner", "u1")
    lite.erase("--owner", "u2")
    on_machine(lite, "replica")
    lite.run("janitor")
    restore()
    lite.run("janitor", status=1)

    on_machine(lite, "laptop")
    lite.run("resume")
    assert BEHIND in lite.run("sweep", status=1).err
    lite.run("recover", "--yes")

    for machine in "laptop", "replica", "state":
        on_machine(lite, machine)
        lite.run("sweep")
    assert (lite.left(), held_owners(lite)) == ({"held"}, {1: "u1"})


def test_a_replica_that_missed_a_release_neither_stops_nor_brings_the_hold_back(lite):
    restore = back_up(lite)
    lite.hold("--owner", "u1")
    for machine in "early", "late":
        on_machine(lite, machine)
        lite.run("janitor")
    on_machine(lite, "state")
    lite.run("hold", "release", 1)
    sql(lite.url, "UPDATE ebbtide_audit SET reason = 'free text, which nothing reads'")
    on_machine(lite, "early")
    lite.run("janitor")

    restore()
    on_machine(lite, "late")
    lite.run("janitor", status=1)
    on_machine(lite, "state")
    lite.run("recover", "--yes")
    on_machine(lite, "late")
    lite.run("janitor")
    assert held_owners(lite) == {}


def test_a_copy_elsewhere_has_a_journal_of_its_own(lite):
    lite.add({"c1": 1})
    lite.hold("--owner", "u9")
    staging = lite.deployment.folder / "staging.db"
    sql(lite.url, f"VACUUM INTO '{staging}'")
    lite.deployment.environment["EBBTIDE_DATABASE_URL"] = f"sqlite:///{staging}"
    lite.run("hold", "release", 1)
    lite.erase("--owner", "u1")

    lite.deployment.environment["EBBTIDE_DATABASE_URL"] = lite.url
    assert not lite.json("recover")["behind"]
    assert (len(journals(lite.deployment.folder)), lite.left()) == (2, {"c1"})


def test_every_way_to_name_one_server_finds_one_journal(pg):
    pg.hold()
    server, _, name = pg.url.rpartition("/")
    environment = pg.deployment.environment
    environment["EBBTIDE_DATABASE_URL"] = pg.url.replace("127.0.0.1", "localhost") + "?connect_timeout=9"
    pg.hold()
    environment |= {"PGHOST": "127.0.0.1", "PGPORT": server.rpartition(":")[2], "PGDATABASE": name}
    environment["EBBTIDE_DATABASE_URL"] = "postgresql://postgres@"
    pg.hold()
    assert len(journals(pg.deployment.folder)) == 1


@pytest.mark.parametrize("kind", ["adk"])
def test_whoever_recreates_a_database_is_told_how_to_start_afresh(lite):
    lite.add({"old": 40})
    lite.policy("30d")
    lite.run("janitor")
    drop_our_tables(lite)
    lite.run("janitor")  # Nothing was at stake.
    lite.hold()
    on_machine(lite, "replica")
    lite.run("janitor")
    drop_our_tables(lite)

    assert "`ebbtide recover --start-afresh`" in lite.run("sweep", status=1).err
    lite.run("recover", "--start-afresh", status=1)
    assert lite.left() == {"old"}
    assert lite.json("recover", "--start-afresh", "--yes")["started_afresh"]
    on_machine(lite, "state")
    lite.run("sweep")
    assert (lite.left(), held_owners(lite)) == (set(), {})

    restore = back_up(lite)
    lite.hold()
    restore()
    assert BEHIND in lite.run("sweep", status=1).err


def test_where_the_state_folder_cannot_be_written_it_is_a_temporary_file_and_the_doctor_says_so(
    lite, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(lite.deployment.folder))
    lite.policy("30d")
    lite.deployment.environment["XDG_STATE_HOME"] = str(lite.deployment.policy_path / "no folder")
    restore = back_up(lite)
    assert not any("journal" in each for each in lite.hold()["warnings"])
    (finding,) = [each for each in lite.json("doctor")["findings"] if each["check"] == "journal"]
    restore()

    assert BEHIND in lite.run("sweep", status=1).err
    assert (finding["level"], "XDG_STATE_HOME" in finding["message"]) == ("warning", True)


def test_a_damaged_file_stops_sweeps_and_a_removed_one_is_filled_again(lite):
    lite.add({"old": 40})
    lite.policy("30d")
    restore = back_up(lite)
    lite.hold("--owner", "u9")
    (file,) = journals(lite.deployment.folder)
    file.write_text("not a database, and long enough to be taken for one" * 100)
    assert "the journal cannot be reached" in lite.run("sweep", status=1).err

    shutil.rmtree(file.parent)
    lite.run("janitor")
    restore()
    assert (BEHIND in lite.run("sweep", status=1).err, lite.left()) == (True, {"old"})


def test_a_hold_that_is_removed_by_hand_is_noticed(lite):
    for owner in "u1", "u2", "u3":
        lite.hold("--owner", owner)
    sql(lite.url, "DELETE FROM ebbtide_holds WHERE id = 2")
    assert "holds: 1" in lite.run("sweep", status=1).err
