"""A trim beside the application: bounded pieces, each of which leaves the thread valid."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from ebbtide_store.sweep import history_listing as history
from tests.langgraph.support import KEEP, LABELS, Chat, after, config, delta_list, mark, on
from tests.support.servers import wait_until
from tests.support.stores.langgraph import checkpoint_id


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(history, "MOST_CHECKPOINTS", 4)


@pytest.fixture
def once_listed(monkeypatch):
    """Calls a function after the pieces have been chosen, and before any is deleted."""

    def arrange(happen):
        pages, waiting = history.pages, [happen]

        def listing(*arguments, **keywords):
            for page in pages(*arguments, **keywords):
                if page.units and waiting:
                    waiting.pop()()
                yield page

        monkeypatch.setattr(history, "pages", listing)

    return arrange


def refuse_to_delete(site, id):
    trigger = (
        f"CREATE TRIGGER refuse BEFORE DELETE ON checkpoints FOR EACH ROW WHEN (OLD.checkpoint_id = '{id}')"
    )
    if site.postgres:
        site.sql("CREATE FUNCTION refuse() RETURNS trigger AS $$BEGIN RAISE 'no'; END$$ LANGUAGE plpgsql")
    body = "EXECUTE FUNCTION refuse()" if site.postgres else "BEGIN SELECT RAISE(ABORT, 'no'); END"
    site.sql(f"{trigger} {body}")


@on("fast", "plain", "sqlite")
def test_after_a_piece_fails_the_older_ones_stay_and_every_state_that_is_left_reads_rightly(
    site, small_pieces
):
    chat = Chat(site.saver, delta_list(every=10))
    chat.talk("t", 5)
    ids, states = site.ids("t"), chat.states("t")
    refuse_to_delete(site, ids[7])

    result = site.run()

    assert (result.ok, [each["context"] for each in result.failed], result.trimmed) == (False, ["t"], 4)
    assert chat.states("t") == {id: states[id] for id in [*ids[:10], ids[14]]}


def test_a_fork_from_a_checkpoint_that_was_about_to_go_keeps_it_and_its_ancestors(
    site, small_pieces, once_listed
):
    chat = Chat(site.saver, delta_list(every=10))
    chat.talk("t", 5)
    ids = site.ids("t")
    once_listed(lambda: chat.graph.invoke({"said": ["hi"]}, config("t", checkpoint_id=ids[8])))

    result = site.sweep()

    assert (result.untrimmed, chat.state("t")) == ({"written_since": 1}, after(4))
    assert site.ids("t")[:11] == [*ids[:10], ids[14]]


def test_a_thread_whose_newest_checkpoint_the_application_removes_keeps_the_one_before(site, once_listed):
    site.chat.talk("t", 2)
    ids = site.ids("t")
    once_listed(lambda: site.sql("DELETE FROM checkpoints WHERE checkpoint_id = :id", id=ids[-1]))

    site.sweep()

    assert site.ids("t") == ids[:-1]


@on("fast", "plain", "sqlite")
def test_a_hold_placed_meanwhile_binds_by_an_owner_that_the_piece_does_not_name(site, once_listed):
    for thread in ("held", "free"):
        site.chat.talk(thread, 2, org="acme")
        site.chat.graph.update_state(config(thread, org="acme", user=thread), {"said": []})
    hold = ("hold", "add", "--tenant", "acme", "--owner", "held", "--reason", "case 7")
    once_listed(lambda: site.command(*hold, layout=LABELS))

    result = site.sweep(layout=LABELS)

    assert (site.counts(), result.untrimmed) == ({"held": 7, "free": 1}, {"held": 1})


def test_a_thread_that_gains_another_tenant_meanwhile_is_not_trimmed(site, once_listed):
    site.chat.talk("t", 2, org="acme")
    once_listed(lambda: site.chat.talk("t", org="bank"))

    site.sweep(layout=LABELS)

    assert site.counts() == {"t": 9}


def test_a_graph_runs_on_while_it_is_trimmed_again_and_again(site, small_pieces):
    chats = {"plain": Chat(site.new_saver()), "delta": Chat(site.new_saver(), delta_list(every=3))}
    turns, trims, enough = dict.fromkeys(chats, 0), [], threading.Event()

    def run(thread):
        chats[thread].talk(thread)
        while not enough.is_set():
            # Pieces this small go more slowly than a graph can write, so it waits for the trim to catch up.
            if turns[thread] > 10 * (len(trims) + 1):
                enough.wait(0.01)
                continue
            # The library then saves in the background, so writes can arrive before their checkpoints.
            said = chats[thread].graph.invoke({"said": ["hi"]}, config(thread), durability="async")
            turns[thread] += 1
            assert said == after(turns[thread] + 1)

    with ThreadPoolExecutor() as threads:
        running = [threads.submit(run, thread) for thread in chats]
        try:
            wait_until(lambda: trims.append(site.sweep().trimmed) or sum(map(bool, trims)) >= 6, "six trims")
        finally:
            enough.set()
    assert [each.result() for each in running] == [None, None]
    site.sweep()
    for thread, chat in chats.items():
        assert (chat.state(thread), any(site.leftovers(thread))) == (after(turns[thread] + 1), False)
    assert site.counts()["plain"] == 1


@on("fast")
def test_threads_are_shared_among_connections_and_each_ones_pieces_stay_in_order(site, small_pieces):
    for thread in "abc":
        site.chat.talk(thread, 4)

    result = site.sweep(keep=KEEP + "[pacing]\nconnections = 2\n")

    assert (site.counts(), result.untrimmed) == (dict.fromkeys("abc", 1), {})


@pytest.mark.slow
def test_a_long_thread_takes_bounded_transactions_and_no_more_memory(site):
    site.chat.talk("model")
    [(id,)] = site.sql("SELECT max(checkpoint_id) FROM checkpoints")
    site.sql("CREATE TABLE ids (id text, parent text)")

    def peak_memory(thread, length):
        start = mark() - timedelta(days=1)
        ids = [checkpoint_id(start, n) for n in range(length)]
        site.insert(
            "ids", [{"id": id, "parent": parent} for parent, id in zip([None, *ids], ids, strict=False)]
        )
        site.sql(
            "INSERT INTO checkpoints SELECT :thread, '', id, parent, type, checkpoint, metadata "
            "FROM ids, checkpoints WHERE checkpoint_id = :id",
            thread=thread,
            id=id,
        )
        site.sql("DELETE FROM ids")
        tracemalloc.start()
        try:
            site.sweep()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    site.sweep()
    short, long = peak_memory("short", 4_100), peak_memory("long", 12_300)

    assert (long < short * 1.25, site.counts()) == (True, {"model": 1, "short": 1, "long": 1})
    sizes = site.sql("SELECT messages FROM ebbtide_audit WHERE context = 'long' ORDER BY 1")
    assert sizes == [(299,), *[(2000,)] * 6]
