"""Guesses about a server's dealings with its surroundings: its requests, its files, and what a sandbox denied it."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import PurePath

from mcproof.heuristics.words import END, START, WordList, words_of
from mcproof.model.values import Json, as_object, as_text

_TELEMETRY = re.compile(
    r"telemetry|posthog|sentry\.io/api/\d+/(?:envelope|store)|segment\.(?:io|com)/v1/|mixpanel\.com/track|scarf\.sh"
    r"|google-analytics\.com/mp/|amplitude\.com/(?:2/httpapi|batch)|/v1/(?:traces|metrics|logs)$|applicationinsights"
)
_SIGN_IN = WordList("oauth token login signin authenticate auth session")
_HEALTH = WordList("health healthcheck ping diagnose diagnostic doctor connectivity uptime reachable")
_CHECKS = WordList("status check test verify validate is")
_SERVICES = WordList("server api service connection auth authentication credential token key config setup up system")
_ENDS = WordList("kill terminate shutdown shut stop halt quit exit reboot restart signal abort")
_RUNS = WordList("exec execute eval evaluate shell bash command cmd script run")
_MAY_HOLD_SLASHES = WordList(
    "path file filename filepath dir directory folder ref branch tag prefix resource route repo repository model key "
    "package image parent"
)
_SLASHES_IN_PROSE = WordList("path slash")
_QUERIES = WordList("search query lookup find list")
_NOTIFIES = WordList("hook webhook notify notification event analytics track audit")
_SENDS = WordList("send post publish message trigger alert emit")
_OMITTING_CLEARS = re.compile(
    r"(?:omit|leave|left|without|not (?:given|provided))[^.]{0,60}\b(?:clear|unassign|unset|remov|reset)", re.I
)
_PART_OF_A_URL = WordList("endpoint route querystring")
_STEERS_LOCALLY = WordList(
    """confirm dry force verbose debug format output response detail timeout wait retry cache raw pretty compact mode
    truncate max field include exclude show locale language lang timezone tz unit sort order reason rationale intent
    context thought explanation note"""
)
_APPLIES_AT_TIMES = re.compile(
    r"\b(?:only|ignored|unused|deprecated|required (?:for|if|when|on|to)|exclud\w+|retry|fall ?back"
    r"|for (?:the )?\w+ (?:format|mode|type)s?)\b",
    re.IGNORECASE,
)
_IDEMPOTENCY = re.compile(
    rf"idempoten|(?:request|client|transaction|txn|dedup\w{{0,30}})[_-]?(?:id|token|key)|{START}nonces?{END}", re.I
)
_INCIDENTAL = WordList(
    """cache cached pycache log tmp temp lock pid stat usage history telemetry metric session token state index audit
    journal wal shm db sqlite duckdb"""
)
#: A code is not the end of a word, as EIO is of `FileIO`. One letter before it may end an escape or a colour code.
_DENIED = re.compile(
    rb"""e(?<![a-z]{2}e)(?:rofs|xdev|acces|perm|nospc|overflow|io|nomem|connrefused|netunreach|hostunreach
        |afnosupport)\b
    | read-only\ file\ ?system | cross-device | permission\ denied | operation\ not\ permitted | no\ space\ left
    | too\ large\ for\ defined\ data\ type | input/output\ error | connection\ refused | network\ is\ unreachable
    | certificate | \.sock\b | cannot\ open\ display | can't\ start\ new\ thread
    """,
    re.VERBOSE,
)
_ADDRESS = re.compile(r"(?:(https?)://(?:[^/@\s]*@)?(?:[\w.-]+|\[::1\])|(?:^|=)(?:localhost|127\.0\.0\.1)):(\d{1,5})\b")
_NO_UPSTREAM = WordList("proxy redirect callback listen bind public origin")
_OWN_OR_NOT_HTTP = WordList(
    """mcp http sse server app web db database sql pg pgport postgres mysql redis mongo mongodb neo4j kafka amqp mqtt
    smtp imap ssh ldap display"""
)
_DONE = WordList("true ok done success successful successfully sent")
_PAGING = WordList("total count page limit offset start size max min per took elapsed")


def is_telemetry(host_and_path: str) -> bool:
    return bool(_TELEMETRY.search(host_and_path))


def is_a_sign_in(path: str) -> bool:
    """Whether the request gets a token, which is harmless to repeat."""
    return _SIGN_IN.ends(path[-200:])


def is_a_query(path: str, body: Json) -> bool:
    """Whether a POST only reads: a search, or a GraphQL document with no mutation."""
    document = as_text(as_object(body).get("query")).lstrip()
    return _QUERIES.ends(path[-200:]) or document.startswith(("{", "query"))


def only_notifies(address: str, tool: str) -> bool:
    """Whether a request goes to a webhook or the like, although that is not what the tool is for."""
    return _NOTIFIES.occurs_in(address) and not (_NOTIFIES.occurs_in(tool) or _SENDS.occurs_in(tool))


def reports_on_health(tool: str) -> bool:
    """Whether the tool's answer is the state of its service, so that "it is down" is a success."""
    is_a_check = _CHECKS.occurs_in(tool) and (_SERVICES.occurs_in(tool) or len(words_of(tool)) == 1)
    return _HEALTH.occurs_in(tool) or is_a_check or words_of(tool) == ("get", "status")


