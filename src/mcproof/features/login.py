"""`login`: signs in to a server, and keeps the tokens for later runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from mcproof.client.auth import store
from mcproof.engine.runner import Runner, ServerTask
from mcproof.model.errors import AuthError, StartError, UsageError
from mcproof.model.server import INSECURE, Auth, Server, bearer_challenge, is_confidential

if TYPE_CHECKING:
    from mcproof.client.auth.login import Browser


async def login(server: Server, browser: "Browser", challenge: Mapping[str, str] | None = None) -> store.Grant:
    """Sign in and store the grant. With no `challenge`, get one from the server. Raises AuthError or UsageError."""
    from mcproof.client.auth.login import authorize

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
        grant = await authorize(server, challenge, earlier, browser, runner.redactor.secrets.add)
    except AuthError as error:
        raise AuthError(runner.redactor.prose(str(error))) from None
    store.save(server.url, grant)
    return grant


def logout(server: Server) -> bool:
    """Forget a server's tokens. Returns whether there were any. Raises AuthError."""
    known = server.url is not None and store.load(server.url) is not None
    if known:
        store.save(server.url or "", None)
    return known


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
