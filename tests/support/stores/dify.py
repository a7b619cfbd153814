"""Dify's tables, written from its models. Like its migrations, these make no foreign key."""

import json
from uuid import NAMESPACE_OID, uuid5

from ebbtide_store import Swept

from .base import SECRET, Fixture, naive

_TIMES = "created_at timestamp, updated_at timestamp"
_RUN_TIMES = "created_at timestamp, finished_at timestamp"
# "ID" is a uuid. Every table also has an `id`.
_TABLES = {
    "apps": "tenant_id ID, created_by ID",
    "end_users": "tenant_id ID, app_id ID, session_id text, external_user_id text",
    "documents": "data_source_info text, created_by ID",
    "datasets": "tenant_id ID, created_by ID",
    "dataset_queries": "dataset_id ID, content text, created_by ID",
    "tool_model_invokes": "tenant_id ID, user_id ID, prompt_messages text",
    "conversations": f"""app_id ID NOT NULL, app_model_config_id ID, mode text, from_source text,
        from_end_user_id ID, from_account_id ID, name varchar(255) NOT NULL, summary text, introduction text,
        inputs json NOT NULL, {_TIMES}""",
    "messages": f"""conversation_id ID, workflow_run_id ID, from_end_user_id ID, from_account_id ID,
        status text, query text NOT NULL, answer text NOT NULL, message json NOT NULL, inputs json NOT NULL,
        error text, message_metadata text, answer_tokens int, total_price numeric(10, 7), {_TIMES}""",
    "pinned_conversations": "conversation_id ID, created_by ID",
    "saved_messages": "message_id ID, created_by ID",
    "message_annotations": "conversation_id ID, content text",
    "message_feedbacks": f"conversation_id ID, from_end_user_id ID, rating text, content text, {_TIMES}",
    "workflow_conversation_variables": f"conversation_id ID, data text, {_TIMES}",
    "tool_files": "conversation_id ID, tenant_id ID, user_id ID, file_key text",
    "message_files": "message_id ID, upload_file_id ID, created_by ID",
    "message_chains": "message_id ID, input text",
    "message_agent_thoughts": """message_id ID, thought text, tool_input text, observation text,
        tool_process_data text, message text, message_files text, answer text, tokens int, created_by ID""",
    "dataset_retriever_resources": "message_id ID, content text, created_by ID",
    "app_annotation_hit_histories": "message_id ID, question text NOT NULL",
    "upload_files": "tenant_id ID, key text, name text, created_by_role text, created_by ID",
    "workflow_runs": f"""tenant_id ID, app_id ID, workflow_id ID, triggered_from text, graph text,
        status text, inputs text, outputs text, error text, total_tokens bigint, created_by_role text,
        created_by ID, {_RUN_TIMES}""",
    "workflow_node_executions": f"workflow_run_id ID, tenant_id ID, inputs text, created_by ID, {_RUN_TIMES}",
    "workflow_node_execution_offload": "node_execution_id ID, tenant_id ID, file_id ID",
    "workflow_app_logs": "workflow_run_id ID, tenant_id ID, created_by ID",
    "workflow_pauses": "workflow_run_id ID, state_object_key text",
    "workflow_pause_reasons": "pause_id ID, message text",
    "human_input_forms": "workflow_run_id ID, submitted_data text",
    "human_input_form_recipients": "form_id ID, recipient_payload text",
}


