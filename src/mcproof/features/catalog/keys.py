"""The suite section `catalog`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcproof.config.forms import Either, Field, ListOf, MapOf, Record, Then
from mcproof.config.scalars import FLAG, TEXT, Value, checked_regex
from mcproof.config.yaml import Map
from mcproof.engine.technique import Block, Technique
from mcproof.model.source import Place
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, TestRecord, block_test, section_of

_CATALOG_POLICY = Technique("catalog_policy", "mcproof.features.catalog.policy")


def _only_true(flag: bool, place: Place) -> Any:
    if not flag:
        raise ValueError("`false` checks nothing; remove the key instead")
    return {}


_TRUE = Then(replace(FLAG, wanted="true"), _only_true)
_NAMES = ListOf(TEXT, or_one=True)
_CONFIRMATION = Record(
    "`destructive_need_confirmation`",
    {
        "arg": Field(TEXT, "The argument that confirms.", default="any that is named like `confirm`"),
        "says": Field(Then(TEXT, lambda text, _: checked_regex(text).pattern), "A regex that the refusal matches."),
        "args": Field(MapOf(Value(dict)), "Arguments by tool, for those that first look for what they would destroy."),
    },
)
_POLICIES = {
    "exactly": Field(_NAMES, "The server lists these tools, and no others."),
    "includes": Field(
        ListOf(TEXT, or_one=True, may_be_empty=False), "The server lists these tools, and perhaps others."
    ),
    "none_matching": Field(
        ListOf(TEXT, or_one=True, may_be_empty=False), "No tool's name fits these globs, in any letter case."
    ),
    "all_read_only": Field(_TRUE, "Every tool is marked `readOnlyHint: true`."),
    "consistent_hints": Field(_TRUE, "No tool is marked both read-only and destructive."),
    "destructive_need_confirmation": Field(
        Either(_TRUE, _CONFIRMATION),
        "Each destructive tool asks before it acts. This calls them, so it needs `allow_writes` or `args`.",
    ),
}


def _has_a_policy(written: Map) -> Iterator[tuple[str | None, str]]:
    if not written.keys() & _POLICIES:
        yield None, f"a catalog test needs one or more of {', '.join(f'`{key}`' for key in _POLICIES)}"


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    return [block_test(found, Block(_CATALOG_POLICY, place, {key: found[key] for key in _POLICIES if key in found}))]


_TEST = TestRecord("a catalog test", {**LIVE_KEYS, **IDENTITY_KEYS, **_POLICIES}, rule=_has_a_policy)
SECTION = Field(section_of(_TEST, _tests), "What a server's list of tools must be like.")
