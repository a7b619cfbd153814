import pytest

from ebbtide_store import Retention, RetentionPolicy, Store
from tests.support.data import DAY, sql
from tests.support.operator import EACH_LAYOUT, ago, before_audit_row
from tests.support.stores import STORES, everywhere


@pytest.mark.parametrize(("url", "kind"), EACH_LAYOUT, indirect=["url"])
def test_a_hold_stops_sweep_and_erasure_and_is_not_overdue_until_it_is_released(site):
    site.add({"held": 40, "free": 40})
    site.policy("30d")
    hold = site.hold("--context", "held")

    status = site.status()
    assert (status["overdue"], status["blocked"]["held"], status["holds"]) == (1, 1, 1)
    assert site.json("sweep")["skipped"]["held"] == 1
    assert site.erase("--context", "held", status=1)["kept"][0]["holds"] == [hold["id"]]
    assert (site.left(), hold["warnings"]) == ({"held"}, [])

    site.run("hold", "release", hold["id"])
    site.run("sweep")
    assert site.left() == set()


@pytest.mark.parametrize(
    ("scope", "contexts", "users"),
    [
        ([], {"a", "b", "c", "nobody's"}, {"u1", "u2"}),
        (["--owner", "u1"], {"a", "b"}, {"u1"}),
        (["--context", "a"], {"a"}, set()),
        (["--owner", "u1", "--context", "a"], {"a"}, set()),
        (["--owner", "u2", "--context", "a"], set(), set()),
    ],
)
def test_a_hold_keeps_its_scope_and_no_more_from_the_library(pg, scope, contexts, users):
    for id, owner in {"a": "u1", "b": "u1", "c": "u2", "nobody's": None}.items():
        pg.add({id: 40}, owner=owner)
    pg.add({"a": 40}, tenant="globex")
    for owner in ("u1", "u2"):
        pg.store.add_user_state(owner, ago(40))
    pg.hold(*scope)

    with Store.open(pg.url) as store:
        Retention(store).cleanup(DAY, ago(0))
        with_tasks = set(sql(pg.url, "SELECT tenant, context_id FROM ebbtide_tasks"))
        Retention(store).sweep(RetentionPolicy(30 * DAY, 30 * DAY), ago(0))

    assert (
        with_tasks
        == set(sql(pg.url, "SELECT tenant, id FROM ebbtide_contexts"))
        == {("acme", c) for c in contexts}
    )
    assert pg.store.user_states() == users


@pytest.mark.parametrize(("url", "kind"), everywhere("has_user_state"), indirect=["url"])
def test_an_owner_hold_stops_user_state_from_expiring_or_being_erased(site):
    for owner in ("u1", "u2"):
        site.store.add_user_state(owner, ago(40))
    site.policy(user_state="30d")
    site.hold("--owner", "u1")

    site.run("sweep")
    receipt = site.erase("--owner", "u1", status=1)

    assert site.store.user_states() == {"u1"}
    assert receipt["remaining"]["state_keys"] == 1


@pytest.mark.parametrize(("url", "kind"), everywhere("has_janitor"), indirect=["url"])
def test_a_hold_stops_the_janitor(site):
    site.add({"held": 2, "free": 2})
    site.policy(finished_tasks="1h")
    site.hold("--context", "held")

    result = site.json("janitor")

    table = "ebbtide_tasks" if site.store.kind == "native" else "a2a_tasks"
    assert sql(site.url, f"SELECT context_id FROM {table}") == [("held",)]
    assert (result["swept"]["tasks"], result["skipped"]["held"]) == (1, 1)


def test_on_sqlite_too_a_hold_keeps_what_a_run_has_already_listed(lite):
    lite.add({"c1": 40, "c2": 40})
    lite.policy("30d", "[pacing]\ncontexts_per_second = 7")  # One to a batch.
    with lite.runner() as (runner, policy):
        runner.observer = lambda _tenant, _action, progress: progress.deleted and lite.hold()
        assert runner.run("sweep", lambda: policy).kept["held"] == 1
    assert lite.left() == {"c2"}


