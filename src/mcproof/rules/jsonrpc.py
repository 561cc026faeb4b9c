"""JSON-RPC: envelopes, ids, errors and their codes."""

from collections.abc import Iterator

from mcproof.heuristics.error_text import is_a_validation_report
from mcproof.model import codes
from mcproof.model.exchange import Exchange, Flaw, Frame, Kind, Match, Outcome, Session
from mcproof.model.protocol import HANDSHAKE, MODERN
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import quote
from mcproof.model.values import as_list, as_object, as_text, is_integer, strings_in, type_name
from mcproof.rules import reply_errors, sdk_habits
from mcproof.rules.table import (
    ADVICE,
    MINOR_MUST,
    MUST,
    OTHER_CODE,
    SHOULD,
    Judgement,
    on_error,
    on_exchange,
    on_frame,
    on_message,
    on_result,
    rule,
)
from mcproof.rules.tasks_extension import has_extension
from mcproof.rules.transports import NOT_A_NUMBER, NOT_A_NUMBER_FIX

# fmt: off
ENVELOPE = rule(
    "jsonrpc.envelope", MUST, "all", "every message is JSON-RPC 2.0",
    fix='Put "jsonrpc": "2.0" in every message, with `method` a string and `params` an object or absent.',
    source="basic#messages",
)
UTF8 = rule(
    "jsonrpc.utf8", MUST, "2025-03-26+", "messages are UTF-8",
    fix="Set the output's encoding to UTF-8 rather than leave it to the system's locale.",
    source="basic/transports",
)
MESSAGE_SHAPE = rule(
    "jsonrpc.message-shape", MUST, "all", "messages fit their types in the revision in use",
    fix="Give the field the type that the schema names. Leave out an optional field rather than send null.",
    source="schema",
)
REQUEST_ANSWERED = rule(
    "jsonrpc.request-answered", MUST, "all", "each request gets exactly one response",
    fix="Send one response to each request, and return once it is sent.",
    source="basic#responses",
    detail="A second response to a cancelled request is a warning, since the client ignores it.",
)
RESPONSE_ID = rule(
    "jsonrpc.response-id", MUST, "all", "a response repeats its request's id",
    fix="Copy the request's id into the response as it is: do not convert, parse or replace it.",
    source="basic#responses",
)
ID_ANY_FORM = rule(
    "jsonrpc.id-any-form", SHOULD, "all", "any string or integer works as an id",
    fix='Tell a request from a notification by whether it has an id, not by whether the id is truthy.',
    source="basic#requests",
)
RESULT_XOR_ERROR = rule(
    "jsonrpc.result-xor-error", MUST, "all", "a response has a result or an error, not both",
    fix="Send `result` on success and `error` on failure. Leave the other out, even as null.",
    source="basic#responses",
)
RESULT_OBJECT = rule(
    "jsonrpc.result-object", MUST, "all", "a result is an object",
    fix="Send {} where there is nothing to return.",
    source="basic#responses",
)
ERROR_SHAPE = rule(
    "jsonrpc.error-shape", MUST, "all", "an error has an integer code and a string message",
    fix='Send errors as {"code": -32602, "message": "..."}.',
    source="basic#error-responses",
)
ERROR_MESSAGE_BRIEF = rule(
    "jsonrpc.error-message-brief", SHOULD, "all", "an error's message is one short sentence",
    fix="Keep `message` to a sentence, and put the details in `data`.",
    source="basic#error-responses",
    detail="Only a dump is reported: more than four lines, or over 1,000 characters beyond what was sent.",
)
NOTIFICATION_NO_ID = rule(
    "jsonrpc.notification-no-id", MUST, "all", "a notification has no id",
    fix="Leave `id` out of notifications, even as null.",
    source="basic#notifications",
)
NOTIFICATION_UNANSWERED = rule(
    "jsonrpc.notification-unanswered", MUST, "all", "a notification gets no response",
    fix="Send nothing for a message that has no id, even if its method is unknown.",
    source="basic#notifications",
)
SERVER_REQUEST_ID = rule(
    "jsonrpc.server-request-id", MUST, HANDSHAKE, "the server's requests have a string or integer id",
    fix="Number the server's requests with a counter.",
    source="basic#requests",
)
SERVER_REQUEST_ID_FRESH = rule(
    "jsonrpc.server-request-id-fresh", MINOR_MUST, HANDSHAKE, "the server never uses a request id twice",
    fix="Number the server's requests with a counter that lasts for the session.",
    source="basic#requests",
)
NO_SERVER_REQUESTS = rule(
    "jsonrpc.no-server-requests", MUST, MODERN, "the server sends no requests",
    fix="Ask for input by returning an `input_required` result.",
    source="basic/patterns/mrtr",
)
UNKNOWN_METHOD = rule(
    "jsonrpc.unknown-method", MUST, "all", "an unknown method gets -32601",
    fix="Answer a method that the server lacks with error -32601.",
    source="basic#error-codes",
    detail=OTHER_CODE,
)
PARSE_ERROR = rule(
    "jsonrpc.parse-error", MINOR_MUST, "all", "text that is not JSON gets -32700",
    fix="Answer unreadable input with error -32700 and no id.",
    source="basic#error-codes",
    detail=OTHER_CODE,
)
INVALID_REQUEST = rule(
    "jsonrpc.invalid-request", MINOR_MUST, "all", "JSON that is no request gets -32600",
    fix="Check that a message is an object with a string `method`, and answer -32600 if not.",
    source="basic#error-codes",
    detail=OTHER_CODE,
)
INVALID_PARAMS = rule(
    "jsonrpc.invalid-params", SHOULD, "all", "params of the wrong shape get -32602",
    fix="Check `params` before using them, and answer -32602 if they do not fit.",
    source="basic#error-codes",
    detail=OTHER_CODE,
)
BATCH_RECEIVED = rule(
    "jsonrpc.batch-received", MINOR_MUST, "2025-03-26", "each request in a batch is answered",
    fix="Accept an array of requests, or move to a later revision, which has no batches.",
    source="basic#batching",
)
NO_BATCH_SENT = rule(
    "jsonrpc.no-batch-sent", MUST, "2025-06-18+", "the server sends no batches",
    fix="Send each message by itself, not in an array.",
    source="basic#messages",
)
RESULT_TYPE = rule(
    "jsonrpc.result-type", MUST, MODERN, "every result has a `resultType`",
    fix='Add "resultType": "complete" to every finished result, even an empty one.',
    source="basic#result-responses",
)
RESULT_TYPE_KNOWN = rule(
    "jsonrpc.result-type-known", MUST, MODERN, "`resultType` is one that the client can know",
    fix="Use `complete` or `input_required`, or advertise the extension that defines the type.",
    source="basic#resulttype",
)
RESERVED_CODE_UNDEFINED = rule(
    "jsonrpc.reserved-code-undefined", MINOR_MUST, MODERN, "codes reserved for the protocol are not invented",
    fix="Use a code outside -32768..-32000 for the server's own errors.",
    source="basic#error-codes",
)
RESERVED_CODE_MEANING = rule(
    "jsonrpc.reserved-code-meaning", MUST, MODERN, "-32020, -32021 and -32022 keep their meanings",
    fix="Keep these for a header fault, a missing client capability and an unsupported version.",
    source="basic#error-codes",
)
RETIRED_CODES = rule(
    "jsonrpc.retired-codes", MINOR_MUST, MODERN, "the retired codes -32002 and -32042 are not sent",
    fix="Send -32602 for a missing resource, and an `input_required` result to ask for a URL.",
    source="basic#error-codes",
)
LEGACY_CODE_RANGE = rule(
    "jsonrpc.legacy-code-range", ADVICE, MODERN, "codes in -32019..-32000 are avoided",
    fix="Use a code outside -32768..-32000 for the server's own errors.",
    source="basic#error-codes",
    detail="A SHOULD NOT for new servers only. A server's age does not show from outside, so this is a note.",
)
CUSTOM_CODE_RANGE = rule(
    "jsonrpc.custom-code-range", SHOULD, MODERN, "the server's own codes lie outside JSON-RPC's range",
    fix="Use a code outside -32768..-32000 for the server's own errors.",
    source="basic#error-codes",
)
# fmt: on

