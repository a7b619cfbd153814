"""People who delete their accounts: each asks through the API, until a worker has accepted the request."""

import itertools

import httpx

from tests.support.data import sql

from . import chats
from .cluster import API_TOKEN


class Erasures:
    def __init__(self, cluster, traffic):
        self._cluster, self._traffic = cluster, traffic
        self._numbers, self._asking = itertools.count(), None
        self.accepted = set()

    @property
    def steps(self):
        return ((self.ask, 3),)

    def new_person(self, traffic, tenant):
        """Their scope, and the ids of their contexts, which no window would take."""
        owner = f"person-{next(self._numbers)}"
        contexts = traffic.add(tenant, ["erasable"] * 3, owner)
        return {"tenant": tenant, "owner": owner}, {context.id for context in contexts}

    def _new_guest(self, tenant):
        """Their scope, and the ids of the chats of somebody else's that they wrote in."""
        guest = f"person-{next(self._numbers)}"
        ids = set(self._cluster.chats.add(tenant, ["recent"] * 2, guest))
        self._cluster.chats.guest_erasable |= ids
        return {"tenant": tenant, "owner": guest}, ids

    def ask(self, random):
        if self._asking is None:
            traffic = random.choice([*self._traffic, None])
            if traffic:
                self._asking = traffic.erased, *self.new_person(traffic, random.choice(traffic.store.tenants))
            else:
                self._asking = (
                    self._cluster.chats.guest_erased,
                    *self._new_guest(random.choice(chats.TENANTS)),
                )
        erased, scope, ids = self._asking
        url = f"http://127.0.0.1:{random.choice([*self._cluster.workers.values()]).port}/v1/erasures"
        try:
            token = {"Authorization": f"Bearer {API_TOKEN}"}
            reply = httpx.post(url, json=scope, headers=token, trust_env=False, timeout=60)
        except httpx.TransportError:
            return
        # The cause of a 500 is in the worker's log, which is checked at the end.
        if reply.status_code not in (500, 503):
            self.accepted.add(reply.raise_for_status().json()["id"])
            erased |= ids
            self._asking = None

    def broken(self):
        rows = sql(self._cluster.deployment.url, "SELECT id, state, receipt FROM ebbtide_erasures")
        receipts = {id: receipt for id, _, receipt in rows}
        # Under a tenant prefix a2a-rs's user state is no tenant's, so each receipt must say so.
        finished = {
            id
            for id, state, receipt in rows
            if state == "partial" and (receipt["kept"], [*receipt["not_searched"]]) == ([], ["a2a-rs"])
        }
        return {
            "accepted erasures left unfinished": {
                f"{id}: {receipts.get(id)}" for id in self.accepted - finished
            }
        }
