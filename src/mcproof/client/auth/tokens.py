"""Keeps one server's token fresh for a run, from client credentials or from an earlier `mcproof login`."""

import asyncio
import time
from collections.abc import Callable, Mapping

from mcproof.client.auth import store
from mcproof.client.auth.store import Grant
from mcproof.heuristics.secrets import credential_headers
from mcproof.model.errors import AuthError
from mcproof.model.exchange import HttpReply
from mcproof.model.server import Server, bearer_challenge, is_confidential

#: Seconds to wait before asking for another token, after a renewal did not help.
_BACK_OFF = 10.0


class TokenProvider:
    """A TokenSource. It supplies no token if the user gave an `Authorization` header."""

    def __init__(self, server: Server) -> None:
        self.url = server.url or ""
        self.grant: Grant | None = None
        #: Why there is no token, or no newer one.
        self.problem = ""
        #: The latest 401 or 403 to a request that had whatever credentials we have.
        self.refusal: HttpReply | None = None
        self._server = server
        self._secrets: dict[str, str] = {}
        self._listeners = [server.auth.on_secret] if server.auth.on_secret else []
        self._renewal: asyncio.Task[None] | None = None
        self._back_off_until = 0.0
        fixed = any(name.lower() == "authorization" for name in server.headers)
        self._is_client = bool(server.auth.client_id) and not fixed
        if not fixed and not self._is_client and is_confidential(self.url):
            try:
                self._keep(store.load(self.url))
            except AuthError as error:
                self.problem = str(error)

    @property
    def has_credentials(self) -> bool:
        return self._is_client or self.grant is not None or bool(credential_headers(self._server))

    def on_secret(self, listener: Callable[[str, str], None]) -> None:
        """Calls the listener with each secret and its name, both those known now and later ones."""
        self._listeners.append(listener)
        for secret, name in self._secrets.items():
            listener(secret, name)

    def hide(self, secret: str, name: str) -> None:
        self._secrets[secret] = name
        for listener in self._listeners:
            listener(secret, name)

    async def current(self) -> str | None:
        if self.grant and self.grant.renew_at and self.grant.renew_at < time.time():
            await self._renew({})
        return self._token

    async def renewed(self, refused: str | None, headers: Mapping[str, str]) -> str | None:
        if self._token == refused:
            await self._renew(bearer_challenge(headers))
        return None if self._token == refused else self._token

    def refused(self, status: int, headers: Mapping[str, str], *, retried: bool) -> None:
        self.refusal = HttpReply(status, headers)
        if retried and status == 401:
            self._back_off_until = time.monotonic() + _BACK_OFF

    @property
    def advice(self) -> str:
        """The advice to the user about the latest refusal."""
        challenge = bearer_challenge(self.refusal.headers) if self.refusal else {}
        if not self.has_credentials:
            ways = "Pass credentials, as in -H 'Authorization: Bearer TOKEN'"
            oauth = f", or sign in with `mcproof login {self._server.address}`"
            return f"{ways}{oauth if 'resource_metadata' in challenge else ''}."
        if challenge.get("error") == "insufficient_scope":
            return "The token has too little scope. Get one with more, as with --scope."
        if self.grant and not self._is_client:
            return f"Sign in again with `mcproof login {self._server.address}`."
        return "Check the credentials."

    @property
    def _token(self) -> str | None:
        return self.grant.access_token if self.grant else None

    def _keep(self, grant: Grant | None) -> None:
        self.grant = grant
        if grant is not None:
            named = {"access token": grant.access_token, "refresh token": grant.refresh_token}
            for name, secret in {**named, "client secret": grant.client.secret}.items():
                if secret:
                    self.hide(secret, f"the {name}")

    async def _renew(self, challenge: Mapping[str, str]) -> None:
        if (self.grant is None and not self._is_client) or time.monotonic() < self._back_off_until:
            return
        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(self._fetch(challenge))
        # A refresh token may be good only once, so all requests share one renewal, and none can cut it short.
        await asyncio.shield(self._renewal)

    async def _fetch(self, challenge: Mapping[str, str]) -> None:
        from mcproof.client.auth.discovery import Discovery
        from mcproof.client.auth.grants import Grants

        auth, grant = self._server.auth, self.grant
        discovery = Discovery(self._server)
        try:
            grants = Grants(discovery, self.hide)
            if grant is None:
                authority = await discovery.authority(challenge)
                client = grants.client(authority, auth.client_id or "", auth.client_secret)
                self._keep(await grants.for_client(client, auth.scope or authority.scope))
            elif self._is_client:
                self._keep(await grants.for_client(grant.client, grant.scope))
            elif (stored := store.load(self.url)) and stored.access_token != grant.access_token:
                # Another run has refreshed it meanwhile, which used up our refresh token.
                self._keep(stored)
            elif grant.refresh_token:
                self._keep(await grants.refresh(grant))
                store.save(self.url, self.grant)
            else:
                raise AuthError("the sign-in came with no refresh token")
            self.problem = ""
        except AuthError as error:
            self.problem, self._back_off_until = str(error), time.monotonic() + _BACK_OFF
