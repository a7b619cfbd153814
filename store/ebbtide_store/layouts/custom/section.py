"""What a `custom` section can say: a root table, the tables that hang from it, and those of user state."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ebbtide_store.layouts.options import LayoutOptions, Name, Zone, nearest, unless_set

from .keys import (
    Child,
    Columns,
    Copies,
    Files,
    Keep,
    Location,
    RedactedColumns,
    Times,
    TimeUnit,
    UsedBy,
    UserState,
)


class CustomSection(LayoutOptions):
    tenant_sources = ("owner", "prefix:SEPARATOR")

    table: Name
    key: Columns
    time: Times
    # Says that `time` is a creation time, and that this is meant.
    age_from: Literal["creation"] | None = None
    tenant: Name | None = None
    owner: Name | None = None
    children: Annotated[tuple[Child, ...], Field(max_length=50)] = ()
    timezone: Zone | None = None
    time_unit: TimeUnit | None = None
    # The column of `key` that a hold or an erasure names as the context.
    context: Name | None = None
    # For a column of `key`, `tenant` or `owner`: the column that stands in where it is NULL or empty.
    # With "" in place of a column, NULL counts as empty text.
    fallback: dict[Name, Name | Literal[""]] = unless_set({})
    # A row of the root that one of these refers to is no context of this layout.
    unless_used_by: Annotated[tuple[UsedBy, ...], Field(max_length=20)] = unless_set(())
    counts: Literal["messages", "nothing"] | None = None
    announce: Columns | None = None
    shared_by: Name | None = None
    files: Files | None = None
    # The location of all `files` that name none of their own, as those of a preset do not.
    files_at: Location | None = None
    copies: Copies | None = None
    # What erasing the owner of a conversation that others wrote in takes: all of it, or only their own rows.
    when_shared: Literal["erase", "leave"] | None = None
    # The root's columns that `redact_after` empties.
    redact: RedactedColumns = unless_set(())
    keep: Annotated[tuple[Keep, ...], Field(max_length=50)] = unless_set(())
    user_state: Annotated[tuple[UserState, ...], Field(max_length=50)] = unless_set(())

    @model_validator(mode="after")
    def _says_whose(self) -> Self:
        looked_up = self.lookup.columns if self.lookup else {}
        if self.tenant and self.tenant_from:
            raise ValueError("give `tenant` (a column) or `tenant_from`, not both")
        if self.tenant_from == "owner" and not (self.owner or "owner" in looked_up):
            raise ValueError('tenant_from = "owner" needs `owner`, the column that holds it')
        if not self.ids:
            raise ValueError("`key` must include the conversation's id, not only its tenant or owner")
        if self.context not in (None, *self.ids):
            raise ValueError(f"`context` must be an id in `key`: {nearest(str(self.context), self.ids)}")
        is_timed = {state.table: bool(state.time) for state in self.user_state if not state.parent}
        owned = [state for state in self.user_state if state.owner]
        forms = {(is_timed.get(state.parent or state.table), bool(state.tenant)) for state in owned}
        if len(forms) > len(dict(forms)):
            raise ValueError("give each table of `user_state` a `tenant`, or none of them")
        if any(state.tenant for state in self.user_state) and self.tenant_from == "owner":
            raise ValueError('with tenant_from = "owner", `user_state` takes no `tenant`')
        return self

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if len(set(self.key)) < len(self.key):
            raise ValueError("list each column of `key` once")
        if self.shared_by and not self.announce:
            raise ValueError("`shared_by` needs `announce`")
        if self.copies and (len(self.key) > 1 or self.announce):
            raise ValueError("`copies` needs a `key` of one column, and no `announce` on the root")
        earlier = [self.table]
        for child in self.children:
            if child.table in earlier or child.parent not in (None, *earlier):
                raise ValueError(f"list {child.table!r} once, and after its `parent`")
            earlier.append(child.table)
        for table in (rule.table for rule in self.keep if rule.table not in (None, *earlier)):
            hint = nearest(str(table), earlier)
            raise ValueError(f"a keep rule is on {table!r}, which is not among the `children`: {hint}")
        limits = {rule.label: rule.at_most for rule in self.keep}
        for rule in (rule for rule in self.keep if rule.at_most != limits[rule.label]):
            raise ValueError(f"two keep rules called {rule.label!r} differ in `at_most`: give each a `name`")
        of_state: dict[str, UserState] = {}
        for state in self.user_state:
            if state.parent not in (None, *of_state):
                raise ValueError(f"in `user_state`, list {state.table!r} after its `parent`")
            first = of_state.setdefault(state.table, state)
            has_other_parent = None not in (first.parent, state.parent) and first.parent != state.parent
            if state.table == self.table or not (first is state or has_other_parent):
                raise ValueError("list each table of `user_state` once for each `parent`, and not the root")
        for column in self.fallback.keys() - {*self.key, self.tenant, self.owner}:
            raise ValueError(f"`fallback` is for a column of `key`, `tenant` or `owner`, not {column!r}")
        if self.copies and (self.fallback or self.unless_used_by):
            raise ValueError("`copies` cannot go with `fallback` or `unless_used_by`")
        if any(name.lower().startswith("ebbtide_") for name in self.table_names):
            raise ValueError("tables named ebbtide_* are ebbtide's own: [layouts.native] sweeps those")
        return self

    @property
    def ids(self) -> list[str]:
        """The columns of `key` that could be a context's id."""
        return [column for column in self.key if column not in (self.tenant, self.owner)]

    @property
    def context_left_open(self) -> str | None:
        if self.context or len(self.ids) == 1:
            return None
        return (
            f"a context's id could be {' or '.join(map(repr, self.ids))} of {self.table!r}: "
            'say which in its section, with context = "COLUMN"'
        )

    @property
    def table_names(self) -> set[str]:
        return {self.table, *(each.table for each in self.children), *(s.table for s in self.user_state)}
