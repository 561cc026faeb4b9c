"""Serves a mock file or a recording on stdin and stdout."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from mcproof.features.mock.replay import ReplaySession
from mcproof.features.mock.server import NO_REPLY, Channel, MockReply, MockServer, Peer, error_reply
from mcproof.model import codes
from mcproof.model.exchange import Kind
from mcproof.model.results import ExitStatus
from mcproof.model.text import compact
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.wire.framing import decode, encode

#: How many seconds delayed replies get, in all, once stdin has ended.
_GRACE_PERIOD = 2


def serve_stdio(server: MockServer) -> None:
    """Serves a mock file until stdin ends."""
    peer = Peer()
    _serve(lambda message, channel: channel.finish(server.respond(message, peer) or NO_REPLY), split_batches=False)


def replay_stdio(player: ReplaySession) -> None:
    """Serves a recording until stdin ends, or until the point where the recorded server exited."""
    _serve(player.receive, split_batches=True)


def _serve(receive: Callable[[Json, Channel], None], *, split_batches: bool) -> None:
    stdout = _Stdout()
    for line in filter(bytes.strip, sys.stdin.buffer):
        frame = decode(line)
        if frame.flaw:
            stdout.write(error_reply(None, codes.PARSE_ERROR, "Not JSON").body)
            continue
        for message in frame.value if split_batches and frame.kind is Kind.BATCH else [frame.value]:
            request = as_object(message)
            if request.get("method") == "notifications/cancelled":
                stdout.cancel(as_object(request.get("params")).get("requestId"))
            receive(message, _StdioChannel(stdout, request))
    # Someone who pipes requests in should still see the replies.
    stdout.wait_for_delayed()


class _Stdout:
    """Writes messages. A delayed one does not hold up the others, and can be cancelled."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._delayed: dict[str, threading.Timer] = {}

    def write(self, message: Json) -> None:
        with self._lock, contextlib.suppress(OSError):
            sys.stdout.buffer.write(encode(message) + b"\n")
            sys.stdout.buffer.flush()

    def write_later(self, reply: MockReply, request_id: Json) -> None:
        self._delayed = {key: timer for key, timer in self._delayed.items() if timer.is_alive()}
        timer = self._delayed[compact(request_id)] = threading.Timer(reply.delay, self.write, [reply.body])
        timer.daemon = True
        timer.start()

    def cancel(self, request_id: Json) -> None:
        if timer := self._delayed.pop(compact(request_id), None):
            timer.cancel()

    def wait_for_delayed(self) -> None:
        deadline = time.monotonic() + _GRACE_PERIOD
        for timer in self._delayed.values():
            timer.join(deadline - time.monotonic())


@dataclass
class _StdioChannel:
    stdout: _Stdout
    request: JsonObject

    def send(self, message: JsonObject) -> None:
        self.stdout.write(message)

    def finish(self, reply: MockReply) -> None:
        if reply.delay:
            if reply.delay < math.inf:
                self.stdout.write_later(reply, self.request.get("id"))
            return
        response, status = reply.body, as_object(reply.recorded.get("http")).get("status", 200)
        if response is None and status >= 300 and "id" in self.request:
            response = error_reply(self.request["id"], codes.INTERNAL_ERROR, f"The call got HTTP {status}").body
        for message in filter(None, (response, *reply.later)):
            self.stdout.write(message)
        if "closed" in reply.recorded:
            sys.exit(ExitStatus.FAILED)
