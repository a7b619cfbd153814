"""`ebbtide compact`."""

import typer

from ebbtide_worker import compact as compacting
from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.wording import format_bytes

from .options import Json, Yes
from .output import confirmed, print_json, say, table
from .session import session


def compact(yes: Yes = False, json: Json = False) -> None:
    """Give the space that deleted rows have left back to the disk. It locks tables, and asks first."""
    with session() as workspace:
        report = compacting.plan(workspace.bind(deleting=False))
    if not (json and yes):
        _show_plan(report, stderr=json)
    if report.planned and (yes or confirmed("Go ahead?")):
        with session(write=True) as workspace:
            workspace.database.require_writable()
            for rewrite in report.planned:
                compacting.carry_out(workspace.database, rewrite, workspace.runner.stopping)
                if not json:
                    _show_outcome(rewrite)
    if json:
        print_json(report)
    raise typer.Exit(0 if all(each.state == "compacted" for each in report.rewrites) else FAILED)


def _show_plan(report: compacting.Compacting, *, stderr: bool) -> None:
    if not report.rewrites:
        say("There is nothing to compact: too little would be gained.", stderr=stderr)
    if planned := report.planned:
        rows = [(each.name, *map(format_bytes, (each.bytes, each.gain, each.needs))) for each in planned]
        table(["rewrite", "size", "would free", "needs free"], rows, stderr=stderr)
        gain, needs = sum(each.gain for each in planned), max(each.needs for each in planned)
        there_is = (
            "Check that the server has it."
            if report.free_disk is None
            else f"There is {format_bytes(report.free_disk)}."
        )
        summary = f"This would free about {format_bytes(gain)}, and needs {format_bytes(needs)} of free disk."
        say(f"{summary} {there_is}", "bold", stderr=stderr)
        say(report.locks, stderr=stderr)
    for each in (each for each in report.rewrites if each.state == "refused"):
        say(f"{each.name} has {format_bytes(each.gain)} to free, but {each.why}.", "red", stderr=stderr)


def _show_outcome(rewrite: compacting.Rewrite) -> None:
    if rewrite.state == "compacted":
        say(f"Compacted {rewrite.name}: freed {format_bytes(rewrite.freed)}.")
    else:
        say(f"{rewrite.name} is unchanged: {rewrite.why}.", "red")
