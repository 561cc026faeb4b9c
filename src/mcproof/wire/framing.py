"""Turns bytes into frames: JSON, lines of stdout, and server-sent events. No I/O, and bounded memory."""

import json
import math
import re
from typing import NamedTuple

import msgspec

from mcproof.model.exchange import Flaw, Frame, Kind
from mcproof.model.values import MAX_DEPTH, MOST_VALUES, Json, has_too_many_values, is_too_deep

#: The largest line, body or event that is read.
MAX_MESSAGE = 64 * 1024 * 1024
#: How many bytes may be queued for a server that asks faster than it reads our answers. Further answers are dropped.
MAX_UNSENT = 8 * 1024 * 1024

_OPENS_A_MESSAGE = re.compile(rb'\s*\{\s*(?:$|"(?:jsonrpc|id|result|error|method)")')
_MAY_BECOME_A_MESSAGE = re.compile(rb'\[$|\[?\s*\{\s*(?:"|$)')
_MOST_LINES = 100_000
#: How much is parsed in vain, in bytes or their equal in lines, before held lines are given up on.
_MOST_TRIED = 20_000_000

_LINE_END = re.compile(rb"\r\n|\r|\n")
_BYTES_A_LINE = 48
_BOM = b"\xef\xbb\xbf"

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def encode(value: Json) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, OverflowError):
        return json.dumps(value, separators=(",", ":")).encode()


def too_large(raw: bytes | bytearray = b"") -> Frame:
    return Frame(bytes(raw[:200]), flaw=Flaw.TOO_LARGE)


def decode(raw: bytes) -> Frame:
    if len(raw) > MOST_VALUES and (len(raw) > MAX_MESSAGE or has_too_many_values(raw)):
        return too_large(raw)
    try:
        value = _decode(raw)
    except (ValueError, RecursionError, msgspec.DecodeError):
        # msgspec refuses some legal JSON (lone surrogates, 1e999), so the standard parser decides.
        frame = _decode_slowly(raw)
    else:
        frame = Frame(raw, value, None, kind_of(value))
    return too_large(raw) if is_too_deep(frame.value, raw, MAX_DEPTH) else frame


def _decode_slowly(raw: bytes) -> Frame:
    frame = Frame(raw)
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode(errors="replace")
        frame.flaw = Flaw.NOT_UTF8

    def constant(name: str) -> float:
        frame.flaw = Flaw.NOT_A_NUMBER
        return float(name)

    try:
        frame.value = json.loads(text, parse_constant=constant, parse_int=_integer)
    except RecursionError:
        frame.flaw = Flaw.TOO_LARGE
    except ValueError:
        frame.flaw = Flaw.NOT_JSON
        frame.value = _salvage(text)
    frame.kind = kind_of(frame.value)
    return frame


def _integer(digits: str) -> int | float:
    # Python refuses to convert longer ones.
    return int(digits) if len(digits) < 4000 else float(digits)


def _salvage(text: str) -> Json:
    """Returns the message in text that has something else around it, or control characters inside it."""
    start = text.find('{"')
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, max(start, 0))
    except (ValueError, RecursionError):
        return None
    return value if kind_of(value) is not Kind.OTHER else None


def kind_of(value: Json) -> Kind:
    """Returns the kind of message that a value was meant to be. A log line may have `error` or `method`, no more."""
    if type(value) is dict:
        if "method" in value:
            if "id" in value and ("jsonrpc" in value or "params" in value):
                return Kind.REQUEST
            if "jsonrpc" in value or str(value["method"]).startswith("notifications/"):
                return Kind.NOTIFICATION
        elif "jsonrpc" in value or ("id" in value and ("result" in value or "error" in value)):
            return Kind.RESPONSE
    elif type(value) is list and value and all(type(item) is dict and "jsonrpc" in item for item in value):
        return Kind.BATCH
    return Kind.OTHER


