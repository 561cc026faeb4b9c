"""Finds out by trying which calls succeed, what each needs first, and which reads show what it did."""

import contextlib
import re
from dataclasses import dataclass, field, replace

from mcproof.explore.state.actions import SAMPLE_FILE, Operation, PlannedCall, Style, actions_of
from mcproof.explore.state.explorer import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.state.known_values import KnownValue
from mcproof.heuristics.parameters import Role, wants_a_folder
from mcproof.heuristics.tools import Verb
from mcproof.model.text import compact

#: A workbook, a sheet in it, and a cell in that.
_GENERATIONS = 3
_PARENTS_TRIED = 2
_STYLES = (Style.FULL, Style.FULL | Style.LEAN, Style.PLAIN, Style.LEAN, Style.FULL | Style.LEAN | Style.EVERY)
_SUFFIX = re.compile(r"(?<![\w/.])\.[a-z][a-z0-9]{1,3}\b(?!/)")
_MOST_SUFFIXES = 3


@dataclass(eq=False)
class Write:
    """A step that is known to succeed."""

    step: PlannedCall
    example: MadeCall
    #: All that is known once it has been made, its parents' facts included.
    known: list[KnownValue]
    #: The reads that succeed after it, and those of them that show the text which it wrote.
    reads: list[PlannedCall] = field(default_factory=list)
    views: list[PlannedCall] = field(default_factory=list)


def after(read: PlannedCall, write: PlannedCall) -> PlannedCall:
    """The read, made of another thing."""
    return replace(read, parents=(write,) if read.parents else ())


