"""The suite section `evals`, and the files of cases that it names."""

import glob
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcproof.config.forms import Field, Form, ListOf, MapOf, Record, Then
from mcproof.config.scalars import LATE_TEXT, TEXT, Value
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import List, Map, read_yaml
from mcproof.engine.technique import Block, Technique
from mcproof.expect.assertions import Assertion
from mcproof.expect.targets import Target
from mcproof.features.agents.keys import AGENT_KEYS, MODEL_KEYS, SHARE, WithServers, agent_settings
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text
from mcproof.model.source import Place, Source, noting
from mcproof.model.templates import escaped, is_fixed
from mcproof.model.values import Json, JsonObject
from mcproof.suite.assertions import EXPECT, EXPECT_UNJUDGED, TARGET
from mcproof.suite.steps import IDENTITY_KEYS
from mcproof.suite.tests import LIVE_KEYS, block_test, section_of

EVALUATION = Technique("evaluation.block", "mcproof.features.evals.technique")
#: The keys of an evaluation and of a case that decide a recorded output. `fields` and `tags` only affect its score.
_ASKED = ("tool", "args", "each", "output", "agent", "team", "tool_edges", "max_turns")
_ASKED_BY_A_CASE = ("prompt", "args", "expect")
_COMMENT_LINE = re.compile(r"^[ \t]*(?://|#).*", re.MULTILINE)


def _read_file(listed: Form, path: Path, scope: Scope) -> Any:
    """Raises UsageError."""
    text, kind = read_text(path), path.suffix.lower()
    is_yaml = kind in (".yml", ".yaml")
    text = text if is_yaml else _COMMENT_LINE.sub("", text)
    if not text.strip():
        raise UsageError(f"{path}: the file has no cases")
    if kind in (".jsonl", ".ndjson") and not text.lstrip().startswith("["):
        # As one list, whose cases keep their lines.
        text = "[" + "\n".join(f"{line}," if line.strip() else "" for line in text.split("\n")) + "]"
    document, place = read_yaml(Source(path, text), scope.problems)
    if isinstance(document, Map):
        document = List.at(place, [document])
    # JSON is data, as it is for `cases`, and a document may well have `${` in it.
    return listed.read(document if is_yaml else _as_data(document), place, scope)


def _as_data(value: Json) -> Json:
    for key in value if isinstance(value, Map) else range(len(value)) if isinstance(value, List) else ():
        value[key] = _as_data(value[key])
    return escaped(value) if isinstance(value, str) else value


def _tests(found: JsonObject, place: Place) -> list[JsonObject]:
    """Make the evaluation's one test. Raises ValueError."""
    settings = {key: found[key] for key in found.keys() & {"tool", "args", "each", "output", "scoring", "record"}}
    settings["expect"] = found.get("expect", [])
    if "tool" not in found:
        settings |= {**agent_settings(found), "models": found.get("models") or [found["model"]]}
    taken: dict[str, Place] = {}
    for case, at in found["corpus"]:
        if taken.setdefault(case["id"], at) is not at:
            raise ValueError(f"two cases have the id `{case['id']}`: at {taken[case['id']]} and at {at}")
        try:
            _check(case, settings)
        except ValueError as error:
            raise ValueError(f"the case `{case['id']}`, at {at}: {error}") from None
    settings["corpus"] = [{**case, "asked": _digest(case, settings)} for case, _ in found["corpus"]]
    return [block_test(found, Block(EVALUATION, place, settings), connects=len(found["servers"]) == 1)]


def _check(case: JsonObject, settings: JsonObject) -> None:
    from mcproof.features.evals.grading import expected_of

    if "tool" in settings and "prompt" in case:
        raise ValueError("it has a `prompt`, and a `tool` takes `args`")
    if "tool" not in settings and ("args" in case or not str(case.get("prompt", "")).strip()):
        raise ValueError("a model needs a `prompt`, and takes no `args`")
    if not is_fixed(case.get("fields")):
        raise ValueError("its `fields` must be known before the run")
    if "fields" in case:
        expected_of(case["fields"], settings.get("scoring", {}))
    if not (case.get("fields") or case.get("expect") or settings.get("each") or settings.get("tool_edges")):
        raise ValueError("it has no `fields` and no `expect`, so there is nothing to score it by")


