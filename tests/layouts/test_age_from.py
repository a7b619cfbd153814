"""A conversation is never dated by its creation alone, unless the policy says that this is meant."""

import pytest

from tests.support.operator import ago

CHATS = {"table": "talks", "key": "id", "owner": "user_id", "time": "createdAt"}
VOTES = {"table": "votes", "key": "talk", "time": "createdAt", "counts": "nothing"}


@pytest.fixture
def kind():
    return "custom"


@pytest.fixture
def talks(lite):
    old = ago(90).isoformat()
    lite.store.run(
        "CREATE TABLE talks (id text PRIMARY KEY, user_id text, createdAt text, archived_at text, body json)",
        "CREATE TABLE votes (talk text, createdAt text)",
        f"INSERT INTO talks VALUES ('a', 'u1', '{old}', NULL, '[]'), ('b', 'u2', '{old}', NULL, '[]')",
        f"INSERT INTO votes VALUES ('a', '{old}')",
    )
    lite.store.options = CHATS
    return lambda: {id for (id,) in lite.store.query("SELECT id FROM talks")}


@pytest.mark.parametrize("layout", [{}, {"time": ["createdAt", "archived_at"]}, {"children": [VOTES]}])
def test_such_conversations_are_kept_until_the_policy_says_age_from(lite, talks, layout):
    lite.policy("30d", layout=layout)

    stopped = lite.json("sweep", status=1)["stopped"]

    assert (talks(), stopped["custom"].endswith('age_from = "creation"')) == ({"a", "b"}, True)
    lite.erase("--owner", "u2", tenant="default")
    assert talks() == {"a"}
    lite.policy("30d", layout=layout | {"age_from": "creation"})
    lite.run("sweep")
    assert talks() == set()


@pytest.mark.parametrize(
    ("layout", "left"),
    [
        ({"children": [VOTES | {"counts": "messages"}]}, set()),
        ({"table": "votes", "key": "talk", "owner": None}, {"a", "b"}),
    ],
)
def test_the_creation_of_a_message_is_a_write(lite, talks, layout, left):
    lite.store.options = {key: value for key, value in (CHATS | layout).items() if value}
    lite.policy("30d")

    lite.run("sweep")

    assert (talks(), lite.store.query("SELECT * FROM votes")) == (left, [])
