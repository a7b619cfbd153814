"""Windows that tenants choose in the application's table."""

import json

import pytest
import sqlalchemy as sa

from ebbtide_schedules.brake import review as _review
from ebbtide_schedules.policy.policy_file import PolicyInvalid, parse
from tests.schedules.support import braked, keep, layout
from tests.support.operator import ago

ON_SQLITE = pytest.mark.parametrize("url", ["sqlite"], indirect=True)
ON_POSTGRES = pytest.mark.parametrize("url", ["pg"], indirect=True)
AGES = 5, 20, 50, 200, 500


def policy(more="", *, default="100d", column="days", unit="d", table="orgs", sections=""):
    source = f'table = "{table}"\ntenant = "id"\nkeep_contexts = "{column}"\nunit = "{unit}"\n{more}'
    return f"{keep(default, sections)}[windows_from]\n{source}\n{layout()}"


def oldest(app):
    """The age of each tenant's oldest chat, as it was when it was added."""
    ages = {}
    for tenant, id in app.sql("SELECT org, id FROM chats"):
        ages[tenant] = max(ages.get(tenant, 0), int(id.removeprefix(tenant)))
    return ages


@pytest.fixture
def running(app):
    """One tenant, which has chosen 300 days."""
    app.add("acme", AGES)
    app.choose(acme=300)
    assert app.sweep(policy()).ok
    return app


def test_a_window_is_the_sections_or_else_the_tables_within_bounds_or_else_the_default(app):
    chosen = {
        "own": 1,
        "number": 30,
        "text": "2 weeks",
        "null": None,
        "low": 1,
        "high": 9e99,
        "ever": "forever",
    }
    app.add_many([*chosen, "absent"], AGES)
    app.choose(**chosen)

    sections = '[tenants.own]\nkeep_contexts = "forever"'
    assert app.sweep(policy('at_least = "7d"\nat_most = "365d"', sections=sections)).ok

    kept = {"own": 500, "number": 20, "text": 5, "null": 50, "low": 5, "high": 200, "ever": 200, "absent": 50}
    assert oldest(app) == kept
    assert "7d applies at once (1d was raised to at_least)" in dict(app.audit("window"))["low"]


@ON_POSTGRES
@pytest.mark.parametrize(
    ("kind", "value", "days"),
    [
        ("interval", "30 days 12:00", 30.5),
        ("interval", "1 year 1 mon", 397),
        ("interval", "-1 day", None),
        ("interval", "0", None),
        ("interval", "100000000 years", 365_000),
        ("numeric(9, 3)", "30", 30),
        ("float", "NaN", None),
        ("boolean", "true", None),
        ("jsonb", "30", 30),
    ],
)
def test_a_column_of_any_type_is_a_window_or_keeps_everything(app, kind, value, days):
    app.sql(f"ALTER TABLE orgs ALTER days TYPE {kind} USING NULL")
    app.add("acme", [0])
    app.choose(acme=value)
    assert app.sweep(policy()).ok == bool(days)
    applied = app.sql("SELECT applied FROM ebbtide_windows WHERE name = 'keep_contexts'")
    assert applied == [(days and days * 86_400,)]


def test_a_shorter_window_applies_after_the_delay_with_no_approval_and_is_audited(running, clock):
    running.choose(acme=10)
    running.sweep(job="janitor")
    clock.advance(days=3, seconds=-1)
    assert (running.sweep().ok, oldest(running)) == (True, {"acme": 200})
    clock.advance(seconds=1)
    assert (running.sweep().ok, oldest(running)) == (True, {"acme": 5})

    assert [reason for _, reason in running.audit("window")] == [
        "keep_contexts in [windows_from] changed from default to 300d: 300d applies at once",
        "keep_contexts in [windows_from] changed from 300d to 10d: 10d applies at 2025-06-04T12:00:00Z",
        "keep_contexts from [windows_from] is now 10d, after its delay",
    ]


@ON_SQLITE
@pytest.mark.parametrize(("then", "kept"), [(300, 200), (900, 200), (15, 200), (None, 200)])
def test_it_can_be_taken_back_to_the_last_and_any_other_cut_waits_afresh(running, clock, then, kept):
    running.choose(acme=10)
    running.sweep()
    clock.advance(days=5)
    running.choose(acme=then)
    assert (running.sweep().ok, oldest(running)) == (True, {"acme": kept})


@ON_SQLITE
def test_a_longer_window_applies_at_once(running):
    running.add("acme", [400])
    running.choose(acme=450)
    assert (running.sweep().ok, oldest(running)) == (True, {"acme": 400})


