"""How the fields of structured output are graded, and summed up."""

import pytest

from mcproof.features.evals.grading import grade
from mcproof.features.evals.scores import scores_of
from mcproof.model.paths import show_path


def marks(output, fields, **scoring):
    return {show_path(each.path): each.mark for each in grade(output, fields, scoring)}


def sure(value, confidence):
    return {"value": value, "confidence": confidence}


def scores(*pairs, **scoring):
    corpus = [{"id": str(n), "fields": fields} for n, (_, fields) in enumerate(pairs)]
    rows = [{"case": str(n), "output": output} for n, (output, _) in enumerate(pairs)]
    return scores_of(rows, {"corpus": corpus, "scoring": scoring})


@pytest.mark.parametrize(
    ("value", "expected", "mark"),
    [
        (1.0, 1, "correct"),
        ("1", 1, "wrong"),
        (True, 1, "wrong"),
        (0, 0, "correct"),
        (False, None, "spurious"),
        (None, 1, "missing"),
        ("", "a", "missing"),
        (None, None, "correct"),
        ({"b": 1}, None, "spurious"),
        ({"b": 1}, 1, "wrong"),
        ([1, 2, 3], [1, 2], "wrong"),
        ([{"b": 1}], [], "spurious"),
        ("b", {"any_of": ["a", "b", None]}, "correct"),
        (None, {"any_of": ["a", None]}, "correct"),
        ("c", {"any_of": ["a", None]}, "wrong"),
        ({"b": 2}, {"any_of": [{"b": 1}, {"b": 2}]}, "correct"),
        (sure(1, 0.59), 1, "missing"),
        (sure(1, 0.6), 1, "correct"),
        (sure(1, 0.1), None, "correct"),
        (sure(1, "high"), 1, "correct"),
    ],
)
def test_a_field_gets_one_mark(value, expected, mark):
    assert marks({"a": value}, {"a": expected}, confidence_floor=0.6) == {"a": mark}


def test_a_path_with_no_expectation_is_unjudged_and_an_entry_too_many_is_spurious():
    output = {"vendor": {"name": "A", "city": "B"}, "lines": [{"n": 1, "note": "x"}, {"n": 2}], "Due date": 3}

    assert marks(output, {"vendor.name": "A", "lines": [{"n": 1}], "Due date": 3}) == {
        "vendor.name": "correct",
        "vendor.city": "unjudged",
        "lines[0].n": "correct",
        "lines[0].note": "unjudged",
        "lines[1].n": "spurious",
        '["Due date"]': "correct",
    }


def test_entries_go_by_what_they_name_and_not_by_their_order():
    wanted = {"bills": [{"doc": "a", "sum": 1}, {"doc": "b", "sum": 2}]}
    output = {"bills": [{"doc": sure("b", 1), "sum": 2}, {"sum": 9}, {"doc": "a", "sum": 5}, {"doc": "a", "sum": 1}]}

    assert marks(output, wanted, key_by={"bills": "doc"}) == {
        **dict.fromkeys(("bills.a.doc", "bills.b.doc", "bills.b.sum"), "correct"),
        "bills.a.sum": "wrong",
        "bills[1].sum": "unjudged",
        **dict.fromkeys(('bills["a #3"].doc', 'bills["a #3"].sum'), "spurious"),
    }


def test_output_may_list_its_fields_but_gets_one_try_at_each():
    listed = [{"at": "a.b", "v": 1, "p": 0.9}, {"at": "c", "v": 1}, {"at": "c", "v": 2}, {"at": "d[*]", "v": 1, "p": 0}]
    scoring = {"path_key": "at", "value_key": "v", "confidence_key": "p", "confidence_floor": 0.5}

    assert marks({"fields": listed}, {"a": {"b": 1}, "c": 1}, **scoring) == {"a.b": "correct", "c": "wrong"}


def test_precision_counts_only_what_was_asserted_with_confidence():
    output = {"a": 1, "b": 9, "c": sure(3, 0.1), "e": 5, "other": 0}
    found = scores((output, {"a": 1, "b": 2, "c": 3, "d": None, "e": None}), confidence_floor=0.5)

    assert found["fields"] == {"correct": 2, "wrong": 1, "missing": 1, "spurious": 1, "unjudged": 1}
    assert (found["accuracy"], found["precision"], found["recall"]) == (0.4, 0.333333, 0.333333)


def test_an_empty_answer_scores_no_precision_and_no_answer_is_right_about_nothing():
    empty, absent = scores(({}, {"a": 1})), scores((None, {"a": 1, "b": None}))

    assert (empty["precision"], empty["accuracy"], empty["success_rate"]) == (None, 0, 0)
    assert (absent["precision"], absent["fields"]["correct"]) == (None, 0)


def test_a_weak_type_of_field_cannot_hide_in_the_mean():
    fields = {"name": "A", "n": 1, "lines": [{"net_cents": 1}], "tax": 2}
    output = {**fields, "lines": [{"net_cents": 5}], "tax": 0}
    by_type = scores((output, fields), types={"money": ["lines[*].*_cents", "tax"]})["by_type"]

    assert {name: own["accuracy"] for name, own in by_type.items()} == {"money": 0, "number": 1, "string": 1}


def test_calibration_holds_each_claim_against_how_often_it_was_right():
    output = {"a": sure(1, 1), "b": sure(0, 0.9), "c": sure(1, 0.3), "d": 1, "unjudged": sure(1, 0.5)}
    found = scores((output, dict.fromkeys("abcd", 1)), confidence_floor=0.5)["calibration"]

    assert found["buckets"] == [
        {"from": 0.3, "to": 0.4, "claims": 1, "confidence": 0.3, "accuracy": 1},
        {"from": 0.9, "to": 1, "claims": 2, "confidence": 0.95, "accuracy": 0.5},
    ]
    assert found["error"] == pytest.approx((0.7 + 2 * 0.45) / 3, abs=1e-6)
