"""An application whose worker serves the console, and a client that needs no browser."""

import contextlib
import html
import re

import httpx

from ebbtide_worker.tokens import ROLES
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.operator import ago
from tests.support.servers import wait_until

SECRETS = {role: f"the-secret-of-the-{role}-token" for role in ROLES}
TOKENS = ",".join(f"{role}-1:{role}:{secret}" for role, secret in SECRETS.items())
# Every message has this in it, and no page may.
CONTENT = "the parcel is under the mat"

_TABLES = (
    "users (id TEXT PRIMARY KEY, org TEXT, email TEXT)",
    "invoices (user_id TEXT REFERENCES users (id), cents INTEGER)",
    "chats (id TEXT PRIMARY KEY, org TEXT, user_id TEXT, title TEXT, updated_at TIMESTAMPTZ)",
    "messages (chat_id TEXT REFERENCES chats (id), role TEXT, body TEXT)",
)
POLICY = """
[defaults]
keep_contexts = "30d"
keep_deleted = "7d"
sweep_schedule = "0 0 29 2 *"

[people]
table = "users"
key = "id"
tenant = "org"
find_by = ["email"]

[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "updated_at"
tenant = "org"
owner = "user_id"
leave = ["invoices"]

[[layouts.chats.children]]
table = "messages"
key = "chat_id"
"""


class Shop:
    """An application with accounts and chats, and a worker beside it that serves the console."""

    def __init__(self, deployment):
        self.deployment, self.url = deployment, deployment.url
        for table in _TABLES:
            sql(self.url, f"CREATE TABLE {table}")
        deployment.policy(POLICY)

    def add(self, tenant, owner, ages, email=None):
        """An account with an invoice, and its chats by id, each idle for that many days."""
        names = {"tenant": tenant, "owner": owner, "email": email or f"{owner}@example.test"}
        sql(self.url, "INSERT INTO users VALUES (:owner, :tenant, :email) ON CONFLICT DO NOTHING", names)
        sql(self.url, "INSERT INTO invoices VALUES (:owner, 900)", names)
        for id, days in ages.items():
            row = names | {"id": id, "at": ago(days).isoformat(), "text": CONTENT}
            sql(self.url, "INSERT INTO chats VALUES (:id, :tenant, :owner, :text, :at)", row)
            sql(self.url, "INSERT INTO messages VALUES (:id, 'user', :text)", row)

    def chats(self, tenant):
        return {id for (id,) in sql(self.url, "SELECT id FROM chats WHERE org = :org", {"org": tenant})}

    def json(self, *arguments, status=0):
        done = self.deployment.command(*arguments, "--json")
        assert done.status == status, done
        return done.json

    def serve(self):
        self.worker = self.deployment.start(EBBTIDE_API_TOKENS=TOKENS).ready()
        return self

    def attempted(self, id):
        """The erasure, once the worker has made an attempt at it."""
        return wait_until(
            lambda: (e := self.json("erasures", "show", id)).get("receipt") and e, "the erasure"
        )


@contextlib.contextmanager
def shop_in(folder):
    with Deployment(folder, f"sqlite:///{folder}/shop.db") as deployment:
        yield Shop(deployment)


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
