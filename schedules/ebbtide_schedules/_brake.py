"""The brake: a window cut so far that it newly expires much of a tenant's data waits for approval."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import Row, select, update

from ebbtide_store._records.tables import windows
from ebbtide_store.engine import (
    DEFAULT_TENANT,
    GOVERNS,
    SCAN_SECONDS,
    UNLABELLED,
    Database,
    Layout,
    audit,
    chunks,
    counts,
    cutoff,
    spell,
)

from ._policy import Policy, Windows

# What a review may write down. A file that is not the database's policy must not lengthen a window:
# the real policy would then look like a cut.
Remember = Literal["nothing", "cuts", "everything"]
_Key = tuple[str, str]
_row = windows.c


@dataclass(frozen=True)
class Cut:
    tenant: str
    window: str
    applied: timedelta | None
    wanted: timedelta
    # Of what the window governs, the part that only the shorter one expires. None: cannot be told yet.
    share: float | None = None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"applied": spell(self.applied), "wanted": spell(self.wanted)}

    def __str__(self) -> str:
        effect = "" if self.share is None else f", newly expiring {self.share * 100:.3g}%"
        return f"{self.window} cut from {spell(self.applied)} to {spell(self.wanted)}{effect}"


@dataclass
class InForce:
    """The windows to delete by, for each tenant reviewed."""

    windows: dict[str, Windows]
    # The windows that a unit must also pass if its tenant cannot be read.
    unlabelled: Windows
    braked: list[Cut] = field(default_factory=list)

    def cutoffs(self, name: str, now: datetime) -> dict[str, datetime]:
        """One window's cutoffs, in the form that `counts.tally` takes. A tenant with forever has none."""
        windows = self.windows | {UNLABELLED: self.unlabelled}
        return {tenant: cutoff(now, window) for tenant, each in windows.items() if (window := each[name])}


def review(
    database: Database,
    policy: Policy,
    layouts: Sequence[Layout],
    tenants: Collection[str],
    remember: Remember,
) -> InForce:
    in_force = InForce({tenant: policy.of(tenant).windows for tenant in tenants}, _unlabelled(policy))
    rows = _rows(database, tenants)
    if remember != "nothing":
        enrol(database, policy, {tenant for tenant in tenants if (tenant, "keep_contexts") not in rows})
    changes: dict[_Key, dict[str, Any]] = {}
    unjudged = []
    for key, row in rows.items():
        wanted = in_force.windows[row.tenant][row.name]
        cut = _cut(row, wanted)
        approved = wanted is not None and row.approved == _seconds(wanted)
        if cut is None or approved:
            # Only the database's own policy uses an approval up: a trial by hand leaves it for the deploy.
            if remember == "everything" and (row.applied != _seconds(wanted) or row.waiting or approved):
                changes[key] = _accepted(wanted) | ({"approved": None} if approved else {})
        elif row.waiting == _seconds(wanted) and row.waiting_share > policy.brake.max_share:
            in_force.braked.append(replace(cut, share=row.waiting_share))
        else:
            unjudged.append(cut)
    # While a layout is stopped its data cannot be counted, so no cut can be shown to be small.
    for cut in measure(database, layouts, unjudged) if len(layouts) == len(policy.layouts) else unjudged:
        if cut.share is not None and cut.share <= policy.brake.max_share:
            changes[cut.tenant, cut.window] = _accepted(cut.wanted)
            continue
        in_force.braked.append(cut)
        if cut.share is not None:
            changes[cut.tenant, cut.window] = {"waiting": _seconds(cut.wanted), "waiting_share": cut.share}
    for cut in in_force.braked:
        in_force.windows[cut.tenant][cut.window] = cut.applied
    if changes and remember != "nothing":
        with database.write() as connection:
            for (tenant, name), values in sorted(changes.items()):
                connection.execute(update(windows).filter_by(tenant=tenant, name=name), values)
    return in_force


def _unlabelled(policy: Policy) -> Windows:
    """The longest of every tenant's windows, unless the policy has claimed such units for the default one."""
    sections = [policy.defaults, *map(policy.of, policy.tenants)]
    sections = [policy.of(DEFAULT_TENANT)] if DEFAULT_TENANT in policy.tenants else sections
    return {
        name: max((each.windows[name] for each in sections), key=lambda window: window or timedelta.max)
        for name in GOVERNS
    }


