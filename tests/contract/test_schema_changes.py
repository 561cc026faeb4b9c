"""Which changes of a schema are breaking. Another validator judges each example."""

import jsonschema
import pytest

from mcproof.features.diff.schemas import compare_schemas

TEXT, WHOLE, NUMBER = {"type": "string"}, {"type": "integer"}, {"type": "number"}


def holding(inner, **more):
    return {"type": "object", "properties": {"v": inner}, **more}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def shape(kind, size):
    return {"type": "object", "properties": {"kind": {"const": kind}, size: NUMBER}, "required": ["kind", size]}


def tree(name):
    node = {"type": "object", "properties": {"name": name, "children": array({"$ref": "#/$defs/node"})}}
    return {**holding({"$ref": "#/$defs/node"}), "$defs": {"node": node}}


def told(old, new, *verdicts, is_input=True):
    return [c.text for c in compare_schemas(old, new, is_input=is_input) if c.verdict in (verdicts or [c.verdict])]


NARROWINGS = [
    ({"type": ["string", "null"]}, TEXT, "`v` can no longer be null"),
    (NUMBER, WHOLE, "`v` can no longer be a fraction"),
    ({}, {"type": ["string", "number", "object", "array", "null"]}, "`v` can no longer be a boolean"),
    ({"enum": ["a", "b"]}, {"enum": ["a"]}, '`v` can no longer be "b"'),
    ({"enum": [1, True]}, {"enum": [1]}, "`v` can no longer be true"),
    (TEXT, {"enum": ["a", "b"]}, '`v` must now be "a" or "b"'),
    (WHOLE, {"const": 1}, "`v` must now be 1"),
    (WHOLE | {"maximum": 100}, WHOLE | {"maximum": 50}, "`v`: maximum was 100, and is 50"),
    (NUMBER | {"minimum": 0}, NUMBER | {"exclusiveMinimum": 0}, "`v`: minimum was 0, and is 0 (exclusive)"),
    (NUMBER | {"minimum": 1}, NUMBER | {"minimum": 1, "multipleOf": 1}, "`v` now has multipleOf 1"),
    (TEXT, TEXT | {"maxLength": 5}, "`v` now has maxLength 5"),
    (TEXT, TEXT | {"minLength": 1}, "`v` now has minLength 1"),
    (TEXT, TEXT | {"pattern": "^[a-z]+$"}, '`v` now has pattern "^[a-z]+$"'),
    (array(TEXT), array(TEXT, minItems=1), "`v` now has minItems 1"),
    (array(TEXT, uniqueItems=True), array(TEXT, uniqueItems=True, maxItems=2), "`v` now has maxItems 2"),
    (array(TEXT), array(TEXT, uniqueItems=True), "`v` can no longer have the same item twice"),
    (array(NUMBER), array(WHOLE), "`v[*]` can no longer be a fraction"),
    (array(NUMBER), array(NUMBER, prefixItems=[NUMBER, WHOLE]), "`v[1]` can no longer be a fraction"),
    (holding(TEXT), holding(TEXT, required=["v"]), "`v.v` is now required"),
    (holding(TEXT), holding(TEXT, maxProperties=1), "`v` now has maxProperties 1"),
    (holding(TEXT), holding(TEXT, additionalProperties=False), "`v` can no longer have properties that are not listed"),
    ({"additionalProperties": NUMBER}, {"additionalProperties": WHOLE}, "`v[*]` can no longer be a fraction"),
    (
        {"oneOf": [shape("circle", "radius"), shape("square", "side")]},
        {"oneOf": [shape("square", "side"), shape("line", "length")]},
        '`v.kind` can no longer be "circle"',
    ),
]


@pytest.mark.parametrize(("wide", "narrow", "text"), NARROWINGS, ids=[text for *_, text in NARROWINGS])
def test_an_input_that_narrows_or_an_output_that_widens_is_breaking_with_an_example(wide, narrow, text):
    wide, narrow = holding(wide), holding(narrow)
    assert told(wide, narrow, "fail", "warn") == [f"argument {text}"]
    for changes in (compare_schemas(wide, narrow, is_input=True), compare_schemas(narrow, wide, is_input=False)):
        [[example]] = [change.examples for change in changes if change.verdict == "fail"]
        assert [jsonschema.Draft202012Validator(s).is_valid(example) for s in (wide, narrow)] == [True, False]


