"""Reads Markdown as lines of prose, each with its number, its headings, and the names that it mentions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from mcproof.features.pages.files import MARKER, STAMP, unfenced

NAME = r"[A-Za-z][A-Za-z0-9]*(?:(?:__?|[-.])[A-Za-z0-9]+)*"
_CALL = rf"({NAME})(?:\([^()`]*\))?"
_MARKED = re.compile(rf"(`+) ?{_CALL} ?\1(?!`)|(`+).*?\3|<code>{_CALL}</code>|\*\*{_CALL}\*\*")
# A description is not rendered, so its names are often bare or in quotes. Part of a path is not a name.
_BARE = re.compile(rf"(?<![\w./\\@$<{{:=-])({NAME})(?![\w/\\@=-]|\.\w|:\S)")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
#: The text before the name in a list of names: a bullet, a number, a table's edge or a heading's marks.
_LEAD = re.compile(r"(\s*(?:[-*+|]|\d+[.)]|#{1,6})?\s*(?:\d+\.\s*)?)(?:\*\*|\[|<\w+>)*")

_PAST_OR_FUTURE = re.compile(
    r"\b(renamed|renaming|deprecated|formerly|previously|no longer|(was|were|been|be) (removed|replaced|dropped|called)"
    r"|replaces|replaced by|superseded|used to be|legacy|planned|not yet|coming soon|there is no)\b|~~",
    re.IGNORECASE,
)
_HISTORY_HEADING = re.compile(
    r"change ?log|release notes|history\W*$|migrat(ing|ion guide)|upgrading|breaking|roadmap|planned|future|to-?do\W*$"
    r"|what's new|removed|renam|alias|deprecated|^\W*v?\d+\.\d+\.\d+",
    re.IGNORECASE,
)
_CONDITIONAL = re.compile(
    r"\b(experimental|opt-in|feature flag|(not|only) (available|listed|registered|exposed|offered)"
    r"|(available|listed|registered|exposed|offered|enabled) (only|when|if)|(when|if|unless) (\S+ is )?enabled"
    r"|disabled by default|requires (a |the )?client|requires `--)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Mention:
    name: str
    start: int
    end: int
    #: The name is marked as code. Bold is weaker evidence, since it is also used for plain words.
    is_code: bool


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    #: The headings above the line, outermost first.
    headings: tuple[str, ...]
    mentions: tuple[Mention, ...]
    #: The line before and the line after, where they carry on its paragraph.
    before: str = ""
    after: str = ""

    @property
    def with_neighbours(self) -> str:
        return f"{self.before} {self.text} {self.after}"

    @property
    def item(self) -> tuple[object, Mention] | None:
        """For a list item that starts with a name: a key that its siblings share, and that name."""
        lead = _LEAD.match(self.text)
        assert lead is not None
        if not self.mentions or not lead[1].strip() or self.mentions[0].start > lead.end():
            return None
        return (self.headings, re.sub(r"\d+", "1", lead[1])), self.mentions[0]


def lines_of(text: str, *, is_description: bool = False) -> Iterator[Line]:
    """Yield the lines of prose, leaving out fenced blocks, comments and text that mcproof generated."""
    if STAMP.match(text):
        return
    kept, generated = dict.fromkeys(range(text.count("\n") + 1), ""), False
    for index, line in unfenced(text.split("\n")):
        if marker := MARKER.fullmatch(line):
            generated = not marker[1]
        elif not generated:
            kept[index] = line
    visible = re.sub(r"<!--(?:.*?-->|.*)", lambda m: re.sub(r"[^\n]", " ", m[0]), "\n".join(kept.values()), flags=re.S)
    lines = visible.replace("\xa0", " ").split("\n")
    headings: dict[int, str] = {}
    for index, line in enumerate(lines):
        heading = _HEADING.match(line)
        if heading:
            headings = {level: title for level, title in headings.items() if level < len(heading[1])}
        if line.strip():
            mentions = tuple(_bare_mentions(line) if is_description else _marked_mentions(line))
            before = lines[index - 1] if index and _continues(lines[index - 1], line) else ""
            after = lines[index + 1] if index + 1 < len(lines) and _continues(line, lines[index + 1]) else ""
            yield Line(index + 1, line, tuple(headings.values()), mentions, before, after)
        if heading:
            headings[len(heading[1])] = heading[2]


def _continues(line: str, following: str) -> bool:
    return not _HEADING.match(line) and not re.match(r"\s*(?:[-*+]\s|\d+[.)]\s|[|#]|$)", following)


def _marked_mentions(line: str) -> Iterator[Mention]:
    for found in _MARKED.finditer(line):
        if name := found[2] or found[4] or found[5]:
            yield Mention(name, found.start(), found.end(), is_code=not found[5])


def _bare_mentions(line: str) -> Iterator[Mention]:
    for found in _BARE.finditer(line):
        start, end = found.span()
        is_quoted = start > 0 and line[start - 1] in "`'\"" and line[end : end + 1] == line[start - 1]
        if is_quoted or re.search(r"_|[a-z][A-Z]", found[1]):
            yield Mention(found[1], start - is_quoted, end + is_quoted, is_code=is_quoted)


def is_history(line: Line) -> bool:
    """Whether the line describes the past or the future."""
    return bool(_PAST_OR_FUTURE.search(line.with_neighbours)) or any(map(_HISTORY_HEADING.search, line.headings))


def is_conditional(line: Line) -> bool:
    """Whether the line may describe a tool that is listed only for some clients or settings."""
    return any(map(_CONDITIONAL.search, (line.with_neighbours, *line.headings[1:])))