@ON_SQLITE
def test_a_shorter_delay_does_not_bring_a_date_forward(running, clock):
    running.choose(acme=10)
    running.sweep()
    clock.advance(days=1)
    running.sweep(policy('delay = "1s"'))
    assert oldest(running) == {"acme": 200}


@ON_SQLITE
@pytest.mark.parametrize("junk", [0, -5, "", "soon-a-secret", "1 month", "two rows"])
def test_junk_keeps_all_of_that_tenants_data_and_is_reported(app, junk):
    app.add_many(["acme", "other"], AGES)
    app.choose(acme=10 if junk == "two rows" else junk)
    if junk == "two rows":
        app.sql("INSERT INTO orgs (id) VALUES ('acme')")

    result = app.sweep(policy('at_least = "7d"\nat_most = "30d"'))

    assert (result.ok, list(result.suspended), oldest(app)) == (False, ["acme"], {"acme": 500, "other": 50})
    assert "secret" not in json.dumps([result.as_json(), app.audit("window")])


@pytest.mark.parametrize("fault", ["ALTER TABLE orgs RENAME TO gone", "ALTER TABLE orgs RENAME days TO gone"])
def test_a_table_that_cannot_be_read_stops_only_the_tenants_that_depend_on_it(running, fault):
    running.add_many(["acme", "new", "own"], [900])
    running.sql(fault)

    result = running.sweep(policy(sections='[tenants.own]\nkeep_contexts = "30d"'))

    assert (set(result.suspended), oldest(running)) == ({"acme", "new"}, {"acme": 900, "new": 900})
    assert "[windows_from] cannot read 'orgs'" in result.suspended["acme"]
    running.sql(f"ALTER TABLE {'orgs RENAME gone TO days' if 'days' in fault else 'gone RENAME TO orgs'}")
    assert (running.sweep().ok, oldest(running)) == (True, {"acme": 200})


@ON_POSTGRES
def test_rows_that_row_level_security_hides_do_not_pass_for_no_choice(app, postgres):
    app.add("acme", AGES)
    app.choose(acme=900)
    role = f"sweeper_{app.url.rpartition('/')[2]}"
    app.sql(f"CREATE ROLE {role}; GRANT ALL ON SCHEMA public TO {role}")
    app.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}; ALTER TABLE orgs ENABLE ROW LEVEL SECURITY")
    owner, app.url = app.url, f"{app.url}?options=-crole%3D{role}"
    assert "row-level security" in app.sweep(policy()).suspended["acme"]
    app.url = owner
    assert oldest(app) == {"acme": 500}


@ON_SQLITE
@pytest.mark.parametrize(("cut", "tenants", "waits"), [(4, 4, False), (5, 25, False), (5, 24, True)])
def test_cuts_for_many_tenants_at_once_wait_for_approval(app, clock, monkeypatch, cut, tenants, waits):
    # No group has enough cuts by itself.
    monkeypatch.setattr(_review, "_AT_ONCE", 3)
    names = [f"t{letter}" for letter in "abcdefghijklmnopqrstuvwxy"[:tenants]]
    app.add_many(names, [50])
    app.sweep(policy())
    # One at a time, as a migration in batches would, and seen by a run for another tenant alone.
    for name in names[:cut]:
        app.choose(**{name: 10})
        app.sweep(tenant=name)
    clock.advance(days=4)

    assert braked(app.sweep()) == [(name, "10d", None) for name in names[:cut] if waits]
    assert len(app.left()) == (tenants if waits else tenants - cut)
    assert len(app.approve().windows.cuts) == (cut if waits else 0)
    assert (app.sweep().ok, set(oldest(app))) == (True, set(names[cut:]))


@ON_SQLITE
def test_approving_many_cuts_does_not_shorten_their_delay(app, clock):
    app.add_many("abcde", [50])
    app.sweep(policy())
    app.choose(**dict.fromkeys("abcde", 10))
    assert len(app.sweep().braked) == len(app.approve().windows.cuts) == 5
    assert (app.sweep().ok, len(app.left())) == (True, 5)
    clock.advance(days=3)
    assert (app.sweep().ok, app.left()) == (True, set())


