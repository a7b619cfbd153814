"""Chainlit's two data layers. It runs in Chainlit's own environment, and speaks as serve.mjs does."""

import asyncio
import json
import sys
from datetime import UTC, datetime
from uuid import uuid4

from chainlit.context import init_http_context
from chainlit.data.chainlit_data_layer import ChainlitDataLayer
from chainlit.data.sql_alchemy import SQLAlchemyDataLayer
from chainlit.data.storage_clients.base import BaseStorageClient
from chainlit.element import Text
from chainlit.types import Feedback
from chainlit.user import User


class NoStorage(BaseStorageClient):
    async def upload_file(self, object_key, data, **_):
        return {"object_key": object_key, "url": object_key}

    async def get_read_url(self, object_key):
        return object_key

    async def delete_file(self, object_key):
        return True

    async def close(self):
        pass


class Chainlit:
    def __init__(self, url):
        self.threads = []
        is_own_layer = url.startswith("postgresql://")
        self.layer = (
            ChainlitDataLayer(url, NoStorage())
            if is_own_layer
            else SQLAlchemyDataLayer(url, storage_provider=NoStorage())
        )

    async def converse(self, _name, owner, words):
        thread, step, now = str(uuid4()), str(uuid4()), f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        init_http_context(thread_id=thread)
        user = await self.layer.create_user(User(identifier=owner))
        await self.layer.update_thread(thread, name=words, user_id=user.id, metadata={})
        message = {"id": step, "threadId": thread, "name": "user", "type": "user_message", "output": words}
        await self.layer.create_step(message | {"createdAt": now, "streaming": False, "metadata": {}})
        await self.layer.create_element(Text(thread_id=thread, for_id=step, name=words, content=words))
        await self.layer.upsert_feedback(Feedback(forId=step, threadId=thread, value=1, comment=words))
        self.threads.append(thread)
        return thread

    async def read(self):
        return [await self.layer.get_thread(thread) for thread in self.threads]


async def main():
    program = Chainlit(sys.argv[1])
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print("answer", json.dumps(await getattr(program, name)(*arguments), default=str), flush=True)


asyncio.run(main())
