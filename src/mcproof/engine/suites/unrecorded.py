"""Where a run of a suite can be recorded or replayed. In a plain run nothing happens there.

`engine/recordings` has the estates that fill these in.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from mcproof.engine.suites.plan import Step
from mcproof.expect.targets import Facts
from mcproof.model.results import Result
from mcproof.model.server import Server
from mcproof.model.values import JsonObject
from mcproof.techniques.blocks import CaseLog

if TYPE_CHECKING:
    from mcproof.engine.suites.trial import Trial

_NOTHING = nullcontext()


class Unrecorded:
    #: A call that only reads may be sent again, to find out whether it ends the server.
    repeats_calls = True
    #: What has not happened yet still may, so it is worth polling and waiting.
    waits = True

    def dialled(self, server: Server, cell: str, identity: str, *, fresh: bool) -> Server:
        """The server to connect to. Raises NotRecorded."""
        return server

    def running(self, trial: "Trial", result: Result) -> AbstractContextManager[None]:
        """Around one run of one test. Raises Skipped."""
        return _NOTHING

    def looked_at(self, step: Step, facts: Facts) -> Facts:
        """The facts to judge the step by."""
        return facts

    def case_log(self, block: str, settings: JsonObject) -> CaseLog:
        """Raises Skipped."""
        return CaseLog()

    def mark(self) -> int:
        return 0

    def forget_since(self, mark: int) -> None:
        """Only the last attempt of a poll counts, and their number differs from run to run."""

    def strays(self, *, excused: bool) -> list[str]:
        """How the test has left the recording since this was last asked. If `excused`, that is not held against it."""
        return []