@ON_SQLITE
@pytest.mark.parametrize(
    "edit",
    [policy(unit="h"), policy(column="seats"), policy('at_most = "10d"'), keep("10d") + layout()],
    ids=["unit", "column", "bound", "removed"],
)
@pytest.mark.parametrize("tenant_too", [False, True])
def test_the_operators_own_edits_pass_the_brake(running, clock, edit, tenant_too):
    if tenant_too:
        running.choose(acme=299)
    running.sql("UPDATE orgs SET seats = 10")
    running.sweep(edit)
    clock.advance(days=4)
    assert (len(running.sweep().braked), oldest(running)) == (1, {"acme": 200})
    running.approve()
    assert (running.sweep().ok, oldest(running)) == (True, {"acme": 5})


@ON_SQLITE
@pytest.mark.parametrize("how", ["section removed", "braked default"])
def test_the_table_is_no_way_to_a_window_that_the_operator_has_not_had_approved(app, clock, how):
    app.add_many(["acme", "other"], AGES)
    app.choose(acme=10 if how == "section removed" else 900)
    app.sweep(policy(sections='[tenants.acme]\nkeep_contexts = "forever"' * (how == "section removed")))
    if how == "braked default":
        app.choose(acme=None)
    app.sweep(policy(default="3d"))
    clock.advance(days=4)
    assert ([cut.tenant for cut in app.sweep().braked], oldest(app)["acme"]) == (["acme", "other"], 500)


@ON_SQLITE
def test_an_unlabelled_context_has_the_longest_window_that_anyone_chose(app):
    app.add("", AGES)
    app.choose(bank=300)
    app.sweep(policy())
    assert oldest(app) == {"": 200}


@ON_SQLITE
def test_a_worker_notices_a_choice_at_its_next_tick_in_as_many_statements_for_any_number_of_tenants(
    app, replica, clock
):
    worker = replica(policy().replace("every 1s", "every 1m"))
    seen, counts = [], []
    sa.event.listen(worker.database.engine, "before_cursor_execute", lambda *call: seen.append(call[2]))
    for tenants in (["a", "b"], [f"t{n}-" for n in range(300)]):
        app.add_many(tenants, [1])
        app.choose(**dict.fromkeys(tenants, 50))
        # Ticks that enrol them, at which their runs are due, and at which nothing is.
        for seconds in (5, 300, 300, 5):
            clock.advance(seconds=seconds)
            seen.clear()
            worker.turn()
            counts.append(len(seen))
        assert sum("FROM orgs" in statement for statement in seen) == 1
    assert counts[2:4] == counts[6:8]

    app.choose(a=10)
    clock.advance(seconds=5)
    worker.tick()
    assert "10d applies at" in app.audit("window")[-1][1]


def test_status_plan_and_explain_show_the_source_and_the_date(lite):
    lite.add({"c1": 50})
    lite.store.run("CREATE TABLE orgs (id text, days integer)", "INSERT INTO orgs VALUES ('acme', 300)")
    source = (
        '[windows_from]\ntable = "orgs"\ntenant = "id"\nkeep_contexts = "days"\nunit = "d"\nat_least = "7d"'
    )
    lite.policy("100d", source)
    lite.run("sweep")
    lite.store.run("UPDATE orgs SET days = 1")
    lite.run("sweep")

    origin = lite.status()["windows_from"]["keep_contexts"]
    plan, explained = lite.json("plan")["tenants"]["acme"], lite.json("explain", "c1", "--tenant", "acme")
    date = origin["applies_at"]
    assert origin == plan["windows_from"]["keep_contexts"] == explained["windows_from"]
    assert (origin["source"], origin["pending"], date[:10]) == ("windows_from", "7d", f"{ago(-3):%Y-%m-%d}")
    assert (plan["keep_contexts"]["now"], plan["keep_contexts"]["within_7_days"]) == (0, 1)
    assert (explained["window"], explained["found"][0]["expires"]) == ("300d", date)
    assert explained["policy_line"].endswith("(windows_from.keep_contexts)")
    for command in (
        ["status"],
        ["status", "--tenant", "acme"],
        ["plan"],
        ["explain", "c1", "--tenant", "acme"],
    ):
        said = " ".join(lite.run(*command).out.split())
        assert f"from orgs.days; 7d applies at {date[:10]}" in said.replace(
            " (1d was raised to at_least)", ""
        )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (policy('at_least = "9d"\nat_most = "8d"'), "at_least .9d. is over at_most"),
        (policy(unit="months"), "months and years vary"),
        (policy(column="id"), "is the column of the tenant"),
        (policy('dealy = "1d"'), "did you mean 'delay'"),
        ('[windows_from]\ntable = "t"\ntenant = "id"', "name the column of a window"),
        (layout(more='lookup = { table = "t", key = "k", onwer = "o" }'), "did you mean 'owner'"),
        ("a" + ".a" * 40_000 + " = 1", "line 1 has a key of over 32 dotted parts"),
        ("\nx = { " + '"a" . ' * 40_000 + "a = 1 }", "line 2 has a key of over 32 dotted parts"),
    ],
    ids=range(8),
)
def test_a_policy_that_cannot_work_is_refused(text, problem):
    with pytest.raises(PolicyInvalid, match=problem):
        parse(text, "ebbtide.toml")


