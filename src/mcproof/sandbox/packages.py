"""Lets `npx` and `uvx` start a server that has no network, by filling their caches beforehand."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from mcproof.model.errors import StartError
from mcproof.model.server import LaunchSpec
from mcproof.wire.process import Child

OFFLINE = {"npm_config_offline": "true", "npm_config_update_notifier": "false", "UV_OFFLINE": "1"}
#: A package of a registry, with any version. To fetch a folder or a git URL would run its build.
_FROM_A_REGISTRY = re.compile(r"(?:@[\w.-]+/)?\w[\w.-]*(?:\[[\w,-]+\])?(?:[@=<>~!][\w.*^~=<>!,+ -]+)?")
_NPX_OPTIONS = ("-p", "--package", "--registry")
_UVX_OPTIONS = ("--from", "--with", "-w", "-p", "--python", "--index", "--default-index", "--index-url", "--prerelease")


def _options(words: Sequence[str], with_values: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the launcher's own options that have a value, and last its command under the name ""."""
    rest = iter(words)
    for word in rest:
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            yield "", word
            return
        if name in with_values:
            yield name, value if equals else next(rest, "")


def fetch_command(spec: LaunchSpec, folder: str) -> list[str]:
    """Return a command that installs the launcher's packages in the folder, and runs none of their code."""
    program, *words = spec.command
    launcher = Path(program).name
    if launcher not in ("npx", "uvx"):
        return []
    options = list(_options(words, _NPX_OPTIONS if launcher == "npx" else _UVX_OPTIONS))
    naming = ("-p", "--package") if launcher == "npx" else ("--from",)
    packages = [value for name, value in options if name in naming] or [value for name, value in options if not name]
    packages += [value for name, value in options if name in ("--with", "-w")]
    others = [word for pair in options if pair[0] not in (*naming, "", "--with", "-w") for word in pair]
    if not packages or not all(map(_FROM_A_REGISTRY.fullmatch, packages)):
        return []
    if launcher == "uvx":
        pins = [package.removesuffix("@latest").replace("@", "==") for package in packages]
        return [program[:-1], "pip", "install", "--no-build", "--target", folder, *others, *pins]
    if any(
        (parent / "node_modules/.bin" / packages[0]).exists()
        for parent in (Path(spec.cwd or ".").resolve() / "_").parents
    ):
        return []
    quiet = ("--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline")
    return [program[:-1] + "m", "install", *quiet, "--prefix", folder, *others, *packages]


async def fetch_package(spec: LaunchSpec, timeout: float) -> None:
    """A failure is left for the server's start to report, since the package may be in the cache already."""
    with tempfile.TemporaryDirectory(prefix="mcproof-") as folder, contextlib.suppress(StartError):
        if command := fetch_command(spec, folder):
            child = await Child.start(command, spec.env, spec.cwd)
            try:
                await child.close_stdin(timeout)
            finally:
                await child.stop(0)
