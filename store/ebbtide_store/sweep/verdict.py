"""The one definition of "expired".

Each row of a unit has facts, such as when it was written. `Totals` holds them folded together, and
`verdict` reads that. Listing and counting fold the rows that are there; a deletion folds those it deleted.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

import sqlalchemy as sa
from sqlalchemy import Text, case, func

from ebbtide_store.db.conditions import either, never
from ebbtide_store.db.values import UNTIMED, Expr, as_text
from ebbtide_store.holds import matcher
from ebbtide_store.times import UtcDateTime

from .model import DEFAULT_TENANT, JOINED, BoundUnit, Part, Unit, variable
from .outcomes import COUNTS

# Why units are being judged. Erasure sets age and state aside.
Purpose = Literal["expiry", "erase owner", "erase context"]

# What was last written strictly before the cutoff has expired. An unlabelled unit must pass both.
CUTOFF = variable("cutoff", UtcDateTime())
UNLABELLED_CUTOFF = variable("unlabelled_cutoff", UtcDateTime())
# The holds that are in force at this time bind.
HOLDS_AT = variable("holds_at", UtcDateTime())


def verdict(totals: "Totals", purpose: Purpose, cutoff: Expr = CUTOFF, *, asks_holds: bool = True) -> Expr:
    """The first reason that the unit must stay, or else "expired", which for an erasure means free to go.

    The deleting transaction turns `asks_holds` off, because it asks `is_held` in a step of its own.
    """
    held = is_held(totals) if asks_holds else sa.false()
    if purpose == "expiry":
        reasons = {
            "recent": totals["newest"] >= cutoff,
            "redacted": is_redacted(totals),
            "held": held,
            "unfinished": totals.any_row("unfinished"),
            "kept": is_kept(totals),
            "undated": either(totals["newest"].is_(None), totals["oldest"] < UNTIMED, totals.mixed_tenant),
        }
        if totals.bound_unit.unit.may_be_unlabelled:
            reasons["unlabelled"] = totals.unlabelled & (totals["newest"] >= UNLABELLED_CUTOFF)
    else:
        others_own_it = is_others_too(totals) if purpose == "erase owner" else sa.false()
        reasons = {"shared": either(totals.mixed_tenant, others_own_it), "held": held}
    possible = [(applies, reason) for reason, applies in reasons.items() if not never(applies)]
    return case(*possible, else_="expired") if possible else sa.literal("expired")


def is_others_too(totals: "Totals") -> Expr:
    """Whether erasing the unit for its owner would take rows that the policy says are other people's."""
    if totals.guests is None or totals.bound_unit.unit.when_shared == "erase":
        return totals.mixed("owner")
    return either(totals.mixed("owner"), totals.guests != "")


def is_redacted(totals: "Totals") -> Expr:
    """Whether a redaction would find nothing left to take."""
    return func.coalesce(totals["texts"], 0) == 0 if "texts" in totals.folded else sa.false()


def is_kept(totals: "Totals") -> Expr:
    """Whether a keep rule matches the unit, and has not lapsed."""
    unit, values = totals.bound_unit.unit, totals.bound_unit.dialect.values
    lapsing = [
        (totals["keep_rule"] == number(position), totals["newest"] >= values.earlier(HOLDS_AT, limit))
        for position, name in enumerate(unit.keep_rules)
        if (limit := unit.keep_limits[name]) < timedelta.max
    ]
    matched = totals.any_row("keep_rule")
    return case(*lapsing, else_=matched) if lapsing else matched


def is_held(totals: "Totals") -> Expr:
    if not totals.bound_unit.holds_exist:
        return sa.false()
    held = matcher.is_held(subject_of(totals), totals.bound_unit.dialect, HOLDS_AT)
    if totals.bound_unit.unit.kind == "orphan":
        # Where not even its conversation's id is known, any hold may be meant for it.
        return held | (totals.role("context").is_(None) & matcher.any_in_force(HOLDS_AT))
    return held


def subject_of(totals: "Totals") -> matcher.Subject:
    """The unit's tenant, owners and ids, as a hold sees them. Its trash entry and event store the same."""
    unit = totals.bound_unit.unit
    other_ids = [totals.role(role) for role in unit.context_roles if role != "context" and unit.records(role)]
    return matcher.Subject(
        tenant=totals.tenant,
        owner=totals.role("owner"),
        context=totals.role("context"),
        guests=totals.guests,
        other_ids=matcher.name_list(*other_ids) if other_ids else None,
        owner_unknown=totals.owner_unknown,
        unlabelled=totals.unlabelled,
        claimed=sa.true() if totals.bound_unit.claimed else sa.false(),
        tenantless=sa.false() if unit.records(unit.tenant_role) else sa.true(),
    )


def facts_of(unit: Unit, part: Part) -> dict[str, Expr]:
    """What one row of a part says about its unit. A fact that is NULL says nothing."""
    facts = {role: as_text(value) for role, value in part.attributes.items()}
    if part.time is not None:
        facts["written"] = part.time
    if part.state is not None:
        facts["unfinished"] = case((is_unfinished(part), number(1)))
    if part.has_text is not None:
        facts["texts"] = case((part.has_text, number(1)))
    if part.authors:
        names = matcher.delimited(*(author.name for author in part.authors))
        facts["authors"] = func.nullif(names, "", type_=Text)
    if part.keep:
        numbered = (
            (part.keep[name], number(n)) for n, name in enumerate(unit.keep_rules) if name in part.keep
        )
        facts["keep_rule"] = case(*numbered)
    return facts


