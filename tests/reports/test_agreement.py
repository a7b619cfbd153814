"""`plan`, `--dry-run`, `explain` and the sweep agree with each other, and with the rules as written here."""

import random
from collections import Counter
from datetime import timedelta

import pytest

from ebbtide_schedules.policy import policy_file
from ebbtide_store.holds import records as holds
from ebbtide_worker.reports.explain import explain
from tests.support.data import DAY, NOW
from tests.support.stores import EVERYWHERE, Context

SWEEPABLE = ["completed", "failed", "canceled", "rejected", "input_required", "auth_required"]
SECOND = timedelta(seconds=1)
CASES = [(*place, seed) for seed, place in enumerate(EVERYWHERE)]


class World:
    """Random contexts, most of them on an edge: of a window, or of a week or a month before one."""

    def __init__(self, store, seed):
        self.store, pick = store, random.Random(seed).choice
        tenants = [store.tenant, "eu bank", "globex"] if store.has_tenant else [store.tenant]
        self.days = {tenant: pick([35, 45, 90, None][: 3 + (tenant == "globex")]) for tenant in tenants}
        self.contexts = store.add_many(
            Context(
                f"c{number}",
                NOW
                - ((self.days[tenant] or 90) - pick([-50, -1, 0, 0, 7, 30])) * DAY
                + pick([-1, 0, 1]) * SECOND,
                tenant=tenant,
                owner=pick(["u1", "u2", "u3", "u4"]),
                state=pick([*SWEEPABLE, "working", "submitted"]),
                messages=pick([1, 2, 3]),
            )
            for number in range(24)
            for tenant in [pick(tenants)]
        )
        ends = [None, NOW - DAY, NOW + 3 * DAY]
        self.holds = [(each.tenant, None, each.id, pick(ends)) for each in self.contexts[:4]]
        self.holds += [(store.tenant, "u2", None, pick(ends))] * store.has_owner

    def policy(self):
        return "".join(f'[tenants."{t}"]\nkeep_contexts = "{d}d"\n' for t, d in self.days.items() if d)

    def verdict(self, context, now=NOW):
        if not self.days[context.tenant]:
            return "forever"
        if context.at >= now - self.days[context.tenant] * DAY:
            return "recent"
        for tenant, owner, id, until in self.holds:
            covers = tenant == context.tenant and owner in (None, context.owner) and id in (None, context.id)
            if covers and (until is None or until > now):
                return "held"
        return "unfinished" if self.store.has_tasks and context.state not in SWEEPABLE else "expired"

    def verdicts(self, tenant, now=NOW):
        return Counter(self.verdict(each, now) for each in self.contexts if each.tenant == tenant)


@pytest.mark.parametrize(("url", "kind", "seed"), CASES, indirect=["url"])
def test_plan_dry_run_explain_and_the_sweep_agree(site, seed):
    world, at = World(site.store, seed), ("--now", NOW.isoformat())
    site.policy(more=world.policy(), user_state="30d")
    for owner, days in {"u1": 31, "u2": 31, "u3": 29}.items() if site.store.has_user_state else ():
        site.store.add_user_state(owner, NOW - days * DAY)
    expected = {each.id: world.verdict(each) for each in world.contexts}
    assert {"expired", "recent"} <= set(expected.values())

    with site.runner(clock=lambda: NOW - 2 * DAY) as (runner, policy):
        for tenant, owner, id, until in world.holds:
            holds.add(runner.database, tenant, owner=owner, context=id, until=until, reason="r", actor="a")
        ready, file = runner.prepare(policy, deleting=False), policy_file.load(site.deployment.policy_path)
        explained = {c.id: explain(ready, file, c.tenant, c.id, NOW).status for c in world.contexts}
    plan = site.json("plan", *at)
    dry_run = site.json("sweep", "--dry-run", *at)
    swept = site.json("sweep", *at)

    assert explained == expected
    assert site.left() == {id for id, verdict in expected.items() if verdict != "expired"}
    assert plan["swept"] == dry_run["swept"] == swept["swept"]
    assert all(dry_run[key] == swept[key] for key in ("tenants", "skipped", "blocked"))
    assert plan["tenants"].keys() == world.days.keys()
    for tenant, entry in plan["tenants"].items():
        contexts, verdicts = entry["keep_contexts"], world.verdicts(tenant)
        assert Counter(contexts["kept"], expired=contexts["now"]) == verdicts
        for days in (7, 30):
            assert contexts[f"within_{days}_days"] == world.verdicts(tenant, NOW + days * DAY)["expired"]
        bands = Counter()
        for band in entry["idle"]:
            bands[band["past_window"]] += band["contexts"]
        assert bands[False] == verdicts["recent"] + verdicts["forever"]
        assert bands.total() == contexts["total"] == verdicts.total()
