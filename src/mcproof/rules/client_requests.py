"""How a server asks the client for input: sampling, elicitation and roots."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from mcproof.heuristics.secrets import asks_for_a_credential
from mcproof.model import codes
from mcproof.model.exchange import Exchange, Frame, Kind, Session
from mcproof.model.protocol import CAPABILITIES_KEY, MODERN
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.server import Transport
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_list, as_object, as_text, objects_in, strings_in
from mcproof.rules.table import (
    ADVICE,
    MINOR_MUST,
    MUST,
    SHOULD,
    Judgement,
    on_exchange,
    on_frame,
    on_message,
    on_result,
    rule,
)

ELICITATION, SAMPLING, ROOTS = "elicitation/create", "sampling/createMessage", "roots/list"
CAPABILITY_OF = {ELICITATION: "elicitation", SAMPLING: "sampling", ROOTS: "roots"}
_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_MAY_NOT_ASK = ("server/discover", "completion/complete", "subscriptions/listen")

_BY_NAME = "A MUST, but judged by names alone, so this is a note."

_LOOPBACK = re.compile(r"(?:.*\.)?localhost|127(?:\.\d+){3}|::1")

# fmt: off
# Any request for input, sent as a request or in an `input_required` result.
REQUEST_KINDS = rule(
    "mrtr.request-kinds", MUST, MODERN, "`inputRequests` holds only elicitation, sampling and roots requests",
    fix="Map each key of `inputRequests` to an object with one of those three methods and its params.",
    source="basic/patterns/mrtr#server-requirements-basic-workflow",
)
ALLOWED_METHODS = rule(
    "mrtr.allowed-methods", MUST, MODERN, "only a call, a prompt or a read asks for input",
    fix="Return `input_required` only from `tools/call`, `prompts/get` and `resources/read`.",
    source="basic/patterns/mrtr#supported-requests",
)
NOT_EMPTY = rule(
    "mrtr.not-empty", MUST, MODERN, "an `input_required` result has requests or state",
    fix="Put `inputRequests`, `requestState` or both in the result.",
    source="basic/patterns/mrtr#server-requirements-basic-workflow",
)
KEYS_UNIQUE = rule(
    "mrtr.keys-unique", MUST, MODERN, "the keys of `inputRequests` are distinct",
    fix="Give each request a key of its own. A JSON parser keeps only one of two.",
    source="basic/patterns/mrtr#server-requirements-basic-workflow",
)
DECLARED_ONLY = rule(
    "mrtr.declared-only", MUST, MODERN, "only input that the client declared is asked for",
    fix="Check the request's `clientCapabilities` first. Do without what it lacks, or answer -32021.",
    source="basic/patterns/mrtr#server-requirements-basic-workflow",
    detail="A tool that asked for input is called again by a client that declares nothing.",
)
STATE_INTEGRITY = rule(
    "mrtr.state-integrity", MINOR_MUST, MODERN, "an altered `requestState` is refused",
    fix="Sign or encrypt `requestState`, as with an HMAC, and refuse one that fails the check.",
    source="basic/patterns/mrtr#server-requirements-basic-workflow",
    detail="A MUST where the state bears on access or on business logic, which does not show from outside. So it is "
    "a warning if the altered value comes back in the result, and a note if the call merely succeeds. Asking again "
    "counts as a refusal. Only read-only tools are tried.",
)
MISSING_NAMED = rule(
    "capability.missing-client-error", MINOR_MUST, MODERN, "error -32021 names the capabilities that are missing",
    fix='Make `data.requiredCapabilities` an object like `clientCapabilities`, such as {"elicitation": {}}.',
    source="basic#_meta",
)
MISSING_400 = rule(
    "http.missing-capability-400", MINOR_MUST, MODERN, "error -32021 has status 400",
    fix="Check the client's capabilities before the response begins, and send -32021 with status 400.",
    source="basic#_meta", transports=(Transport.HTTP,),
    detail="It is not judged after a notification on the same stream, when the status has already been sent.",
)
ROOTS_CHECKED = rule(
    "roots.capability-checked", SHOULD, "all", "roots are asked only of a client that has them",
    fix="Check that the client declared `roots` before asking for them.",
    source="client/roots#implementation-guidelines",
    covered_by=DECLARED_ONLY,
)
DEPRECATED = rule(
    "deprecated.not-adopted", ADVICE, MODERN, "sampling, roots and logging are not relied on",
    fix="In a new server, call a model directly, take paths as arguments, and log to stderr.",
    source="deprecated",
    detail="They still work, and a server's age does not show from outside, so this is a note. It is judged by "
    "use: SDKs declare `logging` for servers that never log.",
)

# Sampling: asking the client's model.
REQUEST_SHAPE = rule(
    "sampling.request-shape", MUST, "all", "a sampling request has messages and `maxTokens`",
    fix="Send `maxTokens`, and `messages` whose roles are `user` or `assistant`.",
    source="client/sampling",
)
TOOLS_DECLARED = rule(
    "sampling.tools-declared", MUST, "2025-11-25+", "tools are offered only to a client that takes them",
    fix="Check for `sampling.tools` before sending `tools` or `toolChoice`.",
    source="client/sampling#tools-in-sampling",
)
CONTEXT_DECLARED = rule(
    "sampling.context-declared", SHOULD, "2025-11-25+", "context is asked only of a client that offers it",
    fix="Leave `includeContext` out.",
    source="client/sampling#capabilities",
)
CONTEXT_AVOIDED = rule(
    "sampling.context-avoided", ADVICE, "2025-11-25+", "the deprecated `includeContext` values are avoided",
    fix="Leave `includeContext` out, and put what the model needs in `messages`.",
    source="client/sampling#capabilities",
    detail="They still work with a client that declares them, so this is a note.",
)
TOOL_RESULTS_ALONE = rule(
    "sampling.tool-results-alone", MUST, "2025-11-25+", "a message with tool results holds nothing else",
    fix="Put text and images in a message of their own.",
    source="client/sampling#tool-result-messages",
)
TOOL_USE_ANSWERED = rule(
    "sampling.tool-use-answered", MUST, "2025-11-25+", "each tool use is answered in the next message",
    fix="Follow a message that has `tool_use` blocks with a user message that has a `tool_result` for each.",
    source="client/sampling#tool-use-and-result-balance",
)

# Elicitation: asking the user, by a form or by a URL.
FORM_SHAPE = rule(
    "elicitation.form-shape", MUST, "2025-06-18+", "a form request has a message and a schema",
    fix="Send `message`, and a `requestedSchema` of type object with `properties`.",
    source="client/elicitation",
)
SCHEMA_FLAT = rule(
    "elicitation.schema-flat", MUST, "2025-06-18+", "a form has only plain fields",
    fix="Ask only for strings, numbers, booleans and choices. Make a field optional by leaving it out of `required`.",
    source="client/elicitation#requested-schema",
    detail="A plain field that also allows null, as pydantic writes an optional one, is a warning.",
)
URL_SHAPE = rule(
    "elicitation.url-shape", MUST, "2025-11-25+", "a URL request has a message and a URL",
    fix="Send `message` and an absolute `url`, and in 2025-11-25 an `elicitationId`.",
    source="client/elicitation#url-mode-elicitation-requests",
    detail="An id that comes again may stand for the same elicitation, so uniqueness is not judged.",
)
MODE_DECLARED = rule(
    "elicitation.mode-declared", MUST, "2025-11-25+", "only a mode that the client declared is used",
    fix="Check for `elicitation.url` before sending a URL. An empty `elicitation` means forms only.",
    source="client/elicitation#capabilities",
)
NO_SECRETS_IN_FORM = rule(
    "elicitation.no-secrets-in-form", ADVICE, "2025-06-18+", "a form asks for no password, key or card",
    fix="Send the user to a page of your own, in URL mode, so that the secret never passes through the client.",
    source="client/elicitation#user-interaction-model",
    detail=_BY_NAME,
)
URL_NO_SECRETS = rule(
    "elicitation.url-no-secrets", ADVICE, "2025-11-25+", "a URL for the user holds no credentials",
    fix="Put only an opaque reference in the URL, and have the user sign in on the page.",
    source="client/elicitation#safe-url-handling",
    detail=_BY_NAME,
)
URL_HTTPS = rule(
    "elicitation.url-https", SHOULD, "2025-11-25+", "a URL for the user is HTTPS",
    fix="Serve the page over HTTPS.",
    source="client/elicitation#safe-url-handling",
    detail="A loopback address counts as development.",
)
NO_LINKS_IN_FORM = rule(
    "elicitation.no-links-in-form", ADVICE, "2025-11-25+", "a form holds no links",
    fix="Use URL mode to send the user to a page.",
    source="client/elicitation#safe-url-handling",
    detail="Whether a URL is meant for clicking can only be guessed at, so this is a note.",
)
COMPLETE_NOTICE = rule(
    "elicitation.complete-notice", MUST, "2025-11-25", "a completion notice names an elicitation of this client",
    fix="Send the notice only to the client that was asked, with the `elicitationId` that it was given.",
    source="client/elicitation#completion-notifications-for-url-mode-elicitation",
)
REQUIRED_ERROR_SHAPE = rule(
    "elicitation.required-error-shape", MUST, "2025-11-25", "error -32042 lists the URLs to open",
    fix='List them in `data.elicitations`, each with "mode": "url", `message`, `url` and `elicitationId`.',
    source="client/elicitation#url-elicitation-required-error",
)
# fmt: on


class Ask(NamedTuple):
    """One request for input, however it was sent."""

    method: str
    params: JsonObject
    #: The capabilities that the client declared.
    capabilities: JsonObject
    exchange: Exchange | None

    def breaks(self, broken: Rule, message: str, cause: str = "") -> Finding:
        seen = {"method": self.method, "params": self.params}
        return broken.broken(message, self.exchange, cause=cause, seen=seen)


_AskCheck = Callable[[Ask, Session], Iterator[Finding]]
_CHECKS: list[tuple[tuple[str, ...], _AskCheck]] = []


def declared_for(exchange: Exchange, session: Session) -> JsonObject:
    """Return the client's capabilities, which in 2026-07-28 each request states for itself."""
    meta = as_object(exchange.params.get("_meta"))
    return as_object(meta.get(CAPABILITIES_KEY, session.client_capabilities))


