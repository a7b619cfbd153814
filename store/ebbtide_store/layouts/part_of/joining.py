"""Rewrites the units of two layouts so that a chat and its thread are judged and deleted as one.

The thread's tables become parts of the chat's unit. So one verdict, transaction, audit row, trash entry and
event cover both, and nothing that handles units needs to know. The threads' own layout is left with the
threads that have no chat, and with whatever it holds beside whole threads.
"""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa
from sqlalchemy import ColumnClause, func

from ebbtide_store.db.derived import Derived
from ebbtide_store.db.values import Expr
from ebbtide_store.sweep.model import (
    DEFAULT_TENANT,
    JOINED,
    BoundUnit,
    Counterpart,
    Guard,
    Part,
    Unit,
    rows_in,
)
from ebbtide_store.sweep.rewriting import map_parts, with_keep_rule, with_roles

from .link import Link, Side, has_namesake

_ROLES = ("tenant", "owner")
_UNKNOWN: Expr = sa.cast(sa.null(), sa.Text)
# The name of the keep rule, and the reason for which an erasure fails.
SHARED_THREAD = "another conversation has the same thread"
SEVERAL_THREADS = "several threads have its id"


def chats_with_threads(chats: Unit, link: Link) -> Unit:
    """The unit of whole chats, with each one's thread. `chats` may have other layouts' threads already."""
    threads, own = _hung_from_chats(link), link.threads.unit
    # A thread is found through its chat, so it goes before any table that makes a chat exist.
    place = next(n for n, part in enumerate(chats.parts) if part.table is chats.anchors[0].table)
    unit = replace(
        chats,
        parts=(*chats.parts[:place], *threads.parts, *chats.parts[place:]),
        locks=(*chats.locks, *threads.locks),
        table_locks=(*chats.table_locks, *threads.table_locks),
        circular=chats.circular or threads.circular,
        zone_unknown=chats.zone_unknown or threads.zone_unknown,
        oldest_first=False,
        counterparts=(*chats.counterparts, _thread_of_chat(link)),
    )
    if inherited := [role for role in _ROLES if link.threads.records(role) and not link.chats.records(role)]:
        unit = _named_by_threads(unit, link, inherited)
        unit = replace(
            unit, owner_expected=own.owner_expected if "owner" in inherited else unit.owner_expected
        )
    if link.column and (role := link.chat_roles[0]) not in unit.context_roles:
        # A hold or an erasure may name the conversation by its thread's id.
        (root,) = unit.anchors
        unit = with_roles(unit, [role], {root: {role: link.of_chat(root)[0]}})
        unit = replace(unit, context_roles=(*unit.context_roles, role))
    return _keeping_unclear_links(unit, link)


def beside_chats(units: Sequence[Unit], link: Link) -> list[Unit]:
    """What is left to the layout that says `part_of`."""
    found = []
    for unit in units:
        if unit.kind in ("context", "redaction"):
            found.append(_without_chats(unit, link))
        elif unit.kind in ("history", "task"):
            found.append(_named_by_chats(unit, link))
        elif link.chats.records("tenant") and not unit.records(unit.tenant_role):
            found.append(_in_owners_tenant(unit, link))
        else:
            found.append(unit)
    return found


def _hung_from_chats(link: Link) -> Unit:
    """The threads' unit, with each row reached from a chat instead of from the thread's own key."""
    unit = link.threads.unit
    root, *other_anchors = unit.anchors
    # Children stay under a thread's one row, since their indexes and foreign keys follow its whole key.
    has_root_row = root.single and not other_anchors
    chat_ids = link.chat_ids

    def hung(part: Part) -> Part:
        if part is chat_ids:
            return part
        joined = replace(
            part, anchor=False, single=False, one_time=None, attributes={}, joined_from=link.threads.layout
        )
        if part.parent:
            return joined
        if has_root_row and not part.anchor:
            return replace(joined, parent=root)
        key = link.of_thread(unit, part)
        return replace(
            joined,
            key=key,
            parent=chat_ids,
            id=part.id or part.key,
            attributes=_names_given(link, part),
            index=part.index or tuple(each.name for each in key if isinstance(each, ColumnClause | Derived)),
            narrow=(lambda chat: _by_index(link, key, chat)) if any(map(_narrows, key)) else None,
        )

    return map_parts(unit, hung)


