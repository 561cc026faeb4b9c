"""A suite's `load` test."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import fields

from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutput
from mcproof.features.load.driver import DURATION, Limit, LoadCall, Pace
from mcproof.features.load.measuring import Load, measure
from mcproof.features.load.rate_limit import RateLimitCheck
from mcproof.model.catalog import TOOLS
from mcproof.model.paths import Missing
from mcproof.model.text import did_you_mean, fence
from mcproof.model.values import Json, JsonObject


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    client, test = context.client, context.test
    calls = [await _call(context, written) for written in settings["calls"]]
    if limit := settings.get("rate_limit"):
        other = await test.reach(context.server, limit["other"]) if "other" in limit else None
        check = RateLimitCheck(client, other, calls[0], Limit(limit["allowance"], limit["per"]), context.intent)
        yield await check.run(settings.get("duration", DURATION), settings.get("concurrency"))
        return
    process = test.process_of(context.server) if client.server.url else client.process
    outcome = await measure(
        Load(
            client=client,
            calls=calls,
            pace=Pace(**{field.name: settings[field.name] for field in fields(Pace) if field.name in settings}),
            intent=context.intent,
            pid=process.pid if process else None,
            gates=settings["gates"],
            assertion_context=test.assertion_context,
        )
    )
    if outcome.interrupted:
        raise asyncio.CancelledError
    outcome.exercised = [(context.server, exchange) for exchange in outcome.samples]
    yield outcome


async def _call(context: TechniqueContext, written: JsonObject) -> LoadCall:
    """Prepare one of the load's calls. Raises Missing, before any load, for an unknown tool or variable."""
    client, variables = context.client, dict(context.test.assertion_context.variables)
    fill: Callable[[Mapping[str, Json]], JsonObject] = written["params"]

    def params(number: int) -> JsonObject:
        variables["n"] = number
        return fill(variables)

    first = params(1)
    if "uri" in first:
        return LoadCall(written.get("label") or str(first["uri"]), "resources/read", params, written["weight"])
    name = str(first["name"])
    if name not in client.catalog.named(TOOLS):
        await client.load(TOOLS)
    if name not in (names := client.catalog.named(TOOLS)):
        raise Missing(f"the server lists no tool `{name}`.{fence(did_you_mean(name, names))}")
    return LoadCall(written.get("label") or name, "tools/call", params, written["weight"])
