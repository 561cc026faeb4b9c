"""Makes the calls of the state checks, within their share of the time, and keeps track of what is ours."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from mcproof.client.arguments import Arguments
from mcproof.client.client import Client
from mcproof.heuristics.parameters import Role, is_id
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.values import JsonObject
from mcproof.rules import signs
from mcproof.schema.build import TOKEN, Unbuildable
from mcproof.techniques.state.actions import ON_THE_WEB, SAMPLE_FILE, Action, Step
from mcproof.techniques.state.facts import Fact, marks_in, returned
from mcproof.techniques.state.feeding import Feeder
from mcproof.techniques.state.samples import Samples

_INTENT = Intent("a call with valid arguments")


class Abandoned(Exception):
    """A step could not be made, so the steps so far show nothing."""


class Spent(NotSent):
    """The share of the time or of the calls has run out."""


@dataclass(eq=False)
class Call:
    """A step as it was made."""

    step: Step
    arguments: JsonObject = field(default_factory=dict)
    fed: list[tuple[str, Fact, float]] = field(default_factory=list)
    #: What it was given that is fresh, and once it has succeeded, what it gave back.
    facts: list[Fact] = field(default_factory=list)
    #: The parameters that took any text.
    prose: list[str] = field(default_factory=list)
    #: The tokens that no earlier call had.
    marks: set[str] = field(default_factory=set)
    exchange: Exchange = field(default_factory=lambda: Exchange({}, _INTENT))
    worked: bool = False
    #: It was sent without waiting for the answer to the call before.
    overlaps: bool = False

    @property
    def shown(self) -> set[str]:
        """The marks in its reply that cannot be echoes of its request."""
        return marks_in(self.exchange.result) - marks_in(self.arguments) if self.worked else set()


class Lab:
    def __init__(self, client: Client, seed: int, drawn: list[Finding]) -> None:
        self.client = client
        self.rng = Random(f"{seed}/state")
        # Not seeded: a server that keeps its data would have this run's names already.
        self.entropy = Random()
        self.scratch = client.gate.policy.scratch
        self.samples = Samples(self.scratch, self.token()) if self.scratch else None
        #: What the passive rules have found, and nobody has looked into yet.
        self.drawn = drawn
        #: The findings to shrink, each with the calls that led to it.
        self.suspects: dict[tuple[object, ...], tuple[Finding, list[Call]]] = {}
        #: Where in a tool's replies the id of what it made is.
        self.own_places: dict[Action, set[str]] = {}
        #: What was on the server before we came, by kind and value.
        self.found: set[tuple[tuple[str, ...], str]] = set()
        #: What brought the server down or hung, and would only do so again.
        self.avoided: set[Action] = set()
        self.loses_writes = False
        #: Whether what was written outlives a restart. None until that has been seen.
        self.keeps_its_data: bool | None = None
        self._schemas: dict[Action, Arguments] = {}
        #: The seconds spent on pauses and restarts, which are not taken from the time for calls.
        self.waited = 0.0
        self._deadline = self._last_message = 0.0

    def token(self) -> str:
        return f"mcproof-{self.entropy.getrandbits(40):010x}"

    def allow(self, seconds: float, messages: float) -> None:
        self._deadline, self._last_message = time.monotonic() - self.waited + seconds, self.client.gate.sent + messages

    def refuse_if_spent(self) -> None:
        if self.client.gate.sent >= self._last_message:
            raise Spent("its share of the calls was spent; raise --max-calls")
        if time.monotonic() - self.waited > self._deadline:
            raise Spent("its share of the time was spent; raise --budget")

    async def pause(self, seconds: float) -> None:
        self.waited += seconds
        await asyncio.sleep(seconds)

    async def restart(self) -> None:
        """Go on with a new process, if the process is ours."""
        if self.client.session.transport is Transport.STDIO:
            started = time.monotonic()
            await self.client.close()
            await self.client.ready()
            self.waited += time.monotonic() - started

    def prepare(self, step: Step, known: Sequence[Fact]) -> Call:
        """Raises Abandoned."""
        action = step.action
        if action not in self._schemas:
            self._schemas[action] = Arguments(action.tool, 0, writes=action.may_write, scratch=self.scratch)
        source = self._schemas[action]
        feeder = source.builder = Feeder(step, known, self.entropy, self.scratch)
        try:
            arguments = source.valid() | step.extra
        except Unbuildable as reason:
            raise Abandoned(str(reason)) from None
        if not action.is_tool and len(feeder.fed) < len(arguments):
            raise Abandoned("no value is known for its URI")
        if source.validator and not source.validator.is_valid(arguments):
            raise Abandoned("the arguments do not fit its schema")
        marks = marks_in(arguments) - marks_in([fact.value for fact in known])
        return Call(step, arguments, feeder.fed, feeder.given, feeder.prose, marks)

    def claimable(self, call: Call) -> Iterator[Fact]:
        """The values in a reply that look like the id of what the call made. `learning` puts them to the test."""
        action, fed = call.step.action, {str(fact.value) for _, fact, _ in call.fed}
        for fact in call.facts if action.verb in (Verb.ADD, Verb.PUT) else ():
            is_an_id = is_id(fact.name[-1]) or (fact.role in (Role.ID, Role.URL) and fact.is_unique)
            # `owner_id` is somebody else's, and so is an id in a record that has none of our text.
            is_its_own = set(fact.name[:-1]) <= {*fact.kind, *action.kind, *words_of(action.name)[:1], "new"}
            in_its_record = fact.beside is None or not fact.beside.isdisjoint(call.marks)
            if fact.capture is None or str(fact.value) in fed:
                continue
            if is_an_id and is_its_own and in_its_record and self._is_new(fact) and _stays_here(fact):
                yield fact

    def _is_new(self, fact: Fact) -> bool:
        """A number below one that was there already may be a position, which passes to another thing."""
        value = str(fact.value)
        others = [other for kind, other in self.found if kind == fact.owner]
        return not any(other == value or ((other + value).isdecimal() and int(other) > int(value)) for other in others)

    def learn_from(self, call: Call) -> None:
        exchange, action = call.exchange, call.step.action
        if exchange.reply is None:
            self.avoided.add(action)
        # A reply with text of ours that it was not sent has found something, whatever else it says.
        has_found = bool(marks_in(exchange.result) - marks_in(call.arguments))
        call.worked = exchange.succeeded and (has_found or not signs.came_to_nothing(exchange))
        if not call.worked:
            return
        # What only comes back is known already, unless it comes back as the id.
        given = {str(fact.value) for fact in call.facts}
        news = [
            f for f in returned(exchange, action.kind, call.marks) if str(f.value) not in given or _is_a_mark_as_id(f)
        ]
        call.facts = [*news, *call.facts]
        made = [fact for fact in self.claimable(call) if fact.place in self.own_places.get(action, ())]
        call.facts = [
            replace(fact, ours=True) if fact in made or _bears_our_name(fact, call.marks) else fact
            for fact in call.facts
        ]


def identity_of(finding: Finding) -> tuple[object, ...]:
    """The same for one fault, whichever thing it showed on."""
    subject = finding.exchange.subject if finding.subject is None and finding.exchange else finding.subject
    is_a_tool = finding.exchange is None or finding.exchange.method == "tools/call"
    return finding.rule, subject if is_a_tool else None, TOKEN.sub("", finding.cause), finding.verdict


def _is_a_mark_as_id(fact: Fact) -> bool:
    return is_id(fact.name[-1]) and bool(marks_in(fact.value))


def _stays_here(fact: Fact) -> bool:
    return not ON_THE_WEB.match(str(fact.value)) and ".." not in str(fact.value)


def _bears_our_name(fact: Fact, marks: set[str]) -> bool:
    """As a slug or a file's name does that the server made of our text."""
    last_part = str(fact.value).replace("\\", "/").rpartition("/")[2]
    return not marks.isdisjoint(TOKEN.findall(last_part)) and _stays_here(fact)


