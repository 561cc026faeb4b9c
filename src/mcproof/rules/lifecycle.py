"""The lifecycle: the handshake, discovery, versions, capabilities and shutdown."""

import re

from mcproof.model import codes
from mcproof.model.exchange import Exchange, Frame, Kind, Phase, Session
from mcproof.model.protocol import HANDSHAKE, MODERN, REVISIONS, SERVER_INFO_KEY, is_modern
from mcproof.model.results import Verdict
from mcproof.model.text import quote
from mcproof.model.values import as_object, as_text, strings_in
from mcproof.rules import reply_errors
from mcproof.rules.client_requests import CAPABILITY_OF, ROOTS
from mcproof.rules.meta import LABEL, NAME
from mcproof.rules.table import (
    ADVICE,
    MINOR_MUST,
    MUST,
    SHOULD,
    Judgement,
    on_error,
    on_exchange,
    on_message,
    on_result,
    rule,
)

#: An extension is named like a `_meta` key with a prefix.
_EXTENSION = re.compile(rf"{LABEL.pattern}(?:\.{LABEL.pattern})*/{NAME.pattern}", re.ASCII)
#: Never published, but the TypeScript SDK has always accepted it.
_DRAFT = "2024-10-07"
_DEMAND_FOR_A_HANDSHAKE = re.compile(
    r"\binitialize\W{0,2}(?:request |handshake )?(?:is required|required|first|must)"
    r"|\b(?:before|during) (?:session )?initiali[sz]ation\b"
    r"|^(?:\w[\w ]*: )?(?:server|session|connection|client) (?:is |has )?not (?:been |yet )?initiali[sz]ed",
    re.IGNORECASE,
)

DATE = re.compile(r"\d{4}-\d\d-\d\d")

# fmt: off
# The opening exchange, and the use of what was negotiated in it.
INITIALIZE_RESULT = rule(
    "lifecycle.initialize-result", MUST, HANDSHAKE, "the `initialize` result is complete",
    fix="Return `protocolVersion`, `capabilities`, and `serverInfo` with a `name` and a `version`.",
    source="basic/lifecycle#initialization",
)
VERSION_ECHOED = rule(
    "lifecycle.version-echoed", MUST, HANDSHAKE, "a supported version is accepted as asked",
    fix="If the client's `protocolVersion` is one that the server supports, answer with that one.",
    source="basic/lifecycle#version-negotiation",
)
VERSION_COUNTER_OFFER = rule(
    "lifecycle.version-counter-offer", MUST, HANDSHAKE, "an unknown version gets an offer of a real one",
    fix="Keep a list of the versions that the server supports, and answer any other with the newest of them.",
    source="basic/lifecycle#version-negotiation",
    detail="An error instead of an offer is a warning, because the specification shows one as an example.",
)
VERSION_LATEST = rule(
    "lifecycle.version-latest", ADVICE, HANDSHAKE, "the version offered instead is the newest",
    fix="Answer an unknown version with the newest one that the server supports.",
    source="basic/lifecycle#version-negotiation",
    detail="A SHOULD, but it takes a revision that does not exist to show it, so this is a note.",
)
QUIET_UNTIL_INITIALIZED = rule(
    "lifecycle.quiet-until-initialized", SHOULD, HANDSHAKE, "no request comes before `initialized`",
    fix="Wait for `notifications/initialized` before asking the client for anything.",
    source="basic/lifecycle#initialization",
)
NEGOTIATED_ONLY = rule(
    "lifecycle.negotiated-only", MINOR_MUST, "2025-06-18..2025-11-25", "only negotiated capabilities are used",
    fix="Check the client's capabilities before a request, and declare `listChanged` before announcing changes.",
    source="basic/lifecycle#operation",
)
NEGOTIATED_ONLY_EARLY = rule(
    "lifecycle.negotiated-only-early", SHOULD, "2024-11-05..2025-03-26", NEGOTIATED_ONLY.name,
    fix=NEGOTIATED_ONLY.fix,
    source="basic/lifecycle#operation",
)
PING = rule(
    "ping.empty-result", MUST, HANDSHAKE, "`ping` is answered with an empty result",
    fix="Answer `ping` with the result {}. Hosts use it to tell whether a server is alive.",
    source="basic/utilities/ping#behavior-requirements",
)
DISCOVER_RESULT = rule(
    "discover.result-shape", MUST, MODERN, "the `server/discover` result is complete",
    fix="Return `supportedVersions`, `capabilities`, `resultType`, `ttlMs` and `cacheScope`.",
    source="server/discover#discoverresult",
)
SERVER_INFO = rule(
    "version.server-info", ADVICE, MODERN, "each result names the server",
    fix=f"Put the server's `name` and `version` under `{SERVER_INFO_KEY}` in each result's `_meta`.",
    source="basic#_meta",
    detail="A SHOULD that a server may be configured not to follow, so this is a note.",
)
EXTENSION_ID = rule(
    "extension.id-format", MINOR_MUST, MODERN, "extensions have well-formed, prefixed names",
    fix="Name an extension like `com.example/feature`.",
    source="basic/versioning#extension-negotiation",
)

