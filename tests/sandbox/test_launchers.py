"""`npx` and `uvx` get their packages beforehand, and run offline. The launchers and installers here are fakes."""

import os
import re
import shlex
from pathlib import Path

import pytest

from support.catalogs import mcproof
from support.sandbox import READER_AND_WRITER, check, server

NPM = "npm install --no-audit --no-fund --prefix DIR {0}", "npm cache add {0}"
UV = ("uv pip install --system --no-build --target DIR {0}",)
NO_SCRIPTS = "--ignore-scripts --no-update-notifier"


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """Returns what was run outside a sandbox. A launcher that is not offline fails, unless it is outside."""
    (programs := tmp_path / "bin").mkdir()
    (log := tmp_path / "commands").touch()
    outside = f'[ "$(readlink /proc/self/ns/net)" = "{Path("/proc/self/ns/net").readlink()}" ]'
    start = f"exec {shlex.join(server(READER_AND_WRITER)[1:])}"
    scripts = {name: f'echo {name} "$@" >> {log}; exit 1' for name in ("npm", "uv")}
    for name, offline in (("npx", "npm_config_offline"), ("uvx", "UV_OFFLINE")):
        scripts[name] = f'echo {name} >> {log}; {outside} || [ "${offline}" ] && {start}'
    for name, script in scripts.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{os.environ['PATH']}")
    return lambda: re.sub(r"/\S*/mcproof-\w+", "DIR", log.read_text()).splitlines()


@pytest.mark.parametrize(
    ("line", "templates", "arguments"),
    [
        ("npx -y @scope/server@1.2 --port 1", NPM, f"{NO_SCRIPTS} @scope/server@1.2"),
        ("npx --loglevel warn -p one --package=two serve", NPM, f"{NO_SCRIPTS} --loglevel warn one two"),
        ("uvx server@1.2 --verbose", UV, "server==1.2"),
        ("uvx --index-strategy first-index server@latest", UV, "--index-strategy first-index server"),
        ("uvx -p 3.12 --from server[all]>=2 --with extra serve", UV, "-p 3.12 server[all]>=2 extra"),
        *((line, (), "") for line in ("npx .", "npx owner/repository", "npx server.tgz", "npx server@..", "npx -y")),
        *((line, (), "") for line in ("uvx --from git+file:///server serve", "uvx --with ./extra server")),
    ],
)
def test_only_a_registrys_package_is_fetched_and_with_no_scripts_or_builds(commands, line, templates, arguments):
    assert "add_note" in mcproof("list", "--sandbox", "--", *line.split()).stdout
    assert commands() == [template.format(arguments) for template in templates]


def test_a_program_of_the_project_is_not_fetched(commands):
    Path("node_modules/.bin").mkdir(parents=True)
    Path("node_modules/.bin/server").touch()
    assert (mcproof("list", "--sandbox", "--", "npx", "server").exit_code, commands()) == (0, [])


def test_check_fetches_once_and_not_at_all_if_the_server_has_run_outside(commands):
    assert (
        check("--only", "upstream.*", "--sandbox", "--", "uvx", "server").server["tools_called"],
        len(commands()),
    ) == (2, 1)
    assert (check("--only", "upstream.*", "--", "uvx", "server").server["tools_called"], set(commands()[1:])) == (
        2,
        {"uvx"},
    )
