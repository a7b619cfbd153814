"""The one way from settings to a policy that is bound to the database's tables.

Commands, the API, the console and the worker all choose and bind their policy here, so they cannot disagree.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Self

from ebbtide_schedules.brake import layout_brake, review
from ebbtide_schedules.policy import policy_file
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import PolicyFile, PolicyInvalid
from ebbtide_schedules.policy.published import Published
from ebbtide_schedules.policy.watcher import Watcher

from .bound_policy import BoundPolicy
from .logs import log
from .settings import Settings
from .sweep.runner import Runner


class Workspace(ABC):
    """A database, someone who acts on it, and the policy that applies to them."""

    def __init__(self, settings: Settings, runner: Runner) -> None:
        self.settings, self.runner = settings, runner
        self.database, self.actor, self.stopping = runner.database, runner.actor, runner.stopping
        self.workers = Published(runner.database)

    @property
    @abstractmethod
    def file(self) -> PolicyFile:
        """The policy file that applies, for quoting its lines."""

    @abstractmethod
    def policy(self) -> Policy:
        """The policy whose windows apply now. Raises `PolicyInvalid` while the file is broken."""

    @abstractmethod
    def last_valid_policy(self) -> Policy:
        """The policy for work that needs only layouts, and must not wait until a broken file is mended."""

    def acting_as(self, actor: str) -> Self:
        """The same workspace, with another name in the audit. It shares the connections and the caches."""
        other = copy(self)
        other.runner = copy(self.runner)
        other.actor = other.runner.actor = actor
        return other

    def bind(self, *, deleting: bool = False) -> BoundPolicy:
        """Binds the policy that applies. With `deleting`, it also checks that a sweep may run."""
        return self.runner.prepare(self.policy(), deleting=deleting)

    def bind_for_erasure(self, *, deleting: bool = True) -> BoundPolicy:
        """Binds the last valid layouts. An erasure waits for neither the brake nor an unreachable journal."""
        policy = self.last_valid_policy()
        return self.runner.prepare(policy, deleting=deleting, waits_for_journal=False).for_erasure()

    def bind_last_valid(self) -> BoundPolicy:
        """Binds whatever valid policy there is, or an empty one. A hold or a pause must always work."""
        try:
            policy = self.last_valid_policy()
        except PolicyInvalid as invalid:
            log.warning("policy_invalid", error=str(invalid), advice="going on without this file")
            policy = Policy()
        return self.runner.prepare(policy, deleting=False)

    def bind_workers_policy(self) -> BoundPolicy:
        """Binds what the workers delete by or, if no worker has ever run, the policy that applies."""
        if published := self.workers.last_valid():
            return self.runner.prepare(self.workers.merged_with_workers(published.policy), deleting=False)
        return self.bind()

    def bind_for_restore(self) -> list[BoundPolicy]:
        """Binds the policy that applies, and any live workers' too: their next sweep could undo a restore."""
        return [self.bind(), *([self.bind_workers_policy()] if self.workers.live() else [])]

    def bind_candidate(self, file: PolicyFile) -> BoundPolicy:
        """Binds a file that is only being tried out or approved. The workers' files play no part."""
        return self.runner.prepare(file.policy, deleting=False)


class WorkerWorkspace(Workspace):
    """The workspace of a running worker, and of the API and console that it serves."""

    def __init__(self, settings: Settings, runner: Runner, watcher: Callable[[], Watcher]) -> None:
        super().__init__(settings, runner)
        self._watcher = watcher

    @property
    def file(self) -> PolicyFile:
        return self._watcher().file()

    def policy(self) -> Policy:
        return self._watcher().current()

    def last_valid_policy(self) -> Policy:
        return self._watcher().last_valid()


class CommandWorkspace(Workspace):
    """The workspace of a one-off command. It has its own policy file, which may not be the workers'."""

    @cached_property
    def published(self) -> PolicyFile | None:
        """The workers' file, if a worker has ever run."""
        return self.workers.last_valid()

    @cached_property
    def own_file(self) -> PolicyFile:
        file = policy_file.load(self.settings.policy)
        if file.name is None:
            log.warning(
                "no_policy", advice="there is no ebbtide.toml and no EBBTIDE_POLICY, so everything is kept"
            )
        if self.published and self.published.policy.digest != file.policy.digest:
            log.warning(
                "policy_differs", advice="this command's policy is not the one that the workers published"
            )
        return file

    @cached_property
    def file(self) -> PolicyFile:
        """The command's own file or, where there is none, the workers'."""
        absent = policy_file.read(self.settings.policy)[1] is None
        return self.published if absent and self.published else self.own_file

    def policy(self) -> Policy:
        return self.workers.merged_with_workers(self.file.policy)

    def policy_to_sweep_by(self) -> Policy:
        """`sweep` and `janitor` never borrow the workers' windows: with no file, they keep everything."""
        return self.workers.merged_with_workers(self.own_file.policy)

    def last_valid_policy(self) -> Policy:
        try:
            if self.file.name:
                return self.policy()
            return layout_brake.last_swept(self.database) or self.policy()
        except PolicyInvalid as invalid:
            last = self.published.policy if self.published else layout_brake.last_swept(self.database)
            if last is None:
                raise
            log.warning("policy_invalid", error=str(invalid), advice="going on by the last valid layouts")
            return self.workers.merged_with_workers(last)

    @property
    def may_record(self) -> review.Recording:
        """What a sweep may tell the brake. Only the database's own policy sets the windows on record."""
        own, published = self.own_file, self.published
        is_the_policy = own.policy.digest == published.policy.digest if published else own.name is not None
        if is_the_policy and not self.workers.differing():
            return "everything"
        return "cuts" if own.name else "nothing"
