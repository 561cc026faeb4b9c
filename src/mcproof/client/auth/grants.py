"""Asks an authorization server for tokens. oauthlib writes the requests and reads the replies."""

import base64
import json
import re
import time
from collections.abc import Callable
from urllib.parse import quote_plus, urlencode

from oauthlib.oauth2 import BackendApplicationClient, OAuth2Error, WebApplicationClient
from oauthlib.oauth2.rfc6749.parameters import parse_token_response

from mcproof.client.auth.discovery import Authority, Discovery, json_of
from mcproof.client.auth.store import Grant, OAuthClient
from mcproof.model.errors import AuthError
from mcproof.model.exchange import HttpReply
from mcproof.model.text import fence
from mcproof.model.values import as_list, as_text

_BASIC, _POST, _NONE = "client_secret_basic", "client_secret_post", "none"


class Grants:
    """Each method raises AuthError. `hide` is called with every secret sent or received, and its name."""

    def __init__(self, discovery: Discovery, hide: Callable[[str, str], None]) -> None:
        self._discovery = discovery
        self._hide = hide

    def client(self, authority: Authority, id: str, secret: str | None, method: str = "") -> OAuthClient:
        endpoint = self._discovery.vetted(as_text(authority.metadata.get("token_endpoint")))
        method = (method or _method(authority, _BASIC, _POST)) if secret else _NONE
        issuer, resource = authority.issuer, authority.resource
        return OAuthClient(
            issuer=issuer, token_endpoint=endpoint, resource=resource, id=id, secret=secret, method=method
        )

    async def register(self, authority: Authority, redirect: str, scope: str) -> OAuthClient:
        endpoint = as_text(authority.metadata.get("registration_endpoint"))
        if not endpoint:
            raise AuthError("the authorization server does not register clients; name one with --client-id")
        registration = {
            "client_name": "mcproof",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": _method(authority, _NONE, _BASIC, _POST),
            **({"scope": scope} if scope else {}),
        }
        headers = {"Content-Type": "application/json"}
        reply = await self._discovery.request("POST", endpoint, headers, json.dumps(registration).encode())
        id, secret, method = (
            as_text(json_of(reply).get(key)) for key in ("client_id", "client_secret", "token_endpoint_auth_method")
        )
        if reply.status >= 300 or not id:
            raise _refusal("did not register us", endpoint, reply)
        return self.client(authority, id, secret or None, method)

    async def for_client(self, client: OAuthClient, scope: str) -> Grant:
        body = BackendApplicationClient(client.id).prepare_request_body(scope=scope or None, resource=client.resource)
        return await self._request_token(client, body, scope)

    async def for_code(self, client: OAuthClient, code: str, verifier: str, redirect: str, scope: str) -> Grant:
        self._hide(code, "the authorization code")
        self._hide(verifier, "the code verifier")
        body = WebApplicationClient(client.id).prepare_request_body(
            code, redirect, include_client_id=False, code_verifier=verifier, resource=client.resource
        )
        return await self._request_token(client, body, scope)

    async def refresh(self, grant: Grant) -> Grant:
        client, token = grant.client, grant.refresh_token
        body = WebApplicationClient(client.id).prepare_refresh_body(refresh_token=token, resource=client.resource)
        return await self._request_token(client, body, grant.scope, token)

    async def _request_token(
        self, client: OAuthClient, body: str, scope: str, refresh_token: str | None = None
    ) -> Grant:
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        # The header alone should do, but some servers look for the id in the form in any case.
        identity = {"client_id": client.id}
        if client.secret:
            self._hide(client.secret, "the client secret")
            self._hide(quote_plus(client.secret), "the client secret")
        if client.secret and client.method == _BASIC:
            pair = base64.b64encode(f"{quote_plus(client.id)}:{quote_plus(client.secret)}".encode()).decode()
            self._hide(pair, "the client secret")
            headers["Authorization"] = f"Basic {pair}"
        elif client.secret and client.method != _NONE:
            identity["client_secret"] = client.secret
        data = f"{body}&{urlencode(identity)}".encode()
        reply = await self._discovery.request("POST", client.token_endpoint, headers, data)
        try:
            token = parse_token_response(reply.body.decode()) if reply.status == 200 else {}
            lifetime = float(token.get("expires_in") or 0)
        except (OAuth2Error, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            token = {}
        access = as_text(token.get("access_token"))
        if not re.fullmatch(r"[!-~]+", access) or as_text(token.get("token_type", "bearer")).lower() != "bearer":
            raise _refusal("gave no bearer token", client.token_endpoint, reply)
        return Grant(
            client=client,
            access_token=access,
            refresh_token=as_text(token.get("refresh_token")) or refresh_token,
            scope=" ".join(map(as_text, as_list(token.get("scope")))) or scope,
            renew_at=time.time() + lifetime - min(lifetime / 10, 30) if lifetime > 0 else None,
        )


def _method(authority: Authority, *preferred: str) -> str:
    supported = as_list(authority.metadata.get("token_endpoint_auth_methods_supported"))
    return next((method for method in preferred if method in supported), preferred[0])


def _refusal(what: str, endpoint: str, reply: HttpReply) -> AuthError:
    """Return the error for a refusal. It shows only the error members, since the rest may hold tokens."""
    said = ": ".join(filter(None, (as_text(json_of(reply).get(key)) for key in ("error", "error_description"))))
    return AuthError(f"{fence(endpoint)} {what} (HTTP {reply.status}{f', {fence(said)}' if said else ''})")
