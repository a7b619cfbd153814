"""The cases of the `litellm` preset, on the tables that LiteLLM's own migrations make."""

import psycopg
import pytest

from ebbtide_store.layouts.preset import Preset
from tests.layouts import test_litellm as special
from tests.layouts import test_presets as common
from tests.programs.support import found_by_the_doctor, installed, on

pytestmark = pytest.mark.slow

# The columns by which a table names a request, a session or an end user.
NAMING = "SELECT table_name FROM information_schema.columns WHERE column_name IN ({})".format(
    "'request_id', 'session_id', 'end_user', 'end_user_id'"
)
# Their `request_id` is that of a request for a budget or for access.
UNRELATED = {"LiteLLM_CustomerBudgetIncreaseRequest", "LiteLLM_UserNotifications"}


@pytest.fixture
def tables(site):
    with psycopg.connect(site.url, autocommit=True) as connection:
        for migration in sorted(installed("litellm").rglob("migration.sql")):
            connection.execute(migration.read_text())
    return site.store


@on("litellm", "installed_pg")
@pytest.mark.parametrize(
    "case",
    [
        common.test_the_rules_of_age_and_of_holds,
        common.test_a_write_to_any_part_keeps_a_context_and_the_trash_gives_back_the_rest,
        common.test_redaction_takes_all_the_words_of_an_idle_context_and_the_trash_gives_them_back,
        common.test_erasure_takes_a_persons_contexts_and_memory_and_no_one_elses,
        special.test_a_context_is_one_end_users_session_or_a_request_with_none,
        special.test_accounting_that_is_not_applied_keeps_its_session,
    ],
)
def test_on_the_real_tables(site, tables, case):
    case(site, tables)


@on("litellm", "installed_pg")
def test_every_table_that_names_a_request_or_an_end_user_is_accounted_for(site, tables):
    assert found_by_the_doctor(site) == "[layouts.litellm]\n"
    preset = Preset.model_validate({"kind": "litellm"})

    naming = {name for (name,) in tables.query(NAMING) if name.startswith("LiteLLM")}

    assert naming - preset.table_names - set(preset.leave) == UNRELATED
    assert {*preset.table_names, *preset.leave} <= {
        name for (name,) in tables.query("SELECT tablename FROM pg_tables")
    }


@on("litellm", "installed_pg")
def test_the_routers_copy_of_a_turn_goes_with_the_last_session_of_that_id(site, tables):
    for id in ("alone", "shared"):
        tables.add(id, common.OLD)
        router = {"router_name": "r", "model_name": "m", "classified_type": "t"}
        tables.insert(("LiteLLM_AdaptiveRouterSession", router | {"session_id": id}))
    tables.add("shared", common.RECENT, owner="u2")

    site.sweep()

    assert tables.query('SELECT session_id FROM "LiteLLM_AdaptiveRouterSession"') == [("shared",)]
