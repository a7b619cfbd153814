"""Chainlit's two real data layers. It ships no tables, so these have the columns that its code uses."""

import pytest

from tests.programs.support import (
    Driven,
    assert_every_table_is_accounted_for,
    found_by_the_doctor,
    on,
    sweep_restore_and_erase,
)

pytestmark = pytest.mark.slow

_ID = "id text PRIMARY KEY"
_TIMES = '"createdAt" timestamp(3) DEFAULT (now() AT TIME ZONE \'UTC\'), "updatedAt" timestamp(3)'
_OF_THREAD = f'{_ID}, "threadId" text REFERENCES "Thread" ON DELETE CASCADE'
OWN_LAYER = [
    f'CREATE TABLE "User" ({_ID}, identifier text UNIQUE, metadata jsonb, {_TIMES})',
    f"""CREATE TABLE "Thread" ({_ID}, name text, metadata jsonb, tags text[], {_TIMES},
        "deletedAt" timestamp(3), "userId" text REFERENCES "User" ON DELETE SET NULL)""",
    f"""CREATE TABLE "Step" ({_OF_THREAD}, "parentId" text REFERENCES "Step" ON DELETE CASCADE, input text,
        output text, metadata jsonb, name text, type text, "startTime" timestamp(3), "endTime" timestamp(3),
        "showInput" text, "isError" boolean, {_TIMES})""",
    f"""CREATE TABLE "Element" ({_OF_THREAD}, "stepId" text REFERENCES "Step" ON DELETE CASCADE,
        metadata jsonb, mime text, name text, "objectKey" text, url text, "chainlitKey" text, display text,
        size text, language text, page int, props jsonb)""",
    f"""CREATE TABLE "Feedback" ({_ID}, "stepId" text REFERENCES "Step" ON DELETE SET NULL, name text,
        value float8, comment text)""",
]
_TEXT_COLUMNS = {
    "users": "identifier metadata createdAt",
    "threads": "createdAt name userId userIdentifier tags metadata",
    "steps": """name type threadId parentId streaming waitForAnswer isError metadata tags input output
        createdAt start end generation showInput language""",
    "elements": """threadId type url chainlitKey name display objectKey size page language forId mime props
        autoPlay playerConfig""",
    "feedbacks": "forId threadId value comment",
}
SQLALCHEMY_LAYER = [
    "CREATE TABLE {} ({}, {})".format(table, _ID, ", ".join(f'"{name}" text' for name in columns.split()))
    for table, columns in _TEXT_COLUMNS.items()
]


@on("chainlit", "pg", "sqlite")
def test_chainlit(site, tmp_path):
    site.store.run(*site.store.pick(OWN_LAYER, SQLALCHEMY_LAYER))
    section = found_by_the_doctor(site)
    assert_every_table_is_accounted_for(site, section, "")

    with Driven(tmp_path, "chainlit_layers.py", site.url.replace("sqlite:", "sqlite+aiosqlite:")) as program:
        tables = site.store.pick("Thread Step Element Feedback", "threads steps elements feedbacks")
        sweep_restore_and_erase(site, program, section, written_to=tables)
