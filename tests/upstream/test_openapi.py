"""`--openapi`: the stand-in answers from a description, and requests are held to it."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcproof.api import Selection, UsageError
from mcproof.cli import main

from support.wrappers import check, faults, finding, tools_that_failed, wrapper

DESCRIPTIONS = Path(__file__).with_name("descriptions")
CAREFUL = """
@tool
def list_names():
    names = [pet["name"] for pet in api("GET", "/pets?status=sold&limit=5")]
    if names[0] != "Rex" and "standin" not in names[0]:
        raise Refusal("That is not the example.")
    return names
@tool
def create_pet(name, size=None): return api("POST", "/pets", {"name": name, "size": size, "nickname": None})
@tool
def create_raw(pet: dict): return api("POST", "/pets", pet)
@tool
def list_by_status(status): return api("GET", "/pets?status=" + part(status))
@tool
def get_anything(path): return api("GET", "/" + part(path))
@tool
def list_kind(kind): return api("GET", "/" + part(kind) + "?status=sold")
@tool
def get_weather(): return api("GET", "https://weather.invalid/today")
@tool
def get_beta(): return api("GET", "https://api.pets.invalid/beta/today")
"""
CARELESS = """
@tool
def create_misnamed(name): return api("POST", "/pets", {"title": name})
@tool
def create_mistyped(name, age): return api("POST", "/pets", {"name": name, "age": age})
@tool
def create_newborn(name): return api("POST", "/pets", {"name": name, "age": 0})
@tool
def create_nothing(): return api("POST", "/pets")
@tool
def list_unfiltered(): return api("GET", "/pets")
@tool
def list_adopted(): return api("GET", "/pets?status=adopted")
@tool
def get_misspelt(pet_id): return api("GET", "/pet/" + part(pet_id))
@tool
def list_doors(): return api("GET", "/a/b/c/doors")

@tool
def get_nickname(pet_id): return api("GET", "/pets/" + part(pet_id)).get("nickname", "").upper()
@tool
def get_colour(pet_id): return api("GET", "/pets/" + part(pet_id))["colour"]
"""
INVALID = {
    "create_misnamed": '"name" is a required property',
    "create_mistyped": "is not an integer",
    "create_newborn": "age",
    "create_nothing": "POST /pets requires a body",
    "list_unfiltered": "GET /pets requires the query parameter `status`",
    "list_adopted": "GET /pets does not take this `status`",
    "get_misspelt": "the description has no such operation",
    "list_doors": "requires the header `X-Shelter`",
}


@pytest.mark.parametrize(
    "name", ["pets-3.0.yaml", pytest.param("pets-3.1.json", marks=pytest.mark.corpus), "pets-2.0.yaml"]
)
def test_requests_are_held_to_the_description_and_replies_vary_within_it(name, tmp_path):
    only = Selection(only=("upstream.request-valid", "tool.no-internal-error"))

    report = check(wrapper(tmp_path, CAREFUL + CARELESS), tmp_path, openapi=DESCRIPTIONS / name, selection=only)

    assert tools_that_failed(report) == []
    assert faults(report) == {
        *(("fail", "upstream.request-valid", tool) for tool in INVALID),
        ("fail", "tool.no-internal-error", "get_nickname"),
        ("warn", "tool.no-internal-error", "get_colour"),
    }
    for tool, words in INVALID.items():
        assert words in finding(report, "upstream.request-valid", tool).message
    assert "replied with null wherever" in finding(report, "tool.no-internal-error", "get_nickname").message
    assert "replied with only the fields" in finding(report, "tool.no-internal-error", "get_colour").message


def test_it_remembers_what_was_created_changed_and_deleted(tmp_path):
    tools = """
        @tool
        def adopt():
            pet = api("POST", "/pets", {"name": "Tom", "colour": "grey"})
            path = f"/pets/{pet['id']}"
            seen = [api("GET", path)["name"], [each["name"] for each in api("GET", "/pets?status=sold")]]
            api("PATCH", path, {"name": "Tim"})
            seen += [api("GET", path)["name"], api("GET", path).get("colour")]
            api("DELETE", path)
            seen += [request("GET", path)[0], [each["name"] for each in api("GET", "/pets?status=sold")]]
            if seen != ["Tom", ["Tom", "Rex"], "Tim", "grey", 404, ["Rex"]]:
                raise Refusal(str(seen))
            return "Adopted."
    """
    only = Selection(only=("upstream.request-valid",))

    report = check(wrapper(tmp_path, tools), tmp_path, openapi=DESCRIPTIONS / "pets-3.0.yaml", selection=only)

    assert report.servers[0].called == {"adopt": True}
    assert faults(report) == set()


def description(**more):
    return json.dumps({"openapi": "3.0.0", "paths": {"/a": {"get": {}}}, **more})


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("api.yaml", "", "not an OpenAPI description"),
        ("api.yaml", "openapi: [3", "not valid YAML"),
        ("api.json", '{"openapi": ', "api.json"),
        ("api.json", "[]", "not an OpenAPI description"),
        ("api.json", description(openapi="4.0"), "reads OpenAPI 2 and 3"),
        ("api.json", description(paths={}), "describes no operation"),
        ("api.json", description(paths=["/a"]), "describes no operation"),
        ("api.json", description(paths={"/a": "get"}), "the path /a is not a mapping"),
        ("api.json", description(paths={"/a": {"$ref": "gone.json"}}), "gone.json"),
        ("api.json", description(paths={"/a": {"$ref": "#/nowhere"}}), "#/nowhere, which is not there"),
        ("api.json", description(paths={"/a": {"$ref": "https://a.invalid/a.json"}}), "nothing is fetched"),
        ("api.yaml", "openapi: 3.0.0\npaths: &a {/a: {get: *a}}", "api.yaml"),
    ],
)
def test_a_bad_description_is_refused_with_its_cause(name, text, problem, tmp_path):
    (tmp_path / name).write_text(text)

    with pytest.raises(UsageError) as raised:
        check(["never-started"], tmp_path, sandbox=False, stand_in=True, openapi=tmp_path / name)

    assert problem in str(raised.value)


def test_odd_parts_of_a_description_are_passed_over(tmp_path):
    def holding(schema, **more):
        return {"content": {"application/json": {"schema": schema, **more}}}

    odd = {"parameters": [1, {"in": "query", "schema": 5}], "requestBody": {"content": {"application/json": []}}}
    loop = {"responses": {"200": holding({"$ref": "#/components/schemas/Loop"})}}
    gone = {"requestBody": holding({"$ref": "#/gone"}), "description": {"$ref": "gone.md"}}
    empty = {"responses": {"200": holding({"type": "object"}, example={})}}
    paths = {"/pets": {"get": odd | loop, "put": None, "post": gone | empty}, "x-note": 1}
    schemas = {"Loop": {"$ref": "#/components/schemas/Loop"}}
    (tmp_path / "api.json").write_text(
        description(paths=paths, servers=[{"url": "https://[{host}"}, 7], components={"schemas": schemas})
    )
    tool = '@reader\ndef list_pets(): return api("GET", "/pets")["items"], api("POST", "/pets", {})["id"]'
    command = wrapper(tmp_path, tool)
    arguments = ["--stand-in", "--openapi", str(tmp_path / "api.json"), "--only", "upstream.*", "--json"]

    run = CliRunner().invoke(main, ["check", *arguments, "--", *command], catch_exceptions=False)

    assert run.exit_code == 0
    assert json.loads(run.stdout)["servers"][0]["called"] == {"list_pets": True}
    assert "the schema of POST /pets cannot be used" in run.stdout
