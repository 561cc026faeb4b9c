"""The requirements that hosts (model APIs and editors) have of tools.

They come from vendors' source and from errors that users quote, and were not tried against live hosts.
A rule applies by default only where the evidence is firm that a major host refuses the tool.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from mcproof.model.catalog import Tool
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import quote, series
from mcproof.model.values import JsonObject, as_list, as_object, strings_in
from mcproof.rules.lint import place_of
from mcproof.rules.table import SHOULD, rule
from mcproof.schema.tighten import types_of
from mcproof.schema.validate import dialect_of, dialect_violations
from mcproof.schema.walk import subschemas

_Check = Callable[[Tool, str], Iterable[str]]
_OPENAI = ("openai", "openai-strict")
_OPENAI_NAMES = (
    "https://github.com/openai/openai-python/blob/7db7fded843ae576ebb3e8b0b24464f384d6c9c6"
    "/src/openai/types/shared_params/function_definition.py"
)
_OPENAI_STRICT = "https://jsonschemaprofiles.unitvectorylabs.com/schemas/openai"
_VS_CODE = (
    "https://github.com/microsoft/vscode-copilot-chat/blob/1700547f76f4a154cb27130be5b522fb27906648"
    "/src/extension/tools/common/toolSchemaNormalizer.ts"
)


class Demand(NamedTuple):
    """A rule, and the hosts that require it."""

    rule: Rule
    hosts: tuple[str, ...]
    #: The rule applies by default, even if the user named no host.
    by_default: bool
    #: Takes a tool and the server's name, and yields problems. None for a limit on the number of tools.
    check: _Check | None
    most_tools: int = 0


DEMANDS: list[Demand] = []


def _rule(id: str, hosts: tuple[str, ...], name: str, fix: str, source: str, by_default: bool) -> Rule:
    when = "Applied by default." if by_default else "Applied only where that host is named."
    return rule(f"host.{id}", SHOULD, "all", name, fix=fix, source=source, detail=f"For {series(hosts)}. {when}")


def _demand(
    id: str, hosts: tuple[str, ...], name: str, *, fix: str, source: str, by_default: bool = False
) -> Callable[[_Check], _Check]:
    def register(check: _Check) -> _Check:
        DEMANDS.append(Demand(_rule(id, hosts, name, fix, source, by_default), hosts, by_default, check))
        return check

    return register


def _nodes(tool: Tool) -> Iterator[tuple[str, JsonObject]]:
    return ((place_of(path), node) for path, node in subschemas(tool.input_schema))


def _keywords(tool: Tool, banned: Sequence[str]) -> Iterator[str]:
    return (f"{where}: it has `{keyword}`" for where, node in _nodes(tool) for keyword in banned if keyword in node)


def _name_fits(pattern: str) -> _Check:
    return lambda tool, _: [] if re.fullmatch(pattern, tool.name) else [f"the name does not match {pattern}"]


def _keys_fit(pattern: str) -> _Check:
    def check(tool: Tool, server: str) -> Iterator[str]:
        for name in as_object(tool.input_schema.get("properties")):
            if not re.fullmatch(pattern, name):
                yield f"the parameter {quote(name)} does not match {pattern}"

    return check


# fmt: off
@_demand(
    "array-items", (*_OPENAI, "vscode"), "every array has `items`",
    fix="Add `items` to the array. `items: {}` is enough, also beside `prefixItems`.",
    source=_VS_CODE, by_default=True,
)
def _array_items(tool: Tool, server: str) -> Iterator[str]:
    for where, node in _nodes(tool):
        if "array" in types_of(node) and "items" not in node:
            yield f"{where}: an array with no `items`, which VS Code and OpenAI refuse"


@_demand(
    "plain-root", (*_OPENAI, "anthropic"), "the input schema has no union at its root",
    fix="Make the root a plain object, and put the alternatives under a property.",
    source="https://github.com/makenotion/notion-mcp-server/issues/340", by_default=True,
)
def _plain_root(tool: Tool, server: str) -> Iterator[str]:
    for keyword in ("oneOf", "anyOf", "allOf"):
        if keyword in tool.input_schema:
            yield f"the root has `{keyword}`, which Anthropic and OpenAI refuse"


@_demand(
    "valid-2020-12", ("anthropic",), "the input schema is valid as 2020-12, whatever dialect it names",
    fix="Write a tuple with `prefixItems`, and exclusive bounds as numbers.",
    source="https://github.com/hyperdxio/hyperdx/pull/2925", by_default=True,
)
def _valid_2020_12(tool: Tool, server: str) -> Iterator[str]:
    return (f"not valid as 2020-12: {found}" for found in dialect_violations(tool.input_schema, "2020-12"))


@_demand(
    "name-length", (*_OPENAI, "anthropic"), "a tool's name has at most 64 characters",
    fix="Shorten the name. Hosts add the server's name in front, so leave room.",
    source=_OPENAI_NAMES, by_default=True,
)
def _name_length(tool: Tool, server: str) -> list[str]:
    return [f"the name has {len(tool.name)} characters"] if len(tool.name) > 64 else []


_demand(
    "name-charset", (*_OPENAI, "anthropic"), "a tool's name has only letters, digits, `_` and `-`",
    fix="Rename the tool, with `_` in place of dots.", source=_OPENAI_NAMES,
)(_name_fits("[a-zA-Z0-9_-]+"))


@_demand(
    "openai-root", _OPENAI, "the root has `properties`, and no `enum` or `not`",
    fix="Give a tool with no parameters `properties: {}`, and move `enum` or `not` under a property.",
    source="https://github.com/github/copilot-cli/issues/2223",
)
def _openai_root(tool: Tool, server: str) -> Iterator[str]:
    if "properties" not in tool.input_schema:
        yield "the root has no `properties`"
    yield from (f"the root has `{keyword}`" for keyword in ("enum", "not") if keyword in tool.input_schema)


@_demand(
    "openai-strict-objects", ("openai-strict",), "every object is closed, and requires all its properties",
    fix="Set `additionalProperties: false`, require every property, and let the optional ones be null.",
    source=_OPENAI_STRICT,
)
def _strict_objects(tool: Tool, server: str) -> Iterator[str]:
    for where, node in _nodes(tool):
        if "object" in types_of(node) and node.get("additionalProperties") is not False:
            yield f"{where}: `additionalProperties` is not false"
        optional = [name for name in as_object(node.get("properties")) if name not in as_list(node.get("required"))]
        if optional:
            yield f"{where}: {quote(optional[0])} is optional"


_demand(
    "openai-strict-keywords", ("openai-strict",), "the schema has no `allOf`, `not` or conditionals",
    fix="Write the parts out in full, or as an `anyOf` under a property.", source=_OPENAI_STRICT,
)(lambda tool, _: _keywords(tool, ("allOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas")))


@_demand(
    "openai-strict-size", ("openai-strict",), "the schema is within the limits on its size",
    fix="Split the tool, or turn a long `enum` into a string.", source=_OPENAI_STRICT,
)
def _strict_size(tool: Tool, server: str) -> Iterator[str]:
    nodes = dict(subschemas(tool.input_schema))
    names = [name for node in nodes.values() for name in as_object(node.get("properties"))]
    enums = [as_list(node.get("enum")) for node in nodes.values()]
    texts = [*names, *strings_in(enums), *strings_in([node.get("const") for node in nodes.values()])]
    long_enums = [sum(map(len, strings_in(values))) for values in enums if len(values) > 250]
    for what, found, most in (
        ("properties", len(names), 5000),
        ("levels", max(path.count("properties") for path in nodes), 10),
        ("enum values", sum(map(len, enums)), 1000),
        ("characters of names and values", sum(map(len, texts)), 120_000),
        ("characters in one long enum", max(long_enums, default=0), 15_000),
    ):
        if found > most:
            yield f"it has {found:,} {what}, and the limit is {most:,}"


_demand(
    "anthropic-parameters", ("anthropic",), "a parameter's name has up to 64 letters, digits, `_`, `.` and `-`",
    fix="Rename the parameter.", source="https://github.com/anthropics/claude-code/issues/79418",
)(_keys_fit("[a-zA-Z0-9_.-]{1,64}"))


@_demand(
    "anthropic-output-dialect", ("anthropic",), "the output schema does not declare draft-07",
    fix="Publish `outputSchema` as 2020-12, or leave `$schema` out. Later clients may take it as it is.",
    source="https://github.com/anthropics/claude-code/issues/86142",
)
def _output_dialect(tool: Tool, server: str) -> list[str]:
    return ["`outputSchema` declares draft-07"] if dialect_of(tool.output_schema) == "draft-07" else []


_demand(
    "gemini-name", ("gemini",), "a tool's name starts with a letter or `_`, and has at most 128 characters",
    fix="Rename the tool.",
    source="https://pub.dev/documentation/googleapis/17.0.0/aiplatform_v1/"
    "GoogleCloudAiplatformV1FunctionDeclaration/name.html",
)(_name_fits("[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}"))

_demand(
    "gemini-parameters", ("gemini",), "a parameter's name is an identifier of at most 64 characters",
    fix="Rename the parameter, with only letters, digits and `_`.",
    source="https://cloud.google.com/vertex-ai/generative-ai/docs/reference/java/latest/"
    "com.google.cloud.vertexai.api.FunctionDeclarationOrBuilder",
)(_keys_fit("[a-zA-Z_][a-zA-Z0-9_]{0,63}"))


@_demand(
    "gemini-keywords", ("gemini",), "the schema keeps to what Gemini's `parameters` field takes",
    fix="Say it in the description instead. Clients that send `parametersJsonSchema` have no such limit.",
    source="https://github.com/hideya/langchain-mcp-tools-ts/issues/36",
)
def _gemini_keywords(tool: Tool, server: str) -> Iterator[str]:
    banned = ("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems", "const", "allOf", "oneOf")
    yield from _keywords(tool, banned)
    for where, node in _nodes(tool):
        if "string" in types_of(node) and node.get("format", "enum") not in ("enum", "date-time"):
            yield f"{where}: it has the format {quote(node['format'])}"
        if not all(isinstance(value, str) for value in as_list(node.get("enum"))):
            yield f"{where}: its `enum` has values that are not strings"


_demand(
    "vscode-draft-07", ("vscode",), "the input schema is valid as draft-07",
    fix="Correct the keyword.", source=_VS_CODE,
)(lambda tool, _: (f"not valid as draft-07: {found}" for found in dialect_violations(tool.input_schema, "draft-07")))

_demand(
    "vscode-name", ("vscode",), "a tool's name is in lower case, with `_` and `-`",
    fix="Rename the tool. It works as it is, but VS Code logs a warning.",
    source="https://github.com/microsoft/vscode/issues/308463",
)(_name_fits("[a-z0-9_-]+"))


@_demand(
    "cursor-name", ("cursor",), "a tool's name has no dots, and is under 60 characters with the server's",
    fix="Rename the tool, or give the server a shorter name.",
    source="https://github.com/ComposioHQ/composio/issues/2788",
)
def _cursor_name(tool: Tool, server: str) -> Iterator[str]:
    yield from _name_fits("[a-zA-Z0-9_-]+")(tool, server)
    if len(server) + len(tool.name) >= 60:
        yield f"with the server's name, it has {len(server) + len(tool.name)} characters"
# fmt: on


for _host, _most, _source in (
    ("vscode", 128, "https://github.com/microsoft/vscode-copilot-release/issues/9375"),
    ("cursor", 40, "https://easymanage.com/res/docs/tutorials/ai-agent/chapter-3-mcp-advanced"),
):
    _fix = "Merge tools, or let users switch groups of them off. The limit may have changed since it was reported."
    _limit = _rule(f"{_host}-tool-count", (_host,), f"there are at most {_most} tools", _fix, _source, False)
    DEMANDS.append(Demand(_limit, (_host,), False, None, _most))


def demands_of(hosts: Sequence[str]) -> list[Demand]:
    return [demand for demand in DEMANDS if demand.by_default or not set(hosts).isdisjoint(demand.hosts)]


def check_demands(tools: Sequence[Tool], server: str, hosts: Sequence[str] = ()) -> Iterator[Finding]:
    for demand in demands_of(hosts) if tools else ():
        yield demand.rule.held
        if demand.check is None:
            if len(tools) > demand.most_tools:
                yield demand.rule.broken(f"there are {len(tools)} tools")
            continue
        for tool in tools:
            if problems := list(dict.fromkeys(demand.check(tool, server))):
                more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
                yield demand.rule.broken(problems[0] + more, subject=tool.name)
