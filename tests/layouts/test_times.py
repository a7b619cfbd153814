"""Times stored as text. On PostgreSQL one failed cast fails a whole query, so a pattern guards it."""

from contextlib import closing
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from ebbtide_store.db.database import Database
from ebbtide_store.db.values import UNREADABLE
from ebbtide_store.times import UtcDateTime

_OWN_CAST = """CREATE FUNCTION own_cast(text) RETURNS timestamptz LANGUAGE plpgsql SET timezone = 'UTC'
    AS 'BEGIN RETURN $1::timestamptz; EXCEPTION WHEN data_exception THEN RETURN NULL; END'"""


def digits(width, *edges):
    return st.one_of(st.sampled_from(edges), st.integers(0, max(edges))).map(lambda n: f"{n:0{width}}")


NEAR_MISSES = st.builds(
    "{}-{}-{}{}{}:{}{}{}".format,
    digits(4, 1970, 1971, 2000, 2024, 2025, 2100, 2999, 3000),
    digits(2, 2, 4, 12, 13),
    digits(2, 1, 28, 29, 30, 31, 32),
    st.sampled_from("TT  t_"),
    digits(2, 0, 23, 24),
    digits(2, 0, 59, 60),
    st.sampled_from(["", ":00", ":59", ":60", ":61", ":5", ":07.5", ":07.123456000", ":07.", ":07,5"]),
    st.sampled_from(["", "", "Z", "z", "+00", "-0330", "+14:59", "+16:00", "+05:60", "+5", " BC", "\n", "٣"]),
)


@pytest.fixture(scope="module")
def databases(postgres):
    with (
        postgres.database() as url,
        closing(Database(url, access="read")) as server,
        closing(Database("sqlite://")) as file,
    ):
        with server.connect() as connection:
            connection.exec_driver_sql(_OWN_CAST)
        yield server, file


def read(database, texts, expression):
    if database.dialect.product == "PostgreSQL":
        rows = sa.func.unnest(sa.literal(texts, sa.ARRAY(sa.Text))).table_valued(sa.column("value", sa.Text))
        rows = rows.render_derived()
    else:
        rows = sa.func.json_each(sa.literal(texts, sa.JSON)).table_valued("value")
    with database.read() as connection:
        return connection.scalars(sa.select(sa.type_coerce(expression(rows.c.value), UtcDateTime))).all()


def ours(database, texts, zone="UTC"):
    return read(
        database, texts, lambda v: sa.func.nullif(database.dialect.values.time(v, [zone]), UNREADABLE)
    )


@settings(max_examples=15)
@given(st.lists(NEAR_MISSES, min_size=30, max_size=30))
def test_a_time_is_read_as_postgresql_reads_it_or_not_at_all_and_alike_on_both(databases, texts):
    server, file = databases
    accepted = {text: time for text, time in zip(texts, ours(server, texts), strict=True) if time}

    assert read(server, list(accepted), sa.func.own_cast) == list(accepted.values())
    assert ours(file, texts) == ours(server, texts)


def test_exactly_the_days_that_exist_are_read(databases):
    years = [1971, 1972, 1996, 1999, 2000, *range(2020, 2042), 2096, 2100, 2104]
    texts = [
        f"{y}-{m:02}-{d:02}T00:00:00Z"
        for y in years
        for m in range(14)
        for d in (0, 1, 9, 10, *range(28, 33))
    ]

    theirs = read(databases[0], texts, sa.func.own_cast)

    assert sum(map(bool, theirs)) > len(texts) / 2
    assert [ours(database, texts) for database in databases] == [theirs, theirs]


def test_the_shortcut_for_pythons_own_shape_reads_what_the_pattern_reads(databases):
    fields = [
        "00",
        "01",
        "02",
        "10",
        "12",
        "13",
        "29",
        "30",
        "31",
        "32",
        " 0",
        "+0",
        "-0",
        " 1",
        "1 ",
        "1x",
        "٣٣",
    ]
    clocks = ["00:00:00.000000", "23:59:59.999999", "24:00:00.000000", "23:60:00.000000", "23:59:60.000000"]
    dates = [f"{year}-{month}-{day}" for year in (2024, 2025, "20x5") for month in fields for day in fields]
    texts = [f"{date}T{clock}+00:00" for date in dates for clock in [*clocks, "0x:00:00.00000'"]]

    by_shortcut, by_pattern = (ours(database, texts) for database in databases)

    assert by_shortcut == by_pattern
    assert datetime(2024, 2, 29, 23, 59, 59, 999999, tzinfo=UTC) in by_shortcut


def test_an_hour_that_the_clocks_repeat_or_skip_is_read_as_late_as_it_can_be(databases):
    late = [datetime(2024, 10, 27, 1, 30, tzinfo=UTC), datetime(2025, 3, 30, 1, 30, tzinfo=UTC)]
    for database in databases:
        assert ours(database, ["2024-10-27 02:30", "2025-03-30 02:30"], "Europe/Oslo") == late
