"""How assertions, matchers and captures are written."""

from dataclasses import replace
from typing import Any

from mcproof.config.forms import Either, Field, Form, ListOf, MapOf, Record, Then, expanded, member
from mcproof.config.scalars import (
    DURATION,
    FLAG,
    FLAG_OR_TEXT,
    LATE_NUMBER,
    LATE_TEXT,
    POSITIVE,
    TEXT,
    Choice,
    Schema,
    Value,
    checked_regex,
    whole_number,
)
from mcproof.config.variables import BAD, Scope, has_bad
from mcproof.config.yaml import Map
from mcproof.expect.assertions import Assertion, Capture
from mcproof.expect.matchers import Unfit, moment
from mcproof.expect.snapshots import AUTOMATIC_MASKS, Snapshot
from mcproof.expect.targets import target_of
from mcproof.model.paths import parse_path
from mcproof.model.source import Place
from mcproof.model.text import did_you_mean, series
from mcproof.model.values import Json, JsonObject


def _time(value: Json, place: Place) -> Json:
    try:
        moment(value)
    except Unfit:
        raise ValueError("expected a time such as 2026-01-15T12:00:00Z") from None
    return value


def _not_empty(found: JsonObject, place: Place) -> JsonObject:
    if not found:
        raise ValueError("this is empty, so it would hold of anything")
    return found


def _snapshot(written: bool | str | JsonObject, place: Place) -> Snapshot:
    if written is False:
        raise ValueError("`snapshot: false` checks nothing; remove the assertion instead")
    if isinstance(written, dict):
        return Snapshot(written.get("name", ""), tuple(written.get("mask", ())), tuple(written.get("keep", ())))
    return Snapshot("" if written is True else written)


IGNORE = Field(
    ListOf(Then(TEXT, lambda text, _: parse_path(text)), or_one=True),
    "Paths not to compare, such as `json.items[*].id`.",
)
_TRUE_OR_NAME = replace(FLAG_OR_TEXT, wanted="true, a name")
_SNAPSHOT = Record(
    "a snapshot",
    {
        "name": Field(
            TEXT, "Its key in the snapshot file, which matchers may share.", default="the test's name and the target"
        ),
        "mask": IGNORE,
        "keep": Field(
            ListOf(Choice(*AUTOMATIC_MASKS), or_one=True), "Compare these values, which are otherwise masked."
        ),
    },
)
_RANGE = Then(
    Record(
        "a range",
        {
            "min": Field(LATE_NUMBER, "At least this."),
            "max": Field(LATE_NUMBER, "At most this."),
            "above": Field(LATE_NUMBER, "More than this."),
            "below": Field(LATE_NUMBER, "Less than this."),
        },
    ),
    _not_empty,
)
_CLOSE_TO = Record(
    "`close_to`",
    {
        "value": Field(LATE_NUMBER, "The number.", required=True),
        "tolerance": Field(POSITIVE, "The greatest difference."),
        "percent": Field(POSITIVE, "The greatest difference, as a percentage of `value`."),
    },
)

