"""All that differs between operating systems: starting a process tree, and ending the whole of it."""

import atexit
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

# A process may fork between the search and the kill, so the search is repeated.
_SCRIPT = """
trap '' HUP INT QUIT TERM
while read -r line; do targets=$line; done
for round in 1 2 3 4 5; do
    [ -z "$targets" ] || kill -s KILL -- $targets
    targets=
    for file in $(grep -lsF "$1" /proc/[0-9]*/environ); do file=${file%/*}; targets="$targets ${file##*/}"; done
    [ -n "$targets" ] || break
done
"""
_MARKER = "MCPROOF_OWNER"


class _Watchdog:
    """On Linux, a small shell that kills what we started once we are gone, even if SIGKILL ended us.

    The shell waits for the end of its stdin, which the kernel closes however we die. It then kills the process groups
    that it was last sent, and every process that inherited our marker variable, which finds a daemon that has left its
    group. PR_SET_PDEATHSIG would reach only a direct child, and would fire when the thread that started it ends.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shell: subprocess.Popen[bytes] | None = None
        self._id = ""
        self._groups: set[int] = set()

    def marker(self) -> dict[str, str]:
        """Return the marker variable for a new process. The first call starts the shell."""
        with self._lock:
            if not self._id and sys.platform == "linux":
                self._id = os.urandom(8).hex()
                # A system with no shell can still run servers.
                with suppress(OSError):
                    self._shell = subprocess.Popen(
                        ["/bin/sh", "-c", _SCRIPT, "watchdog", f"{_MARKER}={self._id}"],
                        bufsize=0,
                        stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.DEVNULL,
                        cwd="/",
                        env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", "")])},
                        start_new_session=True,
                    )
        return {_MARKER: self._id} if self._shell else {}

    def update(self, *, add: Iterable[int] = (), remove: Iterable[int] = ()) -> None:
        """Send the shell the groups to kill. It takes no lock, since a signal handler calls it too."""
        self._groups.update(add)
        self._groups.difference_update(remove)
        if self._shell and self._shell.stdin:
            with suppress(OSError, ValueError):
                self._shell.stdin.write(" ".join(f"-{group}" for group in list(self._groups)).encode() + b"\n")

    def finish(self) -> None:
        """Wait for the shell at a normal exit, so that nothing outlives us."""
        if self._shell:
            with suppress(subprocess.TimeoutExpired):
                self._shell.communicate(timeout=2)

    def forget(self) -> None:
        """Drop the shell in a forked child, whose copy of the pipe would keep the parent's shell waiting."""
        if self._shell:
            # With no child of that id to wait for, this marks it as ended.
            self._shell.poll()
            self._shell.__exit__(None, None, None)
        self._lock, self._shell, self._id, self._groups = threading.Lock(), None, "", set()


WATCHDOG = _Watchdog()
atexit.register(WATCHDOG.finish)
if sys.platform == "linux":
    os.register_at_fork(after_in_child=WATCHDOG.forget)


if sys.platform == "win32":
    import ctypes
    import shutil
    from asyncio import windows_utils
    from ctypes import wintypes

    #: Its pipes are of the kind that the event loop can wait on.
    Popen = windows_utils.Popen
    SPAWN_OPTIONS: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)

    _kernel = ctypes.WinDLL("kernel32")
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE
    _SET_QUOTA_AND_TERMINATE = 0x0101

    class ProcessTree:
        """A job object, which every descendant of the child joins."""

        def __init__(self, pid: int) -> None:
            self._pid = pid
            self._job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
            process = wintypes.HANDLE(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
            _kernel.AssignProcessToJobObject(self._job, process)
            _kernel.CloseHandle(process)

        def survey(self) -> None:
            """The job already knows its members."""

        def terminate(self) -> None:
            # With no console there is no way to ask, and `os.kill` then raises SystemError.
            if not _kernel.GenerateConsoleCtrlEvent(signal.CTRL_BREAK_EVENT, self._pid):
                self.kill()

        def send(self, number: int) -> None:
            """Windows has one way to ask, whatever the signal."""
            self.terminate()

        def kill(self) -> None:
            if self._job:
                _kernel.TerminateJobObject(self._job, 1)
                _kernel.CloseHandle(self._job)
                self._job = wintypes.HANDLE()

    def locate(program: str, search_path: str | None) -> str:
        # Windows starts only `.exe` files by their bare name, and `npx` is `npx.cmd`.
        return shutil.which(program, path=search_path) or program

    def shell_command(line: str) -> list[str]:
        return [os.environ.get("COMSPEC", "cmd.exe"), "/c", line]

    def split_command(line: str) -> list[str]:
        # A backslash is a path separator here, not an escape.
        return shlex.split(line.replace("\\", "\\\\"))

else:
    Popen = subprocess.Popen
    SPAWN_OPTIONS: dict[str, Any] = {"start_new_session": True}
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

    class ProcessTree:
        """The child's process group and, on Linux, the groups that its descendants have started."""

        def __init__(self, pid: int) -> None:
            self._pid = pid
            self._groups = {pid}
            WATCHDOG.update(add=self._groups)

        def survey(self) -> None:
            """Note the descendants now: once their parents exit, nothing links them to the child."""
            parents, known = [self._pid], len(self._groups)
            while parents:
                with suppress(OSError):
                    pid = parents.pop()
                    self._groups.add(os.getpgid(pid))
                    for thread in Path(f"/proc/{pid}/task").iterdir():
                        # A thread that has just ended must not hide the children of the others.
                        with suppress(OSError):
                            parents += map(int, (thread / "children").read_text().split())
            self._groups.discard(os.getpgrp())
            if len(self._groups) > known:
                WATCHDOG.update(add=self._groups)

        def terminate(self) -> None:
            self.send(signal.SIGTERM)

        def kill(self) -> None:
            self.send(signal.SIGKILL)
            WATCHDOG.update(remove=self._groups)
            self._groups.clear()

        def send(self, number: int) -> None:
            for group in self._groups:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)

    def locate(program: str, search_path: str | None) -> str:
        return program

    def shell_command(line: str) -> list[str]:
        return ["/bin/sh", "-c", line]

    def split_command(line: str) -> list[str]:
        return shlex.split(line)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def why_not_signal(name: str, in_sandbox: bool = False) -> str:
    """Return why a child's reaction to the signal would say nothing about it. Empty if it would."""
    if in_sandbox:
        return f"{name} would end the sandbox before it reached the server"
    if os.name == "nt":
        return f"Windows has no {name} to send"
    if signal.getsignal(signal.Signals[name]) is signal.SIG_IGN:
        return f"mcproof was started with {name} ignored, and the server inherits that"
    return ""


def unread_in(pipe: Any) -> int:
    """How many of the bytes that we wrote to a pipe are still in it. Only Linux tells the writer."""
    if sys.platform != "linux" or pipe.closed:
        return 0
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
