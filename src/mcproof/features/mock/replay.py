"""Answers requests from a recording, for `mock --replay`. No I/O."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mcproof.features.mock.server import NO_REPLY, Channel, MockReply, error_reply, in_modern_form
from mcproof.features.recording.format import (
    INITIALIZED,
    Line,
    chosen_server,
    messages_in,
    meta_of,
    opening_among,
    outcome_of,
    own_params,
    read_recording,
    succeeded,
    was_rejected,
)
from mcproof.features.recording.masking import Aliases
from mcproof.features.recording.matching import Index, never_recorded
from mcproof.features.recording.player import LinePlayer
from mcproof.model import codes
from mcproof.model.protocol import (
    ACKNOWLEDGED,
    LISTEN,
    MODERN,
    NEWEST_HANDSHAKE,
    REVISIONS,
    SERVER_INFO_KEY,
    SUBSCRIPTION_ID,
    VERSION_KEY,
    is_modern,
)
from mcproof.model.text import QUOTED, clip, compact
from mcproof.model.values import Json, JsonObject, as_object, objects_in

#: A client sends these of its own accord, and needs only an empty result.
_ACKNOWLEDGED_ONLY = ("ping", "logging/setLevel")


class RecordedServer:
    """One server's recorded lines, with an opening for a client of any revision. Raises UsageError."""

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
        self.index = Index({**line, "server": self.name, "params": _comparable(line.get("params"))} for line in lines)
        self._openings = [line for line in lines if "revision" in line and succeeded(line)] or [opening_among(lines)]
        #: The server sent requests, which 2026-07-28 does not allow.
        self._sent_requests = any("answer" in message for line in lines for message in messages_in(line))

    @property
    def server_info(self) -> Json:
        result = self._openings[0]["result"]
        return result.get("serverInfo") or as_object(result.get("_meta")).get(SERVER_INFO_KEY)

    def initialize_line(self, asked: Json) -> Line:
        """Returns the line for `initialize`. A client disconnects from a revision that is newer than it knows."""
        recorded = [line for line in self._openings if line["method"] == "initialize"]
        if line := next((line for line in recorded if line["revision"] == asked), None):
            return line
        line = recorded[0] if recorded else {"revision": NEWEST_HANDSHAKE, "result": self._introduction()}
        older = asked in REVISIONS and asked < line["revision"]
        result = {"serverInfo": self.server_info or {"name": self.name, "version": "0"}, **line["result"]}
        return {**line, "result": {**result, "protocolVersion": asked if older else line["revision"]}}

    def discovery(self) -> Line | None:
        """Returns the line for `server/discover`. None sends the client back to the handshake."""
        if line := next((line for line in self._openings if is_modern(line["revision"])), None):
            return line
        return None if self._sent_requests else {"result": {"supportedVersions": [MODERN], **self._introduction()}}

    def _introduction(self) -> JsonObject:
        result = self._openings[0]["result"]
        return {key: result[key] for key in ("capabilities", "instructions") if key in result}


def _comparable(params: Json) -> Json:
    """Drops all input responses but a user's, since clients differ in their roots and in what their models say."""
    if not isinstance(given := as_object(params).get("inputResponses"), dict):
        return params
    return {**params, "inputResponses": {key: it if "action" in as_object(it) else {} for key, it in given.items()}}


