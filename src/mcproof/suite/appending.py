"""Adds tests to a suite's text, and leaves all that is there as it was written."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mcproof.config.yaml import Map, read_yaml
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text, write_atomically
from mcproof.model.source import BadFiles, Problem, Source
from mcproof.model.values import as_list, as_object, objects_in
from mcproof.suite.tests import SECTIONS

#: The line that opens a list with an item on each line, or a list with no items.
_BLOCK_LIST = re.compile(r"([^:]+: *(?:&\S+)?)(?: *\[ *\]| *null| *~)?((?: +#.*)? *)")


def parse_suite(path: Path, text: str) -> Map:
    """Raises UsageError."""
    problems: list[Problem] = []
    document = read_yaml(Source(path, text), problems)[0]
    if problems:
        raise BadFiles(problems)
    if not isinstance(document, Map):
        raise UsageError(f"{path} is not a suite, and was left as it is. Name another file.")
    return document


class SuiteText:
    """Raises UsageError if the text is no suite, or is laid out so that no test can be added."""

    def __init__(self, path: Path, text: str) -> None:
        self.text, self._path = text, path
        self._document = document = parse_suite(path, text)
        self._lines = text.removesuffix("\n").split("\n")
        self.servers = as_object(document.get("servers"))
        self.tests = [test for section in SECTIONS for test in objects_in(document.get(section))]
        for key in document:
            place = document.key_place(key)
            is_inline = key in ("tools", "scenarios") and not _BLOCK_LIST.fullmatch(self._lines[place.line - 1])
            if place.column > 1 or is_inline:
                raise UsageError(f"{place}: tests can be added only to YAML in block style. Name another file.")

    def write_with(self, sections: Mapping[str, Sequence[str]]) -> None:
        """Each section's lines are list items with no indentation. Raises UsageError."""
        document, lines = self._document, list(self._lines)
        starts = {key: document.key_place(key).line - 1 for key in document}
        last = next((at for at in range(max(starts.values()), len(lines)) if lines[at] in ("...", "---")), len(lines))
        for key, items in sections.items():
            if items and key not in starts:
                lines[last:last] = ["", f"{key}:", *(f"  {line}" for line in items)]
        for key in sorted(filter(sections.get, starts), key=starts.__getitem__, reverse=True):
            start = starts[key]
            end = min((other for other in starts.values() if other > start), default=last)
            while not lines[end - 1].strip() or lines[end - 1].startswith("#"):
                end -= 1
            indent = next((item[1] for line in lines[start:end] if (item := re.match(r"( *)-( |$)", line))), "  ")
            lines[start] = lines[start] if document[key] else _BLOCK_LIST.sub(r"\1\2", lines[start], count=1)
            lines[end:end] = [indent + line for line in sections[key]]
        ending = "\r\n" if self._path.is_file() and b"\r\n" in self._path.read_bytes() else "\n"
        write_atomically(self._path, ending.join([*lines, ""]), self._require_nothing_lost)

    def _require_nothing_lost(self, draft: Path) -> None:
        new = parse_suite(draft, read_text(draft))
        for key, old in self._document.items():
            if old and old != (as_list(new.get(key))[: len(old)] if isinstance(old, list) else new.get(key)):
                raise UsageError(f"its `{key}` would change")
