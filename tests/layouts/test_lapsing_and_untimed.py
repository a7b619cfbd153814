"""Keep rules that lapse (`at_most`), and `user_state` with no `time`."""

import json
from datetime import timedelta

import pytest

from ebbtide_schedules.policy.policy_file import PolicyInvalid, parse
from tests.layouts.support import KEEP, OLD, kept, only
from tests.support.data import DAY, NOW
from tests.support.stores import Context

REPLYING = {"name": "replying", "column": "replying", "is": True, "at_most": "45d"}


@only("custom")
def test_a_rule_with_at_most_lapses_that_long_after_the_last_write(site, tables):
    tables.run("ALTER TABLE chats ADD replying boolean DEFAULT true", "ALTER TABLE chats ADD state text")
    limit, ancient = NOW - 45 * DAY, NOW - 400 * DAY
    ages = {"at the limit": limit, "past it": limit - timedelta(seconds=1), "paused": NOW - 80 * DAY}
    ages |= {"pinned": ancient, "paused for good": ancient}
    tables.add_many(Context(id, at) for id, at in ages.items())
    tables.run("UPDATE chats SET state = substr(id, 1, 6)")
    paused = {"name": "paused", "column": "state", "is": "paused", "at_most": "90d"}
    section = tables.section(keep=[REPLYING, paused, {"column": "state", "is": "pinned"}])

    result = site.sweep(section=section)

    assert (tables.contexts(), kept(result)) == ({"at the limit", "paused", "pinned"}, {"kept": 3})
    # By the real clock, only the pin still applies.
    plan = site.command("plan", section=section).out
    assert ("state" in plan, "replying" in plan, "paused" in plan) == (True, False, False)
    assert "keep rule" not in site.command("explain", "paused", "--tenant", "acme", section=section).out


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ('{ column = "a", is = true, at_most = "6m" }', "minutes or months"),
        ('{ column = "a", is = true, at_most = 7 }', "has no unit"),
        ('{ column = "a", is = 1, at_most = "7d" }, { column = "a", is = 2 }', "give each a `name`"),
    ],
)
def test_an_unclear_at_most_is_refused(rules, words):
    with pytest.raises(PolicyInvalid, match=words):
        parse(f"[layouts.mastra]\nkeep = [{rules}]", "ebbtide.toml")


@only("custom")
def test_user_state_with_no_time_is_never_swept_but_is_held_exported_and_erased(site, tables):
    tables.add("idle", OLD)
    tables.run(
        "CREATE TABLE notes (org text, person text, body text)",
        "INSERT INTO notes VALUES ('acme', 'u1', 'mine'), ('acme', 'u2', 'held')",
        "INSERT INTO notes VALUES ('other', 'u1', 'namesake')",
    )
    policy = {
        "section": tables.section(user_state=[{"table": "notes", "owner": "person", "tenant": "org"}]),
        "keep": KEEP + 'keep_user_state = "1d"\n',
    }

    def notes():
        return {body for (body,) in tables.query("SELECT body FROM notes")}

    def command(verb, owner, *more):
        return site.command(*verb.split(), "--tenant", "acme", "--owner", owner, *more, **policy)

    site.sweep(**policy)
    assert (tables.contexts(), notes()) == (set(), {"mine", "held", "namesake"})
    assert [site.command(each, **policy).status for each in ("plan", "status", "sql")] == [0, 0, 0]

    rows = [json.loads(line) for line in command("export", "u1").out.splitlines()]
    assert ("mine" in str(rows), "namesake" in str(rows)) == (True, False)
    assert command("hold add", "u2", "--reason", "case 7").status == 0
    assert command("erase", "u2", "--yes").status != 0
    assert command("erase", "u1", "--yes").status == 0
    assert notes() == {"held", "namesake"}
