"""What the name of a column, or of a key in metadata, suggests that it holds."""

import re
from collections.abc import Iterable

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
_WRITES = r"updat|modif|chang|edit|last|activ|creat|insert|sent|start|^(at|ts|time|timestamp|date)$"
# Times that are set ahead, or by something other than a write to the conversation.
_NOT_WRITES = r"expir|delet|due|until|schedul|remind|birth|next"
_TIME_WORDS = "at|on|ts|time|timestamp|date|created|updated|modified|edited|last_(seen|used|active|activity)"
_TIMES = rf"(^|_)({_TIME_WORDS})(_(s|ms|us|ns))?$"
_KEEP_FLAGS = r"(is_)?(pinned|starred|favou?rited?|bookmarked|saved|shared|public|keep|legal_hold)"


def tenant_among(names: Iterable[str]) -> str | None:
    return _id_among(names, _TENANTS)


def owner_among(names: Iterable[str]) -> str | None:
    return _id_among(names, _OWNERS)


def conversation_among(names: Iterable[str]) -> str | None:
    return _id_among(names, _CONVERSATIONS)


def refers_to(column: str, table: str) -> bool:
    """Such as `chat_id` for the table `chats`, or `session_id` for `chat_sessions`."""
    noun = _words(table).removesuffix("s")
    return _words(column) in (f"{noun}_id", f"{noun.rpartition('_')[2]}_id")


def holds_messages(table: str) -> bool:
    return bool(re.search("(message|msg|history|histories|(^|_)turn|event)s?(_store|_log)?$", _words(table)))


def holds_attachments(table: str) -> bool:
    return bool(
        re.search("(^|_)(attachment|part|file|feedback|vote|reaction|tool_call|citation)s?$", _words(table))
    )


def holds_conversations(table: str) -> bool:
    return _words(table).removesuffix("s").endswith(_CONVERSATIONS)


def is_time(column: str) -> bool:
    return bool(re.search(_TIMES, _words(column)))


def is_time_of_write(column: str) -> bool:
    return bool(re.search(_WRITES, _words(column))) and not is_set_ahead(column)


def is_set_ahead(column: str) -> bool:
    return bool(re.search(_NOT_WRITES, _words(column)))


def is_keep_flag(column: str) -> bool:
    return bool(re.fullmatch(_KEEP_FLAGS, _words(column)))


def is_share_link(column: str) -> bool:
    return bool(re.fullmatch("(pinned|starred|shared)_at|share_(id|token|path|url)", _words(column)))


def _id_among(names: Iterable[str], nouns: Iterable[str]) -> str | None:
    spelt = {_words(name): name for name in names}
    forms = (noun + ending for noun in nouns for ending in ("_id", "id", "_uuid", "", "_name", "name"))
    return next((spelt[form] for form in forms if form in spelt), None)


def _words(name: str) -> str:
    """`userId` and `user-id` both give `user_id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[- ]", "_", name).lower()
