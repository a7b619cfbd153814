"""Tenants, schemas, and several layouts in one database."""

from ebbtide_store import Swept
from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, kept, logged, on, only
from tests.support.stores import STORES, Context

BUT_GLOBEX = KEEP + '[tenants.globex]\nkeep_contexts = "forever"\n'
# Without this, a context with no tenant could be globex's, and stays.
CLAIMED = BUT_GLOBEX + "[tenants.default]\n"
NO_TENANT = ["a2a-sdk", "langgraph", "openai-agents", "a2a-rs"]


def contexts_by_tenant(result):
    return {tenant: swept.contexts for tenant, swept in result.by_tenant.items()}


@on(kinds=NO_TENANT, modes=["fast", "sqlite"])
def test_the_tenant_can_be_what_precedes_a_separator(site, tables):
    separator = "%\\'"
    ids = ["acme|1", "acme|globex|2", "globex|1", "globex2|1", "globex", "|globex"]
    tables.add_many(Context(id.replace("|", separator), OLD) for id in ids)

    result = site.sweep(keep=CLAIMED, tenant_from=f"prefix:{separator}")

    assert tables.contexts() == {f"globex{separator}1"}
    assert contexts_by_tenant(result) == {"acme": 2, "globex2": 1, "default": 2}


@on("has_owner", kinds=NO_TENANT, modes=["fast", "sqlite"])
def test_the_tenant_can_be_the_owner(site, tables):
    owners = ["acme", "globex", "", None]
    tables.add_many(Context(f"of {owner}", OLD, owner=owner) for owner in owners)

    assert kept(site.sweep(keep=BUT_GLOBEX, tenant_from="owner", dry_run=True)) == {"unlabelled": 2}
    result = site.sweep(keep=CLAIMED, tenant_from="owner")

    assert tables.contexts() == {"of globex"}
    assert contexts_by_tenant(result) == {"acme": 1, "default": 2}


@only("a2a-rs")
def test_a_context_that_gains_an_owner_after_the_listing_is_not_swept_as_nobodys(site, tables):
    tables.add_many([Context("a", OLD, owner=None), Context("b", OLD, owner=None)])
    tables.run("DELETE FROM context_digests", "DELETE FROM contexts")
    site.after_deleting(
        "a", "INSERT INTO contexts VALUES ('b', 'globex', '2020-01-01 00:00', '2020-01-01 00:00')"
    )

    site.sweep(keep=CLAIMED, tenant_from="owner")

    assert tables.contexts() == {"b"}


@only("langgraph", "sqlite")
def test_a_thread_whose_metadata_cannot_be_read_does_not_fall_to_the_default_tenant(site, tables):
    tables.add_many([Context("junk", OLD, owner="globex"), Context("sound", OLD)])
    tables.run("UPDATE checkpoints SET metadata = substr(metadata, 2) WHERE thread_id = 'junk'")

    assert kept(site.sweep(keep=BUT_GLOBEX, tenant_from="metadata:user_id")) == {"undated": 1}
    assert tables.contexts() == {"junk"}


@only("openai-agents", "fast")
def test_every_layout_can_share_one_database_each_in_a_schema(site):
    stores, sections = [], ""
    for kind, fixture in STORES.items():
        schema = "public" if kind == "native" else f"s{len(stores)}"
        site.store.run(f"CREATE SCHEMA IF NOT EXISTS {schema}")
        stores.append(
            fixture(f"{site.url}?options=-csearch_path%3D{schema}") if stores else fixture(site.url)
        )
        stores[-1].create().add_many([Context(f"{schema}-idle", OLD), Context(f"{schema}-live", RECENT)])
        sections += stores[-1].section(**({"schema": schema} if schema != "public" else {}))
    twin = site.store.create()
    twin.add("idle", OLD)

    done = site.command(*SWEEP, section=sections)

    assert done.json["swept"] == vars(sum((store.size for store in stores), Swept()))
    assert [[id.partition("-")[2] for id in store.contexts()] for store in stores] == [["live"]] * len(STORES)
    assert twin.contexts() == {"idle"}
    (unnamed,) = logged(done, "layout_not_named")
    assert (unnamed["layout"], "in the schema" in unnamed["advice"]) == ("openai-agents", False)


@only("adk", "sqlite")
def test_only_the_layouts_that_the_policy_names_are_swept(site, tables):
    others = [STORES[kind](site.url).create() for kind in ("native", "langgraph", "a2a-rs")]
    for store in (tables, *others):
        store.add("idle", OLD)

    done = site.command(*SWEEP)

    assert [store.contexts() for store in (tables, *others)] == [set(), {"idle"}, {"idle"}, {"idle"}]
    assert [each["layout"] for each in logged(done, "layout_not_named")] == ["native", "langgraph", "a2a-rs"]


@only("a2a-sdk", "sqlite")
def test_a_renamed_table_that_the_policy_leaves_out_is_reported(site, tables):
    tables.run("ALTER TABLE task_events RENAME TO journal", "CREATE TABLE backup AS SELECT * FROM tasks")

    assert len(logged(site.command(*SWEEP), "layout_not_named")) == 1
    assert logged(site.command(*SWEEP, tables={"task_events": "journal"}), "layout_not_named") == []


@on(kinds=["a2a-sdk", "milo", "custom"])
def test_without_an_index_a_sweep_is_the_same_and_says_which_to_make(site):
    tables = site.store.create(indexed=False)
    tables.add_many([Context("idle", OLD), Context("live", RECENT)])

    done = site.command(*SWEEP)

    assert (done.json["swept"], tables.contexts()) == (vars(tables.size), {"live"})
    statements = [each["advice"].partition("run: ")[2] for each in logged(done, "index_missing")]
    assert len(statements) == len(tables.indexes)
    assert all(("CONCURRENTLY" in each) == tables.postgres for each in statements)
    with tables.engine.execution_options(isolation_level="AUTOCOMMIT").connect() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)
    assert logged(site.command(*SWEEP, "--dry-run"), "index_missing") == []


@only("a2a-sdk", "fast")
def test_an_index_that_cannot_serve_every_row_does_not_count(site):
    site.store.create(indexed=False).run(
        "CREATE INDEX ON tasks (context_id) WHERE owner <> ''",
        "CREATE INDEX ON tasks (lower(context_id))",
        "CREATE INDEX ON tasks (kind, context_id)",
        "CREATE INDEX half_built ON tasks (context_id)",
        "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'half_built'::regclass",
    )

    assert len(logged(site.command(*SWEEP, "--dry-run"), "index_missing")) == 1
