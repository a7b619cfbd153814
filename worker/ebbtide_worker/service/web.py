"""Builds `/v1` and the console. Importing this loads their libraries, so only a worker with a token does."""

from collections.abc import Sequence

from starlette.types import ASGIApp

import ebbtide_worker.api.application
import ebbtide_worker.console.application
from ebbtide_worker.api.gate import Turns
from ebbtide_worker.tokens import Token
from ebbtide_worker.workspace import Workspace


def applications(tokens: Sequence[Token], workspace: Workspace) -> dict[str, ASGIApp]:
    """The API and the console, by the first segment of their paths. They share one limit on requests."""
    turns = Turns()
    return {
        "v1": ebbtide_worker.api.application.create(tokens, workspace, turns),
        "console": ebbtide_worker.console.application.create(tokens, workspace, turns),
    }
