"""Progress, cancellation and log messages."""

from collections.abc import Iterator

from mcproof.heuristics.error_text import is_a_placeholder
from mcproof.heuristics.secrets import find_credential
from mcproof.model.exchange import Exchange, Frame, Kind, Match, Outcome, Session
from mcproof.model.protocol import HANDSHAKE, LEVEL_KEY, MODERN
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import compact, quote
from mcproof.model.values import Json, as_object, is_integer, is_number, same
from mcproof.rules import reply_errors, sdk_habits
from mcproof.rules.jsonrpc import NOTIFICATION_UNANSWERED, SERVER_REQUEST_ID_FRESH
from mcproof.rules.subscriptions import is_listen
from mcproof.rules.table import (
    ADVICE,
    MINOR_MUST,
    MUST,
    OTHER_CODE,
    SHOULD,
    Judgement,
    on_exchange,
    on_frame,
    on_message,
    rule,
)

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

_LOG = "notifications/message"

# fmt: off
# Progress and cancellation.
TOKEN_KNOWN = rule(
    "progress.token-known", MUST, "all", "progress quotes the token of a running request",
    fix="Send progress only if the request has `_meta.progressToken`, and copy that token as it is.",
    source="basic/patterns/progress#behavior-requirements",
)
INCREASES = rule(
    "progress.increases", MINOR_MUST, "all", "progress goes up with each notification",
    fix="Send a notification only when `progress` has grown.",
    source="basic/patterns/progress#progress-flow",
)
STOPS = rule(
    "progress.stops", MUST, "all", "no progress follows the response",
    fix="Await each progress notification, and stop any timer, before returning the result.",
    source="basic/patterns/progress#implementation-notes",
)
MESSAGE_READABLE = rule(
    "progress.message-readable", ADVICE, "2025-03-26+", "a progress message is text for a person",
    fix="Say in a few words what is going on, or leave `message` out.",
    source="basic/patterns/progress#progress-flow",
    detail="A SHOULD, but one that can only be guessed at, so this is a note.",
)
OWN_TOKEN_VALID = rule(
    "progress.own-token-valid", MUST, HANDSHAKE, "the server's own progress tokens are strings or integers",
    fix="Use the request's id as its progress token.",
    source="basic/patterns/progress#progress-flow",
    detail="We answer each request at once, so two are never active together and a reused token cannot show.",
)
CANCEL_INVALID_IGNORED = rule(
    "cancel.invalid-ignored", SHOULD, "all", "a cancellation of nothing is ignored",
    fix="Ignore a cancellation that is malformed, or names a request that is unknown or finished.",
    source="basic/patterns/cancellation#error-handling",
    covered_by=NOTIFICATION_UNANSWERED,
)
CANCEL_RACE_SURVIVED = rule(
    "cancel.race-survived", MUST, "all", "the server goes on serving after a cancellation",
    fix="Let a cancellation end only its own request, whether or not that has already been answered.",
    source="basic/patterns/cancellation#timing-considerations",
)
CANCEL_SILENCE = rule(
    "cancel.stdio-silence", MINOR_MUST, MODERN, "nothing more is sent for a cancelled request",
    fix="Once a request is cancelled, drop its progress and its response, even if its work cannot be stopped.",
    source="basic/transports/stdio#cancellation", transports=(Transport.STDIO,),
    detail="A message counts only if it comes after the server has answered two later requests, 0.1 s apart, and "
    "does so for a second call too. It takes a tool that is slow enough to be cancelled.",
)
CANCEL_OWN_ONLY = rule(
    "cancel.own-requests-only", MINOR_MUST, HANDSHAKE, "the server cancels only requests of its own",
    fix="To give up on the client's request, answer it with an error.",
    source="basic/patterns/cancellation#behavior-requirements",
)
CANCEL_LISTEN_ONLY = rule(
    "cancel.listen-only", MINOR_MUST, MODERN, "the server cancels nothing but a subscription",
    fix="To give up on any other request, answer it with an error.",
    source="basic/patterns/cancellation",
)

