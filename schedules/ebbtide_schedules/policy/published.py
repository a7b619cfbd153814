"""Which policy is in force among the workers. Every answer is derived from the workers' own rows.

- The published file is the one that the live workers have had for longest, so a stray replica cannot take
  over. With no worker alive, the file of the last ones stands.
- While the live workers' files differ, nothing goes that any of them would keep.
- Deleting is paused while the latest report of a live worker is of a broken file. So a pause ends when the
  file is mended, when its worker goes, or when another worker starts with a valid file.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from ebbtide_store.db.database import Database

from . import policy_file, workers
from .merging import Strictest, strictest, with_workers_safeguards
from .model import Policy
from .policy_file import PolicyFile, PolicyInvalid
from .workers import ALIVE, Worker

# A large file takes a second to parse, so all in one process share the files that any of them holds.
_PARSED = WeakValueDictionary[str, PolicyFile]()


def edition_of(file: PolicyFile) -> str:
    return hashlib.sha256(repr((file.name, file.text)).encode()).hexdigest()[:32]


def paused(problem: str) -> PolicyInvalid:
    return PolicyInvalid(f"deleting is paused until the policy is mended. {problem}")


@dataclass(frozen=True)
class Fleet:
    """The workers at one moment. In each list, the file that has been in use for longest comes first."""

    on_record: list[Worker]
    live: list[tuple[Worker, PolicyFile]]
    # The live workers or, if there are none, those that were the last to be alive.
    deciding: list[tuple[Worker, PolicyFile]]
    # Why deleting is paused, if it is.
    problem: str | None

    @property
    def published(self) -> PolicyFile | None:
        return self.deciding[0][1] if self.deciding else None


class Published:
    """Answers which policy is in force. It reads the workers' rows afresh for every question."""

    def __init__(self, database: Database) -> None:
        self.database = database
        # Keeps the files in use from dropping out of the weak cache `_PARSED`.
        self._files: dict[str, PolicyFile] = {}
        self._merged: tuple[object, Policy] | None = None

    def fleet(self) -> Fleet:
        on_record, now = workers.listed(self.database), self.database.now()
        alive = [each for each in on_record if each.is_alive(now)]
        last_seen = max((each.seen_at for each in on_record), default=now)
        deciding = alive or [each for each in on_record if last_seen - each.seen_at <= ALIVE]
        problem = max(deciding, key=lambda each: each.report_number).error if deciding else None
        files = {}
        for edition in {each.edition for each in deciding}:
            if file := _PARSED.get(edition):
                files[edition] = file
            elif stored := workers.file_of(self.database, edition):
                try:
                    files[edition] = _PARSED[edition] = policy_file.parse(*stored)
                except PolicyInvalid as invalid:
                    # The worker is of another release, and what its file would keep cannot be told.
                    problem = str(invalid)
            else:
                # Its worker has changed its file, or left, since it was listed.
                return self.fleet()
        self._files = files
        readable = [(each, files[each.edition]) for each in deciding if each.edition in files]
        return Fleet(on_record, readable if alive else [], readable, problem)

    def last_valid(self) -> PolicyFile | None:
        """The published file, even while deleting is paused. None if no worker has ever run."""
        return self.fleet().published

    def problem(self) -> str | None:
        return self.fleet().problem

    def live(self) -> list[tuple[Worker, PolicyFile]]:
        return self.fleet().live

    def require_not_paused(self) -> None:
        if problem := self.problem():
            raise paused(problem)

    def other_than(self, policy: Policy) -> Policy | None:
        """The published policy, if there is one and it is not this."""
        file = None if isinstance(policy, Strictest) else self.last_valid()
        return file.policy if file and file.policy.digest != policy.digest else None

    def differing(self) -> dict[str, list[str]]:
        """The live workers by the digest of their file. It is empty unless the files differ."""
        actors: dict[str, list[str]] = {}
        for worker, file in self.live():
            actors.setdefault(file.policy.digest, []).append(worker.actor)
        return actors if len(actors) > 1 else {}

    def merged_with_workers(self, policy: Policy) -> Policy:
        """A command's policy as it applies beside the workers.

        It always gets the workers' trash and events. While their files differ, it keeps what any would keep.
        """
        fleet = self.fleet()
        live = [file.policy for _, file in fleet.live]
        if len({each.digest for each in live}) > 1:
            return self.strictest([policy, *live])
        if not (file := fleet.published) or file.policy.digest == policy.digest:
            return policy
        key = "safeguards", policy.digest, file.policy.digest
        return self._merge_once(key, lambda: with_workers_safeguards(policy, file.policy))

    def strictest(self, policies: Sequence[Policy]) -> Policy:
        digests = list(dict.fromkeys(each.digest for each in policies))
        return self._merge_once(digests, lambda: strictest(policies))

    def _merge_once(self, key: object, merge: Callable[[], Policy]) -> Policy:
        """Returns the same object while the policies are the same, so that a run sees no change."""
        if not (known := self._merged) or known[0] != key:
            known = self._merged = key, merge()
        return known[1]
