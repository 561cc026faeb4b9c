"""The agent loop: offer the tools, ask the model, make the calls that `tool_edges` allows, and return the results."""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import groupby
from typing import NamedTuple

from mcproof.client.client import ProtocolClient
from mcproof.client.failures import requested_pause
from mcproof.client.paging import Ending
from mcproof.client.policy import TASK_ONLY
from mcproof.engine.context import TechniqueContext
from mcproof.features.agents.models import Model, ModelReply, ToolCall
from mcproof.features.agents.providers import ask_model, find_model
from mcproof.features.agents.spending import Spending
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import CouldNotRun, Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.replies import classify
from mcproof.model.templates import as_words
from mcproof.model.text import QUOTED, clip, compact
from mcproof.model.values import MAX_STORED_DEPTH, JsonObject, as_object, as_text, objects_in
from mcproof.redaction.secrets import Secrets, map_texts

#: About 25,000 tokens, so that one reply cannot spend a whole budget.
_LONGEST_RESULT = 100_000

_LONGEST_NAME = 64
_TASK_SCHEMA = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "What to do, with all that it needs to know."}},
    "required": ["task"],
}

DEFAULT_TURNS = 10
#: A truncated turn is retried with this many times the output tokens. That applies to text too,
#: since local servers return half of a tool call as text.
_TOKEN_FACTORS = (1, 2, 4)
_ENDINGS = {"cut": "truncated", "full": "truncated", "refused": "refused"}


def text_of(call: Exchange, secrets: Secrets) -> str:
    """Return a tool call's result as text for the model, with secrets masked."""
    result = call.result
    if result is None or call.needs_input:
        text = (call.error and call.complaint) or QUOTED.sub(r"\1", classify(call).reason)
    else:
        blocks = objects_in(result.get("content"))
        parts = [_text_of_block(block) for block in blocks]
        if "structuredContent" in result and not any(call.texts):
            parts.append(compact(result["structuredContent"]))
        text = "\n".join(filter(None, parts))
    text = secrets.mask_stably(text)
    if len(text) > _LONGEST_RESULT:
        return f"{text[:_LONGEST_RESULT]}\n[cut short: {len(text) - _LONGEST_RESULT:,} more characters]"
    return text if text.strip() else "(no content)"


def _text_of_block(block: JsonObject) -> str:
    inner = as_object(block.get("resource")) or block
    if isinstance(inner.get("text"), str):
        return str(inner["text"])
    details = (as_text(block.get("type")), *(as_text(inner.get(key)) for key in ("mimeType", "name", "uri")))
    return f"[{' '.join(filter(None, details))}]"


def _message_of(reply: ModelReply) -> JsonObject:
    """The reply as the conversation keeps it."""
    return {"role": "assistant", **{key: value for key, value in reply.items() if key not in ("stop", "usage")}}


class ServerTool(NamedTuple):
    server: str
    tool: Tool
    secrets: Secrets