@pytest.mark.parametrize(("wide", "narrow", "text"), NARROWINGS[:-1], ids=[text for *_, text in NARROWINGS[:-1]])
def test_the_same_changes_the_other_way_are_compatible(wide, narrow, text):
    wide, narrow = holding(wide), holding(narrow)
    for changes in (compare_schemas(narrow, wide, is_input=True), compare_schemas(wide, narrow, is_input=False)):
        assert [change.check.id for change in changes] == ["diff.compatible"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (holding({"type": ["string", "null"]}), holding({"anyOf": [{"type": "null"}, TEXT]})),
        (holding(TEXT), {**holding({"$ref": "#/$defs/v"}), "$defs": {"v": TEXT}}),
        (holding(WHOLE | {"exclusiveMinimum": 0}), holding(WHOLE | {"minimum": 1})),
        (holding({"enum": ["a", "b"]}), holding({"enum": ["b", "a"], "maxLength": 1})),
        (holding({"type": "boolean"}), holding({"enum": [True, False]})),
        (holding(TEXT | {"pattern": "^a"}), holding(TEXT | {"pattern": "^a", "minLength": 1})),
        (holding(TEXT), holding(TEXT | {"title": "V"}, additionalProperties=True)),
    ],
)
def test_another_way_to_write_the_same_schema_is_only_wording(old, new):
    assert told(old, new) == ["the input schema is written another way"]


def test_a_new_argument_breaks_only_if_it_is_required():
    old = {"type": "object"}
    assert told(old, holding(TEXT)) == told(old, holding(TEXT), "note") == ["argument `v` was added"]
    assert told(old, holding(TEXT, required=["v"])) == ["argument `v` was added, and is required"]


def test_a_removed_argument_is_breaking_where_it_is_now_refused_and_a_warning_where_it_is_not():
    closed = {"additionalProperties": False}
    assert told(holding(TEXT, **closed), {"type": "object", **closed}, "fail") == ["argument `v` was removed"]
    [change] = compare_schemas(holding(TEXT, required=["v"]), {"type": "object"}, is_input=True)
    assert (change.verdict, change.text) == ("warn", "argument `v` was removed, so a value for it may be ignored")


def test_an_output_field_may_be_added_to_an_open_object_and_not_taken_away():
    bare = {"type": "object"}
    assert told(bare, holding(TEXT), "note", is_input=False) == ["output `v` was added"]
    assert told(holding(TEXT, required=["v"]), bare, is_input=False) == ["output `v` was removed"]
    assert told(holding(TEXT), bare, "warn", is_input=False) == ["output `v` was removed, which was optional"]


def test_a_change_inside_a_recursive_schema_is_told_once():
    assert told(tree(TEXT), tree(TEXT | {"maxLength": 3})) == ["argument `v.name` now has maxLength 3"]


def test_definitions_that_share_each_other_do_not_take_for_ever():
    def ladder(leaf):
        rungs = {f"d{n}": {"properties": {k: {"$ref": f"#/$defs/d{n + 1}"} for k in "ab"}} for n in range(30)}
        return {"$ref": "#/$defs/d0", "$defs": {**rungs, "d30": leaf}}

    assert "can no longer be a fraction" in told(ladder(NUMBER), ladder(WHOLE), "fail")[0]


def test_a_keyword_that_is_not_compared_is_still_caught_by_a_value():
    old = {"type": "object", "properties": {"a": TEXT, "b": TEXT}}
    [change] = compare_schemas(old, {**old, "dependentRequired": {"a": ["b"]}}, is_input=True)
    assert (change.verdict, list(change.examples[0])) == ("fail", ["a"])


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (TEXT | {"pattern": "^[0-9]+$"}, TEXT | {"pattern": "^[0-9][0-9]*$"}, "pattern was"),
        (TEXT, TEXT | {"format": "email"}, "now has format email"),
        (TEXT, TEXT | {"not": {"const": "root"}}, "changed in `not`"),
        ({"$ref": "https://example.invalid/a"}, {"$ref": "https://example.invalid/b"}, "changed in `$ref`"),
        (WHOLE | {"default": 10}, WHOLE | {"default": 20}, "its default was 10, and is 20"),
    ],
)
def test_what_no_value_shows_to_break_is_a_warning(old, new, text):
    [change] = compare_schemas(holding(old), holding(new), is_input=True)
    assert (change.verdict, text in change.text) == ("warn", True)


def test_a_limit_too_large_to_show_is_still_breaking():
    [change] = compare_schemas(holding(TEXT), holding(TEXT | {"maxLength": 10**9}), is_input=True)
    assert (change.verdict, change.examples) == ("fail", ())