class LineReader:
    """Splits a child's stdout into frames."""

    def __init__(self, limit: int = MAX_MESSAGE, most_strays: float = math.inf) -> None:
        """After `most_strays` lines in a row that are not messages, further such lines are dropped."""
        self._limit = limit
        self._most_strays = most_strays
        self._strays = 0
        self._partial = bytearray()
        self._skipping = False
        # Lines that may turn out to be one pretty-printed message.
        self._held: list[bytes] = []
        self._held_size = 0
        self._tried = 0

    def feed(self, data: bytes) -> list[Frame]:
        frames: list[Frame] = []
        *lines, rest = data.split(b"\n")
        for line in lines:
            if self._skipping:
                self._skipping = False
                continue
            if self._partial:
                line = bytes(self._partial) + line
                self._partial.clear()
            if len(line) > self._limit:
                self._drop(line, frames)
            else:
                self._read_line(line, frames)
        if rest and not self._skipping:
            self._partial += rest
            if len(self._partial) > self._limit:
                self._drop(self._partial, frames)
                self._partial.clear()
                self._skipping = True
        return frames

    def finish(self) -> list[Frame]:
        """Returns the frames that remain when the stream ends."""
        frames = self.feed(b"\n") if self._partial else []
        self._release(frames)
        return frames

    @property
    def unfinished(self) -> bytes:
        return b"\n".join([*self._held, bytes(self._partial)]).strip()

    @property
    def is_mid_message(self) -> bool:
        """Whether what is left could be a message or a batch, cut at any byte."""
        return bool(_MAY_BECOME_A_MESSAGE.match(self.unfinished))

    def _drop(self, line: bytes | bytearray, frames: list[Frame]) -> None:
        self._release(frames)
        frames.append(too_large(line[: min(200, self._limit)]))

    def _read_line(self, line: bytes, frames: list[Frame]) -> None:
        if self._held and (line[:1].isspace() or b"{" not in line):
            self._hold(line, frames)
            return
        is_flood = self._strays >= self._most_strays
        if is_flood and b'"jsonrpc"' not in line and not _OPENS_A_MESSAGE.match(line):
            return
        frame = decode(line)
        if frame.kind is not Kind.OTHER:
            self._release(frames)
            self._strays = 0
            frames.append(frame)
        elif self._held or (frame.flaw is Flaw.NOT_JSON and _OPENS_A_MESSAGE.match(line)):
            self._hold(line, frames)
        elif not is_flood or frame.flaw is Flaw.TOO_LARGE:
            self._strays += 1
            frames.append(frame)

    def _hold(self, line: bytes, frames: list[Frame]) -> None:
        self._held.append(line)
        self._held_size += len(line)
        # Parsing after every line would take quadratic time, so only likely last lines are tried.
        if line.rstrip() == b"}" or (len(self._held) < 50 and line.rstrip().endswith(b"}")):
            self._tried += self._held_size + 100 * len(self._held)
            whole = decode(b"\n".join(self._held))
            if whole.value is not None:
                whole.flaw = Flaw.NOT_JSON if whole.kind is Kind.OTHER else Flaw.SEVERAL_LINES
                self._held, self._held_size, self._tried = [], 0, 0
                frames.append(whole)
        if len(self._held) > _MOST_LINES or self._held_size > self._limit or self._tried > _MOST_TRIED:
            self._release(frames)

    def _release(self, frames: list[Frame]) -> None:
        if self._held:
            frames.append(Frame(b"\n".join(self._held), flaw=Flaw.NOT_JSON))
            self._held, self._held_size, self._tried = [], 0, 0


class Event(NamedTuple):
    name: str
    data: bytes


class EventTooLarge(Exception):
    pass


class EventReader:
    """Parses server-sent events as the HTML standard defines them."""

    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        #: Where to resume from, and how long to wait first, if the server said.
        self.last_id: str | None = None
        self.retry_ms: int | None = None
        #: The id of the first event, if that had no data.
        self.priming_id: str | None = None
        #: The id that each event of the latest chunk had of its own, in their order.
        self.own_ids: list[str | None] = []
        self._limit = limit
        self._opened = False
        self._own_id: str | None = None
        self._partial = bytearray()
        self._after_cr = False
        self._first_line = True
        self._name = ""
        self._id: str | None = None
        self._data: list[bytes] = []
        self._size = 0
        self._skipping = False

    def feed(self, chunk: bytes) -> list[Event]:
        """Raises EventTooLarge once for each such event. Further chunks may follow: the rest of it is skipped."""
        self.own_ids = []
        if not chunk:
            return []
        split_line_end = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        chunk = chunk[1:] if split_line_end else chunk
        *lines, rest = _LINE_END.split(chunk) if b"\r" in chunk else chunk.split(b"\n")
        if lines:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        events = [event for line in lines if (event := self._read_line(line))]
        overflows = not self._skipping and self._size + len(self._partial) > self._limit
        if overflows or self._skipping:
            # One byte stands for the line so far, which must not be taken for an empty one.
            self._skipping, self._data, self._size, self._partial = True, [], 0, self._partial[:1]
        if overflows:
            raise EventTooLarge
        return events

    def _read_line(self, line: bytes) -> Event | None:
        if self._first_line:
            line, self._first_line = line.removeprefix(_BOM), False
        if not line:
            event = Event(self._name or "message", b"\n".join(self._data)) if self._data else None
            if not self._opened and (event or self._own_id):
                self._opened, self.priming_id = True, None if event and event.data else self._own_id
            if event:
                self.own_ids.append(self._own_id)
            self.last_id, self._own_id = self._id, None
            self._name, self._data, self._size, self._skipping = "", [], 0, False
            return event
        if self._skipping:
            return None
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
            self._size += len(value) + _BYTES_A_LINE
        elif field == b"event":
            self._name = value.decode(errors="replace")
        elif field == b"id" and b"\0" not in value:
            self._id = self._own_id = value.decode(errors="replace")
        elif field == b"retry" and value.isdigit() and len(value) < 10:
            self.retry_ms = int(value)
        return None
