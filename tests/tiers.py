"""Sorts the tests into `make test` and the slow tier, which between them run every case once.

A test that needs a database has one case in the everyday tier, and a test of a safety rule has one on each
database. Their other cases are the full matrix, which is slow. So are the folders below, and whatever is
marked `slow` by hand.
"""

import pytest

_SLOW_FOLDERS = ("deploy/", "layouts/libraries/", "programs/")
_SAFETY_RULES = ("holds/", "layouts/test_rules", "layouts/test_concurrent", "schema/test_triggers", "sweep/")
_SAFETY_RULES += ("erasure/test_erasure", "erasure/test_shared", "trash/test_round_trip", "trash/test_exact")
_DATABASE_FIXTURES = {"app", "pg_url", "site", "sqlite_url", "url"}


def mark_slow_tier(items):
    everyday = set()
    for item in items:
        test, _, case = item.nodeid.removeprefix("tests/").partition("[")
        if test.startswith(_SLOW_FOLDERS):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow") or _DATABASE_FIXTURES.isdisjoint(item.fixturenames):
            continue
        sample = test, test.startswith(_SAFETY_RULES) and "sqlite" in case
        if sample in everyday:
            item.add_marker(pytest.mark.slow)
        everyday.add(sample)
