"""Offers the keys of LangGraph's metadata as a thread's tenant and owner."""

from collections.abc import Sequence

from ebbtide_worker.wording import counted

from . import draft_facts, names
from .starter import Section, comment, setting

# The keys that LangGraph writes by itself, which say nothing about whose a thread is.
_ITS_OWN = (
    "source",
    "step",
    "run_id",
    "thread_id",
    "thread_ts",
    "checkpoint_id",
    "checkpoint_ns",
    "run_attempt",
)
_MOST_OFFERED = 8


def with_guesses(section: Section, keys: Sequence[draft_facts.MetadataKey]) -> Section:
    """Sets `tenant_from` and `owner_from` where a key's name suggests it, and lists the other keys."""
    offered = {key.name: key for key in keys if key.name not in _ITS_OWN}
    guesses = {"tenant_from": names.tenant_among(offered), "owner_from": names.owner_among(offered)}
    chosen = {option: offered.pop(name) for option, name in guesses.items() if name}
    lines = list(section.lines)
    for option, key in chosen.items():
        lines += setting(option, f"metadata:{key.name}", f"guess: {_spread(key)}")
    if "tenant_from" not in chosen:
        lines += comment('Without tenant_from = "metadata:KEY", every thread is in the tenant default.')
    if "owner_from" not in chosen:
        lines += comment('Without owner_from = "metadata:KEY", no thread can be erased by its owner.')
    if offered:
        lines += comment(f"Other keys in the metadata: {describe(list(offered.values()))}.")
    updates = {option: f"metadata:{key.name}" for option, key in chosen.items()}
    return Section(section.options.model_copy(update=updates), lines)


def describe(keys: Sequence[draft_facts.MetadataKey]) -> str:
    offered = [key for key in keys if key.name not in _ITS_OWN][:_MOST_OFFERED]
    return ", ".join(f"{key.name} ({_spread(key)})" for key in offered)


def _spread(key: draft_facts.MetadataKey) -> str:
    # Rounded down, so that 100% means every thread in the sample.
    return f"in {int(key.share * 100)}% of threads, {counted(key.distinct_values, 'value')}"
