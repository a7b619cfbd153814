"""An application's own tables, and ebbtide on them with a clock that the test moves."""

import contextlib
from datetime import timedelta

from ebbtide_store.db.database import Database
from ebbtide_store.times import format_duration
from ebbtide_worker import approval
from ebbtide_worker.settings import Settings
from ebbtide_worker.sweep.runner import Runner
from ebbtide_worker.workspace import CommandWorkspace
from tests.support.data import engine, sql


def layout(table="chats", *, name=None, tenant="org", more=""):
    tenancy = f'tenant = "{tenant}"\n' if tenant else ""
    keys = f'kind = "custom"\ntable = "{table}"\nkey = "id"\ntime = "at"\ntimezone = "UTC"\n'
    return f"[layouts.{name or table}]\n{keys}{tenancy}{more}\n"


def keep(window, more=""):
    return f'[defaults]\nkeep_contexts = "{window}"\nsweep_schedule = "every 1s"\n{more}\n'


class App:
    """It has the tables `chats` and `notes`, and `orgs` for `[windows_from]`."""

    def __init__(self, url, clock, folder):
        self.url, self.clock, self.path = url, clock, folder / "ebbtide.toml"
        for table in ("chats", "notes"):
            self.sql(f"CREATE TABLE {table} (id text PRIMARY KEY, org text, at timestamptz, pinned boolean)")
        self.sql("CREATE TABLE orgs (id text, days text, seats integer)")

    def sql(self, statement, params=None):
        return sql(self.url, statement, params)

    def add(self, tenant, ages, table="chats"):
        """One chat for each age in days, named after its tenant and age."""
        self.add_many([tenant], ages, table)

    def add_many(self, tenants, ages, table="chats"):
        rows = [
            {"id": f"{tenant}{age}", "org": tenant, "at": (self.clock() - timedelta(days=age)).isoformat()}
            for tenant in tenants
            for age in ages
        ]
        self.sql(f"INSERT INTO {table} (id, org, at) VALUES (:id, :org, :at)", rows)

    def left(self, table="chats"):
        return {id for (id,) in self.sql(f"SELECT id FROM {table}")}

    def choose(self, **days):
        with engine(self.url).begin() as connection:
            for tenant, value in days.items():
                spelt = "NULL" if value is None else f"'{value}'"
                connection.exec_driver_sql(f"DELETE FROM orgs WHERE id = '{tenant}'")
                connection.exec_driver_sql(f"INSERT INTO orgs (id, days) VALUES ('{tenant}', {spelt})")

    @contextlib.contextmanager
    def session(self, policy=None):
        if policy is not None:
            self.path.write_text(policy)
        with contextlib.closing(Database(self.url, clock=self.clock)) as database:
            yield CommandWorkspace(
                Settings(database_url=self.url, policy=self.path), Runner(database, "test")
            )

    def sweep(self, policy=None, *, job="sweep", **options):
        """As the command does it. Without a policy, it goes by the last one."""
        with self.session(policy) as opened:
            return opened.runner.run(job, opened.policy_to_sweep_by, recording=opened.may_record, **options)

    def approve(self, policy=None, tenant=None):
        with self.session(policy) as opened:
            bound = opened.bind_candidate(opened.own_file)
            asked = approval.request(bound, tenant)
            approval.grant(bound, asked, "test")
        return asked

    def audit(self, action):
        query = "SELECT tenant, reason FROM ebbtide_audit WHERE action = :action ORDER BY at, batch, position"
        return self.sql(query, {"action": action})


def braked(result):
    return [
        (cut.tenant, format_duration(cut.wanted), cut.share and round(cut.share, 2)) for cut in result.braked
    ]
