"""An application's chat tables, and a receiver that checks signatures with the Standard Webhooks library."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

from ebbtide_worker.outbox import queue, webhook
from ebbtide_worker.settings import Settings
from tests.support.data import sql
from tests.support.operator import Operator, ago

SECRET = "whsec_" + base64.b64encode(b"a key of thirty-two bytes, whole").decode()
TABLES = (
    "CREATE TABLE chats (id text PRIMARY KEY, org text, usr text, at text)",
    "CREATE TABLE attachments (chat_id text, s3_key text, bytes integer)",
    "CREATE INDEX attachments_chat ON attachments (chat_id)",
)
LAYOUT = """
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "at"
tenant = "org"
owner = "usr"

[[layouts.chats.children]]
table = "attachments"
key = "chat_id"
announce = ["s3_key"]
shared_by = "s3_key"
"""


class Receiver(ThreadingHTTPServer):
    """`answer` is given each event's data, and returns the status to reply with."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/ebbtide"
        self.answer = lambda _: 204
        self.headers = {"Location": "/elsewhere"}
        # Each request's path, id and event.
        self.requests = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """The sender hangs up on a reply that is too slow."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        event = Webhook(SECRET).verify(self.rfile.read(int(self.headers["content-length"])), self.headers)
        self.server.requests.append((self.path, self.headers["webhook-id"], event))
        self.send_response(self.server.answer(event["data"]))
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Chats(Operator):
    """A deployment that sweeps the tables above, and tells the receiver."""

    def __init__(self, deployment, receiver):
        self.deployment, self.url, self.receiver, self.tenant = deployment, deployment.url, receiver, "acme"
        for statement in TABLES:
            sql(self.url, statement)
        self.policy()

    def policy(self, more="", *, top="", layout=LAYOUT, announces=True):
        hook = f'[webhook]\nurl = "{self.receiver.url}"' if announces else ""
        self.deployment.policy(f'{top}\n[defaults]\nkeep_contexts = "30d"\n{more}\n{hook}\n{layout}')

    def chat(self, id, *files, days=40, org="acme", owner="u1"):
        sql(self.url, "INSERT INTO chats VALUES (:id, :org, :usr, :at)", {
            "id": id, "org": org, "usr": owner, "at": ago(days).isoformat()
        })  # fmt: skip
        if files:
            rows = [{"id": id, "key": key} for key in files]
            sql(self.url, "INSERT INTO attachments VALUES (:id, :key, 5)", rows)

    def left(self):
        return {id for (id,) in sql(self.url, "SELECT id FROM chats")}

    def deliver(self, **options):
        """Does what the service does each second. Gives the data of each event that it sent."""
        before = len(self.receiver.requests)
        with self.runner(**options) as (runner, policy):
            queue.GateWatcher(runner.database).unpark_outbox()
            webhook.deliver_events(runner, policy, Settings(webhook_secret=SECRET))
        return [event["data"] for _, _, event in self.receiver.requests[before:]]

    def announced(self):
        """Delivers, and gives the files that were announced, by chat."""
        sent = self.deliver()
        assert len(sent) == len({data["context"] for data in sent})
        return {
            data["context"]: sorted(row["s3_key"] for row in data["announced"]["attachments"])
            for data in sent
        }

    def outbox(self):
        """How many events, and how many announced rows, are stored."""
        tables = ("ebbtide_events", "ebbtide_event_values")
        return tuple(sql(self.url, f"SELECT count(*) FROM {table}")[0][0] for table in tables)

    def end_the_wait(self):
        end_the_wait(self.url)


def end_the_wait(url):
    """Brings the end of each event's backoff, or lease, forward to now."""
    sql(url, "UPDATE ebbtide_events SET due_at = final_at")
    sql(url, "DELETE FROM ebbtide_shared WHERE name = 'webhook_resting_until'")
