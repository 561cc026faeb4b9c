"""Reads what a mock serves: a `mock_server` file, or a saved `tools/list` result."""

from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

from mcproof.config.variables import Scope
from mcproof.config.yaml import List, Map, read_yaml
from mcproof.mock.document import MOCK_FILE, SAVED
from mcproof.model.files import LARGEST_FILE, LARGEST_STORED, read_text
from mcproof.model.source import BadFiles, Place, Problem, Source, noting
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.schema.build import Builder, Unbuildable
from mcproof.schema.nodes import Document
from mcproof.schema.validate import UnusableSchema, validator_of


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


_ANSWER = ("response", "error", "delay")
_CAMEL_CASE = {
    "input_schema": "inputSchema",
    "output_schema": "outputSchema",
    "mime_type": "mimeType",
    "structured_content": "structuredContent",
    "is_error": "isError",
}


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
        definition = _camel(tool, ("responses", *_ANSWER))
        definition.setdefault("inputSchema", {"type": "object"})
        last = {key: tool[key] for key in _ANSWER if key in tool}
        if "error" not in last:
            last.setdefault("response", _stand_in(definition))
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


def _stand_in(definition: JsonObject) -> JsonObject:
    """The result of a tool that was given none. It fits the output schema, if there is one."""
    schema = definition.get("outputSchema")
    if not isinstance(schema, dict):
        return {"content": [{"type": "text", "text": f"{definition['name']} was called"}]}
    builder, root = Builder(Random(0)), Document(schema).root
    for _ in range(20):
        try:
            if validator_of(schema).is_valid(value := builder.build(root)):
                return {"structuredContent": value}
        except (Unbuildable, UnusableSchema, OverflowError):
            pass
        builder.varied = True
    text = "The mock cannot make output that fits this tool's schema. Give the tool a `response`."
    return {"content": [{"type": "text", "text": text}], "isError": True}
