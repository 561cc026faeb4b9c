"""Whether a tool refuses what its schema forbids, and says why it failed."""

import re
from contextlib import suppress
from functools import lru_cache

from mcproof.heuristics.error_text import explains_nothing
from mcproof.heuristics.refusals import paragraph_about, words_listed_in
from mcproof.model import codes
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange, Session
from mcproof.model.paths import JsonPath, Missing, look_up, parsed
from mcproof.model.results import Verdict
from mcproof.model.text import quote
from mcproof.model.values import Json, as_list, as_object, as_text, strings_in
from mcproof.rules import reply_errors, unflagged
from mcproof.rules.table import ADVICE, MUST, SHOULD, Judgement, on_exchange, on_result, rule
from mcproof.schema.edge_cases import INHERITED_NAMES
from mcproof.schema.nodes import Variant, arguments_of
from mcproof.schema.validate import UnusableSchema, Violation, validator_of
from mcproof.schema.walk import subschemas

#: The formats for which pydantic also accepts a number.
_TIME_FORMATS = {"date", "date-time", "time", "duration"}
#: The strings that pydantic accepts as a boolean.
_BOOLEAN_TEXTS = {"0", "1", "true", "false", "t", "f", "yes", "no", "y", "n", "on", "off"}

#: The excuse for a violation that is not judged at all.
_DISPUTED = "validators disagree"

# fmt: off
# Agreement between a tool and its input schema.
INPUTS_VALIDATED = rule(
    "tools.inputs-validated", SHOULD, "all", "arguments that break the schema are refused",
    fix="Check the arguments against `inputSchema` before running the tool, and say what is wrong with them.",
    source="server/tools#security-considerations",
    detail="A MUST that shows only when the client has broken the schema, so it is a warning. What SDKs do by "
    'design, such as reading "5" as 5 or ignoring an extra key, is a note. So is a wrong optional value that does '
    "not show in the result, unless it is text for a list or an object.",
)
INVALID_ARGS_IS_ERROR = rule(
    "tools.invalid-args-is-error", ADVICE, "2025-11-25+", "invalid arguments are refused in a result",
    fix="Return `isError: true` and the reason, so that the model sees it and can try again.",
    source="server/tools#error-handling",
    detail="The specification's schema still lists them under -32602, so this is a note.",
)
ORDER_IGNORED = rule(
    "tool.order-ignored", SHOULD, "all", "the order of a tool's arguments does not matter",
    fix="Take arguments by name. A JSON object has no order, and models write its members in any.",
    source="server/tools#calling-tools",
    detail="Tried on read-only tools. Fields that vary by themselves are left out.",
)

# How the revisions before 2025-11-25 refuse invalid arguments.
PROTOCOL_ERROR = rule(
    "tools.invalid-args-protocol-error", ADVICE, "2024-11-05..2025-06-18", "invalid arguments get -32602 or `isError`",
    fix="Refuse invalid arguments with error -32602, or with `isError: true` and the reason.",
    source="server/tools#error-handling",
    detail="The specification lists them under both, so either holds. Another code is only against convention.",
)

# How a tool reports a failure.
ERROR_FLAGGED = rule(
    "tool.error-flagged", MUST, "all", "a failure sets `isError`",
    fix="Return `isError: true` with the message. Without it, the host and the model take the call for a success.",
    source="server/tools#error-handling",
    detail="It fails on an object that only states a failure, as by `ok: false` or an `error` member; on a refusal "
    "of a call that cannot have worked, since its tool or its arguments are wrong; and on a reply in the same form "
    "as such a refusal. A lone error message fails a tool that writes, and is otherwise a warning. Records that "
    "hold an error, and tools that show logs, validate, or report a status, are exempt.",
)
ERROR_EXPLAINED = rule(
    "tool.error-explained", SHOULD, "all", "a failure says what went wrong",
    fix="Put a text block in the result that tells the model what was wrong, so that it can try again.",
    source="server/tools#error-handling",
)
# fmt: on


# Several checks in a row ask this of the same call.
@lru_cache(maxsize=1)
def violations_of(exchange: Exchange, tool: Tool | None) -> list[Violation] | None:
    """Return how a call's arguments break its tool's schema, or None if that cannot be determined."""
    arguments = exchange.params.get("arguments", {})
    if tool is None or exchange.intent.violates_protocol or not isinstance(arguments, dict):
        return None
    try:
        return validator_of(tool.input_schema).violations(arguments)
    except UnusableSchema:
        return None


