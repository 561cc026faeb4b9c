"""Verdicts, results and the report: what a run hands to reporters and to callers."""

import re
from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from hashlib import blake2b
from typing import ClassVar, NamedTuple, TypeAlias

from mcproof.model.completeness import why_incomplete
from mcproof.model.coverage import Coverage
from mcproof.model.values import Json, JsonObject

DEFAULT_SEED = 1729
#: The fields that identify a result, from one run to the next.
KEY_FIELDS = ("server", "revision", "cell", "id", "subject", "cause")
Key: TypeAlias = tuple[str | None, ...]
_BY_SEVERITY = ("skip", "pass", "inconclusive", "note", "warn", "fail", "error")


class Shard(NamedTuple):
    """One of several machines' shares of the work."""

    #: From 1 to `total`.
    number: int
    total: int

    def has(self, key: str) -> bool:
        """Whether a key is in this shard. Only the key decides, so adding a test moves no other."""
        digest = blake2b(key.encode(errors="backslashreplace"), digest_size=8).digest()
        return int.from_bytes(digest) % self.total == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"


def parse_shard(text: str) -> Shard:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if found is None or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError(f"{text} is not a shard. Write I/N with I from 1 to N, as in 2/4.")
    return Shard(int(found[1]), int(found[2]))


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    WARN = "warn"
    NOTE = "note"
    INCONCLUSIVE = "inconclusive"
    SKIP = "skip"
    ERROR = "error"

    @property
    def severity(self) -> int:
        return _BY_SEVERITY.index(self)

    @property
    def is_fail_or_warn(self) -> bool:
        return self in (Verdict.FAIL, Verdict.WARN)


class ExitStatus(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    NO_SERVER = 3
    #: Nothing was tested, or too little. Selecting nothing is one way to that.
    INCOMPLETE = 7
    NOTHING_SELECTED = 7
    INTERRUPTED = 130


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """One reason that a suite's test failed."""

    #: `file:line:column`
    location: str
    message: str
    #: That line of the suite, and a caret.
    excerpt: tuple[str, ...] = ()
    #: Lines that start with `-` were expected, and those with `+` are actual.
    diff: tuple[str, ...] = ()
    #: The passive rule that was broken, if it was not an assertion.
    rule: str | None = None


@dataclass(slots=True, kw_only=True)
class Result:
    """One verdict for a server, revision, matrix cell, rule, subject and cause. Secrets are masked."""

    SDK_REMARK: ClassVar[str] = " (this usually comes from the SDK)"

    id: str
    name: str
    verdict: Verdict
    server: str
    revision: str | None = None
    cell: str | None = None
    subject: str | None = None
    cause: str = ""
    message: str = ""
    fix: str | None = None
    spec: str | None = None
    #: The messages to send, in order, to see it again.
    repro: list[JsonObject] = field(default_factory=list)
    reply: Json = None
    stderr: str = ""
    #: The official SDKs behave like this.
    sdk: bool = False
    #: The tool's plain valid call has it too, whichever call `repro` shows.
    on_plain_call: bool = False
    #: A baseline accepts it, so it does not fail the run.
    baselined: bool = False
    #: For a suite's test, its `file:line:column`. None for a rule.
    location: str | None = None
    failures: tuple[Failure, ...] = ()
    measures: JsonObject = field(default_factory=dict)
    seconds: float | None = None

    @property
    def key(self) -> Key:
        return tuple(getattr(self, name) for name in KEY_FIELDS)


@dataclass(slots=True, kw_only=True)
class ServerSummary:
    """One server in one revision. A server that never started has no revision."""

    name: str
    transport: str
    revision: str | None = None
    version: str = ""
    tools: int = 0
    tools_called: int = 0
    #: How many of those gave a result that was no error.
    tools_succeeded: int = 0
    #: The tools that were called, each with whether a call of it succeeded.
    called: dict[str, bool] = field(default_factory=dict)
    #: How many the user left out, which a run need not reach.
    tools_left_out: int = 0
    #: How many tools the policy held back, by the reason.
    tools_withheld: dict[str, int] = field(default_factory=dict)
    #: For each tool that was fuzzed: its `cases`, how many `succeeded`, and why it was `cut_short`.
    fuzzed: dict[str, JsonObject] = field(default_factory=dict)
    #: From `lint`: about how many tokens each tool's definition costs.
    tokens: dict[str, int] | None = None


@dataclass(slots=True, kw_only=True)
class Report:
    seed: int = DEFAULT_SEED
    #: `check`, `fuzz`, `lint`, `load` or `run`, each of which has to reach something. Otherwise empty.
    command: str = ""
    #: How many tools or tests must succeed, as `N` or `N%`. None asks for one.
    min_succeeded: str | None = None
    #: Why nothing was tested, with the next step, where the results and the counts of tools do not show it.
    untested: str = ""
    #: The suites that the report is about, if any.
    suites: list[str] = field(default_factory=list)
    #: The report is of an audit or a diff. Its servers are web pages or files, with no revisions or tools.
    is_audit: bool = False
    servers: list[ServerSummary] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    #: Messages for the user that are not verdicts on the server.
    remarks: list[str] = field(default_factory=list)
    seconds: float = 0.0
    interrupted: bool = False
    #: Its share of the work, if the run was split.
    shard: Shard | None = None
    coverage: Coverage | None = None

    @property
    def summary(self) -> dict[str, int]:
        counts = Counter(result.verdict for result in self.results)
        return {verdict.value: counts[verdict] for verdict in Verdict}

    def exit_status(self, *, strict: bool = False) -> ExitStatus:
        if self.interrupted:
            return ExitStatus.INTERRUPTED
        if any(server.revision is None for server in self.servers):
            return ExitStatus.NO_SERVER
        failing = {Verdict.FAIL, Verdict.ERROR, *([Verdict.WARN] if strict else [])}
        failed = any(result.verdict in failing and not result.baselined for result in self.results)
        return ExitStatus.FAILED if failed else ExitStatus.INCOMPLETE if why_incomplete(self) else ExitStatus.OK

    def incomplete(self, *, strict: bool = False) -> str:
        """The cause and the next step, if the exit status is INCOMPLETE."""
        return why_incomplete(self) if self.exit_status(strict=strict) is ExitStatus.INCOMPLETE else ""
