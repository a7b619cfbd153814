"""The body of a scrape. Formatting is most of its cost, and between scrapes few families change."""

import gzip
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.registry import Collector

# OpenMetrics ends a whole body with this, so it must not follow each family.
_END = b"# EOF\n"


@dataclass(frozen=True)
class _Families(Collector):
    families: Iterable[Metric] = ()

    def collect(self) -> Iterable[Metric]:
        return self.families


class Exposition:
    """A WSGI application that answers as the library's does, and formats only what has changed."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry, self._library = registry, make_wsgi_app(registry)
        # By family: the content type and the samples that were last formatted, and the text that they gave.
        self._formatted: dict[str, tuple[tuple[str, Metric], bytes]] = {}

    def __call__(self, environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] != "GET" or environ.get("QUERY_STRING"):
            return list(self._library(environ, respond))
        encode, content_type = choose_encoder(environ.get("HTTP_ACCEPT", ""))
        texts = [self._text(family, encode, content_type) for family in self._registry.collect()]
        body, headers = b"".join([*texts, encode(_Families())]), [("Content-Type", content_type)]
        if gzip_accepted(environ.get("HTTP_ACCEPT_ENCODING", "")):
            body, headers = gzip.compress(body, compresslevel=1), [*headers, ("Content-Encoding", "gzip")]
        respond("200 OK", headers)
        return [body]

    def _text(self, family: Metric, encode: Callable[[Collector], bytes], content_type: str) -> bytes:
        source, text = self._formatted.get(family.name, (None, b""))
        if source != (content_type, family):
            text = encode(_Families([family])).removesuffix(_END)
            self._formatted[family.name] = (content_type, family), text
        return text
