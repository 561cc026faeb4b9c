"""Chooses the recorded line that answers a call, and says how the nearest one differs. No I/O.

A test is answered from its own section, in order. Requests that our client makes of its own accord (listings and
liveness checks) are `routine`: they depend on which tests ran before, so are answered as of that point in the file.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from difflib import SequenceMatcher
from itertools import islice

from mcproof.features.recording.format import Line, Section, gist_of_answer, outcome_of, succeeded
from mcproof.features.recording.masking import MASKED
from mcproof.model.paths import JsonPath, show_path
from mcproof.model.text import clip, compact, count, fence
from mcproof.model.values import Json, as_object, is_integer, map_leaves, same
from mcproof.wire.base import NotRecorded

_MOST_COMPARED = 500

#: Whether a recorded text with masked parts stands for the value that was sent.
_FitsMasked = Callable[[str, Json], bool]


class Index:
    """Lines by their content. An `asked` is a line with only the members that name the request and its server."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._exact: defaultdict[str, list[Line]] = defaultdict(list)
        self._masked: list[Line] = []
        self.lines = list(lines)
        for line in self.lines:
            self._exact[key := _key(line)].append(line)
            self._masked += [line] if MASKED.search(key) else []

    def find(self, asked: Line) -> list[Line]:
        """Returns the matching lines, in the order that they were recorded."""
        if found := self._exact.get(_key(asked)):
            return found
        content = _content(asked) if self._masked else None
        return [line for line in self._masked if fits(_content(line), content)]


def _content(line: Line) -> list[Json]:
    if "outside" in line:
        return [line["outside"], line.get("request")]
    params = line.get("params")
    if isinstance(params, dict):
        # Hosts put trace ids and the like in `_meta`, and differ in whether they write out what is empty.
        params = {key: value for key, value in params.items() if key != "_meta" and value not in (None, {})}
        if isinstance(answers := params.get("inputResponses"), dict):
            params["inputResponses"] = {key: gist_of_answer(answer) for key, answer in answers.items()}
    return [line["server"], line.get("as"), line["method"], params or None]


def _key(line: Line) -> str:
    return json.dumps(map_leaves(_content(line), lambda leaf: int(leaf) if is_integer(leaf) else leaf), sort_keys=True)


def _fits_any_text(recorded: str, sent: Json) -> bool:
    parts = MASKED.split(recorded)
    return not any(parts) or (isinstance(sent, str) and fits_around(parts, sent))


def fits(recorded: Json, sent: Json, fits_masked: _FitsMasked = _fits_any_text) -> bool:
    """Whether the values are equal, where a masked part of the recorded one by default matches anything."""
    if isinstance(recorded, dict) and isinstance(sent, dict):
        return recorded.keys() == sent.keys() and all(fits(recorded[key], sent[key], fits_masked) for key in recorded)
    if isinstance(recorded, list) and isinstance(sent, list):
        return len(recorded) == len(sent) and all(fits(*pair, fits_masked) for pair in zip(recorded, sent, strict=True))
    if isinstance(recorded, str) and MASKED.search(recorded):
        return fits_masked(recorded, sent)
    return same(recorded, sent)


def first_difference(recorded: Json, sent: Json, fits_masked: _FitsMasked = _fits_any_text) -> JsonPath:
    """Returns the path at which the values stop fitting."""
    if isinstance(recorded, list) and isinstance(sent, list):
        recorded, sent = dict(enumerate(recorded)), dict(enumerate(sent))
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in {**recorded, **sent}:
            if key not in recorded or key not in sent or not fits(recorded[key], sent[key], fits_masked):
                return key, *first_difference(recorded.get(key), sent.get(key), fits_masked)
    return ()


def fits_around(parts: list[str], text: str) -> bool:
    """Whether the text is these parts in order, with anything between them."""
    first, *rest = map(re.escape, parts)
    # Atomic groups keep the search linear however many parts there are.
    middle = "".join(f"(?>.*?{part})" for part in rest[:-1])
    return re.fullmatch(f"{first}{middle}.*{rest[-1]}" if rest else first, text, re.DOTALL) is not None


