"""A tenant's messages, and the digests that summarise them."""

import json
from typing import Any

from sqlalchemy import Connection, func, insert, select

from ebbtide_store.errors import InvalidInput

from .locks import CONTEXT, NOW, open_context
from .records import Digest, Message, Recap
from .scope import TENANT, Owner, Scope, Viewer, writer
from .tables import contexts, digests, messages
from .values import MAX_BIGINT, OMITTED, encode, identifier, whole_number

_IN_CONTEXT = (messages.c.tenant == TENANT) & (messages.c.context_id == CONTEXT)
_LAST_SEQ = select(func.coalesce(func.max(messages.c.seq), 0)).where(_IN_CONTEXT)
_APPEND = (
    insert(messages)
    .values(tenant=TENANT, context_id=CONTEXT, seq=_LAST_SEQ.scalar_subquery() + 1, created_at=NOW)
    .returning(messages.c.seq)
)
_MESSAGES = select(*messages.c["seq", "data", "created_at"]).where(_IN_CONTEXT).order_by(messages.c.seq)
_LATEST_DIGEST = (
    select(*digests.c["through_seq", "data", "created_at"])
    .where(digests.c.tenant == TENANT, digests.c.context_id == CONTEXT)
    .order_by(digests.c.through_seq.desc())
    .limit(1)
)
_OWNER = select(contexts.c.owner).where(contexts.c.tenant == TENANT, contexts.c.id == CONTEXT)


def in_view(connection: Connection, tenant: str, context_id: str, viewer: Viewer) -> bool:
    key = {"in_tenant": tenant, "in_context": context_id}
    return viewer.unscoped or viewer.sees(connection.scalar(_OWNER, key))


class Conversations:
    """A context that is absent, or that `owner` may not see, reads as empty."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def append(self, context_id: str, data: Any, *, owner: str | None = None) -> Message:
        """Adds a message at the end. Raises `OwnerMismatch` if the context is another owner's."""
        scope, key, viewer, text = self._scope, self._key(context_id), writer(owner), encode(data)
        with scope.database.write() as connection:
            now = scope.database.now()
            open_context(connection, scope.tenant, key["in_context"], viewer, now)
            seq = connection.execute(_APPEND, {**key, "data": text, "now": now}).scalar_one()
        return Message(seq, json.loads(text), now)

    def messages(
        self,
        context_id: str,
        *,
        after: int = 0,
        limit: int | None = None,
        owner: Owner = OMITTED,
        require_owner: bool = False,
    ) -> list[Message]:
        """Oldest first. To page, give a `limit`, and pass the last message's `seq` as `after`."""
        key, viewer = self._key(context_id), Viewer.of(owner, require_owner)
        whole_number(after, "after", 0)
        if limit is not None:
            whole_number(limit, "limit", 1)
        with self._scope.database.read() as connection:
            if not in_view(connection, self._scope.tenant, key["in_context"], viewer):
                return []
            return _messages(connection, key, after, limit)

    def add_digest(self, context_id: str, data: Any, *, through_seq: int, owner: str | None = None) -> Digest:
        """Stores a summary of the messages up to `through_seq`, replacing any for that same point."""
        scope, context_id = self._scope, identifier(context_id, "context_id")
        viewer, text = writer(owner), encode(data)
        whole_number(through_seq, "through_seq", 0)
        with scope.database.write() as connection:
            now = scope.database.now()
            open_context(connection, scope.tenant, context_id, viewer, now)
            last = connection.execute(_LAST_SEQ, self._key(context_id)).scalar_one()
            if through_seq > last:
                # It would hide the messages that take those numbers later.
                raise InvalidInput(
                    f"through_seq is {through_seq}, but the context {context_id!r} has {last} messages: "
                    "it may have expired, so read it again"
                )
            content = {"data": text, "created_at": now}
            connection.execute(
                scope.database.insert(digests)
                .values(tenant=scope.tenant, context_id=context_id, through_seq=through_seq, **content)
                .on_conflict_do_update(index_elements=digests.primary_key, set_=content)
            )
        return Digest(through_seq, json.loads(text), now)

    def recap(self, context_id: str, *, owner: Owner = OMITTED, require_owner: bool = False) -> Recap:
        """The digest that reaches furthest and the messages after it, as they stood at one moment."""
        key, viewer = self._key(context_id), Viewer.of(owner, require_owner)
        with self._scope.database.read() as connection:
            if not in_view(connection, self._scope.tenant, key["in_context"], viewer):
                return Recap(None, [])
            row = connection.execute(_LATEST_DIGEST, key).first()
            digest = Digest(row.through_seq, json.loads(row.data), row.created_at) if row else None
            return Recap(digest, _messages(connection, key, digest.through_seq if digest else 0, None))

    def _key(self, context_id: str) -> dict[str, str]:
        return {"in_tenant": self._scope.tenant, "in_context": identifier(context_id, "context_id")}


def _messages(connection: Connection, key: dict[str, str], after: int, limit: int | None) -> list[Message]:
    # There are no gaps in seq, so a range is a limit.
    query = _MESSAGES.where(messages.c.seq > after)
    if limit is not None:
        query = query.where(messages.c.seq <= min(after + limit, MAX_BIGINT))
    return [Message(seq, json.loads(data), at) for seq, data, at in connection.execute(query, key)]
