"""The errors that ebbtide raises on purpose. None carries conversation content or a password."""


class EbbtideError(Exception):
    """The base of all ebbtide's errors."""


class InvalidInput(EbbtideError, ValueError):
    """An argument, setting or policy is wrong. Nothing was changed."""


class StoreUnavailable(EbbtideError):
    """The database cannot be reached or used."""


class ReadOnlyStore(StoreUnavailable):
    """The database is a replica, or the role lacks a privilege."""


class LayoutMismatch(InvalidInput):
    """The tables are not the ones that the layout describes, so nothing in them is deleted."""


class TaskNotFound(EbbtideError, LookupError):
    """No such task, or one that the caller may not see."""


class TaskAlreadyExists(EbbtideError):
    """The tenant already has a task with this id."""


class ConcurrentModification(EbbtideError):
    """The task is no longer at the expected version."""


class OwnerMismatch(EbbtideError):
    """The context belongs to another owner."""


class TaskLimitReached(EbbtideError):
    """The tenant holds `max_tasks` tasks."""
