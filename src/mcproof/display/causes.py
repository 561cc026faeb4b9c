"""Decides which findings come from one mistake in the server.

A result's `cause` is narrower than that: it may name an argument, or one wording of an exception. Baselines store it,
so it stays as it is, and the findings are put together only for display.
"""

import re
from collections.abc import Sequence

from mcproof.model.results import Result, Verdict
from mcproof.model.rule import Replay
from mcproof.model.text import matches_any
from mcproof.model.values import Json, as_object

#: The rules whose `cause` only says where the mistake shows. Their findings are one mistake if they have one fix.
CAUSE_IS_A_PLACE = (
    "SCH-*",
    "schema.*",
    "host.*",
    "caching.hints-present",
    "jsonrpc.result-type",
    "server.exits-on-signal",
    "tools.inputs-validated",
    "tool.stays-in-root",
    "upstream.argument-escaped",
    "upstream.argument-used",
)
#: For a rule, the others that its mistake may break too. `explains` decides whether it did.
ALSO_BREAKS = {
    "upstream.error-reported": ("tool.error-flagged", "tools.unknown-tool", "tools.inputs-validated"),
    "tool.error-flagged": ("tools.unknown-tool", "tools.malformed-call", "tools.inputs-validated"),
    "tool.no-internal-error": ("server.no-leak", "tool.accepts-*", "tool.can-succeed", "tool.error-explained"),
    "state.round-trip": ("state.others-kept",),
    "jsonrpc.result-object": ("*.result-shape",),
    "resources.list-served": ("resources.not-found*", "jsonrpc.invalid-params"),
    "prompts.list-served": ("prompts.unknown-name", "jsonrpc.invalid-params"),
}
_THREW = "tool.no-internal-error"
#: Whatever the exceptions are that start so, the mistake is that nothing checks the arguments.
_UNCHECKED = "a wrong argument"
# The ways in which JavaScript and Python say that a value lacks a member. They vary with the value's type.
_MISSING_MEMBER = re.compile(r"\(reading '(\w+)'\)|\.(\w+) is not a function|object has no attribute '(\w+)'")
_PYTHON_TYPE = re.compile(r"\b(?:NoneType|bool|int|float|str|list|dict)\b")
_EXCEPTION_CLASS = re.compile(r"([\w.]*(?:Error|Exception))\b")
_COMPLAINT = re.compile(r"error|exception|panic|fatal", re.IGNORECASE)


def mistakes_of(results: Sequence[Result]) -> list[str | None]:
    """Return a key for each result. One rule's results share it if they come from one mistake."""
    keys = [_mistake_of(result) for result in results]
    # The line that raised an exception says more than its wording, but a log does not show it for every call.
    lines = {key: line for result, key in zip(results, keys, strict=True) if (line := _line_of(result))}
    # A crash that its own calls did not repeat is a late effect of a fault that logs the same exception.
    crashes = {
        _crash_log(result): key for result, key in zip(results, keys, strict=True) if result.verdict is Verdict.FAIL
    }

    def final(result: Result, key: str | None) -> str | None:
        if result.id == _THREW:
            return _line_of(result) or lines.get(key, key)
        is_late = _replay_of(result).is_a_miss and _COMPLAINT.search(_crash_log(result))
        return crashes.get(_crash_log(result), key) if is_late else key

    return list(map(final, results, keys))


def _replay_of(result: Result) -> Replay:
    return Replay(**{name: value for name, value in as_object(result.replay).items() if name in Replay._fields})


def _crash_log(result: Result) -> str:
    return result.exception.text if result.id == "server.survives" and result.exception else ""


def _line_of(result: Result) -> str:
    exception = result.exception
    if result.id != _THREW or result.sdk or result.message.startswith(_UNCHECKED):
        return ""
    if exception is None or exception.file is None:
        return ""
    return f"{_class_of(exception.text)} at {exception.file}:{exception.line}"


def _mistake_of(result: Result) -> str | None:
    if result.verdict in (Verdict.PASS, Verdict.SKIP):
        return result.message
    if result.sdk and result.verdict is not Verdict.FAIL:
        return None
    if result.verdict is Verdict.NOTE:
        return result.fix
    if not result.verdict.is_fail_or_warn:
        return result.cause
    if matches_any(result.id, CAUSE_IS_A_PLACE):
        return result.fix
    if result.id == "state.round-trip":
        # The cause starts with the argument, and ends with what happened to its text.
        return result.cause.rpartition(" ")[2]
    if result.id == _THREW:
        return _exception_in(result)
    if result.id == "server.survives" and result.repro and not result.cause.startswith("a call"):
        return _crash_in(result)
    return result.cause


def _exception_in(result: Result) -> str:
    if result.message.startswith(_UNCHECKED):
        return _UNCHECKED
    if member := _MISSING_MEMBER.search(result.message):
        return f"member {member[member.lastindex or 0]}"
    # Of an exception that came as JSON, the cause keeps only the punctuation.
    return _PYTHON_TYPE.sub("_", result.cause) if re.search("[a-z]", result.cause) else result.message


def _crash_in(result: Result) -> str:
    """The cause names the message that was sent, and many messages can end a server in one way."""
    logged = _crash_log(result)
    if result.repro[-1].get("method") == "notifications/cancelled":
        # Which exception it ends with depends on the moment at which the cancellation arrives.
        return "a cancellation"
    if "raw" in result.repro[-1]:
        return _class_of(logged) or "a malformed line"
    return re.sub(r"\d+", "_", logged.splitlines()[-1]) if _COMPLAINT.search(logged) else result.cause


def _class_of(exception: str) -> str:
    return match[1] if (match := _EXCEPTION_CLASS.match(exception)) else ""


def explains(causes: Sequence[Result], effects: Sequence[Result]) -> bool:
    """Whether one rule's findings account for all of another's, so that one fix removes both."""
    cause, effect = causes[0], effects[0]
    if not matches_any(effect.id, ALSO_BREAKS.get(cause.id, ())):
        return False
    if effect.id == "server.no-leak" and effect.cause != "stack trace":
        return False
    tools = {result.subject for result in effects if result.subject}
    if (cause.id, effect.id) == ("upstream.error-reported", "tool.error-flagged"):
        # A handler that returns its API's errors with no flag returns its own errors in the same way.
        return bool(tools) and tools <= {result.subject for result in causes if "`isError`" in result.message}
    if cause.id == "state.round-trip":
        # Text that a write changes in its argument, it changes in the rest of the file too.
        return cause.fix == effect.fix and tools <= {result.subject for result in causes}
    replies = [_answer(result) for result in causes if result.reply is not None]
    calls = [result.repro for result in causes if result.repro]
    return all(_answer(result) in replies or result.repro in calls for result in effects)


def _answer(result: Result) -> tuple[str | None, Json]:
    """The subject and what it answered, without the members that vary by request or revision."""
    reply = as_object(result.reply)
    return result.subject, reply.get("error") or as_object(reply.get("result")).get("content") or result.reply
