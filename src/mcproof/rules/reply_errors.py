"""Reads the error texts of an exchange, and discounts whatever only repeats what we sent."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from mcproof.heuristics import error_text, failure_reports
from mcproof.heuristics.failure_reports import Evidence
from mcproof.model.exchange import Exchange, Outcome
from mcproof.model.paths import parsed
from mcproof.model.replies import payload
from mcproof.model.text import compact, quote
from mcproof.model.values import Json, strings_in

_Found = TypeVar("_Found")
#: Several checks in a row read the same text, which may be large.
_parsed_once = lru_cache(maxsize=1)(parsed)


def unechoed(find: Callable[[str], _Found], text: str, exchange: Exchange) -> _Found | None:
    """Return what `find` finds in the text, unless it finds something in our own request too."""
    found = find(text)
    return None if not found or any(map(find, strings_in(exchange.params))) else found


def _ran_our_text(text: str, exchange: Exchange) -> bool:
    """Whether the tool evaluates its argument as code, so that the error is about ours and not its own."""
    return any(error_text.is_an_undefined_name(sent, text) for sent in strings_in(exchange.params.get("arguments")))


def stack_trace(text: str, exchange: Exchange) -> str | None:
    match = unechoed(error_text.find_stack_trace, text, exchange)
    if match and match[0].startswith("Traceback") and _ran_our_text(text, exchange):
        # Only a frame in one of the server's own files gives anything away.
        match = error_text.find_stack_trace(text, match.end())
    return text[match.start() :].strip() if match else None


def unhandled_exception(exchange: Exchange) -> str | None:
    """Return the language runtime's error message, if the refusal or the server's log shows that it threw."""
    text = exchange.complaint.strip()
    data = "\n".join(strings_in((exchange.error or {}).get("data")))
    for message in (text, data):
        if (match := unechoed(error_text.find_runtime_error, message, exchange)) and not _ran_our_text(
            message, exchange
        ):
            line = message[message.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
            return None if exchange.is_error and error_text.was_expected(line, match[0]) else line
    if may_be_an_exception(exchange) and (logged := error_text.logged_exception(exchange.stderr)):
        return None if _ran_our_text(logged, exchange) else logged.strip()
    # A KeyError reads as nothing but the key, and nobody explains a refusal by quoting the argument alone.
    key = text.rpartition(": ")[2]
    if may_be_an_exception(exchange) and key in map(repr, strings_in(exchange.params.get("arguments"))):
        return f"KeyError: {key}"
    return None


def unguarded_value(exchange: Exchange) -> str | None:
    """Return the runtime's error about a value, if the refusal holds nothing else."""
    message = error_text.unwrapped(exchange.complaint.strip())
    return message if error_text.is_an_unguarded_value(message) else None


@lru_cache(maxsize=16)
def gist(text: str) -> str:
    """Return an error's text without the values that vary from call to call."""
    return re.sub(r"\"[^\"]*\"|'[^']*'|-?\d[\d.e+]*", "_", text)[:80].rstrip(" :_")


def may_be_an_exception(exchange: Exchange) -> bool:
    return error_text.may_be_an_exception(exchange.complaint.strip())


def data_of(exchange: Exchange) -> Json:
    """Return a result's data. Its only text comes first, since an SDK may wrap that as the structured content."""
    texts = exchange.texts
    return _parsed_once(texts[0]) if len(texts) == 1 else payload(exchange.result).value


def values_sent(exchange: Exchange) -> set[str]:
    arguments = exchange.arguments
    return {*strings_in(arguments), *(str(value) for value in arguments.values() if isinstance(value, int | float))}


# Several rules, and then the technique that made the call, ask this in turn.
@lru_cache(maxsize=1)
def evidence_of_failure(exchange: Exchange) -> Evidence:
    """Return how strongly a successful result suggests that the call failed, unless it only repeats our request."""
    texts = exchange.texts
    if not failure_reports.may_report_a_failure(texts[0] if texts else compact(exchange.result)):
        return Evidence.NONE
    evidence = failure_reports.evidence_in(data_of(exchange), values_sent(exchange))
    if not evidence:
        is_mentioned = len(texts) == 1 and unechoed(failure_reports.mentions_a_failure, texts[0], exchange)
        return Evidence.MENTION if is_mentioned else Evidence.NONE
    arguments = exchange.arguments
    given = (arguments, *arguments.values(), *map(parsed, strings_in(exchange.params)))
    if any(failure_reports.evidence_in(value) >= evidence for value in given):
        return Evidence.NONE
    # To a tool that runs code, the error in ours is the answer.
    text = "\n".join(texts)[:4000]
    is_an_answer = _ran_our_text(text, exchange) or re.search(r'File \\?"<(?:string|stdin)>', text)
    return Evidence.MENTION if is_an_answer else evidence


def worked(exchange: Exchange) -> bool:
    """Whether a call really succeeded. This is what every count of successes goes by."""
    return exchange.succeeded and not came_to_nothing(exchange)


def came_to_nothing(exchange: Exchange) -> bool:
    """Whether a success only says that the call failed or found nothing. Too imprecise to base a finding on."""
    return evidence_of_failure(exchange) > Evidence.NONE


def says_no_such(kind: str, exchange: Exchange) -> bool:
    """Whether the server denies having the tool, prompt or resource that was asked for."""
    text = exchange.complaint[:300]
    # The wrapper names the tool whatever went wrong, so only the words inside it count.
    message = error_text.unwrapped(text)
    named = (exchange.subject or "") in message
    return error_text.says_no_such(kind, message) and (named or len(text) < 30)


def blames_upstream(exchange: Exchange) -> bool:
    return error_text.blames_upstream(exchange.complaint) and unhandled_exception(exchange) is None


def obstacle(exchange: Exchange) -> str | None:
    """Return why the exchange cannot show how the server treats the message, if it cannot."""
    status = exchange.http.status if exchange.http else 0
    if status in (401, 403, 408, 429, 502, 503, 504):
        return f"HTTP {status} came instead of an answer"
    if exchange.outcome in (Outcome.CLOSED, Outcome.DROPPED):
        return "the server went away before it answered"
    if exchange.outcome is Outcome.STILL_WORKING or exchange.needs_input:
        return "the request never came to an end"
    if (exchange.code == -32603 or status == 500) and blames_upstream(exchange):
        return f"the server blames a service behind it: {quote(exchange.complaint)}"
    return None
