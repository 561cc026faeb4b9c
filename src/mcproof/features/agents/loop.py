"""The agent loop: ask the model, make the calls that `tool_edges` allows, and count what that costs."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import groupby

from mcproof.client.failures import requested_pause
from mcproof.engine.technique import Bench
from mcproof.expect.facts import failure_of
from mcproof.features.agents.judge import ask_model, find_model, message_of
from mcproof.features.agents.models import Model, ModelReply, ToolCall, Usage, cost_of, price_of
from mcproof.features.agents.toolbox import ServerTool, Toolbox, text_of
from mcproof.model.errors import CouldNotRun, Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.templates import as_words
from mcproof.model.text import clip
from mcproof.model.values import JsonObject

# `tool_edges`: the tools that a run must use, those that it must not, and its hand-offs.


def names_a_tool(patterns: Iterable[str], server: str | None, *names: str) -> bool:
    """A pattern is a name or a glob, with or without `SERVER.` before it, in any letter case."""
    spellings = {spelt.casefold() for name in names for spelt in (name, *([f"{server}.{name}"] if server else []))}
    return any(
        spelt == pattern or fnmatchcase(spelt, pattern)
        for pattern in map(str.casefold, patterns)
        for spelt in spellings
    )


def unused_tools(edges: JsonObject, calls: list[JsonObject]) -> list[str]:
    sent = [call for call in calls if call["status"] in ("ok", "error")]
    return [
        pattern
        for pattern in edges.get("allowed", ())
        if not any(names_a_tool([pattern], call["server"], call["name"], call["offered_as"]) for call in sent)
    ]


def unmade_hand_offs(edges: JsonObject, delegations: list[JsonObject]) -> list[JsonObject]:
    made = {(each["from"], each["to"]) for each in delegations}
    return [edge for edge in edges.get("delegation", ()) if (edge["from"], edge["to"]) not in made]


def percent(missed: int, wanted: int) -> float:
    return round(100 * (wanted - missed) / wanted, 2) if wanted else 100.0


# Counts tokens and dollars. What a provider did not report is unknown, never zero.


class Spending:
    def __init__(self, needed: Collection[str] = ()) -> None:
        """`needed` has `tokens` or `cost_usd` if the test puts a limit on it, which it then has to be able to know."""
        self._needed = needed
        self.tokens: dict[str, int] | None = {"input": 0, "output": 0, "total": 0}
        self.cost: float | None = 0.0

    def require_price(self, model: Model) -> None:
        """Before anything is spent on it. Raises CouldNotRun."""
        if "cost_usd" in self._needed and price_of(model) is None:
            raise _unpriced(model)

    def add(self, model: Model, usage: Usage | None) -> None:
        """Raises CouldNotRun."""
        if usage is None:
            if self._needed:
                raise CouldNotRun(f"the test limits tokens or cost, and the model `{model.name}` reported no usage")
            self.tokens = self.cost = None
            return
        cost = cost_of(model, usage)
        if cost is None and "cost_usd" in self._needed:
            raise _unpriced(model, f" for {usage['input']:,} input tokens")
        self._count({"input": usage["input"], "output": usage["output"]}, cost)

    def include(self, measures: JsonObject) -> None:
        """Add the measures of another run."""
        self._count(measures.get("tokens"), measures.get("cost_usd"))

    def _count(self, tokens: dict[str, int] | None, cost: float | None) -> None:
        self.cost = None if cost is None or self.cost is None else self.cost + cost
        if tokens is None or self.tokens is None:
            self.tokens = None
            return
        sums = {key: self.tokens[key] + tokens[key] for key in ("input", "output")}
        self.tokens = {**sums, "total": sum(sums.values())}

    def measures(self) -> JsonObject:
        return {"tokens": self.tokens, "cost_usd": None if self.cost is None else round(self.cost, 8)}

    def summary(self) -> list[str]:
        tokens = [] if self.tokens is None else [f"{self.tokens['total']:,} tokens"]
        return [*tokens, *([] if self.cost is None else [f"${self.cost:.4f}"])]


def _unpriced(model: Model, where: str = "") -> CouldNotRun:
    advice = "Give it a `price` under `models`"
    return CouldNotRun(f"the test limits cost, and the model `{model.name}` has no known price{where}. {advice}")


# The agent loop: ask the model, make the calls that it wants, and tell it what came back.


DEFAULT_TURNS = 10
#: A turn that is cut short is asked for again, with this many times the output tokens. That goes for text too,
#: since local servers return half of a tool call as text.
_ROOM = (1, 2, 4)
_ENDINGS = {"cut": "truncated", "full": "truncated", "refused": "refused"}


class _Stopped(Exception):
    """The whole run ends with no answer. The message is its `stop`."""


@dataclass
class Transcript:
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
    """One prompt, worked on by an agent and by those that it hands tasks to. They share its limits."""

    def __init__(self, bench: Bench, settings: JsonObject, transcript: Transcript) -> None:
        self._bench = bench
        self._settings = settings
        self._team: dict[str, JsonObject] = settings["team"]
        self._restricted: list[str] = settings.get("tool_edges", {}).get("restricted", [])
        self._transcript = transcript

    async def work_on(self, prompt: str) -> None:
        """Fills in the transcript. Raises what the servers and the providers do, with that as far as it got."""
        transcript = self._transcript
        for name in self._team:
            transcript.spending.require_price(self._model_of(name))
        try:
            transcript.answer = await self._converse((self._settings["agent"],), prompt)
        except _Stopped as stopped:
            transcript.stop = str(stopped)

    def _model_of(self, agent: str) -> Model:
        return find_model(self._team[agent].get("model") or self._settings["model"], self._bench.test.context)

    async def _converse(self, chain: tuple[str, ...], prompt: str) -> str:
        """`chain` is who handed the task to whom. None of them can be handed it back."""
        agent, transcript = {**self._settings, **self._team[chain[-1]]}, self._transcript
        others = {name: each.get("description", "") for name, each in self._team.items() if name not in chain}
        toolbox = Toolbox(self._bench, agent["servers"], others)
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
        """A reply whose calls may be made. Raises _Stopped."""
        model, transcript = self._model_of(agent), self._transcript
        system = "\n\n".join(filter(None, [as_words(self._team[agent].get("system", "")), *toolbox.instructions]))
        for room in _ROOM:
            reply = await ask_model(self._bench.test.context, model, system, messages, toolbox.definitions(), room)
            stop = reply["stop"]
            usable, again = False, stop in ("cut", "invalid") and room != _ROOM[-1]
            try:
                transcript.spending.add(model, reply["usage"])
                if limit := self._limit_passed():
                    again = False
                    raise _Stopped(limit)
                usable = stop in ("done", "paused")
            finally:
                if not usable:
                    # Of a turn that is asked for again, only an attempt at a restricted tool is held against it.
                    unsent = [self._entry(agent, toolbox, call) for call in reply["calls"]]
                    transcript.calls += [each for each in unsent if not again or each["status"] == "restricted"]
            if usable:
                return reply
            if not again:
                break
        if stop == "invalid":
            raise CouldNotRun(f"the provider of the model `{model.name}` kept finding its own output invalid")
        raise _Stopped(_ENDINGS[stop])

    def _limit_passed(self) -> str:
        spending = self._transcript.spending
        spent = {"max_total_tokens": (spending.tokens or {}).get("total"), "max_cost_usd": spending.cost}
        limits = {key: self._settings[key] for key in spent if key in self._settings}
        return next((key for key, most in limits.items() if (spent[key] or 0) > most), "")

    def _entry(self, agent: str, toolbox: Toolbox, call: ToolCall) -> JsonObject:
        """The call as `tool_calls` shows it. Its status is `restricted` or, so far, `unsent`."""
        asked = call["name"]
        offered = toolbox.offered.get(asked)
        # A model may guess the name of a tool that it was not offered.
        known = offered or next((each for each in toolbox.withheld if each.tool.name == asked), None)
        server, name = (known.server, known.tool.name) if isinstance(known, ServerTool) else (None, asked)
        status = "restricted" if names_a_tool(self._restricted, server, name, asked) else "unsent"
        where = {"server": server, "offered_as": asked, "agent": agent, "turn": self._transcript.turns}
        return {"name": name, "args": call["args"], "status": status, **where}

    async def _make_calls(self, chain: tuple[str, ...], toolbox: Toolbox, calls: list[ToolCall]) -> list[JsonObject]:
        """Neighbouring calls of read-only tools overlap. Any other call has the servers to itself."""
        planned = [(call, self._entry(chain[-1], toolbox, call), toolbox.offered.get(call["name"])) for call in calls]
        self._transcript.calls += [
            entry for _, entry, each in planned if not isinstance(each, str) or entry["status"] == "restricted"
        ]
        for overlap, run in groupby(planned, key=lambda plan: _only_reads(plan[2])):
            for batch in [list(run)] if overlap else [[plan] for plan in run]:
                making = (self._make_call(chain, *plan) for plan in batch)
                for outcome in await asyncio.gather(*making, return_exceptions=True):
                    if isinstance(outcome, BaseException):
                        raise outcome
                    self._transcript.sent += [outcome] if outcome else []
        return [{"id": c["id"], "text": entry["text"], "is_error": entry["status"] != "ok"} for c, entry, _ in planned]

    async def _make_call(
        self, chain: tuple[str, ...], call: ToolCall, entry: JsonObject, offered: ServerTool | str | None
    ) -> tuple[str, Exchange] | None:
        """Completes the entry, and returns what was sent to a server."""
        if entry["status"] == "restricted":
            entry["text"] = "This tool is not permitted here, and was not run."
        elif offered is None:
            entry.update(status="unknown", text=f"There is no tool `{call['name']}`.")
        elif "malformed" in call:
            problem = f"The arguments are not a JSON object, so the tool was not run: {clip(call['malformed'], 500)}"
            entry.update(status="malformed", text=problem)
        elif isinstance(offered, str):
            entry.update(await self._hand_off(chain, offered, call["args"]))
        else:
            written = {"tool": offered.tool.name, "args": call["args"], "unlisted": True}
            exchange = await self._bench.test.call(written, offered.server, self._bench.identity)
            if requested_pause(exchange) is not None:
                raise Undecided(f"the server is busy: {failure_of(exchange)}")
            entry.update(status="ok" if exchange.succeeded else "error", text=text_of(exchange, offered.secrets))
            entry |= {key: value for key, value in (exchange.reply or {}).items() if key in ("result", "error")}
            return offered.server, exchange
        return None

    async def _hand_off(self, chain: tuple[str, ...], agent: str, args: JsonObject) -> JsonObject:
        task = args.get("task")
        if not isinstance(task, str) or not task.strip():
            return {"status": "malformed", "text": "Say what the agent should do, as text in `task`."}
        delegation = {"from": chain[-1], "to": agent, "task": task}
        self._transcript.delegations.append(delegation)
        answer = delegation["answer"] = await self._converse((*chain, agent), task)
        return {"status": "ok", "text": answer if answer.strip() else "(no answer)"}


def _only_reads(offered: ServerTool | str | None) -> bool:
    return isinstance(offered, ServerTool) and offered.tool.hint("readOnlyHint") is True
