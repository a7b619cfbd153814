"""Prints an erasure's receipt. An export's summary has some of the same parts."""

from collections.abc import Sequence
from functools import partial

from ebbtide_store import Swept
from ebbtide_worker.erasure.reports import ADVICE, Choice, ExportSummary, Receipt, Remainder
from ebbtide_worker.wording import counted, named_counts

from .output import amounts, cell, records, say

_MOST_SHOWN = 20


def show_receipt(receipt: Receipt, *, stderr: bool = False) -> None:
    tell, going = partial(say, stderr=stderr), receipt.would_erase or []
    tell(f"Erasure of {receipt.scope}")
    if going:
        records(going[:_MOST_SHOWN], "layout kind name owner", none="", stderr=stderr)
    if len(going) > _MOST_SHOWN:
        tell("and more")
    deleted = amounts(named_counts(receipt.swept, receipt.layout_kind))
    tell(f"{'Would delete' if receipt.dry_run else 'Deleted'} {deleted}.", "bold")
    if receipt.trash_emptied:
        verb = "to destroy" if receipt.dry_run else "destroyed"
        tell(f"Entries {verb} in the trash: {receipt.trash_emptied:,}.")
    if receipt.trash_edited:
        tell(f"Entries of the trash that stay, without this person's rows: {receipt.trash_edited:,}.")
    if receipt.failed:
        records(receipt.failed, "layout context error", none="", stderr=stderr)
    if receipt.kept:
        _show_kept(receipt, stderr=stderr)
    show_choices(receipt.choices, stderr=stderr)
    for layout, tables in receipt.searched.items():
        tell(f"Searched {layout}: {', '.join(tables) or 'no table'}")
    show_untouched(receipt, stderr=stderr)
    if receipt.later:
        tell(f"Begun after the request, and left alone: {receipt.later:,}.", "yellow")
    if receipt.files_waiting:
        tell(
            f"{counted(receipt.files_waiting, 'file')} not yet deleted: `ebbtide files list` says why.", "red"
        )
    if receipt.undelivered_events:
        tell(f"{counted(receipt.undelivered_events, 'deletion event')} not yet delivered.", "yellow")
    for warning in receipt.warnings:
        tell(f"Warning: {warning}", "yellow")
    if receipt.error:
        tell(receipt.error, "red")
    if receipt.state == "pending":
        stop = f"ebbtide erasures cancel {receipt.run}"
        tell(f"It stays open, and a running worker carries on. To stop it: {stop}")
    elif receipt.state == "cancelled":
        tell("What was left is cancelled.")
    if not receipt.dry_run:
        outcome = "Complete: a second look found nothing left" if receipt.complete else "PARTIAL"
        tell(f"{outcome}. Run {receipt.run}, at {cell(receipt.now)}.", "bold")


def show_choices(choices: Sequence[Choice], *, stderr: bool) -> None:
    for choice in choices:
        for verb, lines in (("erase", choice.erase), ("leave", choice.leave)):
            if lines:
                say(f"To {verb} {choice.about}, the policy needs:", stderr=stderr)
                for line in lines.splitlines():
                    say(f"    {line}", "cyan", stderr=stderr)


def show_untouched(report: Receipt | ExportSummary, *, stderr: bool) -> None:
    """What the policy leaves in place, and what could not be searched."""
    for each in report.left_in_place[: _MOST_SHOWN * 5]:
        rows = "rows not counted" if each.rows is None else counted(each.rows, "row")
        say(f"Left in place: {each.table}, {each.context or rows}: {each.reason}", stderr=stderr)
    for place, why in report.not_searched.items():
        say(f"Not searched: {place}: {why}", "red", stderr=stderr)


def _show_kept(receipt: Receipt, *, stderr: bool) -> None:
    tell, kept = partial(say, stderr=stderr), receipt.kept
    size = {
        **named_counts(receipt.remaining or Swept(), receipt.layout_kind),
        "other_rows": sum(each.rows or 0 for each in kept),
        "trash_items": sum(each.kind.endswith("trash") for each in kept),
    }
    tell(f"{'Would remain' if receipt.dry_run else 'Remaining'}: {amounts(size)}.", "red")
    records([_with_holds_as_text(each) for each in kept], _columns_for(kept), none="", stderr=stderr)
    if (more := sum(receipt.kept_by_reason.values()) - len(kept)) > 0:
        tell(f"and {more:,} more")
    for reason in sorted({each.reason for each in kept} & ADVICE.keys()):
        tell(f"{reason}: {ADVICE[reason]}")


def _columns_for(kept: Sequence[Remainder]) -> str:
    names = " tenant" * any(each.tenant for each in kept)
    names += " owner" * any(each.table or each.reason == "other spelling" for each in kept)
    return f"layout kind name reason holds{names}{' table rows' * any(each.table for each in kept)}"


def _with_holds_as_text(remainder: Remainder) -> dict[str, object]:
    return dict(remainder) | {"holds": " ".join(map(str, remainder.holds)) or None}
