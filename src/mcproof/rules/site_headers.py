"""The security headers of a web page, read as a browser reads them. Only `audit headers` judges these."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mcproof.model.rule import Finding, Rule
from mcproof.model.text import quote
from mcproof.rules.table import MUST, rule

#: What is wrong with a header's values, as verb phrases.
_Problems: TypeAlias = Iterator[str]
_Policy: TypeAlias = dict[str, list[str]]

_YEAR = 365 * 24 * 3600
_ANY_HOST = re.compile(r"https?:|(?:https?://)?\*(?::[\d*]+)?(?:/.*)?")
_REFERRER_POLICIES = (
    *("no-referrer", "same-origin", "origin", "strict-origin"),
    *("origin-when-cross-origin", "strict-origin-when-cross-origin"),
)
_LEAKY_REFERRER_POLICIES = ("unsafe-url", "no-referrer-when-downgrade")

# A dictionary of RFC 8941, with the values that an allowlist can have.
_KEY = r"[a-z*][a-z0-9_.*-]*"
_STRING = r'"(?:[^"\\]|\\["\\])*"'
_BARE = rf"(?:{_STRING}|[A-Za-z*][\w!#$%&'*+.^`|~:/-]*)"
_PARAMETERS = rf"(?:; *{_KEY}(?:=(?:{_BARE}|-?[\d.]+|\?[01]))?)*"
_ITEM = _BARE + _PARAMETERS
_MEMBER = rf"({_KEY})=({_BARE}|\( *(?:{_ITEM}(?: +{_ITEM})* *)?\)){_PARAMETERS}"


def _words(values: Sequence[str]) -> list[str]:
    return [word.strip().lower() for word in ",".join(values).split(",")]


def _content_policy(values: Sequence[str]) -> _Problems:
    policies: list[_Policy] = []
    for text in _words(values):
        directives = [directive.split() for directive in text.split(";") if directive.strip()]
        # Of two directives with one name, a browser uses the first.
        policies.append({name: sources for name, *sources in reversed(directives)})
    scripts = [_sources(policy, "script-src") for policy in policies]
    elements = [_sources(policy, "script-src-elem", "script-src") for policy in policies]
    ancestors = [policy["frame-ancestors"] for policy in policies if "frame-ancestors" in policy]
    # A browser enforces every policy, so a gap is open only if all of them leave it open.
    if all(sources is None for sources in scripts):
        yield "has no `script-src` or `default-src`"
    else:
        if all(map(_runs_scripts_of_any_host, elements)):
            yield "allows scripts from any host"
        if all(sources is None or "'unsafe-eval'" in sources for sources in scripts):
            yield "allows 'unsafe-eval'"
    if not any(_sources(policy, "object-src") in ([], ["'none'"]) for policy in policies):
        yield "does not set `object-src` to 'none'"
    if not ancestors:
        yield "has no `frame-ancestors`"
    elif all(map(_admits_any_host, ancestors)):
        yield "lets any host frame the page"


def _sources(policy: _Policy, *names: str) -> list[str] | None:
    return next((policy[name] for name in (*names, "default-src") if name in policy), None)


def _admits_any_host(sources: list[str]) -> bool:
    return any(map(_ANY_HOST.fullmatch, sources))


def _runs_scripts_of_any_host(sources: list[str] | None) -> bool:
    # Beside 'strict-dynamic', hosts are only a fallback for old browsers.
    return sources is None or (_admits_any_host(sources) and "'strict-dynamic'" not in sources)


def _transport_security(values: Sequence[str]) -> _Problems:
    # A browser uses only the first header, and none that repeats a directive.
    directives = [directive.strip().lower() for directive in values[0].partition(",")[0].split(";")]
    ages = [directive for directive in directives if directive.partition("=")[0].strip() == "max-age"]
    age = re.fullmatch(r'max-age\s*=\s*("?)([0-9]{1,30})\1', ages[0]) if len(ages) == 1 else None
    if age is None:
        yield "has no readable `max-age`"
    elif int(age[2]) < _YEAR:
        yield "has a `max-age` of under a year"


def _content_type_options(values: Sequence[str]) -> _Problems:
    if set(_words(values)) != {"nosniff"}:
        yield "is not `nosniff`"


def _frame_options(values: Sequence[str]) -> _Problems:
    words = set(_words(values))
    # Values that contradict each other make a browser refuse every frame.
    if words.isdisjoint({"deny", "sameorigin"}) and not ("allowall" in words and len(words) > 1):
        yield "refuses no frame"


def _referrer_policy(values: Sequence[str]) -> _Problems:
    known = [word for word in _words(values) if word in _REFERRER_POLICIES + _LEAKY_REFERRER_POLICIES]
    if not known:
        yield "names no policy that a browser knows"
    elif known[-1] in _LEAKY_REFERRER_POLICIES:
        yield "sends whole URLs to other origins"


def _permissions_policy(values: Sequence[str]) -> _Problems:
    text = ",".join(value for value in values if value.strip())
    if not text:
        yield "is empty"
        return
    # A comma inside a string does not separate members.
    members = [re.fullmatch(_MEMBER, member.strip()) for member in re.sub(_STRING, '""', text).split(",")]
    if not all(members):
        yield "has a member that does not parse, so a browser may ignore all of it"
    allowlists = {member[1]: member[2] for member in members if member}
    for feature, allowlist in allowlists.items():
        if "*" in (item.partition(";")[0] for item in allowlist.strip("()").split()):
            yield f"grants `{feature}` to every origin"


@dataclass(frozen=True)
class Header:
    name: str
    rule: Rule
    problems: Callable[[Sequence[str]], _Problems]


def _header(name: str, holds: str, value: str, problems: Callable[[Sequence[str]], _Problems], detail: str) -> Header:
    source = f"https://developer.mozilla.org/docs/Web/HTTP/Headers/{name}"
    fix = f"Set {name}: {value}"
    # With no transports, a rule applies to no MCP session, and so `check` leaves it out.
    made = rule(f"headers.{name.lower()}", MUST, "all", holds, fix=fix, source=source, transports=(), detail=detail)
    return Header(name, made, problems)


# fmt: off
HSTS = _header(
    "Strict-Transport-Security", "browsers keep to HTTPS for a year",
    "max-age=31536000; includeSubDomains", _transport_security,
    "Refused: no readable max-age, or one under a year. A loopback or http:// URL may lack the header.",
)
HEADERS = (
    _header(
        "Content-Security-Policy", "a page limits its scripts, its plugins and who frames it",
        "default-src 'self'; script-src 'self'; object-src 'none'; base-uri 'self'; form-action 'self'; "
        "frame-ancestors 'none'", _content_policy,
        "Refused: no script directive, scripts from any host, 'unsafe-eval', plugins other than 'none', and no "
        "frame-ancestors or one that admits any host.",
    ),
    HSTS,
    _header(
        "X-Content-Type-Options", "browsers do not guess a page's type", "nosniff", _content_type_options,
        "Refused: anything but nosniff.",
    ),
    _header(
        "X-Frame-Options", "other sites cannot frame a page", "DENY", _frame_options,
        "Refused: a value that refuses no frame, such as ALLOW-FROM, or ALLOWALL alone.",
    ),
    _header(
        "Referrer-Policy", "other sites do not learn a page's whole URL", "strict-origin-when-cross-origin",
        _referrer_policy, "Refused: unsafe-url, no-referrer-when-downgrade, or no policy that a browser knows.",
    ),
    _header(
        "Permissions-Policy", "no browser feature is granted to every origin",
        "camera=(), microphone=(), geolocation=(), payment=(), usb=()", _permissions_policy,
        "Refused: an empty value, a member that does not parse, or a feature granted to every origin.",
    ),
)
# fmt: on


def judge_headers(headers: Mapping[str, Sequence[str]], *, public_https: bool) -> Iterator[Finding]:
    """`headers` has every value of each header, by its name in lower case."""
    for header in HEADERS:
        values = headers.get(header.name.lower())
        if not values and header is HSTS and not public_https:
            yield header.rule.skipped("the header is not needed on loopback, and browsers ignore it on http://")
        elif not values:
            yield header.rule.broken(f"{header.name} is missing", cause="missing")
        elif problems := list(header.problems(values)):
            shown = quote(", ".join(values))
            yield from (header.rule.broken(f"{header.name} {problem}: {shown}", cause=problem) for problem in problems)
        else:
            yield header.rule.held
