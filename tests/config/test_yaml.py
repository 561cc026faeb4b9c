"""What YAML has beyond JSON: anchors, merges and tags, and the slips that people make in it."""

from pathlib import Path

import pytest

from mcproof.config.yaml import read_yaml
from mcproof.model.source import BadFiles, Source


def read(text):
    problems = []
    try:
        value, _ = read_yaml(Source(Path("s.yml"), text), problems)
    except BadFiles as error:
        value, problems = None, error.problems
    return value, [str(problem).partition("\n")[0] for problem in problems]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: &x [1, {b: 2}]\nc: *x", {"a": [1, {"b": 2}], "c": [1, {"b": 2}]}),
        ("- &x 1\n- *x\n- &y '1'\n- *y", [1, 1, "1", "1"]),
        ("[!!str 1, !!int '2', ! 3]", ["1", 2, "3"]),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: *a}", [{"x": 1, "y": 1}, {"y": 2, "x": 1}]),
        ("<<: [{x: first}, {x: second, y: 2}]", {"x": "first", "y": 2}),
        ("'<<': text", {"<<": "text"}),
        ("a: 1\n---\n", {"a": 1}),
        ("# nothing\n", None),
        ('a: ["\\ud83d\\ude00", "cut \\ud83d", 1]', {"a": ["😀", "cut \ud83d", 1]}),
    ],
)
def test_it_is_read_as_yaml_1_2_says(text, value):
    assert read(text) == (value, [])


def test_a_merged_member_keeps_its_place_and_its_spelling():
    merged = read("base: &base\n  version: 1.10\nmine:\n  <<: *base")[0]["mine"]
    assert (merged.key_place("version")[1:], merged.places["version"][1:]) == ((2, 3), (2, 12))
    assert merged.spellings == {"version": "1.10"}


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("a: !secret b", "1:4: unknown tag `!secret`", "in quotes"),
        ("a: *.py", "1:5: not valid YAML", ""),
        ("a: *py", "1:4: `*py` names no earlier anchor", "in quotes"),
        ("<<: [1]", "1:1: `<<` takes a mapping", "of them"),
        ("a: {{b}}", "1:5: a key must be text", "in quotes"),
        ("a: 1\n---\nb: 2", "3:1: a file holds one YAML document", "a second"),
        ('a: "\\d+"', "1:5: not valid YAML", "'single quotes'"),
        ("a: note: this", "1:8: not valid YAML", "in quotes"),
        ("a: [${b}]", "1:6: not valid YAML", '"${name}"'),
        ("```yaml\na: 1\n```", "1:1: not valid YAML", "belong to Markdown"),
        ("a:\xa01\nb: 2", "2:2: not valid YAML", "non-breaking space in it"),
        ("a: b\x07", "1:5: YAML cannot hold", "character"),
    ],
)
def test_a_slip_is_named_at_its_place(text, start, end):
    (problem,) = read(text)[1]
    assert problem.startswith(f"s.yml:{start}") and problem.endswith(end)
