"""Splits a child's stdout into frames. No I/O, and bounded memory whatever arrives."""

import math
import re

from mcproof.model.exchange import Flaw, Frame, Kind
from mcproof.wire.codec import MAX_MESSAGE, decode, too_large

_OPENS_A_MESSAGE = re.compile(rb'\s*\{\s*(?:$|"(?:jsonrpc|id|result|error|method)")')
_MAY_BECOME_A_MESSAGE = re.compile(rb'\[$|\[?\s*\{\s*(?:"|$)')
_MOST_LINES = 100_000
#: How much is parsed in vain, in bytes or their equal in lines, before held lines are given up on.
_MOST_TRIED = 20_000_000


class LineReader:
    def __init__(self, limit: int = MAX_MESSAGE, most_strays: float = math.inf) -> None:
        """Of lines that are no message, `most_strays` in a row become frames. The rest would tell nothing new."""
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
                self._take(line, frames)
        if rest and not self._skipping:
            self._partial += rest
            if len(self._partial) > self._limit:
                self._drop(self._partial, frames)
                self._partial.clear()
                self._skipping = True
        return frames

    def finish(self) -> list[Frame]:
        """What is left when the stream ends."""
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

    def _take(self, line: bytes, frames: list[Frame]) -> None:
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