# Log messages: who may get them, at what level, and what they hold.
MESSAGE_SHAPE = rule(
    "logging.message-shape", MUST, "all", "a log message has data and a known level",
    fix="Send `data`, and a `level` from debug, info, notice, warning, error, critical, alert and emergency.",
    source="server/utilities/logging#log-levels",
)
SET_LEVEL_SERVED = rule(
    "logging.set-level-served", SHOULD, HANDSHAKE, "with logging declared, the level can be set",
    fix="Serve `logging/setLevel`, or do not declare `logging`.",
    source="server/utilities/logging#setting-log-level",
)
CAPABILITY_DECLARED = rule(
    "logging.capability-declared", MINOR_MUST, "all", "a server that logs declares `logging`",
    fix="Declare `logging`, or write the log to stderr.",
    source="server/utilities/logging#capabilities",
)
LEVEL_RESPECTED = rule(
    "logging.level-respected", SHOULD, "all", "nothing is logged below the level asked for",
    fix="Remember the level that the client asked for, and drop messages below it.",
    source="server/utilities/logging#log-levels",
)
INVALID_LEVEL = rule(
    "logging.invalid-level", SHOULD, "all", "an unknown log level gets -32602",
    fix="Check the level against the eight that exist, and answer -32602 to any other.",
    source="server/utilities/logging#error-handling",
    detail=OTHER_CODE,
)
OPT_IN_ONLY = rule(
    "logging.opt-in-only", MINOR_MUST, MODERN, "only a request that asks for logs gets them",
    fix=f"Log only while serving a request whose `_meta` has `{LEVEL_KEY}`.",
    source="server/utilities/logging#per-request-log-level",
    detail="On stdio a log message does not say which request it is for, so this is judged until one has asked.",
)
OWN_STREAM_ONLY = rule(
    "logging.own-stream-only", MINOR_MUST, MODERN, "logs go with the request that asked for them",
    fix="Send a log message on its request's response stream, never on a subscription.",
    source="server/utilities/logging#per-request-log-level",
)
NO_SECRETS = rule(
    "logging.no-secrets", ADVICE, "all", "log messages hold no credentials",
    fix="Mask credentials before logging.",
    source="server/utilities/logging#security",
    detail="A MUST, but judged by the look of the text, so this is a note. A secret that the server is known "
    "to have been given fails `server.no-leak`.",
)
# fmt: on


@on_message(TOKEN_KNOWN, INCREASES, STOPS, MESSAGE_READABLE, "notifications/progress")
def progress(frame: Frame, session: Session) -> Iterator[Finding]:
    params, exchange = as_object(frame.value.get("params")), frame.exchange
    if is_listen(exchange):
        # The rules on subscriptions report progress here as a fault.
        return
    if exchange is None or frame.match in (Match.UNKNOWN, Match.RETYPED):
        message = f"progress came for the token {quote(params.get('progressToken'))}, which no request has"
        yield TOKEN_KNOWN.broken(message, exchange, seen=frame.value)
        return
    yield TOKEN_KNOWN.held
    if not frame.ordered:
        return
    is_task = "task" in as_object(exchange.result) or "taskId" in as_object(exchange.result)
    if frame.match is not Match.AFTER_ANSWER:
        yield STOPS.held
    elif exchange.outcome is Outcome.ANSWERED and not exchange.cancelled and not is_task:
        yield STOPS.broken("progress came after the response", exchange, seen=frame.value)
    now, before = params.get("progress"), exchange.progress
    if is_number(now):
        exchange.progress = now
        if before is not None and now <= before:
            yield INCREASES.broken(f"progress went from {before} to {now}", exchange, seen=frame.value)
        elif before is not None:
            yield INCREASES.held
    if isinstance(text := params.get("message"), str):
        if not is_a_placeholder(text):
            yield MESSAGE_READABLE.held
        else:
            yield MESSAGE_READABLE.broken(f"a progress message is {quote(text)}", exchange, seen=frame.value)


@on_message(OWN_TOKEN_VALID)
def own_token(frame: Frame, session: Session) -> Judgement:
    meta = as_object(as_object(frame.value.get("params")).get("_meta"))
    if frame.kind is not Kind.REQUEST or "progressToken" not in meta:
        return None
    token = meta["progressToken"]
    if isinstance(token, str) or is_integer(token):
        return OWN_TOKEN_VALID.held
    return OWN_TOKEN_VALID.broken(f"a request has the token {quote(token)}", frame.exchange, seen=frame.value)


