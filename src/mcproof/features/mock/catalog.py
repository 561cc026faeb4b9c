"""Reads what a mock serves: a `mock_server` file, or a saved `tools/list`."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import Any

from mcproof.config.forms import Field, KeyRule, ListOf, Record, Then
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT, TEXT, Schema, Value, whole_number
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import List, Map, read_yaml
from mcproof.heuristics.failure_reports import evidence_in, mentions_a_failure
from mcproof.model.files import LARGEST_FILE, LARGEST_STORED, read_text
from mcproof.model.source import BadFiles, Place, Problem, Source, noting
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_list, as_object
from mcproof.schema.build import Builder, Unbuildable
from mcproof.schema.nodes import Document
from mcproof.schema.validate import UnusableSchema, validator_of

_SAVED_ANSWER = ("response", "error", "delay")
_CAMEL_CASE = {
    "input_schema": "inputSchema",
    "output_schema": "outputSchema",
    "mime_type": "mimeType",
    "structured_content": "structuredContent",
    "is_error": "isError",
}


@dataclass
class MockTool:
    definition: JsonObject
    #: Each has perhaps `when` and `delay`, and `response` or `error`. The first that fits is used.
    responses: list[JsonObject]


@dataclass
class MockCatalog:
    name: str = "mock"
    version: str = "1.0.0"
    instructions: str = ""
    tools: dict[str, MockTool] = field(default_factory=dict)
    #: Each resource's definition and its contents, by URI.
    resources: dict[str, tuple[JsonObject, JsonObject]] = field(default_factory=dict)
    #: Each prompt's definition and its text, by name.
    prompts: dict[str, tuple[JsonObject, Json]] = field(default_factory=dict)


def _object_schema(schema: Json, place: Place) -> Json:
    if schema.get("type", "object") != "object":
        raise ValueError("a tool's schema must have `type: object`")
    return {"type": "object", **schema}


@dataclass
class _Listing(ListOf):
    #: The key whose value must be unique.
    key: str = "name"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        items, seen = super().read(value, place, scope), set()
        for item in as_list(value):
            if isinstance(item, Map) and isinstance(name := item.get(self.key), str):
                if name in seen:
                    items = scope.complain(item.places[self.key], f"another one has the {self.key} `{name}`")
                seen.add(name)
        return items


def _not_both(*pairs: tuple[str, str]) -> KeyRule:
    def rule(written: Map) -> Iterator[tuple[str | None, str]]:
        return ((two, f"`{two}` cannot go with `{one}`") for one, two in pairs if one in written and two in written)

    return rule


_SCHEMA = Then(Schema(served=True), _object_schema)
_LITERAL = replace(TEXT, literal=True)
_DESCRIBED = {"title": Field(_LITERAL, "A name for people."), "description": Field(_LITERAL, "What it is for.")}
_RESULT = Record(
    "a response",
    {
        "content": Field(Value(list), "Content blocks."),
        "structuredContent": Field(Value(), "Structured output. A response with no `content` gets its text copy."),
        "structured_content": Field(Value(), "The same as `structuredContent`."),
        "isError": Field(FLAG, "The tool failed."),
        "is_error": Field(FLAG, "The same as `isError`."),
        "_meta": Field(Value(dict, literal=True), "The result's metadata."),
    },
)
_ERROR = Record(
    "an error",
    {
        "code": Field(whole_number(-(2**31), 2**31), "The JSON-RPC code.", required=True),
        "message": Field(LATE_TEXT, "What went wrong.", required=True),
    },
)
_ANSWER = {
    "response": Field(
        _RESULT, "The result, in which ${args.NAME} is an argument.", default="one that fits `output_schema`"
    ),
    "error": Field(_ERROR, "A JSON-RPC error, in place of `response`."),
    "delay": Field(DURATION, "Wait this long before answering."),
}
_CHOICE = Record(
    "a choice of response",
    {"when": Field(Value(dict, literal=True), "Answer only if this is a subset of the arguments."), **_ANSWER},
    one_of=("response", "error"),
)
_ANSWERS = {
    "responses": Field(
        ListOf(_CHOICE), "Responses by arguments. The first that fits answers, and else `response` or `error`."
    ),
    **_ANSWER,
}
_TOOL = Record(
    "a mock tool",
    {
        "name": Field(TEXT, "Its name.", required=True),
        **_DESCRIBED,
        **dict.fromkeys(
            ("input_schema", "inputSchema"),
            Field(_SCHEMA, "Arguments that break this get an `isError` result, or -32602 before 2025-11-25."),
        ),
        **dict.fromkeys(("output_schema", "outputSchema"), Field(_SCHEMA, "The shape of its structured output.")),
        "annotations": Field(Value(dict, literal=True), "Hints, such as readOnlyHint."),
        **_ANSWERS,
    },
    rule=_not_both(("response", "error"), ("input_schema", "inputSchema"), ("output_schema", "outputSchema")),
)
_RESOURCE = Record(
    "a mock resource",
    {
        "uri": Field(TEXT, "Its URI.", required=True),
        "name": Field(TEXT, "Its name."),
        **_DESCRIBED,
        **dict.fromkeys(("mime_type", "mimeType"), Field(TEXT, "Its MIME type.")),
        "text": Field(_LITERAL, "Its text."),
        "blob": Field(TEXT, "Its bytes, as base64."),
    },
    rule=_not_both(("text", "blob")),
)
_ARGUMENT = Record(
    "a prompt's argument",
    {
        "name": Field(TEXT, "Its name.", required=True),
        **_DESCRIBED,
        "required": Field(FLAG, "The argument must be given."),
    },
)
_PROMPT = Record(
    "a mock prompt",
    {
        "name": Field(TEXT, "Its name.", required=True),
        **_DESCRIBED,
        "arguments": Field(ListOf(_ARGUMENT), "Its arguments."),
        "text": Field(LATE_TEXT, "The one message. ${args.NAME} is an argument."),
    },
)
_SERVER = Record(
    "`mock_server`",
    {
        "name": Field(TEXT, "The server's name."),
        "version": Field(TEXT, "The server's version."),
        "instructions": Field(_LITERAL, "What it tells a client about itself."),
        "tools": Field(_Listing(_TOOL), "Its tools."),
        "resources": Field(_Listing(_RESOURCE, key="uri"), "Its resources."),
        "prompts": Field(_Listing(_PROMPT), "Its prompts."),
    },
    sections=True,
)
MOCK_FILE = Record("a mock file", {"mock_server": Field(_SERVER, "What to serve.", required=True)})


class _Saved(Record):
    """A listing saved from a real server. Keys that are not the mock's own are served as they are, right or wrong."""

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        if not isinstance(value, Map):
            return self.refuse(value, place, scope)
        own = super().read(value.only([key for key in value if key in self.fields]), place, scope)
        return BAD if own is BAD else {**Value(literal=True).read(value, place, scope), **own}


