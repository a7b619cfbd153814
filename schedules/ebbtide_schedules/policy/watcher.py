"""Watches one worker's policy file, and keeps the worker's row in the database up to date."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from ebbtide_store import audit

from . import changes, policy_file, workers
from .model import Policy
from .policy_file import PolicyFile, PolicyInvalid
from .published import Fleet, Published, edition_of, paused
from .workers import ALIVE, Worker

# A changed file must read the same after this long, in case an editor was halfway through it.
_SETTLE_SECONDS = 0.25
_HEARTBEAT = ALIVE / 6


class Watcher:
    """Keeps one worker's file on record. `on_change` is told of each change, with its error if it has one."""

    def __init__(
        self,
        published: Published,
        started_with: PolicyFile,
        actor: str,
        on_change: Callable[[str | None], None],
    ) -> None:
        self._published, self._database = published, published.database
        self._id, self._actor, self._on_change = secrets.token_hex(8), actor, on_change
        # The last valid file. If it disappears, that is an error and not a wish to keep everything.
        self._file, self._edition = started_with, edition_of(started_with)
        self._last_read: tuple[str, str | None] | str = started_with.text, started_with.name
        self.error: str | None = None
        self._lock = threading.Lock()
        self._has_left = False
        # The worker's row as it last wrote it, and all the workers as it last saw them.
        self._row: Worker | None = None
        self._fleet = published.fleet()
        # The policies of the workers that were alive when this one lost touch, each with its expiry.
        self._presumed: list[tuple[Policy, datetime]] = []
        self.check()

    def current(self) -> Policy:
        """The policy that a job must use now. Raises `PolicyInvalid` while deleting is paused."""
        self.check()
        # A worker that starts later lifts the pause for the others, but this one's file is still broken.
        if problem := self._fleet.problem or self.error:
            raise paused(problem)
        return self._policy

    def last_valid(self) -> Policy:
        """Like `current`, but a broken file does not stop it. An erasure must not wait for a mended file."""
        with suppress(PolicyInvalid):
            self.check()
        return self._policy

    def file(self) -> PolicyFile:
        """This worker's last valid file."""
        return self._file

    def check(self) -> None:
        """Reads the file again, and makes sure that the database knows of it."""
        with self._lock:
            self._reload()
            fleet = self._published.fleet()
            if not self._has_left and self._report(fleet):
                fleet = self._published.fleet()
            self._audit_new_policy(fleet)
            self._fleet = fleet

    def leave(self) -> None:
        """Says that this worker is stopping, so that its file no longer counts."""
        with self._lock:
            self._has_left = True
            workers.mark_stopped(self._database, self._id)

    @property
    def _policy(self) -> Policy:
        live = (file.policy for _, file in self._fleet.live)
        presumed = (policy for policy, until in self._presumed if self._database.now() < until)
        return self._published.strictest([*live, self._file.policy, *presumed])

    def _reload(self) -> None:
        if (found := self._read()) == self._last_read:
            return
        time.sleep(_SETTLE_SECONDS)
        if found != self._read():
            return
        try:
            if isinstance(found, str):
                raise PolicyInvalid(found)
            self._file, self.error = policy_file.parse(*found), None
            self._edition = edition_of(self._file)
        except PolicyInvalid as invalid:
            self.error = str(invalid)
        self._last_read = found
        self._on_change(self.error)

    def _read(self) -> tuple[str, str | None] | str:
        """The file's text and name, or why it cannot be read."""
        try:
            return policy_file.read(Path(self._file.name) if self._file.name else None)
        except PolicyInvalid as unreadable:
            return str(unreadable)

    def _report(self, fleet: Fleet) -> bool:
        """Records that the worker is alive, and with which file. Says whether it wrote anything."""
        now = self._database.now()
        stored = next((worker for worker in fleet.on_record if worker.id == self._id), None)
        restored = stored != self._row
        if self._row and (restored or now - self._row.seen_at > ALIVE):
            # After an outage or a restore, the others look dead until they too have reported.
            others = (file.policy for worker, file in self._fleet.live if worker.id != self._id)
            self._presumed = [each for each in self._presumed if now < each[1]]
            self._presumed += [(policy, now + ALIVE) for policy in others]
        if restored or not stored or (stored.edition, stored.error) != (self._edition, self.error):
            row = Worker(self._id, self._actor, now, self._edition, self.error)
            self._row = workers.report(self._database, row, self._file.text, self._file.name)
        elif timedelta(0) <= now - stored.seen_at < _HEARTBEAT:
            return False
        else:
            workers.mark_alive(self._database, self._id, now)
            self._row = stored._replace(seen_at=now)
        return True

    def _audit_new_policy(self, fleet: Fleet) -> None:
        """When another policy comes into force, the worker that has had it for longest records that."""
        if not fleet.live or fleet.live[0][0].id != self._id:
            return
        before, policy = self._fleet.published, fleet.live[0][1].policy
        if before and before.policy.digest == policy.digest:
            return
        changed = changes.describe(before.policy if before else None, policy)
        reason = f"policy {policy.digest}: {changed}" if changed else f"policy {policy.digest}"
        with self._database.write() as connection:
            audit.record(connection, self._database.now(), "publish", self._actor, reason=reason)
