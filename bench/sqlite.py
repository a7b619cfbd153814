"""How long an agent waits to write to a SQLite file that is being swept at full speed."""

import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

from ebbtide_store.db.database import Database
from tests.support.stores import STORES, Context

from .one_sweep import sweep

CONTEXTS = 5_000


def sqlite_writer(_, report):
    """An agent with SQLite's default settings appends every 20 ms, while 5,000 sessions are swept"""
    for mode in ("wal", "delete"):
        with tempfile.TemporaryDirectory() as folder:
            url = f"sqlite:///{folder}/agent.db"
            store, now = STORES["openai-agents"](url).create(), datetime.now(UTC)
            store.add_many(Context(f"c{n}", now - timedelta(days=60), messages=18) for n in range(CONTEXTS))
            store.add("live", now)
            Database(url).close()
            with closing(sqlite3.connect(f"{folder}/agent.db")) as agent, ThreadPoolExecutor(1) as pool:
                agent.execute(f"PRAGMA journal_mode = {mode}")
                sweeping, waits = pool.submit(sweep, url, store.kind), []
                while not sweeping.done():
                    start = time.perf_counter()
                    # "database is locked" would end the benchmark.
                    agent.execute(
                        "INSERT INTO agent_messages (session_id, message_data) VALUES ('live', '{}')"
                    )
                    agent.commit()
                    waits.append(time.perf_counter() - start)
                    time.sleep(0.02)
            if (run := sweeping.result()).contexts != CONTEXTS:
                raise RuntimeError(f"{CONTEXTS} contexts should have gone: {run}")
        report.note(
            f"journal_mode = {mode}: {CONTEXTS / run.seconds:,.0f} a second, beside {len(waits)} writes"
        )
        report.at_most(f"journal_mode = {mode}: longest write", max(waits) * 1000, 250, " ms", floor=500)
