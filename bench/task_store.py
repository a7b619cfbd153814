"""The task store against the SDK's own, and against itself when ten times as large.

The two sides of each ratio take turns call by call, so that a busy machine slows both. Times are medians.
"""

import asyncio
import contextlib
import statistics
import time
import uuid
from functools import partial

import psycopg
from a2a.auth.user import User
from a2a.helpers import new_text_artifact, new_text_message
from a2a.server.context import ServerCallContext
from a2a.server.tasks import DatabaseTaskStore
from a2a.types import ListTasksRequest, Task, TaskState
from sqlalchemy.ext.asyncio import create_async_engine

from ebbtide_store import Store
from ebbtide_store.a2a import A2ATaskStore

from .backlogs import execute

SAVED = 1_000
PAGES = 100
CREATES = 300


class Alice(User):
    is_authenticated = True
    user_name = "alice"


def sample_task():
    task = Task(id=str(uuid.uuid4()), context_id=str(uuid.uuid4()))
    task.status.state = TaskState.TASK_STATE_WORKING
    task.status.timestamp.GetCurrentTime()
    task.history.extend(new_text_message("Where is my order? " * 10) for _ in range(4))
    task.artifacts.append(new_text_artifact("answer", "It left the depot today. " * 20))
    return task


def compare(report, name, times, target):
    first, second = (statistics.median(side) * 1000 for side in times)
    what = f"{name} ({first:.2f} / {second:.2f} ms)"
    if target:
        report.at_most(what, first / second, target, floor=1.25 * target)
    else:
        report.note(f"{what:<52}{first / second:11.2f}x")


def turns(arguments):
    for n, argument in enumerate(arguments):
        for side in (n % 2, 1 - n % 2):
            yield side, argument


async def against_the_sdk(postgres, report):
    report.note(f"The adapter / the SDK's DatabaseTaskStore on asyncpg; {SAVED:,} tasks of one owner")
    context = ServerCallContext(user=Alice(), tenant="acme")
    with postgres.database() as url, Store.open(url) as store:
        engine = create_async_engine(url.replace("postgresql://", "postgresql+asyncpg://"))
        sides = (A2ATaskStore(store), DatabaseTaskStore(engine))

        async def race(name, method, arguments):
            times = ([], [])
            for side, argument in turns(arguments):
                start = time.perf_counter()
                await getattr(sides[side], method)(argument, context)
                times[side].append(time.perf_counter() - start)
            compare(report, name, times, 1)

        tasks = [sample_task() for _ in range(SAVED)]
        await race("save, new", "save", tasks)
        for task in tasks:
            task.status.state = TaskState.TASK_STATE_COMPLETED
            task.status.timestamp.GetCurrentTime()
        await race("save, changed", "save", tasks)
        execute(url, "VACUUM ANALYZE")
        await race("get", "get", [task.id for task in tasks])
        whole = ListTasksRequest(include_artifacts=True)
        await race("list, 50 whole tasks", "list", [whole] * PAGES)
        ours, theirs = [await side.list(whole, context) for side in sides]
        if ours.tasks != theirs.tasks or ours.total_size != theirs.total_size:
            raise RuntimeError("the two stores gave different pages")
        await engine.dispose()


def fill(url, tenants, each):
    rows = f"FROM generate_series(1, {tenants}) t, generate_series(1, {each}) n"
    when = "now() - n * interval '1 second'"
    with psycopg.connect(url) as connection:
        connection.execute(
            "INSERT INTO ebbtide_contexts (tenant, id, owner, created_at, updated_at) "
            f"SELECT 'tenant' || t, md5(n::text), 'user' || n % 100, {when}, {when} {rows}"
        )
        connection.execute(
            "INSERT INTO ebbtide_tasks (tenant, id, context_id, owner, state, data, version, created_at, "
            "updated_at) SELECT 'tenant' || t, md5('task' || n), md5(n::text), 'user' || n % 100, "
            f"'completed', to_json(repeat('x', 500))::text, 1, {when}, {when} {rows}"
        )
        connection.execute(
            "INSERT INTO ebbtide_task_counts SELECT tenant, count(*) FROM ebbtide_tasks GROUP BY tenant"
        )
    execute(url, "VACUUM ANALYZE")


def growth(postgres, report, tenants, target):
    report.note(f"100,000 tasks in {tenants} tenant(s) / 10,000 tasks in one")
    with contextlib.ExitStack() as stack:
        sides = []
        for shape in ((tenants, 100_000 // tenants), (1, 10_000)):
            url = stack.enter_context(postgres.database())
            sides.append(stack.enter_context(Store.open(url, max_tasks=200_000)).tenant("tenant1").tasks)
            fill(url, *shape)

        def race(name, calls):
            times = ([], [])
            for side, call in turns(calls):
                start = time.perf_counter()
                call(sides[side])
                times[side].append(time.perf_counter() - start)
            compare(report, name, times, target)

        def create(task_id, tasks):
            tasks.create(task_id, context_id=task_id, owner="user1", data={"step": 1})

        race("first page", [lambda tasks: tasks.list()] * PAGES)
        race("first page, one owner", [lambda tasks: tasks.list(owner="user1")] * PAGES)
        race("create", [partial(create, uuid.uuid4().hex) for _ in range(CREATES)])


def tasks(postgres, report):
    """The native task store"""
    asyncio.run(against_the_sdk(postgres, report))
    growth(postgres, report, tenants=10, target=2)
    # Ten times past the default cap, where a page's exact total has ten times as much to count.
    growth(postgres, report, tenants=1, target=None)