class ReplaySession:
    """Serves a recording to one client: chooses the line for each message, and has a LinePlayer play it."""

    def __init__(
        self, server: RecordedServer, log: Callable[[JsonObject], None], complain: Callable[[str], None]
    ) -> None:
        self.server = server
        #: The channel of the client's `subscriptions/listen` request.
        self.subscriber: Channel | None = None
        self._log = log
        self._complain = complain
        self._line_player = LinePlayer()
        self._played: set[int] = set()
        #: The calls that wait for an answer of the client's, by the id of the server's request.
        self._waiting: dict[str, Iterator[int]] = {}
        self._after_handshake: Json = None

    def receive(self, message: Json, channel: Channel) -> None:
        request = as_object(message)
        if "method" not in request and outcome_of(request):
            self._line_player.answer = outcome_of(request)
            self._resume(self._waiting.pop(compact(request.get("id")), iter(())))
            channel.finish(NO_REPLY)
        elif not isinstance(request.get("method"), str) or type(request.get("id", 0)) not in (str, int):
            channel.finish(error_reply(None, codes.INVALID_REQUEST, "Not a JSON-RPC 2.0 request"))
        else:
            self._log({"method": request["method"], "params": request.get("params", {})})
            line = self._line_for(request, channel)
            self._resume(self._line_player.play(line, request, _ToChannel(self, request, channel)))

    def _resume(self, playing: Iterator[int]) -> None:
        if (request_id := next(playing, None)) is not None:
            self._waiting[compact(request_id)] = playing

    def _line_for(self, request: JsonObject, channel: Channel) -> Line:
        method, params = request["method"], as_object(request.get("params"))
        if method == "initialize":
            initialize_line = self.server.initialize_line(params.get("protocolVersion"))
            self._played, self._after_handshake = set(), initialize_line.get("after")
            return outcome_of(initialize_line)
        if method == "server/discover":
            self._played = set()
            return self.server.discovery() or _refusal(codes.METHOD_NOT_FOUND, "Method not found")
        asked = {"server": self.server.name, "method": method}
        asked["params"] = _comparable(own_params(method, request.get("params")))
        line = self._next_of(self.server.index.find(asked))
        if method == INITIALIZED:
            return {"after": [*objects_in(self._after_handshake), *objects_in((line or {}).get("after"))]}
        if method == LISTEN:
            self._line_player.subscription, self.subscriber = request.get("id"), channel
            acknowledgement = {"notifications": params.get("notifications", {}), "_meta": {SUBSCRIPTION_ID: None}}
            return line or {"before": [{"method": ACKNOWLEDGED, "params": acknowledgement}], "ended": "not awaited"}
        if line is not None or "id" not in request:
            return line or {}
        if method in _ACKNOWLEDGED_ONLY:
            return {"result": {}}
        return self.refuse_unrecorded(never_recorded(asked, self.server.index.lines))

    def _next_of(self, lines: list[Line]) -> Line | None:
        """Returns the next unplayed line of a repeated call, or the last one once all have been played."""
        lines = [line for line in lines if not was_rejected(line)] or lines
        line = next((line for line in lines if id(line) not in self._played), lines[-1] if lines else None)
        self._played.add(id(line))
        return line

    def refuse_unrecorded(self, problem: str) -> Line:
        """Reports the problem, and returns a line with an error that states it."""
        problem = QUOTED.sub(lambda quoted: clip(quoted[1], 500), problem)
        self._complain(problem)
        return _refusal(codes.INVALID_PARAMS, f"mcproof mock: {problem}")


@dataclass
class _ToChannel:
    """The LinePlayer's output for one request."""

    player: ReplaySession
    request: JsonObject
    channel: Channel

    def send(self, message: JsonObject) -> None:
        (self._subscriber_of(message) or self.channel).send(message)

    def wrong_answer(self, method: str, recorded: JsonObject, given: JsonObject) -> Line | None:
        # Clients differ in what their models say, so only a user's answer must match.
        if "action" not in recorded:
            return None
        return self.player.refuse_unrecorded(
            f"this answer was never recorded: {compact(given)}. The one that was: {compact(recorded)}"
        )

    def finish(self, line: Line, response: JsonObject | None, later: list[JsonObject]) -> None:
        if "id" not in self.request:
            response = None
        result, wants_modern = line.get("result"), meta_of(self.request).get(VERSION_KEY) == MODERN
        if response and wants_modern and isinstance(result, dict) and "resultType" not in result:
            meta = {SERVER_INFO_KEY: self.player.server.server_info, **as_object(result.get("_meta"))}
            response["result"] = in_modern_form(self.request["method"], result, meta)
        for message in filter(self._subscriber_of, later):
            self.send(message)
        later = [message for message in later if not self._subscriber_of(message)]
        self.channel.finish(MockReply(response, later=later, recorded=line))

    def _subscriber_of(self, message: JsonObject) -> Channel | None:
        return self.player.subscriber if SUBSCRIPTION_ID in meta_of(message) else None


def _refusal(code: int, message: str) -> Line:
    return {"error": {"code": code, "message": message}}
