"""Shows a protected request each kind of bad credential, and judges what it draws."""

from collections.abc import Iterator

from mcproof.client.opening import Dialer
from mcproof.heuristics.secrets import credential_headers
from mcproof.model.auth import bearer_challenge
from mcproof.model.exchange import Exchange
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import INSECURE, is_confidential
from mcproof.model.words import series
from mcproof.rules import auth
from mcproof.techniques.auth.doors import Credentials, Door, status_of, was_served
from mcproof.techniques.probes.base import Findings, outcome_of

_MADE_UP = "mcproof0made0up0token0123456789abcdef0123"
_UNDECIDED = (0, 408, 429, 502, 503, 504)


def real_credentials(dialer: Dialer) -> dict[str, str]:
    grant = dialer.keeper.grant if dialer.keeper else None
    return {"Authorization": f"Bearer {grant.access_token}"} if grant else credential_headers(dialer.server)


def anonymous(dialer: Dialer) -> Credentials:
    return dict.fromkeys(real_credentials(dialer))


def drew(exchange: Exchange) -> str:
    status = f"HTTP {status_of(exchange)}" if exchange.http_refused else outcome_of(exchange)
    return f"{exchange.description} " + ("was served" if was_served(exchange) else f"drew {status}")


class Tokens:
    """`doors` are the requests that were refused with no credentials."""

    def __init__(self, dialer: Dialer, doors: list[Door], *, oauth: bool, proven: bool) -> None:
        """`proven` says that the same requests succeed with the user's credentials."""
        self._dialer = dialer
        self._doors = doors
        self._oauth = oauth
        self._proven = proven
        self._real = real_credentials(dialer) or {"Authorization": "Bearer "}
        #: The 401s that were drawn.
        self.challenged: list[Exchange] = []

    def judge(self, rule: Rule, exchange: Exchange, *also: int, gravest: Verdict = Verdict.FAIL) -> Finding:
        """Judge a request that should draw 401. `gravest` is for a refusal of another kind."""
        status = status_of(exchange)
        if was_served(exchange):
            return rule.broken(drew(exchange), exchange, cause="served", subject="")
        if status == 401:
            self.challenged.append(exchange)
        if status in (401, *also):
            return rule.held
        if status in _UNDECIDED or not exchange.refused or not (self._proven or status == 500):
            return rule.undecided(f"{drew(exchange)}, which may have another cause", exchange, "")
        if not self._oauth:
            gravest = Verdict.WARN if status >= 500 else Verdict.NOTE
        elif status == 400 or not exchange.http_refused:
            # It may have taken the token for malformed, or ask for a sign-in by a convention of some host's.
            gravest = Verdict.WARN
        return rule.broken(drew(exchange), exchange, cause="status", subject="", at_most=gravest)

    def _bearing(self, token: str) -> dict[str, str]:
        """The token, wherever the real one goes."""
        return {name: _scheme(name, value) + token for name, value in self._real.items()}

    async def made_up(self) -> Findings:
        for door in self._doors:
            credentials = self._bearing(_MADE_UP)
            if self._real.get("Authorization", "").lower().startswith("basic "):
                credentials = {"Authorization": "Basic bWNwcm9vZjptYWRlLXVw"}
            yield self._in(door, auth.INVALID_TOKEN, await door.knock("a made-up token", credentials))
        if "Authorization" not in self._real:
            yield auth.MALFORMED.skipped("the server's credentials are in another header")
            return
        for value in ("Bearer", "Bearer two words"):
            exchange = await self._doors[0].knock(f"`Authorization: {value}`", {"Authorization": value})
            yield self.judge(auth.MALFORMED, exchange, 400, gravest=Verdict.WARN)

    def _in(self, door: Door, rule: Rule, exchange: Exchange) -> Finding:
        # A server that binds a session to its owner may say that it knows no such session.
        if door.in_session and door is not self._doors[0] and status_of(exchange) in (403, 404):
            return rule.held
        return self.judge(rule, exchange)

    async def supplied(self, others: list[Door]) -> Findings:
        """Try the user's bad tokens. A narrow one also goes to the `others`, which may need more scope."""
        given, door = self._dialer.server.auth, self._doors[0]
        for rule, what, token, flag in (
            (auth.EXPIRED, "the expired token", given.expired_token, "--expired-token-env"),
            (auth.AUDIENCE, "another server's token", given.wrong_audience_token, "--wrong-audience-token-env"),
        ):
            if token is None:
                yield rule.skipped(f"it needs such a token: name one with {flag}")
            else:
                yield self.judge(rule, await door.knock(what, self._bearing(token)))
        yield await self._near_miss(door)
        for finding in await self._narrow(given.narrow_token, [*self._doors, *others]):
            yield finding

    async def _near_miss(self, door: Door) -> Finding:
        rule, keeper = auth.NEAR_MISS, self._dialer.keeper
        if not self._dialer.server.auth.near_miss:
            return rule.skipped("most of the real token could reach the server's logs; allow it with --near-miss")
        if not self._proven or keeper is None or not is_confidential(keeper.url):
            return rule.skipped(INSECURE if self._proven else "it needs a token that works")
        credentials = {}
        for name, value in self._real.items():
            token = value.removeprefix(scheme := _scheme(name, value))
            # The last character of base64 has spare bits, so a change there may decode to the same token.
            at = max(len(token.rstrip("=")) - 2, 0)
            changed = token[:at] + ("0" if token[at : at + 1] != "0" else "1") + token[at + 1 :]
            keeper.hide(changed, "a near miss of the token")
            credentials[name] = scheme + changed
        return self.judge(rule, await door.knock("one character of the token changed", credentials))

    async def _narrow(self, token: str | None, doors: list[Door]) -> list[Finding]:
        rule, other = auth.INSUFFICIENT, auth.SCOPE_CHALLENGE
        if token is None:
            return [each.skipped("it needs such a token: name one with --narrow-token-env") for each in (rule, other)]
        for door in doors:
            exchange = await door.knock("the narrow token", self._bearing(token))
            if not was_served(exchange):
                break
        status, challenge = status_of(exchange), bearer_challenge(exchange.http.headers if exchange.http else {})
        # A session that another token opened may be refused for that alone.
        foreign = door.in_session and challenge.get("error") != "insufficient_scope"
        if status == 403 and not foreign:
            return [rule.held, *(_scope_challenge(exchange, challenge) if self._oauth else ())]
        unmet = other.skipped("the narrow token drew no 403 for its scope")
        if not exchange.http_refused or status in _UNDECIDED or foreign:
            return [rule.undecided(f"{drew(exchange)}, so its scope was not shown to be lacking", exchange, ""), unmet]
        gravest = Verdict.WARN if self._oauth else Verdict.NOTE
        return [rule.broken(drew(exchange), exchange, subject="", at_most=gravest), unmet]


def _scheme(name: str, value: str) -> str:
    scheme, space, _ = value.partition(" ")
    if name == "Cookie":
        return f"{value.partition('=')[0]}="
    return f"{scheme} " if space else ""


def _scope_challenge(exchange: Exchange, challenge: dict[str, str]) -> Iterator[Finding]:
    lacking = [f"`{name}`" for name in ("scope", "resource_metadata") if not challenge.get(name)]
    if challenge.get("error") != "insufficient_scope":
        lacking.insert(0, '`error="insufficient_scope"`')
    if lacking:
        message = f"the challenge of the 403 lacks {series(lacking)}"
        yield auth.SCOPE_CHALLENGE.broken(message, exchange, subject="", sdk=lacking == ["`scope`"])
    else:
        yield auth.SCOPE_CHALLENGE.held
