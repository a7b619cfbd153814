"""Keeps a backlog for the sweeps, writes into its path, and notes all that the database acknowledged."""

import itertools
import threading
from contextlib import suppress
from datetime import UTC, datetime

from sqlalchemy.exc import IntegrityError

from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from tests.support.data import DAY
from tests.support.stores import Context

WINDOW = 30 * DAY
TOKEN = "live-write-"
_HELD_OWNER = "litigant"
_BACKLOG = 120
# A write saves its context for good. Writers that outran the sweeps would leave a long run little to delete.
_MOST_WRITES_AHEAD = 500


class Traffic:
    """One layout's."""

    def __init__(self, store):
        self.store = store
        # Every context sent, and the ids of those acknowledged.
        self.sent, self.stored = {}, set()
        # The ids that must survive, and why.
        self.protected = {}
        # The ids that an erasure may take, and those that an accepted one must.
        self.erasable, self.erased = set(), set()
        # The ids whose deletion a restored backup undid.
        self.brought_back = set()
        # The context of each acknowledged write.
        self.writes = {}
        # Expired and untouched, in the order that a sweep meets them.
        self._waiting = {tenant: [] for tenant in store.tenants}
        self._seen_to_go = 0
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._records = Database(store.url)
        for tenant in store.tenants:
            holds.add(self._records, tenant, owner=_HELD_OWNER, reason="chaos", actor="chaos")

    @property
    def steps(self):
        return (self.feed, 0.3), (self.write, 0.1), (self.write, 0.1), (self.hold, 1)

    def close(self):
        self._records.close()

    def add(self, tenant, kinds, owner="u1"):
        """Stores one context of each kind named, and returns those that may go."""
        now, contexts = datetime.now(UTC), []
        for kind in kinds:
            context = Context(
                f"{tenant}/{self.store.kind}-{next(self._numbers):07}",
                now - WINDOW + (DAY if kind in ("recent", "erasable") else -DAY),
                tenant,
                owner=_HELD_OWNER if kind == "held" else owner,
                state="working" if kind == "unfinished" else "completed",
            )
            contexts.append(context)
            self.sent[context.id] = context
            if kind == "erasable":
                self.erasable.add(context.id)
            elif kind != "expired":
                self.protected[context.id] = kind
        self.store.add_many(contexts)
        self.stored.update(context.id for context in contexts)
        return [context for context in contexts if context.id not in self.protected]

    def feed(self, random):
        still_there = self.store.present(c.id for waiting in self._waiting.values() for c in waiting.copy())
        for tenant, waiting in self._waiting.items():
            with self._lock:
                self._seen_to_go += sum(context.id not in still_there for context in waiting)
                waiting[:] = [context for context in waiting if context.id in still_there]
            if len(waiting) < _BACKLOG:
                kinds = random.choices(["expired", "recent", "unfinished", "held"], [47, 1, 1, 1], k=60)
                added = self.add(tenant, kinds)
                with self._lock:
                    waiting += added

    def write(self, random):
        if len(self.writes) >= self._seen_to_go + _MOST_WRITES_AHEAD:
            return
        if context := self._next_to_go(random):
            token = f"{TOKEN}{next(self._numbers)}"
            # On a2a-rs, a write that loses the race is refused by a foreign key.
            with suppress(IntegrityError):
                self.store.write(context, token, random)
                self.writes[token] = context.id

    def hold(self, random):
        if context := self._next_to_go(random):
            self.place_hold(context)
            if self.store.present([context.id]):
                self.protected[context.id] = "held"

    def place_hold(self, context):
        holds.add(self._records, context.tenant, context=context.id, reason="chaos", actor="chaos")

    def _next_to_go(self, random):
        """Mostly one that a sweep has listed, has in hand, or has just deleted."""
        with self._lock:
            waiting, place = self._waiting[random.choice(self.store.tenants)], int(random.expovariate(1 / 15))
            return waiting.pop(place) if place < len(waiting) else None
