"""Finds what a server protects, and has that probed: in a check, or alone when we are locked out."""

from collections.abc import Iterable, Iterator
from contextlib import aclosing

from mcproof.client.connector import Connector
from mcproof.model.errors import StartError
from mcproof.model.exchange import Exchange, Session
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import bearer_challenge
from mcproof.probes.auth.requests import (
    ProtectedRequest,
    Tokens,
    anonymous,
    drew,
    opening,
    repeating,
    status_of,
    was_served,
)
from mcproof.probes.base import Findings, Probing, probe
from mcproof.probes.tools import each_tool
from mcproof.rules import auth

_OLDEST_WITH_OAUTH = "2025-03-26"


def _skips(rules: Iterable[Rule], why: str) -> Iterator[Finding]:
    return (rule.skipped(why) for rule in rules)


@probe(*auth.ALL, needs=(each_tool,))
async def protection(probing: Probing) -> Findings:
    client, connector = probing.client, probing.client.connector
    signed_in = connector.token_provider is not None and connector.token_provider.has_credentials
    if signed_in:
        pages = [found.pages[0] for found in client.walks.values() if found.pages[0].succeeded]
        calls = [call for call in probing.valid_calls.values() if call.succeeded]
    else:
        # All that has been sent so far had no token, so only what it refused is worth a request.
        pages, calls = _turned_away(probing)
    tools = ((call, client.session.tool_of(call)) for call in calls)
    reads = [
        call
        for call, tool in tools
        if tool and not client.call_policy.access(tool).writes and client.call_policy.can_spare(tool, 1)
    ]
    doors = [opening(connector, client.session.revision)] if signed_in else []
    doors += (repeating(client, model) for model in (*pages[:1], *reads[:1]))
    async for finding in examine(connector, client.session, doors, proven=signed_in):
        yield finding


def _turned_away(probing: Probing) -> tuple[list[Exchange], list[Exchange]]:
    pages = [found.pages[0] for found in probing.client.walks.values() if status_of(found.pages[0]) == 401]
    return pages, list(probing.client.connector.turned_away.values())


def locked_out(probing: Probing) -> StartError | None:
    """Why a check cannot count, if the server let us in with no credentials and then would do nothing for us."""
    token_provider, (pages, calls) = probing.client.connector.token_provider, _turned_away(probing)
    if token_provider is None or not (pages or calls):
        return None
    served = probing.valid_calls or (
        not calls and len(pages) < len(probing.client.walks) and pages[0].method != "tools/list"
    )
    if served:
        probing.effort.remarks.append(
            f"Some requests got HTTP 401, so part of the server was not checked. {token_provider.advice}"
        )
        return None
    message = f"{probing.client.server.address} answered `{[*pages, *calls][0].method}` with HTTP 401 Unauthorized"
    return StartError(
        f"{message}; {token_provider.problem}" if token_provider.problem else message, fix=token_provider.advice
    )


async def examine(
    connector: Connector, session: Session, doors: list[ProtectedRequest], *, proven: bool, guessing: bool = False
) -> Findings:
    """`proven` says that the doors open to the user's credentials, and `guessing` that the session's revision
    is unknown, and may be changed to fit. Raises NotSent."""
    for rule in auth.UNJUDGED:
        yield rule.skipped(rule.detail.removeprefix("Not judged: ").removesuffix("."))
    bare = {door: await door.knock("no token", anonymous(connector)) for door in doors}
    shut = [door for door, exchange in bare.items() if not was_served(exchange)]
    # A tool's own failure, or a server's bad moment, is no guard.
    shut = [door for door in shut if bare[door].http_refused or bare[door].error is not None]
    if shut and proven and status_of(bare[shut[0]]) != 401:
        proven = was_served(await shut[0].knock("the real token", None))
    if not shut:
        for finding in _skips((*auth.OF_TOKENS, *auth.OF_OAUTH), "no request that we may send needs a token"):
            yield finding
        return
    from mcproof.client.auth.discovery import Discovery
    from mcproof.probes.auth import metadata

    async with aclosing(Discovery(connector.server, connector.spend)) as discovery:
        refusal = bare[shut[0]].http
        published = await metadata.Published.by(discovery, bearer_challenge(refusal.headers if refusal else {}))
        if published.only_the_old_way and guessing:
            # Its revision cannot be asked for, and in this one it would be right.
            session.revision = _OLDEST_WITH_OAUTH
        tokens = Tokens(connector, shut[:2], oauth=published.follows_oauth, proven=proven)
        for door, exchange in bare.items():
            if door in shut and not (door.in_session and door is not shut[0] and status_of(exchange) in (403, 404)):
                yield tokens.judge(auth.NO_TOKEN, exchange)
            elif door.in_session and doors[0] in shut and not doors[0].in_session and was_served(exchange):
                message = f"{drew(exchange)}, on the strength of its session alone"
                gravest = Verdict.FAIL if published.follows_oauth else Verdict.WARN
                yield auth.NO_TOKEN.broken(message, exchange, cause="session", subject="", at_most=gravest)
        stages = [tokens.made_up(), tokens.supplied(shut[2:])]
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
