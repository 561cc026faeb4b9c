"""Finds suite files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from mcproof.model.errors import UsageError
from mcproof.model.files import read_text

_SUITE_NAME = re.compile(r"(?:.+\.)?(?:mcproof|mcptest)\.ya?ml")
_NOT_SEARCHED = {"node_modules", "venv", "__snapshots__", "__pycache__", "site-packages"}
_NAMES = "mcproof.yml, mcptest.yml or *.mcproof.yml"


def find_suites(paths: Sequence[Path]) -> list[Path]:
    """The files named, and the suites in the folders named. With no paths, those of the current folder."""
    if not paths:
        # A suite starts programs, so nothing runs from a subfolder that was not asked for.
        here = sorted(path for path in Path().iterdir() if _SUITE_NAME.fullmatch(path.name))
        if not here:
            raise UsageError(f"There is no {_NAMES} here. Name a suite or a folder, or write one with `mcproof init`.")
        return here
    # Path.is_dir raises on a name that is too long.
    found = [file for path in paths for file in (_search(path) if os.path.isdir(path) else [path])]  # noqa: PTH112
    return list({identity(file): file for file in found}.values())


def identity(path: Path) -> Path:
    """The same for every way to name a file. Unlike Path.resolve, it takes a loop of links and an impossible name."""
    return path.absolute() if "\0" in str(path) else Path(os.path.realpath(path))


def _search(folder: Path) -> list[Path]:
    files: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_SEARCHED)
        files += [Path(parent, name) for name in sorted(names) if name.endswith((".yml", ".yaml"))]
    suites = [file for file in files if _SUITE_NAME.fullmatch(file.name) or _looks_like_a_suite(file)]
    if not suites:
        raise UsageError(f"{folder} has no suite: no {_NAMES}, nor other YAML with `servers` and tests")
    return suites


def _looks_like_a_suite(file: Path) -> bool:
    try:
        keys = set(re.findall(r"^(\w+):", read_text(file, role=None), re.MULTILINE))
    except UsageError:
        return False
    tests = {"tools", "resources", "prompts", "requests", "scenarios", "startup", "tool_quality", "agents"}
    tests |= {"http", "catalog", "load", "evals", "transcripts"}
    return bool(keys & {"servers", "imports"} and keys & tests) or keys >= {"servers", "imports"}


def id_root(files: Sequence[Path]) -> Path:
    """What the files in test ids are relative to, so that ids do not depend on where a run starts."""
    common = Path(os.path.commonpath([identity(file).parent for file in files]))
    return next((folder for folder in (common, *common.parents) if (folder / ".git").exists()), common)
