"""A server's reference page. The version is left out, so that a release alone does not make the page stale."""

import math
from collections.abc import Callable, Iterator, Sequence

from mcproof.display.markdown import block, code, heading, paragraphs, table, words
from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.fields import SchemaField, fields_of
from mcproof.model.catalog import PROMPTS, RESOURCES, TEMPLATES
from mcproof.model.errors import UsageError
from mcproof.model.paths import EVERY, JsonPath, show_path
from mcproof.model.text import compact, series
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in
from mcproof.schema.nodes import Variant, as_arguments

_HINTS = {
    ("readOnlyHint", True): "read-only",
    ("destructiveHint", True): "destructive",
    ("destructiveHint", False): "not destructive",
    ("idempotentHint", True): "idempotent",
    ("openWorldHint", True): "open world",
    ("openWorldHint", False): "closed world",
}
_UNITS = {"string": "length", "array": "items", "object": "properties"}
#: Validators such as zod bound every integer by this, which tells a reader nothing.
_SAFE_INTEGER = 2**53 - 1


def render(catalog: SavedCatalog, wanted: Sequence[str], level: int) -> str:
    """Write the `wanted` sections, or all. A single section goes under the user's own heading. Raises UsageError."""
    if unknown := [name for name in wanted if name not in _SECTIONS]:
        raise UsageError(f"there is no section `{unknown[0]}`. There are {series(list(_SECTIONS))}.")
    if gaps := as_list(catalog.part("incomplete")):
        raise UsageError(f"the catalog is incomplete: its {series(list(map(str, gaps)))} could not be listed")
    parts: list[str] = []
    for name in wanted or _SECTIONS:
        alone = len(wanted) == 1
        if body := list(filter(None, _SECTIONS[name](catalog, level + (not alone)))):
            parts += body if alone else [heading(level, name.capitalize()), *body]
    return "\n\n".join(parts or ["There are none." if wanted else "The server lists nothing."]) + "\n"


def _item_header(name: str, item: JsonObject, level: int, *facts: str) -> Iterator[str]:
    title = as_text(item.get("title")) or as_text(as_object(item.get("annotations")).get("title"))
    yield heading(level, code(name))
    yield " · ".join([*([f"**{words(title)}**"] if title.strip() else []), *facts])
    yield paragraphs(as_text(item.get("description")))


def _instructions(catalog: SavedCatalog, level: int) -> Iterator[str]:
    yield block(as_text(catalog.part("instructions")))


def _tools(catalog: SavedCatalog, level: int) -> Iterator[str]:
    for name, tool in catalog.tools.items():
        hints = [word for (hint, value), word in _HINTS.items() if tool.hint(hint) is value]
        support = as_object(tool.definition.get("execution")).get("taskSupport")
        hints += [f"task {support}"] if support in ("optional", "required") else []
        yield from _item_header(name, tool.definition, level, *hints)
        yield _field_table("Argument", as_arguments(tool.input_schema)) or "It names no arguments."
        yield _field_table("Output", tool.output_schema or {})


def _field_table(noun: str, schema: Json) -> str:
    fields = fields_of(schema)

    def order(path: JsonPath) -> list[tuple[bool, str]]:
        """Sort required fields first, and nested fields after their parent."""
        return [(not fields[path[: depth + 1]].required, str(step)) for depth, step in enumerate(path)]

    paths = sorted((path for path in fields if path and path[-1] is not EVERY), key=order)
    rows = [
        (
            code(show_path(path)),
            _type(path, fields),
            "yes" if fields[path].required else "no",
            _description(path, fields),
        )
        for path in paths
    ]
    return table((noun, "Type", "Required", "Description"), rows)


def _type(path: JsonPath, fields: dict[JsonPath, SchemaField]) -> str:
    if fields[path].is_anything:
        return "any"
    names = []
    for variant in fields[path].variants:
        if variant.choices is not None:
            names += [code(compact(value)) for value in variant.choices]
        elif variant.type == "array" and (*path, EVERY) in fields:
            items = _type((*path, EVERY), fields)
            names.append(f"array of ({items})" if " or " in items else f"array of {items}")
        else:
            names.append(variant.type)
    return series(list(dict.fromkeys(names)), len(names), "or") or "nothing"


def _description(path: JsonPath, fields: dict[JsonPath, SchemaField]) -> str:
    field, items = fields[path], fields.get((*path, EVERY))
    facts = [fact for variant in field.variants for fact in _limits(variant)]
    facts += [f"default {code(compact(value))}" for value in field.defaults]
    text = words(field.description or (items.description if items else ""))
    return " ".join(filter(None, [text, f"({'; '.join(dict.fromkeys(facts))})" if facts else ""]))


def _limits(variant: Variant) -> Iterator[str]:
    if variant.type in ("integer", "number"):
        if variant.low > -_SAFE_INTEGER:
            yield f"{'above' if variant.low_open else 'at least'} {variant.low}"
        if variant.high < _SAFE_INTEGER:
            yield f"{'below' if variant.high_open else 'at most'} {variant.high}"
        if variant.step:
            yield f"a multiple of {variant.step}"
    if variant.type in _UNITS and variant.least:
        yield f"{_UNITS[variant.type]} at least {variant.least}"
    if variant.type in _UNITS and variant.most < math.inf:
        yield f"{_UNITS[variant.type]} at most {variant.most}"
    if variant.type == "string":
        yield from (f"format {code(name)}" for name in [variant.format] if name)
        yield from (f"pattern {code(pattern)}" for pattern in variant.patterns)


def _resources(catalog: SavedCatalog, level: int) -> Iterator[str]:
    for column, listing in (("URI", RESOURCES), ("URI template", TEMPLATES)):
        rows = [
            (code(uri), *(words(as_text(item.get(key))) for key in ("name", "mimeType", "description")))
            for uri, item in catalog.named(listing).items()
        ]
        yield table((column, "Name", "Type", "Description"), rows)


def _prompts(catalog: SavedCatalog, level: int) -> Iterator[str]:
    for name, prompt in catalog.named(PROMPTS).items():
        yield from _item_header(name, prompt, level)
        rows = [
            (code(as_text(a.get("name"))), "yes" if a.get("required") else "no", words(as_text(a.get("description"))))
            for a in objects_in(prompt.get("arguments"))
        ]
        yield table(("Argument", "Required", "Description"), rows)


_SECTIONS: dict[str, Callable[[SavedCatalog, int], Iterator[str]]] = {
    "instructions": _instructions,
    "tools": _tools,
    "resources": _resources,
    "prompts": _prompts,
}