# Discovery, and the version and identity that each request of 2026-07-28 carries.
DISCOVER_IMPLEMENTED = rule(
    "discover.implemented", MUST, MODERN, "`server/discover` is served",
    fix="Answer `server/discover` with `supportedVersions` and `capabilities`. Clients open with it.",
    source="server/discover",
)
VERSIONS_HONEST = rule(
    "discover.versions-honest", SHOULD, MODERN, "a version that the server lists is accepted",
    fix="List only the versions that the server serves.",
    source="server/discover#discoverresult",
)
UNSUPPORTED_ERROR = rule(
    "version.unsupported-error", MUST, MODERN, "an unknown version gets -32022 and the supported ones",
    fix="Check each request's version, and answer -32022 with `data.supported` and `data.requested`.",
    source="basic/versioning#protocol-version-negotiation",
    detail="Over stdio it is a warning if a new process refuses the version, as a newer client would open with it.",
)
META_REQUIRED = rule(
    "version.meta-required", MINOR_MUST, MODERN, "a request with no version or no capabilities gets -32602",
    fix="Check that `_meta` has the protocol version and the client's capabilities, and answer -32602 if not.",
    source="basic#_meta",
    detail="A request with no version may also be taken for one of an older revision.",
)
CLIENT_INFO_OPTIONAL = rule(
    "version.client-info-optional", SHOULD, MODERN, "a request need not name its client",
    fix="Serve a request whose `_meta` has no `clientInfo`.",
    source="basic#_meta",
)
CLIENT_INFO_INERT = rule(
    "version.client-info-inert", SHOULD, MODERN, "the client's name makes no difference",
    fix="Use `clientInfo` only for logs and display. Go by capabilities to decide what to offer.",
    source="basic#_meta",
    detail="One listing is compared under two names. A server may still treat some third name specially.",
)
STATELESS = rule(
    "version.stateless", MUST, MODERN, "no request depends on an earlier one",
    fix="Read the version and the capabilities from each request, and keep neither.",
    source="basic#statelessness",
    detail="It fails when a request is refused for lack of `initialize`, and the tools are then tested in the "
    "older revision. Serving a request with an empty `_meta` is a warning.",
)
INITIALIZE_NAMES_VERSIONS = rule(
    "version.initialize-names-versions", SHOULD, MODERN, "a refusal of `initialize` names the server's versions",
    fix="Name the supported versions in the error. It is all that the user of an older client gets to see.",
    source="basic/versioning#backward-compatibility-with-initialization-based-versions",
)
UNADVERTISED_METHOD = rule(
    "capability.unadvertised-method", ADVICE, MODERN, "a method of an undeclared capability gets -32601",
    fix="Answer -32601 to the methods of a capability that the server does not declare.",
    source="basic#error-codes",
    detail="No conforming client sends such a request, so this is a note.",
)

# How a server that mcproof started shuts down.
EXITS_ON_SIGNAL = rule(
    "server.exits-on-signal", SHOULD, "all", "the server is gone within 5 s of SIGTERM and of SIGINT",
    fix="If you handle the signal, finish the handler by exiting, and put a time limit on the clean-up. "
    "Otherwise hosts and service managers have to kill the server, and Ctrl-C does nothing.",
    source="basic/transports/stdio#shutdown",
    detail="Only for a server that mcproof started, once a run, and not on Windows. The signal goes to the "
    "launcher and all its descendants. stdin stays open and gets further requests, so a process that leaves "
    "only when its read of stdin returns is not faulted. The exit status and last output are not judged.",
)
# fmt: on


def is_real_version(version: object) -> bool:
    return version in (*REVISIONS, _DRAFT)


