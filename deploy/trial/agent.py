"""The trial's stand-in for an agent: each minute, it writes conversations dated over the last 60 days."""

import os
import time
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from ebbtide_store import Store

TENANTS = ("acme", "globex", "archive")
AGES = (timedelta(days=0), timedelta(days=10), timedelta(days=60))


def write_conversations(url: str, age: timedelta) -> None:
    with Store.open(url, clock=lambda: datetime.now(UTC) - age) as store:
        for name in TENANTS:
            tenant, context = store.tenant(name), str(uuid4())
            tenant.conversations.append(context, {"role": "user", "text": "Where is my order?"}, owner="u1")
            tenant.tasks.create(str(uuid4()), context_id=context, owner="u1", state="completed")


if __name__ == "__main__":
    while True:
        for age in AGES:
            write_conversations(os.environ["EBBTIDE_DATABASE_URL"], age)
        print(f"wrote {len(AGES) * len(TENANTS)} conversations", flush=True)
        time.sleep(60)
