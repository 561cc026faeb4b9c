"""`state.round-trip`: marked text, multi-byte and long, reads back as written, also through partial reads."""

import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from os.path import commonprefix
from urllib.parse import unquote

from mcproof.explore.explorer.calls import Abandoned, Attempt, Explorer, MadeCall
from mcproof.explore.explorer.expectations import assertion
from mcproof.explore.explorer.graph import Recipe, ToolGraph, aimed_at
from mcproof.explore.explorer.known_values import readings, without_entities
from mcproof.explore.explorer.operations import RETURNED_URI, SAMPLE_FILE, Operation, PlannedCall, Text
from mcproof.explore.explorer.reproduction import with_repro
from mcproof.explore.explorer.samples import WIDE, wide_lines
from mcproof.explore.state.snapshots import can_watch, is_by_key
from mcproof.heuristics.parameters import asks_for_a_part, is_a_title
from mcproof.heuristics.tools import gives_a_summary, states_a_conversion, states_a_length_limit
from mcproof.heuristics.words import normalized
from mcproof.heuristics.writes import says_it_is_shortened
from mcproof.model.paths import show_path
from mcproof.model.replies import payload
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.text import compact, fence, quote
from mcproof.model.values import JsonObject
from mcproof.rules.state import KEEP_LINE_ENDINGS, ROUND_TRIP
from mcproof.schema.nodes import Document

_ESCAPES = re.compile(r"(?:\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\x[0-9a-fA-F]{2})+")
#: How UTF-8 reads in a code page of one byte, by the first two bytes of each character.
_MISREAD = {character.encode()[:2].decode(page, "replace") for character in WIDE for page in ("latin-1", "cp1252")}
#: A reader of bytes may rightly cut a character at either end, but not between two whole ones.
_SPLIT = re.compile(f"[{WIDE}]\ufffd+[{WIDE}]")
#: A tag that is made into a slug, or a name that is put in lower case, does not pass this control.
_PLAIN = "Plain Words, in Order"
_MULTI_BYTE = f"Wide {WIDE} Words"
#: A Persian word and an emoji, each of which is another without its joiner.
_JOINERS = "Joined \u0645\u06cc\u200c\u0631\u0648\u0645 \U0001f469\u200d\U0001f4bb Words"
#: To a replacement or to a string literal, some of these are special.
_SYMBOLS = 'Pay $$5 to C:\\new, it\'s "due" Words'
_CRLF = "One\r\nTwo\r\nWords"
#: The cause of each one's loss, and its fix.
_CAUSES = {
    _JOINERS: ("joiners", "Do not strip U+200C and U+200D, which are part of words and emoji."),
    _SYMBOLS: ("symbols", "Insert the text as it is: in JavaScript, give `replace` a function, not a string."),
    _CRLF: ("line endings", KEEP_LINE_ENDINGS),
}
_LONG = " ".join(f"Word{number:04}" for number in range(600))
_LINES = wide_lines(100)
_MOST_PARAMETERS = 3
_MOST_VIEWS = 5


class TextChange(IntEnum):
    """How a text reads back, ordered from not found to intact."""

    UNSEEN = 0
    #: Its start is there, and its end is not.
    CUT = 1
    GARBLED = 2
    #: Characters are missing from it, and nothing else is wrong.
    STRIPPED = 3
    #: It is there in some form that we cannot read.
    ALTERED = 4
    WHOLE = 5


def change_of(written: str, texts: list[str]) -> tuple[TextChange, str]:
    """Return the most intact form of `written` in any of the texts, and what stands between its marks there.

    `written` starts and ends with a mark.
    """
    start, *_, end = written.split()
    middle = _without_spaces(written[len(start) : -len(end)])
    changes = [(TextChange.UNSEEN, "")]
    for text in [*texts, "\n".join(texts)]:
        for part in text.split(start)[1:]:
            between, found, _ = part.partition(end)
            change = _change(middle, between) if found else TextChange.CUT
            lacks_returns = "\r" in written and start + between + found == written.replace("\r", "")
            changes.append((TextChange.STRIPPED if lacks_returns else change, between))
    return max(changes, key=lambda change: change[0])


