import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from support.sandbox import Belongings
from support.sandbox import sandbox as sandbox


@pytest.fixture(autouse=True)
def _in_a_sandbox(sandbox):
    pass


@pytest.fixture
def short_folder():
    """Its path leaves room for a Unix socket's name."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder)


@pytest.fixture
def belongings(short_folder):
    with ExitStack() as stack:
        yield Belongings(short_folder, stack)


@pytest.fixture
def limit(monkeypatch):
    from mcproof.sandbox import launch

    return lambda **limits: monkeypatch.setattr(launch, "LIMITS", replace(launch.LIMITS, **limits))
