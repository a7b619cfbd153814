"""`keep_history` in the reports, the brake, the audit and the service."""

from datetime import timedelta

import pytest

from tests.langgraph.support import KEEP, LABELS, WINDOW, after, mark, on
from tests.service.support import Replica
from tests.support.data import Clock


@pytest.fixture
def talked(site):
    """Two threads of 12 checkpoints, of which only the newest is needed."""
    site.chat.talk("a", 4, org="acme", user="ann")
    site.chat.talk("g", 4, org="globex", user="bob")
    return site


def soon():
    return (mark() + WINDOW).isoformat()


def test_the_plan_a_dry_run_and_explain_foretell_what_the_sweep_takes(talked):
    plan = talked.command("plan", "--now", soon(), "--json", layout=LABELS).json
    effect = plan["tenants"]["acme"]["keep_history"]
    assert (effect["total"], effect["now"], effect["kept"]["needed"]) == (12, 11, 1)
    assert 0 < effect["bytes"] < plan["bytes"]
    explained = talked.command("explain", "a", "--tenant", "acme", "--now", soon(), layout=LABELS).out
    assert "12 checkpoints" in explained and "keep_history = 1m would take 11 checkpoints" in explained
    assert "would delete 22 checkpoints" in talked.command("plan", "--now", soon(), layout=LABELS).out

    dry, real = (talked.sweep(layout=LABELS, dry_run=dry).as_json() for dry in (True, False))
    assert plan["swept"] == dry["swept"] == real["swept"]
    assert (real["trimmed"], real["swept"]["contexts"], talked.counts()) == (22, 0, {"a": 1, "g": 1})
    audited = talked.sql("SELECT context, contexts, messages, reason FROM ebbtide_audit WHERE messages > 0")
    assert sorted(audited) == [(thread, 0, 11, "keep_history = 1m") for thread in "ag"]


def test_the_history_of_a_thread_that_goes_whole_is_counted_once(talked):
    keep = KEEP + '[tenants.acme]\nkeep_contexts = "1min"\n'
    plan = talked.command("plan", "--now", soon(), "--json", keep=keep, layout=LABELS).json
    dry, real = (talked.sweep(keep=keep, layout=LABELS, dry_run=dry).as_json() for dry in (True, False))
    assert plan["swept"] == dry["swept"] == real["swept"]
    assert (real["swept"]["messages"], talked.counts()) == (23, {"g": 1})


def test_the_doctor_weighs_the_history_before_any_window_is_set(talked):
    checks = talked.command("doctor", "--json", keep="", layout=LABELS).json["findings"]
    assert [each for each in checks if "is history, in 22 superseded checkpoints" in each["message"]]


@pytest.mark.parametrize("stop", [("pause",), ("hold", "add", "--reason", "a case", "--owner", "ann")])
def test_a_pause_and_a_hold_stop_it(talked, stop):
    talked.command(*stop, "--tenant", "acme", layout=LABELS)
    talked.sweep(layout=LABELS)
    assert talked.counts() == {"a": 12, "g": 1}


@on("sqlite")
def test_a_thread_whose_id_is_a_blob_does_not_escape_its_hold(talked):
    talked.sql("UPDATE checkpoints SET thread_id = CAST(thread_id AS BLOB) WHERE thread_id = 'a'")
    talked.command("hold", "add", "--reason", "a case", "--tenant", "acme", "--context", "a", layout=LABELS)

    talked.run(layout=LABELS)

    assert talked.counts() == {b"a": 12, "g": 1}


def test_a_shorter_window_waits_for_approval(talked):
    talked.sweep(keep='[defaults]\nkeep_history = "30d"', layout=LABELS)
    braked = talked.run(layout=LABELS).braked
    assert {(cut.tenant, cut.window) for cut in braked} == {
        ("acme", "keep_history"),
        ("globex", "keep_history"),
    }
    assert talked.counts() == {"a": 12, "g": 12}
    talked.command("approve", "--tenant", "acme", "--yes", layout=LABELS)
    talked.run(layout=LABELS)
    assert talked.counts() == {"a": 1, "g": 12}


def test_the_service_trims_and_counts_apart_from_deleted_contexts(talked, tmp_path):
    clock, policy = Clock(mark()), talked.text(KEEP + 'sweep_schedule = "every 2m"', LABELS)
    worker = Replica(talked.url, clock, tmp_path / "worker.toml", policy)
    talked.callback(worker.database.close)
    worker.turn()
    clock.now += timedelta(minutes=2)
    assert worker.turn() == ["acme", "globex"]
    worker.scrape()
    assert worker.series("trimmed_total") == {"acme": 11, "globex": 11}
    assert worker.series("swept_total", kind="contexts") == {"acme": 0, "globex": 0}
    assert worker.series("layout_bytes", "layout")["langgraph"] > 0
    assert (talked.counts(), talked.chat.state("a")) == ({"a": 1, "g": 1}, after(4))
    clock.now += timedelta(minutes=2)
    assert worker.turn() == []
