"""`check --allow-writes` on published servers that keep data. docs/explanation/measurements.md lists the faults."""

import asyncio
from pathlib import Path
from typing import NamedTuple

import pytest

from mcproof import api
from mcproof.features.authoring.saving import add_findings, savable

from support.installs import installed, without_network
from support.notebook import STATE, verdicts
from support.plain import check
from support.real import NODE, needs_node, python_in

pytestmark = [pytest.mark.corpus, needs_node]


class Published(NamedTuple):
    registry: str
    packages: str
    #: A script of the install, and its arguments. {data} is an empty folder.
    run: str
    #: The variable that names its store.
    store: str = ""
    loses_writes: tuple[str, ...] = ()
    splits_characters: tuple[str, ...] = ()
    ignores_a_value: tuple[str, ...] = ()
    spoils_the_store: tuple[str, ...] = ()

    def server(self, home: Path) -> api.Server:
        folder, data = installed(self.registry, self.packages.split()), home / "data"
        data.mkdir(parents=True)
        script, *arguments = (word.format(data=data) for word in self.run.split())
        program = NODE if self.registry == "npm" else str(python_in(folder))
        scripts = folder / "node_modules" / ".bin" if self.registry == "npm" else python_in(folder).parent
        return api.Server(
            command=(*without_network(), program, str(scripts / script), *arguments),
            cwd=home,
            env={"HOME": str(home), **({self.store: str(data / "store")} if self.store else {})},
            policy=api.Policy(allow_writes=True, scratch=data),
        )


GRAPH = ("create_entities", "create_relations", "add_observations")
FILES = "mcp-server-filesystem {data}"


def memory(version: str) -> Published:
    package = f"@modelcontextprotocol/server-memory@{version}"
    return Published("npm", package, "mcp-server-memory", "MEMORY_FILE_PATH", GRAPH)


SERVERS = [
    memory("2026.8.31"),
    Published("npm", "@modelcontextprotocol/server-filesystem@2026.8.31", FILES, "", ("edit_file",)),
    Published(
        "npm",
        "@modelcontextprotocol/server-filesystem@2025.12.18 zod@4",
        FILES,
        loses_writes=("edit_file",),
        splits_characters=("read_file", "read_text_file"),
    ),
    Published(
        "npm",
        "@agent-infra/mcp-server-filesystem@1.2.29",
        "mcp-server-filesystem --allowed-directories {data}",
        loses_writes=("edit_file",),
    ),
    Published(
        "npm",
        "@itseasy21/mcp-knowledge-graph@1.0.7",
        "mcp-knowledge-graph",
        "MEMORY_FILE_PATH",
        GRAPH,
        # It stores a string as an entity with no name, on which every later search throws.
        spoils_the_store=("create_entities",),
    ),
    Published(
        "npm",
        "@kazuph/mcp-taskmanager@1.1.1",
        "mcp-taskmanager",
        "TASK_MANAGER_FILE_PATH",
        ("request_planning", "add_tasks_to_request"),
    ),
    Published(
        "npm",
        "@allpepper/memory-bank-mcp@0.2.2",
        "mcp-server-memory-bank",
        "MEMORY_BANK_ROOT",
        # It leaves a file that exists as it was, and answers "written successfully".
        ignores_a_value=("memory_bank_write",),
    ),
    Published("pypi", "mcp-server-sqlite==2025.4.25 mcp==1.30.0", "mcp-server-sqlite --db-path {data}/test.db"),
    # A new task is "active", whatever `status` it was given.
    Published("pypi", "mcp-todo==0.0.4 mcp==1.30.0", "mcp-todo", ignores_a_value=("task_create",)),
    Published("pypi", "mcp-kb-sqlite==0.2.1", "mcp-kb-sqlite", "DB_PATH"),
    Published("pypi", "excel-mcp-server==2.2.2", "excel-mcp-server stdio"),
]


@pytest.mark.parametrize("published", SERVERS, ids=lambda published: published.packages.split()[0])
def test_a_published_server_is_faulted_for_what_was_confirmed_on_the_wire_and_no_more(published, tmp_path):
    report = check(published.server(tmp_path), selection=STATE)

    confirmed = {("fail", "state.no-lost-write", tool) for tool in published.loses_writes}
    confirmed |= {("fail", "state.round-trip", tool) for tool in published.splits_characters}
    confirmed |= {("fail", "state.write-applied", tool) for tool in published.ignores_a_value}
    confirmed |= {("fail", "state.stays-readable", tool) for tool in published.spoils_the_store}
    found = verdicts(report, "fail", "error")
    # A race may ruin a store that is written in place, and then the later tools cannot be tried.
    assert found <= confirmed
    assert found or not confirmed or verdicts(report, "warn")
    assert any(result.verdict == "pass" for result in report.results)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("version", "rule", "tool"),
    [
        ("2025.11.25", "tools.structured-conforms", "read_graph"),
        ("2026.8.31", "state.no-lost-write", "create_entities"),
    ],
)
def test_the_memory_servers_faults_are_found_with_no_suite_and_saved(version, rule, tool, seed, tmp_path):
    report = check(memory(version).server(tmp_path / "first"), seed=seed)
    # `-rP` shows it.
    print(f"{version}, seed {seed}: {report.seconds:.1f} s")

    found = [
        result for result in savable(report) if (result.verdict, result.id, result.subject) == ("fail", rule, tool)
    ]
    assert found
    assert found[0].repro[0]["params"]["name"] == "create_entities"
    path = tmp_path / "found.mcproof.yml"
    add_findings(found[:1], memory(version).server(tmp_path / "second"), seed, path)
    again = asyncio.run(api.run(api.load_suites([path]), api.RunOptions()))
    assert [result.verdict for result in again.results if result.location] == ["fail"]


def test_the_release_that_mended_the_output_schema_is_not_faulted_for_it(tmp_path):
    report = check(memory("2026.1.26").server(tmp_path))

    assert {result.verdict for result in report.results if result.id == "tools.structured-conforms"} == {"pass"}
