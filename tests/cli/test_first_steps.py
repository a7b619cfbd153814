"""`--version`, `--help`, `check` and `demo`."""

import re
import signal
from importlib.metadata import version

import psutil
import pytest

from tests.cli.support import Terminal, dump
from tests.support.servers import wait_until


def test_version_and_help_need_no_working_settings(cli):
    cli.environment |= {"EBBTIDE_DATABASE_URL": "", "EBBTIDE_LISTEN": ""}
    assert cli.command("--version").out == f"ebbtide {version('ebbtide')}\n"
    assert "janitor" in cli.command("--help").out
    assert "--dry-run" in cli.command("sweep", "--help").out
    misspelt = cli.command("swep")
    assert (misspelt.status, "Did you mean 'sweep'" in misspelt.err) == (2, True)


def test_check_shows_how_a_file_was_read_without_a_database(cli):
    cli.environment["EBBTIDE_DATABASE_URL"] = "sqlite:///missing.db"
    finished = cli.command("check")
    assert (finished.status, finished.err) == (0, "")
    assert re.search(r"^acme +7d +1h +0 3 \* \* \* UTC +every 5m", finished.out, re.MULTILINE)
    read = cli.command("check", "--json").json
    assert (read["defaults"]["keep_contexts"], read["tenants"]["acme"]["keep_contexts"]) == ("30d", "7d")


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("", 0, "nothing is deleted"),
        ('[tenants.acme]\nkeep_user_state = "6m"', 2, "tenants.acme.keep_user_state: 6m is ambiguous"),
        ('[defaults]\n"\\u001b[2J" = 1', 2, r'line 2: defaults."\u001b[2J": unknown key'),
    ],
)
def test_check_speaks_up_about_the_file_that_it_is_given(cli, text, status, message):
    (cli.folder / "next.toml").write_text(text)
    finished = cli.command("check", "next.toml")
    assert (finished.status, message in finished.err) == (status, True)


def test_check_cuts_a_long_table_short_and_json_does_not(cli):
    cli.policy("".join(f"[tenants.t{n}]\n" for n in range(130)))
    assert "And 30 more tenants" in cli.command("check").out
    assert len(cli.command("check", "--json").json["tenants"]) == 130


def test_check_fails_when_there_is_no_file_to_check(cli):
    cli.policy_path.unlink()
    assert cli.command("check").status == 2


@pytest.mark.slow
def test_the_demo_sweeps_its_own_data_and_touches_nothing_in_the_environment(cli):
    cli.environment |= {"CONVERSATION_STORE_URL": cli.url, "EBBTIDE_POLICY": "missing.toml"}
    cli.environment |= {"EBBTIDE_BROKER_URL": "nonsense", "CELERY_BROKER_URL": f"sqla+{cli.url}"}
    before, files = dump(cli.url), set(cli.folder.iterdir())
    finished = cli.spawn("ebbtide_worker", "demo")
    assert (finished.status, finished.err) == (0, "")
    rows = re.findall(r"^(\w[\w ]*?) +8 -> (\d) +8 -> (\d) +16 -> (\d+)", finished.out, re.MULTILINE)
    assert rows == [("acme", "4", "2", "8"), ("eu bank", "8", "8", "16"), ("globex", "6", "2", "12")]
    counters = re.findall(r'^ebbtide_swept_total\{kind="(\w+)".* (\d+)\.0$', finished.out, re.MULTILINE)
    totals = {kind: sum(int(n) for each, n in counters if each == kind) for kind, _ in counters}
    assert totals == {"contexts": 6, "tasks": 12, "messages": 12}
    assert "chat-10 again:\nuser: Where is my order?\nagent: It is on its way.\n" in finished.out
    assert "`ebbtide demo --serve`" in finished.out.splitlines()[-1]
    assert (dump(cli.url), set(cli.folder.iterdir())) == (before, files)


def command_of(process):
    """It is empty for a child that has just ended."""
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def test_a_demo_that_is_stopped_leaves_nothing_behind(cli):
    files = set(cli.folder.iterdir())
    with Terminal(cli, "demo") as terminal:
        demo = psutil.Process(terminal.process.pid)
        # Once the service has begun to load, the demo is waiting for it.
        (service,) = wait_until(lambda: [c for c in demo.children() if "run" in command_of(c)], "the service")
        wait_until(lambda: service.cpu_times().user > 0.1, "the service to load")
        demo.send_signal(signal.SIGTERM)
        assert (terminal.finish()[0], terminal.shown) == (130, "")
    assert (service.is_running(), set(cli.folder.iterdir())) == (False, files)
