"""Shared by the plugin's hooks and its suites. Every pytest run loads it, so it imports nothing of mcproof."""

from fnmatch import fnmatchcase
from pathlib import Path

import pytest

#: The title of the part of a test's report that holds remarks, which is how they get out of an xdist worker.
REMARKS = "mcproof remarks"


def is_suite(path: Path, config: pytest.Config) -> bool:
    return path.suffix != ".py" and any(fnmatchcase(path.name, glob) for glob in config.getini("mcproof_files"))
