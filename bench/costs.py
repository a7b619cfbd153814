"""How the cost of everyday work grows with holds, held work, tenants and tables."""

import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from ebbtide_schedules.policy import policy_file
from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from ebbtide_worker import logs
from ebbtide_worker.erasure import erasure
from ebbtide_worker.sweep.runner import Runner
from tests.outbox.support import SECRET, Receiver
from tests.support.deployment import Deployment
from tests.support.servers import Redis, wait_until

from .backlogs import TEXT, execute, scalar, seeds, times
from .service import cpu_seconds

_OTHERS = """SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"""
_ROWS_READ = """
    SELECT sum(seq_tup_read + coalesce(by_index, 0)) FROM pg_stat_user_tables AS t,
        LATERAL (SELECT sum(idx_tup_read) AS by_index FROM pg_stat_user_indexes WHERE relid = t.relid) AS i
    WHERE relname LIKE '{}'"""
_LAYOUT = """
    [layouts.chats]
    kind = "custom"
    table = "chats"
    key = "id"
    time = "updated_at"
    tenant = "org"
    owner = "user_id"
    {root}
    [[layouts.chats.children]]
    table = "messages"
    key = "chat_id"
    time = "sent_at"
    {child}
"""
_PLAIN = _LAYOUT.format(root="", child="")
_WINDOW = '[defaults]\nkeep_contexts = "30d"\n'
_IDLE_SECONDS = 60
_UNRELATED = """CREATE TABLE stock_{0} (id integer PRIMARY KEY, part_id integer REFERENCES stock_{1},
    name varchar(80), price numeric, quantity integer, created_at timestamptz, updated_at timestamptz)"""


def _fill(url, contexts, messages=2, **backlog):
    execute(
        url,
        seeds(contexts, **backlog),
        "CREATE TABLE chats AS SELECT id, tenant AS org, owner AS user_id, at AS updated_at FROM seed",
        f"CREATE TABLE messages AS SELECT id AS chat_id, owner AS author, {TEXT} AS body, "
        f"CAST(NULL AS text) AS file, at AS sent_at {times(messages)}",
        "ALTER TABLE chats ADD PRIMARY KEY (id)",
        "ALTER TABLE messages ADD FOREIGN KEY (chat_id) REFERENCES chats",
        "CREATE INDEX ON messages (chat_id)",
        "CREATE INDEX ON messages (author)",
        "CREATE INDEX ON messages (file)",
        "CREATE INDEX ON chats (user_id)",
    )
    Database(url).close()


@contextmanager
def _deployment(url, policy, broker=None):
    with tempfile.TemporaryDirectory() as folder, Deployment(Path(folder), url, broker) as deployment:
        deployment.policy(policy)
        yield deployment


def _command(deployment, line, status=0):
    done = deployment.spawn("ebbtide_worker", *line.split())
    if done.status != status:
        raise RuntimeError(f"{line} exited with {done.status}: {done.out[-500:]}{done.err[-500:]}")


def _rows_read(deployment, line, tables="%"):
    """How many rows of these tables one command reads."""
    return _rows_read_by(deployment.url, lambda: _command(deployment, line), tables)


def _rows_read_by(url, work, tables="%"):
    def so_far():
        # A connection reports its counts as it ends.
        wait_until(lambda: not scalar(url, _OTHERS), "the connections to end")
        return int(scalar(url, _ROWS_READ.format(tables)))

    execute(url, "VACUUM ANALYZE")
    before = so_far()
    work()
    return so_far() - before


def _place_holds(url, count):
    """Half on owners and half on contexts. None covers anything, so every sweep has the same work."""
    with closing(Database(url)) as database:
        execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
        for number in range(count):
            scope = {"owner" if number % 2 else "context": f"held-{number}"}
            holds.add(database, "acme", **scope, reason="bench", actor="bench")


