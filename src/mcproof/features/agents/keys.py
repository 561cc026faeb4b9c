"""The suite's `models` and `agents`, the `llm-judge` matcher, and the keys of an agent, which `evals` shares."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from mcproof.config.forms import Field, Form, ListOf, MapOf, Record, Then
from mcproof.config.hosts import checked_url
from mcproof.config.scalars import DURATION, LATE_TEXT, POSITIVE, TEXT, Choice, Scalar, Value, whole_number
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.engine.technique import Block, Technique
from mcproof.model.source import Place
from mcproof.model.text import did_you_mean
from mcproof.model.values import Json, JsonObject, is_number
from mcproof.suite.assertions import EXPECT
from mcproof.suite.servers import Declared
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_test, section_of


def _number(wanted: str, most: int) -> Scalar:
    described = {"type": "number", "minimum": 0, "maximum": most}
    return Scalar(wanted, described, lambda value: value if is_number(value) and 0 <= value <= most else None)


SHARE = _number("a number from 0 to 1", 1)
_DOLLARS = _number("a number of dollars", 1_000_000)


class _ModelName(Form):
    wanted = "a model's name"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        from mcproof.features.agents.models import UNKNOWN, provider_of

        name, declared = TEXT.read(value, place, scope), scope.declared.get("model", ())
        if name is BAD or name in declared or provider_of(name):
            return name
        return scope.unknown(place, f"unknown model `{name}`.{did_you_mean(name, declared) or f' {UNKNOWN}'}")

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"type": "string"}


MODEL_NAME = _ModelName()

_PRICE = Record(
    "`price`",
    {
        "input": Field(_DOLLARS, "US dollars for a million input tokens.", required=True),
        "output": Field(_DOLLARS, "US dollars for a million output tokens, thinking included.", required=True),
        "cache_read": Field(_DOLLARS, "US dollars for a million tokens read from the cache.", default="`input`"),
        "cache_write": Field(_DOLLARS, "US dollars for a million tokens written to the cache.", default="`input`"),
    },
)
_CALL = Record(
    "a scripted call",
    {
        "tool": Field(TEXT, "The name that the model is offered.", required=True),
        "args": Field(Value(dict), "The tool's arguments."),
    },
)
_TOKENS = Record(
    "`tokens`", {key: Field(whole_number(0), f"The {key} tokens.", required=True) for key in ("input", "output")}
)


def _says_or_calls(written: Map) -> Iterator[tuple[str | None, str]]:
    if not written.keys() & {"say", "call"}:
        yield None, "a scripted turn needs `say` or `call`"


_TURN = Record(
    "a scripted turn",
    {
        "when": Field(LATE_TEXT, "Use the turn only for a prompt that has this text in it."),
        "say": Field(
            Value(), "The turn's text, in which {{result}} is what the last calls returned. Other values go as JSON."
        ),
        "call": Field(ListOf(_CALL, or_one=True, may_be_empty=False), "The tool calls of the turn."),
        "tokens": Field(_TOKENS, "The token usage to report."),
    },
    rule=_says_or_calls,
)


def _options(options: JsonObject, place: Place) -> JsonObject:
    limits = ("max_tokens", "max_completion_tokens", "max_output_tokens")
    for key in ("model", "messages", "input", "system", "instructions", "tools", "stream", *limits):
        if isinstance(options, dict) and key in options:
            advice = "; set `max_output_tokens` beside `options`" if key in limits else ""
            raise ValueError(f"`{key}` is not an option, since mcproof sets it{advice}")
    return options


def _script_alone(written: Map) -> Iterator[tuple[str | None, str]]:
    for key in written if "script" in written else ():
        if key not in ("script", "price"):
            yield key, f"`{key}` does not go with `script`"


_MODEL = Record(
    "a model",
    {
        "provider": Field(
            Choice("anthropic", "openai", "gemini"),
            "Whose API the model speaks.",
            default="openai with `base_url`, else by the name",
        ),
        "api": Field(
            Choice("chat", "responses"),
            "Which of OpenAI's APIs to use. Its newest models take tools only through `responses`.",
            default="responses at api.openai.com, else chat",
        ),
        "id": Field(TEXT, "The provider's name for the model.", default="its name here"),
        "base_url": Field(
            Then(LATE_TEXT, lambda url, _: checked_url(url), fixed_only=True),
            "Another endpoint. It gets no key but that of `api_key_env`, and no header from OPENAI_ORG_ID.",
        ),
        "api_key_env": Field(TEXT, "The variable that holds the API key."),
        "max_output_tokens": Field(whole_number(1), "The most tokens in one turn.", default="4096"),
        "options": Field(
            Then(Value(dict), _options),
            "More members for each request, such as `temperature`. `seed` and `stop` need `api: chat`.",
        ),
        "retries": Field(whole_number(0, 20), "Retries after a rate limit, a 5xx or a lost connection.", default="2"),
        "timeout": Field(DURATION, "The timeout of one turn, with its retries.", default="5m"),
        "price": Field(_PRICE, "The model's price, in place of the built-in one."),
        "script": Field(ListOf(_TURN, may_be_empty=False), "Fixed turns, in place of a real model."),
    },
    rule=_script_alone,
)


class _Models(MapOf):
    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        from mcproof.features.agents.models import model_named

        models = super().read(value, place, scope)
        for name in () if models is BAD else models:
            at = value.key_place(name) if isinstance(value, Map) else place
            if (model := model_named(name, models)) is None:
                scope.complain(at, f"the model `{name}` needs `provider`, `base_url` or `script`")
            elif model.api and model.provider == "anthropic":
                scope.complain(at, f"the model `{name}` speaks Anthropic's API, and `api` chooses between OpenAI's")
        return models


MODELS = Field(_Models(_MODEL), "Language models by name, for agents and judges.")


def _judge(found: JsonObject, place: Place) -> object:
    from mcproof.features.agents.judge import Rubric

    if isinstance(found["rubric"], str) and not found["rubric"].strip():
        raise ValueError("the `rubric` is empty, so there is nothing to judge by")
    if found.get("threshold") == 0:
        raise ValueError("every score meets a `threshold` of 0")
    return Rubric(**found)


_JUDGE = Record(
    "`llm-judge`",
    {
        "rubric": Field(LATE_TEXT, "What a good value is like.", required=True),
        "threshold": Field(SHARE, "The lowest score that passes, from 0 to 1.", default="0.7"),
        "model": Field(
            MODEL_NAME, "The model that judges.", default="the suite's model named `judge`, else `claude-sonnet-5`"
        ),
    },
)
JUDGE = Field(Then(_JUDGE, _judge), "A model finds that the target meets a rubric.")


_AGENTS = Technique("agents.block", "mcproof.features.agents.technique")
_SERVERS = ListOf(Declared("server"), or_one=True)
_SYSTEM = Field(LATE_TEXT, "The system prompt. The servers' instructions are added to it.")
_MEMBER = Record(
    "an agent",
    {
        "description": Field(TEXT, "The agent's description, for the other agents."),
        "system": _SYSTEM,
        "model": Field(MODEL_NAME, "The agent's model.", default="the test's"),
        "servers": Field(_SERVERS, "The servers whose tools the agent gets.", default="the test's"),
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
        "allowed": Field(
            ListOf(TEXT, or_one=True),
            "Tools that must each be called, by name, glob or `SERVER.TOOL`. Others may be called too.",
        ),
        "restricted": Field(
            ListOf(TEXT, or_one=True),
            "Tools that must not be tried. They are offered, but no such call reaches a server.",
        ),
        "delegation": Field(
            ListOf(Then(_HAND_OFF, _hand_off), or_one=True),
            "Hand-offs that must be made. With no `team`, their names are the team.",
        ),
    },
    rule=_some_edge,
)


def _distinct(models: list[str], place: Place) -> list[str]:
    if len(set(models)) < len(models):
        raise ValueError("a model is named twice")
    return models


MODEL_KEYS = {
    "model": Field(MODEL_NAME, "The model that does the work."),
    "models": Field(
        Then(ListOf(MODEL_NAME, or_one=True, may_be_empty=False), _distinct),
        "Several models, each of which does the work in turn.",
    ),
}
AGENT_KEYS = {
    "servers": Field(
        _SERVERS,
        "The servers whose tools are offered. `fresh` and `matrix` act on the first.",
        default="the suite's only server",
    ),
    "system": _SYSTEM,
    "max_turns": Field(whole_number(1, 1000), "The most times that a model is asked.", default="10"),
    "max_total_tokens": Field(whole_number(1), "Stop, and fail, once a run has used more."),
    "max_cost_usd": Field(replace(POSITIVE, wanted="a number of dollars"), "Stop, and fail, once a run has cost more."),
    "tool_edges": Field(
        Then(_EDGES, _disjoint),
        "The tools that the model must call or must not try, and the hand-offs that it must make.",
    ),
    "agent": Field(
        TEXT, "The agent that gets the prompt.", default="the first `from` that is not in `team`, else `main`"
    ),
    "team": Field(
        MapOf(_MEMBER), "Other agents by name. Each is offered as a tool `delegate_to_NAME`, and shares the limits."
    ),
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
        "runs": Field(whole_number(0, 1000), "As in mcptest: make this many tests of it, each of which must pass."),
        "expect": replace(EXPECT, help="Assertions on `tool_calls`, `answer`, `tokens`, `cost_usd` and the like."),
    },
    one_of=tuple(MODEL_KEYS),
)


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    """Make one test for each model and run."""
    if isinstance(found["prompt"], str) and not found["prompt"].strip():
        raise ValueError("the `prompt` is empty")
    settings, tests = {**agent_settings(found), "prompt": found["prompt"]}, []
    runs = max(found.get("runs", 1), 1)
    for model, run in product(found.get("models") or [found["model"]], range(1, runs + 1)):
        # Each test's snapshots get keys of their own.
        own: dict[str, Any] = {"expect": [replace(assertion) for assertion in settings["expect"]]}
        own["name"] = found["name"] + f" [{model}]" * ("models" in found) + f" #{run}" * (runs > 1)
        block = Block(_AGENTS, place, {**settings, "model": model})
        tests.append(block_test(found | own, block, connects=len(found["servers"]) == 1))
    return tests


SECTION = Field(section_of(_TEST, _tests), "Prompts for a model that has the servers' tools.")
