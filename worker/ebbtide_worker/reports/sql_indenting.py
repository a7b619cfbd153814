"""Breaks a long SQL statement into indented lines, and changes nothing but its white space.

The formatters that were tried either rewrite the statement, or push nested expressions far off the page.
"""

import re
from collections.abc import Iterator

WIDTH = 110
_INDENT = "    "
# Brackets around no more than this stay on one line.
_SHORT = 36
_TOKEN = re.compile(
    r"""(\s*)('(?:[^']|'')*'|"(?:[^"]|"")*"|\$\$.*?\$\$|(?:DELETE|DISTINCT) FROM\b|(?:LEFT OUTER )?JOIN\b"""
    r"""|INSERT INTO\b|\w+|\|\||\S)""",
    re.DOTALL,
)
_CLOSES = {"(": ")", "CASE": "END"}
# A line is broken before the words of the first of these groups that it has. A comma stays on its line.
_BREAKS = (
    ("SELECT", "DELETE FROM", "INSERT INTO", "UPDATE", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT",
     "UNION", "VALUES", "RETURNING", "INTO", "FOR"),
    ("WHEN", "ELSE"),
    (",",),
    ("THEN", "JOIN", "LEFT OUTER JOIN"),
    ("OR",),
    ("AND",),
    ("+", "||"),
)  # fmt: skip

# A token with the space before it, or else a bracketed group: its opening token, its items, its closing one.
_Item = str | list["_Item"]


def indented(statement: str) -> str:
    tokens = (" " * bool(space) + token for space, token in _TOKEN.findall(statement))
    return "\n".join(_lines(_nest(tokens, None), ""))


def _nest(tokens: Iterator[str], closer: str | None) -> list[_Item]:
    items: list[_Item] = []
    for token in tokens:
        word = token.strip()
        items.append([token, *_nest(tokens, _CLOSES[word])] if word in _CLOSES else token)
        if word == closer:
            break
    return items


def _flat(item: _Item) -> str:
    return item if isinstance(item, str) else "".join(map(_flat, item))


def _lines(items: list[_Item], indent: str) -> list[str]:
    line = indent + _flat(items).strip()
    if len(line) <= WIDTH:
        return [line]
    for words in _BREAKS:
        first, *others = _split(items, words)
        if others:
            deeper = indent if words in _BREAKS[:2] or not _starts_clause(first) else indent + _INDENT
            pieces = [_lines(first, indent), *(_lines(piece, deeper) for piece in others)]
            return _filled(pieces) if words == (",",) else [line for piece in pieces for line in piece]
    groups = [item for item in items if isinstance(item, list) and len(_flat(item)) > _SHORT]
    if not groups:
        return [line]
    longest = max(groups, key=lambda group: len(_flat(group)))
    position, (opener, *inside, closer) = items.index(longest), longest
    return [
        *_lines([*items[:position], opener], indent),
        *_lines(inside, indent + _INDENT),
        *_lines([closer, *items[position + 1 :]], indent),
    ]


def _split(items: list[_Item], words: tuple[str, ...]) -> list[list[_Item]]:
    pieces: list[list[_Item]] = [[]]
    for item in items:
        breaks = isinstance(item, str) and item.strip() in words
        # "FOR UPDATE" and the AND of a BETWEEN are no place to break.
        before = [each.strip() for each in pieces[-1] if isinstance(each, str)]
        if (
            breaks
            and item != ","
            and before[-1:] != ["FOR"]
            and before.count("BETWEEN") <= before.count("AND")
        ):
            pieces.append([])
        pieces[-1].append(item)
        if breaks and item == ",":
            pieces.append([])
    return [piece for piece in pieces if piece]


def _starts_clause(items: list[_Item]) -> bool:
    return isinstance(items[0], str) and items[0].strip() in (*_BREAKS[0], *_BREAKS[1], "OR")


def _filled(pieces: list[list[str]]) -> list[str]:
    """Puts neighbouring pieces of one line each on the same line, as far as they fit."""
    lines, can_grow = list[str](), False
    for piece in pieces:
        if can_grow and len(piece) == 1 and len(joined := f"{lines[-1]} {piece[0].strip()}") <= WIDTH:
            lines[-1] = joined
        else:
            lines += piece
        can_grow = len(piece) == 1
    return lines
