"""Makes the call that a step names, turning a logical action into a tool call where there is a surface."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from itertools import product

from mcproof.client.client import ProtocolClient
from mcproof.engine.plan import Action, Step, Surface
from mcproof.engine.servers import SuiteServer
from mcproof.expect.facts import facts_of_exchange
from mcproof.model.catalog import LISTINGS, PROMPTS, TOOLS, Listing, Tool
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.paths import Missing, parsed
from mcproof.model.protocol import LEVEL_KEY
from mcproof.model.templates import Reference, Template, as_words, fill, fill_text
from mcproof.model.text import compact, did_you_mean, fence, matches_any, quote, series
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.schema.nodes import choices_of
from mcproof.wire.base import NotRecorded

#: The variables that name the action in a surface's templates. `notes.create` has both a domain and a verb.
PARTS = ("action", "domain", "verb")
#: `tool:` may name one of these in place of a tool, as in mcptest.
_METHODS = {*LISTINGS, "ping", "server/discover", "resources/read", "prompts/get", "completion/complete"}
_CALLS = {"tool": Action.TOOL, "action": Action.ACTION, "resource": Action.RESOURCE, "prompt": Action.PROMPT}
_LISTING = Intent(consent=True)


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
        if named is None or matches_any(tool.name, surface.other_tools):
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


class NotListed(Missing):
    """The server has no tool, action or prompt of that name, at least not yet."""


def step_for(written: Mapping[str, Json], suite_server: SuiteServer) -> Step:
    """A call that is written inside a block or a surface."""
    key = next(key for key in _CALLS if key in written)
    return Step(
        place=suite_server.plan.place,
        server=suite_server.plan.name,
        action=_CALLS[key],
        subject=written[key],
        args=written.get("args"),
    )


async def send(
    step: Step,
    suite_server: SuiteServer,
    client: ProtocolClient,
    intent: Intent,
    variables: Mapping[str, Json],
    request: Callable[[str, Json], Awaitable[Exchange]] | None = None,
) -> Exchange:
    """`request` sends the method and the params in the client's place. Raises Missing or NotSent."""
    subject, args = fill_text(step.subject, variables), fill(step.args, variables)
    action = step.action
    if action is Action.ACTION:
        action, (subject, args) = Action.TOOL, await _on_surface(step, suite_server, client, subject, args, variables)
    elif action is Action.TOOL and subject in _METHODS and subject not in client.session.tools:
        action = Action.METHOD
    if action is Action.METHOD:
        method, params = subject, args
    elif action is Action.RESOURCE:
        method, params = "resources/read", {"uri": subject}
    else:
        listing, method = (TOOLS, "tools/call") if action is Action.TOOL else (PROMPTS, "prompts/get")
        params = {"name": subject, "arguments": {} if args is None else args}
        if not step.unlisted:
            await _require_listed(client, listing, subject)
    if method.startswith("notifications/"):
        exchange = await client.notify(method, params, intent)
        await client.confirm_alive()
        return client.give_up(exchange)
    if step.log_level and client.session.modern:
        meta = {LEVEL_KEY: step.log_level, **as_object(as_object(params).get("_meta"))}
        params = {**as_object(params), "_meta": meta}
    elif step.log_level:
        await client.request("logging/setLevel", {"level": step.log_level}, intent)
    if request is not None:
        return await request(method, params)
    return await client.request(method, params, intent, progress=action is Action.TOOL, timeout=step.timeout)


async def _on_surface(
    step: Step,
    suite_server: SuiteServer,
    client: ProtocolClient,
    action: str,
    args: Json,
    variables: Mapping[str, Json],
) -> tuple[str, Json]:
    surface = suite_server.surface
    if surface is None:
        raise Missing(f"the action `{action}` needs a surface, and the server `{suite_server.plan.name}` has none here")
    if not step.unlisted and action not in suite_server.actions:
        await client.load(TOOLS)
        suite_server.actions = offered = await list_actions(surface, suite_server, client, variables, [action])
        if action not in offered:
            problem = f"the surface `{surface.name}` lists no action `{action}`.{_hint(action, list(offered))}"
            advice = "To call it anyway, set `unlisted: true`." if offered or surface.listing else "Give it a `list`."
            raise NotListed(f"{problem} {advice}")
    return call_for(surface, action, args, variables)


async def list_actions(
    surface: Surface, suite_server: SuiteServer, client: ProtocolClient, variables: Mapping[str, Json], known: list[str]
) -> dict[str, Json]:
    """Each action with its schema, where that is known. Raises Missing or NotSent."""

    if surface.listing is None:
        listed = client.catalog.named(TOOLS)
        return actions_in_tools(surface, (tool for tool in client.session.tools.values() if tool.name in listed), known)
    return actions_in_reply(
        surface, await send(step_for(surface.listing[0], suite_server), suite_server, client, _LISTING, variables)
    )


async def _require_listed(client: ProtocolClient, listing: Listing, name: str) -> None:
    """A misspelt name causes an error too, which a test that expects one would take for a pass."""
    if name in client.catalog.named(listing) and not (listing is TOOLS and client.connection.tools_changed):
        return
    try:
        await client.load(listing)
    except NotRecorded:
        # The call itself has then been recorded, or else fails for that.
        return
    names, kind = client.catalog.named(listing), listing.key.removesuffix("s")
    if name in names:
        return
    if gaps := client.catalog_gaps():
        raise NotListed(f"the {kind} `{name}` could not be looked up: {gaps}")
    hint = _hint(name, list(names))
    raise NotListed(f"the server lists no {kind} `{name}`.{hint} To call it anyway, set `unlisted: true`.")


def _hint(name: str, names: list[str]) -> str:
    return fence(did_you_mean(name, names) or (f" It has {series(names, 8)}." if names else ""))
