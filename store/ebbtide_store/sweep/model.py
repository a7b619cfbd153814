"""What is deleted, and by which window. The deleting code knows tables only through these declarations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import BindParameter, ColumnClause, CompoundSelect, FromClause, Select, TableClause
from sqlalchemy.types import TypeEngine

from ebbtide_store.db.derived import same
from ebbtide_store.db.dialect import Dialect
from ebbtide_store.db.trigger_control import TimeKeeping
from ebbtide_store.db.values import Expr
from ebbtide_store.files.locations import Location

from .check_plan import CheckPlan
from .copy_plan import CopyPlan

Key = tuple[Any, ...]
# "user_record" is what a person owns outside any conversation and no window expires, such as their notes.
# "guest_rows" is what one person wrote in a conversation that stays. Only an erasure makes such a unit.
Kind = Literal[
    "context",
    "user_state",
    "user_record",
    "task",
    "stray_push_config",
    "guest_push_config",
    "memory",
    "history",
    "redaction",
    "guest_rows",
    "orphan",
]
# These take only some of the rows in a context's tables. A search or a count of someone's data skips them,
# since it reads those tables for the context.
PARTIAL_KINDS: tuple[Kind, ...] = ("task", "history", "redaction", "orphan")

DEFAULT_TENANT = "default"
# In a mapping by tenant: the units whose tenant cannot be read. No tenant has the empty name.
UNLABELLED = ""
# A thread that is `part_of` a chat gives its own tenant and owner under these roles. The unit takes the
# chat's. If the thread names different ones, the unit counts as mixed.
JOINED = {"tenant": "joined_tenant", "owner": "joined_owner"}

# Which job applies which window to which kinds of unit. A window is measured by its first kind.
# A kind that is not here has no window, and only erasure takes it.
JOBS: Sequence[tuple[str, str, tuple[Kind, ...]]] = (
    ("sweep", "keep_contexts", ("context", "stray_push_config", "orphan")),
    ("sweep", "keep_user_state", ("user_state",)),
    ("janitor", "keep_finished_tasks", ("task",)),
    ("sweep", "keep_history", ("history",)),
    # After `keep_contexts`, so that a context that is about to be deleted is not redacted first.
    ("sweep", "redact_after", ("redaction",)),
)
# Reports leave these windows out until they are set, since most layouts have no use for them.
OPTIONAL_WINDOWS = ("keep_history", "redact_after")
JOB_OF = {kind: job for job, _, kinds in JOBS for kind in kinds}
WINDOW_OF = {kind: window for _, window, kinds in JOBS for kind in kinds}
WINDOWS_OF = {job: tuple(window for its, window, _ in JOBS if its == job) for job, _, _ in JOBS}
GOVERNS = {window: kinds[0] for _, window, kinds in JOBS}


def variable(name: str, kind: TypeEngine[Any], value: Any = None) -> BindParameter[Any]:
    """A value that reaches the database apart from the SQL text, under either runner."""
    return sa.bindparam(f"ebbtide_{name}", value, type_=kind)


def shared_value(role: str) -> BindParameter[Any]:
    """The variable that holds one of a `Counterpart`'s roles."""
    return variable(f"shared_{role}", sa.Text())


