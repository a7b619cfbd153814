import json
import time
from datetime import UTC, datetime

import pytest
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.sessions import DatabaseSessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService

from ebbtide_store import Swept
from tests.layouts.libraries import support
from tests.layouts.libraries.support import MINUTE, moment, race, starter_policy, tables_that_mention
from tests.layouts.support import WINDOW, only
from tests.support.data import DAY, NOW

NEVER_SWEPT = True
SERVICES = pytest.mark.parametrize(
    ("site", "agent"),
    [("adk/fast", "database"), ("adk/sqlite", "database"), ("adk/sqlite", "sqlite")],
    indirect=True,
)


class Agent:
    def __init__(self, service, run):
        self.service, self.run = service, run

    def start(self, id, app="acme", user="u1"):
        session = self.run(self.service.create_session(app_name=app, user_id=user, session_id=id))
        self.say(session, "first")
        return session

    def say(self, session, text, state=(), **event):
        actions = EventActions(state_delta=dict(state))
        self.run(self.service.append_event(session, Event(author=text, actions=actions, **event)))

    def load(self, id, app="acme", user="u1"):
        return self.run(self.service.get_session(app_name=app, user_id=user, session_id=id))

    def said(self, id, **whose):
        session = self.load(id, **whose)
        return session and [event.author for event in session.events]


@pytest.fixture
def agent(request, site, run):
    if getattr(request, "param", None) == "sqlite":
        service = SqliteSessionService(site.url.removeprefix("sqlite:///"))
    else:
        service = DatabaseSessionService(support.async_url(site.url))
    yield Agent(service, run)
    run(service.close())


def backdate_user_states(site):
    yesterday = "update_time - interval '1 day'"
    in_sqlite = "iif(typeof(update_time) = 'real', update_time - 86400, datetime(update_time, '-1 day'))"
    site.store.run(f"UPDATE user_states SET update_time = {site.store.pick(yesterday, in_sqlite)}")


@SERVICES
def test_an_idle_session_goes_and_the_others_carry_on(site, agent):
    agent.say(agent.start("idle-one"), "second", {"user:language": "nb", "app:model": "m", "topic": "x"})
    resumed = agent.start("resumed")
    agent.start("same")
    expired = moment()
    agent.say(resumed, "second")
    # An append copies its event's time into the session, which so moves back.
    agent.say(resumed, "late", timestamp=time.time() - 3600)
    agent.start("same", user="u2")
    agent.start("same", app="globex")

    result = site.sweep(**expired, section=starter_policy(site))

    assert result.by_tenant == {"acme": Swept(contexts=2, messages=3)}
    assert tables_that_mention(site.url, "idle-one") == set()
    assert [agent.said("same", **whose) for whose in ({}, {"user": "u2"}, {"app": "globex"})] == [
        None,
        ["first"],
        ["first"],
    ]
    session = agent.load("resumed")
    assert session.state == {"user:language": "nb", "app:model": "m"}
    agent.say(session, "third")
    assert sorted(agent.said("resumed")) == ["first", "late", "second", "third"]


@SERVICES
def test_expired_user_state_is_emptied_and_the_users_sessions_still_take_appends(site, agent):
    sessions = {user: agent.start("c", user=user) for user in ("idle", "active")}
    state = {"user:language": "nb", "user:name": "n", "app:model": "m"}
    for session in sessions.values():
        agent.say(session, "second", state, timestamp=time.time() - 2 * 86400)
    backdate_user_states(site)
    agent.say(sessions["active"], "third", {"user:language": "sv"})

    assert site.sweep(**moment('[defaults]\nkeep_user_state = "10min"\n')).swept == Swept(state_keys=2)

    assert agent.load("c", user="active").state == {"user:language": "sv", "user:name": "n", "app:model": "m"}
    agent.say(agent.load("c", user="idle"), "third", {"user:again": 1})
    assert agent.load("c", user="idle").state == {"user:again": 1, "app:model": "m"}


@only("adk", "fast", "plain")
def test_an_append_that_loses_the_race_fails_loudly(site, agent):
    session = agent.start("c")

    result, append = site.sweep_around("sessions", lambda: agent.say(session, "second"), **moment())

    assert isinstance(append.exception(), SessionNotFoundError)
    assert (result.swept.contexts, agent.said("c")) == (1, None)


@SERVICES
def test_no_acknowledged_append_is_lost_to_a_sweep(site, agent, ids):
    sessions = {id: agent.start(id) for id in ids}

    def append(id):
        try:
            agent.say(sessions[id], "second")
        except SessionNotFoundError:
            return False
        return True

    acknowledged, deleted = race(site, ids, append, **moment(MINUTE))

    assert deleted == set(ids) - acknowledged
    assert [agent.said(id) for id in ids] == [None if id in deleted else ["first", "second"] for id in ids]


@only("adk", "fast")
def test_the_fixture_is_true_to_the_library(site, agent, other_pg_url):
    agent.start("c")
    support.assert_the_fixture_has_these_tables(site, other_pg_url)


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"], ids=["no zone", "wrong zone"])
@only("adk", "fast", "sqlite")
def test_an_events_own_data_dates_a_session_that_was_written_in_local_time(site, agent, zone):
    site.store.options = {"timezone": zone} if zone else {}
    agent.start("idle")
    agent.start("live")
    seven_hours_ago = time.time() - 7 * 3600
    events = site.store.query("SELECT CAST(event_data AS text) FROM events WHERE session_id = 'idle'")
    backdated = json.dumps(json.loads(events[0][0]) | {"timestamp": seven_hours_ago})
    site.store.run(f"UPDATE events SET event_data = '{backdated}' WHERE session_id = 'idle'")
    # The columns now read as those of an agent in Los Angeles do.
    for table, column in [("events", "timestamp"), ("sessions", "update_time"), ("sessions", "create_time")]:
        hours = 9 if column == "create_time" else 8
        earlier = site.store.pick(f"{column} - interval '{hours}h'", f"datetime({column}, '-{hours} hours')")
        site.store.run(f"UPDATE {table} SET {column} = {earlier}")

    site.sweep(keep='[defaults]\nkeep_contexts = "6h"\n', now=datetime.now(UTC))

    assert (agent.said("idle"), agent.said("live")) == (None, ["first"])


@only("adk", "fast", "sqlite")
def test_a_session_with_no_event_and_no_known_zone_is_read_as_late_as_it_can_be(site, tables):
    tables.options = {}
    tables.add("west", NOW - WINDOW - 11 * DAY / 24, messages=0)
    tables.add("anywhere", NOW - WINDOW - 13 * DAY / 24, messages=0)

    site.sweep()

    assert tables.contexts() == {"west"}


@SERVICES
def test_user_state_that_is_written_again_unchanged_is_kept(site, agent):
    sessions = {user: agent.start("c", user=user) for user in ("idle", "active")}
    for session in sessions.values():
        agent.say(session, "second", {"user:language": "nb"}, timestamp=time.time() - 2 * 86400)
    agent.say(sessions["active"], "third", {"user:language": "nb"})
    agent.say(sessions["idle"], "third", {"topic": "x"})
    backdate_user_states(site)

    site.sweep(**moment('[defaults]\nkeep_user_state = "10min"\n'))

    assert agent.load("c", user="active").state == {"user:language": "nb"}
    assert agent.load("c", user="idle").state == {"topic": "x"}
