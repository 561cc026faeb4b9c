"""Calls one tool against the stand-in, and finds the call that the other checks use as their control."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from mcproof.engine.context import TechniqueContext
from mcproof.explore.explorer.operations import PlannedCall, Style, operation_for
from mcproof.explore.explorer.search import Search
from mcproof.explore.explorer.technique import graph_of
from mcproof.heuristics.parameters import Role
from mcproof.heuristics.tools import Verb, verb_of
from mcproof.heuristics.upstream import is_a_query, is_a_sign_in, is_part_of_a_url
from mcproof.heuristics.words import words_of
from mcproof.model.catalog import Tool
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Outcome
from mcproof.model.rule import Finding
from mcproof.model.upstream import Fault, UpstreamRequest, Variation
from mcproof.model.values import Json, JsonObject, strings_in
from mcproof.rules.reply_errors import worked
from mcproof.rules.server import SURVIVES
from mcproof.schema.build import TOKEN, Unbuildable
from mcproof.schema.nodes import Variant

if TYPE_CHECKING:
    from mcproof.standin.stand_in import StandIn

_VALID = "a call with valid arguments"
_MOST_PARAMETERS = 20
_MOST_TRIES = 20
_LATE_CRASH_SECONDS = 0.2
#: Under this key, a session remembers how to repeat its latest call.
_PREVIOUS = "the previous upstream call"
#: How often the stand-in may revise its replies to one tool.
_MOST_REVISIONS = 10
#: Text that a server can parse as a number.
NUMERAL = "7351"
#: A shorter text could be in a request by chance.
DISTINCT = 4


def requests_of(call: Exchange) -> list[UpstreamRequest]:
    return call.effects.requests if call.effects else []


def _is_a_death(finding: Finding) -> bool:
    return finding.rule is SURVIVES and finding.verdict.is_fail_or_warn


class Caller:
    def __init__(self, context: TechniqueContext, tool: Tool) -> None:
        self._context, self.client, self.tool = context, context.client, tool
        self.stand_in: StandIn = context.stand_in
        self.source = context.arguments(tool)
        root = next(iter(self.source.root.variants), None)
        self.required = root.required if root else []
        nodes = list(root.properties.items())[:_MOST_PARAMETERS] if root else []
        #: The first form that each parameter may take.
        self.parameters: dict[str, Variant] = {name: node.variants[0] for name, node in nodes if node.variants}
        self.verb = verb_of(tool.name, tool.description)
        self.only_reads = tool.hint("readOnlyHint") is True or self.verb is Verb.READ
        #: `find_control` had the stand-in change its first guess at a reply.
        self.has_revised_replies = False

    async def call(
        self,
        arguments: JsonObject,
        label: str = _VALID,
        fault: Fault | None = None,
        variation: Variation = Variation.FULL,
        patience: float | None = None,
    ) -> Exchange:
        """With `patience`, stop waiting after so many seconds. Raises NotSent."""
        if self.tool.name in self.client.call_policy.stuck:
            raise NotSent("not called again, since it hung")
        client, send = self.client, partial(self._send, arguments, label, fault, variation, patience)
        send_the_previous = client.session.memory.get(_PREVIOUS)
        with client.findings(lambda finding, _: _is_a_death(finding)) as found:
            call = await send()
        deaths = list(filter(_is_a_death, found))
        if deaths and send_the_previous and await self._crashes_after(send_the_previous):
            return await send()
        for death in deaths:
            client.pass_on(death)
        return call

    async def call_past_a_cache(
        self, arguments: JsonObject, label: str = _VALID, fault: Fault | None = None, patience: float | None = None
    ) -> Exchange:
        """Call again on a new process, if the server answered with no request."""
        call = await self.call(arguments, label, fault, patience=patience)
        if self._needs_a_new_process(call):
            await self.client.close(at_once=True)
            call = await self.call(arguments, label, fault, patience=patience)
        return call

    def _needs_a_new_process(self, call: Exchange) -> bool:
        return call.succeeded and not requests_of(call)

    async def _crashes_after(self, send: Callable[[], Awaitable[Exchange]]) -> bool:
        """Repeat a call on a new process. A crash just after its reply would be taken for the next call's."""
        await send()
        await asyncio.sleep(_LATE_CRASH_SECONDS)
        return not await self.client.confirm_alive()

    async def _send(
        self, arguments: JsonObject, label: str, fault: Fault | None, variation: Variation, patience: float | None
    ) -> Exchange:
        client, params = self.client, {"name": self.tool.name, "arguments": arguments}
        intent = replace(self._context.intent, label=label)
        with self.stand_in.behaving(fault, variation):
            if patience is None:
                call = await client.request("tools/call", params, intent)
            else:
                # Running out of patience is no hang, and a cancellation would be a test of its own.
                call = await client.begin("tools/call", params, intent)
                await client.connection.wait([call], patience)
                call = client.give_up(call) if call.outcome is Outcome.PENDING else await client.finish(call)
        if call.reply is None:
            client.session.memory.pop(_PREVIOUS, None)
            # The handler may still be sending requests, which would be taken for the next call's.
            await client.close(at_once=True)
        else:
            client.session.memory[_PREVIOUS] = partial(self._send, arguments, label, fault, variation, patience)
        return call

    def allows(self, arguments: JsonObject, like: JsonObject) -> bool:
        """Whether the arguments fit the schema, and may be sent."""
        validator = self.source.validator
        return (validator is None or validator.is_valid(arguments)) and self.source.is_harmless(arguments, like)

    def is_a_write(self, request: UpstreamRequest) -> bool:
        """A POST is also how many APIs search and compute, so it counts only from a tool that is known to write."""
        if request.method != "POST":
            return request.method in ("PUT", "PATCH", "DELETE")
        is_marked = self.tool.hint("readOnlyHint") is False
        is_named = self.verb not in (Verb.COMPUTE, Verb.UNKNOWN) or "send" in words_of(self.tool.name)
        changes_nothing = self.only_reads or is_a_sign_in(request.path) or is_a_query(request.path, request.json)
        return (is_marked or is_named) and not changes_nothing

    def role(self, name: str) -> Role:
        return self.source.builder.role(self.parameters[name], name)

    def is_text(self, name: str) -> bool:
        return self.parameters[name].type == "string" and self.parameters[name].choices is None

    def is_an_address(self, name: str) -> bool:
        """Whether the parameter is meant to be a URL, or a part of one with its separators."""
        return self.role(name) in (Role.PATH, Role.URL, Role.HOST) or is_part_of_a_url(name)

    def value_for(self, name: str) -> Json:
        """Make up a value that the schema does not suggest, and so is no default. None if there is none to send."""
        builder, variant = self.source.builder, self.parameters[name]
        builder.hinted = builder.varied = False
        with contextlib.suppress(Unbuildable):
            return builder.fresh(variant, name, 1)
        return None

    def with_every_optional(self, arguments: JsonObject) -> JsonObject:
        for name in (name for name in self.parameters if name not in arguments):
            # Each Caller makes up the same series of texts, and two arguments with one text cannot be told apart.
            taken = [text for text in strings_in(arguments) if TOKEN.match(text)]
            drafts = (self.value_for(name) for _ in range(len(taken) + 1))
            value = next((draft for draft in drafts if draft not in taken), None)
            if value is not None and self.allows(arguments | {name: value}, arguments):
                arguments = arguments | {name: value}
        return arguments

    async def _past_its_own_checks(self) -> Exchange | None:
        """Search for arguments that the server passes on to its API."""
        explorer, operation = graph_of(self._context).explorer, operation_for(self.client, self.tool)
        search = Search(explorer, operation, is_done=lambda call: call.worked or bool(requests_of(call.exchange)))
        # A server that has sent no request so far may well have no API.
        calls = _MOST_TRIES if self.stand_in.answers.hosts else _MOST_TRIES // 5
        with self.stand_in.behaving():
            found = await search.advance(calls, [PlannedCall(operation, style=Style.LEAN)])
        return found[1].exchange if found else None

    async def find_control(self) -> Exchange:
        """Return a call that reaches the API, if there is one. It succeeds, if any reply that we can make up will do.

        Raises NotSent or Unbuildable.
        """
        call = await self.call(self.source.valid())
        if not (requests_of(call) or call.reply is None or worked(call)):
            call = await self._past_its_own_checks() or call
        arguments = call.arguments
        for _ in range(_MOST_REVISIONS):
            # A server that gets no answer to its last request, or dies of it, has no complaint to learn from.
            if worked(call) or not requests_of(call) or call.reply is None:
                break
            complaint = "\n".join([call.complaint or "\n".join(call.texts), call.stderr[-2000:]])
            if not self.stand_in.answers.shapes.revise(requests_of(call)[-1], self.tool.name, complaint):
                break
            self.has_revised_replies = True
            retry = await self.call(arguments)
            call = retry if requests_of(retry) else call
        return call
