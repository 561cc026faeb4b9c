"""Seeded orders of creating, reading, changing and deleting, for the passive rules to watch."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from mcproof.heuristics.tools import Verb
from mcproof.techniques.state.actions import SAMPLE_FILE, Step
from mcproof.techniques.state.lab import Abandoned, Lab, Trial
from mcproof.techniques.state.learning import Chart, Write, after

_MOST_THINGS = 6
_MOST_USES = 6
_RANDOM = 12
_LENGTH = 8


async def run_sequences(lab: Lab, chart: Chart) -> None:
    things = {thing: uses for thing in chart.things if (uses := chart.uses_of(thing)) or thing.reads}
    chosen = list(things)[:_MOST_THINGS]
    orders = [order for thing in chosen for order in _lives(lab.rng, thing, things[thing])]
    for _ in range(_RANDOM if things else 0):
        thing = lab.rng.choice(list(things))
        orders.append(_at_random(lab.rng, thing, things[thing]))
    for order in orders:
        trial = Trial(lab)
        for step in order:
            with contextlib.suppress(Abandoned):
                await trial.do(step)
        await trial.confirm_alive()


def _lives(rng: Random, thing: Write, uses: list[Step]) -> Iterator[list[Step]]:
    """Its whole life, once for each way to end it, and then all that should no longer work."""
    changes = [use for use in uses if use.action.verb is not Verb.DELETE]
    changes = rng.sample(changes, min(len(changes), _MOST_USES))
    ends = [use for use in uses if use.action.verb is Verb.DELETE][:_MOST_USES]
    for end in ends or (None,):
        made = thing.step.afresh()
        order = [*changes, *thing.reads, *([end, *thing.reads, *changes, end] if end else [])]
        again = [] if made.action is SAMPLE_FILE else [made.repeated(), *(after(read, made) for read in thing.reads)]
        yield [made, *(after(step, made) for step in order), *again]


def _at_random(rng: Random, thing: Write, uses: list[Step]) -> list[Step]:
    made = [thing.step.afresh()]
    made.append(made[0].sibling())
    order = list(made)
    for _ in range(_LENGTH):
        step = rng.choice(rng.choice([steps for steps in (uses, thing.reads) if steps]))
        seed = rng.getrandbits(32) if rng.random() < 0.5 else None
        order.append(replace(after(step, rng.choice(made)), seed=seed))
    return order
