"""A context that cannot be deleted, and a store that cannot delete."""

import pickle
import traceback

import pytest

from ebbtide_store import ReadOnlyStore, Retention, Store, StoreUnavailable, SweepFailed, Swept
from ebbtide_store.native import tables as native
from tests.support.data import NOW
from tests.support.servers import Postgres
from tests.sweep.support import OLD, POLICY, SECRET, WINDOW, on_postgres, whole, without


@pytest.fixture
def before(site):
    for name in ("a", "bad", "z"):
        site.conversation(name)
    return site.rows()


def expect_stop_at_bad(site, before):
    with pytest.raises(SweepFailed, match="'bad' of tenant 'acme'") as raised:
        site.sweep()
    assert (raised.value.context, raised.value.swept, site.audited()) == ("bad", whole(1), whole(1))
    assert site.rows() == without(before, "a")
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return raised.value


def test_the_library_stops_at_a_failure_and_leaves_that_context_whole(site, before):
    mend = site.break_deleting("bad")
    error = expect_stop_at_bad(site, before)
    assert pickle.loads(pickle.dumps(error)).swept == whole(1)
    mend()
    assert site.sweep() == whole(2)
    assert site.rows() == set()


@on_postgres
@pytest.mark.parametrize(
    "how",
    [{"deferred": True}, {"code": "42501"}, {"code": "57014"}],
    ids=["at-commit", "privilege", "timeout"],
)
def test_however_a_trigger_fails_it_is_that_contexts_failure_and_quotes_nothing(site, before, how):
    site.break_deleting("bad", **how)
    expect_stop_at_bad(site, before)


@pytest.mark.parametrize("site", ["fast", "plain"], indirect=True)
@pytest.mark.parametrize(
    "body",
    [
        "PERFORM OLD.data::int",
        "EXECUTE 'SELECT FROM ' || quote_ident(OLD.data)",
        "INSERT INTO no_such_archive VALUES (OLD.data)",
    ],
)
def test_a_bug_in_a_trigger_is_that_contexts_failure_and_quotes_nothing(site, before, body):
    site.trigger("ebbtide_digests", body, when="OLD.context_id = 'bad'")
    assert "on_delete()" in str(expect_stop_at_bad(site, before))


def test_a_foreign_key_of_the_application_keeps_the_context_whole(site, before):
    site.sql(
        "CREATE TABLE invoices (tenant text, context text, "
        "FOREIGN KEY (tenant, context) REFERENCES ebbtide_contexts (tenant, id))"
    )
    site.undo.callback(site.sql, "DROP TABLE invoices")
    site.sql("INSERT INTO invoices VALUES ('acme', 'bad')")
    assert "foreignkey" in str(expect_stop_at_bad(site, before)).lower()


def test_the_command_carries_on_and_a_retry_deletes_once_the_fault_is_gone(site, before):
    mend = site.break_deleting("bad")
    finished = site.sweep_by_command()
    assert finished.status == 1
    assert site.rows() == without(before, "a", "z")
    assert Swept(**finished.json["swept"]) == site.audited() == whole(2)
    assert [(each["tenant"], each["layout"], each["context"]) for each in finished.json["failed"]] == [
        ("acme", "native", "bad")
    ]
    records = site.sql("SELECT * FROM ebbtide_failures") + site.sql("SELECT * FROM ebbtide_audit")
    assert SECRET not in f"{finished}{records}"
    mend()
    assert Swept(**site.command("failures", "retry").json["swept"]) == whole(1)
    assert site.rows() == set()
    assert site.command("failures", "list").json == []


def test_the_janitor_stops_at_a_task_that_cannot_go(site, before):
    refusal = "RAISE 'no'" if site.postgres else "SELECT RAISE(ABORT, 'no')"
    site.trigger("ebbtide_tasks", refusal, when="OLD.id = 'bad'")
    with pytest.raises(SweepFailed) as raised:
        site.cleanup()
    assert (raised.value.context, raised.value.swept) == ("bad", Swept(tasks=1))
    assert site.ids(native.tasks.c.id) == site.ids(native.push_configs.c.task_id) == ["bad", "z"]


