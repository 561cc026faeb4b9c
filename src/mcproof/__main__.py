"""The `mcproof` program: the command line, in a process tuned for one short run."""

import atexit
import contextlib
import errno
import gc
import io
import os
import sys
from typing import Any


class _GuardedStream(io.RawIOBase):
    """stdout or stderr. Once a write fails, the rest is dropped, so that the command still writes its files."""

    def __init__(self, raw: Any) -> None:
        self._raw, self.name = raw, raw.name
        self.error: OSError | None = None

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def isatty(self) -> bool:
        return bool(self._raw.isatty())

    def write(self, data: Any) -> int:
        while self.error is None:
            try:
                if (written := self._raw.write(data)) is not None:
                    return int(written)
                # The pipe is full, and another process has made it non-blocking.
                import select

                select.select([], [self._raw], [])
            except OSError as error:
                self.error = error
        return len(data)


def _guard(name: str) -> _GuardedStream:
    stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: PTH123, SIM115
    encoding, errors, by_line = stream.encoding, stream.errors, stream.line_buffering or stream.write_through
    output = _GuardedStream(getattr(stream.buffer, "raw", stream.buffer))
    # The stream would close its descriptor if it were collected.
    setattr(sys, f"__{name}__", stream)
    setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(output), encoding, errors, line_buffering=by_line))
    return output


def console() -> None:
    # Imports and a suite make many lasting objects and little garbage, which the usual threshold rescans often.
    gc.set_threshold(200_000, 20, 20)
    status: list[int] = []
    atexit.register(_exit_quickly, status, _guard("stdout"))
    _guard("stderr")
    from mcproof.cli import main

    try:
        main()
    except SystemExit as stop:
        status += [stop.code] if isinstance(stop.code, int) else []
        raise


def _exit_quickly(status: list[int], stdout: _GuardedStream) -> None:
    """Runs after every later exit handler. Freeing each object in turn would take a tenth of a typical run."""
    if status:
        with contextlib.suppress(ValueError):
            sys.stdout.flush()
            # A reader that has left, such as `head`, wanted no more. Windows reports that as EINVAL.
            if stdout.error is not None and stdout.error.errno not in (errno.EPIPE, errno.EINVAL):
                from mcproof.model.results import ExitStatus

                print(f"Error: cannot write to stdout: {stdout.error.strerror}", file=sys.stderr)
                status[0] = status[0] if status[0] == ExitStatus.INTERRUPTED else ExitStatus.USAGE
            sys.stderr.flush()
        os._exit(status[0])


if __name__ == "__main__":
    console()
