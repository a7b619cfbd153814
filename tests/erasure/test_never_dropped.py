"""An accepted request is carried out, or else someone is told."""

import signal

import pytest

from tests.erasure.support import carry_on, on_postgres, on_sqlite, request, states, status
from tests.outbox.support import Chats, Receiver
from tests.service.test_celery import client
from tests.support.operator import Gate
from tests.support.servers import wait_until

WINDOW = '[defaults]\nkeep_contexts = "30d"'


def partial_notices(app):
    return [each for each in app.json("status")["notices"] if "partial erasure" in str(each)]


@on_sqlite
def test_a_request_waits_while_its_layout_awaits_approval_and_goes_on_afterwards(app):
    app.chat("c1", "u1")
    app.chat("c2", "u2")
    app.policy('keep = [{ column = "title", is_set = true }]', top=WINDOW)
    app.run("sweep")
    app.policy(top=WINDOW)
    id = request(app)

    assert (carry_on(app), app.ids()) == (["pending"], {"c1", "c2"})
    assert app.json("erasures", "show", id)["waits_for"] == "layout"

    app.run("approve", "--yes")
    assert (carry_on(app, minutes_later=1), app.ids()) == (["complete"], {"c2"})


@on_sqlite
def test_a_request_made_while_its_layout_is_stopped_goes_on_when_it_is_mended(app):
    app.chat("c1", "u1")
    app.chat("c2", "u2")
    app.sql("ALTER TABLE messages RENAME TO moved")
    request(app)
    assert carry_on(app) == ["pending"]

    app.sql("ALTER TABLE moved RENAME TO messages")
    app.chat("later", "u1", age=-1)

    assert (carry_on(app, minutes_later=1), app.ids()) == (["complete"], {"c2", "later"})


@pytest.mark.parametrize("app", ["ON DELETE CASCADE", "ON DELETE SET NULL"], indirect=True)
def test_it_finishes_with_its_events_though_the_account_is_deleted_at_once(app):
    app.chat("c1", "u1")
    app.chat("c2", "u2")
    with Receiver() as app.receiver:
        app.policy('announce = ["title"]', top=f'[webhook]\nurl = "{app.receiver.url}"')
        request(app)
        app.delete_account("u1")

        assert (carry_on(app), app.ids(), app.traces_of("u1")) == (["complete"], {"c2"}, set())

        (event,) = Chats.deliver(app)
    assert (event["context"], event["owner"]) == ("c1", "u1")
    assert event["announced"] == {"chats": [{"title": "a title"}]}


@on_sqlite
@pytest.mark.parametrize("named", [("--context", "1"), ("--owner", "u1")])
def test_an_id_that_has_passed_to_someone_else_is_neither_erased_nor_blamed(app, named):
    app.sql(
        "CREATE TABLE talks (id integer PRIMARY KEY, user_id text, at text)",
        "INSERT INTO talks (user_id, at) VALUES ('u1', '2020-01-01T00:00Z')",
    )
    app.deployment.policy(
        '[layouts.talks]\nkind = "custom"\ntable = "talks"\nkey = "id"\ntime = "at"\nowner = "user_id"'
    )
    hold = app.hold("--context", "1", tenant="default")
    id = app.erase(*named, tenant="default", status=1)["run"]
    app.sql("DELETE FROM talks", "INSERT INTO talks (user_id, at) VALUES ('u2', '2020-01-01T00:00Z')")

    app.run("hold", "release", hold["id"])

    assert (carry_on(app), app.sql("SELECT id, user_id FROM talks")) == (["complete"], [(1, "u2")])
    assert status(app, id).receipt["kept"] == []


@on_sqlite
def test_a_partial_erasure_is_reported_until_a_later_one_completes_or_it_is_closed(app):
    app.add_notes("u1", "u2")
    first, second = (app.erase("--owner", owner, status=1)["run"] for owner in ("u1", "u2"))
    worker = app.deployment.start().ready()
    wait_until(lambda: worker.metric("ebbtide_partial_erasures") == 2, "the gauge")
    worker.stop()
    assert f"ebbtide erasures close {second}" in str(partial_notices(app))

    app.run("erasures", "close", second, "--reason", "deleted by hand")
    assert f"ebbtide erasures close {first}" in str(partial_notices(app))
    app.sql("DELETE FROM notes")
    app.erase("--owner", "u1")

    assert (partial_notices(app), states(app)) == ([], ["complete", "partial", "partial"])
    assert "closed: deleted by hand" in app.run("audit", "--owner", "u2", "--json").out


@on_postgres
def test_killing_a_worker_loses_no_erasure_that_it_had_taken_from_the_queue(app, redis):
    people = [f"p{number}" for number in range(8)]
    app.sign_up(*people)
    for person in (*people, "u1"):
        app.chat(person, person)
    app.deployment.environment["EBBTIDE_BROKER_URL"] = redis.url
    celery = client(app.url, redis.url)
    for person in people:
        celery.send_task("ebbtide.erase", kwargs={"tenant": "acme", "owner": person})

    # Every thread is stuck in a deletion, so the other tasks wait in the worker's memory.
    with Gate(app.url, action="erase") as gate:
        first = app.deployment.start()
        gate.reached()
        wait_until(lambda: len(states(app)) == len(people), "the worker to record them all")
        first.stop(signal.SIGKILL)

    assert (set(carry_on(app, minutes_later=1)), app.ids()) == ({"complete"}, {"u1"})
