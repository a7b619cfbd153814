"""A run that has loaded a thread keeps its state, although the thread is swept before the run saves."""

from contextlib import closing
from datetime import timedelta

from ebbtide_schedules.policy import policy_file
from ebbtide_store.db.database import Database
from ebbtide_worker.sweep.runner import Runner
from tests.langgraph.support import KEEP, LABELS, Chat, after, config, delta_list, mark, on
from tests.support.servers import wait_until

DELETING = '[defaults]\nkeep_contexts = "1min"\n'
LONGER = '[defaults]\nkeep_contexts = "30d"\n'


def resume_as_it_is_swept(site, chat, **policy):
    """Two turns, and a third that loads the thread before a sweep and saves after it."""
    chat.talk("t", 2, org="acme", user="ann")
    cutoff, put = mark(), site.saver.put

    def swept_just_before_the_first_save(*arguments):
        site.saver.put = put
        # The run goes on while its first checkpoint is being saved.
        wait_until(lambda: site.leftovers("t")[0], "the run's first writes")
        site.sweep(cutoff, **{"keep": DELETING} | policy)
        assert "t" not in site.counts()
        return put(*arguments)

    site.saver.put = swept_just_before_the_first_save
    chat.talk("t", org="acme", user="ann")
    assert chat.state("t") != after(3)


def copies(site):
    return [(entry.context, entry.resume_only) for entry in site.trash()]


@on("fast", "plain", "sqlite")
def test_the_next_sweep_puts_back_what_the_run_needs_with_no_trash(site):
    chat = Chat(site.saver, delta_list(every=100))
    chat.talk("idle")
    resume_as_it_is_swept(site, chat)

    site.command("sweep", keep=LONGER)

    assert (chat.state("t"), chat.state("idle"), copies(site)) == (after(3), {}, [("idle", True)])
    chat.talk("t")
    assert chat.state("t") == after(4)


@on("fast")
def test_a_worker_does_so_by_itself_even_while_deleting_is_paused(site):
    resume_as_it_is_swept(site, site.chat)
    site.command("pause", keep=LONGER)

    worker = site.deployment.start().ready()

    wait_until(lambda: worker.events("thread_mended"), "the thread to be mended")
    assert site.chat.state("t") == after(3)


def test_with_the_trash_the_whole_thread_returns(site):
    chat = Chat(site.saver, delta_list(every=100))
    resume_as_it_is_swept(site, chat, keep=f'{DELETING}keep_deleted = "7d"\n')

    site.command("trash", "empty", "--yes", keep=LONGER)

    assert (chat.state("t"), site.counts(), copies(site)) == (after(3), {"t": 9}, [])


def test_the_copy_lasts_an_hour_which_plan_counts_and_is_no_undo(site):
    site.chat.talk("t")
    plan = site.command("plan", "--json", keep=LONGER).json["tenants"]["default"]
    site.sweep(keep=DELETING)
    (entry,) = site.trash()

    assert (entry.until - entry.at, plan["gone_after"]) == (timedelta(hours=1), "31d1h")
    assert site.command("trash", "list", "--json", keep=LONGER).json == []
    site.command("restore", "--tenant", "default", "--context", "t", "--yes", keep=LONGER, status=1)
    site.sql("UPDATE ebbtide_trash SET until = '2020-01-01 00:00:00.000000'")
    site.command("sweep", keep=LONGER)
    assert site.dump("ebbtide_trash", "ebbtide_trash_pieces", "checkpoints") == {
        "ebbtide_trash": [],
        "ebbtide_trash_pieces": [],
        "checkpoints": [],
    }


def test_a_new_thread_with_the_same_id_gets_nothing_of_the_old_one(site):
    site.chat.talk("t", 2)
    site.sweep(keep=DELETING)
    site.chat.talk("t")
    rows = site.dump()

    site.command("sweep", keep=LONGER)

    assert (site.dump(), site.chat.state("t")) == (rows, after(1))


def test_an_erasure_keeps_no_copy_and_destroys_an_earlier_one(site):
    site.chat.talk("swept", org="acme", user="ann")
    site.chat.talk("another's", org="acme", user="bob")
    site.sweep(keep=DELETING, layout=LABELS)
    site.chat.talk("live", org="acme", user="ann")
    erase = "erase", "--tenant", "acme", "--owner", "ann", "--yes"

    site.command(*erase, keep=LONGER, layout=LABELS)

    assert (site.counts(), copies(site)) == ({}, [("another's", True)])


@on("fast")
def test_a_fork_from_trimmed_history_is_mended_from_the_trash(site):
    site.chat.talk("t", 1)
    first_turn = site.ids("t")[-1]
    site.chat.talk("t", 2)
    cutoff, put = mark(), site.saver.put

    def trimmed_just_before_the_first_save(*arguments):
        site.saver.put = put
        site.sweep(cutoff, keep=f'{KEEP}keep_deleted = "7d"\n')
        return put(*arguments)

    site.saver.put = trimmed_just_before_the_first_save
    site.chat.graph.invoke({"said": ["hi"]}, config("t", checkpoint_id=first_turn), durability="sync")
    assert first_turn not in site.ids("t")

    site.command("sweep", keep=LONGER)

    assert (site.chat.state("t"), site.chat.state("t", checkpoint_id=first_turn)) == (after(2), after(1))


@on("fast")
def test_without_the_right_to_insert_the_copy_waits_and_status_prints_the_grant(site):
    resume_as_it_is_swept(site, site.chat)
    role = f"no_insert_{site.url.rpartition('/')[2]}"
    site.sql(f"CREATE ROLE {role} LOGIN")
    site.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    site.sql(f"GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}")
    site.sql(f"REVOKE INSERT ON {', '.join(site.tables)} FROM {role}")
    site.sql("UPDATE ebbtide_trash SET until = '2020-01-01'")
    policy = policy_file.parse(site.text(LONGER, ""), "ebbtide.toml").policy

    def sweep():
        with closing(Database(site.url.replace("//postgres@", f"//{role}@"))) as database:
            assert Runner(database, "test").run("sweep", lambda: policy).ok

    sweep()
    notices = site.command("status", "--json", keep=LONGER).json["notices"]
    (waiting,) = (each for each in notices if each["code"] == "resume_copy_waiting")
    assert (copies(site), site.chat.state("t") != after(3)) == ([("t", True)], True)
    site.sql(" ".join(waiting["sql"]))
    sweep()

    assert (copies(site), site.chat.state("t")) == ([], after(3))
