"""Starts `mcproof mock` over HTTP, or has it answer one message over stdio."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from support.plain import HANDSHAKE, MCPROOF
from support.recordings import invoke


def mock_answer(file: object, message: object, agreed: str | None = HANDSHAKE, *options: str) -> object:
    """The reply to the message, after a handshake in the `agreed` revision. None if it gets none."""
    opening = [{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"protocolVersion": agreed}}] * bool(
        agreed
    )
    text = "".join(f"{json.dumps(each)}\n" for each in (*opening, message))
    replies = invoke("mock", "--tools-from", file, *options, input=text).stdout.splitlines()[len(opening) :]
    return json.loads(replies[0]) if replies else None


@contextmanager
def http_mock(file: object, *options: str, source: str = "--tools-from") -> Iterator[str]:
    """Gives the URL that the mock prints."""
    command = [*MCPROOF, "mock", source, str(file), "--http", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()