def on_ask(*on: Rule | str) -> Callable[[_AskCheck], _AskCheck]:
    """Register a check of requests for input with these methods, whether sent as requests or in a result."""

    def register(check: _AskCheck) -> _AskCheck:
        def by_request(frame: Frame, session: Session) -> Judgement:
            if session.modern:
                return None
            params = as_object(frame.value.get("params"))
            return check(Ask(frame.value["method"], params, session.client_capabilities, frame.exchange), session)

        on_message(*on)(by_request)
        _CHECKS.append((tuple(item for item in on if isinstance(item, str)), check))
        return check

    return register


@on_result(DECLARED_ONLY, *_MAY_ASK, "tasks/get")
def by_result(exchange: Exchange, session: Session) -> Judgement:
    requests = as_object(exchange.result).get("inputRequests")
    if not requests:
        return None
    capabilities = declared_for(exchange, session)
    asks = [
        Ask(as_text(request.get("method")), as_object(request.get("params")), capabilities, exchange)
        for request in map(as_object, as_object(requests).values())
    ]
    return [
        finding
        for ask in asks
        for methods, check in _CHECKS
        if ask.method in methods
        for finding in check(ask, session)
    ]


@on_ask(DECLARED_ONLY, DEPRECATED, *CAPABILITY_OF)
def kind_declared(ask: Ask, session: Session) -> Iterator[Finding]:
    needed = CAPABILITY_OF[ask.method]
    if needed in ask.capabilities:
        yield DECLARED_ONLY.held
    else:
        yield ask.breaks(DECLARED_ONLY, f"it asked for `{needed}`, which the request did not declare", needed)
    if ask.method == ELICITATION:
        yield DEPRECATED.held
    else:
        yield DEPRECATED.broken(f"the server uses {needed}", ask.exchange, cause=needed, subject="")


