"""Arguments can be made for the tools that published servers list. No tool is called."""

import asyncio
import itertools
from pathlib import Path

import jsonschema
import pytest

from mcproof.api import Server
from mcproof.engine.handle import ServerHandle
from mcproof.explore.fuzz.cases import Cases
from mcproof.model.catalog import TOOLS, Tool
from mcproof.redaction.results import Redactor
from mcproof.schema.build import Unbuildable

from support.installs import installed, without_network
from support.real import NODE, PYTHON, needs_node, node_package, python_in

pytestmark = [pytest.mark.corpus, needs_node]

REFERENCE = ("server-everything", "server-filesystem", "server-memory", "server-sequential-thinking")
#: Each package, with the script that starts it.
NPM = {
    "@modelcontextprotocol/server-github@2025.4.8": "@modelcontextprotocol/server-github/dist/index.js",
    "@notionhq/notion-mcp-server@1.9.0": "@notionhq/notion-mcp-server/bin/cli.mjs",
    "@playwright/mcp@0.0.41": "@playwright/mcp/cli.js",
}
PYPI = {
    "mcp-server-git==2026.8.18": ("-m", "mcp_server_git"),
    "mcp-server-sqlite==2025.4.25": ("-c", "import mcp_server_sqlite; mcp_server_sqlite.main()"),
}


def commands(folder: Path) -> list[tuple[str, ...]]:
    modules = installed("npm", list(NPM)) / "node_modules"
    python = str(python_in(installed("pypi", [*PYPI, "mcp==1.30.0"])))
    return [
        *((NODE, node_package(name), *([str(folder)] if "filesystem" in name else [])) for name in REFERENCE),
        *((NODE, str(modules / script)) for script in NPM.values()),
        (PYTHON, "-m", "mcp_server_time", "--local-timezone", "UTC"),
        *((python, *arguments) for arguments in PYPI.values()),
    ]


async def tools_of(server: Server) -> list[Tool]:
    async with (handle := ServerHandle(server, Redactor())):
        client = await handle.connect()
        await client.load(TOOLS)
        return list(client.session.tools.values())


def yields_valid_input(tool: Tool, scratch: Path, *, writes: bool) -> bool:
    try:
        cases = list(itertools.islice(Cases(tool, 1, writes=writes, scratch=scratch).systematic(), 200))
    except Unbuildable:
        return False
    judge = jsonschema.validators.validator_for(tool.input_schema)(tool.input_schema)
    assert [case for case in cases if case.valid != judge.is_valid(case.arguments)] == [], tool.name
    return any(case.valid for case in cases)


def test_nearly_every_tool_of_ten_servers_yields_valid_arguments(tmp_path):
    servers = [Server(command=(*without_network(), *command), cwd=tmp_path) for command in commands(tmp_path)]
    catalogs = [asyncio.run(tools_of(server)) for server in servers]
    tools = [tool for catalog in catalogs for tool in catalog]

    assert len(catalogs) == 10
    assert all(catalogs)
    for writes in (False, True):
        missed = [tool.name for tool in tools if not yields_valid_input(tool, tmp_path, writes=writes)]
        print(f"writes={writes}: {len(tools) - len(missed)} of {len(tools)} tools; missed {missed}")
        assert len(missed) <= len(tools) / 100
