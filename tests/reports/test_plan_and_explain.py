"""`plan` and `explain`."""

import pytest
import sqlalchemy as sa

from tests.support.data import DAY, NOW, engine
from tests.support.operator import ago
from tests.support.stores.base import SECRET

AT = "--now", NOW.isoformat()


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_plan_shows_what_goes_what_stays_and_the_cutoff(lite):
    lite.add({"a": 2, "b": 15, "c": 50, "held": 50, "d": 400})
    lite.add({"running": 50}, state="working")
    lite.hold("--context", "held")
    lite.policy("20d")

    lines = words(lite.run("plan").out)

    assert "contexts 20d 6 2 3 4 2 recent, 1 unfinished, 1 held" in lines
    assert "finished tasks forever 5 0 0 0 5 forever" in lines
    cutoff = next(number for number, line in enumerate(lines) if "- cutoff 20d -" in line)
    assert lines[cutoff - 1 : cutoff + 3 : 3] == ["7d to 20d 1 " + "#" * 10, "30d to 90d 3 " + "#" * 30]
    assert lines[-1] == "A sweep now would delete 2 contexts, 2 tasks, 4 messages, 2 digests, 2 state keys."


def test_plan_agrees_with_the_janitor_and_with_user_state(pg):
    pg.add({"a": 2, "b": 0})
    for owner, days in {"u1": 40, "u2": 25}.items():
        pg.store.add_user_state(owner, ago(days))
    pg.policy(user_state="30d", finished_tasks="1h")

    plan = pg.json("plan")["tenants"]["acme"]

    assert plan["keep_finished_tasks"]["now"] == pg.json("janitor")["swept"]["tasks"] == 1
    assert plan["keep_user_state"]["now"] == pg.json("sweep")["swept"]["state_keys"] == 1
    assert plan["keep_user_state"]["within_7_days"] == 2


def test_plan_compares_another_file_with_the_published_policy_and_remembers_nothing(lite):
    lite.add({"a": 2, "b": 10, "c": 85, "d": 100})
    lite.policy("90d")
    lite.run("janitor")
    lite.publish()
    lite.policy("50d")
    other = lite.other_file("5d")

    lines = words(lite.run("plan", "--policy", other).out)

    assert "contexts, against 90d in force: +2 now, +2 within 7 days, +2 within 30 days" in lines
    assert "keep_contexts stays 90d, not 5d, until `ebbtide approve --tenant acme`" in lines
    assert lines[-1].startswith("A sweep now, once approved, would delete 3 contexts")
    assert lite.status()["braked"] == []
    assert "cannot read" in lite.run("plan", "--policy", "absent.toml", status=2).err


def test_among_many_tenants_plan_shows_first_the_one_that_a_file_changes(lite):
    for number in range(12):
        lite.add({f"{number}a": 40, f"{number}b": 40}, tenant=f"t{number}")
    lite.add({"c": 10}, tenant="small")
    lite.policy("30d")

    out = lite.run("plan", "--policy", lite.other_file("30d", '[tenants.small]\nkeep_contexts = "5d"')).out

    assert out.startswith("small\n")
    assert "t9 30d 2 2 2 2" in words(out)


@pytest.mark.parametrize("kind", ["a2a-sdk"])
def test_a_context_with_no_usable_time_is_kept_and_all_say_so(site):
    site.add({"c1": 40})
    site.store.run("""UPDATE tasks SET last_updated = NULL, status = '{"state": "completed"}'""")
    site.policy("30d")

    assert site.json("plan")["tenants"]["default"]["keep_contexts"]["kept"]["undated"] == 1
    assert "no usable time" in site.run("explain", "c1", "--tenant", "default").out
    assert site.json("sweep")["blocked"]["undated"] == site.status()["blocked"]["undated"] == 1
    assert site.left() == {"c1"}


def test_explain_gives_the_expiry_and_the_line_of_the_policy(lite):
    lite.store.add("c1", NOW - 2 * DAY)
    lite.store.add("c1", NOW - 40 * DAY, tenant="globex")
    lite.deployment.policy('[defaults]\nkeep_contexts = "30d"\n\n[tenants.acme]\nkeep_contexts = "7d"\n')

    acme, globex = (lite.run("explain", "c1", "--tenant", tenant, *AT).out for tenant in ("acme", "globex"))

    assert "is recent, and expires at 2025-06-06 12:00:00Z" in acme
    assert "window 7d: ebbtide.toml:5 (tenants.acme.keep_contexts)" in acme
    assert "expired at 2025-05-22 12:00:00Z" in globex
    assert "window 30d: ebbtide.toml:2 (defaults.keep_contexts)" in globex


@pytest.mark.parametrize(
    ("kind", "state"),
    [("native", "working"), ("a2a-rs", "working"), *((k, "TASK_STATE_WORKING") for k in ("a2a-sdk", "milo"))],
)
def test_explain_names_the_blocking_task_and_promises_no_expiry(pg, state):
    context = pg.store.add("c1", ago(10), state="working")
    pg.policy("30d")

    out = pg.run("explain", "c1", "--tenant", pg.tenant).out

    assert f"task {context.task} is {state}, which blocks a sweep" in out
    assert "expires at" not in out
    assert SECRET not in out


def test_explain_names_the_hold_and_later_the_run_that_deleted(pg):
    pg.add({"c1": 40})
    pg.policy("30d")
    explain = "explain", "c1", "--tenant", "acme"
    pg.hold("--owner", "u1")
    assert "hold 1: case 7" in pg.run(*explain).out
    pg.run("hold", "release", 1)

    run = pg.json("sweep")["run"]

    assert f"by sweep run {run} of " in pg.run(*explain).out
    assert pg.json(*explain)["status"] == "deleted"
    misspelt = pg.run("explain", "c1", "--tenant", "acmee", "--json")
    assert (misspelt.json["status"], "did you mean 'acme'?" in misspelt.err) == ("unknown", True)


@pytest.mark.parametrize("kind", ["adk"])
def test_the_commands_that_look_create_nothing(site):
    site.add({"c1": 40})
    site.policy("30d")
    before = sa.inspect(engine(site.url)).get_table_names(), site.store.dump()

    assert site.json("plan")["swept"]["contexts"] == 1
    assert site.json("plan", "--policy", site.other_file("50d"))["swept"]["contexts"] == 0
    assert site.json("explain", "c1", "--tenant", "acme")["status"] == "expired"
    assert site.json("erase", "--tenant", "acme", "--owner", "u1", "--dry-run")["swept"]["contexts"] == 1
    assert site.status()["overdue"] == 1
    assert site.json("audit") == site.json("hold", "list") == []

    assert (sa.inspect(engine(site.url)).get_table_names(), site.store.dump()) == before
