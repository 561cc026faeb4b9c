"""The requirements that hosts (model APIs, editors and directories) have of tools.

They come from vendors' docs and source and from errors that users quote, and were not tried against live hosts.
A rule applies by default only where the evidence is firm that a major host refuses the tool.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from mcproof.heuristics.secrets import asks_for_a_credential
from mcproof.model.catalog import Tool
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import quote, series
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, strings_in
from mcproof.rules.lint import place_of
from mcproof.rules.table import SHOULD, rule
from mcproof.schema.tighten import types_of
from mcproof.schema.validate import dialect_of, dialect_violations
from mcproof.schema.walk import resolve, subschemas

_Check = Callable[[Tool, str], Iterable[str]]
_OPENAI = ("openai", "openai-strict")
_ANTHROPIC = ("anthropic", "anthropic-strict")
_CLAUDE_DIRECTORY, _CHATGPT_DIRECTORY = ("claude-directory",), ("chatgpt-directory",)
_ANTHROPIC_STRICT = "https://platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules"
_CLAUDE_REVIEW = "https://claude.com/docs/connectors/building/review-criteria"
_CHATGPT_REVIEW = "https://developers.openai.com/apps-sdk/app-developer-guidelines"
_GEMINI_TYPES = "https://pypi.org/project/google-genai/3.12.0/"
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
    #: Takes the tools and the server's name, and yields findings against the rule.
    check: Callable[[Sequence[Tool], str], Iterable[Finding]]


DEMANDS: list[Demand] = []


def _rule(id: str, hosts: tuple[str, ...], name: str, fix: str, source: str, by_default: bool) -> Rule:
    when = "Applied by default." if by_default else "Applied only where that host is named."
    return rule(f"host.{id}", SHOULD, "all", name, fix=fix, source=source, detail=f"For {series(hosts)}. {when}")


def _demand(
    id: str, hosts: tuple[str, ...], name: str, *, fix: str, source: str, by_default: bool = False
) -> Callable[[_Check], _Check]:
    def register(check: _Check) -> _Check:
        def check_each(tools: Sequence[Tool], server: str) -> Iterator[Finding]:
            for tool in tools:
                if problems := list(dict.fromkeys(check(tool, server))):
                    more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
                    yield demanded.broken(problems[0] + more, subject=tool.name)

        demanded = _rule(id, hosts, name, fix, source, by_default)
        DEMANDS.append(Demand(demanded, hosts, by_default, check_each))
        return check

    return register


def _limit(
    id: str, hosts: tuple[str, ...], most: int, what: str, count: Callable[[Tool], int], *, fix: str, source: str
) -> None:
    """Register a limit on a total over all the tools."""

    def check(tools: Sequence[Tool], server: str) -> list[Finding]:
        return [limit.broken(f"there are {total} {what}")] if (total := sum(map(count, tools))) > most else []

    limit = _rule(id, hosts, f"there are at most {most} {what}", fix, source, False)
    DEMANDS.append(Demand(limit, hosts, False, check))


def _nodes(tool: Tool) -> Iterator[tuple[str, JsonObject]]:
    return ((place_of(path), node) for path, node in subschemas(tool.input_schema))


def _keywords(tool: Tool, banned: Sequence[str]) -> Iterator[str]:
    return (f"{where}: it has `{keyword}`" for where, node in _nodes(tool) for keyword in banned if keyword in node)


def _parameters(tool: Tool) -> Iterator[tuple[str, JsonObject, bool]]:
    """Yield each property at any depth: its name, its schema, and whether it is required."""
    for _, node in subschemas(tool.input_schema):
        for name, schema in as_object(node.get("properties")).items():
            yield name, as_object(schema), name in as_list(node.get("required"))


def _is_recursive(schema: JsonObject) -> bool:
    def references(node: Json) -> set[str]:
        return {inner["$ref"] for _, inner in subschemas(node) if isinstance(inner.get("$ref"), str)}

    try:
        TopologicalSorter({each: references(resolve(each, schema)) for each in references(schema)}).prepare()
    except CycleError:
        return True
    return False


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
    "plain-root", (*_OPENAI, *_ANTHROPIC), "the input schema has no union at its root",
    fix="Make the root a plain object, and put the alternatives under a property.",
    source="https://github.com/makenotion/notion-mcp-server/issues/340", by_default=True,
)
def _plain_root(tool: Tool, server: str) -> Iterator[str]:
    for keyword in ("oneOf", "anyOf", "allOf"):
        if keyword in tool.input_schema:
            yield f"the root has `{keyword}`, which Anthropic and OpenAI refuse"


@_demand(
    "valid-2020-12", _ANTHROPIC, "the input schema is valid as 2020-12, whatever dialect it names",
    fix="Write a tuple with `prefixItems`, and exclusive bounds as numbers.",
    source="https://github.com/hyperdxio/hyperdx/pull/2925", by_default=True,
)
def _valid_2020_12(tool: Tool, server: str) -> Iterator[str]:
    return (f"not valid as 2020-12: {found}" for found in dialect_violations(tool.input_schema, "2020-12"))


@_demand(
    "name-length", (*_OPENAI, *_CLAUDE_DIRECTORY), "a tool's name has at most 64 characters",
    fix="Shorten the name. Hosts add the server's name in front, so leave room.",
    source=_OPENAI_NAMES, by_default=True,
)
def _name_length(tool: Tool, server: str) -> list[str]:
    problem = f"the name has {len(tool.name)} characters, which OpenAI and Claude's directory refuse"
    return [problem] if len(tool.name) > 64 else []


_demand(
    "anthropic-name-length", _ANTHROPIC, "a tool's name has at most 128 characters",
    fix="Shorten the name. Hosts add the server's name in front, so leave room.",
    source="https://platform.claude.com/docs/en/agents-and-tools/tool-use/define-tools",
)(lambda tool, _: [f"the name has {len(tool.name)} characters"] if len(tool.name) > 128 else [])


_demand(
    "name-charset", (*_OPENAI, *_ANTHROPIC), "a tool's name has only letters, digits, `_` and `-`",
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
    yield from _closed_objects(tool, server)
    for where, node in _nodes(tool):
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
    "anthropic-parameters", _ANTHROPIC, "a parameter's name has up to 64 letters, digits, `_`, `.` and `-`",
    fix="Rename the parameter.", source="https://github.com/anthropics/claude-code/issues/79418",
)(_keys_fit("[a-zA-Z0-9_.-]{1,64}"))


@_demand(
    "anthropic-output-dialect", _ANTHROPIC, "the output schema does not declare draft-07",
    fix="Publish `outputSchema` as 2020-12, or leave `$schema` out. Later clients may take it as it is.",
    source="https://github.com/anthropics/claude-code/issues/86142",
)
def _output_dialect(tool: Tool, server: str) -> list[str]:
    return ["`outputSchema` declares draft-07"] if dialect_of(tool.output_schema) == "draft-07" else []


@_demand(
    "anthropic-description", ("anthropic",), "a tool's description is within the 2 KB that Claude Code keeps",
    fix="Shorten the description, and put what matters most at its start.", source="https://code.claude.com/docs/en/mcp",
)
def _description_length(tool: Tool, server: str) -> list[str]:
    length = len(tool.description)
    return [f"the description has {length:,} characters, and Claude Code truncates it"] if length > 2048 else []


@_demand(
    "anthropic-strict-objects", ("anthropic-strict",), "every object is closed",
    fix="Set `additionalProperties: false`, and write a map as an array of keys and values.", source=_ANTHROPIC_STRICT,
)
def _closed_objects(tool: Tool, server: str) -> Iterator[str]:
    for where, node in _nodes(tool):
        if "object" in types_of(node) and node.get("additionalProperties") is not False:
            yield f"{where}: `additionalProperties` is not false"


_STRICT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
_NOT_STRICT = (
    *("oneOf", "not", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems", "contains"),
)
#: Group 1 is a backreference, a word boundary or a lookaround. The rest steps over other escapes and classes.
_NOT_STRICT_PATTERN = re.compile(r"(\\[1-9bB]|\\k<|\(\?<?[=!])|\\.|\[(?:\\.|[^\]\\])*+\]?")


@_demand(
    "anthropic-strict-keywords", ("anthropic-strict",), "the schema keeps to what Anthropic's strict mode takes",
    fix="State bounds in the description and check them in the tool. Write `oneOf` as `anyOf`.",
    source=_ANTHROPIC_STRICT,
)
def _anthropic_keywords(tool: Tool, server: str) -> Iterator[str]:
    yield from _keywords(tool, _NOT_STRICT)
    for where, node in _nodes(tool):
        if node.get("minItems", 0) not in (0, 1):
            yield f"{where}: its `minItems` is neither 0 nor 1"
        if "string" in types_of(node) and node.get("format", "uri") not in _STRICT_FORMATS:
            yield f"{where}: it has the format {quote(node['format'])}"
        if any(isinstance(value, dict | list) for value in (*as_list(node.get("enum")), node.get("const"))):
            yield f"{where}: its `enum` or `const` holds an object or an array"
        if "anyOf" in node and ("type" in node or "properties" in node):
            yield f"{where}: it has `anyOf` beside `type` or `properties`"
        parts = as_list(node.get("allOf"))
        if len(parts) > 1 and any(as_object(part).keys() & {"$ref", "anyOf", "allOf"} for part in parts):
            yield f"{where}: one of the parts of its `allOf` has `$ref`, `anyOf` or `allOf`"
        if as_text(node.get("$ref"))[:1] not in ("", "#"):
            yield f"{where}: its `$ref` is to another document"
        if any(_NOT_STRICT_PATTERN.findall(as_text(node.get("pattern")))):
            yield f"{where}: its `pattern` has a backreference, a lookaround or a word boundary"
    if _is_recursive(tool.input_schema):
        yield "the schema is recursive"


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
    source=_GEMINI_TYPES,
)
def _gemini_keywords(tool: Tool, server: str) -> Iterator[str]:
    banned = ("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems", "const", "allOf", "oneOf")
    yield from _keywords(tool, (*banned, "not", "if", "prefixItems", "contains", "patternProperties", "propertyNames"))
    for where, node in _nodes(tool):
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


@_demand(
    "directory-title", _CLAUDE_DIRECTORY, "a tool has a title",
    fix="Give the tool a `title` for people to read.", source=_CLAUDE_REVIEW,
)
def _title(tool: Tool, server: str) -> list[str]:
    return [] if (as_text(tool.definition.get("title")) + as_text(tool.hint("title"))).strip() else ["it has no title"]


_demand(
    "directory-description", (*_CLAUDE_DIRECTORY, *_CHATGPT_DIRECTORY), "a tool has a description",
    fix="Say what the tool does and when to use it.", source=_CHATGPT_REVIEW,
)(lambda tool, _: [] if tool.description.strip() else ["it has no description"])


@_demand(
    "claude-hints", _CLAUDE_DIRECTORY, "a tool is marked as read-only, or says whether it is destructive",
    fix="Set `readOnlyHint: true` on a tool that only reads, and `destructiveHint` on any other.",
    source=_CLAUDE_REVIEW,
)
def _claude_hints(tool: Tool, server: str) -> Iterator[str]:
    if tool.hint("readOnlyHint") is not True and not isinstance(tool.hint("destructiveHint"), bool):
        yield "it has neither `readOnlyHint: true` nor a `destructiveHint`"


@_demand(
    "chatgpt-hints", _CHATGPT_DIRECTORY, "a tool sets `readOnlyHint`, `destructiveHint` and `openWorldHint`",
    fix="Set all three to true or false in `annotations`, also on a tool that only reads.", source=_CHATGPT_REVIEW,
)
def _chatgpt_hints(tool: Tool, server: str) -> Iterator[str]:
    hints = ("readOnlyHint", "destructiveHint", "openWorldHint")
    if unset := [f"`{hint}`" for hint in hints if not isinstance(tool.hint(hint), bool)]:
        yield f"it does not set {series(unset)}"


@_demand(
    "directory-hints-agree", (*_CLAUDE_DIRECTORY, *_CHATGPT_DIRECTORY), "a tool's hints and its name agree",
    fix="Mark a tool that deletes with `destructiveHint: true`, and one that only reads with `destructiveHint: false`.",
    source=_CHATGPT_REVIEW,
)
def _hints_agree(tool: Tool, server: str) -> Iterator[str]:
    reads, destroys = tool.hint("readOnlyHint"), tool.hint("destructiveHint")
    if reads is True and destroys is True:
        yield "it is marked as both read-only and destructive"
    elif re.match(r"[Dd]elete(?![a-z])", tool.name) and (reads is True or destroys is False):
        yield f"it is named as a deletion, and marked as {'read-only' if reads is True else 'not destructive'}"


@_demand(
    "claude-reads-apart", _CLAUDE_DIRECTORY, "no tool takes both safe and unsafe HTTP methods",
    fix="Split the tool into one that reads and one or more that write.", source=_CLAUDE_REVIEW,
)
def _reads_apart(tool: Tool, server: str) -> Iterator[str]:
    for name, schema, _ in _parameters(tool):
        target = resolve(as_text(schema["$ref"]), tool.input_schema) if "$ref" in schema else schema
        values = {value.upper() for _, node in subschemas(target) for value in strings_in(node.get("enum"))}
        safe, unsafe = values & {"GET", "HEAD", "OPTIONS"}, values & {"POST", "PUT", "PATCH", "DELETE"}
        # A tool that only reads may filter by method, as a search of logs does.
        if safe and unsafe and tool.hint("readOnlyHint") is not True:
            yield f"the parameter {quote(name)} takes both {min(safe)} and {min(unsafe)}"


@_demand(
    "chatgpt-no-credentials", _CHATGPT_DIRECTORY, "no parameter asks for a password, a key or a payment card",
    fix="Remove the parameter, and get the user's credentials by OAuth.", source=_CHATGPT_REVIEW,
)
def _no_credentials(tool: Tool, server: str) -> Iterator[str]:
    for name, schema, _ in _parameters(tool):
        if asks_for_a_credential(name) and not any("boolean" in types_of(node) for _, node in subschemas(schema)):
            yield f"the parameter {quote(name)} asks for restricted data"


for _hosts, _most, _source in (
    (_OPENAI, 128, "https://github.com/zed-industries/zed/issues/32946"),
    (("anthropic-strict",), 20, _ANTHROPIC_STRICT),
    (("gemini",), 512, _GEMINI_TYPES),
    (("vscode",), 128, "https://github.com/microsoft/vscode-copilot-release/issues/9375"),
    (("cursor",), 40, "https://easymanage.com/res/docs/tutorials/ai-agent/chapter-3-mcp-advanced"),
):
    _limit(
        f"{_hosts[0]}-tool-count", _hosts, _most, "tools", lambda _: 1, source=_source,
        fix="Merge tools, or let users switch groups of them off. The limit may have changed since it was reported.",
    )

_limit(
    "anthropic-strict-optional", ("anthropic-strict",), 24, "optional parameters in all",
    lambda tool: sum(not is_required for _, _, is_required in _parameters(tool)),
    fix="Require more parameters. The limit is for all the strict tools of a request.", source=_ANTHROPIC_STRICT,
)
_limit(
    "anthropic-strict-unions", ("anthropic-strict",), 16, "parameters with a union type in all",
    lambda tool: sum("anyOf" in node or isinstance(node.get("type"), list) for _, node, _ in _parameters(tool)),
    fix="Give parameters one type, without null. The limit is for all the strict tools of a request.",
    source=_ANTHROPIC_STRICT,
)
# fmt: on


def demands_of(hosts: Sequence[str]) -> list[Demand]:
    return [demand for demand in DEMANDS if demand.by_default or not set(hosts).isdisjoint(demand.hosts)]


def check_demands(tools: Sequence[Tool], server: str, hosts: Sequence[str] = ()) -> Iterator[Finding]:
    for demand in demands_of(hosts) if tools else ():
        yield demand.rule.held
        yield from demand.check(tools, server)