def is_unfinished(part: Part) -> Expr:
    """Whether a task's state keeps its context. NULL does, and so does any state that is not listed."""
    assert part.state is not None
    return part.state.in_(part.sweepable).is_not(sa.true())


def folds(unit: Unit, facts: Collection[str]) -> dict[str, tuple[str, str]]:
    """For each total that these facts give: the aggregate that folds it, and the fact that it folds."""
    varying = [role for role in unit.attributes if unit.attributes_vary or role in JOINED.values()]
    every = {
        "newest": ("max", "written"),
        "oldest": ("min", "written"),
        "unfinished": ("max", "unfinished"),
        "keep_rule": ("min", "keep_rule"),
        "texts": ("sum", "texts"),
        "authors": ("join", "authors"),
        **{role: ("max", role) for role in unit.attributes},
        **{f"least_{role}": ("min", role) for role in varying},
        **{name: ("sum", name) for name in COUNTS},
    }
    return {name: (aggregate, fact) for name, (aggregate, fact) in every.items() if fact in facts}


def fold(bound_unit: BoundUnit, aggregate: str, fact: Expr) -> Expr:
    """Applies one of the aggregates that `folds` names."""
    if aggregate == "join":
        return bound_unit.dialect.values.join_distinct(fact, matcher.SEPARATOR)
    total: Expr = getattr(func, aggregate)(fact)
    return total


@dataclass(frozen=True, eq=False)
class Totals:
    """One unit's key and folded facts, as SQL expressions."""

    bound_unit: BoundUnit
    key: Sequence[Expr]
    folded: Mapping[str, Expr]

    def __getitem__(self, name: str) -> Expr:
        return self.folded[name]

    def any_row(self, fact: str) -> Expr:
        return self[fact].is_not(None) if fact in self.folded else sa.false()

    def count(self, name: str) -> Expr:
        if name == "contexts":
            return number(int(self.bound_unit.unit.kind == "context"))
        return self.folded.get(name, number(0))

    def role(self, name: str) -> Expr:
        """The unit's "owner", "context" or "task" as text, or NULL."""
        return as_text(self._roles.get(name, sa.null()))

    @property
    def guests(self) -> Expr | None:
        """The people beside its owner who wrote in the unit, as `matcher.delimited` lists them."""
        if "authors" not in self.folded:
            return None
        authors = func.coalesce(self["authors"], "", type_=Text)
        return func.replace(authors, matcher.delimited(self.role("owner")), "", type_=Text)

    def mixed(self, role: str) -> Expr:
        """Whether the unit's rows name more than one tenant, or owner."""
        own = self[f"least_{role}"] != self[role] if f"least_{role}" in self.folded else sa.false()
        if role != "owner":
            return own
        return either(own, self._thread_names_another("owner", self.role("owner")))

    def _thread_names_another(self, role: str, name: Expr) -> Expr:
        """Whether a thread that is part of this chat names a different "tenant" or "owner"."""
        ends = [self[each] for each in (JOINED[role], f"least_{JOINED[role]}") if each in self.folded]
        return either(*(end != func.coalesce(as_text(name), "") for end in ends))

    @property
    def mixed_tenant(self) -> Expr:
        own = self.mixed(self.bound_unit.unit.tenant_role)
        return either(own, self._thread_names_another("tenant", self.tenant))

    @property
    def tenant(self) -> Expr:
        return tenant_of(self.bound_unit, self._roles)

    @property
    def unlabelled(self) -> Expr:
        """Whether the unit should name a tenant, and does not."""
        label = tenant_label(self.bound_unit, self._roles)
        if label is None or not self.bound_unit.unit.may_be_unlabelled:
            return sa.false()
        return func.coalesce(as_text(label), "") == ""

    @property
    def owner_unknown(self) -> Expr:
        unit, missing = self.bound_unit.unit, func.coalesce(self.role("owner"), "") == ""
        if not unit.records("owner"):
            return sa.true()
        return either(self.mixed("owner"), missing if unit.owner_expected else sa.false())

    @property
    def _roles(self) -> dict[str, Expr]:
        unit = self.bound_unit.unit
        return dict(zip(unit.key, self.key, strict=True)) | {role: self[role] for role in unit.attributes}


def tenant_label(bound_unit: BoundUnit, roles: Mapping[str, Expr]) -> Expr | None:
    """The tenant as the rows spell it, which may be blank. None if the layout records no tenant."""
    source = roles.get(bound_unit.unit.tenant_role)
    if source is None or not bound_unit.unit.tenant_separator:
        return source
    return bound_unit.dialect.values.prefix(as_text(source), bound_unit.unit.tenant_separator)


def tenant_of(bound_unit: BoundUnit, roles: Mapping[str, Expr]) -> Expr:
    """The tenant under which a unit is scheduled and reported. With no label, that is the default one."""
    label = tenant_label(bound_unit, roles)
    if label is None:
        return sa.literal(DEFAULT_TENANT, Text)
    if bound_unit.unit.tenant_never_blank:
        return label
    return func.coalesce(func.nullif(as_text(label), ""), DEFAULT_TENANT, type_=Text)


def number(value: int) -> Expr:
    return sa.literal_column(f"{value:d}", sa.Integer)
