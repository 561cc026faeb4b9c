"""Makes planned calls within a share of the budget, and tracks what this run has created.

A *mark* is a random token that we put in an argument, so that the text can be recognised in a later reply.
"""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from random import Random
from typing import TYPE_CHECKING, cast

from mcproof.client.arguments import Arguments
from mcproof.client.client import ProtocolClient
from mcproof.explore.explorer.known_values import KnownValue, marks_in, returned
from mcproof.explore.explorer.linked_arguments import LinkedArguments
from mcproof.explore.explorer.operations import ON_THE_WEB, SAMPLE_FILE, Operation, PlannedCall
from mcproof.explore.explorer.places import ArgumentPlace, places_in
from mcproof.explore.explorer.samples import KINDS, Samples
from mcproof.heuristics.parameters import Role, is_a_version, is_id
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.heuristics.writes import moves
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.paths import set_at
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.values import JsonObject
from mcproof.rules import reply_errors
from mcproof.rules.server import RESPONDS, SURVIVES
from mcproof.schema.build import TOKEN, Unbuildable

if TYPE_CHECKING:
    from mcproof.sandbox.launch import Sandbox

#: The suffix of the folder of sample files. A call that names it cannot be made again after the run.
SAMPLES = "-samples"
_MOST_PLACES = 500
_INTENT = Intent("a call with valid arguments")
_MISTAKE = Intent("a call with invalid arguments")


class Abandoned(Exception):
    """A step could not be made, so the steps so far show nothing."""


class Spent(NotSent):
    """The share of the time or of the calls has run out."""


@dataclass(eq=False)
class MadeCall:
    """A step as it was made."""

    step: PlannedCall
    arguments: JsonObject = field(default_factory=dict)
    #: Each parameter that was given a known value, with that value and how well it fits.
    fed: list[tuple[str, KnownValue, float]] = field(default_factory=list)
    #: Its fresh arguments and, once it has succeeded, the values that it returned.
    values: list[KnownValue] = field(default_factory=list)
    #: The parameters that took any text.
    prose: list[str] = field(default_factory=list)
    #: The tokens that no earlier call had.
    marks: set[str] = field(default_factory=set)
    exchange: Exchange = field(default_factory=lambda: Exchange({}, _INTENT))
    worked: bool = False
    #: It was sent without waiting for the answer to the call before.
    overlaps: bool = False

    @property
    def vacated(self) -> list[KnownValue]:
        """The path that it has moved a file away from, to one of ours."""
        if not (self.worked and moves(self.step.operation.name) and any(k.role is Role.PATH for k in self.values)):
            return []
        return [known for _, known, _ in self.fed if known.role is Role.PATH][:1]

    @property
    def has_a_path(self) -> bool:
        return any(known.role is Role.PATH for known in (*self.values, *(known for _, known, _ in self.fed)))

    @property
    def shown(self) -> set[str]:
        """The marks in its reply that cannot be echoes of its request."""
        return marks_in(self.exchange.result) - marks_in(self.arguments) if self.worked else set()


