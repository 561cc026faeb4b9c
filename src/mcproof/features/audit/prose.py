"""Reads Markdown as prose, and finds the tool names and the counts of tools in it.

A tool's name must be distinguished from an ordinary identifier, and a total from a count of something else.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from mcproof.display.markdown import unfenced
from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.pages.files import MARKER, STAMP
from mcproof.heuristics.tools import is_a_verb
from mcproof.heuristics.words import singular, split
from mcproof.model.catalog import LISTINGS, PROMPTS, TEMPLATES
from mcproof.model.values import as_list, as_object, as_text, objects_in, strings_in
from mcproof.schema.nodes import choices_of
from mcproof.schema.walk import subschemas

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

_OTHER_NOUNS = (
    "function|method|helper|class|variable|setting|option|flag|field|key|column|table|parameter|argument|property"
    "|event|scope|permission|toolset|module|package|script|command|endpoint|fixture|hook|job"
)
_OTHER_NOUN_AFTER = re.compile(rf"\**\s+({_OTHER_NOUNS})s?\b|\s*[=:]\s*`?(true|false|\d)", re.IGNORECASE)
_OTHER_NOUN_BEFORE = re.compile(rf"\b({_OTHER_NOUNS})s?:?\s+\**$", re.IGNORECASE)
#: Scopes and the like are named just as tools are, and come in lists.
_LOOK_ALIKES = re.compile(r"\b(scopes?|permissions|toolsets?)\b", re.IGNORECASE)
_TOOL_AFTER = re.compile(r"\**\s+(MCP\s+)?tool\b(?!s|-|\s+(?:argument|parameter|annotation|field|option|hint))")
_TOOL_BEFORE = re.compile(r"\b[Tt]ool(\s+(named|called))?\s+\**$")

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


@dataclass(frozen=True)
class Mention:
    name: str
    start: int
    end: int
    #: The name is marked as code. Bold is weaker evidence, since it is also used for plain words.
    is_code: bool


@dataclass(frozen=True)
class ProseLine:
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


def lines_of(text: str, *, is_description: bool = False) -> Iterator[ProseLine]:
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
            yield ProseLine(index + 1, line, tuple(headings.values()), mentions, before, after)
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


def is_history(line: ProseLine) -> bool:
    """Whether the line describes the past or the future."""
    return bool(_PAST_OR_FUTURE.search(line.with_neighbours)) or any(map(_HISTORY_HEADING.search, line.headings))


def is_conditional(line: ProseLine) -> bool:
    """Whether the line may describe a tool that is listed only for some clients or settings."""
    return any(map(_CONDITIONAL.search, (line.with_neighbours, *line.headings[1:])))


def prefixes_of(names: Collection[str]) -> set[str]:
    """Return the first words that a third or more of the names share, such as the `git` of `git_log`."""
    firsts = Counter(words[0] for words in map(split, names) if len(words) > 1)
    return {word for word, number in firsts.items() if number >= max(2, len(names) / 3)}


def _style(name: str) -> str:
    """Summarise a name's style: its separators, and whether it has a capital at the start or further on."""
    marks = "".join(sorted(set(name) & set("_-.")))
    return marks + ("A" if name[:1].isupper() else "a" if re.search("[A-Z]", name) else "")


