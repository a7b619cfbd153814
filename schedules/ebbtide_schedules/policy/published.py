"""One database, one policy: the file that is published there, and the files of the workers that are alive."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any

from ebbtide_store.db.database import Database

from . import changes as _policy_changes
from . import policy_file
from . import records as policies
from .model import Policy
from .policy_file import PolicyFile, PolicyInvalid
from .strictest import Strictest, strictest

# A worker that has not been heard of for this long is dead.
ALIVE = timedelta(seconds=30)
# The header's error while live files differ. Release 0.1 cannot combine files, so this pauses it.
DIFFER = "The workers' policy files differ."

Header = dict[str, Any]
Worker = policies.Worker


def edition_of(file: PolicyFile) -> str:
    return hashlib.sha256(repr((file.name, file.text)).encode()).hexdigest()[:32]


class Published:
    """The text is stored apart from a small header, which is all that most readers need."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._last: tuple[str, PolicyFile] | None = None
        self._live: dict[str, PolicyFile] = {}
        self._combined: tuple[list[str], Policy] | None = None

    def header(self) -> Header:
        return policies.get(self.database, policies.HEADER) or {}

    def problem(self, header: Header | None = None) -> str | None:
        """Why deleting is paused, if a worker has found its file invalid."""
        error: str | None = (self.header() if header is None else header).get("error")
        return None if error == DIFFER else error

    def last_valid(self, header: Header | None = None) -> PolicyFile | None:
        header = self.header() if header is None else header
        if "edition" not in header:
            return None
        if not self._last or self._last[0] != header["edition"]:
            stored = policies.get(self.database, policies.TEXT)
            self._last = stored["edition"], policy_file.parse(stored["text"], stored["name"])
        return self._last[1]

    def in_force(self) -> Policy:
        """What the workers delete by. Raises `PolicyInvalid` while they are paused."""
        header = self.header()
        if problem := self.problem(header):
            raise paused(problem)
        if (file := self.last_valid(header)) is None:
            raise PolicyInvalid("the published policy is gone from the database: restart a worker")
        return self.merged_with_workers(file.policy)

    def other_than(self, policy: Policy) -> Policy | None:
        """The published policy, if there is one and it is not this."""
        header = {} if isinstance(policy, Strictest) else self.header()
        file = None if header.get("digest") == policy.digest else self.last_valid(header)
        return file.policy if file and file.policy.digest != policy.digest else None

    def live(self, workers: Sequence[Worker] | None = None) -> list[tuple[Worker, PolicyFile]]:
        """The workers that are alive, each with its last valid file."""
        workers = policies.workers(self.database) if workers is None else workers
        alive = [each for each in workers if self.database.now() - each.seen_at <= ALIVE]
        files = {}
        for edition in {each.edition for each in alive}:
            if known := self._live.get(edition):
                files[edition] = known
            elif stored := policies.file_of(self.database, edition):
                files[edition] = policy_file.parse(*stored)
            else:
                # Its worker has changed its file, or left, since it was listed.
                return self.live()
        self._live = files
        return [(each, files[each.edition]) for each in alive]

    def differing(self) -> dict[str, list[str]]:
        """The live workers by the digest of their file. It is empty unless those differ."""
        found: dict[str, list[str]] = {}
        for worker, file in self.live():
            found.setdefault(file.policy.digest, []).append(worker.actor)
        return found if len(found) > 1 else {}

    def merged_with_workers(self, policy: Policy) -> Policy:
        """The policy itself. While live workers' files differ, it keeps all that any of them would too."""
        theirs = [file.policy for _, file in self.live()]
        return self.combined([policy, *theirs]) if len({each.digest for each in theirs}) > 1 else policy

    def combined(self, several: Sequence[Policy]) -> Policy:
        """Their strictest. It is the same object for as long as they are the same."""
        digests = list(dict.fromkeys(each.digest for each in several))
        if not (known := self._combined) or known[0] != digests:
            known = self._combined = digests, strictest(several)
        return known[1]

    def publish(self, file: PolicyFile, actor: str) -> None:
        """Publishes a file for which no worker vouches."""
        while not self.replace(self.header(), file, {}, actor):
            pass

    def report_invalid(self, error: str) -> None:
        while not self.replace(header := self.header(), None, header | {"error": error}, ""):
            pass

    def replace(self, expected: Header, file: PolicyFile | None, header: Header, actor: str) -> bool:
        """Writes the header, and publishes the file if there is one. False if someone else was first."""
        values, audited = {policies.HEADER: header}, []
        if file:
            edition, digest, before = edition_of(file), file.policy.digest, None
            values[policies.HEADER] = header | {"edition": edition, "digest": digest}
            values[policies.TEXT] = {"edition": edition, "text": file.text, "name": file.name}
            # Another release may have published what this one cannot read.
            with suppress(PolicyInvalid):
                before = self.last_valid(expected)
            if not before or before.policy.digest != digest:
                changes = _policy_changes.describe(before.policy if before else None, file.policy)
                reason = f"policy {digest}: {changes}" if changes else f"policy {digest}"
                audited.append({"action": "publish", "actor": actor, "reason": reason})
        return policies.replace(self.database, policies.HEADER, expected, values, audited)


def paused(problem: str) -> PolicyInvalid:
    return PolicyInvalid(f"deleting is paused until the policy is mended. {problem}")
