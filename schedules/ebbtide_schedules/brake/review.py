"""Works out which windows apply now.

A review compares the windows that the policy asks for with those last applied, measures each cut, and lets
`decision.py` say whether the cut applies or waits for approval. It then records the outcome.
"""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Literal

from ebbtide_schedules.policy import windows_table
from ebbtide_schedules.policy.model import Policy
from ebbtide_schedules.policy.published import Published
from ebbtide_store.db.database import Database
from ebbtide_store.durations import is_shorter, longest
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.model import DEFAULT_TENANT, GOVERNS, UNLABELLED, WINDOWS_OF

from . import choices, decision
from . import records as stored
from .decision import Cut
from .in_force import InForce, Origin
from .records import Record
from .sizes import Measurer
from .suspicions import Suspicions
from .wanted import Wanted, wanted_window

# What a review may record. "cuts" is only the size of each small cut that is about to be applied. A command
# whose file is not the workers' policy records no more than that.
Recording = Literal["nothing", "cuts", "everything"]


# A decision takes about 8 kB for each tenant, so many tenants are reviewed in groups.
_AT_ONCE = 1000


def review(
    database: Database,
    policy: Policy,
    layouts: Sequence[Layout],
    tenants: Collection[str],
    recording: Recording,
    *,
    job: str | None = None,
    actor: str = "worker",
) -> InForce:
    """The windows of these tenants. `layouts` are those of the policy that are not stopped."""
    # The groups share these, because each would otherwise list all the tenants again.
    suspicions = Suspicions(database, policy, layouts)

    def decide(some: Collection[str]) -> InForce:
        while True:
            decided = Review(database, policy, layouts, some, suspicions)
            # If another replica recorded its decision first, this one is made again from that.
            if recording == "nothing" or decided.save(recording, job, actor):
                return decided.in_force

    names = list(tenants)
    in_force = decide(names[:_AT_ONCE])
    for start in range(_AT_ONCE, len(names), _AT_ONCE):
        in_force.add(decide(names[start : start + _AT_ONCE]))
    return in_force


