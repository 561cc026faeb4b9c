"""Plays one server's lines of a recording to a client. No I/O."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from mcproof.features.mock.server import VERSION_KEY
from mcproof.features.recording.format import (
    INITIALIZED,
    Line,
    as_sent,
    chosen_server,
    gist_of_answer,
    messages_in,
    opening_among,
    outcome_of,
    own_params,
    read_recording,
    succeeded,
    was_turned_away,
)
from mcproof.features.recording.masking import Aliases
from mcproof.features.recording.matching import Index, fits, never_recorded
from mcproof.model import codes
from mcproof.model.catalog import LISTINGS
from mcproof.model.protocol import (
    ACKNOWLEDGED,
    LISTEN,
    META_PREFIX,
    MODERN,
    NEWEST_HANDSHAKE,
    REVISIONS,
    SUBSCRIPTION_ID,
    is_modern,
)
from mcproof.model.text import QUOTED, clip, compact
from mcproof.model.values import Json, JsonObject, as_object, objects_in

# One server's lines of a recording, and the openings that let a client of any revision in.


SERVER_INFO = f"{META_PREFIX}serverInfo"


class RecordedServer:
    """Raises UsageError."""

    def __init__(self, path: Path, name: str | None) -> None:
        sections = read_recording(path)
        self.name = chosen_server(path, sections, name)
        # A test with a server of its own, or stubs set to fail, recorded what an ordinary client would not get.
        sections.sort(key=lambda section: "apart" in section.head)
        own = [line for each in sections for line in each.lines if "method" in line and line["server"] == self.name]
        own.sort(key=lambda line: "as" in line)
        lines: list[Line] = [
            Aliases().reveal({key: value for key, value in line.items() if key != "as"}) for line in own
        ]
        self.index = Index({**line, "server": self.name, "params": comparable(line.get("params"))} for line in lines)
        self._openings = [line for line in lines if "revision" in line and succeeded(line)] or [opening_among(lines)]
        #: The server sent requests, which 2026-07-28 has no room for.
        self._asks = any("answer" in message for line in lines for message in messages_in(line))

    @property
    def server_info(self) -> Json:
        result = self._openings[0]["result"]
        return result.get("serverInfo") or as_object(result.get("_meta")).get(SERVER_INFO)

    def greeting(self, asked: Json) -> Line:
        """The answer to `initialize`. A client hangs up on a revision that is newer than it knows."""
        recorded = [line for line in self._openings if line["method"] == "initialize"]
        if line := next((line for line in recorded if line["revision"] == asked), None):
            return line
        line = recorded[0] if recorded else {"revision": NEWEST_HANDSHAKE, "result": self._introduction()}
        older = asked in REVISIONS and asked < line["revision"]
        result = {"serverInfo": self.server_info or {"name": self.name, "version": "0"}, **line["result"]}
        return {**line, "result": {**result, "protocolVersion": asked if older else line["revision"]}}

    def discovery(self) -> Line | None:
        """The answer to `server/discover`. None sends the client back to the handshake."""
        if line := next((line for line in self._openings if is_modern(line["revision"])), None):
            return line
        return None if self._asks else {"result": {"supportedVersions": [MODERN], **self._introduction()}}

    def _introduction(self) -> JsonObject:
        result = self._openings[0]["result"]
        return {key: result[key] for key in ("capabilities", "instructions") if key in result}


def comparable(params: Json) -> Json:
    """Clients differ in their roots and in what their models say. Only what a user answered is compared."""
    if not isinstance(given := as_object(params).get("inputResponses"), dict):
        return params
    return {**params, "inputResponses": {key: it if "action" in as_object(it) else {} for key, it in given.items()}}


# Plays a recording to one client. No I/O: a transport brings each message, and says where replies go.


_CACHED = (*LISTINGS, "resources/read", "server/discover")
#: A client asks these of its own accord, and all that it wants to hear is that they were taken.
_ACKNOWLEDGED_ONLY = ("ping", "logging/setLevel")


class Channel(Protocol):
    """The way back for one message of the client's."""

    def send(self, message: JsonObject) -> None:
        """A message ahead of the response."""

    def finish(self, line: Line, response: JsonObject | None, later: list[JsonObject]) -> None:
        """`later` followed the response. With no response, the line says what became of the call."""