def _narrows(key: Expr) -> bool:
    return isinstance(key, Derived) and key.narrow is not None


def _by_index(link: Link, key: Sequence[Expr], chat: Sequence[Expr]) -> Expr:
    """Lets the index of a thread's id serve, although that id is converted to be compared with the chat's."""
    ids: list[Expr]
    if link.column:
        ids = [rows_in(link.chat_ids, chat).add_columns(*link.chat_ids.id).correlate(None).scalar_subquery()]
    else:
        ids = [chat[link.chats.unit.key.index(role)] for role in link.roles]
    pairs = zip(key, ids, strict=True)
    return sa.and_(*(own.narrow(id) for own, id in pairs if isinstance(own, Derived) and own.narrow))


def _names_given(link: Link, part: Part) -> dict[str, Expr]:
    """The tenant and owner that a thread's row names. Where the chat names its own, they must agree."""
    names = {}
    for role in _ROLES if part.anchor else ():
        if (label := link.threads.label(part, role)) is None:
            continue
        if not link.chats.records(role):
            names[role] = label
        elif role == "owner" or link.same_tenants:
            names[JOINED[role]] = _if_named(role, label)
    return names


def _if_named(role: str, label: Expr) -> Expr:
    named = func.nullif(label, "", type_=sa.Text)
    return func.nullif(named, DEFAULT_TENANT, type_=sa.Text) if role == "tenant" else named


def _named_by_threads(unit: Unit, link: Link, roles: Sequence[str]) -> Unit:
    """Chats that record no tenant, or no owner, take their thread's.

    The chat's row looks it up, so that it can be listed. In a deletion the thread's rows have gone by then,
    and have said it themselves.
    """
    anchors = unit.anchors

    def named(part: Part) -> Part:
        if part not in anchors:
            return part
        found = {role: link.thread_label(role, link.of_chat(part)) for role in roles}
        labels = {
            role: label for role, label in found.items() if label is not None and role not in part.attributes
        }
        return replace(part, attributes={**part.attributes, **labels})

    return replace(map_parts(unit, named), attributes_vary=True)


def _thread_of_chat(link: Link) -> Counterpart:
    """Lets the transaction and a restore find a thread while its chat is not there."""
    unit, values = link.threads.unit, link.given(link.chat_roles)
    top = [part for part in unit.parts if not part.parent and (part.anchor or part in unit.open_to_inserts)]
    dialect = link.threads.catalog.dialect
    keys = [
        rows.add_columns(*map(dialect.values.key_out, part.key))
        for part, rows in link.threads_with(values, unit.anchors)
    ]
    return Counterpart(
        link.threads.layout,
        link.chat_roles,
        link.has_thread(values, top),
        BoundUnit(unit, dialect, holds_exist=False, indexed=False),
        sa.union(*keys) if len(keys) > 1 else keys[0].distinct(),
    )


def _keeping_unclear_links(unit: Unit, link: Link) -> Unit:
    """Keeps a chat unless it and its thread are each other's alone. Either could be someone else's."""
    chats, threads = link.chats.unit, link.threads.unit
    rules: dict[str, dict[Part, Expr]] = {}
    if not link.is_one_to_one:
        rules[SHARED_THREAD] = {
            anchor: has_namesake(anchor, chats.anchors, link.of_chat)
            & link.has_thread(link.of_chat(anchor), threads.anchors)
            for anchor in chats.anchors
        }
    if len(threads.key) > len(link.roles):
        rules[SEVERAL_THREADS] = {anchor: _has_several_threads(link, anchor) for anchor in chats.anchors}
    key = BoundUnit(unit, link.chats.catalog.dialect, holds_exist=False, indexed=False).key
    guards = []
    for name, by_anchor in rules.items():
        applies = dict(zip(unit.anchors, by_anchor.values(), strict=True))
        unit = with_keep_rule(unit, name, applies.__getitem__)
        # An erasure sets keep rules aside, and the thread's rows are gone before the chat's row is judged.
        found = (rows_in(a, key).add_columns(sa.true()).where(it).exists() for a, it in by_anchor.items())
        guards.append(Guard(name, sa.or_(*found)))
    return replace(unit, guards=(*guards, *unit.guards))