def enrol(database: Database, policy: Policy, tenants: Collection[str]) -> None:
    """A new tenant starts from the policy as it is, and so do all when the first window is ever set."""
    if tenants and (policy.windows_set or database.records(select(_row.tenant).limit(1))):
        rows = [
            {"tenant": tenant, "name": name, "applied": _seconds(window)}
            for tenant in sorted(tenants)
            for name, window in policy.of(tenant).windows.items()
        ]
        with database.write() as connection:
            connection.execute(database.insert(windows).on_conflict_do_nothing(), rows)


def unapproved(database: Database, policy: Policy, tenant: str | None) -> list[Cut]:
    """Every window in the policy that is shorter than the one last applied."""
    rows = _rows(database, [tenant] if tenant else None).values()
    cuts = ((row, _cut(row, policy.of(row.tenant).windows[row.name])) for row in rows)
    return [cut for row, cut in cuts if cut and row.approved != _seconds(cut.wanted)]


def approvals(database: Database, tenant: str | None) -> list[Cut]:
    """The approved windows that no policy has asked for yet."""
    rows = _rows(database, [tenant] if tenant else None).values()
    return [
        Cut(r.tenant, r.name, _window(r.applied), timedelta(seconds=r.approved)) for r in rows if r.approved
    ]


def approve(database: Database, cuts: Sequence[Cut], actor: str, *, withdrawn: Sequence[Cut] = ()) -> None:
    """An approval is for one exact window, and waits until a policy asks for it."""
    steps = [(cut, None, f"withdrawn: {cut}") for cut in withdrawn]
    granted = [(cut, _seconds(cut.wanted), str(cut)) for cut in cuts]
    with database.write() as connection:
        # In the order that a review locks the rows.
        for cut, seconds, why in sorted(
            [*steps, *granted], key=lambda step: (step[0].tenant, step[0].window)
        ):
            row = update(windows).filter_by(tenant=cut.tenant, name=cut.window)
            connection.execute(row.values(approved=seconds))
            audit.record(connection, database.now(), "approve", actor, tenant=cut.tenant, reason=why)


def enrolled(database: Database) -> set[str]:
    """The tenants that have had data under a window, whether or not any is left."""
    return {row.tenant for row in database.records(select(_row.tenant).distinct())}


def measure(database: Database, layouts: Sequence[Layout], cuts: Sequence[Cut]) -> list[Cut]:
    """The cuts with their shares. By the clock, never a run's `now`, which could make any cut look small."""
    now, measured = database.now(), []
    for name in {cut.window for cut in cuts}:
        theirs = {cut.tenant: cut for cut in cuts if cut.window == name}
        shorter = {tenant: cutoff(now, cut.wanted) for tenant, cut in theirs.items()}
        longer = {tenant: cutoff(now, cut.applied) for tenant, cut in theirs.items() if cut.applied}
        governed, newly = Counter[str](), Counter[str]()
        with database.read(SCAN_SECONDS) as connection:
            for rules in filter(None, (layout.rules.get(GOVERNS[name]) for layout in layouts)):
                for tenant, _, units in counts.ages(connection, rules, []):
                    governed[tenant] += units
                for sign, cutoffs in ((1, shorter), (-1, longer)):
                    cutoffs = cutoffs | {UNLABELLED: now}
                    for tally in counts.tally(connection, rules, cutoffs, now):
                        # What a hold keeps today goes when it is released, so it counts.
                        newly[tally.tenant] += sign * tally.units * (tally.verdict in ("expired", "held"))
        measured += [replace(cut, share=newly[t] / (governed[t] or 1)) for t, cut in theirs.items()]
    return sorted(measured, key=lambda cut: (cut.tenant, cut.window))


def _rows(database: Database, tenants: Collection[str] | None) -> Mapping[_Key, Row[Any]]:
    queries = (
        [select(windows)]
        if tenants is None
        else [select(windows).where(_row.tenant.in_(some)) for some in chunks(tenants)]
    )
    return {(row.tenant, row.name): row for query in queries for row in database.records(query)}


def _cut(row: Row[Any], wanted: timedelta | None) -> Cut | None:
    applied = _window(row.applied)
    is_shorter = wanted is not None and (applied is None or wanted < applied)
    return Cut(row.tenant, row.name, applied, wanted) if wanted and is_shorter else None


def _accepted(window: timedelta | None) -> dict[str, Any]:
    return {"applied": _seconds(window), "waiting": None, "waiting_share": None}


def _window(seconds: float | None) -> timedelta | None:
    return timedelta(seconds=seconds) if seconds else None


def _seconds(window: timedelta | None) -> float | None:
    return window.total_seconds() if window else None
