"""What every one-off command starts from: the settings, the database and a policy."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from ebbtide_schedules.brake import layout_brake, review
from ebbtide_schedules.policy import policy_file
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.policy_file import PolicyFile, PolicyInvalid
from ebbtide_schedules.policy.published import Published
from ebbtide_store.db.database import Database
from ebbtide_worker import logs
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.logs import log
from ebbtide_worker.settings import Settings
from ebbtide_worker.sweep.runner import Runner

from .output import Sentences


def environment() -> Settings:
    settings = Settings.from_environment()
    logs.configure(settings.log_level)
    return settings


@dataclass
class Session:
    settings: Settings
    database: Database
    runner: Runner

    @cached_property
    def published(self) -> PolicyFile | None:
        return self._workers.last_valid()

    @property
    def has_live_workers(self) -> bool:
        return bool(self._workers.live())

    @cached_property
    def _workers(self) -> Published:
        return Published(self.database)

    @cached_property
    def own_file(self) -> PolicyFile:
        """The file that this command deletes by."""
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
        """For commands that apply no window: their own file or, where there is none, the published one."""
        absent = policy_file.read(self.settings.policy)[1] is None
        return self.published if absent and self.published else self.own_file

    @cached_property
    def file_that_works(self) -> PolicyFile:
        """For a hold or a pause, which must not wait until a broken file is mended."""
        try:
            return self.file
        except PolicyInvalid as invalid:
            log.warning("policy_invalid", error=str(invalid), advice="going on without this file")
            return self.published or policy_file.parse("", None)

    @cached_property
    def policy_for_erasure(self) -> Policy:
        """An erasure needs only layouts, so without a valid file it goes by the last valid ones."""
        try:
            if self.file.name or not (last := layout_brake.last_swept(self.database)):
                return self._workers.heeding_workers(self.file.policy)
            return last
        except PolicyInvalid as invalid:
            last = self.published.policy if self.published else layout_brake.last_swept(self.database)
            if last is None:
                raise
            log.warning("policy_invalid", error=str(invalid), advice="going on by the last valid layouts")
            return self._workers.heeding_workers(last)

    def policy_to_sweep_by(self) -> Policy:
        """Its own file. While live workers' files differ, it keeps all that any of them would too."""
        return self._workers.heeding_workers(self.own_file.policy)

    @property
    def remember(self) -> review.Remember:
        own, published = self.own_file, self.published
        is_the_policy = own.policy.digest == published.policy.digest if published else own.name is not None
        is_the_policy = is_the_policy and not self._workers.differing()
        return "everything" if is_the_policy else "cuts" if own.name else "nothing"

    def ready(self, file: PolicyFile | None = None, *, deleting: bool = False) -> BoundPolicy:
        """The file set against the database. Any but one that is only being tried out heeds the workers."""
        policy = (file or self.file).policy
        if file is None or file is self.published:
            policy = self._workers.heeding_workers(policy)
        return self.runner.prepare(policy, deleting=deleting)

    def finish_in_hand_on_signal(self) -> None:
        """A second signal does not wait, in case the first came during a long query."""

        def stop(number: int, _: object) -> None:
            self.runner.stopping.set()
            signal.signal(number, signal.default_int_handler)

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stop)


@contextmanager
def session(*, write: bool = False, uses_policy: bool = True) -> Iterator[Session]:
    """Without `write`, the database is opened read-only, and not even ebbtide's own tables are created."""
    settings = environment()
    if sys.stderr.isatty():
        logging.basicConfig(handlers=[Sentences()], force=True)
    if uses_policy:
        # Before the database is touched.
        policy_file.load(settings.policy)
    with closing(Database(settings.database, access="write" if write else "read")) as database:
        runner = Runner(database, settings.actor, journal_url=settings.journal)
        with closing(runner.journal) if runner.journal else nullcontext():
            yield Session(settings, database, runner)
