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
#: A package of a registry, with any version. To fetch a folder, an archive or a git URL would run its build.
_FROM_A_REGISTRY = re.compile(
    r"(?!.*\.(?:tgz|tar|gz|zip|whl)$)(?:@[\w.-]+/)?\w[\w.-]*(?:\[[\w,-]+\])?(?:[@=<>~!](?!\.)[\w.*^~=<>!,+ -]+)?"
)
#: The options that take a value, and that the installer has too, apart from those that name packages.
_NPX_OPTIONS = ("--registry", "--cache", "--userconfig", "--loglevel", "-c", "--call")
_UVX_OPTIONS = (
    *("-p", "--python", "--index", "--default-index", "-i", "--index-url", "--extra-index-url", "--index-strategy"),
    *("-f", "--find-links", "--prerelease", "--resolution", "--exclude-newer", "-c", "--constraints", "--overrides"),
    *("--cache-dir", "--config-file", "--directory", "--project", "--link-mode", "--color"),
)


def _parse(words: Sequence[str], with_values: Sequence[str]) -> tuple[list[tuple[str, str]], str]:
    """Return the launcher's own options that have a value, and the command that follows them."""
    rest = iter(words)
    options: list[tuple[str, str]] = []
    for word in rest:
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            return options, word
        if name in with_values:
            options.append((name, value if equals else next(rest, "")))
    return options, ""


def _packages(
    words: Sequence[str], naming: Sequence[str], adding: Sequence[str], others: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the launcher's packages, if all are from a registry, and the options to pass to the installer."""
    options, command = _parse(words, (*naming, *adding, *others))
    packages = [value for name, value in options if name in naming] or [command]
    packages += [value for name, value in options if name in adding]
    passed_on = [word for option in options if option[0] in others for word in option]
    return packages if all(map(_FROM_A_REGISTRY.fullmatch, packages)) else [], passed_on


def _for_uvx(spec: LaunchSpec, folder: str) -> Iterator[list[str]]:
    program, *words = spec.command
    packages, options = _packages(words, ("--from",), ("--with", "-w"), _UVX_OPTIONS)
    if pins := [package.removesuffix("@latest").replace("@", "==") for package in packages]:
        # As uvx does, it ignores the project's virtual environment, whose Python may need other wheels.
        yield [program[:-1], "pip", "install", "--system", "--no-build", "--target", folder, *options, *pins]


def _for_npx(spec: LaunchSpec, folder: str) -> Iterator[list[str]]:
    program, *words = spec.command
    packages, options = _packages(words, ("-p", "--package"), (), _NPX_OPTIONS)
    cwd = Path(spec.cwd or ".").resolve()
    if not packages or any((parent / "node_modules/.bin" / packages[0]).exists() for parent in (cwd, *cwd.parents)):
        return
    npm, options = program[:-1] + "m", ["--ignore-scripts", "--no-update-notifier", *options]
    yield [npm, "install", "--no-audit", "--no-fund", "--prefix", folder, *options, *packages]
    # npx first asks for the short form of a package's metadata, which the cache keeps apart from the full one.
    yield [npm, "cache", "add", *options, *packages]


async def fetch_package(spec: LaunchSpec, timeout: float) -> None:
    """Install the launcher's packages in a temporary folder, and run none of their code.

    A failure is left for the server's start to report, since the package may be in the cache already.
    """
    commands = {"npx": _for_npx, "uvx": _for_uvx}.get(Path(spec.command[0]).name)
    if commands is None:
        return
    with tempfile.TemporaryDirectory(prefix="mcproof-") as folder, contextlib.suppress(StartError):
        for command in commands(spec, folder):
            child = await Child.start(command, spec.env, spec.cwd)
            try:
                await child.close_stdin(timeout)
            finally:
                await child.stop(0)
