"""The guard against schemas that explode, and the ordinary schemas that it must let through."""

import pytest

from mcproof.schema import cost, validate
from mcproof.schema.cost import ValidationCost
from mcproof.schema.validate import UnusableSchema, Validator

NODE = {"$ref": "#"}
EMAIL = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
SLOW = r"^(?=(a|aa)+$)(a*)*\1b$"
ANY_JSON = {
    "anyOf": [{"type": "string"}, {"type": "array", "items": NODE}, {"type": "object", "additionalProperties": NODE}]
}


def nest(wrap, value, depth):
    for _ in range(depth):
        value = wrap(value)
    return value


def doubling(twice):
    """Shallow enough that the validator would finish, so that a broken guard fails the test and not the machine."""
    steps = {f"d{n}": twice({"$ref": f"#/$defs/d{n + 1}"}) for n in range(18)}
    return {"$ref": "#/$defs/d0", "$defs": {**steps, "d18": {}}}


@pytest.mark.parametrize(
    ("schema", "value", "why"),
    [
        (doubling(lambda ref: {"allOf": [ref, ref]}), 1, "multiply"),
        (doubling(lambda ref: {"if": ref, "then": ref}), 1, "multiply"),
        (doubling(lambda ref: {"dependentSchemas": {"a": ref, "b": ref}}), {"a": 1, "b": 1}, "multiply"),
        ({"items": NODE, "contains": NODE}, nest(lambda v: [v], 1, 18), "multiply"),
        ({"properties": {"a": NODE}, "patternProperties": {"a": NODE}}, nest(lambda v: {"a": v}, 1, 18), "multiply"),
        (nest(lambda s: {"allOf": [s], "unevaluatedProperties": False}, {}, 18), {}, "multiply"),
        ({"allOf": [NODE]}, 1, "circle"),
        ({"prefixItems": [{"pattern": SLOW}]}, ["a" * 60 + "!"], "takes too long"),
        ({"propertyNames": {"pattern": SLOW}}, {"a" * 60 + "!": 1}, "takes too long"),
        ({"patternProperties": {SLOW: {}}, "additionalProperties": False}, {"a" * 60 + "!": 1}, "takes too long"),
        ({"items": NODE}, nest(lambda v: [v], 1, 800), "nested too deeply"),
    ],
    ids=range(11),
)
def test_too_much_work_gives_no_verdict(schema, value, why):
    validator = Validator(schema)
    assert validator.is_valid(value)
    with pytest.raises(UnusableSchema, match=why):
        validator.violations(value)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (ANY_JSON, nest(lambda v: {"a": [v, "b"]}, "c", 20), nest(lambda v: [v], 1, 20)),
        ({"items": {"pattern": EMAIL}}, ["ada@example.org"] * 500, ["ada..l@example.org"]),
        ({"pattern": r"^(?!.*\bx\b)"}, "y " * 20_000, "y " * 20_000 + "x"),
        ({"oneOf": [{"const": n} for n in range(6000)]}, 5999, -1),
        ({"properties": {"loop": {"$ref": "#/properties/loop"}, "n": {"type": "integer"}}}, {"n": 1}, {"n": "a"}),
    ],
    ids=["recursive", "look-ahead", "long text", "wide", "a circle that is not reached"],
)
def test_a_demanding_schema_of_an_ordinary_kind_is_still_checked(schema, good, bad):
    validator = Validator(schema)
    assert validator.violations(good) == [] and validator.violations(bad)


def test_only_references_that_no_value_gets_past_are_a_flaw_of_the_schema():
    assert (
        ValidationCost(ANY_JSON).flaw()
        is ValidationCost({"pattern": SLOW}).flaw()
        is ValidationCost(None).flaw()
        is None
    )
    assert ValidationCost({"items": {"not": {"$ref": "#/items"}}}).flaw() == (
        ("items",),
        "its references go round in a circle",
    )


def test_a_value_with_countless_faults_gets_the_first_or_in_a_union_the_bare_verdict(monkeypatch):
    monkeypatch.setattr(validate, "_MOST_ERRORS", 50)
    texts, endless = {"items": {"type": "number"}}, [float("inf")] * 100
    assert [found.path for found in Validator(texts).violations([1, *"a" * 100])] == [(1,)]
    assert "too large to say where" in str(Validator({"anyOf": [texts]}).violations(["a"] * 100)[0])
    assert Validator(texts).violations(endless) == Validator({"anyOf": [texts]}).violations(endless) == []


def test_a_value_too_large_to_count_is_set_aside_only_where_it_has_to_be_counted(monkeypatch):
    monkeypatch.setattr(cost, "MOST_VISITS", 50)
    assert Validator({"items": {"type": "string"}}).violations(["a"] * 100) == []
    with pytest.raises(UnusableSchema, match="too large"):
        Validator(ANY_JSON).violations(["a"] * 100)
