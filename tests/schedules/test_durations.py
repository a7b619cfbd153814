from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebbtide_store.durations import parse_duration, parse_window
from ebbtide_store.times import format_duration


@pytest.mark.parametrize(
    ("meaning", "spellings"),
    [
        (timedelta(days=30), ["30d", "30 days", "30 Days", " 30D ", "30\u00a0days", "P30D", "p30d", "720h"]),
        (timedelta(minutes=90), ["1h30m", "1h 30m", "1.5h", "90 min", "PT1H30M", "1 hour and 30 minutes"]),
        (timedelta(weeks=2), ["2w", "2 weeks", "P2W", "1 week, 7 days"]),
        (timedelta(minutes=1), ["1min", "1 Min", "PT1M", "60s"]),
        (timedelta(milliseconds=250), ["250ms", "0.25s"]),
        (timedelta(days=365_000), ["9" * 90 + "d"]),
        (None, ["forever", " Forever "]),
    ],
    ids=str,
)
def test_windows_as_people_write_them(meaning, spellings):
    assert {text: parse_window(text) for text in spellings} == dict.fromkeys(spellings, meaning)


REFUSED = {
    'write "30d" for days': [30, "30"],
    "not above zero": [0, "0", "0d", "P0D", "-1d", -1, "0.0001ms"],
    "minutes or months": ["1M", "6 M", "6m", " 6 m ", "1.5m", "6m,"],
    "write days": ["1 month", "6mo", "1y", "2 Years", "P1M", "P1Y", "P1MT1M"],
    "largest first": ["1m 15d", "1d1d", "30m1h"],
    "fraction or thousands": ["1.000d", "1.500 days"],
    "not a unit": ["30 dyas", "1e3s"],
    '"forever"': [
        "",
        "never",
        "none",
        True,
        [],
        "P",
        "1,000d",
        "1 000d",
        "1,5h",
        "\u22123d",
        "3d ago",
        "1d 2",
    ],
    "longer than 100": ["1d" * 100_000],
}


@pytest.mark.parametrize("advice", REFUSED)
def test_what_is_wrong_or_unclear_is_refused_with_what_to_write(advice):
    for value in REFUSED[advice]:
        with pytest.raises(ValueError, match=advice):
            parse_window(value)


def test_only_a_window_can_be_forever():
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration("forever")


@given(st.integers(1, 10**10))
def test_a_duration_as_ebbtide_prints_it_reads_back_the_same(seconds):
    window = timedelta(seconds=seconds)
    assert parse_window(format_duration(window), m_is_minutes=True) == window


@given(st.text("0123456789.,- PTMdhmswy", max_size=8))
def test_any_text_is_a_positive_duration_or_a_clear_refusal(text):
    try:
        assert parse_window(text) > timedelta(0)
    except ValueError as error:
        assert any(cure in str(error) for cure in ("write", "use", "give"))
