"""What may be stored: the limits on ids, numbers and JSON payloads."""

import json
from enum import Enum
from typing import Any, Final

from ebbtide_store.errors import InvalidInput

# A PostgreSQL index entry holds about 2,700 bytes, and the widest key here has four ids.
MAX_ID_BYTES = 512
MAX_PAYLOAD_BYTES = 16 * 2**20
MAX_NESTING = 100
MAX_BIGINT = 2**63 - 1


class Omitted(Enum):
    """The default of an argument for which None means something."""

    OMITTED = "omitted"


OMITTED: Final = Omitted.OMITTED


def identifier(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{name} must be a string, not {type(value).__name__}")
    if not value:
        raise InvalidInput(f"{name} must not be empty")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise InvalidInput(f"{name} must be valid Unicode, and it holds a lone surrogate") from None
    if size > MAX_ID_BYTES:
        raise InvalidInput(f"{name} is {size:,} bytes of UTF-8, and the limit is {MAX_ID_BYTES}")
    if "\0" in value:
        raise InvalidInput(f"{name} must not hold a NUL character")
    # The plain text of a subclass, such as an enum member, which a driver might store by its name.
    return str.__str__(value)


def whole_number(value: object, name: str, least: int, most: int = MAX_BIGINT) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        span = f"of {least} or more, below 2**63" if most == MAX_BIGINT else f"from {least} to {most}"
        raise InvalidInput(f"{name} must be a whole number {span}")
    return value


def encode(value: Any) -> str:
    """JSON text that `json.loads` turns back into `value`."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except RecursionError:
        raise too_deep() from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"the data is not JSON: {error}") from None
    # Lone surrogates, which no database takes, become JSON's own escapes.
    stored = text.encode(errors="backslashreplace")
    if len(stored) > MAX_PAYLOAD_BYTES:
        raise InvalidInput(
            f"the data is {len(stored):,} bytes of JSON, and the limit is {MAX_PAYLOAD_BYTES:,}: "
            "keep large files elsewhere and store a link"
        )
    _check_shape(value)
    return stored.decode()


def _check_shape(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, (dict, list, tuple))]
        if not containers:
            return
        level = []
        for container in containers:
            if not isinstance(container, dict):
                level += container
            elif all(isinstance(key, str) for key in container):
                level += container.values()
            else:
                raise InvalidInput("the data is not JSON: every key of an object must be a string")
    raise too_deep()


def too_deep() -> InvalidInput:
    return InvalidInput(f"the data is nested more than {MAX_NESTING} levels deep: flatten it")
