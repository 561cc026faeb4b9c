"""Chooses the calls of a load that names none: each tool's plain call, or else the last call of its recipe."""

import contextlib
import math
from collections.abc import Iterator

from mcproof.client.client import ProtocolClient
from mcproof.engine.context import TechniqueContext
from mcproof.explore.explorer.calls import Abandoned, Attempt
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.operations import PlannedCall
from mcproof.explore.explorer.technique import exploring, find_recipes
from mcproof.features.load.driver import LoadCall
from mcproof.heuristics.tools import Verb, takes_its_target_away
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Phase
from mcproof.model.replies import classify
from mcproof.model.values import JsonObject
from mcproof.rules.reply_errors import worked
from mcproof.schema.build import Unbuildable

_MAY_REACH_OUT = "it may reach the outside world, so it gets no load unless it is named with --call"
_TAKES_ITS_TARGET = "it takes its target away, so each call would need a new one"


def fixed_call(name: str, arguments: JsonObject) -> LoadCall:
    return LoadCall(name, "tools/call", lambda _: {"name": name, "arguments": arguments})


async def choose_calls(
    context: TechniqueContext, *, dry_run: bool, only_one: bool
) -> tuple[list[LoadCall], dict[str, list[str]]]:
    """Return the calls, and for each reason the tools that are left out. Raises NotSent."""
    client = context.client
    # For each tool, its call or why it has none.
    chosen: dict[Tool, LoadCall | str] = {}
    unreached: list[Tool] = []
    for tool in list(client.session.tools.values()):
        access = client.call_policy.access(tool)
        chosen[tool] = access.withheld or ("" if access.sweep else _MAY_REACH_OUT)
        unreached += [tool] if access.takes_own_values else []
        if chosen[tool]:
            continue
        try:
            call = chosen[tool] = fixed_call(tool.name, context.arguments(tool).valid())
        except Unbuildable as reason:
            chosen[tool] = f"{reason}; give it arguments with --call"
            continue
        if not dry_run:
            exchange = await _try(client, call, writes=access.writes)
            chosen[tool] = _why_unfit(exchange) or call
            unreached += [] if worked(exchange) else [tool]
            if exchange.reply is not None:
                context.valid_calls[tool] = exchange
        if only_one and chosen[tool] is call:
            # Trying more would only use up the allowance.
            break
    if unreached and not (dry_run or only_one):
        chosen |= await _from_recipes(context, unreached)
    left_out: dict[str, list[str]] = {}
    for tool, why in chosen.items():
        if isinstance(why, str):
            left_out.setdefault(why, []).append(tool.name)
    return [each for each in chosen.values() if isinstance(each, LoadCall)], left_out


async def _try(client: ProtocolClient, call: LoadCall, *, writes: bool) -> Exchange:
    """Make the call, and if it writes, make it again: making the same thing twice is often refused."""
    for number in (1, 2) if writes else (1,):
        exchange = await client.request(call.method, call.params(number), Intent(phase=Phase.TEST))
        if _why_unfit(exchange):
            break
    return exchange


def _why_unfit(exchange: Exchange) -> str:
    """A refusal of arguments that we made up is no fault."""
    if not exchange.succeeded:
        return f"with made-up arguments, {classify(exchange).reason}; give it its own with --call"
    return "it asks for input, which a load does not give" if exchange.after else ""


async def _from_recipes(context: TechniqueContext, tools: list[Tool]) -> dict[Tool, LoadCall | str]:
    chosen: dict[Tool, LoadCall | str] = {}
    attempts: dict[Tool, Attempt] = {}
    with exploring(context) as graph, contextlib.suppress(NotSent):
        explorer, is_disposable = graph.explorer, context.client.call_policy.policy.allow_writes
        # What may reach the outside world is not called for its values either.
        explorer.avoided.update(op for op in graph.operations if not (op.is_free if op.is_tool else is_disposable))
        await find_recipes(context, graph)
        explorer.allow(math.inf, math.inf)
        for tool in tools:
            if (recipe := graph.recipe_for(tool)) is None:
                continue
            if recipe.step.operation.may_write and takes_its_target_away(tool.name):
                chosen[tool] = _TAKES_ITS_TARGET
            elif found := await _prepared(graph, recipe.step):
                attempts[tool], chosen[tool] = found
        # The load needs the sample files. They are removed with the rest of what it leaves in the scratch folder.
        explorer.samples = None
    # A new process may have given our ids to other entities.
    return {tool: each for tool, each in chosen.items() if tool not in attempts or attempts[tool].is_usable}


async def _prepared(graph: ToolGraph, step: PlannedCall) -> tuple[Attempt, LoadCall] | None:
    """Make the step's earlier calls, and return its own in a form that can be repeated. Raises NotSent."""
    attempt = Attempt(graph.explorer)
    with contextlib.suppress(Abandoned):
        arguments = (await attempt.prepare(step)).arguments
        for call in _forms(attempt, step, arguments):
            exchange = await _try(graph.explorer.client, call, writes=step.operation.may_write)
            if worked(exchange) and not exchange.after:
                return attempt, call
    return None


def _forms(attempt: Attempt, step: PlannedCall, arguments: JsonObject) -> Iterator[LoadCall]:
    """Yield the call with the same arguments each time, unless it creates, and then with fresh names."""
    operation, known = step.operation, attempt.known_to(step)

    def with_fresh_names(_: int) -> JsonObject:
        try:
            return {"name": operation.name, "arguments": attempt.explorer.prepare(step, known).arguments}
        except Abandoned as reason:
            raise NotSent(f"no more arguments could be made for {operation.name}: {reason}") from None

    if operation.verb is not Verb.ADD:
        yield fixed_call(operation.name, arguments)
    if operation.may_write:
        yield LoadCall(operation.name, "tools/call", with_fresh_names)
