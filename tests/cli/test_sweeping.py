"""`sweep` and `janitor`."""

import json
import re
import signal
from datetime import UTC, datetime

import pytest
from sqlalchemy import text

from ebbtide_store import Store
from tests.cli.support import EVERYTHING, EXPIRED, POLICY, Terminal, both, dump, left
from tests.support.data import DAY, NOW, engine, sql
from tests.support.servers import wait_until

NOTHING = {"contexts": 0, "tasks": 0, "messages": 0, "digests": 0, "state_keys": 0}


def contexts(count):
    return NOTHING | dict.fromkeys(("contexts", "tasks", "messages"), count)


@both
def test_a_sweep_applies_each_tenants_window_and_prints_one_json_value(cli):
    started = datetime.now(UTC)
    finished = cli.command("sweep", "--json")
    result = finished.json
    assert (finished.status, finished.err, left(cli)) == (0, "", EVERYTHING - EXPIRED)
    assert started <= datetime.fromisoformat(result["now"]) <= datetime.now(UTC)
    assert sql(cli.url, "SELECT DISTINCT run FROM ebbtide_audit") == [(result["run"],)]
    assert result == {
        "dry_run": False,
        "now": result["now"].removesuffix("Z") + "Z",
        "run": result["run"],
        "swept": contexts(3),
        "skipped": {"locked": 0, "written_since": 0, "held": 0},
        "blocked": {"unfinished": 0, "undated": 0},
        "failed": [],
        "failed_total": 0,
        "tenants": {"acme": contexts(2), "globex": contexts(1)},
        "braked": [],
        "paused": [],
        "stopped": {},
        "error": None,
    }


def test_without_json_it_says_what_went(cli):
    assert "Would delete 3 contexts, 3 tasks, 3 messages." in cli.command("sweep", "--dry-run").out
    out = cli.command("sweep").out
    assert re.search(r"^acme +2 +2 +2$", out, re.MULTILINE)
    assert out.endswith("Deleted 3 contexts, 3 tasks, 3 messages.\n")
    assert cli.command("sweep").out == "Deleted nothing.\n"


def test_the_janitor_leaves_the_conversations(cli):
    assert cli.command("janitor", "--tenant", "globex", "--json").json["swept"] == NOTHING | {"tasks": 2}
    assert left(cli, "tasks") == EVERYTHING - {"globex/10", "globex/40"}
    assert left(cli) == EVERYTHING


def test_tenant_narrows_a_run_and_never_widens_it(cli):
    for blank in ("", " ", "\udcff"):
        assert cli.command("sweep", "--tenant", blank).status == 2
    assert cli.command("sweep", "acme").status == cli.command("sweep", "--tenat", "acme").status == 2
    assert cli.command("sweep", "--tenant", "acme", "--tenant", "globex").status == 2
    assert "did you mean 'acme'" in cli.command("sweep", "--tenant", "acne").err
    assert left(cli) == EVERYTHING
    assert cli.command("sweep", "--tenant", "globex").status == 0
    assert left(cli) == EVERYTHING - {"globex/40"}


@both
def test_a_dry_run_changes_no_row_and_counts_what_the_real_run_deletes(cli):
    for operation in ("janitor", "sweep"):
        before = dump(cli.url)
        forecast = cli.command(operation, "--dry-run", "--json").json
        assert (forecast["dry_run"], dump(cli.url)) == (True, before)
        assert cli.command(operation, "--json").json["swept"] == forecast["swept"] != NOTHING


@both
def test_a_dry_run_that_tried_to_delete_would_be_refused_by_the_database(cli, monkeypatch):
    def overreach(runner, *_, **__):
        with runner.database.write() as connection:
            connection.execute(text("DELETE FROM ebbtide_tasks"))

    monkeypatch.setattr("ebbtide_worker.sweep.runner.Runner.run", overreach)
    assert re.search("read-?only", cli.command("sweep", "--dry-run").err)
    assert left(cli, "tasks") == EVERYTHING


def test_a_dry_run_creates_no_table(deployment, tmp_path):
    (tmp_path / "store.db").touch()
    deployment.policy(POLICY)
    assert deployment.command("sweep", "--dry-run", "--json").json["swept"] == NOTHING
    assert dump(deployment.url) == {}


@pytest.mark.parametrize("operation", ["sweep", "janitor"])
def test_only_a_dry_run_may_name_a_future_time(cli, operation):
    future = (datetime.now(UTC) + 31 * DAY).isoformat()
    refused = cli.command(operation, "--now", future, "--json")
    assert (refused.status, refused.out, "only a dry run" in refused.err) == (2, "", True)
    assert cli.command(operation, "--now", future, "--dry-run", "--json").json["swept"]["tasks"] == 6
    assert left(cli, "tasks") == EVERYTHING


