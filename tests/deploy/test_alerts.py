"""Every alert through `promtool test rules`, firing and quiet.

A case gives series, sampled every five minutes from time 0, a time, and the labels of all that fires then.
"""

import json
import re

import pytest
import yaml

from tests.deploy.support import ALERTS, LEAST, MONITORED, ROOT, render, run
from tests.support.deployment import Deployment
from tests.support.servers import program

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
NAMES = [rule["alert"] for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]]
JOB, OTHER = "ebbtide/agents/main-ebbtide", "ebbtide-other"


def series(name, values, **labels):
    """A number is held for the whole case; text is in promtool's notation."""
    name = name if name == "up" else f"ebbtide_{name}"
    samples = values if isinstance(values, str) else f"{values}x900"
    return {"series": selector(name, {"job": JOB, "instance": "a"} | labels), "values": samples}


def selector(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def overdue(tenant, seconds, interval, **labels):
    return [
        series("overdue_seconds", seconds, tenant=tenant, **labels),
        series("schedule_interval_seconds", interval, tenant=tenant, operation="sweep", **labels),
        series("schedule_interval_seconds", 300, tenant=tenant, operation="janitor", **labels),
    ]


def due(tenant, at, **labels):
    return series("success_due_timestamp_seconds", at, tenant=tenant, operation="sweep", **labels)


def paused(tenant, since=0, **labels):
    return series("paused_since_timestamp_seconds", since, tenant=tenant, **labels)


def gauge_cases(name, **labels):
    """For an alert on a gauge above zero, which two replicas both show."""
    return [
        ([series(name, 1, instance=instance, **labels) for instance in "ab"], "2h", [labels]),
        ([series(name, 0, **labels)], "2h", []),
        ([series(name, "1 0x30", **labels)], "2h", []),
    ]


def age_cases(name, limit, **labels):
    return [([series(name, limit + 1, **labels)], "2h", [{}]), ([series(name, limit, **labels)], "2h", [])]


NIGHTLY, WEEKLY = {"tenant": "nightly"}, {"tenant": "weekly"}
SWEEP = {"operation": "sweep"}
A, B = {"instance": "a"}, {"instance": "b"}
UNFINISHED = {"tenant": "t", "reason": "unfinished"}
CASES = {
    "EbbtideDataOverdue": [
        ([*overdue("nightly", 3 * DAY, DAY), *overdue("weekly", 3 * DAY, WEEK)], "1h", [NIGHTLY]),
        (overdue("weekly", 15 * DAY, WEEK), "1h", [WEEKLY]),
        (overdue("nightly", DAY + HOUR, DAY), "1h", []),
        ([*overdue("nightly", 3 * DAY, DAY), *overdue("nightly", 0, WEEK, job=OTHER)], "1h", [NIGHTLY]),
    ],
    "EbbtideNoSuccessfulRun": [
        ([due("nightly", 2 * DAY), due("weekly", 2 * WEEK)], "47h", []),
        ([due("nightly", 2 * DAY), due("weekly", 2 * WEEK)], "50h", [NIGHTLY | SWEEP]),
        ([due("weekly", f"{2 * WEEK}x4100")], "338h", [WEEKLY | SWEEP]),
        ([due("nightly", 0), due("nightly", DAY, instance="b")], "2h", []),
        ([due("nightly", 0), due("weekly", 0), paused("weekly")], "2h", [NIGHTLY | SWEEP]),
        ([due("nightly", 0), paused("*")], "2h", []),
        ([due("__other__", 0), paused("__other__")], "2h", [{"tenant": "__other__"} | SWEEP]),
        (
            [due("nightly", 0), due("nightly", DAY, job=OTHER), paused("*", job=OTHER)],
            "2h",
            [NIGHTLY | SWEEP],
        ),
    ],
    "EbbtideWorkerAbsent": [
        ([series("up", 1), series("up", 0, **B)], "1h", []),
        ([series("up", "1 0 1x20")], "15m", []),
        ([series("up", 0), series("up", 1, job=OTHER)], "1h", [{}]),
        ([series("up", "1 stale"), series("up", 1, job=OTHER)], "1h", [{}]),
    ],
    "EbbtideReplicaDown": [
        ([series("up", 1), series("up", 0, **B)], "1h", [B]),
        ([series("up", 0), series("up", 1, job=OTHER)], "1h", []),
    ],
    "EbbtideTicksStopped": [
        ([series("last_tick_timestamp_seconds", "0+300x20")], "1h", []),
        (
            [
                series("last_tick_timestamp_seconds", "0+300x20"),
                series("last_tick_timestamp_seconds", 60, **B),
            ],
            "1h",
            [B],
        ),
    ],
    "EbbtideDatabaseDown": [
        ([series("database_up", 0), series("database_up", 1, **B)], "1h", [A]),
        ([series("database_up", "1 0 1x20")], "15m", []),
    ],
    "EbbtideGaugesStale": [
        ([series("survey_timestamp_seconds", 60)], "2h", [{}]),
        ([series("survey_timestamp_seconds", "-900+300x30")], "2h", []),
    ],
    "EbbtideContextsQuarantined": [
        ([series("failed_contexts", 2, tenant="t", state="quarantined")], "1h", [{"tenant": "t"}]),
        ([series("failed_contexts", 2, tenant="t", state="retrying")], "1h", []),
    ],
    "EbbtideContextsBlocked": [
        ([series("blocked_contexts", 1, **UNFINISHED)], "23h", []),
        ([series("blocked_contexts", "1x100 stale _ 1x300", **UNFINISHED)], "25h", [UNFINISHED]),
        ([series("blocked_contexts", 1, tenant="t", reason=why) for why in ("held", "kept")], "25h", []),
    ],
    "EbbtidePolicyInvalid": [
        ([series("policy_valid", 1), series("policy_valid", 0, **B)], "1h", [{}]),
        ([series("policy_valid", 1)], "1h", []),
    ],
    "EbbtidePausedForLong": [
        ([paused("*"), paused("t", since=3 * HOUR)], "25h", [{"tenant": "*"}]),
        ([paused("*")], "23h", []),
    ],
    "EbbtideBrakeWaiting": gauge_cases("brake_waiting", tenant="t"),
    "EbbtideLayoutStopped": gauge_cases("layout_stopped", layout="adk"),
    "EbbtideTablesUnaccounted": gauge_cases("unaccounted_tables", layout="chats"),
    "EbbtideLayoutUnswept": gauge_cases("unswept_layout", layout="adk"),
    "EbbtidePolicyFilesDiffer": gauge_cases("policy_files_differ"),
    "EbbtideWindowUnusable": gauge_cases("window_unusable", tenant="t"),
    "EbbtideTrashOverdue": age_cases("trash_overdue_seconds", HOUR),
    "EbbtideErasureLate": [
        *age_cases("oldest_open_erasure_seconds", HOUR, state="working"),
        ([series("oldest_open_erasure_seconds", WEEK, state="held")], "2h", []),
    ],
    "EbbtideErasureHeldForLong": age_cases("oldest_open_erasure_seconds", 25 * DAY, state="held"),
    "EbbtideErasurePartial": gauge_cases("partial_erasures"),
    "EbbtideJournalOutOfStep": [
        ([series("journal_in_step", 1), series("journal_in_step", 0, **B)], "1h", [{}]),
        ([series("journal_in_step", 1)], "1h", []),
    ],
    "EbbtideEventsUndelivered": age_cases("oldest_undelivered_event_seconds", HOUR),
    "EbbtideResumeCopyWaiting": [
        ([series("resume_copies_waiting", 1, grants="GRANT")], "1h", [{"grants": "GRANT"}]),
        ([series("resume_copies_waiting", 0)], "1h", []),
    ],
    "EbbtideFilesUndeleted": age_cases("oldest_undeleted_file_seconds", HOUR),
}


def promtool_case(alert, inputs, at, firing):
    query = (
        f'sum without (alertname, alertstate, severity) (ALERTS{{alertname="{alert}", alertstate="firing"}})'
    )
    samples = [{"labels": selector("", {"job": JOB} | labels), "value": 1} for labels in firing]
    check = {"expr": query, "eval_time": at, "exp_samples": samples}
    return {"interval": "5m", "input_series": inputs, "promql_expr_test": [check]}


def promtool_test(folder, groups, cases):
    (folder / "rules.json").write_text(json.dumps({"groups": groups}))
    suite = {"rule_files": ["rules.json"], "evaluation_interval": "5m", "tests": cases}
    (folder / "suite.json").write_text(json.dumps(suite))
    return run(program("promtool"), "test", "rules", folder / "suite.json")


@pytest.fixture(scope="module", params=["file", "chart"])
def groups(request):
    if request.param == "file":
        return yaml.safe_load(ALERTS.read_text())["groups"]
    return render(LEAST | MONITORED)["PrometheusRule"]["spec"]["groups"]


@pytest.mark.parametrize("alert", NAMES)
def test_an_alert_fires_when_it_should_and_only_then(groups, alert, tmp_path):
    assert {bool(firing) for _, _, firing in CASES[alert]} == {True, False}
    alone = [{"name": "ebbtide", "rules": [rule for rule in groups[0]["rules"] if rule["alert"] == alert]}]
    assert "SUCCESS" in promtool_test(tmp_path, alone, [promtool_case(alert, *case) for case in CASES[alert]])


def test_a_worker_that_was_never_scraped_is_absent(groups, tmp_path):
    query = 'count(ALERTS{alertname="EbbtideWorkerAbsent", alertstate="firing"})'
    check = {"expr": query, "eval_time": "1h", "exp_samples": [{"labels": "{}", "value": 1}]}
    case = {"interval": "5m", "promql_expr_test": [check]}
    assert "SUCCESS" in promtool_test(tmp_path, groups, [case])


def test_each_alert_links_to_its_runbook_entry():
    assert re.findall(r"^## (Ebbtide\w+)$", (ROOT / "docs" / "runbook.md").read_text(), re.M) == NAMES
    links = re.findall(r"runbook_url: (\S+)", ALERTS.read_text())
    assert links == [f"docs/runbook.md#{name.lower()}" for name in NAMES]


def test_the_runbook_names_real_commands_and_options(sqlite_url, tmp_path):
    commands = set(re.findall(r"`ebbtide\s+([^`]+)`", (ROOT / "docs" / "runbook.md").read_text()))
    assert "failures retry" in commands
    for command in commands:
        assert Deployment(tmp_path, sqlite_url).command(*command.split(), "--help").status == 0, command
