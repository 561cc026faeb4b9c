"""The stand-in: answers whatever one server sends to any host, and ties each request to the call that caused it."""

import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator, Collection, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from mcproof.heuristics.upstream import is_telemetry
from mcproof.model.exchange import Exchange
from mcproof.model.server import LaunchSpec
from mcproof.model.upstream import Effects, Fault, Origin, UpstreamRequest, Variation
from mcproof.model.values import JsonObject
from mcproof.standin.limits import ROOM, weight
from mcproof.standin.openapi import Api
from mcproof.standin.redirect import redirected
from mcproof.standin.replies import Replies
from mcproof.standin.shapes import Shapes, endpoint_of
from mcproof.standin.stub import StubServer, stub_for

_REQUESTS_KEPT = 100
_HOSTS_KEPT = 10
#: In bytes: the most that one call's requests may take, and what so little is that it need not be counted.
_ROOM_OF_A_CALL, _UNCOUNTED = ROOM // 6, 8 * 1024


@dataclass
class KnownApis:
    """What is known of the APIs behind a server. Its instances share this."""

    api: Api | None = None
    #: A suite's stubs, by their ports, for their routes and descriptions.
    stubs: Mapping[int, StubServer] = field(default_factory=dict)
    shapes: Shapes = field(default_factory=Shapes)
    #: The tools that have sent a request, each with the hosts that it went to.
    hosts: dict[str, set[str]] = field(default_factory=dict)
    #: The first request to each host and endpoint, be it of a call or not.
    first_requests: dict[tuple[str, str], UpstreamRequest] = field(default_factory=dict)

    #: Ports on loopback at which the server's settings name a service, if the stand-in is to answer there too.
    named_ports: list[int] = field(default_factory=list)
    #: The requests of the latest calls that sent much, with their weights, and the sum of those.
    _heavy: deque[tuple[list[UpstreamRequest], int]] = field(default_factory=deque)
    _weight: int = 0

    def keep(self, requests: list[UpstreamRequest], size: int) -> None:
        """Count the requests of a call that has ended. To make room, those of the oldest calls are cut short."""
        if size > _UNCOUNTED:
            self._heavy.append((requests, size))
            self._weight += size
        while self._weight > ROOM:
            oldest, freed = self._heavy.popleft()
            self._weight -= freed
            oldest[:] = map(_start_of, oldest[:3])

    @property
    def ports(self) -> list[int]:
        return [*self.named_ports, *(self.api.ports if self.api else ())]

    @property
    def is_described(self) -> bool:
        return self.api is not None or any(stub.api for stub in self.stubs.values())

    def api_for(self, request: UpstreamRequest) -> Api | None:
        stub = stub_for(request, self.stubs.values())
        return self.api or (stub.api if stub else None)


def _start_of(request: UpstreamRequest) -> UpstreamRequest:
    headers = {name[:50]: value[:100] for name, value in islice(request.headers.items(), 20)}
    return replace(request, target=request.target[:500], headers=headers, body=request.body[:2000])


class StandIn:
    """Serves one server's process at a time, with no isolation. `Sandbox` adds that."""

    is_isolated = False

    def __init__(self, answers: KnownApis, stubs: Collection[StubServer] = ()) -> None:
        """`stubs` answer for their own hosts."""
        self.answers = answers
        self._stubs = stubs
        #: Applies to the requests of calls. Those that the server makes by itself, as at start-up, always succeed.
        self.fault: Fault | None = None
        self.variation = Variation.FULL
        self._stub: StubServer | None = None
        #: The calls in flight, each with the count of failed connections when it began.
        self._calls: dict[Exchange, int] = {}
        #: The weight of the requests that each of them has kept.
        self._weights: Counter[Exchange] = Counter()
        self._has_made_up = False
        self._replies = Replies(answers.shapes)

    @property
    def opens_every_tool(self) -> bool:
        return False

    @property
    def tools_with_requests(self) -> Container[str]:
        return self.answers.hosts

    def begin(self, exchange: Exchange) -> None:
        exchange.effects = Effects(self.is_isolated, self._has_made_up, self.fault, self.variation)
        self._calls[exchange] = self.failed_connections()
        self._replies.repeats.clear()

    def end(self, exchange: Exchange) -> None:
        before = self._calls.pop(exchange, None)
        if exchange.effects is not None and before is not None:
            exchange.effects.was_denied = self.failed_connections() > before
            self.answers.keep(exchange.effects.requests, self._weights.pop(exchange, 0))

    def failed_connections(self) -> int:
        return self._stub.unserved if self._stub else 0

    @contextlib.contextmanager
    def behaving(self, fault: Fault | None = None, variation: Variation = Variation.FULL) -> Iterator[None]:
        """Answer in this way during the block, with nothing remembered from before it."""
        self._replies.store.clear()
        before, self.fault, self.variation = (self.fault, self.variation), fault, variation
        try:
            yield
        finally:
            self.fault, self.variation = before

    @contextlib.asynccontextmanager
    async def serving(self, others: Collection[StubServer] = ()) -> AsyncIterator[StubServer]:
        """Yield the stub for one process of the server. It passes requests for the hosts of `others` to them."""
        stub = self._stub = StubServer(self._choose_route, others)
        self._has_made_up = False
        try:
            yield stub
        finally:
            await stub.close()

    def _choose_route(self, request: UpstreamRequest) -> JsonObject:
        if is_telemetry(request.host + request.path):
            return {"json": {}}
        firsts = self.answers.first_requests
        if len(firsts) < _REQUESTS_KEPT and (len(firsts) < 3 or weight(request) < ROOM / _REQUESTS_KEPT / 4):
            firsts.setdefault((request.host, endpoint_of(request)), request)
        if failure := self.intercept(request):
            request.answer, request.origin = failure, Origin.FAULT
        else:
            request.answer = self._success(request, next((call.subject or "" for call in self._calls), ""))
            self._has_made_up |= request.origin is Origin.MADE_UP
        return request.answer

    def intercept(self, request: UpstreamRequest) -> JsonObject | None:
        """Tie a request to the calls in flight, and return the route with which it must fail, if there is one."""
        for call in self._calls:
            if call.effects and len(call.effects.requests) < _REQUESTS_KEPT and self._weights[call] < _ROOM_OF_A_CALL:
                self._weights[call] += weight(request)
                call.effects.requests.append(request)
                hosts = self.answers.hosts.setdefault(call.subject or "", set())
                hosts.update([request.host] if len(hosts) < _HOSTS_KEPT and "mcproof" not in request.host else ())
        return self.fault(request) if self._calls and self.fault else None

    def _success(self, request: UpstreamRequest, tool: str) -> JsonObject:
        if self._calls and self._replies.count(request):
            return {"status": 404, "json": {"message": "Not found"}}
        stub = stub_for(request, self.answers.stubs.values())
        # A route with `times` belongs to a sequence, whose order means nothing to the calls of a check.
        written = (route for route in (stub.routes_for(request) if stub else ()) if "times" not in route)
        return next(written, None) or self._replies.to(request, self.answers.api_for(request), tool, self.variation)

    @contextlib.asynccontextmanager
    async def launch(self, spec: LaunchSpec) -> AsyncIterator[LaunchSpec]:
        """A launch wrapper that points the server at the stand-in."""
        stubs, ports = self.answers.stubs.values(), self.answers.ports
        async with self.serving(self._stubs) as stub, redirected(spec, stub, stubs, ports) as changed:
            yield changed
