"""`login`: signs in by the authorization code flow with PKCE, and keeps the tokens for later runs."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from aiohttp import web
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2 import WebApplicationClient

from mcproof.client.auth import store
from mcproof.client.auth.discovery import Authority, Discovery
from mcproof.client.auth.grants import Grants
from mcproof.client.auth.store import Grant
from mcproof.engine.runner import Runner, ServerTask
from mcproof.model.errors import AuthError, StartError, UsageError
from mcproof.model.server import INSECURE, Auth, Server, bearer_challenge, is_confidential
from mcproof.model.text import fence, quote
from mcproof.model.values import as_list, as_text
from mcproof.wire.serving import SERVER_SETTINGS


@dataclass(frozen=True, kw_only=True)
class Browser:
    """How the user is sent to the sign-in page, and awaited."""

    #: Takes the user to a URL. It need not wait for them.
    open_url: Callable[[str], Awaitable[None]]
    #: Where we listen for their return. Zero is any free port.
    port: int = 0
    patience: float = 300.0
    #: The URL of a client ID metadata document, used where the authorization server supports those.
    client_metadata_url: str | None = None


async def login(server: Server, browser: Browser, challenge: Mapping[str, str] | None = None) -> store.Grant:
    """Sign in and store the grant. With no `challenge`, get one from the server. Raises AuthError or UsageError."""
    if server.url is None or server.provider is not None:
        raise UsageError("Only a running server at a URL can be signed in to.")
    if not is_confidential(server.url):
        raise UsageError(f"{server.address}: {INSECURE}")
    earlier, runner = store.load(server.url), Runner()
    # The client id is for the browser's flow here, and not for the client credentials grant.
    task = _ChallengeTask(runner, replace(server, auth=Auth()))
    runner.redactor.secrets.update(server.auth.secrets)
    try:
        if challenge is None:
            await runner.complete(task)
            challenge = task.challenge
        grant = await _authorize(server, challenge, earlier, browser, runner.redactor.secrets.add)
    except AuthError as error:
        raise AuthError(runner.redactor.prose(str(error))) from None
    store.save(server.url, grant)
    return grant


class _ChallengeTask(ServerTask):
    """Connects with no token, to get the server's challenge."""

    #: Empty if the server lets anyone connect, and then its metadata has to be at a well-known address.
    challenge: Mapping[str, str]

    async def work(self) -> None:
        tokens = self.handle.connector.token_provider
        assert tokens is not None
        tokens.grant = None
        try:
            await self.handle.connect()
        except StartError as error:
            if tokens.refusal is None:
                raise AuthError(str(error)) from None
        self.challenge = bearer_challenge(tokens.refusal.headers) if tokens.refusal else {}


async def _authorize(
    server: Server,
    challenge: Mapping[str, str],
    earlier: Grant | None,
    browser: Browser,
    hide: Callable[[str, str], None],
) -> Grant:
    """Has the user sign in, and returns the grant. Raises AuthError."""
    auth, state = server.auth, secrets.token_urlsafe(24)
    discovery = Discovery(server)
    async with _listening(browser.port, state) as (redirect, returned):
        authority, grants = await discovery.authority(challenge), Grants(discovery, hide)
        metadata = authority.metadata
        if "S256" not in as_list(metadata.get("code_challenge_methods_supported")):
            raise AuthError("the authorization server does not say that it supports PKCE with S256")
        endpoint = discovery.vetted(as_text(metadata.get("authorization_endpoint")))
        scope = auth.scope or _scope(authority, earlier)
        document = browser.client_metadata_url if metadata.get("client_id_metadata_document_supported") else None
        if id := auth.client_id or document:
            client = grants.client(authority, id, auth.client_secret)
        else:
            client = await grants.register(authority, redirect, scope)
        pkce = WebApplicationClient(client.id)
        verifier = pkce.create_code_verifier(64)
        # oauthlib's own builder of this URL refuses plain HTTP even on loopback.
        query = {
            "response_type": "code",
            "client_id": client.id,
            "redirect_uri": redirect,
            "state": state,
            "code_challenge": pkce.create_code_challenge(verifier, "S256"),
            "code_challenge_method": "S256",
            "resource": client.resource,
            **({"scope": scope} if scope else {}),
        }
        try:
            async with asyncio.timeout(browser.patience):
                await browser.open_url(add_params_to_uri(endpoint, list(query.items())))
                answer = await returned
        except TimeoutError:
            raise AuthError(f"nobody signed in within {browser.patience:g} s") from None
        return await grants.for_code(client, _code(answer, authority), verifier, redirect, scope)


def _scope(authority: Authority, earlier: Grant | None) -> str:
    """Return the scope to request, with the earlier grant's: a challenge names only what one request lacked."""
    before = earlier.scope.split() if earlier and earlier.client.issuer == authority.issuer else []
    scopes = [*before, *authority.scope.split()]
    if scopes and "offline_access" in as_list(authority.metadata.get("scopes_supported")):
        scopes.append("offline_access")
    return " ".join(dict.fromkeys(scopes))


def _code(answer: Mapping[str, str], authority: Authority) -> str:
    # RFC 9207: nothing in an answer from another issuer is believed, not even its error.
    promised = authority.metadata.get("authorization_response_iss_parameter_supported") is True
    if ("iss" in answer or promised) and answer.get("iss") != authority.issuer:
        raise AuthError(f"the answer names the issuer {quote(answer.get('iss'))}, not {quote(authority.issuer)}")
    if "error" in answer or not answer.get("code"):
        said = f"{answer.get('error', 'no code came')} {answer.get('error_description', '')}"
        raise AuthError(f"the authorization server refused: {fence(said.strip())}")
    return answer["code"]


@asynccontextmanager
async def _listening(port: int, state: str) -> AsyncIterator[tuple[str, asyncio.Future[Mapping[str, str]]]]:
    """Yields the redirect URI, and the query with which the browser comes back to it."""
    returned: asyncio.Future[Mapping[str, str]] = asyncio.get_running_loop().create_future()

    async def handle(request: web.BaseRequest) -> web.Response:
        # Any page can make a browser ask for this port, so a stray request must not end the wait.
        theirs = request.query.get("state", "").encode(errors="replace")
        if request.path != "/callback" or not secrets.compare_digest(theirs, state.encode()) or returned.done():
            return web.Response(status=400, text="This is not the sign-in that mcproof is waiting for.")
        returned.set_result(dict(request.query))
        return web.Response(text="You can close this page, and go back to mcproof.")

    runner = web.ServerRunner(web.Server(handle, **SERVER_SETTINGS), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise AuthError(f"cannot listen on port {port}: {error.strerror}") from None
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/callback", returned
    finally:
        await runner.cleanup()
