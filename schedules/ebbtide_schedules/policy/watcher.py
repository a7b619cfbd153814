"""One worker's part in the policy: it records that it is alive, and with which file."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from . import policy_file
from . import records as policies
from .model import Policy
from .policy_file import PolicyFile, PolicyInvalid
from .published import ALIVE, DIFFER, Header, Published, Worker, edition_of, paused

# A changed file must read the same after this long, in case an editor was halfway through it.
_SETTLE_SECONDS = 0.25
_HEARTBEAT = ALIVE / 6
# A worker of release 0.1 publishes its file, and never says that it is alive. It counts for this long.
_OLD_RELEASE, _OLD_RELEASE_LIVES = "a worker of release 0.1", timedelta(minutes=10)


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
        # The last valid file. Once there is one, its going is a fault and not a wish to keep everything.
        self._file, self._edition = started_with, edition_of(started_with)
        self._seen: tuple[str, str | None] | str = started_with.text, started_with.name
        self.error: str | None = None
        self._lock = threading.Lock()
        # Its row as it last wrote it, and whether the header has yet to hear of a change.
        self._row: Worker | None = None
        self._has_news, self._left = True, False
        # The live workers' policies, by id; and those that were live when it last lost touch, with their end.
        self._live: dict[str, Policy] = {}
        self._presumed: list[tuple[Policy, datetime]] = []
        self._problem: str | None = None
        self.check()

    def current(self) -> Policy:
        """The policy that a job must use now."""
        self.check()
        # Another worker may have started since, while this one's file is still broken.
        if problem := self._problem or self.error:
            raise paused(problem)
        return self._policy

    def last_valid(self) -> Policy:
        """`current`, but for a broken file it goes by the last valid one. An erasure does not wait."""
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
            while not self._synchronize():
                pass

    def leave(self) -> None:
        """Says that this worker is stopping, so that its file no longer counts."""
        with self._lock:
            self._left = True
            policies.deregister(self._database, self._id)
            while not self._synchronize():
                pass

    @property
    def _policy(self) -> Policy:
        presumed = (policy for policy, until in self._presumed if self._database.now() < until)
        return self._published.combined([*self._live.values(), self._file.policy, *presumed])

    def _reload(self) -> None:
        if (found := self._read()) == self._seen:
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
        self._seen, self._has_news = found, True
        self._on_change(self.error)

    def _read(self) -> tuple[str, str | None] | str:
        try:
            return policy_file.read(Path(self._file.name) if self._file.name else None)
        except PolicyInvalid as unreadable:
            return str(unreadable)

    def _synchronize(self) -> bool:
        """Brings its row and the header up to date. False if it wrote something, and must look again."""
        header, workers = self._published.header(), policies.workers(self._database)
        if not self._left and self._report_in(next((w for w in workers if w.id == self._id), None)):
            return False
        if not (self._has_news or self._left) and "edition" in header and not header.get("by_workers"):
            self._note_old_release(header)
            workers = policies.workers(self._database)
        live = self._published.live(workers)
        # The published file stays for as long as a worker has it, so that a stray replica cannot take over.
        live.sort(key=lambda each: (each[0].id == _OLD_RELEASE, each[0].edition != header.get("edition")))
        self._live = {worker.id: file.policy for worker, file in live}
        wanted = self._header(header, live)
        if wanted != header:
            file = live[0][1] if live and wanted["edition"] != header.get("edition") else None
            if not self._published.replace(header, file, wanted, self._actor):
                return False
        self._has_news, self._problem = False, self._published.problem(wanted)
        return True

    def _report_in(self, stored: Worker | None) -> bool:
        """Records that it is alive, and with which file. Says whether its whole row had to be written."""
        now = self._database.now()
        row = Worker(self._id, self._actor, now, not self.error, self._edition)
        restored = stored != self._row
        if self._row and (restored or now - self._row.seen_at > ALIVE):
            # After an outage or a restore, the others look dead until they too have reported in.
            others = (policy for id, policy in self._live.items() if id != self._id)
            self._presumed = [each for each in self._presumed if now < each[1]]
            self._presumed += [(each, now + ALIVE) for each in others]
            self._live = {}
        self._has_news |= restored
        if restored or not stored or stored._replace(seen_at=now) != row:
            policies.register(
                self._database, row, self._file.text, self._file.name, dead_before=now - 2 * ALIVE
            )
            self._row = row
            return True
        if timedelta(0) <= now - stored.seen_at < _HEARTBEAT:
            return False
        policies.mark_alive(self._database, self._id, now)
        self._row = row
        return True

    def _note_old_release(self, header: Header) -> None:
        """Counts the file that a worker of release 0.1 has just published as that of a live worker."""
        with suppress(PolicyInvalid):
            if file := self._published.last_valid(header):
                now = self._database.now()
                row = Worker(_OLD_RELEASE, _OLD_RELEASE, now + _OLD_RELEASE_LIVES, True, edition_of(file))
                policies.register(self._database, row, file.text, file.name, dead_before=now - 2 * ALIVE)

    def _header(self, header: Header, live: list[tuple[Worker, PolicyFile]]) -> Header:
        """What the header should say. With no worker alive, the last file stands."""
        if not live:
            return {key: value for key, value in header.items() if value != DIFFER}
        worker, file = live[0]
        wanted: Header = {"edition": worker.edition, "digest": file.policy.digest, "by_workers": True}
        broken = {None, *(each.id for each, _ in live if not each.valid)}
        if self._has_news and self.error:
            return wanted | {"error": self.error, "error_of": self._id}
        # A pause lasts while its worker does, or until any worker comes with a valid file.
        if not self._has_news and self._published.problem(header) and header.get("error_of") in broken:
            return wanted | {key: header[key] for key in ("error", "error_of") if key in header}
        return wanted | ({"error": DIFFER} if len({each.digest for each in self._live.values()}) > 1 else {})
