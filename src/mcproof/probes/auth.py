"""Finds the requests that a server protects and probes them: in a check, or alone when sign-in is impossible."""

from collections.abc import Iterable, Iterator

from mcproof.client.connector import Connector
from mcproof.engine.context import TechniqueContext
from mcproof.model.errors import StartError
from mcproof.model.exchange import Exchange, Session
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import bearer_challenge
from mcproof.probes.auth_requests import (
    ProtectedRequest,
    TokenChecks,
    anonymous,
    describe_reply,
    opening,
    repeating,
    was_served,
)
from mcproof.probes.base import Findings, probe, status_of
from mcproof.probes.tools import each_tool
from mcproof.rules import auth

_OLDEST_WITH_OAUTH = "2025-03-26"


def _skips(rules: Iterable[Rule], why: str) -> Iterator[Finding]:
    return (rule.skipped(why) for rule in rules)


@probe(*auth.ALL, needs=(each_tool,))
async def protection(context: TechniqueContext) -> Findings:
    client, connector = context.client, context.client.connector
    signed_in = connector.token_provider is not None and connector.token_provider.has_credentials
    if signed_in:
        pages = [found.pages[0] for found in client.walks.values() if found.pages[0].succeeded]
        calls = [call for call in context.valid_calls.values() if call.succeeded]
    else:
        # All that has been sent so far had no token, so only what it refused is worth a request.
        pages, calls = _unauthorized(context)
    tools = ((call, client.session.tool_of(call)) for call in calls)
    reads = [
        call
        for call, tool in tools
        if tool and not client.call_policy.access(tool).writes and client.call_policy.can_spare(tool, 1)
    ]
    requests = [opening(connector, client.session.revision)] if signed_in else []
    requests += (repeating(client, model) for model in (*pages[:1], *reads[:1]))
    async for finding in examine(connector, client.session, requests, proven=signed_in):
        yield finding


def _unauthorized(context: TechniqueContext) -> tuple[list[Exchange], list[Exchange]]:
    pages = [found.pages[0] for found in context.client.walks.values() if status_of(found.pages[0]) == 401]
    return pages, list(context.client.connector.availability.rejected_calls.values())


def locked_out(context: TechniqueContext) -> StartError | None:
    """Returns the error that voids a check if the server accepted an anonymous connection and then refused all work."""
    token_provider, (pages, calls) = context.client.connector.token_provider, _unauthorized(context)
    if token_provider is None or not (pages or calls):
        return None
    served = context.valid_calls or (
        not calls and len(pages) < len(context.client.walks) and pages[0].method != "tools/list"
    )
    if served:
        context.effort.remarks.append(
            f"Some requests got HTTP 401, so part of the server was not checked. {token_provider.advice}"
        )
        return None
    message = f"{context.client.server.address} answered `{[*pages, *calls][0].method}` with HTTP 401 Unauthorized"
    return StartError(
        f"{message}; {token_provider.problem}" if token_provider.problem else message, fix=token_provider.advice
    )


async def examine(
    connector: Connector, session: Session, requests: list[ProtectedRequest], *, proven: bool, guessing: bool = False
) -> Findings:
    """Applies every auth rule to these requests. Raises NotSent.

    `proven` says that they succeed with the user's credentials, and `guessing` that the session's revision is unknown,
    and may be changed to fit.
    """
    for rule in auth.UNJUDGED:
        yield rule.skipped(rule.detail.removeprefix("Not judged: ").removesuffix("."))
    tokenless = {request: await request.send_with("no token", anonymous(connector)) for request in requests}
    refused = [request for request, exchange in tokenless.items() if not was_served(exchange)]
    # A tool's own failure, or a transient one of the server, is no access control.
    refused = [
        request for request in refused if tokenless[request].http_refused or tokenless[request].error is not None
    ]
    if refused and proven and status_of(tokenless[refused[0]]) != 401:
        proven = was_served(await refused[0].send_with("the real token", None))
    if not refused:
        for finding in _skips((*auth.OF_TOKENS, *auth.OF_OAUTH), "no request that we may send needs a token"):
            yield finding
        return
    # Imported late: a check over stdio must not load aiohttp.
    from mcproof.client.auth.discovery import Discovery
    from mcproof.probes import auth_metadata as metadata

    discovery = Discovery(connector.server, connector.availability.spend)
    refusal = tokenless[refused[0]].http
    published = await metadata.Published.by(discovery, bearer_challenge(refusal.headers if refusal else {}))
    if published.only_the_old_way and guessing:
        # The server's revision cannot be asked for, and in this one its behaviour is correct.
        session.revision = _OLDEST_WITH_OAUTH
    tokens = TokenChecks(connector, refused[:2], oauth=published.follows_oauth, proven=proven)
    for request, exchange in tokenless.items():
        if request in refused and not (
            request.in_session and request is not refused[0] and status_of(exchange) in (403, 404)
        ):
            yield tokens.judge(auth.NO_TOKEN, exchange)
        elif request.in_session and requests[0] in refused and not requests[0].in_session and was_served(exchange):
            message = f"{describe_reply(exchange)}, on the strength of its session alone"
            gravest = Verdict.FAIL if published.follows_oauth else Verdict.WARN
            yield auth.NO_TOKEN.broken(message, exchange, cause="session", subject="", at_most=gravest)
    stages = [tokens.made_up(), tokens.supplied(refused[2:])]
    if published.follows_oauth:
        stages += [metadata.judge_resource(discovery, published), metadata.judge_preflight(discovery, published)]
        stages += [metadata.judge_own_issuer(discovery, published)] * auth.SERVER_METADATA.applies(session)
    else:
        for finding in _skips(auth.OF_OAUTH, "the server shows no sign of following OAuth, which is optional"):
            yield finding
    for stage in stages:
        async for finding in stage:
            yield finding
    if published.follows_oauth:
        for finding in metadata.judge_challenges(published, tokens.challenged):
            yield finding
