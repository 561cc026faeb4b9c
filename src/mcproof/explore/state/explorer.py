"""Makes the calls of the state checks within their share of the budget, and writes them as a finding's `repro`."""

import asyncio
import base64
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from mcproof.client.arguments import Arguments
from mcproof.client.client import ProtocolClient
from mcproof.explore.state.actions import ON_THE_WEB, SAMPLE_FILE, Operation, PlannedCall
from mcproof.explore.state.known_values import KnownValue, LinkedArguments, marks_in, returned
from mcproof.heuristics.parameters import Role, is_id
from mcproof.heuristics.tools import Verb
from mcproof.heuristics.words import words_of
from mcproof.model.errors import NotSent
from mcproof.model.exchange import Exchange, Intent, Outcome
from mcproof.model.rule import Finding
from mcproof.model.server import Transport
from mcproof.model.templates import escaped
from mcproof.model.values import Json, JsonObject
from mcproof.rules import reply_errors
from mcproof.schema.build import TOKEN, Unbuildable

# Files of several kinds for path parameters, in a folder of our own inside the scratch folder.


#: How the folder's name ends. A call that names it cannot be made again after the run.
SAMPLES = "-samples"
#: Characters of two, three and four bytes, which no Unicode normal form takes apart.
WIDE = "ßж世界🙂"
_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


def wide_lines(count: int) -> str:
    """Nearly every byte is inside a character, so a reader that decodes block by block will split one."""
    return "\n".join(f"{number} {WIDE * 12}" for number in range(count))


class Samples:
    def __init__(self, scratch: Path, token: str) -> None:
        self.folder = scratch.absolute() / f"{token}{SAMPLES}"
        self._is_made = False

    def lay_out(self) -> list[Path]:
        """Raises OSError."""
        files = {
            "plain.txt": b"The first line.\nThe second line.\n",
            "long.txt": wide_lines(500).encode(),
            "binary.png": base64.b64decode(_PNG),
            "empty.txt": b"",
        }
        paths = [self.write(name, data) for name, data in files.items()]
        (self.folder / "folder").mkdir()
        self.write("folder/inner.json", b'{"inner": true}\n')
        return [*paths, self.folder]

    def write(self, name: str, data: bytes) -> Path:
        if not self._is_made:
            self.folder.mkdir()
            self._is_made = True
        # A server may have left a link here, which must not be followed.
        with (self.folder / name).open("xb") as file:
            file.write(data)
        return self.folder / name

    def remove(self) -> None:
        if self._is_made:
            shutil.rmtree(self.folder, ignore_errors=True)


# Makes the calls of the state checks, within their share of the time, and keeps track of what is ours.


_INTENT = Intent("a call with valid arguments")


class Abandoned(Exception):
    """A step could not be made, so the steps so far show nothing."""


class Spent(NotSent):
    """The share of the time or of the calls has run out."""


@dataclass(eq=False)
class MadeCall:
    """A step as it was made."""

    step: PlannedCall
    arguments: JsonObject = field(default_factory=dict)
    fed: list[tuple[str, KnownValue, float]] = field(default_factory=list)
    #: What it was given that is fresh, and once it has succeeded, what it gave back.
    facts: list[KnownValue] = field(default_factory=list)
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


