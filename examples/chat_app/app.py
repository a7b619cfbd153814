"""A small chat application that leaves retention to ebbtide. README.md, beside this file, walks through it.

It has its own tables, and keeps attachments as files. It talks to ebbtide in three places:
`choose_window`, `delete_account` and `delete_files`. It has no login, so run it on localhost only.
"""

import argparse
import os
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import httpx
import uvicorn
from fastapi import Body, FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from standardwebhooks import Webhook, WebhookVerificationError

DATABASE, FILES = Path("chat.db"), Path("files")
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE organizations (id TEXT PRIMARY KEY, plan TEXT NOT NULL, retention_days INTEGER);
CREATE TABLE users (org_id TEXT NOT NULL REFERENCES organizations, id TEXT, PRIMARY KEY (org_id, id));
CREATE TABLE chats (
    id TEXT PRIMARY KEY, org_id TEXT NOT NULL, user_id TEXT NOT NULL, updated_at TEXT NOT NULL
);
CREATE TABLE messages (id INTEGER PRIMARY KEY, chat_id TEXT NOT NULL REFERENCES chats, body TEXT NOT NULL);
CREATE TABLE attachments (id INTEGER PRIMARY KEY, chat_id TEXT NOT NULL REFERENCES chats, file TEXT NOT NULL);
CREATE INDEX chats_by_age ON chats (org_id, updated_at);
CREATE INDEX chats_by_user ON chats (org_id, user_id);
CREATE INDEX messages_by_chat ON messages (chat_id);
CREATE INDEX attachments_by_chat ON attachments (chat_id);
CREATE INDEX attachments_by_file ON attachments (file);

-- What ebbtide reads. The free plan keeps chats for 30 days at most.
CREATE VIEW retention AS
SELECT id, CASE plan WHEN 'free' THEN min(coalesce(retention_days, 30), 30) ELSE retention_days END AS days
FROM organizations;
"""
# The sample chats: the id, the organization, the user, and the days since the last message.
SAMPLES = [
    ("budget", "acme", "ann", 60),
    ("holiday", "acme", "ann", 2),
    ("roadmap", "acme", "bob", 3),
    ("contract", "globex", "ann", 60),
]

app = FastAPI(title="A chat application")


@app.put("/orgs/{org}/retention")
def choose_window(org: str, days: Annotated[int, Body(embed=True, gt=0, le=730)]) -> dict[str, int]:
    """A customer chooses a window. There is nothing to call, since ebbtide reads the `retention` view."""
    with transaction() as db:
        if not db.execute("UPDATE organizations SET retention_days = ? WHERE id = ?", (days, org)).rowcount:
            raise HTTPException(404, "no such organization")
    return {"days": days}


@app.delete("/orgs/{org}/users/{user}", status_code=202)
def delete_account(org: str, user: str) -> Any:
    """One call erases the user's chats. It comes first, so that after a failure the user can try again."""
    erasure = ask_ebbtide(
        "POST", "/erasures", json={"tenant": org, "owner": user, "reason": "account deleted"}
    )
    with transaction() as db:
        db.execute("DELETE FROM users WHERE org_id = ? AND id = ?", (org, user))
    return erasure


@app.post("/ebbtide", status_code=204)
async def receive_event(request: Request) -> None:
    """The webhook. Any answer but a 2xx, or none, makes ebbtide send the event again."""
    try:
        event = Webhook(os.environ["EBBTIDE_WEBHOOK_SECRET"]).verify(
            await request.body(), dict(request.headers)
        )
    except WebhookVerificationError:
        raise HTTPException(401, "the signature is wrong") from None
    if event["type"] == "context.deleted":
        await run_in_threadpool(delete_files, event["data"])


def delete_files(deleted: dict[str, Any]) -> None:
    """It is safe to do twice, as it must be: an event can arrive more than once."""
    # Each upload has a name of its own. Files named after their chat must stay if `deleted["in_use"]`.
    for attachment in deleted["announced"]["attachments"]:
        (FILES / Path(attachment["file"]).name).unlink(missing_ok=True)


def ask_ebbtide(method: str, path: str, **request: Any) -> Any:
    url = os.environ.get("RETENTION_URL", "http://127.0.0.1:9712") + "/v1" + path
    token = {"Authorization": f"Bearer {os.environ['EBBTIDE_API_TOKEN']}"}
    try:
        return httpx.request(method, url, headers=token, trust_env=False, **request).raise_for_status().json()
    except httpx.HTTPError:
        raise HTTPException(503, "that cannot be done now: try again") from None


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(DATABASE, timeout=10)) as db, db:
        yield db


def create_samples() -> None:
    FILES.mkdir(exist_ok=True)
    with transaction() as db:
        db.executescript(SCHEMA)
        db.execute("INSERT INTO organizations VALUES ('acme', 'business', 365), ('globex', 'business', NULL)")
        for chat, org, user, days in SAMPLES:
            written, file = datetime.now(UTC) - timedelta(days), f"{chat}-{uuid.uuid4().hex[:8]}.txt"
            (FILES / file).write_text(f"Attached to {chat}.\n")
            db.execute("INSERT OR IGNORE INTO users VALUES (?, ?)", (org, user))
            db.execute("INSERT INTO chats VALUES (?, ?, ?, ?)", (chat, org, user, written.isoformat()))
            db.execute("INSERT INTO messages (chat_id, body) VALUES (?, 'See the file.')", (chat,))
            db.execute("INSERT INTO attachments (chat_id, file) VALUES (?, ?)", (chat, file))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Keeps chat.db and files/ in the current folder.")
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    for name in {"EBBTIDE_API_TOKEN", "EBBTIDE_WEBHOOK_SECRET"} - os.environ.keys():
        parser.error(f"set {name}, to the value that ebbtide has")
    if not DATABASE.exists():
        create_samples()
    uvicorn.run(app, host="127.0.0.1", port=port)