def _has_several_threads(link: Link, chat: Part) -> Expr:
    unit = link.threads.unit

    def shared(part: Part) -> list[Expr]:
        return [part.key[unit.key.index(role)] for role in link.roles]

    return sa.or_(
        *(
            rows.add_columns(sa.true()).where(has_namesake(anchor, unit.anchors, shared)).exists()
            for anchor, rows in link.threads_with(link.of_chat(chat), unit.anchors)
        )
    )


def _without_chats(unit: Unit, link: Link) -> Unit:
    """The threads that have no chat. Such a thread may be anyone's, unless it says whose it is."""

    def alone(part: Part) -> Part:
        return part if part.parent else replace(part, unless=link.has_chat(link.of_thread(unit, part)))

    own = Side(link.threads.layout, unit, link.threads.catalog)
    unknown = ["tenant"] * (not own.records("tenant"))
    unknown += ["owner"] * (link.chats.records("owner") and not own.records("owner"))
    chat = Counterpart(link.chats.layout, link.roles, link.has_chat(link.given(link.roles)))
    return replace(_unknown(map_parts(unit, alone), unknown), counterparts=(chat,))


def _unknown(unit: Unit, roles: list[str]) -> Unit:
    unit = with_roles(unit, roles, dict.fromkeys(unit.anchors, dict.fromkeys(roles, _UNKNOWN)))
    return replace(unit, owner_expected=unit.owner_expected or "owner" in roles)


def _in_owners_tenant(unit: Unit, link: Link) -> Unit:
    """Gives a person's memories the tenant of their chats.

    They are unlabelled unless all those chats agree.
    """
    found = {}
    for anchor in unit.anchors:
        owner = (dict(zip(unit.key, anchor.key, strict=True)) | dict(anchor.attributes)).get("owner")
        tenant = None if owner is None else link.tenant_of_owner(owner)
        found[anchor] = {"tenant": _UNKNOWN if tenant is None else tenant}
    return with_roles(unit, ["tenant"], found)


def _named_by_chats(unit: Unit, link: Link) -> Unit:
    """Gives the pieces of a live thread their chat's tenant, owner and holds."""
    own, found = Side(link.threads.layout, unit, link.threads.catalog), {}
    for anchor in unit.anchors:
        ids, labels = link.of_thread(unit, anchor), {"tenant": _UNKNOWN}
        for role in _ROLES:
            chats, threads = link.chat_label(role, ids), own.label(anchor, role)
            if chats is None:
                labels |= {} if threads is None else {role: threads}
                continue
            labels[role] = chats if threads is None else func.coalesce(chats, threads, type_=sa.Text)
            # A second opinion: the thread's own, or that of another chat with the same thread.
            others = [] if link.is_one_to_one else [link.chat_label(role, ids, "min")]
            others += [threads] if role == "owner" or link.same_tenants else []
            if named := [_if_named(role, each) for each in others if each is not None]:
                labels[JOINED[role]] = _first_that_differs(labels[role], named)
        if link.column and (id := link.chat_label("context", ids)) is not None:
            labels["chat"] = id
        found[anchor] = labels
    roles = {role for labels in found.values() for role in labels}
    return replace(
        with_roles(unit, roles, found),
        owner_expected=unit.owner_expected or link.chats.records("owner"),
        context_roles=(*unit.context_roles, *({"chat"} & roles)),
    )


def _first_that_differs(label: Expr, others: Sequence[Expr]) -> Expr:
    if len(others) == 1:
        return others[0]
    return func.coalesce(*(func.nullif(each, label) for each in others), type_=sa.Text)