class Explorer:
    def __init__(self, client: ProtocolClient, seed: int, drawn: list[Finding]) -> None:
        self.client = client
        self.rng = Random(f"{seed}/state")
        # Not seeded: a server that keeps its data would have this run's names already.
        self.entropy = Random()
        self.scratch = client.call_policy.policy.scratch
        self.samples = Samples(self.scratch, self.token()) if self.scratch else None
        #: What the passive rules have found, and nobody has looked into yet.
        self.drawn = drawn
        #: The findings to shrink, each with the calls that led to it.
        self.suspects: dict[tuple[object, ...], tuple[Finding, list[MadeCall]]] = {}
        #: Where in a tool's replies the id of what it made is.
        self.own_places: dict[Operation, set[str]] = {}
        #: What was on the server before we came, by kind and value.
        self.found: set[tuple[tuple[str, ...], str]] = set()
        #: What brought the server down or hung, and would only do so again.
        self.avoided: set[Operation] = set()
        self.loses_writes = False
        #: Whether what was written outlives a restart. None until that has been seen.
        self.keeps_its_data: bool | None = None
        self._schemas: dict[Operation, Arguments] = {}
        #: The seconds spent on pauses and restarts, which are not taken from the time for calls.
        self.waited = 0.0
        self._deadline = self._last_message = 0.0

    def token(self) -> str:
        return f"mcproof-{self.entropy.getrandbits(40):010x}"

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
        """Go on with a new process, if the process is ours."""
        if self.client.session.transport is Transport.STDIO:
            started = time.monotonic()
            await self.client.close()
            await self.client.ready()
            self.waited += time.monotonic() - started

    def prepare(self, step: PlannedCall, known: Sequence[KnownValue]) -> MadeCall:
        """Raises Abandoned."""
        action = step.action
        if action not in self._schemas:
            self._schemas[action] = Arguments(action.tool, 0, writes=action.may_write, scratch=self.scratch)
        source = self._schemas[action]
        linked = source.builder = LinkedArguments(step, known, self.entropy, self.scratch)
        try:
            arguments = source.valid() | step.extra
        except Unbuildable as reason:
            raise Abandoned(str(reason)) from None
        if not action.is_tool and len(linked.fed) < len(arguments):
            raise Abandoned("no value is known for its URI")
        if source.validator and not source.validator.is_valid(arguments):
            raise Abandoned("the arguments do not fit its schema")
        marks = marks_in(arguments) - marks_in([fact.value for fact in known])
        return MadeCall(step, arguments, linked.fed, linked.given, linked.prose, marks)

    def claimable(self, call: MadeCall) -> Iterator[KnownValue]:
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

    def _is_new(self, fact: KnownValue) -> bool:
        """A number below one that was there already may be a position, which passes to another thing."""
        value = str(fact.value)
        others = [other for kind, other in self.found if kind == fact.owner]
        return not any(other == value or ((other + value).isdecimal() and int(other) > int(value)) for other in others)

    def learn_from(self, call: MadeCall) -> None:
        exchange, action = call.exchange, call.step.action
        if exchange.reply is None:
            self.avoided.add(action)
        # A reply with text of ours that it was not sent has found something, whatever else it says.
        has_found = bool(marks_in(exchange.result) - marks_in(call.arguments))
        call.worked = exchange.succeeded and (has_found or not reply_errors.came_to_nothing(exchange))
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


def _is_a_mark_as_id(fact: KnownValue) -> bool:
    return is_id(fact.name[-1]) and bool(marks_in(fact.value))


def _stays_here(fact: KnownValue) -> bool:
    return not ON_THE_WEB.match(str(fact.value)) and ".." not in str(fact.value)


def _bears_our_name(fact: KnownValue, marks: set[str]) -> bool:
    """As a slug or a file's name does that the server made of our text."""
    last_part = str(fact.value).replace("\\", "/").rpartition("/")[2]
    return not marks.isdisjoint(TOKEN.findall(last_part)) and _stays_here(fact)


