"""The one definition of "spellings of a name", for tenants, owners and context ids.

One name gets typed, pasted and stored in several ways. Whatever protects data (a hold, a longer window)
covers every spelling, and an erasure is partial while another spelling remains. Two names are spellings of
each other when they differ only in:

- letter case, accents, or Unicode form (composed or not, full-width, ligatures);
- invisible characters, spaces around the name, or the kind and number of spaces within it;
- the kind of dash or quotation mark, or quotes and brackets around the whole name;
- the form of a uuid (hyphens, braces, `urn:uuid:`) or of a whole number (`007`, `+7`, `7.0`).

Visible punctuation counts: `p_` is no spelling of `p`, nor `a_b` of `a-b`.

PostgreSQL has the same rule as a function, built from the constants here. Holds store its results, so a
change to the rule needs a migration that makes the function again and recomputes them.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

# These patterns are read by Python and by PostgreSQL, so they keep to the syntax that both share.
WRAPPED = "^[\"'`<{].*[\"'`>}]$"
WRAPPERS = "\"'`<>{} "
UUID = "^(?:urn:uuid:)?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})$"
UUID_FOLDED = r"\1-\2-\3-\4-\5"
WHOLE_NUMBER = "^[+]?0*([1-9][0-9]*|0)(?:[.]0+)?$"
# A longer result is replaced by its digest, so that three of them fit in an index entry.
LONGEST = 200

_WRAPPED, _UUID, _WHOLE_NUMBER = map(re.compile, (WRAPPED, UUID, WHOLE_NUMBER))
_ACCENTS = range(0x0300, 0x0370)
# What prints as nothing, though Unicode does not class it as a control or format character: variation
# selectors, Hangul fillers, Khmer's inherent vowels and the blank Braille cell.
_SELECTORS = {*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0), *range(0x180B, 0x1810)}
_BLANKS = {*_SELECTORS, 0x115F, 0x1160, 0x17B4, 0x17B5, 0x2800}
_LOOK_ALIKES = {
    **dict.fromkeys("\u2010\u2012\u2013\u2014\u2015\u2212", "-"),
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"'),
    # Turkish lowers `I` to a dotless i.
    "\u0131": "i",
}


@lru_cache(maxsize=65536)
def fold(name: str) -> str:
    """The text that all spellings of this name share. It is for comparing, not for showing.

    A name with nothing visible in it folds to the empty string.
    """
    folded = " ".join(fold_letters(name).split())
    if _WRAPPED.match(folded):
        folded = folded.strip(WRAPPERS)
    # A uuid comes first, because 32 digits are also a number.
    folded = _WHOLE_NUMBER.sub(r"\1", _UUID.sub(UUID_FOLDED, folded))
    too_long = len(folded) > LONGEST
    return hashlib.sha256(folded.encode(errors="surrogatepass")).hexdigest() if too_long else folded


def same_name(one: str, other: str) -> bool:
    return fold(one) == fold(other)


def spellings_among(name: str, candidates: Iterable[str]) -> list[str]:
    """The candidates that are spellings of this name, the exact one included."""
    return [candidate for candidate in candidates if same_name(candidate, name)]


def fold_letters(text: str) -> str:
    """The first step of `fold`, which takes each character by itself."""
    return "".join(map(fold_character, unicodedata.normalize("NFKD", text)))


@lru_cache(maxsize=4096)
def fold_character(character: str) -> str:
    """What one character of a decomposed (NFKD) name counts as. It is empty for one that is ignored."""
    if character.isspace():
        return " "
    if unicodedata.category(character) in ("Cc", "Cf") or ord(character) in _BLANKS:
        return ""
    lowered = _LOOK_ALIKES.get(character) or character.casefold()
    return "".join(each for each in lowered if ord(each) not in _ACCENTS)
