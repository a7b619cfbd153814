"""Random graphs run on two threads, of which one is trimmed at random points. They must never differ."""

import operator
import os
import random
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from ebbtide_store.sweep import history_listing as history
from tests.langgraph.support import KEEP, LABELS, config, delta_list, mark

# Each seed is a graph and a script. Set more of them after a change to the rule, or of LangGraph.
SEEDS = range(int(os.environ.get("TWIN_SEEDS", "6")))
STEPS = 14
ONLY_ONE_IS_TRIMMED = KEEP + '[tenants.twin]\nkeep_history = "forever"\n'


def random_graph(dice, name, depth):
    """A chain of nodes that write, ask, or call a subgraph. What each writes depends on all that it sees."""

    def a_list():
        return (
            delta_list(dice.choice([2, 3, 5, 100])) if dice.random() < 0.5 else Annotated[list, operator.add]
        )

    builder = StateGraph(TypedDict(name, {"log": a_list(), "rare": a_list(), "profile": dict, "flag": bool}))

    def writes(state):
        seen = len(state["log"]) + len(state["rare"])
        return {"log": [f"{name} saw {seen}"], "flag": seen % 2 == 0} | ({} if seen % 3 else {"rare": [seen]})

    def asks(_):
        return {"log": [interrupt(name)]}

    def calls(subgraph):
        return lambda _: {"log": [f"{name} got {subgraph.invoke({'log': ['call']})['log']!s:.200}"]}

    last = START
    for number in range(dice.randint(1, 3)):
        node = dice.choice([writes, asks, *[calls] * depth])
        if node is calls:
            inner = random_graph(dice, f"{name}_{number}", depth - 1)
            node = calls(inner.compile(checkpointer=dice.choice([None, True])))
        builder.add_node(f"n{number}", node).add_edge(last, f"n{number}")
        last = f"n{number}"
    return builder


def described(snapshot):
    """All that a caller can see of a state, without the ids, in which twins differ."""
    tasks = [
        (
            task.name,
            [each.value for each in task.interrupts],
            task.result,
            task.state and described(task.state),
        )
        for task in snapshot.tasks
    ]
    return snapshot.values, snapshot.next, tasks


class Twins:
    def __init__(self, site, seed):
        self.site, self.dice = site, random.Random(seed)
        self.graph = random_graph(self.dice, "root", 2).compile(site.saver)
        # For each thread, the ids that its graph has ever had, oldest first. Twins agree by position.
        self.ids = {"trimmed": [], "twin": []}
        # When each step ended, with the position that was then the newest; and the oldest that is promised.
        self.marks, self.promised = [], 0
        self.trimmed = 0

    def step(self, number):
        dice = self.dice
        past = (
            dice.randint(self.promised, len(self.ids["twin"]) - 1) if number and dice.random() < 0.3 else None
        )
        action = (
            dice.choice(["go on", "go on", "go on", "say", "update", "replay", "enter"]) if number else "say"
        )
        durability = dice.choice(["sync", "sync", "async", "exit"])
        user = dice.choice(["ann", "ann", "bob"]) if number == 0 or dice.random() < 0.3 else None
        for thread, ids in self.ids.items():
            at = config(thread) if past is None else config(thread, checkpoint_ns="", checkpoint_id=ids[past])
            self._act(action, at, {"org": thread, "user": user} if user else {}, number, durability)
            ids += sorted({*self.site.ids(thread)} - {*ids})
        self.marks.append((mark(), len(self.ids["twin"]) - 1))

    def _act(self, action, at, labels, number, durability):
        graph, state = self.graph, self.graph.get_state(at, subgraphs=True)
        inner = next((task.state for task in state.tasks if task.state and task.state.values), None)
        if action == "enter" and inner:
            at = inner.config
        at = {"configurable": at["configurable"] | labels}
        if action == "update":
            graph.update_state(at, {"log": [f"edit {number}"]}, as_node="n0")
        elif action in ("replay", "enter"):
            graph.invoke(None, at, durability=durability)
        elif action == "go on" and state.interrupts:
            graph.invoke(Command(resume=f"answer {number}"), at, durability=durability)
        else:
            profile = {} if number else {"profile": {"name": "n"}}
            graph.invoke({"log": [f"turn {number}"], **profile}, at, durability=durability)

    def trim(self):
        before = self._identity()
        cutoff, position = self.dice.choice(self.marks[-3:])
        result = self.site.sweep(cutoff, keep=ONLY_ONE_IS_TRIMMED, layout=LABELS)
        self.promised, self.trimmed = max(self.promised, position), self.trimmed + result.trimmed
        assert (dict(result.untrimmed), self._identity()) == ({}, before)
        assert self.site.leftovers("trimmed") == self.site.leftovers("twin")

    def _identity(self):
        """The thread's last write, and each tenant and owner that it names."""
        saved = list(self.site.saver.list(config("trimmed")))
        labels = {(each.metadata.get("org"), each.metadata.get("user")) for each in saved}
        return max(each.checkpoint["ts"] for each in saved), labels - {(None, None)}

    def compare(self, *, every_state):
        assert len(self.ids["trimmed"]) == len(self.ids["twin"])
        left, pairs = set(self.site.ids("trimmed")), list(enumerate(zip(*self.ids.values(), strict=True)))
        for position, pair in pairs if every_state else pairs[-1:]:
            # What is older may have gone, but must not read wrongly if it has not.
            if position >= self.promised or pair[0] in left:
                ours, theirs = (
                    self.graph.get_state(config(thread, checkpoint_ns="", checkpoint_id=id), subgraphs=True)
                    for thread, id in zip(self.ids, pair, strict=True)
                )
                assert ours.values == theirs.values
                assert position < self.promised or described(ours) == described(theirs)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_trimmed_thread_reads_forks_and_goes_on_as_its_untrimmed_twin_does(site, monkeypatch, seed):
    monkeypatch.setattr(history, "MOST_CHECKPOINTS", 4)
    twins = Twins(site, f"{seed} {site.postgres}")
    for number in range(STEPS):
        twins.step(number)
        if trims := twins.dice.random() < 0.35 or number == STEPS - 1:
            twins.trim()
        twins.compare(every_state=trims)
    counts = site.counts()
    assert twins.trimmed == counts["twin"] - counts["trimmed"]
