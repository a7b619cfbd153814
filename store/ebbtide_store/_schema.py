"""The migrations of ebbtide's own tables, in two series with a version table each.

`BASE` makes the tables that the task store and release 0.1 use. That release refuses to start if their
version is newer than it knows, so new tables go in `ADDITIONS`, which it never reads.
"""

import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table
from sqlalchemy.exc import DBAPIError

from ._dialects.base import Dialect
from ._errors import ReadOnlyStore, StoreUnavailable
from ._faults import Fault

MIGRATIONS = Path(__file__).parent / "_migrations"
# Every writer queues behind a migration that waits for a table, so it must not wait long.
_TABLE_WAIT = "2s"
# Alembic keeps the running migration in module globals, so threads must take turns.
ONE_AT_A_TIME = threading.Lock()


class NewerSchema(StoreUnavailable):
    """A later release has migrated the tables."""


@dataclass(frozen=True)
class Series:
    folder: str
    version_table: str
    # Whether its migrations only add tables, so that a reader can do without them.
    additive: bool

    @cached_property
    def revisions(self) -> list[str]:
        return sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob(f"{self.folder}/[0-9]*.py"))

    @property
    def newest(self) -> str:
        return self.revisions[-1]

    def revision(self, connection: Connection) -> str | None:
        """The last migration that was run on this database, if any."""
        if not inspect(connection).has_table(self.version_table):
            return None
        found: str | None = connection.scalar(select(table(self.version_table, column("version_num"))))
        if found and found not in self.revisions:
            raise NewerSchema(
                f"this database was set up by a newer ebbtide (schema {found}; this release knows "
                f"up to {self.newest}): upgrade ebbtide"
            )
        return found

    def upgrade(self, connection: Connection, dialect: Dialect, database: str) -> None:
        """Runs the migrations that are due, in the caller's transaction."""
        # Imported here because most starts need no migration, and Alembic is slow to load.
        from alembic import command
        from alembic.config import Config

        dialect.lock_for_migration(connection, _TABLE_WAIT)
        config = Config(attributes={"connection": connection, "version_table": self.version_table})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        config.set_main_option("path_separator", "newline")
        config.set_main_option("version_locations", str(MIGRATIONS / self.folder).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except DBAPIError as error:
            fault = Fault.of(error)
            if fault.locked:
                raise StoreUnavailable(
                    f"ebbtide's tables in {database} need an upgrade, and a long transaction, such as a "
                    "backup, is using them: nothing was changed, so try again when it has ended"
                ) from None
            if self.additive and isinstance(fault.as_error(database), ReadOnlyStore):
                raise ReadOnlyStore(
                    f"this release adds tables to {database}, and could not ({fault}): connect to the "
                    "primary, and GRANT CREATE on the schema to this role, or upgrade the agent first"
                ) from None
            raise


BASE = Series("versions", "ebbtide_version", additive=False)
ADDITIONS = Series("additions", "ebbtide_additions_version", additive=True)
