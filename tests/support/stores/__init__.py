"""One fixture class for each layout, all with the same interface. None imports a framework.

    @pytest.mark.parametrize(("url", "kind"), EVERYWHERE, indirect=["url"])
    def test_something(deployment, kind):
        store = STORES[kind](deployment.url).create()
        store.add("c1", NOW - 40 * DAY, owner="u1", state="working")
        deployment.policy('[defaults]\\nkeep_contexts = "30d"\\n' + store.section())
        ...
        assert store.contexts() == {"c1"}

| member | meaning |
|---|---|
| `create(indexed=True)` | makes the framework's tables; `indexed` adds the indexes that ebbtide asks for |
| `ddl()` | the framework's own statements, for this database |
| `section(**options)` | the policy's `[layouts.NAME]` section |
| `add(id, at, tenant=, owner=, state=, messages=)` | a context with a row in every table, all written `at` |
| `add_many(contexts)` | the same for many `Context`s, in one transaction |
| `add_user_state(owner, at, tenant=)`, `user_states()` | one key of state; the owners who have any |
| `contexts()`, `keys()` | the ids, or `(tenant, owner, id)`, of added contexts with a row in any table |
| `dump()` | every row of every table, to show that nothing changed |
| `size` | the `Swept` that one context of two messages adds up to |
| `tenant` | the tenant of a context added without one: "acme", or "default" where the tables record none |
| `has_tenant`, `has_owner`, `has_tasks`, `has_user_state`, `has_janitor`, `on_sqlite` | what it supports |

`PRESETS` has the same for the presets, which only the tests that name them run on.
An owner or a state that the layout cannot record is dropped. States are spelt as `native` spells them.
"""

from .a2a_rs import A2aRs
from .a2a_sdk import A2aSdk
from .adk import Adk
from .base import Context, Fixture
from .custom import Custom
from .langgraph import LangGraph
from .milo import Milo
from .native import Native
from .openai_agents import OpenAiAgents
from .presets import PRESETS

STORES = {each.kind: each for each in (Native, A2aSdk, Adk, LangGraph, OpenAiAgents, A2aRs, Milo, Custom)}


def everywhere(*features, among=STORES):
    """(database, kind) for each layout that has these features, on each database that it runs on."""
    return [
        (database, kind)
        for kind, store in among.items()
        for database in ("pg", "sqlite")[: 1 + store.on_sqlite]
        if all(getattr(store, feature) for feature in features)
    ]


EVERYWHERE = everywhere()

__all__ = ["EVERYWHERE", "PRESETS", "STORES", "Context", "Fixture", "everywhere"]
