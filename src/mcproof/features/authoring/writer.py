"""The suite writer. It turns plain data into a new suite, or adds it to a suite that exists.

`init`, `init --from` and `--save` produce the data. Its values are already spelt as a suite must have them.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcproof.config.yaml import Map, flow, read_yaml
from mcproof.explore.explorer.expectations import has_outcome
from mcproof.model.errors import UsageError
from mcproof.model.files import read_text, write_atomically
from mcproof.model.source import BadFiles, Problem, Source
from mcproof.model.templates import as_words, escaped
from mcproof.model.values import Json, JsonObject, as_list, as_object, map_strings, objects_in
from mcproof.schema.build import TOKEN_DIGITS

#: The section for a test of one call, by the key that names what is called.
SECTION_OF = {"tool": "tools", "resource": "resources", "prompt": "prompts"}
#: The fix for a finding may be to accept the call or to refuse it, so only the rule decides.
ANY_OUTCOME = has_outcome("success", "refused")
SAVED_TOKEN = re.compile(r"(?<=mcproof[-_])\$\{run_id\}([0-9a-f]{4})")
_WAIVER_COMMENT = "Its call breaks this today, as `mcproof check` shows. Remove the line once that is fixed."
#: The line that opens a list with an item on each line, or a list with no items.
_BLOCK_LIST = re.compile(r"([^:]+: *(?:&\S+)?)(?: *\[ *\]| *null| *~)?((?: +#.*)? *)")
#: Outside `{...}`, YAML needs no quotes for brackets.
_BARE_TARGET = re.compile(r"[A-Za-z][\w.*\[\]-]*", re.ASCII)


@dataclass
class DraftTest:
    section: str
    name: str
    #: Each step's keys. A test has exactly one step, unless its section is `scenarios`.
    steps: list[JsonObject]
    skip: str = ""
    #: The rules that its own calls break. Every other test still guards against them.
    waive: list[str] = field(default_factory=list)
    enforce: list[str] = field(default_factory=list)
    server: str = ""
    tags: list[str] = field(default_factory=list)
    #: Written on the line above the test.
    comment: str = ""
    #: Written at the end of the test's last line.
    end_comment: str = ""
    commented_out: bool = False

    def as_json(self) -> JsonObject:
        """Returns the test's keys, in the order that they are written."""
        call = {"steps": self.steps} if self.section == "scenarios" else dict(self.steps[0])
        body = {key: call.pop(key) for key in ("steps", "expect") if key in call}
        rules = _given(waive=self.waive, enforce=self.enforce)
        labels = _given(server=self.server, tags=self.tags)
        return {"name": self.name, **_given(skip=self.skip), **call, **rules, **body, **labels}


def _given(**keys: object) -> JsonObject:
    return {key: value for key, value in keys.items() if value}


def listing_test(tool_names: list[str]) -> DraftTest:
    """Returns a test that the server lists these tools."""
    assertion = {"target": "result.tools[*].name", "matcher": {"subset": tool_names}}
    return DraftTest("requests", "the tools are all there", [{"method": "tools/list", "expect": [assertion]}])


def unique_name(name: str, taken: set[str]) -> str:
    """Returns the name, numbered if it is in `taken`, and adds it there."""
    chosen = next(text for n in range(1, len(taken) + 2) if (text := f"{name} ({n})" if n > 1 else name) not in taken)
    taken.add(chosen)
    return chosen


def suite_text(
    header: str, servers: Mapping[str, JsonObject], tests: Sequence[DraftTest] = (), stubs: JsonObject | None = None
) -> str:
    """Returns a whole suite. Its sections are in the order of their first tests."""
    lines = [f"# {header}", *([*_key_lines({"stubs": stubs}), ""] if stubs else ()), "servers:"]
    for name, settings in servers.items():
        lines += [f"  {flow(name)}:", *(f"    {key}: {flow(value)}" for key, value in settings.items())]
    for section, own in _by_section(tests).items():
        lines += _section_lines(section, own)
    return "\n".join(lines) + "\n"


