"""Distinguishes the name of a tool that does not exist from an ordinary identifier, and reads lists of names."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

from mcproof.features.audit.prose import NAME, Line, Mention, is_history
from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.list_files import NAME_LIST, REASON, ListEntry, read_list
from mcproof.heuristics.tools import is_a_verb
from mcproof.heuristics.words import singular, split
from mcproof.model.catalog import LISTINGS, PROMPTS, TEMPLATES
from mcproof.model.values import as_list, as_object, as_text, objects_in, strings_in
from mcproof.schema.nodes import choices_of
from mcproof.schema.walk import subschemas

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


def read_reasons(path: Path | None) -> dict[str, ListEntry]:
    """Read a file of names, each with a reason. Raises UsageError."""
    return read_list(path, REASON, "NAME: the reason")


def read_mapping(path: Path | None) -> dict[str, ListEntry]:
    """Read a file of operations, each with a list of tool names. Raises UsageError."""
    return read_list(path, NAME_LIST, "OPERATION: TOOL")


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

    def unknown(self, lines: Sequence[Line]) -> Iterator[tuple[Line, Mention, str]]:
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

    def _looks_like_tool(self, name: str, nearby: Sequence[Line]) -> bool:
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
