"""An HTTP server that records each request, and answers it with a route, a fault or the API's description."""

import asyncio
import contextlib
import socket
import ssl
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator
from fnmatch import fnmatchcase
from typing import cast

from aiohttp import web

from mcproof.expect.compare import difference
from mcproof.heuristics.upstream import is_telemetry
from mcproof.model.garbage import note_garbage
from mcproof.model.templates import as_words
from mcproof.model.text import compact, fence
from mcproof.model.upstream import Fault, Origin, UpstreamRequest
from mcproof.model.values import JsonObject
from mcproof.schema.validate import UnusableSchema
from mcproof.standin.limits import LARGEST_BODY, MOST_CONNECTIONS, ROOM, BoundedConnection, BoundedServer, weight
from mcproof.standin.openapi import Api
from mcproof.standin.replies import Replies
from mcproof.standin.shapes import Shapes
from mcproof.standin.validation import problems_with

_REQUESTS_KEPT = 10_000
#: What `choose_route` is given of a body and of a target.
_BODY_KEPT, _TARGET_KEPT = 256 * 1024, 16 * 1024
_TLS_HANDSHAKE = b"\x16"
#: What asyncio allocates for each TLS connection.
_TLS_BUFFER = 256 * 1024
#: The host of the stub that gets the requests for which no other has one.
ANY_HOST = "*"