def test_an_earlier_now_deletes_less(cli):
    assert cli.command("sweep", "--now", (datetime.now(UTC) - 20 * DAY).date()).status == 0
    assert left(cli) == EVERYTHING - {"acme/40"}


def test_now_as_people_write_it(cli):
    for written in ("2025-01-05", "2025-01-05T00:00Z", "2025-01-05t00:00:00z", "2025-01-05 01:00:00+01:00"):
        assert cli.command("sweep", "--now", written, "--json").json["now"] == "2025-01-05T00:00:00Z"
    unclear = ("", "yesterday", "01/02/2025", "1736035200", "2025-02-30", "0001-01-01T00:00+14:00")
    for written in (*unclear, "9999-12-31T23:00-12:00", "2025-01-05T03:00"):
        refused = cli.command("sweep", "--now", written)
        assert (refused.status, refused.err.startswith("ebbtide: --now")) == (2, True)
    assert "write 2025-01-05T03:00Z" in refused.err


def test_with_no_policy_file_it_keeps_everything_and_says_so(cli):
    cli.policy_path.unlink()
    finished = cli.command("sweep", "--json")
    assert (finished.status, finished.json["swept"], left(cli)) == (0, NOTHING, EVERYTHING)
    assert json.loads(finished.err)["event"] == "no_policy"


def test_one_mistake_in_the_policy_stops_all_deleting(cli):
    cli.policy(POLICY + "[tenants.globex]\nkeep_context = 'forever'")
    refused = cli.command("sweep", "--json")
    assert (refused.status, refused.out, left(cli)) == (2, "", EVERYTHING)
    assert "line 8: tenants.globex.keep_context: unknown key" in refused.err


def test_a_tenant_of_the_policy_that_has_no_data_gets_a_warning(cli):
    cli.policy(POLICY + "[tenants.globx]")
    assert "did you mean 'globex'" in json.loads(cli.command("sweep", "--dry-run").err)["advice"]


def test_a_braked_run_exits_1_and_a_paused_one_0(cli):
    cli.command("pause", "--tenant", "acme")
    paused = cli.command("sweep")
    assert (paused.status, "Paused: acme." in paused.out) == (0, True)
    cli.policy(POLICY.replace("30d", "1d"))
    braked = cli.command("sweep")
    assert (braked.status, "Braked for globex: keep_contexts cut from 30d to 1d" in braked.out) == (1, True)
    assert left(cli) == EVERYTHING - {"globex/40"}


def test_a_name_that_the_terminal_cannot_spell_or_would_obey_is_escaped(cli):
    with Store.open(cli.url, clock=lambda: NOW) as store:
        store.tenant("東京\x1b[2J[red]").conversations.append("c1", "hello")
    cli.environment["PYTHONIOENCODING"] = "ascii"
    finished = cli.spawn("ebbtide_worker", "sweep")
    assert (finished.status, r"\u6771\u4eac\x1b[2J[red]" in finished.out) == (0, True)


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_gets_a_true_count(cli):
    with Store.open(cli.url, clock=lambda: NOW) as store:
        for n in range(200):
            store.tenant("acme").conversations.append(f"old{n}", "hello")
    cli.policy(POLICY + "[tenants.nobody]\n[pacing]\ncontexts_per_second = 4")
    with Terminal(cli, "sweep", "--json") as terminal:
        wait_until(lambda: re.search(r"sweep .* [1-9]\d* deleted", terminal.shown), "the bar to move")
        terminal.process.send_signal(signal.SIGINT)
        status, out = terminal.finish()
        shown = terminal.shown
    assert (status, json.loads(out)["swept"]["contexts"]) == (1, 206 - len(left(cli)))
    assert "run it again to finish" in shown
    # The bar's line is wiped before a warning is written, and the cursor comes back.
    assert re.search(r"\x1b\[2K[^\r\n━]*Warning: nobody: ", shown)
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")


@pytest.mark.parametrize("cli", ["pg"], indirect=True)
def test_a_second_ctrl_c_ends_a_run_that_is_waiting_on_the_database(cli):
    with engine(cli.url).begin() as migration, Terminal(cli, "sweep") as terminal:
        migration.execute(text("LOCK TABLE ebbtide_contexts"))
        wait_until(lambda: sql(cli.url, "SELECT 1 FROM pg_locks WHERE NOT granted"), "the sweep to wait")
        # Two signals that arrive together count as one, so let the bar be redrawn between them.
        for frames in range(10, 60, 10):
            terminal.process.send_signal(signal.SIGINT)
            wait_until(lambda n=frames: terminal.shown.count("deleted") > n or terminal.process.poll())
        assert terminal.finish()[0] in (130, -signal.SIGINT)
        shown = terminal.shown
    assert "Traceback" not in shown
    assert shown.rindex("\x1b[?25h") > shown.rindex("\x1b[?25l")
    assert left(cli) == EVERYTHING
