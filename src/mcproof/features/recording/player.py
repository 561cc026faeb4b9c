"""Plays a recorded line to a client, for both `run --replay` and `mock --replay`. No I/O."""

import itertools
from collections.abc import Iterator
from typing import Protocol

from mcproof.features.recording.format import PROGRESS, Line, gist_of_answer, meta_of, outcome_of
from mcproof.features.recording.matching import fits
from mcproof.model.protocol import SUBSCRIPTION_ID
from mcproof.model.values import Json, JsonObject, as_object, objects_in


class Output(Protocol):
    """Receives what one line plays."""

    def send(self, message: JsonObject) -> None:
        """Delivers a notification or a request of the server's that precedes the response."""

    def wrong_answer(self, method: str, recorded: JsonObject, given: JsonObject) -> Line | None:
        """Handles an answer that differs from the recorded one. Returns a line to end with, or None to go on."""

    def finish(self, line: Line, response: JsonObject | None, later: list[JsonObject]) -> None:
        """Delivers the response and the messages that followed it. With no response, `line` says how the call ended."""


class LinePlayer:
    """Turns lines into messages for one client, with the ids and tokens that a recording leaves out."""

    def __init__(self) -> None:
        #: The id of the client's `subscriptions/listen` request, once it has sent one.
        self.subscription: Json = None
        #: The client's latest response to a request of the server's.
        self.answer: JsonObject = {}
        self._ids = itertools.count(1)

    def play(self, line: Line, request: JsonObject, output: Output) -> Iterator[int]:
        """Plays the line in reply to `request`.

        Yields the id of each request that the server makes before it responds. Set `answer`, and then resume.
        """
        for recorded in objects_in(line.get("before")):
            if (message := self._message(recorded, request)) is None:
                continue
            output.send(message)
            if "id" not in message:
                continue
            yield message["id"]
            # The recorded response was to the recorded answer, and says nothing about any other.
            expected, given = (gist_of_answer(as_object(it).get("result")) for it in (recorded["answer"], self.answer))
            differs = expected and not fits(expected, given)
            if differs and (replacement := output.wrong_answer(recorded["method"], expected, given)):
                line = replacement
                break
        outcome = outcome_of(line)
        response = {"jsonrpc": "2.0", "id": request.get("id"), **outcome} if outcome else None
        later = (self._message(recorded, request) for recorded in objects_in(line.get("after")))
        output.finish(line, response, [message for message in later if message is not None])

    def _message(self, recorded: JsonObject, request: JsonObject) -> JsonObject | None:
        """Returns the message as it would be sent during `request`, or None if the client did not ask for its kind."""
        message: JsonObject = {"jsonrpc": "2.0", "method": recorded["method"]}
        params = recorded.get("params")
        if recorded["method"] == PROGRESS:
            token = meta_of(request).get("progressToken")
            if token is None:
                return None
            params = {"progressToken": token, **as_object(params)}
        if SUBSCRIPTION_ID in (meta := meta_of(recorded)):
            if self.subscription is None:
                return None
            params = {**as_object(params), "_meta": {**meta, SUBSCRIPTION_ID: self.subscription}}
        if params is not None:
            message["params"] = params
        if "answer" in recorded:
            message["id"] = next(self._ids)
        return message