@on_postgres
def test_a_lost_connection_is_one_failure_of_the_run_and_costs_no_context_an_attempt(site, before):
    cut = "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10)"
    site.trigger("ebbtide_digests", cut, when="OLD.context_id = 'bad'")
    finished = site.sweep_by_command()
    assert (finished.status, finished.json["failed"]) == (1, [])
    assert "cannot use the database" in finished.json["error"]
    assert Swept(**finished.json["swept"]) == site.audited() == whole(1)
    assert site.sql("SELECT * FROM ebbtide_failures") == []
    with pytest.raises(StoreUnavailable):
        site.sweep()
    assert site.rows() == without(before, "a")


@pytest.mark.parametrize("site", ["fast", "plain"], indirect=True)
def test_a_right_lost_in_mid_batch_stops_the_run_and_what_went_is_counted(site, before):
    site.sql("CREATE ROLE demoted LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO demoted")
    site.undo.callback(site.sql, "DROP OWNED BY demoted; DROP ROLE demoted")
    site.trigger("ebbtide_contexts", "REVOKE DELETE ON ebbtide_messages FROM demoted")
    site.sql("ALTER FUNCTION on_delete SECURITY DEFINER")
    site.deployment.environment["EBBTIDE_DATABASE_URL"] = site.url.replace("postgres@", "demoted@")
    finished = site.sweep_by_command()
    assert (finished.status, finished.json["failed"]) == (1, [])
    assert "permission denied" in finished.json["error"]
    assert Swept(**finished.json["swept"]) == site.audited() == whole(1)
    assert site.rows() == without(before, "a")


def expect_to_decline(url, message):
    with Store.open(url) as store:
        assert len(store.tenant("acme").conversations.messages("a")) == 2
        with pytest.raises(ReadOnlyStore, match=message):
            Retention(store).sweep(POLICY, NOW)
        # Even with nothing to delete.
        with pytest.raises(ReadOnlyStore, match=message):
            Retention(store).cleanup(WINDOW, OLD)


@pytest.mark.parametrize("site", ["fast"], indirect=True)
def test_a_read_only_role_declines_and_names_the_grants(site, before):
    site.sql("CREATE ROLE looker LOGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO looker")
    site.undo.callback(site.sql, "DROP OWNED BY looker; DROP ROLE looker")
    url = site.url.replace("postgres@", "looker@")
    expect_to_decline(url, "GRANT DELETE ON ebbtide_messages TO looker")
    site.deployment.environment["EBBTIDE_DATABASE_URL"] = url
    refused = site.sweep_by_command()
    assert (refused.status, "GRANT DELETE" in refused.err) == (1, True)
    assert Swept(**site.sweep_by_command("--dry-run").json["swept"]) == whole(3)
    assert site.rows() == before


@pytest.mark.parametrize("site", ["fast"], indirect=True)
def test_a_standby_declines_but_serves_a_dry_run(site, before, postgres):
    with Postgres(standby_of=postgres) as standby:
        url = standby.url(site.url.rpartition("/")[2])
        expect_to_decline(url, "replica")
        site.deployment.environment["EBBTIDE_DATABASE_URL"] = url
        refused = site.sweep_by_command()
        assert (refused.status, "needs the primary" in refused.err) == (1, True)
        assert Swept(**site.sweep_by_command("--dry-run").json["swept"]) == whole(3)
        for line in ("plan", "status", "audit", "explain a --tenant acme", "hold list", "failures list"):
            assert site.command(*line.split()).status == 0
        assert site.command("doctor").json["findings"]
    assert site.rows() == before


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_a_read_only_sqlite_file_declines(site, before):
    expect_to_decline(f"{site.url}?mode=ro", "read-only")
    assert site.rows() == before
