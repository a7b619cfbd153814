"""Which names are spellings of each other."""

import unicodedata
from contextlib import closing

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide_store.db.database import Database
from ebbtide_store.db.folding import folded
from ebbtide_store.names import fold, same_name

UUID = "0b9e6d1c-7a52-4c0e-9f3d-5a1b2c3d4e5f"
SPELLINGS = [
    ["acme", "ACME", " Acme\t\r\n", "ac\u200bme", "\ufeffacme\u00a0", "\uff41\uff43\uff4d\uff45", '"acme"'],
    ["café", "cafe\u0301", "CAFÉ", "cafe"],
    ["straße", "STRASSE", "STRA\u1e9eE"],
    ["istanbul", "İSTANBUL", "\u0131stanbul"],
    ["οδός", "ΟΔΟΣ"],
    ["한글", "\u1112\u1161\u11ab\u1100\u1173\u11af"],
    ["o'neil & co", "O\u2019Neil  &\u00a0Co"],
    ["team-12", "team\u201312", "Team\u201112"],
    ["ann@example.test", "<Ann@Example.test>"],
    [UUID, UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}", f"URN:UUID:{UUID}"],
    ["7", "007", "+7", "7.0"],
    ["0", "000"],
    ["x" * 300 + "a", "X" * 300 + "A"],
    ["x" * 300 + "b"],
    *([name] for name in ("p", "p_", "p%", "p'", "p.", "team-13", "team_12", "team12", "70", "-7", "7.5")),
    *([name] for name in ("张三", "李四", "ac me", "00000000-0000-0000-0000-000000000007")),
]


@pytest.mark.parametrize("spellings", SPELLINGS, ids=lambda each: ascii(each[0][-40:]))
def test_the_spellings_of_a_name_fold_alike(spellings):
    assert all(same_name(each, spellings[0]) for each in spellings)
    assert fold(fold(spellings[0])) == fold(spellings[0])


def test_different_names_stay_apart():
    assert len({fold(spellings[0]) for spellings in SPELLINGS}) == len(SPELLINGS)


def in_sql(database, names):
    given = database.dialect.values.key_table([(name,) for name in names], [sa.column("name", sa.Text)])
    with database.read() as connection:
        return dict(connection.execute(sa.select(given.c[0], folded(given.c[0]))).all())


@pytest.mark.parametrize("access", ["create", "read"], ids=["installed", "only ever read"])
def test_the_database_folds_exactly_as_python_does(url, access):
    Database(url, own_tables=False).ping()
    pieces = [
        *"07.+-{}<>'\" aAfZ%\\\t\u200b\u0301\u0345ßİ",
        "urn:uuid:",
        UUID,
        UUID.replace("-", ""),
        "x" * 199,
    ]

    with closing(Database(url, access=access)) as database:

        @settings(max_examples=20)
        @given(st.lists(st.lists(st.sampled_from(pieces), max_size=5).map("".join), min_size=50))
        def agrees(names):
            names += [name for spellings in SPELLINGS for name in spellings]
            assert in_sql(database, names) == {name: fold(name) for name in names}

        agrees()


@pytest.mark.slow
def test_postgresql_folds_every_character_as_python_does(installed_pg_url):
    known = (chr(n) for n in range(1, 0xE1000) if unicodedata.category(chr(n)) not in ("Cn", "Cs", "Co"))
    # A server can be of an older Unicode than Python, so characters that it cannot decompose are left out.
    ask = sa.text("SELECT c FROM unnest(CAST(:all AS text[])) AS c WHERE normalize(c, NFKD) <> c")
    characters = list(known)
    with closing(Database(installed_pg_url)) as database:
        with database.read() as connection:
            decomposed = set(connection.scalars(ask, {"all": characters}))
        names = [f"a{c}b" for c in characters if c in decomposed or unicodedata.is_normalized("NFKD", c)]
        assert in_sql(database, names) == {name: fold(name) for name in names}


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_server_that_is_not_in_utf8_still_knows_the_spellings(postgres, encoding):
    name = f"in_{encoding.lower()}"
    postgres.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with closing(Database(postgres.url(name))) as database:
        found = in_sql(database, ["Café", "\u00a0CAFE", "cafè%", "STRASSE", "straße", "Ærø", "ærØ"])
    postgres.execute(f"DROP DATABASE {name}")
    assert len(set(found.values())) == 4
    assert (found["Café"], found["straße"], found["Ærø"]) == ("cafe", "strasse", found["ærØ"])
