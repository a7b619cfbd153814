"""A tenant and an owner that come from a table of the application's."""

from contextlib import closing

import pytest

from ebbtide_store import Swept
from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from tests.layouts.support import KEEP, OLD, RECENT, SWEEP, assert_refused, kept, logged, on, only
from tests.layouts.test_custom import BOTH, FILES, TURNS
from tests.layouts.test_rows_read import rows_read
from tests.support.data import DAY, NOW
from tests.support.stores import STORES, Context

BY_CONTEXT = {"table": "directory", "key": "name", "tenant": "org", "owner": "person"}
BY_OWNER = {"by": "owner", "table": "directory", "key": "name", "tenant": "org"}
BUT_BANK = KEEP + '[tenants.bank]\nkeep_contexts = "forever"\n'


def directory(site, *rows, indexed=True):
    site.store.run(
        "CREATE TABLE directory (name text, org text, person text)",
        *["CREATE INDEX directory_name ON directory (name)"] * indexed,
    )
    site.store.insert(
        *(("directory", dict(zip(("name", "org", "person"), row, strict=True))) for row in rows)
    )


def erase(site, tenant, owner, **policy):
    return site.command("erase", "--tenant", tenant, "--owner", owner, "--yes", "--json", **policy).json


@on(kinds=[*STORES, "open-webui"], modes=BOTH)
def test_windows_holds_and_erasure_go_by_the_lookup(site, tables):
    rows = [
        ("idle", "shop", "ann"),
        ("banked", "bank", "ann"),
        ("held", "shop", "bob"),
        ("live", "shop", "cy"),
    ]
    directory(site, *rows, ("twice", "shop", "ann"), ("twice", "shop", "ann"))
    tables.add_many(Context(id, OLD) for id in ("idle", "banked", "held", "twice", "unmatched"))
    tables.add("live", RECENT)
    with closing(Database(site.url)) as database:
        holds.add(database, "shop", owner="bob", reason="a dispute", actor="test")

    result = site.sweep(keep=BUT_BANK, lookup=BY_CONTEXT)

    assert tables.contexts() == {"banked", "held", "twice", "unmatched", "live"}
    assert result.by_tenant["shop"] == tables.size
    assert tables.query("SELECT tenant, owner FROM ebbtide_audit WHERE action = 'sweep'") == [("shop", "ann")]
    # The contexts with no match could be this person's.
    assert not erase(site, "shop", "cy", keep=BUT_BANK, lookup=BY_CONTEXT)["complete"]
    assert tables.contexts() == {"banked", "held", "twice", "unmatched"}


@on("has_user_state", kinds=["adk", "a2a-rs", "agno"])
def test_by_owner_it_says_whose_user_state_is_too(site, tables):
    directory(site, ("u1", "shop", None), ("u2", "bank", None))
    for owner in ("u1", "u2", "u3"):
        tables.add(owner, OLD, owner=owner)
        tables.add_user_state(owner, OLD)

    site.sweep(keep='[tenants.shop]\nkeep_contexts = "30d"\nkeep_user_state = "30d"\n', lookup=BY_OWNER)

    assert tables.contexts() == tables.user_states() == {"u2", "u3"}


@only("adk", *BOTH)
def test_by_context_it_cannot_say_whose_user_state_is_so_none_is_swept_and_erasure_is_partial(site, tables):
    directory(site, ("c", "bank", "ann"))
    tables.add_user_state("ann", OLD)
    policy = {"keep": '[defaults]\nkeep_user_state = "30d"\n[tenants.default]\n', "lookup": BY_CONTEXT}

    done = site.command(*SWEEP, **policy)

    assert "no sweep takes them" in logged(done, "layout_warning")[0]["advice"]
    assert (erase(site, "bank", "ann", **policy)["complete"], tables.user_states()) == (False, {"ann"})


@only("custom")
def test_it_can_go_by_a_column_of_another_type_and_is_read_again_in_the_transaction(site, tables):
    tables.run(
        "ALTER TABLE chats ADD app text",
        "CREATE TABLE apps (id integer PRIMARY KEY, org text)",
        "INSERT INTO apps VALUES (1, 'shop'), (2, 'shop')",
    )
    tables.add_many(Context(id, OLD) for id in "123x")
    tables.run("UPDATE chats SET app = id")
    site.after_deleting(None, "UPDATE apps SET org = 'bank'")

    result = site.sweep(keep=BUT_BANK, lookup={"by": "app", "table": "apps", "key": "id", "tenant": "org"})

    assert tables.contexts() in ({"1", "3", "x"}, {"2", "3", "x"})
    assert kept(result) == {"written_since": 1, "unlabelled": 2}


@only("langgraph", *BOTH)
def test_a_thread_is_not_given_to_the_one_of_its_owners_who_has_a_match(site, tables):
    directory(site, ("u1", "shop", None))
    tables.insert(*(tables.checkpoint("c", OLD, sequence=n, user_id=f"u{n}") for n in (1, 2)))

    assert site.sweep(keep=BUT_BANK, lookup=BY_OWNER).swept == Swept()


