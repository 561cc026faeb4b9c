import pytest

from mcproof.model.exchange import Exchange, HttpReply, Intent, Outcome
from mcproof.model.paths import look_up
from mcproof.model.replies import ReplyKind, classify, payload


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ({"reply": {"result": {}}}, ReplyKind.SUCCESS),
        ({"reply": {"result": {"isError": True}}}, ReplyKind.TOOL_ERROR),
        ({"reply": {"error": {"code": 1}}}, ReplyKind.PROTOCOL_ERROR),
        ({"reply": {"error": {"code": 1}}, "http": HttpReply(400, {})}, ReplyKind.HTTP_ERROR),
        ({"reply": {"result": {"resultType": "input_required"}}}, ReplyKind.NEEDS_INPUT),
        ({"reply": {"result": 3}}, ReplyKind.MALFORMED),
        ({"outcome": Outcome.TIMED_OUT}, ReplyKind.TIMEOUT),
        ({"outcome": Outcome.CLOSED}, ReplyKind.CONNECTION_LOST),
        ({"outcome": Outcome.NO_ANSWER}, ReplyKind.NO_ANSWER),
    ],
)
def test_each_ending_has_a_kind_and_only_a_failure_has_a_reason(ending, kind):
    found = classify(Exchange({}, Intent(), **ending))
    assert found.kind is kind
    assert bool(found.reason) is (kind is not ReplyKind.SUCCESS)


def test_json_text_that_an_sdk_wrapped_is_parsed():
    text = '{"id": 7}'
    result = {"content": [{"type": "text", "text": text}], "structuredContent": {"result": text}}
    assert payload(result) == (("json",), {"id": 7})


@pytest.mark.parametrize(
    ("result", "where"),
    [
        ({"content": [{"type": "image"}, {"text": "Made:"}, {"text": '{"id": 7}'}]}, (2, "text", "id")),
        (
            {"messages": [{"content": {"text": "Made:"}}, {"content": {"text": '{"id": 7}'}}]},
            (1, "content", "text", "id"),
        ),
    ],
)
def test_a_value_in_one_of_several_blocks_has_the_same_path_in_the_payload_as_in_the_reply(result, where):
    root, data = payload(result)

    assert look_up({"data": data}, ("data", *where)) == look_up({"result": result}, (*root, *where)) == 7
