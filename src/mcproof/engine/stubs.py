"""A stand-in for an HTTP API that a server depends on."""

import asyncio
import socket
from fnmatch import fnmatchcase

from aiohttp import web

from mcproof.expect.compare import difference
from mcproof.model.paths import parsed
from mcproof.model.templates import as_words
from mcproof.model.text import compact
from mcproof.model.values import JsonObject
from mcproof.wire.serving import SERVER_SETTINGS

_REQUESTS_KEPT = 10_000
_LARGEST_BODY = 16 * 1024 * 1024


class Stub:
    """Listens on loopback, records each request, and answers as its routes and fault say."""

    def __init__(self) -> None:
        #: The requests received since the last reset.
        self.requests: list[JsonObject] = []
        self._socket = _bound(0)
        self.port: int = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._behaviour: JsonObject = {}
        self._handlers = web.Server(self._handle, **SERVER_SETTINGS)
        self._listener: asyncio.Server | None = None
        self._released = asyncio.Event()

    async def behave(self, behaviour: JsonObject) -> None:
        """Applies these routes and this fault, and releases any request that the previous ones stalled."""
        self._behaviour = behaviour
        self._released.set()
        self._released = asyncio.Event()
        if behaviour.get("fault") == "refused":
            if self._listener is not None:
                self._stop_listening()
                # Bound but not listening: connections are refused, and nobody else can take the port.
                self._socket = _bound(self.port)
        elif self._listener is None:
            self._listener = await asyncio.get_running_loop().create_server(self._handlers, sock=self._socket)

    def _stop_listening(self) -> None:
        if self._listener is not None:
            self._listener.close()
            self._listener = None
        for connection in self._handlers.connections:
            connection.force_close()
        self._socket.close()

    async def close(self) -> None:
        self._released.set()
        self._stop_listening()
        await self._handlers.shutdown(0.1)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        data = bytearray()
        async for chunk in request.content.iter_any():
            data += chunk[: _LARGEST_BODY - len(data)]
        body = data.decode(errors="replace")
        seen = {
            "method": request.method,
            "path": request.path,
            "query": dict(request.query),
            "headers": {name.lower(): value for name, value in request.headers.items()},
            "body": body,
            "json": None if (value := parsed(body)) is body else value,
        }
        if len(self.requests) < _REQUESTS_KEPT:
            self.requests.append(seen)
        route = next((route for route in self._behaviour.get("routes", ()) if _fits(route, seen)), None)
        fault = self._behaviour.get("fault") or (route or {}).get("fault")
        response = await self._fail(str(fault), request) if fault else await _answer(route, seen)
        # Otherwise the server could reuse the connection just as the next test has it refused.
        response.force_close()
        return response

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


def _fits(route: JsonObject, request: JsonObject) -> bool:
    return (
        str(route.get("method", request["method"])).upper() == request["method"]
        and fnmatchcase(request["path"], as_words(route["path"]))
        and all(request["query"].get(name) == as_words(value) for name, value in route.get("query", {}).items())
        and ("when" not in route or not difference(route["when"], request["json"], subset=True))
    )


async def _answer(route: JsonObject | None, request: JsonObject) -> web.Response:
    if route is None:
        return web.json_response({"error": f"no route for {request['method']} {request['path']}"}, status=404)
    await asyncio.sleep(route.get("delay", 0))
    is_json = "json" in route
    headers = {"Content-Type": "application/json" if is_json else "text/plain; charset=utf-8"}
    headers |= {name.title(): as_words(value) for name, value in route.get("headers", {}).items()}
    body = compact(route["json"]) if is_json else as_words(route.get("body", ""))
    return web.Response(status=route.get("status", 200), headers=headers, body=body.encode(errors="replace"))
