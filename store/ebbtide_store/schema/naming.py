"""What the name of a table or a column suggests that it holds. Each answer is a guess."""

import re
from collections.abc import Iterable
from functools import lru_cache

# Each list has the likeliest first.
_TENANTS = (
    "tenant",
    "organization",
    "organisation",
    "org",
    "workspace",
    "account",
    "company",
    "customer",
    "team",
)
_OWNERS = ("user", "owner", "usr", "end_user", "created_by", "author", "creator", "langgraph_auth_user")
_CONVERSATIONS = ("conversation", "chat", "thread", "session")


@lru_cache(maxsize=65536)
def words(name: str) -> str:
    """`userId` and `user-id` both give `user_id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name).lower()


def tenant_among(names: Iterable[str]) -> str | None:
    return id_among(names, _TENANTS)


def owner_among(names: Iterable[str]) -> str | None:
    return id_among(names, _OWNERS)


def conversation_among(names: Iterable[str]) -> str | None:
    return id_among(names, _CONVERSATIONS)


def id_among(names: Iterable[str], nouns: Iterable[str]) -> str | None:
    """The column that names the first of these things that has one."""
    spelt = {words(name): name for name in names}
    forms = (each + ending for each in nouns for ending in ("_id", "id", "_uuid", "", "_name", "name"))
    return next((spelt[form] for form in forms if form in spelt), None)


def names_a_thread(column: str) -> bool:
    """Whether a column of a chat could hold the id that an agent's framework knows the chat by."""
    nouns = "thread|session|context|conversation|chat|checkpoint|graph|agent|external|public"
    return bool(re.search(rf"(^|_)({nouns})_?(id|uuid|key)$|^(thread|session|uuid|uid|slug)$", words(column)))


def holds_conversations(table: str) -> bool:
    return noun(table).endswith(_CONVERSATIONS)


def holds_messages(table: str) -> bool:
    return bool(re.search("(message|msg|history|(^|_)turn|event)(_store|_log)?$", noun(table)))


def is_creation_time(column: str) -> bool:
    """Whether a time is set once, when its row is made, so that later writes leave it as it is."""
    return bool(re.search("creat|insert|(^|_)(start|added|opened|began|begun|ctime|first)", words(column)))


def is_time_of_one_event(column: str) -> bool:
    """Whether a column dates a single event, as `archived_at` does. Writing a message does not move it."""
    events = "archiv|delet|remov|trash|pinn|starr|shar|publish|expir|read|view|seen|export|renam|rated|flagg"
    return bool(re.search(f"(^|_)({events})", words(column)))


def refers_to(column: str, table: str) -> bool:
    """Whether a column is named after a table, as `chat_id` is for `chats`, or `sessionId` for
    `chat_sessions`.
    """
    whole = noun(table)
    nouns = {whole, whole.rpartition("_")[2], words(table)}
    return any(
        words(column) == each + end for each in nouns for end in ("_id", "id", "_uuid", "_rowid", "_pk")
    )


@lru_cache(maxsize=65536)
def noun(table: str) -> str:
    """`ChatHistories` gives `chat_history`, and `Message_v2` gives `message`."""
    name = re.sub(r"_?v[0-9]+$", "", words(table))
    return re.sub("ies$", "y", name).removesuffix("s")
