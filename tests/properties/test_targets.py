import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcproof.expect.targets import Target
from mcproof.model.paths import EVERY, Missing, parse_path, show_path

from support.properties import json_values, seeded, text_of

pytestmark = pytest.mark.property

keys = text_of(*"a.[]*$'\"\\ -0", most=4)
steps = st.lists(keys | st.integers(-5, 5) | st.just(EVERY), max_size=5)
written = text_of(*"$.[]*?@()'\"\\:,0a ", "..", "-1", "==", "&&", "!", "length(", "match(", "1e999", "9" * 20, "json")


def leaves(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))


@seeded
@given(keys, steps)
def test_any_path_that_is_shown_can_be_typed_back(first, rest):
    assert parse_path(show_path([first, *rest])) == (first, *rest)


@seeded
@given(json_values(keys), st.booleans())
def test_every_part_of_a_value_is_found_by_its_path_also_inside_text(value, as_text):
    held = json.dumps([value]) if as_text else [value]
    for path, part in leaves(value, ("json", 0)):
        assert Target(show_path(path)).find({"json": lambda: held}) == part


@seeded
@given(json_values(st.text("ab.* ", max_size=3)))
def test_a_plain_path_and_a_query_agree(value):
    for path, part in leaves(value, ("json",)):
        query = "$" + "".join(f"[{json.dumps(step)}]" for step in path)
        assert Target(query).find({"json": lambda: value}) == part


@seeded
@given(st.sampled_from(["", "json", "$", "$.json", "$.json[?"]), written, json_values(keys), st.booleans())
def test_any_text_is_refused_or_is_a_target_that_finds_or_misses(start, text, value, in_each):
    try:
        target = Target(start + text)
    except ValueError as error:
        assert start + text in str(error)
        return
    with contextlib.suppress(Missing):
        found = target.find({"json": lambda: value}, in_each=in_each)
        assert isinstance(found, list) or not target.is_plural
