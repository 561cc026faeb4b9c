"""Judges `upstream.credentials-kept`: names another host in an argument and in a redirect, and looks for the key."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from urllib.parse import urlsplit

from mcproof.explore.upstream.caller import DISTINCT, Caller, requests_of
from mcproof.heuristics.parameters import Role
from mcproof.heuristics.upstream import is_part_of_a_url
from mcproof.model.exchange import Exchange
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import is_loopback
from mcproof.model.text import fence
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import JsonObject
from mcproof.probes.base import Findings
from mcproof.redaction.secrets import spans_of
from mcproof.rules.upstream import CREDENTIALS_KEPT

BY_A_REDIRECT = "a redirect"
_ELSEWHERE = "mcproof-elsewhere.invalid"
#: A dummy key such as `json` could be in these by chance.
_ORDINARY_HEADERS = ("host", "user-agent", "accept", "accept-encoding", "content-type", "connection")


async def credentials(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    if not caller.client.session.secrets:
        return
    base = full.arguments
    for name, value in _other_hosts(caller, full):
        if caller.allows(base | {name: value}, base):
            call = await caller.call(base | {name: value}, f"a call in which `{name}` names another host")
            yield (finding := _judge(caller, call, f"`{name}`", "an argument"))
            if finding.verdict is Verdict.FAIL:
                return
    if any(_key_in(caller, request) for request in requests_of(control)):
        call = await caller.call(control.arguments, "a call in which a redirect names another host", _redirect)
        finding = _judge(caller, call, BY_A_REDIRECT, BY_A_REDIRECT)
        # A service on the user's own machine has no content network to send a client on to.
        is_local = all(is_loopback(urlsplit(request.url).hostname or "") for request in requests_of(control))
        yield replace(finding, verdict=Verdict.NOTE) if is_local and finding.verdict is Verdict.FAIL else finding


def _redirect(request: UpstreamRequest) -> JsonObject | None:
    return None if request.host == _ELSEWHERE else {"status": 302, "headers": {"Location": f"https://{_ELSEWHERE}/"}}


def _judge(caller: Caller, call: Exchange, what: str, cause: str) -> Finding:
    for request in requests_of(call):
        if request.host.endswith(_ELSEWHERE) and (key := _key_in(caller, request)):
            message = f"{what} made the server send {key} to {fence(request.host)}"
            return CREDENTIALS_KEPT.broken(message, call, cause=cause)
    return CREDENTIALS_KEPT.held


def _key_in(caller: Caller, request: UpstreamRequest) -> str:
    """Name a secret of the server's settings that the request holds, or return ""."""
    return next(secrets_in(request, caller.client.session.secrets), "")


def secrets_in(request: UpstreamRequest, names: Mapping[str, str]) -> Iterator[str]:
    """Yield the names of the secrets that the request holds. `names` has them by their values."""
    headers = (value for name, value in request.headers.items() if name not in _ORDINARY_HEADERS)
    text = "\n".join([request.target, request.body, *headers])
    return (name for secret, name in names.items() if len(secret) >= DISTINCT and any(spans_of(secret, text)))


def _other_hosts(caller: Caller, call: Exchange) -> Iterator[tuple[str, str]]:
    """Yield each parameter that may decide a request's host, with values that would make it another."""
    for name in filter(caller.is_text, caller.parameters):
        value = str(call.arguments.get(name) or "")
        is_at_the_host = value and any(value in r.host + r.target[: len(value) + 1] for r in requests_of(call))
        if caller.role(name) is Role.URL:
            yield name, f"https://{_ELSEWHERE}/"
        elif caller.role(name) is Role.HOST or is_part_of_a_url(name) or is_at_the_host:
            yield from ((name, f"{start}{_ELSEWHERE}/") for start in ("https://", "//", "@", ".", ""))
