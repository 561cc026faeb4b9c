"""A suite's stub, for tests written in Python. The suite's forms read its keys, and a suite's environment runs it."""

import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from mcproof.api import background
from mcproof.api.findings import RuleBroken, RuleWarning
from mcproof.api.servers import globs
from mcproof.api.session import BEFORE_EACH_CALL
from mcproof.config.forms import Form, placed
from mcproof.config.variables import Scope
from mcproof.display.terminal import escape
from mcproof.engine.environment import SuiteEnvironment
from mcproof.engine.plan import Suite
from mcproof.model.errors import UsageError
from mcproof.model.source import NOWHERE, Problem
from mcproof.model.text import matches_any
from mcproof.model.values import JsonObject
from mcproof.redaction.results import Redactor
from mcproof.rules.upstream import REQUEST_VALID
from mcproof.standin import stub
from mcproof.suite.servers import STUB, STUB_CHANGE

_NAME = "stub"


class Stub:
    """Stands in for an HTTP API during a `with` block. Its methods may be called from async code too."""

    def __init__(self, *, waive: str | Sequence[str] = (), **keys: Any) -> None:
        """`keys` are those of a stub in a suite, such as `routes` and `openapi`. Raises UsageError."""
        __tracebackhide__ = True
        if "host" in keys:
            raise UsageError("`host` is for a stub in a suite, which starts the server. Give the server `url` instead.")
        self._waive = globs(waive)
        self._environment = SuiteEnvironment(Suite(path=Path(), stubs={_NAME: _read(STUB, keys)}))
        #: Each change since the last reset. Earlier ones are kept, since a route is known by its identity.
        self._changes: list[JsonObject] = [{}]

    def __enter__(self) -> Self:
        background.run(self._environment.open())
        BEFORE_EACH_CALL.append(self._begin_call)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        """Raises RuleBroken if a request did not fit `openapi`."""
        __tracebackhide__ = True
        BEFORE_EACH_CALL.remove(self._begin_call)
        background.run(self._environment.close())
        try:
            self._report_bad_requests(self._waive)
        except RuleBroken as broken:
            if error is None:
                raise
            error.add_note(str(broken))

    def _require_open(self) -> None:
        if self._begin_call not in BEFORE_EACH_CALL:
            raise UsageError("The stub is not open. Use it inside its `with` block.")

    @property
    def _stub(self) -> stub.StubServer:
        if not self._environment.stubs:
            self._require_open()
        return self._environment.stubs[_NAME]

    @property
    def url(self) -> str:
        return self._stub.url

    @property
    def requests(self) -> list[JsonObject]:
        """Those since the last reset, each with `method`, `path`, `query`, `headers`, `body` and `json`."""
        return list(self._stub.requests)

    def set(self, **keys: Any) -> None:
        """Set `fault`, or `routes` to try before the stub's own, as a suite's test does. Raises UsageError."""
        __tracebackhide__ = True
        self._require_open()
        self._apply(self._changes[-1] | _read(STUB_CHANGE, keys))

    def reset(self) -> None:
        """Undo `set`, and forget the requests and what they stored."""
        self._require_open()
        self._changes = []
        self._apply({})
        self._stub.reset()

    def _apply(self, change: JsonObject) -> None:
        self._changes.append(change)
        background.run(self._environment.set_stubs({_NAME: change}, {}))

    def _begin_call(self) -> None:
        self._stub.replies.repeats.clear()

    def _report_bad_requests(self, waive: Sequence[str]) -> None:
        """Raise RuleBroken for a request that did not fit, or else warn of one that could not be checked."""
        __tracebackhide__ = True
        problems, unchecked = self._stub.problems, self._stub.unchecked
        self._stub.problems, self._stub.unchecked = [], []
        if (problems or unchecked) and not matches_any(REQUEST_VALID.id, waive):
            redactor = Redactor()
            redactor.secrets = self._environment.secrets()
            text = f"{REQUEST_VALID.id}: {escape(redactor.prose((problems or unchecked)[0]))}"
            if problems:
                raise RuleBroken(text)
            warnings.warn(text, RuleWarning, stacklevel=3)


def _read(form: Form, keys: JsonObject) -> JsonObject:
    __tracebackhide__ = True
    try:
        written = json.loads(json.dumps(keys, allow_nan=False, default=os.fspath))
    except (TypeError, ValueError) as error:
        raise UsageError(f"The stub's settings are not JSON: {error}") from None
    problems: list[Problem] = []
    found: JsonObject = form.read(placed(written, NOWHERE), NOWHERE, Scope(problems))
    if problems:
        # A problem in the OpenAPI file has a line to show.
        raise UsageError(
            "\n".join(str(each._replace(place=None) if each.place == NOWHERE else each) for each in problems)
        )
    return found
