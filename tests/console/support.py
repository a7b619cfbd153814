"""A worker that serves the console, and a client for it that needs no browser."""

import contextlib
import html
import re

import httpx

from ebbtide_worker.tokens import ROLES
from tests.support.servers import wait_until

SECRETS = {role: f"the-secret-of-the-{role}-token" for role in ROLES}
TOKENS = ",".join(f"{role}-1:{role}:{secret}" for role, secret in SECRETS.items())
NOT_TONIGHT = 'sweep_schedule = "0 0 29 2 *"'


def serve(site):
    return site.deployment.start(EBBTIDE_API_TOKENS=TOKENS).ready()


def text_of(reply):
    """What a person would read on the page."""
    page = re.sub(r"<(style|title)>.*?</\1>", "", reply.text, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


class Client(httpx.Client):
    """With a role, it sends that token in a header. Without one, it has only its cookies."""

    def __init__(self, worker, role=None, **options):
        headers = {"Authorization": f"Bearer {SECRETS[role]}"} if role else {}
        address = f"http://127.0.0.1:{worker.port}"
        super().__init__(base_url=address, headers=headers, trust_env=False, timeout=60, **options)

    def page(self, path, status=200, **parameters):
        """Loads a page again while its report is being made."""

        def finished():
            reply = self.get(f"/console/{path}", params=parameters or None, follow_redirects=True)
            return reply.status_code != 202 and reply

        reply = wait_until(finished, f"the page {path}")
        assert reply.status_code == status, text_of(reply)
        return reply

    def read(self, path, status=200, **parameters):
        return text_of(self.page(path, status, **parameters))

    def submit(self, page, action, **fields):
        """Sends the page's form whose address starts so, with its hidden fields."""
        form = f'<form method="post" action="(/console/{action}[^"]*)"(.*?)</form>'
        address, inside = re.search(form, page.text, re.DOTALL).groups()
        hidden = dict(re.findall('type="hidden" name="([^"]*)" value="([^"]*)"', inside))
        return self.post(html.unescape(address), data=hidden | fields)


@contextlib.contextmanager
def signed_in(worker, role):
    with Client(worker) as client:
        assert client.post("/console/sign-in", data={"token": SECRETS[role]}).status_code == 303
        yield client