@ON_SQLITE
def test_an_approval_of_many_cuts_is_none_of_deeper_ones(app, clock):
    app.add_many("abcde", [20])
    app.sweep(policy())
    app.choose(**dict.fromkeys("abcde", 50))
    assert len(app.sweep().braked) == len(app.approve().windows.cuts) == 5
    app.choose(**dict.fromkeys("abcde", 1))
    app.sweep()
    clock.advance(days=4)
    assert (len(app.sweep().braked), len(app.left())) == (5, 5)


@ON_SQLITE
@pytest.mark.parametrize(("chooser", "left"), [("acme", {"acme200"}), ("17", {"acme200", "acme500"})])
def test_a_table_that_names_no_tenant_with_data_keeps_everything(app, chooser, left):
    app.add("acme", [200, 500])
    app.choose(**{chooser: 300})
    result = app.sweep(policy())
    assert app.left() == left
    assert ("column with names such as 'acme'" in str(result.suspended)) == (chooser == "17")


def test_adding_the_table_is_braked_like_any_edit(app, clock):
    app.add_many(["acme", "bank"], [1, 20, 50, 200])
    assert app.sweep(keep("365d") + layout()).ok
    app.choose(acme=365, bank=365)
    everything = app.left()

    assert braked(app.sweep(policy(default="365d", unit="h"))) == [
        (t, "15d5h", 0.75) for t in ("acme", "bank")
    ]
    clock.advance(days=4)
    assert (app.sweep().ok, app.left()) == (False, everything)

    app.approve()
    assert (app.sweep().ok, app.left()) == (True, {"acme1", "bank1"})


@pytest.mark.parametrize("kind", ["custom"])
def test_the_last_line_of_plan_counts_what_goes_after_the_delay(site):
    site.add({"new": 1, "due within the delay": 13, "old": 200, "held": 200, "expired": 400})
    site.hold("--context", "held")
    site.store.run("CREATE TABLE orgs (id text, days integer)", "INSERT INTO orgs VALUES ('acme', 365)")
    site.policy("365d")
    site.run("sweep")
    assert "delay" not in site.run("plan").out and "after_delay" not in site.json("plan")

    site.policy("365d", '[windows_from]\ntable = "orgs"\ntenant = "id"\nkeep_contexts = "days"\nunit = "h"')
    *_, now, last = site.run("plan").out.splitlines()
    assert now == "A sweep now would delete nothing."
    assert last.startswith(f"After the delay, by {ago(-3):%Y-%m-%d}")
    assert last.endswith("and once approved, shorter windows would also delete 2 contexts, 4 messages.")

    site.run("approve", "--yes")
    delayed = site.json("plan")["after_delay"]
    assert (delayed["swept"]["contexts"], delayed["needs_approval"]) == (2, False)


def test_a_row_protects_every_spelling_of_its_tenant_and_shortens_only_its_own(app):
    app.add_many(["acme", "Acme ", "bank", "Bank", "Cafe"], AGES)
    app.choose(acme=300, bank=10, cafe="6m")
    result = app.sweep(policy())
    assert oldest(app) == {"acme": 200, "Acme ": 200, "bank": 5, "Bank": 50, "Cafe": 500}
    assert list(result.suspended) == ["Cafe"]


@ON_POSTGRES
@pytest.mark.parametrize(
    ("kind", "tenant"), [("integer", "17"), ("uuid", "5d2c9a51-7a0e-4b8f-9c36-1f4e8b7d0a23")]
)
def test_a_worker_finds_a_tenants_row_by_a_key_that_is_not_text(app, replica, kind, tenant):
    app.sql(f"ALTER TABLE orgs ALTER id TYPE {kind} USING NULL")
    app.add_many([tenant, "no key"], AGES)
    app.choose(**{tenant: 300})
    replica(policy()).turn()
    assert oldest(app) == {tenant: 200, "no key": 50}