class Explorer:
    """The state that all planned calls to one server share."""

    def __init__(self, client: ProtocolClient, seed: int) -> None:
        self.client = client
        self.rng = Random(f"{seed}/state")
        # Not seeded: a server that keeps its data would have this run's names already.
        self.entropy = Random()
        self.scratch = client.call_policy.policy.scratch
        stand_in = client.server.stand_in
        sandbox = cast("Sandbox", stand_in) if stand_in is not None and stand_in.is_isolated else None
        self.samples = Samples(self.scratch.absolute() / f"{self.token()}{SAMPLES}", sandbox) if self.scratch else None
        #: Findings of the passive rules that have not been examined yet.
        self.pending: list[Finding] = []
        #: The findings to shrink, each with the calls that led to it.
        self.suspects: dict[tuple[object, ...], tuple[Finding, list[MadeCall]]] = {}
        #: The keys of those that have been dealt with.
        self.reported: set[tuple[object, ...]] = set()
        #: For each operation, the places in its replies that hold the id of what it created.
        self.own_places: dict[Operation, set[str]] = {}
        #: The values that the server held before this run, each with its kind.
        self.found: set[tuple[tuple[str, ...], str]] = set()
        #: Operations that crashed or hung the server, and would only do so again.
        self.avoided: set[Operation] = set()
        self.loses_writes = False
        self._searching: Attempt | None = None
        #: Whether what was written outlives a restart. None until that has been seen.
        self.keeps_its_data: bool | None = None
        self._schemas: dict[Operation, Arguments] = {}
        #: The seconds spent on pauses and restarts, which are not taken from the time for calls.
        self.waited = 0.0
        self._deadline = self._last_message = math.inf

    def token(self) -> str:
        return f"mcproof-{self.entropy.getrandbits(40):010x}"

    @property
    def searching(self) -> "Attempt":
        """The attempt that searches share, so that a refused call does not cost its parents again."""
        if self._searching is None or not self._searching.is_usable:
            self._searching = Attempt(self)
        return self._searching

    def source_for(self, operation: Operation) -> Arguments:
        if operation not in self._schemas:
            self._schemas[operation] = Arguments(operation.tool, 0, writes=operation.may_write, scratch=self.scratch)
        return self._schemas[operation]

    def places_of(self, call: MadeCall) -> list[ArgumentPlace]:
        return list(islice(places_in(call.arguments, self.source_for(call.step.operation).root), _MOST_PLACES))

    def allow(self, seconds: float, messages: float) -> None:
        self._deadline, self._last_message = (
            time.monotonic() - self.waited + seconds,
            self.client.call_policy.sent + messages,
        )

    def refuse_if_spent(self) -> None:
        if self.client.call_policy.sent >= self._last_message:
            raise Spent("its share of the calls was spent; raise --max-calls")
        if time.monotonic() - self.waited > self._deadline:
            raise Spent("its share of the time was spent; raise --budget")

    async def pause(self, seconds: float) -> None:
        self.waited += seconds
        await asyncio.sleep(seconds)

    async def restart(self) -> None:
        """Restart the server, if we started its process."""
        if self.client.session.transport is Transport.STDIO:
            started = time.monotonic()
            await self.client.close()
            await self.client.ready()
            self.waited += time.monotonic() - started

    def prepare(self, step: PlannedCall, available: Sequence[KnownValue]) -> MadeCall:
        """Build the step's arguments, without sending them. Raises Abandoned."""
        operation, source = step.operation, self.source_for(step.operation)
        linked = source.builder = LinkedArguments(step, available, self.entropy, self.scratch)
        try:
            plain = source.valid()
            arguments = linked.with_choices(plain, source.root) | step.extra
        except Unbuildable as reason:
            raise Abandoned(str(reason)) from None
        if not operation.is_tool and len(linked.fed) < len(arguments):
            raise Abandoned("no value is known for its URI")
        if source.validator and not source.validator.is_valid(arguments):
            raise Abandoned("the arguments do not fit its schema")
        if step.choices and not operation.takes_any_value and source.leaves_a_gap(arguments, plain):
            raise Abandoned("a default would stand in for what is left out")
        if step.mistake:
            valid, arguments = arguments, set_at(arguments, *step.mistake)
            if not (operation.takes_any_value or source.is_harmless(arguments, valid)):
                raise Abandoned("the mistake is not known to be harmless")
        # A mark in a learnt choice is in every call of the recipe, and so tells none from another.
        marks = marks_in(arguments) - marks_in([[known.value for known in available], [c for _, c in step.choices]])
        return MadeCall(step, arguments, linked.fed, linked.made, linked.prose, marks)

    def claimable(self, call: MadeCall) -> Iterator[KnownValue]:
        """Yield the values in a reply that look like the id of what the call created. `ToolGraph` verifies them."""
        operation, fed = call.step.operation, {str(known.value) for _, known, _ in call.fed}
        for known in call.values if operation.verb in (Verb.ADD, Verb.PUT) else ():
            is_an_id = is_id(known.name[-1]) or (known.role in (Role.ID, Role.URL) and known.is_unique)
            # `owner_id` is somebody else's, and so is an id in a record that has none of our text.
            is_its_own = set(known.name[:-1]) <= {*known.kind, *operation.kind, *words_of(operation.name)[:1], "new"}
            in_its_record = known.beside is None or not known.beside.isdisjoint(call.marks)
            if known.capture is None or str(known.value) in fed:
                continue
            if is_an_id and is_its_own and in_its_record and self._is_new(known) and _is_local(known):
                yield known

    def _is_new(self, known: KnownValue) -> bool:
        """A number below one that was there already may be a position, which passes to another entity."""
        value = str(known.value)
        others = [other for kind, other in self.found if kind == known.owner]
        is_below = value.isdecimal() and any(other.isdecimal() and int(other) > int(value) for other in others)
        return value not in others and not is_below

    def withdraw_findings(self, call: MadeCall) -> None:
        """Drop what the passive rules made of the reply, where the check that sent the call reports its one cause."""
        for key, (finding, _) in list(self.suspects.items()):
            if finding.exchange is call.exchange and finding.rule not in (SURVIVES, RESPONDS):
                del self.suspects[key]

    def learn_from(self, call: MadeCall) -> None:
        exchange, operation = call.exchange, call.step.operation
        if exchange.reply is None:
            self.avoided.add(operation)
        # A reply with text of ours that it was not sent has found something, whatever else it says.
        call.worked = reply_errors.worked(exchange) or (
            exchange.succeeded and bool(marks_in(exchange.result) - marks_in(call.arguments))
        )
        if not call.worked:
            return
        # An echoed argument is known already, unless it comes back as the id.
        given = {str(known.value) for known in call.values}
        new_values = [
            f
            for f in returned(exchange, operation.kind, call.marks)
            if str(f.value) not in given or _is_a_mark_as_id(f)
        ]
        call.values = [*new_values, *call.values]
        made = [known for known in self.claimable(call) if known.place in self.own_places.get(operation, ())]
        if call.fed and all(known.ours and known.is_unique for _, known, _ in call.fed):
            made += [known for known in new_values if is_a_version(known.name[-1])]
        call.values = [
            replace(known, ours=True) if known in made or _ends_in_a_mark(known, call.marks) else known
            for known in call.values
        ]