_REGEX = Then(LATE_TEXT, lambda pattern, _: checked_regex(pattern).pattern, fixed_only=True)
_INNER = Record("an inner matcher", {})
_NESTED = Then(_INNER, _not_empty)
_INNER.fields = {
    "exact": Field(Value(), "The target equals this. 1 equals 1.0. Against an object or a list, JSON text is parsed."),
    "contains": Field(Value(), "The target has this text (also in nested objects), this item, or these members."),
    "contains-all": Field(ListOf(Value(), may_be_empty=False), "As in mcptest: `contains` holds for each of these."),
    "icontains": Field(LATE_TEXT, "The target has this text in it, in any letter case."),
    "regex": Field(_REGEX, "The target has a match of this Python regex."),
    "schema": Field(
        Schema(), "The target fits this JSON Schema. An unknown keyword is an error; `format` is not asserted."
    ),
    "not": Field(_NESTED, "This matcher does not hold."),
    "subset": Field(Value(), "The target has all of this, and perhaps more. Items may come in any order."),
    "one_of": Field(Value(list), "The target equals one of these."),
    "length": Field(
        Either(replace(whole_number(0), late=True), _RANGE), "The target has this many characters, items or members."
    ),
    "range": Field(_RANGE, "The target is a number, or text that spells one, within these bounds."),
    "close_to": Field(_CLOSE_TO, "The target is a number near this one."),
    "faster_than": Field(DURATION, "The target is a number of milliseconds below this time."),
    "after": Field(
        Then(LATE_TEXT, _time, fixed_only=True),
        "The target is a later time. Both are ISO 8601, or seconds or milliseconds since 1970.",
    ),
    "every": Field(_NESTED, "The target is a list that is not empty, and this holds of each item."),
    "some": Field(_NESTED, "The target is a list, and this holds of at least one item."),
    "in_order": Field(
        ListOf(Value(), may_be_empty=False),
        "The target is a list with these items in this order, each compared as a `subset`.",
    ),
}
MATCHER = Record(
    "a matcher",
    {
        **_INNER.fields,
        "exists": Field(FLAG, "The target is there, or is not. A `*` or a query with no match is not there."),
        "snapshot": Field(
            Then(Either(_TRUE_OR_NAME, _SNAPSHOT), _snapshot),
            "The target equals its stored snapshot. Write `true`, a name or a mapping.",
        ),
    },
)
_JUDGE_KEYS: list[str] = []

TARGET = Then(TEXT, lambda text, _: target_of(text))


def add_judge(key: str, field: Field) -> None:
    """Add a feature's asynchronous matcher to every `expect`. Its form must read as an `Assertion.judge`."""
    _JUDGE_KEYS.append(key)
    MATCHER.fields[key] = field
    _INNER.unsupported[key] = "cannot go inside another matcher"


def _judge_names() -> str:
    return series([f"`{key}`" for key in _JUDGE_KEYS], last="or")


def _assertion(found: dict[str, Any], place: Place) -> Assertion:
    matcher = found["matcher"]
    exists, snapshot = matcher.pop("exists", None), matcher.pop("snapshot", None)
    judges = [matcher.pop(key) for key in _JUDGE_KEYS if key in matcher]
    if len(judges) > 1:
        raise ValueError(f"an assertion takes only one of {_judge_names()}")
    judge = judges[0] if judges else None
    if exists is False and (matcher or snapshot or judge):
        raise ValueError("`exists: false` cannot go with another matcher")
    return Assertion(place, found["target"], matcher, exists, snapshot, found.get("message"), judge)


_ASSERTION = Record(
    "an assertion",
    {
        "target": Field(TARGET, "Where to look, such as result.content[0].text.", required=True),
        "matcher": Field(Then(MATCHER, _not_empty), "What must be there.", required=True),
        "message": Field(LATE_TEXT, "What to say first if it fails."),
    },
)
_LONG = Then(_ASSERTION, _assertion)


class _Assertions(Form):
    """A mapping of targets to what must be there, or one `{target, matcher}`. It reads as a list."""

    wanted = "a mapping"

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        value = expanded(value, place, scope)
        if isinstance(value, Map) and value and value.keys().isdisjoint(("target", "matcher")):
            found = [self._short(value, key, scope) for key in value]
        else:
            found = [_LONG.read(value, place, scope)]
        return BAD if has_bad(found) else found

    def _short(self, written: Map, key: str, scope: Scope) -> Any:
        value, place = written[key], written.key_place(key)
        if key in MATCHER.fields:
            return scope.complain(place, f"`{key}` is a matcher, and goes under a target: `text: {{{key}: ...}}`")
        if key == "message":
            return scope.complain(place, "`message` goes with `target` and `matcher`")
        if isinstance(value, list):
            advice = "write `{exact: [...]}` for just these items, or `{subset: [...]}` for these among others"
            return scope.complain(place, f"`{key}` takes a single value or a matcher, not a list: {advice}")
        if (
            isinstance(value, Map)
            and value
            and not any(did_you_mean(k, MATCHER.fields) or k in MATCHER.fields for k in value)
        ):
            first = next(iter(value))
            advice = f"To compare an object, put it under `exact` or `subset`. For one member, write `{key}.{first}`"
            return scope.complain(value.key_place(first), f"`{first}` is no matcher. {advice}")
        target = TARGET.read(key, place, scope)
        matcher = member(_ASSERTION.fields["matcher"].form if isinstance(value, Map) else _EXACT, written, key, scope)
        try:
            return BAD if has_bad((target, matcher)) else _assertion({"target": target, "matcher": matcher}, place)
        except ValueError as error:
            return scope.complain(place, str(error))

    def schema(self, definitions: JsonObject) -> JsonObject:
        definitions["targets"] = {
            "type": "object",
            "minProperties": 1,
            "propertyNames": {"not": {"enum": [*_ASSERTION.fields, *MATCHER.fields, "assertions", *_BUDGETS]}},
            "additionalProperties": {
                "anyOf": [{"type": ["string", "number", "boolean", "null"]}, MATCHER.schema(definitions)]
            },
        }
        return {"anyOf": [_LONG.schema(definitions), {"$ref": "#/$defs/targets"}]}


