import json

from ebbtide_store import Store, Swept

from .base import SECRET, Fixture, naive


class Native(Fixture):
    kind = "native"
    has_tenant = has_owner = has_tasks = has_user_state = has_janitor = True
    size = Swept(contexts=1, tasks=1, messages=2, digests=1, state_keys=1)
    links = {
        "ebbtide_contexts": "tenant id",
        "ebbtide_tasks": "tenant id",
        "ebbtide_push_configs": "tenant task_id",
        "ebbtide_messages": "tenant context_id",
        "ebbtide_digests": "tenant context_id",
        "ebbtide_context_state": "tenant context_id",
    }

    def create(self, *, indexed=True):
        Store.open(self.url).close()
        return self

    def time(self, at):
        return self.pick(at, naive(at))

    def rows(self, c):
        at, mine = self.time(c.at), {"tenant": c.tenant, "data": json.dumps({"text": SECRET})}
        root = {"tenant": c.tenant, "owner": c.owner, "created_at": at, "updated_at": at}
        inside = mine | {"context_id": c.id}
        yield "ebbtide_contexts", root | {"id": c.id}
        yield "ebbtide_tasks", root | inside | {"id": c.task, "state": c.state, "version": 1}
        config = {"task_id": c.task, "id": "p", "owner": c.owner or "", "updated_at": at}
        yield "ebbtide_push_configs", mine | config
        for n in range(c.messages):
            yield "ebbtide_messages", inside | {"seq": n + 1, "created_at": at}
        yield "ebbtide_digests", inside | {"through_seq": 0, "created_at": at}
        yield "ebbtide_context_state", inside | {"name": "topic"}

    def add_user_state(self, owner, at, tenant="acme"):
        who = {"tenant": tenant, "owner": owner}
        self.insert(
            ("ebbtide_users", who | {"updated_at": self.time(at)}),
            ("ebbtide_user_state", who | {"name": "language", "data": json.dumps(SECRET)}),
        )

    def user_states(self):
        return {owner for (owner,) in self.query("SELECT owner FROM ebbtide_user_state")}
