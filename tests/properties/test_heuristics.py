"""The guesses read a server's text, so none may raise or take more than linear time, whatever the text."""

import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcproof import heuristics
from mcproof.heuristics.objections import objections_in
from mcproof.heuristics.stack_traces import stack_traces

from support.properties import seeded, text_of

pytestmark = pytest.mark.property

MARKS = (*" \n\t'\"`\\([{}]):,|/.-*#=_1aA", ": ", "\n ", "a.", "a ", "a,", "9" * 30, '{"a":', "٣", "²", "\ud800", "\0")


def readers_in(module):
    """The public functions that need nothing but texts, each with how many."""
    for name, function in inspect.getmembers(module, lambda each: inspect.isfunction(inspect.unwrap(each))):
        needed = [each for each in inspect.signature(function).parameters.values() if each.default is each.empty]
        if function.__module__ == module.__name__ and name[0] != "_" and {each.annotation for each in needed} == {str}:
            yield function, len(needed)


def read_every_way(readers, text, other):
    for function, count in readers:
        for place in range(count):
            result = function(*[other] * place, text, *[other] * (count - place - 1))
            list(result) if isinstance(result, Iterator) else None


def phrases_of(module):
    """What the module looks for is in its own patterns."""
    patterns = (each.pattern for each in vars(module).values() if isinstance(each, re.Pattern))
    patterns = (each if isinstance(each, str) else each.decode() for each in patterns)
    return sorted({phrase for each in patterns for phrase in re.findall(r"(?<!\\)[A-Za-z][A-Za-z ']+", each)})


MODULES = [importlib.import_module(f"mcproof.heuristics.{m.name}") for m in pkgutil.iter_modules(heuristics.__path__)]
READERS = {module: found for module in MODULES if (found := list(readers_in(module)))}


@pytest.mark.parametrize("module", READERS, ids=lambda module: module.__name__.rpartition(".")[2])
def test_any_text_can_be_read(module):
    pieces = (*MARKS, *phrases_of(module))

    @seeded
    @given(text_of(*pieces, most=25), text_of(*pieces, most=2))
    def read(text, other):
        read_every_way(READERS[module], text, other)

    assert READERS[module]
    read()


@pytest.mark.corpus
def test_long_repetitive_text_is_read_to_the_end():
    # In a process of its own, so that it can be ended. At this length, quadratic time is minutes for one text.
    paths = [path for path in sys.path if path]
    program = f"import runpy, sys; sys.path[:0] = {paths!r}; runpy.run_path({__file__!r}, run_name='__main__')"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


NAMES = st.from_regex(r"[a-z][a-z_]{2,8}", fullmatch=True)
FRAMES = st.lists(st.tuples(st.lists(NAMES, min_size=1, max_size=3), st.integers(1, 10**6)), min_size=1, max_size=4)
#: For each suffix: what comes before the frames, a frame, and what comes after them.
TRACES = {
    "py": ("Traceback (most recent call last):\n", '  File "{}", line {}, in work\n    go()\n', "KeyError: {}\n"),
    "js": ("TypeError: {}\n", "    at work ({}:{}:7)\n", ""),
    "go": ("panic: {}\n\ngoroutine 1 [running]:\n", "main.work()\n\t{}:{} +0x1d\n", ""),
}


@seeded
@given(st.sampled_from(sorted(TRACES)), FRAMES, NAMES, st.lists(NAMES, max_size=3))
def test_a_trace_among_other_lines_gives_back_its_message_and_frames(suffix, frames, message, noise):
    places = [(f"{Path('/', *parts).as_posix()}.{suffix}", line) for parts, line in frames]
    before, frame, after = TRACES[suffix]
    printed = "".join(frame.format(*place) for place in (reversed(places) if suffix == "py" else places))
    log = "".join(f"INFO {each}\n" for each in noise)
    (trace,) = stack_traces(log + before.format(message) + printed + after.format(message) + log)
    assert [(each.file, each.line) for each in trace.frames] == places and message in trace.text


@seeded
@given(NAMES, st.integers(1, 10**6), NAMES)
def test_a_rust_panic_gives_back_its_message_and_place(name, line, message):
    (trace,) = stack_traces(f"thread 'main' panicked at src/{name}.rs:{line}:5:\n{message}\n")
    assert trace.frames[0][:2] == (f"src/{name}.rs", line) and message in trace.text


@seeded
@given(
    NAMES.map("x_{}".format),
    st.sampled_from(
        ["'{}' is a required property", "Missing required argument: {}", "{}\n  Field required [type=missing]"]
    ),
)
def test_an_objection_names_the_argument_that_the_refusal_does(name, wording):
    assert (name,) in [path for each in objections_in(wording.format(name)) for path in each.paths]


if __name__ == "__main__":
    for module, readers in READERS.items():
        phrases = phrases_of(module)
        for piece in (" ", "\n", "a", "A", "1", "a.", "a ", "(", '"', *phrases[:: len(phrases) // 3 + 1]):
            read_every_way(readers, piece * (100_000 // len(piece)) + "!", "value")
