"""The doctor's drafts for programs that have no preset, on the tables that their own migrations make."""

import json
import subprocess
from pathlib import Path
from uuid import UUID

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from tests.doctor.support import OLD, Application
from tests.programs.support import installed, offline

pytestmark = pytest.mark.slow

# As Phoenix's models have it. Its migrations rely on these names.
PHOENIX_NAMES = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "ck": "ck_%(table_name)s_`%(constraint_name)s`",
    "fk": "fk_%(table_name)s_%(column_0_name)s_%(referred_table_name)s",
    "pk": "pk_%(table_name)s",
}


@pytest.fixture
def app(deployment):
    return Application(deployment)


def migrate_phoenix(app):
    (folder,) = installed("phoenix").glob("lib/*/site-packages/phoenix/db/migrations")
    options = {"target_metadata": sa.MetaData(naming_convention=PHOENIX_NAMES)}
    with (
        app.engine.begin() as connection,
        Operations.context(MigrationContext.configure(connection, opts=options)),
    ):
        for revision in reversed(list(ScriptDirectory(str(folder)).walk_revisions())):
            revision.module.upgrade()


def migrate_flowise(app):
    node, flowise = installed("node") / "bin/node", installed("flowise") / "package"
    script = Path(__file__).with_name("drivers") / "flowise_migrations.cjs"
    command = [node, script, flowise, app.engine.name.removesuffix("ql")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        app.engine.begin() as connection,
        subprocess.Popen(command, env=offline(app.deployment.folder), **pipes) as migrations,
    ):
        if app.engine.name == "postgresql":
            # TypeORM does this before any migration.
            connection.exec_driver_sql('CREATE EXTENSION "uuid-ossp"')
        for request in map(json.loads, migrations.stdout):
            if "table" in request:
                answer = [each["name"] for each in sa.inspect(connection).get_columns(request["table"])]
            else:
                rows = connection.exec_driver_sql(request["sql"], execution_options={"no_parameters": True})
                answer = [dict(row) for row in rows.mappings()] if rows.returns_rows else []
            print(json.dumps(answer, default=str), file=migrations.stdin, flush=True)
    assert migrations.returncode == 0


def test_phoenix(app):
    migrate_phoenix(app)
    app.add("projects", id=7, name="agent")
    made = {"created_at": OLD, "updated_at": OLD}
    counts = [
        "cumulative_error_count",
        "cumulative_llm_token_count_prompt",
        "cumulative_llm_token_count_completion",
    ]
    span = {"name": "llm", "span_kind": "LLM", "attributes": "{}", "events": "[]", "status_message": ""}
    note = {"name": "quality", "metadata": "{}", "annotator_kind": "HUMAN", "source": "APP", "identifier": ""}

    def converse(n, last_write):
        began = {"start_time": OLD, "end_time": OLD}
        app.add("project_sessions", id=n, session_id=f"s{n}", project_id=7, **began)
        app.add("project_session_annotations", id=n, project_session_id=n, **note, **made)
        app.add("traces", id=n, project_rowid=7, trace_id=f"t{n}", project_session_rowid=n, **began)
        times = {"start_time": last_write, "end_time": last_write}
        app.add("spans", id=n, trace_rowid=n, span_id=f"p{n}", **span, **times, **dict.fromkeys(counts, 0))
        app.add("span_annotations", id=n, span_rowid=n, **note, **made)
        app.add("span_costs", id=n, span_rowid=n, trace_rowid=n, span_start_time=OLD, total_cost=0.5)
        app.add("span_cost_details", id=n, span_cost_id=n, token_type="input", is_prompt=True)

    app.sweeps_the_idle_conversation_whole("project_sessions", converse)

    children = app.children("project_sessions")
    assert children.index("traces") < children.index("spans") < children.index("span_costs")
    assert not [table for table in children if table.startswith(("dataset", "experiment"))]


def test_flowise(app):
    migrate_flowise(app)
    flow, workspace = str(UUID(int=100)), str(UUID(int=101))

    def converse(n, last_write):
        chat = {"chatflowid": flow, "chatId": f"chat-of-{n}"}
        for turn, time in enumerate([OLD, last_write]):
            id = str(UUID(int=10 * n + turn))
            app.add("chat_message", id=id, role="apiMessage", content="hello", createdDate=time, **chat)
        app.add("chat_message_feedback", id=id, messageId=id, rating="THUMBS_UP", createdDate=OLD, **chat)

    lead = {"name": "Ann", "email": "ann@example.test", "phone": "", "createdDate": OLD}
    app.add("lead", id=workspace, chatflowid=flow, chatId="chat-of-2", **lead)

    app.sweeps_the_idle_conversation_whole("chat_message", converse)

    assert "chat_message_feedback" in app.children("chat_message")
    assert "Open question: lead" in app.text
