"""Which tables beside its own a layout's deletions change, and what the policy says about each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ebbtide_store.db.copies import TableName
from ebbtide_store.db.fulltext import Mirror
from ebbtide_store.findings import Finding, Level
from ebbtide_store.sweep.check_plan import label_of
from ebbtide_store.sweep.copy_plan import name_of
from ebbtide_store.sweep.model import Unit
from ebbtide_store.toml_text import toml

from . import lookups
from .catalog import Catalog
from .effects import Change, Effects
from .foreign_keys import Schema

# A trigger may keep these up to date, since they hold no conversation.
_KINDS_OF_PERSONAL_STATE = ("user_state", "user_record")


@dataclass(frozen=True)
class Reach:
    """Every table here has its real name, and a partition stands for the top of its tree."""

    # The schema that the layout's tables are in. The policy names a table there without its schema.
    home: str | None = None
    # The layout's own tables, by the names that its parts use.
    own: Mapping[TableName, TableName] = field(default_factory=dict)
    may_change: frozenset[TableName] = frozenset()
    # The tables in `leave`, each with the reason that a preset gives.
    leave: Mapping[TableName, str | None] = field(default_factory=dict)
    mirrors: tuple[Mirror, ...] = ()
    # The other tables that a deletion is forecast to change, each with the triggers and keys that do it.
    changed_by: Mapping[TableName, tuple[str, ...]] = field(default_factory=dict)
    # The table of the `lookup`, and those under it if it is a view.
    looked_up: frozenset[TableName] = frozenset()
    # The column in which the `lookup` finds the owner.
    looked_up_owner: tuple[TableName, str] | None = None
    # The changes that triggers are forecast to make with this role's privileges, on a deletion or a restore.
    made_as_caller: frozenset[Change] = frozenset()

    @property
    def changeable(self) -> frozenset[TableName]:
        """The tables that the database may change when a conversation is deleted or restored."""
        return self.may_change | {mirror.table for mirror in self.mirrors}

    def label(self, table: TableName) -> str:
        return label_of(table, self.home)

    def policy_line(self, key: str, added: Iterable[TableName]) -> str:
        """The line of "may_change" or "leave", with the tables that the policy lists already and these."""
        listed = self.may_change if key == "may_change" else {t for t, why in self.leave.items() if not why}
        return f"{key} = {toml(sorted(map(self.label, {*listed, *added})))}"


def changes_of(unit: Unit, roots: Mapping[TableName, TableName]) -> set[Change]:
    """What the unit's own statements do."""
    changed = (part for part in unit.parts if part.reset != {})
    return {(roots[name_of(part.table)], "UPDATE" if part.reset else "DELETE") for part in changed}


def survey(
    catalog: Catalog,
    schema: Schema,
    units: Sequence[Unit],
    *,
    may_change: Sequence[str],
    leave: Mapping[str, str | None],
    lookup_owner: str | None,
) -> Reach:
    """Adds a finding to the catalog for each way in which a deletion goes further than the policy says."""
    if not units:
        return Reach()
    own = {name_of(part.table): schema.roots[name_of(part.table)] for unit in units for part in unit.parts}
    # The tables of a thread that is joined to a chat are looked for as its own layout says.
    declared = {name_of(part.table) for unit in units for part in unit.parts if not part.joined_from}
    _refuse_mixed_schemas(catalog, schema, {name: own[name] for name in declared})
    home = own[name_of(units[0].anchors[0].table)][0]
    named = _resolve(catalog, home, [*may_change, *leave])
    effects = schema.forecaster.follow(change for unit in units for change in changes_of(unit, own))
    mirrors = catalog.dialect.fulltext.mirrors(catalog.connection, effects.losing_rows, effects.triggers)
    on_restore = schema.forecaster.follow((table, "INSERT") for table in own.values())
    looked_up = lookups.tables_read(catalog)
    reach = Reach(
        home,
        own,
        frozenset(named[name] for name in may_change if name in named),
        {named[name]: why for name, why in leave.items() if name in named},
        tuple(mirror for mirror in mirrors if not schema.is_in_a_layout(mirror.table)),
        {
            table: causes
            for table in sorted(effects.tables)
            if (causes := effects.blame(table)) and not schema.is_in_a_layout(table)
        },
        frozenset(looked_up),
        (looked_up[0], lookup_owner) if looked_up and lookup_owner else None,
        frozenset(effects.made_as_caller | on_restore.made_as_caller),
    )
    _refuse_changing_conversations(catalog, schema, reach, units)
    catalog.findings += _findings(catalog, schema, reach, effects)
    return reach


