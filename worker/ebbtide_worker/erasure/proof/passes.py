"""The reads that take a pass over a table. Requests that are proved together share each of them."""

from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import Any, TypeVar

from ebbtide_store.schema.inventory import RelatedTable
from ebbtide_worker.bound_policy import BoundPolicy
from ebbtide_worker.erasure.scope import Scope
from ebbtide_worker.inventory import inventory_of

from .spellings import Spellings

_T = TypeVar("_T")


class Passes:
    """Make it after the deletions that it is to prove: it remembers whatever it has read."""

    def __init__(self, bound: BoundPolicy, scopes: Collection[Scope]) -> None:
        self.bound, self.database, self.scopes = bound, bound.database, scopes
        self.spellings = Spellings(scopes)
        self._answers: dict[Hashable, Any] = {}

    def once(self, question: Hashable, read: Callable[[], _T]) -> _T:
        """The answer to a question, which is read only for the first request that asks it."""
        if question not in self._answers:
            self._answers[question] = read()
        answer: _T = self._answers[question]
        return answer

    @cached_property
    def inventory(self) -> list[RelatedTable]:
        return inventory_of(self.bound)