_CODE_RULES = (
    RESERVED_CODE_UNDEFINED,
    RESERVED_CODE_MEANING,
    RETIRED_CODES,
    LEGACY_CODE_RANGE,
    CUSTOM_CODE_RANGE,
)


@on_frame(ENVELOPE, UTF8, NO_BATCH_SENT)
def envelope(frame: Frame, session: Session) -> Judgement:
    value, exchange = frame.value, frame.exchange
    if frame.flaw is not None or frame.kind in (Kind.OTHER, Kind.BATCH):
        return _unreadable(frame, session)
    if value.get("jsonrpc") != "2.0":
        problem = f"`jsonrpc` is {quote(value['jsonrpc'])}" if "jsonrpc" in value else "`jsonrpc` is missing"
        return ENVELOPE.broken(problem, exchange, cause="jsonrpc", subject="", seen=value)
    for key, wanted in (("method", str), ("params", dict)):
        if key in value and not isinstance(value[key], wanted):
            return ENVELOPE.broken(f"`{key}` is {quote(value[key])}", exchange, cause=key, seen=value)
    return ENVELOPE.held, UTF8.held, NO_BATCH_SENT.held


def _unreadable(frame: Frame, session: Session) -> Judgement:
    exchange, text = frame.exchange, frame.raw.decode(errors="backslashreplace")
    if frame.flaw is Flaw.TOO_LARGE:
        return ENVELOPE.undecided("a message is too large or too deeply nested to read", exchange)
    if frame.flaw is Flaw.NOT_UTF8:
        return UTF8.broken("a message holds bytes that are not UTF-8", exchange, seen=text)
    if frame.kind is Kind.BATCH:
        return NO_BATCH_SENT.broken("the server sent an array of messages", exchange, seen=frame.value)
    if session.transport is Transport.STDIO or (exchange is not None and exchange.is_notification):
        return None
    if frame.flaw is Flaw.NOT_A_NUMBER:
        return ENVELOPE.broken(NOT_A_NUMBER, exchange, cause="NaN", fix=NOT_A_NUMBER_FIX, seen=text)
    return ENVELOPE.broken(f"this is no JSON-RPC message: {quote(text)}", exchange, cause="no message", seen=text)


