"""What a person reads: warnings, narrow screens, and answers that could mislead."""

import re
import signal
import subprocess
import sys

import pytest
from rich.console import Console

from ebbtide_store import Store
from ebbtide_worker.cli import output
from tests.cli.support import EVERYTHING, Terminal, left
from tests.support.data import sql
from tests.support.servers import wait_until


def test_on_a_terminal_each_warning_is_one_sentence_said_once(cli):
    cli.policy('[tenants.acmee]\n[tenants."x\\u001b[2J"]\n')
    with Terminal(cli, "plan", "--tenant", "acmee") as terminal:
        assert terminal.finish()[0] == 0
        assert re.sub(r"\x1b\[\d+m", "", terminal.shown).splitlines() == [
            r"Warning: x\x1b[2J: the store has no data of this tenant",
            "Warning: acmee: the store has no data of this tenant: did you mean 'acme'?",
        ]


def test_a_narrow_terminal_gets_whole_names_and_words(cli, monkeypatch):
    monkeypatch.setattr(output, "console", lambda stderr=False: Console(stderr=stderr, width=40))
    assert "tenant globex" in cli.command("status").out
    assert re.search(r"^contexts *\n  window 7d; total 3; go now 2;", cli.command("plan").out, re.MULTILINE)


def test_finding_nothing_says_why_that_may_be(cli):
    assert "check the spelling" in cli.command("erase", "--tenant", "acme", "--owner", "u", "--yes").out
    assert "check the spelling" not in cli.command("erase", "--tenant", "acme", "--owner", "u1", "--yes").out

    sql(cli.url, "CREATE TABLE chats (id TEXT PRIMARY KEY, org TEXT, at TIMESTAMP)")
    cli.policy('[layouts.chats]\nkind = "custom"\ntable = "chats"\nkey = "id"\ntime = "at"\ntenant = "org"')
    assert "native was not looked in" in cli.command("explain", "10", "--tenant", "globex").err
    assert "No tenant has data" in cli.command("status").out


@pytest.mark.parametrize("cli", ["pg"], indirect=True)
def test_a_pause_and_the_doctor_warn_of_a_worker_that_looks_in_another_schema(cli):
    assert cli.command("pause").err == ""
    sql(cli.url, "CREATE SCHEMA theirs")
    Store.open(f"{cli.url}?options=-csearch_path%3Dtheirs").close()
    assert "schema theirs will not see this" in cli.command("pause").err
    assert "warning  database: the schema theirs has its own" in cli.command("doctor").out


def test_ctrl_c_at_the_question_says_that_nothing_changed(cli):
    with Terminal(cli, "erase", "--tenant", "acme", "--owner", "u1") as terminal:
        wait_until(lambda: "[y/N]" in terminal.shown, "the question")
        terminal.process.send_signal(signal.SIGINT)
        assert terminal.finish()[0] == 130
        assert terminal.shown.endswith("\nNothing was changed.\r\n")
    assert left(cli) == EVERYTHING


def test_ctrl_c_while_the_command_loads_prints_no_traceback():
    program = """
import sys
from signal import raise_signal
sys.addaudithook(lambda event, what: (event, *what[:1]) == ("import", "sqlalchemy") and raise_signal(2))
from ebbtide_worker.cli import main
main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
