"""`status`, and what reaches the terminal."""

import re

from tests.support.data import sql
from tests.support.operator import ago, before_audit_row, uncoloured
from tests.support.stores import Context

NASTY = "[red]x[/bold]:bomb:\x1b]0;title\x07\x1b[2J\x9b\u202e\n{0}"
AS_TEXT = r"[red]x[/bold]:bomb:\x1b]0;title\x07\x1b[2J\x9b\u202e\n{0}"


def test_a_thousand_tenants_fit_one_small_screen_with_those_that_need_attention_first(pg):
    braked = "zz-braked-" + "with-a-long-name-" * 5
    tenants = [f"t{number:03}" for number in range(997)] + [braked, "zz-paused", "zz-failing"]
    pg.store.add_many(Context("c", ago(10), tenant=tenant, messages=1) for tenant in tenants)
    pg.add({"stuck": 200}, tenant="zz-failing")
    before_audit_row(pg.url, "IF NEW.context = 'stuck' THEN RAISE 'no'; END IF;")
    pg.policy("90d", user_state="180d", finished_tasks="300d")
    pg.run("sweep", status=1)
    pg.run("pause", "--tenant", "zz-paused")
    pg.policy("90d", f'[tenants.{braked}]\nkeep_contexts = "5d"', user_state="180d", finished_tasks="300d")

    lines = uncoloured(pg.on_terminal("status"))

    assert sum(-(-len(line) // 80) or 1 for line in lines) < 24
    first = next(number for number, line in enumerate(lines) if line.startswith("zz-braked"))
    rows = lines[first : first + 4]
    assert [row.split()[0][:9] for row in rows] == ["zz-braked", "zz-failin", "zz-paused", "t000"]
    assert all(
        word in row for word, row in zip(("braked ", "1 retrying", "paused ", "90d/"), rows, strict=True)
    )
    assert "988 more tenants, of which 0 need attention: --all shows them." in lines
    assert len(pg.run("status", "--all").out.splitlines()) > 1000


def test_a_tenant_swept_empty_needs_no_attention_and_one_never_seen_does(lite):
    lite.add({"c1": 40})
    lite.policy("30d", "[tenants.acme]\n[tenants.acmee]")
    lite.run("sweep")

    attention = {entry["tenant"]: entry["attention"] for entry in lite.json("status")["tenants"]}

    assert attention == {
        "acmee": ["never seen: the store has had no data of this tenant; check the name"],
        "acme": [],
    }
    assert re.search(r"^acme .* 0 +0 *$", lite.run("status").out, re.MULTILINE)


def test_a_run_is_late_only_where_a_worker_should_have_taken_it(lite):
    lite.add({"c1": 1})
    lite.policy("30d")
    lite.run("sweep")
    sql(lite.url, "UPDATE ebbtide_schedules SET due_at = '2020-01-01 00:00:00.000000'")
    assert lite.status()["attention"] == []

    lite.publish()
    assert "sweep late: no worker has taken it" in lite.status()["attention"]


def test_status_shows_the_published_policy_even_when_the_file_is_broken(lite):
    lite.add({"c1": 40}, state="working")
    lite.policy("30d", "[pacing]\ncontexts_per_second = 50")
    lite.publish()
    lite.deployment.policy("[defaults")

    out = lite.run("status", "--tenant", "acme").out

    for expected in (
        "keep_contexts = 30d",
        "Pacing: contexts_per_second 50.",
        "1 unfinished: past the window",
        "c1 (native): unfinished",
    ):
        assert expected in out


def test_ids_and_reasons_stay_text_in_every_command(lite):
    lite.add({NASTY: 40, "another": 40}, tenant=NASTY, owner=NASTY)
    lite.add({"running": 40}, tenant=NASTY, state="working")
    lite.policy("90d")
    lite.run("sweep")
    lite.policy("30d")
    tenant = "--tenant", NASTY

    for status, *command in [
        (0, "hold", "add", *tenant, "--context", NASTY, "--reason", NASTY),
        (0, "hold", "list"),
        (0, "pause", *tenant, "--reason", NASTY),
        (0, "status"),
        (0, "status", *tenant),
        (0, "plan"),
        (0, "explain", NASTY, *tenant),
        (0, "approve", "--yes"),
        (1, "erase", *tenant, "--owner", NASTY),
        (0, "resume"),
        (0, "hold", "release", 1),
        (0, "erase", *tenant, "--owner", NASTY, "--yes", "--reason", NASTY),
        (0, "explain", NASTY, *tenant),
        (0, "audit"),
        (0, "audit", "--csv"),
    ]:
        done = lite.run(*command, status=status)
        assert AS_TEXT in done.out + done.err, command
        assert all(line.isprintable() for line in re.split("\r?\n", done.out + done.err)), command


def test_on_a_narrow_terminal_the_audit_keeps_its_words_whole_and_sends_only_colours(lite):
    context = "7c9e6679-7425-40de-944b-e07fc1f90ae7"
    lite.add({context: 1})
    lite.erase("--owner", "u1", "--reason", NASTY)

    lines = uncoloured(lite.on_terminal("audit"))

    assert all(len(line) <= 80 and line.isprintable() for line in lines)
    assert all(any(text in line for line in lines) for text in (context, AS_TEXT))