@on_exchange(MISSING_NAMED, MISSING_400)
def missing_capability(exchange: Exchange, session: Session) -> Judgement:
    return _judge_missing(exchange) if exchange.code == codes.MISSING_CAPABILITY else None


def _judge_missing(exchange: Exchange) -> Iterator[Finding]:
    data = as_object(as_object(exchange.error).get("data"))
    if as_object(required := data.get("requiredCapabilities")):
        yield MISSING_NAMED.held
    # Without the member, `jsonrpc.reserved-code-meaning` reports it, but that rule does not read HTTP refusals.
    elif "requiredCapabilities" in data or exchange.http_refused:
        yield MISSING_NAMED.broken(f"`data.requiredCapabilities` is {quote(required)}", exchange, subject="")
    if exchange.http is not None and not exchange.messages:
        status = exchange.http.status
        wrong = MISSING_400.broken(f"error -32021 came with HTTP {status}", exchange, subject="")
        yield MISSING_400.held if status == 400 else wrong


@on_message(DEPRECATED, "notifications/message")
def logs_to_the_client(frame: Frame, session: Session) -> Judgement:
    return DEPRECATED.broken("the server uses logging", frame.exchange, cause="logging", subject="", seen=frame.value)


@on_ask(ROOTS_CHECKED, ROOTS)
def roots_declared(ask: Ask, session: Session) -> Iterator[Finding]:
    if "roots" in ask.capabilities:
        yield ROOTS_CHECKED.held
    else:
        yield ask.breaks(ROOTS_CHECKED, "it asked for roots, which the client did not declare")


