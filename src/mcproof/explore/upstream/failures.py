"""Makes a tool's upstream requests fail, and judges what it then does."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from mcproof.explore.explorer.places import named_leaves
from mcproof.explore.upstream.caller import DISTINCT, Caller, requests_of
from mcproof.heuristics import error_text
from mcproof.heuristics.failure_reports import Evidence, evidence_in
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.upstream import (
    describes_a_page,
    is_an_idempotency_key,
    only_acknowledges,
    only_notifies,
    reports_on_health,
)
from mcproof.heuristics.words import is_plural
from mcproof.model.exchange import Exchange, Outcome
from mcproof.model.replies import payload
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence, quote
from mcproof.model.upstream import MARK, UpstreamRequest, Variation
from mcproof.model.values import Json, JsonObject, as_object, strings_in
from mcproof.probes.base import Findings
from mcproof.rules.reply_errors import worked
from mcproof.rules.tools import NO_INTERNAL_ERROR
from mcproof.rules.upstream import ERROR_REPORTED, TIMES_OUT, WRITE_NOT_REPEATED

#: Long enough for the timeout of 60 s that many servers set.
HANG_SECONDS = 65.0
#: The most that a call is given to retry a request that fails.
_PATIENCE = 4.0
#: Once a fault has held a call up for so long, as a pause before a retry does, no other tool is given it.
_SLOW = 1.0
_REASON = "mcproof made this request fail"
#: Each member by which some API marks an error, for a server that looks at the body and not at the status.
_BODY = {"ok": False, "success": False, "error": _REASON, "errors": [{"message": _REASON}], "message": _REASON}
#: A reply that keeps this share of its usual words has gone on without the API.
_MOST_WORDS = 0.6


class UpstreamFailure(NamedTuple):
    #: Completes "its upstream request got".
    name: str
    route: JsonObject


NOT_FOUND = {"status": 404, "json": _BODY}
CONFLICT = {"status": 409, "json": _BODY}
#: Servers seldom retry these, so they are quick.
REFUSALS = tuple(UpstreamFailure(f"HTTP {status}", {"status": status, "json": _BODY}) for status in (401, 403))
_BAD_GATEWAY = UpstreamFailure(
    "HTTP 502 with a web page",
    {"status": 502, "headers": {"Content-Type": "text/html"}, "body": f"<html><h1>Bad Gateway</h1>{_REASON}</html>"},
)
_CUT = UpstreamFailure("a cut connection", {"fault": "reset"})
OUTAGES = (
    UpstreamFailure("HTTP 500", {"status": 500, "json": _BODY}),
    _CUT,
    _BAD_GATEWAY,
    UpstreamFailure("HTTP 429", {"status": 429, "headers": {"Retry-After": "0"}, "json": _BODY}),
)


async def errors(caller: Caller, control: Exchange, failures: tuple[UpstreamFailure, ...], slow: set[str]) -> Findings:
    """Fail every request of the control call in each way, until one is passed off as a success."""
    name = caller.tool.name
    for failure in failures:
        if failure.name in slow:
            yield ERROR_REPORTED.skipped(f"{failure.name} was not tried: the server is slow to give up on it", name)
            continue
        call = await _failing(caller, control, failure, slow)
        if not requests_of(call) or call.reply is None or reports_on_health(name):
            continue
        if call.succeeded and (how := _how_it_is_hidden(caller, control, call)):
            yield ERROR_REPORTED.broken(f"its upstream request got {failure.name}, and {how}", call)
            return
        yield ERROR_REPORTED.held


async def _failing(
    caller: Caller, control: Exchange, failure: UpstreamFailure, slow: set[str], writes: bool = False
) -> Exchange:
    """With `writes`, only the requests that write fail."""

    def fault(request: UpstreamRequest) -> JsonObject | None:
        return failure.route if not writes or caller.is_a_write(request) else None

    arguments, label = control.arguments, f"a call whose upstream request got {failure.name}"
    call = await caller.call_past_a_cache(arguments, label, fault, _PATIENCE + control.duration)
    if call.duration > _SLOW + control.duration:
        slow.add(failure.name + " to a write" * writes)
    return call


def _how_it_is_hidden(caller: Caller, control: Exchange, call: Exchange) -> str:
    """Say how a successful result hides that its requests failed. Empty if it may have done without them."""
    if _reports_each_item(call) or _reports_on_a_url(control):
        return ""
    data, usual = _data_of(call), _data_of(control)
    holds_the_error = "the result holds the error without `isError`"
    if evidence_in(data) >= Evidence.OPENING and not (worked(control) and evidence_in(usual) >= Evidence.OPENING):
        return holds_the_error
    if _mentions_the_failure(call):
        # With no control to compare with, prose may be an answer with a remark.
        is_all_it_says = not _keeps_its_own_words(control, call) if worked(control) else not isinstance(data, str)
        return holds_the_error if is_all_it_says else ""
    if _claims_a_write(caller, control, call):
        return "the result is a success, although nothing was written"
    # With a control that failed, there is at least no doubt that the tool needs the API.
    if data != usual and (_shows_the_reply(control) or not worked(control)) and _is_empty(data, _texts_given(call)):
        return "the result looks as if the API had nothing to show"
    return ""


def _shows_the_reply(control: Exchange) -> bool:
    """Whether the result has data from the API, be that made up, an example of its description or a suite's route."""
    replies = _words([request.answer.get("json", request.answer.get("body")) for request in requests_of(control)])
    if MARK in compact(_data_of(control)):
        return True
    # The other words of a made-up reply, such as `completed`, may as well be the tool's own.
    shown = (replies & _words(_data_of(control))) - _words([control.arguments, True])
    return not any(MARK in word for word in replies) and any(len(word) >= DISTINCT for word in shown)


