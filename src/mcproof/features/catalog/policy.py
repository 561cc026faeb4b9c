"""A suite's `catalog` tests: which tools a server lists, and how they are marked."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from mcproof.client.arguments import Arguments
from mcproof.client.paging import Ending
from mcproof.config.forms import Either, Field, ListOf, MapOf, Record, Then
from mcproof.config.scalars import FLAG, TEXT, Value, checked_regex
from mcproof.config.yaml import Map
from mcproof.engine.technique import Bench, Block, BlockOutcome, CaseLog, Trouble
from mcproof.expect.facts import facts_of_exchange, failure_of, texts_of
from mcproof.heuristics.tools import is_destructive
from mcproof.model.catalog import TOOLS, Tool
from mcproof.model.errors import Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing
from mcproof.model.source import Place
from mcproof.model.text import did_you_mean, fence, series
from mcproof.model.values import JsonObject, as_object
from mcproof.schema.build import Unbuildable
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_section, block_test

# A suite's `catalog` tests: which tools a server lists, and how they are marked and guarded.


_CONFIRMING = r"(?i)confirm|approv|are you sure"
#: In a reply that is no error. "Deleted, as confirmed" asks for nothing.
_DEMANDING = r"(?i)requir|need|must|please|again|\b(?:pass|set|to|not|without)\b|\?"


async def run_block(bench: Bench, settings: JsonObject) -> BlockOutcome:
    client = bench.client
    if client.session.offers("tools") and (await client.load(TOOLS)).ending is not Ending.COMPLETE:
        raise Undecided(f"not every tool is known: {client.catalog_gaps()}")
    tools = [client.session.tools[name] for name in client.catalog.named(TOOLS)]
    outcome = BlockOutcome(problems=[Trouble(problem) for problem in _problems(tools, settings)])
    if "destructive_need_confirmation" in settings:
        await _check_confirmation(bench, tools, settings["destructive_need_confirmation"], outcome)
    return outcome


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


async def _check_confirmation(bench: Bench, tools: list[Tool], settings: JsonObject, outcome: BlockOutcome) -> None:
    given = settings.get("args", {})
    for name in given.keys() - {tool.name for tool in tools}:
        raise Missing(
            f"`args` names `{name}`, which the server does not list.{did_you_mean(name, [t.name for t in tools])}"
        )
    destructive = [tool for tool in tools if is_destructive(tool) or tool.name in given]
    if not destructive:
        outcome.undecided.append("no tool is marked or named as destructive")
    exercised, log = [], bench.test.case_log("destructive_need_confirmation", settings)
    for tool in destructive:
        try:
            arguments = given[tool.name] if tool.name in given else _harmless_arguments(bench, tool, log)
        except Undecided as reason:
            outcome.undecided.append(f"`{tool.name}` was not called: {reason}")
            continue
        log.add(tool.name, arguments := _unconfirmed(arguments, settings.get("arg")))
        call = await bench.client.call_tool(tool.name, arguments, bench.intent)
        if _asks(call, tool, settings):
            exercised += [(bench.server, call)] if call.refused else []
        elif call.succeeded:
            outcome.problems.append(Trouble(f"{_listed([tool.name])} ran with no confirmation", (call,)))
        else:
            advice = "Give it `args` that it accepts" if call.refused else "It may have run"
            outcome.undecided.append(f"`{tool.name}` said nothing of confirmation: {failure_of(call)}. {advice}")
    outcome.exercised = exercised


def _harmless_arguments(bench: Bench, tool: Tool, log: CaseLog) -> JsonObject:
    """The test does not name the tool, so the server's policy decides. Raises Undecided."""
    call_policy = bench.client.call_policy
    if withheld := call_policy.access(tool).withheld:
        raise Undecided(f"{withheld}. Name it under `args`, or set `allow_writes` on a disposable server")
    if recorded := log.recorded(tool.name, lambda params: params.get("name") == tool.name):
        return recorded[0][0]
    try:
        return Arguments(tool, bench.seed, writes=True, scratch=call_policy.policy.scratch).valid()
    except Unbuildable as error:
        raise Undecided(f"{error}. Give it `args`") from None


def _unconfirmed(arguments: JsonObject, arg: str | None) -> JsonObject:
    """A flag is sent as false, which a server that checks only for its presence would take for a yes."""
    confirms = [key for key in arguments if (key == arg if arg else re.search(_CONFIRMING, key))]
    kept = {key: value for key, value in arguments.items() if key not in confirms}
    return {**kept, **{key: False for key in confirms if isinstance(arguments[key], bool)}}


def _asks(call: Exchange, tool: Tool, settings: JsonObject) -> bool:
    """Whether it put the question to the user, who declined, or told the caller to confirm."""
    if any(asked["method"] == "elicitation/create" for asked in facts_of_exchange(call)["asked"]()):
        return True
    said = call.complaint if call.refused else " ".join(texts_of(as_object(call.result)))
    if "says" in settings:
        return re.search(settings["says"], said) is not None
    said = said.replace(tool.name, "")
    mentioned = re.search(_CONFIRMING, said) or ("arg" in settings and settings["arg"] in said)
    return bool(mentioned and (call.refused or re.search(_DEMANDING, said)))


# How a policy for a server's catalog is written.


def _only_true(flag: bool, place: Place) -> Any:
    if not flag:
        raise ValueError("`false` checks nothing; remove the key instead")
    return {}


_TRUE = Then(replace(FLAG, wanted="true"), _only_true)
_NAMES = ListOf(TEXT, or_one=True)
_CONFIRMATION = Record(
    "`destructive_need_confirmation`",
    {
        "arg": Field(TEXT, "The argument that confirms. By default, any that is named like `confirm`."),
        "says": Field(Then(TEXT, lambda text, _: checked_regex(text).pattern), "A regex that the refusal matches."),
        "args": Field(MapOf(Value(dict)), "Arguments by tool, for those that first look for what they would destroy."),
    },
)
_POLICIES = {
    "exactly": Field(_NAMES, "The server lists these tools, and no others."),
    "includes": Field(ListOf(TEXT, or_one=True, may_be_empty=False), "It lists these, and perhaps others."),
    "none_matching": Field(ListOf(TEXT, or_one=True, may_be_empty=False), "No tool's name fits these globs."),
    "all_read_only": Field(_TRUE, "Every tool is marked `readOnlyHint: true`."),
    "consistent_hints": Field(_TRUE, "No tool is marked both read-only and destructive."),
    "destructive_need_confirmation": Field(Either(_TRUE, _CONFIRMATION), "Unconfirmed, each destructive tool refuses."),
}


def _has_a_policy(written: Map) -> Iterator[tuple[str | None, str]]:
    if not written.keys() & _POLICIES:
        yield None, f"a catalog test needs one or more of {', '.join(f'`{key}`' for key in _POLICIES)}"


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    return [block_test(found, Block("catalog_policy", place, {key: found[key] for key in _POLICIES if key in found}))]


_TEST = TestRecord("a catalog test", {**LIVE_KEYS, **IDENTITY_KEYS, **_POLICIES}, rule=_has_a_policy)
SECTIONS = {"catalog": Field(block_section(_TEST, _tests), "What a server's list of tools must be like.")}
