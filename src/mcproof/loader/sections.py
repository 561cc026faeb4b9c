"""The top level of a suite file. Every feature's suite keys are registered here, and nowhere else.

A feature's `keys.py` is imported for every suite, so it imports the feature's logic only inside functions.
"""

from dataclasses import replace

from mcproof.config.forms import Field, ListOf, MapOf, Record, Then
from mcproof.config.scalars import FLAG, LATE_TEXT, POSITIVE, TEXT, Choice, Value, whole_number
from mcproof.engine.plan import StartupRefusal
from mcproof.features import exploration
from mcproof.features.agents import keys as agents
from mcproof.features.agents.keys import JUDGE, MODELS
from mcproof.features.catalog import keys as catalog
from mcproof.features.evals import keys as evals
from mcproof.features.lint import keys as lint
from mcproof.features.load import keys as load
from mcproof.features.mcptest import keys as mcptest
from mcproof.features.scenarios import keys as scenarios
from mcproof.features.transcripts import keys as transcripts
from mcproof.model.source import Place
from mcproof.suite.assertions import EXPECT, add_judge
from mcproof.suite.matrix import MATRIX
from mcproof.suite.servers import COMMAND, IDENTITY, SERVER, SETTINGS, STUB, WAIVE
from mcproof.suite.steps import (
    CALL_KEYS,
    HTTP_KEYS,
    HTTP_TEST_KEYS,
    IDENTITY_KEYS,
    METHOD_KEYS,
    PROMPT_KEYS,
    RESOURCE_KEYS,
    SHUTDOWN_KEYS,
    TOOL_KEYS,
    CapturingList,
    step_form,
)
from mcproof.suite.tests import COMMON_KEYS, LIVE_KEYS, section

add_judge("llm-judge", JUDGE)
#: The blocks of a tool test.
_TOOL_BLOCKS = {**exploration.TOOL_BLOCKS, **scenarios.STEP_BLOCKS}
_STEP = step_form(scenarios.STEP_BLOCKS, scenarios.GOES_WITH)
#: The sections whose tests say in their own way which servers they use, if any.
SELF_CONTAINED = {"agents": agents.SECTION, "evals": evals.SECTION, "transcripts": transcripts.section(_STEP)}
_FEATURE_SECTIONS = {"tool_quality": lint.SECTION, "catalog": catalog.SECTION, "load": load.SECTION, **SELF_CONTAINED}
#: Top-level keys that hold no tests. Each reaches its feature through `AssertionContext.settings`.
FEATURE_SETTINGS = {"models": MODELS}

_REFUSAL = Record(
    "`refuses`",
    {
        "exit_code": Field(whole_number(0, 2**32), "The server's exit status.", default="any above 0"),
        "message": Field(LATE_TEXT, "Text that the server must print, on stderr or stdout."),
        "expect": replace(EXPECT, help="Assertions on its `exit_code`, `stdout` and `stderr`."),
    },
)
_LIVE = {**LIVE_KEYS, **IDENTITY_KEYS}
_CALL = {**_LIVE, **CALL_KEYS, "hidden_from": scenarios.STEP_BLOCKS["hidden_from"]}
_TOOL = {**_CALL, **TOOL_KEYS, **SHUTDOWN_KEYS, **_TOOL_BLOCKS}
_SCENARIO = {
    "steps": Field(
        CapturingList(_STEP, may_be_empty=False), "The steps, in order. The first that fails ends the scenario."
    ),
    "cleanup": Field(
        CapturingList(_STEP),
        "Steps that run afterwards, even after Ctrl-C. One with an uncaptured variable is left out.",
    ),
}
_STARTUP = {
    "with": Field(SETTINGS, "The settings that should make the server refuse."),
    "refuses": Field(
        Then(_REFUSAL, lambda found, _: StartupRefusal(**{**found, "expect": tuple(found.get("expect", ()))})),
        "How the server must refuse to start.",
    ),
}


