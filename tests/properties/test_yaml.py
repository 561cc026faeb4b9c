import json
from pathlib import Path

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from mcproof.config.yaml import List, Map, read_yaml
from mcproof.config.yaml import flow as in_one_line
from mcproof.model.source import BadFiles, Source
from mcproof.model.values import same

from support.properties import json_values, seeded, text_of

pytestmark = pytest.mark.property

PIECES = (
    *"[]{},:#?|>'\"\\%@`\t\n",
    "\n  ",
    ": ",
    "- ",
    "a",
    "a: ",
    "&x ",
    "*x",
    "<<: ",
    "!!int ",
    "!a ",
    "---\n",
    "1e3",
)
documents = st.lists(json_values(st.text() | text_of(*PIECES, "\\u", "d83d", "😀", "on", most=4)), max_size=3)


class Quoting(yaml.SafeDumper):
    """PyYAML writes YAML 1.1, in which `1e3` is text with no quotes."""


Quoting.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"'))


def read(text):
    problems = []
    value, _ = read_yaml(Source(Path("suite.yml"), text), problems)
    return value, problems


def keys_in(value):
    if isinstance(value, Map):
        yield from ((key, value.key_place(key)) for key in value)
    for item in value.values() if isinstance(value, Map) else value if isinstance(value, List) else ():
        yield from keys_in(item)


@seeded
@given(documents, st.sampled_from([None, 2, "\t"]))
@example(["\\😀", "\\ud83d\\ude00"], None)
def test_json_is_read_as_json_reads_it(document, indent):
    text = json.dumps(document, indent=indent)
    value, problems = read(text)
    assert same(value, json.loads(text)) and not problems


@seeded
@given(json_values(st.text(st.characters(categories=["L", "Cc", "P", "S", "Z"])) | text_of(*PIECES)))
@example({"x" * 1100: "cut \ud83d", "é" * 600: ["\ude00", "\\ud83d", "😀"], "<<": 1})
def test_what_we_write_reads_back(document):
    value, problems = read(f"a: {in_one_line(document)}")
    assert same(value, {"a": document}) and not problems


@seeded
@given(json_values(), st.booleans())
def test_what_another_library_writes_reads_back(document, flow):
    value, problems = read(yaml.dump(document, Dumper=Quoting, default_flow_style=flow))
    assert same(value, document) and not problems


@seeded
@given(json_values(st.text("abc", min_size=1, max_size=3)), st.booleans())
def test_each_key_knows_where_it_was_written(document, flow):
    text = yaml.safe_dump(document, default_flow_style=flow)
    for key, place in keys_in(read(text)[0]):
        assert text.split("\n")[place.line - 1][place.column - 1 :].startswith(f"{key}:")


@seeded
@given(text_of(*PIECES, "\\u", "d83d", "\\ude00", "\\U", "FFFFFFFF", "%TAG ", "\x85", "\u2028", most=16))
def test_any_text_is_json_values_or_problems_that_have_a_place(text):
    try:
        value, problems = read(text)
        json.dumps(value, allow_nan=False)
    except BadFiles as error:
        problems = error.problems
    assert all(str(problem).startswith("suite.yml:") for problem in problems)