@on_frame(RESPONSE_ID, REQUEST_ANSWERED, NOTIFICATION_UNANSWERED)
def addressing(frame: Frame, session: Session) -> Judgement:
    if frame.kind is not Kind.RESPONSE:
        return None
    if frame.match is Match.OWN:
        return RESPONSE_ID.held, REQUEST_ANSWERED.held
    exchange, reply = frame.exchange, frame.value
    if exchange is not None and frame.match is Match.ANONYMOUS:
        if not exchange.is_notification:
            return None
        message = f"the notification `{exchange.method}` got a response"
        # Over HTTP the body of the POST is no message to the client, which has no request to match it to.
        at_most = Verdict.WARN if session.transport is Transport.HTTP else Verdict.FAIL
        return NOTIFICATION_UNANSWERED.broken(message, exchange, seen=reply, at_most=at_most)
    if frame.match is Match.AFTER_ANSWER:
        if exchange is not None and exchange.cancelled:
            # A client ignores what comes for a request that it has cancelled.
            message = "a cancelled request got two responses"
            sdk = sdk_habits.answers_a_cancellation(exchange.reply, reply)
            return REQUEST_ANSWERED.broken(
                message, exchange, cause="cancelled", seen=reply, at_most=Verdict.WARN, sdk=sdk
            )
        return REQUEST_ANSWERED.broken("a request got a second response", exchange, cause="twice", seen=reply)
    got = f"the id {quote(reply['id'])}" if "id" in reply else "no id"
    if exchange is None or "id" not in exchange.request:
        return RESPONSE_ID.broken(f"a response has {got}, and answers no request", exchange, cause="unknown id")
    return RESPONSE_ID.broken(
        f"the request with id {quote(exchange.request['id'])} was answered with {got}",
        exchange,
        cause="id of another type" if frame.match is Match.RETYPED else "unknown id",
        subject="",
        seen=reply,
        fix=exchange.intent.fix,
    )


@on_exchange(REQUEST_ANSWERED)
def answered_over_http(exchange: Exchange, session: Session) -> Judgement:
    if exchange.outcome is not Outcome.NO_ANSWER or exchange.http is None or exchange.http_refused:
        return None
    if "id" not in exchange.request or exchange.intent.violates_protocol or exchange.cancelled:
        return None
    message = f"HTTP {exchange.http.status} ended with no response to {exchange.description}"
    return REQUEST_ANSWERED.broken(message, exchange, cause="never")


@on_frame(RESULT_XOR_ERROR, RESULT_OBJECT, ERROR_SHAPE)
def response_body(frame: Frame, session: Session) -> Judgement:
    if frame.kind is not Kind.RESPONSE or (frame.exchange and frame.exchange.is_notification):
        return None
    reply, exchange = frame.value, frame.exchange
    if ("result" in reply) == ("error" in reply):
        problem = "both `result` and `error`" if "result" in reply else "neither `result` nor `error`"
        return RESULT_XOR_ERROR.broken(f"a response has {problem}", exchange, cause=problem, subject="", seen=reply)
    if "result" in reply:
        if type(reply["result"]) is dict:
            return RESULT_XOR_ERROR.held, RESULT_OBJECT.held
        if exchange and exchange.intent.violates_protocol:
            return None
        message = f"`result` is {quote(reply['result'])}"
        return RESULT_OBJECT.broken(message, exchange, cause=exchange.method if exchange else "", seen=reply)
    error = as_object(reply["error"])
    if is_integer(error.get("code")) and isinstance(error.get("message"), str):
        return ERROR_SHAPE.held
    return ERROR_SHAPE.broken(f"`error` is {quote(reply['error'])}", exchange, subject="", seen=reply)