class CatalogNames:
    """The style of a catalog's tool names, and every other name that the catalog defines."""

    def __init__(self, catalog: SavedCatalog, action_argument: str) -> None:
        self.actions = {
            (name, a) for name, tool in catalog.tools.items() for a in choices_of(tool.input_schema, action_argument)
        }
        compound = {action for _, action in self.actions if len(split(action)) > 1}
        self.names = {name: split(name) for name in sorted({*catalog.tools, *compound}) if split(name)}
        self._styles = {_style(name) for name, words in self.names.items() if len(words) > 1}
        self._prefixes = {word for word in prefixes_of(self.names) if not is_a_verb(word)}
        self._one_word_styles = {_style(name) for name, words in self.names.items() if len(words) == 1}
        self._nouns = {singular(words[-1]) for words in self.names.values() if len(words) > 1 and is_a_verb(words[0])}
        self._own_name = "".join(split(catalog.about("name")))
        self._known = {*self.names, *(f"{tool}.{action}" for tool, action in self.actions), *_other_names(catalog)}

    def unknown(self, lines: Sequence[ProseLine]) -> Iterator[tuple[ProseLine, Mention, str]]:
        """Yield each mention of a tool that does not exist, with the nearest real name if one is near."""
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
                    means_tool = self._could_be_tool(mention) or (
                        mention.is_code and _style(mention.name) in self._one_word_styles
                    )
                elif _TOOL_AFTER.match(after) or _TOOL_BEFORE.search(before):
                    means_tool = self._could_be_tool(mention)
                elif _OTHER_NOUN_AFTER.match(after) or _OTHER_NOUN_BEFORE.search(before):
                    means_tool = False
                else:
                    means_tool = self._looks_like_tool(mention.name, lines[max(index - 4, 0) : index + 1])
                if means_tool and not is_history(line):
                    yield line, mention, "".join(get_close_matches(mention.name, self.names, 1, 0.75))

    def _has_style(self, name: str) -> bool:
        return _style(name) in self._styles and len(split(name)) > 1

    def _could_be_tool(self, mention: Mention) -> bool:
        """Whether a name is plausible as a tool's, given that the text around it presents it as one."""
        return self._has_style(mention.name) or (mention.is_code and self._is_near(split(mention.name)))

    def _looks_like_tool(self, name: str, nearby: Sequence[ProseLine]) -> bool:
        """Whether a name looks like a tool's with no help from the text around it."""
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
        is_noun = any(other[1:] == words for other in self.names.values())
        return is_a_verb(words[0]) and not is_noun and singular(words[-1]) in self._nouns

    def _is_near(self, words: tuple[str, ...]) -> bool:
        """Whether a tool's name differs only in word order, plurals, one typo or one misspelt word."""
        stems, joined = sorted(map(singular, words)), "".join(words)
        return any(
            stems == sorted(map(singular, other))
            or (len(joined) > 5 and _is_typo(joined, "".join(other)))
            or _is_misspelling(words, other)
            for other in self.names.values()
        )


def _shared_length(one: str, other: str) -> int:
    """Return the length of the common prefix."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _is_typo(one: str, other: str) -> bool:
    """Whether the texts differ by one added, dropped or changed letter, or by two swapped letters."""
    same = _shared_length(one, other)
    one, other = one[same:], other[same:]
    return one[1:] in (other, other[1:]) or other[1:] == one or (one[:2] == other[1::-1] and one[2:] == other[2:])


def _is_misspelling(words: tuple[str, ...], other: tuple[str, ...]) -> bool:
    """Whether the verb is the same and one other word differs only in its last two letters, as `graf` and `graph`."""
    differing = [pair for pair in zip(words, other, strict=False) if pair[0] != pair[1]]
    if len(words) != len(other) or len(differing) != 1 or words[0] != other[0] or not is_a_verb(words[0]):
        return False
    return _shared_length(*differing[0]) >= max(3, max(map(len, differing[0])) - 2)


def _other_names(catalog: SavedCatalog) -> Iterator[str]:
    """Yield the names of arguments, fields, enum values, prompts and resources."""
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


class StatedCount(NamedTuple):
    line: ProseLine
    start: int
    #: The count as written, such as `9 tools`.
    text: str
    noun: str
    number: int
    #: The count is a minimum, such as `9+`.
    is_minimum: bool
    #: The sentence presents the count as the server's total.
    is_whole: bool


def wrong_counts(lines: Sequence[ProseLine], totals: Mapping[str, int], *, only_whole: bool) -> Iterator[StatedCount]:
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


def _counts_in(line: ProseLine) -> Iterator[StatedCount]:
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
