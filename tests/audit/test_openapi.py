"""`mcproof audit openapi`"""

import pytest

from support.catalogs import found, mcproof, tool, write
from support.catalogs import here as here
from support.real import PYTHON

pytestmark = pytest.mark.usefixtures("here")

SPEC = """\
openapi: 3.1.0
paths:
  x-note: not a path
  /pets:
    parameters: []
    get: {operationId: listPets}
    post: {operationId: createPet}
  /pets/{id}/photo:
    $ref: '#/components/pathItems/photo'
  /health:
    get: {}
webhooks:
  adopted:
    post: {operationId: petAdopted}
components:
  pathItems:
    photo:
      get: {operationId: getPetPhoto}
"""
FLAT = [tool(name) for name in ("list_pets", "create-pet", "getPetPhoto", "get_health")]


def acting(name, *actions, argument="action"):
    return tool(name, **{argument: {"enum": list(actions)}})


def problems(tools, *words, spec=SPEC, name="api.yml"):
    results = found("audit", "openapi", write(name, spec), write("c.json", tools), *words)
    return [(result["id"].removeprefix("openapi."), result["subject"]) for result in results]


@pytest.mark.parametrize(
    "tools",
    [
        FLAT,
        [tool(f"zoo_{name}") for name in ("pet_list", "pet_create", "pet_get_photo", "get_health")],
        [acting("pets", "list", "create", "get_photo"), tool("get_health")],
        [acting("zoo_pet", "list", "create", "get_photo"), acting("zoo_health", "get")],
        [acting("execute", "listPets", "create_pet", "get.pet.photo", "getHealth")],
        [*FLAT, acting("pets", "list", "create")],
        [*FLAT[1:], acting("list_pets", "adopt", "return")],
    ],
    ids=["flat", "verb last", "by domain", "prefixed", "one tool", "two surfaces", "an argument of the operation"],
)
def test_operations_are_matched_with_tools_and_actions_however_they_are_spelt(tools):
    assert problems(tools) == []


def test_actions_are_found_in_a_union_and_under_another_name():
    members = [{"properties": {"op": {"const": action}}} for action in ("list", "create", "get_photo")]
    tools = [{"name": "pets", "inputSchema": {"oneOf": members}}, tool("get_health")]
    assert problems(tools, "--action-argument", "op") == []
    assert len(problems(tools)) == 4


def test_every_gap_on_either_side_is_reported():
    tools = [acting("pets", "list", "get_photo", "feed"), tool("create_pets"), tool("x" * 65), tool("y" * 64)]
    assert problems(tools) == [
        ("operation-has-tool", "POST /pets"),
        ("operation-has-tool", "GET /health"),
        *(("tool-has-operation", name) for name in ("create_pets", "pets.feed", "x" * 65, "y" * 64)),
        ("name-fits", "x" * 65),
    ]
    done = mcproof("audit", "openapi", "api.yml", "--catalog", "c.json")
    assert done.exit_code == 1
    assert "api.yml:7:5\n      POST /pets (createPet) has no tool or action. Did you mean `create_pets`?" in done.stdout


def test_a_mapping_pairs_names_and_an_excuse_is_a_skip_with_its_reason():
    tools = [acting("animals", "all", "add"), tool("picture"), tool("help")]
    mapping = write("m.yml", "listPets: animals.all\npost /pets: add\nGET /pets/{id}/photo: [picture]")
    excuses = write("e.yml", "GET /hea*: for the load balancer\nhelp: ${not} a variable")
    assert problems(tools, "--mapping", mapping, "--excuses", excuses) == []
    skips = found(
        "audit", "openapi", "api.yml", "c.json", "--mapping", mapping, "--excuses", excuses, verdicts=("skip",)
    )
    assert [(skip["subject"], skip["message"]) for skip in skips] == [
        ("GET /health", "for the load balancer"),
        ("help", "${not} a variable"),
    ]


