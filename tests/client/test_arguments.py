import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from mcproof.client.arguments import Arguments
from mcproof.client.mistakes import first_mistake
from mcproof.model.catalog import Tool
from mcproof.schema.build import TOKEN, Unbuildable

WORD = {"type": "string"}
either_kind = pytest.mark.parametrize("writes", [False, True])


def arguments(properties, *, required=True, writes=False, scratch=None, seed=1, name="act"):
    schema = {"type": "object", "properties": properties, "required": list(properties) if required else []}
    return Arguments(Tool(name, {"inputSchema": schema}), seed, writes=writes, scratch=scratch)


def value_of(key, schema, **setting):
    return arguments({key: schema}, **setting).valid()[key]


def test_the_seed_decides_the_arguments():
    assert value_of("q", WORD, seed=1) == value_of("q", WORD, seed=1) != value_of("q", WORD, seed=2)


@pytest.mark.parametrize("hint", [{"default": "dune"}, {"examples": ["dune"]}, {"description": "A book, e.g. 'dune'"}])
def test_only_a_tool_that_reads_gets_the_values_that_its_schema_suggests(hint):
    assert value_of("id", {**WORD, **hint}) == "dune"
    assert TOKEN.fullmatch(value_of("id", {**WORD, **hint}, writes=True))


@pytest.mark.parametrize(
    "hint",
    [
        "https://a.example/",
        "a.example",
        "/srv/data",
        "~/notes",
        "../up",
        "192.0.2.7",
        "2001:db8::7",
        "localhost",
        "db:5432",
    ],
)
def test_a_suggested_value_that_points_outside_is_passed_over(hint):
    assert TOKEN.fullmatch(value_of("where", {**WORD, "default": hint}))


@either_kind
def test_hosts_are_under_invalid(writes):
    real = {**WORD, "default": "https://a.example/"}
    schemas = {"url": real, "page": {**real, "format": "uri"}, "hostname": real, "email": real}
    made = arguments(schemas, writes=writes).valid()
    hosts = [urlsplit(made["url"]).hostname, urlsplit(made["page"]).hostname, made["hostname"], made["email"]]
    assert [host.rpartition(".")[2] for host in hosts] == ["invalid"] * 4


@either_kind
@pytest.mark.parametrize("schema", [{"enum": ["https://a.example/"]}, {**WORD, "pattern": r"^https://a\.example/"}])
def test_no_arguments_are_made_if_only_a_real_host_would_do(schema, writes):
    with pytest.raises(Unbuildable, match="url"):
        value_of("url", schema, writes=writes)


@either_kind
def test_a_path_is_a_fresh_relative_name_or_inside_the_scratch_folder(writes, tmp_path):
    schema = {**WORD, "default": "."}
    assert TOKEN.fullmatch(value_of("path", schema, writes=writes))
    assert Path(value_of("path", schema, writes=writes, scratch=tmp_path)).parent == tmp_path


def test_only_a_tool_that_reads_is_given_the_scratch_folder_itself(tmp_path):
    assert value_of("directory", WORD, scratch=tmp_path) == str(tmp_path)
    assert Path(value_of("directory", WORD, scratch=tmp_path, writes=True)).parent == tmp_path


def test_a_relative_scratch_folder_is_spelled_out_for_a_server_that_runs_elsewhere():
    assert Path(value_of("path", WORD, scratch=Path("scratch"))).parent == Path.cwd() / "scratch"


def test_a_tool_that_writes_is_left_no_gap_for_a_default_to_fill():
    optional = {
        "path": {"anyOf": [{"type": "null"}, WORD], "default": None},
        "ids": {"type": "array", "items": WORD},
        "filter": {"type": "object", "properties": {"user_id": WORD}},
        "verbose": {"type": "boolean"},
    }
    made = arguments(optional, required=False, writes=True).valid()
    assert all(TOKEN.fullmatch(value) for value in (made["path"], made["ids"][0], made["filter"]["user_id"]))
    assert arguments(optional, required=False).valid() == {}


def test_an_id_for_a_tool_that_writes_is_fresh_in_the_form_that_it_asks_for():
    assert value_of("id", {"type": "integer", "default": 1}, writes=True) > 10**9
    assert re.fullmatch("[0-9a-f]{24}", value_of("id", {**WORD, "pattern": "^[0-9a-f]{24}$"}, writes=True))
    assert len({value_of("id", {**WORD, "format": "uuid"}, writes=True, seed=seed) for seed in range(3)}) == 3
    assert TOKEN.fullmatch(value_of("user", {**WORD, "default": "admin"}, writes=True, name="delete_user"))


@pytest.mark.parametrize(
    "schema",
    [
        {"enum": ["users", "orders"]},
        {"type": "integer", "maximum": 100},
        {**WORD, "maxLength": 3},
        {**WORD, "pattern": "^(production|customers)$"},
        {**WORD, "pattern": r"^TICKET-\d{2}$"},
        {**WORD, "format": "date"},
    ],
    ids=str,
)
def test_a_tool_that_writes_gets_no_id_that_could_be_in_use(schema):
    with pytest.raises(Unbuildable, match="`id`"):
        value_of("id", schema, writes=True)


def test_a_wait_is_kept_short_even_if_it_is_optional():
    waits = {"seconds": {"type": "number", "default": 60}, "delay_ms": {"type": "integer", "default": 60_000}}
    assert arguments(waits, required=False).valid() == {"seconds": 0.2, "delay_ms": 200}


def test_the_mistake_for_a_tool_that_writes_is_never_a_missing_id():
    reader, writer = arguments({"id": WORD}), arguments({"id": WORD}, writes=True)
    assert first_mistake(reader, reader.valid()) == ("`id` left out", {})
    assert first_mistake(writer, writer.valid()) == ("`id` of the wrong type", {"id": {"mcproof": True}})


def test_a_schema_that_forbids_nothing_has_no_invalid_arguments():
    assert first_mistake(arguments({"anything": {}}, required=False), {}) is None
