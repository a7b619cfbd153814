"""Runs the migrations of ebbtide's own tables, which are in `migrations/versions`."""

import threading
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table, update
from sqlalchemy.exc import DBAPIError

from ebbtide_store.errors import InvalidInput, ReadOnlyStore, StoreUnavailable

from .dialect import Dialect
from .driver_errors import DriverError
from .installation import VERSION_TABLE

MIGRATIONS = Path(__file__).parent / "migrations"
REVISIONS = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
NEWEST = REVISIONS[-1]
# A database that release 0.2 wrote has the revisions from 0004 to 0007 in this table instead.
_SECOND_VERSION_TABLE = "ebbtide_additions_version"
# Every writer queues behind a migration that waits for a table, so it must not wait long.
_TABLE_WAIT = "2s"
# Alembic keeps the running migration in module globals, so threads must take turns.
ONE_AT_A_TIME = threading.Lock()


class NewerSchema(StoreUnavailable):
    """A later release has migrated the tables."""


def revision(connection: Connection) -> str | None:
    """The last migration that was run on this database, or None if it has none of ebbtide's tables."""
    found = _read_revision(connection, VERSION_TABLE)
    if found and found not in REVISIONS:
        raise NewerSchema(
            f"this database was set up by a newer ebbtide (schema {found}; this release knows "
            f"up to {NEWEST}): upgrade ebbtide"
        )
    return found


def refuse_second_installation(connection: Connection, dialect: Dialect) -> None:
    """A second set of tables for the same data would have holds that no sweep reads, and the reverse."""
    schemas = [other.schema for other in dialect.installation.others(connection) if not other.has_own_data]
    # An empty version table is how an operator says that a second set is meant.
    if schemas and not inspect(connection).has_table(VERSION_TABLE):
        raise InvalidInput(
            f"ebbtide's tables are in the schema {schemas[0]}, which this role's search_path does not "
            "reach, and a second set would not share their holds and pauses. Use the worker's "
            f"EBBTIDE_DATABASE_URL, or put {schemas[0]} in the search_path. If this is for other data, run: "
            f"CREATE TABLE {VERSION_TABLE} (version_num varchar(32) PRIMARY KEY);"
        )


def upgrade(connection: Connection, dialect: Dialect, database: str) -> None:
    """Runs the migrations that are due, in the caller's transaction. `database` is its name, for errors."""
    # Imported here because most starts need no migration, and Alembic is slow to load.
    from alembic import command
    from alembic.config import Config

    dialect.lock_for_migration(connection, _TABLE_WAIT)
    if (found := revision(connection)) == NEWEST:
        return
    is_upgrade = found is not None
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    try:
        with dialect.installation.migrating(connection):
            _merge_version_tables(connection)
            command.upgrade(config, "head")
    except DBAPIError as error:
        cause = DriverError.of(error)
        if cause.locked:
            raise StoreUnavailable(
                f"ebbtide's tables in {database} need an upgrade, and a long transaction, such as a "
                "backup, is using them: nothing was changed, so try again when it has ended"
            ) from None
        if is_upgrade and isinstance(cause.as_error(database), ReadOnlyStore):
            raise ReadOnlyStore(
                f"ebbtide's tables in {database} need an upgrade, and this role could not make it ({cause}): "
                "connect to the primary once as the role that owns them, with CREATE on their schema, "
                "or upgrade the agent first"
            ) from None
        raise


def _merge_version_tables(connection: Connection) -> None:
    if later := _read_revision(connection, _SECOND_VERSION_TABLE):
        connection.execute(update(table(VERSION_TABLE, column("version_num"))).values(version_num=later))
        connection.exec_driver_sql(f"DROP TABLE {_SECOND_VERSION_TABLE}")


def _read_revision(connection: Connection, name: str) -> str | None:
    if not inspect(connection).has_table(name):
        return None
    found: str | None = connection.scalar(select(table(name, column("version_num"))))
    return found