@on_error(ERROR_MESSAGE_BRIEF)
def error_is_brief(exchange: Exchange, session: Session) -> Judgement:
    text = exchange.complaint.strip()
    lines = text.count("\n") + 1
    if (lines <= 4 and len(text) <= 1000) or reply_errors.stack_trace(text, exchange):
        return ERROR_MESSAGE_BRIEF.held
    sent = "".join(strings_in(exchange.params))
    if lines - sent.count("\n") <= 4 and len(text) - 2 * len(sent) <= 1000:
        return ERROR_MESSAGE_BRIEF.held
    message = f"an error's message runs to {lines} lines and {len(text):,} characters"
    return ERROR_MESSAGE_BRIEF.broken(message, exchange, subject="", sdk=is_a_validation_report(text))


@on_message(NOTIFICATION_NO_ID, SERVER_REQUEST_ID, SERVER_REQUEST_ID_FRESH, NO_SERVER_REQUESTS)
def server_message_ids(frame: Frame, session: Session) -> Iterator[Finding]:
    message, exchange, method = frame.value, frame.exchange, as_text(frame.value["method"])
    if frame.kind is Kind.NOTIFICATION:
        yield NOTIFICATION_NO_ID.held
        return
    id = message["id"]
    if method.startswith("notifications/"):
        yield NOTIFICATION_NO_ID.broken(f"{quote(method)} has the id {quote(id)}", exchange, seen=message)
    elif session.modern:
        yield NO_SERVER_REQUESTS.broken(f"the server sent the request {quote(method)}", exchange, seen=message)
    elif not (isinstance(id, str) or is_integer(id)):
        yield SERVER_REQUEST_ID.broken(f"{quote(method)} has an id of type {type_name(id)}", exchange, seen=message)
    else:
        yield SERVER_REQUEST_ID.held
        used = session.memory.setdefault(SERVER_REQUEST_ID_FRESH.id, set())
        # With no session, the server cannot know which ids it used in other POSTs.
        if id in used and session.has_state:
            yield SERVER_REQUEST_ID_FRESH.broken(f"the id {quote(id)} was used twice", exchange, seen=message)
        elif used:
            yield SERVER_REQUEST_ID_FRESH.held
        used.add(id)


@on_result(RESULT_TYPE, RESULT_TYPE_KNOWN, NO_SERVER_REQUESTS)
def result_type(exchange: Exchange, session: Session) -> Judgement:
    kind = as_object(exchange.result).get("resultType")
    if not isinstance(kind, str):
        message = f"the result of `{exchange.method}` has no string `resultType`"
        return RESULT_TYPE.broken(message, exchange, cause=exchange.method, subject="")
    if kind in ("complete", "input_required") or (kind == "task" and has_extension(session.capabilities)):
        return RESULT_TYPE.held, RESULT_TYPE_KNOWN.held, NO_SERVER_REQUESTS.held
    if session.capabilities.get("extensions"):
        return RESULT_TYPE_KNOWN.undecided(f"{quote(kind)} may belong to one of its extensions", exchange)
    return RESULT_TYPE_KNOWN.broken(f"`resultType` is {quote(kind)}", exchange)


@on_error(*_CODE_RULES)
def error_code(exchange: Exchange, session: Session) -> Judgement:
    code = exchange.code
    if code is None:
        return None
    if code in codes.MODERN:
        broken, why = RESERVED_CODE_MEANING, _misuse(code, exchange, session)
    elif code in (codes.RESOURCE_NOT_FOUND, codes.URL_ELICITATION_REQUIRED):
        broken, why = RETIRED_CODES, "is retired"
    elif -32099 <= code <= -32020:
        broken, why = RESERVED_CODE_UNDEFINED, "is reserved for the protocol"
    elif -32019 <= code <= -32000:
        broken, why = LEGACY_CODE_RANGE, "lies in a range that is being phased out"
    else:
        inside = -32768 <= code <= -32000 and code not in codes.STANDARD
        broken, why = CUSTOM_CODE_RANGE, "lies in JSON-RPC's reserved range" if inside else ""
    if why:
        return broken.broken(f"the code {code} {why}", exchange, cause=str(code), subject="")
    return [rule.held for rule in _CODE_RULES]


def _misuse(code: int, exchange: Exchange, session: Session) -> str:
    """Say how one of the codes that 2026-07-28 reserves is misused, or return "" if it is not."""
    data = as_object(as_object(exchange.error).get("data"))
    if exchange.intent.violates_protocol:
        return ""
    if code == codes.HEADER_MISMATCH and session.transport is Transport.STDIO:
        return "means a header fault, and stdio has no headers"
    if code == codes.MISSING_CAPABILITY and "requiredCapabilities" not in data:
        return "means a missing client capability, but none is named"
    if code == codes.UNSUPPORTED_VERSION and not as_list(data.get("supported")):
        return "means an unsupported version, but no supported one is named"
    return ""
