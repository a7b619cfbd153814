"""A worker without Celery: the test is its beat and its broker, and moves its clock."""

from collections import deque
from datetime import timedelta

from ebbtide_schedules import failures, timetable
from ebbtide_schedules.policy import policy_file
from ebbtide_schedules.policy.published import Published
from ebbtide_schedules.policy.watcher import Watcher
from ebbtide_schedules.timetable import Claim
from ebbtide_store import Store
from ebbtide_store.db.database import Database
from ebbtide_worker.service.gauges import Gauges
from ebbtide_worker.service.metrics import Metrics
from ebbtide_worker.service.scheduler import Scheduler
from ebbtide_worker.sweep.runner import Runner
from tests.support.data import sql

CONTENT = "the-patient-said"
HOURLY = '[defaults]\nkeep_contexts = "30d"\nsweep_schedule = "every 1h"\n'
NIGHTLY = '[defaults]\nkeep_contexts = "30d"\n'


class Replica:
    def __init__(self, url, clock, path, policy, *, most_labels=200):
        self.path = path
        path.write_text(policy)
        self.database = Database(url, clock=clock)
        self.metrics = Metrics(most_labels)
        self.gauges = Gauges(self.database, self.metrics)
        self.runner = Runner(self.database, path.stem, self.metrics.observe)
        self.changes, self.queue = [], deque()
        file = policy_file.load(path)
        self.watcher = Watcher(Published(self.database), file, path.stem, self.changes.append)
        self.scheduler = Scheduler(self.runner, self.watcher.current, self.metrics, self._send)

    def _send(self, task, arguments):
        self.queue.append((task, arguments))

    def tick(self):
        """The tenants for which the queue now holds a job."""
        self.scheduler.tick()
        return sorted(arguments.get("tenant", "(retry)") for _, arguments in self.queue)

    def do(self, job):
        task, arguments = job
        if task == "ebbtide.retry":
            self.scheduler.retry(**arguments)
        else:
            self.scheduler.work(Claim(**arguments))

    def drain(self):
        while self.queue:
            self.do(self.queue.popleft())

    def turn(self):
        """A tick and all that follows from it."""
        jobs = self.tick()
        self.drain()
        return jobs

    def row(self, tenant, operation="sweep"):
        return next((r for r in timetable.everything(self.database) if r[:2] == (tenant, operation)), None)

    def failures(self):
        return {row.context: dict(failures.describe(row)) for row in failures.listed(self.database)}

    def scrape(self):
        policy = Published(self.database).last_valid().policy
        self.gauges.refresh_records(policy)
        bound = self.runner.prepare(policy, deleting=True)
        self.gauges.refresh_backlog(bound)
        self.gauges.refresh_unaccounted(bound)

    def series(self, name, by="tenant", **labels):
        """The matching samples, summed for each value of one label."""
        found = {}
        for family in self.metrics.registry.collect():
            for sample in family.samples:
                if sample.name == f"ebbtide_{name}" and labels.items() <= sample.labels.items():
                    found[sample.labels[by]] = found.get(sample.labels[by], 0) + sample.value
        return found


def seed(url, now, tenant, *names, days=40, state="completed", owner="u1"):
    """Contexts of one task and two messages, last written that many days before `now`."""
    with Store.open(url, clock=lambda: now - timedelta(days=days)) as store:
        for name in names:
            store.tenant(tenant).tasks.create(f"task-{name}", context_id=name, state=state, owner=owner)
            for _ in range(2):
                store.tenant(tenant).conversations.append(name, {"text": CONTENT}, owner=owner)


def contexts(url):
    return {name for (name,) in sql(url, "SELECT id FROM ebbtide_contexts")}


def parts(url, name):
    """How many tasks and messages the context has."""
    count = "(SELECT count(*) FROM ebbtide_{} WHERE context_id = :name)".format
    return sql(url, f"SELECT {count('tasks')}, {count('messages')}", {"name": name})[0]


def audited(url):
    deleted = "SELECT context FROM ebbtide_audit WHERE contexts > 0 AND action <> 'erasure'"
    return sorted(name for (name,) in sql(url, deleted))


def refuse_deleting(url, pattern):
    """Fails at the last table that a sweep deletes from, with a message that quotes content."""
    when = f"BEFORE DELETE ON ebbtide_contexts FOR EACH ROW WHEN (OLD.id LIKE '{pattern}')"
    if url.startswith("sqlite"):
        sql(url, f"CREATE TRIGGER refuse {when} BEGIN SELECT RAISE(ABORT, '{CONTENT}'); END")
    else:
        body = f"BEGIN RAISE '{CONTENT}'; END"
        sql(url, f"CREATE FUNCTION refuse() RETURNS trigger AS $$ {body} $$ LANGUAGE plpgsql")
        sql(url, f"CREATE TRIGGER refuse {when} EXECUTE FUNCTION refuse()")


def allow_deleting(url):
    sql(url, "DROP TRIGGER refuse" + ("" if url.startswith("sqlite") else " ON ebbtide_contexts"))
