"""An assertion, and the capturing of values: both read facts through a target."""

import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from mcproof.expect.facts import without_envelope
from mcproof.expect.matchers import Mismatch, Unfit, match
from mcproof.expect.snapshots import Scrub, Snapshot, Snapshots, unscrubbed
from mcproof.expect.targets import Facts, Target
from mcproof.model.errors import Skipped
from mcproof.model.paths import Missing, show_path
from mcproof.model.rule import Finding
from mcproof.model.source import Place
from mcproof.model.templates import as_words, fill, fill_text, is_fixed
from mcproof.model.text import quote
from mcproof.model.values import Json, JsonObject, as_object, is_number

#: On a query, these say the same as `exists: false`.
_EMPTY: tuple[JsonObject, ...] = ({"length": 0}, {"length": {"max": 0}}, {"exact": []})


class Outside(Protocol):
    """Asks something that is no MCP server, such as a model, in a way that can be recorded and replayed."""

    def __call__(self, kind: str, request: Json, live: Callable[[], Awaitable[Json]], /) -> Awaitable[Json]: ...


def ask_live(kind: str, request: Json, live: Callable[[], Awaitable[Json]]) -> Awaitable[Json]:
    return live()


@dataclass
class AssertionContext:
    """The state of the run that assertions use."""

    variables: dict[str, Json] = field(default_factory=dict)
    snapshots: Snapshots | None = None
    scrub: Scrub = unscrubbed
    outside: Outside = ask_live
    #: The suite's top-level keys that belong to a technique, and the environment with its `.env` added.
    settings: Mapping[str, Json] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Assertion:
    place: Place
    target: Target
    matcher: JsonObject
    #: Whether the target must be there. None leaves it to the matcher, for which it must.
    exists: bool | None = None
    snapshot: Snapshot | None = None
    message: Json = None
    #: A matcher that has to wait for its answer. It is asked once, after the others have held.
    judge: Callable[[Json, AssertionContext], Awaitable[Mismatch | None]] | None = None

    def check(self, facts: Facts, context: AssertionContext) -> Finding | None:
        try:
            mismatch = self._mismatch(facts, context)
        except Missing as missing:
            return self.failure(str(missing), context)
        except Unfit as unfit:
            mismatch = Mismatch(str(unfit))
        except (RecursionError, OverflowError):
            mismatch = Mismatch("it is too large or too deeply nested to compare")
        if mismatch is None:
            return None
        inner = show_path(("_", *mismatch.path))[1:]
        return self.failure(f"{self.target.text}{inner}: {mismatch.problem}", context, mismatch.sides)

    def _mismatch(self, facts: Facts, context: AssertionContext) -> Mismatch | None:
        target = self.target
        if self.exists is False:
            if target.is_absent(facts):
                return None
            return Mismatch(f"expected it to be absent, got {quote(target.find(facts))}")
        actual = target.find(facts, in_each="every" in self.matcher, may_be_absent=self.matcher in _EMPTY)
        # Another matcher is given the default of an absent `isError`.
        if self.exists and not (self.matcher and actual is False) and target.is_absent(facts):
            return Mismatch("there is none")
        if target.path[-1:] == ("gate_passed",) and isinstance(actual, bool) and _wants_a_number(self.matcher):
            actual = int(actual)
        is_result = target.path == ("result",)
        matcher = self.matcher if is_fixed(self.matcher) else fill(self.matcher, context.variables)
        mismatch = match(actual, matcher, is_result=is_result)
        if mismatch is None and self.snapshot is not None and context.snapshots is not None:
            return context.snapshots.compare(
                self.snapshot, without_envelope(actual) if is_result else actual, context.scrub
            )
        return mismatch

    def failure(self, problem: str, context: AssertionContext, sides: tuple[Json, Json] | None = None) -> Finding:
        try:
            own = "" if self.message is None else f"{fill_text(self.message, context.variables)}: "
        except Missing:
            own = ""
        return Finding.failed(own + problem, place=self.place, sides=sides)


def _wants_a_number(matcher: JsonObject) -> bool:
    """A gate is true or false, and suites also compare it with 1 and 0."""
    schema = as_object(matcher.get("schema"))
    operands = (matcher.get("exact"), *(schema.get(key) for key in ("const", "minimum", "maximum")))
    return "range" in matcher or any(map(is_number, operands))


def check_all(assertions: Iterable[Assertion], facts: Facts, context: AssertionContext) -> list[Finding]:
    """Raises Skipped if one of them cannot be judged, as in a replay, unless another fails."""
    failures: list[Finding] = []
    skipped = None
    for assertion in assertions:
        try:
            failures += filter(None, [assertion.check(facts, context)])
        except Skipped as reason:
            skipped = reason
    if skipped is not None and not failures:
        raise skipped
    return failures


async def judge_all(assertions: Iterable[Assertion], facts: Facts, context: AssertionContext) -> list[Finding]:
    """Run the asynchronous matchers of assertions that `check_all` has passed."""
    failures = []
    for each in assertions:
        if each.judge is not None and (mismatch := await each.judge(each.target.find(facts), context)):
            failures.append(each.failure(f"{each.target.text}: {mismatch.problem}", context, mismatch.sides))
    return failures


@dataclass(frozen=True)
class Capture:
    place: Place
    target: Target
    #: Take the first group, or else the whole match.
    regex: re.Pattern[str] | None = None
    #: `integer` or `string`. Empty keeps the type that it has.
    kind: str = ""


def _converted(value: Json, kind: str) -> Json:
    if kind != "integer":
        return as_words(value) if kind else value
    if not re.fullmatch(r"-?[0-9]{1,100}", as_words(value).strip()):
        raise Missing(f"{quote(value)} is not a whole number")
    return int(value)


def capture_all(captures: Mapping[str, Capture], facts: Facts, context: AssertionContext) -> list[Finding]:
    """Set each variable that can be set."""
    failures = []
    for name, capture in captures.items():
        try:
            value = capture.target.find(facts)
            if capture.regex is not None:
                if (found := capture.regex.search(as_words(value))) is None:
                    raise Missing(f"{quote(value)} does not match /{capture.regex.pattern}/")
                value = found[1] if capture.regex.groups else found[0]
            value = _converted(value, capture.kind)
        except Missing as missing:
            failures.append(Finding.failed(f"cannot capture `{name}`: {missing}", place=capture.place))
        else:
            context.variables[name] = value
    return failures
