"""The inventory finds every table that concerns a conversation or a person, and what accounts for it."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from ebbtide_schedules.policy.policy_file import parse
from ebbtide_store.db.database import Database
from ebbtide_store.layouts.binding import Binder
from ebbtide_worker.bound_policy import bind
from ebbtide_worker.inventory import inventory_of
from tests.layouts.support import KEEP, OLD, RECENT, only
from tests.schema.support import ids, on_delete

LAYOUT = """
[layouts.chats]
kind = "custom"
table = "chats"
key = "id"
time = "at"
tenant = "org_id"
owner = "user_id"
{more}
[[layouts.chats.children]]
table = "messages"
key = "chat_id"
"""


@pytest.fixture
def app(site):
    site.store.run(
        "CREATE TABLE users (id integer PRIMARY KEY, email text)",
        "CREATE TABLE chats (id text PRIMARY KEY, org_id text, user_id integer REFERENCES users, "
        "at timestamptz)",
        "CREATE TABLE messages (id text PRIMARY KEY, chat_id text REFERENCES chats)",
        "INSERT INTO users VALUES (1, 'ann@example.test'), (2, 'bo@example.test')",
        f"INSERT INTO chats VALUES ('old', 'acme', 1, '{OLD}'), ('live', 'acme', 2, '{RECENT}')",
        "INSERT INTO messages SELECT 'in ' || id, id FROM chats",
    )
    return site.store


def inventory(site, more="", after="", url=None, statements=None, **how):
    policy = parse(KEEP + LAYOUT.format(more=more) + after, "policy").policy
    with closing(Database(url or site.url, access="read")) as database:
        if statements is not None:
            sa.event.listen(
                database.engine, "before_cursor_execute", lambda *sent: statements.append(sent[2])
            )
        bound = bind(database, Binder(database), policy, deleting=False, sweeping=False)
        return {each.label: each for each in inventory_of(bound, **how)}


def links(table):
    return [(each.role, *each.columns, each.evidence) for each in table.references]


@only("custom", "fast", "sqlite")
def test_tables_are_found_by_keys_by_triggers_and_by_names_with_values(site, app):
    app.run(
        "CREATE TABLE notes (id integer, org_id text, writer integer REFERENCES users)",
        "CREATE TABLE reactions (about text REFERENCES messages)",
        'CREATE TABLE ratings ("sourceChatId" text)',
        "CREATE TABLE pins (message_id text)",
        "CREATE TABLE newsletter (email text)",
        "CREATE TABLE archive (chat_id text)",
        "CREATE TABLE totals (n integer)",
        "CREATE TABLE logins (session_id text)",
        "CREATE TABLE stars (owner_id integer)",
        "CREATE TABLE sellers (id integer PRIMARY KEY)",
        "CREATE TABLE shops (owner_id integer REFERENCES sellers)",
        "INSERT INTO ratings VALUES ('live'), ('long gone')",
        "INSERT INTO pins VALUES ('in old')",
        "INSERT INTO newsletter VALUES ('bo@example.test')",
        "INSERT INTO logins VALUES ('cookie')",
        "INSERT INTO stars VALUES (1), (700), (800)",
        "INSERT INTO sellers VALUES (1)",
        "INSERT INTO shops VALUES (1)",
    )
    on_delete(app, "messages", "UPDATE totals SET n = n - 1")

    found = inventory(site, after='[people]\ntable = "users"\nkey = "id"\nfind_by = "email"')

    assert {name: links(each) for name, each in found.items() if each.standing == "open"} == {
        "notes": [("owner", "writer", "foreign key")],
        "reactions": [("row", "about", "foreign key")],
        "ratings": [("context", "sourceChatId", "values")],
        "pins": [("row", "message_id", "values")],
        "newsletter": [("row", "email", "values")],
        "archive": [("context", "chat_id", "name")],
        "logins": [("context", "session_id", "name")],
        "totals": [],
    }
    assert {name for name, each in found.items() if not each.confirmed} == {"archive", "logins"}
    assert found["notes"].tenant_column == "org_id"
    assert found["totals"].changed_by == ("the trigger hook on messages",)
    assert found["totals"].policy_lines == {"may_change": 'may_change = ["totals"]'}


@only("custom", "fast", "sqlite")
def test_each_table_has_the_standing_that_the_policy_gives_it(site, app):
    app.run(
        *(
            f"CREATE TABLE {name} (chat_id text REFERENCES chats ON DELETE CASCADE)"
            for name in ("sums", "bills")
        ),
        "CREATE TABLE plans (org text, days integer, user_id integer)",
    )
    windows = (
        '[windows_from]\ntable = "plans"\ntenant = "org"\nkeep_contexts = "days"\nunit = "d"\nat_least = "1d"'
    )

    found = inventory(site, 'may_change = ["sums"]\nleave = ["bills", "absent"]', windows)

    assert {name: each.standing for name, each in found.items()} == {
        "chats": "layout",
        "messages": "layout",
        "users": "accounts",
        "plans": "windows_from",
        "sums": "may_change",
        "bills": "leave",
    }
    assert found["sums"].policy_lines["leave"] == 'leave = ["bills", "sums"]'
    assert (found["sums"].change_allowed, found["bills"].change_allowed) == (True, False)


@only("custom", "fast", "sqlite")
def test_the_printed_lines_settle_every_open_table_and_sweep_it(site, app):
    app.run(
        "CREATE TABLE notes (org_id text, user_id integer)",
        'CREATE TABLE "odd ""one" (id text, chat text REFERENCES chats ON DELETE CASCADE)',
        "CREATE TABLE pins (id text, message_id text)",
        "INSERT INTO notes VALUES ('acme', 1)",
        'INSERT INTO "odd ""one" SELECT id, id FROM chats',
        "INSERT INTO pins SELECT chat_id, id FROM messages",
    )
    lines = "\n".join(
        each.policy_lines["erase"] for each in inventory(site).values() if each.standing == "open"
    )

    assert {each.standing for each in inventory(site, after=lines).values()} == {"layout", "accounts"}
    site.sweep(section=LAYOUT.format(more="") + lines)
    assert ids(app) == ids(app, "pins") == ids(app, '"odd ""one"') == {"live"}


@only("custom", "fast")
def test_other_schemas_are_searched_and_a_table_that_cannot_be_read_is_marked(site, app, role):
    app.run(
        "CREATE SCHEMA crm",
        "CREATE SCHEMA hidden",
        "CREATE TABLE crm.calls (user_id integer) PARTITION BY LIST (user_id)",
        "CREATE TABLE crm.rest PARTITION OF crm.calls DEFAULT",
        "CREATE TABLE crm.secrets (user_id integer)",
        "CREATE TABLE crm.filtered (user_id integer)",
        "ALTER TABLE crm.filtered ENABLE ROW LEVEL SECURITY",
        "CREATE TABLE hidden.cards (holder integer REFERENCES users)",
        "CREATE TABLE hidden.other_app (user_id integer)",
        "INSERT INTO crm.calls VALUES (1)",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}",
        f"GRANT USAGE ON SCHEMA crm TO {role}",
        f"GRANT SELECT ON crm.calls, crm.filtered TO {role}",
    )

    found = inventory(site, url=site.deployment.environment["EBBTIDE_DATABASE_URL"])

    assert {name: each.readable for name, each in found.items() if each.standing == "open"} == {
        "crm.calls": True,
        "crm.secrets": False,
        "crm.filtered": False,
        "hidden.cards": False,
    }
    assert found["hidden.cards"].policy_lines == {"leave": 'leave = ["hidden.cards"]'}
    assert inventory(site, 'leave = ["hidden.cards"]')["hidden.cards"].standing == "leave"


@only("custom", "fast", "sqlite")
@pytest.mark.parametrize("count", [100, pytest.param(3000, marks=pytest.mark.slow)])
def test_unrelated_tables_add_no_statement(site, app, count):
    few, many = [], []
    inventory(site, statements=few)
    for start in range(0, count, 500):
        numbers = range(start, min(count, start + 500))
        app.run(*(f"CREATE TABLE stock{n} (id integer, shelf_id integer, price integer)" for n in numbers))

    assert inventory(site, statements=many).keys() == {"chats", "messages", "users"}
    assert len(many) == len(few)
