"""HTTP requests to one origin: TLS, proxies, redirects and bounded bodies."""

import asyncio
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

import aiohttp
from yarl import URL

from mcproof import __version__
from mcproof.model import clock
from mcproof.model.errors import StartError
from mcproof.model.exchange import HttpReply
from mcproof.model.server import Server, is_loopback
from mcproof.wire.base import PRESENTED, SPLIT_PAUSE

# HTTP requests to one origin: TLS, proxies, redirects and bounded reads.


NETWORK_ERRORS = (aiohttp.ClientError, OSError, ValueError)
_MOST_REDIRECTS = 5


class HttpSession:
    """Raises StartError if the certificates cannot be read."""

    def __init__(self, server: Server) -> None:
        #: The server's URL, or where that has been redirected to.
        self.url = URL(server.url or "")
        self._server = server
        home = URL(server.tokens.url if server.tokens else "")
        self._home = (home.scheme, home.host, home.port)
        self._proxy = server.proxy or _proxy_for(self.url)
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_tls(server)),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"mcproof/{__version__}"},
        )

    async def close(self) -> None:
        await self._http.close()

    async def request(
        self, method: str, url: URL, headers: Mapping[str, str], data: bytes | None = None, split_at: int = 0
    ) -> aiohttp.ClientResponse:
        """Adds the credentials. A 401 is tried once more, if a newer token can be had."""
        merged = {name.title(): value for name, value in (*headers.items(), *self._server.headers.items())}
        tokens = self._server.tokens
        if (presented := PRESENTED.get()) is not None:
            changed = {name: value for name, value in {**merged, **presented}.items() if value is not None}
            return await self._follow(method, url, changed, data, split_at)
        if tokens is None or (url.scheme, url.host, url.port) != self._home:
            return await self._follow(method, url, merged, data, split_at)
        token = await tokens.current()
        for retried in (False, True):
            if token:
                merged["Authorization"] = f"Bearer {token}"
            response = await self._follow(
                method, url.with_user(None) if token and url.user else url, merged, data, split_at
            )
            if (
                response.status != 401
                or retried
                or not (token := await tokens.renewed(token, reply_of(response).headers))
            ):
                break
            response.release()
        if response.status in (401, 403):
            tokens.refused(response.status, reply_of(response).headers, retried=retried)
        return response

    async def _follow(
        self, method: str, url: URL, merged: dict[str, str], data: bytes | None, split_at: int
    ) -> aiohttp.ClientResponse:
        """Follows a redirect only inside the origin that the user named, since credentials go along."""
        if data and split_at:
            merged["Content-Length"] = str(len(data))
        for redirects_left in range(_MOST_REDIRECTS, -1, -1):
            body = _in_two_parts(data, split_at) if data and split_at else data
            response = await self._http.request(
                method, url, data=body, headers=merged, allow_redirects=False, proxy=self._proxy
            )
            keeps_method = response.status in (307, 308) or (method == "GET" and 300 < response.status < 304)
            if not keeps_method or "Location" not in response.headers:
                break
            target = same_origin(url, response.headers["Location"])
            if target is None or not redirects_left:
                break
            response.release()
            if url == self.url:
                self.url = target
            url = target
        return response


def same_origin(base: URL, reference: str) -> URL | None:
    target = base.join(URL(reference))
    if (target.scheme, target.host, target.port) != (base.scheme, base.host, base.port):
        return None
    return target.with_user(base.user).with_password(base.password) if base.user else target


async def _in_two_parts(data: bytes, split_at: int) -> AsyncIterator[bytes]:
    yield data[:split_at]
    await asyncio.sleep(SPLIT_PAUSE)
    yield data[split_at:]


def reply_of(response: aiohttp.ClientResponse) -> HttpReply:
    headers = {name.lower(): value for name, value in response.headers.items()}
    if "www-authenticate" in headers:
        headers["www-authenticate"] = ", ".join(response.headers.getall("www-authenticate"))
    return HttpReply(response.status, headers)


async def read_body(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Stops soon after the limit, so the result is longer than it only if the body was."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


def describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return f"its TLS certificate is not trusted ({reason})"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed; it may speak plain http://"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered HTTP {error.status}"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.os_error
        reason = "connection refused" if isinstance(cause, ConnectionRefusedError) else cause.strerror or cause
        is_proxy = isinstance(error, aiohttp.ClientProxyConnectionError)
        return f"cannot reach the proxy {error.host}:{error.port}: {reason}" if is_proxy else str(reason)
    if isinstance(error, aiohttp.ClientResponseError):
        return "its reply is not HTTP"
    if isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError | OSError):
        return "the connection was cut"
    return str(error) or type(error).__name__


def _tls(server: Server) -> ssl.SSLContext | bool:
    if server.ca_cert is None:
        return True
    try:
        return ssl.create_default_context(cafile=server.ca_cert)
    except OSError as error:
        raise StartError(f"cannot read certificates from {server.ca_cert}: {error.strerror}") from None


def _proxy_for(url: URL) -> str | None:
    """The environment's proxy. aiohttp's own look-up would also send credentials from `.netrc`."""
    host = url.host or ""
    if is_loopback(host) or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


# Ordinary HTTP requests beside a server's MCP endpoint, such as to its health URL.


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