class Review:
    """Decides which windows apply to some tenants. Deciding writes nothing."""

    def __init__(
        self,
        database: Database,
        policy: Policy,
        layouts: Sequence[Layout],
        tenants: Collection[str],
        suspicions: Suspicions | None = None,
    ) -> None:
        self._database, self._policy, self._layouts, self._tenants = database, policy, layouts, set(tenants)
        # The workers' policy, if it differs from this one.
        self._published = Published(database).other_than(policy)
        self._max_share = min(each.brake.max_share for each in (policy, self._published or policy))
        self._suspicions = suspicions or Suspicions(database, policy, layouts)
        self.in_force = InForce({tenant: dict.fromkeys(GOVERNS) for tenant in tenants})
        # The records before and after this decision. A new tenant is given a starting record.
        self.before: dict[stored.Key, Record] = {}
        self._after: dict[stored.Key, Record] = {}
        self._small_cuts: dict[stored.Key, stored.SmallCut] = {}

        # Two answers depend on every tenant: the longest window, and how many are cut at once.
        has_unlabelled = self._has_unlabelled()
        self._read(None if has_unlabelled else self._tenants)
        if not has_unlabelled and self._any_chose_less():
            self._read(None)
        self._judge_tenants()
        if has_unlabelled:
            self._judge_unlabelled()
        elif policy.claims_unlabelled and DEFAULT_TENANT in self._tenants:
            self.in_force.unlabelled = self.in_force.windows[DEFAULT_TENANT]
        self.in_force.braked.sort(key=lambda cut: (cut.tenant, cut.window))

    def _has_unlabelled(self) -> bool:
        """Whether the review covers unlabelled units, which are listed under the default tenant."""
        units = (bound_unit.unit for layout in self._layouts for bound_unit in layout.units.values())
        unclaimed = DEFAULT_TENANT in self._tenants and not self._policy.claims_unlabelled
        return unclaimed and any(unit.may_be_unlabelled for unit in units)

    def _any_chose_less(self) -> bool:
        changed = choices.changed(self._policy, self._table, self.wanted, self._choices)
        asked = ((key, self.wanted[key].window) for key in changed)
        return any(is_shorter(window, self._record(key, window).applied) for key, window in asked)

    def _read(self, tenants: Collection[str] | None) -> None:
        """Reads the records and choices of these tenants, or of all, and works out their wanted windows."""
        database, policy = self._database, self._policy
        self._stored = stored.records(database, tenants)
        self._enrolled = {tenant for tenant, _ in self._stored} - {UNLABELLED}
        self._choices = stored.choices(database, tenants) if policy.windows_from else {}
        # The table is read last, so that it is never older than the choices that another replica recorded.
        self._table = windows_table.read(database, policy, tenants)
        self.wanted = {
            (tenant, name): wanted_window(policy, self._table, tenant, name)
            for tenant in self._tenants | self._enrolled
            for name in GOVERNS
        }
        for problem in self._suspicions.about_names(self._table, self._tenants | self._enrolled):
            suspended = Wanted(None, "unknown", problem.message)
            self.wanted |= {(str(problem.tenant), name): suspended for name in GOVERNS}

    def _record(self, key: stored.Key, wanted: timedelta | None) -> Record:
        """The stored record of a window. For a new tenant, a record that starts from the policy in force."""
        tenant, name = key
        if key in self._stored or tenant in self._enrolled:
            return self._stored.get(key) or Record(None)
        if tenant != UNLABELLED and wanted and (former := self._suspicions.former_name(name, wanted)):
            return Record(None, renamed_from=former)
        if workers := self._published:
            from_file = tenant != UNLABELLED and not workers.leaves_to_table(tenant, name)
            return Record(workers.of(tenant).windows[name] if from_file else None)
        # Unlabelled units with no record of their own start from the default tenant's record.
        return self._record((DEFAULT_TENANT, name), wanted) if tenant == UNLABELLED else Record(wanted)

    def _judge_tenants(self) -> None:
        # Nothing is decided about a tenant while one of its windows is unknown.
        unknown = {tenant for (tenant, _), each in self.wanted.items() if each.source == "unknown"}
        known = {key: each for key, each in self.wanted.items() if key[0] not in unknown}
        self.before = {key: self._record(key, each.window) for key, each in known.items()}
        now = self._database.now()
        self.steps = choices.follow(self._policy, self._table, known, self.before, self._choices, now)
        records = self.before | {key: step.record for key, step in self.steps.items()}
        asked = {key: each.window for key, each in known.items()}
        delayed = {key: step for key, step in self.steps.items() if step.waits}
        self._judge(records, asked | {key: step.record.applied for key, step in delayed.items()})
        self._judge_delayed_edits(delayed)

        in_force = self.in_force
        reviewed = [(key, wanted) for key, wanted in self.wanted.items() if key[0] in self._tenants]
        in_force.suspended = {tenant: str(each.note) for (tenant, _), each in reviewed if each.suspends}
        for (tenant, name), wanted in reviewed:
            applied = None if tenant in in_force.suspended else self._after[tenant, name].applied
            in_force.windows[tenant][name] = applied
            if applied != wanted.window:
                in_force.wanted[tenant, name] = wanted.window
            if self._policy.leaves_to_table(tenant, name):
                in_force.origins.setdefault(tenant, {})[name] = self._origin((tenant, name))

    def _judge_delayed_edits(self, delayed: Mapping[stored.Key, choices.Step]) -> None:
        """Brakes a cut that the operator's edit caused when its delay begins, so that it shows early."""
        cuts = {
            key: Cut.of(key, step.record.applied, window)
            for key, step in delayed.items()
            if (window := self.wanted[key].window) and window != step.record.approved
        }
        sizes = self._measure([cut for key, cut in cuts.items() if delayed[key].is_new_edit])
        for key, cut in cuts.items():
            judged = decision.decide(delayed[key].record, cut.wanted, self._max_share, sizes.get(key))
            if judged.waiting == cut.wanted:
                self._after[key] = judged

    def _measure(self, cuts: Sequence[Cut]) -> dict[stored.Key, decision.Size]:
        # While a layout is stopped its data cannot be counted, so no cut can be shown to be small.
        can_count = len(self._layouts) == len(self._policy.layouts)
        return self._measurer.cuts(cuts) if cuts and can_count else {}

    @cached_property
    def _measurer(self) -> Measurer:
        return Measurer(self._database, self._layouts)

    def _origin(self, key: stored.Key) -> Origin:
        """Where a window that the tenant may choose comes from. A cut that needs approval is noted too."""
        settings, wanted, step = self._policy.windows_from, self.wanted[key], self.steps.get(key)
        assert settings
        source = wanted.source, f"{settings.table}.{settings.columns[key[1]]}", wanted.note
        if not (step and step.waits and wanted.window):
            return Origin(*source)
        choice, record = step.choice, self._after[key]
        is_braked = bool(choice.among) or record.waiting == wanted.window
        if needs_approval := is_braked and record.approved != wanted.window:
            cut = Cut.of(key, record.applied, wanted.window, share=record.waiting_share, among=choice.among)
            self.in_force.braked.append(cut)
        return Origin(*source, wanted.window, choice.applies_at, needs_approval)

    def _judge_unlabelled(self) -> None:
        """An unlabelled unit may be any tenant's, so it gets the longest window, applied or wanted."""
        policy, table = self._policy, self._table
        if any(each.suspends for each in self.wanted.values()):
            return
        anyone = {*policy.tenants, UNLABELLED, *(tenant for tenant, _ in table.values)}
        asked = {}
        for name in GOVERNS:
            key = UNLABELLED, name
            wanted = (wanted_window(policy, table, tenant, name).window for tenant in anyone)
            self.in_force.wanted[key] = longest(*wanted)
            applied = (record.applied for (_, window), record in self._after.items() if window == name)
            asked[key] = longest(self.in_force.wanted[key], *applied)
            self.before[key] = self._record(key, asked[key])
        self._judge(self.before, asked)
        self.in_force.unlabelled = {name: self._after[UNLABELLED, name].applied for name in GOVERNS}

    def _judge(
        self, records: Mapping[stored.Key, Record], asked: Mapping[stored.Key, timedelta | None]
    ) -> None:
        """Decides for each window whether it applies or waits, measuring the cuts that need it."""
        cuts = {
            key: Cut.of(key, records[key].applied, wanted)
            for key, wanted in asked.items()
            if wanted and decision.needs_measuring(records[key], wanted, self._max_share)
        }
        sizes = self._measure(list(cuts.values()))
        for key, wanted in asked.items():
            after = self._after[key] = decision.decide(records[key], wanted, self._max_share, sizes.get(key))
            if wanted and is_shorter(wanted, after.applied):
                share = after.waiting_share if after.waiting == wanted else None
                if (key[0] or DEFAULT_TENANT) in self._tenants:
                    cut = Cut.of(key, after.applied, wanted, share=share, renamed_from=after.renamed_from)
                    self.in_force.braked.append(cut)
            elif key in sizes and sizes[key].units:
                self._small_cuts[key] = self._measurer.small_cut(cuts[key], sizes[key])

    def save(self, recording: Recording, job: str | None, actor: str) -> bool:
        """Records the decision. Returns False, and writes nothing, if another process wrote first."""
        database = self._database
        if recording != "everything" or self._published:
            used = [
                (key, cut)
                for key, cut in self._small_cuts.items()
                if job and key[1] in WINDOWS_OF[job] and (key[0] or DEFAULT_TENANT) in self._tenants
            ]
            if used:
                stored.add_small_cuts(database, used)
            return True
        updates = []
        for key, record in self._after.items():
            was, step = (self._stored.get(key), self._choices.get(key)), self.steps.get(key)
            if record != was[0] or (step and step.choice != was[1]):
                used_approval = bool(self.before[key].approved and not record.approved)
                choice, audited = (step.choice, step.audited) if step else (None, [])
                small_cut = self._small_cuts.get(key)
                updates.append(stored.Update(key, was, record, choice, small_cut, used_approval, audited))
        # The first policy to set a window is not braked, so nothing is recorded before it.
        if not updates or not (self._policy.windows_set or stored.any_enrolled(database)):
            return True
        return stored.save(database, updates, "window", actor)
