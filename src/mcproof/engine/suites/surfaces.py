"""Turns a logical action into a tool call, and finds the actions that a surface offers."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from itertools import product

from mcproof.engine.suites.plan import Surface
from mcproof.expect.facts import facts_of_exchange
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange
from mcproof.model.lookup import Missing, parsed
from mcproof.model.templates import Reference, Template, as_words, fill, fill_text
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.model.words import compact, quote
from mcproof.schema.inputs import choices_of

#: The variables that name the action in a surface's templates. `notes.create` has both a domain and a verb.
PARTS = ("action", "domain", "verb")


def references(template: Json) -> set[str]:
    if isinstance(template, Template):
        return {str(part.path[0]) for part in template.parts if isinstance(part, Reference)}
    members = template.values() if isinstance(template, dict) else template if isinstance(template, list) else ()
    return {name for member in members for name in references(member)}


def _parts_of(action: str) -> JsonObject:
    domain, dot, verb = action.partition(".")
    return {"action": action, "domain": domain if dot else "", "verb": verb if dot else action}


def call_for(surface: Surface, action: str, args: Json, variables: Mapping[str, Json]) -> tuple[str, Json]:
    """The tool and its arguments. Where the surface does not place `${args}`, they go beside its own."""
    args = {} if args is None else args
    known = {**variables, **_parts_of(action), "args": args}
    own = fill(surface.args, known)
    placed = "args" in references(surface.args)
    return fill_text(surface.tool, known), own if placed else {**as_object(args), **as_object(own)}


def _selectors(surface: Surface) -> dict[str, Template]:
    """The arguments that say which action is meant."""
    members = as_object(surface.args).items()
    return {key: v for key, v in members if isinstance(v, Template) and references(v) <= set(PARTS)}


def tool_of(surface: Surface, action: str) -> str:
    return fill_text(surface.tool, _parts_of(action))


def address_of(surface: Surface, action: str) -> str:
    """The same for every call of the action, whatever its arguments."""
    parts = _parts_of(action)
    return compact([tool_of(surface, action), *(fill_text(v, parts) for v in _selectors(surface).values())])


def address_in(surface: Surface, tool: str, arguments: JsonObject) -> str:
    return compact([tool, *(as_words(arguments.get(key)) for key in _selectors(surface))])


def own_arguments(surface: Surface, arguments: JsonObject) -> Json:
    """The action's arguments, out of those of the tool call."""
    if "args" not in references(surface.args):
        return {key: value for key, value in arguments.items() if key not in as_object(surface.args)}
    template = surface.args
    value: Json = arguments
    while isinstance(template, dict):
        key = next(key for key, inner in template.items() if "args" in references(inner))
        template, value = template[key], as_object(value).get(key)
    return parsed(value) if isinstance(value, str) else value


def actions_in_tools(surface: Surface, tools: Iterable[Tool], known: Iterable[str] = ()) -> dict[str, Json]:
    """Reads the templates backwards, against the tools' names and enums. Each action has its schema, if known.

    `user_groups_list` can be split in two ways, so a name that is `known` is preferred.
    """
    preferred = {address_of(surface, action): action for action in known}
    selectors, actions = _selectors(surface), {}
    for tool in tools:
        named = _unfill(surface.tool, tool.name)
        if named is None or any(fnmatchcase(tool.name, glob) for glob in surface.other_tools):
            continue
        for values in product(*(choices_of(tool.input_schema, key) for key in selectors)):
            found = [_unfill(template, value) for template, value in zip(selectors.values(), values, strict=True)]
            if None not in found and (action := _action_named(named, *filter(None, found))):
                action = preferred.get(address_of(surface, action), action)
                actions[action] = None if selectors else _schema_of(surface, tool)
    return actions


def _action_named(*found: dict[str, str]) -> str:
    parts = {name: text for each in found for name, text in each.items()}
    return parts.get("action") or ".".join(filter(None, (parts.get("domain"), parts.get("verb"))))


def _schema_of(surface: Surface, tool: Tool) -> Json:
    return tool.input_schema if surface.args is None or isinstance(surface.args, Template) else None


def _unfill(template: Json, text: str) -> dict[str, str] | None:
    parts = template.parts if isinstance(template, Template) else (template,)
    names = [str(part.path[0]) for part in parts if isinstance(part, Reference)]
    pattern = "".join("(.+?)" if isinstance(part, Reference) else re.escape(part) for part in parts)
    found = re.fullmatch(pattern, text[:500], re.DOTALL)
    return found and dict(zip(names, found.groups(), strict=True))


def actions_in_reply(surface: Surface, reply: Exchange) -> dict[str, Json]:
    """From the answer to the surface's `list` call. Raises Missing."""
    assert surface.listing is not None
    target = surface.listing[1]
    try:
        items = target.find(facts_of_exchange(reply))
    except Missing as missing:
        raise Missing(f"the surface `{surface.name}` could not list its actions: {missing}") from None
    if isinstance(items, dict):
        items = [{**as_object(item), "name": name} for name, item in items.items()]
    described = (
        [item if isinstance(item, dict) else {"name": item} for item in items] if isinstance(items, list) else []
    )
    if not isinstance(items, list) or not all(isinstance(item.get("name"), str) for item in described):
        raise Missing(f"{target.text} is not a list of actions, each a name or an object with one: {quote(items)}")
    return {item["name"]: item.get("inputSchema", item.get("input_schema")) for item in described}
