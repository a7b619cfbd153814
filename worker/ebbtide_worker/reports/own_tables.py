"""What is wrong with where ebbtide's own tables are, or would be made."""

from collections.abc import Iterator

from ebbtide_store.db import migrate
from ebbtide_store.db.database import Database
from ebbtide_store.findings import Finding


def findings(database: Database) -> Iterator[Finding]:
    installation = database.dialect.installation
    with database.read() as connection:
        is_current = migrate.revision(connection) == migrate.NEWEST
        halting = None if is_current else installation.why_no_new_tables(connection)
        others, exposed = installation.others(connection), installation.open_to_an_api(connection)
    if halting:
        yield Finding(
            level="problem", check="replication", code="published", message=halting.reason, sql=halting.sql
        )
    for other in (each for each in others if not each.has_own_data):
        yield Finding(
            level="warning" if database.installed else "problem",
            check="database",
            code="other_installation",
            message=f"the schema {other.schema} has its own ebbtide_* tables: a worker that uses them "
            "does not see holds and pauses made with this URL",
        )
    if exposed:
        yield Finding(
            level="warning", check="exposed", code="open_to_api", message=exposed.reason, sql=exposed.sql
        )
