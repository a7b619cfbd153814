"""The rules of deleting, on every layout to which each applies."""

from contextlib import closing
from datetime import timedelta

from ebbtide_store import Swept
from ebbtide_store.db.database import Database
from ebbtide_store.holds import records as holds
from tests.layouts.support import KEEP, OLD, RECENT, WINDOW, kept, logged, on
from tests.layouts.writes import WRITES, fill
from tests.support.data import DAY, NOW
from tests.support.stores import Context
from tests.support.stores.base import SECRET

SECOND = timedelta(seconds=1)
AWKWARD = [
    "",
    " ",
    "%",
    "_",
    "it's",
    '"',
    "a\\b",
    "%(x)s",
    ":x",
    "$$",
    "{0}",
    "ø日本🙂",
    "a\nb",
    "007",
    "NULL",
]
SWEEPABLE = ["completed", "failed", "canceled", "rejected", "input_required", "auth_required"]
UNFINISHED = ["submitted", "working", "unknown"]


def times(size, n):
    return sum([size] * n, Swept())


@on()
def test_exactly_the_contexts_idle_past_the_window_go_whatever_their_ids(site, tables):
    tables.add_many(Context(id + suffix, RECENT) for id in AWKWARD for suffix in "xX")
    tables.add_many([Context("7", RECENT), Context("at the cutoff", NOW - WINDOW)])
    survivors = tables.dump()
    ids = [id for id in AWKWARD if id or tables.has_blank_ids]
    gone = tables.add_many([*(Context(id, OLD) for id in ids), Context("past", NOW - WINDOW - SECOND)])
    everything = tables.dump()

    assert site.sweep(keep="").swept == Swept()
    dry = site.sweep(dry_run=True)
    assert tables.dump() == everything
    real = site.sweep()

    assert tables.dump() == survivors
    assert real.swept == dry.swept == times(tables.size, len(gone))
    audit = tables.query("SELECT tenant, owner, context, layout FROM ebbtide_audit WHERE action = 'sweep'")
    assert sorted(audit) == sorted((c.tenant, c.owner, c.id, tables.kind) for c in gone)


@on(modes=["fast", "sqlite"])
def test_a_write_keeps_its_context_in_the_middle_of_a_backlog_too(site, tables, monkeypatch):
    """There the listing skims, and leaves the times to the transaction."""
    monkeypatch.setattr("ebbtide_store.sweep.listing.PAGE_SIZE", 2)
    for n, statement in enumerate(WRITES[tables.kind]):
        tables.run(fill(statement, tables.add(f"m{n}", OLD), n))
    survivors = tables.dump()
    gone = tables.add_many(Context(id, OLD) for id in "abcdxy")

    result = site.sweep()

    assert tables.dump() == survivors
    assert (result.ok, result.swept, kept(result)) == (True, times(tables.size, len(gone)), {})


# Only the listing decides here, and it is the same on both of PostgreSQL's paths.
@on(modes=["fast", "sqlite"])
def test_a_write_to_any_part_keeps_the_whole_context(site, tables):
    for n, statement in enumerate(WRITES[tables.kind]):
        tables.run(fill(statement, tables.add(f"written {n}", OLD), n))
    survivors = tables.dump()
    tables.add("idle", OLD)

    done = site.command("sweep", "--now", NOW.isoformat(), "--json")

    assert (done.status, '"warning"' in done.err) == (0, False), done.err
    assert done.json["swept"] == vars(tables.size)
    assert tables.dump() == survivors


@on("has_tasks")
def test_only_finished_and_waiting_tasks_let_their_context_go(site, tables):
    # a2a-rs's tables admit no other state.
    blocking = UNFINISHED + ["paused", "", "completed "] * (tables.kind != "a2a-rs")
    tables.add_many(Context(state, OLD, state=state) for state in SWEEPABLE + blocking)

    result = site.sweep()

    assert tables.contexts() == set(blocking)
    assert kept(result) == {"unfinished": len(blocking)}


@on("has_tenant")
def test_each_tenant_has_its_own_window(site, tables):
    # Only the custom fixture's ids are unique across tenants.
    tenants = ["acme", "Acme", "it's 100%", "kept"]
    added = tables.add_many(Context(t if tables.kind == "custom" else "c", OLD, tenant=t) for t in tenants)

    # Two spellings are two tenants only if each has a section.
    windows = {"kept": "forever", "Acme": "41d", "acme": "30d"}
    sections = (f'[tenants.{tenant}]\nkeep_contexts = "{window}"\n' for tenant, window in windows.items())

    result = site.sweep(keep=KEEP + "".join(sections))

    assert tables.keys() == {(c.tenant, c.owner, c.id) for c in added if c.tenant in ("Acme", "kept")}
    assert result.by_tenant == {"acme": tables.size, "it's 100%": tables.size}


