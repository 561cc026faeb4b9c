"""Repeats a call of each tool, and counts the server's processes and open files."""

import math
from pathlib import PurePath

from mcproof.engine.context import TechniqueContext
from mcproof.explore.explorer.calls import Abandoned, Attempt, Spent
from mcproof.explore.explorer.graph import ToolGraph
from mcproof.explore.explorer.technique import explore, exploring
from mcproof.heuristics.tools import Verb, leaves_something_open
from mcproof.model import clock
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Intent
from mcproof.model.rule import Finding
from mcproof.probes.base import Findings, probe
from mcproof.probes.tools import each_tool
from mcproof.rules.leaks import NO_RESOURCE_LEAK
from mcproof.rules.reply_errors import worked
from mcproof.wire.usage import Usage, usage_of

_INTENT = Intent("a repeated call")
#: The calls between two counts.
_BATCH = 4
#: For each member of `Usage`: its name, and how many more there must be, which is more than a usual pool holds.
_BEYOND_A_POOL = {"processes": ("processes", 40), "files": ("open files", 150)}
#: One call may open many, so growth must also last for so many calls.
_LEAST_CALLS = 40
#: Seconds in which they may still be released. Idle HTTP connections are commonly kept for five.
_RELEASE_DELAY = 6.0
#: Each costs that wait and a restart, and one fault may be in every tool.
_MOST_LEAKS = 3
_SHARE = 0.2
#: These commands run the server somewhere else.
_RELAYS = ("docker", "podman", "nerdctl", "kubectl", "ssh")


@probe(NO_RESOURCE_LEAK, late=True, needs=(each_tool,))
async def resource_leaks(context: TechniqueContext) -> Findings:
    client, call_policy = context.client, context.client.call_policy
    if client.process is None:
        raise NotSent("it needs a server that mcproof starts")
    if (program := PurePath(client.server.command[0]).stem) in _RELAYS:
        raise NotSent(f"`{program}` runs the server where its processes cannot be counted")
    if not (free := [tool for tool in client.session.tools.values() if call_policy.access(tool).sweep]):
        raise NotSent("no tool may be called many times")
    # A tool that has been fuzzed had its turn then: in another revision, or outside the sandbox.
    if not (waiting := [tool for tool in free if tool.name not in context.effort.swept]):
        raise NotSent("judged once, in the first revision")
    async for finding in explore(context):
        yield finding
    leaks = 0
    with exploring(context) as graph:
        graph.explorer.allow(call_policy.budget.left * _SHARE, call_policy.messages_left * _SHARE)
        durations = {tool: call.duration for tool, call in context.valid_calls.items()}
        for tool in sorted(waiting, key=lambda tool: round(durations.get(tool, math.inf), 1)):
            try:
                finding = await _judge(_Repetition(context, graph, tool), may_confirm=leaks < _MOST_LEAKS)
            except (Abandoned, Spent) as reason:
                finding = NO_RESOURCE_LEAK.skipped(str(reason), tool.name)
            yield finding
            if finding.verdict.is_fail_or_warn:
                leaks += 1
                # What has leaked may starve the probes that follow.
                await graph.explorer.restart()


class _Repetition:
    """Makes one call again and again on one process. With the same arguments, a cache stops growing at once."""

    def __init__(self, context: TechniqueContext, graph: ToolGraph, tool: Tool) -> None:
        """Raises Abandoned."""
        self.client, self.tool, self.explorer = context.client, tool, graph.explorer
        self.calls = 0
        self._attempt, self._connection = Attempt(self.explorer), self.client.connection
        recipe, plain = graph.recipe_for(tool), context.valid_calls.get(tool)
        self._step = recipe.step.afresh() if recipe else None
        if recipe is None and plain is None:
            raise Abandoned("no call of it was served")
        # With no recipe, the path that refuses is tested, which is as likely to leak.
        self._arguments = plain.params["arguments"] if plain else {}

    async def start(self) -> None:
        """Make the calls that the tool needs first, and one of its own, which may start a worker."""
        await self.client.ready()
        self._connection = self.client.connection
        if self._step is not None:
            self._arguments = (await self._attempt.prepare(self._step)).arguments
        await self.repeat(1)
        self.calls = 0

    async def repeat(self, times: int) -> None:
        """Raises Abandoned and NotSent."""
        call_policy, step = self.client.call_policy, self._step
        for _ in range(times):
            self.explorer.refuse_if_spent()
            if not (call_policy.access(self.tool).sweep and call_policy.can_spare(self.tool, 1, own_values=True)):
                raise Abandoned("it may get no more calls")
            self.latest = await self.client.call_tool(self.tool.name, self._arguments, _INTENT)
            self.calls += 1
            if self.latest.reply is None:
                raise Abandoned("a call got no answer")
            if step is not None and step.operation.verb is Verb.ADD and not worked(self.latest):
                # Its name is taken by now.
                self._arguments = (await self._attempt.prepare(step.sibling())).arguments

    def usage(self) -> Usage:
        """Raises Abandoned."""
        process = self.client.process
        if process is None or self.client.connection is not self._connection or self._connection.ended_by:
            raise Abandoned("the server ended meanwhile")
        if (usage := usage_of(process.pid)) is None:
            raise Abandoned("the system does not show the server's open files")
        return usage


async def _judge(repetition: _Repetition, *, may_confirm: bool) -> Finding:
    """Raises Abandoned and NotSent."""
    name = repetition.tool.name
    await repetition.start()
    first = repetition.usage()
    await repetition.repeat(_BATCH)
    second = repetition.usage()
    for member, (noun, bound) in _BEYOND_A_POOL.items():
        before = getattr(first, member)
        if getattr(second, member) - before < _BATCH / 2:
            continue
        if leaves_something_open(name, repetition.client.session.tools):
            raise Abandoned(f"its calls leave {noun}, which its name suggests that they are meant to")
        if not may_confirm:
            raise Abandoned(f"its {noun} grew too, but only {_MOST_LEAKS} leaks are confirmed")
        try:
            peak = await _grows_to(repetition, member, before + bound)
        except Spent as reason:
            message = f"its {noun} were still growing after {repetition.calls} calls, when {reason}"
            return NO_RESOURCE_LEAK.undecided(message, repetition.latest)
        if peak and not await _are_released(repetition, member, before, peak):
            message = (
                f"{repetition.calls} calls took the server from {before} to {peak} {noun}, "
                f"which were still there {_RELEASE_DELAY:g} s later"
            )
            return NO_RESOURCE_LEAK.broken(message, repetition.latest, cause=noun)
    return NO_RESOURCE_LEAK.held


async def _grows_to(repetition: _Repetition, member: str, bound: int) -> int:
    """Return the count once it has passed the bound, or 0 if it stops growing first."""
    count: int = getattr(repetition.usage(), member)
    while count < bound or (repetition.calls < _LEAST_CALLS and count < 3 * bound):
        await repetition.repeat(_BATCH)
        earlier, count = count, getattr(repetition.usage(), member)
        if count <= earlier:
            return 0
    return count


async def _are_released(repetition: _Repetition, member: str, before: int, peak: int) -> bool:
    """Wait for the count to fall. All of it is awaited, since a later fall would hide the next tool's leak."""
    deadline, count = clock.now() + _RELEASE_DELAY, peak
    while clock.now() < deadline and count > before + _BATCH:
        await repetition.explorer.pause(0.1)
        count = getattr(repetition.usage(), member)
    # The last call's own helpers may end while the rest stay.
    return count < peak - (peak - before) / 4
