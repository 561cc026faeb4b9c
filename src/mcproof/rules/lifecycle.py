"""Opening, versions and capabilities, in both eras."""

import re

from mcproof.model.exchange import Exchange, Frame, Kind, Session
from mcproof.model.results import Verdict
from mcproof.model.revisions import HANDSHAKE, META_PREFIX, MODERN, REVISIONS
from mcproof.model.values import as_object, as_text
from mcproof.model.words import quote
from mcproof.rules.asking import CAPABILITY_OF, ROOTS
from mcproof.rules.table import ADVICE, MUST, SHOULD, Judgement, on_message, on_result, rule

# fmt: off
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
    "lifecycle.version-counter-offer", MUST, HANDSHAKE, "an unknown version draws an offer of a real one",
    fix="Keep a list of the versions that the server supports, and answer any other with the newest of them.",
    source="basic/lifecycle#version-negotiation",
    detail="An error instead of an offer is a warning, because the specification shows one as an example.",
)
VERSION_LATEST = rule(
    "lifecycle.version-latest", SHOULD, HANDSHAKE, "the version offered instead is the newest",
    fix="Answer an unknown version with the newest one that the server supports.",
    source="basic/lifecycle#version-negotiation",
)
QUIET_UNTIL_INITIALIZED = rule(
    "lifecycle.quiet-until-initialized", SHOULD, HANDSHAKE, "no request comes before `initialized`",
    fix="Wait for `notifications/initialized` before asking the client for anything.",
    source="basic/lifecycle#initialization",
)
NEGOTIATED_ONLY = rule(
    "lifecycle.negotiated-only", MUST, "2025-06-18..2025-11-25", "only negotiated capabilities are used",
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
    fix=f"Put the server's `name` and `version` under `{META_PREFIX}serverInfo` in each result's `_meta`.",
    source="basic#_meta",
    detail="A SHOULD that a server may be configured not to follow, so this is a note.",
)
EXTENSION_ID = rule(
    "extension.id-format", MUST, MODERN, "extensions have well-formed, prefixed names",
    fix="Name an extension like `com.example/feature`.",
    source="basic/versioning#extension-negotiation",
)
# fmt: on

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_EXTENSION = re.compile(rf"{_LABEL}(?:\.{_LABEL})*/(?:[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)?", re.ASCII)
#: Never published, but the TypeScript SDK has always accepted it.
_DRAFT = "2024-10-07"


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
    judged = NEGOTIATED_ONLY if NEGOTIATED_ONLY.applies(session) else NEGOTIATED_ONLY_EARLY
    if method == ROOTS and judged is NEGOTIATED_ONLY_EARLY:
        # `roots.capability-checked` says the same, as firmly.
        return None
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
    # The SDKs send whatever a tool asks for. That shows when we come as a client with no capabilities.
    sdk = frame.kind is Kind.REQUEST and not session.client_capabilities
    return judged.broken(message, frame.exchange, cause=method, sdk=sdk, seen=frame.value)


@on_result(SERVER_INFO)
def names_itself(exchange: Exchange, session: Session) -> Judgement:
    if f"{META_PREFIX}serverInfo" in as_object(as_object(exchange.result).get("_meta")):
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
