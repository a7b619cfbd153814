"""Approving cuts. An approval is for one exact window, and waits until a policy asks for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ebbtide_schedules.policy.model import Policy
from ebbtide_store import EbbtideError
from ebbtide_store.db.database import Database
from ebbtide_store.durations import is_shorter
from ebbtide_store.layouts.binding import Layout
from ebbtide_store.sweep.model import DEFAULT_TENANT, UNLABELLED

from . import records as stored
from .decision import Cut
from .records import Record
from .review import Review
from .sizes import Measurer


@dataclass(frozen=True)
class Request:
    # Every window in a policy that is shorter than the one last applied, and not yet approved.
    cuts: list[Cut]
    # Earlier approvals of windows that the policy does not ask for.
    withdrawn: list[Cut]


def request(
    database: Database, policy: Policy, layouts: Sequence[Layout], tenants: Collection[str]
) -> Request:
    """What the policy needs approved for these tenants. A cut that one tenant chose needs no approval."""
    review = Review(database, policy, layouts, tenants)
    in_force, cuts, withdrawn = review.in_force.as_approved(), [], []
    for key, record in sorted(review.before.items()):
        if (key[0] or DEFAULT_TENANT) not in tenants:
            continue
        wanted = in_force.unlabelled[key[1]] if key[0] == UNLABELLED else review.wanted[key].window
        if record.approved and record.approved != wanted:
            withdrawn.append(Cut.of(key, record.applied, record.approved))
        step = review.steps.get(key)
        among = step.choice.among if step else None
        chosen_by_tenant = step and not among and wanted in (step.choice.allowed, step.record.applied)
        if (
            wanted
            and is_shorter(wanted, record.applied)
            and wanted != record.approved
            and not chosen_by_tenant
        ):
            cuts.append(Cut.of(key, record.applied, wanted, among=among, renamed_from=record.renamed_from))
    sizes = Measurer(database, layouts).cuts(cuts)
    cuts = [replace(cut, share=sizes[cut.key].share) if cut.key in sizes else cut for cut in cuts]
    return Request([cut for cut in cuts if not (cut.unlabelled and cut.share == 0)], withdrawn)


def grant(database: Database, asked: Request, actor: str) -> None:
    """Approves the requested cuts, and withdraws the approvals that the policy does not ask for."""
    everything = [*asked.withdrawn, *asked.cuts]
    records = stored.records(database, {cut.key[0] for cut in everything})
    updates: dict[stored.Key, stored.Update] = {}
    for number, cut in enumerate(everything):
        was, withdrawn = records.get(cut.key), number < len(asked.withdrawn)
        record = was or Record(cut.applied)
        update = updates.setdefault(cut.key, stored.Update(cut.key, (was, None), record, None))
        update.record = record._replace(approved=None if withdrawn else cut.wanted)
        update.audited.append(f"withdrawn: {cut}" if withdrawn else str(cut))
    if updates and not stored.save(database, list(updates.values()), "approve", actor):
        raise EbbtideError("a worker changed these windows just now, so nothing was approved: try again")


def granted(database: Database, tenant: str | None) -> list[Cut]:
    """The approved windows that no policy has asked for yet."""
    records = sorted(stored.records(database, [tenant, UNLABELLED] if tenant else None).items())
    cuts = (Cut.of(key, record.applied, record.approved) for key, record in records if record.approved)
    return [cut for cut in cuts if tenant in (None, cut.tenant)]
