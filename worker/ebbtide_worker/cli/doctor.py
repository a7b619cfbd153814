"""`doctor`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ebbtide_store import InvalidInput
from ebbtide_worker.doctor.checkup import examine
from ebbtide_worker.doctor.report import Report
from ebbtide_worker.exit_status import FAILED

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
        first, *rest = finding.message.split("\n")
        subject = f"[layouts.{finding.layout}]" if finding.layout else f"{finding.check}:"
        paragraph(f"{subject} {first}", _STYLES[finding.level], first=finding.level, indent=_INDENT)
        # Not broken into lines, so that a statement can be copied whole.
        for line in (*rest, *finding.sql):
            say(" " * (_INDENT + 2) + line.strip())
    counts = Counter(f"{finding.level}s" for finding in report.findings if finding.level != "ok")
    say()
    say(f"Found {amounts(dict(sorted(counts.items())))}." if counts else "Found nothing wrong.", "bold")
    if not report.starter_policy:
        return
    if saved_as:
        say(f"Saved as {saved_as}. Check each guess, set a window, and run `ebbtide plan`.")
    elif report.starter_is_whole:
        say("A starter policy, to save as ebbtide.toml:")
    else:
        say("To sweep the rest, the policy needs:")
    for line in ["", *report.starter_policy.splitlines()]:
        say(line)
