"""For each layout, every way in which its framework can write to a context.

In a statement, {id} is the context, {task} its task, {at} a recent time, and {n} a number of its own.
"""

from tests.layouts.support import RECENT
from tests.support.stores.base import naive
from tests.support.stores.langgraph import checkpoint_id

_CHECKPOINT = """INSERT INTO checkpoints (thread_id, checkpoint_ns, checkpoint_id, checkpoint, metadata)
    VALUES ('{id}', 'NAMESPACE', '{uuid}', '{{"ts": "{at}Z"}}', '{{}}')"""

# Inserts that no row lock holds up.
UNBLOCKED = {
    "a2a-sdk": [
        """INSERT INTO tasks (id, context_id, kind, owner, last_updated, status)
           VALUES ('new{n}', '{id}', 'task', 'u1', '{at}', '{{"state": "TASK_STATE_COMPLETED"}}')"""
    ],
    "langgraph": [_CHECKPOINT.replace("NAMESPACE", namespace) for namespace in ("", "subgraph:1")],
    "a2a-rs": [
        """INSERT INTO tasks (id, context_id, status_state, updated_at)
           VALUES ('new{n}', '{id}', 'completed', '{at}')""",
        "INSERT INTO context_state VALUES ('context', '{id}', 'new', '', '{at}')",
    ],
    "milo": ["INSERT INTO a2a_tasks VALUES ('new{n}', 'acme', '{id}', 'TASK_STATE_FAILED', 1, '1', '{at}')"],
}
_OTHERS = {
    "native": ["UPDATE ebbtide_contexts SET updated_at = '{at}' WHERE id = '{id}'"],
    "a2a-sdk": ["UPDATE tasks SET last_updated = '{at}' WHERE id = '{task}'"],
    "adk": [
        "UPDATE sessions SET update_time = '{at}' WHERE id = '{id}'",
        # As when a later append has moved update_time back.
        "INSERT INTO events VALUES ('new', 'acme', 'u1', '{id}', 'i', '{at}', NULL)",
    ],
    "langgraph": [],
    "openai-agents": ["UPDATE agent_sessions SET updated_at = '{at}' WHERE session_id = '{id}'"],
    "a2a-rs": [
        "UPDATE contexts SET owner = owner WHERE id = '{id}'",
        "UPDATE tasks SET version = 2 WHERE id = '{task}'",
        "INSERT INTO task_history (task_id, timestamp, status_state) VALUES ('{task}', '{at}', 'completed')",
        """INSERT INTO context_digests (context_id, covers_through_seq, summary, created_at)
           VALUES ('{id}', 2, '', '{at}')""",
        "UPDATE context_state SET updated_at = '{at}' WHERE scope_key = '{id}'",
    ],
    "milo": [
        "UPDATE conversations SET last_active_at = '{at}' WHERE context_id = '{id}'",
        "UPDATE a2a_tasks SET updated_at = '{at}' WHERE task_id = '{task}'",
    ],
    "custom": [
        "UPDATE chats SET updated_at = '{at}' WHERE id = '{id}'",
        "INSERT INTO chat_turns VALUES ('new{n}', '{id}', '', '{at}')",
    ],
}
WRITES = {kind: [*others, *UNBLOCKED.get(kind, [])] for kind, others in _OTHERS.items()}


def fill(statement, context, n=0):
    return statement.format(
        id=context.id, task=context.task, at=naive(RECENT), uuid=checkpoint_id(RECENT), n=n
    )
