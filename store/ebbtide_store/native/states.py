"""Which task states let data go. A state that is not listed here keeps its context."""

FINISHED = ("completed", "failed", "canceled", "rejected")
# These wait on a caller, who may never come back.
WAITING = ("input_required", "auth_required")
SWEEPABLE = FINISHED + WAITING


def a2a_spellings(states: tuple[str, ...]) -> tuple[str, ...]:
    """As other stores write them: `input-required` and `TASK_STATE_INPUT_REQUIRED`."""
    return (*(s.replace("_", "-") for s in states), *(f"TASK_STATE_{s.upper()}" for s in states))


_KNOWN = ("submitted", "working", *SWEEPABLE)
_CANONICAL = dict(zip(a2a_spellings(_KNOWN), _KNOWN * 2, strict=True)) | {
    "cancelled": "canceled",
    "TASK_STATE_CANCELLED": "canceled",
    "TASK_STATE_UNSPECIFIED": "unknown",
}


def canonical(state: str) -> str:
    """The native spelling of an A2A or MCP state. Any other stays as it is: a guess could let data go."""
    return _CANONICAL.get(state, state)