def is_a_mistake(exchange: Exchange, tool: Tool | None, error: str) -> bool:
    """Whether a call's arguments break the schema, or the error quotes one that its description does not list."""
    arguments = exchange.arguments
    if tool is None or violations_of(exchange, tool) or any(text in INHERITED_NAMES for text in strings_in(arguments)):
        return True
    for name, value in arguments.items():
        schema = as_object(as_object(tool.input_schema.get("properties")).get(name))
        about = as_text(schema.get("description")) or paragraph_about(name, tool.description)
        if isinstance(value, str) and repr(value) in error and value not in (words_listed_in(about) or [value]):
            return True
    return False


@on_exchange(INPUTS_VALIDATED, INVALID_ARGS_IS_ERROR, "tools/call")
def agrees_with_its_schema(exchange: Exchange, session: Session) -> Judgement:
    tool = session.tool_of(exchange)
    violations = violations_of(exchange, tool)
    if not violations or tool is None or not (exchange.succeeded or exchange.refused):
        return None
    if exchange.succeeded:
        is_refused = unflagged.is_a_refusal(exchange, session, _inexcusable(exchange, tool, violations))
        return None if is_refused else _accepted_invalid(exchange, tool, violations)
    if (
        reply_errors.obstacle(exchange)
        or exchange.code == codes.INTERNAL_ERROR
        or reply_errors.may_be_an_exception(exchange)
    ):
        return None
    if exchange.is_error:
        return INPUTS_VALIDATED.held, INVALID_ARGS_IS_ERROR.held
    as_error = INVALID_ARGS_IS_ERROR.broken(f"invalid arguments got error {exchange.code}", exchange, subject="")
    return INPUTS_VALIDATED.held, as_error


def _inexcusable(exchange: Exchange, tool: Tool, violations: list[Violation]) -> list[Violation]:
    return [each for each in violations if not _excuse(each, exchange.params.get("arguments", {}), tool)]


def _accepted_invalid(exchange: Exchange, tool: Tool, violations: list[Violation]) -> Judgement:
    arguments = exchange.params.get("arguments", {})
    excuses = [_excuse(each, arguments, tool) or _tolerance(each, exchange, tool) for each in violations]
    if _DISPUTED in excuses:
        return None
    if all(excuses):
        message = f"{excuses[0]}: {violations[0]}"
        return INPUTS_VALIDATED.broken(message, exchange, cause=excuses[0], at_most=Verdict.NOTE)
    violation = violations[excuses.index("")]
    # A tool that checks nothing is one fault, however many properties it has.
    kind = "constraints" if violation.keyword not in ("type", "required", "anyOf", "oneOf") else "shape"
    return INPUTS_VALIDATED.broken(f"invalid arguments were accepted: {violation}", exchange, cause=kind)


def _excuse(violation: Violation, arguments: Json, tool: Tool) -> str:
    """Name the harmless leniency that explains accepting this violation, or return "" if there is none."""
    try:
        value = look_up(arguments, violation.path)
    except Missing:
        return ""
    keyword = violation.keyword
    if keyword in ("additionalProperties", "unevaluatedProperties"):
        return "an extra key is ignored"
    if keyword == "uniqueItems":
        return "a repeated item is accepted"
    if keyword == "multipleOf" and isinstance(value, float):
        return _DISPUTED
    # JavaScript counts an emoji as two characters, and Python lets `$` match before a final newline.
    if (
        keyword in ("pattern", "minLength")
        and isinstance(value, str)
        and not (value.isascii() and value == value.strip())
    ):
        return _DISPUTED
    if keyword == "maxLength" and isinstance(value, str) and value != value.strip():
        return "text is trimmed"
    if keyword == "required":
        name = violation.problem.partition('"')[2].partition('"')[0]
        return "a default is filled in" if name in _names_with_defaults(tool) else ""
    if keyword not in ("type", "anyOf", "oneOf", "enum", "const"):
        return ""
    forms, is_required = _forms_at(tool, violation.path), _is_required(tool, violation.path)
    is_a_time = isinstance(value, int | float) and any(form.format in _TIME_FORMATS for form in forms)
    is_spelt_out = isinstance(value, int | float) and any(f.type == "string" and f.choices is None for f in forms)
    return "a value is coerced" if is_a_time or is_spelt_out or _is_coercible(value, violation, is_required) else ""