def many_holds(postgres, report):
    """2,000 chats of one tenant, half of them expired, with 1,000 holds and with 10,000"""
    reads = {"plan": [], "sweep": [], "status": []}
    for count in (1_000, 10_000):
        with postgres.database() as url, _deployment(url, f'{_WINDOW}keep_deleted = "7d"\n{_PLAIN}') as site:
            _fill(url, 2_000)
            _place_holds(url, count)
            # The first command that writes copies the holds to the journal, once.
            _command(site, "janitor")
            for line, counts in reads.items():
                counts.append(_rows_read(site, line))
    for line, (few, many) in reads.items():
        report.note(f"{line} read {few:,} and {many:,} rows")
        report.at_most(f"{line}: rows read with ten times the holds", many / few, 2)


def many_choices(postgres, report):
    """A sweep of 500 tenants that choose their windows, and of 5,000; one chat in twenty has expired"""
    chosen = '[windows_from]\ntable = "orgs"\ntenant = "id"\nkeep_contexts = "days"\nunit = "d"'
    policy = f"{_WINDOW}{chosen}\n{_PLAIN}"
    reads = []
    for tenants in (500, 5_000):
        with postgres.database() as url, _deployment(url, policy) as site:
            _fill(url, 20 * tenants, expired_if="n % 20 = 0", tenants=tenants)
            execute(
                url,
                "CREATE TABLE orgs AS SELECT DISTINCT org AS id, 31 + abs(hashtext(org)) % 20 AS days "
                "FROM chats",
                "ALTER TABLE orgs ADD PRIMARY KEY (id)",
            )
            reads.append(_rows_read(site, "sweep"))
            if (left := scalar(url, "SELECT count(*) FROM chats")) != 19 * tenants:
                raise RuntimeError(f"{left} chats are left of {20 * tenants}")
    report.note("{:,} and {:,} rows".format(*reads))
    report.at_most("rows read with ten times the tenants", reads[1] / reads[0], 12)


