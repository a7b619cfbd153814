"""Renders pages, and reads what their forms send."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qsl, urlencode

import jinja2
from fastapi import Depends, HTTPException, Query, Request
from markupsafe import Markup
from pydantic import AfterValidator
from starlette.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse

from ebbtide_store import InvalidInput
from ebbtide_worker import inputs
from ebbtide_worker.wording import counted, format_bytes, named_counts, printable

from . import sessions, wording
from .background import Background
from .sessions import Note

_T = TypeVar("_T")

PAGE_ROWS = 50
_MOST_FIELDS = 20

# A field of a filter, which a browser sends empty when it is not filled in.
Filter = Annotated[str | None, AfterValidator(lambda value: inputs.text(value, "it") if value else None)]
PageNumber = Annotated[int, Query(ge=1, le=100_000)]


def url(page: str, /, **parameters: Any) -> str:
    """A page's address. Ids go in the query, where a slash or a line break keeps its meaning."""
    given = {name: value for name, value in parameters.items() if value not in (None, "", False)}
    query = urlencode(
        {name: "true" if value is True else value for name, value in given.items()}, errors="replace"
    )
    return f"/console/{page}?{query}" if query else f"/console/{page}"


def _as_text(value: Any) -> Any:
    """Autoescaping keeps stored text from being markup. This keeps it from hiding or reordering the page."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ebbtide_worker.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"url": url, "ceil": math.ceil}
_TEMPLATES.filters |= {
    "number": "{:,}".format,
    "counted": counted,
    "bytes": format_bytes,
    "amounts": wording.amounts,
    "heading": wording.heading,
    "short": wording.short,
    "span": wording.span,
    "named": named_counts,
    "day": wording.day,
    "moment": wording.moment,
    "period": wording.period,
    "relative": wording.relative,
    "rough": wording.rough,
    "sentence": wording.sentence,
    "action": lambda key: wording.label(key, wording.ACTIONS),
    "kind": lambda key: wording.label(key, wording.KINDS),
    "reason": lambda key: wording.label(key, wording.REASONS),
    "window": lambda key: wording.label(key, wording.WINDOWS),
}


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
    html = _TEMPLATES.get_template(f"{template}.html").render(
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


def download(name: str, media_type: str, lines: Iterator[str]) -> Response:
    """The first lines are read at once, so that an early error still gets a page of its own."""
    pieces = iter(lambda: "".join(islice(lines, 200)), "")
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(chain([next(pieces, "")], pieces), media_type=media_type, headers=headers)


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