@on(kinds=["a2a-sdk", "adk"])
def test_one_id_under_two_owners_is_two_contexts(site, tables):
    anonymous = [Context("c", OLD, owner=None), Context("d", RECENT, owner=None)] * (tables.kind == "a2a-sdk")
    owned = [Context("c", OLD), Context("c", RECENT, owner="u2"), Context("c", RECENT, owner="")]
    added = tables.add_many([*owned, Context("d", OLD, owner=""), *anonymous])

    site.sweep()

    assert tables.keys() == {(c.tenant, c.owner, c.id) for c in added if c.at == RECENT}


@on("has_user_state")
def test_user_state_has_a_window_of_its_own(site, tables):
    # An owner's name can equal a context's id.
    tables.add("idle", OLD, owner="idle")
    tables.add("ancient", RECENT, owner="ancient")
    for owner, age in {"idle": 40, "ancient": 200, "recent": 1}.items():
        tables.add_user_state(owner, NOW - age * DAY)
    both = KEEP + 'keep_user_state = "180d"\n'

    assert site.sweep(keep=both).swept == tables.size + Swept(state_keys=1)

    assert (tables.contexts(), tables.user_states()) == ({"ancient"}, {"idle", "recent"})
    assert site.sweep(keep=both).swept == Swept()


@on("has_janitor")
def test_the_janitor_takes_finished_tasks_and_leaves_their_conversation(site, tables):
    tables.add_many(Context(state, RECENT, state=state) for state in SWEEPABLE + UNFINISHED)
    tables.add("just now", NOW)
    table = next(name for name in tables.links if name.endswith("tasks"))

    result = site.sweep("janitor", keep='[defaults]\nkeep_finished_tasks = "1h"\n')

    assert result.swept == Swept(tasks=4)
    left = {id for (id,) in tables.query(f"SELECT context_id FROM {table}")}
    assert left == {"input_required", "auth_required", *UNFINISHED, "just now"}
    messages = next(name for name in tables.links if name.endswith("messages"))
    assert len(tables.dump()[messages]) == 2 * 10


@on(kinds=["a2a-sdk", "adk", "langgraph", "openai-agents", "a2a-rs", "custom"], modes=["sqlite"])
def test_a_window_that_does_not_apply_deletes_nothing_and_says_so(site, tables):
    tables.add("c", OLD)
    before = tables.dump()

    done = site.command("janitor", keep='[defaults]\nkeep_finished_tasks = "1h"\nkeep_user_state = "1d"\n')

    assert (done.status, tables.dump()) == (0, before)
    expected = ["keep_finished_tasks"] + ["keep_user_state"] * (not tables.has_user_state)
    assert [entry["advice"].split()[0] for entry in logged(done, "window_does_not_apply")] == expected


@on()
def test_a_context_that_cannot_be_deleted_stays_whole_and_stops_no_other(site, tables):
    tables.add("b", OLD)
    whole = tables.dump()
    tables.add_many([Context("a", OLD), Context("c", OLD)])
    site.after_deleting("b", tables.pick(f"RAISE '{SECRET}'", f"SELECT RAISE(ABORT, '{SECRET}')"))

    result = site.run()

    assert tables.dump() == whole
    assert result.swept == times(tables.size, 2)
    assert [(each["layout"], each["context"]) for each in result.failed] == [(tables.kind, "b")]
    assert SECRET not in str(result.as_json())


@on()
def test_holds_keep_their_context_and_their_owners(site, tables):
    tables.add_many([Context("held", OLD), Context("free", OLD), Context("theirs", OLD, owner="u2")])
    scopes = [{"context": "held"}] + [{"owner": "u2"}] * tables.has_owner
    with closing(Database(site.url)) as database:
        for scope in scopes:
            holds.add(database, tables.tenant, **scope, reason="a dispute", actor="test")

    result = site.sweep()

    assert tables.contexts() == ({"held", "theirs"} if tables.has_owner else {"held"})
    assert kept(result) == {"held": len(scopes)}
