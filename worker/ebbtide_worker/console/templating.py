"""The Jinja2 environment: how stored text is escaped, and what a template may call."""

import math
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from ebbtide_worker.erasure.reports import ADVICE
from ebbtide_worker.wording import counted, format_bytes, named_counts, printable

from . import erasure_wording, wording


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


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ebbtide_worker.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.globals |= {"url": url, "ceil": math.ceil, "advice": ADVICE}
TEMPLATES.filters |= {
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
    "percent": lambda share: f"{share * 100:.3g}%",
    "period": wording.period,
    "relative": wording.relative,
    "rough": wording.rough,
    "sentence": wording.sentence,
    "action": lambda key: wording.label(key, wording.ACTIONS),
    "kind": wording.kind,
    "reason": lambda key: wording.label(key, wording.REASONS),
    "window": lambda key: wording.label(key, wording.WINDOWS),
    "all_stored": erasure_wording.all_stored,
    "erased": erasure_wording.erased,
    "erasure_outcome": erasure_wording.outcome,
    "erasure_state": erasure_wording.state,
    "left_by_policy": erasure_wording.left_by_policy,
    "loose_ends": erasure_wording.loose_ends,
    "still_there": erasure_wording.still_there,
    "why_left": erasure_wording.WHY_LEFT.__getitem__,
}