class Player:
    def __init__(
        self, library: RecordedServer, log: Callable[[JsonObject], None], complain: Callable[[str], None]
    ) -> None:
        self._library = library
        self._log = log
        self._complain = complain
        self._played: set[int] = set()
        self._ids = itertools.count(1)
        #: The calls that wait for an answer of the client's, by the id of the question.
        self._waiting: dict[str, Iterator[int]] = {}
        self._answer: JsonObject = {}
        self._after_handshake: Json = None
        self._subscription: tuple[Json, Channel] | None = None

    def take(self, message: Json, channel: Channel) -> None:
        request = as_object(message)
        if "method" not in request and outcome_of(request):
            self._answer = outcome_of(request)
            self._go_on(self._waiting.pop(compact(request.get("id")), iter(())))
            channel.finish({}, None, [])
        elif not isinstance(request.get("method"), str) or type(request.get("id", 0)) not in (str, int):
            self._go_on(
                self._play(_refusal(codes.INVALID_REQUEST, "Not a JSON-RPC 2.0 request"), {"id": None}, channel)
            )
        else:
            self._log({"method": request["method"], "params": request.get("params", {})})
            self._go_on(self._play(self._line_for(request, channel), request, channel))

    def _go_on(self, playing: Iterator[int]) -> None:
        if (question := next(playing, None)) is not None:
            self._waiting[compact(question)] = playing

    def _line_for(self, request: JsonObject, channel: Channel) -> Line:
        method, params = request["method"], as_object(request.get("params"))
        if method == "initialize":
            greeting = self._library.greeting(params.get("protocolVersion"))
            self._played, self._after_handshake = set(), greeting.get("after")
            return outcome_of(greeting)
        if method == "server/discover":
            self._played = set()
            return self._library.discovery() or _refusal(codes.METHOD_NOT_FOUND, "Method not found")
        asked = {"server": self._library.name, "method": method}
        asked["params"] = comparable(own_params(method, request.get("params")))
        line = self._next_of(self._library.index.find(asked))
        if method == INITIALIZED:
            return {"after": [*objects_in(self._after_handshake), *objects_in((line or {}).get("after"))]}
        if method == LISTEN:
            self._subscription = request.get("id"), channel
            taken = {"notifications": params.get("notifications", {}), "_meta": {SUBSCRIPTION_ID: None}}
            return line or {"before": [{"method": ACKNOWLEDGED, "params": taken}], "ended": "not awaited"}
        if line is not None or "id" not in request:
            return line or {}
        if method in _ACKNOWLEDGED_ONLY:
            return {"result": {}}
        return self._unrecorded(never_recorded(asked, self._library.index.lines))

    def _next_of(self, lines: list[Line]) -> Line | None:
        """Repeats of one call are played in turn, and the last of them for ever."""
        lines = [line for line in lines if not was_turned_away(line)] or lines
        line = next((line for line in lines if id(line) not in self._played), lines[-1] if lines else None)
        self._played.add(id(line))
        return line

    def _unrecorded(self, problem: str) -> Line:
        problem = QUOTED.sub(lambda quoted: clip(quoted[1], 500), problem)
        self._complain(problem)
        return _refusal(codes.INVALID_PARAMS, f"mcproof mock: {problem}")

    def _play(self, line: Line, request: JsonObject, channel: Channel) -> Iterator[int]:
        """Yields the id of each question, and is resumed once that has its answer."""
        for kept in objects_in(line.get("before")):
            if (question := self._tell(kept, request, channel.send)) is None:
                continue
            yield question
            recorded, given = (gist_of_answer(as_object(it).get("result")) for it in (kept["answer"], self._answer))
            if "action" in recorded and not fits(recorded, given):
                said = f"this answer was never recorded: {compact(given)}. The one that was: {compact(recorded)}"
                line = self._unrecorded(said)
                break
        response = [{"jsonrpc": "2.0", "id": request["id"], **outcome_of(line)}] if "id" in request else []
        if response and isinstance(line.get("result"), dict) and _is_modern(request):
            response[0]["result"] = self._in_modern_form(line["result"], request["method"])
        later: list[JsonObject] = []
        for kept in objects_in(line.get("after")):
            self._tell(kept, request, later.append)
        channel.finish(line, response[0] if response and outcome_of(line) else None, later)

    def _tell(self, kept: JsonObject, request: JsonObject, send: Callable[[JsonObject], None]) -> int | None:
        """The id, if it was a question."""
        listen_id, listening = self._subscription or (None, None)
        if (message := as_sent(kept, request, listen_id)) is None:
            return None
        if listening is not None and SUBSCRIPTION_ID in as_object(as_object(message.get("params")).get("_meta")):
            send = listening.send
        question = next(self._ids) if "answer" in kept else None
        send(message if question is None else {**message, "id": question})
        return question

    def _in_modern_form(self, result: JsonObject, method: str) -> JsonObject:
        if "resultType" in result:
            return result
        caching = {"ttlMs": 0, "cacheScope": "private"} if method in _CACHED else {}
        meta = {SERVER_INFO: self._library.server_info, **as_object(result.get("_meta"))}
        return {**result, **caching, "resultType": "complete", "_meta": meta}


def _is_modern(request: JsonObject) -> bool:
    return bool(as_object(as_object(request.get("params")).get("_meta")).get(VERSION_KEY) == MODERN)


def _refusal(code: int, message: str) -> Line:
    return {"error": {"code": code, "message": message}}
