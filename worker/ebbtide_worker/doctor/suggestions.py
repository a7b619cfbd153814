"""The lines that a `custom` section seems to lack, judging by its tables and their data."""

from collections.abc import Iterator
from functools import partial

from ebbtide_schedules.policy.model import Policy
from ebbtide_store.db.database import SCAN_SECONDS, Database
from ebbtide_store.findings import Finding
from ebbtide_store.layouts.custom.keys import Child, UserState
from ebbtide_store.layouts.custom.layout import Custom
from ebbtide_store.layouts.options import LayoutOptions
from ebbtide_store.toml_text import toml

from .drafting import contents, people
from .drafting.tables import Tables


def for_section(database: Database, policy: Policy, name: str, section: Custom) -> Iterator[Finding]:
    with database.read(SCAN_SECONDS) as connection:
        tables = Tables(connection, section.schema_name)
        listed: list[Custom | Child] = [section, *section.children]
        members = [each for each in listed if each.table in tables]
        finding = partial(Finding, layout=name)
        for member in (each for each in members if not each.files):
            for column in contents.file_columns(tables, member.table)[:1]:
                yield finding(
                    level="warning",
                    check="files",
                    code="files_not_named",
                    message=f"{member.table}.{column} seems to name stored files, which stay when their "
                    "rows go. To delete them too, give that table:",
                    policy_lines=(f"files = {toml({'column': column, 'at': 'file:///srv/uploads'})}",),
                )
        if "redact_after" in policy.windows_set and not any(each.redact for each in members):
            identifying = {*section.key, section.tenant, section.owner}
            words = {each.table: contents.text_columns(tables, each.table, identifying) for each in members}
            if lines := [
                f"redact = {toml(found)}  # for {toml(table)}" for table, found in words.items() if found
            ]:
                message = "no column is named in `redact`. These seem to hold what was said:"
                yield finding(level="warning", check="redact", message=message, policy_lines=tuple(lines))
        for child in (each for each in section.children if each.table in tables):
            if line := _programs_as_authors(tables, section, child):
                yield finding(
                    level="warning",
                    check="authors",
                    message=f"some authors in {child.table} seem to be programs. They count as other people, "
                    "which changes what an erasure takes, until you give that table:",
                    policy_lines=(line,),
                )
        if section.owner and not policy.people and section.table in tables:
            accounts = people.accounts_of(tables, section.table, section.owner, section.tenant)
            if accounts and accounts.find_by:
                message = f"to find a person by {' or '.join(accounts.find_by)} with --person, write:"
                lines = people.people_section(accounts)
                yield finding(level="ok", check="people", message=message, policy_lines=tuple(lines))


def for_files_with_no_location(name: str, section: LayoutOptions) -> Iterator[Finding]:
    """A preset says this itself, among the things that its store keeps outside the database."""
    if not isinstance(section, Custom) or section.outside or section.files_at:
        return
    members: list[Custom | Child | UserState] = [section, *section.children, *section.user_state]
    if columns := [f"{m.table}.{m.files.column}" for m in members if m.files and not m.files.at]:
        yield Finding(
            level="warning",
            check="files",
            code="files_not_located",
            layout=name,
            message=f"the files that are named in {', '.join(columns)} stay when their rows go. "
            "To delete them too, say where they are:",
            policy_lines=('files_at = "file:///srv/uploads"',),
        )


def _programs_as_authors(tables: Tables, section: Custom, child: Child) -> str | None:
    if not section.owner or section.table not in tables:
        return None
    owners = section.table, section.owner
    column = child.author.column if child.author else people.author_of(tables, child.table, owners)
    listed = child.author.except_ if child.author else ()
    if column and (more := {*people.programs_among(tables, child.table, column, owners)} - {*listed}):
        return f"author = {toml({'column': column, 'except': [*listed, *sorted(more)]})}"
    return None
