"""The page of guarantees: the titles of the tests that passed, from mcproof's report or from any JUnit XML."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, auto
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from mcproof.display.kinds import suite_of
from mcproof.display.markdown import heading, words
from mcproof.model.errors import UsageError
from mcproof.model.results import XFAIL, Report, Verdict

_FUNCTION = re.compile(r"(?:test|Test)(?:_+|(?=[A-Z0-9]))(\w+?)(?:\(.*\))?(?:\[.*\])?(?:@\S+)?", re.DOTALL)
_METHOD = re.compile(r"(\w+?)(?:\([\w, \[\].]*\)(?:\[\d+\])?)?")
_CAMEL_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

INTRODUCTION = "Each line is the title of a test that passed, and is true for as long as that test passes."


class TitleOutcome(IntEnum):
    """A test's outcome. Of several runs under one title, the highest decides."""

    SKIPPED = auto()
    PASSED = auto()
    #: A known failure: the title is untrue, though the run passes.
    EXPECTED_TO_FAIL = auto()
    FAILED = auto()


class Title(NamedTuple):
    file: str
    text: str


TitleRun = tuple[Title, TitleOutcome]


def outcomes(runs: Iterable[TitleRun]) -> dict[Title, TitleOutcome]:
    """Return each title's outcome, sorted by title, since a parallel run reports in any order."""
    found = dict(sorted(runs, key=lambda run: run[1]))
    return {title: found[title] for title in sorted(found, key=lambda t: (t.file, t.text.casefold(), t.text))}


def is_among(file: str, globs: Sequence[str]) -> bool:
    """Whether the file matches a glob, or is in a folder that does."""
    globs = [glob.replace("\\", "/").removeprefix("./").rstrip("/") for glob in globs]
    return any(fnmatchcase(file, glob) or fnmatchcase(file, f"{glob}/*") for glob in globs)


def runs_of_report(report: Report) -> Iterator[TitleRun]:
    """Yield the runs of the report's tests, leaving out the results of rules."""
    for result in report.results:
        if result.location is not None:
            title = Title(suite_of(result), " ".join(result.name.split()))
            if result.verdict in (Verdict.FAIL, Verdict.ERROR):
                yield title, TitleOutcome.EXPECTED_TO_FAIL if result.baselined else TitleOutcome.FAILED
            elif XFAIL in result.measures:
                yield title, TitleOutcome.EXPECTED_TO_FAIL
            else:
                yield title, TitleOutcome.PASSED if result.verdict is Verdict.PASS else TitleOutcome.SKIPPED


def runs_of_junit(path: Path) -> list[TitleRun]:
    """Read the runs in a JUnit XML file. Raises UsageError."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UsageError(f"{path}: not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag not in ("testsuites", "testsuite"):
        raise UsageError(f"{path}: not JUnit XML, which starts with <testsuites> or <testsuite>, not <{root.tag}>")
    is_mcproof = root.get("name") == "mcproof"
    return [
        (
            _mcproof_title(case) if is_mcproof else Title(_file_of(case, suite), title_of(case.get("name", ""))),
            _outcome(case),
        )
        for suite in root.iter()
        for case in suite.iterfind("testcase")
        # In mcproof's own XML, a case with no file is a rule.
        if case.get("name", "").strip()
        and (not is_mcproof or case.get("file") or _outcome(case) is TitleOutcome.FAILED)
    ]


def _mcproof_title(case: ElementTree.Element) -> Title:
    """Return a title from mcproof's XML, without the matrix cell and number that distinguish runs of one test."""
    name = re.sub(r"( \[[^\[\]]*\])?( #\d+)?$", "", case.attrib["name"], count=1)
    return Title(case.get("classname", ""), " ".join(name.split()))


def _outcome(case: ElementTree.Element) -> TitleOutcome:
    if case.find("failure") is not None or case.find("error") is not None or case.get("status") in ("failed", "fail"):
        return TitleOutcome.FAILED
    if (skipped := case.find("skipped")) is not None:
        return TitleOutcome.EXPECTED_TO_FAIL if "xfail" in skipped.get("type", "") else TitleOutcome.SKIPPED
    not_run = case.get("status", "").lower() in ("notrun", "disabled", "skipped", "pending")
    return TitleOutcome.SKIPPED if not_run else TitleOutcome.PASSED


def _file_of(case: ElementTree.Element, suite: ElementTree.Element) -> str:
    """Find the test's file. JUnit XML has no standard, so each runner puts it in another place, if anywhere."""
    classname, suite_name = case.get("classname", "").strip(), suite.get("name", "")
    if file := case.get("file") or suite.get("file") or suite.get("filepath"):
        return _relative(file)
    if suite_name == "pytest":
        # pytest writes `tests.unit.test_a`, then any classes. A module that fails to load is in `name`.
        module = re.sub(r"(\.[A-Z]\w*)+$", "", classname or case.get("name", ""))
        is_python = not re.search(r"\.ya?ml$", module)
        return module.replace(".", "/") + ".py" if is_python else module
    # jest-junit repeats the title there, and node:test always writes `test`.
    names_file = classname not in ("", "test", case.get("name", "").strip())
    return _relative(classname if names_file else suite_name or "tests")


def _relative(file: str) -> str:
    here = os.getcwd().replace("\\", "/").rstrip("/")  # noqa: PTH109 - only text is compared
    return file.replace("\\", "/").removeprefix(f"{here}/").removeprefix("./")


def title_of(name: str) -> str:
    """Turn a function's name into words, without `test` and parameters. A title that is already words is kept."""
    name = " ".join(name.split())
    function, slash, subtest = name.partition("/") if re.fullmatch(r"Test\w+/\S+", name) else (name, "", "")
    found = _FUNCTION.fullmatch(function) or _METHOD.fullmatch(function)
    if found is None:
        return name
    is_snake = "_" in found[1] and not found[1][0].isupper()
    words = (found[1] if is_snake else _CAMEL_BOUNDARY.sub("_", found[1])).replace("_", " ").split()
    if not is_snake:
        words = [word.lower() if word[1:].islower() or word == "A" else word for word in words]
    return " ".join(words) + (f": {subtest.replace('_', ' ')}" if slash else "")


def title_problem(title: str) -> str:
    """Explain why the title is not a plain sentence, or return an empty string."""
    words = title.split()
    if len(words) < 3:
        return "it has fewer than three words"
    first, second = words[0].lower(), words[1].lower()
    if first in ("test", "tests", "should", "check", "checks") and second in ("that", "if", "whether"):
        return f"it starts with `{words[0]} {words[1]}`"
    if first == "should":
        return "it starts with `should`, and has no subject"
    if re.fullmatch(r"A|[A-Z][a-z]+", words[0]):
        return "it starts with a capital"
    return f"it ends in `{title[-1]}`" if title[-1] in ".!?:" else ""


def render(titles: Sequence[Title], globs: Sequence[str], level: int) -> str:
    """Write a heading for each file that `globs` select, and a line for each title. Raises UsageError."""
    for glob in globs:
        if not any(is_among(title.file, [glob]) for title in titles):
            raise UsageError(f"no test passed in a file that matches {glob}")
    parts = [] if globs else [INTRODUCTION]
    for file, group in groupby(titles, lambda title: title.file):
        if not globs or is_among(file, globs):
            parts += [heading(level, words(file)), "\n".join(f"- {words(title.text)}" for title in group)]
    return "\n\n".join(parts) + "\n"
