"""Log messages: who may get them, at what level, and what they hold."""

import re

from mcproof.model.exchange import Exchange, Frame, Kind, Session
from mcproof.model.results import Verdict
from mcproof.model.revisions import HANDSHAKE, META_PREFIX, MODERN
from mcproof.model.server import Transport
from mcproof.model.values import Json, as_object
from mcproof.model.words import compact
from mcproof.rules import signs
from mcproof.rules.subscriptions import is_listen
from mcproof.rules.table import ADVICE, MUST, SHOULD, Judgement, on_exchange, on_frame, on_message, rule

LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
LEVEL_KEY = f"{META_PREFIX}logLevel"

# fmt: off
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
    "logging.capability-declared", MUST, "all", "a server that logs declares `logging`",
    fix="Declare `logging`, or write the log to stderr.",
    source="server/utilities/logging#capabilities",
    detail="A warning, because the Python SDK 1.x logs for every server and declares it for few.",
)
LEVEL_RESPECTED = rule(
    "logging.level-respected", SHOULD, "all", "nothing is logged below the level asked for",
    fix="Remember the level that the client asked for, and drop messages below it.",
    source="server/utilities/logging#log-levels",
)
INVALID_LEVEL = rule(
    "logging.invalid-level", SHOULD, "all", "an unknown log level draws -32602",
    fix="Check the level against the eight that exist, and answer -32602 to any other.",
    source="server/utilities/logging#error-handling",
)
OPT_IN_ONLY = rule(
    "logging.opt-in-only", MUST, MODERN, "only a request that asks for logs gets them",
    fix=f"Log only while serving a request whose `_meta` has `{LEVEL_KEY}`.",
    source="server/utilities/logging#per-request-log-level",
    detail="On stdio a log message does not say which request it is for, so this is judged until one has asked.",
)
OWN_STREAM_ONLY = rule(
    "logging.own-stream-only", MUST, MODERN, "logs go with the request that asked for them",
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

_CREDENTIAL = re.compile(
    r"""-----BEGIN\ [A-Z\ ]{0,20}PRIVATE\ KEY | \bBearer\ [\w.~+/-]{20} | \beyJ[\w-]{10,500}\.eyJ
    | ://[^\s/:@]{1,100}:[^\s/@*]{4,100}@
    | (?i:password|secret|api[_-]?key|access[_-]?token)\\?"?\ ?[:=]\ ?\\?"?(?=[\w+/-]{0,100}\d)[\w+/-]{8}
    """,
    re.VERBOSE,
)
_LOG = "notifications/message"


def _level_of(exchange: Exchange | None) -> Json:
    return as_object(exchange.params.get("_meta")).get(LEVEL_KEY) if exchange else None


@on_message(CAPABILITY_DECLARED, _LOG)
def declared(frame: Frame, session: Session) -> Judgement:
    if session.offers("logging"):
        return CAPABILITY_DECLARED.held
    message = "the server sent a log message, but does not declare `logging`"
    return CAPABILITY_DECLARED.broken(message, frame.exchange, subject="", sdk=True, seen=frame.value)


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
    harm = Verdict.FAIL if exchange else Verdict.WARN
    return OPT_IN_ONLY.broken(message, exchange, subject="", at_most=harm, seen=frame.value)


@on_message(NO_SECRETS, _LOG)
def no_credentials(frame: Frame, session: Session) -> Judgement:
    text, exchange = compact(as_object(frame.value.get("params")).get("data"))[:20_000], frame.exchange
    if signs.unechoed(_CREDENTIAL.search, text, exchange) if exchange else _CREDENTIAL.search(text):
        # The message is not shown: we cannot mask a secret that we were never told of.
        return NO_SECRETS.broken("a log message holds what looks like a credential", exchange, seen="")
    return NO_SECRETS.held
