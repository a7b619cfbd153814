"""Named values, kept for a context or for an owner."""

import json
from abc import ABC, abstractmethod
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, delete, select, update

from .conversations import in_view
from .locks import NOW, dated, lock_context, open_context
from .scope import Owner, Scope, Viewer
from .tables import context_state, user_state, users
from .values import OMITTED, encode, identifier


class StateValues(ABC):
    """The state of one context or of one owner."""

    def __init__(self, scope: Scope, table: Table, **key: str) -> None:
        self._scope = scope
        self._table = table
        self._key = {"tenant": scope.tenant, **key}

    def set(self, name: str, value: Any) -> None:
        """Stores any JSON value under the name."""
        row = {**self._key, "name": identifier(name, "name"), "data": encode(value)}
        upsert = self._scope.database.insert(self._table)
        upsert = upsert.on_conflict_do_update(
            index_elements=self._table.primary_key, set_={"data": upsert.excluded.data}
        )
        with self._scope.database.write() as connection:
            self._open(connection)
            connection.execute(upsert, row)

    def get(self, name: str, default: Any = None) -> Any:
        """The value, or `default` when there is none."""
        rows = self._read(select(self._table.c.data).where(self._named(name)))
        return json.loads(rows[0].data) if rows else default

    def keys(self) -> list[str]:
        """The names in use, sorted."""
        return [row.name for row in self._read(select(self._table.c.name))]

    def all(self) -> dict[str, Any]:
        """Every name with its value."""
        return {name: json.loads(data) for name, data in self._read(select(*self._table.c["name", "data"]))}

    def remove(self, name: str) -> None:
        """Succeeds whether or not the name is in use."""
        removal = delete(self._table).filter_by(**self._key).where(self._named(name))
        with self._scope.database.write() as connection:
            if self._lock(connection):
                connection.execute(removal)

    def _named(self, name: str) -> ColumnElement[bool]:
        return self._table.c.name == identifier(name, "name")

    def _read(self, query: Select[*tuple[Any, ...]]) -> list[Row[*tuple[Any, ...]]]:
        query = query.filter_by(**self._key).order_by(self._table.c.name)
        with self._scope.database.read() as connection:
            return list(connection.execute(query)) if self._in_view(connection) else []

    def _in_view(self, connection: Connection) -> bool:
        return True

    @abstractmethod
    def _open(self, connection: Connection) -> None:
        """Locks and dates the row that a sweep goes by, making it if it is absent."""

    @abstractmethod
    def _lock(self, connection: Connection) -> bool:
        """Locks and dates that row, and says whether it is there."""


class _ContextValues(StateValues):
    def __init__(self, scope: Scope, context_id: str, viewer: Viewer) -> None:
        super().__init__(scope, context_state, context_id=context_id)
        self._target = (scope.tenant, context_id, viewer)

    def _in_view(self, connection: Connection) -> bool:
        return in_view(connection, *self._target)

    def _open(self, connection: Connection) -> None:
        open_context(connection, *self._target, self._scope.database.now())

    def _lock(self, connection: Connection) -> bool:
        return lock_context(connection, *self._target, self._scope.database.now())


class _UserValues(StateValues):
    def _open(self, connection: Connection) -> None:
        upsert = self._scope.database.insert(users).values(**self._key, updated_at=NOW)
        upsert = upsert.on_conflict_do_update(index_elements=users.primary_key, set_=dated(users))
        connection.execute(upsert, {"now": self._scope.database.now()})

    def _lock(self, connection: Connection) -> bool:
        touch = update(users).filter_by(**self._key).values(dated(users))
        return connection.execute(touch, {"now": self._scope.database.now()}).rowcount > 0


class State:
    """A tenant's state."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def for_context(
        self, context_id: str, *, owner: Owner = OMITTED, require_owner: bool = False
    ) -> StateValues:
        """Goes with the conversation. Another owner reads it as empty, and writing is `OwnerMismatch`."""
        viewer = Viewer.of(owner, require_owner)
        return _ContextValues(self._scope, identifier(context_id, "context_id"), viewer)

    def for_user(self, owner: str) -> StateValues:
        """Outlives the owner's conversations, and expires as a whole under `keep_user_state`."""
        return _UserValues(self._scope, user_state, owner=identifier(owner, "owner"))
