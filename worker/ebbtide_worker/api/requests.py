"""What a caller may send. Nothing is ignored or guessed at, since a typo must not widen an erasure."""

import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from fastapi import HTTPException, Query, Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ebbtide_store import InvalidInput
from ebbtide_worker import inputs

_MOST_PROBLEMS_SHOWN = 5


def _not_null(value: object) -> object:
    if value is None:
        raise ValueError("it must not be null: give an id, or leave the field out")
    return value


Text = Annotated[str, AfterValidator(lambda value: inputs.text(value, "it"))]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**7)]
# A null is more often a missing value in the caller than a wish for the wider scope.
_Narrowing = Annotated[Text | None, BeforeValidator(_not_null, json_schema_input_type=str)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Scope(_Body):
    tenant: Text
    owner: _Narrowing = None
    person: _Narrowing = Field(default=None, description="Finds the owner through `[people]`.")
    context: _Narrowing = None


class SubjectRequest(_Scope):
    """Whom a request is about: give `owner` or `person`, `context`, or both; or else `everything`."""

    everything: bool = Field(default=False, description="The whole tenant. It needs the role `admin`.")
    exact: bool = Field(default=False, description="Other spellings of the name are other people.")


class ErasureRequest(SubjectRequest):
    reason: Text | None = Field(default=None, description="For the audit, such as a ticket's number.")


class ExportRequest(SubjectRequest):
    readable: bool = Field(default=False, description="Conversations as text, and not rows as JSON Lines.")


class CancelRequest(_Body):
    """A request to cancel an erasure. It has no fields: send `{}`."""


class CloseRequest(_Body):
    reason: Text = Field(description="How the rest was dealt with, for the audit.")


class PauseRequest(_Body):
    """A request to pause one tenant, or all of them if `tenant` is left out."""

    tenant: _Narrowing = None
    reason: Text | None = None


class RestoreRequest(_Body):
    """What to restore: give `run`, or `tenant` with `context`, `owner` or `since`."""

    tenant: _Narrowing = None
    owner: _Narrowing = None
    context: _Narrowing = None
    run: _Narrowing = None
    since: _Narrowing = None
    dry_run: bool = False


class ApprovalRequest(_Body):
    digest: Text = Field(description="As `GET /v1/changes` gave it.")


class HoldRequest(_Scope):
    """A hold to place. With no `owner`, `person` or `context`, it covers the whole tenant."""

    reason: Text
    until: Text | None = Field(
        default=None, description="An ISO 8601 time. A date means that day's end, UTC."
    )


async def refuse_unknown_parameters(request: Request) -> None:
    """FastAPI would pass over an unknown parameter, such as `?dry_run=true`, and a repeated one."""
    given = [name for name, _ in request.query_params.multi_items()]
    for name in set(given) - set(_query_parameters(request.scope["route"].dependant)):
        raise InvalidInput(f"this route has no query parameter {name!r:.50}: leave it out")
    _refuse_repeats(given)


def _query_parameters(route: Dependant) -> Iterator[str]:
    yield from (parameter.name for parameter in route.query_params)
    for dependency in route.dependencies:
        yield from _query_parameters(dependency)


async def refuse_what_would_be_ignored(request: Request) -> None:
    """Refuses input that FastAPI would silently ignore, a body that is not JSON, and a field given twice."""
    await refuse_unknown_parameters(request)
    body = await request.body()
    if request.method != "POST":
        if body:
            raise InvalidInput(f"{request.method} takes no body: leave it out")
    elif request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send the body as JSON, with the header `Content-Type: application/json`")
    elif body:
        json.loads(body, object_pairs_hook=lambda pairs: _refuse_repeats(name for name, _ in pairs))


def _refuse_repeats(names: Iterable[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InvalidInput(f"{name!r:.50} is given twice: keep one")
        seen.add(name)


def problems(invalid: RequestValidationError) -> str:
    """FastAPI's findings in a line. Its own reply would send the whole request back."""
    return "; ".join(map(_problem, invalid.errors()[:_MOST_PROBLEMS_SHOWN]))


def _problem(error: dict[str, Any]) -> str:
    name = f"{error['loc'][-1]!r:.50}"
    if error["type"] == "json_invalid":
        return f"the body is not valid JSON, at character {name}"
    if len(error["loc"]) == 1:
        return "the body must be a JSON object"
    if error["type"] == "extra_forbidden":
        return f"there is no field {name}: /v1/openapi.json lists them"
    return f"{name}: {error['msg'].removeprefix('Value error, ')}"
