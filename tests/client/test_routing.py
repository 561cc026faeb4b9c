"""What the router remembers of exchanges that are over."""

import pytest

from mcproof.client.routing import Router
from mcproof.model.exchange import Exchange, Frame, Intent, Kind, Match

MEGABYTE = b" " * 2**20


def answer(router, id, raw=MEGABYTE):
    frame = Frame(raw, {"jsonrpc": "2.0", "id": id, "result": {}}, kind=Kind.RESPONSE)
    router.route(frame)
    if frame.match is Match.OWN:
        frame.exchange.reply = frame.value
    return frame.match


@pytest.mark.parametrize("is_late", [False, True])
def test_old_large_answers_are_forgotten_even_if_they_came_late_and_an_unanswered_request_is_not(is_late):
    router = Router()
    for id in range(50):
        router.sent(exchange := Exchange({"id": id, "method": "ping"}, Intent()))
        if is_late:
            router.ended(exchange)
        if id:
            answer(router, id)
        if not is_late:
            router.ended(exchange)

    assert [answer(router, id, b"") for id in (0, 1, 49)] == [Match.OWN, Match.UNKNOWN, Match.AFTER_ANSWER]