def described(line: Line) -> str:
    what, detail = (line["outside"], line.get("request")) if "outside" in line else (line["method"], line.get("params"))
    return fence(f"{what} {compact(detail)}" if detail else what)


def never_recorded(asked: Line, lines: Iterable[Line]) -> str:
    """Returns a message that shows the call, and the nearest one that was recorded."""

    def same_parts(line: Line) -> tuple[bool, ...]:
        names = [as_object(each.get("params")).get("name") for each in (line, asked)]
        alike = [line.get(key) == asked.get(key) for key in ("outside", "method", "server", "as")]
        return *alike[:2], names[0] == names[1], *alike[2:]

    def similarity(line: Line) -> tuple[tuple[bool, ...], float]:
        return same_parts(line), SequenceMatcher(None, wanted, clip(described(line), 400), autojunk=False).ratio()

    wanted = clip(described(asked), 400)
    near = sorted((line for line in lines if ("outside" in line) == ("outside" in asked)), key=same_parts, reverse=True)
    nearest = max(near[:_MOST_COMPARED], key=similarity, default=None)
    message = f"this call was never recorded: {described(asked)}"
    if nearest is None:
        return message
    elsewhere = [nearest.get(key) for key in ("server", "as")]
    differs = elsewhere != [asked.get(key) for key in ("server", "as")]
    whose = f", to {' as '.join(filter(None, elsewhere))}" if differs else ""
    message += f". The nearest that was{whose}: {described(nearest)}"
    # Long ones are cut short when they are shown.
    recorded, sent = (line.get("params", line.get("request")) for line in (nearest, asked))
    path = first_difference(recorded, sent)
    return f"{message}. They differ at {fence(show_path(path))}" if path and len(wanted) > 120 else message


class Playback:
    """All the lines that may answer one suite's run."""

    def __init__(self, sections: list[Section], orphans: Collection[Section]) -> None:
        """`orphans` belong to no test of the suite: a proxy made them, or their test has another name now."""
        self.index = Index(line for section in sections for line in section.lines)
        self.position = {id(line): at for at, line in enumerate(self.index.lines)}
        self._ends: dict[Section, int] = {}
        for section in sections:
            self._ends[section] = len(section.lines) + next(reversed(self._ends.values()), 0)
        self._ordinary = {
            id(line) for each in sections if each.head.keys().isdisjoint(("apart", "skip")) for line in each.lines
        }
        self._spare = {id(line) for section in orphans for line in section.lines} & self._ordinary
        self._orphans = orphans
        self._indexes: dict[Section, Index] = {}
        self._lent: set[int] = set()
        self._lent_until = 0

    def index_of(self, section: Section) -> Index:
        if section not in self._indexes:
            self._indexes[section] = Index(section.lines)
        return self._indexes[section]

    def end_of(self, section: Section | None) -> int:
        return self._lent_until if section is None else self._ends[section]

    def former_test_of(self, line: Line | None) -> Section | None:
        """Returns the section of a line from `lend`, if its test has since been renamed."""
        tests = (section for section in self._orphans if "test" in section.head)
        return next((section for section in tests if any(each is line for each in section.lines)), None)

    def lend(self, asked: Line, *, is_first: bool) -> Line | None:
        """Returns a line for a test that has none of its own."""
        lines = [line for line in self.index.find(asked) if id(line) in self._ordinary]
        spare = [line for line in lines if id(line) in self._spare and id(line) not in self._lent]
        coming = [line for line in spare if self.position[id(line)] >= self._lent_until]
        if line := next(iter(coming or spare), None):
            self._lent.add(id(line))
            self._lent_until = self.position[id(line)] + 1
            return line
        # After a call of its own, a test may rightly expect a reply that no other test received.
        agree = is_first and all(same(_answer(line), _answer(lines[0])) for line in lines)
        return lines[0] if lines and agree else None

    def as_of(self, asked: Line, position: int) -> Line | None:
        """Returns the latest answer before that position, or else the first after it."""
        lines = [line for line in self.index.find(asked) if outcome_of(line)]
        lines = list(filter(succeeded, lines)) or lines
        earlier = [line for line in lines if self.position[id(line)] < position]
        return earlier[-1] if earlier else next(iter(lines), None)


