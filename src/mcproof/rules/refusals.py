"""Whether a tool accepts what its schema allows.

A validator's own message needs no control, and is judged here. `explore/reads` judges the other refusals.
"""

import re
from collections.abc import Iterator

from mcproof.heuristics import error_text
from mcproof.model import codes
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange, Session
from mcproof.model.paths import parsed
from mcproof.model.results import Verdict
from mcproof.model.text import fence
from mcproof.model.values import Json, as_list, is_number, strings_in
from mcproof.rules import reply_errors
from mcproof.rules.arguments import violations_of
from mcproof.rules.table import ADVICE, MUST, SHOULD, Judgement, on_exchange, rule
from mcproof.schema.edge_cases import ORDINARY

_NOT_TEXT = re.compile(r"^(\w+)\S*\n.*\[type=string_type, .*input_type=(?:list|dict|NoneType)\]", re.MULTILINE)

# fmt: off
ACCEPTS_VALID = rule(
    "tool.accepts-valid", MUST, "all", "arguments that fit the schema pass the server's own validation",
    fix="Make `inputSchema` say all that the validator demands: a model has only the schema to go by. With zod, "
    "a union or a refinement at the root is published as an empty object; put it under a property.",
    source="server/tools#tool",
    detail="It fails only on a validator's own message about a missing field, a type or a choice. One about a bound "
    "is a warning. A refusal by the tool's own logic is fine, and so is one of an extreme value or of text that "
    "breaks only a `format`.",
)
CAN_SUCCEED = rule(
    "tool.can-succeed", MUST, "all", "a tool does not refuse a call for following its schema",
    fix="Make the handler and `inputSchema` agree on the name, place and type of each argument, and send the API "
    "what it documents. A model has only the schema to go by.",
    source="server/tools#tool",
    detail="The tool asks for an argument that it was given or does not declare, or for another type than the "
    "schema's; does not know a declared argument or a listed value; or gets a 400 or 422 with every listed value of "
    "one argument. Other values must get the same refusal. Where that cannot be tried, it is a warning.",
)
WHOLE_FLOATS = rule(
    "tool.accepts-whole-floats", SHOULD, "all", "`10.0` is accepted where `10` is",
    fix="Read a number with no fraction as an integer. JSON Schema counts it as one, and some hosts send every "
    "number that way.",
    source="server/tools#tool",
    detail="The same call with plain integers must succeed, or at least get past that argument.",
)
JSON_TEXT = rule(
    "tool.accepts-json-text", ADVICE, "all", "an object or a list that arrives as JSON text is read",
    fix="If text arrives for an object or a list, parse it before validating it. Some hosts send such arguments "
    "that way.",
    source="server/tools#calling-tools",
    detail="Refusing it is within the protocol, so this is a note, and is given for one tool.",
)
# fmt: on


@on_exchange(ACCEPTS_VALID, "tools/call")
def accepts_valid(exchange: Exchange, session: Session) -> Judgement:
    if violations_of(exchange, session.tool_of(exchange)) != [] or not (exchange.succeeded or exchange.refused):
        return None
    return ACCEPTS_VALID.held if exchange.succeeded else _refused_valid(exchange, session.tool_of(exchange))


def _refused_valid(exchange: Exchange, tool: Tool | None = None) -> Judgement:
    """Judge the refusal of valid arguments, which is a fault only if it comes from the server's validator."""
    error = exchange.complaint[:4000]
    if names := _parsed_first(exchange):
        message = f"text that looks like JSON was parsed, and then refused for not being text: {_fenced(error)}"
        fix = "Annotate the parameter as plain `str`. The Python SDK parses the text of any other, even `str | None`."
        # Every optional text has this, but a required one only by its author's choice of a union.
        sdk = tool is None or names.isdisjoint(strings_in(tool.input_schema.get("required")))
        return ACCEPTS_VALID.broken(message, exchange, cause="parsed", at_most=Verdict.WARN, sdk=sdk, fix=fix)
    by_code = exchange.code == codes.INVALID_PARAMS
    if not (by_code or error_text.is_about_the_arguments(error)) or error_text.is_about_the_result(error):
        return ACCEPTS_VALID.held
    leaves = list(_leaves(exchange.params.get("arguments")))
    if any(is_number(leaf) and abs(leaf) > ORDINARY for leaf in leaves):
        return ACCEPTS_VALID.held
    cause = "shape" if reply_errors.unechoed(error_text.rejects_a_shape, error, exchange) else ""
    # A server may well take an empty value for a missing one, or trim text before it measures it.
    plain = all(
        leaf and len(leaf) < 1000 and leaf.isascii() and leaf == leaf.strip()
        for leaf in leaves
        if isinstance(leaf, str)
    )
    if not cause and plain and reply_errors.unechoed(error_text.rejects_a_bound, error, exchange):
        cause = "bounds"
    if not cause and plain and all(leaves) and error_text.demands_an_argument(error):
        cause = "shape"
    if not cause:
        return ACCEPTS_VALID.held
    # A bound that only the validator knows resembles a refusal by the tool's own logic, so it is only a warning.
    message = f"valid arguments were refused: {_fenced(error)}"
    return ACCEPTS_VALID.broken(
        message, exchange, cause=cause, at_most=Verdict.WARN if cause == "bounds" else Verdict.FAIL
    )


def _parsed_first(exchange: Exchange) -> set[str]:
    """Name the arguments for which pydantic was given a list, an object or null where the call has text."""
    arguments = exchange.arguments
    values = {name: arguments.get(name) for name in _NOT_TEXT.findall(exchange.complaint[:4000])}
    return {name for name, v in values.items() if isinstance(v, str) and (parsed(v) is not v or v == "null")}


def is_from_a_validator(exchange: Exchange) -> bool:
    """Whether `tool.accepts-valid` reports this refusal of valid arguments."""
    return _refused_valid(exchange) is not ACCEPTS_VALID.held


def _fenced(error: str) -> str:
    return fence(" ".join(error.split()))


def _leaves(value: Json) -> Iterator[Json]:
    """Yield the scalars inside a container, and the containers that are empty."""
    for item in value.values() if isinstance(value, dict) else as_list(value):
        yield from _leaves(item) if item and isinstance(item, dict | list) else [item]