@dataclass(frozen=True, eq=False)
class Part:
    """The rows of one table that belong to a unit."""

    table: TableClause
    # Equal to the unit's key or, for rows reached through a `parent`, to that part's `id`.
    key: tuple[Expr, ...]
    parent: Part | None = None
    id: tuple[Expr, ...] = ()
    where: Expr | None = None
    # Narrows the join to the parent, to leave out rows that an earlier part has taken.
    on: Expr | None = None
    # Whether a row here is enough for the unit to exist, and whether a unit has one such row at most.
    anchor: bool = False
    single: bool = False
    # When the row was last written, and a cheaper aggregate that gives the newest of a unit's rows.
    time: Expr | None = None
    one_time: Expr | None = None
    # A task's state, and the states in which it may go.
    state: Expr | None = None
    sweepable: tuple[str, ...] = ()
    # Conditions on a row, by name, any of which keeps its unit from being swept.
    keep: Mapping[str, Expr] = field(default_factory=dict)
    # For the rules in `keep` that lapse: how long after the unit's last write each one still applies.
    keep_at_most: Mapping[str, timedelta] = field(default_factory=dict)
    # The unit's "tenant", "owner" or "context", where the key does not hold it.
    attributes: Mapping[str, Expr] = field(default_factory=dict)
    # What each row adds to "tasks", "messages", "digests" or "state_keys".
    counts: Mapping[str, Expr | Literal[1]] = field(default_factory=dict)
    # The values that a deletion event carries, by name. A row whose values are all NULL is left out.
    announce: Mapping[str, Expr] = field(default_factory=dict)
    # A column that names a file. While another context's row has the same value, this row is not announced.
    shared_by: Expr | None = None
    # New values for a row that must stay. None deletes it. In a redaction it can be empty.
    reset: Mapping[str, Any] | None = None
    # In a redaction: the columns that `reset` blanks, and whether a row has anything left to lose.
    blanks: Mapping[str, Blank] = field(default_factory=dict)
    has_text: Expr | None = None
    # For an anchor: a condition on its rows without which a unit need not be listed.
    nominates: Expr | None = None
    # For the tables of a LangGraph thread: the rows that a run needs if it has loaded the thread.
    needed_to_resume: Expr | None = None
    # The columns that an index should start with, if not those of `key`.
    index: tuple[str, ...] = ()
    # Where `key` is computed: given a unit's key, a condition that an index serves and all its rows meet.
    narrow: Callable[[Sequence[Expr]], Expr] | None = None
    # Whether these rows have outlived the row that their foreign key names, so that it leads nowhere.
    orphans: bool = False
    # Set where the parent's rows point at these, so that other units can point at the same ones.
    via: Via | None = None
    files: FileColumn | None = None
    # The layout that declares these rows, if it is another one that is `part_of` this unit's.
    joined_from: str | None = None
    # For a part with no parent: the rows that are not listed here. They belong to a chat in another layout
    # or, in a unit of orphans, they have their parent.
    unless: Expr | None = None
    # For orphans with no time of their own: `time` is when a sweep first saw them.
    is_dated_by_sighting: bool = False
    # Who wrote each row. There are several only where the policy leaves open which column is meant.
    authors: tuple[Author, ...] = ()

    @property
    def ancestors(self) -> list[Part]:
        """The parts through which its rows are found, nearest first."""
        parents = [*filter(None, [self.parent]), *(self.via.other_parents if self.via else ())]
        return [*parents, *(above for parent in parents for above in parent.ancestors)]

    @property
    def via_root(self) -> Part | None:
        """The nearest `via` part at or above this one. With None, its rows are one unit's alone."""
        return self if self.via else self.parent and self.parent.via_root

    @property
    def is_shareable(self) -> bool:
        """Whether its rows go with the last unit that refers to them, and are copied with each of those."""
        return self.via_root is not None and self.via_root.reset is None


@dataclass(frozen=True, eq=False)
class Blank:
    """What redaction leaves in one column. `text` and `value` are None where that is NULL."""

    text: str | None
    value: Expr | None
    # Whether a row holds anything else there.
    has_text: Expr


@dataclass(frozen=True, eq=False)
class Author:
    """A column that says who wrote a row, who need not be the conversation's owner."""

    column: ColumnClause[Any]
    # The person's name as text. It is NULL where the column is blank, or has one of `not_people`.
    name: Expr
    not_people: tuple[str, ...] = ()
    # Whether the conversation has what they wrote elsewhere too, so that taking their rows would not do.
    inseparable: bool = False


@dataclass(frozen=True, eq=False)
class Via:
    """What points at a part's rows. A row goes with a unit only if nothing outside it refers to the row."""

    # Like `Part.parent`, each is a copy of a part whose `id` is the column that points here.
    other_parents: tuple[Part, ...] = ()
    # Filled in once all the unit's parts exist, because they can be among the referrers.
    referrers: list[Referrer] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Referrer:
    """A table whose rows refer to those of a `via` part."""

    table: TableClause
    # The table, or an alias where it refers to itself.
    rows: FromClause
    # The columns that an index should start with. Empty if none could serve.
    columns: tuple[str, ...]
    refers: Expr
    # The unit's own parts in this table. A row that goes with the unit keeps nothing.
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True, eq=False)
class FileColumn:
    """A column that names a file, which is deleted after its row."""

    column: ColumnClause[Any]
    location: Location
    # How the application spells the location at the start of a path, if otherwise.
    prefix: str | None = None


