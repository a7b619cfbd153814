import csv
import io

import pytest

from ebbtide_store import audit
from tests.support.data import DAY, NOW
from tests.support.operator import ago
from tests.support.stores.base import SECRET


def test_it_records_every_deletion_and_control_with_who_why_and_which_run(pg):
    pg.deployment.environment["EBBTIDE_ACTOR"] = "ops"
    pg.add({"old": 100, "new": 10})
    pg.store.add_user_state("u1", ago(100))
    pg.policy("90d", user_state="90d", finished_tasks="1h")
    sweep, janitor = pg.json("sweep"), pg.json("janitor")
    pg.hold("--owner", "u1")
    pg.run("hold", "release", 1, "--reason", "settled")
    pg.run("pause", "--reason", "incident")
    pg.run("resume")
    pg.policy("5d", user_state="90d", finished_tasks="1h")
    pg.run("approve", "--yes")

    done = pg.run("audit", "--json")

    fields = "action", "tenant", "owner", "context", "reason", "run"
    assert [tuple(row[name] for name in fields) for row in reversed(done.json) if row["action"] != "ran"] == [
        ("sweep", "acme", "u1", "old", "keep_contexts = 90d", sweep["run"]),
        ("sweep", "acme", "u1", None, "keep_user_state = 90d", sweep["run"]),
        ("janitor", "acme", "u1", "new", "keep_finished_tasks = 1h", janitor["run"]),
        ("hold", "acme", "u1", None, "hold 1: case 7", None),
        ("release", "acme", "u1", None, "hold 1: settled", None),
        ("pause", None, None, None, "incident", None),
        ("resume", None, None, None, None, None),
        ("approve", "acme", None, None, "keep_contexts cut from 90d to 5d, newly expiring 100%", None),
    ]
    assert {row["actor"] for row in done.json} == {"ops"}
    assert {(row["reason"], row["run"]) for row in done.json if row["action"] == "ran"} == {
        ("sweep finished: keep_contexts = 90d, keep_user_state = 90d", sweep["run"]),
        ("janitor finished: keep_finished_tasks = 1h", janitor["run"]),
    }
    swept = [row for row in done.json if row["action"] == "sweep"]
    assert {kind: sum(row[kind] for row in swept) for kind in sweep["swept"]} == sweep["swept"]
    assert SECRET not in done.out


def write(site, rows):
    site.policy()
    with site.runner() as (runner, _), runner.database.write() as connection:
        for at, fields in rows:
            audit.record(connection, at, "sweep", "test", **fields)


def test_filters_combine_and_a_date_is_its_whole_day(site):
    days = [NOW - DAY, NOW, NOW + DAY]
    write(site, [(at, {"tenant": t, "context": f"c{n}"}) for n, at in enumerate(days) for t in ("a", "b")])

    def found(*filters):
        return [row["tenant"] + row["context"] for row in site.json("audit", *filters)]

    assert found("--tenant", "a") == ["ac2", "ac1", "ac0"]
    assert (
        found("--context", "c1") == found("--since", "2025-06-01", "--until", "2025-06-01") == ["bc1", "ac1"]
    )
    assert found("--tenant", "b", "--since", "2025-06-01T14:00+02:00") == ["bc2", "bc1"]
    assert found("--tenant", "b", "--until", "2025-06-01T14:00+02:00") == ["bc0"]
    assert found("--limit", "1") == ["bc2"]
    assert found("--tenant", "%") == found("--action", "hold") == []


def test_an_export_is_whole_across_pages_and_a_table_says_when_it_is_not(site, monkeypatch):
    monkeypatch.setattr(audit, "_PAGE", 7)
    write(site, [(NOW + number // 10 * DAY, {"context": str(number)}) for number in range(60)])

    exported = list(csv.DictReader(io.StringIO(site.run("audit", "--csv").out)))
    table = site.run("audit")

    assert [row["context"] for row in exported] == [str(number) for number in reversed(range(60))]
    assert exported[-1]["at"] == "2025-06-01T12:00:00Z"
    assert (len(table.out.splitlines()), "There are older rows" in table.err) == (52, True)


def test_no_cell_becomes_a_formula(lite):
    cells = {
        "=1+1": "'=1+1",
        "+1": "'+1",
        "-1": "'-1",
        "@SUM(A1)": "'@SUM(A1)",
        " =1": "' =1",
        "\t=1": "'\\t=1",
        "\r=1": "'\\r=1",
        "a\n=1": "a\\n=1",
        "a;=1": "a;'=1",
        'a",=1': 'a",=1',
        "blåbær-1": "blåbær-1",
    }
    write(lite, [(NOW, {"context": text, "reason": text}) for text in cells])

    rows = list(csv.DictReader(io.StringIO(lite.run("audit", "--csv").out)))

    assert [(row["context"], row["reason"]) for row in reversed(rows)] == [(c, c) for c in cells.values()]
    assert [row["context"] for row in reversed(lite.json("audit"))] == list(cells)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--csv --json", "not both"),
        ("--since yesterday", "such as"),
        ("--since 2025-06-01T12:00", "has no time zone"),
        ("--since 2025-06-02 --until 2025-06-01", "must be before"),
    ],
)
def test_what_is_unclear_is_refused(lite, arguments, advice):
    assert advice in lite.run("audit", *arguments.split(), status=2).err
