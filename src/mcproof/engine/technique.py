"""How a technique plugs into a suite's test, and which of its problems count against that test."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple, Protocol, TypeVar

from mcproof.client.client import ProtocolClient
from mcproof.expect.assertions import Assertion, Context, Shortfall
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.rule import Rule
from mcproof.model.source import Place
from mcproof.model.values import Json, JsonObject, as_list, as_object
from mcproof.wire.process import Child

# How a technique plugs into a suite's test. One that cannot reach a verdict raises from `model.halts`.


_Shared = TypeVar("_Shared")
_MODULES = {
    "agents.block": "features.agents.technique",
    "catalog_policy": "features.catalog.policy",
    "evaluation.block": "features.evals.technique",
    "fuzz.block": "explore.fuzz.technique",
    "lint": "probes.lint",
    "load.block": "features.load.technique",
    "negative_path": "explore.negative_path",
    "redelivery": "features.scenarios.redelivery",
    "relations.block": "explore.relations.technique",
    "tenants": "features.scenarios.tenants",
    "transcripts.block": "features.transcripts.technique",
}


class CaseLog:
    """The cases that one block generated. A recording keeps them, so that its replay does not need the generator.

    A case is the arguments of one tool call, or of several that are compared. This class is for a plain run.
    """

    #: The recording has the block's calls, but not its settings nor which calls were cases.
    is_inferred = False

    def recorded(
        self, group: str, is_case: Callable[[JsonObject], bool] | None = None
    ) -> list[list[JsonObject]] | None:
        """The cases to replay, or None if the block must generate them.

        Where they have to be inferred, they are the next calls, for as long as `is_case` accepts their params.
        """
        return None

    def add(self, group: str, *arguments: JsonObject) -> None:
        """Note a case that the block sends."""

    def may_send(self, arguments: JsonObject, *, exclusive: bool = False) -> bool:
        """Whether an optional call, such as a step of shrinking, can be answered now.

        Unless it is `exclusive`, its recorded reply stays available to a later call with the same arguments.
        """
        return True


class Surroundings(Protocol):
    """The running test, as a block sees it. An empty `server` is the step's own, or else the test's."""

    seed: int
    intent: Intent
    context: Context
    #: The test's earlier calls, and what it has captured.
    exchanges: list[Exchange]
    captured: dict[str, Json]

    async def reach(self, server: str = "", identity: str = "") -> ProtocolClient:
        """A client whose traffic the passive rules judge as this test's. Raises StartError or NotSent."""

    def process_of(self, server: str = "") -> Child | None:
        """None for a server that the suite did not start."""

    def waives(self, rule: Rule, server: str = "") -> bool: ...

    def case_log(self, block: str, settings: JsonObject) -> CaseLog:
        """Call it once, before the block's calls. Raises Skipped if the block was recorded with other settings."""

    async def shared(self, key: Hashable, make: Callable[[], AbstractAsyncContextManager[_Shared]]) -> _Shared:
        """Something that is made when a test first asks for it, and left when the suite is taken down."""

    async def call(self, written: Mapping[str, Json], server: str = "", identity: str = "") -> Exchange:
        """Make a call that is written like a step's: `tool`, `action`, `resource` or `prompt`, and `args`.

        Raises Missing for a name that the server does not list.
        """


@dataclass
class Bench:
    """What a block has to work with."""

    test: Surroundings
    #: Empty for a test that has no server of its own.
    server: str
    identity: str
    own_client: ProtocolClient | None
    #: The test's own call, which has been answered. None for a test that makes no call.
    call: Exchange | None = None
    #: What the block's `prepare_block` returned, before that call.
    prepared: object = None

    @property
    def client(self) -> ProtocolClient:
        assert self.own_client is not None
        return self.own_client

    @property
    def seed(self) -> int:
        return self.test.seed

    @property
    def intent(self) -> Intent:
        return self.test.intent

    def waives(self, rule: Rule) -> bool:
        return self.test.waives(rule, self.server)

    @property
    def tool(self) -> Tool | None:
        return self.client.session.tool_of(self.call) if self.call else None

    @property
    def arguments(self) -> JsonObject:
        return as_object(self.call and self.call.params.get("arguments"))


class Trouble(NamedTuple):
    message: str
    exchanges: tuple[Exchange, ...] = ()
    #: Two values to show as a diff.
    sides: tuple[Json, Json] | None = None
    #: The one measure that counts it, so that a limit on another does not excuse it. Empty if all of them do.
    measure: str = ""


@dataclass
class BlockOutcome:
    #: New roots for the test's targets, which the report also holds.
    measures: JsonObject = field(default_factory=dict)
    #: More roots, too large or too private for the report.
    facts: JsonObject = field(default_factory=dict)
    problems: list[Trouble] = field(default_factory=list)
    #: Lesser problems, which are shown only if an assertion on the measures fails.
    details: list[Trouble] = field(default_factory=list)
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


class Block(NamedTuple):
    """Its module has `run_block(bench, settings)`, and is loaded only then, since most suites have no blocks."""

    #: A key of `_MODULES`. Coverage records hold it, so it must not change.
    module: str
    place: Place
    #: As written in the suite. They may hold Templates.
    settings: JsonObject

    @property
    def identities(self) -> Sequence[str]:
        """Those that it calls as, besides its step's own."""
        return as_list(self.settings.get("identities"))

    async def prepare(self, bench: Bench, settings: JsonObject) -> object:
        """Before the test's own call, if the module has a `prepare_block`."""
        prepare = getattr(import_module(f"mcproof.{_MODULES[self.module]}"), "prepare_block", None)
        return prepare and await prepare(bench, settings)

    async def run(self, bench: Bench, settings: JsonObject) -> BlockOutcome:
        run: Callable[..., Awaitable[BlockOutcome]] = import_module(f"mcproof.{_MODULES[self.module]}").run_block
        return await run(bench, settings)


# Decides which of a block's problems count against its test.


#: These say how much there was to test. Asking for enough of it is no leave to ignore what was found.
_AMOUNTS = frozenset({"relations_checked", "checks_run", "cases_run", "succeeded", "total_tokens", "tool_tokens"})
#: A limit on these blocks' latency excuses no failed call. They weigh a limit on errors themselves.
_AMOUNTS |= {"load", "rate_limit"}


def troubles_to_report(
    outcome: BlockOutcome, expect: Sequence[Assertion], failed: Sequence[Shortfall]
) -> list[Trouble]:
    """A block's problems fail the test, unless the test sets limits of its own on them and keeps within those."""
    if outcome.firm:
        return [*outcome.problems, *outcome.details] if failed or outcome.problems else []
    limits = {
        assertion.place: assertion.target.path[1:2]
        for assertion in expect
        if assertion.target.root in outcome.measures
        and _AMOUNTS.isdisjoint((assertion.target.root, *assertion.target.path[:2]))
    }
    if any(shortfall.place in limits for shortfall in failed):
        return [*outcome.problems, *outcome.details]
    limited = set(limits.values())
    return [
        trouble
        for trouble in outcome.problems
        if not limits or (trouble.measure and limited.isdisjoint({(), (trouble.measure,)}))
    ]
