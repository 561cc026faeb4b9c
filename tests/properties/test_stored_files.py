"""Files that others write: API descriptions, cassettes, hosts' files, and the lines that a server says it ran."""

import asyncio
import contextlib
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mcproof.config.host_servers import servers_from
from mcproof.config.openapi import bundled
from mcproof.features.cassettes.format import Interaction, read_cassette, request_of, response_of, write_cassette
from mcproof.features.cassettes.placeholders import fits, secrets_in
from mcproof.features.line_coverage.measure import LineMeter
from mcproof.model.errors import UsageError
from mcproof.model.results import Report
from mcproof.model.server import LaunchSpec
from mcproof.model.upstream import UpstreamRequest, Variation
from mcproof.schema.validate import UnusableSchema
from mcproof.standin.openapi import Api
from mcproof.standin.validation import problems_with

from support.properties import bytes_of, damaged, json_values, seeded, text_of

pytestmark = pytest.mark.property


@contextlib.contextmanager
def file_of(value, name="file.json"):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(value))
        yield path


PET = {"$ref": "#/components/schemas/Pet"}
MEDIA = {"content": {"application/json": {"schema": PET, "examples": {"a": {"value": {"id": 1, "name": "Rex"}}}}}}
PARAMETERS = [
    {"name": "id", "in": "path", "schema": {"type": "integer"}},
    {"name": "tag", "in": "query", "required": True, "schema": {"enum": ["a"], "nullable": True}},
    {"name": "X-Key", "in": "header"},
]
MEMBERS = {"id": {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "readOnly": True}, "friend": PET}
DESCRIPTION = {
    "openapi": "3.0.0",
    "servers": [{"url": "https://a.invalid:8443/v1"}],
    "paths": {"/pets/{id}": {"put": {"parameters": PARAMETERS, "requestBody": MEDIA, "responses": {"200": MEDIA}}}},
    "components": {"schemas": {"Pet": {"type": "object", "required": ["id"], "properties": MEMBERS}}},
}
ODD_IN_A_DESCRIPTION = (
    "#",
    "#/paths",
    "#/a/0",
    "a.json#",
    "file.json",
    "\0",
    "/{",
    "/{a}{a}",
    "2²",
    "2",
    "299999",
    "$ref",
)


@seeded
@given(damaged(DESCRIPTION, *ODD_IN_A_DESCRIPTION), st.booleans(), json_values())
@example(json.loads(json.dumps(DESCRIPTION).replace(PET["$ref"], "#")) | {"required": ["name"]}, False, None)
def test_a_damaged_description_is_refused_or_answers_requests(description, strict, body):
    with file_of(description) as path:
        try:
            api = Api(bundled(path, strict=strict))
        except UsageError as error:
            assert path.name in str(error) or path.parent.name in str(error)
            return
        for target in ("/v1/pets/1?tag=a", "/pets"):
            headers = {"content-type": "application/json"}
            request = UpstreamRequest("PUT", "https", "a.invalid", target, headers, json.dumps({"friend": body}))
            for variation in Variation:
                route = api.route_for(request, variation, {})
                assert route is None or (200 <= route["status"] < 300 and json.dumps(route))
            with contextlib.suppress(UnusableSchema):
                assert all(problems_with(api, api.operation_for(request), request))


KINDS = st.sampled_from(["application/json", "application/x-www-form-urlencoded", "multipart/a; boundary=b", ""])
BODIES = bytes_of(b"--b", b"\r\n", b"a=", b"&", b"%ff", b"[", b"]", b"1e999", b"NaN", b'"\\ud800"', b"${a}", b"\xff")
BODIES |= json_values().map(lambda value: json.dumps([value]).encode())
BODIES |= st.sampled_from([b"[1e999]", b"[NaN]", b'["\\ud800"]'])