class ReplayCursor:
    """The position in the recording of one run of one test."""

    def __init__(self, playback: Playback, section: Section | None, *, may_borrow: bool, may_repeat: bool) -> None:
        """With `may_repeat`, the latest call can be made again, as by a technique that watches for a set time."""
        self.section = section
        #: Replacement lines, by the `id` of the line that each replaces.
        self.altered: dict[int, Line] = {}
        self._playback = playback
        self._own = {id(line) for line in section.lines} if section else set()
        self._may_borrow = may_borrow
        self._may_repeat = may_repeat
        self._played: set[int] = set()
        self._latest: Line | None = None
        self._shared: set[int] = set()

    def source(self) -> Section | None:
        """Returns the section that this test was recorded in, also under a former name."""
        return self.section or self._playback.former_test_of(self._latest)

    def upcoming(self, section: Section) -> Iterator[Line]:
        """Returns the section's tool calls after the latest one that was answered."""
        position = self._playback.position
        start = position[id(section.lines[0])] if section.lines else 0
        now = position[id(self._latest)] + 1 - start if self._latest else 0
        return filter(is_tool_call, islice(section.lines, max(now, 0), None))

    def share(self, line: Line) -> None:
        """Lets a later call have this line too: the caller that is about to use it may not be the one that made it."""
        self._shared.add(id(line))

    def call(self, asked: Line) -> Line:
        """Returns the line that answers the test's next call. Raises NotRecorded."""
        own = [line for line in self._own_lines(asked) if not line.get("routine")]
        line = next((line for line in own if id(line) not in self._played), None)
        if line is None and own and self._may_repeat and own[-1] is self._latest:
            line = own[-1]
        if line is None and own and id(own[-1]) in self._shared:
            line = self._latest = own[-1]
        if line is None and own:
            times = count(len(own), "time")
            raise NotRecorded(f"this call was recorded {times} in this test, and is now made again: {described(asked)}")
        if line is None and self._may_borrow and (self.section is None or self._latest is None):
            line = self._playback.lend(asked, is_first=self._latest is None)
        elif line is not None and "method" in line:
            self._check_order(line)
        if line is None:
            raise NotRecorded(self._why_not(asked))
        self._played.add(id(line))
        self._latest = line if "method" in line else self._latest
        return self.altered.get(id(line), line)

    def _check_order(self, line: Line) -> None:
        latest, position = self._latest, self._playback.position
        if latest is None or id(latest) not in self._own or (line.get("together") and latest.get("together")):
            return
        if position[id(line)] < position[id(latest)]:
            raise NotRecorded(f"{described(line)} was recorded before {described(latest)}, and now comes after it")

    def _why_not(self, asked: Line) -> str:
        if self._playback.index.find(asked):
            return (
                f"this call was never recorded at this point of this test, though it was elsewhere: {described(asked)}"
            )
        own: Iterable[Line] = self.section.lines if self.section else ()
        # Of two that are as near, the test's own comes first.
        return never_recorded(asked, [*own, *self._playback.index.lines])

    def routine(self, asked: Line) -> Line | None:
        playback, lines = self._playback, self.section.lines if self.section else ()
        calls = (line for line in lines if "method" in line and not line.get("routine") and "revision" not in line)
        coming = next((line for line in calls if id(line) not in self._played), None)
        now = playback.end_of(self.section) if coming is None else playback.position[id(coming)]
        for line in self._own_lines(asked):
            if line.get("routine") and id(line) not in self._played and playback.position[id(line)] < now:
                self._played.add(id(line))
                return line
        return playback.as_of(asked, now)

    def seen(self, asked: Line) -> Line | None:
        return next(iter(self._own_lines(asked)), None)

    def _own_lines(self, asked: Line) -> list[Line]:
        meta = as_object(asked.get("params")).get("_meta")
        found = self._playback.index_of(self.section).find(asked) if self.section else []
        return [line for line in found if same(as_object(line.get("params")).get("_meta"), meta)]


def is_tool_call(line: Line) -> bool:
    return line.get("method") == "tools/call" and not line.get("routine")


def _answer(line: Line) -> Json:
    return [line.get(key) for key in ("result", "error", "ended", "response")]
