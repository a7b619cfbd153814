"""Exit statuses."""

from ebbtide_store import EbbtideError, InvalidInput

FAILED = 1
WRONG_USE = 2


def status_for(error: EbbtideError) -> int:
    return WRONG_USE if isinstance(error, InvalidInput) else FAILED
