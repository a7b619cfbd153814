"""`sweep_orphans` on every layout. tests/trash/test_orphans.py has the rules."""

import sqlite3
from contextlib import closing

from tests.layouts.support import OLD, RECENT, on
from tests.support.data import DAY, NOW
from tests.support.stores import PRESETS, STORES
from tests.trash.support import everything

# The tables from which the program, or someone by hand, deletes a conversation.
ROOTS = {
    "a2a-sdk": ["tasks"],
    "a2a-rs": ["tasks", "contexts", "context_state"],
    "adk": ["sessions"],
    "langgraph": ["checkpoints"],
    "openai-agents": ["agent_sessions"],
    "custom": ["chats"],
    "open-webui": ["chat"],
    "agno": ["agno_sessions"],
    "mastra": ["mastra_threads"],
    "dify": ["conversations"],
}
assert ROOTS.keys() <= (STORES | PRESETS).keys()


def delete_without_cascades(tables, names):
    statements = [f'DELETE FROM "{name}"' for name in names]
    if tables.postgres:
        tables.run("SET LOCAL session_replication_role = replica", *statements)
        return
    with closing(sqlite3.connect(tables.url.removeprefix("sqlite:///"))) as connection:
        connection.executescript(";".join(statements))


@on(kinds=ROOTS, modes=["fast", "sqlite"])
def test_all_that_a_deleted_conversation_left_goes_and_nothing_of_a_live_one(site, tables):
    tables.add("deleted", OLD - 100 * DAY)
    delete_without_cascades(tables, ROOTS[tables.kind])
    left_behind = {row for name, rows in everything(site.url).items() if name in tables.links for row in rows}
    assert left_behind
    for id in ("live", "live too"):
        tables.add(id, RECENT)
    live = {
        name: [row for row in rows if row not in left_behind] for name, rows in everything(site.url).items()
    }
    site.sweep(now=NOW - 31 * DAY, sweep_orphans=True)

    site.sweep(sweep_orphans=True)

    assert everything(site.url) == live
