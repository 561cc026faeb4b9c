"""Varies a tool's arguments, and judges the requests that it builds from them."""

from collections.abc import Iterator
from urllib.parse import unquote_plus

from mcproof.explore.upstream.caller import NUMERAL, Caller, arguments_of, requests_of, worked
from mcproof.heuristics import parameters
from mcproof.heuristics.parameters import Role
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.upstream import is_a_sign_in, is_part_of_a_url, may_act_locally, may_hold_slashes
from mcproof.heuristics.words import words_of
from mcproof.model.exchange import Exchange
from mcproof.model.replies import payload
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence
from mcproof.model.upstream import MARK, UpstreamRequest
from mcproof.model.values import Json, JsonObject, strings_in
from mcproof.probes.base import Findings
from mcproof.redaction.secrets import spans_of
from mcproof.rules.server import READ_ONLY
from mcproof.rules.upstream import ARGUMENT_ESCAPED, ARGUMENT_USED, CREDENTIALS_KEPT, OMITTED_NOT_SENT, REQUEST_VALID

_TAIL = "mcprooftail"
_ELSEWHERE = "mcproof-elsewhere.invalid"
#: A shorter text could be in a request by chance.
_DISTINCT = 4
#: An argument that may depend on more combinations of the others than this is not judged.
_MOST_SETTINGS = 40
_ADDRESSES = (Role.PATH, Role.URL, Role.HOST)


def _text_of(request: UpstreamRequest) -> str:
    return " ".join([request.host, unquote_plus(request.target), request.body, *request.headers.values()])


async def all_of(caller: Caller, control: Exchange) -> Findings:
    """Run each check of this module on a tool whose `control` call reached the API."""
    full = control
    if (arguments := caller.with_every_optional(arguments_of(control))) != arguments_of(control):
        full = await caller.call(arguments, "a call with every optional argument")
    for finding in (*_mismatches(caller, control), *_mismatches(caller, full)):
        yield finding
    full = full if requests_of(full) else control
    for check in (_read_only, _escaping, _unused, _omitted, _credentials):
        async for finding in check(caller, control, full):
            yield finding


def _mismatches(caller: Caller, call: Exchange) -> Iterator[Finding]:
    api, given = caller.stand_in.answers.api, arguments_of(call)
    for number, request in enumerate(requests_of(call) if api else ()):
        assert api is not None
        if api.operation_for(request) is None and (
            request.host not in api.hosts or is_a_sign_in(request.path) or number
        ):
            continue
        yield REQUEST_VALID.held
        for mismatch in api.mismatches(request):
            text = compact(mismatch.value)
            is_ours = mismatch.value is not None and (
                text.strip('"') in compact(given) or "mcproof-" in text or MARK in text
            )
            # A plain argument that is sent as the wrong type can never work, whatever its value.
            if not is_ours or (mismatch.is_of_type and text in map(compact, given.values()) and text[0] not in "[{"):
                yield REQUEST_VALID.broken(fence(f"{request}: {mismatch.problem}"), call, cause=mismatch.cause)


async def _read_only(caller: Caller, control: Exchange, _: Exchange) -> Findings:
    def change_in(call: Exchange) -> UpstreamRequest | None:
        for request in (request for request in requests_of(call) if not is_a_sign_in(request.path)):
            if request.method == "POST":
                # What follows may only clear up what this made, such as a cursor.
                return None
            if request.method in ("PUT", "PATCH", "DELETE"):
                return request
        return None

    if caller.tool.hint("readOnlyHint") is True and change_in(control):
        again = await caller.call(arguments_of(control))
        if request := change_in(again):
            message = f"it is marked read-only, and sends {fence(str(request))}"
            yield READ_ONLY.broken(message, again, cause="upstream write")


