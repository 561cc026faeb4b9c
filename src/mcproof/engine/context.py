"""`TechniqueContext`: all that a technique works with, as a probe of `check` or as a block of a suite's test."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from mcproof.client.client import ProtocolClient
from mcproof.expect.assertions import AssertionContext
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange, Intent
from mcproof.model.results import Shard
from mcproof.model.rule import EXPECTATION, Finding, Rule
from mcproof.model.values import Json, JsonObject
from mcproof.wire.process import Child

if TYPE_CHECKING:
    from mcproof.client.arguments import Arguments
    from mcproof.standin.stand_in import StandIn

_Shared = TypeVar("_Shared")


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


class RunningTest(Protocol):
    """The running test, as a block sees it. An empty `server` is the step's own, or else the test's."""

    seed: int
    intent: Intent
    assertion_context: AssertionContext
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
class Effort:
    """The fuzzing budget of one server, over all its revisions, and the work done so far."""

    #: Cases for each tool. None means the systematic pass and a few more, or with `fuzz_only`, all that time allows.
    cases: int | None = None
    fuzz_only: bool = False
    on_progress: Callable[[str], None] = lambda _: None
    shard: Shard | None = None
    #: The tools that this shard fuzzes besides its share, since no other can.
    unshared: frozenset[str] = frozenset()
    swept: dict[str, JsonObject] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    #: For each tool that the explorer could not get to succeed, its `refusal` and the `argument` that may help.
    refusals: dict[str, JsonObject] = field(default_factory=dict)
    #: The revision in which the state checks have run, if they have.
    state_checked_in: str = ""
    upstream_checked_in: str = ""
    reads_checked_in: str = ""
    #: The rule and tool of each verdict of those checks, which the sandbox stage need not reach again.
    reads_judged: set[tuple[Rule, str]] = field(default_factory=set)

    def covers(self, tool: Tool) -> bool:
        """Whether this shard fuzzes the tool."""
        return self.shard is None or tool.name in self.unshared or self.shard.has(tool.name)


@dataclass
class TechniqueContext:
    """The probes of one server in one revision share one context. Each run of a block gets its own."""

    #: None only in a test that has no server of its own.
    own_client: ProtocolClient | None
    seed: int
    effort: Effort = field(default_factory=Effort)
    _: KW_ONLY
    intent: Intent = field(default_factory=Intent)

    #: Learnt by earlier probes: the valid call of each tool that had one.
    valid_calls: dict[Tool, Exchange] = field(default_factory=dict)
    #: Learnt by earlier probes: arguments, at least one, for each prompt that could be fetched.
    working_prompts: dict[str, JsonObject] = field(default_factory=dict)

    #: Learnt by the explorer. See `explore.explorer.technique.graph_of`.
    tool_graph: object = None

    #: None outside a suite, where the next four members keep their defaults.
    running_test: RunningTest | None = None
    #: The suite's names for the step's server and identity.
    server: str = ""
    identity: str = ""
    #: The step's own call, which has been answered. None for a step that makes no call.
    call: Exchange | None = None
    #: What the block's `prepare_block` returned, before that call.
    prepared: object = None

    _arguments: dict[Tool, "Arguments"] = field(default_factory=dict, init=False)

    @property
    def client(self) -> ProtocolClient:
        assert self.own_client is not None
        return self.own_client

    @property
    def stand_in(self) -> "StandIn":
        return cast("StandIn", self.client.server.stand_in)

    @property
    def test(self) -> RunningTest:
        assert self.running_test is not None
        return self.running_test

    @property
    def tool(self) -> Tool | None:
        """The tool of the step's own call, if the server lists it."""
        return self.client.session.tool_of(self.call) if self.call else None

    @property
    def given_arguments(self) -> JsonObject:
        """The arguments of the step's own call."""
        return self.call.arguments if self.call else {}

    def arguments(self, tool: Tool) -> "Arguments":
        """Return the generator of arguments for the tool."""
        if tool not in self._arguments:
            # Imported late: most suites make up no arguments.
            from mcproof.client.arguments import Arguments

            call_policy = self.client.call_policy
            # Each revision gets its own values, so that data written in one does not collide with the next.
            seed = f"{self.seed}/{self.client.session.revision}"
            writes = call_policy.access(tool).needs_fresh_values
            self._arguments[tool] = Arguments(
                tool, seed, writes=writes, scratch=call_policy.policy.scratch, given=call_policy.given_to(tool)
            )
        return self._arguments[tool]

    def case_log(self, block: str, settings: JsonObject) -> CaseLog:
        """Return the running test's log, or outside a suite one that keeps nothing."""
        return self.running_test.case_log(block, settings) if self.running_test else CaseLog()

    def labelled(self, finding: Finding, label: str) -> Finding:
        """In a suite, start the message with the label, since a test's result is not named after a rule."""
        return finding.prefixed(f"{label}: ") if self.running_test else finding

    def waives(self, rule: Rule) -> bool:
        """Whether the running test, if there is one, waives the rule."""
        return self.running_test is not None and rule is not EXPECTATION and self.running_test.waives(rule, self.server)
