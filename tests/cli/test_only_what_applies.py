"""What the commands print for an application that has only a table of chats."""

import re
import shlex
import socket

import pytest

from tests.console.support import POLICY, shop_in
from tests.support.data import sql


@pytest.fixture
def shop(tmp_path):
    with shop_in(tmp_path) as made:
        made.add("eu bank", "ann", {"new": 1, "older": 20, "old": 90})
        yield made


def printed(shop, line):
    done = shop.deployment.command(*shlex.split(line))
    assert done.status in (0, 1), done
    return done.out + done.err


def test_no_command_speaks_of_what_only_other_layouts_have(shop):
    lines = ["check", "doctor", "plan", "sweep --dry-run", "sweep", "status", "audit", "trash list"]
    for line in (
        "status",
        "explain new",
        "explain old",
        "restore --context old --dry-run",
        "erase --owner ann --yes",
    ):
        lines.append(f"{line} --tenant 'eu bank'")
    for line in lines:
        text = printed(shop, line).replace(str(shop.deployment.folder), "")
        assert not re.search("task|digest|janitor|history|checkpoint|user.state|state.key", text), line


def test_a_printed_command_names_the_tenant_and_does_what_it_promises(shop):
    def follow(text, name):
        return printed(
            shop,
            re.search(f"`ebbtide ({name} --tenant 'eu bank')`", text)[1] + " --yes" * (name == "approve"),
        )

    printed(shop, "sweep")
    shop.deployment.policy(POLICY.replace("30d", "2d"))
    follow(printed(shop, "sweep"), "approve")
    printed(shop, "pause --tenant 'eu bank'")
    follow(follow(printed(shop, "sweep"), "status"), "resume")
    assert shop.chats("eu bank") == {"new", "older"}
    printed(shop, "sweep")
    assert shop.chats("eu bank") == {"new"}


@pytest.mark.slow
def test_status_says_why_a_worker_did_not_start_until_one_has(shop):
    printed(shop, "sweep")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = shop.deployment.start(EBBTIDE_LISTEN=f"127.0.0.1:{taken.getsockname()[1]}")
        assert refused.popen.wait(60) == 2
    assert "could not start" in printed(shop, "status") and "change EBBTIDE_LISTEN" in printed(shop, "status")
    worker = shop.serve().worker
    assert "could not start" not in printed(shop, "status")
    worker.stop()
    assert "No worker is running" in printed(shop, "status")


@pytest.mark.parametrize(
    ("policy", "environment", "statement", "words"),
    [
        (
            "",
            {"EBBTIDE_API_TOKENS": "short"},
            None,
            "a worker would not start: entry 1 of EBBTIDE_API_TOKENS",
        ),
        ('[webhook]\nurl = "http://127.0.0.1:1/"', {}, None, "EBBTIDE_WEBHOOK_SECRET"),
        ("", {}, "ALTER TABLE chats RENAME COLUMN updated_at TO changed_at", "updated_at"),
        ("", {}, "CREATE TABLE bills (chat_id TEXT REFERENCES chats ON DELETE CASCADE)", "bills"),
    ],
)
def test_status_shows_what_would_stop_a_worker(shop, policy, environment, statement, words):
    printed(shop, "sweep")
    assert words not in printed(shop, "status")
    shop.deployment.policy(POLICY + policy)
    shop.deployment.environment |= environment
    if statement:
        sql(shop.url, statement)
    assert words in printed(shop, "status")
