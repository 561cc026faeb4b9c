"""On Linux, a small shell that kills what we started once we are gone, even if SIGKILL ended us.

It waits for the end of its stdin, which the kernel closes however we die. It then kills the process groups that it was
last sent, and every process that inherited our marker variable, which finds a daemon that has left its group.
PR_SET_PDEATHSIG would reach only a direct child, and would fire when the thread that started it ends.
"""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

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
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shell: subprocess.Popen[bytes] | None = None
        self._id = ""
        self._groups: set[int] = set()

    def marker(self) -> dict[str, str]:
        """The variable for a new process. The first call starts the shell."""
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
        """It takes no lock, since a signal handler calls it too. A line that is out of date is soon replaced."""
        self._groups.update(add)
        self._groups.difference_update(remove)
        if self._shell and self._shell.stdin:
            with suppress(OSError, ValueError):
                self._shell.stdin.write(" ".join(f"-{group}" for group in list(self._groups)).encode() + b"\n")

    def finish(self) -> None:
        """At a normal exit we wait for it, so that nothing outlives us."""
        if self._shell:
            with suppress(subprocess.TimeoutExpired):
                self._shell.communicate(timeout=2)

    def forget(self) -> None:
        """In a forked child, whose copy of the pipe would keep the parent's shell waiting."""
        if self._shell:
            # With no child of that id to wait for, this marks it as ended.
            self._shell.poll()
            self._shell.__exit__(None, None, None)
        self._lock, self._shell, self._id, self._groups = threading.Lock(), None, "", set()


WATCHDOG = _Watchdog()
atexit.register(WATCHDOG.finish)
if sys.platform == "linux":
    os.register_at_fork(after_in_child=WATCHDOG.forget)
