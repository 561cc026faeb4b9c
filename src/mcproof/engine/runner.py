"""Schedules the tasks that a command builds, and assembles their report.

This gives every command `--jobs`, cancellation, timing, masking, and the wording of internal errors.
"""

import asyncio
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypeAlias

from mcproof.engine.handle import ServerHandle
from mcproof.engine.results import by_rule
from mcproof.model.errors import StartError
from mcproof.model.results import Report
from mcproof.model.server import Server
from mcproof.model.shielding import run_uncancellable
from mcproof.redaction.results import Privacy, Redactor
from mcproof.sandbox import with_sandbox

INTERRUPTED = "the run was interrupted"
#: Adds one task's report to the whole: `by_rule` or `by_test`.
Grouping: TypeAlias = Callable[[Report, Report], None]


class Task(ABC):
    """One unit of a command's work, such as checking a server or running a suite."""

    #: Tasks that set this never run at the same time as each other.
    is_exclusive = False
    #: Set by the runner.
    was_started = was_interrupted = False

    @abstractmethod
    async def run(self) -> None:
        """Do the work, and clean up however it ends."""

    @abstractmethod
    def report(self) -> Report:
        """Return what was found, unmasked. Also called for a task that was interrupted or never started."""


class Runner:
    """Runs the tasks of one command. The report's time is counted from the runner's creation."""

    def __init__(self, privacy: Privacy | None = None, jobs: int = 1) -> None:
        self.redactor = Redactor(privacy)
        self.jobs = jobs
        self.interrupted = False
        self._stop_reason = ""
        self._started = time.monotonic()
        self._slots = asyncio.Semaphore(jobs)
        self._exclusive = asyncio.Lock()

    @property
    def stop_reason(self) -> str:
        """Why no more work may start. Empty while it may."""
        return INTERRUPTED if self.interrupted else self._stop_reason

    def stop(self, reason: str) -> None:
        """Let the work in progress finish, and start no more."""
        self._stop_reason = reason

    async def run(self, tasks: Sequence[Task], report: Report, group: Grouping) -> Report:
        """Fill in the report and mask it. If cancelled, clean up and report what was found so far."""
        with self.interruptible():
            await self.side_by_side([self._run_task(task) for task in tasks])
        for task in tasks:
            group(report, task.report())
        report.interrupted |= self.interrupted
        report.seconds = time.monotonic() - self._started
        return self.redactor.report(report)

    async def complete(self, *tasks: Task) -> Report:
        """Like `run`, for a command that has no use for a partial result: a cancellation is raised."""
        report = await self.run(tasks, Report(), by_rule)
        if report.interrupted:
            raise asyncio.CancelledError
        return report

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Turn a cancellation of the block into an interrupted run."""
        try:
            yield
        except asyncio.CancelledError:
            self.interrupted = True

    async def side_by_side(self, works: list[Coroutine[Any, Any, None]]) -> None:
        """Run the coroutines, in order if there is one job. Each has cleaned up before an exception is raised."""
        if self.jobs == 1 or len(works) < 2:
            try:
                for work in works:
                    await work
            finally:
                for work in works:
                    work.close()
            return
        await side_by_side(works, on_cancel=self._note_interruption)

    def _note_interruption(self) -> None:
        self.interrupted = True

    async def _run_task(self, task: Task) -> None:
        async with self._exclusive if task.is_exclusive else nullcontext(), self._slots:
            if self.stop_reason:
                return
            task.was_started = True
            try:
                await task.run()
            except asyncio.CancelledError:
                self.interrupted = task.was_interrupted = True


class ServerTask(Task):
    """A task on one server, which is stopped afterwards. A failure to start is kept in the handle, and not raised."""

    def __init__(self, runner: Runner, server: Server) -> None:
        self.handle = ServerHandle(server, runner.redactor, prepare=self.prepare)

    def prepare(self, server: Server) -> Server:
        """See `ServerHandle`."""
        return with_sandbox(server)

    async def run(self) -> None:
        with suppress(StartError):
            async with self.handle:
                await self.work()

    @abstractmethod
    async def work(self) -> None:
        """Connect through `self.handle`, and use the server."""

    def report(self) -> Report:
        return Report()


async def side_by_side(works: list[Coroutine[Any, Any, None]], on_cancel: Callable[[], None] = lambda: None) -> None:
    """Run the coroutines at once. Each has cleaned up before an exception is raised."""
    if not (futures := [asyncio.ensure_future(work) for work in works]):
        return
    try:
        await asyncio.wait(futures)
    except asyncio.CancelledError:
        on_cancel()
        for future in futures:
            future.cancel()
        await run_uncancellable(asyncio.wait(futures))
        raise
    for future in futures:
        future.result()


def describe_internal_error(error: Exception, where: str = "") -> tuple[str, str]:
    """Return the message and the traceback with which a bug in mcproof is reported, so that the run can go on."""
    return f"mcproof itself broke{where and f' in {where}'}: {error!r}", "".join(traceback.format_exception(error))
