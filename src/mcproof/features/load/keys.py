"""The suite section `load`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from mcproof.config.forms import Field, ListOf, Record
from mcproof.config.scalars import DURATION, LATE_TEXT, POSITIVE, TEXT, Value, whole_number
from mcproof.config.variables import Scope
from mcproof.config.yaml import Map
from mcproof.engine.technique import Block, Technique
from mcproof.model.source import Place
from mcproof.model.templates import fill
from mcproof.model.values import JsonObject
from mcproof.suite.assertions import EXPECT
from mcproof.suite.servers import Declared
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_test, section_of

_LOAD_TEST = Technique(
    "load.block", "mcproof.features.load.technique", unreplayable="it measures a live server under load"
)
_CALL_KEYS = {
    "tool": Field(LATE_TEXT, "The tool to call."),
    "args": Field(Value(dict), "The tool's arguments. ${n} is the number of the call."),
    "resource": Field(LATE_TEXT, "The URI to read."),
}
_PACE = {
    "rate": Field(POSITIVE, "Start this many calls a second, however slowly they are answered."),
    "concurrency": Field(
        whole_number(1, 10_000),
        "Keep this many calls in flight; with `rate`, at most this many.",
        default="4; 1,000 with `rate`; 8 with `rate_limit`",
    ),
    "duration": Field(DURATION, "How long calls are started for. Those in flight are then waited for.", default="10s"),
    "count": Field(whole_number(1), "Stop sooner, after this many calls."),
    "warmup": Field(DURATION, "First run for this long without measuring."),
}


def _args_go_with_a_tool(written: Map) -> Iterator[tuple[str | None, str]]:
    if "args" in written and "tool" not in written:
        yield "args", "`args` goes with `tool`"


def _keys_fit(written: Map) -> Iterator[tuple[str | None, str]]:
    yield from _args_go_with_a_tool(written)
    for key in ("calls", "rate", "count", "warmup") if "rate_limit" in written else ():
        if key in written:
            yield key, f"`{key}` cannot go with `rate_limit`, which repeats one call until it is refused"


_CALL = Record(
    "a load's call",
    {
        **_CALL_KEYS,
        "weight": Field(whole_number(1, 1000), "The call's weight in the mix.", default="1"),
        "label": Field(TEXT, "The call's name among the measures.", default="the tool's"),
    },
    one_of=("tool", "resource"),
    rule=_args_go_with_a_tool,
)
_RATE_LIMIT = Record(
    "`rate_limit`",
    {
        "allowance": Field(whole_number(1, 1_000_000), "How many requests one client may make.", required=True),
        "per": Field(DURATION, "The time in which it may make them.", required=True),
        "other": Field(Declared("identity"), "An identity that must be served meanwhile."),
    },
)
_KEYS = {
    **LIVE_KEYS,
    **IDENTITY_KEYS,
    **_CALL_KEYS,
    "calls": Field(ListOf(_CALL, may_be_empty=False), "A mix of calls."),
    **_PACE,
    "rate_limit": Field(_RATE_LIMIT, "Check that a client past its allowance gets 429, and then service again."),
    "expect": replace(EXPECT, help="Limits on the measures. Failed calls fail the test, unless one is about them."),
}


class _LoadTest(TestRecord):
    def scope_for(self, key: str, value: Map, scope: Scope) -> Scope:
        return scope.expecting(["n"]) if key in ("args", "resource", "calls") else scope


def _call(found: dict[str, Any]) -> JsonObject:
    params = (
        {"name": found["tool"], "arguments": found.get("args", {})} if "tool" in found else {"uri": found["resource"]}
    )
    # As a function, since only each call knows its `${n}`.
    return {"params": partial(fill, params), "weight": found.get("weight", 1), "label": found.get("label")}


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    root = "rate_limit" if "rate_limit" in found else "load"
    if "other" in found.get("rate_limit", ()) and found["rate_limit"]["other"] == found.get("as"):
        raise ValueError("`other` names the identity that makes the calls")
    for assertion in found.get("expect", ()):
        if assertion.target.root not in (root, "stderr", "notifications", "stubs", "$"):
            raise ValueError(f"`{assertion.target.text}` is no measure of this test. They start with `{root}.`")
    settings = {key: found[key] for key in (*_PACE, "rate_limit") if key in found}
    settings["calls"] = [_call(call) for call in found.get("calls", [found])]
    settings["gates"] = tuple(each for each in found.get("expect", ()) if each.target.root == "load")
    return [block_test(found, Block(_LOAD_TEST, place, settings))]


_TEST = _LoadTest("a load test", _KEYS, one_of=("tool", "resource", "calls"), rule=_keys_fit)
SECTION = Field(section_of(_TEST, _tests), "Calls at a fixed rate or concurrency, and rate limits.")
