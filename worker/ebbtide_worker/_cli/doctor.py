"""`doctor`."""

from collections import Counter
from dataclasses import asdict

import typer

from .._exit import FAILED
from .._reports.doctor.checkup import examine
from .._reports.doctor.findings import Report
from .options import Json
from .output import amounts, print_json, say
from .session import environment

_STYLES = {"ok": "", "warning": "yellow", "problem": "red"}
_INDENT = " " * len("problem  ")


def doctor(json: Json = False) -> None:
    """Check the database, broker and policy, and print a starter policy. Read only."""
    report = examine(environment())
    if json:
        print_json({"ok": report.ok} | asdict(report))
    else:
        _show(report)
    raise typer.Exit(0 if report.ok else FAILED)


def _show(report: Report) -> None:
    for finding in report.findings:
        first, *rest = finding.message.split("\n")
        subject = f"[layouts.{finding.layout}]" if finding.layout else f"{finding.check}:"
        say(f"{finding.level:{len(_INDENT)}}{subject} {first}", _STYLES[finding.level])
        for line in (*rest, *finding.sql):
            say(f"{_INDENT}  {line.strip()}")
    troubles = Counter(f"{finding.level}s" for finding in report.findings if finding.level != "ok")
    say()
    say(f"Found {amounts(dict(sorted(troubles.items())))}." if troubles else "Found nothing wrong.", "bold")
    if report.starter_policy:
        whole = report.starter_policy.startswith("[defaults]")
        say("A starter policy, to save as ebbtide.toml:" if whole else "To sweep the rest, the policy needs:")
        for line in ["", *report.starter_policy.splitlines()]:
            say(line)