@dataclass(frozen=True, eq=False)
class Guard:
    """A check that deleting a unit does exactly what its parts say. It reads the key from `BoundUnit.key`."""

    # Why the unit stays when `applies` is true. It is reported as that unit's failure.
    reason: str
    applies: Expr
    # Rows to lock first, each with its table, so that the answer stays true until the commit.
    locks: tuple[tuple[Select[Any], TableClause], ...] = ()
    # The tables that it reads, beside the unit's own and those that it locks.
    reads: tuple[TableClause, ...] = ()
    # The table after whose DELETE it is made. With None, it comes before them all.
    after: TableClause | None = None
    # Whether it only makes sure that the copy in the trash is whole.
    only_for_copies: bool = False


@dataclass(frozen=True, eq=False)
class Counterpart:
    """The other half of a conversation that spans two layouts. None of it may exist when a deletion commits.

    For a chat that is its thread, which was just deleted. For a thread that is judged alone, it is a chat.
    """

    layout: str
    # The unit's roles that identify it. The statements below read them from `shared_value`.
    roles: tuple[str, ...]
    exists: Expr
    # For a chat's thread: the unit that the thread's own layout declares, and a query of its key there.
    thread: BoundUnit | None = None
    keys: Select[Any] | CompoundSelect[Any] | None = None


@dataclass(frozen=True, eq=False)
class Unit:
    """What goes in one transaction: a context, one owner's state, or a finished task."""

    kind: Kind
    # The meaning of each key column: "tenant", "owner", "context", "task" or anything else.
    key: tuple[str, ...]
    # Children come before their parents. Neighbours of one table differ only in how rows are reached.
    parts: tuple[Part, ...]
    # The parts whose rows are locked first, in this order.
    locks: tuple[Part, ...] = ()
    # The parts into which a writer can insert in spite of the locks. They must be empty at the commit.
    open_to_inserts: tuple[Part, ...] = ()
    table_locks: tuple[TableClause, ...] = ()
    guards: tuple[Guard, ...] = ()
    # Whether its tables refer to each other in a circle, so that none can be deleted from first.
    circular: bool = False
    # The tenant is this role's value, or what precedes the separator in it.
    tenant_role: str = "tenant"
    tenant_separator: str | None = None
    tenant_never_blank: bool = False
    # Whether a missing owner means that it could not be read, and not that there is none.
    owner_expected: bool = False
    # The roles that a context's id may mean. There are several where the layout leaves that open.
    context_roles: tuple[str, ...] = ("context",)
    # Whether some of its times have no offset and no known zone. Those are read as late as they can be.
    zone_unknown: bool = False
    # Whether two rows of one unit can disagree about an attribute.
    attributes_vary: bool = False
    # List by age, not by key. It needs one dated row for each unit, and an index on tenant, time and key.
    oldest_first: bool = False
    # Whether it is also dated by `last_writes`: its newest rows were redacted, or are untimed orphans.
    has_recorded_last_write: bool = False
    counterparts: tuple[Counterpart, ...] = ()
    # What erasing the owner does to a context that others wrote in. With None, it stays.
    when_shared: Literal["erase", "leave"] | None = None

    @property
    def anchors(self) -> list[Part]:
        return [part for part in self.parts if part.anchor]

    @property
    def has_authors(self) -> bool:
        return any(part.authors for part in self.parts)

    @property
    def attributes(self) -> list[str]:
        return sorted({role for part in self.parts for role in part.attributes})

    @property
    def keep_rules(self) -> list[str]:
        """The rules' names, longest-lasting first, so that the first match is the last to lapse."""
        limits = self.keep_limits
        return sorted(limits, key=limits.__getitem__, reverse=True)

    @property
    def keep_limits(self) -> dict[str, timedelta]:
        """How long after the last write each keep rule applies. `timedelta.max` is for ever."""
        limits: dict[str, timedelta] = {}
        for part in self.parts:
            for name in part.keep:
                limit = part.keep_at_most.get(name, timedelta.max)
                limits[name] = max(limit, limits.get(name, limit))
        return limits

    @property
    def may_be_unlabelled(self) -> bool:
        """Whether the unit is meant to have a tenant, and yet may lack one."""
        return self.records(self.tenant_role) and not self.tenant_never_blank

    def records(self, role: str) -> bool:
        return role in self.key or role in self.attributes