@on_message(CANCEL_OWN_ONLY, CANCEL_LISTEN_ONLY, "notifications/cancelled")
def cancels(frame: Frame, session: Session) -> Judgement:
    id, exchange = as_object(frame.value.get("params")).get("requestId"), frame.exchange
    if not (isinstance(id, str) or is_integer(id)):
        return None
    if session.modern:
        if is_listen(exchange) and same(id, exchange.request.get("id")):
            return CANCEL_LISTEN_ONLY.held
        message = f"the server cancelled {quote(id)}, which is no subscription"
        return CANCEL_LISTEN_ONLY.broken(message, exchange, seen=frame.value)
    # The server's cancellation may cross with our answer, so any request that it has sent is acceptable.
    if id in session.memory.get(SERVER_REQUEST_ID_FRESH.id, ()):
        return CANCEL_OWN_ONLY.held
    # A handler that we cancelled may have allocated a request id without sending the request.
    if exchange is not None and exchange.cancelled and not same(id, exchange.request.get("id")):
        return None
    message = f"the server cancelled {quote(id)}, which is no request of its own"
    return CANCEL_OWN_ONLY.broken(message, exchange, seen=frame.value) if frame.ordered else None


def _level_of(exchange: Exchange | None) -> Json:
    return as_object(exchange.params.get("_meta")).get(LEVEL_KEY) if exchange else None


@on_message(CAPABILITY_DECLARED, _LOG)
def declared(frame: Frame, session: Session) -> Judgement:
    if session.offers("logging"):
        return CAPABILITY_DECLARED.held
    message = "the server sent a log message, but does not declare `logging`"
    sdk = sdk_habits.logs_undeclared(session)
    return CAPABILITY_DECLARED.broken(message, frame.exchange, subject="", sdk=sdk, seen=frame.value)


@on_frame(LEVEL_RESPECTED)
def level_set(frame: Frame, session: Session) -> Judgement:
    # On the frame, since a log message may follow in the same read, before the exchange is reported.
    exchange = frame.exchange
    if exchange and exchange.method == "logging/setLevel" and frame.kind is Kind.RESPONSE and exchange.succeeded:
        session.memory[LEVEL_RESPECTED.id] = exchange.params.get("level")
    return None


@on_message(LEVEL_RESPECTED, _LOG)
def keeps_to_the_level(frame: Frame, session: Session) -> Judgement:
    exchange, level = frame.exchange, as_object(frame.value.get("params")).get("level")
    if session.modern:
        wanted = _level_of(exchange)
    elif session.has_state and frame.ordered and not (exchange and exchange.method == "logging/setLevel"):
        wanted = session.memory.get(LEVEL_RESPECTED.id)
    else:
        return None
    if wanted not in LEVELS or level not in LEVELS:
        return None
    if LEVELS.index(level) >= LEVELS.index(wanted):
        return LEVEL_RESPECTED.held
    message = f"a `{level}` message came, though the client asked for `{wanted}` and above"
    return LEVEL_RESPECTED.broken(message, exchange, subject="", seen=frame.value)


@on_exchange(OPT_IN_ONLY, "tools/call", "prompts/get", "resources/read")
def opted_in(exchange: Exchange, session: Session) -> Judgement:
    if _level_of(exchange) is not None:
        session.memory[OPT_IN_ONLY.id] = True
        return None
    # A log message is reported as it comes, which overrules this.
    return OPT_IN_ONLY.held if exchange.reply is not None and session.offers("logging") else None


@on_message(OPT_IN_ONLY, OWN_STREAM_ONLY, _LOG)
def asked_for(frame: Frame, session: Session) -> Judgement:
    exchange = frame.exchange
    if is_listen(exchange):
        return OWN_STREAM_ONLY.broken("a log message came on a subscription", exchange, seen=frame.value)
    if _level_of(exchange) is not None:
        return OPT_IN_ONLY.held, OWN_STREAM_ONLY.held
    if session.transport is Transport.STDIO and session.memory.get(OPT_IN_ONLY.id):
        return None
    message = "a log message came, though the client had not asked for any"
    return OPT_IN_ONLY.broken(message, exchange, subject="", seen=frame.value)


@on_message(NO_SECRETS, _LOG)
def no_credentials(frame: Frame, session: Session) -> Judgement:
    text, exchange = compact(as_object(frame.value.get("params")).get("data"))[:20_000], frame.exchange
    if reply_errors.unechoed(find_credential, text, exchange) if exchange else find_credential(text):
        # The message is left out, since the redactor does not know this secret and could not mask it.
        return NO_SECRETS.broken("a log message holds what looks like a credential", exchange, seen="")
    return NO_SECRETS.held
