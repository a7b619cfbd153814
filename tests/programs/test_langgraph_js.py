"""The real LangGraph.js. It records no owner, so the application's own table says whose a thread is."""

import pytest

from tests.programs.support import (
    REMEMBERED,
    Driven,
    assert_every_table_is_accounted_for,
    on,
    sweep_restore_and_erase,
)

pytestmark = pytest.mark.slow

LOOKUP = '[layouts.langgraph]\nlookup = { table = "owners", key = "thread", owner = "person" }\n'
SECTION = LOOKUP + 'memories = ["memories.{owner}"]\n'


@pytest.fixture
def program(site, tmp_path):
    site.store.run(
        "CREATE TABLE owners (thread text PRIMARY KEY, person text)",
        "INSERT INTO owners VALUES ('idle', 'ann'), ('live', 'ann'), ('others', 'bob')",
    )
    with Driven(tmp_path, "langgraph.mjs", site.url) as driven:
        yield driven


@on("langgraph", "vectors")
def test_langgraph_js(site, program):
    sweep_restore_and_erase(
        site,
        program,
        SECTION,
        written_to="checkpoint_blobs checkpoint_writes",
        remembered_in="store store_vectors",
    )
    assert_every_table_is_accounted_for(site, SECTION, "owners checkpoint_migrations store_migrations")


@on("langgraph", "vectors")
def test_its_store_makes_an_erasure_partial_until_the_policy_says_whose_it_is(site, program):
    program.remember("ann", REMEMBERED)
    program.put(["memories", "anne"], "a longer name")
    program.put(["prompts", "ann"], "no memory")
    erase = "erase", "--tenant", "default", "--owner", "ann", "--yes"

    done = site.command(*erase, section=LOOKUP)
    assert (done.status, "memories" in done.out + done.err) == (1, True), done

    assert site.command(*erase, section=SECTION).status == 0
    assert set(site.store.query("SELECT namespace_path FROM store")) == {("memories:anne",), ("prompts:ann",)}
