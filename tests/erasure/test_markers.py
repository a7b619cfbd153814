"""Random applications, in which all that each person wrote has their marker.

"Complete" must mean that the erased person's marker is only where the receipt says. Whatever the outcome,
every other marker must still be there, unless the policy says that a shared conversation goes whole.
"""

import random
import re

import pytest

from tests.erasure.chat_app import NOTES, UNDO, words_of
from tests.erasure.support import everything

PEOPLE = "u1", "u2", "u3"
NOTES_ARE_ERASED = '[[layouts.chats.user_state]]\ntable = "notes"\nowner = "user_id"\ntenant = "org"'
ROUNDS = 6


def markers(app):
    """For each marker, the tables that have it. A marker names its author and its conversation or note."""
    found = {}
    for table, rows in everything(app.url).items():
        for marker in re.findall(r"<said by (u[0-9])> in ([a-z0-9]+)", str(rows)):
            found.setdefault(marker, set()).add(table)
    return found


class Round:
    """New conversations and notes, a policy, and perhaps a hold, all drawn from one seed."""

    def __init__(self, app, seed):
        chance = random.Random(seed)
        self.when_shared = [None, "leave", "erase"][seed % 3]
        self.notes = ["erase", "leave", "open", "erase"][seed % 4]
        self.archive_is_left = seed % 3 > 0
        self.held = "u2" if seed % 5 == 3 else None
        # By conversation, its owner and then its guests.
        self.chats = {f"c{seed}x{n}": chance.sample(PEOPLE, chance.randint(1, 3)) for n in range(5)}
        for id, authors in self.chats.items():
            app.chat(id, *authors, age=chance.choice([1, 40]), saying=f" in {id}")
        for person in PEOPLE:
            app.sql(
                f"INSERT INTO notes VALUES ('{person}', 'acme', '{person}', '{words_of(person)} in note')"
            )

    def write_policy(self, app, has_archive):
        left = ["notes"] * (self.notes == "leave") + ["archive"] * (has_archive and self.archive_is_left)
        keys = [f"leave = {left}", 'may_change = ["archive"]' * has_archive]
        keys += [f'when_shared = "{self.when_shared}"'] if self.when_shared else []
        app.policy("\n".join(keys), top=UNDO, more=NOTES_ARE_ERASED * (self.notes == "erase"))

    def must_stay(self, author, place):
        authors = self.chats.get(place, [author])
        goes_whole = self.when_shared == "erase" and authors[0] == "u1"
        return self.held in authors or not (author == "u1" or goes_whole)

    def can_complete(self, has_archive):
        theirs = [authors for authors in self.chats.values() if "u1" in authors]
        undecided = not self.when_shared and any(each[0] == "u1" and each[1:] for each in theirs)
        is_held = any(self.held in authors for authors in theirs)
        is_archived = has_archive and not self.archive_is_left and theirs
        return not (undecided or is_held or is_archived or self.notes == "open")


@pytest.mark.parametrize("has_archive", [False, True])
@pytest.mark.slow
def test_complete_means_that_the_marker_is_only_where_the_receipt_says(app, has_archive):
    app.sql(NOTES)
    if has_archive:
        app.archive_deleted_messages()
    outcomes = set()

    for seed in range(ROUNDS * has_archive, ROUNDS * has_archive + ROUNDS):
        drawn = Round(app, seed)
        drawn.write_policy(app, has_archive)
        app.run("approve", "--yes")
        app.run("sweep")
        hold = drawn.held and app.hold("--owner", drawn.held)
        before = markers(app)

        done = app.deployment.command("erase", "--tenant", "acme", "--owner", "u1", "--yes", "--json")

        receipt, after = done.json, markers(app)
        outcomes.add(receipt["complete"])
        traces = {table for (author, _), tables in after.items() if author == "u1" for table in tables}
        allowed = {each["table"] for each in receipt["left_in_place"] if each["why"] == "leave"}
        assert (done.status == 0) == receipt["complete"] == (traces <= allowed), (seed, traces, receipt)
        assert receipt["complete"] or not drawn.can_complete(has_archive), (seed, receipt)
        for marker, tables in before.items():
            assert not drawn.must_stay(*marker) or tables <= after.get(marker, set()), (seed, marker)
        if hold:
            app.run("hold", "release", hold["id"])
        emptied = "reactions", "messages", "chats", "notes", "ebbtide_trash", "ebbtide_trash_pieces"
        app.sql(*(f"DELETE FROM {table}" for table in (*emptied, *["archive"] * has_archive)))
    assert outcomes == {True, False}
