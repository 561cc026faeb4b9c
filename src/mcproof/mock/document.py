"""How a mock's file is written: as `mock_server`, or as a saved listing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mcproof.config.forms import Field, KeyRule, ListOf, Record, Then
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT, TEXT, Value, whole_number
from mcproof.config.schemas import Schema
from mcproof.config.variables import BAD, Scope
from mcproof.config.yaml import Map
from mcproof.model.source import Place
from mcproof.model.values import Json, as_list


def _object_schema(schema: Json, place: Place) -> Json:
    if schema.get("type", "object") != "object":
        raise ValueError("a tool's schema must have `type: object`")
    return {"type": "object", **schema}


@dataclass
class _Listing(ListOf):
    #: What tells its items apart.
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
        "structuredContent": Field(Value(), "Structured output."),
        "structured_content": Field(Value(), "The same."),
        "isError": Field(FLAG, "The tool failed."),
        "is_error": Field(FLAG, "The same."),
        "_meta": Field(Value(dict, literal=True), "Metadata."),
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
    "response": Field(_RESULT, "The result. ${args.NAME} is an argument."),
    "error": Field(_ERROR, "A JSON-RPC error instead."),
    "delay": Field(DURATION, "Wait this long first."),
}
_CHOICE = Record(
    "a choice of response",
    {"when": Field(Value(dict, literal=True), "Only if the arguments have all of this."), **_ANSWER},
    one_of=("response", "error"),
)
_ANSWERS = {"responses": Field(ListOf(_CHOICE), "Responses by arguments, tried before `response`."), **_ANSWER}
_TOOL = Record(
    "a mock tool",
    {
        "name": Field(TEXT, "Its name.", required=True),
        **_DESCRIBED,
        **dict.fromkeys(("input_schema", "inputSchema"), Field(_SCHEMA, "Arguments are checked against this.")),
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
    {"name": Field(TEXT, "Its name.", required=True), **_DESCRIBED, "required": Field(FLAG, "It must be given.")},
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
    """What a real server sent. Keys that are not the mock's own are served again as they are, right or wrong."""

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
