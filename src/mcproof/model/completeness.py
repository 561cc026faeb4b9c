"""Decides whether a run tested enough to be called a pass, from nothing but its report.

A report that was saved and merged with other shards is therefore judged just as the whole run would have been.
`model.results` imports this module, so the parts of a report that it reads are declared here as protocols.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from mcproof.model.errors import UsageError
from mcproof.model.text import clip, count
from mcproof.model.values import JsonObject

if TYPE_CHECKING:
    from mcproof.model.exchange import Exchange

#: The measure of a test that passed although all of its calls were rejected at the HTTP level.
TURNED_AWAY = "turned_away"
_ALLOW = "Vouch for tools that only read with --read-only GLOB, or use --allow-writes on a disposable instance."
_GIVE_ARGUMENTS = "Check the server's settings and keys, or give its tools real arguments in a suite (`mcproof init`)."


class _Result(Protocol):
    location: str | None
    message: str
    measures: JsonObject

    @property
    def verdict(self) -> str: ...


class _Server(Protocol):
    name: str
    revision: str | None
    tools: int
    tools_called: int
    tools_succeeded: int
    tools_left_out: int
    tools_withheld: dict[str, int]


class _Report(Protocol):
    command: str
    min_succeeded: str | None
    untested: str

    @property
    def shard(self) -> object: ...
    @property
    def servers(self) -> Sequence[_Server]: ...
    @property
    def results(self) -> Sequence[_Result]: ...


def checked_minimum(minimum: int | str | None) -> str | None:
    """Return `N` or `N%` as text. Raises UsageError."""
    text = None if minimum is None else str(minimum).strip()
    if text is not None and not re.fullmatch(r"[0-9]{1,9}|(100|[0-9]{1,2}(\.[0-9]+)?)%", text):
        raise UsageError(f"--min-succeeded takes a count such as 5, or a share such as 80%, not `{text}`.")
    return text


def needed(minimum: str | None, total: int) -> int:
    """How many of `total` must succeed."""
    if minimum is None:
        return 1
    if not minimum.endswith("%"):
        return int(minimum)
    share = float(minimum[:-1])
    return max(math.ceil(share * total / 100 - 1e-9), 1) if share else 0


def rejected_status(exchange: "Exchange") -> int | None:
    """The HTTP status, if it kept a call from reaching the server's own code."""
    status = exchange.http.status if exchange.http else 0
    return status if status in (401, 429) or status >= 500 else None


def advice_for(status: int) -> str:
    if status == 401:
        return "Check the credentials."
    return "Lower --rate, or try again later." if status == 429 else "Check that the server and its proxy are up."


def why_incomplete(report: _Report) -> str:
    """The cause and the next step. Empty if enough was tested."""
    if not needed(report.min_succeeded, 1):
        return ""
    if report.untested:
        return report.untested
    if report.command == "lint" and (tools := report.servers[0].tools) < needed(report.min_succeeded, tools):
        return f"The catalog has {count(tools, 'tool')}, and --min-succeeded is {report.min_succeeded}."
    if report.command == "run":
        return too_few_tests([result for result in report.results if result.location is not None], report)
    # A load may be meant to cause errors, so it sets `untested` itself when it measured nothing.
    counts_tools = report.command in ("check", "fuzz") or (report.command == "load" and report.min_succeeded)
    return " ".join(dict.fromkeys(_too_few_tools(report))) if counts_tools else ""


def too_few_tests(tests: Sequence[_Result], report: _Report) -> str:
    passed = sum(test.verdict == "pass" and TURNED_AWAY not in test.measures for test in tests)
    # A shard may happen to get no test that runs, and a higher bar is for the whole run.
    if report.shard and (passed or all(test.verdict == "skip" for test in tests)):
        return ""
    if passed >= needed(report.min_succeeded, len(tests)):
        return ""
    if passed:
        return f"{passed:,} of {count(len(tests), 'test')} passed, and --min-succeeded is {report.min_succeeded}."
    if status := next((test.measures[TURNED_AWAY] for test in tests if TURNED_AWAY in test.measures), None):
        return f"Nothing was tested: calls were refused with HTTP {status}. {advice_for(status)}"
    reasons = Counter(clip(test.message, 200).rstrip(".") for test in tests if test.message)
    reason = f" The commonest reason: {reasons.most_common(1)[0][0]}." if reasons else ""
    return f"Nothing was tested: of {count(len(tests), 'test')}, none reached a verdict.{reason} Remove that cause."


def _too_few_tools(report: _Report) -> Iterator[str]:
    several = len({server.name for server in report.servers}) > 1
    for server in report.servers:
        if server.revision is not None and (cause := _of_server(server, report)):
            yield f"{server.name}: {cause}" if several else cause


def _of_server(server: _Server, report: _Report) -> str:
    total = server.tools_called if report.command == "load" else server.tools - server.tools_left_out
    # A shard knows only its own calls, but every shard knows which tools are withheld.
    if report.shard and sum(server.tools_withheld.values()) < server.tools:
        return ""
    if report.command == "fuzz" and not server.tools_called:
        return f"No tool was fuzzed. {_ALLOW if total else 'There is none to call.'}"
    if (not total and report.min_succeeded is None) or server.tools_succeeded >= needed(report.min_succeeded, total):
        return ""
    step = _GIVE_ARGUMENTS if server.tools_called > server.tools_succeeded else _ALLOW
    if server.tools_succeeded or not total:
        reached = f"{server.tools_succeeded:,} of {count(total, 'tool')} succeeded"
        return f"{reached}, and --min-succeeded is {report.min_succeeded}. {step}"
    if not server.tools_called:
        return f"No tool was called, of {total:,}. {step}"
    return f"No call succeeded: {server.tools_called:,} of {count(total, 'tool')} called. {step}"
