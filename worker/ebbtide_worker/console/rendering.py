"""Renders pages, and reads what their forms send."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Query, Request
from pydantic import AfterValidator
from starlette.responses import HTMLResponse, RedirectResponse, Response

from ebbtide_store import InvalidInput
from ebbtide_worker import inputs

from . import sessions
from .background import Background
from .sessions import Note
from .templating import TEMPLATES

_T = TypeVar("_T")

PAGE_ROWS = 50
_MOST_FIELDS = 20

# A field of a filter, which a browser sends empty when it is not filled in.
Filter = Annotated[str | None, AfterValidator(lambda value: inputs.text(value, "it") if value else None)]
PageNumber = Annotated[int, Query(ge=1, le=100_000)]


@dataclass(frozen=True)
class Page(Generic[_T]):
    """Some rows of a long list."""

    rows: list[_T]
    number: int
    has_next: bool

    @classmethod
    def of(cls, rows: Iterable[_T], number: int) -> "Page[_T]":
        some = list(islice(rows, (number - 1) * PAGE_ROWS, number * PAGE_ROWS + 1))
        return cls(some[:PAGE_ROWS], number, len(some) > PAGE_ROWS)


@dataclass(frozen=True)
class Reports:
    """Two queues, so that looking someone up never waits for a survey of every tenant."""

    surveys: Background
    lookups: Background


def reports(request: Request) -> Reports:
    queues: Reports = request.app.state.reports
    return queues


def render(request: Request, template: str, *, status_code: int = 200, **values: Any) -> Response:
    token, session = (getattr(request.state, name, None) for name in ("token", "session"))
    # A page that loads itself again leaves the notes for the page that takes its place.
    notes = sessions.notes_of(request, token) if token else []
    html = TEMPLATES.get_template(f"{template}.html").render(
        token=token,
        form_key=session.form_key if session else "",
        here=f"{request.url.path}?{request.url.query}".removesuffix("?"),
        notes=notes,
        **values,
    )
    response = HTMLResponse(html, status_code)
    if notes and template != "working":
        sessions.clear_notes(response)
    return response


def done(request: Request, address: str, message: str | None, warnings: Iterable[str] = ()) -> Response:
    """Ends an action: the reports are out of date, and the browser goes to a page that says what was done."""
    reports(request).surveys.expire()
    reports(request).lookups.expire()
    response = RedirectResponse(address, 303)
    notes = [Note("ok", message)] if message else []
    if notes := notes + [Note("warning", warning) for warning in warnings]:
        sessions.leave_notes(request, response, notes)
    return response


class Fields:
    """What a form sent."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def optional(self, name: str) -> str | None:
        value = self._values.get(name, "").strip()
        return inputs.text(value, f"the {name}") if value else None

    def required(self, name: str) -> str:
        if (value := self.optional(name)) is None:
            raise InvalidInput(f"the {name} is missing: fill it in")
        return value


async def read_form(request: Request) -> Fields:
    try:
        pairs = parse_qsl((await request.body()).decode(), errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise HTTPException(400, "the form could not be read: load its page again") from None
    if len(values := dict(pairs)) < len(pairs):
        raise HTTPException(400, "the form has a field twice: load its page again")
    return Fields(values)


Form = Annotated[Fields, Depends(read_form)]
