import time

import pytest
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event, EventActions
from google.adk.sessions import DatabaseSessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService

from ebbtide_store import Swept
from tests.layouts.libraries import support
from tests.layouts.libraries.support import MINUTE, moment, race, starter_policy, tables_that_mention
from tests.layouts.support import only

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
    for session in sessions.values():
        agent.say(session, "second", {"user:language": "nb", "user:name": "n", "app:model": "m"})
    yesterday = "update_time - interval '1 day'"
    in_sqlite = "iif(typeof(update_time) = 'real', update_time - 86400, datetime(update_time, '-1 day'))"
    site.store.run(f"UPDATE user_states SET update_time = {site.store.pick(yesterday, in_sqlite)}")
    agent.say(sessions["active"], "third", {"user:language": "sv"})

    assert site.sweep(**moment('[defaults]\nkeep_user_state = "10m"\n')).swept == Swept(state_keys=2)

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
