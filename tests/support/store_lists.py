"""The one list of stores. `python -m tests.support.store_lists` writes it into the manual."""

import re
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"(?<=<!-- stores -->\n).*?(?=<!-- /stores -->)", re.DOTALL)


class Store(NamedTuple):
    group: str
    kind: str
    name: str
    tenant: str = ""
    owner: str = ""
    tested: str = ""
    # Relative to docs/stores, unless it is named after the kind.
    other_page: str = ""

    def link(self, text, folder=""):
        page = self.other_page or f"{self.kind}.md"
        return f"[{text}]({(folder + page).replace('stores/../', '')})"


_FRAMEWORKS, _APPLICATIONS = "agent frameworks", "applications"
_HISTORIES, _A2A, _OTHER = "chat histories", "A2A servers", "anything else"
_HISTORY_PAGE = "chat-histories.md"
STORES = [
    Store(_FRAMEWORKS, "langgraph", "LangGraph", "from metadata", "from metadata", "program"),
    Store(_FRAMEWORKS, "adk", "Google ADK", "the app", "the user", "program"),
    Store(_FRAMEWORKS, "openai-agents", "OpenAI Agents SDK", "", "", "program"),
    Store(_FRAMEWORKS, "agno", "Agno", "", "`user_id`", "program"),
    Store(_FRAMEWORKS, "mastra", "Mastra", "", "`resourceId`", "program"),
    Store(_APPLICATIONS, "open-webui", "Open WebUI", "", "the user's id", "program"),
    Store(_APPLICATIONS, "dify", "Dify", "the workspace", "the end user", "schema"),
    Store(_APPLICATIONS, "litellm", "LiteLLM", "the team", "the end user", "migrations"),
    Store(_APPLICATIONS, "chainlit", "Chainlit", "", "the login", "program"),
    Store(_HISTORIES, "langchain", "LangChain and n8n", "", "", "program (n8n: schema)", _HISTORY_PAGE),
    Store(_HISTORIES, "llama-index", "LlamaIndex", "", "", "program", _HISTORY_PAGE),
    Store(_HISTORIES, "spring-ai", "Spring AI", "", "", "schema", _HISTORY_PAGE),
    Store(_A2A, "a2a-sdk", "A2A Python SDK", "", "`owner`", "program"),
    Store(_A2A, "a2a-rs", "a2a-rs", "", "`owner`", "schema"),
    Store(_A2A, "milo", "Milo", "the project", "", "schema"),
    Store(_A2A, "native", "ebbtide's task store", "yes", "yes", "", "../task-store.md"),
    Store(_OTHER, "custom", "your own tables", "a column", "a column"),
]


def _table(*rows):
    heading, *body = (f"| {' | '.join(row)} |\n".replace("|  ", "| ") for row in rows)
    return heading + "|---" * len(rows[0]) + "|\n" + "".join(body)


def _by_group():
    groups = groupby(STORES, lambda store: store.group)
    links = ((group, ", ".join(s.link(s.name, "docs/stores/") for s in stores)) for group, stores in groups)
    return _table(("kind", "it sweeps"), *links)


def _in_full():
    rows = ((s.link(f"`{s.kind}`"), s.name, s.tenant, s.owner, s.tested) for s in STORES)
    return _table(("`kind`", "store", "tenant", "owner", "tested on"), *rows)


def _kinds():
    return ", ".join(f"`{store.kind}`" for store in STORES) + "\n"


def pages():
    """Each page that lists the stores, with its text as it should be."""
    for name, block in {
        "README.md": _by_group,
        "docs/stores/README.md": _in_full,
        "docs/policy.md": _kinds,
    }.items():
        before, after = _BLOCK.split((ROOT / name).read_text())
        yield ROOT / name, before + block() + after


if __name__ == "__main__":
    for path, text in pages():
        path.write_text(text)
