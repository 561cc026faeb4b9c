"""mcptest's top-level keys: `compliance`, `conformance`, `security`, `coverage` and `performance.p95_latency_ms`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from mcproof.config.forms import Field, Record, Then, Written
from mcproof.config.scalars import FLAG, POSITIVE, Choice
from mcproof.engine.technique import Block, Technique
from mcproof.model.source import Place
from mcproof.suite.assertions import EXPECT
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, TestRecord, UnboundTest, block_test, section_of, unbound_test

_HANDSHAKE = Technique("mcptest.handshake", "mcproof.features.mcptest.handshake")
CHECK = Technique("mcptest.check", "mcproof.features.mcptest.check", unreplayable="it runs `check` on a live server")


def _compliance_tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    if found["check"] == "initialize":
        return [block_test(found, Block(_HANDSHAKE, place, {}))]
    return [{**found, "method": found["check"]}]


_METHOD = Choice("initialize", "tools/list", "resources/list", "prompts/list")
_COMPLIANCE_TEST = TestRecord(
    "a compliance test",
    {
        **LIVE_KEYS,
        **IDENTITY_KEYS,
        "check": Field(_METHOD, "The method to send.", required=True),
        "expect": replace(EXPECT, help="Assertions on its `result`. With none, it must succeed."),
    },
)
COMPLIANCE = Field(section_of(_COMPLIANCE_TEST, _compliance_tests), "As in mcptest: the handshake, or a listing.")


def _percentage(percent: float, place: Place) -> float:
    if percent > 100:
        raise ValueError("expected a percentage, up to 100")
    return percent


_NO_OPTIONS = Record("`conformance`", {})
_SCAN = Record("`security`", {"scan": Field(FLAG, "Look for poisoned descriptions and hidden text.", required=True)})
_FLOOR = Record(
    "`coverage`",
    {
        "tools": Field(
            Then(POSITIVE, _percentage), "The share of the tools that must be covered, in percent.", required=True
        )
    },
)
#: Each adds one test for each server.
CHECKS = {
    "security": Field(
        Then(_SCAN, Written), "As in mcptest: one more test for each server, which looks for poisoned descriptions."
    ),
    "conformance": Field(
        Then(_NO_OPTIONS, Written),
        "As in mcptest: one more test for each server, which runs `check` with no tool called.",
    ),
}
COVERAGE = Field(_FLOOR, "As in mcptest: a floor for the tools covered. It is skipped if tests are left out.")
P95 = Field(POSITIVE, "As in mcptest: warn if the 95th percentile of the tests' durations is above this.")

UNSUPPORTED = {
    "model_compat": "is mcptest's, and mcproof lacks it. To compare models, give an agent test `models`",
    "budget": "is mcptest's, and mcproof lacks it. An agent test takes `max_cost_usd`",
}
_WORLD = "belongs to mcptest's simulated scenarios, which mcproof lacks."
UNSUPPORTED_IN_SCENARIO = {
    "cassette": f"{_WORLD} To replay a test, use `run --record` and `run --replay`",
    **dict.fromkeys(
        ("seed", "transitions", "forbidden", "golden", "expect_state"), f"{_WORLD} Write `steps` for a real server"
    ),
}


def check_tests(parts: Iterable[Mapping[str, Any]], servers: Iterable[str]) -> Iterator[UnboundTest]:
    """The tests that `security` and `conformance` stand for. Of a suite's files, the last to have a key wins."""
    for key, (found, place) in {key: part[key] for part in parts for key in CHECKS if key in part}.items():
        for server in servers if found.get("scan", True) else ():
            own = {"name": f"{key} of {server}", "server": server, "matrix": False}
            yield unbound_test(block_test(own, Block(CHECK, place, {"key": key})), place)
