import threading
from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from ebbtide_store import EbbtideError
from ebbtide_store.db import tables as records
from ebbtide_store.native import tables as native
from tests.support.data import engine


def empty(url):
    with engine(url).begin() as connection:
        for table in reversed(native.metadata.sorted_tables + records.metadata.sorted_tables):
            connection.execute(table.delete())


def rows(store, *columns):
    with store._database.read() as connection:
        return sorted((tuple(row) for row in connection.execute(select(*columns))), key=repr)


def everything(store):
    return {table.name: rows(store, table) for table in native.metadata.sorted_tables}


def ids(page):
    return [task.id for task in page.tasks]


def together(count, work):
    """Runs `work(n)` on that many threads at once. An ebbtide error is returned as its class."""
    start = threading.Barrier(count)

    def run(n):
        start.wait()
        try:
            return work(n)
        except EbbtideError as error:
            return type(error)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(run, range(count)))
