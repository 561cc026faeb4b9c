"""The fast path for YAML gives what the full reader gives, or gives up."""

import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcproof.config.yaml import List, Map
from mcproof.config.yaml.full import read_fully
from mcproof.config.yaml.quick import read_quickly
from mcproof.model.source import Source

from support.properties import seeded

pytestmark = pytest.mark.property

WORDS = (
    *("a", "two words", "x[0].y", "http://h:1/p", "a#b", "${v}", "--flag", "é😀", "it's", "a,b", "1 2"),
    *("1", "-1", "1.10", "1e3", "0x1F", "true", "False", "null", "~", "on", "2026-01-01"),
    *('""', '"1"', '"a: b # c"', "'it''s'", "'\\d+'", '"a\\nb"'),
)
KEYS = ("a", "b", "name", "1", "true", "a.b-c", "$ref", "/path", '"q k"', "'s'")
MARKS = (*"[]{},:#?|>'\"\\%@`&*!-\t\n ", ": ", "- ", " #", "\n  ", "\n---\n", "<<: ", "\xa0", "\x85", "\u2028")


def inline(rng, depth=0):
    kind, count = rng.randrange(5) if depth < 3 else 4, rng.randrange(3)
    gap = rng.choice([", ", ",", " , "])
    if kind == 0:
        return "[" + gap.join(inline(rng, depth + 1) for _ in range(count)) + "]"
    if kind == 1:
        return "{" + gap.join(f"{key}: {inline(rng, depth + 1)}" for key in rng.sample(KEYS, count)) + "}"
    return rng.choice(WORDS)


def block(rng, depth=0):
    count, is_list = rng.randint(1, 3), rng.random() < 0.4
    for start in ["-"] * count if is_list else [f"{key}:" for key in rng.sample(KEYS, count)]:
        if depth > 2 or rng.random() < 0.6:
            yield f"{start} {inline(rng) if rng.random() < 0.9 else ''}{rng.choice(['', '', ' ', '  # why'])}"
        else:
            first, *rest = block(rng, depth + 1)
            indent = " " * (2 if is_list else rng.choice([0, 1, 2, 4]))
            yield from [f"- {first}"] if is_list else [start, indent + first]
            yield from (indent + line for line in rest)
        if rng.random() < 0.1:
            yield rng.choice(["", "# a comment", "      # another"])


def document(rng):
    """Half are spoilt, since taking a file that is no YAML would be as wrong as misreading one."""
    text = "\n".join(block(rng)) + rng.choice(["", "\n"])
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice([*MARKS, ""]) + text[at + rng.randrange(2) :]
    return text


def all_about(value):
    if isinstance(value, Map):
        members = [(key, value.key_place(key), value.places[key], all_about(each)) for key, each in value.items()]
        return members, value.spellings
    if isinstance(value, List):
        return value.places, value.spellings, [all_about(each) for each in value]
    return type(value), value


def is_read_quickly(text):
    source, problems = Source(Path("suite.yml"), text), []
    if (found := read_quickly(source)) is None:
        return False
    value, place = read_fully(source, problems)
    assert (all_about(found[0]), found[1], []) == (all_about(value), place, problems), text
    return True


@seeded
@given(st.integers(0, 2**32))
def test_the_two_readers_agree_on_every_value_and_place(seed):
    rng = random.Random(seed)
    assert sum(is_read_quickly(document(rng)) for _ in range(100)) > 5


def test_an_ordinary_suite_takes_the_fast_path():
    assert is_read_quickly("""\
---
servers:
  library: {command: [python, server.py, --port, 8000]}  # local

tools:
- name: a search finds the book
  args: {query: "emma", limit: 1.10}
  expect:
    - target: result.content[0].text
      matcher: {regex: '\\d+ books'}
""")


@pytest.mark.parametrize(
    "text",
    ["a: 1\na: 2", "a: b\n  c", "a: |\n  b", "a: &x 1\nb: *x", "a: [1,\n  2]", 'a: "\\n"', "a:\n\tb: 1", "a: b: c", ""],
)
def test_a_mistake_or_a_longer_value_is_left_to_the_full_reader(text):
    assert not is_read_quickly(text)
