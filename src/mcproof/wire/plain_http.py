"""Ordinary HTTP requests beside a server's MCP endpoint, such as to its health URL."""

from collections.abc import Mapping
from dataclasses import replace

from yarl import URL

from mcproof.model import clock
from mcproof.model.exchange import HttpReply
from mcproof.model.server import Server
from mcproof.wire.http_session import NETWORK_ERRORS, HttpSession, describe, read_body, reply_of

_BODY_KEPT = 1024 * 1024


class Unreachable(Exception):
    pass


class PlainHttp:
    """It uses the server's TLS and proxy settings, and its headers only inside its own origin."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._sessions: dict[URL, HttpSession] = {}

    async def request(
        self,
        method: str,
        address: str,
        timeout: float,
        *,
        headers: Mapping[str, str] | None = None,
        data: bytes | None = None,
    ) -> HttpReply:
        """Raises Unreachable."""
        try:
            url = URL(address)
            if url.origin() not in self._sessions:
                own = url.origin() == URL(self._server.url or "").origin()
                server = replace(self._server, url=address, headers=self._server.headers if own else {})
                self._sessions[url.origin()] = HttpSession(server)
            async with (
                clock.timeout(timeout),
                await self._sessions[url.origin()].request(method, url, headers or {}, data) as response,
            ):
                return replace(reply_of(response), body=await read_body(response, _BODY_KEPT))
        except TimeoutError:
            raise Unreachable(f"no answer in {timeout:g} s") from None
        except NETWORK_ERRORS as error:
            raise Unreachable(describe(error)) from None

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.close()
