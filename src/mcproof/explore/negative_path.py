"""The `negative_path` block: particular bad calls, each of which must be rejected.

The fault ids are those that mcptest gives to the taxonomy of arXiv:2606.05339.
"""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from mcproof.client.arguments import Arguments
from mcproof.client.mistakes import (
    EXTRA,
    LEFT_OUT,
    LEFT_TO_DEFAULT,
    MEGABYTE,
    OVERSIZED,
    OVERSIZED_EXTRA,
    WRONG_TYPE,
    Mistake,
)
from mcproof.client.restrictions import restrictions_of
from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange
from mcproof.model.replies import classify
from mcproof.model.rule import Finding
from mcproof.model.text import fence
from mcproof.model.values import JsonObject, as_object, strings_in
from mcproof.probes.tools import UNKNOWN_TOOL
from mcproof.rules import reply_errors
from mcproof.rules.arguments import violations_of
from mcproof.schema.build import Unbuildable
from mcproof.schema.validate import UnusableSchema, validator_of


class _BadCall(NamedTuple):
    fault_id: str
    #: The kinds of mistake to try, in order.
    mistakes: tuple[Mistake, ...] = ()
    #: The schema keywords of which the arguments must break one.
    keywords: tuple[str, ...] = ()


_CHECKS = {
    "unknown_tool": _BadCall("FAULT-PROTO-UNKNOWN-METHOD"),
    "missing_required": _BadCall(
        "FAULT-SCHEMA-MISSING-REQUIRED", (LEFT_OUT, LEFT_TO_DEFAULT), ("required", "anyOf", "oneOf")
    ),
    "wrong_type": _BadCall("FAULT-SCHEMA-TYPE-MISMATCH", (WRONG_TYPE,), ("type", "anyOf", "oneOf", "enum")),
    "extra_field": _BadCall(
        "FAULT-SCHEMA-UNEXPECTED-FIELD", (EXTRA,), ("additionalProperties", "unevaluatedProperties")
    ),
    "oversized": _BadCall("FAULT-INPUT-OVERSIZED", (OVERSIZED, OVERSIZED_EXTRA)),
}


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    checks_run = failures = undecided = 0
    log = context.case_log("negative_path", settings)
    for name in dict.fromkeys(settings.get("checks", _CHECKS)):
        fault = _CHECKS[name].fault_id
        recorded = log.recorded(name, partial(_is_case_of, name, context.tool))
        arguments = _arguments_for(name, context) if recorded is None else recorded[0][0] if recorded else None
        if arguments is None or context.tool is None:
            if "checks" in settings:
                yield BlockOutcome(remarks=[f"{name} does not apply to this schema{_or_harmlessly(context)}"])
            continue
        log.add(name, arguments)
        unknown = name == "unknown_tool"
        intent = replace(context.intent, label=f"the `{name}` check", made_up=unknown)
        exchange = await context.client.call_tool(UNKNOWN_TOOL if unknown else context.tool.name, arguments, intent)
        if why := _obstacle(name, exchange, context):
            undecided += 1
            yield Finding.undecided(f"{name}: {why}")
            continue
        checks_run += 1
        if exchange.refused:
            yield BlockOutcome(exercised=[(context.server, exchange)])
        if problem := _problem(name, exchange, settings.get("require_jsonrpc_error", False)):
            failures += 1
            yield Finding.failed(f"{name} ({fault}): {problem}", (exchange,))
    if not checks_run:
        yield Finding.undecided("no negative-path check could be made")
    gate_passed = checks_run > 0 and not (failures or undecided)
    yield BlockOutcome({"negative_path": {"checks_run": checks_run, "failures": failures, "gate_passed": gate_passed}})


def _or_harmlessly(context: TechniqueContext) -> str:
    may_change = (
        context.tool and context.client.call_policy.access(context.tool).writes and restrictions_of(context.tool).apply
    )
    return ", or is not known to be harmless" if may_change else ""


def _arguments_for(name: str, context: TechniqueContext) -> JsonObject | None:
    """Return the test's own arguments with just this one thing wrong, if the schema makes it wrong."""
    if context.tool is None:
        return None
    if name == "unknown_tool":
        return {}
    call_policy, (_, mistakes, keywords) = context.client.call_policy, _CHECKS[name]
    writes = call_policy.access(context.tool).writes
    source = Arguments(
        context.tool, context.seed, writes=writes, scratch=call_policy.policy.scratch, has_real_target=True
    )
    valid, validator = context.given_arguments, source.validator
    if validator is not None and not validator.is_valid(valid):
        try:
            valid = source.valid()
        except Unbuildable:
            validator = None
    for _, draft in chain.from_iterable(mistake.drafts(source, valid) for mistake in mistakes):
        if not keywords or (validator and any(found.keyword in keywords for found in validator.violations(draft))):
            return draft
    return None


def _is_case_of(name: str, tool: Tool | None, params: JsonObject) -> bool:
    """Whether a recorded call has the fault that this check sends."""
    arguments = as_object(params.get("arguments"))
    if tool is None or name == "unknown_tool" or params.get("name") != tool.name:
        return name == "unknown_tool" and params.get("name") == UNKNOWN_TOOL
    if name == "oversized":
        return any(len(text) >= MEGABYTE for text in strings_in(arguments))
    try:
        violations = validator_of(tool.input_schema).violations(arguments)
    except UnusableSchema:
        return False
    # `anyOf` and `oneOf` belong to two checks. Inside an argument, they are about its type.
    return any(v.keyword in _CHECKS[name].keywords and not (v.path and name == "missing_required") for v in violations)


def _obstacle(name: str, exchange: Exchange, context: TechniqueContext) -> str:
    """Return why the answer says nothing about how the server treats this fault."""
    if (exchange.reply is not None or exchange.http_refused) and (why := reply_errors.obstacle(exchange)):
        return why
    own = context.call
    if _CHECKS[name].keywords and own and own.refused and exchange.refused and own.complaint == exchange.complaint:
        return "" if violations_of(own, context.tool) else "valid arguments are refused in the same words"
    return ""


def _problem(name: str, exchange: Exchange, needs_error: bool) -> str:
    if exchange.reply is None and not exchange.http_refused:
        return "no answer came"
    if exchange.reply is None and exchange.http is not None and exchange.http.status >= 500:
        return f"it got {classify(exchange).summary}, not a rejection"
    if name == "oversized":
        return ""
    if thrown := reply_errors.unhandled_exception(exchange):
        return f"it got an unhandled exception, not a rejection: {fence(thrown)}"
    if exchange.error is not None or (exchange.refused and not needs_error):
        return ""
    return f"expected {'a JSON-RPC error' if needs_error else 'a rejection'}, got {classify(exchange).summary}"
