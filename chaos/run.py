"""One run: faults in a seeded order, a wait for the workers to catch up, and the checks."""

import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from random import Random

from tests.support.data import sql
from tests.support.servers import wait_until

from .checks import Verdict
from .cluster import Cluster
from .faults import FAULTS, Moment
from .traffic import Traffic


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    # By layout.
    verdicts: dict = field(default_factory=dict)
    # Like a verdict's `broken`, for the service as a whole.
    service: dict = field(default_factory=dict)
    seconds: float = 0

    @property
    def broken(self):
        """Only the promises that were broken."""
        found = dict(self.service)
        for layout, verdict in self.verdicts.items():
            found |= {f"{layout}: {promise}": cases for promise, cases in verdict.broken.items()}
        return {promise: sorted(cases) for promise, cases in found.items() if cases}


def run(faults, seed, *, haste, recheck=True, announce=lambda _: None):
    report, started = Report(), time.monotonic()
    with Cluster.started(haste=haste, recheck=recheck) as cluster:
        traffic, stalls = [Traffic(store, seed) for store in cluster.stores], set()
        with ExitStack() as live, cluster.lingering:
            for each in traffic:
                live.enter_context(each)
            try:
                _strike(cluster, traffic, faults, seed, report, announce)
            except TimeoutError as stall:
                stalls.add(str(stall))
        # If they never do, the verdict names what is left.
        with suppress(TimeoutError):
            wait_until(lambda: _caught_up(traffic), seconds=cluster.patience)
        report.service = cluster.stop() | {"stalls": stalls}
        report.verdicts = {each.store.kind: Verdict(each) for each in traffic}
    report.seconds = time.monotonic() - started
    return report


def _strike(cluster, traffic, faults, seed, report, announce):
    _wait_for_races(cluster, traffic)
    order, deck = Random(seed), []
    for number in range(faults):
        # In shuffled rounds, so that even a short run has every kind.
        deck = deck or order.sample(FAULTS, len(FAULTS))
        fault, random = deck.pop(), Random(f"{seed} {number}")
        cluster.mid_deletion()
        time.sleep(random.uniform(0.5, 2))
        fault(Moment(cluster, traffic, random, cluster.mid_deletion()))
        name = fault.__name__.replace("_", " ")
        report.faults[name] += 1
        announce(f"{number + 1}/{faults} {name}")


def _wait_for_races(cluster, traffic):
    """Until writers have met sweeps on every layout, no check could fail."""
    swept = "SELECT DISTINCT layout FROM ebbtide_audit WHERE action = 'sweep'"
    wait_until(lambda: len(sql(cluster.deployment.url, swept)) == len(traffic), "the first sweeps")
    before = {each: len(each.writes) for each in traffic}
    wait_until(lambda: all(len(each.writes) > count + 30 for each, count in before.items()), "live writes")


def _caught_up(traffic):
    time.sleep(1)
    return not any(Verdict(each).broken["expired, and still there"] for each in traffic)
