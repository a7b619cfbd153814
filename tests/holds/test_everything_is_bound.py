"""Whatever keeps a live row also keeps its trash entry and its event, and is named on the receipt."""

import contextlib
import random
from itertools import product

import pytest
from sqlalchemy import select

from ebbtide_store.db.database import Database
from ebbtide_store.holds import records
from ebbtide_store.holds.matcher import Subject, is_held, with_covering_holds
from ebbtide_store.holds.table import holds
from ebbtide_store.sweep import listing
from ebbtide_store.sweep.outbox_tables import events
from ebbtide_store.sweep.trash_tables import trash
from tests.erasure.support import carry_on
from tests.journal.test_journal import BEHIND, back_up, journalled
from tests.outbox.support import LAYOUT
from tests.support.data import sql

# Each chat's tenant and owner, by its id.
CHATS = {f"c{n}": names for n, names in enumerate(product(["acme", "zeta", None], ["u1", "U1", "u2", None]))}
POLICIES = {
    "labelled": {"layout": LAYOUT},
    "claimed": {"layout": LAYOUT, "top": "[tenants.default]"},
    "no tenant": {"layout": LAYOUT.replace('tenant = "org"\n', "")},
    "no owner": {"layout": LAYOUT.replace('owner = "usr"\n', "")},
}
TRASH = 'keep_deleted = "7d"'
on_sqlite = pytest.mark.parametrize("chats", ["sqlite"], indirect=True)


def covers(hold, id, policy):
    """The rule as the manual states it, written without the product's code."""
    tenant, owner, context = (name and name.strip().lower() for name in hold)
    its_tenant, its_owner = CHATS[id]
    owner_matches = owner == (its_owner or "").lower() and policy != "no owner"
    owner_unknown = policy == "no owner" or its_owner is None
    if policy == "no tenant":
        reaches = tenant == "default" or context or owner_matches
    elif its_tenant is None:
        reaches = tenant == "default" or context or policy != "claimed"
    else:
        reaches = tenant == its_tenant
    if not reaches or context not in (None, id):
        return False
    # A chat whose owner is blank is known to be nobody's, unless the hold names its id.
    return not owner or owner_matches or policy == "no owner" or bool(context and owner_unknown)


def random_holds(dice):
    tenants, owners = ["acme", "ACME ", "zeta", "default", "other"], [None, None, "u1", " U2", "u3"]
    contexts = [None] * len(CHATS) + [*CHATS, "C3", "nothing"]
    return [tuple(map(dice.choice, (tenants, owners, contexts))) for _ in range(dice.randint(1, 2))]


def add_every_chat(chats):
    for id, (tenant, owner) in CHATS.items():
        chats.chat(id, org=tenant, owner=owner)


def in_every_state(chats, policy):
    """Leaves each chat three times: as an event that is due, in the trash, and in its table."""
    for more in "", TRASH:
        chats.policy(more, **POLICIES[policy])
        add_every_chat(chats)
        chats.run("sweep")
    add_every_chat(chats)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_row_its_copy_and_its_event_are_covered_by_the_same_holds(chats, policy):
    in_every_state(chats, policy)
    dice, outcomes = random.Random(policy), set()
    with chats.runner() as (runner, written):
        database = runner.database
        bound_unit = runner.prepare(written, deleting=False).layouts[0].units["context"]
        for _ in range(15):
            placed = {
                records.add(database, t, owner=o, context=c, reason="r", actor="a").hold.id: (t, o, c)
                for t, o, c in random_holds(dice)
            }
            expected = {(n, id) for n, hold in placed.items() for id in CHATS if covers(hold, id, policy)}
            held, now = {id for _, id in expected}, database.now()
            with database.read() as connection:
                limits = listing.Limits.of_erasure({}, now)
                verdicts = {
                    id: listing.examine(connection, bound_unit, (id,), limits).verdict for id in CHATS
                }
                assert {id for id in CHATS if verdicts[id] == "held"} == held, placed
                for table in trash, events:
                    subject = Subject.stored_in(table)
                    kept = select(table.c.context).where(is_held(subject, database.dialect, now))
                    assert set(connection.scalars(kept)) == held, placed
                    named = with_covering_holds(table, subject, database.dialect, now)
                    pairs = connection.execute(select(holds.c.id, table.c.context).select_from(named))
                    assert set(map(tuple, pairs)) == expected, placed
            outcomes.add(len(held))
            for id in placed:
                records.release(database, id, actor="a")
    assert len(outcomes) > 2


