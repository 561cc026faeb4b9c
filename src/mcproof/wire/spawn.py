"""Starts processes, and sees to it that none outlives us."""

import atexit
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcproof.model.errors import StartError
from mcproof.wire.platform import SPAWN_OPTIONS, Popen, ProcessTree, locate
from mcproof.wire.watchdog import WATCHDOG

_IF_A_SCRIPT = "If it is a script, put its interpreter first, as in `-- python server.py`."


class Process:
    """A running program with three pipes, and all that it starts."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], cwd: Path | None) -> None:
        """Raises StartError."""
        if cwd is not None and not cwd.is_dir():
            raise StartError(f"cannot start the server: the folder {cwd} does not exist")
        for name, value in env.items():
            if "\0" in name + value or "=" in name:
                flaw = "a NUL character" if "\0" in name + value else "`=` in its name"
                raise StartError(f"cannot start `{command[0]}`: the variable {name!r} has {flaw}")
        for number, word in enumerate(command, 1):
            if "\0" in word:
                raise StartError(f"cannot start the server: word {number} of its command has a NUL character")
        environment = {**os.environ, **env, **WATCHDOG.marker()}
        program, *arguments = command
        words = [locate(program, environment.get("PATH")), *arguments]
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        try:
            self.popen = Popen(words, bufsize=0, env=environment, cwd=cwd, **pipes, **SPAWN_OPTIONS)
        except FileNotFoundError:
            raise StartError(f"cannot start `{program}`: no such program", fix=_how_to_name(program, cwd)) from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise StartError(f"cannot start `{program}`: {reason}", fix=_IF_A_SCRIPT) from None
        self.tree = ProcessTree(self.popen.pid)
        _running.add(self)

    @property
    def is_killed(self) -> bool:
        return self not in _running

    def kill(self) -> None:
        self.tree.kill()
        _running.discard(self)


_running: set[Process] = set()


@atexit.register
def kill_all() -> None:
    """The last resort, for ways out that leave no time to stop each child in turn."""
    while _running:
        process = _running.pop()
        process.tree.survey()
        process.kill()


def _how_to_name(program: str, cwd: Path | None) -> str:
    if os.path.isfile((cwd or Path()) / program):  # noqa: PTH113 - Path.is_file raises on a name that is too long
        return _IF_A_SCRIPT
    if " " in program:
        return "Give the command as separate words after `--`, or as one string to --server-command."
    if re.match(r"[\w.-]+:\d+(/|$)|(localhost|[\w-]+(\.[\w-]+)+)/(.*/)?(mcp|sse)/?$", program):
        return "If it is a URL, start it with http:// or https://."
    return "Check the program's name and PATH."
