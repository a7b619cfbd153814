"""A tenant-aware store for agents' tasks and conversations, and the engine that expires them."""

from ._deleting.outcomes import Swept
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
from ._native.listing import ALL_TENANTS
from ._native.records import Digest, Message, PushConfig, Recap, Task, TaskPage
from ._native.tenant import Tenant
from ._retention import Retention, RetentionPolicy
from ._store import Store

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