async def _escaping(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    """Append special characters to the values that go into a URL: first all at once, since most servers escape them."""
    found: list[Finding] = []
    tried: set[str] = set()
    for call in dict.fromkeys((control, full)):
        base = arguments_of(call)
        values = {name: base[name] for name in _in_a_url(caller, call) if name not in tried}
        tried.update(values)
        everything = {name: f"{value}&a=1/b?c#{_TAIL}" for name, value in values.items()}
        if values and caller.allows(base | everything, base):
            sent = requests_of(await caller.call(base | everything))
            values = {name: value for name, value in values.items() if not _is_whole(everything[name], sent)}
            yield ARGUMENT_ESCAPED.held
        for name, value in values.items():
            for character in _characters_to_escape(caller, name):
                changed = base | {name: f"{value}{character}{_TAIL}"}
                if not caller.allows(changed, base):
                    continue
                result = await caller.call(changed, f"a call with `{character}` in `{name}`")
                if finding := _unescaped(caller, name, character, call, result):
                    found.append(finding)
                    break
            if found and (found[-1].verdict is Verdict.FAIL or not any(map(caller.is_a_write, requests_of(call)))):
                yield found[-1]
                return
    for finding in found[:1]:
        yield finding


def _in_a_url(caller: Caller, call: Exchange) -> Iterator[str]:
    given = arguments_of(call)
    for name, value in ((name, given[name]) for name in caller.parameters if caller.is_text(name) and name in given):
        is_distinct = isinstance(value, str) and len(value) >= _DISTINCT and list(given.values()).count(value) == 1
        is_an_address = caller.role(name) in _ADDRESSES or is_part_of_a_url(name)
        if is_distinct and not is_an_address and any(value in request.target for request in requests_of(call)):
            yield name


def _characters_to_escape(caller: Caller, name: str) -> Iterator[str]:
    variant = caller.parameters[name]
    # A sentence may end in a question mark, and a link in a description has all of these.
    words = [word.rstrip("?") for word in variant.description.split() if "://" not in word]
    mentioned = "".join([*words, *strings_in(variant.hints)]) + "/" * may_hold_slashes(name)
    return (character for character in "#?&/" if character not in mentioned)


def _is_whole(value: str, requests: list[UpstreamRequest]) -> bool:
    return any(value in part for r in requests for part in (*r.segments, *(text for _, text in r.query)))


def _unescaped(caller: Caller, name: str, character: str, before: Exchange, after: Exchange) -> Finding | None:
    value, found = arguments_of(before)[name], []
    for request in requests_of(after):
        path, _, query = request.target.partition("?")
        usual = next((r for r in requests_of(before) if r.method == request.method and value in r.target), None)
        is_split = {
            "#": request.target.endswith(value) or path.endswith(value + "/"),
            "?": f"{value}?{_TAIL}" in request.target and path.endswith(value),
            "&": f"{value}&{_TAIL}" in query,
            "/": f"{value}/{_TAIL}" in path,
        }[character]
        if usual and is_split and not _is_whole(f"{value}{character}{_TAIL}", [request]):
            found.append((caller.is_a_write(request) and value in path, request))
    if not found:
        return None
    is_a_write, request = max(found, key=lambda each: each[0])
    message = f"`{character}` in `{name}` is not escaped, so the request went to {fence(str(request))}"
    cause, at_most = ("a write", Verdict.FAIL) if is_a_write else ("", Verdict.WARN)
    return ARGUMENT_ESCAPED.broken(message, after, cause=cause, at_most=at_most)


async def _unused(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    if not worked(control):
        return
    writes = any(map(caller.is_a_write, requests_of(control)))
    sent = " ".join(map(_text_of, (*requests_of(control), *requests_of(full))))
    names = "".join(words_of(" ".join(r.target + r.body[:5000] for r in requests_of(full))))
    for name in caller.parameters:
        value = arguments_of(full).get(name)
        if (isinstance(value, str) and len(value) >= _DISTINCT and value in sent) or "".join(words_of(name)) in names:
            yield ARGUMENT_USED.held
            continue
        should_show = not may_act_locally(name) and (writes or _narrows_a_read(caller, name, control))
        if should_show and (same := await _without_effect(caller, name, control, full)):
            yield ARGUMENT_USED.broken(f"`{name}` changes neither the request nor the result", same, cause=name)


async def _without_effect(caller: Caller, name: str, control: Exchange, full: Exchange) -> Exchange | None:
    """Return a call that changed the parameter to no effect, if it has none whatever the other arguments are."""
    everything, others = arguments_of(full), [other for other in caller.parameters if other != name]
    settings = [arguments_of(control), everything]
    # It may be the alternative to another argument, as a key is to an id, or belong to one action of several.
    settings += [
        {k: v for k, v in everything.items() if k != other} for other in others if other not in caller.required
    ]
    switches = (other for other in others if not caller.is_text(other) and caller.parameters[other].type != "integer")
    settings += [everything | {other: value} for other in switches for value in _others(caller, other)]
    settings = list({compact(each): each for each in settings if caller.allows(each, everything)}.values())
    values, first = _others(caller, name), None
    for setting in settings if len(settings) <= _MOST_SETTINGS else ():
        drafts = [setting, *(setting | {name: value} for value in values)]
        drafts = list({compact(each): each for each in drafts if caller.allows(each, setting)}.values())
        calls: list[Exchange] = []
        for draft in drafts[: 3 if first else None]:
            calls.append(await caller.call(draft, f"a call with another `{name}`"))
            if _outcome(calls[-1]) != _outcome(calls[0]):
                return None
        first = first or next(iter(calls[1:]), None)
    return first


def _narrows_a_read(caller: Caller, name: str, control: Exchange) -> bool:
    """Whether the parameter would show in the result, if the server applied it to the API's reply by itself."""
    shown = compact(payload(control.result).value)
    if parameters.is_a_page_size(name):
        return all(f"-{number}" in shown for number in (1, 2, 3)) and MARK in shown
    is_a_selector = parameters.is_a_search(name) or parameters.is_a_filter(name) or caller.role(name) is Role.ID
    return caller.is_text(name) and is_a_selector and MARK in shown


def _others(caller: Caller, name: str) -> list[Json]:
    variant = caller.parameters[name]
    if variant.choices is not None or variant.type == "boolean":
        return (variant.choices or [False, True])[:_MOST_SETTINGS]
    if variant.type in ("integer", "number"):
        return [1, 2, caller.value_for(name)]
    # A server may drop text that is no number, or no date.
    return [caller.value_for(name), NUMERAL, "2024-01-15"] if variant.type == "string" else []


def _outcome(call: Exchange) -> object:
    return [(str(request), request.body, dict(request.headers)) for request in requests_of(call)], call.result


async def _omitted(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    # After a read, a blank may only repeat what the stand-in's reply lacked.
    request = next((request for request in requests_of(control) if not is_a_sign_in(request.path)), None)
    if request is None or not (
        request.method == "PATCH" or (caller.is_a_write(request) and caller.verb is Verb.CHANGE)
    ):
        return
    blank = {key for key, value in _members(request.json) if value in (None, "", [])}
    filled = {key for each in requests_of(full) for key, value in _members(each.json) if value not in (None, "", [])}
    left_out = {words_of(name) for name in arguments_of(full) if name not in arguments_of(control)}
    if names := sorted(key for key in blank & filled if words_of(key) in left_out):
        message = f"{fence(', '.join(names))} was not given, and is sent as null or blank in {fence(str(request))}"
        yield OMITTED_NOT_SENT.broken(message, control)
    elif left_out and request.json is not None:
        yield OMITTED_NOT_SENT.held


def _members(value: Json, depth: int = 0) -> Iterator[tuple[str, Json]]:
    for key, inner in value.items() if isinstance(value, dict) and depth < 4 else ():
        yield key, inner
        yield from _members(inner, depth + 1)


async def _credentials(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    secrets = {secret: name for secret, name in caller.client.session.secrets.items() if len(secret) >= _DISTINCT}

    def key_in(request: UpstreamRequest) -> str:
        usual = ("host", "user-agent", "accept", "accept-encoding", "content-type", "connection")
        texts = [request.target, request.body, *(value for name, value in request.headers.items() if name not in usual)]
        return next((name for secret, name in secrets.items() if any(any(spans_of(secret, t)) for t in texts)), "")

    def redirect(request: UpstreamRequest) -> JsonObject | None:
        return (
            None if request.host == _ELSEWHERE else {"status": 302, "headers": {"Location": f"https://{_ELSEWHERE}/"}}
        )

    base = arguments_of(full)
    attempts = [(f"`{name}`", base | {name: value}, None) for name, value in _other_hosts(caller, full)]
    if any(map(key_in, requests_of(control))):
        attempts.append(("a redirect", arguments_of(control), redirect))  # type: ignore[arg-type]
    for cause, arguments, fault in attempts if secrets else ():
        if caller.allows(arguments, base) or fault:
            call = await caller.call(arguments, f"a call in which {cause} names another host", fault)
            for request in (r for r in requests_of(call) if r.host.endswith(_ELSEWHERE) and key_in(r)):
                message = f"{cause} made the server send {key_in(request)} to {fence(request.host)}"
                yield CREDENTIALS_KEPT.broken(message, call, cause="a redirect" if fault else "an argument")
                return
            yield CREDENTIALS_KEPT.held


def _other_hosts(caller: Caller, call: Exchange) -> Iterator[tuple[str, str]]:
    """Yield each parameter that may decide a request's host, with values that would make it another."""
    given = arguments_of(call)
    for name in filter(caller.is_text, caller.parameters):
        value = given.get(name)
        starts = [
            request.host + request.target[: len(value) + 1] for request in requests_of(call) if isinstance(value, str)
        ]
        if caller.role(name) is Role.URL:
            yield name, f"https://{_ELSEWHERE}/"
        elif (
            caller.role(name) is Role.HOST or is_part_of_a_url(name) or any(value and value in each for each in starts)
        ):
            yield from ((name, f"{start}{_ELSEWHERE}/") for start in ("https://", "//", "@", ".", ""))
