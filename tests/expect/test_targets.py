"""A target finds its value, or fails and shows the nearest one."""

import json
from pathlib import Path

import pytest

from mcproof.expect.assertions import Assertion, AssertionContext
from mcproof.expect.targets import Target
from mcproof.model.paths import Missing
from mcproof.model.source import Place, Source
from mcproof.model.text import QUOTED

ITEMS = [{"name": "a", "price": 5}, {"name": "b", "price": 20}, {"name": "c"}]


def no_text():
    raise Missing("the call failed")


FACTS = {
    "result": lambda: {"content": [{"text": '{"ids": [1, 2]}'}], "odd key": None},
    "json": lambda: {"items": ITEMS, "none": [], "huge": 10**400},
    "error": lambda: None,
    "http": lambda: {"headers": {"content-type": "text/plain"}},
    "text": no_text,
}


def problem(target, matcher=None, exists=None):
    assertion = Assertion(Place(Source(Path("s.yml"), ""), 1, 1), Target(target), matcher or {}, exists)
    failure = assertion.check(FACTS, AssertionContext())
    return failure and QUOTED.sub(r"\1", failure.message)


@pytest.mark.parametrize(
    ("target", "value"),
    [
        ("result.content[0].text.ids[-1]", 2),
        ('result["odd key"]', None),
        ("result.isError", False),
        ("error", None),
        ("json.items[*].price", [5, 20]),
        ("json.none[*].price", []),
        ("http.headers.Content-Type", "text/plain"),
        ("$.json.items[?@.price > 10].name", ["b"]),
        ("$.json.items[0].name", "a"),
        ("$.result.content[0].text.ids[?@ > 1]", [2]),
        ("$..price", [5, 20]),
    ],
)
def test_a_target_finds_its_value(target, value):
    assert Target(target).find(FACTS) == value


@pytest.mark.parametrize(
    ("target", "hint"),
    [
        ("result.contnet[0].text", "Did you mean `result.content[0].text`?"),
        ("reslt.content", "Did you mean `result.content`?"),
        ("result.content[3].text", "The nearest is `result.content[0]`"),
        ("json.price", "There is a `json.items[0].price`"),
        ("json.items[*].prize", "Did you mean `json.items[*].price`?"),
        ("error.code", "`error`, which is null"),
        ("$.json.itms[*].name", "Did you mean `json.items`?"),
        ("$.json.itms", "Did you mean `json.items`?"),
        ("text", "the call failed"),
    ],
)
def test_a_missing_target_fails_even_under_not_and_shows_the_nearest(target, hint):
    assert hint in problem(target, {"not": {"contains": "x"}})


@pytest.mark.parametrize("target", ["json.coupon", "error", "error.code", "text", "$.json.items[?@.price > 99]"])
def test_what_is_absent_does_not_exist(target):
    assert problem(target, exists=False) is None
    assert problem(target, exists=True)


@pytest.mark.parametrize("target", ['result["odd key"]', "json.none", "jsn.coupon", "text.coupon", "$.text.coupon"])
def test_neither_null_nor_a_misspelt_root_nor_a_failed_call_passes_for_absence(target):
    assert problem(target, exists=False)


@pytest.mark.parametrize(
    ("target", "hint"),
    [
        ("json.itms[0].secret", "Did you mean `json.items"),
        ("$.json.itms[0].secret", "Did you mean `json.items"),
        ("json.items[*].nam.secret", "Did you mean `json.items[*].name`?"),
        ("$.json.items[*].nam.secret", "Did you mean `json.items[0].name`?"),
        ("$.json.items[?@.prize > 99]", "Did you mean `json.items[0].price`?"),
        ("$.json.items[?@.name == 'a' && @.pricee > 1]", "Did you mean `json.items[0].price`?"),
        ("$.json.items[?match(@.nme, 'a')]", "Did you mean `json.items[0].name`?"),
        ("$..itms[*].secret", "Did you mean `json.items`?"),
        ("json.items.secret", "which has 3 items"),
        ("json.none[0].secret", "which has 0 items"),
        ("json.items[0].name.secret", "which is the string"),
        ("$.json.items[*].name.secret", "which is the string"),
        ("$.json.huge[*]", "which is the"),
        ('result["odd key"].secret', "which is null"),
    ],
)
def test_absence_needs_a_parent_that_could_hold_the_member(target, hint):
    assert hint in problem(target, exists=False)
    assert hint in problem(target, {"not": {"contains": "x"}})


@pytest.mark.parametrize("target", ["$.json.items[*].nme", "$.json.items[?@.price > 1].nme", "$..nme"])
def test_a_negated_query_fails_if_no_item_has_the_member(target):
    assert "Did you mean `json.items[0].name`?" in problem(target, {"not": {"contains": "a"}})


@pytest.mark.parametrize(
    "target",
    [
        "json.none[*].a.b",
        "$.json.none[*].a.b",
        "$.json.none[?@.a == 1].b",
        "$.json.items[?@.price > 99].a.b",
        "$.json.items[?@.secret]",
        "$.json.items[?@.name == 'z' && @.level == 1]",
        "$..secret",
    ],
)
def test_an_honestly_empty_list_has_nothing_in_it(target):
    assert problem(target, exists=False) is problem(target, {"not": {"contains": "x"}}) is None


@pytest.mark.parametrize("target", ["json.items[*].secret", "$.json.items[*].secret", "json.none[0]", "result.isError"])
def test_the_last_step_is_what_may_be_absent(target):
    assert problem(target, exists=False) is None
    assert problem(target, exists=True)


def test_a_query_of_length_0_says_that_no_item_has_the_member():
    assert problem("$.json.items[*].secret", {"length": 0}) is None


@pytest.mark.parametrize("target", ["$.result..ids", "$.result.content[*].text.ids", "$.http.headers['Content-Type']"])
def test_a_query_finds_what_a_path_would(target):
    assert "expected it to be absent" in problem(target, exists=False)


def test_every_fails_on_an_item_that_lacks_the_field():
    assert "`json.items[2].price` does not exist" in problem("json.items[*].price", {"every": {"range": {"min": 1}}})


def test_a_number_too_large_to_compare_fails():
    assert "too large" in problem("json.huge", {"close_to": {"value": 1.5}})


def nested(levels):
    return '{"a":' * levels + '{"end": 1}' + "}" * levels


def test_a_query_descends_as_far_as_a_message_may_go():
    assert Target("$..end").find({"result": lambda: json.loads(nested(298))}) == [1]


def test_json_in_a_string_stays_text_if_it_is_too_deep():
    assert Target("$.text..end").find({"text": lambda: nested(99)}) == [1]
    with pytest.raises(Missing, match="which is the string"):
        Target("text.a").find({"text": lambda: nested(800)})