#: The keys of a suite that hold tests.
SECTIONS = {
    "tools": Field(section("a tool test", _TOOL, ("tool", "action")), "Tests of one tool call."),
    "resources": Field(
        section("a resource test", {**_CALL, **RESOURCE_KEYS}, ("resource", "uri")), "Tests that read a resource."
    ),
    "prompts": Field(section("a prompt test", {**_CALL, **PROMPT_KEYS}, ("prompt",)), "Tests that fetch a prompt."),
    "requests": Field(section("a request test", {**_CALL, **METHOD_KEYS}, ("method",)), "Tests of any other method."),
    "http": Field(
        section("an HTTP test", {**_LIVE, **HTTP_TEST_KEYS}, tuple(HTTP_KEYS)), "Tests of a plain HTTP request."
    ),
    "scenarios": Field(
        section("a scenario", {**_LIVE, **_SCENARIO}, ("steps",), mcptest.UNSUPPORTED_IN_SCENARIO),
        "Tests of several steps.",
    ),
    **_FEATURE_SECTIONS,
    "compliance": mcptest.COMPLIANCE,
    "startup": Field(
        section("a start-up test", {**COMMON_KEYS, **_STARTUP}, ("refuses",)), "Tests that a server refuses to start."
    ),
}


IMPORTS = ListOf(Then(TEXT, lambda name, place: (name, place)), or_one=True)


def _confidence(percent: float, place: Place) -> float:
    if not 50 <= percent < 100:
        raise ValueError("expected a percentage from 50 to below 100, such as 95")
    return percent


_PERFORMANCE = Record(
    "`performance`",
    {
        "default_timeout_ms": Field(POSITIVE, "The timeout of each server that has no `timeout`."),
        "p95_latency_ms": mcptest.P95,
    },
)
_INCONCLUSIVE = Record(
    "`inconclusive`",
    {
        "on": Field(
            FLAG,
            "Whether a test with `trials` may end undecided. With `false`, the observed rate decides.",
            default="true",
        ),
        "min_trials": Field(whole_number(1, 1000), "The fewest runs to decide by.", default="1"),
        "confidence_pct": Field(
            Then(POSITIVE, _confidence),
            "The confidence of the interval around the pass rate, in percent.",
            default="95",
        ),
        "treat_as": Field(Choice("neutral", "fail"), "Whether an inconclusive test fails the run.", default="neutral"),
    },
)
_RUN_OPTIONS = Record("`run_options`", {"inconclusive": Field(_INCONCLUSIVE, "How a test with `trials` is decided.")})


DOCUMENT = Record(
    "a suite",
    {
        "imports": Field(IMPORTS, "Files to merge in first, each once. This file's variables, servers and stubs win."),
        # They are resolved where they are used, so that one which --var replaces need not be resolvable.
        "variables": Field(MapOf(Value(literal=True)), "Values for ${name}."),
        "servers": Field(MapOf(SERVER), "The servers, by name."),
        "identities": Field(MapOf(IDENTITY), "Who may call, by name, each with credentials of its own."),
        "matrix": Field(MATRIX, "Run each test across versions, transports, revisions and surfaces."),
        "stubs": Field(MapOf(STUB), "Stand-ins for HTTP APIs, by name. Each is at ${stubs.NAME.url}."),
        "setup": Field(
            CapturingList(COMMAND), "Commands to run before any server starts. If one fails, every test is an `error`."
        ),
        "teardown": Field(
            CapturingList(COMMAND), "Commands to run once the servers have stopped, whatever happened. All of them run."
        ),
        "waive": WAIVE,
        **SECTIONS,
        **FEATURE_SETTINGS,
        **mcptest.CHECKS,
        "coverage": mcptest.COVERAGE,
        "performance": Field(_PERFORMANCE, "Timeouts, and a budget for the tests' durations."),
        "run_options": Field(_RUN_OPTIONS, "How tests are run."),
    },
    unsupported=mcptest.UNSUPPORTED,
    sections=True,
)
