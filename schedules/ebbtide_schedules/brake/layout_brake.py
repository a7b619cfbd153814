"""The brake on changes to layouts.

A change that could expire more data waits for approval. A new layout is measured as if each of its windows
were being cut from forever, and waits if that expires too large a share of any tenant's data.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ebbtide_schedules.policy.layout_changes import (
    as_first_release_recorded,
    dangers,
    roles_read_differently,
    section_of,
    share_a_table,
)
from ebbtide_schedules.policy.model import Policy, Webhook
from ebbtide_schedules.policy.published import Published
from ebbtide_store import EbbtideError
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.sweep import measuring, trash_tables
from ebbtide_store.sweep.model import DEFAULT_TENANT, WINDOWS_OF

from . import layout_records
from . import records as stored
from .decision import Cut
from .layout_records import Entry, Records, Settings
from .review import Recording, Review
from .sizes import Measurer


@dataclass(frozen=True)
class Change:
    """A layout that waits for approval."""

    layout: str
    before: LayoutOptions
    after: LayoutOptions
    # What happened to it, such as "changed key from ... to ...".
    what: str
    # Whether the layout is new. Its settings are then not in doubt, only how much its windows expire.
    is_new: bool = False
    # Whether contexts with no tenant belonged to the default tenant before the change.
    was_claimed: bool = False

    def __str__(self) -> str:
        return f"[layouts.{self.layout}] {self.what}"


@dataclass
class Decision:
    """Which of a policy's layouts wait for approval, and what to record if the policy is the one in force."""

    policy: Policy
    records: Records
    changes: list[Change] = field(default_factory=list)
    # The entry of each layout that has one, by the layout's name.
    entries: dict[str, Entry] = field(default_factory=dict)
    small_cuts: list[tuple[stored.Key, stored.SmallCut]] = field(default_factory=list)
    # The approved changes that take effect now: each layout's old entry, and its new settings.
    adopted: list[tuple[Entry, Settings]] = field(default_factory=list)


def decide(database: Database, policy: Policy, layouts: Sequence[Layout]) -> Decision:
    """Judges `layouts`, which are those of the policy that fit their tables. It writes nothing."""
    records = layout_records.load(database)
    entries = _match(records.entries, policy)
    decision = Decision(policy, records, entries=entries)
    is_swept = any(each.applied for each in records.entries)
    new = []
    for layout in layouts:
        entry = entries.setdefault(layout.name, Entry(layout.name))
        settings = _settings_of(policy, layout.name)
        if _is_approved(entry, settings, policy):
            entries[layout.name] = Entry(layout.name, settings)
            decision.adopted.append((entry, settings))
        elif what := _what_changed(database, records, entry, layout, settings):
            before = entry.applied.options if entry.applied else None
            was_claimed = (entry.applied or settings).claimed
            decision.changes.append(
                Change(layout.name, before or layout.options, layout.options, what, was_claimed=was_claimed)
            )
        elif entry.applied and entry.in_policy:
            entries[layout.name] = Entry(layout.name, settings, entry.approved)
        else:
            new.append(layout)
    # Until a window has been applied here, the policy is the first, and is not braked.
    if new and is_swept and stored.any_enrolled(database):
        _judge_new(database, decision, layouts, new)
    else:
        entries |= {layout.name: Entry(layout.name, _settings_of(policy, layout.name)) for layout in new}
    return decision


def record(database: Database, decision: Decision, what: Recording, job: str) -> None:
    """Records the accepted layouts, as the baseline that later policies are compared with."""
    policy, records = decision.policy, decision.records
    if what == "nothing":
        return
    if cuts := [
        each for each in decision.small_cuts if what == "everything" or each[0][1] in WINDOWS_OF[job]
    ]:
        stored.add_small_cuts(database, cuts)
    # A layout that left the policy stays on record, for erasures, unless another layout now has its tables.
    dropped = [
        replace(each, in_policy=False, waiting=None, waiting_share=None)
        for each in records.entries
        if (each.applied or each.approved) and each not in decision.entries.values()
        if not any(_shares_a_table(each, options) for options in policy.layouts.values())
    ]
    entries = [each for each in (*dropped, *decision.entries.values()) if each != Entry(each.name)]
    after = replace(records, entries=entries, webhook=policy.webhook.url if policy.webhook else None)
    # If another process wrote first, nothing is saved, and the next review decides again.
    if what == "everything" and after != records and not Published(database).other_than(policy):
        layout_records.save(database, after, [])


