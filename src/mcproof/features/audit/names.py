"""Tool names in prose, and the short files of names that users write for an audit."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from mcproof.config.forms import Form, ListOf, Then, member
from mcproof.config.scalars import TEXT, Scalar
from mcproof.config.variables import Scope
from mcproof.config.yaml import Map, read_yaml
from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.pages.files import MARKER, STAMP, unfenced
from mcproof.heuristics.tools import is_a_verb
from mcproof.heuristics.words import singular, split
from mcproof.model.catalog import LISTINGS, PROMPTS, TEMPLATES
from mcproof.model.files import read_text
from mcproof.model.source import BadFiles, Place, Problem, Source
from mcproof.model.values import as_list, as_object, as_text, objects_in, strings_in
from mcproof.schema.nodes import choices_of
from mcproof.schema.walk import subschemas

# Reads Markdown as lines of prose, each with its place, its section, and the names that it sets off as code.


NAME = r"[A-Za-z][A-Za-z0-9]*(?:(?:__?|[-.])[A-Za-z0-9]+)*"
_CALL = rf"({NAME})(?:\([^()`]*\))?"
_MARKED = re.compile(rf"(`+) ?{_CALL} ?\1(?!`)|(`+).*?\3|<code>{_CALL}</code>|\*\*{_CALL}\*\*")
# A description is not rendered, so its names are as often bare or in quotes. What is part of a path is no name.
_BARE = re.compile(rf"(?<![\w./\\@$<{{:=-])({NAME})(?![\w/\\@=-]|\.\w|:\S)")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
#: What comes before the name in a list of names: a bullet, a number, a table's edge or a heading's marks.
_LEAD = re.compile(r"(\s*(?:[-*+|]|\d+[.)]|#{1,6})?\s*(?:\d+\.\s*)?)(?:\*\*|\[|<\w+>)*")


@dataclass(frozen=True)
class Mention:
    name: str
    start: int
    end: int
    #: It is set off as code. Bold is weaker, since that is also used for plain words.
    is_code: bool


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    #: The headings that it is under, outermost first.
    headings: tuple[str, ...]
    mentions: tuple[Mention, ...]
    #: The line before and the line after, where they carry on its paragraph.
    before: str = ""
    after: str = ""

    @property
    def item(self) -> tuple[object, Mention] | None:
        """If it starts with a name as an item of a list does: what its siblings share with it, and that name."""
        lead = _LEAD.match(self.text)
        assert lead is not None
        if not self.mentions or not lead[1].strip() or self.mentions[0].start > lead.end():
            return None
        return (self.headings, re.sub(r"\d+", "1", lead[1])), self.mentions[0]


def lines_of(text: str, *, is_description: bool = False) -> Iterator[Line]:
    """Fenced blocks, comments and what mcproof generated are left out."""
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
            mentions = tuple(_bare(line) if is_description else _marked(line))
            before = lines[index - 1] if index and _carries_on(lines[index - 1], line) else ""
            after = lines[index + 1] if index + 1 < len(lines) and _carries_on(line, lines[index + 1]) else ""
            yield Line(index + 1, line, tuple(headings.values()), mentions, before, after)
        if heading:
            headings[len(heading[1])] = heading[2]


def _carries_on(line: str, following: str) -> bool:
    return not _HEADING.match(line) and not re.match(r"\s*(?:[-*+]\s|\d+[.)]\s|[|#]|$)", following)


def _marked(line: str) -> Iterator[Mention]:
    for found in _MARKED.finditer(line):
        if name := found[2] or found[4] or found[5]:
            yield Mention(name, found.start(), found.end(), is_code=not found[5])


def _bare(line: str) -> Iterator[Mention]:
    for found in _BARE.finditer(line):
        start, end = found.span()
        is_quoted = start > 0 and line[start - 1] in "`'\"" and line[end : end + 1] == line[start - 1]
        if is_quoted or re.search(r"_|[a-z][A-Z]", found[1]):
            yield Mention(found[1], start - is_quoted, end + is_quoted, is_code=is_quoted)


# The short files that users write for an audit: a mapping of names to reasons, or to other names.


class ListEntry(NamedTuple):
    value: Any
    place: Place


def _tidy(text: str, place: Place) -> str:
    return " ".join(text.split())


_REASON = Scalar("a reason, in words", {}, lambda v: v if isinstance(v, str) and v.strip() else None, literal=True)
_NAMES = ListOf(Then(Scalar("a name", {}, TEXT.convert, literal=True), _tidy), or_one=True, may_be_empty=False)


def read_reasons(path: Path | None) -> dict[str, ListEntry]:
    """Raises UsageError."""
    return _read(path, _REASON, "NAME: the reason")


def read_mapping(path: Path | None) -> dict[str, ListEntry]:
    """Each value is a list of names. Raises UsageError."""
    return _read(path, _NAMES, "OPERATION: TOOL")


def _read(path: Path | None, form: Form, shape: str) -> dict[str, ListEntry]:
    if path is None:
        return {}
    problems: list[Problem] = []
    document, place = read_yaml(Source(path, read_text(path)), problems)
    document = Map.at(place, {}) if document is None else document
    if not isinstance(document, Map):
        raise BadFiles([Problem(place, f"expected lines of the form `{shape}`")])
    scope = Scope(problems, literal=True)
    entries = {
        _tidy(key, place): ListEntry(member(form, document, key, scope), document.key_place(key)) for key in document
    }
    if problems:
        raise BadFiles(problems)
    return entries


# What the names of one server's tools have in common.


def prefixes_of(names: Collection[str]) -> set[str]:
    """The first words that a third or more of the names have, as a server's own mark: the `git` of `git_log`."""
    firsts = Counter(words[0] for words in map(split, names) if len(words) > 1)
    return {word for word, number in firsts.items() if number >= max(2, len(names) / 3)}