def test_a_hold_ends_by_the_clock_and_not_by_the_now_that_a_caller_names(site, clock):
    site.add({"c1": 40})
    site.policy("30d")
    site.hold("--until", ago(-2).isoformat())

    with Store.open(site.url, clock=clock) as store:
        clock.now = ago(-1)
        assert Retention(store).sweep(RetentionPolicy(30 * DAY), ago(-3)).contexts == 0
        clock.now = ago(-3)
        assert Retention(store).sweep(RetentionPolicy(30 * DAY), ago(-3)).contexts == 1


def test_a_date_ends_a_hold_at_the_end_of_that_day_and_a_past_one_is_refused(lite):
    assert lite.hold("--until", "2999-01-05")["until"] == "2999-01-05T23:59:59.999999Z"
    refused = lite.run("hold", "add", "--tenant", "acme", "--reason", "r", "--until", "2020-01-01", status=2)
    assert "has passed" in refused.err
    assert len(lite.json("hold", "list")) == 1


def test_data_under_two_holds_stays_until_both_are_released(lite):
    lite.add({"c1": 40})
    lite.policy("30d")
    first, second = lite.hold(), lite.hold()

    lite.run("hold", "release", first["id"])
    lite.run("sweep")

    assert lite.left() == {"c1"}
    assert [hold["id"] for hold in lite.json("hold", "list", "--tenant", "acme")] == [second["id"]]
    assert lite.json("hold", "list", "--tenant", "globex") == []
    assert "there is no hold 1" in lite.run("hold", "release", first["id"], status=2).err


def test_the_id_that_hold_list_shows_is_one_that_hold_release_takes(lite):
    lite.hold()
    sql(lite.url, "UPDATE ebbtide_holds SET id = 1234")
    lite.run("hold", "release", lite.run("hold", "list").out.splitlines()[-1].split()[0])


def test_an_empty_or_repeated_option_is_refused(lite):
    for scope in (["--owner", ""], ["--context", " "], ["--owner", "u1", "--owner", "u2"]):
        assert scope[0] in lite.run("hold", "add", "--tenant", "acme", "--reason", "r", *scope, status=2).err
    lite.run("hold", "add", "--tenant", "acme", "--reason", "", status=2)
    assert lite.json("hold", "list") == []


@pytest.mark.parametrize("kind", ["openai-agents"])
def test_an_owner_hold_is_refused_where_no_layout_records_owners_even_while_it_is_stopped(lite):
    lite.policy("30d")
    lite.run("sweep")
    arguments = "hold", "add", "--tenant", "default", "--owner", "u1", "--reason", "r"

    assert "records no owner" in lite.run(*arguments, status=2).err
    lite.policy("30d", layout={"tenant_from": "prefix::"})
    assert "records no owner" in lite.run(*arguments, status=2).err
    assert lite.json("hold", "list") == []


def test_beside_a_layout_with_owners_an_owner_hold_keeps_the_whole_tenant_where_there_are_none(pg):
    milo = STORES["milo"](pg.url).create()
    milo.add("kept", ago(40))
    milo.add("another tenant's", ago(40), tenant="globex")
    pg.add({"theirs": 40})
    pg.add({"another's": 40}, owner="u2")
    pg.policy("30d", milo.section(), finished_tasks="1h")

    hold = pg.hold("--owner", "u1")
    assert pg.json("janitor")["tenants"]["acme"]["tasks"] == 1
    pg.run("sweep")

    assert hold["warnings"] == ["milo records no owner, so this hold keeps all the tenant's data there"]
    assert (pg.left(), milo.contexts()) == ({"theirs"}, {"kept"})