def _by_section(tests: Iterable[DraftTest]) -> dict[str, list[DraftTest]]:
    sections: dict[str, list[DraftTest]] = {}
    for test in tests:
        sections.setdefault(test.section, []).append(test)
    return sections


def _section_lines(section: str, tests: Sequence[DraftTest]) -> list[str]:
    is_empty = all(test.commented_out for test in tests)
    return ["", f"# {section}:" if is_empty else f"{section}:", *_indented(_test_lines(tests))]


def _test_lines(tests: Iterable[DraftTest]) -> Iterator[str]:
    for test in tests:
        if test.comment:
            yield f"# {test.comment}"
        lines = _list_item(_key_lines(test.as_json()))
        if test.end_comment:
            lines[-1] += f"  # {test.end_comment}"
        yield from _indented(lines, "# " if test.commented_out else "")


def _key_lines(keys: JsonObject) -> Iterator[str]:
    """Lays out a test or a step: a line for each key, and for each step and assertion under one."""
    for key, value in keys.items():
        if key == "waive":
            yield f"# {_WAIVER_COMMENT}"
        if key == "expect" and isinstance(short := short_form(value), dict):
            yield "expect:"
            for target, matcher in short.items():
                yield from _indented(_assertion_lines(target, matcher))
        elif key in ("steps", "parallel", "expect", "routes"):
            yield f"{key}:"
            for item in value:
                yield from _indented(_list_item([flow(item)] if key in ("expect", "routes") else _key_lines(item)))
        elif key == "stubs":
            yield "stubs:"
            for name, stub in value.items():
                yield from _indented([f"{name}:", *_indented(_key_lines(stub))])
        else:
            yield f"{key}: {flow(value)}"


def short_form(expect: Json) -> Json:
    """Returns a list of assertions as a mapping by target, unless a target has two or an assertion has options."""
    assertions, short = as_list(expect), {}
    for each in assertions:
        if as_object(each).keys() != {"target", "matcher"} or len(target := as_words(each["target"])) > 200:
            return expect
        matcher = as_object(each["matcher"])
        is_scalar = matcher.keys() == {"exact"} and not isinstance(matcher["exact"], dict | list)
        short[target] = matcher["exact"] if is_scalar else matcher
    return short if short and len(short) == len(assertions) else expect


def assertion_line(assertion: JsonObject) -> str:
    """Returns an assertion as one line to put under `expect`."""
    short = short_form([assertion])
    return _line(*short.popitem()) if isinstance(short, dict) else f"- {flow(assertion)}"


def _line(target: str, matcher: Json) -> str:
    return f"{target if _BARE_TARGET.fullmatch(target) else flow(target)}: {flow(matcher)}"


def _assertion_lines(target: str, matcher: Json) -> list[str]:
    """An assertion takes one line, except that a list of names has a line for each."""
    names = as_list(as_object(matcher).get("subset"))
    if not names or len(matcher) > 1 or not all(isinstance(name, str) for name in names):
        return [_line(target, matcher)]
    return [_line(target, {}).removesuffix(" {}"), "  subset:", *(f"    - {flow(name)}" for name in names)]


def _list_item(lines: Iterable[str]) -> list[str]:
    first, *rest = lines
    return [f"- {first}", *_indented(rest)]


def _indented(lines: Iterable[str], indent: str = "  ") -> list[str]:
    return [indent + line for line in lines]


def _parse_suite(path: Path, text: str) -> Map:
    """Raises UsageError."""
    problems: list[Problem] = []
    document = read_yaml(Source(path, text), problems)[0]
    if problems:
        raise BadFiles(problems)
    if not isinstance(document, Map):
        raise UsageError(f"{path} is not a suite, and was left as it is. Name another file.")
    return document


