"""`ebbtide sql`, and the files in docs/sql that it writes."""

import re

import pytest

from ebbtide_store.sweep import server_runner
from ebbtide_worker.reports.sql_indenting import indented
from tests.support import sql_files
from tests.support.data import sql
from tests.support.deployment import Deployment
from tests.support.operator import Operator


def squeezed(text):
    return "".join(text.split())


def statements(printed):
    return [squeezed(each) for each in re.sub(r"(?m)^--.*", "", printed).split(";\n") if each.strip()]


@pytest.mark.parametrize("kind", sql_files.KINDS)
def test_each_layouts_file_is_up_to_date(tmp_path, installed_pg_url, kind):
    with Deployment(tmp_path, installed_pg_url) as deployment:
        printed = sql_files.printed(Operator(deployment, kind))
    assert (sql_files.FOLDER / f"{kind}.sql").read_text() == printed, "run `make sql`, and review the change"


def test_no_file_is_left_of_a_layout_that_has_gone():
    assert {path.stem for path in sql_files.FOLDER.glob("*.sql")} == set(sql_files.KINDS)


@pytest.mark.parametrize("kind", ["langgraph"])
@pytest.mark.parametrize("keep_deleted", [None, "7d"])
def test_the_statements_printed_are_those_that_the_server_is_sent(pg, monkeypatch, keep_deleted):
    sent, run = [], server_runner._run
    monkeypatch.setattr(server_runner, "_run", lambda c, loop, row: sent.append(loop) or run(c, loop, row))
    pg.add({"old": 40})
    pg.policy("30d", deleted=keep_deleted)
    pg.run("sweep")

    begin, *steps, commit = statements(pg.json("sql")["layouts"]["langgraph"]["context"])

    assert (begin, commit) == ("BEGIN", "COMMIT")
    assert ";".join(steps) in squeezed(sent[0].replace("%%", "%"))
    # Without keep_deleted a thread is still copied, but only as far as a resumed run needs.
    assert "ebbtide_trash" in "".join(steps)


def test_a_line_break_in_a_name_cannot_end_a_comment(lite):
    sql(lite.url, 'CREATE TABLE "chats\nDROP TABLE x" (id text PRIMARY KEY, at text)')
    lite.deployment.policy(
        '[layouts.c]\nkind = "custom"\ntable = "chats\\nDROP TABLE x"\nkey = "id"\ntime = "at"\n'
    )

    printed = lite.run("sql").out

    assert "Delete from chats DROP TABLE x." in printed
    assert 'DELETE FROM "chats\nDROP TABLE x"' in printed


def test_indenting_changes_only_the_white_space_outside_quotes():
    quoted = "'a  ( ''FROM'' ,'", '"CASE  WHEN )"', "$$ ' ) $$"
    statement = f"SELECT {', '.join(quoted * 9)} FROM t WHERE a BETWEEN 1 AND 2 AND b FOR UPDATE"

    lines = indented(statement)

    assert squeezed(lines) == squeezed(statement)
    assert [lines.count(each) for each in quoted] == [9, 9, 9]
    assert lines.splitlines()[-3:] == ["FROM t", "WHERE a BETWEEN 1 AND 2 AND b", "FOR UPDATE"]
