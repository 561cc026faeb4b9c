"""Rules for every server: it starts, stays alive, answers, and leaks no secrets."""

import re
from collections.abc import Iterable

from mcproof.heuristics.error_text import failed_to_connect
from mcproof.heuristics.secrets import is_distinctive
from mcproof.model.exchange import Death, Exchange, Frame, Outcome, Session
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.text import quote
from mcproof.model.values import Json, strings_in
from mcproof.redaction.secrets import spans_of
from mcproof.rules import reply_errors, sdk_habits
from mcproof.rules.table import MUST, Judgement, on_death, on_exchange, on_frame, rule

# fmt: off
STARTS = rule(
    "server.starts", MUST, "all", "the server comes up",
    fix="Check the command or URL, and read the server's stderr.",
    source="basic/versioning",
)
SURVIVES = rule(
    "server.survives", MUST, "all", "no input ends the server, or breaks it for the next client",
    fix="Catch errors for each message, answer with a JSON-RPC error, and read on. If the server is built on "
    "an SDK, upgrade it: several releases had this fault.",
    source="basic#error-responses",
    any_input=True,
    detail="After each probe the server is sent a request that worked before. An exit with status 0 counts "
    "only if it happens again, since a server may exit by choice. Over stdio, an exit after a malformed message is a "
    "warning, since no host sends one.",
)
RESPONDS = rule(
    "server.responds", MUST, "all", "no legal request hangs",
    fix="Answer on every path through the handler, errors included. If the work is just slow, send progress "
    "or raise --timeout.",
    source="basic#responses",
    detail="Progress restarts the timeout. A request that still reports progress after six timeouts is "
    "inconclusive. So is one during which the server logs that it cannot connect, since it may still be retrying.",
)
NO_LEAK = rule(
    "server.no-leak", MUST, "all", "no reply holds a stack trace or a secret",
    fix="Log the details on the server, and reply with a short message.",
    source="server/tools#security-considerations",
    any_input=True,
    detail="Secrets are the values of variables, options and headers with names like TOKEN, KEY or "
    "Authorization, and passwords in URLs. Text that echoes the request is no leak. Nor is a stack trace in "
    "a successful result, unless the server logged the same trace as its own.",
)
REPLIES_NOT_MIXED = rule(
    "server.replies-not-mixed", MUST, "all", "overlapping calls each get their own answer",
    fix="Keep a request's id, arguments and result in local variables, never in state that requests share.",
    source="basic#responses",
)
# fmt: on


def _cause(exchange: Exchange, stderr: str = "") -> str:
    """Name the cause of a crash or a hang. Many arguments can crash a tool in one way, so stderr identifies the way."""
    if (
        exchange.method != "tools/call"
        or exchange.intent.violates_protocol
        or exchange.after
        or exchange.intent.made_up
    ):
        return exchange.description
    thrown = re.findall(r"^(?:[\w.]*(?:Error|Exception)|panic)\b.*", stderr[-4000:], re.MULTILINE)
    return f"a call: {reply_errors.gist(thrown[-1])}" if thrown else "a call"


def _no_host_sends(exchange: Exchange, session: Session) -> bool:
    """Over stdio the host is the only client. Over HTTP, anyone can send a malformed message."""
    intent = exchange.intent
    return session.transport is Transport.STDIO and intent.violates_protocol and not intent.sent_by_hosts


@on_death(SURVIVES)
def died(death: Death, session: Session) -> Judgement:
    suspect = death.suspect
    what = suspect.description if suspect else "starting"
    cause = _cause(suspect, death.stderr) if suspect else what
    is_malformed = suspect is not None and _no_host_sends(suspect, session)
    if suspect and is_malformed:
        cause = "malformed params" if suspect.raw is None else "a malformed line"
    if death.orderly:
        seen = session.lasting.setdefault(SURVIVES.id, set())
        if (occasion := (session.revision, what if is_malformed else cause, suspect and suspect.subject)) not in seen:
            seen.add(occasion)
            message = f"the server {death.how} after {what}, but only once: it may have chosen to"
            return Finding(SURVIVES, Verdict.INCONCLUSIVE, message, suspect, cause)
    message = f"the server {death.how} after {what}"
    return SURVIVES.broken(
        f"{message}; a new session works" if death.session_only else message,
        suspect,
        cause=cause,
        subject="" if is_malformed else None,
        at_most=Verdict.WARN if death.session_only or is_malformed else Verdict.FAIL,
        sdk=is_malformed and sdk_habits.reader_gave_up(death, session),
        fix=suspect.intent.fix if suspect else None,
        stderr=death.stderr,
    )


