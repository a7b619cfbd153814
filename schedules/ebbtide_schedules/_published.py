"""One database, one policy: workers publish their file there, and jobs read the newest."""

import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path

from ebbtide_store._records import audit, shared
from ebbtide_store.engine import Database

from . import _policy_file
from ._policy import Policy
from ._policy_file import PolicyFile, PolicyInvalid

# The text is apart from its small header, which is all that most readers need.
_HEADER, _TEXT = "policy", "policy_text"
# A changed file must read the same after this long, in case an editor was halfway through it.
_SETTLE_SECONDS = 0.25


class Published:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._cached: tuple[str, PolicyFile] | None = None

    def problem(self) -> str | None:
        """Why deleting is paused, if a worker has found its file invalid."""
        return self._header().get("error")

    def last_valid(self) -> PolicyFile | None:
        return self._file(self._header())

    def in_force(self) -> Policy:
        header = self._header()
        if "error" in header:
            raise _paused(header["error"])
        file = self._file(header)
        if file is None:
            raise PolicyInvalid("the published policy is gone from the database: restart a worker")
        return file.policy

    def _header(self) -> dict[str, str]:
        return shared.get(self._database, _HEADER) or {}

    def _file(self, header: dict[str, str]) -> PolicyFile | None:
        if "edition" not in header:
            return None
        if not self._cached or self._cached[0] != header["edition"]:
            stored = shared.get(self._database, _TEXT)
            self._cached = stored["edition"], _policy_file.parse(stored["text"], stored["name"])
        return self._cached[1]

    def publish(self, file: PolicyFile, actor: str) -> None:
        database, edition, digest = self._database, secrets.token_hex(8), file.policy.digest
        with database.write() as connection:
            before = shared.lock(database, connection, _HEADER, {})
            shared.put(database, connection, _HEADER, {"edition": edition, "digest": digest})
            shared.put(
                database, connection, _TEXT, {"edition": edition, "text": file.text, "name": file.name}
            )
            if before.get("digest") != digest:
                audit.record(connection, database.now(), "publish", actor, reason=f"policy {digest}")
        self._cached = edition, file

    def report_invalid(self, error: str) -> None:
        with self._database.write() as connection:
            header = shared.lock(self._database, connection, _HEADER, {})
            shared.put(self._database, connection, _HEADER, header | {"error": error})


class Watcher:
    """Keeps one worker's file published. `on_change` is told of each change, with its error if it has one."""

    def __init__(
        self,
        published: Published,
        started_with: PolicyFile,
        actor: str,
        on_change: Callable[[str | None], None],
    ) -> None:
        self._published, self._actor, self._on_change = published, actor, on_change
        # Once there is a file, its going is a fault and not a wish to keep everything.
        self._path = Path(started_with.name) if started_with.name else None
        self._seen: tuple[str, str | None] | str | None = started_with.text, started_with.name
        self._lock = threading.Lock()
        self.error: str | None = None
        published.publish(started_with, actor)

    def check(self) -> None:
        """Publishes a change, or the reason that it cannot be used."""
        with self._lock:
            found = self._read()
            if found == self._seen:
                return
            time.sleep(_SETTLE_SECONDS)
            if found != self._read():
                return
            # Should the database be lost below, even a file that is changed back must be published.
            self._seen = None
            try:
                if isinstance(found, str):
                    raise PolicyInvalid(found)
                file = _policy_file.parse(*found)
            except PolicyInvalid as invalid:
                self.error = str(invalid)
                self._published.report_invalid(self.error)
            else:
                self._published.publish(file, self._actor)
                self.error, self._path = None, Path(file.name) if file.name else None
            self._seen = found
            self._on_change(self.error)

    def current(self) -> Policy:
        """The policy that a job must use now."""
        self.check()
        policy = self._published.in_force()
        # Another worker has published since, but this one's file is still broken.
        if self.error:
            raise _paused(self.error)
        return policy

    def _read(self) -> tuple[str, str | None] | str:
        try:
            return _policy_file.read(self._path)
        except PolicyInvalid as unreadable:
            return str(unreadable)


def _paused(problem: str) -> PolicyInvalid:
    return PolicyInvalid(f"deleting is paused until the policy is mended. {problem}")
