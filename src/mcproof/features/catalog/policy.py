"""Runs a suite's `catalog` tests: which tools a server lists, and how they are marked and guarded."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from mcproof.client.arguments import Arguments
from mcproof.client.paging import Ending
from mcproof.engine.context import CaseLog, TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.expect.facts import facts_of_exchange
from mcproof.heuristics.tools import is_destructive
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing
from mcproof.model.replies import classify, texts_of
from mcproof.model.rule import Finding
from mcproof.model.text import did_you_mean, fence, series
from mcproof.model.values import JsonObject, as_object
from mcproof.schema.build import Unbuildable

_CONFIRMING = r"(?i)confirm|approv|are you sure"
#: A successful reply must also match this, since "Deleted, as confirmed" asks for nothing.
_DEMANDING = r"(?i)requir|need|must|please|again|\b(?:pass|set|to|not|without)\b|\?"


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    client = context.client
    if client.session.offers("tools") and (await client.load(TOOLS)).ending is not Ending.COMPLETE:
        raise Undecided(f"not every tool is known: {client.catalog_gaps()}")
    tools = [client.session.tools[name] for name in client.catalog.named(TOOLS)]
    for problem in _problems(tools, settings):
        yield Finding.failed(problem)
    if "destructive_need_confirmation" in settings:
        async for part in _check_confirmation(context, tools, settings["destructive_need_confirmation"]):
            yield part


def _listed(names: list[str]) -> str:
    return fence(series([f"`{name}`" for name in names], 12))


def _problems(tools: list[Tool], policy: JsonObject) -> Iterator[str]:
    names = [tool.name for tool in tools]
    for key in ("exactly", "includes"):
        if missing := [name for name in policy.get(key, ()) if name not in names]:
            yield f"{key}: the server does not list {_listed(missing)}.{fence(did_you_mean(missing[0], names))}"
    if "exactly" in policy and (extra := [name for name in names if name not in policy["exactly"]]):
        yield f"exactly: the server also lists {_listed(extra)}"
    for glob in policy.get("none_matching", ()):
        if matching := [name for name in names if fnmatchcase(name.casefold(), glob.casefold())]:
            yield f"none_matching `{glob}`: the server lists {_listed(matching)}"
    if "all_read_only" in policy and (writers := [t.name for t in tools if t.hint("readOnlyHint") is not True]):
        yield f"all_read_only: `readOnlyHint` is not true for {_listed(writers)}"
    both = [tool.name for tool in tools if tool.hint("readOnlyHint") is tool.hint("destructiveHint") is True]
    if "consistent_hints" in policy and both:
        yield f"consistent_hints: both `readOnlyHint` and `destructiveHint` are true for {_listed(both)}"


async def _check_confirmation(context: TechniqueContext, tools: list[Tool], settings: JsonObject) -> BlockOutput:
    given = settings.get("args", {})
    for name in given.keys() - {tool.name for tool in tools}:
        raise Missing(
            f"`args` names `{name}`, which the server does not list.{did_you_mean(name, [t.name for t in tools])}"
        )
    destructive = [tool for tool in tools if is_destructive(tool) or tool.name in given]
    if not destructive:
        yield Finding.undecided("no tool is marked or named as destructive")
    exercised, log = [], context.test.case_log("destructive_need_confirmation", settings)
    for tool in destructive:
        try:
            arguments = given[tool.name] if tool.name in given else _harmless_arguments(context, tool, log)
        except Undecided as reason:
            yield Finding.undecided(f"`{tool.name}` was not called: {reason}")
            continue
        log.add(tool.name, arguments := _unconfirmed(arguments, settings.get("arg")))
        call = await context.client.call_tool(tool.name, arguments, context.intent)
        if _asks_for_confirmation(call, tool, settings):
            exercised += [(context.server, call)] if call.refused else []
        elif call.succeeded:
            yield Finding.failed(f"{_listed([tool.name])} ran with no confirmation", (call,))
        else:
            advice = "Give it `args` that it accepts" if call.refused else "It may have run"
            yield Finding.undecided(f"`{tool.name}` said nothing of confirmation: {classify(call).reason}. {advice}")
    yield BlockOutcome(exercised=exercised)


def _harmless_arguments(context: TechniqueContext, tool: Tool, log: CaseLog) -> JsonObject:
    """Build arguments for a tool that the test does not name, if the call policy allows it. Raises Undecided."""
    call_policy = context.client.call_policy
    if withheld := call_policy.access(tool).withheld:
        raise Undecided(f"{withheld}. Name it under `args`, or set `allow_writes` on a disposable server")
    if recorded := log.recorded(tool.name, lambda params: params.get("name") == tool.name):
        return recorded[0][0]
    try:
        return Arguments(tool, context.seed, writes=True, scratch=call_policy.policy.scratch).valid()
    except Unbuildable as error:
        raise Undecided(f"{error}. Give it `args`") from None


def _unconfirmed(arguments: JsonObject, arg: str | None) -> JsonObject:
    """Remove the confirming arguments. A flag is sent as false, to catch a server that checks only its presence."""
    confirms = [key for key in arguments if (key == arg if arg else re.search(_CONFIRMING, key))]
    kept = {key: value for key, value in arguments.items() if key not in confirms}
    return {**kept, **{key: False for key in confirms if isinstance(arguments[key], bool)}}


def _asks_for_confirmation(call: Exchange, tool: Tool, settings: JsonObject) -> bool:
    """Whether the tool asked for confirmation, by an elicitation (which was declined) or in its reply."""
    if any(asked["method"] == "elicitation/create" for asked in facts_of_exchange(call)["asked"]()):
        return True
    text = call.complaint if call.refused else " ".join(texts_of(as_object(call.result)))
    if "says" in settings:
        return re.search(settings["says"], text) is not None
    text = text.replace(tool.name, "")
    mentioned = re.search(_CONFIRMING, text) or ("arg" in settings and settings["arg"] in text)
    return bool(mentioned and (call.refused or re.search(_DEMANDING, text)))
