"""An HTTP server that records each request, and answers it with a route or a fault."""

import asyncio
import contextlib
import socket
import ssl
import sys
from collections.abc import Callable, Coroutine
from fnmatch import fnmatchcase

from aiohttp import web

from mcproof.expect.compare import difference
from mcproof.model.templates import as_words
from mcproof.model.text import compact
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import JsonObject
from mcproof.wire.serving import SERVER_SETTINGS

_REQUESTS_KEPT = 10_000
_LARGEST_BODY = 16 * 1024 * 1024
#: On the sockets of `serve`. Each takes one of this process's file descriptors.
_MOST_CONNECTIONS = 128
_TLS_HANDSHAKE = b"\x16"


class Stub:
    """Listens on a loopback port of its own, and on any socket that it is given."""

    def __init__(
        self,
        choose_route: Callable[[UpstreamRequest], JsonObject] | None = None,
        tls_for: Callable[[str], ssl.SSLContext] | None = None,
    ) -> None:
        """`choose_route` takes the place of `behave`'s routes, and of the list of `requests`.

        `tls_for` is given the IP address that a client has connected to, on a socket of `serve`.
        """
        self._tls_for = tls_for
        #: The requests received since the last reset.
        self.requests: list[JsonObject] = []
        #: The connections that have not carried a request, as those of another protocol never do.
        self.unserved = 0
        self._served: set[web.RequestHandler] = set()
        self._socket = _bound(0)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._choose_route = choose_route or self._written_route
        self.behaviour: JsonObject = {}
        self._handlers = web.Server(self._handle, **SERVER_SETTINGS)
        self._listener: asyncio.Server | None = None
        self._other_listeners: list[asyncio.Server] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._released = asyncio.Event()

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
            bound.listen(_MOST_CONNECTIONS)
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
                    if len(self._tasks) + len(self._handlers.connections) < _MOST_CONNECTIONS:
                        self._start(self._connect(connection))
                    else:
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
            is_secure = connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE
            address = connection.getsockname()[0].removeprefix("::ffff:")
            tls = self._tls_for(address) if is_secure and self._tls_for else None
            await loop.connect_accepted_socket(self._handlers, socket.socket(fileno=connection.detach()), ssl=tls)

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
        data = bytearray()
        async for chunk in request.content.iter_any():
            data += chunk[: _LARGEST_BODY - len(data)]
            # The body may have no end.
            if len(data) == _LARGEST_BODY:
                break
        scheme, target = request.scheme, request.raw_path
        if target.startswith(("http://", "https://")):
            # A request to a proxy has the whole URL.
            scheme, _, address = target.partition("://")
            target = "/" + address.partition("/")[2]
        headers = {name.lower(): value for name, value in request.headers.items()}
        body = data.decode(errors="replace")
        route = self._choose_route(UpstreamRequest(request.method, scheme, request.host, target, headers, body))
        self.unserved -= request.protocol not in self._served
        self._served = self._served.intersection(self._handlers.connections) | {request.protocol}
        response = await self._fail(str(route["fault"]), request) if route.get("fault") else await _answer(route)
        # A TLS handshake takes longer than all else. But a suite's next test may have connections refused.
        may_be_reused = request.secure and len(self._handlers.connections) < _MOST_CONNECTIONS / 4
        if not (may_be_reused and request.content.at_eof()):
            response.force_close()
        return response

    def _written_route(self, request: UpstreamRequest) -> JsonObject:
        if len(self.requests) < _REQUESTS_KEPT:
            facts = {"method": request.method, "path": request.path, "query": _query_of(request)}
            self.requests.append(facts | {"headers": request.headers, "body": request.body, "json": request.json})
        if fault := self.behaviour.get("fault"):
            return {"fault": fault}
        unrouted = {"status": 404, "json": {"error": f"no route for {request.method} {request.path}"}}
        return route_for(request, self.behaviour) or unrouted

    async def _fail(self, fault: str, request: web.BaseRequest) -> web.StreamResponse:
        if fault == "nonsense":
            return web.Response(text="<html>This is not what you asked for.</html>", content_type="application/json")
        if fault.isdecimal():
            headers = {"Retry-After": "1"} if fault == "429" else {}
            return web.json_response({"error": f"the stub's fault {fault}"}, status=int(fault), headers=headers)
        response = web.StreamResponse(headers={"Content-Type": "application/json", "Content-Length": "1000"})
        released = self._released
        if fault == "stall":
            await response.prepare(request)
            await response.write(b'{"data": [')
        if fault != "reset":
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


def route_for(request: UpstreamRequest, behaviour: JsonObject) -> JsonObject | None:
    """Return the first of a suite's routes that fits."""
    query = _query_of(request)
    fitting = (
        route
        for route in behaviour.get("routes", ())
        if str(route.get("method", request.method)).upper() == request.method
        and fnmatchcase(request.path, as_words(route["path"]))
        and all(query.get(name) == as_words(value) for name, value in route.get("query", {}).items())
        and ("when" not in route or not difference(route["when"], request.json, subset=True))
    )
    return next(fitting, None)


async def _answer(route: JsonObject) -> web.Response:
    await asyncio.sleep(route.get("delay", 0))
    is_json = "json" in route
    headers = {"Content-Type": "application/json" if is_json else "text/plain; charset=utf-8"}
    headers |= {name.title(): as_words(value) for name, value in route.get("headers", {}).items()}
    body = compact(route["json"]) if is_json else as_words(route.get("body", ""))
    return web.Response(status=route.get("status", 200), headers=headers, body=body.encode(errors="replace"))
