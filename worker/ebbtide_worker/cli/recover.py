"""`recover`."""

from functools import partial
from typing import Annotated

import typer

from ebbtide_worker import recovery
from ebbtide_worker.exit_status import FAILED

from .options import Json, Yes
from .output import confirmed, print_json, records, say, warn
from .receipts import show_receipt
from .session import session, stop_cleanly_on_signal

_Afresh = Annotated[
    bool,
    typer.Option(
        "--start-afresh", help="The database is a new one: forget the old one's holds and erasures instead."
    ),
]


def recover(start_afresh: _Afresh = False, yes: Yes = False, json: Json = False) -> None:
    """After the database was restored: place the journal's holds again, and repeat its erasures."""
    with session(write=True, uses_policy=False) as workspace:
        bound = workspace.bind_for_erasure()
        found = recovery.review(workspace.runner, bound)
        if found.needed:
            _show(found.report(), giving_up=start_afresh, stderr=json or not yes)
            if start_afresh and (yes or confirmed("Forget all this for good, and let deleting go on?")):
                recovery.start_afresh(workspace.runner, found)
            elif not start_afresh and (yes or confirmed("Put all this back, and let deleting go on?")):
                stop_cleanly_on_signal(workspace)
                recovery.apply(workspace.runner, bound, found)
    warn(found.warnings)
    if json:
        print_json(found.report())
    elif not found.needed:
        say("Nothing is missing: the database has all that its journal has.")
    elif found.started_afresh:
        say("The journal has started afresh. Deleting goes on.", "bold")
    elif found.applied:
        for receipt in found.receipts:
            show_receipt(receipt)
        say("Recovered. Deleting goes on.", "bold")
        if not found.ok:
            say("Not everything is complete: see `ebbtide erasures list` and `ebbtide status`.", "red")
    raise typer.Exit(0 if found.ok else FAILED)


def _show(found: recovery.RecoveryReport, *, giving_up: bool, stderr: bool) -> None:
    tell = partial(say, stderr=stderr)
    tell("The database is behind its journal.", "bold")
    of_holds, of_erasures = (
        "id tenant owner context since until",
        "id tenant owner context requested_at covers",
    )
    repeated, cancelled = ([e for e in found.erasures if e.cancelled is flag] for flag in (False, True))
    for to_recover, to_forget, rows, columns in (
        ("Holds to place again", "Holds to forget", found.holds, of_holds),
        ("Holds to release again", "Releases to forget", found.releases, of_holds),
        ("Erasures to repeat", "Erasures to forget", repeated, of_erasures),
        ("Cancelled erasures, which are not repeated", "Cancelled erasures", cancelled, of_erasures),
    ):
        if rows:
            tell(f"{to_forget if giving_up else to_recover}:")
            records(rows, columns, none="", stderr=stderr)
    if not (found.holds or found.releases or found.erasures):
        tell("No hold and no erasure is missing.")
