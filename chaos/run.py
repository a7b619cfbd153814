"""One run: faults in a seeded order, a wait for the workers to catch up, and the checks."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from random import Random

from tests.support.data import sql
from tests.support.servers import wait_until

from . import chats, graphs
from .checks import Verdict, about_the_trash
from .cluster import Cluster
from .erasures import Erasures
from .faults import FAULTS, SLOW, Moment
from .loops import Loops
from .traffic import Traffic


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    # By layout.
    verdicts: dict = field(default_factory=dict)
    # Like a verdict's `broken`, for the service as a whole.
    service: dict = field(default_factory=dict)
    figures: dict = field(default_factory=dict)
    seconds: float = 0

    @property
    def broken(self):
        """Only the promises that were broken."""
        found = dict(self.service)
        for layout, verdict in self.verdicts.items():
            found |= {f"{layout}: {promise}": cases for promise, cases in verdict.broken.items()}
        return {promise: sorted(cases) for promise, cases in found.items() if cases}


def run(faults, seed, *, haste, recheck=True, kinds=FAULTS, workers=3, announce=lambda _: None):
    report, started = Report(), time.monotonic()
    with Cluster.started(workers, haste=haste, recheck=recheck) as cluster:
        traffic, stalls = [Traffic(store) for store in cluster.stores], set()
        erasures = Erasures(cluster, traffic)
        steps = [step for each in (*traffic, erasures, cluster.graphs, cluster.chats) for step in each.steps]
        with Loops([*steps, (cluster.vacuum, 60 / haste)], seed) as loops, cluster.lingering:
            try:
                _wait_for_races(cluster, traffic)
                moment = partial(Moment, cluster, traffic, erasures, loops)
                _strike(cluster, moment, kinds, faults, seed, report, announce)
            except TimeoutError as stall:
                stalls.add(str(stall))
        for store in cluster.stores:
            store.linger_for(0)
        # The chats that an added trigger held back have used their one attempt.
        for tenant in chats.TENANTS:
            cluster.command("failures", "retry", "--tenant", tenant, statuses=(0, 1))
        # A long run leaves more to catch up with. If they never do, the verdicts name what is left.
        patience = cluster.patience + (time.monotonic() - started) / 10
        with suppress(TimeoutError):
            wait_until(lambda: _caught_up(cluster, traffic, erasures), seconds=patience)
        report.service = cluster.stop() | {"stalls": stalls} | _unfinished(cluster, erasures)
        report.service |= (
            cluster.graphs.broken()
            | cluster.chats.broken()
            | {"rows lost from unnamed tables": cluster.lost_rows}
        )
        report.verdicts = {each.store.kind: Verdict(each, cluster.receiver.requests) for each in traffic}
        report.figures = (
            cluster.graphs.figures()
            | cluster.chats.figures()
            | {
                "erasures accepted": len(erasures.accepted),
                "deliveries of events": len(cluster.receiver.requests),
            }
        )
        for each in traffic:
            each.close()
    report.seconds = time.monotonic() - started
    return report


def _strike(cluster, moment, kinds, faults, seed, report, announce):
    order, deck, rounds = Random(seed), [], 0
    for number in range(faults):
        # In shuffled rounds, so that even a short run has every kind. The slow ones are in every tenth.
        if not deck:
            deck = [kind for kind in kinds if rounds % 10 == 0 or kind not in SLOW]
            order.shuffle(deck)
            rounds += 1
        fault, random = deck.pop(), Random(f"{seed} {number}")
        cluster.mid_deletion()
        time.sleep(random.uniform(0, 0.4))
        fault(moment(random, cluster.mid_deletion()))
        name = fault.__name__.replace("_", " ")
        report.faults[name] += 1
        announce(f"{datetime.now(UTC):%H:%M:%S} {number + 1}/{faults} {name}")


def _wait_for_races(cluster, traffic):
    """Until writers have met sweeps on every layout, no check could fail."""
    swept = "SELECT DISTINCT layout FROM ebbtide_audit WHERE action = 'sweep' AND contexts = 1"
    wait_until(lambda: len(sql(cluster.deployment.url, swept)) > len(traffic), "the first sweeps")
    before = {each: len(each.writes) for each in traffic}
    wait_until(lambda: all(len(each.writes) > count + 30 for each, count in before.items()), "live writes")


def _unfinished(cluster, erasures):
    with_trash = [graphs.TENANT, *(store.tenant_with_trash for store in cluster.stores)]
    return (
        about_the_trash(cluster.deployment.url, with_trash)
        | erasures.broken()
        | cluster.graphs.untrimmed()
        | cluster.chats.unfinished()
    )


def _caught_up(cluster, traffic, erasures):
    time.sleep(1)
    if any(_unfinished(cluster, erasures).values()):
        return False
    verdicts = [Verdict(each, cluster.receiver.requests.copy()).broken for each in traffic]
    waits_for = "expired, and still there", "erased, and still there", "gone for good, with no event"
    return not any(broken[promise] for broken in verdicts for promise in waits_for)
