"""JSON on the wire. No I/O."""

import json

import msgspec

from mcproof.model.exchange import Flaw, Frame, Kind
from mcproof.model.sizes import MAX_DEPTH, MOST_VALUES, has_too_many_values, is_too_deep
from mcproof.model.values import Json

#: The largest line, body or event that is read.
MAX_MESSAGE = 64 * 1024 * 1024
#: How much may wait for a server that asks faster than it reads our answers. Further answers are dropped.
MAX_UNSENT = 8 * 1024 * 1024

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
        # msgspec refuses some legal JSON (lone surrogates, 1e999), so it never has the last word.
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
    """The message in text that has something else around it, or control characters inside it."""
    start = text.find('{"')
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, max(start, 0))
    except (ValueError, RecursionError):
        return None
    return value if kind_of(value) is not Kind.OTHER else None


def kind_of(value: Json) -> Kind:
    """What a value was meant to be. A structured log line has `error` or `method` too, but no more."""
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
