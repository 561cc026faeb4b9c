"""Finds hand-written counts of a server's tools, and distinguishes them from counts of something else."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mcproof.features.audit.prose import Line, is_history

_NUMBERS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
_NOUN = r"(?P<noun>tool|prompt|resource|action)s?"
_FILLER = r"(?:(?:MCP|available|built-in|different|distinct|total|powerful|specialized|specialised|comprehensive)\s+)*"
_COUNT = re.compile(
    rf"(?<![\w.,/#$~<>≤≈–-])(?P<number>\d{{1,3}}(?:,\d{{3}})?|{'|'.join(_NUMBERS)})(?P<plus>\+)?\**\s+\**{_FILLER}{_NOUN}\b"
    r"(?![/_-]|\s+(?:call|use|categor|group|definition|template|type|name|set|result|description|schema|famil|limit)"
    r"|(?<!s)\s+(?!(?:for|to|and|in|with|that|which)\b)\w)",
    re.IGNORECASE,
)
#: A heading such as `Tools (9)`.
_COUNTED_HEADING = re.compile(
    rf"^#+\W*(?:(?:all|available|MCP)\s+)*{_NOUN}\s*\((?P<number>\d{{1,4}})(?P<plus>\+)?(?:\s+(?:total|tools))?\)", re.I
)
_OVERVIEW = re.compile(rf"\W*(\w+ )?({_NOUN}|features|overview|about|capabilities|highlights)\W*", re.IGNORECASE)
#: Before a count, these words mark it as a part, a limit or an estimate.
_HEDGE = re.compile(
    r"\b(up to|than|over|under|about|around|roughly|nearly|approximately|least|most|limit\w*|max\w*|cap|capped|first"
    r"|last|top|other|another|these|those|only|just|adds?|added|if|when|with the|each|every|per|next|remaining|e\.g"
    r"|example|instead of|default|from|to|or|of the|of its"
    r"|same|both|between|uses?|using|calls?|needs?|takes?)\b[^.;:!?]*$",
    re.IGNORECASE,
)
_HEDGE_AFTER = re.compile(
    r"\W*(each|per|at a time|at once|or (more|fewer|less)|max\w*|below|above|by default|(that|which) )", re.I
)
#: Before a count, these words mark it as the total.
_WHOLE = re.compile(
    r"(\b(server|it)\s+(\w+ly\s+|now\s+)?(has|provides|exposes|offers|ships( with)?|includes"
    r"|registers|implements|comes with)"
    r"|\bserver\s+(with|providing|exposing|offering)|\btotal( of|:)?|^\W*(provides|exposes|offers))\W*$",
    re.IGNORECASE,
)


class StatedCount(NamedTuple):
    line: Line
    start: int
    #: The count as written, such as `9 tools`.
    text: str
    noun: str
    number: int
    #: The count is a minimum, such as `9+`.
    is_minimum: bool
    #: The sentence presents the count as the server's total.
    is_whole: bool


def wrong_counts(
    lines: Sequence[Line], totals: Mapping[str, int], *, only_whole: bool = False
) -> Iterator[StatedCount]:
    """Yield the wrong counts that claim to be the total, or that are the only one and stand where a total would."""
    counts = [stated for line in lines for stated in _counts_in(line) if stated.noun in totals]
    for stated in counts:
        total = totals[stated.noun]
        if stated.number == total or (stated.is_minimum and stated.number < total) or is_history(stated.line):
            continue
        is_alone = all(other.number == stated.number for other in counts if other.noun == stated.noun)
        headings = stated.line.headings
        is_placed = not only_whole and (len(headings) < 2 or bool(_OVERVIEW.fullmatch(headings[-1])))
        if stated.is_whole or (is_alone and is_placed and stated.text[0].isdigit() and stated.number > 1):
            yield stated


def _counts_in(line: Line) -> Iterator[StatedCount]:
    if heading := _COUNTED_HEADING.match(line.text):
        start, noun, number = heading.start("noun"), heading["noun"].lower(), int(heading["number"])
        is_top = len(line.headings) < 2
        yield StatedCount(line, start, line.text[start : heading.end()], noun, number, bool(heading["plus"]), is_top)
        return
    for found in _COUNT.finditer(f"{line.text} {line.after.strip()}"):
        before = f"{line.before} {line.text[: found.start()]}"[-120:]
        is_whole = bool(_WHOLE.search(before))
        hedge = _HEDGE.search(before)
        is_hedged = hedge and (not is_whole or hedge[1].lower() not in ("to", "from", "or", "over", "about"))
        if found.start() >= len(line.text) or is_hedged or _HEDGE_AFTER.match(found.string, found.end()):
            continue
        word = found["number"].lower()
        number = _NUMBERS.index(word) if word in _NUMBERS else int(word.replace(",", ""))
        text = " ".join(found[0].replace("*", "").split())
        yield StatedCount(line, found.start(), text, found["noun"].lower(), number, bool(found["plus"]), is_whole)
