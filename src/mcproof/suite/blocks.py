"""How the blocks that apply a technique to a test are written."""

from dataclasses import replace

from mcproof.config.forms import Either, Field, Form, ListOf, Record, Then
from mcproof.config.scalars import DURATION, FLAG, LATE_TEXT, TEXT, Choice, Value, whole_number
from mcproof.engine.technique import Block
from mcproof.model.catalog import HOSTS
from mcproof.model.source import Place
from mcproof.model.values import JsonObject
from mcproof.suite.assertions import EXPECT, IGNORE, TARGET
from mcproof.suite.servers import Declared


def _technique(module: str, form: Form, help: str) -> Field:
    """`module` has `run_block(bench, settings)`."""
    return Field(Then(form, lambda settings, place: Block(module, place, settings)), help)


_FUZZ = Record(
    "`fuzz`",
    {
        "seed": Field(whole_number(-(2**63), 2**64), "The same seed gives the same cases. By default, the run's."),
        "cases": Field(whole_number(1), "How many calls to make. The default is 200."),
        "budget": Field(DURATION, "Stop after this long."),
    },
)

_CHECKS = ("unknown_tool", "missing_required", "wrong_type", "extra_field", "oversized")
_NEGATIVE_PATH = Record(
    "`negative_path`",
    {
        "checks": Field(ListOf(Choice(*_CHECKS), may_be_empty=False), "By default, all that the schema allows."),
        "require_jsonrpc_error": Field(FLAG, "An `isError` result does not count as a rejection."),
    },
)

_ARG = Field(TEXT, "The argument to change.")
_ITEMS = Field(TARGET, "Where the list of items is. By default, the first list in the result.")
_FILTER = {"arg": replace(_ARG, help="The filter."), "value": Field(Value(), "Its value.")}


def _invariant(found: JsonObject, place: Place) -> JsonObject:
    if not found.keys() & {"replace", "plant"}:
        raise ValueError("`invariant` needs `replace` or `plant`")
    return found


def _filter(found: JsonObject, place: Place) -> JsonObject:
    if "value" in found and "arg" not in found:
        raise ValueError("`value` needs `arg`")
    return found


_RELATIONS: dict[str, Form] = {
    "idempotent": Record("`idempotent`", {}),
    "arg_order_insensitive": Record("`arg_order_insensitive`", {"arg": replace(_ARG, help="A list to reverse.")}),
    "case_insensitive": Record("`case_insensitive`", {"arg": _ARG}),
    "whitespace_insensitive": Record("`whitespace_insensitive`", {"arg": _ARG}),
    "noop_filter": Then(Record("`noop_filter`", _FILTER), _filter),
    "subset_under_filter": Then(Record("`subset_under_filter`", {**_FILTER, "items": _ITEMS}), _filter),
    "monotone": Record("`monotone`", {"arg": replace(_ARG, required=True), "items": _ITEMS}),
    "invariant": Then(
        Record(
            "`invariant`",
            {
                "targets": Field(ListOf(TARGET, or_one=True, may_be_empty=False), "What must not move.", required=True),
                "arg": replace(_ARG, required=True),
                "replace": Field(ListOf(Value(), or_one=True, may_be_empty=False), "Values to put in its place."),
                "plant": Field(ListOf(LATE_TEXT, or_one=True, may_be_empty=False), "Texts to put inside it."),
            },
        ),
        _invariant,
    ),
}
_RELATION = Either(
    Then(Choice(*(name for name in _RELATIONS if name not in ("monotone", "invariant"))), lambda name, _: {name: {}}),
    Record(
        "a relation",
        {name: Field(form, "This relation's settings.") for name, form in _RELATIONS.items()},
        one_of=tuple(_RELATIONS),
    ),
)
_METAMORPHIC = Record(
    "`metamorphic`",
    {
        "relations": Field(ListOf(_RELATION, may_be_empty=False), "What must hold between calls.", required=True),
        "ignore": IGNORE,
    },
)

#: In the order written in the test.
TOOL_BLOCKS = {
    "metamorphic": _technique("relations.block", _METAMORPHIC, "Relations between this call and others like it."),
    "fuzz": _technique("fuzz.block", _FUZZ, "Call the tool with generated arguments."),
    "negative_path": _technique("negative_path", _NEGATIVE_PATH, "Bad calls that must be rejected."),
}

#: A call that a block makes, for `Surroundings.call`.
INNER_CALL = Record(
    "a call",
    {
        "tool": Field(LATE_TEXT, "The tool to call."),
        "action": Field(LATE_TEXT, "Or the action to call."),
        "resource": Field(LATE_TEXT, "Or the URI to read."),
        "args": Field(Value(dict), "The arguments."),
    },
    one_of=("tool", "action", "resource"),
)
_REDELIVER = Record(
    "`redeliver`",
    {
        "observe": Field(INNER_CALL, "A call that shows the effect.", required=True),
        "lost_reply": Field(FLAG, "Act as a client whose first reply never came: cancel, reconnect, send again."),
        "settle": Field(DURATION, "How long an effect may take to show. The default is 1s."),
        "ignore": IGNORE,
    },
)
_IDENTITIES = ListOf(Declared("identity"), or_one=True, may_be_empty=False)
_HIDDEN = Record(
    "`hidden_from`",
    {
        "identities": Field(_IDENTITIES, "Who must not see it.", required=True),
        "values": Field(
            ListOf(LATE_TEXT, or_one=True, may_be_empty=False),
            "What they must not see. By default, the texts that earlier steps sent or captured.",
        ),
    },
)
_HIDDEN_FROM = Either(
    Then(
        Either(_IDENTITIES, Then(Declared("identity"), lambda name, _: [name])), lambda names, _: {"identities": names}
    ),
    _HIDDEN,
)
STATE_BLOCKS = {
    "redeliver": _technique("redelivery", _REDELIVER, "Send the call a second time, which must have no effect."),
    "hidden_from": _technique("tenants", _HIDDEN_FROM, "The same call by these identities shows none of this one's."),
}

QUALITY = {
    "hosts": Field(ListOf(Choice(*HOSTS), or_one=True), "Also apply what these hosts demand."),
    "expect": replace(EXPECT, help="Assertions on the measures. With none, nothing may be critical."),
}