@on_result(ALLOWED_METHODS, NOT_EMPTY)
def input_required(exchange: Exchange, session: Session) -> Judgement:
    if not exchange.needs_input:
        return None
    method = exchange.method
    if method in _MAY_NOT_ASK or method.endswith("/list"):
        return ALLOWED_METHODS.broken(f"`{method}` asked for input", exchange, cause=method)
    if as_object(exchange.result).keys() & {"inputRequests", "requestState"}:
        return ALLOWED_METHODS.held, NOT_EMPTY.held
    return NOT_EMPTY.broken("the result has neither `inputRequests` nor `requestState`", exchange)


class _Members(list[tuple[str, Json]]):
    """A JSON object as a list of its members, so that duplicate keys are kept."""

    def under(self, key: str) -> "_Members":
        return next((value for name, value in reversed(self) if name == key and type(value) is _Members), _Members())


@on_frame(KEYS_UNIQUE)
def distinct_keys(frame: Frame, session: Session) -> Judgement:
    if frame.kind is not Kind.RESPONSE or "inputRequests" not in as_object(frame.value.get("result")):
        return None
    try:
        written = json.loads(frame.raw, object_pairs_hook=_Members)
    except (ValueError, RecursionError):
        return None
    if type(written) is not _Members:
        return None
    seen = set()
    for key, _ in written.under("result").under("inputRequests"):
        if key in seen:
            return KEYS_UNIQUE.broken(f"`inputRequests` has the key {quote(key)} twice", frame.exchange)
        seen.add(key)
    return KEYS_UNIQUE.held


@on_ask(TOOLS_DECLARED, CONTEXT_DECLARED, CONTEXT_AVOIDED, SAMPLING)
def keeps_to_what_was_declared(ask: Ask, session: Session) -> Iterator[Finding]:
    declared, context = as_object(ask.capabilities.get("sampling")), ask.params.get("includeContext")
    if "tools" not in declared and (ask.params.get("tools") or ask.params.get("toolChoice")):
        yield ask.breaks(TOOLS_DECLARED, "it offers tools, though the client did not declare `sampling.tools`")
    else:
        yield TOOLS_DECLARED.held
    if context not in ("thisServer", "allServers"):
        yield from (CONTEXT_DECLARED.held, CONTEXT_AVOIDED.held)
        return
    yield ask.breaks(CONTEXT_AVOIDED, f"`includeContext` is `{context}`")
    if "context" in declared:
        yield CONTEXT_DECLARED.held
    else:
        yield ask.breaks(CONTEXT_DECLARED, f"it asks for `{context}`, though the client did not declare `context`")


def _blocks(message: JsonObject, kind: str | None = None) -> list[JsonObject]:
    content = message.get("content")
    blocks = [content] if isinstance(content, dict) else objects_in(content)
    return [block for block in blocks if kind in (None, block.get("type"))]


@on_ask(TOOL_RESULTS_ALONE, TOOL_USE_ANSWERED, SAMPLING)
def tool_turns(ask: Ask, session: Session) -> Iterator[Finding]:
    messages = objects_in(ask.params.get("messages"))
    for message, following in zip(messages, [*messages[1:], {}], strict=False):
        if results := _blocks(message, "tool_result"):
            if len(results) == len(_blocks(message)):
                yield TOOL_RESULTS_ALONE.held
            else:
                yield ask.breaks(TOOL_RESULTS_ALONE, "a message mixes tool results with other content")
        answers = _blocks(following, "tool_result") if following.get("role") == "user" else []
        answered = {as_text(answer.get("toolUseId")) for answer in answers}
        for use in _blocks(message, "tool_use"):
            if as_text(use.get("id")) in answered:
                yield TOOL_USE_ANSWERED.held
            else:
                yield ask.breaks(TOOL_USE_ANSWERED, f"the tool use {quote(use.get('id'))} has no result after it")