@seeded
@given(text_of("a", "/", "?", "=", "&", "%ff", "${a}"), KINDS, BODIES, BODIES)
def test_a_cassette_gives_back_any_interaction_and_its_request_fits_itself(target, kind, sent, answered):
    headers = {"content-type": kind}
    request = UpstreamRequest("POST", "https", "a.invalid", f"/{target}", headers, sent.decode(errors="replace"))
    response = response_of({"status": 200, "headers": headers, "cookies": [], "body": answered})
    interaction = Interaction(request_of(request, sent), response)
    list(secrets_in(interaction, headers))
    with file_of(None) as path:
        write_cassette(path, {("suite", "test", ""): [interaction]})
        ((read,),) = read_cassette(path).values()
    assert (read.request, read.response) == (interaction.request, interaction.response)
    assert fits(read.request, request_of(request, sent), {})


INTERACTION = {
    "request": {"method": "GET", "url": "https://a.invalid/[masked:a]", "query": {"a": "b"}, "parts": [["a", "b"]]},
    "response": {"status": 200, "headers": {"a": "b"}, "cookies": ["a=b"], "base64": "AA=="},
}
CASSETTE = {"format": 1, "kind": "mcproof cassette", "sections": [{"suite": "s", "interactions": [INTERACTION]}]}


@seeded
@given(damaged(CASSETTE, "é", "a\nb", "[masked]", "${a}"))
def test_a_damaged_cassette_is_read_or_refused_by_name(cassette):
    with file_of(cassette) as path:
        try:
            sections = read_cassette(path).values()
        except UsageError as error:
            assert path.name in str(error)
        else:
            assert all(200 <= each.response["status"] < 1000 for section in sections for each in section)


TABLES = ("mcpServers", "servers", "context_servers", "mcp_servers", "mcp")
FILES = st.sampled_from([".mcp.json", ".vscode/mcp.json", ".gemini/settings.json", "opencode.json", ".claude.json"])
WORDS = st.from_regex(r"[a-z][a-z0-9 =/.-]{0,8}[a-z]", fullmatch=True)


@seeded
@given(st.sampled_from(TABLES[:3]), st.lists(WORDS, max_size=3), st.dictionaries(st.sampled_from("ABC"), WORDS))
def test_a_hosts_file_gives_back_the_command_and_the_variables(table, words, env):
    with file_of({table: {"a": {"command": "node", "args": words, "env": env}}}) as path:
        (server,) = servers_from(path, None)
    assert (server.command, dict(server.env)) == (("node", *words), env)


ENTRIES = {
    "a": {"command": "node", "args": ["${workspaceFolder}"], "env": {"A": "${env:PATH}"}, "cwd": ".", "enabled": True},
    "b": {"type": "http", "url": "https://a.invalid/mcp", "headers": {"A": "b"}, "includeTools": ["a"]},
}
ODD_IN_A_HOST = (
    "${",
    "${input:a}",
    "{env:",
    "{file:\0}",
    "$A",
    "\0",
    "~a",
    "http://[",
    "envFile",
    "command",
    "projects",
)


@seeded
@given(st.sampled_from(TABLES).flatmap(lambda table: damaged({table: ENTRIES}, *ODD_IN_A_HOST)), FILES)
def test_a_damaged_hosts_file_gives_servers_or_is_refused_by_name(document, name):
    with file_of(document, name) as path:
        try:
            assert all(server.command or server.url for server in servers_from(path, None))
        except UsageError as error:
            assert path.name in str(error)


RECORD = {
    "language": "python",
    "path": "/a.py",
    "name": "a.py",
    "source": "a = 1\nb = 2\n",
    "lines": [1],
    "reached": [1],
}


@seeded
@given(st.lists(damaged(RECORD, "node", "\0", "def (", "# coding: x", "(" * 300), max_size=3), bytes_of(b"{", b"\n"))
def test_no_record_of_lines_loses_the_report_or_counts_a_line_twice(records, noise):
    async def leave(meter):
        async with meter.launch(LaunchSpec(("python",), {}, None)) as spec:
            lines = (json.dumps(each).encode() for each in records)
            (spec.outbox / "1.jsonl").write_bytes(b"\n".join([*lines, noise]))

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(leave(meter := LineMeter(Path(folder), None, None)))
        meter.finish(report := Report(), ())
    assert all(set(file.reached).isdisjoint(file.missed) for file in report.line_coverage.files)
