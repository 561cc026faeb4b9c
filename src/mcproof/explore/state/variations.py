"""Varies a write that is known to succeed: with its optional fields left out, with one of them, or with all."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from mcproof.explore.explorer.calls import Abandoned, MadeCall
from mcproof.explore.explorer.graph import Recipe, ToolGraph
from mcproof.explore.explorer.operations import Choice, Fresh, Made, Operation, PlannedCall, Style
from mcproof.explore.explorer.places import ArgumentPlace
from mcproof.explore.state.trials import Trial
from mcproof.heuristics import writes
from mcproof.heuristics.parameters import Role, is_a_title, is_id, is_the_old_value
from mcproof.heuristics.selectors import is_about_scope
from mcproof.heuristics.words import words_of
from mcproof.model.paths import JsonPath
from mcproof.model.values import ABSENT, Json

MOST_FIELDS = 12
_MOST_MODES = 3
#: What a thing is created with, and then changed to. A clamp seldom lies between them.
_FIRST_NUMBER, _SECOND_NUMBER = 3, 2
_LATER = {"date": "2024-01-16", "date-time": "2024-01-16T12:30:00Z"}

Setting = tuple[JsonPath, Choice]


class Variations:
    """The calls that can be made of one write."""

    def __init__(self, graph: ToolGraph, write: Recipe) -> None:
        self._graph = graph
        self.write = write
        self.operation = write.step.operation
        self.builder = graph.explorer.source_for(self.operation).builder
        self._available = [known for known in write.available if known not in write.example.values]
        fed = {name for name, _, _ in write.example.fed}
        places = [place for place in graph.explorer.places_of(write.example) if place.name in fed and place.is_a_scalar]
        ids = [place for place in places if is_id(place.name) or self.role(place) is Role.PATH]
        #: The places that say which thing is written. Beside an id, a title is only what is written.
        self.keys = [place for place in places if not (ids and _is_a_plain_title(place.name))]
        #: The write with as few optional arguments as possible.
        self.lean = replace(write.step, style=write.step.style & ~(Style.FULL | Style.EVERY))
        for place in places:
            if place not in self.keys and not place.is_required and self.plan(self.lean.choosing((place.path, ABSENT))):
                self.lean = self.lean.choosing((place.path, ABSENT))

    def role(self, place: ArgumentPlace) -> Role:
        return self.builder.role(place.variant, place.name)

    def plan(self, step: PlannedCall) -> MadeCall | None:
        return self._graph.plan(step, self._available)

    def places(self, step: PlannedCall) -> list[ArgumentPlace]:
        return self._graph.explorer.places_of(plan) if (plan := self.plan(step)) else []

    def fields(self) -> Iterator["WritableField"]:
        """Yield each place that may be a field of what is written, those inside optional objects included."""
        seen, steps = {key.path for key in self.keys}, [self.lean]
        for step in steps:
            for place in self.places(step):
                if place.path in seen or not self._may_be_a_field(place):
                    continue
                seen.add(place.path)
                if place.variant.type not in ("object", "array"):
                    yield WritableField(place, step.choices[len(self.lean.choices) :])
                elif place.value is ABSENT and len(steps) < MOST_FIELDS:
                    steps.append(step.choosing((place.path, Fresh())))

    def _may_be_a_field(self, place: ArgumentPlace) -> bool:
        if is_the_old_value(place.name) or place.variant.type == "null":
            return False
        is_a_value = self.role(place) in (Role.PLAIN, Role.EMAIL, Role.URL) or _is_a_plain_title(place.name)
        is_a_container = place.variant.type in ("object", "array")
        return (is_a_value or is_a_container) and writes.may_be_stored(
            place.name, place.variant.type, is_required=place.is_required
        )

    def modes(self) -> Iterator[PlannedCall]:
        """Yield the lean write in each mode that a flag or an enum chooses, such as `append`."""
        for place in self.places(self.lean):
            if place.variant.type == "boolean" and writes.appends(place.name):
                yield self.lean.choosing((place.path, True))
            elif is_about_scope(place.name) or writes.appends(str(place.variant.choices)):
                modes = [mode for mode in place.variant.choices or () if writes.is_a_mode_that_writes(str(mode))]
                modes.sort(key=lambda mode: not writes.appends(str(mode)))
                yield from (self.lean.choosing((place.path, mode)) for mode in modes[:_MOST_MODES])

    def with_all_text(self) -> PlannedCall:
        """Return the write with a new mark in each field that takes one."""
        step = self.lean
        for field in list(self.fields())[:MOST_FIELDS]:
            if field.takes_a_mark and self.plan(fuller := step.choosing(*field.set_to(Fresh()))):
                step = fuller
        return step


class WritableField(NamedTuple):
    place: ArgumentPlace
    #: What gives the optional objects and lists that it lies in.
    containers: tuple[Setting, ...]

    def set_to(self, choice: Choice) -> tuple[Setting, ...]:
        return (*self.containers, (self.place.path, choice))

    @property
    def takes_a_mark(self) -> bool:
        variant = self.place.variant
        return variant.type == "string" and variant.choices is None and variant.format not in _LATER

    def values(self) -> list[Json]:
        """Return up to three values to write in turn. The first is not the default, and the last is false or 0."""
        variant = self.place.variant
        if self.takes_a_mark:
            return [Fresh()]
        if variant.format in _LATER:
            return [Made(), _LATER[variant.format]]
        numbers = [number for number in (_FIRST_NUMBER, _SECOND_NUMBER, 0) if variant.admits(number)]
        values = variant.choices[::-1] if variant.choices else [True, False] if variant.type == "boolean" else numbers
        # To a handler whose signature has a default, that value may mean "not given".
        return [value for value in values if value not in variant.defaults][:3]


class FullWrites:
    """For each tool that creates, the most fields that it accepts together, which an update could then lose."""

    def __init__(self, graph: ToolGraph) -> None:
        self._graph = graph
        self._settings: dict[Operation, tuple[Setting, ...]] = {}

    async def afresh(self, step: PlannedCall) -> PlannedCall:
        """Return a copy of the step whose ancestors give all their fields. Raises NotSent."""
        needed = {each.operation for each in step.lineage()[:-1]}
        for write in self._graph.writes:
            if write.step.operation in needed and write.step.operation not in self._settings:
                self._settings[write.step.operation] = await self._most_accepted(write)
        return step.afresh(lambda each: each.choosing(*self._settings.get(each.operation, ())))

    async def _most_accepted(self, write: Recipe) -> tuple[Setting, ...]:
        variations = Variations(self._graph, write)
        given = {place.path for place in variations.places(variations.lean) if place.value is not ABSENT}
        fields = [field for field in variations.fields() if field.place.path not in given][:MOST_FIELDS]
        groups = [field.set_to(value) for field in fields for value in field.values()[:1]]
        groups = [group for group in groups if variations.plan(write.step.choosing(*group))]
        if not groups or await self._shows(write, everything := _joined(groups)):
            return everything if groups else ()
        kept: list[tuple[Setting, ...]] = []
        for group in groups:
            kept += [group] if await self._shows(write, _joined([*kept, group])) else []
        return _joined(kept)

    async def _shows(self, write: Recipe, settings: tuple[Setting, ...]) -> bool:
        """Whether the write is accepted with the settings, none of which hides the thing as `archived` might."""
        trial = Trial(self._graph)
        with contextlib.suppress(Abandoned):
            await trial.run(write.step.choosing(*settings).afresh())
            await self._graph.undo(trial.attempt)
            return trial.call.worked and bool(trial.after.shown & trial.call.marks or not write.views)
        return False


def _joined(groups: list[tuple[Setting, ...]]) -> tuple[Setting, ...]:
    return tuple(dict(setting for group in groups for setting in group).items())


def _is_a_plain_title(name: str) -> bool:
    return is_a_title(name) and len(writes.field_words(name)) == 1 and bool(words_of(name))