def _digest(case: JsonObject, settings: JsonObject) -> str:
    asked = [settings.get(key) for key in _ASKED], [case.get(key) for key in _ASKED_BY_A_CASE], "fields" in case
    return hashlib.sha256(json.dumps(asked, sort_keys=True, default=_plain).encode()).hexdigest()[:12]


def _plain(value: object) -> Json:
    if isinstance(value, Assertion):
        return [value.target, value.matcher, value.exists, value.judge]
    return value.text if isinstance(value, Target) else repr(value)


def _no_snapshots(assertions: list[Assertion], place: Place) -> list[Assertion]:
    if any(assertion.snapshot for assertion in assertions):
        raise ValueError("a case cannot have a `snapshot`; give the evaluation a `record`")
    return assertions


_OF_A_CASE = Then(EXPECT.form, _no_snapshots)
_CASE = Record(
    "a case",
    {
        "id": Field(TEXT, "The case's name, which is unique.", required=True),
        "description": Field(TEXT, "A remark for readers."),
        "tags": Field(ListOf(TEXT, or_one=True), "Labels to score the case under."),
        "prompt": Field(LATE_TEXT, "For a model, what the user asks."),
        "args": Field(Value(dict), "For a tool, its arguments."),
        "fields": Field(Value(dict), "What each field of the output should be: a value, null, or {any_of: [...]}."),
        "expect": Field(_OF_A_CASE, "Assertions, all of which must hold for the case to succeed."),
    },
)


class _Corpus(Form):
    """Reads as a list of cases, each with its place."""

    wanted = "a list of cases, or a file's name"
    _listed = ListOf(Then(_CASE, lambda found, place: (found, place)), may_be_empty=False)

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, str):
            return self._listed.read(value, place, scope)
        if (pattern := TEXT.read(value, place, scope)) is BAD:
            return BAD
        folder = place.source.path.parent
        parts: list[Any] = []
        for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)) or [pattern]:  # noqa: PTH207
            parts.append(BAD)
            with noting(scope.problems, folder / name, place):
                parts[-1] = _read_file(self._listed, folder / name, scope)
        return BAD if BAD in parts else [case for part in parts for case in part]

    def schema(self, definitions: JsonObject) -> JsonObject:
        return {"anyOf": [{"type": "string"}, self._listed.schema(definitions)]}


_SCORING = Record(
    "`scoring`",
    {
        "confidence_floor": Field(SHARE, "A value that is claimed with less confidence counts as absent."),
        "types": Field(
            MapOf(ListOf(TEXT, or_one=True)), "Kinds of field to score apart, each with globs for its paths."
        ),
        "key_by": Field(
            MapOf(TEXT), "Lists whose entries are matched by a member and not by order, as in `{invoices: document}`."
        ),
        "value_key": Field(TEXT, "The member that holds a value beside its confidence.", default="`value`"),
        "confidence_key": Field(
            TEXT, "The member that holds a value's confidence, from 0 to 1.", default="`confidence`"
        ),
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
        "corpus": Field(
            _Corpus(),
            "The cases, or a glob of YAML, JSON or JSON Lines files. Variables work only in YAML.",
            required=True,
        ),
        "each": Field(_OF_A_CASE, "Assertions for every case."),
        "output": Field(
            TARGET, "The target that holds the structured output.", default="`structuredContent`, else `json`"
        ),
        "scoring": Field(_SCORING, "How fields are read and grouped."),
        "record": Field(Then(TEXT, lambda name, place: place.folder / name), "A file for the outputs and the scores."),
        "expect": replace(EXPECT_UNJUDGED, help="Assertions on `eval`. With none on a score, every case must succeed."),
    },
    one_of=("tool", *MODEL_KEYS),
    rule=_tool_or_agent,
    unsupported={"cases": "makes a test of each row. An evaluation scores its cases together: write `corpus`"},
)


SECTION = Field(section_of(_TEST, _tests), "Scores of a tool or of models over a corpus of cases.")