@only("adk", *BOTH)
def test_a_layout_is_erased_before_the_table_that_it_looks_up_in(site, tables):
    chats = STORES["custom"](site.url).create()
    for store in (tables, chats):
        store.add_many([Context("mine", RECENT), Context("theirs", RECENT, owner="u2")])
    lookup = {"table": "chats", "key": "id", "tenant": "org", "owner": "user_id"}

    receipt = erase(site, "acme", "u1", section=chats.section() + tables.section(lookup=lookup))

    assert (receipt["complete"], tables.contexts(), chats.contexts()) == (True, {"theirs"}, {"theirs"})


@pytest.mark.parametrize("table", ["chats", "labels", "of_labels", "of_a_view"])
@only("adk", *BOTH)
def test_default_cannot_claim_a_context_whose_row_in_the_lookup_the_policy_sweeps(site, tables, table):
    chats = STORES["custom"](site.url).create()
    chats.add("c", OLD, tenant="shop")
    chats.run(
        "CREATE TABLE labels (id text PRIMARY KEY REFERENCES chats ON DELETE CASCADE, org text)",
        "INSERT INTO labels VALUES ('c', 'shop')",
        "CREATE VIEW of_labels AS SELECT id, org FROM labels",
        "CREATE VIEW of_a_view AS SELECT id, org FROM of_labels",
    )
    tables.add("c", NOW - 10 * DAY)
    section = chats.section(may_change=["labels"])
    section += tables.section(part_of=False, lookup={"table": table, "key": "id", "tenant": "org"})
    shop = '[tenants.shop]\nkeep_contexts = "30d"\n'
    claiming = {"keep": f'{shop}[tenants.default]\nkeep_contexts = "7d"\n', "section": section}

    for command in SWEEP, ["doctor", "--json"]:
        done = site.command(*command, **claiming)
        assert done.status and "which the policy sweeps too" in done.out + done.err
    assert (chats.contexts(), tables.contexts()) == ({"c"}, {"c"})

    for _ in range(2):
        site.run(keep=f'[defaults]\nkeep_contexts = "7d"\n{shop}', section=section)
    assert (chats.contexts(), tables.contexts()) == (set(), {"c"})


@only("custom", *BOTH)
def test_default_can_claim_where_the_row_in_the_lookup_goes_only_with_its_context(site, tables):
    tables.run("CREATE VIEW labels AS SELECT id, org FROM chats WHERE id <> 'unmatched'")
    tables.add_many(Context(id, OLD) for id in ("matched", "unmatched"))
    keep = '[tenants.default]\nkeep_contexts = "30d"\n'

    site.sweep(keep=keep, lookup={"table": "labels", "key": "id", "tenant": "org"})

    assert tables.contexts() == {"matched"}


@only("custom", "sqlite")
def test_a_lookup_that_cannot_work_is_refused_and_one_with_no_index_gets_advice(site, tables):
    directory(site, indexed=False)
    assert_refused(site, "cannot go by 'app'", lookup=BY_CONTEXT | {"by": "app"})
    mistakes = {
        "no table 'nope'": {"table": "nope"},
        "no column 'nope'": {"owner": "nope"},
        "go before their conversation": {
            "table": "chat_turns",
            "key": "chat_id",
            "tenant": "id",
            "owner": "id",
        },
    }
    for words, change in mistakes.items():
        assert words in site.command(*SWEEP, lookup=BY_CONTEXT | change, children=[TURNS, FILES]).err
    [warning] = logged(site.command(*SWEEP, "--dry-run", lookup=BY_CONTEXT), "index_missing")
    assert warning["advice"].endswith("ON directory (name);")


@only("adk", "fast")
def test_the_role_must_see_every_row_of_the_lookup(site, tables, role):
    tables.run(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    directory(site)
    assert "GRANT SELECT ON directory" in site.command(*SWEEP, lookup=BY_OWNER).err
    tables.run(f"GRANT SELECT ON directory TO {role}", "ALTER TABLE directory ENABLE ROW LEVEL SECURITY")
    assert "hides rows of directory" in site.command(*SWEEP, lookup=BY_OWNER).err


@on(kinds=["langgraph", "agno"], modes=["fast"])
def test_a_sweep_of_many_tenants_reads_the_main_table_a_few_times(site, tables):
    directory(site, *((f"c{n}", f"t{n % 100}", None) for n in range(3000)))
    tables.add_many(Context(f"c{n}", OLD if n < 100 else RECENT, messages=1) for n in range(400))
    tables.run("ANALYZE")
    root = next(iter(tables.links))
    before = rows_read(tables, [root, "directory"])

    assert len(site.sweep(lookup=BY_CONTEXT).by_tenant) == 100

    assert rows_read(tables, [root, "directory"]) - before < 20 * 400
