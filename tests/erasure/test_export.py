import base64
import json

import pytest

from tests.erasure.support import everything, without_foreign_keys
from tests.support.operator import ago
from tests.support.stores import everywhere
from tests.support.stores.base import SECRET


def export(site, *scope, status=0):
    done = site.run("export", "--tenant", site.tenant, *scope, "--json", status=status)
    return [json.loads(line) for line in done.out.splitlines()], json.loads(done.err.splitlines()[-1])


@pytest.mark.parametrize(("url", "kind"), everywhere("has_owner"), indirect=["url"])
def test_it_writes_exactly_the_rows_that_an_erasure_takes_and_changes_nothing(site):
    site.add({"live": 1, "swept": 40})
    site.add({"another's": 1, "another's, swept": 40}, owner="u2")
    site.policy("30d", 'keep_deleted = "7d"')
    site.run("sweep")
    before = everything(site.url)

    lines, summary = export(site, "--owner", "u1")

    assert everything(site.url) == before
    site.erase("--owner", "u1")
    erased = {table: len(before[table]) - len(everything(site.url)[table]) for table in site.store.links}
    assert summary["rows"] == {table: 2 * count for table, count in erased.items()}
    assert {(line["context"], line["in_trash"]) for line in lines} == {("live", False), ("swept", True)}
    assert SECRET in str(lines) or base64.b64encode(SECRET.encode()).decode() in str(lines)


@pytest.mark.parametrize("kind", ["langgraph"])
def test_it_says_what_it_left_out_and_what_it_could_not_search(lite):
    lite.add({"own": 1})
    lite.add({"lost": 1}, owner="u2")
    for n, owner in enumerate(["u1", "u2"]):
        lite.store.insert(lite.store.checkpoint("shared", ago(1), sequence=n, user_id=owner))
    without_foreign_keys(lite.store, "DELETE FROM checkpoints WHERE thread_id = 'lost'")
    lite.policy(more="[layouts.adk]")

    lines, summary = export(lite, "--owner", "u1", status=1)

    assert {line["context"] for line in lines} == {"own"}
    assert [(each["name"], each["reason"]) for each in summary["left_out"]] == [
        ("shared", "shared"),
        ("lost", "no parent"),
    ]
    assert list(summary["not_searched"]) == ["adk"]
    assert len(export(lite, "--context", "shared", status=1)[0]) == 2
    assert "never means everyone" in lite.run("export", "--tenant", "default", status=2).err


@pytest.mark.parametrize("kind", ["custom"])
def test_awkward_values_are_written_as_valid_json(site):
    site.add({"c1": 1})
    site.store.run(
        f"ALTER TABLE chats ADD raw {site.store.pick('bytea', 'BLOB')}",
        "ALTER TABLE chats ADD score float",
        site.store.pick(
            r"UPDATE chats SET raw = '\x00ff', score = 'Infinity', updated_at = 'infinity'",
            "UPDATE chats SET raw = x'00ff', score = 9e999, updated_at = CAST(x'e9' AS text)",
        ),
    )
    site.policy()

    row = export(site, "--context", "c1")[0][0]["row"]

    assert (row["raw"], row["score"][:3].lower()) == ({"base64": "AP8="}, "inf")
