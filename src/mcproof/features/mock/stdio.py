"""Serves a mock or a recording on stdin and stdout."""

import contextlib
import math
import sys
import threading
import time

from mcproof.features.mock.player import Player
from mcproof.features.mock.server import MockReply, MockServer, Peer, error_reply
from mcproof.features.recording.format import Line
from mcproof.model import codes
from mcproof.model.exchange import Kind
from mcproof.model.results import ExitStatus
from mcproof.model.text import compact
from mcproof.model.values import JsonObject, as_object
from mcproof.wire.framing import decode, encode

# Serves the mock on stdin and stdout.


#: How many seconds delayed replies get, in all, once stdin has ended.
_LAST_ANSWERS = 2


def serve_stdio(server: MockServer) -> None:
    """Until stdin ends. A delayed reply does not hold up the others, and can be cancelled."""
    peer, writing = Peer(), threading.Lock()
    delayed: dict[str, threading.Timer] = {}

    def write(reply: MockReply) -> None:
        with writing, contextlib.suppress(OSError):
            sys.stdout.buffer.write(encode(reply.body) + b"\n")
            sys.stdout.buffer.flush()

    for line in filter(bytes.strip, sys.stdin.buffer):
        frame = decode(line)
        message = as_object(frame.value)
        reply = error_reply(None, codes.PARSE_ERROR, "Not JSON") if frame.flaw else server.respond(frame.value, peer)
        named = compact(as_object(message.get("params")).get("requestId"))
        if message.get("method") == "notifications/cancelled" and named in delayed:
            delayed.pop(named).cancel()
        if reply is not None and not reply.delay:
            write(reply)
        elif reply is not None and reply.delay < math.inf:
            delayed = {id: timer for id, timer in delayed.items() if timer.is_alive()}
            timer = delayed[compact(message.get("id"))] = threading.Timer(reply.delay, write, [reply])
            timer.daemon = True
            timer.start()
    # Someone who pipes requests in should still see the answers.
    deadline = time.monotonic() + _LAST_ANSWERS
    for timer in delayed.values():
        timer.join(deadline - time.monotonic())


# Serves a recording on stdin and stdout.


class _Stdout:
    def __init__(self, request: JsonObject) -> None:
        self._request = request

    def send(self, message: JsonObject) -> None:
        with contextlib.suppress(OSError):
            sys.stdout.buffer.write(encode(message) + b"\n")
            sys.stdout.buffer.flush()

    def finish(self, line: Line, response: JsonObject | None, later: list[JsonObject]) -> None:
        status = as_object(line.get("http")).get("status", 200)
        if response is None and status >= 300 and "id" in self._request:
            response = error_reply(self._request["id"], codes.INTERNAL_ERROR, f"The call got HTTP {status}").body
        for message in filter(None, (response, *later)):
            self.send(message)
        if "closed" in line:
            sys.exit(ExitStatus.FAILED)


def replay_stdio(player: Player) -> None:
    """Until stdin ends, or the recorded server did."""
    for text in filter(bytes.strip, sys.stdin.buffer):
        frame = decode(text)
        if frame.flaw:
            _Stdout({}).send(error_reply(None, codes.PARSE_ERROR, "Not JSON").body)
            continue
        for message in frame.value if frame.kind is Kind.BATCH else [frame.value]:
            player.take(message, _Stdout(as_object(message)))
