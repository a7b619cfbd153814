"""`recover`."""

from functools import partial

import typer

from ebbtide_worker.exit_status import FAILED
from ebbtide_worker.journal import recovery

from . import erase
from .options import Json, Yes
from .output import confirmed, print_json, records, say, warn
from .session import session, stop_cleanly_on_signal


def recover(yes: Yes = False, json: Json = False) -> None:
    """After the database was restored: place the journal's holds again, and repeat its erasures."""
    with session(write=True, uses_policy=False) as workspace:
        bound = workspace.bind_for_erasure()
        found = recovery.review(workspace.runner, bound)
        if found.needed:
            _show(found, stderr=json or not yes)
            if yes or confirmed("Put all this back, and let deleting go on?"):
                stop_cleanly_on_signal(workspace)
                recovery.apply(workspace.runner, bound, found)
    warn(found.warnings)
    if json:
        print_json(found.as_json())
    elif not found.needed:
        say("Nothing is missing: the database has all that its journal has.")
    elif found.applied:
        for receipt in found.receipts:
            erase.show(receipt)
        say("Recovered. Deleting goes on.", "bold")
        if not found.ok:
            say("Not every erasure is complete: `ebbtide erasures list` follows them.", "red")
    raise typer.Exit(0 if found.ok else FAILED)


def _show(found: recovery.Recovery, *, stderr: bool) -> None:
    tell, described = partial(say, stderr=stderr), found.as_json()
    tell("The database is behind its journal.", "bold")
    of_holds = "id tenant owner context since until"
    for title, rows, columns in (
        ("Holds to place again", described["holds"], of_holds),
        ("Holds to release again", described["releases"], of_holds),
        ("Erasures to repeat", [each for each in described["erasures"] if not each["cancelled"]], None),
        (
            "Cancelled erasures, which are not repeated",
            [e for e in described["erasures"] if e["cancelled"]],
            None,
        ),
    ):
        if rows:
            tell(f"{title}:")
            records(rows, columns or "id tenant owner context requested_at covers", none="", stderr=stderr)
    if not (described["holds"] or described["releases"] or described["erasures"]):
        tell("No hold and no erasure is missing.")