def _tolerance(violation: Violation, exchange: Exchange, tool: Tool) -> str:
    """Name the leniency if a wrong value is for an optional argument, and left no trace in the result."""
    value, path = exchange.params.get("arguments", {}), violation.path
    with suppress(Missing):
        value = look_up(value, path)
    if all(_is_required(tool, path[:end]) for end in range(len(path) + 1)):
        return ""
    # Models do send a list or an object as text, and a server that takes that drops or garbles the data.
    is_data = isinstance(value, str) and any(form.type in ("array", "object") for form in _forms_at(tool, path))
    is_used = isinstance(value, str) and len(value) > 1 and value in "".join(strings_in(exchange.result))
    return "" if is_data or is_used or violation.keyword == "required" else "a wrong optional value is tolerated"


def _is_required(tool: Tool, path: JsonPath) -> bool:
    key = path[-1] if path else 0
    return isinstance(key, int) or key in _required_names(tool)


@lru_cache(maxsize=64)
def _required_names(tool: Tool) -> set[str]:
    return {
        name for _, node in subschemas(tool.input_schema) for name in as_list(node.get("required")) if type(name) is str
    }


@lru_cache(maxsize=64)
def _names_with_defaults(tool: Tool) -> set[str]:
    """The properties, at any depth, that have a default. A boolean's is false."""
    return {
        name
        for _, node in subschemas(tool.input_schema)
        for name, schema in as_object(node.get("properties")).items()
        if isinstance(schema, dict) and ("default" in schema or schema.get("type") == "boolean")
    }


def _forms_at(tool: Tool, path: JsonPath) -> list[Variant]:
    forms = arguments_of(tool).variants
    for step in path:
        nodes = [form.item(step) if isinstance(step, int) else form.property(str(step)) for form in forms]
        forms = [form for node in dict.fromkeys(nodes) for form in node.variants]
    return list(forms)


def _is_coercible(value: Json, violation: Violation, is_required: bool) -> bool:
    wanted = violation.problem.rpartition(" is not ")[2] if violation.keyword == "type" else "a number or a boolean"
    numeric = "number" in wanted or "integer" in wanted
    if value is None:
        return not is_required
    # JavaScript reads these as 0.
    if numeric and violation.keyword == "type" and (value == [] or (isinstance(value, str) and not value.strip())):
        return True
    if isinstance(value, str):
        spelt = (numeric and re.fullmatch(r"\s*-?\d+(\.\d+)?\s*", value)) or (
            "boolean" in wanted and value.lower() in _BOOLEAN_TEXTS
        )
        return violation.keyword not in ("enum", "const") and (
            bool(spelt) or value == "null" or parsed(value) is not value
        )
    return (isinstance(value, bool) and numeric) or (
        value in (0, 1) and "boolean" in wanted and violation.keyword != "enum"
    )


@on_exchange(PROTOCOL_ERROR, "tools/call")
def refusal(exchange: Exchange, session: Session) -> Judgement:
    # An internal error is for `tool.no-internal-error` to report.
    if not exchange.refused or exchange.code == codes.INTERNAL_ERROR or exchange.intent.violates_protocol:
        return None
    if (
        exchange.reply is None
        or reply_errors.obstacle(exchange)
        or not violations_of(exchange, session.tool_of(exchange))
    ):
        return None
    if exchange.is_error or exchange.code == codes.INVALID_PARAMS:
        return PROTOCOL_ERROR.held
    return PROTOCOL_ERROR.broken(f"invalid arguments got error {exchange.code}", exchange, subject="")


@on_result(ERROR_FLAGGED, ERROR_EXPLAINED, "tools/call")
def failure_is_reported(exchange: Exchange, session: Session) -> Judgement:
    tool = session.tool_of(exchange)
    if exchange.is_error:
        if violations_of(exchange, tool) == []:
            unflagged.note_flagged(exchange, session)
        result = as_object(exchange.result)
        if not isinstance(result.get("content"), list):
            # That is a fault of the result's shape, and reported as one.
            return None
        error = exchange.complaint[:200]
        if not explains_nothing(error) or result.get("structuredContent"):
            return ERROR_FLAGGED.held, ERROR_EXPLAINED.held
        return ERROR_EXPLAINED.broken(
            f"the error says only {quote(error)}" if error else "the error has no text", exchange
        )
    if exchange.intent.violates_protocol or not exchange.succeeded:
        return None
    violations = violations_of(exchange, tool) or []
    inexcusable = _inexcusable(exchange, tool, violations) if tool else []
    if (verdict := unflagged.verdict_on(exchange, session, inexcusable, is_valid=not violations)) is None:
        return None
    message = f"the result is a success, but reads {quote(reply_errors.data_of(exchange))}"
    return ERROR_FLAGGED.broken(message, exchange, at_most=verdict)