class SuiteText:
    """A suite to add tests to. All that it holds stays as it was written.

    Raises UsageError if the text is no suite, or is laid out so that no test can be added.
    """

    def __init__(self, path: Path, text: str) -> None:
        self.text, self._path = text, path
        self._document = document = _parse_suite(path, text)
        self._lines = text.removesuffix("\n").split("\n")
        self.servers = as_object(document.get("servers"))
        #: The items of every top-level list, and so the tests of every section.
        self.tests = [test for section in document.values() for test in objects_in(section)]
        for key in document:
            place = document.key_place(key)
            is_inline = key in ("tools", "scenarios") and not _BLOCK_LIST.fullmatch(self._lines[place.line - 1])
            if place.column > 1 or is_inline:
                raise UsageError(f"{place}: tests can be added only to YAML in block style. Name another file.")

    def write_with(self, tests: Sequence[DraftTest]) -> None:
        """Writes the file, with each of these tests at the end of its section. Raises UsageError."""
        document, lines, sections = self._document, list(self._lines), _by_section(tests)
        starts = {key: document.key_place(key).line - 1 for key in document}
        last = next((at for at in range(max(starts.values()), len(lines)) if lines[at] in ("...", "---")), len(lines))
        for key in sorted(sections.keys() - starts.keys(), reverse=True):
            lines[last:last] = _section_lines(key, sections[key])
        for key in sorted(filter(sections.get, starts), key=starts.__getitem__, reverse=True):
            start = starts[key]
            end = min((other for other in starts.values() if other > start), default=last)
            while not lines[end - 1].strip() or lines[end - 1].startswith("#"):
                end -= 1
            indent = next((item[1] for line in lines[start:end] if (item := re.match(r"( *)-( |$)", line))), "  ")
            lines[start] = lines[start] if document[key] else _BLOCK_LIST.sub(r"\1\2", lines[start], count=1)
            lines[end:end] = _indented(_test_lines(sections[key]), indent)
        ending = "\r\n" if self._path.is_file() and b"\r\n" in self._path.read_bytes() else "\n"
        write_atomically(self._path, ending.join([*lines, ""]), self._require_nothing_lost)

    def _require_nothing_lost(self, draft: Path) -> None:
        new = _parse_suite(draft, read_text(draft))
        for key, old in self._document.items():
            if old and old != (as_list(new.get(key))[: len(old)] if isinstance(old, list) else new.get(key)):
                raise UsageError(f"its `{key}` would change")


def suite_steps(
    repro: Iterable[JsonObject], marks: dict[str, str], *, any_last_outcome: bool = False
) -> list[JsonObject]:
    """Spells a sequence of calls as a scenario's steps.

    `marks` maps each generated token to a replacement that is new in each run, since a server may keep its data.
    """

    def renewed(text: str) -> str:
        return TOKEN_DIGITS.sub(lambda mark: marks.setdefault(mark[0], f"${{run_id}}{len(marks):04x}"), text)

    groups: list[list[JsonObject]] = []
    for step in repro:
        groups += [] if step.get("parallel") and groups else [[]]
        groups[-1].append(step)
    steps = []
    for group in groups:
        any_outcome = any_last_outcome and group is groups[-1]
        calls = [map_strings(_suite_step(step, any_outcome=any_outcome), renewed) for step in group]
        steps.append({"parallel": calls} if len(calls) > 1 else calls[0])
    return steps


def _suite_step(step: JsonObject, *, any_outcome: bool) -> JsonObject:
    params = step.get("template") or map_strings(step["params"], escaped)
    call: JsonObject = {"method": step["method"]}
    if step["method"] == "tools/call":
        call = {"tool": params["name"], "args": params["arguments"]}
    elif step["method"] == "resources/read":
        call = {"resource": params["uri"]}
    expected = step.get("expect") or ([ANY_OUTCOME] if any_outcome or step.get("refused") else [])
    return call | {key: value for key, value in (("capture", step.get("capture")), ("expect", expected)) if value}