class ToolGraph:
    """What has been learnt of one server."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        actions = actions_of(explorer.client)
        self.readers = [action for action in actions if action.verb is Verb.READ]
        self.writers = [action for action in actions if action.verb is not Verb.READ]
        #: The reads that succeed with nothing written: with no values to go on, or with those that others gave.
        self.reads: list[MadeCall] = []
        self.writes: list[Write] = []
        #: The sample file, as a thing that can be made again.
        self.sample: Write | None = None

    @property
    def things(self) -> list[Write]:
        """The writes that leave something for other tools to work on."""
        made = [write for write in self.writes if write.step.action.verb is not Verb.DELETE]
        # An update of a made-up id may pass for a success, and leaves nothing.
        real = [write for write in made if write.views or write.step.action.verb in (Verb.ADD, Verb.PUT)]
        own = [write for write in real if any(fact.ours for fact in write.example.facts)]
        own.sort(key=lambda write: not write.views)
        return [write for write in own if len(write.step.lineage()) < _GENERATIONS] + (
            [self.sample] if self.sample else []
        )

    def uses_of(self, thing: Write) -> list[PlannedCall]:
        """A step for each tool that may write and that takes a value of the thing."""
        known = {write.step.action: write.step for write in self.writes}
        steps = [replace(known.get(action, PlannedCall(action)), parents=(thing.step,)) for action in self.writers]
        plans = [plan for step in steps if (plan := self._plan(step, thing.known))]
        return [plan.step for plan in plans if any(fact in thing.example.facts for _, fact, _ in plan.fed)]

    async def undo(self, attempt: Attempt) -> None:
        """Delete what the trial made, as far as a tool is known that does."""
        ends = [write.step for write in self.writes if write.step.action.verb is Verb.DELETE and write.step.parents]
        for made in reversed([step for step, call in attempt.calls.items() if call.worked]):
            for end in [end for end in ends if end.parents[0].action is made.action][:1]:
                with contextlib.suppress(Abandoned):
                    await attempt.do(after(end, made))

    def writes_shown_by(self, reader: Operation) -> list[Write]:
        """One for each tool."""
        shown = [write for write in self.writes if any(view.action is reader for view in write.views)]
        shown = [write for write in shown if not write.step.parents] or shown
        return [
            write for at, write in enumerate(shown) if all(w.step.action is not write.step.action for w in shown[:at])
        ]

    async def learn(self) -> None:
        """Try the tools that write, and read the sample files."""
        for action in self.writers:
            if action.verb is not Verb.DELETE:
                await self._try(action, ())
        # After those, so that a finding is on a file that a saved scenario can write, if there is one.
        if self._explorer.samples and any(map(self._takes_a_path, (*self.readers, *self.writers))):
            await self._read_samples()
        # What makes things goes first, so that the rest have something to work on.
        waiting = sorted(self.writers, key=lambda action: action.verb not in (Verb.ADD, Verb.PUT))
        tried: set[tuple[Operation, tuple[Write, ...]]] = set()
        for _ in range(_GENERATIONS - 1):
            for action in list(waiting):
                for parents in self._parents_for(action):
                    if (action, parents) not in tried and await self._try(action, parents):
                        waiting.remove(action)
                        break
                    tried.add((action, parents))

    async def browse(self) -> None:
        """Read what can be read with nothing to go on, and then with what that gave."""
        attempt, starts = Attempt(self._explorer), []
        for action in self.readers:
            # Free text would only be echoed, or find nothing.
            if (plan := self._plan(PlannedCall(action), [])) and not plan.facts:
                starts += await self._read(attempt, plan.step)
        for call in starts:
            self._explorer.found |= {(fact.owner, str(fact.value)) for fact in call.facts}
        self.reads += starts
        for action in self.readers:
            # Its own reply has the id that it was just given, and is only good for a cursor.
            sources = sorted(starts, key=lambda start: start.step.action is action)
            plans = [self._plan(PlannedCall(action, (start.step,)), start.facts) for start in sources]
            best = max(filter(None, plans), key=_fit, default=None)
            if best is not None and best.fed:
                self.reads += await self._read(attempt, best.step)

    async def _read(self, attempt: Attempt, step: PlannedCall) -> list[MadeCall]:
        with contextlib.suppress(Abandoned):
            call = await attempt.do(step)
            if call.exchange.refused and step.action.is_free:
                plainer = self._plan(replace(step, style=Style.PLAIN), attempt.known_to(step))
                call = (
                    await attempt.do(plainer.step) if plainer and len(plainer.arguments) < len(call.arguments) else call
                )
            return [call] if call.worked else []
        return []

    def _plan(self, step: PlannedCall, known: list[KnownValue]) -> MadeCall | None:
        """The call that would be made. Nothing is sent."""
        try:
            return self._explorer.prepare(step, known)
        except Abandoned:
            return None

    def _takes_a_path(self, action: Operation) -> bool:
        plan = self._plan(
            PlannedCall(action), [KnownValue(("path",), (), self._explorer.token(), Role.PATH, ours=True)]
        )
        return action.is_tool and plan is not None and bool(plan.fed)

    async def _read_samples(self) -> None:
        explorer = self._explorer
        assert explorer.samples is not None
        try:
            paths = explorer.samples.lay_out()
        except OSError:
            return
        for action in filter(self._takes_a_path, self.readers):
            for path in reversed(paths) if wants_a_folder(action.name) else paths:
                # A made call stands in for the step that would have written the file.
                attempt, file = Attempt(explorer), PlannedCall(SAMPLE_FILE)
                facts = [KnownValue(("path",), ("file",), str(path), Role.PATH, ours=True)]
                attempt.calls[file] = MadeCall(file, facts=facts, worked=True)
                await self._read(attempt, PlannedCall(action, (file,)))
        with contextlib.suppress(Abandoned):
            attempt = Attempt(explorer)
            self.sample = await self._survey(attempt, await attempt.make(PlannedCall(SAMPLE_FILE)))

    def _parents_for(self, action: Operation) -> list[tuple[Write, ...]]:
        """The things whose values fit the tool best: one, two alike, or two that each fit a part of it."""

        def plan(*parents: Write) -> MadeCall | None:
            return self._plan(PlannedCall(action), [fact for parent in parents for fact in parent.known])

        fits = {thing: _fit(call) for thing in self.things if (call := plan(thing)) and call.fed}
        # A thing that adds nothing to its parent is no better a start than the parent.
        best = sorted(fits, key=lambda thing: (-fits[thing], thing is self.sample, len(thing.step.lineage())))
        choices: list[tuple[Write, ...]] = [(thing,) for thing in best[:_PARENTS_TRIED]]
        if best and (call := plan(best[0])):
            if len({fact for _, fact, _ in call.fed}) < len(call.fed):
                choices.insert(0, (best[0], best[0]))
            for other in best[1:]:
                if (both := plan(best[0], other)) and len(both.fed) > len(call.fed):
                    return [(best[0], other), *choices]
        return choices

    async def _try(self, action: Operation, parents: tuple[Write, ...]) -> bool:
        """Whether some style of arguments succeeds."""
        attempt, made = Attempt(self._explorer), tuple(parent.step.afresh() for parent in parents)
        known = [fact for parent in parents for fact in parent.known]
        sent: set[str] = set()
        steps = [PlannedCall(action, made, style) for style in _STYLES]
        while steps:
            step = steps.pop(0)
            if (plan := self._plan(step, known)) is None or (shape := _shape(plan)) in sent:
                continue
            try:
                call = await attempt.do(step)
                if call.worked:
                    self.writes.append(await self._survey(attempt, await self._with_its_id(attempt, call)))
                    return True
            except Abandoned:
                return False
            if not sent and any(fact.role is Role.PATH for fact in call.facts):
                steps[:0] = _with_other_paths(step, call)
            sent.add(shape)
        return False

    async def _with_its_id(self, attempt: Attempt, first: MadeCall) -> MadeCall:
        """An id is of what a call made only if the same call again gives another. That of a folder does not."""
        explorer, action = self._explorer, first.step.action
        before = {fact.place: fact.value for fact in explorer.claimable(first)}
        if not before or action in explorer.own_places:
            return first
        second = await attempt.do(first.step.sibling())
        again = {fact.place: fact.value for fact in explorer.claimable(second)} if second.worked else {}
        explorer.own_places[action] = {place for place in before if again.get(place, before[place]) != before[place]}
        return await attempt.make(first.step.sibling()) if explorer.own_places[action] else first

    async def _survey(self, attempt: Attempt, call: MadeCall) -> Write:
        write = Write(call.step, call, [*call.facts, *attempt.known_to(call.step)])
        for action in (action for action in self.readers if action.is_free):
            fed, bare = self._plan(PlannedCall(action, (call.step,)), write.known), self._plan(PlannedCall(action), [])
            for plan in (bare if bare and not bare.facts else None, fed if fed and fed.fed else None):
                for read in await self._read(attempt, plan.step) if plan else ():
                    write.reads.append(read.step)
                    write.views += [read.step] if read.shown & call.marks else []
        return write


def _with_other_paths(step: PlannedCall, refused: MadeCall) -> list[PlannedCall]:
    """The refusal or the description may say how a file's name has to end."""
    said = _SUFFIX.findall(f"{refused.exchange.complaint[:1000]} {compact(step.action.tool.definition)}")
    suffixes = list(dict.fromkeys(said))[:_MOST_SUFFIXES] or [".txt"]
    bare = replace(step, style=step.style | Style.BARE, suffix=suffixes[0])
    return [*(replace(step, suffix=suffix) for suffix in suffixes), bare]


def _fit(call: MadeCall) -> float:
    return sum(fit for _, _, fit in call.fed)


def _shape(call: MadeCall) -> str:
    """The arguments less their fresh values, to tell whether a style makes any difference."""
    return re.sub(r"[0-9a-f-]{7,}", "", repr(call.arguments))