def withdrawn(database: Database, policy: Policy) -> list[str]:
    """The layouts with an earlier approval of settings that this policy does not ask for."""
    return [entry.name for entry in _unused_approvals(policy, layout_records.load(database))]


def approve(database: Database, policy: Policy, changes: Sequence[Change], actor: str) -> None:
    """Approves each change, for exactly its settings. The old settings apply until the new are deployed."""
    records = layout_records.load(database)
    audited = []
    for entry in _unused_approvals(policy, records):
        entry.approved = None
        audited.append({"layout": entry.name, "reason": f"withdrawn: a change to [layouts.{entry.name}]"})
    entries = _match(records.entries, policy)
    for change in changes:
        if change.layout not in entries:
            records.entries.append(entries.setdefault(change.layout, Entry(change.layout)))
        entries[change.layout].approved = replace(
            _settings_of(policy, change.layout), windows=policy.windows_digest
        )
        audited.append({"layout": change.layout, "reason": str(change)})
    rows = [row | {"action": "approve", "actor": actor} for row in audited]
    if rows and not layout_records.save(database, records, rows):
        raise EbbtideError("a worker changed the layouts' record just now, so none was approved: try again")
    mark_trash_ownership_unknown(
        database, [(entries[each.layout], _settings_of(policy, each.layout)) for each in changes]
    )


def mark_trash_ownership_unknown(database: Database, changes: Sequence[tuple[Entry, Settings]]) -> None:
    """Marks the tenant or owner of a layout's trash entries as unknown, if the layout now reads it elsewhere.

    The entries were filed under the names that the old settings read. Holds and erasures must not trust them.
    """
    for entry, settings in changes:
        if entry.applied and (roles := roles_read_differently(entry.applied.current, settings.section)):
            trash_tables.mark_ownership_unknown(database, entry.name, roles)


def recorded(database: Database) -> list[tuple[str, LayoutOptions]]:
    """Every layout that has been swept here, with its last name. Some may have left the policy."""
    applied = ((each.name, each.applied) for each in layout_records.load(database).entries)
    return [(name, options) for name, settings in applied if settings and (options := settings.options)]


def last_swept(database: Database) -> Policy | None:
    """The layouts and webhook of the last policy that was applied, as a policy with no windows."""
    records = layout_records.load(database)
    applied = {each.name: each.applied for each in records.entries if each.applied and each.in_policy}
    layouts = {name: options for name, settings in applied.items() if (options := settings.options)}
    webhook = Webhook(url=records.webhook) if records.webhook else None
    return Policy.model_construct(layouts=layouts, webhook=webhook) if layouts else None


def _settings_of(policy: Policy, name: str) -> Settings:
    return Settings(section_of(policy.layouts[name]), policy.claims_unlabelled)


def _match(entries: Sequence[Entry], policy: Policy) -> dict[str, Entry]:
    """Pairs each layout with the record of its earlier self, so that a rename cannot bypass the brake.

    In order of preference, that record has the same settings, a table in common, the name, or the kind.
    """
    tests: list[Callable[[Entry, str, LayoutOptions], bool]] = [
        lambda entry, _, options: any(
            settings and not _dangers(entry, settings, section_of(options))
            for settings in (entry.applied, entry.approved)
        ),
        lambda entry, _, options: _shares_a_table(entry, options),
        lambda entry, name, _: entry.in_policy and entry.name == name,
        lambda entry, _, options: (
            entry.in_policy and bool(entry.applied and entry.applied.section["kind"] == options.kind)
        ),
    ]
    found: dict[str, Entry] = {}
    for test in tests:
        for name, options in policy.layouts.items():
            free = (each for each in entries if all(each is not taken for taken in found.values()))
            if name not in found and (entry := next((e for e in free if test(e, name, options)), None)):
                found[name] = entry
    return found


def _shares_a_table(entry: Entry, options: LayoutOptions) -> bool:
    settings = entry.applied or entry.approved or entry.waiting
    return bool(settings and (known := settings.options) and share_a_table(known, options))


