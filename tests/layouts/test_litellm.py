"""What is special to LiteLLM. tests/programs runs these again on its real migrations."""

from tests.layouts.support import OLD, RECENT, kept, only
from tests.support.stores import Context

LOGS = '"LiteLLM_SpendLogs"'


@only("litellm", "fast", "plain")
def test_a_context_is_one_end_users_session_or_a_request_with_none(site, tables):
    live = [Context("same", RECENT, owner="u2"), Context("same", RECENT, tenant="other")]
    tables.add_many([Context("same", OLD), *live, Context("blank", OLD), Context("null", OLD)])
    tables.run(
        f"""UPDATE {LOGS} SET "endTime" = now() WHERE session_id ~ 'blank|null' AND request_id ~ '0$'""",
        f"UPDATE {LOGS} SET session_id = '', team_id = '', end_user = '' WHERE session_id = 'blank'",
        f"UPDATE {LOGS} SET session_id = NULL, team_id = NULL, end_user = NULL WHERE session_id = 'null'",
    )

    swept = site.sweep().swept

    assert (swept.contexts, swept.messages) == (3, 4)
    left = tables.query(f"SELECT team_id, end_user, session_id, right(request_id, 1) FROM {LOGS}")
    sessions = {(c.tenant or "acme", c.owner, "same", n) for c in live for n in "01"}
    assert set(left) == sessions | {("", "", "", "0"), (None, None, None, "0")}
    assert tables.query('SELECT count(*) FROM "LiteLLM_SpendLogToolIndex"') == [(6,)]


@only("litellm", "fast")
def test_accounting_that_is_not_applied_keeps_its_session(site, tables):
    for state in ("pending", "parked", "applied"):
        request = f"{tables.add(state, OLD).task}/1"
        tables.run(
            f"""UPDATE "LiteLLM_SpendLogDelivery" SET state = '{state}' WHERE request_id = '{request}'"""
        )

    assert kept(site.sweep()) == {"kept": 2}

    assert tables.contexts() == {"pending", "parked"}
