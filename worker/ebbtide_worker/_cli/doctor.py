"""`doctor`."""

from .options import Json


def doctor(json: Json = False) -> None:
    """Check the database, broker and policy, and print a starter policy. Read only."""
    raise NotImplementedError
