"""Runs an adapter: `python adapter_runner.py ADAPTER.py`. Each request and each reply is a line of JSON.

The user's Python runs this script, and may be older than ours and lack mcproof. So the script imports
only the standard library.
"""

from __future__ import annotations

import os
import sys

# This folder's modules must not hide the adapter's own.
if __name__ == "__main__" and sys.path[:1] == [os.path.dirname(os.path.realpath(__file__))]:  # noqa: PTH120
    del sys.path[0]

import dataclasses
import enum
import importlib.util
import inspect
import json
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO


class BadAdapter(Exception):
    """The adapter lacks the required class or methods."""


class AdapterRunner:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._adapter: Any = None
        self._subject: Any = None
        self._loop: Any = None

    def load(self, _: None) -> None:
        sys.path.insert(0, str(self._file.parent))
        spec = importlib.util.spec_from_file_location("mcproof_adapter", self._file)
        if spec is None or spec.loader is None:
            raise BadAdapter("is no .py file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self._adapter = getattr(module, "Adapter", None)
        if not callable(self._adapter):
            raise BadAdapter("has no class `Adapter`")

    def begin(self, fixture: Any) -> None:
        self._subject = None
        subject = self._awaited(self._adapter(fixture))
        for method in ("deliver", "state"):
            if not hasattr(subject, method):
                raise BadAdapter("returned None" if subject is None else f"has no method `{method}`")
        self._subject = subject

    def deliver(self, message: Any) -> Any:
        return self._awaited(self._subject.deliver(message))

    def state(self, _: None) -> Any:
        return self._awaited(self._subject.state())

    def end(self, _: None) -> None:
        subject, self._subject = self._subject, None
        if hasattr(subject, "close"):
            self._awaited(subject.close())

    def _awaited(self, value: Any) -> Any:
        if not inspect.isawaitable(value):
            return value
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(value)

    def answer(self, request: bytes) -> str:
        method, argument = json.loads(request)
        try:
            value = getattr(self, method)(argument)
        except BadAdapter as error:
            return _problem(str(error), "")
        except Exception as error:
            return _problem(f"raised {type(error).__name__}{self._where(error)}", str(error))
        try:
            return json.dumps({"problem": None, "value": value}, default=_plain, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            return _problem("returned something that is not JSON", str(error))

    def _where(self, error: Exception) -> str:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self._file)
        ]
        return f" at {self._file.name}:{lines[-1]}" if lines else ""


def _problem(summary: str, detail: str) -> str:
    return json.dumps({"problem": [summary, detail], "value": None})


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (set, frozenset)):
        return sorted(value)
    raise TypeError(f"it holds a value of the type {type(value).__name__}")


def serve(file: Path, requests: BinaryIO, replies: BinaryIO) -> None:
    runner = AdapterRunner(file)
    for request in requests:
        replies.write(runner.answer(request).encode() + b"\n")
        replies.flush()


if __name__ == "__main__":
    # The adapter's stdout goes to stderr and its stdin is empty, so that it cannot disturb the protocol.
    _requests, _replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    _replies.write(b"\n")
    sys.dont_write_bytecode = True
    serve(Path(sys.argv[1]), _requests, _replies)
