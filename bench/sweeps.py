"""How fast a backlog goes, how that scales, and what it costs a live writer."""

import contextlib
import itertools
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ebbtide_store import Store

from .backlogs import A2aRs, Native, bare_loop, bulk_delete, connect, copy_of, execute, rows_left
from .one_sweep import sweep

CONTEXTS = 20_000
ROUNDS = 3


def _timed(delete, layout, url):
    start = time.perf_counter()
    delete(layout, url)
    return time.perf_counter() - start


def take_turns(postgres, layout, contestants, rounds=ROUNDS):
    """Each one's median rate. A contestant is a database to copy, and a function that times its deletion.

    Every turn must leave half of every table.
    """
    seconds = {name: [] for name in contestants}
    for _, (name, (original, delete)) in itertools.product(range(rounds), contestants.items()):
        half = [rows // 2 for rows in rows_left(layout, original)]
        with copy_of(postgres, original) as url:
            seconds[name].append(delete(url))
            if (left := rows_left(layout, url)) != half:
                raise RuntimeError(f"{name} left {left} rows of {layout.tables}, not {half}")
    return {name: CONTEXTS / 2 / statistics.median(each) for name, each in seconds.items()}


def describe_rates(layout, rates):
    return f"{layout.name}, contexts a second: " + ", ".join(f"{n} {r:,.0f}" for n, r in rates.items())


def _race(postgres, report, layout, rivals):
    """ebbtide's rate as a multiple of each rival's."""
    deleters = rivals | {"ebbtide": lambda url: sweep(url, layout.name).seconds}
    with postgres.database() as original:
        layout.fill(original, CONTEXTS)
        Store.open(original).close()
        rates = take_turns(postgres, layout, {name: (original, each) for name, each in deleters.items()})
    report.rates[layout.name] = rates
    report.note(describe_rates(layout, rates))
    return {name: rates["ebbtide"] / rate for name, rate in rates.items()}


def _yardsticks(layout):
    return {
        "bulk DELETE": partial(_timed, bulk_delete, layout),
        "bare loop": partial(_timed, bare_loop, layout),
    }


def rates(postgres, report):
    """20,000 contexts of 19 rows, half of them expired"""
    for layout in (Native, A2aRs):
        ratio = _race(postgres, report, layout, _yardsticks(layout))
        report.at_least(f"{layout.name}: rate / bulk DELETE", ratio["bulk DELETE"], 0.5, floor=0.25)
        report.note(f"{layout.name}: rate / bare loop {ratio['bare loop']:.2f}x")


def frameworks(postgres, report):
    """The same, against a loop over the framework's own delete call"""
    from .frameworks import Adk, LangGraph

    for layout, others in ((LangGraph, _yardsticks(LangGraph)), (Adk, {})):
        ratio = _race(postgres, report, layout, {"own loop": layout.loop} | others)
        report.at_least(f"{layout.name}: rate / own loop", ratio["own loop"], 5, floor=1)


def _median_sweeps(postgres, layout, backlogs, **how):
    """For each (contexts, expired). They take turns, so that a drift in the machine's speed hits all."""
    runs = [[] for _ in backlogs]
    with contextlib.ExitStack() as stack:
        originals = [stack.enter_context(postgres.database()) for _ in backlogs]
        for original, (contexts, _) in zip(originals, backlogs, strict=True):
            layout.fill(original, contexts, **how)
            Store.open(original).close()
        for _, (n, original) in itertools.product(range(ROUNDS), enumerate(originals)):
            with copy_of(postgres, original) as url:
                runs[n].append(run := sweep(url, layout.name))
            if run.contexts != backlogs[n][1]:
                raise RuntimeError(f"{backlogs[n][1]} contexts should have gone: {run}")
    return [sorted(each)[ROUNDS // 2] for each in runs]


def scale(postgres, report):
    """Ten times the data, and one very long context"""
    for layout in (A2aRs, Native):
        small, large = _median_sweeps(postgres, layout, [(n, n // 2) for n in (CONTEXTS, 10 * CONTEXTS)])
        report.note(f"{layout.name}: " + "; ".join(map(_describe, (small, large))))
        report.at_most(f"{layout.name}: time per context", large.seconds / 10 / small.seconds, 1.3, floor=1.6)
        report.at_most(f"{layout.name}: peak memory", large.peak_mib / small.peak_mib, 1.15)
    [long] = _median_sweeps(postgres, Native, [(1, 1)], expired_if="true", messages=100_000)
    report.note(f"100,000 messages: {_describe(long)}")
    report.at_most("one context of 100,000 messages: peak memory", long.peak_mib / small.peak_mib, 1.15)


def _describe(run):
    return f"{run.contexts:,} in {run.seconds:.2f} s, {run.peak_mib:.0f} MiB"


def writer(postgres, report):
    """An agent appends to live conversations, 2 ms apart, while 100,000 others are swept"""
    with postgres.database() as url:
        Native.fill(url, 10 * CONTEXTS)
        with connect(url) as connection:
            connection.execute("CHECKPOINT")
            live = connection.execute("SELECT id FROM ebbtide_contexts ORDER BY updated_at DESC LIMIT 1000")
            contexts = itertools.cycle([context for (context,) in live])
        with Store.open(url) as store, ThreadPoolExecutor(1) as pool:
            conversations = store.tenant("acme").conversations

            def write_until(over):
                """An error here ends the benchmark."""
                calls = []
                while not over():
                    start = time.time()
                    conversations.append(next(contexts), {"role": "user", "text": "Where is my order?"})
                    calls.append((start, time.time() - start))
                    time.sleep(0.002)
                return calls

            def write_quietly():
                end = time.time() + 10
                return [seconds for _, seconds in write_until(lambda: time.time() > end)]

            quiet = write_quietly()
            sweeping = pool.submit(sweep, url, "native")
            calls, run = write_until(sweeping.done), sweeping.result()
            # Again, since the machine's speed drifts. First settle what the sweep left to write and vacuum.
            execute(url, "VACUUM", "CHECKPOINT")
            quiet += write_quietly()
    beside = [seconds for at, seconds in calls if 0 < at - run.started < run.seconds]
    p99 = [statistics.quantiles(side, n=100)[98] * 1000 for side in (quiet, beside)]
    report.note(
        f"p99 {p99[0]:.2f} ms quiet, {p99[1]:.2f} ms over {len(beside):,} writes beside the sweep; no errors"
    )
    report.note(f"the sweep: {_describe(run)}")
    report.at_most("writer's p99 / quiet", p99[1] / p99[0], 2, floor=3.5)