def test_each_way_of_destroying_spares_the_same_chats_and_the_receipt_names_the_holds(chats):
    in_every_state(chats, "labelled")
    placed = {
        chats.hold("--owner", "U1 ", tenant="Acme")["id"]: ("Acme", "U1 ", None),
        chats.hold("--owner", "u2", "--context", "c7", tenant="zeta")["id"]: ("zeta", "u2", "c7"),
    }
    held = {id for id in CHATS for hold in placed.values() if covers(hold, id, "labelled")}
    assert held == {"c0", "c1", "c7", "c8", "c9"}

    assert {event["context"] for event in chats.deliver()} == CHATS.keys() - held
    chats.run("sweep")
    for tenant in "acme", "zeta", "default":
        chats.deployment.command("trash", "empty", "--tenant", tenant, "--yes")

    assert chats.left() == held == {id for (id,) in sql(chats.url, "SELECT context FROM ebbtide_trash")}
    for id in sorted(held):
        receipt = chats.erase("--context", id, tenant=CHATS[id][0] or "default", status=1)
        named = [n for n, hold in placed.items() if covers(hold, id, "labelled")]
        assert [each["holds"] for each in receipt["kept"]] == [named, named], receipt
    assert chats.left() == held


@on_sqlite
def test_a_release_wakes_the_erasure_that_a_held_copy_with_no_owner_stopped(chats):
    chats.policy(TRASH)
    chats.chat("c", owner=None)
    chats.run("sweep")
    hold = chats.hold("--owner", "u1", "--context", "c")["id"]

    receipt = chats.erase("--context", "c", status=1)
    assert [each["holds"] for each in receipt["kept"]] == [[hold]]
    assert chats.json("hold", "release", hold)["frees_erasures"] == [receipt["run"]]

    assert carry_on(chats) == ["complete"]
    assert sql(chats.url, "SELECT * FROM ebbtide_trash") == []


@on_sqlite
@pytest.mark.parametrize("trouble", ["restored", "unreachable"])
def test_events_wait_while_a_hold_may_have_been_lost(lite, chats, trouble):
    url = journalled(chats)
    chats.chat("c")
    chats.run("sweep")
    restore = back_up(lite)
    chats.hold("--context", "c")
    restore()
    if trouble == "unreachable":
        url = f"sqlite:///{chats.deployment.folder}/gone/journal.db"

    with pytest.raises(Exception, match=BEHIND if trouble == "restored" else "cannot be reached"):
        chats.deliver(journal_url=url)

    assert chats.receiver.requests == []


def test_a_hold_on_an_id_binds_a_layout_that_records_no_tenant(chats):
    chats.policy(**POLICIES["no tenant"])
    chats.chat("th1")
    chats.chat("th2")

    assert chats.hold("--context", "th1", tenant="acme")["covers"] == {"chats": {"context": 1}}
    chats.run("sweep")

    assert chats.left() == {"th1"}


@on_sqlite
def test_claiming_unlabelled_chats_does_not_narrow_a_hold_unseen(chats):
    chats.chat("held", org=None)
    hold = chats.hold("--owner", "u1")["id"]
    chats.run("sweep")
    chats.policy(**POLICIES["claimed"])

    assert (
        chats.deployment.command("plan", "--policy", "ebbtide.toml", "--json").json["swept"]["contexts"] == 1
    )
    chats.run("sweep", status=1)
    assert chats.left() == {"held"}
    shown = chats.deployment.command("approve", stdin="n\n")
    assert f"{hold} acme u1" in " ".join(shown.out.partition("These holds would")[2].split()), shown

    chats.run("approve", "--yes")
    chats.run("sweep")
    assert chats.left() == set()


@on_sqlite
def test_status_goes_on_showing_a_hold_that_covers_nothing(chats):
    chats.chat("c", days=1)
    chats.hold("--owner", "u1")
    idle = chats.hold("--owner", "u11")["id"]

    shown = " ".join(chats.run("status").out.split())

    assert shown.count("covers nothing") == 1 and f"hold {idle}, on tenant 'acme', owner 'u11'" in shown


def test_an_id_that_can_never_be_stored_is_bad_input_and_a_long_one_is_held(chats):
    dice = random.Random(0)
    longest = "".join(chr(dice.randrange(0x4E00, 0x9FFF)) for _ in range(2000))
    refused = chats.run("hold", "add", "--tenant", "acme", "--context", longest, "--reason", "r", status=2)
    assert "6,000 bytes long" in refused.err

    chats.chat(longest[:860])
    chats.hold("--context", longest[:860])
    chats.run("sweep")
    with contextlib.closing(Database(chats.url)) as database:
        assert len(records.in_force(database)) == 1
    assert chats.left() == {longest[:860]}
