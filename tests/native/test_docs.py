import re
from pathlib import Path

from tests.support.data import sql


def test_the_samples_in_the_manual_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "task-store.md").read_text()
    monkeypatch.chdir(tmp_path)
    for sample in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(sample, names := {})
    names["store"].close()
    stored = sql("sqlite:///ebbtide.db", "SELECT id, state FROM ebbtide_tasks ORDER BY id")
    assert stored == [("t1", "completed"), ("t2", "submitted")]
