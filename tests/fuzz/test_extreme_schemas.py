"""Whatever numbers a schema holds, making cases for it ends well."""

from itertools import islice, product

import pytest

from mcproof.explore.fuzz.cases import Cases
from mcproof.model.catalog import Tool
from mcproof.schema.build import Unbuildable
from mcproof.wire.framing import decode, encode

EXTREMES = (-1e308, -1e22, 1e308, 10**400, float("nan"))
KEYWORDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
    "integer": ("multipleOf", "exclusiveMaximum"),
    "number": ("multipleOf", "minimum"),
}


@pytest.mark.parametrize(("type", "keywords"), KEYWORDS.items())
def test_the_cases_are_json_or_there_are_none(type, keywords):
    made = 0
    for numbers in product((*EXTREMES, None), repeat=2):
        inner = {"type": type, **{key: n for key, n in zip(keywords, numbers, strict=True) if n is not None}}
        tool = Tool("t", {"inputSchema": {"type": "object", "properties": {"a": inner}, "required": ["a"]}})
        try:
            cases = list(islice(Cases(tool, 1, writes=False, scratch=None).systematic(), 2 if type == "object" else 40))
        except Unbuildable:
            continue
        made += len(cases)
        assert all(decode(encode(case.arguments)).value == case.arguments for case in cases), inner
    assert made
