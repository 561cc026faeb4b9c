"""`audit docs`: the names and counts in documents, held against the server's catalog."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from mcproof.features.audit.names import CatalogNames, Line, ListEntry, is_conditional, is_history, lines_of
from mcproof.features.catalog.saved import SavedCatalog
from mcproof.features.findings import Check, report_of
from mcproof.model.catalog import LISTINGS, PROMPTS, RESOURCES, TEMPLATES
from mcproof.model.errors import NothingSelected, UsageError
from mcproof.model.files import read_text
from mcproof.model.results import Report, Result, Verdict
from mcproof.model.text import count
from mcproof.model.values import as_text, objects_in
from mcproof.schema.walk import subschemas

# Finds hand-written counts of a server's tools, and tells them from counts of something else.


_NUMBERS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
]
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
#: Before a count, these say that it is of a part, a limit or a guess.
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
#: And these, that it is of them all.
_WHOLE = re.compile(
    r"(\b(server|it)\s+(\w+ly\s+|now\s+)?(has|provides|exposes|offers|ships( with)?|includes"
    r"|registers|implements|comes with)"
    r"|\bserver\s+(with|providing|exposing|offering)|\btotal( of|:)?|^\W*(provides|exposes|offers))\W*$",
    re.IGNORECASE,
)


class Figure(NamedTuple):
    line: Line
    start: int
    #: As it is written, such as `9 tools`.
    text: str
    noun: str
    number: int
    #: It is written `9+`.
    is_least: bool
    #: Its sentence says that it counts all that the server has.
    is_whole: bool


def wrong_figures(lines: Sequence[Line], totals: Mapping[str, int], *, only_whole: bool = False) -> Iterator[Figure]:
    """A count is judged if it claims the whole, or if it is the only one and stands where a total would."""
    figures = [figure for line in lines for figure in _figures(line) if figure.noun in totals]
    for figure in figures:
        total = totals[figure.noun]
        if figure.number == total or (figure.is_least and figure.number < total) or is_history(figure.line):
            continue
        is_alone = all(other.number == figure.number for other in figures if other.noun == figure.noun)
        headings = figure.line.headings
        is_placed = not only_whole and (len(headings) < 2 or bool(_OVERVIEW.fullmatch(headings[-1])))
        if figure.is_whole or (is_alone and is_placed and figure.text[0].isdigit() and figure.number > 1):
            yield figure


def _figures(line: Line) -> Iterator[Figure]:
    if heading := _COUNTED_HEADING.match(line.text):
        text = line.text[heading.start("noun") : heading.end()]
        is_top = len(line.headings) < 2
        yield Figure(
            line,
            heading.start("noun"),
            text,
            heading["noun"].lower(),
            int(heading["number"]),
            bool(heading["plus"]),
            is_top,
        )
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
        yield Figure(line, found.start(), text, found["noun"].lower(), number, bool(found["plus"]), is_whole)


# `audit docs`: names and counts in documents, and in the server's own descriptions, against its catalog.


_FIX = "Correct the text. If it tells of something else, name it with --allow, or with its reason in --allowlist."
NAME_EXISTS = Check("docs.name-exists", "each tool that a text names is in the catalog", _FIX)
COUNT_RIGHT = Check("docs.count-right", "each hand-written count is the catalog's", _FIX)
ALLOWLIST_USED = Check("docs.allowlist-used", "each entry of the allowlist is needed")
CHECKS = (NAME_EXISTS, COUNT_RIGHT, ALLOWLIST_USED)

_SUFFIXES = (".md", ".mdx", ".markdown")


def read_documents(paths: Sequence[Path]) -> dict[str, str]:
    """The text of each file, and of the Markdown files in each folder. Raises UsageError."""
    files: list[Path] = []
    for path in paths:
        found = [] if os.path.isdir(path) else [path]  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        for parent, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
            found += [Path(parent, name) for name in sorted(names) if name.lower().endswith(_SUFFIXES)]
        if not found:
            raise UsageError(f"{path} has no Markdown file")
        files += found
    return {file.as_posix(): read_text(file) for file in files}


def audit_docs(
    documents: Mapping[str, str],
    catalog: SavedCatalog,
    allowed: Sequence[str] = (),
    allowlist: Mapping[str, ListEntry] | None = None,
    action_argument: str = "action",
) -> Report:
    """Raises NothingSelected."""
    if not catalog.tools:
        raise NothingSelected(f"{catalog.label} lists no tools to hold the documents to.")
    vocabulary, allowlist = CatalogNames(catalog, action_argument), allowlist or {}
    totals = {"tool": len(catalog.tools), **({"action": len(vocabulary.actions)} if vocabulary.actions else {})}
    totals |= {"prompt": len(catalog.named(PROMPTS))} if catalog.tells_of(PROMPTS) else {}
    # With templates, there is no one way to count resources.
    if catalog.named(RESOURCES) and not catalog.named(TEMPLATES):
        totals["resource"] = len(catalog.named(RESOURCES))
    descriptions = list(dict.fromkeys(_descriptions(catalog)))
    found = [result for file, text in documents.items() for result in _in_text(file, text, vocabulary, totals)]
    for name, text in descriptions:
        found += _in_text(name, text, vocabulary, totals, is_description=True)
    # What one sentence calls conditional is so wherever it is named.
    doubts = {words for words, result in found if result.verdict is Verdict.INCONCLUSIVE}
    results, used = [], set()
    for words, result in found:
        globs = [glob for glob in (*allowed, *allowlist) if fnmatchcase(words, glob)]
        used.update(globs)
        if not globs and (words not in doubts or result.verdict is Verdict.INCONCLUSIVE):
            results.append(result)
    results += [
        ALLOWLIST_USED.result(Verdict.NOTE, key, f"these files did not need `{key}` to be allowed", str(entry.place))
        for key, entry in allowlist.items()
        if key not in used
    ]
    remark = f"{count(len(documents), 'file')} and {count(len(descriptions), 'description')} read."
    return report_of(catalog.label, (NAME_EXISTS, COUNT_RIGHT), results, [remark])


def _in_text(
    where: str, text: str, vocabulary: CatalogNames, totals: Mapping[str, int], *, is_description: bool = False
) -> Iterator[tuple[str, Result]]:
    """Each problem in order, with the words that an allowlist would name."""
    lines = list(lines_of(text, is_description=is_description))
    found: list[tuple[int, int, str, Result]] = []
    for line, mention, nearest in vocabulary.unknown(lines):
        verdict, problem = Verdict.FAIL, f"`{mention.name}` is not in the catalog"
        if is_conditional(line):
            verdict, problem = Verdict.INCONCLUSIVE, f"{problem}, and may be listed only on some condition."
        else:
            problem += f". Did you mean `{nearest}`?" if nearest else "."
        found.append((line.number, mention.start, mention.name, NAME_EXISTS.result(verdict, mention.name, problem)))
    for figure in wrong_figures(lines, totals, only_whole=is_description):
        problem = f'"{figure.text}" is wrong: the catalog has {count(totals[figure.noun], figure.noun)}.'
        found.append((figure.line.number, figure.start, figure.text, COUNT_RIGHT.broken(figure.text, problem)))
    for number, start, words, result in sorted(found, key=lambda problem: problem[:2]):
        if is_description:
            yield words, replace(result, subject=where, message=f"In the server's own words: {result.message}")
        else:
            yield words, replace(result, location=f"{where}:{number}:{start + 1}")


def _descriptions(catalog: SavedCatalog) -> Iterator[tuple[str, str]]:
    """Each text that a model reads, with what it is about."""
    texts = [("instructions", catalog.part("instructions"))]
    for listing in LISTINGS.values():
        for name, item in catalog.named(listing).items():
            inner = [node for key in ("inputSchema", "outputSchema") for _, node in subschemas(item.get(key))]
            texts += [(name, part.get("description")) for part in (item, *inner, *objects_in(item.get("arguments")))]
    return ((name, text) for name, text in texts if as_text(text).strip())
