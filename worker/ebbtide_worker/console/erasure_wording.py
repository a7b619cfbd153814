"""Erasures and their receipts in words, for the console's pages and the certificate."""

from collections import Counter

from ebbtide_store import Swept
from ebbtide_worker.erasure.reports import Erasure, Receipt
from ebbtide_worker.wording import counted, named_counts

from .wording import REASONS, amounts, label

WHY_LEFT = {
    "accounts": "The account, which the application manages",
    "leave": "The policy says to keep these rows",
    "lookup": "The application's own record of whose conversations these are",
    "windows_from": "The tenant's retention settings",
    "when_shared": "Other people also wrote in it",
}
# By an erasure's state or, while it is pending, by what it waits for: a label, and what that means.
_STANDINGS = {
    "complete": ("complete", "A second search, made after the deletion, found nothing left to erase."),
    "partial": ("partial", "Some data is still there, or could not be searched, and will not go by itself."),
    "cancelled": ("cancelled", "It was stopped before it was over. What it had erased stays erased."),
    "pending": ("under way", "The request is on record, and the worker is carrying it out."),
    "holds": ("waits for a hold", "A legal hold keeps some of the data. That is erased when the hold ends."),
    "layout": (
        "waits for the policy",
        "The policy must be mended or approved before it can go on.",
    ),
    "files": ("waits for files", "The rows are erased, and some stored files are still to be deleted."),
    "retry": (
        "to be tried again",
        "Something stopped the last attempt. The worker will try again.",
    ),
}


def state(erasure: Erasure) -> str:
    return _STANDINGS[erasure.waits_for or erasure.state][0] + ", closed" * bool(erasure.resolved_at)


def outcome(erasure: Erasure) -> str:
    if erasure.resolved_at:
        return "It left some data behind, which has since been dealt with."
    return _STANDINGS[erasure.waits_for or erasure.state][1]


def erased(receipt: Receipt) -> str:
    """What went or, in a preview, would go."""
    return _size(receipt, receipt.swept, receipt.trash_emptied + receipt.trash_edited) or "Nothing"


def all_stored(preview: Receipt) -> str:
    """What would go, together with what would have to stay. It is empty if the layouts have nothing."""
    kept_in_trash = sum(each.kind.endswith("trash") for each in preview.kept)
    live = preview.swept + (preview.remaining or Swept())
    size = _size(preview, live, preview.trash_emptied + preview.trash_edited + kept_in_trash)
    # The list of what would stay is cut short, and only that list says what is in the trash.
    return f"At least {size}" if size and sum(preview.kept_by_reason.values()) > len(preview.kept) else size


def _size(receipt: Receipt, live: Swept, in_trash: int) -> str:
    parts = [amounts(named_counts(live, receipt.layout_kind))] if live != Swept() else []
    parts += [f"{counted(in_trash, 'item')} in the trash"] if in_trash else []
    return ", and ".join(parts)


def still_there(receipt: Receipt) -> list[str]:
    """A line for each reason. No id is given, as what is left may be someone else's."""
    lines = []
    for reason, count in (receipt.kept_by_reason or Counter(each.reason for each in receipt.kept)).items():
        places = {each.table or each.layout for each in receipt.kept if each.reason == reason}
        lines.append(f"{label(reason, REASONS)}: {counted(count, 'item')} in {', '.join(sorted(places))}")
    return lines


def left_by_policy(receipt: Receipt) -> list[str]:
    """A line for each table."""
    rows = Counter[tuple[str, str]]()
    for each in receipt.left_in_place:
        rows[each.table, each.why] += each.rows or 0
    return [
        f"{table}, {counted(count, 'row') if count else 'not counted'}. {WHY_LEFT[why]}."
        for (table, why), count in rows.items()
    ]


def loose_ends(receipt: Receipt) -> list[str]:
    counts = {
        ("conversation", "begun after the request, and left alone"): receipt.later,
        ("stored file", "still to be deleted"): receipt.files_waiting,
        ("deletion event", "still to be delivered to other systems"): receipt.undelivered_events,
    }
    return [f"{counted(count, noun)} {what}." for (noun, what), count in counts.items() if count]
