"""The one definition of which checkpoints a LangGraph thread still needs. It reads no database.

Every state that the thread has had since the cutoff stays, with all that reading or forking it takes.
"""

from bisect import insort
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

ROOT = ""
# Before this version of the format, a checkpoint's pending sends are among its parent's writes.
_OWN_SENDS_VERSION = 4


class NotUnderstood(Exception):
    """The thread is in a form that this rule was not written for, so all of it must stay."""


class Checkpoint(NamedTuple):
    # `ROOT` for the graph itself, and something else for each subgraph.
    namespace: str
    id: str
    parent: str | None
    saved_at: datetime
    # The version of its format. None if anything about it is not understood.
    version: int | None
    # Whether `update_state` or a fork made it, and no step of the graph.
    edited: bool
    # In a call of a subgraph: the checkpoint at which each graph around it stood, by namespace.
    callers: Mapping[str, str]
    # For each delta channel that has been written, whether this checkpoint stores its value.
    stored: Mapping[str, bool]
    # Its tenant and owner, as far as the layout reads them.
    labels: tuple[str | None, ...]
    bytes: int


def is_call(namespace: str) -> bool:
    """Whether the checkpoint belongs to one call of a subgraph.

    A subgraph with its own memory has no task id.
    """
    return ":" in namespace


class Needs:
    """Says which checkpoints of one thread must stay. Pass it every checkpoint, greatest id first.

    A checkpoint depends only on older ones, so one pass is enough, and little has to be remembered.
    """

    def __init__(self, cutoff: datetime, delta_channels: Collection[str]) -> None:
        self._cutoff, self._delta_channels = cutoff, delta_channels
        self._last: Checkpoint | None = None
        self._last_write: datetime | None = None
        # For each namespace, the checkpoint that was its newest at the cutoff.
        self._at_cutoff: dict[str, str] = {}
        # The older checkpoints that a kept one depends on, each with the delta channels to be found from it.
        self._awaited: dict[tuple[str, str], set[str]] = {}
        # The ids from which a kept state would be replayed: those still to come, and how many have passed.
        self._replay_points: list[str] = []
        self._replays = 0
        self._replays_served: dict[str, int] = {}
        self._labels: set[tuple[str | None, ...]] = set()
        # The kept checkpoints from this id on carry every label that the thread has.
        self.labelled_from = ""

    def keeps(self, checkpoint: Checkpoint) -> bool:
        if checkpoint.version is None or (self._last and checkpoint.id >= self._last.id):
            raise NotUnderstood
        self._last = checkpoint
        sought = self._awaited.pop((checkpoint.namespace, checkpoint.id), None)
        # Each of these takes note of the checkpoint, so none may be skipped.
        in_window = self._is_in_window(checkpoint)
        replayed = self._starts_a_replay(checkpoint)
        identifies = self._identifies_thread(checkpoint)
        if not (in_window or replayed or identifies or sought is not None):
            return False
        self._await_dependencies(checkpoint, sought or set(), with_sends=in_window or replayed)
        return True

    def _is_in_window(self, checkpoint: Checkpoint) -> bool:
        """Whether the checkpoint was the state of its graph at any time since the cutoff."""
        if checkpoint.saved_at >= self._cutoff:
            return True
        if checkpoint.namespace in self._at_cutoff or any(map(self._goes, _callers(checkpoint))):
            return False
        self._at_cutoff[checkpoint.namespace] = checkpoint.id
        return True

    def _goes(self, caller: tuple[str, str]) -> bool:
        """Whether the checkpoint that started a call is superseded. One that is not saved yet is not."""
        namespace, id = caller
        return id < self._at_cutoff.get(namespace, "") and caller not in self._awaited

    def _starts_a_replay(self, checkpoint: Checkpoint) -> bool:
        """Whether a replay starts here: a subgraph with its own memory resumes at its last checkpoint."""
        while self._replay_points and self._replay_points[-1] > checkpoint.id:
            self._replay_points.pop()
            self._replays += 1
        if checkpoint.namespace == ROOT or is_call(checkpoint.namespace):
            return False
        served = self._replays_served.get(checkpoint.namespace, 0)
        self._replays_served[checkpoint.namespace] = self._replays
        return served < self._replays

    def _identifies_thread(self, checkpoint: Checkpoint) -> bool:
        """Whether the thread would have another last write, tenant or owner without it."""
        latest = self._last_write is None or checkpoint.saved_at > self._last_write
        if latest:
            self._last_write = checkpoint.saved_at
        if checkpoint.labels in self._labels:
            return latest
        unsaid = not any(_says_all_of(checkpoint.labels, kept) for kept in self._labels)
        self._labels.add(checkpoint.labels)
        if unsaid:
            self.labelled_from = checkpoint.id
        return latest or unsaid

    def _await_dependencies(self, checkpoint: Checkpoint, sought: set[str], *, with_sends: bool) -> None:
        assert checkpoint.version is not None
        stored, parent = checkpoint.stored, checkpoint.parent
        # A delta channel is rebuilt from the writes of each ancestor, back to one that stores its value.
        written = {channel for channel in stored if channel in self._delta_channels}
        sought = {channel for channel in sought | written if not stored.get(channel)}
        if parent and (sought or (with_sends and checkpoint.version < _OWN_SENDS_VERSION)):
            if parent >= checkpoint.id:
                # The writers' clocks disagreed, so the parent has been judged already.
                raise NotUnderstood
            self._awaited.setdefault((checkpoint.namespace, parent), set()).update(sought)
        for caller in _callers(checkpoint):
            self._awaited.setdefault(caller, set())
        if checkpoint.namespace == ROOT:
            insort(self._replay_points, checkpoint.id)
            if checkpoint.edited and parent:
                insort(self._replay_points, parent)


def _callers(checkpoint: Checkpoint) -> Iterator[tuple[str, str]]:
    """The checkpoints that a call cannot be reached without: outwards, as far as a graph that is no call."""
    for namespace in sorted(checkpoint.callers, key=len, reverse=True):
        # After a fork into a subgraph, the metadata also names graphs that are not around this call.
        if namespace == ROOT or checkpoint.namespace.startswith(f"{namespace}|"):
            yield namespace, checkpoint.callers[namespace]
            if not is_call(namespace):
                return


def _says_all_of(labels: tuple[str | None, ...], other: tuple[str | None, ...]) -> bool:
    return all(label in (None, theirs) for label, theirs in zip(labels, other, strict=True))