@dataclass(frozen=True, eq=False)
class BoundUnit:
    """A kind of unit, on one database and under one policy."""

    unit: Unit
    dialect: Dialect
    # False on a database that has no table of holds, and so no holds.
    holds_exist: bool
    # Whether an index leads to a unit's rows in every table.
    indexed: bool
    # Whether the policy has claimed the unlabelled units for the default tenant.
    claimed: bool = False
    copy_plan: CopyPlan = field(default_factory=CopyPlan)
    # Whether an index of each anchor starts with the tenant, so that tenants can be listed without a scan.
    tenant_indexed: bool = False
    check_plan: CheckPlan = field(default_factory=CheckPlan)
    # For a redaction, where there are triggers that could stamp the rows that stay.
    time_keeping: TimeKeeping | None = None

    @property
    def key(self) -> list[Expr]:
        """The key of the unit in hand, as variables."""
        columns = enumerate(self.unit.anchors[0].key)
        return [self.dialect.values.key_in(variable(f"key{n}", sa.Text()), column) for n, column in columns]


def rows_of(part: Part, *conditions: Expr) -> Select[Any]:
    """A select with no columns yet, over the part's rows joined to their parents."""
    source: FromClause = part.table
    child, own = part, [part.where, part.on]
    while child.parent:
        source = source.join(child.parent.table, equal(child.key, child.parent.id))
        child = child.parent
        own.append(child.where)
    own.append(None if child.unless is None else ~child.unless)
    return sa.select().select_from(source).where(*conditions, *(each for each in own if each is not None))


def rows_in(part: Part, key: Sequence[Expr]) -> Select[Any]:
    """`rows_of`, in the unit with this key. It includes the `via` rows that the unit shares with others."""
    if part.via_root:
        # A join would repeat a row for each reference to it.
        return sa.select().select_from(part.table).where(_is_reached(part, key))
    return rows_of(part, _has_key(part, key))


def _has_key(part: Part, key: Sequence[Expr]) -> Expr:
    if part.parent:
        return _has_key(part.parent, key)
    return part.narrow(key) & equal(part.key, key) if part.narrow else equal(part.key, key)


def belongs(bound_unit: BoundUnit, parts: Sequence[Part]) -> Expr:
    """Whether a row of these parts' table goes with the unit in hand."""
    if parts[0].via_root:
        return sa.or_(*(_is_reached(part, bound_unit.key, unshared=True) for part in parts))
    conditions = []
    for part in parts:
        if part.parent is None:
            linked = _has_key(part, bound_unit.key)
        else:
            ids = rows_in(part.parent, bound_unit.key).add_columns(*part.parent.id).correlate(None)
            under_or = bound_unit.indexed and len(parts) > 1
            values = bound_unit.dialect.values
            linked = values.is_among(part.key[0], ids) if under_or else sa.tuple_(*part.key).in_(ids)
            linked = part.narrow(bound_unit.key) & linked if part.narrow else linked
        conditions.append(linked if part.where is None else linked & part.where)
    return sa.or_(*conditions)


def _is_reached(
    part: Part, key: Sequence[Expr], *, unshared: bool = False, deciding: tuple[Via, ...] = ()
) -> Expr:
    """Whether the unit leads to a row. With `unshared`, only by `via` rows that nothing else refers to.

    `deciding` has the `via` parts whose answer waits for this one. Their rows are taken to stay, which ends
    the recursion on the side of keeping.
    """
    conditions = [] if part.where is None else [part.where]
    if part.parent is None:
        return sa.and_(_has_key(part, key), *conditions)
    if part.via in deciding:
        return sa.false()
    ids = [
        sa.select(*parent.id)
        .select_from(parent.table)
        .where(_is_reached(parent, key, unshared=unshared, deciding=deciding))
        .correlate(None)
        for parent in (part.parent, *(part.via.other_parents if part.via else ()))
    ]
    for referrer in part.via.referrers if part.via and unshared else ():
        assert part.via
        goes = [
            _is_reached(own, key, unshared=True, deciding=(*deciding, part.via)) for own in referrer.parts
        ]
        stays = [sa.or_(*goes).is_not(sa.true())] if goes else []
        keeping = sa.exists().select_from(referrer.rows).where(referrer.refers, *stays)
        conditions.append(~keeping.correlate(part.table))
    return sa.and_(sa.tuple_(*part.key).in_(sa.union_all(*ids)), *conditions)


def unit_key(part: Part) -> tuple[Expr, ...]:
    """The columns that say which unit a row of `rows_of` is in."""
    return unit_key(part.parent) if part.parent else part.key


def equal(left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    return sa.and_(*(same(a, b) for a, b in zip(left, right, strict=True)))