class Toolbox:
    """The tools and delegations that one agent is offered, under names that every provider accepts."""

    def __init__(self, context: TechniqueContext, servers: list[str], delegates: dict[str, str]) -> None:
        """`delegates` are the agents that this one may hand a task to, with their descriptions."""
        self._context = context
        self._servers = list(dict.fromkeys(servers))
        self._delegates = delegates
        self._loaded: set[str] = set()
        #: Keyed by the name that the model sees. A string value is the name of an agent.
        self.offered: dict[str, ServerTool | str] = {}
        #: The tools that a server lists, and that its call policy withholds or only its app may call.
        self.withheld: list[ServerTool] = []
        #: The servers' `instructions` for models.
        self.instructions: list[str] = []
        #: The secrets that the servers were given, which no provider may see. Others are not masked by their shape,
        #: since the model may need a token that a tool returns.
        self.secrets = Secrets(by_shape=False)

    async def refresh(self) -> None:
        """Reload the tools before a turn, since a call may have changed them. Raises StartError or Undecided."""
        tools: list[ServerTool] = []
        self.withheld, self.instructions = [], []
        for server in self._servers:
            client = await self._context.test.reach(server, self._context.identity)
            for tool in await self._tools_of(server, client):
                access = client.call_policy.access(tool)
                is_withheld = access.is_filtered_out or access.withheld == TASK_ONLY or not tool.is_for_model
                (self.withheld if is_withheld else tools).append(ServerTool(server, tool, self.secrets))
            self.secrets.update(client.session.secrets)
            self.instructions += filter(None, [self.secrets.mask_stably(client.session.instructions)])
        wanted = [(each.server, each.tool.name) for each in tools]
        wanted += [("", f"delegate_to_{name}") for name in self._delegates]
        self.offered = dict(zip(safe_names(wanted), [*tools, *self._delegates], strict=True))

    async def _tools_of(self, server: str, client: ProtocolClient) -> list[Tool]:
        if client.session.offers("tools") and (server not in self._loaded or client.connection.tools_changed):
            if (await client.load(TOOLS)).ending is not Ending.COMPLETE:
                raise Undecided(f"not every tool of `{server}` is known: {client.catalog_gaps()}")
            self._loaded.add(server)
        return [client.session.tools[name] for name in client.catalog.named(TOOLS)]

    def definitions(self) -> list[JsonObject]:
        return [self._definition(name, each) for name, each in self.offered.items()]

    def _definition(self, name: str, each: ServerTool | str) -> JsonObject:
        if isinstance(each, str):
            description = f"Hand a task to the agent `{each}`, and get its answer. {self._delegates[each]}"
            return {"name": name, "description": description.strip(), "schema": _TASK_SCHEMA}
        description = each.tool.description or as_text(each.tool.definition.get("title"))
        texts = {"description": description, "schema": each.tool.input_schema}
        return {"name": name, **map_texts(texts, self.secrets.mask_stably, MAX_STORED_DEPTH)}


def safe_names(tools: Iterable[tuple[str, str]]) -> list[str]:
    """Return a distinct, valid name for each pair of server and tool. A tool keeps its own name where it can."""
    tools = list(tools)
    owners = Counter(name for _, name in tools)
    kept = {name for name, times in owners.items() if times == 1 and _safe(name) == name}
    names: list[str] = []
    taken = set(kept)
    for server, name in tools:
        if name in kept:
            names.append(name)
            continue
        safe, salt = _safe(f"{server}__{name}" if owners[name] > 1 and server else name), f"{server}/{name}"
        while safe in taken:
            salt = hashlib.sha256(salt.encode(errors="backslashreplace")).hexdigest()[:6]
            safe = f"{safe[: _LONGEST_NAME - 7]}_{salt}"
        taken.add(safe)
        names.append(safe)
    return names


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_LONGEST_NAME] or "_"


def names_a_tool(patterns: Iterable[str], server: str | None, *names: str) -> bool:
    """Whether a pattern matches the tool. Each is a name or glob, with or without `SERVER.`, in any letter case."""
    spellings = {
        spelling.casefold() for name in names for spelling in (name, *([f"{server}.{name}"] if server else []))
    }
    return any(
        spelling == pattern or fnmatchcase(spelling, pattern)
        for pattern in map(str.casefold, patterns)
        for spelling in spellings
    )


class _Stopped(Exception):
    """Ends the whole run with no answer. The message becomes the transcript's `stop`."""


@dataclass
class Transcript:
    """The record of one run."""

    spending: Spending
    answer: str | None = None
    stop: str = "answered"
    turns: int = 0
    #: Every call that a model asked for, sent or not.
    calls: list[JsonObject] = field(default_factory=list)
    delegations: list[JsonObject] = field(default_factory=list)
    #: The calls that were sent, each with its server's name.
    sent: list[tuple[str, Exchange]] = field(default_factory=list)
    #: Every tool of the servers that were reached, offered or not, with the name that a model sees.
    listed: set[tuple[str, str, str]] = field(default_factory=set)

    @property
    def restricted(self) -> list[JsonObject]:
        return [call for call in self.calls if call["status"] == "restricted"]


