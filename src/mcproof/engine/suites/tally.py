"""Builds the coverage ledger: what the servers offer, and what the exchanges of passing tests did with it."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mcproof.engine.suites import surfaces
from mcproof.engine.suites.calls import list_actions
from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.fleet import Fleet
from mcproof.engine.suites.hosts import Host
from mcproof.engine.suites.plan import Action, Cell, Surface, Test, flattened
from mcproof.engine.suites.variants import shows, variants_of
from mcproof.model.catalog import PROMPTS, RESOURCES, TEMPLATES, TOOLS, Catalog, Tool
from mcproof.model.coverage import Coverage, Subject
from mcproof.model.errors import NotSent, StartError
from mcproof.model.exchange import Exchange
from mcproof.model.lookup import Missing
from mcproof.model.values import Json, JsonObject, as_object, objects_in
from mcproof.model.words import compact
from mcproof.wire.base import NotRecorded

_KINDS = {"tools/call": "tool", "resources/read": "resource", "prompts/get": "prompt"}


class _Call(NamedTuple):
    test: str
    kind: str
    name: str
    arguments: JsonObject
    succeeded: bool
    #: The test chose the arguments, and no technique that broke them on purpose.
    as_written: bool


class _Stock(NamedTuple):
    """What one server offers on one surface."""

    surface: Surface | None
    catalog: Catalog
    #: What the surface's `list` call said, if it has one.
    listed: dict[str, Json] | None


class Tally:
    def __init__(self, estate: Estate, fleet: Fleet, cells: list[Cell]) -> None:
        self._estate = estate
        self._fleet = fleet
        self._cells = cells
        #: Both by the server's name and the surface's.
        self._calls: dict[tuple[str, str], list[_Call]] = {}
        self._stock: dict[tuple[str, str], _Stock] = {}
        self._problems: dict[tuple[str, str], StartError] = {}

    def add(self, test: Test, id: str, exchanges: Iterable[tuple[str, Exchange]]) -> None:
        for server, exchange in exchanges:
            if exchange.method in _KINDS and exchange.target is not None and (exchange.succeeded or exchange.refused):
                arguments = as_object(exchange.params.get("arguments"))
                call = _Call(
                    id,
                    _KINDS[exchange.method],
                    exchange.target,
                    arguments,
                    exchange.succeeded,
                    not exchange.intent.label,
                )
                self._calls.setdefault(_key(server, test.cell), []).append(call)

    async def look_at(self, hosts: Iterable[Host]) -> None:
        """Note what these offer, while they are still running."""
        for host in hosts:
            if host.running is not None and (host.cell or not self._is_varied(host.plan.name)):
                await self._list(host)

    def _is_varied(self, server: str) -> bool:
        return any(cell.server.name == server for cell in self._estate.suite.cells)

    async def _list(self, host: Host) -> None:
        key, surface = _key(host.plan.name, host.cell), host.surface
        try:
            client = await host.client()
            catalog = await client.load_catalog()
            if gaps := client.catalog_gaps():
                raise Missing(gaps)
            variables = {**self._estate.variables, **host.plan.variables}
            listed = await list_actions(surface, host, client, variables, []) if surface and surface.listing else None
        except (StartError, NotSent, Missing) as error:
            hint = ". Record with --coverage too." * isinstance(error, NotRecorded)
            self._problems.setdefault(key, StartError(f"the server `{key[0]}` could not be listed: {error}{hint}"))
            return
        # Identities, transports and revisions may each be offered something else. All of it counts.
        stock = self._stock.setdefault(key, _Stock(surface, Catalog(), None if listed is None else {}))
        for listing, items in catalog.items.items():
            stock.catalog.items[listing] = [*stock.catalog.items.get(listing, ()), *items]
        if stock.listed is not None:
            stock.listed.update(listed or {})

    async def finish(self, mask: Callable[[str], str]) -> tuple[Coverage, list[StartError]]:
        suite = self._estate.suite
        await self.look_at(self._fleet.shared())
        wanted = [(name, None) for name in suite.servers if not self._is_varied(name)]
        for server, cell in (*wanted, *((cell.server.name, cell) for cell in self._cells)):
            if _key(server, cell) not in self._stock.keys() | self._problems.keys():
                visit = Test(id="", name="", place=suite.servers[server].place, server=server, cell=cell)
                await self._fleet.close(self._fleet.in_the_way_of(visit, {server}))
                await self._list(self._fleet.host(visit, server))
        coverage = Coverage()
        for server in suite.servers:
            stock = {surface: found for (name, surface), found in self._stock.items() if name == server}
            actions = _actions(stock, _written_actions(suite.tests))
            for surface, found in stock.items():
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


def _actions(stock: dict[str, _Stock], written: list[str]) -> dict[str, Json]:
    """The actions of every surface, since each should be on all, with a schema from whichever has one."""
    actions: dict[str, Json] = {}
    surfaced = [(found.surface, found) for found in stock.values() if found.surface]
    # Those that spell names out go first, and settle how a tool's name is to be split.
    for surface, found in sorted(surfaced, key=lambda p: (p[1].listed is None, len(surfaces.references(p[0].tool)))):
        offered = found.listed
        if offered is None:
            offered = surfaces.actions_in_tools(surface, _tools(found.catalog), [*written, *actions])
        actions |= {name: actions.get(name) or schema for name, schema in offered.items()}
    return actions


class _Offer:
    """The subjects on one surface, each with its schema, and which of them a call is for."""

    def __init__(self, stock: _Stock, actions: dict[str, Json]) -> None:
        self._surface = surface = stock.surface
        self._actions = {surfaces.address_of(surface, name): name for name in actions} if surface else {}
        carriers = {surfaces.tool_of(surface, name) for name in actions} if surface else set()
        templates = stock.catalog.named(TEMPLATES)
        self._templates = {template: uri_pattern(template) for template in templates}
        self.schemas: dict[tuple[str, str], Json] = {
            **{("action", name): schema for name, schema in actions.items()},
            **{("tool", tool.name): tool.input_schema for tool in _tools(stock.catalog) if tool.name not in carriers},
            **{("resource", uri): None for uri in (*stock.catalog.named(RESOURCES), *templates)},
            **{("prompt", name): _prompt_schema(prompt) for name, prompt in stock.catalog.named(PROMPTS).items()},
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
            (use.succeeded if call.succeeded else use.refused).add(call.test)
            if call.as_written and (shape := compact([key, arguments])) not in seen:
                seen.add(shape)
                use.variants |= {way: True for way, met in use.variants.items() if not met and shows(arguments, way)}
    for use in uses.values():
        # A variant names a value of an enum.
        use.variants = {mask(way): met for way, met in use.variants.items()}