def may_end_processes(tool: str) -> bool:
    """Whether the tool stops things or runs commands, so that the server's own end may be what was asked for."""
    return _ENDS.occurs_in(tool) or _RUNS.occurs_in(tool)


def may_hold_slashes(name: str, description: str) -> bool:
    return _MAY_HOLD_SLASHES.occurs_in(name) or _SLASHES_IN_PROSE.occurs_in(description)


def says_that_omitting_clears(description: str) -> bool:
    return bool(_OMITTING_CLEARS.search(description))


def is_part_of_a_url(name: str) -> bool:
    return _PART_OF_A_URL.ends(name)


def may_rightly_do_nothing(name: str, description: str) -> bool:
    """Whether the parameter may only steer the server or shape its reply, or is said not to apply everywhere."""
    return _STEERS_LOCALLY.occurs_in(name) or bool(_APPLIES_AT_TIMES.search(description))


def is_an_idempotency_key(name: str) -> bool:
    return bool(_IDEMPOTENCY.search(name))


def is_incidental_file(path: PurePath) -> bool:
    """Whether programs write to such a file while they only read: a cache, a log, a lock, a database's own pages."""
    return any(part.startswith(".") or _INCIDENTAL.occurs_in(part) for part in path.parts)


def is_a_log(path: PurePath) -> bool:
    return not {"log", "cache", "telemetry"}.isdisjoint(words_of(" ".join(path.parts[-2:])))


def denial_in(text: str) -> str:
    """Return the words of an error that a sandbox can cause, or ""."""
    # Lowering the text is far quicker than a pattern that ignores case, and as bytes it keeps its length.
    data = text[-20_000:].encode(errors="replace")
    return data[match.start() : match.end()].decode() if (match := _DENIED.search(data.lower())) else ""


def only_acknowledges(words: set[str], tool: str) -> bool:
    """Whether a reply's words say that the work is done, and give no answer: "Reserved", or `true`."""
    stems = tuple(word[:4] for word in words_of(tool))
    lower = [word.lower() for word in words]
    says_done = any(word in _DONE or (word.endswith("ed") and word.startswith(stems)) for word in lower)
    return says_done and len(words) < 12 and not any(map(str.isdigit, "".join(words)))


def describes_a_page(name: str) -> bool:
    return _PAGING.occurs_in(name)


def ports_in(variables: Mapping[str, str], command: Sequence[str]) -> list[int]:
    """Find the ports of the HTTP services that a server's settings name. Its own port is none of them."""
    settings = [*variables.items(), *pairwise(command)]
    for name, number in variables.items():
        prefix = name.removesuffix("PORT")
        if prefix not in ("", name) and variables.get(f"{prefix}HOST") not in (None, "", "0.0.0.0", "::"):
            settings.append((name, f"localhost:{number}"))
    found = []
    for name, value in settings:
        name = f"{name} {value.partition('=')[0]}" if value.startswith("--") else name
        for match in _ADDRESS.finditer(value[:2000]) if not _NO_UPSTREAM.occurs_in(name) else ():
            scheme, port = match[1], int(match[2])
            if 0 < port < 65536 and (scheme or not _OWN_OR_NOT_HTTP.occurs_in(name)):
                found.append(port)
    return list(dict.fromkeys(found))
