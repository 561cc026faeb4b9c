"""The sections of a suite that hold tests, and the keys of each kind of test."""

from dataclasses import replace
from typing import Any

from mcproof.config.forms import Field, Record, Then
from mcproof.config.scalars import LATE_TEXT, whole_number
from mcproof.engine.suites.plan import Refusal
from mcproof.model.source import Place
from mcproof.suite import agents, catalog, load, transcripts
from mcproof.suite.assertions import EXPECT
from mcproof.suite.blocks import QUALITY, STATE_BLOCKS, TOOL_BLOCKS
from mcproof.suite.cases import TestRecord
from mcproof.suite.estate import SETTINGS
from mcproof.suite.plain import HTTP_KEYS
from mcproof.suite.steps import (
    CALL_KEYS,
    IDENTITY_KEYS,
    METHOD_KEYS,
    PROMPT_KEYS,
    RESOURCE_KEYS,
    SHUTDOWN_KEYS,
    STEP,
    TOOL_KEYS,
    Sequence,
)
from mcproof.suite.testkeys import COMMON_KEYS, LIVE_KEYS, block_section, block_test, section
from mcproof.techniques.blocks import Block

_REFUSAL = Record(
    "`refuses`",
    {
        "exit_code": Field(whole_number(0, 2**32), "Its exit status. By default, any above 0."),
        "message": Field(LATE_TEXT, "Text that it must print."),
        "expect": replace(EXPECT, help="Assertions on its `exit_code`, `stdout` and `stderr`."),
    },
)
_LIVE = {**LIVE_KEYS, **IDENTITY_KEYS}
_CALL = {**_LIVE, **CALL_KEYS, "hidden_from": STATE_BLOCKS["hidden_from"]}
_TOOL = {**_CALL, **TOOL_KEYS, **SHUTDOWN_KEYS, **TOOL_BLOCKS, **STATE_BLOCKS}
_PLAIN = {**HTTP_KEYS, **{key: CALL_KEYS[key] for key in ("expect", "poll", "timeout", "timeout_ms")}}
_SCENARIO = {
    "steps": Field(Sequence(STEP, may_be_empty=False), "Calls, in order. The first that fails ends them."),
    "cleanup": Field(Sequence(STEP), "Calls that are made afterwards, whatever happened."),
}
_STARTUP = {
    "with": Field(SETTINGS, "The settings that should make the server refuse."),
    "refuses": Field(
        Then(_REFUSAL, lambda found, _: Refusal(**{**found, "expect": tuple(found.get("expect", ()))})), "How."
    ),
}


def _linted(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    return [block_test(found, Block("lint", place, {"hosts": found.get("hosts", [])}))]


#: The sections whose tests say in their own way which servers they use, if any.
SELF_CONTAINED = {**agents.SECTIONS, **transcripts.SECTIONS}
#: The keys of a suite that hold tests.
SECTIONS = {
    "tools": Field(section("a tool test", _TOOL, ("tool", "action")), "Tool calls."),
    "resources": Field(section("a resource test", {**_CALL, **RESOURCE_KEYS}, ("resource", "uri")), "Reads."),
    "prompts": Field(section("a prompt test", {**_CALL, **PROMPT_KEYS}, ("prompt",)), "Prompts to fetch."),
    "requests": Field(section("a request test", {**_CALL, **METHOD_KEYS}, ("method",)), "Any other methods."),
    "http": Field(section("an HTTP test", {**_LIVE, **_PLAIN}, tuple(HTTP_KEYS)), "Plain HTTP requests."),
    "scenarios": Field(section("a scenario", {**_LIVE, **_SCENARIO}, ("steps",)), "Tests of several steps."),
    "tool_quality": Field(
        block_section(TestRecord("a quality test", {**_LIVE, **QUALITY}), _linted), "Lint of a server's tools."
    ),
    **catalog.SECTIONS,
    **load.SECTIONS,
    **SELF_CONTAINED,
    "startup": Field(
        section("a start-up test", {**COMMON_KEYS, **_STARTUP}, ("refuses",)), "Servers that must not start."
    ),
}
