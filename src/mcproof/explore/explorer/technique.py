"""Explores a server once, for whichever technique first needs its recipes."""

import contextlib
import math
from collections.abc import AsyncIterator, Iterator

from mcproof.engine.context import TechniqueContext
from mcproof.explore.explorer.calls import Explorer, Spent
from mcproof.explore.explorer.finder import RecipeFinder
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.reproduction import confirmed, likely_needed, with_earlier_calls
from mcproof.explore.explorer.search import refusal_in
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.rules.obstacles import describe_refusal

#: Of what is left, the rest is for the techniques that use the recipes.
_SHARE_OF_TIME = 0.4
_SHARE_OF_CALLS = 0.25
#: With no budget, as in `init` or a `fuzz` by count, exploring still ends.
_MOST_SECONDS = 60.0
SECONDS_TO_SHRINK = 5.0


def graph_of(context: TechniqueContext) -> ToolGraph:
    """Return what is known of the server's tools, which is nothing until `explore` has run."""
    if not isinstance(context.tool_graph, ToolGraph):
        context.tool_graph = ToolGraph(Explorer(context.client, context.seed))
        explorer, calls = context.tool_graph.explorer, context.client.call_policy.calls
        # If a tool's plainest call brought the server down, more would only cost more restarts.
        explorer.avoided.update(
            operation
            for operation in context.tool_graph.operations
            if operation.is_tool and calls[operation.name] and operation.tool not in context.valid_calls
        )
    return context.tool_graph


@contextlib.contextmanager
def exploring(context: TechniqueContext) -> Iterator[ToolGraph]:
    """Hold back the passive rules' findings during the block, for `confirmed` to shrink. The rest go as they are."""
    graph = graph_of(context)
    explorer = graph.explorer
    with context.client.findings() as explorer.pending:
        try:
            yield graph
        finally:
            explorer.allow(math.inf, math.inf)
            if explorer.samples:
                explorer.samples.remove()
            unconfirmed = [key for key in explorer.suspects if key not in explorer.reported]
            explorer.reported.update(unconfirmed)
            suspects = (explorer.suspects[key] for key in unconfirmed)
            for finding in [
                *explorer.pending,
                *(with_earlier_calls(f, likely_needed(f, calls)) for f, calls in suspects),
            ]:
                context.client.pass_on(finding)
            explorer.pending.clear()


async def find_recipes(context: TechniqueContext, graph: ToolGraph) -> None:
    """Find a recipe for each tool, unless that has been done. Call it while `exploring`. Raises NotSent."""
    if graph.is_explored:
        return
    call_policy, graph.is_explored = context.client.call_policy, True
    seconds = min(call_policy.budget.left * _SHARE_OF_TIME, _MOST_SECONDS)
    graph.explorer.allow(seconds, call_policy.messages_left * _SHARE_OF_CALLS)
    finder = RecipeFinder(graph)
    try:
        await finder.run()
    except Spent as reason:
        context.effort.remarks.append(f"The search for calls that succeed stopped early: {reason}.")
    finally:
        graph.refusals = finder.refusals()
        for name, (call, parameter) in graph.refusals.items():
            context.effort.refusals[name] = describe_refusal(call, refusal_in(call), parameter)


async def explore(context: TechniqueContext) -> AsyncIterator[Finding]:
    """Find the recipes, and yield what went wrong on the way, with the fewest calls that show it. Raises NotSent."""
    with exploring(context) as graph:
        await find_recipes(context, graph)
        explorer = graph.explorer
        explorer.allow(SECONDS_TO_SHRINK, context.client.call_policy.messages_left * _SHARE_OF_CALLS)
        if any(key[-1] is Verdict.FAIL for key in explorer.suspects.keys() - explorer.reported):
            # A read may have failed for what some write left, and only the survey tells which.
            with contextlib.suppress(Spent):
                await graph.survey()
            explorer.allow(SECONDS_TO_SHRINK, context.client.call_policy.messages_left * _SHARE_OF_CALLS)
        async for finding in confirmed(graph):
            yield finding
