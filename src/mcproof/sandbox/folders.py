"""Guesses which folders a server works in, from its settings."""

import os
import re
from pathlib import Path

from mcproof.model.server import Server


def _named_paths(server: Server) -> list[Path]:
    cwd = Path(os.path.realpath(server.cwd or "."))
    values = [part for word in (*server.command[1:], *server.env.values()) for part in re.split(r"[=,]|://", word)]
    return [cwd / os.path.expanduser(value) for value in values if 0 < len(value) < 1000 and "\0" not in value]  # noqa: PTH111


def _existing(folders: list[Path | None]) -> list[Path]:
    return list(dict.fromkeys(Path(os.path.realpath(each)) for each in folders if each and os.path.isdir(each)))  # noqa: PTH112


def named_folders(server: Server) -> list[Path]:
    """Return the folders that a server's settings name, or name a file in, and last the one that it starts in."""
    paths = _named_paths(server)
    return _existing([server.policy.scratch, *paths, *(path.parent for path in paths), server.cwd or Path()])


def folder_for_files(server: Server) -> Path | None:
    """Return the folder in which a sandboxed server is likeliest to accept files."""
    return next(iter(_existing([server.policy.scratch, *_named_paths(server), server.cwd or Path()])), None)
