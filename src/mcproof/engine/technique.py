"""The contract of a technique, and which of its findings count against a suite's test.

A technique is an async generator that takes a `TechniqueContext` and its settings. It yields `Finding`s, and a
`BlockOutcome` for whatever is no finding, such as measures and remarks. One that cannot go on raises `Undecided`,
`Skipped`, `CouldNotRun` or `Missing`. A block passes it the settings in the suite. A probe of `check` passes its own,
and chooses the tools.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple, TypeAlias

from mcproof.engine.context import TechniqueContext
from mcproof.expect.assertions import Assertion
from mcproof.model.exchange import Exchange
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.source import Place
from mcproof.model.values import JsonObject, as_list


@dataclass
class BlockOutcome:
    """All or part of what a block reports."""

    #: New roots for the test's targets, which the report also holds.
    measures: JsonObject = field(default_factory=dict)
    #: More roots, too large or too private for the report.
    facts: JsonObject = field(default_factory=dict)
    problems: list[Finding] = field(default_factory=list)
    #: Lesser problems, which are shown only if an assertion on the measures fails.
    details: list[Finding] = field(default_factory=list)
    #: What could not be put to the test, which keeps the test from passing.
    undecided: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    #: Calls whose outcome was checked, and that so count as coverage, each with its server's name.
    exercised: Sequence[tuple[str, Exchange]] = ()
    #: If the test fails, no number of good trials makes up for it.
    decisive: bool = False
    #: The block has itself weighed the test's assertions, so its `problems` stand whatever those say.
    firm: bool = False
    #: Why the test's assertions cannot be held against the server. The test is then inconclusive, with its measures.
    excuse: str = ""

    def add(self, part: "Finding | BlockOutcome") -> None:
        """Take in one thing that a block yields. A warning is a detail, and a pass or a note is dropped."""
        if isinstance(part, BlockOutcome):
            self._merge(part)
        elif part.verdict is Verdict.FAIL:
            self.problems.append(part)
        elif part.verdict is Verdict.WARN:
            self.details.append(part)
        elif part.verdict is Verdict.INCONCLUSIVE:
            self.undecided.append(part.message)

    def _merge(self, part: "BlockOutcome") -> None:
        self.measures |= part.measures
        self.facts |= part.facts
        self.problems += part.problems
        self.details += part.details
        self.undecided += part.undecided
        self.remarks += part.remarks
        self.exercised = [*self.exercised, *part.exercised]
        self.decisive |= part.decisive
        self.firm |= part.firm
        self.excuse = self.excuse or part.excuse


BlockOutput: TypeAlias = AsyncIterator[Finding | BlockOutcome]


async def outcome_of(output: BlockOutput) -> BlockOutcome:
    outcome = BlockOutcome()
    async for part in output:
        outcome.add(part)
    return outcome


class Technique(NamedTuple):
    """Names the code behind a suite key. The module is imported only to run it, since most suites have no blocks."""

    #: Coverage records hold it, so it must not change.
    key: str
    #: Has `run_block(context, settings)`, and `prepare_block(context, settings)` if it acts before the step's call.
    module: str
    #: Why a recording cannot stand in for the server. Empty if it can.
    unreplayable: str = ""


class Block(NamedTuple):
    """One use of a technique in a suite."""

    technique: Technique
    place: Place
    #: As written in the suite. They may hold Templates.
    settings: JsonObject

    @property
    def identities(self) -> Sequence[str]:
        """The identities that the block calls as, besides its step's own."""
        return as_list(self.settings.get("identities"))

    async def prepare(self, context: TechniqueContext, settings: JsonObject) -> None:
        if prepare := getattr(import_module(self.technique.module), "prepare_block", None):
            context.prepared = await prepare(context, settings)

    async def run(self, context: TechniqueContext, settings: JsonObject) -> BlockOutcome:
        return await outcome_of(import_module(self.technique.module).run_block(context, settings))


#: These say how much there was to test. Asking for enough of it is no leave to ignore what was found.
_AMOUNTS = frozenset({"relations_checked", "checks_run", "cases_run", "succeeded", "total_tokens", "tool_tokens"})
#: A limit on these blocks' latency excuses no failed call. They weigh a limit on errors themselves.
_AMOUNTS |= {"load", "rate_limit"}


def findings_to_report(outcome: BlockOutcome, expect: Sequence[Assertion], failed: Sequence[Finding]) -> list[Finding]:
    """A block's problems fail the test, unless the test sets limits of its own on them and keeps within those."""
    if outcome.firm:
        return [*outcome.problems, *outcome.details] if failed or outcome.problems else []
    limits = {
        assertion.place: assertion.target.path[1:2]
        for assertion in expect
        if assertion.target.root in outcome.measures
        and _AMOUNTS.isdisjoint((assertion.target.root, *assertion.target.path[:2]))
    }
    if any(failure.place in limits for failure in failed):
        return [*outcome.problems, *outcome.details]
    limited = set(limits.values())
    return [
        finding
        for finding in outcome.problems
        if not limits or (finding.measure and limited.isdisjoint({(), (finding.measure,)}))
    ]
