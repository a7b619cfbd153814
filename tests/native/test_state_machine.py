"""Random writes, listings, sweeps and janitor runs agree with a small model, row for row."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from ebbtide_store import (
    ConcurrentModification,
    OwnerMismatch,
    Retention,
    RetentionPolicy,
    Store,
    TaskAlreadyExists,
    TaskLimitReached,
    TaskNotFound,
)
from ebbtide_store.native import tables
from tests.native.support import empty, rows
from tests.support.data import Clock

CAP = 3
FINISHED = {"completed", "failed", "canceled", "rejected"}
SWEEPABLE = FINISHED | {"input_required", "auth_required"}

TENANTS = st.sampled_from(["acme", "acme", "globex"])
CONTEXTS = st.sampled_from(["c1", "c2", "c3"])
TASKS = st.sampled_from(["t1", "t2", "t3", "t4"])
USERS = st.sampled_from(["u1", "u2"])
OWNERS = st.none() | USERS
STATES = st.sampled_from([*sorted(SWEEPABLE), "submitted", "working", "needs-review"])
NAMES = st.sampled_from(["a", "b"])
VALUES = st.integers(0, 9)
# Whole hours, like the clock's steps, so that rows often sit exactly on a cutoff.
WINDOWS = st.sampled_from([timedelta(hours=1), timedelta(hours=2)])
WHO = st.just({}) | st.fixed_dictionaries({"owner": OWNERS, "require_owner": st.booleans()})


@dataclass
class Context:
    written: datetime
    owner: str | None = None
    messages: list = field(default_factory=list)
    digests: set = field(default_factory=set)
    state: dict = field(default_factory=dict)


@dataclass
class Task:
    context: str
    state: str
    data: dict
    written: datetime
    version: int = 1
    configs: set = field(default_factory=set)


class Machine(RuleBasedStateMachine):
    def __init__(self, url, store, clock, seen):
        super().__init__()
        empty(url)
        self.store, self.clock, self.seen = store, clock, seen
        self.contexts, self.tasks, self.users = {}, {}, {}

    def attempt(self, refusal, call, *args, **kwargs):
        """Makes the call, expects that error or none, and says whether it went through."""
        if refusal is None:
            call(*args, **kwargs)
            return True
        self.seen[refusal.__name__] += 1
        with pytest.raises(refusal):
            call(*args, **kwargs)
        return False

    def mismatch(self, tenant, context, owner):
        held = self.contexts.get((tenant, context))
        return OwnerMismatch if owner and held and held.owner not in (None, owner) else None

    def write(self, tenant, context, owner=None):
        held = self.contexts.setdefault((tenant, context), Context(self.clock.now))
        held.written, held.owner = max(held.written, self.clock.now), held.owner or owner
        return held

    def owner_of(self, key):
        return self.contexts[key[0], self.tasks[key].context].owner

    def visible(self, key, who):
        if key not in self.tasks or not who:
            return key in self.tasks
        return self.owner_of(key) == who["owner"] if self.owner_of(key) else not who["require_owner"]

    @initialize(tasks=st.lists(st.tuples(TENANTS, TASKS, CONTEXTS, OWNERS, STATES), min_size=4, max_size=8))
    def start(self, tasks):
        for task in tasks:
            self.create(*task)

    @rule(hours=st.sampled_from([1, 2, 3, -1]))
    def wait(self, hours):
        self.clock.advance(hours=hours)

    @rule(tenant=TENANTS, task=TASKS, context=CONTEXTS, owner=OWNERS, state=STATES)
    def create(self, tenant, task, context, owner, state):
        full = sum(key[0] == tenant for key in self.tasks) >= CAP
        taken = TaskAlreadyExists if (tenant, task) in self.tasks else TaskLimitReached if full else None
        create, refusal = (
            self.store.tenant(tenant).tasks.create,
            self.mismatch(tenant, context, owner) or taken,
        )
        if self.attempt(refusal, create, task, context_id=context, owner=owner, state=state):
            self.write(tenant, context, owner)
            self.tasks[tenant, task] = Task(context, state, {}, self.clock.now)

    @rule(
        key=st.tuples(TENANTS, TASKS),
        how=st.sampled_from(["update", "merge", "cancel"]),
        change=st.fixed_dictionaries({"state": STATES, "data": st.dictionaries(NAMES, VALUES)}),
        version=st.none() | st.integers(1, 2),
        who=WHO,
    )
    def change(self, key, how, change, version, who):
        task, call = self.tasks.get(key), getattr(self.store.tenant(key[0]).tasks, how)
        stale = ConcurrentModification if task and version not in (None, task.version) else None
        change = {} if how == "cancel" else change
        refusal = stale if self.visible(key, who) else TaskNotFound
        if self.attempt(refusal, call, key[1], expected_version=version, **change, **who):
            self.write(key[0], task.context)
            task.state = change.get("state", "canceled")
            task.data = change["data"] if how == "update" else task.data | change.get("data", {})
            task.version, task.written = task.version + 1, max(task.written, self.clock.now)

    @rule(key=st.tuples(TENANTS, TASKS), who=WHO)
    def get_then_delete(self, key, who):
        tasks = self.store.tenant(key[0]).tasks
        if self.attempt(None if self.visible(key, who) else TaskNotFound, tasks.get, key[1], **who):
            self.write(key[0], self.tasks.pop(key).context)
        tasks.delete(key[1], **who)

    @rule(key=st.tuples(TENANTS, TASKS), name=NAMES, add=st.booleans())
    def push_config(self, key, name, add):
        task, configs = self.tasks.get(key), self.store.tenant(key[0]).push_configs
        if add and self.attempt(None if task else TaskNotFound, configs.set, key[1], name, {}):
            task.configs.add((name, self.owner_of(key) or ""))
        if not add:
            configs.delete(key[1], name)
        if task:
            self.write(key[0], task.context)
            task.configs = {config for config in task.configs if add or config[0] != name}

    @rule(tenant=TENANTS, context=CONTEXTS, owner=OWNERS, value=VALUES, summarise=st.booleans())
    def talk(self, tenant, context, owner, value, summarise):
        talk = self.store.tenant(tenant).conversations
        if self.attempt(self.mismatch(tenant, context, owner), talk.append, context, value, owner=owner):
            held = self.write(tenant, context, owner)
            held.messages.append(value)
            if summarise:
                held.digests.add(
                    talk.add_digest(context, "so far", through_seq=len(held.messages)).through_seq
                )
            uncovered = held.messages[max(held.digests, default=0) :]
            assert [message.data for message in talk.recap(context).messages] == uncovered

    @rule(tenant=TENANTS, context=CONTEXTS, name=NAMES, value=st.none() | VALUES)
    def context_state(self, tenant, context, name, value):
        state = self.store.tenant(tenant).state.for_context(context)
        if value is not None:
            state.set(name, value)
            self.write(tenant, context).state[name] = value
        else:
            state.remove(name)
            if (tenant, context) in self.contexts:
                self.write(tenant, context).state.pop(name, None)

    @rule(tenant=TENANTS, owner=USERS, name=NAMES, value=VALUES)
    def user_state(self, tenant, owner, name, value):
        self.store.tenant(tenant).state.for_user(owner).set(name, value)
        written, state = self.users.get((tenant, owner), (self.clock.now, {}))
        self.users[tenant, owner] = max(written, self.clock.now), state | {name: value}

    @rule(tenants=st.sets(TENANTS), context=st.none() | CONTEXTS, state=st.none() | STATES, who=WHO)
    def listing(self, tenants, context, state, who):
        expected = [
            (task.written, *key)
            for key, task in self.tasks.items()
            if key[0] in tenants and self.visible(key, who)
            if context in (None, task.context) and state in (None, task.state)
        ]
        found, token = [], ""
        while token is not None:
            filters = {"context_id": context, "state": state, **who}
            page = self.store.list_tasks(tenants, page_size=2, page_token=token, **filters)
            found += [(task.updated_at, task.tenant, task.id) for task in page.tasks]
            token = page.next_page_token
            assert page.total == len(expected)
        assert found == sorted(expected, reverse=True)

    @rule(tenant=TENANTS, contexts=WINDOWS | st.none(), users=WINDOWS | st.none(), hours=st.integers(0, 3))
    def sweep(self, tenant, contexts, users, hours):
        self.wait(hours)
        now, gone = self.clock.now, Counter()
        for key, held in [*self.contexts.items()]:
            tasks = [k for k, task in self.tasks.items() if (k[0], task.context) == key]
            if key[0] != tenant or not contexts or held.written >= now - contexts:
                continue
            if any(self.tasks[k].state not in SWEEPABLE for k in tasks):
                self.seen["blocked"] += 1
                continue
            gone.update(contexts=1, tasks=len(tasks), messages=len(held.messages))
            gone.update(digests=len(held.digests), state_keys=len(held.state))
            del self.contexts[key]
            self.tasks = {k: task for k, task in self.tasks.items() if k not in tasks}
        for key, (written, state) in [*self.users.items()]:
            if key[0] == tenant and users and written < now - users:
                gone.update(state_keys=len(state))
                self.seen["users"] += 1
                del self.users[key]
        policy = RetentionPolicy(keep_contexts=contexts, keep_user_state=users)
        swept = Retention(self.store).sweep(policy, now, tenant=tenant)
        kinds = ("contexts", "tasks", "messages", "digests", "state_keys")
        assert Counter({kind: getattr(swept, kind) for kind in kinds}) == gone
        self.seen += gone

    @rule(tenant=TENANTS, window=WINDOWS, hours=st.integers(0, 3))
    def janitor(self, tenant, window, hours):
        self.wait(hours)
        before = len(self.tasks)
        for key, task in [*self.tasks.items()]:
            if key[0] == tenant and task.state in FINISHED and task.written < self.clock.now - window:
                self.seen["evicted"] += 1
                del self.tasks[key]
        assert Retention(self.store).cleanup(window, self.clock.now, tenant=tenant) == before - len(
            self.tasks
        )

    @invariant()
    def the_tables_hold_exactly_the_model(self):
        def check(table, columns, expected):
            assert set(rows(self.store, *table.c[tuple(columns.split())])) == set(expected)

        def text(value):
            return json.dumps(value, separators=",:")

        contexts, tasks, users = self.contexts.items(), self.tasks.items(), self.users.items()
        check(tables.contexts, "tenant id owner updated_at", [(*k, c.owner, c.written) for k, c in contexts])
        check(
            tables.tasks,
            "tenant id context_id owner state data version updated_at",
            [
                (*k, t.context, self.owner_of(k), t.state, text(t.data), t.version, t.written)
                for k, t in tasks
            ],
        )
        check(tables.push_configs, "tenant task_id id owner", [(*k, *c) for k, t in tasks for c in t.configs])
        messages = [(*k, seq, text(m)) for k, c in contexts for seq, m in enumerate(c.messages, 1)]
        check(tables.messages, "tenant context_id seq data", messages)
        digests = [(*k, seq) for k, c in contexts for seq in c.digests]
        check(tables.digests, "tenant context_id through_seq", digests)
        state = [(*k, name, text(value)) for k, c in contexts for name, value in c.state.items()]
        check(tables.context_state, "tenant context_id name data", state)
        check(tables.users, "tenant owner updated_at", [(*k, written) for k, (written, _) in users])
        state = [(*k, name, text(value)) for k, (_, held) in users for name, value in held.items()]
        check(tables.user_state, "tenant owner name data", state)


@pytest.mark.slow
def test_the_store_agrees_with_the_model(migrated):
    clock, seen = Clock(), Counter()
    with Store.open(migrated, clock=clock, max_tasks=CAP) as store:
        run_state_machine_as_test(
            lambda: Machine(migrated, store, clock, seen),
            settings=settings(max_examples=25, stateful_step_count=40),
        )
    # A run that never deleted or refused anything would show nothing.
    deletions = {"contexts", "tasks", "messages", "digests", "state_keys", "users", "evicted", "blocked"}
    refusals = (OwnerMismatch, TaskAlreadyExists, TaskLimitReached, TaskNotFound, ConcurrentModification)
    assert set(seen) == deletions | {refusal.__name__ for refusal in refusals}