@on_ask(MODE_DECLARED, NO_SECRETS_IN_FORM, NO_LINKS_IN_FORM, URL_NO_SECRETS, URL_HTTPS, ELICITATION)
def elicits(ask: Ask, session: Session) -> Iterator[Finding]:
    mode = "url" if ask.params.get("mode") == "url" else "form"
    # If `elicitation` is not declared at all, the rules on capabilities report that.
    if "elicitation" in ask.capabilities:
        if mode in (as_object(ask.capabilities["elicitation"]) or ("form",)):
            yield MODE_DECLARED.held
        else:
            yield ask.breaks(MODE_DECLARED, f"it used {mode} mode, which the client did not declare", mode)
    yield from _url(ask.params, ask.exchange, session) if mode == "url" else _form(ask)


def _form(ask: Ask) -> Iterator[Finding]:
    properties = as_object(as_object(ask.params.get("requestedSchema")).get("properties"))
    fields = {name: as_object(field) for name, field in properties.items()}
    typed = [name for name, field in fields.items() if field.get("type") == "string" and "enum" not in field]
    if secret := next(filter(asks_for_a_credential, typed), None):
        yield ask.breaks(NO_SECRETS_IN_FORM, f"the form asks for {quote(secret)}")
    else:
        yield NO_SECRETS_IN_FORM.held
    shown = [
        ask.params.get("message"),
        *(field.get(key) for field in fields.values() for key in ("title", "description")),
    ]
    if any("https://" in text or "http://" in text for text in strings_in(shown)):
        yield ask.breaks(NO_LINKS_IN_FORM, "the form's text has a link")
    else:
        yield NO_LINKS_IN_FORM.held


def _url(params: JsonObject, exchange: Exchange | None, session: Session) -> Iterator[Finding]:
    session.lasting.setdefault(COMPLETE_NOTICE.id, set()).add(as_text(params.get("elicitationId")))
    try:
        url = urlsplit(as_text(params.get("url")))
    except ValueError:
        return
    if url.scheme == "http" and not _LOOPBACK.fullmatch(url.hostname or ""):
        yield URL_HTTPS.broken(f"the user is sent to {quote(url.hostname)} over plain HTTP", exchange, seen="")
    elif url.scheme == "https":
        yield URL_HTTPS.held
    names = ["password"] if url.password else [name for name, _ in parse_qsl(f"{url.query}&{url.fragment}")]
    if secret := next(filter(asks_for_a_credential, names), None):
        # The URL is left out, since the redactor does not know this secret and could not mask it.
        yield URL_NO_SECRETS.broken(f"the URL holds {quote(secret)}", exchange, seen="")
    else:
        yield URL_NO_SECRETS.held


@on_frame(REQUIRED_ERROR_SHAPE)
def url_required(frame: Frame, session: Session) -> Judgement:
    # On the frame, so that the ids are known before any notice that follows.
    error = frame.value.get("error") if type(frame.value) is dict else None
    if type(error) is not dict or error.get("code") != codes.URL_ELICITATION_REQUIRED:
        return None
    listed = [as_object(item) for item in as_list(as_object(error.get("data")).get("elicitations"))]
    findings = [finding for item in listed for finding in _url(item, frame.exchange, session)]
    needed = ("message", "url", "elicitationId")
    if listed and all(
        item.get("mode") == "url" and all(type(item.get(key)) is str for key in needed) for item in listed
    ):
        return [REQUIRED_ERROR_SHAPE.held, *findings]
    problem = "lists something that is no whole URL request" if listed else "lists no elicitations"
    return [REQUIRED_ERROR_SHAPE.broken(f"error -32042 {problem}", frame.exchange), *findings]


@on_message(COMPLETE_NOTICE, "notifications/elicitation/complete")
def completion_notice(frame: Frame, session: Session) -> Judgement:
    id = as_object(frame.value.get("params")).get("elicitationId")
    if isinstance(id, str) and id in session.lasting.get(COMPLETE_NOTICE.id, ()):
        return COMPLETE_NOTICE.held
    message = f"the notice names {quote(id)}, which this client was never given"
    # On another stream, it may have overtaken the request that gives the id.
    at_most = Verdict.FAIL if frame.ordered else Verdict.WARN
    return COMPLETE_NOTICE.broken(message, frame.exchange, at_most=at_most, seen=frame.value)
