"""The console on a large deployment: how long its pages take, and what it costs the worker."""

import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from ebbtide_store.db.database import Database
from tests.console.support import TOKENS, Client, Shop
from tests.support.deployment import Deployment
from tests.support.servers import wait_until

from .backlogs import execute

TENANTS = 10_000
AUDIT_ROWS = 1_000_000
_LOADS = 7
_READERS = 20
# Each page, with words that show that it has its data.
_PAGES = {
    "": "10,000",
    "?page=200": "Page 200",
    "?name=tenant777": "tenant7779",
    "tenant?tenant=tenant7": "Conversations 30 days 10 ",
    "conversation?tenant=tenant7&context=chat7-1": "Still within",
    "find?text=user7@example.test": "10 conversations",
    "erase?tenant=tenant7&owner=user7": "10 conversations",
    "erasures": "No erasure",
    "holds": "Hold 10000",
    "holds?tenant=tenant7": "case 7",
    "trash": "Page 1",
    "audit": "Older",
    "audit?tenant=tenant7": "Older",
    "audit?owner=nobody": "Nothing in the audit matches",
    "changes": "Nothing waits",
}
# Only a worker with a token may have loaded these. Python names each import in the log when asked to.
_LIBRARIES = ("fastapi", "starlette", "uvicorn", "jinja2", "ebbtide_worker.console", "ebbtide_worker.api")


def _fill(url):
    Database(url).close()
    tenants = f"FROM generate_series(1, {TENANTS}) t"
    execute(
        url,
        f"INSERT INTO users SELECT 'user' || t, 'tenant' || t, 'user' || t || '@example.test' {tenants}",
        "INSERT INTO chats SELECT 'chat' || t || '-' || n, 'tenant' || t, 'user' || t, 'title', "
        f"now() - CASE WHEN n = 0 THEN 90 ELSE n END * interval '1 day' {tenants}, generate_series(0, 10) n",
        "INSERT INTO messages SELECT id, 'user', 'text' FROM chats",
        "CREATE INDEX ON messages (chat_id)",
        "CREATE INDEX ON chats (org, updated_at)",
        "CREATE INDEX ON chats (user_id)",
        "INSERT INTO ebbtide_holds (tenant, owner, context, reason, actor, since) "
        f"SELECT 'tenant' || t, 'other' || t, '', 'case ' || t, 'bench', now() {tenants}",
        "INSERT INTO ebbtide_audit (at, batch, position, action, tenant, layout, owner, context, actor, "
        "contexts, messages) SELECT now() - n * interval '2 seconds', n, 0, 'sweep', "
        f"'tenant' || n % {TENANTS} + 1, 'chats', 'user' || n % {TENANTS} + 1, 'gone' || n, 'worker', 1, 2 "
        f"FROM generate_series(1, {AUDIT_ROWS}) n",
        "VACUUM ANALYZE",
    )


def _timed(call, *arguments, **options):
    """Its time in milliseconds, and its result."""
    start = time.perf_counter()
    result = call(*arguments, **options)
    return (time.perf_counter() - start) * 1000, result


def _memory(worker):
    process = psutil.Process(worker.popen.pid)
    return sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True))) / 2**20


def _libraries_loaded(worker):
    imported = {line.rpartition("|")[2].strip() for line in worker.log.splitlines() if "import time:" in line}
    if "celery" not in imported:
        raise RuntimeError("the worker's log does not list its imports")
    return imported & {*_LIBRARIES}


def _started(shop, **environment):
    worker = shop.deployment.start(PYTHONPROFILEIMPORTTIME="1", **environment).ready()
    wait_until(lambda: worker.metric("ebbtide_survey_timestamp_seconds"), "the gauges", 120)
    return worker


def _loads(client, page, words):
    """Milliseconds until the page first has its data, the slowest load till then, and the later loads."""
    start, waiting = time.perf_counter(), []

    def load():
        took, reply = _timed(client.get, f"/console/{page}", follow_redirects=True)
        reply.raise_for_status()
        waiting.append(took)
        return reply.status_code == 200

    wait_until(load, f"the page {page}", 300)
    first = (time.perf_counter() - start) * 1000
    if words not in client.read(page):
        raise RuntimeError(f"the page {page} lacks {words!r}")
    later = [_timed(client.get, f"/console/{page}", follow_redirects=True)[0] for _ in range(_LOADS)]
    return first, max(waiting), later


def _probes_under_load(worker):
    """Each probe's milliseconds, while many readers load pages as fast as they can."""
    over = threading.Event()

    def read():
        with Client(worker, "viewer") as client:
            while not over.is_set():
                for page in ("", "audit", "holds"):
                    client.get(f"/console/{page}").raise_for_status()

    with ThreadPoolExecutor(_READERS) as pool:
        readers = [pool.submit(read) for _ in range(_READERS)]
        try:
            probes = [(time.sleep(0.3), _timed(worker.get, "/readyz"))[1] for _ in range(30)]
        finally:
            over.set()
    for reader in readers:
        reader.result()
    if failed := [reply for _, reply in probes if reply[0] != 200]:
        raise RuntimeError(f"a probe failed: {failed[0]}")
    return [took for took, _ in probes]


def console(postgres, report):
    """10,000 tenants, 100,000 chats, 10,000 holds, 10,000 entries in the trash and a million audit rows"""
    with (
        postgres.database() as url,
        tempfile.TemporaryDirectory() as folder,
        Deployment(Path(folder), url) as site,
    ):
        shop = Shop(site)
        _fill(url)
        # This fills the trash, and leaves the two workers that are compared with the same work: none.
        if (done := site.spawn("ebbtide_worker", "sweep")).status:
            raise RuntimeError(done.err)
        execute(url, "VACUUM ANALYZE")
        plain = _started(shop)
        without, loaded = _memory(plain), _libraries_loaded(plain)
        plain.stop()
        worker = _started(shop, EBBTIDE_API_TOKENS=TOKENS)
        with_token = _memory(worker)
        with Client(worker, "admin") as client:
            loads = {page: _loads(client, page, words) for page, words in _PAGES.items()}
        probes, in_use = _probes_under_load(worker), _memory(worker)
        if _libraries_loaded(worker) != {*_LIBRARIES}:
            raise RuntimeError("the log of a worker with a token does not show the console's libraries")
    for page, (first, _, later) in loads.items():
        report.note(
            f"/console/{page:<46}{statistics.median(later):>5.0f} ms; first data after {first:,.0f} ms"
        )
    report.note(
        f"memory (PSS): {without:.0f} MiB with no token, {with_token:.0f} with one, {in_use:.0f} in use"
    )
    report.at_most(
        "slowest page, median", max(statistics.median(each[2]) for each in loads.values()), 500, " ms"
    )
    report.at_most(
        "slowest load while a report is being made", max(e[1] for e in loads.values()), 500, " ms", floor=1000
    )
    report.at_most(f"slowest /readyz beside {_READERS} readers", max(probes), 1000, " ms")
    report.at_most("console's libraries in a worker with no token", len(loaded), 0, "")
