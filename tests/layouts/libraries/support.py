"""The libraries write real times, so here the sweep's clock moves instead of the data's."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from ebbtide_store.db.database import Database
from tests.support.data import engine, sql
from tests.support.servers import wait_until
from tests.support.stores import STORES

MINUTE = '[defaults]\nkeep_contexts = "1min"\n'


def moment(keep=MINUTE):
    """Arguments for a sweep that takes what was written before this call, and nothing written after."""
    return {"now": datetime.now(UTC) + timedelta(minutes=1), "keep": keep}


def async_url(url):
    return url.replace("postgresql://", "postgresql+asyncpg://").replace("sqlite://", "sqlite+aiosqlite://")


def tables_that_mention(url, text):
    """Of all the tables but ebbtide's, which has the id in its audit."""
    with engine(url).connect() as connection:
        names = [name for name in sa.inspect(connection).get_table_names() if not name.startswith("ebbtide_")]
        return {
            name
            for name in names
            if text in repr([*map(tuple, connection.exec_driver_sql(f"SELECT * FROM {name}"))])
        }


def starter_policy(site, *also_expected):
    """What a newcomer is given for this database, with nothing wrong found in it."""
    done = site.deployment.command("doctor", "--json")
    expected = ("indexes", "timezone", "outside", *also_expected)
    troubles = [
        each for each in done.json["findings"] if each["level"] != "ok" and each["check"] not in expected
    ]
    assert (done.status, troubles) == (0, [])
    section, zone = (
        done.json["starter_policy"].partition("\n\n")[2],
        site.store.options.get("timezone", "UTC"),
    )
    return section.replace('# timezone = "UTC"', f'timezone = "{zone}"')


def assert_the_fixture_has_these_tables(site, other_url):
    """The rule cases run on the fixture's tables, so those must be the library's."""

    def describe(url):
        with engine(url).connect() as connection:
            found = sa.inspect(connection)
            return {
                table: (
                    {column["name"]: repr(column["type"]) for column in found.get_columns(table)},
                    found.get_pk_constraint(table)["constrained_columns"],
                    sorted(index["column_names"] for index in found.get_indexes(table)),
                    [(key["constrained_columns"], key["options"]) for key in found.get_foreign_keys(table)],
                )
                for table in found.get_table_names()
            }

    STORES[site.store.kind](other_url).create(indexed=False)
    assert describe(site.url) == describe(other_url)


def race(site, ids, write, **how):
    """Writes to each context, last first, while a sweep takes them from the first.

    Returns the ids whose write was acknowledged, and the ids that the sweep deleted.
    """
    Database(site.url).close()
    how["keep"] += "[pacing]\ncontexts_per_second = 40\n"
    over = threading.Event()

    def deleted():
        return {id for (id,) in sql(site.url, "SELECT context FROM ebbtide_audit WHERE action = 'sweep'")}

    def writer():
        wait_until(lambda: over.is_set() or deleted(), "the sweep to begin")
        return {id for id in reversed(ids) if write(id)}

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(writer)
        try:
            site.sweep(**how)
        finally:
            over.set()
    assert deleted()
    return writing.result(), deleted()


class Loop:
    """An event loop in a thread, so that any thread of a test can call an async library."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        return self

    def __call__(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(120)

    def __exit__(self, *_):
        self(self._loop.shutdown_default_executor())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