def test_a_stale_entry_fails():
    mapping, excuses = write("m.yml", "gone: list_pets\nlistPets: lost"), write("e.yml", "createPet: why\nold: why")
    results = found(
        "audit", "openapi", write("a.yml", SPEC), write("c.json", FLAT), "--mapping", mapping, "--excuses", excuses
    )
    assert [(result["location"], result["message"].partition(".")[0]) for result in results] == [
        ("m.yml:1:1", "`gone` is no operation"),
        ("m.yml:2:1", "`lost` is no tool or action"),
        ("e.yml:1:1", "`createPet` needs no excuse any more"),
        ("e.yml:2:1", "`old` is no operation, tool or action"),
    ]


def test_query_and_additional_operations_need_tools_too():
    spec = """\
openapi: 3.2.0
paths:
  /pets:
    query: {operationId: searchPets}
    additionalOperations:
      COPY: {operationId: copyPets}
  /cages:
    $ref: '#/components/pathItems/cages'
    additionalOperations: {LOCK: {}}
components: {pathItems: {cages: {}}}
"""
    tools = [tool("search_pets")]
    assert problems(tools, spec=spec) == [("operation-has-tool", "COPY /pets"), ("operation-has-tool", "LOCK /cages")]
    assert "api.yml:6:7" in mcproof("audit", "openapi", "api.yml", "c.json").stdout
    excuses = write("e.yml", "lock /cages: for keepers")
    assert problems([*tools, tool("copy_pets")], "--excuses", excuses, spec=spec) == []


def test_json_and_paths_in_other_files_are_read():
    write("paths/pets.yml", "get: {$ref: 'list.yml#/it'}")
    write("paths/list.yml", "it: {operationId: listPets}")
    spec = {"openapi": "3.0.3", "paths": {"/pets": {"$ref": "paths/pets.yml", "post": {"operationId": "createPet"}}}}
    assert problems(FLAT[:2], spec=spec, name="api.json") == []


@pytest.mark.parametrize(
    ("spec", "excuses", "status", "complaint"),
    [
        (SPEC, "createPet:", 2, "e.yml:1:1: expected a reason"),
        (SPEC, "- createPet", 2, "expected lines of the form"),
        ("tools: []", "", 2, "not an OpenAPI description"),
        ("openapi: 4.0.0", "", 2, "reads OpenAPI 2 and 3"),
        ("openapi: 3.1.0", "", 7, "describes no operation"),
        ("openapi: 3.2.0\npaths: {/a: {additionalOperations: [COPY]}}", "", 2, "of /a is not a mapping"),
        ("openapi: 3.0\npaths: [a]", "", 2, "`paths` is not a mapping"),
        ("openapi: 3.0\npaths: {/a: {}, /a: {}}", "", 2, "duplicate key"),
        ("openapi: 3.0\npaths: {/a: {$ref: 'https://example.invalid/a'}}", "", 2, "nothing is fetched"),
        ("openapi: 3.0\npaths: {/a: {$ref: '#/b'}}", "", 2, "which is not there"),
        ("openapi: 3.0\npaths: {/a: {$ref: '#/paths/~1a'}}", "", 2, "refers to itself"),
    ],
)
def test_a_bad_file_names_its_cause(spec, excuses, status, complaint):
    done = mcproof("audit", "openapi", write("a.yml", spec), write("c.json", []), "--excuses", write("e.yml", excuses))
    assert (done.exit_code, complaint in done.stderr) == (status, True), done.output


LONG = "listEveryPetThatHasEverBeenAdoptedFromThisShelterOrAnyOtherOne"
GENERATED = {"/a": {"get": {"operationId": LONG}}, "/b": {"get": {"operationId": "read_pet_pets__id__get"}}}


def test_names_that_a_generator_cut_short_are_matched():
    spec = {"openapi": "3.1.0", "paths": GENERATED}
    assert problems([tool(LONG[:56]), tool("read_pet_pets")], spec=spec) == []
    assert len(problems([tool(LONG[:20]), tool("read_pet")], spec=spec)) == 4


