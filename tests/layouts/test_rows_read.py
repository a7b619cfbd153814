"""With its indexes, a layout's work is in step with the backlog. Measured in rows that PostgreSQL read."""

import re

import pytest

from tests.layouts.support import OLD, RECENT, on
from tests.support.servers import wait_until
from tests.support.stores import STORES, Context

BACKLOG = 300


def wait_for_statistics(tables):
    """A connection reports its counts as it ends."""
    others = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    wait_until(
        lambda: not tables.query(f"{others} AND backend_type = 'client backend'"), "the connections to end"
    )


def rows_read(tables, names):
    wait_for_statistics(tables)
    [(rows,)] = tables.query(
        f"""SELECT sum(seq_tup_read + (SELECT coalesce(sum(idx_tup_read), 0)
                                       FROM pg_stat_user_indexes AS i WHERE i.relid = t.relid))
            FROM pg_stat_user_tables AS t WHERE relname IN ({str(list(names))[1:-1]})"""
    )
    return int(rows)


def reads_per_row(site, *, indexed, prepare=()):
    """How often the sweep of half a store reads each row of it, on average."""
    tables = site.store.create(indexed=indexed)
    tables.add_many(Context(f"c{n}", (OLD, RECENT)[n % 2]) for n in range(2 * BACKLOG))
    tables.run(*prepare, "ANALYZE")
    rows = sum(map(len, tables.dump().values()))
    before = rows_read(tables, tables.links)

    assert site.sweep().swept.contexts == BACKLOG

    return (rows_read(tables, tables.links) - before) / rows


@on(kinds=["native", "a2a-rs", "adk"], modes=["fast"])
@pytest.mark.parametrize("scope", ["'other' || n, ''", "'', 'other' || n"], ids=["owners", "contexts"])
def test_holds_on_others_are_not_read_once_for_each_context(site, tables, scope):
    tables.add_many(Context(f"c{n}", OLD) for n in range(BACKLOG))
    tables.run(
        f"""INSERT INTO ebbtide_holds (tenant, owner, context, reason, actor, since)
            SELECT tenant, {scope}, '', '', now()
            FROM generate_series(1, {BACKLOG}) AS n, unnest(ARRAY['acme', 'default']) AS tenant""",
        "ANALYZE",
    )

    assert site.sweep().swept.contexts == BACKLOG

    assert rows_read(tables, ["ebbtide_holds"]) < 20 * BACKLOG


@on(kinds=["custom"], modes=["fast"])
def test_status_does_not_compare_each_context_with_each_hold(site, tables):
    """Comparisons in memory read no rows, so this counts the names that are folded for them."""
    tables.add_many(Context(f"c{n}", RECENT) for n in range(BACKLOG))
    site.sweep()
    tables.run(
        f"""INSERT INTO ebbtide_holds (tenant, owner, context, reason, actor, since)
            SELECT 'tenant' || n, 'other' || n, '', '', '', now() FROM generate_series(1, {BACKLOG}) AS n""",
        "ANALYZE",
        f"ALTER DATABASE {site.url.rpartition('/')[2]} SET track_functions = pl",
    )

    assert "covers nothing" in site.command("status").out

    wait_for_statistics(tables)
    [(folded,)] = tables.query("SELECT calls FROM pg_stat_user_functions WHERE funcname = 'ebbtide_fold'")
    assert folded < 100 * BACKLOG


@on(kinds=[kind for kind in STORES if kind != "native"], modes=["fast"])
def test_each_row_is_read_a_few_times_and_not_once_for_each_context(site):
    assert reads_per_row(site, indexed=True) < 10


@on(kinds=["a2a-rs"], modes=["fast"])
def test_new_statistics_in_mid_sweep_do_not_turn_each_context_into_a_scan(site):
    """Autovacuum can do this at any time, and PostgreSQL then plans each statement again."""
    analyze_now_and_then = [
        """CREATE FUNCTION analyze_history() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN ANALYZE task_history; RETURN NULL; END'""",
        """CREATE TRIGGER analyze_history AFTER DELETE ON contexts
           FOR EACH ROW WHEN (old.id LIKE '%10') EXECUTE FUNCTION analyze_history()""",
    ]

    assert reads_per_row(site, indexed=True, prepare=analyze_now_and_then) < 10


@on(kinds=["langgraph", "openai-agents"], modes=["fast"])
def test_the_doctors_indexes_spare_each_tenant_a_read_of_the_whole_table(site, tables):
    tables.add_many(Context(f"t{n}:c", OLD, owner=f"t{n}", messages=1) for n in range(BACKLOG))
    source = {"langgraph": "metadata:user_id", "openai-agents": "prefix::"}[tables.kind]
    findings = site.command("doctor", "--json", tenant_from=source).json["findings"]
    [[index]] = [each["sql"] for each in findings if each["check"] == "cheaper"]
    tables.run(re.sub("CONCURRENTLY .*?ON ", "by_tenant ON ", index), "ANALYZE")

    site.sweep(keep='[tenants.t7]\nkeep_contexts = "30d"\n', tenant_from=source)

    wait_for_statistics(tables)
    assert tables.query("SELECT idx_scan > 0 FROM pg_stat_user_indexes WHERE indexrelname = 'by_tenant'") == [
        (True,)
    ]


@on(kinds=["a2a-sdk"], modes=["fast"])
def test_the_measure_tells_a_missing_index(site):
    assert reads_per_row(site, indexed=False) > BACKLOG / 4