_NAME = Field(_LITERAL, "Its name.", required=True)
SAVED = _Saved(
    "a saved listing",
    {
        "tools": Field(ListOf(_Saved("a tool", {"name": _NAME, **_ANSWERS})), "Its tools.", required=True),
        "resources": Field(ListOf(_Saved("a resource", {"uri": _NAME})), "Its resources."),
        "prompts": Field(ListOf(_Saved("a prompt", {"name": _NAME})), "Its prompts."),
    },
)


def load_mock(path: Path) -> MockCatalog:
    """Raises UsageError."""
    problems: list[Problem] = []
    largest = LARGEST_STORED if path.suffix.lower() == ".json" else LARGEST_FILE
    with noting(problems, path):
        document, place = read_yaml(Source(path, read_text(path, largest=largest)), problems)
        written = _read(document, place, Scope(problems, later=frozenset({"args"})))
        if not problems:
            return _catalog(written)
    raise BadFiles(problems)


def _read(document: Json, place: Place, scope: Scope) -> Any:
    if isinstance(document, List):
        document = Map.at(place, {"tools": document})
    if not isinstance(document, Map):
        return scope.complain(place, "expected `mock_server:`, or a saved `tools/list` result")
    if "mock_server" in document or document.keys().isdisjoint(("tools", "result")):
        return as_object(MOCK_FILE.read(document, place, scope)).get("mock_server")
    saved = as_object(SAVED.read(document if "tools" in document else document["result"], place, scope))
    about = {**saved, **as_object(saved.get("server"))}
    texts = {key: about[key] for key in ("name", "version", "instructions") if isinstance(about.get(key), str)}
    return {**texts, **{key: saved.get(key, ()) for key in ("tools", "resources", "prompts")}}


def _camel(item: JsonObject, without: tuple[str, ...] = ()) -> JsonObject:
    return {_CAMEL_CASE.get(key, key): value for key, value in item.items() if key not in without}


def _catalog(written: JsonObject) -> MockCatalog:
    catalog = MockCatalog(**{key: written[key] for key in ("name", "version", "instructions") if key in written})
    for tool in written.get("tools", ()):
        definition = _camel(tool, ("responses", *_SAVED_ANSWER))
        definition.setdefault("inputSchema", {"type": "object"})
        last = {key: tool[key] for key in _SAVED_ANSWER if key in tool}
        if "error" not in last:
            last.setdefault("response", _default_result(definition))
        choices = [
            {**choice, "response": _camel(choice.get("response", {}))} for choice in (*tool.get("responses", ()), last)
        ]
        catalog.tools[tool["name"]] = MockTool(definition, choices)
    for resource in written.get("resources", ()):
        definition = {"name": resource["uri"], **_camel(resource, ("text", "blob"))}
        body = {"blob": resource["blob"]} if "blob" in resource else {"text": resource.get("text", "")}
        contents: JsonObject = {key: definition[key] for key in ("uri", "mimeType") if key in definition}
        catalog.resources[resource["uri"]] = definition, {**contents, **body}
    for prompt in written.get("prompts", ()):
        catalog.prompts[prompt["name"]] = _camel(prompt, ("text",)), prompt.get("text", prompt["name"])
    return catalog


def _default_result(definition: JsonObject) -> JsonObject:
    """Generates a result for a tool that has none. It fits the output schema, if there is one."""
    schema = definition.get("outputSchema")
    if not isinstance(schema, dict):
        return {"content": [{"type": "text", "text": f"{definition['name']} was called"}]}
    builder, root = Builder(Random(0)), Document(schema).root
    like_failures: list[Json] = []
    for _ in range(20):
        try:
            if validator_of(schema).is_valid(value := builder.build(root)):
                # The plainest value may state a failure, as `success: false` does.
                if not (evidence_in(value) or mentions_a_failure(compact(value))):
                    return {"structuredContent": value}
                like_failures.append(value)
        except (Unbuildable, UnusableSchema, OverflowError):
            pass
        builder.varied = True
    if like_failures:
        return {"structuredContent": min(like_failures, key=evidence_in)}
    text = "The mock cannot make output that fits this tool's schema. Give the tool a `response`."
    return {"content": [{"type": "text", "text": text}], "isError": True}
