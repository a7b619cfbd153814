"""The two layouts under test, and how an agent writes to each."""

from ebbtide_store import Store
from tests.support import stores
from tests.support.data import sql


class _Swept:
    # The table with one row for each context, and one that a sweep deletes from before it.
    parent: str
    child: str
    # Its own, because one tenant's layouts are swept in turn, and both should be under way at each fault.
    tenants: tuple[str, ...]

    @property
    def tenant_with_trash(self):
        return self.tenants[0]

    def slow_down(self, seconds):
        """Each deletion and restore lingers half done, which is where a fault could tear it."""
        self.linger_for(seconds)
        self.run(
            f"CREATE TRIGGER linger AFTER DELETE ON {self.child} EXECUTE FUNCTION linger()",
            f"CREATE TRIGGER linger_too AFTER INSERT ON {self.child} "
            "WHEN (current_setting('application_name') = 'restore') EXECUTE FUNCTION linger()",
        )

    def linger_for(self, seconds):
        """Sets how long the triggers wait. Unlike dropping them, this needs no lock that a sweep holds."""
        self.run(
            "CREATE OR REPLACE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql "
            f"AS 'BEGIN PERFORM pg_sleep({seconds}); RETURN NULL; END'"
        )

    def present(self, ids):
        found = sql(self.url, f"SELECT id FROM {self.parent} WHERE id = ANY(:ids)", {"ids": list(ids)})
        return {id for (id,) in found}


class Native(_Swept, stores.Native):
    parent, child = "ebbtide_contexts", "ebbtide_messages"
    tenants = "acme", "globex"

    def create(self):
        self.store = Store.open(self.url, max_tasks=None)
        return self

    def write(self, context, token, random):
        tenant, owner = self.store.tenant(context.tenant), context.owner
        random.choice(
            [
                lambda: tenant.conversations.append(context.id, token, owner=owner),
                lambda: tenant.tasks.create(token, context_id=context.id, owner=owner, state="completed"),
                lambda: tenant.state.for_context(context.id, owner=owner).set(token, 1),
            ]
        )()


class A2aRs(_Swept, stores.A2aRs):
    parent, child = "contexts", "task_history"
    tenants = "initech", "hooli"
    has_tenant = True
    options = {"tenant_from": "prefix:/"}
    # As in a2a-rs, each takes no lock and commits by itself. The last two have no foreign key to wait on.
    _WRITES = (
        "task_history (task_id, context_id, status_state, message) VALUES (:task, :id, 'completed', :token)",
        "context_digests (context_id, covers_through_seq, summary) VALUES (:id, 2, :token)",
        "tasks (id, context_id, status_state) VALUES (:token, :id, 'completed')",
        "context_state (scope, scope_key, name, value) VALUES ('context', :id, :token, '1')",
    )

    def write(self, context, token, random):
        values = {"id": context.id, "task": context.task, "token": token}
        sql(self.url, f"INSERT INTO {random.choice(self._WRITES)}", values)