@pytest.mark.corpus
def test_a_server_that_fastmcp_made_from_a_description_matches_it():
    paths = {
        path: {"get": item["get"] | {"responses": {"200": {"description": ""}}}} for path, item in GENERATED.items()
    }
    spec = {"openapi": "3.1.0", "info": {"title": "t", "version": "1"}, "servers": [{"url": "http://api.invalid"}]}
    write("api.json", spec | {"paths": paths})
    server = "import json, fastmcp; fastmcp.FastMCP.from_openapi(json.load(open('api.json'))).run(show_banner=False)"
    done = mcproof("audit", "openapi", "api.json", "--env", "FASTMCP_CHECK_FOR_UPDATES=off", "--", PYTHON, "-c", server)
    assert (done.exit_code, "2 operations: 2 with a tool" in done.stdout) == (0, True), done.output


def test_the_page_has_every_pair_and_excuse_whatever_the_order_of_the_tools(here):
    tools = [acting("pets", "list", "create"), tool("get_health"), tool("a|<b>")]
    excuses = write("e.yml", "getPetPhoto: photos are *binary* | and large")
    words = ["audit", "openapi", write("api.yml", SPEC), write("c.json", tools), "--excuses", excuses, "--page", "p.md"]

    assert "Wrote p.md." in mcproof(*words).stdout
    assert (here / "p.md").read_text().splitlines() == [
        "<!-- Written by `mcproof audit openapi`, format 1. Edits will be lost. -->",
        "",
        "# API operations and tools",
        "",
        "4 operations: 3 with a tool or action, 1 excused, 0 with neither.",
        "",
        "| Operation | Id | Tool or action |",
        "| --- | --- | --- |",
        "| `GET /health` |  | `get_health` |",
        "| `GET /pets` | `listPets` | `pets.list` |",
        "| `POST /pets` | `createPet` | `pets.create` |",
        r"| `GET /pets/{id}/photo` | `getPetPhoto` | Excused: photos are \*binary\* &#124; and large |",
        "",
        "## Tools with no operation",
        "",
        "| Tool or action | Operation |",
        "| --- | --- |",
        "| <code>a&#124;&#60;b&#62;</code> | **None** |",
    ]
    write("c.json", tools[::-1])
    assert "generated.current" in [result["id"] for result in found(*words, "--check", verdicts=("pass",))]


def test_check_fails_on_a_stale_region_in_every_report_and_writes_nothing():
    page = write("README.md", "Mine.\n<!-- mcproof:openapi -->\n<!-- /mcproof:openapi -->\n")
    words = ["audit", "openapi", write("api.yml", SPEC), write("c.json", FLAT), "--page", page]

    stale = mcproof(*words, "--check")
    assert stale.exit_code == 1 and "+| `GET /pets` | `listPets` | `list_pets` |" in stale.stderr
    assert [(r["id"], r["subject"]) for r in found(*words, "--check")] == [("generated.current", "README.md")]
    assert "listPets" not in page.read_text()

    assert mcproof(*words).exit_code == mcproof(*words, "--check").exit_code == 0
    assert page.read_text().startswith("Mine.\n") and "listPets" in page.read_text()


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--check"], "--check needs --page"),
        (["--page", "mine.md"], "put the lines <!-- mcproof:openapi -->"),
        (["--page", "words.md"], "words.md:1: this marker takes no words"),
        (["--page", "api.yml"], "would be written over"),
    ],
)
def test_a_page_that_cannot_be_written_is_refused(words, problem):
    write("mine.md", "Mine.")
    write("words.md", "<!-- mcproof:openapi pets -->\n<!-- /mcproof:openapi -->\n")
    done = mcproof("audit", "openapi", write("api.yml", SPEC), write("c.json", FLAT), *words)
    assert done.exit_code == 2 and problem in done.stderr
