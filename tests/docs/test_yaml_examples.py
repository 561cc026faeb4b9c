"""Every YAML example is read by what would read it for real, and a suite also fits the schema for editors."""

import json
import re
import shutil
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

from mcproof.api import load_suites
from mcproof.config.yaml import read_yaml
from mcproof.features.coverage.gate import read_excuses as read_untested
from mcproof.features.list_files import read_mapping, read_reasons
from mcproof.features.mock.catalog import load_mock
from mcproof.features.mutation.run import read_excuses as read_equivalents
from mcproof.model.source import Source

from support.plain import cli
from support.real import ROOT

TEST = "servers:\n  library: {command: [python, server.py]}\ntools:\n  - name: a\n    tool: search\n"
#: Those with a title need files beside them, and are run in tests/transcripts.
BLOCKS = {
    f"{page.relative_to(ROOT)}-{number}": block
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    for number, block in enumerate(re.findall(r"^```ya?ml\n(.*?)^```", page.read_text("utf-8"), re.M | re.S), 1)
}


@pytest.fixture(scope="module")
def schemas():
    return {False: json.loads(cli("schema").stdout), True: json.loads(cli("schema", "--mock").stdout)}


def schema_errors(schemas, text: str) -> list[str]:
    document = json.loads(json.dumps(read_yaml(Source(Path(), text), [])[0]))
    validator = jsonschema_rs.validator_for(schemas["mock_server" in document])
    return [error.message for error in validator.iter_errors(document)]


def test_the_schemas_are_valid_and_reject_a_misspelt_key(schemas):
    assert all(jsonschema_rs.meta.is_valid(schema) for schema in schemas.values())
    assert not schema_errors(schemas, TEST + "prompts:")
    assert schema_errors(schemas, TEST + "    expects: []")
    assert schema_errors(schemas, TEST + "    expect: [{target: text, matcher: {contans: a}}]")
    assert schema_errors(schemas, "mock_server: {tools: [{name: a, respnse: {}}]}")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/**/mcproof.y*ml")), ids=lambda path: path.parent.name)
def test_each_example_fits_the_schema(schemas, path):
    assert schema_errors(schemas, path.read_text(encoding="utf-8")) == []


def hooks_exist(path):
    known = {hook["id"] for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())}
    return {hook["id"] for repo in yaml.safe_load(path.read_text())["repos"] for hook in repo["hooks"]} <= known


def inputs_exist(path):
    steps = [step for job in yaml.safe_load(path.read_text())["jobs"].values() for step in job["steps"]]
    used = {name for step in steps if "mcproof" in step.get("uses", "") for name in step.get("with", {})}
    return steps and used <= yaml.safe_load((ROOT / "action.yml").read_text())["inputs"].keys()


#: By how the example starts. Any other is a suite or a mock.
READERS = {
    "# untested.yml": read_untested,
    "# names.yml": read_mapping,
    "# left-out.yml": read_reasons,
    "# allowed.yml": read_reasons,
    "equivalent:": read_equivalents,
    "repos:": hooks_exist,
    "on:": inputs_exist,
}


@pytest.mark.parametrize("name", BLOCKS)
def test_each_yaml_example_in_the_docs_loads(schemas, name, tmp_path, monkeypatch):
    text, path = BLOCKS[name], tmp_path / "example.yml"
    monkeypatch.chdir(tmp_path)
    path.write_text(text, encoding="utf-8")
    if reader := next((reader for start, reader in READERS.items() if text.startswith(start)), None):
        assert reader(path)
        return
    shutil.copy(ROOT / "examples/rest-wrapper/openapi.yml", tmp_path)
    # A name in capitals is one that the reader's environment would have.
    for variable in re.findall(r"(?:\$\{|_env: )([A-Z][A-Z_0-9]*)\b(?!:-)", text):
        monkeypatch.setenv(variable, "http://localhost/mcp" if variable.endswith("URL") else "example")

    assert load_mock(path) if "mock_server" in text else load_suites([path])
    assert schema_errors(schemas, text) == []
