"""Judges the requests that a tool builds from its arguments."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mcproof.explore.upstream.caller import DISTINCT, Caller, requests_of
from mcproof.explore.upstream.credentials import credentials
from mcproof.explore.upstream.escaping import escaping
from mcproof.explore.upstream.unused import unused
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.upstream import is_a_sign_in, says_that_omitting_clears
from mcproof.heuristics.words import words_of
from mcproof.model.exchange import Exchange
from mcproof.model.text import compact, fence
from mcproof.model.upstream import MARK, UpstreamRequest
from mcproof.model.values import Json, strings_in
from mcproof.probes.base import Findings
from mcproof.rules.state import READ_ONLY
from mcproof.rules.upstream import OMITTED_NOT_SENT, REQUEST_VALID
from mcproof.schema.validate import UnusableSchema

if TYPE_CHECKING:
    from mcproof.standin.openapi import Api
    from mcproof.standin.validation import RequestMismatch

_BLANKS: tuple[Json, ...] = (None, "", [])


async def all_of(caller: Caller, control: Exchange) -> Findings:
    """Run each check on a tool whose `control` call reached the API. Each also gets a call with every argument."""
    full = control
    if (arguments := caller.with_every_optional(control.arguments)) != control.arguments:
        full = await caller.call(arguments, "a call with every optional argument")
    full = full if requests_of(full) else control
    for check in (_valid, _read_only, escaping, unused, _omitted, credentials):
        async for finding in check(caller, control, full):
            yield finding


async def _valid(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    api_for = caller.stand_in.answers.api_for
    from mcproof.standin.validation import mismatches

    for call in dict.fromkeys((control, full)):
        requests = requests_of(call)
        for number, request in enumerate(requests):
            if (api := api_for(request)) is None or (operation := api.operation_for(request)) is None:
                continue
            try:
                for mismatch in mismatches(api, operation, request):
                    if not _is_our_doing(mismatch, call, requests[:number]):
                        yield REQUEST_VALID.broken(fence(f"{request}: {mismatch.problem}"), call, cause=mismatch.cause)
            except UnusableSchema as error:
                yield REQUEST_VALID.skipped(f"the schema of {operation} cannot be used: {error}", caller.tool.name)
            else:
                yield REQUEST_VALID.held
        # A later request may follow a link in a made-up reply.
        first = next(_apart_from_sign_ins(call), None)
        if first and (api := api_for(first)) and _has_no_operation(caller, api, call, first):
            message = fence(f"{first}: the description has no such operation")
            yield REQUEST_VALID.broken(message, call, cause="no such operation")


def _has_no_operation(caller: Caller, api: "Api", call: Exchange, request: UpstreamRequest) -> bool:
    given = call.arguments
    made_up = [text for text in strings_in(given) if len(text) >= DISTINCT and text in request.path]
    is_our_path = any(given.get(name) in made_up for name in caller.parameters if caller.is_an_address(name))
    return not is_our_path and api.operation_for(request) is None and api.lacks_an_operation_for(request, made_up)


def _is_our_doing(mismatch: "RequestMismatch", call: Exchange, earlier: list[UpstreamRequest]) -> bool:
    """Whether the server only passed on what we made up, in the call's arguments or in the earlier replies."""
    value, given = mismatch.value, call.arguments
    text, replies = compact(value), compact([request.answer.get("json") for request in earlier])
    if value is None:
        # A null may stand for a field that a made-up reply lacked.
        return mismatch.keyword == "type" and bool(earlier)
    if isinstance(value, dict) and mismatch.keyword != "type":
        # The server chose the members of any object that it did not get whole.
        return text in compact(list(given.values())) or bool(earlier)
    if mismatch.keyword == "type" and not isinstance(value, dict | list) and text in map(compact, given.values()):
        # A plain argument that is sent as the wrong type can never work, whatever its value.
        return False
    return text.strip('"') in compact(given) + replies or value == "NaN" or "mcproof" in text.lower() or MARK in text


async def _read_only(caller: Caller, control: Exchange, _: Exchange) -> Findings:
    if caller.tool.hint("readOnlyHint") is True and _change_in(control):
        again = await caller.call(control.arguments)
        if request := _change_in(again):
            message = f"it is marked read-only, and sends {fence(str(request))}"
            yield READ_ONLY.broken(message, again, cause="upstream write")


def _change_in(call: Exchange) -> UpstreamRequest | None:
    for request in _apart_from_sign_ins(call):
        if request.method == "POST":
            # What follows may only clear up what this made, such as a cursor.
            return None
        if request.method in ("PUT", "PATCH", "DELETE"):
            return request
    return None


def _apart_from_sign_ins(call: Exchange) -> Iterator[UpstreamRequest]:
    return (request for request in requests_of(call) if not is_a_sign_in(request.path))


async def _omitted(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    # After a read, a blank may only repeat what the stand-in's reply lacked.
    request = next(_apart_from_sign_ins(control), None)
    if request is None or request.json is None or not caller.is_a_write(request):
        return
    if request.method != "PATCH" and caller.verb is not Verb.CHANGE:
        return
    about_the_tool = caller.tool.description
    left_out = {
        words_of(name)
        for name, variant in caller.parameters.items()
        if name in full.arguments and name not in control.arguments
        if not says_that_omitting_clears(f"{about_the_tool}. {variant.description}")
    }
    blank = {key for key, value in _members(request.json) if value in _BLANKS}
    filled = {key for each in requests_of(full) for key, value in _members(each.json) if value not in _BLANKS}
    if names := sorted(key for key in blank & filled if words_of(key) in left_out):
        message = f"{fence(', '.join(names))} was not given, and is sent as null or blank in {fence(str(request))}"
        yield OMITTED_NOT_SENT.broken(message, control)
    elif left_out:
        yield OMITTED_NOT_SENT.held


def _members(value: Json, depth: int = 0) -> Iterator[tuple[str, Json]]:
    for key, inner in value.items() if isinstance(value, dict) and depth < 4 else ():
        yield key, inner
        yield from _members(inner, depth + 1)
