"""The commands, and how an error leaves them."""

import io
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated

import typer

from ebbtide_store import EbbtideError
from ebbtide_worker.exit_status import status_for
from ebbtide_worker.wording import printable

from . import (
    audit,
    check,
    compact,
    controls,
    demo,
    doctor,
    erase,
    explain,
    export,
    failures,
    files,
    holds,
    plan,
    recover,
    service,
    sql,
    status,
    sweep,
    trash,
)
from .options import OnceEach

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Run": [service.run, sweep.sweep, sweep.janitor, compact.compact, demo.demo],
    "Inspect": [
        doctor.doctor,
        check.check,
        plan.plan,
        explain.explain,
        status.status,
        audit.audit,
        export.export,
        sql.sql,
    ],
    "Control": [
        controls.approve,
        controls.pause,
        controls.resume,
        erase.erase,
        trash.restore,
        recover.recover,
    ],
}
for _panel, _commands in _COMMANDS.items():
    for _command in _commands:
        app.command(cls=OnceEach, rich_help_panel=_panel)(_command)
app.add_typer(holds.app, name="hold", rich_help_panel="Control")
app.add_typer(erase.app, name="erasures", rich_help_panel="Control")
app.add_typer(trash.app, name="trash", rich_help_panel="Control")
app.add_typer(files.app, name="files", rich_help_panel="Control")
app.add_typer(failures.app, name="failures", rich_help_panel="Control")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ebbtide {version('ebbtide')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Deletes the AI-agent conversations that each tenant's policy has expired.

    Set EBBTIDE_DATABASE_URL, then start with `ebbtide doctor`.
    """


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal cannot spell must not cost the report of what was deleted.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="ebbtide")
    except EbbtideError as error:
        print("ebbtide:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(status_for(error))