def _change(middle: str, between: str) -> TextChange:
    # Line numbers and the borders of a table may stand among the characters.
    if any(_is_within(middle, _without_spaces(form)) for form in _unescaped(between)):
        return TextChange.WHOLE
    if "\ufffd" in between or "??" in between or any(misread in between for misread in _MISREAD):
        return TextChange.GARBLED
    return TextChange.STRIPPED if _is_within(_without_spaces(between), middle) else TextChange.ALTERED


def _unescaped(text: str) -> Iterator[str]:
    yield text
    yield _ESCAPES.sub(_decoded, text)
    yield without_entities(text)
    yield unquote(text)


def _decoded(escapes: re.Match[str]) -> str:
    try:
        return escapes[0].encode().decode("unicode_escape").encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        return escapes[0]


def _without_spaces(text: str) -> str:
    return "".join(normalized("NFC", text).split())


def _is_within(part: str, whole: str) -> bool:
    rest = iter(whole)
    return all(character in rest for character in part)


def split_character(texts: list[str]) -> str | None:
    """Return the first place where one of our characters was decoded in two halves."""
    return next((found[0] for text in texts if (found := _SPLIT.search(text))), None)


@dataclass
class _RoundTrip:
    attempt: Attempt
    write: MadeCall
    text: str
    #: For each view, its read, and what that shows of the text.
    seen: dict[PlannedCall, tuple[MadeCall, TextChange, str]]

    @property
    def best(self) -> tuple[MadeCall, TextChange, str]:
        return max(self.seen.values(), key=lambda seen: seen[1])

    @property
    def whole_in(self) -> list[PlannedCall]:
        return [view for view, (_, change, _) in self.seen.items() if change is TextChange.WHOLE]

    def with_repro(self, finding: Finding, read: MadeCall, matcher: JsonObject) -> Finding:
        calls = [self.attempt.calls[step] for step in self.write.step.lineage()]
        if self.write.step.operation is SAMPLE_FILE:
            finding = replace(finding, message=f"{finding.message}. The file had lines of {WIDE}, in UTF-8")
        # In JSON text the characters may be escaped, so the assertion looks at what that spells.
        expected = assertion(show_path(payload(read.exchange.result).path), matcher)
        return with_repro(finding, [*calls, read], {read: {"expect": [expected]}})


async def _trip(explorer: Explorer, write: Recipe, text: Text, views: list[PlannedCall]) -> _RoundTrip | None:
    """Write the text and read it through each view. None if the server refuses the text, as it may."""
    attempt = Attempt(explorer)
    call = await attempt.do(replace(write.step.afresh(), text=text))
    written = [str(known.value) for known in call.values if known.capture is None and text.middle in str(known.value)]
    if not call.worked or not written:
        return None
    trip = _RoundTrip(attempt, call, written[0], {})
    for view in views:
        with contextlib.suppress(Abandoned):
            read = await attempt.do(aimed_at(view, call.step))
            # A read that was given the whole text may only be sending it back.
            is_an_echo = written[0].split()[-1] in compact(read.arguments)
            trip.seen[view] = (
                read,
                *change_of(written[0], [] if is_an_echo or not read.worked else readings(read.exchange)),
            )
    return trip if trip.seen else None


