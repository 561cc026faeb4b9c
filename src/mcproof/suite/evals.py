"""How evaluations are written."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mcproof.config.forms import Field, Form, ListOf, MapOf, Record, Then
from mcproof.config.scalars import LATE_TEXT, TEXT, Value
from mcproof.config.variables import Scope
from mcproof.config.yaml import Map
from mcproof.expect.assertions import Assertion
from mcproof.model.source import Place
from mcproof.model.values import Json, JsonObject
from mcproof.suite.agent_keys import AGENT_KEYS, MODEL_KEYS, WithServers
from mcproof.suite.assertions import EXPECT, EXPECT_UNJUDGED, TARGET
from mcproof.suite.models import SHARE
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.testkeys import LIVE_KEYS, block_section


def _no_snapshots(assertions: list[Assertion], place: Place) -> list[Assertion]:
    if any(assertion.snapshot for assertion in assertions):
        raise ValueError("a case cannot have a `snapshot`; give the evaluation a `record`")
    return assertions


_OF_A_CASE = Then(EXPECT.form, _no_snapshots)
_CASE = Record(
    "a case",
    {
        "id": Field(TEXT, "Its name, which no other case has.", required=True),
        "description": Field(TEXT, "A remark for readers."),
        "tags": Field(ListOf(TEXT, or_one=True), "Labels to score it under."),
        "prompt": Field(LATE_TEXT, "For a model, what the user asks."),
        "args": Field(Value(dict), "For a tool, its arguments."),
        "fields": Field(Value(dict), "What each field of the output should be: a value, null, or {any_of: [...]}."),
        "expect": Field(_OF_A_CASE, "Assertions, all of which must hold for it to succeed."),
    },
)


class _Corpus(Form):
    """It reads as a list of cases, each with its place."""

    wanted = "a list of cases, or a file's name"
    _listed = ListOf(Then(_CASE, lambda found, place: (found, place)), may_be_empty=False)

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        from mcproof.suite.corpus import read_corpus

        return read_corpus(self._listed, value, place, scope)

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"anyOf": [{"type": "string"}, self._listed.schema(definitions)]}


_SCORING = Record(
    "`scoring`",
    {
        "confidence_floor": Field(SHARE, "A value that is claimed with less confidence counts as absent."),
        "types": Field(
            MapOf(ListOf(TEXT, or_one=True)), "Kinds of field to score apart, each with globs for its paths."
        ),
        "key_by": Field(MapOf(TEXT), "Lists whose entries go by one of their members, and not by their order."),
        "value_key": Field(TEXT, "The member that holds a value beside its confidence. The default is `value`."),
        "confidence_key": Field(TEXT, "The member that holds that confidence. The default is `confidence`."),
        "path_key": Field(TEXT, "For output that lists its fields, the member that holds each one's path."),
    },
)


def _tool_or_agent(written: Map) -> Iterator[tuple[str | None, str]]:
    for key in written:
        if key in AGENT_KEYS and "tool" in written:
            yield key, f"`{key}` is for a model, and this evaluation is of a `tool`"
        elif key == "args" and "tool" not in written:
            yield key, "`args` is for a `tool`, and this evaluation is of a model"


_TEST = WithServers(
    "an evaluation",
    {
        **{key: field for key, field in LIVE_KEYS.items() if key != "cases"},
        **IDENTITY_KEYS,
        "tool": Field(LATE_TEXT, "The tool to score."),
        "args": Field(Value(dict), "Arguments for every case."),
        **MODEL_KEYS,
        **AGENT_KEYS,
        "corpus": Field(_Corpus(), "The cases, or a YAML, JSON or JSON Lines file of them, or a glob.", required=True),
        "each": Field(_OF_A_CASE, "Assertions for every case."),
        "output": Field(TARGET, "Where the structured output is. By default, `structuredContent`, or else `json`."),
        "scoring": Field(_SCORING, "How fields are read and grouped."),
        "record": Field(Then(TEXT, lambda name, place: place.folder / name), "A file for the outputs and the scores."),
        "expect": replace(EXPECT_UNJUDGED, help="Assertions on `eval`. With none on a score, every case must succeed."),
    },
    one_of=("tool", *MODEL_KEYS),
    rule=_tool_or_agent,
    unsupported={"cases": "makes a test of each row. An evaluation scores its cases together: write `corpus`"},
)


def _tests(found: dict[str, Any], place: Place) -> list[dict[str, Any]]:
    from mcproof.suite.corpus import evaluation_of

    return [evaluation_of(found, place)]


EVALS = Field(block_section(_TEST, _tests), "Scores of a tool or of models over a corpus of cases.")
