"""The ways that a reply is altered."""

import pytest

from mcproof.expect.assertions import Assertion, AssertionContext
from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import Target
from mcproof.features.mutation.mutants import mutants_of
from mcproof.model.exchange import Exchange, Intent


def text(words):
    return {"type": "text", "text": words}


BOOKS = {"books": [{"title": "Emma", "year": 1815}, {"title": "Sula", "lent": False}], "next": None}
REPLIES = [
    {"result": {"content": [text('{"books": [{"title": "Emma"}, {"by": "Sula"}], "odd key": 1e300}')]}},
    {"result": {"structuredContent": BOOKS, "content": [text("Two books.")], "resultType": "complete"}},
    {"result": {"structuredContent": {"result": ["a", "b"]}, "content": [text("a"), text("b")]}},
    {"result": {"structuredContent": {"result": '{"n": [1, 2]}'}, "content": [text('{"n": [1, 2]}')]}},
    {"result": {"content": [text("long words " * 30), text("t"), text(""), text("x" * 200)], "isError": True}},
    {"result": {"content": [text("At 2026-01-02T03:04 with [masked]"), text("key: [masked:KEY]")]}},
    {"result": {"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "inner"}}]}},
    {"result": {"contents": [{"uri": "a:b", "text": "Five knots."}]}},
    {"result": {"messages": [{"role": "user", "content": text("Hello.")}]}},
    {"error": {"code": -32602, "message": "No", "data": {"why": [1, [2]]}}},
]


def holds(written, reply):
    matcher = dict(written["matcher"])
    assertion = Assertion(None, Target(written["target"]), matcher, matcher.pop("exists", None))
    return assertion.check(facts_of_exchange(Exchange({}, Intent(), reply=reply)), AssertionContext()) is None


@pytest.mark.parametrize("reply", REPLIES)
def test_each_suggestion_holds_of_the_reply_and_kills_its_mutant(reply):
    mutants = list(mutants_of(reply, "tools/call"))
    assert len(mutants) > 1
    for mutant in mutants:
        assert holds(mutant.assertion, reply), mutant
        assert not holds(mutant.assertion, mutant.reply()), mutant


def test_every_kind_of_change_is_made_and_the_protocols_own_members_are_left_alone():
    made = {(mutant.change.value, mutant.path) for mutant in mutants_of(REPLIES[1], "tools/call")}
    books = "result.structuredContent.books"

    assert made >= {("outcome", "result.isError"), ("item", books), ("order", books), ("value", "text")}
    assert made >= {("field", f"{books}[1].lent"), ("value", f"{books}[0].year")}
    assert not any("type" in path.lower() or path == "result.content" for _, path in made)


def test_a_copy_in_text_changes_with_the_data_and_has_no_mutants_of_its_own():
    reply = {"result": {"structuredContent": {"n": 1}, "content": [text('{"n":1}')]}}
    mutants = list(mutants_of(reply, "resources/read"))

    assert [(mutant.path, mutant.reply()["result"]["content"][0]["text"]) for mutant in mutants] == [
        ("json.n", '{"n": 2}'),
        ("json.n", "{}"),
    ]
