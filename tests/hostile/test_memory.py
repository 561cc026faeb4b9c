"""What a connection holds on to, with limits made small."""

import asyncio
import gc
import weakref

import pytest

from mcproof.client import routing
from mcproof.client.routing import Router
from mcproof.model.exchange import Exchange, Flaw, Intent, Match
from mcproof.model.garbage import note_garbage
from mcproof.wire.framing import decode, encode

LARGE = "x" * 10_000


@pytest.fixture
def router(monkeypatch):
    monkeypatch.setattr(routing, "_REMEMBERED_WEIGHT", 25_000)
    monkeypatch.setattr(routing, "_MOST_UNASKED", 25_000)
    return Router()


def ask(router, id):
    router.sent(exchange := Exchange({"id": id, "method": "ping"}, Intent()))
    return exchange


def hear(router, **message):
    router.route(frame := decode(encode({"jsonrpc": "2.0", **message})))
    return frame


def test_the_oldest_large_replies_are_let_go_and_small_ones_kept(router):
    for id, text in enumerate(["small", LARGE, LARGE, LARGE]):
        exchange = ask(router, id)
        exchange.reply = hear(router, id=id, result=text).value
        router.ended(exchange)
    ask(router, 4)
    again = [hear(router, id=id, result={}).match is Match.AFTER_ANSWER for id in range(4)]
    assert again == [True, False, True, True]


def test_a_request_that_timed_out_loses_its_notifications_but_may_still_be_answered(router):
    slow = ask(router, 1)
    slow.messages = [hear(router, method="notifications/message", params=LARGE).value for _ in range(3)]
    router.ended(slow)
    ask(router, 2)
    late = hear(router, id=1, result={})
    assert (slow.messages, late.exchange, late.match) == ([], slow, Match.OWN)


def test_a_flood_of_large_notifications_goes_unread_until_the_next_request(router):
    call = ask(router, 1)
    flaws = [hear(router, method="notifications/message", params=LARGE).flaw for _ in range(4)]
    assert (flaws, call.trouble) == ([None, None, None, Flaw.TOO_LARGE], routing.UNREAD)
    assert hear(router, id=1, result=LARGE).flaw is None
    ask(router, 2)
    assert hear(router, method="notifications/message", params=LARGE).flaw is None


def test_a_flood_of_responses_to_nothing_goes_unread(monkeypatch):
    monkeypatch.setattr(routing, "_MOST_STRAYS", 2)
    ask(router := Router(), 1)
    assert [hear(router, id=7, result={}).flaw for _ in range(4)] == [None, None, None, Flaw.TOO_LARGE]


def test_a_reference_cycle_is_collected_once_many_bytes_have_come():
    async def survives(size):
        router = Router()
        router.itself, alive = router, weakref.ref(router)
        del router
        note_garbage(size)
        await asyncio.sleep(0)
        return alive() is not None

    gc.disable()
    try:
        assert [asyncio.run(survives(size)) for size in (2**30, 1000)] == [False, True]
    finally:
        gc.enable()
