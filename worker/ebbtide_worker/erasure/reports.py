"""What an erasure and an export report. The commands, the API and the console all show these."""

from datetime import datetime
from typing import Annotated, Literal

from ebbtide_store import Swept
from ebbtide_store.reporting import NOT_IN_JSON, OMIT_EMPTY, OMIT_NONE, Report
from ebbtide_worker.sweep.result import RunReport

from .scope import Scope

State = Literal["pending", "partial", "complete", "cancelled"]
WaitsFor = Literal["holds", "layout", "files", "retry"]

# What the operator should do, for each reason that another attempt would not cure.
ADVICE = {
    "shared": "other people, or another tenant, also wrote in it. Set `when_shared` if it is offered below, "
    "or erase it whole with --context.",
    "no parent": "the row above these is gone, so they may be this person's. Erase them with --context "
    "(under --tenant default if they name no tenant), or delete them in the database.",
    "no owner": "their owner cannot be told. If they are this person's, erase them with --context alone, "
    "or delete them through the application.",
    "no tenant": "they name no tenant. If they are this person's, erase them with --tenant default.",
    "other spelling": "they name the tenant, owner or context in another spelling. Erase with the spelling "
    "shown too, or add --exact if it is someone else's.",
    "not in the policy": "the policy neither erases nor leaves this table. Add one of the lines below, and "
    "erase again.",
    "written later": "it was written after the request, and may be new. Erase again to take it.",
    "out of reach": "they name this person, but the layout does not lead to them. Delete them through the "
    "application.",
}


class Item(Report):
    """A context, someone's user state, an entry of the trash, or some rows."""

    layout: str
    kind: str
    name: str
    owner: str | None


class Remainder(Item):
    """Something that is still there and should not be, so the erasure is not complete."""

    reason: str
    holds: list[int] = []
    table: Annotated[str | None, OMIT_NONE] = None
    rows: Annotated[int | None, OMIT_NONE] = None
    tenant: Annotated[str | None, OMIT_NONE] = None
    """As the rows spell it, if that is not how the request does."""


class LeftInPlace(Report):
    """Data about the person that the policy says to leave. It does not make the erasure partial."""

    table: str
    why: Literal["accounts", "leave", "lookup", "windows_from", "when_shared"]
    reason: str
    rows: int | None
    """Null if the role cannot read the table."""
    context: Annotated[str | None, OMIT_NONE] = None


class Choice(Report):
    """Lines of the policy, any one of which settles what happens to some rows."""

    about: str
    erase: str | None
    leave: str


class Subject(Report):
    """Whom or what a request is about."""

    tenant: str
    owner: str | None
    context: str | None
    everything: Annotated[bool, OMIT_EMPTY] = False
    exact: Annotated[bool, OMIT_EMPTY] = False

    @property
    def scope(self) -> Scope:
        return Scope(self.tenant, self.owner, self.context, self.everything, self.exact)


class Receipt(Subject, RunReport):
    """What an erasure deleted, where it then searched, and what it found. A preview has `dry_run`."""

    complete: bool
    state: Annotated[State | None, OMIT_NONE] = None
    searched: Annotated[dict[str, list[str]], OMIT_EMPTY] = {}
    """The tables that were searched, by layout."""
    not_searched: dict[str, str]
    """The places that could not be searched, each with the reason. Any of these makes it partial."""
    warnings: list[str]
    remaining: Swept | None
    """What is still in the contexts that the request covers. Null if the search could not be made."""
    kept: list[Remainder]
    """The first 100 things that are left."""
    kept_by_reason: Annotated[dict[str, int], OMIT_EMPTY] = {}
    """How many things are left in all."""
    left_in_place: Annotated[list[LeftInPlace], OMIT_EMPTY] = []
    choices: Annotated[list[Choice], OMIT_EMPTY] = []
    would_erase: Annotated[list[Item] | None, OMIT_NONE] = None
    """In a preview, the first 100 things that would go."""
    later: Annotated[int, OMIT_EMPTY] = 0
    """How many contexts began after the request, and are left alone."""
    trash_edited: Annotated[int, OMIT_EMPTY] = 0
    """How many of other people's entries in the trash lost this person's rows."""
    undelivered_events: Annotated[int, OMIT_EMPTY] = 0
    files_waiting: Annotated[int, OMIT_EMPTY] = 0
    """How many of the person's files are not yet deleted. It is complete only when there are none."""
    # A stored receipt leaves these out where they are empty.
    suspended: Annotated[dict[str, str], OMIT_EMPTY] = {}
    trimmed: Annotated[int, OMIT_EMPTY] = 0
    untrimmed: Annotated[dict[str, int], OMIT_EMPTY] = {}
    trash_emptied: Annotated[int, OMIT_EMPTY] = 0
    # The layouts' kind, if they have only one. It gives the counts their framework's names.
    layout_kind: Annotated[str, NOT_IN_JSON] = ""


class Erasure(Subject):
    """A request, and how far it has come."""

    id: str
    state: State
    reason: str
    actor: str
    requested_at: datetime
    closed_at: datetime | None
    holds: list[int]
    """The holds that stopped its last attempt."""
    waits_for: Annotated[WaitsFor | None, OMIT_NONE] = None
    """Why it is pending. Null before its first attempt."""
    resolved_at: Annotated[datetime | None, OMIT_NONE] = None
    resolved_by: Annotated[str | None, OMIT_NONE] = None
    """For a partial erasure: the later one that completed it, or whoever closed it."""
    receipt: Annotated[Receipt | None, OMIT_NONE] = None
    """As of its last attempt. A list leaves it out."""

    @property
    def needs_attention(self) -> bool:
        return self.state == "partial" and self.resolved_at is None


class ExportSummary(Subject):
    """What an export wrote, and what it could not."""

    complete: bool
    rows: dict[str, int]
    """By table."""
    left_out: list[Remainder]
    left_in_place: Annotated[list[LeftInPlace], OMIT_EMPTY] = []
    choices: Annotated[list[Choice], OMIT_EMPTY] = []
    not_searched: dict[str, str]
    warnings: list[str]


class Person(Report):
    """A row of `[people]`."""

    owner: str
    tenant: str | None
    """Null if `[people]` names no column for it."""
    details: dict[str, str | None]
    """The columns of `find_by`."""
