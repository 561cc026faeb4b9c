"""The suite keys `fuzz`, `negative_path` and `metamorphic`, whose techniques are in `mcproof.explore`."""

from dataclasses import replace

from mcproof.config.forms import Either, Field, ListOf, Record, Then
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT, TEXT, Choice, Value, whole_number
from mcproof.engine.technique import Technique
from mcproof.expect.assertions import Assertion
from mcproof.expect.facts import REPLY_ROOTS
from mcproof.model.source import Place
from mcproof.model.text import series
from mcproof.model.values import JsonObject
from mcproof.suite.assertions import EXPECT_UNJUDGED, IGNORE, TARGET
from mcproof.suite.steps import block_key


def _of_any_reply(assertions: list[Assertion], place: Place) -> list[Assertion]:
    for each in assertions:
        if each.snapshot is not None:
            raise ValueError("`fuzz.expect` cannot have a `snapshot`, since each case has another reply")
        if each.target.root not in (*REPLY_ROOTS, "$"):
            roots = series([f"`{root}`" for root in REPLY_ROOTS], last="or")
            raise ValueError(
                f"`{each.target.text}` is no part of a reply: a target of `fuzz.expect` starts with {roots}. "
                "Put others in the test's own `expect`"
            )
    return assertions


_FUZZ = Record(
    "`fuzz`",
    {
        "seed": Field(whole_number(-(2**63), 2**64), "The same seed gives the same cases.", default="the run's"),
        "cases": Field(whole_number(1), "How many calls to make.", default="200"),
        "budget": Field(DURATION, "Stop after this long."),
        "expect": Field(
            Then(EXPECT_UNJUDGED.form, _of_any_reply),
            "Assertions on the `result`, `text` or `json` of every successful reply.",
        ),
    },
)

_CHECKS = ("unknown_tool", "missing_required", "wrong_type", "extra_field", "oversized")
_NEGATIVE_PATH = Record(
    "`negative_path`",
    {
        "checks": Field(
            ListOf(Choice(*_CHECKS), may_be_empty=False),
            "The bad calls to send. `oversized` is a megabyte of text, and only has to be answered.",
            default="all that the schema allows",
        ),
        "require_jsonrpc_error": Field(FLAG, "An `isError` result does not count as a rejection."),
    },
)

_ARG = Field(TEXT, "The argument to change.")
_ITEMS = Field(TARGET, "The target that holds the items.", default="the first list in the result, else its lines")
_FILTER = {"arg": replace(_ARG, help="The argument that filters."), "value": Field(Value(), "The filter's value.")}


def _invariant(found: JsonObject, place: Place) -> JsonObject:
    if not found.keys() & {"replace", "plant"}:
        raise ValueError("`invariant` needs `replace` or `plant`")
    return found


def _filter(found: JsonObject, place: Place) -> JsonObject:
    if "value" in found and "arg" not in found:
        raise ValueError("`value` needs `arg`")
    return found


_INVARIANT = Record(
    "`invariant`",
    {
        "targets": Field(
            ListOf(TARGET, or_one=True, may_be_empty=False), "The targets that must stay the same.", required=True
        ),
        "arg": replace(_ARG, required=True),
        "replace": Field(ListOf(Value(), or_one=True, may_be_empty=False), "Values to put in the place of `arg`."),
        "plant": Field(
            ListOf(LATE_TEXT, or_one=True, may_be_empty=False), "Texts to put at the start, middle and end of `arg`."
        ),
    },
)
_TEXT_ARG = {"arg": replace(_ARG, default="each text with no `enum`, `format` or `pattern`")}
_RELATIONS = {
    "idempotent": Field(Record("`idempotent`", {}), "Three identical calls give the same answer."),
    "arg_order_insensitive": Field(
        Record("`arg_order_insensitive`", {"arg": replace(_ARG, help="A list argument to reverse instead.")}),
        "Reversing the members of each object changes nothing.",
    ),
    "case_insensitive": Field(Record("`case_insensitive`", _TEXT_ARG), "Upper and lower case change nothing."),
    "whitespace_insensitive": Field(
        Record("`whitespace_insensitive`", _TEXT_ARG), "Spaces around a text change nothing."
    ),
    "noop_filter": Field(
        Then(Record("`noop_filter`", _FILTER), _filter),
        "A filter that excludes nothing equals no filter. With no `arg`, each omitted argument is tried.",
    ),
    "subset_under_filter": Field(
        Then(Record("`subset_under_filter`", {**_FILTER, "items": _ITEMS}), _filter),
        "A filtered call lists only what the unfiltered one does. That one must list everything.",
    ),
    "monotone": Field(
        Record("`monotone`", {"arg": replace(_ARG, required=True), "items": _ITEMS}),
        "A higher value never lists fewer items.",
    ),
    "invariant": Field(Then(_INVARIANT, _invariant), "Parts of the reply stay the same when an argument changes."),
}
_RELATION = Either(
    Then(Choice(*(name for name in _RELATIONS if name not in ("monotone", "invariant"))), lambda name, _: {name: {}}),
    Record("a relation", _RELATIONS, one_of=tuple(_RELATIONS)),
)
_METAMORPHIC = Record(
    "`metamorphic`",
    {
        "relations": Field(ListOf(_RELATION, may_be_empty=False), "What must hold between calls.", required=True),
        "ignore": IGNORE,
    },
)

#: The blocks of a tool test. They run in the order in which the test lists them.
TOOL_BLOCKS = {
    "metamorphic": block_key(
        Technique("relations.block", "mcproof.explore.relations.technique"),
        _METAMORPHIC,
        "Compare this call's reply with the replies to related calls.",
    ),
    "fuzz": block_key(
        Technique("fuzz.block", "mcproof.explore.fuzz.technique"), _FUZZ, "Call the tool with generated arguments."
    ),
    "negative_path": block_key(
        Technique("negative_path", "mcproof.explore.negative_path"),
        _NEGATIVE_PATH,
        "Send bad calls, which must be rejected.",
    ),
}
