from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcproof.config.variables import BAD, Scope, declare
from mcproof.model.paths import Missing
from mcproof.model.source import Place, Source
from mcproof.model.templates import escaped, fill
from mcproof.model.values import same

from support.properties import json_values, seeded, text_of

pytestmark = pytest.mark.property

PLACE = Place(Source(Path("suite.yml"), ""), 1, 1)
texts = text_of(*"${}:-.[]0 ", "${", "$${", "${a}", "${b}", "${c}", "${a.x}", "${b[0]}", "${d:-x}", "${a.x:-y}", most=6)


def resolved(text, **scope):
    problems = []
    value = Scope(problems, **scope).resolve(text, PLACE)
    assert (value is BAD) == bool(problems)
    return value


@seeded
@given(texts)
def test_any_text_can_be_escaped(text):
    assert resolved(escaped(text)) == text


@seeded
@given(json_values(texts))
def test_a_value_keeps_its_type_and_is_never_interpolated_again(value):
    assert same(resolved("${a}", known={"a": value}), value)
    assert same(fill(resolved("${a}", later=frozenset("a")), {"a": value}), value)


@seeded
@given(texts, st.fixed_dictionaries(dict.fromkeys("abc", json_values(texts))))
def test_it_makes_no_difference_whether_a_variable_is_known_before_the_run_or_during_it(text, variables):
    early, late = resolved(text, known=variables), resolved(text, later=frozenset(variables))
    try:
        late = fill(late, variables)
    except Missing:
        late = BAD
    assert same(early, late)


@seeded
@given(st.fixed_dictionaries(dict.fromkeys("abc", texts)))
def test_variables_that_name_each_other_give_a_value_or_a_problem(written):
    problems = []
    scope = declare(Scope(problems), {name: (text, PLACE) for name, text in written.items()}, {})
    value = scope.resolve("${a}", PLACE)
    assert problems if value is BAD else isinstance(value, str)
