"""An entry is filed under a tenant and an owner. These are the cases in which those names may be wrong."""

import pytest

from tests.support.data import sql
from tests.support.operator import ago
from tests.support.stores.langgraph import LangGraph

from .support import ON_SQLITE, in_trash, refusals

CHATS = '[layouts.chats]\nkind = "custom"\ntable = "chats"\nkey = "id"\ntime = "at"\n'
TENANT, OWNER = 'tenant = "org"\n', 'owner = "usr"\n'
LOOKUP = 'lookup = { table = "{}", key = "id", tenant = "org", owner = "usr" }\n'
THREADS = "[layouts.langgraph]\npart_of = false\n" + LOOKUP.replace("{}", "chats")
TRASH = '[defaults]\nkeep_contexts = "30d"\nkeep_deleted = "7d"\n'
MENDED = TRASH.replace("30d", "365d")


@pytest.fixture
def site(site):
    sql(site.url, "CREATE TABLE chats (id text PRIMARY KEY, org text, usr text, other text, at text)")
    return site


def chat(site, id, org="acme", usr="ann", days=60):
    row = {"id": id, "org": org, "usr": usr, "at": ago(days).isoformat()}
    sql(site.url, "INSERT INTO chats (id, org, usr, other, at) VALUES (:id, :org, :usr, 'wrong', :at)", row)


def sweep(site, policy):
    site.deployment.policy(policy)
    return site.json("sweep")


def other_spellings(site, *scope, tenant="acme"):
    receipt = site.deployment.command("erase", "--tenant", tenant, *scope, "--yes", "--json").json
    assert receipt["complete"] == (not receipt["kept"])
    return [each["reason"] for each in receipt["kept"]]


def not_searched(site, *scope, tenant="acme"):
    command = "erase", "--tenant", tenant, *(scope or ("--owner", "ann")), "--yes", "--json"
    receipt = site.deployment.command(*command).json
    assert receipt["complete"] == (not receipt["not_searched"])
    return list(receipt["not_searched"])


@pytest.mark.parametrize(
    "before", [TENANT, OWNER, OWNER + 'tenant = "other"\n', TENANT + 'owner = "other"\n']
)
@pytest.mark.parametrize("swept", ["before the approval", "between the approval and the change"])
def test_once_a_layout_reads_its_names_otherwise_its_old_entries_may_be_anyones(site, before, swept):
    chat(site, "live", usr="bob", days=1)
    sweep(site, TRASH + CHATS + before)
    chat(site, "old")
    if swept == "before the approval":
        site.run("sweep")
    (after := site.deployment.folder / "next.toml").write_text(TRASH + CHATS + TENANT + OWNER)
    site.run("approve", "--policy", after, "--yes")
    site.run("sweep")
    site.deployment.policy(after.read_text())

    assert not_searched(site) == ["the trash"]
    hold = site.hold("--owner", "ann")
    assert [each["held"] for each in site.json("trash", "list")] == [True]

    # What is deleted from now on is filed rightly.
    site.run("hold", "release", hold["id"])
    site.run("trash", "empty", "--tenant", site.json("trash", "list")[0]["tenant"], "--yes")
    chat(site, "bobs", usr="bob")
    site.run("sweep")
    site.run("sweep")
    assert (not_searched(site), in_trash(site)) == ([], ["bobs"])


@pytest.mark.parametrize(
    ("stored", "typed", "alike"),
    [
        ("Ann@example.com", "ann@example.com", True),
        ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}", True),
        ("7", "007", True),
        ("70", "7", False),
        ("anne", "ann", False),
    ],
)
def test_an_erasure_is_not_complete_while_an_entry_spells_the_name_otherwise(site, stored, typed, alike):
    chat(site, stored, usr=stored)
    chat(site, "live", usr="bob", days=1)
    sweep(site, TRASH + CHATS + TENANT + OWNER)

    for scope in ("--owner", "--context"):
        assert other_spellings(site, scope, typed) == ["other spelling"] * alike
    assert other_spellings(site, "--owner", stored, tenant="ACME") == ["other spelling"]
    assert other_spellings(site, "--owner", stored, tenant="globex") == []
    assert in_trash(site) == [stored]


@ON_SQLITE
def test_no_claim_settles_whose_an_entry_is_that_its_lookup_did_not_know(site):
    sql(site.url, "CREATE TABLE people (id text PRIMARY KEY, org text, usr text)")
    sql(site.url, "INSERT INTO people VALUES ('live', 'acme', 'bob')")
    chat(site, "unmatched")
    chat(site, "live", days=1)
    sweep(site, f"{TRASH}[tenants.default]\n{CHATS}{LOOKUP.replace('{}', 'people')}")

    assert (in_trash(site), not_searched(site)) == (["unmatched"], ["the trash"])


@ON_SQLITE
def test_an_unlabelled_context_is_copied_if_any_tenants_would_be(site):
    chat(site, "unlabelled", org=None)
    chat(site, "of globex", org="globex")
    policy = '[defaults]\nkeep_contexts = "30d"\n[tenants.acme]\nkeep_deleted = "7d"\n'

    assert sweep(site, policy + CHATS + TENANT)["swept"]["contexts"] == 2
    assert in_trash(site) == ["unlabelled"]


@pytest.mark.parametrize("layouts", [CHATS + TENANT + OWNER + THREADS, THREADS + CHATS + TENANT + OWNER])
def test_a_thread_goes_before_the_row_that_says_whose_it_is_and_never_returns_to_someone_else(site, layouts):
    threads = LangGraph(site.url).create()
    for id in ("reused", "other"):
        chat(site, id)
        threads.add(id, ago(60))

    sweep(site, TRASH + layouts)
    assert {(each["tenant"], each["owner"]) for each in site.json("trash", "list")} == {("acme", "ann")}
    assert in_trash(site) == ["other", "other", "reused", "reused"]

    chat(site, "reused", org="globex", usr="bob", days=0)
    site.deployment.policy(MENDED + layouts)
    result = site.json("restore", "--tenant", "acme", "--owner", "ann", "--yes", status=1)
    assert (refusals(result), result["refused_total"]) == ({"reused": "in_use"}, 2)
    assert threads.contexts() == {"other"}


def test_a_link_that_could_not_be_set_again_is_reported(site):
    sql(site.url, "ALTER TABLE chats ADD forked_from text REFERENCES chats (id) ON DELETE SET NULL")
    chat(site, "origin")
    chat(site, "fork", days=1)
    chat(site, "fork, deleted since", days=1)
    sql(site.url, "UPDATE chats SET forked_from = 'origin' WHERE id <> 'origin'")
    sweep(site, TRASH + CHATS + TENANT)
    sql(site.url, "DELETE FROM chats WHERE id = 'fork, deleted since'")
    site.deployment.policy(MENDED + CHATS + TENANT)

    assert site.json("restore", "--tenant", "acme", "--context", "origin", "--yes")["links_lost"] == 1
    assert dict(sql(site.url, "SELECT id, forked_from FROM chats")) == {"origin": None, "fork": "origin"}
