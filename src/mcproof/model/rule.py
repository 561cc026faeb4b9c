"""`Rule`, a requirement on a server, and `Finding`, one judgement of a server against it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from mcproof.model.exchange import Exchange, Session
from mcproof.model.protocol import NEWEST_HANDSHAKE, is_modern
from mcproof.model.results import Verdict
from mcproof.model.server import Transport
from mcproof.model.source import Place
from mcproof.model.values import Json, JsonObject, numbers_in

SPECIFICATION = "https://modelcontextprotocol.io/specification"

# Pages that had another address before 2026-07-28.
_HANDSHAKE_PAGES = {
    "basic/patterns/progress": "basic/utilities/progress",
    "basic/patterns/cancellation": "basic/utilities/cancellation",
    "basic/transports/stdio": "basic/transports#stdio",
    "basic/transports/streamable-http": "basic/transports#streamable-http",
    "basic/versioning": "basic/lifecycle",
    "basic#error-codes": "basic#messages",
}


def _is_far_fetched(exchange: Exchange) -> bool:
    """Whether no host or model would send this: it breaks the protocol, or has a number such as 2^64 or 5e-324."""
    sizes = map(abs, numbers_in(exchange.params.get("arguments")))
    return exchange.intent.violates_protocol or any(size >= 2**53 - 1 or 0 < size < 1e-300 for size in sizes)


class Level(Enum):
    """How strict a rule is. The value is the verdict for breaking it."""

    MUST = Verdict.FAIL
    #: Also a requirement that the specification states without a keyword.
    SHOULD = Verdict.WARN
    ADVICE = Verdict.NOTE


@dataclass(frozen=True, eq=False)
class Rule:
    id: str
    level: Level
    #: A sentence that is true of a correct server.
    name: str
    fix: str
    #: A page of the specification, or a whole URL.
    source: str
    revisions: tuple[str, ...]
    transports: tuple[Transport, ...] = tuple(Transport)
    #: The revision that made this a MUST. Before it, breaking the rule is a warning.
    binding_from: str = ""
    #: The rule applies in full even when the client broke the protocol first, or sent an absurd number.
    any_input: bool = False
    #: A rule that the same fault breaks. Where that one is reported for a subject, this one is not.
    covered_by: "Rule | None" = None
    #: How the rule is judged, where that is not plain from its name.
    detail: str = ""

    @cached_property
    def held(self) -> "Finding":
        """The finding that the rule holds. It is one shared object, so a monitor can drop repeats."""
        return Finding(self, Verdict.PASS)

    def applies(self, session: Session) -> bool:
        return session.revision in self.revisions and session.transport in self.transports

    def url(self, revision: str | None = None) -> str:
        if self.source.startswith("https://"):
            return self.source
        if revision not in self.revisions:
            revision = self.revisions[-1]
        if is_modern(revision):
            return f"{SPECIFICATION}/{revision}/{self.source}"
        page = _HANDSHAKE_PAGES.get(self.source) or _HANDSHAKE_PAGES.get(self.source.partition("#")[0])
        return f"{SPECIFICATION}/{min(NEWEST_HANDSHAKE, self.revisions[-1])}/{page or self.source}"

    def broken(
        self,
        message: str,
        exchange: Exchange | None = None,
        *,
        cause: str = "",
        subject: str | None = None,
        at_most: Verdict = Verdict.FAIL,
        sdk: bool = False,
        fix: str | None = None,
        seen: object = None,
        stderr: str = "",
    ) -> "Finding":
        """Report a violation, with the verdict of the rule's level but no worse than `at_most`.

        A failure becomes a warning if the official SDKs do the same, or if no host would send our request.
        """
        verdict = min(self.level.value, at_most, key=lambda verdict: verdict.severity)
        if verdict is Verdict.FAIL and (sdk or (exchange and not self.any_input and _is_far_fetched(exchange))):
            verdict = Verdict.WARN
        return Finding(self, verdict, message, exchange, cause, subject, sdk, fix, seen, stderr)

    def undecided(self, why: str, exchange: Exchange | None = None, subject: str | None = None) -> "Finding":
        return Finding(self, Verdict.INCONCLUSIVE, why, exchange, subject=subject)

    def skipped(self, why: str, subject: str | None = None) -> "Finding":
        return Finding(self, Verdict.SKIP, why, subject=subject)


#: Stands in for a rule in a finding against what a test itself asks for, by an assertion or a block.
#: It is in no table, so nothing selects, waives or reports it.
EXPECTATION = Rule("", Level.MUST, "the test's expectations are met", fix="", source="", revisions=())


class Replay(NamedTuple):
    """What came of sending a finding's calls again."""

    reproduced: int = 0
    tries: int = 0
    #: Why they were not sent to a fresh process, or why the search for the earlier calls that they need is incomplete.
    skipped: str = ""

    @property
    def is_a_miss(self) -> bool:
        return self.tries > 0 and not self.reproduced


@dataclass(frozen=True, slots=True)
class Finding:
    """One judgement, by a rule, a technique or an assertion, before secrets are masked.

    `engine.results` turns findings into results.
    """

    rule: Rule
    verdict: Verdict
    message: str = ""
    exchange: Exchange | None = None
    #: Distinguishes this fault from others under the same rule and subject. Baselines store it, so it holds
    #: nothing that varies from run to run.
    cause: str = ""
    #: None stands for the subject of the exchange, and "" for no subject at all.
    subject: str | None = None
    #: The official SDKs behave like this, so the server's author can seldom change it.
    sdk: bool = False
    fix: str | None = None
    #: Evidence to show in place of the exchange's reply.
    seen: object = None
    stderr: str = ""
    #: The steps that reproduce the finding, where that takes several calls.
    steps: tuple[JsonObject, ...] = ()
    #: The calls that lead up to `exchange`, as evidence for a test.
    earlier: tuple[Exchange, ...] = ()
    #: The assertion, block or step of a suite that the finding counts against.
    place: Place | None = None
    #: Two values to show as a diff.
    sides: tuple[Json, Json] | None = None
    #: The block's one measure that counts it, so that a limit on another does not excuse it. Empty if all do.
    measure: str = ""
    in_sandbox: bool = False
    #: The time at which a passive rule made it, as `time.perf_counter` gives it. None if a technique made it.
    seen_at: float | None = field(default=None, compare=False)
    replay: Replay | None = None

    @staticmethod
    def failed(
        message: str,
        exchanges: Sequence[Exchange] = (),
        *,
        place: Place | None = None,
        sides: tuple[Json, Json] | None = None,
    ) -> "Finding":
        """Report that a test's expectation is not met."""
        return Finding(EXPECTATION, Verdict.FAIL, message, place=place, sides=sides).with_evidence(exchanges)

    @staticmethod
    def undecided(why: str) -> "Finding":
        """Report that a test's expectation could not be checked."""
        return EXPECTATION.undecided(why)

    @property
    def reported_subject(self) -> str | None:
        """Its own `subject`, or else that of its exchange."""
        return self.exchange.subject if self.subject is None and self.exchange else self.subject or None

    @property
    def exchanges(self) -> tuple[Exchange, ...]:
        return (*self.earlier, self.exchange) if self.exchange else ()

    def with_evidence(self, exchanges: Sequence[Exchange]) -> "Finding":
        return replace(self, earlier=tuple(exchanges[:-1]), exchange=exchanges[-1]) if exchanges else self

    def prefixed(self, prefix: str) -> "Finding":
        return replace(self, message=prefix + self.message)
