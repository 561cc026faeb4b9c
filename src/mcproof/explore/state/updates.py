"""`state.write-applied` and `state.others-kept`: a create, update, append or move does what it says, and no more."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from mcproof.explore.explorer.calls import MadeCall
from mcproof.explore.explorer.expectations import assertion, has_outcome, shows
from mcproof.explore.explorer.known_values import marks_in
from mcproof.explore.explorer.operations import Fresh, PlannedCall, Text
from mcproof.explore.explorer.places import ArgumentPlace
from mcproof.explore.state.snapshots import ShownField, is_by_key, is_empty, is_in_a_list, record_in
from mcproof.explore.state.trials import Given, Trial, TrialCheck, names_of
from mcproof.explore.state.variations import MOST_FIELDS, FullWrites, Variations
from mcproof.heuristics import writes
from mcproof.heuristics.parameters import is_the_new_value, is_the_old_value
from mcproof.heuristics.selectors import is_about_scope
from mcproof.heuristics.tools import Verb, adds_a_separate_thing
from mcproof.heuristics.words import words_of
from mcproof.model.paths import show_path
from mcproof.model.replies import payload
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence, quote, series
from mcproof.model.values import ABSENT, Json, JsonObject
from mcproof.rules.state import DELETED_IS_GONE, OTHERS_KEPT, WRITE_APPLIED


def checks_of(variations: Variations, full: FullWrites) -> Iterator[TrialCheck]:
    """Yield the write as it is, in each mode, twice over, and with each of its fields in turn."""
    lean, fields = variations.lean, list(islice(variations.fields(), MOST_FIELDS))
    if any(is_the_old_value(key.name) for key in variations.keys):
        yield partial(_patch, variations)
    yield partial(_write, full, [lean], None)
    # An append is seldom without text, even where the schema has that optional.
    text = next((field.set_to(Fresh()) for field in fields if field.takes_a_mark), ())
    for step in variations.modes():
        yield partial(_write, full, [step.choosing(*text) if variations.plan(step.choosing(*text)) else step], None)
    if variations.operation.verb is Verb.ADD:
        yield partial(_write, full, [lean, lean], None)
    for turn in range(3):
        for field in fields:
            steps = [lean.choosing(*field.set_to(value)) for value in field.values()[: turn + 1]]
            if len(steps) > turn and all(map(variations.plan, steps)):
                is_a_change = bool(lean.parents) and variations.operation.verb is not Verb.ADD
                yield partial(_write, full, steps[-2 if is_a_change else -1 :], field.place)


async def _write(
    full: FullWrites, steps: list[PlannedCall], place: ArgumentPlace | None, trial: Trial
) -> list[Finding]:
    """Make the steps on one new thing, and judge the last. `place` is the field that it is about."""
    parents = (await full.afresh(steps[-1])).parents
    *earlier, step = (replace(each, parents=parents) for each in steps)
    await trial.run(step, earlier)
    return _WriteCheck(trial).findings(place)


async def _patch(variations: Variations, trial: Trial) -> list[Finding]:
    """Replace one of two marks in a text, so that the other shows whether the rest was kept."""
    step, (old, *_) = variations.lean, (key for key in variations.keys if is_the_old_value(key.name))
    fed = next(known for name, known, _ in variations.write.example.fed if name == old.name)

    def with_two_marks(each: PlannedCall) -> PlannedCall:
        names = trial.graph.explorer.source_for(each.operation).root.properties or ["text"]
        return next((replace(each, text=Text(name, "and")) for name in names if words_of(name) == fed.name), each)

    new = [place.path for place in variations.places(step) if is_the_new_value(place.name)]
    await trial.run(step.afresh(with_two_marks).choosing(*((path, Fresh()) for path in new[:1])))
    return _WriteCheck(trial).findings(None)


class _WriteCheck:
    """Compares a trial's second snapshot with what its first one and its write lead one to expect."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._operation = operation = trial.call.step.operation
        self._places = trial.graph.explorer.places_of(trial.call)
        modes = [
            place.name if value is True else str(value)
            for place in self._places
            for value in (place.variant.defaults[:1] if place.value is ABSENT else [place.value])
            if value is True or (isinstance(value, str) and (place.variant.choices or is_about_scope(place.name)))
        ]
        self._appends = writes.appends(" ".join([operation.name, *modes]))
        self._replaces = not self._appends and (
            operation.verb is Verb.PUT
            or writes.says_it_replaces(" ".join([operation.name, *modes]), operation.description)
        )
        self._is_a_write = all(map(writes.is_a_mode_that_writes, modes)) or operation.verb is Verb.ADD
        self._changes = bool(trial.call.fed) and (operation.verb in (Verb.CHANGE, Verb.PUT) or self._appends)
        self._replaced = marks_in([given.value for given in trial.new if is_the_old_value(given.names[-1])])
        #: The marks of the earlier writes that the first snapshot showed.
        self._seen = {mark for call in trial.earlier for mark in call.marks} & trial.before.shown

    def findings(self, place: ArgumentPlace | None) -> list[Finding]:
        trial = self._trial
        if not (trial.call.worked and self._is_a_write) or trial.is_pending:
            return []
        if self._changes and writes.says_it_keeps_the_original(self._operation.description):
            return []
        if moved := self._moved():
            return moved
        hidden = {names_of(p) for p in self._places if writes.may_not_be_shown(p.name, p.variant.description)}
        new = [given for given in trial.new if given.names not in hidden]
        found = [self._mark_applied(given) for given in new if given.marks]
        for given in new:
            if place and given.names == names_of(place) and not given.marks:
                found.append(self._value_applied(given, place))
        return [finding for finding in (*found, self._others_kept()) if finding]

    def _is_about(self, call: MadeCall, given: Given) -> bool:
        """Whether the write changes the very thing that the call made."""
        nouns = (*call.step.operation.kind, *words_of(given.label))
        return self._changes and writes.is_about(self._operation.kind, nouns)

    def _marks_of_the_target(self, given: Given) -> set[str]:
        """Return the marks by which to find the record of the thing that the value was written to."""
        trial = self._trial
        if not self._changes:
            return trial.call.marks
        targets = [call for call in trial.earlier if self._is_about(call, given)]
        is_named = [call for call in targets if call.step.operation.kind[-1:] == self._operation.kind[-1:]]
        return {mark for call in is_named or targets[-1:] for mark in (*call.marks, *trial.call.marks)}

    def _mark_applied(self, given: Given) -> Finding | None:
        trial, name = self._trial, given.names[-1]
        if given.marks & trial.after.shown:
            return WRITE_APPLIED.held
        if any(given.marks & marks_in(read.arguments) for read in trial.after.reads.values() if is_by_key(read)):
            # A key is not shown by the read that takes it.
            return None
        message = f"it reports success, but {{}} does not show the new `{fence(given.label)}`"
        before = {mark for old in trial.old if self._sets(given, old) for mark in old.marks} & self._seen
        before |= self._replaced & self._seen if is_the_new_value(name) else set()
        for planned, earlier in trial.before.reads.items():
            read = trial.after.reads[planned]
            is_there = read.shown & self._seen or (read.worked and is_by_key(read))
            if earlier.shown & before and is_there and not writes.says_it_is_shortened(compact(read.exchange.result)):
                return self._broken(message, read, given, shows(min(given.marks)))
        for field, was in self._fields(given):
            if is_empty(field.value) or (was is not ABSENT and was == field.value):
                return self._broken(
                    f"{message}: it has {quote(field.value)}", field.read, given, shows(min(given.marks))
                )
        return None

    def _sets(self, given: Given, old: Given) -> bool:
        return self._is_about(old.call, given) and writes.is_the_same_field(given.names, old.names)

    def _fields(self, given: Given) -> list[tuple[ShownField, Json]]:
        """Return the field that should hold the value, in each read that has it, with what it held before."""
        trial, words, marks = self._trial, writes.field_words(given.names[-1]), self._marks_of_the_target(given)
        after = trial.after.fields(words, marks)
        if not after and given.marks and len(given.names) > 1:
            after = trial.after.fields(words := writes.field_words(given.names[0]), marks)
        if not after and given.marks and self._operation.verb is Verb.ADD and not trial.call.marks & trial.after.shown:
            # A tag that is added to a note should be in the note's `tags`.
            words, marks = self._operation.kind[-1:], self._seen
            after = {read: f for read, f in trial.after.fields(words, marks).items() if isinstance(f.value, list)}
        before = trial.before.fields(words, marks)
        return [(field, before[read].value if read in before else ABSENT) for read, field in after.items()]

    def _value_applied(self, given: Given, place: ArgumentPlace) -> Finding | None:
        """Judge a flag, a number, a date or a choice. One that comes back in another form proves nothing."""
        fields = self._fields(given)
        if any(_is_equal(field.value, given.value) for field, _ in fields):
            return WRITE_APPLIED.held
        is_no_value = isinstance(given.value, str) and writes.stands_for_no_value(given.value)
        earlier = [old.value for old in self._trial.old if writes.is_the_same_field(given.names, old.names)]
        others = [*(place.variant.choices or ()), *([True, False] if place.variant.type == "boolean" else ())]
        for field, was in fields:
            is_known = any(_is_equal(field.value, value) for value in (*others, *(earlier if self._changes else ())))
            is_unchanged = is_known and (not self._changes or was == field.value)
            if is_no_value or not (is_unchanged or (is_empty(field.value) and given.value)):
                return None
        for field, _ in fields[:1]:
            sent = f"`{fence(given.label)}`: {quote(given.value)}"
            message = f"it reports success for {sent}, but {{}} shows {quote(field.value)}"
            return self._broken(message, field.read, given, *_expecting(field, {"not": {"exact": field.value}}))
        return None

    def _broken(self, message: str, read: MadeCall, given: Given, *expected: JsonObject) -> Finding:
        finding = WRITE_APPLIED.broken(message.replace("{}", fence(read.step.operation.name), 1), cause=given.label)
        return self._trial.with_repro(finding, read, *expected)

    def _others_kept(self) -> Finding | None:
        trial, gone = self._trial, self._seen - self._trial.after.shown - self._replaced
        for planned, earlier in trial.before.reads.items():
            read = trial.after.reads[planned]
            if not (read.shown & (self._seen | trial.call.marks) or (read.worked and is_by_key(read))):
                continue
            lost = [
                old for old in trial.old if old.marks & gone & earlier.shown and self._must_keep(old, earlier, read)
            ]
            if lost and not (self._appends and writes.says_it_is_shortened(compact(read.exchange.result))):
                what = series(list(dict.fromkeys(f"`{fence(old.label)}`" for old in lost)))
                writer, reader = (fence(call.step.operation.name) for call in (lost[0].call, read))
                message = f"after it, {reader} no longer shows the {what} that {writer} had stored"
                finding = OTHERS_KEPT.broken(message, cause="text lost")
                return trial.with_repro(finding, read, shows(min(lost[0].marks & gone)))
        if not gone and self._seen:
            return self._values_kept() or OTHERS_KEPT.held
        return self._values_kept()

    def _must_keep(self, old: Given, before: MadeCall, after: MadeCall) -> bool:
        trial, operation = self._trial, self._operation
        if self._appends or self._replaced:
            return True
        if operation.verb is Verb.ADD and old.call.step.operation is operation:
            is_prose = isinstance(payload(before.exchange.result).value, str)
            is_one_of_many = adds_a_separate_thing(operation.name, is_named=False) and is_by_key(before)
            return is_one_of_many if is_prose else is_in_a_list(before, min(old.marks)) or not trial.call.fed
        if not self._leaves_out(old):
            return False
        if self._declares(old):
            return True
        # The tool has no such parameter, so the field must be seen to be blank, and not just overwritten.
        words = writes.field_words(old.names[0])
        had, has = (
            [
                value
                for key, value in record_in(read, old.call.marks | trial.call.marks)[1].items()
                if words_of(key) == words
            ]
            for read in (before, after)
        )
        shows_the_new = bool(after.shown & trial.call.marks)
        return writes.updates(operation.name) and shows_the_new and bool(had) and all(map(is_empty, has))

    def _leaves_out(self, old: Given) -> bool:
        """Whether the write is an update of that thing which is not given this field."""
        is_given = any(writes.is_the_same_field(given.names, old.names) for given in self._trial.new)
        is_in_a_given_one = any(words_of(old.names[0]) == words_of(given.names[0]) for given in self._trial.new)
        return self._is_about(old.call, old) and not (self._replaces or is_given or is_in_a_given_one)

    def _declares(self, old: Given) -> bool:
        absent = [names_of(place) for place in self._places if place.value is ABSENT]
        return any(writes.is_the_same_field(names, part) for names in absent for part in (old.names, old.names[:1]))

    def _values_kept(self) -> Finding | None:
        """Look for a flag, a number or a choice that an update of some text has reset."""
        trial = self._trial
        # A new status may rightly change a flag, and a new start the end.
        if not trial.call.marks or any(place.value is not ABSENT and _is_a_value(place) for place in self._places):
            return None
        for old in (old for old in trial.old if not marks_in(old.value) and self._leaves_out(old)):
            words, marks = writes.field_words(old.names[-1]), old.call.marks | trial.call.marks
            before = trial.before.fields(words, marks)
            for planned, field in trial.after.fields(words, marks).items():
                if (
                    planned not in before
                    or not _is_equal(was := before[planned].value, old.value)
                    or was == field.value
                ):
                    continue
                if self._declares(old) or is_empty(field.value):
                    message = (
                        f"it was not given `{fence(old.label)}`, but {fence(field.read.step.operation.name)} "
                        f"shows that it went from {quote(was)} to {quote(field.value)}"
                    )
                    finding = OTHERS_KEPT.broken(message, cause="value reset")
                    return trial.with_repro(finding, field.read, *_expecting(field, {"exact": was}))
        return None

    def _moved(self) -> list[Finding]:
        """Judge the move of a file by the reads of its old path and of its new one."""
        trial = self._trial
        source = marks_in([known.value for known in trial.call.vacated])
        for planned, before in trial.before.reads.items():
            old, text = trial.after.reads[planned], before.shown & self._seen
            same_tool = [read for read in trial.after.reads.values() if read.step.operation is planned.operation]
            new = [read for read in same_tool if marks_in(read.arguments) & trial.call.marks]
            if not (text and new and is_by_key(old) and source & marks_in(old.arguments)):
                continue
            reader, has_stayed, has_arrived = fence(old.step.operation.name), old.shown & text, new[0].shown & text
            if has_stayed and has_arrived:
                finding = DELETED_IS_GONE.broken(f"after it, {reader} still reads the file at its old path")
                return [trial.with_repro(finding, old, has_outcome("refused"))]
            if has_arrived:
                return [WRITE_APPLIED.held, OTHERS_KEPT.held]
            if has_stayed or new[0].worked:
                rule = WRITE_APPLIED if has_stayed else OTHERS_KEPT
                message = f"it reports success, but {reader} does not show the file's text at the new path"
                return [trial.with_repro(rule.broken(message, cause="not moved"), new[0], shows(min(text)))]
        return []


def _is_a_value(place: ArgumentPlace) -> bool:
    return place.variant.choices is not None or place.variant.type == "boolean" or bool(place.variant.format)


def _is_equal(shown: Json, given: Json) -> bool:
    """Prose has every value as text, and SQLite a flag as a number."""
    return shown == given or (isinstance(shown, str) and shown.casefold() == str(given).casefold())


def _expecting(field: ShownField, matcher: JsonObject) -> list[JsonObject]:
    return [assertion(show_path(field.path), matcher)] if field.path else []