def _resolve(catalog: Catalog, home: str | None, names: Sequence[str]) -> dict[str, TableName]:
    """Resolves a policy's table names, and drops those that do not exist.

    A bare name means the layout's schema, or else the search path.
    """
    readings: dict[str, list[TableName]] = {name: [(home, name), (None, name)] for name in names}
    for name in (name for name in names if "." in name):
        schema, _, table = name.partition(".")
        readings[name].append((schema, table))
    wanted = {reading for each in readings.values() for reading in each}
    roots = catalog.dialect.keys.roots(catalog.connection, wanted) if wanted else {}
    return {name: roots[r] for name, each in readings.items() for r in reversed(each) if r in roots}


def _refuse_mixed_schemas(catalog: Catalog, schema: Schema, own: Mapping[TableName, TableName]) -> None:
    """A table that one schema lacks is found in the next on the search path, where it is someone else's."""
    bare = [name for named_schema, name in own if named_schema is None]
    found = catalog.dialect.introspection.schemas_of(catalog.connection, bare)
    if len(set(found.values())) < 2:
        return
    # A foreign key shows that two tables belong together, wherever they are.
    linked = {key.child_root for root in own.values() for key in schema.referring_to(root)}
    unlinked = {found[name]: name for name in bare if own[None, name] not in linked}
    if len(unlinked) > 1:
        places = " and ".join(f"{name!r} in {where}" for where, name in sorted(unlinked.items()))
        catalog.refuse(
            f"the search path finds {places}, so rows of another application could be deleted. "
            "Set `schema` to the one that has all of the layout's tables."
        )


def _refuse_changing_conversations(
    catalog: Catalog, schema: Schema, reach: Reach, units: Sequence[Unit]
) -> None:
    by_table = [(reach.own[name_of(part.table)], unit.kind) for unit in units for part in unit.parts]
    for table in sorted(reach.may_change):
        kinds = {kind for its, kind in by_table if its == table}
        if schema.is_in_a_layout(table) and not (kinds and kinds <= {*_KINDS_OF_PERSONAL_STATE}):
            catalog.refuse(
                f"`may_change` names {reach.label(table)!r}, which the policy sweeps. Remove it: a trigger "
                "may change the conversation that is being deleted, and never another."
            )


def _findings(catalog: Catalog, schema: Schema, reach: Reach, effects: Effects) -> Iterator[Finding]:
    def finding(level: Level, code: str, tables: Sequence[TableName], consequence: str) -> Finding:
        changes = "; ".join(f"{reach.label(t)}, by {' and '.join(reach.changed_by[t])}" for t in tables)
        return Finding(
            level=level,
            check="other_tables",
            code=code,
            layout=catalog.layout,
            message=f"deleting a conversation also changes {changes}. {consequence} "
            f"To allow the change, put this in [layouts.{catalog.layout}]:",
            policy_lines=(reach.policy_line("may_change", tables),),
        )

    unallowed = [table for table in reach.changed_by if table not in reach.changeable]
    cascaded = _cascaded_into(schema, reach)
    unwatchable = catalog.dialect.changes.unwatchable(catalog.connection, unallowed) if unallowed else set()
    unnamed = [table for table in unallowed if table not in reach.leave or table in unwatchable]
    if unwatchable.intersection(unnamed):
        consequence = "Changes to a virtual table cannot be counted, so nothing is deleted."
        yield finding("problem", "change_not_checkable", unnamed, consequence)
    elif cascaded.intersection(unnamed):
        consequence = (
            "Nothing is deleted until the policy names each table: among the layout's `children`, in "
            "`may_change`, or in `leave`, which keeps the conversations that have rows there."
        )
        yield finding("problem", "table_not_named", unnamed, consequence)
    elif unnamed:
        consequence = "The policy does not allow that, so a conversation for which it happens stays."
        yield finding("warning", "table_not_named", unnamed, consequence)
    if left := [table for table in unallowed if table not in unnamed]:
        consequence = "The policy says to leave it, so a conversation for which that happens stays."
        yield finding("warning", "left_table_changed", left, consequence)


def _cascaded_into(schema: Schema, reach: Reach) -> set[TableName]:
    """The tables whose rows a foreign key deletes or resets. A cascade that reaches `leave` is undone."""
    found, new = set[TableName](), set(reach.own.values())
    while new:
        keys = [key for table in new for key in schema.set_off_by(table)]
        onward = {key.child_root for key in keys if key.on_delete == "CASCADE"} - found
        found |= onward | {key.child_root for key in keys if key.on_delete == "SET DEFAULT"}
        new = {t for t in onward if t in reach.changed_by and (t not in reach.leave or t in reach.may_change)}
    return found
