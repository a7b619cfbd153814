"""Every context in a table is in the plan: it is swept, or counted as kept with its reason."""

import pytest

from tests.outbox.support import LAYOUT
from tests.support.data import sql
from tests.support.operator import EACH_LAYOUT, ago

KEYED = LAYOUT.partition("[[")[0].replace('key = "id"', 'key = ["org", "id"]')


def planned(site):
    plan = site.json("plan")
    effects = [tenant["keep_contexts"] for tenant in plan["tenants"].values()]
    kept = sum(sum(each["kept"].values()) for each in effects) + plan.get("unusable_tenant", 0)
    return sum(each["now"] for each in effects), kept


@pytest.mark.parametrize(("url", "kind"), EACH_LAYOUT, indirect=["url"])
def test_the_plan_adds_up_to_the_table(site):
    tenants = ["acme", "Acme", "acme ", "é", "a'b%"] if site.store.has_tenant else [site.tenant]
    for n, tenant in enumerate(tenants):
        site.add({f"old{n}": 40, f"new{n}": 1}, tenant=tenant)
    site.policy("30d")

    assert planned(site) == (len(tenants), len(tenants))


@pytest.mark.parametrize("chats", ["pg"], indirect=True)
@pytest.mark.parametrize("layout", [LAYOUT, KEYED], ids=["beside the key", "in the key"])
@pytest.mark.parametrize("column", ["citext", "label", "text COLLATE loose"])
def test_a_tenant_column_that_ignores_case(chats, layout, column):
    sql(chats.url, "CREATE EXTENSION citext; CREATE DOMAIN label AS citext")
    sql(
        chats.url,
        "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
    )
    sql(chats.url, f"ALTER TABLE chats ALTER org TYPE {column}; CREATE UNIQUE INDEX ON chats (org, id)")
    chats.policy(layout=layout)
    for id, tenant in enumerate(["acme", "Acme", "ACME", "zeta"]):
        chats.chat(f"old{id}", org=tenant)
    chats.chat("new", org="aCme", days=1)

    assert planned(chats) == (4, 1)
    chats.run("sweep")

    assert chats.left() == {"new"}


@pytest.mark.parametrize("chats", ["sqlite"], indirect=True)
@pytest.mark.parametrize("layout", [LAYOUT, KEYED], ids=["beside the key", "in the key"])
@pytest.mark.parametrize("column", ["text", "text COLLATE NOCASE", "text COLLATE RTRIM", ""])
def test_odd_tenants_on_sqlite(chats, layout, column):
    sql(chats.url, "DROP TABLE chats")
    sql(chats.url, f"CREATE TABLE chats (id text UNIQUE, org {column}, usr, at text, PRIMARY KEY (org, id))")
    chats.policy(layout=layout)
    tenants = ["acme", "Acme", "acme ", "ac\0me", "ac\0", 7, "7"]
    for id, tenant in enumerate(tenants):
        chats.chat(f"old{id}", org=tenant)
    chats.chat("new", org="ac\0me", days=1)

    assert planned(chats) == (len(tenants), 1)
    chats.run("sweep")

    assert chats.left() == {"new"}


@pytest.mark.parametrize("chats", ["sqlite"], indirect=True)
@pytest.mark.parametrize("tenant", ["x'ff'", "CAST(x'ff' AS text)", "hex(zeroblob(1001))"])
def test_a_tenant_whose_name_cannot_be_used_is_counted_as_kept(chats, tenant):
    chats.chat("plain")
    sql(chats.url, f"INSERT INTO chats VALUES ('odd', {tenant}, 'u1', :at)", {"at": ago(40).isoformat()})

    assert planned(chats) == (1, 1)
    chats.run("sweep")

    assert "1 context" in next(
        n["message"] for n in chats.json("status")["notices"] if n["check"] == "tenants"
    )
    assert chats.left() == {"odd"}
