"""The suite section `agents`, and the keys of an agent, which `evals` shares."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcproof.config.forms import Field, ListOf, MapOf, Record, Then
from mcproof.config.scalars import LATE_TEXT, POSITIVE, TEXT, whole_number
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.engine.technique import Block, Technique
from mcproof.features.agents.model_keys import MODEL_NAME
from mcproof.model.source import Place
from mcproof.model.text import did_you_mean
from mcproof.model.values import Json, JsonObject
from mcproof.suite.assertions import EXPECT
from mcproof.suite.servers import Declared
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_test, section_of

_AGENTS = Technique("agents.block", "mcproof.features.agents.technique")
_SERVERS = ListOf(Declared("server"), or_one=True)
_SYSTEM = Field(LATE_TEXT, "Its system prompt. The servers' instructions are added to it.")
_MEMBER = Record(
    "an agent",
    {
        "description": Field(TEXT, "Its description for the other agents."),
        "system": _SYSTEM,
        "model": Field(MODEL_NAME, "By default, the test's."),
        "servers": Field(_SERVERS, "By default, the test's."),
    },
)


def _hand_off(edge: JsonObject, place: Place) -> JsonObject:
    if edge["from"] == edge["to"]:
        raise ValueError("an agent cannot hand a task to itself")
    return edge


def _some_edge(written: Map) -> Iterator[tuple[str | None, str]]:
    if not written:
        yield None, "`tool_edges` needs `allowed`, `restricted` or `delegation`"


def _disjoint(edges: JsonObject, place: Place) -> JsonObject:
    for name in set(edges.get("allowed", ())).intersection(edges.get("restricted", ())):
        raise ValueError(f"`{name}` is both `allowed` and `restricted`")
    return edges


_HAND_OFF = Record("a hand-off", {key: Field(TEXT, "An agent's name.", required=True) for key in ("from", "to")})
_EDGES = Record(
    "`tool_edges`",
    {
        "allowed": Field(ListOf(TEXT, or_one=True), "Tools that the run must use, by name or glob."),
        "restricted": Field(ListOf(TEXT, or_one=True), "Tools that it must not try. No such call reaches a server."),
        "delegation": Field(ListOf(Then(_HAND_OFF, _hand_off), or_one=True), "Hand-offs that it must make."),
    },
    rule=_some_edge,
)


def _distinct(models: list[str], place: Place) -> list[str]:
    if len(set(models)) < len(models):
        raise ValueError("a model is named twice")
    return models


MODEL_KEYS = {
    "model": Field(MODEL_NAME, "The model that does the work."),
    "models": Field(Then(ListOf(MODEL_NAME, or_one=True, may_be_empty=False), _distinct), "Or several, each in turn."),
}
AGENT_KEYS = {
    "servers": Field(_SERVERS, "Whose tools it may call. With only one in the suite, this may be left out."),
    "system": _SYSTEM,
    "max_turns": Field(whole_number(1, 1000), "The most times that a model is asked. The default is 10."),
    "max_total_tokens": Field(whole_number(1), "Stop, and fail, once a run has used more."),
    "max_cost_usd": Field(replace(POSITIVE, wanted="a number of dollars"), "Stop, and fail, once a run has cost more."),
    "tool_edges": Field(Then(_EDGES, _disjoint), "What it must use, must not try, and must hand on."),
    "agent": Field(TEXT, "The name of the agent that gets the prompt."),
    "team": Field(MapOf(_MEMBER), "Other agents by name, to which tasks can be handed."),
}


class WithServers(TestRecord):
    """Gives each test both `servers` and `server`. The latter is the first, which `fresh` and `matrix` act on."""

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        tests, declared = super().read(value, place, scope), list(dict.fromkeys(scope.declared.get("server", ())))
        for found in () if tests is BAD else (test.found for test in tests):
            if "server" in found and "servers" in found:
                return scope.complain(place, "give `server` or `servers`, not both")
            if not found.keys() & {"server", "servers"} and len(declared) != 1:
                key = "server" if "tool" in found else "servers"
                return scope.unknown(place, f"this test needs `{key}`" if declared else "the suite has no `servers`")
            servers = found.setdefault("servers", [found["server"]] if "server" in found else declared)
            found |= {"server": servers[0]} if servers else {}
        return tests


def agent_settings(found: JsonObject) -> JsonObject:
    """Return the block's settings, in which `team` includes the first agent. Raises ValueError."""
    team, hand_offs = dict(found.get("team", {})), found.get("tool_edges", {}).get("delegation", ())
    first = found.get("agent") or next((edge["from"] for edge in hand_offs if edge["from"] not in team), "main")
    for name in (edge[end] for edge in hand_offs for end in ("from", "to")):
        if "team" in found and name != first and name not in team:
            raise ValueError(f"`delegation` names `{name}`, which is not in `team`.{did_you_mean(name, team)}")
        team.setdefault(name, {})
    if any(edge["to"] == first for edge in hand_offs):
        raise ValueError(f"`{first}` gets the prompt, so no task can be handed to it")
    team[first] = {**{key: found[key] for key in found.keys() & {"system"}}, **team.get(first, {})}
    own = {key: found[key] for key in AGENT_KEYS if key in found}
    return {**own, "agent": first, "team": team, "expect": found.get("expect", [])}


_TEST = WithServers(
    "an agent test",
    {
        **LIVE_KEYS,
        **IDENTITY_KEYS,
        **MODEL_KEYS,
        "prompt": Field(LATE_TEXT, "What the user asks.", required=True),
        **AGENT_KEYS,
        "expect": replace(EXPECT, help="Assertions on its `tool_calls`, `answer`, `tokens` and `cost_usd`."),
    },
    one_of=tuple(MODEL_KEYS),
)


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    """Make one test for each model."""
    if isinstance(found["prompt"], str) and not found["prompt"].strip():
        raise ValueError("the `prompt` is empty")
    settings, tests = {**agent_settings(found), "prompt": found["prompt"]}, []
    for model in found.get("models") or [found["model"]]:
        # Each test's snapshots get keys of their own.
        own: dict[str, Any] = {"expect": [replace(assertion) for assertion in settings["expect"]]}
        own |= {"name": f"{found['name']} [{model}]"} if "models" in found else {}
        block = Block(_AGENTS, place, {**settings, "model": model})
        tests.append(block_test(found | own, block, connects=len(found["servers"]) == 1))
    return tests


SECTION = Field(section_of(_TEST, _tests), "Prompts for a model that has the servers' tools.")
