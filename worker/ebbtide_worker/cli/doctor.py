"""`doctor`."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ebbtide_store import InvalidInput
from ebbtide_store.findings import Finding
from ebbtide_worker.doctor.checkup import examine
from ebbtide_worker.doctor.related import InventoryRow
from ebbtide_worker.doctor.report import Report
from ebbtide_worker.exit_status import FAILED

from . import output
from .options import Json, checked
from .output import amounts, paragraph, print_json, say
from .session import environment

_STYLES = {"ok": "", "warning": "yellow", "problem": "red"}
_INDENT = len("problem  ")


def doctor(
    table: Annotated[
        str | None,
        typer.Option("--table", metavar="NAME", callback=checked, help="Draft a section for this table."),
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Save the starter policy as ebbtide.toml, if there is none.")
    ] = False,
    json: Json = False,
) -> None:
    """Check the database, broker and policy, and draft a first policy. Changes nothing in the database."""
    settings = environment()
    path = Path(settings.policy or "ebbtide.toml")
    if write and (settings.policy or path.exists()):
        raise InvalidInput(f"--write makes a first policy, and there is one ({path}): run this without it")
    report = examine(settings, table)
    saved = write and _save(report, path)
    if json:
        print_json(report)
    else:
        _show(report, path if saved else None)
    raise typer.Exit(0 if report.ok else FAILED)


def _save(report: Report, path: Path) -> bool:
    """Writes the starter policy, and says whether it did. If not, the report gains the reason."""
    if not report.starter_is_whole or report.starter_policy is None:
        why = "the workers have published a policy, or the database cannot be read"
    elif any(finding.check == "draft" for finding in report.findings):
        why = "there is no draft"
    elif any((finding.check, finding.level) == ("layouts", "warning") for finding in report.findings):
        why = "it would name no tables. Add --table NAME"
    elif report.starter_is_partial:
        why = "this role cannot read all that it is drafted from. Give it that right, and run this again"
    else:
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(report.starter_policy)
        except OSError as error:
            why = str(error.strerror)
        else:
            return True
    report.add("problem", "write", f"{path} was not written: {why}")
    return False


def _show(report: Report, saved_as: Path | None) -> None:
    for finding in report.findings:
        _show_finding(finding)
    _show_inventory(report.inventory)
    if report.grants:
        say()
        say("To give this role all that it lacks, run:", "bold")
        for statement in report.grants:
            say(f"  {statement}")
    counts = Counter(f"{finding.level}s" for finding in report.findings if finding.level != "ok")
    say()
    say(f"Found {amounts(dict(sorted(counts.items())))}." if counts else "Found nothing wrong.", "bold")
    if not report.starter_policy or report.starter_is_partial:
        return
    if saved_as:
        say(f"Saved as {saved_as}. Check each guess, set a window, and run `ebbtide plan`.")
    elif report.starter_is_whole:
        say("A starter policy, to save as ebbtide.toml:")
    else:
        say("To sweep the rest, the policy needs:")
    for line in ["", *report.starter_policy.splitlines()]:
        say(line)


def _show_finding(finding: Finding) -> None:
    message, statements = finding.message, finding.sql
    if finding.check == "privileges" and statements:
        # All grants are printed together, further down.
        message, statements = re.sub(r"[^.]*[Rr]un:$", "", message), ()
    first, *rest = message.split("\n")
    subject = f"[layouts.{finding.layout}]" if finding.layout else f"{finding.check}:"
    paragraph(f"{subject} {first}", _STYLES[finding.level], first=finding.level, indent=_INDENT)
    # Not broken into lines, so that a statement can be copied whole.
    for line in (*rest, *statements, *finding.policy_lines):
        say(" " * (_INDENT + 2) + line.strip())


def _show_inventory(rows: Sequence[InventoryRow]) -> None:
    """The open tables come last, where they are seen. A layout with no table beside its own has no list."""
    if all(row.standing == "layout" for row in rows):
        return
    headers = ["table", "layout", "standing", "why", "settled by"]
    cells = [
        [
            row.table,
            row.layout,
            row.standing_in_words,
            row.reason or "; ".join(row.related_by),
            row.settled_by,
        ]
        for row in sorted(rows, key=lambda row: (bool(row.policy_lines), row.standing != "layout"))
    ]
    shown = len(headers) if any(row.policy_lines for row in rows) else -1
    say()
    say("The tables that concern a conversation or a person:", "bold")
    output.table(headers[:shown], (row[:shown] for row in cells))
