"""Whatever operators and replicas do, no more goes than a live policy and the brake allow."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from ebbtide_schedules.policy import watcher
from ebbtide_schedules.policy.policy_file import PolicyInvalid
from ebbtide_schedules.policy.published import ALIVE, Published
from ebbtide_store.holds import records as holds
from tests.schedules.support import App, keep, layout
from tests.schedules.test_watcher import copy
from tests.service.support import Replica
from tests.support.data import Clock

# Each tenant's contexts. Each step down the windows, but the last, expires 15% of them.
AGES = dict.fromkeys(("chats", "notes"), range(5, 200, 10))
WINDOWS = [200, 170, 140, 110, 20]
ROWS = {(table, tenant, age) for table in AGES for tenant in ("acme", "bank") for age in AGES[table]}


class File(NamedTuple):
    days: int
    name: str
    # Without tenants, the hold on `bank` matches nothing.
    has_tenants: bool
    tables: tuple[str, ...]

    def __str__(self):
        sections = {
            "chats": layout(name=self.name, tenant="org" if self.has_tenants else None),
            "notes": layout("notes"),
        }
        return keep(f"{self.days}d") + "".join(sections[table] for table in self.tables)

    def expires(self, row):
        return row[0] in self.tables and row[2] > self.days


FIRST = File(200, "chats", True, ("chats", "notes"))
files = st.builds(
    File,
    st.sampled_from(WINDOWS),
    st.sampled_from(["chats", "c"]),
    st.sampled_from([True, True, True, False]),
    st.sampled_from([("chats", "notes"), ("chats", "notes"), ("chats",), ("notes",)]),
)
anyone = st.integers(0, 2)


class Machine(RuleBasedStateMachine):
    def __init__(self, template):
        super().__init__()
        self.folder, self.clock = Path(tempfile.mkdtemp()), Clock()
        self.path = shutil.copy(template, self.folder / "store.db")
        self.app = App(f"sqlite:///{self.path}", self.clock, self.folder)
        for table, ages in AGES.items():
            self.app.add_many(["acme", "bank"], ages, table)
        with self.app.session(str(FIRST)) as opened:
            holds.add(opened.database, "bank", reason="case 7", actor="test")
        self.app.sweep()
        self.workers, self.history, self.approved = {}, [FIRST], []
        self.back_up()

    def teardown(self):
        for worker in self.workers:
            worker.database.close()
        shutil.rmtree(self.folder)

    def rows(self):
        left = {table: self.app.left(table) for table in AGES}
        return {row for row in ROWS if f"{row[1]}{row[2]}" in left[row[0]]}

    def pick(self, number):
        return list(self.workers)[number % len(self.workers)]

    def check(self, act, must_agree):
        """The one check, of what an action deletes."""
        before = self.rows()
        act()
        left = self.rows()
        assert not [row for row in before - left if not all(file.expires(row) for file in must_agree)]
        gone = ROWS - left
        if all(file.has_tenants for file in self.approved):
            assert not [row for row in gone if row[1] == "bank"]
            unapproved = [row for row in gone if all(row[2] < file.days for file in self.approved)]
            assert len(unapproved) <= 0.2 * len(ROWS) / 2 * (1 + len(self.approved))

    @precondition(lambda self: len(self.workers) < 3)
    @rule(file=files)
    def start(self, file):
        path = self.folder / f"worker{len(self.history)}.toml"
        self.workers[Replica(self.app.url, self.clock, path, str(file))] = file
        self.history.append(file)
        self.work(len(self.workers) - 1)

    @precondition(lambda self: self.workers)
    @rule(number=anyone, cleanly=st.booleans())
    def stop(self, number, cleanly):
        worker = self.pick(number)
        if cleanly:
            worker.watcher.leave()
        worker.database.close()
        del self.workers[worker]

    @precondition(lambda self: self.workers)
    @rule(number=anyone, file=files, everywhere=st.booleans())
    def edit(self, number, file, everywhere):
        for worker in list(self.workers) if everywhere else [self.pick(number)]:
            worker.path.write_text(str(file))
            worker.watcher.check()
            self.workers[worker] = file
        self.history.append(file)
        self.work(number)

    @precondition(lambda self: self.workers)
    @rule(back=st.integers(2, 4))
    def roll_back(self, back):
        self.edit(0, self.history[-min(back, len(self.history))], everywhere=True)

    @precondition(lambda self: self.workers)
    @rule(number=anyone)
    def work(self, number):
        self.clock.advance(seconds=1)
        self.check(self.pick(number).turn, self.workers.values())
        for worker in self.workers:
            worker.watcher.check()

    @precondition(lambda self: self.workers)
    @rule(number=anyone)
    def outage(self, number):
        self.clock.now += 2 * ALIVE
        self.work(number)

    @precondition(lambda self: self.workers)
    @rule(number=anyone, by_restarting=st.booleans())
    def break_and_mend(self, number, by_restarting):
        for worker in self.workers:
            worker.watcher.check()
        broken, before = self.pick(number), self.rows()
        broken.path.write_text("[defaults")
        broken.watcher.check()
        for worker in self.workers:
            with pytest.raises(PolicyInvalid):
                worker.turn()
        assert self.rows() == before
        file = self.workers[broken]
        if by_restarting:
            self.stop(number, cleanly=True)
            self.start(file)
        else:
            self.edit(number, file, everywhere=False)

    @precondition(lambda self: self.workers)
    @rule()
    def settle(self):
        """Once the dead have timed out, only the live workers' files count, and all the workers agree."""
        for _ in range(3):
            self.clock.now += ALIVE * 0.8
            for worker in self.workers:
                worker.watcher.check()
        published, texts = Published(self.pick(0).database), {str(file) for file in self.workers.values()}
        assert published.last_valid().text in texts
        assert bool(published.differing()) == (len(texts) > 1)
        windows = {worker.watcher.current().defaults.keep_contexts.days for worker in self.workers}
        assert windows == {max(file.days for file in self.workers.values())}

    @invariant()
    def nothing_pauses_workers_whose_files_are_valid(self):
        assert not any(Published(worker.database).problem() for worker in self.workers)

    @rule(file=files, job=st.sampled_from(["sweep", "sweep", "janitor"]))
    def command(self, file, job):
        differ = len({str(each) for each in self.workers.values()}) > 1
        self.check(
            lambda: self.app.sweep(str(file), job=job), [file, *(self.workers.values() if differ else ())]
        )

    @precondition(lambda self: len(self.history) > 2 + 2 * len(self.approved))
    @rule(file=files)
    def approve(self, file):
        self.app.approve(str(file))
        self.approved = [*self.approved, file]

    @rule()
    def back_up(self):
        copy(self.path, self.folder / "backup")
        self.approved_in_backup = self.approved

    @rule(number=anyone)
    def restore(self, number):
        copy(self.folder / "backup", self.path)
        self.approved = self.approved_in_backup
        if self.workers:
            self.work(number)


@pytest.mark.parametrize("examples", [6, pytest.param(30, marks=pytest.mark.slow)])
def test_no_more_goes_than_a_live_policy_and_the_brake_allow(sqlite_template, examples):
    with patch.object(watcher, "_SETTLE_SECONDS", 0):
        how_long = settings(max_examples=examples, stateful_step_count=20, phases=[Phase.generate])
        run_state_machine_as_test(lambda: Machine(sqlite_template), settings=how_long)
