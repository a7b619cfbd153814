"""Tells when the name of a tenant's section is probably a mistyped name of another tenant."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ebbtide_store.names import fold

_SEPARATORS = re.compile(r"[\W_]+")
# In a shorter word, as in `team-a` or `shop-de`, one letter is the whole difference between two tenants.
_SHORTEST_WORD = 4
# Ids with this many different digits are random, and two real ones are never a single character apart.
_RANDOM_ID, _DIGITS_IF_RANDOM = re.compile("[0-9a-f-]{24,37}"), 10


class NearNames:
    """Finds the names that are one slip of the hand away from a given one, without trying each in turn."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_remainder = defaultdict[str, set[str]](set)
        for name in names:
            for remainder in _remainders(name):
                self._by_remainder[remainder].add(name)

    def typos_of(self, name: str) -> list[str]:
        near = {other for each in _remainders(name) for other in self._by_remainder.get(each, ())}
        return sorted(other for other in near if is_likely_typo(other, name))


def is_likely_typo(typed: str, meant: str) -> bool:
    """Whether the names differ by one slip, and are not two of a series, like `team-12` and `team-13`.

    A slip is one character added, dropped or changed, two neighbours swapped, or other separators.
    """
    shorter, longer = sorted((fold(typed), fold(meant)), key=len)
    if shorter == longer:
        return False
    is_random = _RANDOM_ID.fullmatch(longer) and len(set(longer)) >= _DIGITS_IF_RANDOM
    if not is_random and re.findall(r"\d+", shorter) != re.findall(r"\d+", longer):
        return False
    if _SEPARATORS.sub("", shorter) == _SEPARATORS.sub("", longer):
        return len(shorter) >= _SHORTEST_WORD
    at = next((n for n, letter in enumerate(shorter) if letter != longer[n]), len(shorter))
    word = len(_SEPARATORS.split(longer[:at])[-1] + _SEPARATORS.split(longer[at:])[0])
    if shorter == longer[:at] + longer[at : at + 2][::-1] + longer[at + 2 :]:
        return word >= _SHORTEST_WORD - 1
    one_character = longer[at + 1 :] in (shorter[at:], shorter[at + 1 :])
    return one_character and (word >= _SHORTEST_WORD or bool(is_random))


def _remainders(name: str) -> Iterator[str]:
    """The name's letters and digits, whole and with each left out. Names a slip apart share one of these."""
    letters = _SEPARATORS.sub("", fold(name))
    yield letters
    yield from (letters[:at] + letters[at + 1 :] for at in range(len(letters)))
