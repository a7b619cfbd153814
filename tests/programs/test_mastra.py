"""The real Mastra, with semantic recall, observations, working memory, a workflow and traces."""

import pytest

from tests.layouts.support import SWEEP
from tests.programs.support import (
    IDLE,
    Driven,
    assert_every_table_is_accounted_for,
    found_by_the_doctor,
    of_the_program,
    on,
    sweep_restore_and_erase,
)

pytestmark = pytest.mark.slow

# What developers define, and the leases of running workflows.
_DEFINITIONS = """agents agent_versions prompt_blocks prompt_block_versions scorer_definitions
    scorer_definition_versions mcp_clients mcp_client_versions mcp_servers mcp_server_versions workspaces
    workspace_versions skills skill_versions skill_blobs datasets dataset_versions experiments favorites
    schedule_triggers channel_installations channel_config tool_provider_connections workflow_definitions
    observability_discovery workflow_run_owners memory_run_fences"""
UNRELATED = " ".join(f"mastra_{name}" for name in _DEFINITIONS.split())


@on("mastra", "vectors")
@pytest.mark.parametrize(
    ("flavour", "spans"), [("spans", "mastra_ai_spans"), ("events", "mastra_span_events")]
)
def test_mastra_on_postgres(site, tmp_path, flavour, spans):
    with Driven(tmp_path, "mastra.mjs", site.url, flavour) as program:
        sweep_restore_and_erase(
            site,
            program,
            "[layouts.mastra]\n",
            written_to=f"mastra_messages memory_messages_3 memory_observations_3 {spans}",
            remembered_in=f"mastra_resources mastra_workflow_snapshot {spans}",
        )
    assert_every_table_is_accounted_for(site, found_by_the_doctor(site), UNRELATED)


@on("mastra", "sqlite")
def test_mastra_on_libsql_with_its_vectors_in_another_file(site, tmp_path):
    url = site.url.replace("sqlite:///", "file:")
    with Driven(tmp_path, "mastra.mjs", url, f"file:{tmp_path}/vectors.db") as program:
        sweep_restore_and_erase(
            site,
            program,
            "[layouts.mastra]\n",
            written_to="mastra_messages mastra_ai_spans",
            remembered_in="mastra_resources mastra_workflow_snapshot mastra_ai_spans",
        )
    assert_every_table_is_accounted_for(site, found_by_the_doctor(site), UNRELATED)


@on("mastra", "sqlite")
def test_vectors_that_only_libsql_can_delete_are_refused_before_anything_is_promised(site, tmp_path):
    url = site.url.replace("sqlite:///", "file:")
    with Driven(tmp_path, "mastra.mjs", url, url) as program:
        program.converse("idle", "ann", IDLE)
    before = of_the_program(site.url)

    for command in (["doctor"], ["plan"], SWEEP, ["erase", "--tenant", "default", "--owner", "ann", "--yes"]):
        done = site.command(*command)
        assert (done.status > 0, "libsql_vector_idx" in done.out + done.err) == (True, True), done

    assert of_the_program(site.url) == before