_EXACT = Then(Value(), lambda value, _: {"exact": value})


def _at_most(target: str, form: Form) -> Form:
    return Then(form, lambda most, place: [Assertion(place, target_of(target), {"range": {"max": most}})])


_ESTIMATED = "is mcptest's, and mcproof lacks it: it estimates a token for every four bytes of text"
_TOKEN_BUDGET = Record(
    "`max_response_tokens`",
    {
        "budget": Field(whole_number(1), "The most tokens.", required=True),
        "mode": Field(Choice("fail"), "A reply over the budget always fails the test."),
    },
    unsupported=dict.fromkeys(("tokenizer", "image_cost"), _ESTIMATED),
)
_TOKENS = Either(whole_number(1), Then(_TOKEN_BUDGET, lambda found, _: found["budget"]))
_BUDGETS = {
    "max_duration_ms": Field(_at_most("latency_ms", POSITIVE), "The most `latency_ms`."),
    "max_response_tokens": Field(_at_most("response_tokens", _TOKENS), "The most `response_tokens`."),
}


class _WithBudgets(Record):
    """mcptest's long form of `expect`. Its keys tell it from a mapping of targets."""

    def takes(self, value: Json) -> bool:
        return isinstance(value, dict) and not value.keys().isdisjoint(self.fields)


class _Expect(Form):
    wanted = "a list"

    def __init__(self, item: Form) -> None:
        self._usual = Then(ListOf(item, or_one=True), lambda groups, _: [each for group in groups for each in group])
        long = _WithBudgets("`expect` with budgets", {"assertions": Field(self._usual, "Assertions."), **_BUDGETS})
        self._long = Then(long, lambda found, _: [each for group in found.values() for each in group])

    def read(self, value: Json, place: Place, scope: Scope) -> Any:
        return (self._long if self._long.takes(value) else self._usual).read(value, place, scope)

    def schema(self, definitions: JsonObject) -> JsonObject:
        forms = [self._usual.schema(definitions), {**self._long.schema(definitions), "minProperties": 1}]
        definitions["expect"] = {"anyOf": forms}
        return {"$ref": "#/$defs/expect"}


def _expect(item: Form) -> Field:
    return Field(_Expect(item), "Assertions, all of which must hold.")


def _unjudged(assertions: list[Assertion], place: Place) -> list[Assertion]:
    if any(each.judge for each in assertions):
        raise ValueError(f"{_judge_names()} cannot be used here, where no model is asked")
    return assertions


EXPECT = _expect(_Assertions())
EXPECT_UNJUDGED = _expect(Then(_Assertions(), _unjudged))

_CAPTURE = Record(
    "a capture",
    {
        "target": Field(TARGET, "Where the value is.", required=True),
        "regex": Field(
            Then(TEXT, lambda pattern, _: checked_regex(pattern)), "Capture the first group of this regex, as text."
        ),
        "as": Field(Choice("integer", "string"), "Convert the value to this type."),
    },
)
CAPTURE = Field(
    MapOf(
        Either(
            Then(TARGET, lambda target, place: Capture(place, target)),
            Then(
                _CAPTURE, lambda found, place: Capture(place, found["target"], found.get("regex"), found.get("as", ""))
            ),
        )
    ),
    "Variables to set for later steps, each from a target. They keep their JSON types.",
)
