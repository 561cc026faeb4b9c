"""The agent loop: ask the model, make the tool calls that `tool_edges` allows, and return the results to it."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import groupby

from mcproof.client.failures import requested_pause
from mcproof.engine.context import TechniqueContext
from mcproof.features.agents.judge import ask_model, find_model, message_of
from mcproof.features.agents.models import Model, ModelReply, ToolCall
from mcproof.features.agents.spending import Spending
from mcproof.features.agents.toolbox import ServerTool, Toolbox, text_of
from mcproof.model.errors import CouldNotRun, Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.replies import classify
from mcproof.model.templates import as_words
from mcproof.model.text import clip
from mcproof.model.values import JsonObject

DEFAULT_TURNS = 10
#: A truncated turn is retried with this many times the output tokens. That applies to text too,
#: since local servers return half of a tool call as text.
_TOKEN_FACTORS = (1, 2, 4)
_ENDINGS = {"cut": "truncated", "full": "truncated", "refused": "refused"}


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


class Run:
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
            messages.append(message_of(reply))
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