class Attempt:
    """Steps made in order on one connection. Each makes its parents first, if they have not been made."""

    def __init__(self, explorer: Explorer, *, is_replay: bool = False) -> None:
        self.explorer = explorer
        self.calls: dict[PlannedCall, MadeCall] = {}
        #: What the passive rules found in a replay, where it is no news.
        self.findings: list[Finding] = []
        #: For each call, in place of the server's own.
        self.timeout: float | None = None
        self._is_replay = is_replay
        self._connection = explorer.client.connection

    def known_to(self, step: PlannedCall) -> list[KnownValue]:
        """The facts of the steps that it comes from, nearest first."""
        return [fact for earlier in reversed(step.lineage()[:-1]) for fact in self.calls[earlier].facts]

    async def do(self, step: PlannedCall) -> MadeCall:
        """Raises Abandoned and NotSent."""
        if step not in self.calls:
            call = await self._prepare(step)
            if step.action is not SAMPLE_FILE:
                params = step.action.params(call.arguments)
                call.exchange = await self.explorer.client.request(
                    step.action.method, params, _INTENT, timeout=self.timeout
                )
            self._conclude([call])
            if call.exchange.outcome is Outcome.TIMED_OUT:
                # It may hold a lock, and then every other tool would seem to hang too.
                await self.explorer.restart()
        return self.calls[step]

    async def make(self, step: PlannedCall) -> MadeCall:
        """The same, for a step that has to succeed."""
        call = await self.do(step)
        if not call.worked:
            raise Abandoned(f"{step.action.name} did not succeed")
        return call

    async def together(self, steps: list[PlannedCall]) -> list[MadeCall]:
        client, calls, sent = self.explorer.client, [await self._prepare(step) for step in steps], []
        try:
            for call in calls:
                action, call.overlaps = call.step.action, call is not calls[0]
                call.exchange = await client.begin(action.method, action.params(call.arguments), _INTENT)
                sent.append(call.exchange)
        finally:
            await asyncio.gather(*map(client.finish, sent))
        self._conclude(calls)
        return calls

    async def _prepare(self, step: PlannedCall) -> MadeCall:
        explorer, action, call_policy = self.explorer, step.action, self.explorer.client.call_policy
        for parent in step.parents:
            await self.make(parent)
        explorer.refuse_if_spent()
        # A tool with only a handful of calls is left one for the probes after this.
        is_spent = action in explorer.avoided or (
            action.is_tool and not call_policy.can_spare(action.tool, 2, own_values=True)
        )
        if is_spent and not (self._is_replay and action.is_free):
            raise Abandoned(f"{action.name} may get no more calls")
        await explorer.client.ready()
        if self.calls and explorer.client.connection is not self._connection:
            # The new process may have given our ids to other things.
            raise Abandoned("the connection was lost")
        self._connection = explorer.client.connection
        if action is SAMPLE_FILE:
            return self._write_sample(step)
        if step.repeats:
            first = await self.do(step.repeats)
            return MadeCall(step, first.arguments, first.fed, marks=first.marks)
        return explorer.prepare(step, self.known_to(step))

    def _write_sample(self, step: PlannedCall) -> MadeCall:
        explorer = self.explorer
        assert explorer.samples is not None
        text = f"{explorer.token()} {step.text.middle} {explorer.token()}" if step.text else explorer.token()
        try:
            path = explorer.samples.write(f"{explorer.token()}.txt", f"{text}\n".encode())
        except OSError as error:
            raise Abandoned(str(error)) from None
        facts = [
            KnownValue(("path",), ("file",), str(path), Role.PATH, True),
            KnownValue(("text",), (), text, Role.PLAIN, True),
        ]
        return MadeCall(step, facts=facts, prose=["text"], marks=marks_in([text, path.name]), worked=True)

    async def confirm_alive(self) -> None:
        """A server may die just after its answer."""
        await self.explorer.client.confirm_alive()
        self._conclude([])

    def _conclude(self, calls: list[MadeCall]) -> None:
        explorer = self.explorer
        for call in calls:
            self.calls[call.step] = call
            if call.step.action is not SAMPLE_FILE:
                explorer.learn_from(call)
        for finding in explorer.drawn:
            if self._is_replay:
                self.findings.append(finding)
            explorer.suspects.setdefault(identity_of(finding), (finding, list(self.calls.values())))
        explorer.drawn.clear()


# Tells calls as the `repro` of a finding, with all that a saved scenario needs to make them again.


def told(finding: Finding, calls: Iterable[MadeCall], more: Mapping[MadeCall, JsonObject] | None = None) -> Finding:
    """`more` has the `expect` and `capture` of those calls that show the fault."""
    sent = [call for call in calls if call.step.action is not SAMPLE_FILE]
    steps = {call: _step(call) | (more or {}).get(call, {}) for call in sent}
    variables: dict[tuple[KnownValue, bool], str] = {}
    for call in sent:
        references: dict[tuple[str, str], str] = {}
        for name, fact, _ in call.fed:
            source = next((earlier for earlier in sent if fact in earlier.facts), None)
            if source is None or fact.capture is None:
                continue
            as_number = isinstance(fact.value, int) or fact.value.isdigit()
            as_number &= _has_number(call.arguments, name, "")
            variable = variables.setdefault((fact, as_number), f"{fact.name[-1]}{len(variables) + 1}")
            retyped = {} if as_number == isinstance(fact.value, int) else {"as": "integer" if as_number else "string"}
            steps[source]["capture"] = steps[source].get("capture", {}) | {variable: fact.capture | retyped}
            references[name, str(fact.value)] = f"${{{variable}}}"
        if references:
            steps[call]["template"] = call.step.action.params(_template(call.arguments, "", references), safe="${}")
    return replace(finding, steps=tuple(steps.values()))


def _step(call: MadeCall) -> JsonObject:
    action = call.step.action
    step = {"method": action.method, "params": action.params(call.arguments) or {}}
    return step | ({"parallel": True} if call.overlaps else {}) | ({} if call.worked else {"refused": True})


def _has_number(value: Json, wanted: str, name: str) -> bool:
    if isinstance(value, dict):
        return any(_has_number(item, wanted, key) for key, item in value.items())
    if isinstance(value, list):
        return any(_has_number(item, wanted, name) for item in value)
    return name == wanted and isinstance(value, int)


def _template(value: Json, name: str, references: Mapping[tuple[str, str], str]) -> Json:
    if isinstance(value, dict):
        return {key: _template(item, key, references) for key, item in value.items()}
    if isinstance(value, list):
        return [_template(item, name, references) for item in value]
    return references.get((name, str(value))) or (escaped(value) if isinstance(value, str) else value)