def identity_of(finding: Finding) -> tuple[object, ...]:
    """Return a key that is the same for one fault, whichever entity it occurred on."""
    is_a_tool = finding.exchange is None or finding.exchange.method == "tools/call"
    return finding.rule, finding.reported_subject if is_a_tool else None, TOKEN.sub("", finding.cause), finding.verdict


def _is_a_mark_as_id(known: KnownValue) -> bool:
    return is_id(known.name[-1]) and bool(marks_in(known.value))


def _is_local(known: KnownValue) -> bool:
    return not ON_THE_WEB.match(str(known.value)) and ".." not in str(known.value)


def _ends_in_a_mark(known: KnownValue, marks: set[str]) -> bool:
    """Whether the value ends in one of our marks, as a slug or a file name made from our text does."""
    last_part = str(known.value).replace("\\", "/").rpartition("/")[2]
    return not marks.isdisjoint(TOKEN.findall(last_part)) and _is_local(known)


class Attempt:
    """Steps made in order on one connection. Each makes its parents first, if they have not been made."""

    def __init__(self, explorer: Explorer, *, is_replay: bool = False) -> None:
        self.explorer = explorer
        self.calls: dict[PlannedCall, MadeCall] = {}
        #: The findings of the passive rules, kept only in a replay.
        self.findings: list[Finding] = []
        #: Replaces the server's timeout for each call.
        self.timeout: float | None = None
        self._is_replay = is_replay
        self._connection = explorer.client.connection

    def known_to(self, step: PlannedCall) -> list[KnownValue]:
        """Return the known values of the steps that this step depends on, nearest first."""
        calls = [self.calls[earlier] for earlier in reversed(step.lineage()[:-1])]
        vacated = [known for call in calls for known in call.vacated]
        return [known for call in calls for known in call.values if known not in vacated]

    def known_after(self, call: MadeCall) -> list[KnownValue]:
        return [*call.values, *self.known_to(call.step)]

    def leading_to(self, steps: Iterable[PlannedCall]) -> list[MadeCall]:
        """Return the calls of these steps and of those that they depend on, in the order in which they were made."""
        needed = {each for step in steps for each in step.lineage()}
        return [call for step, call in self.calls.items() if step in needed]

    async def do(self, step: PlannedCall) -> MadeCall:
        """Make the step, unless it has been made. Raises Abandoned and NotSent."""
        if step not in self.calls:
            await self.send(await self.prepare(step))
        return self.calls[step]

    async def send(self, call: MadeCall) -> None:
        """Make a call that `prepare` returned."""
        if (operation := call.step.operation) is not SAMPLE_FILE:
            params, intent = operation.params(call.arguments), _MISTAKE if call.step.mistake else _INTENT
            if not (call.fed or call.step.parents or call.step.extra or call.step.repeats):
                intent = replace(intent, self_contained=True)
            call.exchange = await self.explorer.client.request(operation.method, params, intent, timeout=self.timeout)
        self._conclude([call])
        if call.exchange.outcome is Outcome.TIMED_OUT:
            # It may hold a lock, and then every other tool would seem to hang too.
            await self.explorer.restart()

    async def send_as(self, call: MadeCall, arguments: JsonObject) -> MadeCall:
        """Send a prepared call with other arguments, which the caller knows to be as harmless."""
        changed = {name: value for name, value in arguments.items() if repr(value) != repr(call.arguments.get(name))}
        other = replace(call, step=replace(call.step, extra=call.step.extra | changed), arguments=arguments)
        await self.send(other)
        return other

    @property
    def is_usable(self) -> bool:
        """Whether the process is still the one that the steps so far were made on."""
        return not self.calls or (self.explorer.client.connection is self._connection and not self._connection.ended_by)

    async def make(self, step: PlannedCall) -> MadeCall:
        """Like `do`, but raises Abandoned unless the step succeeds."""
        call = await self.do(step)
        if not call.worked:
            raise Abandoned(f"{step.operation.name} did not succeed")
        return call

    async def together(self, steps: list[PlannedCall]) -> list[MadeCall]:
        client, calls, sent = self.explorer.client, [await self.prepare(step) for step in steps], []
        try:
            for call in calls:
                operation, call.overlaps = call.step.operation, call is not calls[0]
                call.exchange = await client.begin(operation.method, operation.params(call.arguments), _INTENT)
                sent.append(call.exchange)
        finally:
            await asyncio.gather(*map(client.finish, sent))
        self._conclude(calls)
        return calls

    async def prepare(self, step: PlannedCall) -> MadeCall:
        """Make the step's parents, and return its own call, unsent. Raises Abandoned and NotSent."""
        explorer, operation, call_policy = self.explorer, step.operation, self.explorer.client.call_policy
        for parent in step.parents:
            await (self.do if parent.may_fail else self.make)(parent)
        explorer.refuse_if_spent()
        # A tool with only a handful of calls is left one for the probes after this.
        is_spent = operation in explorer.avoided or (
            operation.is_tool and not call_policy.can_spare(operation.tool, 2, own_values=True)
        )
        if is_spent and not (self._is_replay and operation.is_free):
            raise Abandoned(f"{operation.name} may get no more calls")
        await explorer.client.ready()
        if self.calls and explorer.client.connection is not self._connection:
            # The new process may have given our ids to other entities.
            raise Abandoned("the connection was lost")
        self._connection = explorer.client.connection
        if operation is SAMPLE_FILE:
            return await self._write_sample(step)
        if step.repeats:
            first = await self.do(step.repeats)
            return MadeCall(step, first.arguments, first.fed, marks=first.marks)
        return explorer.prepare(step, self.known_to(step))

    async def _write_sample(self, step: PlannedCall) -> MadeCall:
        explorer = self.explorer
        assert explorer.samples is not None
        ending = step.suffix or ".txt"
        text = f"{explorer.token()} {step.text.middle} {explorer.token()}" if step.text else explorer.token()
        try:
            path = await explorer.samples.write(explorer.token() + ending, KINDS[ending].make(text))
        except OSError as error:
            raise Abandoned(str(error)) from None
        values = [
            KnownValue(("path",), ("file",), str(path), Role.PATH, True),
            KnownValue(("text",), (), text, Role.PLAIN, True),
            *(
                KnownValue(("name",), (kind,), name, Role.ID, True, is_inner=True)
                for kind, name in KINDS[ending].names.items()
            ),
        ]
        return MadeCall(step, values=values, prose=["text"], marks=marks_in([text, path.name]), worked=True)

    async def confirm_alive(self) -> None:
        """Check that the server did not die just after its last answer."""
        await self.explorer.client.confirm_alive()
        self._conclude([])

    def _conclude(self, calls: list[MadeCall]) -> None:
        explorer = self.explorer
        for call in calls:
            self.calls[call.step] = call
            if call.step.operation is not SAMPLE_FILE:
                explorer.learn_from(call)
        for finding in explorer.pending:
            if self._is_replay:
                self.findings.append(finding)
            made = list(self.calls.values())
            if self is explorer._searching and calls:
                made = [self.calls[step] for step in calls[-1].step.lineage()]
            explorer.suspects.setdefault(identity_of(finding), (finding, made))
        explorer.pending.clear()
