"""`redeliver`: a call that arrives twice has the effect of one."""

import asyncio
from typing import NamedTuple, cast

from mcproof.client.failures import requested_pause
from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutput
from mcproof.expect.targets import paths_in_reply
from mcproof.explore.noise import Noise, view_of
from mcproof.model import clock
from mcproof.model.errors import Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing
from mcproof.model.replies import classify
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.values import Json, JsonObject
from mcproof.rules import reply_errors

_PAUSE = 0.05


class _Observation(NamedTuple):
    exchange: Exchange
    view: Json


async def _observe(context: TechniqueContext, settings: JsonObject) -> _Observation:
    """Make the `observe` call. A refusal is a state too, such as that of a record that does not exist yet."""
    exchange = await context.test.call(settings["observe"], context.server, context.identity)
    if exchange.reply is None or requested_pause(exchange) is not None:
        raise Undecided(f"the effect could not be observed: {classify(exchange).reason}")
    return _Observation(exchange, view_of(exchange))


async def prepare_block(context: TechniqueContext, settings: JsonObject) -> list[_Observation]:
    # The suite spells out every call, so there are no cases to log, only settings.
    context.case_log("redeliver", settings)
    return [await _observe(context, settings), await _observe(context, settings)]


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    first, before = context.call, cast(list[_Observation], context.prepared)
    assert first is not None
    if not first.succeeded:
        raise Missing(f"there is nothing to redeliver: {classify(first).reason}")
    if settings.get("lost_reply"):
        await _lose_reply(context, first)
    ignored, patience = paths_in_reply(settings.get("ignore", ())), settings.get("settle", 1.0)
    started = clock.now()
    noise = Noise([observation.view for observation in before], ignored)
    changed = await _until_it_differs(context, settings, before[-1], noise, patience)
    if changed is None:
        raise Undecided("`observe` shows no effect of the first delivery, so it would not show one of the second")
    lag = clock.now() - started
    # An effect may come in parts, and what it made may hold a clock. Both must be seen before the repeat.
    await asyncio.sleep(min(max(2 * lag, _PAUSE), patience))
    once = [await _observe(context, settings), await _observe(context, settings)]
    noise = Noise(
        [observation.view for observation in once], [*ignored, *(p for p, words in noise.varying.items() if not words)]
    )
    again = await context.client.request(first.method, _name_and_arguments(first), context.intent)
    if again.reply is None or reply_errors.obstacle(again):
        raise Undecided(f"the second delivery did not get through: {classify(again).reason}")
    twice = await _until_it_differs(context, settings, once[-1], noise, min(max(4 * lag, 2 * _PAUSE), patience))
    if twice is None:
        return
    problem = f"the second delivery had an effect of its own: {noise.difference(once[-1].view, twice.view)}"
    sides = noise.blanked(once[-1].view), noise.blanked(twice.view)
    yield Finding.failed(problem, (first, once[-1].exchange, again, twice.exchange), sides=sides)


def _name_and_arguments(call: Exchange) -> JsonObject:
    return {"name": call.params.get("name"), "arguments": call.params.get("arguments")}


async def _lose_reply(context: TechniqueContext, call: Exchange) -> None:
    """Act as a client does whose reply was lost, which is all that a server can see of the loss."""
    client = context.client
    if client.session.transport is Transport.STDIO:
        # A new connection would be a new process, with none of the state.
        params = {"requestId": call.request.get("id"), "reason": "timed out"}
        client.give_up(await client.notify("notifications/cancelled", params, context.intent))
    else:
        await client.close()
        await client.ready()


async def _until_it_differs(
    context: TechniqueContext, settings: JsonObject, earlier: _Observation, noise: Noise, seconds: float
) -> _Observation | None:
    deadline = clock.now() + seconds
    while True:
        observation = await _observe(context, settings)
        if noise.difference(earlier.view, observation.view):
            return observation
        if clock.now() >= deadline:
            return None
        await asyncio.sleep(_PAUSE)
