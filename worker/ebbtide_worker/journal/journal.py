"""The journal: a second database that remembers holds and erasures when a restore takes the swept one back.

It is a local file by default, one for each machine, or a shared database that EBBTIDE_JOURNAL_URL names.
Nothing is deleted while the swept database lacks something that a journal has.
"""

import secrets
import threading
from datetime import timedelta
from functools import cached_property

from sqlalchemy import URL

from ebbtide_store.db import shared
from ebbtide_store.db.database import Database
from ebbtide_store.db.urls import parse_url
from ebbtide_store.errors import EbbtideError, InvalidInput, StoreUnavailable
from ebbtide_store.holds import records as holds
from ebbtide_store.sweep import gate, pauses
from ebbtide_worker.logs import log

from . import comparing, location, losses
from .entries import BEHIND, Hold, Lost
from .storage import Header, JournalUnreachable, Storage

# The value of EBBTIDE_JOURNAL_URL that turns the journal off.
OFF = "none"

# The holds' revision shows every change that ebbtide or a restore makes. An old hold that is removed by hand
# shows only when every hold is compared.
_COMPARE_EVERY_HOLD = timedelta(hours=1)
_ERASURES_AT_ONCE = 200
_LATER = "A running worker, or the next command that deletes, will journal this"


class OutOfStep(EbbtideError):
    """The database is behind its journal, or the journal is another database's."""