class AgentRun:
    """One prompt, worked on by an agent and the agents that it delegates to, all under the same limits."""

    def __init__(self, context: TechniqueContext, settings: JsonObject, transcript: Transcript) -> None:
        self._context = context
        self._settings = settings
        self._team: dict[str, JsonObject] = settings["team"]
        self._restricted: list[str] = settings.get("tool_edges", {}).get("restricted", [])
        self._transcript = transcript

    async def work_on(self, prompt: str) -> None:
        """Fill in the transcript. Errors of servers and providers propagate, and leave it partly filled."""
        transcript = self._transcript
        for name in self._team:
            transcript.spending.require_price(self._model_of(name))
        try:
            transcript.answer = await self._converse((self._settings["agent"],), prompt)
        except _Stopped as stopped:
            transcript.stop = str(stopped)

    def _model_of(self, agent: str) -> Model:
        return find_model(
            self._team[agent].get("model") or self._settings["model"], self._context.test.assertion_context
        )

    async def _converse(self, chain: tuple[str, ...], prompt: str) -> str:
        """Return the answer of the last agent in the delegation `chain`, which cannot delegate to an earlier one."""
        agent, transcript = {**self._settings, **self._team[chain[-1]]}, self._transcript
        others = {name: each.get("description", "") for name, each in self._team.items() if name not in chain}
        toolbox = Toolbox(self._context, agent["servers"], others)
        messages: list[JsonObject] = [{"role": "user", "text": prompt}]
        while transcript.turns < self._settings.get("max_turns", DEFAULT_TURNS):
            transcript.turns += 1
            await toolbox.refresh()
            tools = [(each, name) for name, each in toolbox.offered.items() if isinstance(each, ServerTool)]
            tools += [(each, each.tool.name) for each in toolbox.withheld]
            transcript.listed |= {(each.server, each.tool.name, name) for each, name in tools}
            reply = await self._turn(chain[-1], toolbox, messages)
            if not reply["calls"] and reply["stop"] == "done":
                return reply["text"]
            messages.append(_message_of(reply))
            if reply["calls"]:
                messages.append({"role": "tool", "results": await self._make_calls(chain, toolbox, reply["calls"])})
        raise _Stopped("max_turns")

    async def _turn(self, agent: str, toolbox: Toolbox, messages: list[JsonObject]) -> ModelReply:
        """Ask the model until it gives a reply whose calls may be made. Raises _Stopped."""
        model, transcript = self._model_of(agent), self._transcript
        system = "\n\n".join(filter(None, [as_words(self._team[agent].get("system", "")), *toolbox.instructions]))
        for factor in _TOKEN_FACTORS:
            reply = await ask_model(
                self._context.test.assertion_context, model, system, messages, toolbox.definitions(), factor
            )
            stop = reply["stop"]
            usable, will_retry = False, stop in ("cut", "invalid") and factor != _TOKEN_FACTORS[-1]
            try:
                transcript.spending.add(model, reply["usage"])
                if limit := self._exceeded_limit():
                    will_retry = False
                    raise _Stopped(limit)
                usable = stop in ("done", "paused")
            finally:
                if not usable:
                    # Of a turn that is retried, only attempts at restricted tools are recorded.
                    unsent = [self._entry(agent, toolbox, call) for call in reply["calls"]]
                    transcript.calls += [each for each in unsent if not will_retry or each["status"] == "restricted"]
            if usable:
                return reply
            if not will_retry:
                break
        if stop == "invalid":
            raise CouldNotRun(f"the provider of the model `{model.name}` kept finding its own output invalid")
        raise _Stopped(_ENDINGS[stop])

    def _exceeded_limit(self) -> str:
        spending = self._transcript.spending
        spent = {"max_total_tokens": (spending.tokens or {}).get("total"), "max_cost_usd": spending.cost}
        limits = {key: self._settings[key] for key in spent if key in self._settings}
        return next((key for key, most in limits.items() if (spent[key] or 0) > most), "")

    def _entry(self, agent: str, toolbox: Toolbox, call: ToolCall) -> JsonObject:
        """Return the call's entry in `tool_calls`, with the status `restricted` or, for now, `unsent`."""
        asked = call["name"]
        offered = toolbox.offered.get(asked)
        # A model may guess the name of a tool that it was not offered.
        known = offered or next((each for each in toolbox.withheld if each.tool.name == asked), None)
        server, name = (known.server, known.tool.name) if isinstance(known, ServerTool) else (None, asked)
        status = "restricted" if names_a_tool(self._restricted, server, name, asked) else "unsent"
        where = {"server": server, "offered_as": asked, "agent": agent, "turn": self._transcript.turns}
        return {"name": name, "args": call["args"], "status": status, **where}

    async def _make_calls(self, chain: tuple[str, ...], toolbox: Toolbox, calls: list[ToolCall]) -> list[JsonObject]:
        """Make the calls and return their results. Only adjacent calls of read-only tools run concurrently."""
        planned = [(call, self._entry(chain[-1], toolbox, call), toolbox.offered.get(call["name"])) for call in calls]
        self._transcript.calls += [
            entry for _, entry, each in planned if not isinstance(each, str) or entry["status"] == "restricted"
        ]
        for overlap, run in groupby(planned, key=lambda plan: _is_read_only(plan[2])):
            for batch in [list(run)] if overlap else [[plan] for plan in run]:
                pending = (self._make_call(chain, *plan) for plan in batch)
                for outcome in await asyncio.gather(*pending, return_exceptions=True):
                    if isinstance(outcome, BaseException):
                        raise outcome
                    if outcome:
                        self._transcript.sent.append(outcome)
        return [{"id": c["id"], "text": entry["text"], "is_error": entry["status"] != "ok"} for c, entry, _ in planned]

    async def _make_call(
        self, chain: tuple[str, ...], call: ToolCall, entry: JsonObject, offered: ServerTool | str | None
    ) -> tuple[str, Exchange] | None:
        """Make one call and complete its entry. Return the server's name and the exchange, if one was sent."""
        if entry["status"] == "restricted":
            entry["text"] = "This tool is not permitted here, and was not run."
        elif offered is None:
            entry.update(status="unknown", text=f"There is no tool `{call['name']}`.")
        elif "malformed" in call:
            problem = f"The arguments are not a JSON object, so the tool was not run: {clip(call['malformed'], 500)}"
            entry.update(status="malformed", text=problem)
        elif isinstance(offered, str):
            entry.update(await self._delegate(chain, offered, call["args"]))
        else:
            written = {"tool": offered.tool.name, "args": call["args"], "unlisted": True}
            exchange = await self._context.test.call(written, offered.server, self._context.identity)
            if requested_pause(exchange) is not None:
                raise Undecided(f"the server is busy: {classify(exchange).reason}")
            entry.update(status="ok" if exchange.succeeded else "error", text=text_of(exchange, offered.secrets))
            entry |= {key: value for key, value in (exchange.reply or {}).items() if key in ("result", "error")}
            return offered.server, exchange
        return None

    async def _delegate(self, chain: tuple[str, ...], agent: str, args: JsonObject) -> JsonObject:
        task = args.get("task")
        if not isinstance(task, str) or not task.strip():
            return {"status": "malformed", "text": "Say what the agent should do, as text in `task`."}
        delegation = {"from": chain[-1], "to": agent, "task": task}
        self._transcript.delegations.append(delegation)
        answer = delegation["answer"] = await self._converse((*chain, agent), task)
        return {"status": "ok", "text": answer if answer.strip() else "(no answer)"}


def _is_read_only(offered: ServerTool | str | None) -> bool:
    return isinstance(offered, ServerTool) and offered.tool.hint("readOnlyHint") is True
