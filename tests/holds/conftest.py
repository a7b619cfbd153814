from tests.outbox.conftest import chats, receiver

__all__ = ["chats", "receiver"]
