"""The check in `make lint` that keeps each database's name inside its dialect."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "scripts" / "check-dialects"
SOURCE = """
kind = Text().with_variant(Text(collation="C"), "postgresql")
typed = catalog.dialect.name != other
settings = {"sqlite": []}
from ebbtide_store.db.postgres.values import PostgresValues
is_file = url.get_backend_name() in known
"""


def test_it_names_each_line_that_asks_which_database_it_is(tmp_path):
    (tmp_path / "db" / "sqlite").mkdir(parents=True)
    for name in "feature.py", "db/sqlite/dialect.py":
        (tmp_path / name).write_text(SOURCE)

    done = subprocess.run([sys.executable, SCRIPT, tmp_path], capture_output=True, text=True, check=False)

    places = [line.partition(": ")[0] for line in done.stdout.splitlines()]
    assert (done.returncode, places) == (1, [f"{tmp_path}/feature.py:{line}" for line in (3, 4, 5, 6)])
