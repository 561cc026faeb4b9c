"""Reads what a description or a refusal says that a value should be."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from mcproof.heuristics.words import START, words_of
from mcproof.model.values import Json

_QUOTED = re.compile(r"""(?<!\w)(?:'([^'\n]{1,80})'|\\?"([^"\n\\]{1,80})\\?"|`([^`\n]{1,80})`)(?!\w)""")
_LIST_OPENING = re.compile(
    r"""(?:one\ of|(?:valid|available|supported|allowed|possible|accepted|known)(?:\ \w+){0,3}?\s*(?::|\ are|\ is)
    |options?\s*(?::|\ are)|choose\ from|expected|(?:must|should|can)\ be|\buse\b|\btry\b|did\ you\ mean
    |e\.g\.|for\ example|such\ as|\blike\b|examples?\s*:|defaults?(?:\ to|\ is|\s*:))[:,\s]*
    (?P<list>(?:[^\n.]|\.(?=\S)|\n\s*(?=[-*•])){1,400})""",
    re.VERBOSE | re.IGNORECASE,
)
#: `(left, right or center)` and `: left|right`.
_BARE_LIST = re.compile(r"[(:]\s*([\w.+-]+(?:\s*(?:,|\||/|,? or)\s*[\w.+-]+)+)\s*(?:[).\n]|$)")
_EXAMPLES = re.compile(r"e\.g|example|such as|\blike\b|\betc\b|\.\.\.", re.IGNORECASE)
_SEPARATOR = re.compile(r"(?:(?:(?<!\s)\s*+,\s++|(?<!\s)\s++)(?:or|and)\s|[,|;]|\n[^\S\n]*+[-*•])\s*+")
_NUMBER = r"(-?\d{1,9}(?:\.\d+)?)"
_RANGE = re.compile(rf"between {_NUMBER} and {_NUMBER}|(?<![\w.-]){_NUMBER} ?(?:-|–|\.\.|to) ?{_NUMBER}(?![\w-])")
_BOUND = re.compile(
    rf"(?:at least|at most|greater than|less than|more than|exactly|equal to|{START}m(?:in|ax)\w*|[<>]=?) ?{_NUMBER}"
)
_LEAST_LENGTH = re.compile(
    r"(?:at least|fewer than|minimum(?: length)?(?: of| is)?|>=?) ?(\d{1,4}) char", re.IGNORECASE
)
_MISSING_THING = re.compile(
    r"not[ _]found|no such|(?:not|n't) exist|out of (?:range|bounds)|\bunknown\b|\bfirst\b|\bempty\b|\bno \w+"
    rf"|{START}ENOENT|wrong (?:kind|type)|not be found|"
    r"invalid \w*[ _]?(?:index|id)\b|not (?:been )?(?:open|loaded|connected|initiali[sz]ed)|mismatch",
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"(?<![\w/.])\.[a-z][a-z0-9]{1,5}\b(?!/)")
_MOST_VALUES = 12


def values_in(text: str) -> list[str]:
    """Return the values that a text offers: those that it lists or gives as examples, and then all that it quotes."""
    text, found = text[:4000], []
    for listed in (*(match["list"] for match in _LIST_OPENING.finditer(text)), *_BARE_LIST.findall(text)):
        items = [item.rstrip().strip(" \t-*•[](){}:") for item in _SEPARATOR.split(listed)]
        found += _quoted(listed) or [item for item in items if item and " " not in item and len(item) < 60]
    return list(dict.fromkeys([*found, *_quoted(text)]))[:_MOST_VALUES]


def words_listed_in(description: str) -> list[str]:
    """Return the values of a description that lists all that are allowed, as opposed to giving examples."""
    values = [] if _EXAMPLES.search(description) else values_in(description)
    return values if len(values) > 1 and all(re.fullmatch(r"[\w-]+", value) for value in values) else []


def _quoted(text: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTED.findall(text)]


def numbers_in(text: str) -> Iterator[float]:
    """Yield the numbers that a text's ranges and bounds suggest."""
    bounds = [float(each) for match in _RANGE.findall(text[:4000]) for each in match if each]
    for number in (*bounds, *(float(each) + step for each in _BOUND.findall(text[:4000]) for step in (0, 1, -1))):
        yield int(number) if number.is_integer() else number


def json_in(text: str) -> Iterator[Json]:
    """Yield the JSON objects and arrays that a text shows as examples."""
    decoder, end = json.JSONDecoder(), 0
    for opening in list(re.finditer(r"[\[{]", text[:8000]))[:50]:
        with suppress(ValueError, RecursionError):
            if opening.start() >= end:
                value, end = decoder.raw_decode(text, opening.start())
                yield from [value] if value else ()


def least_length(text: str) -> int:
    return max(map(int, _LEAST_LENGTH.findall(text[:4000])), default=0)


def paragraph_about(name: str, description: str) -> str:
    """Return what a tool's description says of a parameter, as the `Args:` of a docstring do."""
    pattern = rf"^([ \t]*)[-*]? ?[`*]*{re.escape(name)}[`*]*(?: \([^)\n]*\))? ?[:–-](.*(?:\n\1[ \t]+\S.*)*)"
    return match[2].strip() if (match := re.search(pattern, description[:8000], re.MULTILINE)) else ""


def mentions(text: str, name: str) -> bool:
    """Whether the text names a parameter or a tool, however it spells the name."""
    words = words_of(name)
    return (
        bool(words)
        and re.search(r"(?<![a-z])" + r"s?[\W_]?".join(map(re.escape, words)) + r"s?(?![a-z])", text.lower())
        is not None
    )


def lacks_something(text: str) -> bool:
    """Whether a refusal says that something has to be made or done first."""
    return bool(_MISSING_THING.search(text, 0, 2000))


def wants_a_relative_path(text: str) -> bool:
    return bool(
        re.search(r"relative|outside|traversal|not (?:be )?absolute path|separator|denied", text, re.IGNORECASE)
    )


def suffixes_in(text: str) -> list[str]:
    return list(dict.fromkeys(_SUFFIX.findall(text[:8000])))