def _data_of(call: Exchange) -> Json:
    return payload(call.result).value if call.succeeded else None


def _texts_given(call: Exchange) -> list[str]:
    return [text for text in strings_in(call.arguments) if len(text) >= DISTINCT]


def _mentions_the_failure(call: Exchange) -> bool:
    data, statuses = _data_of(call), {str(request.answer.get("status")) for request in requests_of(call)}
    return _REASON in compact(data) or bool(as_object(data).get("error") or statuses & _words(data))


def _reports_each_item(call: Exchange) -> bool:
    """Whether the tool takes a batch, and its result says which items failed."""
    # Text with a plural name is a list with commas.
    items = [value for name, value in call.arguments.items() if isinstance(value, list) or is_plural(name)]
    data = _data_of(call)
    has_an_error = any(value and "error" in name.lower() for name, value in named_leaves(data))
    says_so = has_an_error or _mentions_the_failure(call) or error_text.words_of_doubt(compact(data))
    return bool(says_so and _words(items) & _words(data))


def _reports_on_a_url(control: Exchange) -> bool:
    """Whether the tool requests the URL that it is given and shows the status, so that any status is its answer."""
    given = compact(control.arguments)
    return "200" in _words(_data_of(control)) and all(request.host in given for request in requests_of(control))


def _keeps_its_own_words(control: Exchange, call: Exchange) -> bool:
    """Whether the result still has most of the words that came neither from the arguments nor from the API."""
    given = compact([call.arguments, [request.answer for request in requests_of(control)]])
    own = _words(_data_of(control)) - _words(given)
    return len(own) > 1 and len(own & _words(_data_of(call))) >= _MOST_WORDS * len(own)


def _claims_a_write(caller: Caller, control: Exchange, call: Exchange) -> bool:
    data, given, tool = _data_of(call), _texts_given(call), caller.tool.name
    # After a change to a file, the request may be no more than a notification.
    if error_text.words_of_doubt(compact(data)) or (control.effects and control.effects.wrote_files):
        return False
    # Where the tool's name does not say whether it writes, its reply may.
    is_a_receipt = data == _data_of(control) and only_acknowledges(_words(data) - _words(given), tool)

    def is_the_write(request: UpstreamRequest) -> bool:
        if request.method != "POST":
            return caller.is_a_write(request)
        carries_an_argument = any(text in request.target + request.body for text in given)
        may_write = caller.is_a_write(request) or (is_a_receipt and not caller.only_reads)
        return may_write and carries_an_argument and not only_notifies(request.host + request.path, tool)

    return any(map(is_the_write, requests_of(call)))