async def round_trips(graph: ToolGraph, write: Recipe) -> AsyncIterator[Finding]:
    explorer, operation, read_in_parts = graph.explorer, write.step.operation, False
    for parameter in list(dict.fromkeys(write.example.prose))[:_MOST_PARAMETERS]:
        views = [view for view in write.views if can_watch(view, write.step)][:_MOST_VIEWS]
        control = await _trip(explorer, write, Text(parameter, _PLAIN), views)
        if control is None or not (views := control.whole_in):
            continue
        is_garbled = False
        # A reader may decode a sample file as it likes, so long as its partial reads agree.
        for middle in (_MULTI_BYTE, _JOINERS, _SYMBOLS, _CRLF, _LONG) if operation is not SAMPLE_FILE else ():
            if is_garbled and middle is _JOINERS:
                continue
            text = Text(parameter, middle)
            finding = _judge(graph, trip) if (trip := await _trip(explorer, write, text, views)) else None
            is_garbled |= middle is _MULTI_BYTE and finding is not ROUND_TRIP.held
            if trip:
                # Every later read of a list would have to carry it.
                await graph.undo(trip.attempt)
            if finding and finding.verdict.is_fail_or_warn:
                await explorer.restart()
                again = _judge(graph, trip) if (trip := await _trip(explorer, write, text, views)) else None
                finding = again if again and again.cause == finding.cause else None
            if finding:
                yield finding
        # If one parameter's text stays whole, so do the others, but a partial read may cover only one.
        if not read_in_parts or any(_parts_of(view.operation) for view in views):
            read_in_parts = True
            async for finding in _partial_reads(graph, write, Text(parameter, _LINES), views):
                yield finding


def _judge(graph: ToolGraph, trip: _RoundTrip) -> Finding | None:
    read, change, between = trip.best
    assert trip.write.step.text is not None
    (parameter, middle, _), name, reader = (
        trip.write.step.text,
        trip.write.step.operation.name,
        read.step.operation.name,
    )
    if change is TextChange.UNSEEN:
        return None
    if change is TextChange.WHOLE:
        for other, its_change, between in trip.seen.values():
            if its_change is TextChange.GARBLED:
                message = f"it shows {quote(middle)} as {quote(between.strip())}, though {fence(reader)} has it whole"
                finding = ROUND_TRIP.broken(message, other.exchange, subject=other.step.operation.name, cause="garbled")
                return trip.with_repro(finding, other, {"not": {"contains": between.strip()}})
        return ROUND_TRIP.held
    if middle is _LONG:
        return _judge_cut(graph, trip) if change is TextChange.CUT else None
    message = (
        f"{_spelt(middle)} in `{fence(parameter)}` comes back from {fence(reader)} as {_spelt(between[:60].strip())}"
    )
    was_announced = change_of(trip.text, readings(trip.write.exchange))[0] is change
    # A server may well tidy a title, to make a file's name of it.
    is_tidied = change is not TextChange.GARBLED and (
        change is not TextChange.STRIPPED or was_announced or is_a_title(parameter)
    )
    if is_tidied and middle is not _MULTI_BYTE:
        return None
    if is_tidied or states_a_conversion(compact(trip.write.step.operation.tool.definition)):
        return ROUND_TRIP.undecided(f"{message}, which may be meant", subject=name)
    cause, fix = _CAUSES.get(middle, ("garbled", None))
    at_most = Verdict.FAIL if change is TextChange.GARBLED else Verdict.WARN
    finding = ROUND_TRIP.broken(
        message, read.exchange, subject=name, cause=f"{parameter} {cause}", at_most=at_most, fix=fix
    )
    return trip.with_repro(finding, read, {"not": {"contains": between.strip()}})


def _spelt(text: str) -> str:
    """Quote a text, with the joiners written out, as they cannot be seen."""
    return quote(text).replace("\u200c", "\\u200c").replace("\u200d", "\\u200d")