def test_a_hold_does_not_claim_to_cover_a_layout_that_records_no_tenant(lite):
    lite.add({"c1": 40})
    lite.policy("30d", STORES["openai-agents"](lite.url).create().section())

    assert lite.hold("--owner", "u1")["warnings"] == [
        "openai-agents records no tenant, so this does not reach its data: --tenant default does"
    ]


def test_a_hold_that_covers_nothing_is_placed_with_a_warning(lite):
    lite.add({"c1": 40})
    assert "did you mean 'acme'?" in lite.hold(tenant="acmee")["warnings"][0]
    done = lite.run("hold", "add", "--tenant", "acme", "--owner", "u7", "--reason", "r")
    assert "Warning: the hold covers nothing yet" in done.err
    assert done.out.splitlines() == [
        "Hold 2 is in force on tenant acme, owner u7, until it is released.",
        "In native it covers nothing.",
    ]


def test_a_hold_shows_what_it_covers_in_each_layout_and_warns_of_one_where_that_is_nothing(lite):
    lite.add({"c1": 40, "c2": 40}, tenant="bank")
    lite.store.add_user_state("u1", ago(1), tenant="bank")
    adk, threads = (STORES[kind](lite.url).create() for kind in ("adk", "langgraph"))
    adk.add("s1", ago(40), tenant="support")
    threads.add("unlabelled", ago(40))
    lite.policy("30d", adk.section() + threads.section(tenant_from="metadata:org"))

    done = lite.run("hold", "add", "--tenant", "bank", "--reason", "r")

    assert sorted(done.out.splitlines()[1:]) == [
        "In adk it covers nothing.",
        "In langgraph it covers 1 unlabelled context.",
        "In native it covers 2 contexts, 1 user state.",
    ]
    assert done.err == "Warning: the hold covers nothing in adk: check that the names are the same there\n"


def test_a_broken_policy_file_does_not_stand_in_the_way_of_a_hold_or_a_pause(lite):
    lite.add({"c1": 40})
    lite.deployment.policy("[defaults")

    assert lite.hold()["warnings"] == []
    assert lite.json("pause", "--tenant", "acme")["paused"]


def test_holds_pauses_and_erasures_wait_for_the_disk_on_a_server_that_does_not(pg):
    pg.add({"c1": 1})
    sql(pg.url, "CREATE TABLE seen (action text, setting text)")
    before_audit_row(pg.url, "INSERT INTO seen VALUES (NEW.action, current_setting('synchronous_commit'));")
    sql(pg.url, f"ALTER DATABASE {pg.url.rpartition('/')[2]} SET synchronous_commit = off")

    pg.hold("--owner", "u2")
    pg.run("pause")
    pg.erase("--owner", "u1")

    assert dict(sql(pg.url, "SELECT * FROM seen")) == dict.fromkeys(
        ("hold", "pause", "erase", "erasure"), "on"
    )


def test_a_hold_warns_of_a_worker_that_keeps_its_holds_in_another_schema(pg):
    pg.add({"c1": 40})
    assert pg.hold()["warnings"] == []
    pg.store.run("CREATE SCHEMA theirs")
    Store.open(f"{pg.url}?options=-csearch_path%3Dtheirs").close()

    (warning,) = pg.hold()["warnings"]

    assert "schema theirs" in warning


def test_a_hold_counts_what_it_covers_under_another_spelling(site):
    postgres = site.url.startswith("postgresql")
    stored = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    sql(
        site.url,
        f"CREATE TABLE chats (id text, usr {'uuid' if postgres else 'text COLLATE NOCASE'}, at text)",
    )
    sql(site.url, f"INSERT INTO chats VALUES ('c', '{stored}', '{ago(60).isoformat()}')")
    site.deployment.policy('[layouts.chats]\nkind="custom"\ntable="chats"\nkey="id"\ntime="at"\nowner="usr"')

    hold = site.hold("--owner", stored.upper(), tenant="default")

    assert (hold["covers"], hold["warnings"]) == ({"chats": {"context": 1}}, [])
