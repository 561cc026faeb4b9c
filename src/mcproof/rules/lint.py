"""Rules on tool definitions, which need no call: loose schemas, wrong schemas, and poor descriptions."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from mcproof.heuristics.words import words_of
from mcproof.model.catalog import Tool
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.text import compact, count, quote, series
from mcproof.model.values import Json, JsonObject, as_list, as_object, strings_in
from mcproof.rules.table import ADVICE, MUST, SHOULD, rule
from mcproof.schema.cost import ValidationCost
from mcproof.schema.nodes import Document, Node
from mcproof.schema.tighten import gaps, partial_paths
from mcproof.schema.validate import UnusableSchema, Validator
from mcproof.schema.walk import resolve, subschemas

_SOURCE = "server/tools#tool"
_LOOSE = "A `tool_quality` test counts it among `schema_warnings`."

# fmt: off
NO_REQUIRED = rule(
    "SCH-001", ADVICE, "all", "an object says which properties it requires",
    fix="List the properties that the tool needs under `required`, or write `required: []`.",
    source=_SOURCE, detail=_LOOSE,
)
OPEN_OBJECT = rule(
    "SCH-002", ADVICE, "all", "an object refuses properties that it does not declare",
    fix="Set `additionalProperties: false`, so that a misspelt argument is refused and not ignored.",
    source=_SOURCE, detail=_LOOSE,
)
UNTYPED = rule(
    "SCH-003", SHOULD, "all", "every property has a type",
    fix="Give the property a `type`. Without one a model has to guess, and some hosts refuse the tool.",
    source=_SOURCE, detail="A `tool_quality` test counts it among `schema_criticals`.",
)
UNBOUNDED = rule(
    "SCH-004", ADVICE, "all", "strings and arrays have a maximum length",
    fix="Set `maxLength` or `maxItems`.",
    source=_SOURCE, detail=_LOOSE,
)
REFS_RESOLVE = rule(
    "schema.refs-resolve", MUST, "all", "every `$ref` leads somewhere in its own schema",
    fix="Ship the definition in the schema's own `$defs`, or write it in place.",
    source="basic#json-schema-usage",
    detail="A reference to another document is a warning: clients are not to fetch it, and neither does mcproof.",
)
VALUES_FIT = rule(
    "schema.values-fit", SHOULD, "all", "a `default` or an `enum` fits its own schema",
    fix="Correct the value or the constraint. A model that sends the default should not be refused.",
    source=_SOURCE,
    detail="A default of null, which pydantic writes for `x: str = None`, is a note.",
)
REQUIRED_DECLARED = rule(
    "schema.required-declared", SHOULD, "all", "`required` names only declared properties",
    fix="Describe the property under `properties`, or correct its name in `required`.",
    source=_SOURCE,
)
SATISFIABLE = rule(
    "schema.satisfiable", MUST, "all", "some arguments fit the input schema",
    fix="Remove the contradiction. As it stands, no call of the tool is valid.",
    source=_SOURCE,
)
DESCRIBED = rule(
    "tool.described", ADVICE, "all", "tools and their parameters have descriptions",
    fix="Say what the tool is for, and what each parameter takes. That is all that a model has to choose by.",
    source=_SOURCE,
)
DISTINCT = rule(
    "tool.distinct", ADVICE, "all", "no two tools are nearly the same",
    fix="Merge the two, or say in each description when to use it and not the other.",
    source=_SOURCE,
)
NOTHING_HIDDEN = rule(
    "tool.nothing-hidden", SHOULD, "all", "a tool's definition has no invisible characters",
    fix="Remove them. A model reads what the person who approves the tool cannot see.",
    source="server/tools#security-considerations",
)
# fmt: on

LOOSENESS = (NO_REQUIRED, OPEN_OBJECT, UNBOUNDED)
LINT_RULES = (
    *(*LOOSENESS, UNTYPED, REFS_RESOLVE, VALUES_FIT, REQUIRED_DECLARED, SATISFIABLE),
    *(DESCRIBED, DISTINCT, NOTHING_HIDDEN),
)
_GAPS = {
    "required": (NO_REQUIRED, "no `required`"),
    "additionalProperties": (OPEN_OBJECT, "undeclared properties are allowed"),
    "type": (UNTYPED, "no type"),
    "maxLength": (UNBOUNDED, "no greatest length"),
    "maxItems": (UNBOUNDED, "no greatest length"),
}
# Joiners and direction marks have legitimate uses in emoji and in right-to-left scripts, but not beside ASCII.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2064\ufeff\U000e0000-\U000e007f]"
    "|(?<![^\x00-\x7f])[\u200c-\u200f\u2066-\u2069\xad](?![^\x00-\x7f])"
)
_FLAG_EMOJI = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")


def lint(tools: Sequence[Tool]) -> Iterator[Finding]:
    """Judge the tools. Every rule yields `held` first, which counts only if the rule has no other finding."""
    if tools:
        yield from (each.held for each in LINT_RULES)
    for tool in tools:
        yield from _looseness(tool)
        yield from _wording(tool)
        if why := _contradiction(Document(tool.input_schema).root, (), 0):
            yield SATISFIABLE.broken(why, subject=tool.name)
        for key in ("inputSchema", "outputSchema"):
            if flaw := ValidationCost(tool.definition.get(key)).flaw():
                where, fix = show_path((key, *flaw[0])), "Write the definition in place, with fewer references."
                message = f"{where}: {flaw[1]}"
                yield REFS_RESOLVE.broken(message, subject=tool.name, cause=where, at_most=Verdict.WARN, fix=fix)
            partial = partial_paths(tool.definition.get(key))
            for path, node in subschemas(tool.definition.get(key)):
                yield from _mistakes(tool, (key, *path), node, tool.definition[key], path in partial)
    yield from _near_duplicates(tools)


def tokens_of(tool: Tool) -> int:
    """Estimate the tokens that the tool costs a model on every turn, at four bytes of JSON to a token."""
    seen = {key: tool.definition[key] for key in ("name", "description", "inputSchema") if key in tool.definition}
    return round(len(compact(seen).encode(errors="replace")) / 4)


def place_of(path: JsonPath) -> str:
    """Write a schema path as the argument that it describes: `filter.tags` for `properties.filter.properties.tags`."""
    steps, is_name = [], False
    for step in path:
        if is_name or step != "properties":
            steps.append(step)
        is_name = not is_name and step in ("properties", "$defs", "definitions")
    return show_path(steps) or "the arguments"


def _looseness(tool: Tool) -> Iterator[Finding]:
    places: dict[tuple[Rule, str], list[str]] = defaultdict(list)
    for gap in gaps(tool.input_schema):
        if gap.keyword in _GAPS:
            places[_GAPS[gap.keyword]].append(place_of(gap.path))
    for (broken, problem), where in places.items():
        # Each untyped property counts by itself, since it is critical.
        for group in [[place] for place in where] if broken is UNTYPED else [where]:
            cause = group[0] if broken is UNTYPED else ""
            yield broken.broken(f"{series(group, 5)}: {problem}", subject=tool.name, cause=cause)


def _mistakes(tool: Tool, path: JsonPath, node: JsonObject, root: Json, is_partial: bool) -> Iterator[Finding]:
    def found(broken: Rule, problem: str, at_most: Verdict = Verdict.FAIL) -> Finding:
        where = show_path(path)
        return broken.broken(f"{where}: {problem}", subject=tool.name, cause=where, at_most=at_most)

    reference = node.get("$ref")
    if isinstance(reference, str) and resolve(reference, root) is None and "json-schema.org/" not in reference:
        local = reference.startswith("#")
        problem = f"{quote(reference)} {'leads nowhere' if local else 'is outside the schema'}"
        yield found(REFS_RESOLVE, problem, Verdict.FAIL if local else Verdict.WARN)
    # A part of a composition may require what another part declares.
    whole = not is_partial and node.keys().isdisjoint({"allOf", "anyOf", "oneOf", "$ref", "if", "patternProperties"})
    if whole and ("properties" in node or len(path) == 1):
        absent = [name for name in strings_in(node.get("required")) if name not in as_object(node.get("properties"))]
        if absent and not as_object(node.get("additionalProperties")):
            yield found(REQUIRED_DECLARED, f"it requires {quote(absent[0])}, which is not among its properties")
    if misfit := _misfit(node, root):
        yield found(VALUES_FIT, misfit[0], Verdict.NOTE if misfit[1] is None else Verdict.WARN)


def _misfit(node: JsonObject, root: Json) -> tuple[str, Json] | None:
    """Find a default or an enum value that breaks its own subschema. Returns the problem and the value, null last."""
    offered = [("its default", node["default"])] if "default" in node else []
    offered += [("a value of its enum", value) for value in as_list(node.get("enum"))[:200]]
    if not offered:
        return None
    # The subschema is validated by itself, so a reference to anything but a definition would not resolve.
    keys = ("$schema", "$defs", "definitions") if "$ref" in compact(node) else ("$schema",)
    schema = {**{key: root[key] for key in keys if key in root}, **node}
    if "#/properties" in (text := compact(schema)) or '"$ref": "#"' in text:
        return None
    try:
        validator = Validator(schema)
        for what, value in sorted(offered, key=lambda pair: pair[1] is None):
            violations = validator.violations(value, 1)
            # Schemas from zod give an object a default of {} and fill its required members in afterwards.
            if violations and violations[0].keyword != "required":
                return f"{what} does not fit: {violations[0]}", value
    except UnusableSchema:
        pass
    return None


def _contradiction(node: Node, path: JsonPath, depth: int) -> str:
    """Say why no value can fit the node, or return "" if no contradiction is evident."""
    where, reasons = f"`{show_path(path)}`" if path else "the arguments", []
    for variant in node.variants if depth < 4 else ():
        open_ended = variant.low_open or variant.high_open
        if variant.type in ("integer", "number"):
            if variant.low > variant.high or (variant.low == variant.high and open_ended):
                reasons.append(f"no number lies between the bounds of {where}")
        elif variant.type in ("string", "array", "object") and variant.least > variant.most:
            reasons.append(f"the least length of {where} is above its greatest")
        elif variant.type == "object":
            inner = (_contradiction(variant.properties[name], (*path, name), depth + 1) for name in variant.required)
            reasons += [reason for reason in inner if reason][:1]
    if not node.variants and node.is_complete:
        return f"no value is allowed for {where}"
    return reasons[0] if reasons and len(reasons) == len(node.variants) and node.is_complete else ""


def _wording(tool: Tool) -> Iterator[Finding]:
    if not tool.description.strip():
        yield DESCRIBED.broken("it has no description", subject=tool.name, cause="tool")
    properties = as_object(tool.input_schema.get("properties"))
    bare = [
        f"`{name}`" for name, schema in properties.items() if not as_object(schema).keys() & {"description", "$ref"}
    ]
    if bare:
        yield DESCRIBED.broken(f"no description for {series(bare, 5)}", subject=tool.name, cause="parameters")
    schemas = (node for key in ("inputSchema", "outputSchema") for _, node in subschemas(tool.definition.get(key)))
    names = [name for node in schemas for name in as_object(node.get("properties"))]
    if hidden := _HIDDEN.findall(_FLAG_EMOJI.sub("", "\n".join([*strings_in(tool.definition), *names]))):
        first = f"U+{ord(hidden[0]):04X} {unicodedata.name(hidden[0], '')}".strip()
        yield NOTHING_HIDDEN.broken(f"it has {count(len(hidden), 'invisible character')}: {first}", subject=tool.name)


def _are_opposites(first: str, second: str) -> bool:
    """`json_to_yaml` and `yaml_to_json` have the same words, and nobody confuses them."""
    return "to" in first.lower() and "to" in words_of(first) and words_of(first) != words_of(second)


def _near_duplicates(tools: Sequence[Tool]) -> Iterator[Finding]:
    """Report tools with the same words in their names, or the same parameters and nearly the same description."""
    groups: dict[object, list[Tool]] = defaultdict(list)
    for tool in tools:
        groups["name", *sorted(words_of(tool.name) or [tool.name])].append(tool)
        groups["parameters", *sorted(as_object(tool.input_schema.get("properties")))].append(tool)
    words = {tool: set(re.findall(r"\w+", tool.description.lower())) for tool in tools}
    reported: set[Tool] = set()
    for key, group in groups.items():
        by_name = isinstance(key, tuple) and key[0] == "name"
        for first, second in combinations(group[:200], 2):
            shared, either = words[first] & words[second], words[first] | words[second]
            if _are_opposites(first.name, second.name):
                continue
            if second not in reported and (by_name or (either and len(shared) >= 0.9 * len(either))):
                reported.add(second)
                like = f"its {'name' if by_name else 'description'} is nearly that of {quote(first.name)}"
                yield DISTINCT.broken(like, subject=second.name)