class Dify(Fixture):
    """Conversations. Ids are text here, for the rule cases' awkward ones; `id_type` can make them uuids."""

    kind = "dify"
    has_tenant = has_owner = True
    on_sqlite = False
    id_type = "text"
    size = Swept(contexts=1, messages=2)
    links = dict.fromkeys(list(_TABLES)[4:], "id")
    writes = (
        "UPDATE conversations SET updated_at = '{at}' WHERE id = '{id}'",
        "UPDATE messages SET updated_at = '{at}' WHERE conversation_id = '{id}'",
        "UPDATE message_feedbacks SET updated_at = '{at}' WHERE conversation_id = '{id}'",
        """UPDATE workflow_runs SET finished_at = '{at}'
           WHERE id IN (SELECT workflow_run_id FROM messages WHERE conversation_id = '{id}')""",
    )

    def ddl(self):
        return [
            f"CREATE TABLE {table} (id ID PRIMARY KEY, {columns})".replace(" ID", f" {self.id_type}")
            for table, columns in _TABLES.items()
        ]

    def add_many(self, contexts):
        added = super().add_many(contexts)
        # Each workspace has one app, with the same id.
        known = {str(id) for (id,) in self.query("SELECT id FROM apps")}
        self.insert(*(("apps", {"id": id, "tenant_id": id}) for id in {c.tenant for c in added} - known))
        return added

    def keys(self):
        found = {(table, str(id)) for table in self.links for (id,) in self.query(f"SELECT id FROM {table}")}
        return {(each.tenant, each.owner, each.id) for link, each in self._added.items() if link in found}

    def rows(self, c):
        at, words, message = naive(c.at), json.dumps({"text": SECRET}), part_id(c, 0)
        own = {"from_end_user_id": c.owner, "created_at": at, "updated_at": at}
        yield "conversations", own | {"id": c.id, "app_id": c.tenant, "name": SECRET, "inputs": words}
        for n in range(c.messages):
            turn = {"query": SECRET, "answer": SECRET, "message": words, "inputs": words, "status": "normal"}
            links = {"id": part_id(c, n), "conversation_id": c.id, "workflow_run_id": None if n else c.task}
            yield "messages", own | links | turn | {"answer_tokens": 7, "total_price": 0.25}
        of_conversation, of_message = (
            {"id": c.task, "conversation_id": c.id},
            {"id": c.task, "message_id": message},
        )
        yield "message_feedbacks", own | of_conversation | {"rating": "like", "content": SECRET}
        yield "workflow_conversation_variables", of_conversation | {"data": SECRET, "updated_at": at}
        file = {"tenant_id": c.tenant, "user_id": c.owner, "file_key": f"tools/{c.task}"}
        yield "tool_files", of_conversation | file
        yield "message_files", of_message | {"upload_file_id": part_id(c, "upload")}
        yield upload(c, "upload")
        yield "message_chains", of_message | {"input": SECRET}
        yield "message_agent_thoughts", of_message | {"thought": SECRET, "tokens": 3, "created_by": c.owner}
        yield "dataset_retriever_resources", of_message | {"content": SECRET}
        yield "app_annotation_hit_histories", of_message | {"question": SECRET}
        yield from run_rows(c, c.task)


class DifyRuns(Dify):
    kind = "dify-runs"
    options = {"kind": "dify", "variant": "runs"}
    writes = (
        "UPDATE workflow_runs SET finished_at = '{at}' WHERE id = '{id}'",
        "UPDATE workflow_node_executions SET finished_at = '{at}' WHERE workflow_run_id = '{id}'",
    )

    def rows(self, c):
        return run_rows(c, c.id)


def part_id(context, name):
    return str(uuid5(NAMESPACE_OID, f"{context.task}/{name}"))


def upload(c, name):
    own = {
        "id": part_id(c, name),
        "tenant_id": c.tenant,
        "created_by_role": "end_user",
        "created_by": c.owner,
    }
    return "upload_files", own | {"key": f"upload_files/{own['id']}", "name": SECRET}


def run_rows(c, run):
    own = {"tenant_id": c.tenant, "created_by": c.owner, "created_at": naive(c.at), "inputs": SECRET}
    of_run = {"id": c.task, "workflow_run_id": run}
    yield "workflow_runs", own | {"id": run, "status": "succeeded", "outputs": SECRET, "total_tokens": 11}
    for n in range(c.messages):
        yield "workflow_node_executions", own | of_run | {"id": part_id(c, n)}
    offload = {"id": c.task, "node_execution_id": part_id(c, 0), "file_id": part_id(c, "offload")}
    yield "workflow_node_execution_offload", offload
    yield upload(c, "offload")
    yield "workflow_app_logs", of_run | {"tenant_id": c.tenant, "created_by": c.owner}
    yield "workflow_pauses", of_run | {"state_object_key": f"states/{c.task}"}
    yield "workflow_pause_reasons", {"id": c.task, "pause_id": c.task, "message": SECRET}
    yield "human_input_forms", of_run | {"submitted_data": SECRET}
    yield "human_input_form_recipients", {"id": c.task, "form_id": c.task, "recipient_payload": SECRET}