class Trial:
    """Steps made in order on one connection. Each makes its parents first, if they have not been made."""

    def __init__(self, lab: Lab, *, is_replay: bool = False) -> None:
        self.lab = lab
        self.calls: dict[Step, Call] = {}
        #: What the passive rules found in a replay, where it is no news.
        self.findings: list[Finding] = []
        #: For each call, in place of the server's own.
        self.timeout: float | None = None
        self._is_replay = is_replay
        self._connection = lab.client.connection

    def known_to(self, step: Step) -> list[Fact]:
        """The facts of the steps that it comes from, nearest first."""
        return [fact for earlier in reversed(step.lineage()[:-1]) for fact in self.calls[earlier].facts]

    async def do(self, step: Step) -> Call:
        """Raises Abandoned and NotSent."""
        if step not in self.calls:
            call = await self._prepare(step)
            if step.action is not SAMPLE_FILE:
                params = step.action.params(call.arguments)
                call.exchange = await self.lab.client.request(step.action.method, params, _INTENT, timeout=self.timeout)
            self._conclude([call])
            if call.exchange.outcome is Outcome.TIMED_OUT:
                # It may hold a lock, and then every other tool would seem to hang too.
                await self.lab.restart()
        return self.calls[step]

    async def make(self, step: Step) -> Call:
        """The same, for a step that has to succeed."""
        call = await self.do(step)
        if not call.worked:
            raise Abandoned(f"{step.action.name} did not succeed")
        return call

    async def together(self, steps: list[Step]) -> list[Call]:
        client, calls, sent = self.lab.client, [await self._prepare(step) for step in steps], []
        try:
            for call in calls:
                action, call.overlaps = call.step.action, call is not calls[0]
                call.exchange = await client.begin(action.method, action.params(call.arguments), _INTENT)
                sent.append(call.exchange)
        finally:
            await asyncio.gather(*map(client.finish, sent))
        self._conclude(calls)
        return calls

    async def _prepare(self, step: Step) -> Call:
        lab, action, gate = self.lab, step.action, self.lab.client.gate
        for parent in step.parents:
            await self.make(parent)
        lab.refuse_if_spent()
        # A tool with only a handful of calls is left one for the probes after this.
        is_spent = action in lab.avoided or (action.is_tool and not gate.can_spare(action.tool, 2, own_values=True))
        if is_spent and not (self._is_replay and action.is_free):
            raise Abandoned(f"{action.name} may get no more calls")
        await lab.client.ready()
        if self.calls and lab.client.connection is not self._connection:
            # The new process may have given our ids to other things.
            raise Abandoned("the connection was lost")
        self._connection = lab.client.connection
        if action is SAMPLE_FILE:
            return self._write_sample(step)
        if step.repeats:
            first = await self.do(step.repeats)
            return Call(step, first.arguments, first.fed, marks=first.marks)
        return lab.prepare(step, self.known_to(step))

    def _write_sample(self, step: Step) -> Call:
        lab = self.lab
        assert lab.samples is not None
        text = f"{lab.token()} {step.text.middle} {lab.token()}" if step.text else lab.token()
        try:
            path = lab.samples.write(f"{lab.token()}.txt", f"{text}\n".encode())
        except OSError as error:
            raise Abandoned(str(error)) from None
        facts = [Fact(("path",), ("file",), str(path), Role.PATH, True), Fact(("text",), (), text, Role.PLAIN, True)]
        return Call(step, facts=facts, prose=["text"], marks=marks_in([text, path.name]), worked=True)

    async def confirm_alive(self) -> None:
        """A server may die just after its answer."""
        await self.lab.client.confirm_alive()
        self._conclude([])

    def _conclude(self, calls: list[Call]) -> None:
        lab = self.lab
        for call in calls:
            self.calls[call.step] = call
            if call.step.action is not SAMPLE_FILE:
                lab.learn_from(call)
        for finding in lab.drawn:
            if self._is_replay:
                self.findings.append(finding)
            lab.suspects.setdefault(identity_of(finding), (finding, list(self.calls.values())))
        lab.drawn.clear()
