"""The suite section `tool_quality`."""

from dataclasses import replace
from typing import Any

from mcproof.config.forms import Field, ListOf
from mcproof.config.scalars import Choice
from mcproof.engine.technique import Block, Technique
from mcproof.model.catalog import HOSTS
from mcproof.model.source import Place
from mcproof.suite.assertions import EXPECT
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_test, section_of

_LINT = Technique("lint", "mcproof.probes.lint")
_TEST = TestRecord(
    "a quality test",
    {
        **LIVE_KEYS,
        **IDENTITY_KEYS,
        "hosts": Field(ListOf(Choice(*HOSTS), or_one=True), "Also apply what these hosts demand."),
        "expect": replace(EXPECT, help="Assertions on the measures. With none, nothing may be critical."),
    },
)


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    return [block_test(found, Block(_LINT, place, {"hosts": found.get("hosts", [])}))]


SECTION = Field(section_of(_TEST, _tests), "Lint of a server's tools.")
