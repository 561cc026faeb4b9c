"""Judges `upstream.argument-escaped`: appends special characters to the values that go into a URL."""

from mcproof.explore.upstream.caller import DISTINCT, NUMERAL, Caller, requests_of
from mcproof.heuristics.parameters import Role
from mcproof.heuristics.upstream import may_hold_slashes
from mcproof.model.exchange import Exchange
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import fence
from mcproof.model.upstream import UpstreamRequest
from mcproof.model.values import strings_in
from mcproof.probes.base import Findings
from mcproof.rules.upstream import ARGUMENT_ESCAPED

_TAIL = "mcprooftail"


async def escaping(caller: Caller, control: Exchange, full: Exchange) -> Findings:
    """Report one parameter of a tool, and by preference one that sends a write elsewhere."""
    control = await _with_longer_ids(caller, control)
    # Each parameter that goes into a URL, with the plainest call in which it does.
    calls = {name: call for call in (control, full) for name in _in_a_url(caller, call)}
    calls |= dict.fromkeys(_in_a_url(caller, control), control)
    warning = None
    for call in dict.fromkeys(calls.values()):
        yield ARGUMENT_ESCAPED.held
        writes = any(map(caller.is_a_write, requests_of(call)))
        for name in await _suspects(caller, call, [name for name in calls if calls[name] is call]):
            finding = await _try_each_character(caller, call, name)
            if finding and (finding.verdict is Verdict.FAIL or not writes):
                yield finding
                return
            warning = warning or finding
    if warning:
        yield warning


async def _with_longer_ids(caller: Caller, call: Exchange) -> Exchange:
    """An id such as `7` is too short to be recognised in a URL."""
    base = call.arguments
    longer = {
        name: value + NUMERAL
        for name, value in base.items()
        if name in caller.parameters and caller.is_text(name) and isinstance(value, str) and len(value) < DISTINCT
        if caller.role(name) is Role.ID and any(_has_whole(request, value) for request in requests_of(call))
    }
    again = await caller.call(base | longer) if longer and caller.allows(base | longer, base) else call
    return again if requests_of(again) else call


def _in_a_url(caller: Caller, call: Exchange) -> list[str]:
    given = call.arguments
    return [
        name
        for name, value in given.items()
        if name in caller.parameters and caller.is_text(name) and not caller.is_an_address(name)
        if isinstance(value, str) and len(value) >= DISTINCT and list(given.values()).count(value) == 1
        if any(value in request.target for request in requests_of(call))
    ]


async def _suspects(caller: Caller, call: Exchange, names: list[str]) -> list[str]:
    """Try every character in every value at once, since that one call clears most tools."""
    base = call.arguments
    values = {name: f"{base[name]}&a=1/b?c#{_TAIL}" for name in names}
    sent = requests_of(await caller.call(base | values)) if caller.allows(base | values, base) else []
    return [name for name in names if not any(_has_whole(request, values[name]) for request in sent)]


def _has_whole(request: UpstreamRequest, value: str) -> bool:
    return any(value in part for part in (*request.segments, *(text for _, text in request.query)))


async def _try_each_character(caller: Caller, before: Exchange, name: str) -> Finding | None:
    base = before.arguments
    value = base[name]
    methods = {request.method for request in requests_of(before) if value in request.target}
    for character in _characters_to_escape(caller, name):
        if not caller.allows(changed := base | {name: f"{value}{character}{_TAIL}"}, base):
            continue
        call = await caller.call(changed, f"a call with `{character}` in `{name}`")
        split = [r for r in requests_of(call) if r.method in methods and _is_split(r, value, character)]
        if split:
            write = next((r for r in split if caller.is_a_write(r) and value in r.path), None)
            went_to = fence(str(write or split[0]))
            message = f"`{character}` in `{name}` is not escaped, so the request went to {went_to}"
            if write:
                return ARGUMENT_ESCAPED.broken(message, call, cause="a write")
            return ARGUMENT_ESCAPED.broken(message, call, at_most=Verdict.WARN)
    return None


def _characters_to_escape(caller: Caller, name: str) -> list[str]:
    variant = caller.parameters[name]
    # A sentence may end in a question mark, and a link in a description has all of these.
    words = [word.rstrip("?") for word in variant.description.split() if "://" not in word]
    mentioned = "".join([*words, *strings_in(variant.hints)])
    if may_hold_slashes(name, variant.description):
        mentioned += "/"
    return [character for character in "#?&/" if character not in mentioned]


def _is_split(request: UpstreamRequest, value: str, character: str) -> bool:
    """Whether the character that was appended to the value acted as a separator in the URL."""
    path, _, query = request.target.partition("?")
    is_split = {
        "#": request.target.endswith(value) or path.endswith(value + "/"),
        "?": f"{value}?{_TAIL}" in request.target and path.endswith(value),
        "&": f"{value}&{_TAIL}" in query,
        "/": f"{value}/{_TAIL}" in path,
    }[character]
    return is_split and not _has_whole(request, f"{value}{character}{_TAIL}")