class Journal:
    def __init__(self, database: Database, url: str | None) -> None:
        """With no URL it is the local file. It connects only when used, and is read-only if `database` is."""
        self._database = database
        self._comparing_holds = threading.Lock()
        self.is_on, self.is_local = url != OFF, url is None
        self._url = parse_url(url) if url and self.is_on else None
        if self._url and _place(self._url) == _place(database.url):
            raise InvalidInput(
                "EBBTIDE_JOURNAL_URL names the swept database, which a restore takes back too: name another"
            )

    @cached_property
    def local_file(self) -> location.LocalFile:
        return location.local_file(self._database.address())

    @cached_property
    def storage(self) -> Storage:
        url = self._url or URL.create("sqlite", database=str(self.local_file.path))
        if self.is_local and self.local_file.temporary and not self._database.read_only:
            advice = "a restart may lose it: set XDG_STATE_HOME to a writable folder that lasts"
            log.info("journal_is_temporary", path=url.database, advice=advice)
        return Storage(url, read_only=self._database.read_only, is_default=self.is_local)

    def close(self) -> None:
        if "storage" in vars(self):
            self.storage.close()

    def require_in_step(self) -> None:
        """Raises `OutOfStep` or `JournalUnreachable`, unless it is known that nothing was lost."""
        if lost := self.lost() if self._database.read_only else self.update():
            raise OutOfStep(self.explain(lost))
        self.refuse_if_found_behind()

    def refuse_if_found_behind(self) -> None:
        """Raises if any journal has found a loss that is not yet recovered. This needs no journal."""
        if gate.found_behind(self._database):
            raise OutOfStep(self.explain(losses.on_record(self._database)))

    def before_erasing(self) -> list[str]:
        """`require_in_step` for an erasure, which waits for no unreachable journal. Returns warnings."""
        try:
            self.require_in_step()
        except JournalUnreachable as error:
            self.refuse_if_found_behind()
            return [f"this is not journalled yet: {error}. {_LATER}."]
        return self._if_shared_one_is_unset()

    def note_change(self, hold: holds.Change | None = None) -> list[str]:
        """Journals a hold or an erasure that was just committed. Returns warnings, and never raises."""
        try:
            if hold and self.is_on and (header := self._header()) and header.holds_revision == hold.before:
                # Nothing else has changed, so the other holds need not be compared.
                entry = Hold.model_validate(hold.hold), hold.released
                self.storage.write_holds([entry], was=hold.before, agrees_with=hold.after)
            lost = self.update()
            return [self.explain(lost)] if lost else self._if_shared_one_is_unset()
        except OutOfStep as refused:
            return [f"this is not journalled: {refused}"]
        except StoreUnavailable as error:
            log.warning("journal_unreachable", error=str(error), advice=_LATER)
            return [f"this is not journalled yet: {error}. {_LATER}."]

    def last_hold_id(self) -> int:
        """The highest id that a hold is known to have had. A hold never waits for the journal."""
        known = losses.on_record(self._database).last_hold_id
        try:
            return max(known, self.storage.last_hold_id()) if self.is_on and self._header() else known
        except (JournalUnreachable, OutOfStep):
            return known

    def lost(self, *, thorough: bool = False) -> Lost:
        """What this journal has and the database lacks. It changes neither."""
        header = self._header() if self.is_on else None
        return self._compare(header, thorough=thorough, copy=False) if header else Lost()

    def all_that_is_lost(self) -> Lost:
        """What this journal has found, with what other replicas' journals have."""
        lost = self.lost(thorough=True).merged_with(losses.on_record(self._database))
        # Another journal may have missed the release of a hold that it saw placed.
        journalled = self.storage.holds() if lost.holds and self.is_on and self._header() else {}
        released = {hold.key for hold, is_released in journalled.items() if is_released}
        return lost.merged_with(Lost(releases=[hold for hold in lost.holds if hold.key in released]))

    def update(self) -> Lost:
        """Copies what is new to the journal. If anything was lost, it stops all deleting, and says what."""
        if not self.is_on:
            return Lost()
        lost = self._compare(self._header() or self._create(), thorough=False, copy=True)
        if not lost or self._is_reported(lost):
            return lost
        return losses.report(self._database, lambda: self.lost(thorough=True))

    def explain(self, lost: Lost) -> str:
        why = str(lost) if lost else f"{BEHIND}, so nothing is deleted: run `ebbtide recover`"
        forgets = f" forgets what {self.storage.name} has" if self.is_on else " lets deleting go on"
        afresh = "If it is a new database in the old one's place, as in development"
        return f"{why}. {afresh}, `ebbtide recover --start-afresh`{forgets}"

    def is_yet_to_be_made(self) -> bool:
        """Whether the journal is a file that does not exist yet, and that nothing says should."""
        path = self.storage.path if self.is_on else None
        return bool(path and not path.exists() and (self.is_local or not self._has_shared_one()))

    def misses_shared_one(self) -> bool:
        """Whether others have a journal in EBBTIDE_JOURNAL_URL, and this process has not."""
        return self._url is None and self._has_shared_one()

    def _has_shared_one(self) -> bool:
        return shared.get(self._database, losses.IDENTITY) is not None

    def _if_shared_one_is_unset(self) -> list[str]:
        warning = f"this database has a shared journal, and EBBTIDE_JOURNAL_URL is not set here. {_LATER}."
        return [warning] * self.misses_shared_one()

    def _header(self) -> Header | None:
        """None if the journal has nothing to compare: it is yet to be made, or was told to start afresh."""
        if (header := self.storage.header()) is None:
            return None
        identity = None if self.is_local else shared.get(self._database, losses.IDENTITY)
        if identity not in (None, header.identity):
            raise OutOfStep(
                f"the journal at {self.storage.name} belongs to another database, so nothing is deleted: "
                "give each database a journal of its own in EBBTIDE_JOURNAL_URL"
            )
        restarted_at = losses.restarted_at(self._database)
        if restarted_at is None or (header.restarted_at and header.restarted_at >= restarted_at):
            return header
        if self._database.read_only:
            return None
        self.storage.forget_everything(restarted_at)
        return self.storage.header()

    def _create(self) -> Header:
        database, identity = self._database, "local"
        # A local file belongs to this database by its file name, which holds the database's address.
        if not self.is_local:
            with database.write() as connection:
                database.dialect.make_durable(connection)
                identity = shared.lock(database, connection, losses.IDENTITY, secrets.token_hex(16))
        self.storage.create(identity)
        if (header := self._header()) is None:
            raise JournalUnreachable("the journal cannot be reached: it was removed as it was being made")
        return header

    def _compare(self, header: Header, *, thorough: bool, copy: bool) -> Lost:
        database, storage = self._database, self.storage
        lost = Lost(identity=None if self.is_local or self._has_shared_one() else header.identity)
        # A database with no name is not yet known to be this journal's.
        copy = copy and not lost.identity
        if thorough or self._holds_may_differ(header):
            # Threads that notice a change together would each compare every hold, when one serves them all.
            with self._comparing_holds:
                header, now = self._header() or header, database.now()
                if thorough or self._holds_may_differ(header):
                    found = comparing.compare_holds(storage, database)
                    lost.holds, lost.releases = found.lost, found.lost_releases
                    if copy:
                        agrees_with, was = None if lost else found.revision, header.holds_revision
                        storage.write_holds(
                            found.unwritten, was=was, agrees_with=agrees_with, compared_at=now
                        )
        lost.erasures, unwritten = comparing.compare_erasures(storage, database)
        for start in range(0, len(unwritten) if copy else 0, _ERASURES_AT_ONCE):
            storage.write_erasures(
                comparing.erasures_to_journal(database, unwritten[start:][:_ERASURES_AT_ONCE])
            )
        if lost:
            lost.last_hold_id = storage.last_hold_id()
        return lost

    def _holds_may_differ(self, header: Header) -> bool:
        recent = header.compared_at and abs(self._database.now() - header.compared_at) < _COMPARE_EVERY_HOLD
        return not recent or header.holds_revision != holds.revision(self._database)

    def _is_reported(self, lost: Lost) -> bool:
        database = self._database
        stopped = gate.found_behind(database) and pauses.EVERYONE in pauses.in_force(database)
        return stopped and not lost.without(losses.on_record(database))


def _place(url: URL) -> object:
    return url.host, url.port or 5432, url.database, url.query.get("host"), url.query.get("port")
