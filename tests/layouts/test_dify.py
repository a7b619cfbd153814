"""What is special to Dify, with uuids for ids as it has them."""

from uuid import UUID

import pytest

from tests.layouts.support import KEEP, OLD, RECENT, kept, only
from tests.support.stores import Context
from tests.support.stores.dify import DifyRuns, part_id, upload

BOTH = '[layouts.dify]\n[layouts.dify-runs]\nkind = "dify"\nvariant = "runs"\n'
ACME, OTHER, ANN, BOB, *IDS = (str(UUID(int=n)) for n in range(1, 12))


@pytest.fixture
def chats(site):
    site.store.id_type = "uuid"
    return site.store.create()


@pytest.fixture
def runs(site, chats):
    return DifyRuns(site.url)


def add(tables, id, at=OLD, tenant=ACME, owner=ANN):
    return tables.add_many([Context(id, at, tenant, owner)])[0]


def ids(tables, table):
    return {str(id) for (id,) in tables.query(f"SELECT id FROM {table}")}


@only("dify", "fast")
def test_what_is_pinned_saved_annotated_or_unfinished_stays_with_its_runs(site, chats, runs):
    pinned, saved, annotated, paused, running, _ = (add(chats, id) for id in IDS[:6])
    stuck = add(runs, IDS[6])
    chats.run(
        f"INSERT INTO pinned_conversations VALUES ('{ACME}', '{pinned.id}')",
        f"INSERT INTO saved_messages VALUES ('{ACME}', '{part_id(saved, 1)}')",
        f"INSERT INTO message_annotations VALUES ('{ACME}', '{annotated.id}')",
        f"UPDATE messages SET status = 'paused' WHERE conversation_id = '{paused.id}'",
        f"UPDATE workflow_runs SET status = 'running' WHERE id IN ('{running.task}', '{stuck.id}')",
    )

    result = site.sweep(section=BOTH)

    assert (chats.contexts(), runs.contexts(), kept(result)) == (set(IDS[:5]), {stuck.id}, {"kept": 6})
    assert len(ids(chats, "workflow_runs")) == 6
    lapsing = BOTH + 'keep = [{ name = "unfinished", at_most = "35d" }]\n'
    assert site.command("approve", "--yes", section=lapsing).status == 0
    site.sweep(section=lapsing)
    assert (chats.contexts(), runs.contexts()) == (set(IDS[:5]), set())


@only("dify", "fast", "plain")
def test_a_run_goes_by_itself_only_when_no_message_names_it(site, chats, runs):
    live, deleted_in_dify = add(chats, IDS[0]), add(chats, IDS[1])
    add(runs, IDS[2])
    of_another_workspace, recent = add(runs, IDS[3], tenant=OTHER), add(runs, IDS[4], RECENT)
    chats.run(
        f"UPDATE conversations SET updated_at = now() WHERE id = '{live.id}'",
        f"DELETE FROM messages WHERE conversation_id = '{deleted_in_dify.id}'",
    )
    keep = KEEP + f'[tenants.{OTHER}]\nkeep_contexts = "forever"\n'

    assert site.sweep(keep=keep, section=runs.section()).swept.contexts == 2

    left = {live.task, of_another_workspace.id, recent.id}
    assert ids(chats, "workflow_runs") == left
    assert {str(id) for (id,) in chats.query("SELECT workflow_run_id FROM workflow_node_executions")} == left


@only("dify", "fast")
def test_an_erasure_takes_runs_files_and_queries_but_nothing_of_a_held_conversation(site, chats, runs):
    held, _ = add(chats, IDS[0]), add(chats, IDS[1], owner=BOB)
    add(runs, IDS[2], owner=BOB)
    untouched = chats.dump()
    free = add(chats, IDS[3])
    add(runs, IDS[4])
    chats.insert(
        upload(free, "a workflow's input"),
        ("tool_files", {"id": ACME, "tenant_id": ACME, "user_id": ANN, "file_key": "a workflow's output"}),
        ("datasets", {"id": OTHER, "tenant_id": ACME}),
        ("dataset_queries", {"id": ACME, "dataset_id": OTHER, "created_by": ANN}),
        ("tool_model_invokes", {"id": ACME, "tenant_id": ACME, "user_id": ANN}),
    )

    def command(*arguments):
        return site.command(*arguments, "--tenant", ACME, "--json", section=BOTH)

    hold = command("hold", "add", "--context", held.id, "--reason", "case 7").json
    assert not command("erase", "--owner", ANN, "--yes").json["complete"]
    assert chats.dump() == untouched
    assert ids(chats, "dataset_queries") == set()

    assert site.command("hold", "release", hold["id"], "--reason", "closed", section=BOTH).status == 0
    done = command("erase", "--owner", ANN, "--yes")
    assert done.json["complete"], done.out
    assert (chats.contexts(), runs.contexts()) == ({IDS[1]}, {IDS[2]})


@only("dify", "fast")
def test_an_upload_stays_for_a_knowledge_base_or_another_conversation(site, chats):
    known, shared, _ = (add(chats, id) for id in IDS[:3])
    live = add(chats, IDS[3], RECENT)
    chats.run(
        f"""INSERT INTO documents VALUES ('{ACME}', '{{"upload_file_id": "{part_id(known, "upload")}"}}')""",
        f"UPDATE message_files SET upload_file_id = '{part_id(shared, 'upload')}' WHERE id = '{live.task}'",
    )

    site.sweep(section=BOTH)

    uploads = {part_id(each, "upload") for each in (known, shared, live)}
    assert ids(chats, "upload_files") == uploads | {part_id(live, "offload")}


@only("dify", "fast")
def test_a_member_who_chats_in_the_console_owns_that_conversation(site, chats):
    for id in IDS[:2]:
        add(chats, id, owner=None)
    chats.run(f"UPDATE conversations SET from_account_id = '{BOB}' WHERE id = '{IDS[0]}'")
    assert site.command("hold", "add", "--tenant", ACME, "--owner", BOB, "--reason", "case 7").status == 0

    site.sweep()

    assert chats.contexts() == {IDS[0]}