@on_exchange(RESPONDS, SURVIVES)
def hung(exchange: Exchange, session: Session) -> Judgement:
    if exchange.reply is not None:
        return RESPONDS.held, SURVIVES.held
    if exchange.intent.violates_protocol or exchange.is_notification:
        return None
    what = exchange.description
    if exchange.outcome is Outcome.STILL_WORKING:
        return RESPONDS.undecided(f"{what} still reported progress after {exchange.elapsed:.0f} s", exchange)
    if exchange.outcome is Outcome.TIMED_OUT:
        message = f"no answer to {what} in {round(exchange.duration, 1):g} s"
        if failed_to_connect(exchange.stderr):
            return RESPONDS.undecided(f"{message}, while the server logged that it could not connect", exchange)
        return RESPONDS.broken(message, exchange, cause=_cause(exchange), fix=exchange.intent.fix)
    if exchange.outcome is Outcome.DROPPED and not exchange.intent.unreadable:
        message = f"no answer to {what}: {exchange.trouble}"
        return RESPONDS.broken(message, exchange, cause=_cause(exchange), at_most=Verdict.WARN)
    return None


@on_frame(NO_LEAK)
def secret_in_frame(frame: Frame, session: Session) -> Judgement:
    if not session.secrets or frame.value is None:
        return None
    return _secrets_in(frame.raw, frame.value, frame.exchange, session)


@on_exchange(NO_LEAK)
def leaks(exchange: Exchange, session: Session) -> Judgement:
    if exchange.http is not None and exchange.http_refused:
        body = exchange.http.body
        text = re.sub(r"<br ?/?>", "\n", body.decode(errors="replace")).replace("&nbsp;", " ")
        return [*_secrets_in(body, exchange.reply or text, exchange, session), _trace_in(text, exchange)]
    if exchange.reply is None:
        return None
    if exchange.refused:
        return _trace_in("\n".join(strings_in(exchange.reply)), exchange)
    if exchange.stderr:
        # A tool that reads logs returns other programs' traces as data. This one is the server's own.
        trace = reply_errors.stack_trace("\n".join(exchange.texts), exchange)
        if trace and trace[:200] in exchange.stderr:
            return _trace_in(trace, exchange)
    return NO_LEAK.held


def _trace_in(text: str, exchange: Exchange) -> Finding:
    trace = reply_errors.stack_trace(text, exchange)
    if trace is None:
        return NO_LEAK.held
    return NO_LEAK.broken(f"the reply holds a stack trace: {quote(trace)}", exchange, cause="stack trace")


def _secrets_in(raw: bytes, value: Json, exchange: Exchange | None, session: Session) -> list[Finding]:
    text = raw.decode(errors="replace")
    # Searching the message whole is much faster than searching each text in it, and finds as much.
    present = [secret for secret in session.secrets if is_distinctive(secret) and _holds([text], secret)]
    return [
        NO_LEAK.broken(
            f"the reply holds the value of {name}",
            exchange,
            cause=name,
            seen=value,
            fix="Keep credentials out of results, errors and log messages.",
        )
        for secret, name in ((secret, session.secrets[secret]) for secret in present)
        if _holds(strings_in(value), secret) and not (exchange and _holds(strings_in(exchange.request), secret))
    ]


def _holds(texts: Iterable[str], secret: str) -> bool:
    return any(True for text in texts for _ in spans_of(secret, text))