def _dangers(entry: Entry, settings: Settings, section: dict[str, object]) -> list[str]:
    if entry.inherited and not settings.windows:
        return dangers(as_first_release_recorded(settings.current), as_first_release_recorded(section))
    return dangers(settings.current, section)


def _is_approved(entry: Entry, settings: Settings, policy: Policy) -> bool:
    approved = entry.approved
    if not approved or _dangers(entry, approved, settings.section) or settings.claimed > approved.claimed:
        return False
    if not (entry.applied and entry.in_policy):
        # What a new layout expires depends on the windows, so its approval is for those windows.
        return approved.windows == policy.windows_digest
    # A change that needs no approval leaves the approval unused.
    return bool(_dangers(entry, entry.applied, settings.section)) or settings.claimed > entry.applied.claimed


def _unused_approvals(policy: Policy, records: Records) -> list[Entry]:
    matched = _match(records.entries, policy).items()
    used = [entry for name, entry in matched if _is_approved(entry, _settings_of(policy, name), policy)]
    return [each for each in records.entries if each.approved and each not in used]


def _what_changed(
    database: Database, records: Records, entry: Entry, layout: Layout, settings: Settings
) -> str | None:
    """The change that needs approval, if there is one."""
    if not entry.applied:
        others = (
            each.name for each in records.entries if each.applied and _shares_a_table(each, layout.options)
        )
        return next((f"describes a table that [layouts.{name}] already sweeps" for name in others), None)
    found = _dangers(entry, entry.applied, settings.section)
    kinds = [bound_unit for kind, bound_unit in layout.units.items() if kind in ("context", "user_state")]
    if settings.claimed > entry.applied.claimed and measuring.unlabelled(database, kinds):
        found.append(f"the tenant of its unlabelled contexts: [tenants.{DEFAULT_TENANT}] now claims them")
    return f"changed {', '.join(found)}" if found else None


def _judge_new(database: Database, decision: Decision, layouts: Sequence[Layout], new: list[Layout]) -> None:
    """Measures the new layouts together, as a cut of every window from forever."""
    policy, entries = decision.policy, decision.entries
    asked = {
        each.name: replace(_settings_of(policy, each.name), windows=policy.windows_digest) for each in new
    }
    workers = Published(database).other_than(policy)
    max_share = min(each.brake.max_share for each in (policy, workers or policy))
    # A braked layout is not measured again, so that new data cannot make its share look small.
    share = min(
        (entries[name].waiting_share or 0) if entries[name].waiting == asked[name] else 0 for name in asked
    )
    measured = share if share > max_share else _share_of_new(database, decision, layouts, new)
    for layout in new:
        entry = entries[layout.name]
        if measured is not None and measured <= max_share:
            entries[layout.name] = Entry(layout.name, _settings_of(policy, layout.name))
            continue
        effect = (
            "cannot be measured" if measured is None else f"expires {measured * 100:.3g}% of a tenant's data"
        )
        decision.changes.append(
            Change(layout.name, layout.options, layout.options, f"is new, and {effect}", True)
        )
        decision.small_cuts = []
        if measured is not None:
            entries[layout.name] = replace(entry, waiting=asked[layout.name], waiting_share=measured)


def _share_of_new(
    database: Database, decision: Decision, layouts: Sequence[Layout], new: list[Layout]
) -> float | None:
    """The largest share of any tenant's data that the new layouts expire. None if it cannot be measured."""
    tenants = {tenant for layout in new for tenant in layout.tenants(database)}
    review = Review(database, decision.policy, layouts, tenants)
    if any(each.source == "unknown" for each in review.wanted.values()):
        return None
    # A tenant that keeps everything for now will go back to the windows that the policy asks for.
    in_force = review.in_force
    windows = in_force.windows | {tenant: in_force.asked_for(tenant) for tenant in in_force.suspended}
    cuts = [
        Cut(tenant, name, None, window)
        for tenant in windows
        for name, window in windows[tenant].items()
        if window
    ]
    measurer = Measurer(database, layouts)
    sizes = measurer.cuts(cuts, only_in=new)
    if len(sizes) < len(cuts):
        return None
    large = [(cut, sizes[cut.key]) for cut in cuts if sizes[cut.key].newly_expired]
    decision.small_cuts = [(cut.key, measurer.small_cut(cut, size, new[0].name)) for cut, size in large]
    return max((size.share for _, size in large), default=0)