# Tells the name of a tool that does not exist from an ordinary identifier.


_OF_ANOTHER_TIME = re.compile(
    r"\b(renamed|renaming|deprecated|formerly|previously|no longer|(was|were|been|be) (removed|replaced|dropped|called)"
    r"|replaces|replaced by|superseded|used to be|legacy|planned|not yet|coming soon|there is no)\b|~~",
    re.IGNORECASE,
)
_HISTORY = re.compile(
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
_OTHER_THINGS = (
    "function|method|helper|class|variable|setting|option|flag|field|key|column|table|parameter|argument|property"
    "|event|scope|permission|toolset|module|package|script|command|endpoint|fixture|hook|job"
)
_CALLED_OTHERWISE = re.compile(rf"\**\s+({_OTHER_THINGS})s?\b|\s*[=:]\s*`?(true|false|\d)", re.IGNORECASE)
_OTHERWISE_CALLED = re.compile(rf"\b({_OTHER_THINGS})s?:?\s+\**$", re.IGNORECASE)
#: These are named just as tools are, and come in lists.
_LOOK_ALIKES = re.compile(r"\b(scopes?|permissions|toolsets?)\b", re.IGNORECASE)
_CALLED_A_TOOL = re.compile(r"\**\s+(MCP\s+)?tool\b(?!s|-|\s+(?:argument|parameter|annotation|field|option|hint))")
_TOOL_CALLED = re.compile(r"\b[Tt]ool(\s+(named|called))?\s+\**$")


def is_history(line: Line) -> bool:
    """Whether it tells of what was, or of what is to come."""
    sentence = f"{line.before} {line.text} {line.after}"
    return bool(_OF_ANOTHER_TIME.search(sentence)) or any(map(_HISTORY.search, line.headings))


def is_conditional(line: Line) -> bool:
    """Whether it may tell of a tool that only some clients or settings are offered."""
    return any(map(_CONDITIONAL.search, (f"{line.before} {line.text} {line.after}", *line.headings[1:])))


def _style(name: str) -> str:
    """The separators in a name, and whether it has capitals where it starts, or further on."""
    marks = "".join(sorted(set(name) & set("_-.")))
    return marks + ("A" if name[:1].isupper() else "a" if re.search("[A-Z]", name) else "")


class CatalogNames:
    """What a catalog's names look like, and every other word that it gives a meaning."""

    def __init__(self, catalog: SavedCatalog, action_argument: str) -> None:
        self.actions = {
            (name, a) for name, tool in catalog.tools.items() for a in choices_of(tool.input_schema, action_argument)
        }
        compound = {action for _, action in self.actions if len(split(action)) > 1}
        self.names = {name: split(name) for name in sorted({*catalog.tools, *compound}) if split(name)}
        self._styles = {_style(name) for name, words in self.names.items() if len(words) > 1}
        self._prefixes = {word for word in prefixes_of(self.names) if not is_a_verb(word)}
        self._bare = {_style(name) for name, words in self.names.items() if len(words) == 1}
        self._nouns = {singular(words[-1]) for words in self.names.values() if len(words) > 1 and is_a_verb(words[0])}
        self._own_name = "".join(split(catalog.about("name")))
        self._known = {*self.names, *(f"{tool}.{action}" for tool, action in self.actions), *_other_names(catalog)}

    def unknown(self, lines: Sequence[Line]) -> Iterator[tuple[Line, Mention, str]]:
        """Each mention of a tool that is not there, with the nearest name that is, if one is near."""
        items = [item for line in lines if (item := line.item)]
        sizes = Counter(siblings for siblings, _ in items)
        tools = Counter(siblings for siblings, mention in items if mention.name in self.names)
        for index, line in enumerate(lines):
            item = line.item
            for mention in line.mentions:
                if mention.name in self._known:
                    continue
                before = f"{line.before} {line.text[: mention.start]}"[-40:]
                after = f"{line.text[mention.end : mention.end + 40]} {line.after}"
                if item and item[1] is mention and tools[item[0]] >= max(2, sizes[item[0]] * 0.6):
                    is_meant = self._could_be_tool(mention) or (mention.is_code and _style(mention.name) in self._bare)
                elif _CALLED_A_TOOL.match(after) or _TOOL_CALLED.search(before):
                    is_meant = self._could_be_tool(mention)
                elif _CALLED_OTHERWISE.match(after) or _OTHERWISE_CALLED.search(before):
                    is_meant = False
                else:
                    is_meant = self._looks_like_tool(mention.name, lines[max(index - 4, 0) : index + 1])
                if is_meant and not is_history(line):
                    yield line, mention, "".join(get_close_matches(mention.name, self.names, 1, 0.75))

    def _has_style(self, name: str) -> bool:
        return _style(name) in self._styles and len(split(name)) > 1

    def _could_be_tool(self, mention: Mention) -> bool:
        """For a name that its surroundings say is a tool's."""
        return self._has_style(mention.name) or (mention.is_code and self._is_near(split(mention.name)))

    def _looks_like_tool(self, name: str, nearby: Sequence[Line]) -> bool:
        """For a name that stands alone."""
        words = split(name)
        # A server's name, its package's and its command's are often those of its tools, spelt another way.
        if not self._has_style(name) or "".join(words) in self._own_name or {"mcp", "server"} & {words[0], words[-1]}:
            return False
        if self._is_near(words):
            return True
        if any(_LOOK_ALIKES.search(line.text) for line in nearby if line.headings == nearby[-1].headings):
            return False
        if words[0] in self._prefixes:
            return is_a_verb(words[1]) or is_a_verb(words[-1])
        # `pull_requests` starts with a verb, and is a thing, as `list_pull_requests` shows.
        is_thing = any(other[1:] == words for other in self.names.values())
        return is_a_verb(words[0]) and not is_thing and singular(words[-1]) in self._nouns

    def _is_near(self, words: tuple[str, ...]) -> bool:
        """The same words in another order or number, or one slip of the keys away, or with one word misspelt."""
        stems, joined = sorted(map(singular, words)), "".join(words)
        return any(
            stems == sorted(map(singular, other))
            or (len(joined) > 5 and _is_slip(joined, "".join(other)))
            or _is_misspelling(words, other)
            for other in self.names.values()
        )


def _shared_start(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _is_slip(one: str, other: str) -> bool:
    """One letter more, less or other, or two swapped."""
    same = _shared_start(one, other)
    one, other = one[same:], other[same:]
    return one[1:] in (other, other[1:]) or other[1:] == one or (one[:2] == other[1::-1] and one[2:] == other[2:])


def _is_misspelling(words: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """The same verb, and one other word that starts alike and ends at most two letters on, as `graf` for `graph`."""
    differing = [pair for pair in zip(words, other, strict=False) if pair[0] != pair[1]]
    if len(words) != len(other) or len(differing) != 1 or words[0] != other[0] or not is_a_verb(words[0]):
        return False
    return _shared_start(*differing[0]) >= max(3, max(map(len, differing[0])) - 2)


def _other_names(catalog: SavedCatalog) -> Iterator[str]:
    """Arguments, fields, the values of enums, prompts and resources."""
    for listing in LISTINGS.values():
        yield from (as_text(item.get("name")) for item in catalog.named(listing).values())
    for prompt in catalog.named(PROMPTS).values():
        yield from (as_text(argument.get("name")) for argument in objects_in(prompt.get("arguments")))
    for template in catalog.named(TEMPLATES):
        yield from re.findall(NAME, template)
    for tool in catalog.tools.values():
        for _, node in (*subschemas(tool.input_schema), *subschemas(tool.output_schema)):
            yield from as_object(node.get("properties"))
            yield from strings_in([as_list(node.get("enum")), node.get("const"), node.get("default")])