class StubServer:
    """Listens on a loopback port of its own, and on any socket that it is given."""

    def __init__(
        self, choose_route: Callable[[UpstreamRequest], JsonObject] | None = None, others: Collection["StubServer"] = ()
    ) -> None:
        """`choose_route` takes the place of the stub's own answers and lists. `others` answer for their own hosts."""
        self._others = others
        #: Globs for the hosts that it stands in for, each with any port.
        self.hosts: tuple[str, ...] = ()
        self.api: Api | None = None
        #: The paths that servers' settings add to the stub's URL.
        self.bases: set[str] = set()
        #: Asked first about each request, whatever `behave` has set.
        self.fault: Fault | None = None
        #: Answers the requests for `hosts` that no route does, in the place of `api`. It is also given the raw body.
        self.upstream: Callable[[UpstreamRequest, bytes], Awaitable[JsonObject]] | None = None
        #: The requests since the last `reset`, each with its answer, and the same as assertions see them.
        self.received: list[UpstreamRequest] = []
        self.requests: list[JsonObject] = []
        #: Why requests did not fit, and why others could not be checked, until a test takes these.
        self.problems: list[str] = []
        self.unchecked: list[str] = []
        self._room = ROOM
        self.replies = Replies(Shapes())
        self._uses: Counter[int] = Counter()
        #: The connections that have not carried a request, as those of another protocol never do.
        self.unserved = 0
        self._served: set[web.RequestHandler] = set()
        self._socket = _bound(0)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._choose_route = choose_route
        self.behaviour: JsonObject = {}
        self._handlers = BoundedServer(self._handle, self._note_excess)
        self._listener: asyncio.Server | None = None
        self._other_listeners: list[asyncio.Server] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._released = asyncio.Event()

    @property
    def host_ports(self) -> list[int]:
        return [int(host.partition(":")[2]) for host in self.hosts if ":" in host]

    def reset(self) -> None:
        """Forget the requests, what they stored, and how far each sequence has got."""
        for each in (self.received, self.requests, self._uses, self.replies.store, self.replies.repeats):
            each.clear()
        self._room = ROOM

    def _note_excess(self, what: str) -> None:
        for stub in (self, *self._others):
            stub.unchecked = stub.unchecked or [f"the server sent {what}, so its requests were not seen in full"]

    async def behave(self, behaviour: JsonObject) -> None:
        """Applies these routes and this fault, and releases any request that the previous ones stalled."""
        self.behaviour = behaviour
        self._released.set()
        self._released = asyncio.Event()
        if behaviour.get("fault") == "refused":
            if self._listener is not None:
                self._stop_listening()
                # Bound but not listening: connections are refused, and nobody else can take the port.
                self._socket = _bound(self.port)
        elif self._listener is None:
            self._listener = await asyncio.get_running_loop().create_server(self._accept, sock=self._socket)

    async def serve(self, bound: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        """Answer on this socket too, until the stub is closed. `tls` is for Windows, where we cannot wait to peek."""
        if sys.platform == "win32":
            listener = await asyncio.get_running_loop().create_server(self._accept, sock=bound, ssl=tls)
            self._other_listeners.append(listener)
        else:
            bound.listen(MOST_CONNECTIONS)
            bound.setblocking(False)
            self._start(self._accept_from(bound))

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _accept_from(self, bound: socket.socket) -> None:
        with bound:
            while True:
                with contextlib.suppress(ConnectionError):
                    connection, _ = await asyncio.get_running_loop().sock_accept(bound)
                    self.unserved += 1
                    if len(self._tasks) + len(self._handlers.connections) < MOST_CONNECTIONS // 2:
                        self._start(self._connect(connection))
                    else:
                        self._note_excess(f"over {MOST_CONNECTIONS // 2} connections at once")
                        connection.close()
                # Accepting does not suspend while clients are waiting.
                await asyncio.sleep(0)

    async def _connect(self, connection: socket.socket) -> None:
        """A setting such as `API_PORT` does not say whether its port speaks TLS, so the client's first byte decides."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        with connection, contextlib.suppress(OSError):
            loop.add_reader(connection, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(connection)
            tls = None
            if connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                # Imported late: most suites never need cryptography.
                from mcproof.standin.certificates import tls_context

                tls = tls_context((connection.getsockname()[0].removeprefix("::ffff:"),))
            accepted = socket.socket(fileno=connection.detach())
            try:
                await loop.connect_accepted_socket(self._handlers, accepted, ssl=tls)
            except OSError:
                note_garbage(_TLS_BUFFER)

    def _accept(self) -> asyncio.Protocol:
        self.unserved += 1
        return self._handlers()

    def _stop_listening(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        for connection in self._handlers.connections:
            connection.force_close()
        self._socket.close()

    async def close(self) -> None:
        self._released.set()
        for listener in self._other_listeners:
            listener.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._stop_listening()
        await self._handlers.shutdown(0.1)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._respond(request)
        finally:
            cast(BoundedConnection, request.protocol).release()

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        scheme, target = request.scheme, request.raw_path
        if target.startswith(("http://", "https://")):
            # A request to a proxy has the whole URL.
            scheme, _, address = target.partition("://")
            target = "/" + address.partition("/")[2]
        headers = {name.lower(): value for name, value in request.headers.items()}
        received = UpstreamRequest(request.method, scheme, request.host, target, headers, "")
        owner = stub_for(received, self._others) or self
        kept = _BODY_KEPT if owner._choose_route else LARGEST_BODY
        data = await cast(BoundedConnection, request.protocol).read_body(request, kept)
        received.body = data.decode(errors="replace")
        self.unserved -= request.protocol not in self._served
        self._served = self._served.intersection(self._handlers.connections) | {request.protocol}
        if owner._choose_route:
            received.host, received.target = received.host[:300], target[:_TARGET_KEPT]
            route = owner._choose_route(received)
        else:
            route = await owner._route(received, data)
        await asyncio.sleep(route.get("delay", 0))
        response = await owner._fail(route, request) if route.get("fault") else _answer(route)
        # A TLS handshake takes longer than all else. But a suite's next test may have connections refused.
        may_be_reused = request.secure and len(self._handlers.connections) < MOST_CONNECTIONS // 8
        if not (may_be_reused and request.content.at_eof()):
            response.force_close()
        return response

    async def _route(self, request: UpstreamRequest, data: bytes) -> JsonObject:
        if ANY_HOST in self.hosts and is_telemetry(request.host + request.path):
            return {"json": {}}
        if (size := weight(request)) > ROOM:
            self._note_excess("a request with more values than a stub reads")
            return {"status": 413, "json": {"error": "the request is too large for the stub"}}
        if len(data) >= LARGEST_BODY:
            self._note_excess(f"a body of {LARGEST_BODY >> 20} MB or more")
        if len(self.requests) >= _REQUESTS_KEPT or size > self._room:
            self._note_excess(f"over {_REQUESTS_KEPT:,} requests or {ROOM >> 20} MB in one test")
        else:
            self._room -= size
            facts = {"method": request.method, "path": request.path, "query": _query_of(request)}
            self.requests.append(facts | {"headers": request.headers, "body": request.body, "json": request.json})
            self.received.append(request)
        route = self.fault(request) if self.fault else None
        if route is None and (fault := self.behaviour.get("fault")):
            route = {"fault": fault}
        if route is not None:
            request.origin = Origin.FAULT
        elif (route := self._written_route(request)) is not None:
            # A test that scripts a refusal may send a bad request on purpose.
            if not 400 <= route.get("status", 200) < 500:
                self._check(request, is_routed=True)
        elif self.upstream and request.host != self.url.removeprefix("http://"):
            self._check(request, is_routed=True)
            route = await self.upstream(request, data)
        elif self.api and self._check(request, is_routed=False):
            self.replies.count(request)
            route = self.replies.to(request, self.api)
        elif ANY_HOST in self.hosts and not self.problems:
            self.problems.append(f"the server sent {fence(str(request))}, and no stub has that `host`")
        request.answer = route or {"status": 404, "json": {"error": f"no route for {request.method} {request.path}"}}
        return request.answer

    def _written_route(self, request: UpstreamRequest) -> JsonObject | None:
        for route in self.routes_for(request):
            key = route.get("id", id(route))
            if "times" not in route or self._uses[key] < route["times"]:
                self._uses[key] += 1
                return route
        return None

    def routes_for(self, request: UpstreamRequest) -> Iterator[JsonObject]:
        """Yield the written routes that fit. Their paths may leave out the description's base path."""
        query, paths = _query_of(request), {request.path, *(self.api.without_base(request.path) if self.api else ())}
        return (
            route
            for route in self.behaviour.get("routes", ())
            if str(route.get("method", request.method)).upper() == request.method
            and any(fnmatchcase(path, as_words(route["path"])) for path in paths)
            and all(query.get(name) == as_words(value) for name, value in route.get("query", {}).items())
            and all(
                name.lower() in request.headers and fnmatchcase(request.headers[name.lower()], as_words(glob))
                for name, glob in route.get("when_headers", {}).items()
            )
            and ("when" not in route or not difference(route["when"], request.json, subset=True))
        )

    def _check(self, request: UpstreamRequest, *, is_routed: bool) -> bool:
        """Note where the request does not fit the description, and return whether that has an operation for it."""
        if self.api is None:
            return False
        is_by_url = request.host == self.url.removeprefix("http://")
        operation = self.api.exact_operation_for(request, {"", *self.bases} if is_by_url else set())
        sent = f"the server sent {fence(f'{request.method} {request.target}' if is_by_url else str(request))}"
        try:
            # Finding a problem's line takes time, and a test reports only the first.
            if (operation or not is_routed) and not self.problems:
                self.problems += [f"{sent}: {each}" for each in problems_with(self.api, operation, request)]
        except UnusableSchema as error:
            why = f"{sent}, which could not be checked: the schema of {operation} is unusable: {error}"
            self.unchecked = self.unchecked or [why]
        return operation is not None

    async def _fail(self, route: JsonObject, request: web.BaseRequest) -> web.StreamResponse:
        fault = str(route["fault"])
        if fault == "nonsense":
            return web.Response(text="<html>This is not what you asked for.</html>", content_type="application/json")
        if fault.isdecimal():
            headers = ({"Retry-After": "1"} if fault == "429" else {}) | route.get("headers", {})
            body = {} if "body" in route else {"json": {"error": f"the stub's fault {fault}"}}
            return _answer(body | route | {"status": int(fault), "headers": headers})
        response = web.StreamResponse(headers={"Content-Type": "application/json", "Content-Length": "1000"})
        released = self._released
        if fault == "stall":
            await response.prepare(request)
            await response.write(b'{"data": [')
        # A connection to a `host` has been accepted before its stub is known, so `refused` can only cut it.
        if fault not in ("reset", "refused"):
            await released.wait()
        if request.transport is not None:
            request.transport.abort()
        raise asyncio.CancelledError


def _bound(port: int) -> socket.socket:
    bound = socket.socket()
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    bound.bind(("127.0.0.1", port))
    return bound


def _query_of(request: UpstreamRequest) -> dict[str, str]:
    """Of a name that repeats, the first value."""
    query: dict[str, str] = {}
    for name, value in request.query:
        query.setdefault(name, value)
    return query


def stub_for(request: UpstreamRequest, stubs: Collection[StubServer]) -> StubServer | None:
    """Return the first stub that has the request's host, or whose own address that is."""
    host = request.host.lower()
    name, _, port = host.partition(":")
    for stub in stubs:
        if port == str(stub.port) or any(fnmatchcase(host if ":" in glob else name, glob) for glob in stub.hosts):
            return stub
    return None


def _answer(route: JsonObject) -> web.Response:
    """In a route from `upstream`, the body may be bytes, and `cookies` holds the values of `Set-Cookie`."""
    is_json = "json" in route
    headers = {"Content-Type": "application/json" if is_json else "text/plain; charset=utf-8"}
    headers |= {name.title(): as_words(value) for name, value in route.get("headers", {}).items()}
    body = compact(route["json"]) if is_json else route.get("body", "")
    return web.Response(
        status=route.get("status", 200),
        headers=[*headers.items(), *(("Set-Cookie", cookie) for cookie in route.get("cookies", ()))],
        body=body if isinstance(body, bytes) else as_words(body).encode(errors="replace"),
    )
