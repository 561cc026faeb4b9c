"""Whether a tool that fails says so, and says why."""

from mcproof.heuristics.error_text import explains_nothing
from mcproof.heuristics.tools import returns_errors_as_data
from mcproof.model.exchange import Exchange, Session
from mcproof.model.results import Verdict
from mcproof.model.values import as_object
from mcproof.model.words import quote
from mcproof.rules import signs
from mcproof.rules.arguments import violations_of
from mcproof.rules.table import MUST, SHOULD, Judgement, on_result, rule

# fmt: off
ERROR_FLAGGED = rule(
    "tool.error-flagged", MUST, "all", "a failure sets `isError`",
    fix="Return `isError: true` with the message. Without it, the host and the model take the call for a success.",
    source="server/tools#error-handling",
    detail="It goes by a short result that opens like an error message. That fails where the call cannot have "
    "worked, since its tool or its arguments are wrong, and is otherwise a warning. Tools whose names say that "
    "errors are their data, such as `read_log`, are exempt.",
)
ERROR_EXPLAINED = rule(
    "tool.error-explained", SHOULD, "all", "a failure says what went wrong",
    fix="Put a text block in the result that tells the model what was wrong, so that it can try again.",
    source="server/tools#error-handling",
)
# fmt: on


@on_result(ERROR_FLAGGED, ERROR_EXPLAINED, "tools/call")
def failure_is_told(exchange: Exchange, session: Session) -> Judgement:
    if exchange.is_error:
        result = as_object(exchange.result)
        if not isinstance(result.get("content"), list):
            # That is a fault of the result's shape, and reported as one.
            return None
        said = exchange.complaint[:200]
        if not explains_nothing(said) or result.get("structuredContent"):
            return ERROR_FLAGGED.held, ERROR_EXPLAINED.held
        return ERROR_EXPLAINED.broken(
            f"the error says only {quote(said)}" if said else "the error has no text", exchange
        )
    said = signs.failure_in_success(exchange)
    if not said or exchange.intent.rude:
        return None
    tool = session.tool_of(exchange)
    if tool is not None and returns_errors_as_data(tool.name):
        return None
    certain = exchange.intent.made_up or bool(violations_of(exchange, tool))
    message = f"the result is a success, but reads {quote(said)}"
    return ERROR_FLAGGED.broken(message, exchange, at_most=Verdict.FAIL if certain else Verdict.WARN)
