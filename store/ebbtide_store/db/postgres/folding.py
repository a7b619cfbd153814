"""`names.fold` on PostgreSQL: the function `ebbtide_fold`, which a migration makes.

It relies on no locale and no extension, because `lower` knows only ASCII under the collation "C".
"""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, groupby
from typing import Any
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from ebbtide_store import names
from ebbtide_store.db.folding import folded

# For each engine whose database lacks the function, the server's encoding.
_WRITTEN_OUT = WeakKeyDictionary[sa.Dialect, str]()

# Most names are plain ASCII that only needs lowering: it starts with a letter or a digit, has no space, and
# is neither a number nor a uuid in an unusual form.
_PLAIN = "^[0-9a-z][!-~]*$"
_UNUSUAL = "^(?:0[0-9.]+|[0-9]+[.]0+|urn:uuid:.*|[-0-9a-f]{32,35})$"


def create_function(connection: sa.Connection) -> None:
    steps = "".join(f"name := {step};\n" for step in _steps(_encoding(connection)))
    plain = f"length(name) <= {names.LONGEST} AND lowered ~ '{_PLAIN}' AND lowered !~ '{_UNUSUAL}'"
    body = f"""
        DECLARE name text COLLATE "C" := given; lowered text COLLATE "C" := lower(name);
        BEGIN
        IF {plain} THEN RETURN lowered; END IF;
        {steps}RETURN name;
        END"""
    connection.exec_driver_sql(
        "CREATE OR REPLACE FUNCTION ebbtide_fold(given text) RETURNS text "
        f"LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 10 AS $fold${body}$fold$;"
        # Default privileges can close new functions, and the worker's role may not be the one that migrates.
        "GRANT EXECUTE ON FUNCTION ebbtide_fold(text) TO PUBLIC"
    )


def do_without_function(connection: sa.Connection) -> None:
    """From now on, this engine's queries spell the function out. A read-only command cannot make it."""
    _WRITTEN_OUT[connection.dialect] = _encoding(connection)


@compiles(folded, "postgresql")
def _write(call: folded, compiler: SQLCompiler, **options: Any) -> str:
    name = f'CAST({compiler.process(call.clauses, **options)} AS text) COLLATE "C"'
    if (encoding := _WRITTEN_OUT.get(compiler.dialect)) is None:
        return f"ebbtide_fold({name})"
    for step in _steps(encoding):
        # OFFSET keeps the planner from copying each step into every place where the next one names it.
        name = f"(SELECT {step} FROM (SELECT {name} AS name OFFSET 0) AS step)"
    return name


def _encoding(connection: sa.Connection) -> str:
    return str(connection.scalar(sa.select(sa.func.current_setting("server_encoding"))))


@cache
def _steps(encoding: str) -> list[str]:
    """The steps of `names.fold`, each an expression over the last one's result, `name`."""
    letters = _letters_in_utf8() if encoding == "UTF8" else _letters_in_other_encoding(encoding)
    return [
        f"CASE WHEN name ~ '[^ -~]' THEN {letters} ELSE lower(name) END",
        "btrim(regexp_replace(name, '  +', ' ', 'g'))",
        f"CASE WHEN name ~ {_text(names.WRAPPED)} THEN btrim(name, {_text(names.WRAPPERS)}) ELSE name END",
        f"regexp_replace(name, {_text(names.UUID)}, {_text(names.UUID_FOLDED)})",
        f"regexp_replace(name, {_text(names.WHOLE_NUMBER)}, $t$\\1$t$)",
        f"CASE WHEN length(name) > {names.LONGEST} "
        "THEN encode(sha256(convert_to(name, 'UTF8')), 'hex') ELSE name END",
    ]


def _letters_in_utf8() -> str:
    # Unicode has no case or format character beyond these planes.
    characters = map(chr, chain(range(1, 0xD800), range(0xE000, 0x20000), range(0xE0000, 0xE01F0)))
    changes = {
        each: counts_as
        for each in characters
        if (counts_as := names.fold_character(each)) != each and unicodedata.is_normalized("NFKD", each)
    }
    ignored = _character_class(each for each, counts_as in changes.items() if not counts_as)
    letters = f"regexp_replace(normalize(name, NFKD), {_text(ignored)}, '', 'g')"
    for each, counts_as in changes.items():
        if len(counts_as) > 1:
            letters = f"replace({letters}, {_escaped(each)}, {_escaped(counts_as)})"
    single = {each: counts_as for each, counts_as in changes.items() if len(counts_as) == 1}
    return f"translate({letters}, {_escaped(single)}, {_escaped(single.values())})"


def _letters_in_other_encoding(encoding: str) -> str:
    """Folds letters on a server whose encoding is not UTF-8, and which therefore cannot normalize.

    Each character is looked up by the hex digits of its UTF-8, in a table of the alphabets and the
    punctuation. A result outside ASCII is written as its hex digits too.
    """

    def in_ascii(text: str) -> str:
        return "".join(each if each.isascii() else each.encode().hex() for each in text)

    characters = map(chr, chain(range(1, 0x530), range(0x1E00, 0x2220), range(0xFE00, 0xFF5F), [0x3000]))
    table = {each.encode().hex(): in_ascii(names.fold_letters(each)) for each in characters}
    changes = json.dumps({digits: result for digits, result in table.items() if digits != result})
    # SQL_ASCII stores whatever bytes it is given, and would refuse to convert those that are not UTF-8.
    digits = f"encode(convert_to(name, '{encoding if encoding == 'SQL_ASCII' else 'UTF8'}'), 'hex')"
    # JSON's escape for a percent sign keeps it from the driver, which would take it for a parameter.
    lookup = f"CAST({_text(changes.replace(chr(37), chr(92) + 'u0025'))} AS jsonb)"
    return (
        f"(SELECT string_agg(coalesce({lookup} ->> hex[1], hex[1]), '' ORDER BY place) "
        f"FROM regexp_matches({digits}, '[c-f].(?:[89ab].)*|..', 'g') WITH ORDINALITY AS each (hex, place))"
    )


def _character_class(characters: Iterable[str]) -> str:
    # Within a run of neighbours, a code point and its place in the list differ by the same amount.
    runs = groupby(enumerate(map(ord, characters)), lambda pair: pair[1] - pair[0])
    points: list[Sequence[int]] = [[point for _, point in run] for _, run in runs]
    return "[" + "".join(f"\\U{run[0]:08x}-\\U{run[-1]:08x}" for run in points) + "]"


def _text(value: str) -> str:
    """A literal whose backslashes mean the same under every server setting."""
    return f"$t${value}$t$"


def _escaped(characters: Iterable[str]) -> str:
    """A literal in ASCII alone, so that a dump or a log shows it in any terminal."""
    points = map(ord, characters)
    return "E'" + "".join(f"\\u{each:04x}" if each <= 0xFFFF else f"\\U{each:08x}" for each in points) + "'"
