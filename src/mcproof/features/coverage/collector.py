"""Collects coverage: what the servers offer, and what the calls of passing tests did with it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mcproof.engine import calls as surfaces
from mcproof.engine.calls import list_actions
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.plan import Action, Cell, Surface, Test, flattened
from mcproof.engine.servers import ServerPool, SuiteServer
from mcproof.model.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Catalog, Tool
from mcproof.model.coverage import Coverage, Subject
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing
from mcproof.model.templates import Template
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object, objects_in, same
from mcproof.schema.nodes import Document, Node
from mcproof.wire.base import NotRecorded

_GIVEN, _LEFT_OUT, _IS = " given", " left out", " = "
_DEEPEST = 3
#: An enum longer than this lists data, such as countries, and not branches.
_MOST_CHOICES = 50
_KINDS = {"tools/call": "tool", "resources/read": "resource", "prompts/get": "prompt"}


def variants_of(schema: Json) -> list[str]:
    """Return the ways that a schema lets arguments be given, as labels like `limit left out` or `sort = "name"`."""
    return list(dict.fromkeys(_variants(Document(schema).root, "", 0))) if isinstance(schema, dict) else []


def _variants(node: Node, path: str, depth: int) -> Iterator[str]:
    for form in node.variants:
        choices = form.choices if form.choices is not None else [True, False] if form.type == "boolean" else []
        if path and len(choices) <= _MOST_CHOICES and form.type != "null":
            yield from (f"{path}{_IS}{compact(choice)}" for choice in choices)
        if form.type == "array" and path and depth < _DEEPEST:
            yield from _variants(form.item(0), path, depth + 1)
        for name, inner in form.properties.items() if form.type == "object" and depth < _DEEPEST else ():
            # A label could not be read back if a name had its punctuation.
            if "." not in name and _IS not in name:
                at = f"{path}.{name}" if path else name
                yield from (at + _GIVEN, at + _LEFT_OUT) if name not in form.required else ()
                yield from _variants(inner, at, depth + 1)


def shows(arguments: Json, label: str) -> bool:
    """Whether the arguments are given in that way. A Template, whose value is not known yet, may be any."""
    path, has_value, value = label.partition(_IS)
    *parents, name = (path if has_value else path.removesuffix(_GIVEN).removesuffix(_LEFT_OUT)).split(".")
    holders = _spread([arguments])
    for parent in parents:
        holders = _spread([holder.get(parent) if isinstance(holder, dict) else holder for holder in holders])
    if any(isinstance(holder, Template) for holder in holders):
        return True
    found = [holder.get(name) for holder in holders if isinstance(holder, dict)]
    if has_value:
        return any(isinstance(item, Template) or same(item, json.loads(value)) for item in (*found, *_spread(found)))
    return any((item is not None) == label.endswith(_GIVEN) for item in found)


def _spread(values: list[Json]) -> list[Json]:
    return [item for value in values for item in (_spread(value) if isinstance(value, list) else [value])]


class _Call(NamedTuple):
    test: str
    kind: str
    name: str
    arguments: JsonObject
    succeeded: bool
    #: The test chose the arguments, and no technique that broke them on purpose.
    as_written: bool
    test_fails: bool = False


class _Inventory(NamedTuple):
    """The catalog of one server on one surface."""

    surface: Surface | None
    catalog: Catalog
    #: The actions from the surface's `list` call, if it has one.
    listed: dict[str, Json] | None


class CoverageCollector:
    def __init__(self, suite_env: SuiteEnvironment, pool: ServerPool, cells: list[Cell]) -> None:
        self._suite_env = suite_env
        self._pool = pool
        self._cells = cells
        #: Both by the server's name and the surface's.
        self._calls: dict[tuple[str, str], list[_Call]] = {}
        self._inventories: dict[tuple[str, str], _Inventory] = {}
        self._problems: dict[tuple[str, str], StartError] = {}

    def add(self, test: Test, id: str, exchanges: Iterable[tuple[str, Exchange]]) -> None:
        for server, exchange in exchanges:
            if exchange.method in _KINDS and exchange.target is not None and (exchange.succeeded or exchange.refused):
                arguments = exchange.arguments
                call = _Call(
                    id,
                    _KINDS[exchange.method],
                    exchange.target,
                    arguments,
                    exchange.succeeded,
                    not exchange.intent.label,
                )
                self._calls.setdefault(_key(server, test.cell), []).append(call)

    def add_failing(self, test: Test, id: str, exchanges: Iterable[tuple[str, Exchange]]) -> None:
        """Its steps count as written too, since it may have failed before some of them."""
        calls = [
            (server, _KINDS.get(each.method, ""), each.target, each.params.get("arguments"))
            for server, each in exchanges
        ]
        calls += [(step.server, step.action.value, step.subject, step.args) for step in flattened(test.steps)]
        for server, kind, name, arguments in calls:
            if isinstance(name, str):
                call = _Call(id, kind, name, as_object(arguments), succeeded=False, as_written=False, test_fails=True)
                self._calls.setdefault(_key(server, test.cell), []).append(call)

    async def look_at(self, suite_servers: Iterable[SuiteServer]) -> None:
        """List what these servers offer, while they are still running."""
        for suite_server in suite_servers:
            if suite_server.running is not None and (suite_server.cell or not self._is_varied(suite_server.plan.name)):
                await self._list(suite_server)

    def _is_varied(self, server: str) -> bool:
        return any(cell.server.name == server for cell in self._suite_env.suite.cells)

    async def _list(self, suite_server: SuiteServer) -> None:
        key, surface = _key(suite_server.plan.name, suite_server.cell), suite_server.surface
        try:
            client = await suite_server.ensure_running()
            catalog = await client.load_catalog()
            if gaps := client.catalog_gaps():
                raise Missing(gaps)
            variables = {**self._suite_env.variables, **suite_server.plan.variables}
            listed = (
                await list_actions(surface, suite_server, client, variables, [])
                if surface and surface.listing
                else None
            )
        except (StartError, NotSent, Missing) as error:
            hint = ". Record with --coverage too." * isinstance(error, NotRecorded)
            self._problems.setdefault(key, StartError(f"the server `{key[0]}` could not be listed: {error}{hint}"))
            return
        # Identities, transports and revisions may each be offered something else. All of it counts.
        inventory = self._inventories.setdefault(key, _Inventory(surface, Catalog(), None if listed is None else {}))
        for listing, items in catalog.items.items():
            inventory.catalog.items[listing] = [*inventory.catalog.items.get(listing, ()), *items]
        if inventory.listed is not None:
            inventory.listed.update(listed or {})

    async def finish(self, mask: Callable[[str], str]) -> tuple[Coverage, list[StartError]]:
        suite = self._suite_env.suite
        await self.look_at(self._pool.shared())
        wanted = [(name, None) for name in suite.servers if not self._is_varied(name)]
        for server, cell in (*wanted, *((cell.server.name, cell) for cell in self._cells)):
            if _key(server, cell) not in self._inventories.keys() | self._problems.keys():
                handle = Test(id="", name="", place=suite.servers[server].place, server=server, cell=cell)
                await self._pool.close(self._pool.in_the_way_of(handle, {server}))
                await self._list(self._pool.get(handle, server))
        coverage = Coverage()
        for server in suite.servers:
            inventory = {surface: found for (name, surface), found in self._inventories.items() if name == server}
            actions = _actions(inventory, _written_actions(suite.tests))
            for surface, found in inventory.items():
                calls = self._calls.get((server, surface), [])
                # A test outside the matrix calls the server as written, which is on no surface in particular.
                outside = self._calls.get((server, ""), []) if surface else []
                _enter(coverage, server, surface, _Offer(found, actions), calls, outside, mask)
        return coverage, list(self._problems.values())


def _key(server: str, cell: Cell | None) -> tuple[str, str]:
    return server, cell.surface.name if cell and cell.surface and cell.server.name == server else ""


def _written_actions(tests: Iterable[Test]) -> list[str]:
    steps = (step for test in tests for step in flattened(test.steps) if step.action is Action.ACTION)
    return [step.subject for step in steps if isinstance(step.subject, str)]


def _tools(catalog: Catalog) -> list[Tool]:
    return [Tool(name, definition) for name, definition in catalog.named(TOOLS).items()]


def _actions(inventory: dict[str, _Inventory], written: list[str]) -> dict[str, Json]:
    """The actions of every surface, since each should be on all, with a schema from whichever has one."""
    actions: dict[str, Json] = {}
    surfaced = [(found.surface, found) for found in inventory.values() if found.surface]
    # Surfaces that spell names out go first, and settle how a tool's name is to be split.
    for surface, found in sorted(surfaced, key=lambda p: (p[1].listed is None, len(surfaces.references(p[0].tool)))):
        offered = found.listed
        if offered is None:
            offered = surfaces.actions_in_tools(surface, _tools(found.catalog), [*written, *actions])
        actions |= {name: actions.get(name) or schema for name, schema in offered.items()}
    return actions


class _Offer:
    """The subjects on one surface, each with its schema, and which of them a call is for."""

    def __init__(self, inventory: _Inventory, actions: dict[str, Json]) -> None:
        self._surface = surface = inventory.surface
        self._actions = {surfaces.address_of(surface, name): name for name in actions} if surface else {}
        carriers = {surfaces.tool_of(surface, name) for name in actions} if surface else set()
        templates = inventory.catalog.named(TEMPLATES)
        self._templates = {template: uri_pattern(template) for template in templates}
        self.schemas: dict[tuple[str, str], Json] = {
            **{("action", name): schema for name, schema in actions.items()},
            **{
                ("tool", tool.name): tool.input_schema
                for tool in _tools(inventory.catalog)
                if tool.name not in carriers
            },
            **{("resource", uri): None for uri in (*inventory.catalog.named(RESOURCES), *templates)},
            **{("prompt", name): _prompt_schema(prompt) for name, prompt in inventory.catalog.named(PROMPTS).items()},
        }

    def subjects_of(self, call: _Call) -> Iterator[tuple[tuple[str, str], Json]]:
        if (call.kind, call.name) in self.schemas:
            yield (call.kind, call.name), call.arguments
        elif call.kind == "tool" and self._surface:
            address = surfaces.address_in(self._surface, call.name, call.arguments)
            if address in self._actions:
                yield ("action", self._actions[address]), surfaces.own_arguments(self._surface, call.arguments)
        if call.kind == "resource":
            fitting = (template for template, pattern in self._templates.items() if pattern.fullmatch(call.name))
            yield from ((("resource", template), {}) for template in fitting)


def uri_pattern(template: str) -> re.Pattern[str]:
    """The URIs that an RFC 6570 template can make. Only its plain `{name}` stops at a slash."""
    parts = re.split(r"(\{[^{}]*\})", template[:2000])[:41]
    loose = {"+": ".+", "#": ".*", "/": ".*", "?": r"(?:\?.*)?", "&": "(?:&.*)?", ".": "[^/]*", ";": "[^/]*"}
    return re.compile(
        "".join(
            loose.get(part[1], ".+" if "*" in part else "[^/]+") if index % 2 else re.escape(part)
            for index, part in enumerate(parts)
        )
    )


def _prompt_schema(prompt: JsonObject) -> JsonObject:
    arguments = {a["name"]: a for a in objects_in(prompt.get("arguments")) if isinstance(a.get("name"), str)}
    required = [name for name, argument in arguments.items() if argument.get("required")]
    return {"type": "object", "properties": {name: {"type": "string"} for name in arguments}, "required": required}


def _enter(
    coverage: Coverage,
    server: str,
    surface: str,
    offer: _Offer,
    calls: list[_Call],
    outside: list[_Call],
    mask: Callable[[str], str],
) -> None:
    uses = {key: coverage.use(Subject(server, key[0], mask(key[1])), surface) for key in offer.schemas}
    for key, use in uses.items():
        use.variants = dict.fromkeys(variants_of(offer.schemas[key]), False)
    seen: set[str] = set()
    for call, is_outside in (*((call, False) for call in calls), *((call, True) for call in outside)):
        for key, arguments in offer.subjects_of(call):
            if is_outside and key[0] == "action":
                continue
            use = uses[key]
            (use.failing if call.test_fails else use.succeeded if call.succeeded else use.refused).add(call.test)
            if call.as_written and (shape := compact([key, arguments])) not in seen:
                seen.add(shape)
                use.variants |= {way: True for way, met in use.variants.items() if not met and shows(arguments, way)}
    for use in uses.values():
        # A variant names a value of an enum.
        use.variants = {mask(way): met for way, met in use.variants.items()}
