"""Times, windows and reasons in words for people who have not read the manual. Templates use these."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from markupsafe import Markup, escape

from ebbtide_schedules.brake.decision import Cut
from ebbtide_store import Swept
from ebbtide_store.findings import Finding
from ebbtide_store.times import iso, system_clock, utc
from ebbtide_worker.reports.plan import Band
from ebbtide_worker.reports.tenant_status import TenantStatus
from ebbtide_worker.wording import counted, printable

WINDOWS = {
    "keep_contexts": "Conversations",
    "keep_user_state": "Remembered facts",
    "keep_finished_tasks": "Finished tasks",
    "keep_history": "Old checkpoints",
    "redact_after": "Text of conversations",
}
KINDS = {
    "context": "conversation",
    "user_state": "remembered fact",
    "user_record": "personal record",
    "memory": "remembered session",
    "unlabelled": "unlabelled conversation",
    "history": "checkpoint history",
    "redaction": "redacted text",
    "orphan": "orphaned rows",
    "guest_rows": "part in a conversation",
}
REASONS = {
    "forever": "No retention period applies",
    "recent": "Still within the retention period",
    "expired": "Due at the next run",
    "held": "Under a legal hold",
    "unfinished": "Work is still in progress",
    "undated": "Has no usable date",
    "kept": "A keep rule in the policy applies",
    "unlabelled": "Its tenant cannot be read",
    "unknown_format": "Stored in an unknown format",
    "needed": "Still needed by its conversation",
    "shared": "Shared with other people",
    "no parent": "Its conversation is gone",
    "no owner": "Its owner cannot be told",
    "no tenant": "Names no tenant",
    "other spelling": "Stored under another spelling",
    "not in the policy": "In a table that the policy does not name",
    "written later": "Written after the request",
    "out of reach": "Out of the policy's reach",
    "not deleted": "Could not be deleted",
}
ACTIONS = {
    "sweep": "Deleted as expired",
    "janitor": "Finished task removed",
    "restore": "Restored",
    "empty_trash": "Trash emptied",
    "erase": "Erased",
    "erasure": "Erasure request",
    "export": "Exported",
    "hold": "Hold placed",
    "release": "Hold released",
    "approve": "Change approved",
    "pause": "Paused",
    "resume": "Resumed",
    "publish": "Policy published",
    "window": "Period changed",
    "ran": "Retention ran",
    "recover": "Recovered",
    "redact": "Text redacted",
    "delete_files": "Files deleted",
    "forget_files": "Files given up",
}
_HEADINGS = {
    "braked": "Shorter period awaits approval",
    "awaits_approval": "Change awaits approval",
    "window_unusable": "No usable retention period",
    "tenant_never_seen": "No data under this name",
    "run_late": "Run is late",
}
_COUNTS = {"contexts": "conversation", "state_keys": "remembered fact", "digests": "summary"}
_SECONDS_IN = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def label(key: str, labels: Mapping[str, str]) -> str:
    return labels.get(key) or key.replace("_", " ")


def kind(key: str) -> str:
    """Names a kind of unit, such as "conversation" or "conversation in the trash"."""
    unit, space, where = key.partition(" ")
    return label(unit, KINDS) + space + where


def period(window: timedelta | None) -> str:
    """Formats a duration exactly, such as "30 days" or "1 hour 30 minutes"."""
    if window is None:
        return "forever"
    parts, left = [], round(window.total_seconds())
    for unit, seconds in _SECONDS_IN.items():
        amount, left = divmod(left, seconds)
        parts += [counted(amount, unit)] if amount else []
    return " ".join(parts) or "0 days"


def rough(length: timedelta) -> str:
    """Formats a duration in its largest unit, such as "3 hours"."""
    total = abs(length.total_seconds())
    fitting = (counted(round(total / size), unit) for unit, size in _SECONDS_IN.items() if total >= size)
    return next(fitting, "1 second")


def span(band: Band) -> str:
    """Formats a range of durations, such as "7 to 30 days"."""
    if band.end is None:
        return f"Over {period(band.start)}"
    if not band.start:
        return f"Under {period(band.end)}"
    start, end = period(band.start), period(band.end)
    return f"{start.split()[0] if band.start.days and not band.start.seconds else start} to {end}"


def short(count: int) -> str:
    """Formats a number for the axis of a chart, such as "1.5k"."""
    size, suffix = next(each for each in ((10**6, "M"), (1000, "k"), (0, "")) if count >= each[0])
    return f"{count / (size or 1):g}{suffix}"


def heading(finding: Finding) -> str:
    return _HEADINGS.get(finding.code) or finding.check.capitalize()


def cuts_by_finding(tenants: Iterable[TenantStatus]) -> dict[Finding, Cut]:
    """The cut that each finding of the brake is about, so that a page can describe it in its own words."""
    return {
        finding: cut
        for entry in tenants
        for finding, cut in zip((f for f in entry.findings if f.code == "braked"), entry.braked, strict=True)
    }


def day(instant: datetime) -> str:
    return f"{utc(instant).day} {utc(instant):%b %Y}"


def moment(instant: datetime) -> Markup:
    return Markup('<time datetime="{}">{}</time>').format(iso(instant), _in_full(instant))


def relative(instant: datetime) -> Markup:
    """Formats a time relative to now, such as "3 hours ago", with the date as its tooltip."""
    ahead = instant - system_clock()
    words = f"in {rough(ahead)}" if ahead > timedelta(0) else f"{rough(ahead)} ago"
    words = "just now" if abs(ahead) < timedelta(seconds=5) else words
    return Markup('<time datetime="{}" title="{}">{}</time>').format(iso(instant), _in_full(instant), words)


def _in_full(instant: datetime) -> str:
    return f"{day(instant)}, {utc(instant):%H:%M} UTC"


def amounts(counts: Swept | Mapping[str, int]) -> str:
    """Formats counts, such as "2 conversations, 14 messages". Counts of zero are left out."""
    pairs = (vars(counts) if isinstance(counts, Swept) else counts).items()
    named = (counted(n, label(name, _COUNTS).removesuffix("s")) for name, n in pairs if n)
    return ", ".join(named).replace("summarys", "summaries") or "nothing"


def sentence(text: str) -> Markup:
    """A message of the commands, with what it has in backticks set as code."""
    text = printable(" ".join(text.split("\n")))
    if re.match("[a-z]+[ ,]", text):
        text = text[0].upper() + text[1:]
    text += "" if text.endswith((".", "?", ";", "…")) else "."
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))