def many_tables(postgres, report):
    """2,000 chats, half of them expired, alone and beside 3,000 unrelated tables"""
    seconds = {"sweep": [], "status": [], "erase --tenant acme --owner user1 --yes": [], "doctor": []}
    for tables in (0, 3_000):
        with postgres.database() as url, _deployment(url, f"{_WINDOW}{_PLAIN}") as site:
            _fill(url, 2_000)
            execute(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET synchronous_commit = off")
            execute(
                url, *(_UNRELATED.format(number, max(number - 1, 0)) for number in range(tables)), "ANALYZE"
            )
            for line, taken in seconds.items():
                started = time.perf_counter()
                _command(site, line)
                taken.append(time.perf_counter() - started)
    for line, (alone, among_many) in seconds.items():
        report.note(f"{line.split()[0]} took {alone:.1f} s and {among_many:.1f} s")
        report.at_most(f"{line.split()[0]}: time with the tables / without", among_many / alone, 2)


def full_night(postgres, report):
    """A night of 40,000 chats with redaction, authors, files, orphans, the trash and a trigger"""
    with tempfile.TemporaryDirectory() as files, postgres.database() as url:
        layout = _LAYOUT.format(
            root='sweep_orphans = true\nmay_change = ["totals"]',
            child='author = "author"\nredact = ["body"]\n'
            f'files = {{ column = "file", at = "file://{files}" }}',
        )
        _fill(url, 40_000, expired_if="n % 20 = 0", tenants=100)
        execute(
            url,
            "UPDATE chats SET updated_at = updated_at - interval '20 days' WHERE id LIKE '0%'",
            "UPDATE messages SET sent_at = sent_at - interval '20 days' WHERE chat_id LIKE '0%'",
            "ALTER TABLE messages ADD id serial PRIMARY KEY",
            "CREATE TABLE totals (org text, deleted integer)",
            "CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql "
            "AS 'BEGIN INSERT INTO totals VALUES (OLD.org, 1); RETURN NULL; END'",
            "CREATE TRIGGER tally AFTER DELETE ON chats FOR EACH ROW EXECUTE FUNCTION tally()",
        )
        with _deployment(url, f'{_WINDOW}redact_after = "14d"\nkeep_deleted = "7d"\n{layout}') as site:
            reads = _rows_read(site, "sweep", "chats")
        redacted = scalar(url, "SELECT count(DISTINCT chat_id) FROM messages WHERE body IS NULL")
        report.note(
            f"{40_000 - scalar(url, 'SELECT count(*) FROM chats'):,} deleted, and {redacted:,} redacted"
        )
    report.at_most("reads of the main table", reads / 40_000, 6, "")


def erasures(postgres, report):
    """Erasing 25 rows among 500,000, fully indexed: one person, and then a hundred who wait together"""
    chats, layout = 100_000, _LAYOUT.format(root="", child='author = "author"')
    with postgres.database() as url, _deployment(url, f'{_WINDOW}keep_deleted = "7d"\n{layout}') as site:
        _fill(url, chats + 2_000, messages=4, expired_if=f"n > {chats}", people=chats // 5)
        _command(site, "sweep")
        one = _rows_read(site, "erase --tenant acme --owner user10000 --yes")
        hundred = _rows_read_by(url, lambda: _erase_together(site, [f"user{10_001 + n}" for n in range(100)]))
        if (left := scalar(url, "SELECT count(*) FROM chats")) != chats - 5 * 101:
            raise RuntimeError(f"{left} chats are left of {chats}")
    report.note(f"one read {one:,} rows, and a hundred read {hundred:,}, with 2,000 entries in the trash")
    report.at_most("one erasure: rows read / rows of the main table", one / chats, 1)
    report.at_most("a hundred erasures: rows read / those of one", hundred / one, 20)


def _erase_together(site, people):
    """Does what the API does for each request, and then what a worker does with all that are due."""
    logs.configure("error")
    policy = policy_file.load(site.policy_path).policy
    with closing(Database(site.url)) as database:
        runner = Runner(database, "bench")
        bound = erasure.prepare(runner, policy)
        for person in people:
            erasure.request(runner, bound, erasure.Scope("acme", person), None)
        receipts = erasure.Eraser(runner, lambda: policy).carry_on_erasures()
    if [receipt.state for receipt in receipts] != ["complete"] * len(people):
        raise RuntimeError("not every erasure is complete")


def idle_with_held_work(postgres, report):
    """An idle worker with 10,000 each of holds, held erasures and held events, and one with none"""
    with Receiver() as receiver:
        policy = f'{_WINDOW}[webhook]\nurl = "{receiver.url}"\n{_PLAIN}'
        shares = [_idle_share(postgres, policy, held) for held in (0, 10_000)]
        if receiver.requests:
            raise RuntimeError("an event of a held chat was sent")
    report.note("the worker and PostgreSQL used {:.1f}% and {:.1f}% of a core".format(*shares))
    report.at_most("CPU with all that is held / with none", shares[1] / shares[0], 2)


def _idle_share(postgres, policy, held):
    with postgres.database() as url, Redis() as redis, _deployment(url, policy, redis.url) as site:
        _fill(url, 10_000 + held, expired_if="n > 10000")
        if held:
            _hold_everything(site, held)
        execute(url, "VACUUM ANALYZE")
        worker = site.start(EBBTIDE_WEBHOOK_SECRET=SECRET).ready()
        processes = psutil.Process(worker.popen.pid), psutil.Process(postgres.process.pid)
        # It first looks at each piece of held work once.
        time.sleep(_IDLE_SECONDS)
        before = sum(map(cpu_seconds, processes))
        time.sleep(_IDLE_SECONDS)
        return 100 * (sum(map(cpu_seconds, processes)) - before) / _IDLE_SECONDS


def _hold_everything(site, count):
    """Leaves events of swept chats, and erasures, that wait under a hold on their tenant."""
    _command(site, "sweep")
    _place_holds(site.url, count - 1)
    _command(site, "hold add --tenant acme --reason bench")
    _command(site, "erase --tenant acme --owner user1 --yes", status=1)
    # Copies of that request, each for another person. Making them one by one would take many minutes.
    execute(
        site.url,
        f"""INSERT INTO ebbtide_erasures
            SELECT (jsonb_populate_record(e, jsonb_build_object(
                'id', 'copy' || n, 'scope', 'copy' || n, 'owner', 'person' || n))).*
            FROM ebbtide_erasures e, generate_series(2, {count}) n""",
    )
    _command(site, "janitor")
