"""Whom an erasure or an export is about."""

from dataclasses import dataclass
from typing import Any

from ebbtide_store import InvalidInput


@dataclass(frozen=True)
class Scope:
    """What an erasure or export is about: an owner, a context, an owner's part of a context, or a whole
    tenant.
    """

    tenant: str
    owner: str | None = None
    context: str | None = None
    # A flag of its own, so that a missing owner never comes to mean a whole tenant.
    everything: bool = False
    # Whether other spellings of these names are other people, and so do not make it partial.
    exact: bool = False

    def __post_init__(self) -> None:
        narrowed = self.owner is not None or self.context is not None
        if self.everything and narrowed:
            raise InvalidInput("everything means the whole tenant: leave out the owner and the context")
        if not (self.tenant and (narrowed or self.everything)) or "" in (self.owner, self.context):
            raise InvalidInput(
                "this needs a tenant, and an owner or a context: it never means everyone unless you ask "
                "for everything"
            )

    @property
    def narrowing(self) -> dict[str, str]:
        """The owner and the context, where it names them."""
        return {role: name for role, name in (("owner", self.owner), ("context", self.context)) if name}

    @property
    def names(self) -> dict[str, Any]:
        """The tenant, owner and context, as the audit and the outbox take them."""
        return {"tenant": self.tenant, "owner": self.owner, "context": self.context}

    def __str__(self) -> str:
        named = ", ".join(f"{role} {name}" for role, name in self.names.items() if name)
        return f"everything of {named}" if self.everything else named
