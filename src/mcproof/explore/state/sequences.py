"""Seeded sequences of create, read, update and delete calls, for the passive rules to judge."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from mcproof.explore.state.actions import SAMPLE_FILE, PlannedCall
from mcproof.explore.state.explorer import Abandoned, Attempt, Explorer
from mcproof.explore.state.graph import ToolGraph, Write, after
from mcproof.heuristics.tools import Verb

_MOST_THINGS = 6
_MOST_USES = 6
_RANDOM = 12
_LENGTH = 8


async def run_sequences(explorer: Explorer, graph: ToolGraph) -> None:
    things = {thing: uses for thing in graph.things if (uses := graph.uses_of(thing)) or thing.reads}
    chosen = list(things)[:_MOST_THINGS]
    orders = [order for thing in chosen for order in _lifecycles(explorer.rng, thing, things[thing])]
    for _ in range(_RANDOM if things else 0):
        thing = explorer.rng.choice(list(things))
        orders.append(_at_random(explorer.rng, thing, things[thing]))
    for order in orders:
        attempt = Attempt(explorer)
        for step in order:
            with contextlib.suppress(Abandoned):
                await attempt.do(step)
        await attempt.confirm_alive()


def _lifecycles(rng: Random, thing: Write, uses: list[PlannedCall]) -> Iterator[list[PlannedCall]]:
    """Yield the entity's whole lifecycle once for each tool that deletes it, with the calls that should then fail."""
    changes = [use for use in uses if use.action.verb is not Verb.DELETE]
    changes = rng.sample(changes, min(len(changes), _MOST_USES))
    ends = [use for use in uses if use.action.verb is Verb.DELETE][:_MOST_USES]
    for end in ends or (None,):
        made = thing.step.afresh()
        order = [*changes, *thing.reads, *([end, *thing.reads, *changes, end] if end else [])]
        again = [] if made.action is SAMPLE_FILE else [made.repeated(), *(after(read, made) for read in thing.reads)]
        yield [made, *(after(step, made) for step in order), *again]


def _at_random(rng: Random, thing: Write, uses: list[PlannedCall]) -> list[PlannedCall]:
    made = [thing.step.afresh()]
    made.append(made[0].sibling())
    order = list(made)
    for _ in range(_LENGTH):
        step = rng.choice(rng.choice([steps for steps in (uses, thing.reads) if steps]))
        seed = rng.getrandbits(32) if rng.random() < 0.5 else None
        order.append(replace(after(step, rng.choice(made)), seed=seed))
    return order
