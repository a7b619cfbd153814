"""A tenant-aware store for agents' tasks and conversations, and the engine that expires them."""

from ._errors import (
    ConcurrentModification,
    EbbtideError,
    InvalidInput,
    LayoutMismatch,
    OwnerMismatch,
    ReadOnlyStore,
    StoreUnavailable,
    SweepFailed,
    TaskAlreadyExists,
    TaskLimitReached,
    TaskNotFound,
)
from ._store import Store

__all__ = [
    "ConcurrentModification",
    "EbbtideError",
    "InvalidInput",
    "LayoutMismatch",
    "OwnerMismatch",
    "ReadOnlyStore",
    "Store",
    "StoreUnavailable",
    "SweepFailed",
    "TaskAlreadyExists",
    "TaskLimitReached",
    "TaskNotFound",
]
