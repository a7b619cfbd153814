"""What names suggest about the parts of a conversation. `schema.naming` has those that binding needs too."""

import re
from collections.abc import Collection

from ebbtide_store.schema import naming

_PARTS = (
    "attachment|part|file|upload|image|feedback|vote|rating|reaction|citation|source|reference|tool_call|call|"
    "invocation|step|span|stream|summary|embedding|chunk|annotation|participant|member|share|tag|label|setting|"
    "state|variable|draft|reply|response|answer|prompt|completion|entry|transcript|utterance"
)
_RECORDS = (
    "invoice|bill|billing|payment|charge|ledger|transaction|credit|refund|receipt|order|purchase|subscription|"
    "usage|ticket|issue|case|incident|escalation|complaint|audit|compliance|consent|lead|booking|contract"
)
_MONEY = r"(^|_)(amount|price|currency|cents|balance)(_|$)"
_CONTENT = (
    "content|body|text|message|messages|prompt|response|answer|query|question|completion|parts|input|inputs|"
    "output|outputs|transcript|history"
)
_OTHER_TEXT = "title|name|subject|summary|comment|description|reasoning|attachments|payload|data|excerpt"
_POINTERS = (
    "last|latest|first|current|active|default|source|origin|original|parent|previous|next|fork|from|to|"
    "forked|copied|related|linked|pinned"
)
_FILE_WORDS = "file|storage|object|blob|s3|gcs|bucket|upload|attachment|media|image|audio|video|document"
_PLACE_WORDS = "key|path|url|uri|location"


def _has_word(choices: str, name: str) -> bool:
    singular = re.sub("ies(?=_|$)", "y", naming.words(name))
    return bool(re.search(rf"(^|_)({choices})(s|es)?(_|$)", singular))


def outlives_conversations(table: str) -> bool:
    """Whether the table's name suggests business records, which must not go when a chat does."""
    return _has_word(_RECORDS, table) or bool(re.search("(^|_)logs?$", naming.words(table)))


def holds_money(columns: Collection[str]) -> bool:
    return any(re.search(_MONEY, naming.words(column)) for column in columns)


def holds_messages(table: str, columns: Collection[str]) -> bool:
    """By its name, or by having both a speaker and words, or both a question and an answer."""
    found = {naming.words(column) for column in columns}
    spoken = found & {"role", "sender", "speaker"} and any(re.fullmatch(_CONTENT, each) for each in found)
    answered = found & {"prompt", "query", "question"} and found & {"response", "answer", "completion"}
    return naming.holds_messages(table) or bool(spoken or answered)


def plainly_holds_conversations(table: str) -> bool:
    """By its name alone. A table called `sessions` or `auth_sessions` is as likely to hold logins."""
    return naming.holds_conversations(table) and _has_word("chat|conversation|thread", table)


def is_part_of(table: str, parent: str) -> bool:
    """Whether a table is named as part of a conversation, as `attachments` and `chat_tags` are."""
    return _has_word(_PARTS, table) or naming.words(table).startswith(f"{naming.noun(parent)}_")


def is_a_pointer(column: str) -> bool:
    """Whether a column only mentions a conversation, as `last_chat_id` and `forked_from` do."""
    return _has_word(_POINTERS, column)


def holds_uploads_or_runs(table: str) -> bool:
    return bool(re.search("(upload|file|attachment|blob|image|media|execution|run)$", naming.noun(table)))


def holds_accounts(table: str) -> bool:
    return bool(
        re.fullmatch("((auth|app|end)_)?(user|account|person|people|member|profile)", naming.noun(table))
    )


def finds_a_person(column: str) -> bool:
    return bool(re.fullmatch("e_?mail(_address)?|user_?name|login|phone(_number)?", naming.words(column)))


def is_a_program(author: str) -> bool:
    return _has_word("assistant|system|bot|chatbot|ai|agent|tool|model|llm|gpt", author)


def holds_words(column: str) -> bool:
    return bool(re.search(rf"(^|_)({_CONTENT}|{_OTHER_TEXT})$", naming.words(column)))


def file_columns(table: str, columns: Collection[str]) -> list[str]:
    """The columns that seem to say where a file is stored, the likeliest first."""
    patterns = [rf"(^|_)({_FILE_WORDS})_?({_PLACE_WORDS})$"]
    if _has_word(_FILE_WORDS, table):
        patterns += [rf"(^|_)({_PLACE_WORDS})$", "^(file_?name|stored_as)$"]
    found = (column for pattern in patterns for column in columns if re.search(pattern, naming.words(column)))
    return list(dict.fromkeys(found))


def is_keep_flag(column: str) -> bool:
    flags = "pinned|starred|favou?rited?|bookmarked|saved|shared|public|keep|legal_hold"
    return bool(re.fullmatch(f"(is_)?({flags})", naming.words(column)))


def is_set_when_kept(column: str) -> bool:
    return bool(re.fullmatch("(pinned|starred|shared)_at|share_(id|token|path|url)", naming.words(column)))