def _judge_cut(graph: ToolGraph, trip: _RoundTrip) -> Finding:
    """Judge a truncated text, which may be stored whole and only shown in part."""
    assert trip.write.step.text is not None
    writer, parameter = trip.write.step.operation, trip.write.step.text.parameter
    cuts = [(read, between) for read, change, between in trip.seen.values() if change is TextChange.CUT]
    read, between = max(cuts, key=lambda cut: (is_by_key(cut[0]), cut[1].count("Word")))
    kept = len(commonprefix([_LONG, between.strip()])) + len(trip.text.split()[0]) + 1  # noqa: RUF071
    message = f"{fence(read.step.operation.name)} shows only the first {kept:,} of {len(trip.text):,} characters"
    message += f" that were written in `{fence(parameter)}`"
    tried = {view.step.operation for view, _, _ in trip.seen.values()}
    others = [reader for reader in graph.readers if reader not in tried and _may_show_more(reader)]
    context = compact(
        [between[-200:], read.exchange.result, trip.write.exchange.result, read.step.operation.description]
    )
    if (
        says_it_is_shortened(context)
        or is_a_title(parameter)
        or gives_a_summary(read.step.operation.name)
        or states_a_length_limit(compact([writer.tool.definition, read.step.operation.tool.definition]))
        or (_parts_of(read.step.operation) if is_by_key(read) else others or read.fed)
    ):
        return ROUND_TRIP.undecided(f"{message}, which may be meant", subject=writer.name)
    finding = ROUND_TRIP.broken(
        f"{message}, and nothing says so", read.exchange, subject=writer.name, cause=f"{parameter} cut"
    )
    return trip.with_repro(finding, read, {"contains": trip.text.split()[-1]})


def _may_show_more(reader: Operation) -> bool:
    return reader.is_tool or ("{" in reader.name and reader is not RETURNED_URI)


def _parts_of(reader: Operation) -> list[str]:
    """The parameters that may ask for a part of a text."""
    return [
        name
        for variant in Document(reader.tool.input_schema).root.variants[:1]
        for name, node in variant.properties.items()
        if asks_for_a_part(name) and any(form.type in ("integer", "number") for form in node.variants)
    ]


async def _partial_reads(
    graph: ToolGraph, write: Recipe, text: Text, views: list[PlannedCall]
) -> AsyncIterator[Finding]:
    explorer = graph.explorer
    trip = await _trip(explorer, write, text, views)
    if trip is None:
        return
    suspects = []
    for view, (read, change, _) in trip.seen.items():
        variations: list[JsonObject] = (
            [{}] if change is TextChange.GARBLED and write.step.operation is not SAMPLE_FILE else []
        )
        if change is TextChange.WHOLE:
            variations = [{name: number} for name in _parts_of(view.operation) for number in (20, 100, 5000)]
        for extra in variations:
            part = replace(view, extra=extra)
            with contextlib.suppress(Abandoned):
                read = await trip.attempt.do(aimed_at(part, trip.write.step))
                if not (read.worked and split_character(readings(read.exchange))):
                    yield ROUND_TRIP.held if read.worked else ROUND_TRIP.skipped("a partial read was refused")
                else:
                    suspects.append(part)
                    break
    await graph.undo(trip.attempt)
    if suspects:
        await explorer.restart()
    for part in suspects:
        if finding := await _split(explorer, write, text, part, whole_elsewhere=bool(trip.whole_in)):
            yield finding


async def _split(
    explorer: Explorer, write: Recipe, text: Text, part: PlannedCall, *, whole_elsewhere: bool
) -> Finding | None:
    """Reproduce a split character with as few lines as possible."""
    for middle in (wide_lines(8), wide_lines(30), text.middle):
        trip = await _trip(explorer, write, text._replace(middle=middle), [part])
        if trip and (split := split_character(readings((read := trip.best[0]).exchange))):
            how = f"read with {compact(part.extra)}" if part.extra else "read back"
            message = f"{how}, long multi-byte text has a character broken in two: {quote(split)}"
            subject = (part if whole_elsewhere else write.step).operation.name
            finding = ROUND_TRIP.broken(message, read.exchange, subject=subject, cause="split character")
            return trip.with_repro(finding, read, {"not": {"contains": "\ufffd"}})
    return None
