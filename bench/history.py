"""Trimming the history of live threads, against LangGraph's own `prune`."""

import statistics
import time

from ebbtide_store.db.database import Database

from .backlogs import connect, copy_of, execute, rows_left
from .one_sweep import sweep

# How many threads, and how many turns each has had.
SHAPES = ((2000, 5), (100, 100))
ROUNDS = 3


def _fill(url, threads, turns):
    """The library writes one thread, and the others are copies of it."""
    from langgraph.checkpoint.postgres import PostgresSaver

    from tests.langgraph.support import Chat

    from .frameworks import LangGraph

    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        Chat(saver).talk("thread", turns)
    for table in LangGraph.tables:
        renamed = "jsonb_populate_record(original, jsonb_build_object('thread_id', md5(n::text)))"
        copies = f"generate_series(2, {threads}) n, {table} original, {renamed} copy"
        execute(url, f"INSERT INTO {table} SELECT copy.* FROM {copies} ORDER BY n")
    execute(url, "VACUUM ANALYZE")
    Database(url).close()


def _prune(url):
    from langgraph.checkpoint.postgres import PostgresSaver

    with PostgresSaver.from_conn_string(url) as saver, connect(url) as connection:
        start = time.perf_counter()
        ids = [id for (id,) in connection.execute("SELECT DISTINCT thread_id FROM checkpoints")]
        saver.prune(ids, strategy="keep_latest")
        return time.perf_counter() - start


def _trim(url):
    return sweep(url, "langgraph", 'keep_history = "1s"').seconds


def history(postgres, report):
    """Live LangGraph threads are cut down to their newest checkpoint"""
    from .frameworks import LangGraph

    for threads, turns in SHAPES:
        seconds, left = {_prune: [], _trim: []}, set()
        with postgres.database() as original:
            _fill(original, threads, turns)
            for contestant in [*seconds] * ROUNDS:
                with copy_of(postgres, original) as url:
                    seconds[contestant].append(contestant(url))
                    left.add(tuple(rows_left(LangGraph, url)))
        if len(left) > 1:
            raise RuntimeError(f"they left different numbers of rows in {LangGraph.tables}: {left}")
        theirs, ours = map(statistics.median, seconds.values())
        report.note(f"{threads:,} threads of {turns} turns: prune {theirs:.2f} s, ebbtide {ours:.2f} s")
        report.at_least(f"threads of {turns} turns: rate / prune", theirs / ours, 1.5, floor=1.25)