def _words(value: Json) -> set[str]:
    """The words of a reply's values. The names of its members say nothing about what it has found."""
    return {word for _, leaf in named_leaves(value) if leaf for word in re.findall(r"\w+(?:[.-]\w+)*", str(leaf))}


def _is_empty(data: Json, sent: list[str]) -> bool:
    if isinstance(data, str):
        return not data.strip() or error_text.says_no_matches(data) or bool(re.search(r"\bundefined\b|^None$", data))
    return all(
        not value or value is True or value in sent or describes_a_page(name) or _says_nothing(value)
        for name, value in named_leaves(data)
    )


def _says_nothing(value: Json) -> bool:
    return isinstance(value, str) and (
        value.lower() in ("ok", "success", "unknown") or error_text.says_no_matches(value)
    )


async def repeats(caller: Caller, control: Exchange, slow: set[str]) -> Findings:
    """Let a POST arrive and then fail, and see whether it is sent again."""
    posts = Counter((r.url, r.body) for r in requests_of(control) if r.method == "POST" and caller.is_a_write(r))
    is_idempotent = caller.tool.hint("idempotentHint") is True or caller.verb in (Verb.PUT, Verb.CHANGE, Verb.DELETE)
    if not posts or max(posts.values()) > 1 or is_idempotent:
        return
    for failure in (_CUT, _BAD_GATEWAY):
        if f"{failure.name} to a write" in slow:
            yield WRITE_NOT_REPEATED.skipped("the server is slow to give up on a write", caller.tool.name)
            return
        call = await _failing(caller, control, failure, slow, writes=True)
        writes = [r for r in requests_of(call) if r.method == "POST" and caller.is_a_write(r)]
        same = [request for request in writes if (request.url, request.body) == (writes[0].url, writes[0].body)]
        if len(same) > 1 and not _share_an_idempotency_key(same):
            message = f"{fence(str(same[0]))} arrived, got {failure.name}, and was sent {len(same)} times in all"
            yield WRITE_NOT_REPEATED.broken(message, call)
            return
        if writes:
            yield WRITE_NOT_REPEATED.held


def _share_an_idempotency_key(requests: list[UpstreamRequest]) -> bool:
    first = requests[0]
    headers = [name for name in first.headers if "idempoten" in name]
    return any(all(each.headers.get(name) == first.headers[name] for each in requests) for name in headers) or any(
        is_an_idempotency_key(name) for name, value in (*first.query, *named_leaves(first.json)) if value
    )


async def hang(caller: Caller, control: Exchange) -> Findings:
    label = "a call whose upstream request got no answer"
    call = await caller.call(control.arguments, label, lambda _: {"fault": "hang"}, patience=HANG_SECONDS)
    # A request that is sent again shows that the first was given up on.
    if len(set(map(str, requests_of(call)))) < len(requests_of(call)) or (requests_of(call) and call.reply is not None):
        yield TIMES_OUT.held
    elif requests_of(call) and call.outcome is Outcome.UNAWAITED:
        yield TIMES_OUT.broken(f"the call was still waiting for its upstream request after {HANG_SECONDS:g} s", call)


async def variations(caller: Caller, control: Exchange) -> Findings:
    """Give a tool that works the other replies that the API's description allows."""
    is_described = caller.stand_in.answers.is_described
    for variation in (Variation.NULLS, Variation.REQUIRED) if is_described and worked(control) else ():
        label = f"a call whose API replied with {variation.value}"
        with caller.client.findings() as caused:
            call = await caller.call(control.arguments, label, variation=variation)
        answers = [[request.answer for request in requests_of(each)] for each in (control, call)]
        faults: list[Finding] = [f for f in caused if f.verdict.is_fail_or_warn and f.exchange is call]
        if answers[0] == answers[1]:
            continue
        if not faults and call.refused and variation is Variation.NULLS:
            faults = [NO_INTERNAL_ERROR.broken(f"the call failed: {quote(call.complaint)}", call, at_most=Verdict.WARN)]
        for fault in faults:
            # Many descriptions list no required fields, although the API always sends them.
            verdict = Verdict.WARN if variation is Variation.REQUIRED else fault.verdict
            yield replace(fault, verdict=verdict).prefixed(f"the API replied with {variation.value}: ")
        if faults:
            return
