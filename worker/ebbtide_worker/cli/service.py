"""`run`."""

from typing import Annotated

import typer

from .session import environment


def run(
    keep_trying: Annotated[
        bool,
        typer.Option("--keep-trying", help="If the start fails, log why and try again instead of exiting."),
    ] = False,
) -> None:
    """Run the service: worker, beat and HTTP together."""
    settings = environment()
    # Only this command needs Celery, which is slow to load.
    from ebbtide_worker.service import sidecar

    raise typer.Exit(sidecar.run(settings, keep_trying=keep_trying))
