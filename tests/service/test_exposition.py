"""A scrape keeps text from the one before, and must still say exactly what the library would."""

import gzip

import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, make_wsgi_app

from ebbtide_worker.service.exposition import Exposition

OPEN_METRICS = {"HTTP_ACCEPT": "application/openmetrics-text;version=1.0.0"}
REQUESTS = {
    "plain": {},
    "open-metrics": OPEN_METRICS,
    "compressed": {**OPEN_METRICS, "HTTP_ACCEPT_ENCODING": "gzip"},
    "one-name": {"QUERY_STRING": "name[]=swept_total"},
    "post": {"REQUEST_METHOD": "POST"},
}


def answer(app, request):
    head = []
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/metrics", **request}
    body = b"".join(app(environ, lambda *given: head.extend(given)))
    return head, gzip.decompress(body) if ("Content-Encoding", "gzip") in head[1] else body


@pytest.mark.parametrize("other", ["plain", "open-metrics"])
@pytest.mark.parametrize("asked", REQUESTS)
def test_every_change_shows_in_the_next_scrape_whoever_asked_last(asked, other):
    registry = CollectorRegistry()
    swept = Counter("swept", "Rows.", ["tenant"], registry=registry)
    overdue = Gauge("overdue", "Contexts.", ["tenant"], registry=registry)
    duration = Histogram("duration", "Seconds.", registry=registry)
    ours, library = Exposition(registry), make_wsgi_app(registry)
    changes = [
        lambda: None,
        lambda: swept.labels("acme").inc(),
        lambda: swept.labels("acme").inc(),
        lambda: overdue.labels('ø"\n# EOF\n').set(2),
        lambda: duration.observe(0.3),
        overdue.clear,
        lambda: registry.unregister(duration),
    ]
    for change in changes:
        change()
        for request in (REQUESTS[name] for name in (asked, asked, other)):
            assert answer(ours, request) == answer(library, request)
