"""The `negative_path` block: particular bad calls, each of which must be rejected.

The fault ids are those that mcptest gives to the taxonomy of arXiv:2606.05339.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from mcproof.client.arguments import Arguments
from mcproof.client.restrictions import restrictions_of
from mcproof.engine.technique import Bench, BlockOutcome, Trouble
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange
from mcproof.model.replies import classify
from mcproof.model.text import fence
from mcproof.model.values import JsonObject, as_object, strings_in
from mcproof.probes.tools import UNKNOWN_TOOL
from mcproof.rules import reply_errors
from mcproof.rules.arguments import violations_of
from mcproof.schema.build import Unbuildable
from mcproof.schema.validate import UnusableSchema, validator_of

_MEGABYTE = 1024 * 1024


class _Check(NamedTuple):
    fault_id: str
    #: Makes candidate arguments from valid ones.
    drafts: Callable[[JsonObject, Arguments], Iterator[JsonObject]]
    #: The schema keywords of which a candidate must break one.
    keywords: tuple[str, ...] = ()


def _missing_required(valid: JsonObject, source: Arguments) -> Iterator[JsonObject]:
    yield from (draft for _, draft in source.with_one_left_out(valid))
    if not source.builder.restrictions:
        # A server that checks nothing may fall back on a default id, which is harmless only where it just adds.
        yield from ({key: value for key, value in valid.items() if key != name} for name in valid)


def _wrong_type(valid: JsonObject, source: Arguments) -> Iterator[JsonObject]:
    return (draft for _, draft in source.with_one_mistyped(valid))


def _oversized(valid: JsonObject, source: Arguments) -> Iterator[JsonObject]:
    texts = [name for name, value in valid.items() if isinstance(value, str)]
    drafts = ({**valid, name: valid.get(name, "") + "x" * _MEGABYTE} for name in texts)
    yield from (draft for draft in drafts if source.is_harmless(draft, valid))
    yield {**valid, "mcproof_extra": "x" * _MEGABYTE}


_CHECKS = {
    "unknown_tool": _Check("FAULT-PROTO-UNKNOWN-METHOD", lambda valid, _: iter([{}])),
    "missing_required": _Check("FAULT-SCHEMA-MISSING-REQUIRED", _missing_required, ("required", "anyOf", "oneOf")),
    "wrong_type": _Check("FAULT-SCHEMA-TYPE-MISMATCH", _wrong_type, ("type", "anyOf", "oneOf", "enum")),
    "extra_field": _Check(
        "FAULT-SCHEMA-UNEXPECTED-FIELD",
        lambda valid, _: iter([{**valid, "mcproof_extra": "mcproof"}]),
        ("additionalProperties", "unevaluatedProperties"),
    ),
    "oversized": _Check("FAULT-INPUT-OVERSIZED", _oversized),
}


async def run_block(bench: Bench, settings: JsonObject) -> BlockOutcome:
    exercised: list[tuple[str, Exchange]] = []
    outcome, checks_run = BlockOutcome(exercised=exercised), 0
    log = bench.test.case_log("negative_path", settings)
    for name in dict.fromkeys(settings.get("checks", _CHECKS)):
        fault = _CHECKS[name].fault_id
        recorded = log.recorded(name, partial(_is_case_of, name, bench.tool))
        arguments = _arguments_for(name, bench) if recorded is None else recorded[0][0] if recorded else None
        if arguments is None or bench.tool is None:
            outcome.remarks += (
                [f"{name} does not apply to this schema{_or_harmlessly(bench)}"] if "checks" in settings else []
            )
            continue
        log.add(name, arguments)
        unknown = name == "unknown_tool"
        intent = replace(bench.intent, label=f"the `{name}` check", made_up=unknown)
        exchange = await bench.client.call_tool(UNKNOWN_TOOL if unknown else bench.tool.name, arguments, intent)
        if why := _obstacle(name, exchange, bench):
            outcome.undecided.append(f"{name}: {why}")
            continue
        checks_run += 1
        exercised += [(bench.server, exchange)] if exchange.refused else []
        if problem := _problem(name, exchange, settings.get("require_jsonrpc_error", False)):
            outcome.problems.append(Trouble(f"{name} ({fault}): {problem}", (exchange,)))
    if not checks_run:
        outcome.undecided.append("no negative-path check could be made")
    failures = len(outcome.problems)
    gate_passed = not failures and not outcome.undecided
    outcome.measures["negative_path"] = {"checks_run": checks_run, "failures": failures, "gate_passed": gate_passed}
    return outcome


def _or_harmlessly(bench: Bench) -> str:
    may_change = bench.tool and bench.client.call_policy.access(bench.tool).writes and restrictions_of(bench.tool).apply
    return ", or is not known to be harmless" if may_change else ""


def _arguments_for(name: str, bench: Bench) -> JsonObject | None:
    """Return the test's own arguments with just this one thing wrong, if the schema makes it wrong."""
    if bench.tool is None:
        return None
    call_policy, (_, drafts, keywords) = bench.client.call_policy, _CHECKS[name]
    writes = call_policy.access(bench.tool).writes
    source = Arguments(bench.tool, bench.seed, writes=writes, scratch=call_policy.policy.scratch, has_real_target=True)
    valid, validator = bench.arguments, source.validator
    if validator is not None and not validator.is_valid(valid):
        try:
            valid = source.valid()
        except Unbuildable:
            validator = None
    for draft in drafts(valid, source):
        if not keywords or (validator and any(found.keyword in keywords for found in validator.violations(draft))):
            return draft
    return None


def _is_case_of(name: str, tool: Tool | None, params: JsonObject) -> bool:
    """Whether a recorded call has the fault that this check sends."""
    arguments = as_object(params.get("arguments"))
    if tool is None or name == "unknown_tool" or params.get("name") != tool.name:
        return name == "unknown_tool" and params.get("name") == UNKNOWN_TOOL
    if name == "oversized":
        return any(len(text) >= _MEGABYTE for text in strings_in(arguments))
    try:
        violations = validator_of(tool.input_schema).violations(arguments)
    except UnusableSchema:
        return False
    # `anyOf` and `oneOf` belong to two checks. Inside an argument, they are about its type.
    return any(v.keyword in _CHECKS[name].keywords and not (v.path and name == "missing_required") for v in violations)


def _obstacle(name: str, exchange: Exchange, bench: Bench) -> str:
    """Return why the answer says nothing about how the server treats this fault."""
    if (exchange.reply is not None or exchange.http_refused) and (why := reply_errors.obstacle(exchange)):
        return why
    own = bench.call
    if _CHECKS[name].keywords and own and own.refused and exchange.refused and own.complaint == exchange.complaint:
        return "" if violations_of(own, bench.tool) else "valid arguments are refused in the same words"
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
