"""A tenant-aware store for agents' tasks and conversations, and the engine that expires them."""

from .errors import (
    ConcurrentModification,
    EbbtideError,
    InvalidInput,
    LayoutMismatch,
    OwnerMismatch,
    ReadOnlyStore,
    StoreUnavailable,
    TaskAlreadyExists,
    TaskLimitReached,
    TaskNotFound,
)
from .native.listing import ALL_TENANTS
from .native.records import Digest, Message, PushConfig, Recap, Task, TaskPage
from .native.tenant import Tenant
from .retention import Retention, RetentionPolicy, SweepFailed
from .store import Store
from .sweep.outcomes import Swept

__all__ = [
    "ALL_TENANTS",
    "ConcurrentModification",
    "Digest",
    "EbbtideError",
    "InvalidInput",
    "LayoutMismatch",
    "Message",
    "OwnerMismatch",
    "PushConfig",
    "ReadOnlyStore",
    "Recap",
    "Retention",
    "RetentionPolicy",
    "Store",
    "StoreUnavailable",
    "SweepFailed",
    "Swept",
    "Task",
    "TaskAlreadyExists",
    "TaskLimitReached",
    "TaskNotFound",
    "TaskPage",
    "Tenant",
]