@on_result(INITIALIZE_RESULT, "initialize")
def offers_a_real_version(exchange: Exchange, session: Session) -> Judgement:
    asked, offered = exchange.params.get("protocolVersion"), as_object(exchange.result).get("protocolVersion")
    if not isinstance(offered, str) or is_real_version(offered) or offered == asked:
        return None
    message = f"`protocolVersion` is {quote(offered)}, which is no revision that we know"
    fix = "Answer with a published revision, such as 2025-11-25. Clients hang up on any other."
    return INITIALIZE_RESULT.broken(message, exchange, cause="unknown revision", at_most=Verdict.WARN, fix=fix)


@on_message(QUIET_UNTIL_INITIALIZED)
def waits_for_initialized(frame: Frame, session: Session) -> Judgement:
    method = frame.value["method"]
    if session.initialized or frame.kind is not Kind.REQUEST or method == "ping":
        return None
    return QUIET_UNTIL_INITIALIZED.broken(f"{quote(method)} came first", frame.exchange, seen=frame.value)


@on_message(NEGOTIATED_ONLY, NEGOTIATED_ONLY_EARLY)
def keeps_to_capabilities(frame: Frame, session: Session) -> Judgement:
    method = as_text(frame.value["method"])
    if method == ROOTS:
        # `roots.capability-checked` judges that request.
        return None
    judged = NEGOTIATED_ONLY if NEGOTIATED_ONLY.applies(session) else NEGOTIATED_ONLY_EARLY
    if frame.kind is Kind.REQUEST and method in CAPABILITY_OF:
        allowed = CAPABILITY_OF[method] in session.client_capabilities
        problem = f"the client did not declare `{CAPABILITY_OF[method]}`"
    elif changed := re.fullmatch(r"notifications/(tools|resources|prompts)/list_changed", method):
        allowed = session.offers(changed[1], "listChanged")
        problem = f"it did not declare `{changed[1]}.listChanged`"
    else:
        return None
    if allowed:
        return judged.held
    message = f"the server sent `{method}`, though {problem}"
    return judged.broken(message, frame.exchange, cause=method, seen=frame.value)


@on_result(SERVER_INFO)
def names_itself(exchange: Exchange, session: Session) -> Judgement:
    if SERVER_INFO_KEY in as_object(as_object(exchange.result).get("_meta")):
        return SERVER_INFO.held
    return SERVER_INFO.broken("results do not name the server", exchange, subject="")


@on_result(EXTENSION_ID, "server/discover")
def extension_names(exchange: Exchange, session: Session) -> Judgement:
    capabilities = as_object(as_object(exchange.result).get("capabilities"))
    return [
        EXTENSION_ID.held
        if _EXTENSION.fullmatch(name)
        else EXTENSION_ID.broken(f"an extension is named {quote(name)}", exchange, cause=name)
        for name in as_object(capabilities.get("extensions"))
    ]


@on_exchange(STATELESS)
def needs_no_handshake(exchange: Exchange, session: Session) -> Judgement:
    # A service behind the server may also be "not initialized", which comes as an internal error or a result.
    if exchange.error is None or exchange.intent.violates_protocol or exchange.code == codes.INTERNAL_ERROR:
        return None
    if not reply_errors.unechoed(_DEMAND_FOR_A_HANDSHAKE.search, exchange.complaint[:300], exchange):
        return None
    session.lasting[STATELESS.id] = True
    message = f"it offers {session.revision}, which has no handshake, but refuses `{exchange.method}` without one"
    fix = f"Serve requests without the data of `initialize`, or leave {session.revision} out of `supportedVersions`."
    return STATELESS.broken(message, exchange, cause="handshake", subject="", fix=fix)


def demands_a_handshake(session: Session) -> bool:
    """Whether the server refuses requests in this session's revision, and serves them only after `initialize`."""
    return session.modern and STATELESS.id in session.lasting


@on_error(INITIALIZE_NAMES_VERSIONS, "initialize")
def names_its_versions(exchange: Exchange, session: Session) -> Judgement:
    # Only a refusal at start-up shows that the server lacks the handshake. Later, one that has it may refuse too.
    if exchange.intent.phase is not Phase.START:
        return None
    if any(is_modern(date) for text in strings_in(exchange.error) for date in DATE.findall(text)):
        return INITIALIZE_NAMES_VERSIONS.held
    return INITIALIZE_NAMES_VERSIONS.broken("`initialize` is refused, and the error names no version to use", exchange)
