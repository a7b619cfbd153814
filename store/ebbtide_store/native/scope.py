"""Whose data a call may reach: the tenant, and within it the owner."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Text, bindparam, false, or_, true

from ebbtide_store.db.database import Database

from .values import OMITTED, Omitted, identifier

Owner = str | Omitted | None

# SQLAlchemy keeps the columns' own names for the values of an insert or update.
TENANT = bindparam("in_tenant", type_=Text)


@dataclass(frozen=True, slots=True)
class Scope:
    database: Database
    tenant: str
    max_tasks: int | None


@dataclass(frozen=True, slots=True)
class Viewer:
    """Who is asking. `owners` are those whose data they see, None among them for unowned data."""

    owner: str | None = None
    owners: tuple[str | None, ...] | None = None

    @classmethod
    def of(cls, owner: Owner, require_owner: bool = False) -> "Viewer":
        if owner is OMITTED or owner is None:
            if require_owner:
                return cls(None, ())
            return cls(None, None if owner is OMITTED else (None,))
        name = identifier(owner, "owner")
        return cls(name, (name,) if require_owner else (name, None))

    @property
    def unscoped(self) -> bool:
        return self.owners is None

    def sees(self, owner: str | None) -> bool:
        return self.owners is None or owner in self.owners

    def filter(self, column: ColumnElement[Any]) -> ColumnElement[bool]:
        return true() if self.owners is None else or_(false(), *(column == owner for owner in self.owners))


def writer(owner: str | None) -> Viewer:
    """For a write that records an owner. Naming nobody leaves the context's owner as it is."""
    return Viewer.of(OMITTED if owner is None else owner)
