"""Undoing a trim, and a whole thread's deletion, as the real library then sees it."""

from ebbtide_store.sweep import history_listing as history
from tests.langgraph.support import KEEP, LABELS, Chat, after, config, delta_list, mark, on

TRASH = 'keep_deleted = "7d"\n'
TRIMMING = KEEP + TRASH
DELETING = '[defaults]\nkeep_contexts = "1min"\n' + TRASH
LONGER = '[defaults]\nkeep_contexts = "30d"\nkeep_history = "30d"\n' + TRASH


def restore(site, *selection, keep=LONGER, status=0, tenant="default", **how):
    arguments = selection or ("--context", "t")
    return site.command(
        "restore", "--tenant", tenant, *arguments, "--yes", "--json", keep=keep, status=status, **how
    ).json


def reasons(report):
    return [each["reason"] for each in report["refused"]]


@on("fast", "plain", "sqlite")
def test_trims_are_undone_exactly_although_the_thread_has_gone_on(site, monkeypatch):
    monkeypatch.setattr(history, "MOST_CHECKPOINTS", 4)
    chat = Chat(site.saver, delta_list(every=4))
    chat.talk("t", 4, org="acme", user="ann")
    rows = site.dump()
    site.sweep(keep=TRIMMING, layout=LABELS)
    left = site.dump()
    chat.talk("t", 2, org="acme", user="ann")
    every = {table: sorted({*rows[table], *now}) for table, now in site.dump().items()}
    site.sweep(keep=TRIMMING, layout=LABELS)
    assert (site.counts(), left != rows) == ({"t": 1}, True)

    preview = restore(site, "--owner", "ann", "--dry-run", tenant="acme", layout=LABELS)
    report = restore(site, "--owner", "ann", tenant="acme", layout=LABELS)

    assert (site.dump(), report["restored"]["messages"], preview["restored"]) == (
        every,
        17,
        report["restored"],
    )


def test_a_trim_is_not_undone_while_a_later_one_has_the_blobs_that_it_needs(site):
    site.chat.talk("t", 2)
    first = site.sweep(keep=TRIMMING)
    site.chat.talk("t", 2)
    second = site.sweep(keep=TRIMMING)

    assert reasons(restore(site, "--run", first.run.id, status=1)) == ["trimmed_since"]
    restore(site, "--run", second.run.id)
    restore(site, "--run", first.run.id)
    assert site.counts() == {"t": 12}


def test_a_trim_is_not_undone_after_a_later_one_that_left_no_copy(site):
    site.chat.talk("t", 2)
    site.sweep(keep=TRIMMING)
    site.chat.talk("t", 2)
    site.sweep()

    assert (reasons(restore(site, status=1)), site.counts()) == (["trimmed_since"], {"t": 1})


def test_history_that_the_next_sweep_would_trim_again_stays_in_the_trash(site):
    site.chat.talk("t", 2)
    site.sweep(keep=TRIMMING)

    report = restore(site, keep=TRIMMING.replace("1min", "1s") + 'sweep_schedule = "every 1h"\n', status=1)

    assert (reasons(report), site.counts()) == (["would_expire"], {"t": 1})


def test_history_is_dated_by_when_it_was_superseded(site, monkeypatch):
    monkeypatch.setattr(history, "MOST_CHECKPOINTS", 2)
    site.chat.talk("t", 2)
    before = mark()
    site.chat.graph.update_state(config("t"), {"said": []})

    site.sweep(keep=TRIMMING)

    dates = [entry.last_write for entry in site.trash()]
    assert (len(dates), min(dates) > before) == (3, True)


def test_history_is_not_mixed_into_a_new_thread_with_the_same_id(site):
    site.chat.talk("t", 2)
    site.sweep(keep=TRIMMING)
    site.saver.delete_thread("t")
    assert reasons(restore(site, status=1)) == ["conversation_gone"]
    site.chat.talk("t")

    assert (reasons(restore(site, status=1)), site.counts()) == (["in_use"], {"t": 3})


def test_a_swept_thread_returns_with_its_history_and_the_library_carries_it_on(site):
    site.chat.talk("t", 2)
    rows = site.dump()
    site.sweep(keep=TRIMMING)
    site.command("approve", "--yes", keep=DELETING)
    site.sweep(keep=DELETING)
    assert site.chat.state("t") == {}

    restore(site)

    assert site.dump() == rows
    site.chat.talk("t")
    assert site.chat.state("t") == after(3)


def test_a_thread_that_a_run_carried_on_after_its_deletion_is_repaired(site):
    chat = Chat(site.saver, delta_list(every=100))
    chat.talk("t", 2)
    cutoff, put = mark(), site.saver.put

    def swept_just_before_the_first_save(*arguments):
        site.saver.put = put
        site.sweep(cutoff, keep=DELETING)
        return put(*arguments)

    site.saver.put = swept_just_before_the_first_save
    chat.talk("t")
    assert site.counts() == {"t": 3} and chat.state("t") != after(3)

    restore(site)

    assert (site.counts(), chat.state("t")) == ({"t": 9}, after(3))


def test_a_swept_thread_is_not_mixed_into_a_new_one_even_if_that_has_lost_its_beginning(site):
    site.chat.talk("t", 2)
    run = site.sweep(keep=DELETING).run.id
    site.chat.talk("t")
    assert reasons(restore(site, status=1)) == ["in_use"]
    site.command("approve", "--yes", keep=KEEP)
    site.sweep()
    rows = site.dump()

    assert (reasons(restore(site, "--run", run, status=1)), site.dump(), site.counts()) == (
        ["in_use"],
        rows,
        {"t": 1},
    )


def test_an_erasure_destroys_the_trimmed_history_too(site):
    site.chat.talk("t", 2, org="acme", user="ann")
    site.sweep(keep=TRIMMING, layout=LABELS)
    assert len(site.trash()) == 1

    site.command("erase", "--tenant", "acme", "--owner", "ann", "--yes", keep=TRIMMING, layout=LABELS)

    assert (site.counts(), site.sql("SELECT * FROM ebbtide_trash_pieces")) == ({}, [])
