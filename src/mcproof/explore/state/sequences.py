"""Seeded sequences of create, read, update and delete calls, for the passive rules to judge."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from mcproof.explore.explorer.calls import Abandoned, Attempt
from mcproof.explore.explorer.graph import Recipe, ToolGraph, aimed_at
from mcproof.explore.explorer.operations import SAMPLE_FILE, PlannedCall
from mcproof.heuristics.tools import Verb

_MOST_ENTITIES = 6
_MOST_USES = 6
_RANDOM = 12
_LENGTH = 8


async def run_sequences(graph: ToolGraph) -> None:
    explorer = graph.explorer
    entities = {entity: uses for entity in graph.entities if (uses := graph.uses_of(entity)) or entity.reads}
    chosen = list(entities)[:_MOST_ENTITIES]
    orders = [order for entity in chosen for order in _lifecycles(explorer.rng, entity, entities[entity])]
    for _ in range(_RANDOM if entities else 0):
        entity = explorer.rng.choice(list(entities))
        orders.append(_at_random(explorer.rng, entity, entities[entity]))
    for order in orders:
        attempt = Attempt(explorer)
        for step in order:
            with contextlib.suppress(Abandoned):
                await attempt.do(step)
        await attempt.confirm_alive()


def _lifecycles(rng: Random, entity: Recipe, uses: list[PlannedCall]) -> Iterator[list[PlannedCall]]:
    """Yield the entity's whole lifecycle once for each tool that deletes it, with the calls that should then fail."""
    changes = [use for use in uses if use.operation.verb is not Verb.DELETE]
    changes = rng.sample(changes, min(len(changes), _MOST_USES))
    ends = [use for use in uses if use.operation.verb is Verb.DELETE][:_MOST_USES]
    for end in ends or (None,):
        made = entity.step.afresh()
        order = [*changes, *entity.reads, *([end, *entity.reads, *changes, end] if end else [])]
        again = (
            [] if made.operation is SAMPLE_FILE else [made.repeated(), *(aimed_at(read, made) for read in entity.reads)]
        )
        yield [made, *(aimed_at(step, made) for step in order), *again]


def _at_random(rng: Random, entity: Recipe, uses: list[PlannedCall]) -> list[PlannedCall]:
    made = [entity.step.afresh()]
    made.append(made[0].sibling())
    order = list(made)
    for _ in range(_LENGTH):
        step = rng.choice(rng.choice([steps for steps in (uses, entity.reads) if steps]))
        seed = rng.getrandbits(32) if rng.random() < 0.5 else None
        order.append(replace(aimed_at(step, rng.choice(made)), seed=seed))
    return order
