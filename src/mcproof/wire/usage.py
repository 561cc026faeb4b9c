"""Counts the processes and open files of a server that we started."""

import contextlib
import os
import sys
from typing import NamedTuple

from mcproof.wire.network import process_tree


class Usage(NamedTuple):
    #: With those that have ended, and that their parent has not waited for.
    processes: int
    #: File descriptors of any kind, or on Windows, handles.
    files: int


def usage_of(pid: int) -> Usage | None:
    """Count over the process and all that it has started. None if it has ended, or the system does not show them."""
    import psutil

    try:
        root = psutil.Process(pid)
        # To find them, psutil reads the status of every process on the machine. Linux has a quicker way.
        members = {root} if sys.platform == "linux" else {root, *root.children(recursive=True)}
    except psutil.Error:
        return None
    for descendant in process_tree((pid,)):
        with contextlib.suppress(psutil.Error):
            members.add(psutil.Process(descendant))
    if sys.platform != "win32":
        # A process whose parent has ended is no descendant any more, but is still in the server's session.
        for other in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if os.getsid(other) == pid and (orphan := psutil.Process(other)).status() != psutil.STATUS_ZOMBIE:
                    members.add(orphan)
    files = []
    for member in members:
        with contextlib.suppress(psutil.Error):
            if sys.platform == "win32":
                files.append(member.num_handles())
            else:
                files.append(member.num_fds())
    return Usage(len(members), sum(files)) if files else None
