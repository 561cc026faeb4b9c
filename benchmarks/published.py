"""The pinned published servers of field/servers.toml: how each is installed and started.

They are other people's code, so each is started with a clean environment, scratch folders and no network: under
`--sandbox`, or in a network namespace that the caller makes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

DATA = Path(__file__).with_name("field")
HOME = Path(__file__).parents[1] / ".envs/reach"
_UV = (str(Path(sys.executable).with_name("uv")), "--quiet", "--no-python-downloads")


class Server(NamedTuple):
    name: str
    #: "npm" or "pypi".
    registry: str
    #: The server's own package, and then its SDK and whatever else has to be pinned.
    requirements: Sequence[str]
    #: `{bin}` is the folder of the installed programs, `{packages}` is node_modules, and `{data}` a scratch folder.
    command: str
    #: Its group in field.py and in reach.py, each of which leaves out a server that has none.
    field: str = ""
    reach: str = ""
    #: Variables, in whose values `{data}` is filled in.
    env: Mapping[str, str] = MappingProxyType({})
    #: What `{data}` holds at the start.
    folders: Sequence[str] = ()
    files: Mapping[str, str] = MappingProxyType({})
    #: Tools that run commands or fetch arbitrary URLs.
    skip: Sequence[str] = ()
    #: Tools that cannot succeed in this set-up.
    cannot_work: Sequence[str] = ()
    #: A program that has to be on PATH.
    needs: str = ""
    #: The version of Python, if ours may not do.
    python: str = ""
    #: The oldest and the newest major version of Node that it starts on.
    node: int = 0
    newest_node: int = 99


class Launch(NamedTuple):
    """How to run mcproof on a server."""

    #: What follows the command and its other options.
    arguments: list[str]
    cwd: Path
    env: dict[str, str]


SERVERS = {
    name: Server(name, **keys) for name, keys in tomllib.loads((DATA / "servers.toml").read_text("utf-8")).items()
}


def unmet_need(server: Server) -> str | None:
    """Return what this machine lacks to install or run the server."""
    programs = [server.needs, *(("node", "npm") if server.registry == "npm" else ())]
    if absent := [program for program in programs if program and not shutil.which(program)]:
        return absent[0]
    if server.registry == "npm" and not _folder_of_node(server):
        return f"Node {server.node or server.newest_node}"
    if server.python and not _is_installed(server):
        search = subprocess.run([*_UV, "python", "find", "--no-project", server.python], capture_output=True)
        return f"python{server.python}" if search.returncode else None
    return None


def _folder_of_node(server: Server) -> str:
    """Return the first folder on PATH with a Node that the server starts on, or ""."""
    for folder in os.get_exec_path():
        if program := shutil.which("node", path=folder):
            version = subprocess.check_output([program, "--version"], text=True).removeprefix("v")
            if server.node <= int(version.partition(".")[0]) <= server.newest_node:
                return folder
    return ""


def _is_installed(server: Server) -> bool:
    marker = HOME / server.name / ".ready"
    return marker.exists() and marker.read_text().split() == list(server.requirements)


def install(server: Server) -> None:
    """Install the server, unless it is there with the same pins. npm's install scripts are not run."""
    if _is_installed(server):
        return
    folder = HOME / server.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if server.registry == "npm":
        installer = ["npm", "install", "--loglevel=error", "--ignore-scripts", "--no-audit", "--prefix", folder]
    else:
        subprocess.run([*_UV, "venv", "--python", server.python or sys.executable, folder], check=True)
        installer = [*_UV, "pip", "install", "--compile-bytecode", "--python", folder]
    subprocess.run([*installer, *server.requirements], check=True, stdout=subprocess.DEVNULL)
    (folder / ".ready").write_text("\n".join(server.requirements))


@contextmanager
def launch(server: Server, *, only_in_a_sandbox: bool = True) -> Iterator[Launch]:
    """Prepare scratch folders for one run of an installed server, and remove them afterwards."""
    with tempfile.TemporaryDirectory(prefix="mcproof-published-") as name:
        home, work, data = (Path(name, inner) for inner in ("home", "work", "data"))
        for folder in (home, work, data, *(data / inner for inner in server.folders)):
            folder.mkdir()
        for file, text in server.files.items():
            (data / file).write_text(text)
        packages = HOME / server.name / "node_modules"
        programs = packages / ".bin" if server.registry == "npm" else HOME / server.name / "bin"
        words = ["sh", "-c", server.command] if "exec " in server.command else server.command.split()
        arguments = [
            *(["--sandbox"] if only_in_a_sandbox else []),
            *(f"--env={variable}={value.format(data=data)}" for variable, value in server.env.items()),
            *(["--skip-tools", ",".join(server.skip)] if server.skip else []),
            "--",
            *(word.format(bin=programs, packages=packages, data=data) for word in words),
        ]
        path = os.pathsep.join(filter(None, (_folder_of_node(server), os.environ["PATH"])))
        yield Launch(arguments, work, {"PATH": path, "HOME": str(home)})
