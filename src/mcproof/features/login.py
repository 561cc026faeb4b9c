"""`login`: signs in to a server, and keeps the tokens for later runs."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mcproof.client.auth import store
from mcproof.engine.handle import ServerHandle
from mcproof.model.errors import AuthError, StartError, UsageError
from mcproof.model.server import INSECURE, Auth, Server, bearer_challenge, is_confidential
from mcproof.redaction.results import Redactor

if TYPE_CHECKING:
    from mcproof.client.auth.login import Browser


async def login(server: Server, browser: "Browser", challenge: Mapping[str, str] | None = None) -> store.Grant:
    """Without a `challenge` to answer, it draws one from the server. Raises AuthError and UsageError."""
    from mcproof.client.auth.login import authorize

    if server.url is None or server.provider is not None:
        raise UsageError("Only a running server at a URL can be signed in to.")
    if not is_confidential(server.url):
        raise UsageError(f"{server.address}: {INSECURE}")
    earlier = store.load(server.url)
    # The client id is for the browser's flow here, and not for the client credentials grant.
    async with ServerHandle(replace(server, auth=Auth()), Redactor()) as handle:
        handle.redactor.secrets.update(server.auth.secrets)
        try:
            challenge = await _challenge(handle) if challenge is None else challenge
            grant = await authorize(server, challenge, earlier, browser, handle.redactor.secrets.add)
        except AuthError as error:
            raise AuthError(handle.redactor.prose(str(error))) from None
    store.save(server.url, grant)
    return grant


def logout(server: Server) -> bool:
    """Forget a server's tokens. Returns whether there were any. Raises AuthError."""
    known = server.url is not None and store.load(server.url) is not None
    if known:
        store.save(server.url or "", None)
    return known


async def _challenge(handle: ServerHandle) -> Mapping[str, str]:
    """Empty if the server lets anyone connect, and then its metadata has to be at a well-known address."""
    token_provider = handle.connector.token_provider
    assert token_provider is not None
    token_provider.grant = None
    with contextlib.suppress(StartError):
        await handle.connect()
    if token_provider.refusal is None and handle.start_error is not None:
        raise AuthError(str(handle.start_error))
    return bearer_challenge(token_provider.refusal.headers) if token_provider.refusal else {}
