"""`failures list` and `failures retry`."""

import pytest

from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store import Store
from tests.cli.support import EVERYTHING, EXPIRED, POLICY, left
from tests.support.data import sql
from tests.support.operator import publish

MEND = "DROP TRIGGER refuse"


@pytest.fixture
def broken(cli):
    """The two oldest contexts have each failed once, of two attempts."""
    cli.policy(POLICY + "[retry]\nattempts = 2")
    sql(
        cli.url,
        "CREATE TRIGGER refuse BEFORE DELETE ON ebbtide_contexts WHEN OLD.id = '40' "
        "BEGIN SELECT RAISE(ABORT, 'no'); END",
    )
    finished = cli.command("sweep")
    assert (finished.status, "2 could not be deleted" in finished.out) == (1, True)
    return cli


def listed(cli, *options):
    rows = cli.command("failures", "list", "--json", *options).json
    return [(row["tenant"], row["context"], row["state"], row["attempts"]) for row in rows]


def test_with_no_failures_both_commands_succeed(cli):
    assert cli.command("failures", "list").out == "Nothing has failed.\n"
    assert cli.command("failures", "retry", "--json").json["failed"] == []
    assert left(cli) == EVERYTHING


def test_the_last_attempt_quarantines_and_a_retry_gives_fresh_attempts(broken):
    assert listed(broken) == [("acme", "40", "retrying", 1), ("globex", "40", "retrying", 1)]
    broken.command("sweep", "--tenant", "acme")
    assert listed(broken, "--tenant", "acme") == [("acme", "40", "quarantined", 2)]
    assert "quarantined" in broken.command("failures", "list").out
    assert broken.command("failures", "retry", "--tenant", "acme").status == 1
    assert listed(broken, "--tenant", "acme") == [("acme", "40", "retrying", 1)]


def test_a_retry_takes_only_what_was_asked_for(broken):
    sql(broken.url, MEND)
    assert broken.command("failures", "retry", "--context", "").status == 2
    assert broken.command("failures", "retry", "--context", "10", "--json").json["swept"]["contexts"] == 0
    assert broken.command("failures", "retry", "--tenant", "globex", "--context", "40").status == 0
    assert left(broken) == EVERYTHING - EXPIRED | {"acme/40"}
    assert listed(broken) == [("acme", "40", "retrying", 1)]


def test_with_no_file_a_retry_goes_by_the_published_policy_only_while_that_is_valid(broken):
    sql(broken.url, MEND)
    broken.policy_path.unlink()
    file = parse(POLICY, "ebbtide.toml")
    publish(broken.url, file, error="a typo")
    refused = broken.command("failures", "retry")
    assert (refused.status, "a typo" in refused.err) == (2, True)
    assert left(broken) == EVERYTHING - {"acme/10"}
    publish(broken.url, file)
    assert broken.command("failures", "retry").status == 0
    assert left(broken) == EVERYTHING - EXPIRED


def test_a_retry_checks_everything_again(broken):
    sql(broken.url, MEND)
    with Store.open(broken.url) as store:
        store.tenant("acme").conversations.append("40", "back again")
    broken.command("hold", "add", "--tenant", "globex", "--reason", "a dispute")
    assert broken.command("failures", "retry").status == 0
    assert (left(broken), listed(broken)) == (EVERYTHING - {"acme/10"}, [])


def test_a_sweep_by_hand_tries_the_quarantined_too(broken):
    broken.command("sweep")
    assert {state for _, _, state, _ in listed(broken)} == {"quarantined"}
    sql(broken.url, MEND)
    assert broken.command("sweep").status == 0
    assert (left(broken), listed(broken)) == (EVERYTHING - EXPIRED, [])
