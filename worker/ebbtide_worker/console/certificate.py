"""An erasure's certificate as one file of HTML, which needs nothing else to be read or printed."""

from importlib.resources import files

from markupsafe import Markup

from ebbtide_store.times import system_clock
from ebbtide_worker.erasure.reports import Erasure

from .templating import TEMPLATES


def html(erasure: Erasure, *, standalone: bool = True) -> str:
    """The console's content policy allows no style inside a page, so its own copy links to the styles."""
    styles = files(__package__).joinpath("static", "certificate.css").read_text() if standalone else ""
    template = TEMPLATES.get_template("certificate.html")
    return template.render(erasure=erasure, issued=system_clock(), styles=Markup(styles))
