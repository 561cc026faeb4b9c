"""`login`: signs in to a server, and keeps the tokens for later runs."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mcproof.client.auth import store
from mcproof.engine.visit import Visit
from mcproof.model.auth import Auth, bearer_challenge
from mcproof.model.errors import AuthError, StartError, UsageError
from mcproof.model.server import INSECURE, Server, is_confidential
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
    async with Visit(replace(server, auth=Auth()), Redactor()) as visit:
        visit.redactor.secrets.update(server.auth.secrets)
        try:
            challenge = await _challenge(visit) if challenge is None else challenge
            grant = await authorize(server, challenge, earlier, browser, visit.redactor.secrets.add)
        except AuthError as error:
            raise AuthError(visit.redactor.prose(str(error))) from None
    store.save(server.url, grant)
    return grant


def logout(server: Server) -> bool:
    """Forget a server's tokens. Returns whether there were any. Raises AuthError."""
    known = server.url is not None and store.load(server.url) is not None
    if known:
        store.save(server.url or "", None)
    return known


async def _challenge(visit: Visit) -> Mapping[str, str]:
    """Empty if the server lets anyone connect, and then its metadata has to be at a well-known address."""
    keeper = visit.dialer.keeper
    assert keeper is not None
    keeper.grant = None
    with contextlib.suppress(StartError):
        await visit.connect()
    if keeper.refusal is None and visit.start_error is not None:
        raise AuthError(str(visit.start_error))
    return bearer_challenge(keeper.refusal.headers) if keeper.refusal else {}
