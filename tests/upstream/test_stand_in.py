"""What the stand-in answers, where it listens, and what it withstands."""

from mcproof.api import Selection
from mcproof.display.terminal import View
from mcproof.report import render

from support.real import NODE, NODE_SERVERS, needs_node
from support.sandbox import report as run_command
from support.wrappers import check, faults, finding, require_a_sandbox, tools_that_failed, verdicts, wrapper

UPSTREAM = Selection(only=("upstream.*",))


def test_it_answers_on_the_ports_and_addresses_that_the_settings_name(tmp_path):
    env = {
        "LOCAL_URL": "http://localhost:8123/api",
        "PRIVATE_URL": "https://192.0.2.7:8443",
        "BARE_URL": "https://192.0.2.8",
        "VAULT_HOST": "127.0.0.1",
        "VAULT_PORT": "27124",
        "STORE_HOST": "store.pets.invalid",
        "STORE_PORT": "9443",
    }
    tools = """
        @tool
        def get_local(): return request("GET", os.environ["LOCAL_URL"] + "/pets")[1]
        @tool
        def get_private(): return request("GET", os.environ["PRIVATE_URL"] + "/pets")[1]
        @tool
        def get_bare(): return request("GET", os.environ["BARE_URL"] + "/pets")[1]
        @tool
        def get_vault(): return request("GET", "https://{VAULT_HOST}:{VAULT_PORT}/pets".format(**os.environ))[1]
        @tool
        def get_store(): return request("GET", "https://{STORE_HOST}:{STORE_PORT}/pets".format(**os.environ))[1]
    """

    report = check(wrapper(tmp_path, tools), tmp_path, env, selection=UPSTREAM)

    assert {
        tool: finding(report, "upstream.error-reported", tool).upstream[0]["url"] for _, _, tool in faults(report)
    } == {
        "get_local": "http://localhost:8123/api/pets",
        "get_private": "https://192.0.2.7:8443/pets",
        "get_bare": "https://192.0.2.8/pets",
        "get_vault": "https://127.0.0.1:27124/pets",
        "get_store": "https://store.pets.invalid:9443/pets",
    }


def test_it_learns_the_shape_of_a_reply_from_the_servers_complaints(tmp_path):
    tools = """
        def unless(is_right, complaint):
            if not is_right:
                raise Refusal(complaint)
            return "Done."
        def pet(): return api("GET", "/pet")

        @tool
        def key_error(): return pet()["nickname"] + pet()["toys"][0]["name"]
        @tool
        def pydantic():
            from typing import Literal
            from pydantic import BaseModel
            class Vet(BaseModel):
                licence: int
            class Pet(BaseModel):
                id: str
                kind: Literal["cat", "dog"]
                is_tame: bool
                vets: list[Vet]
            return Pet.model_validate(pet()).kind
        @tool
        def zod_issues():
            reply = pet()
            wrong_kind = {"code": "invalid_enum_value", "options": ["cat", "dog"], "path": ["kind"]}
            no_age = {"code": "invalid_type", "expected": "number", "path": ["owner", "age"]}
            issues = [wrong_kind, {"code": "invalid_union", "unionErrors": [{"issues": [no_age]}], "path": []}]
            return unless(reply.get("kind") == "cat" and reply["owner"].get("age") == 1, json.dumps(issues))
        @tool
        def zod_joined(): return unless(type(pet()["id"]) is str, "id: Expected string, received number")
        @tool
        def zod_pretty():
            complaint = "Invalid input: expected boolean, received undefined\\n  → at items[0].tame"
            return unless(pet()["items"][0].get("tame") is False, complaint)
        @tool
        def go():
            complaint = "json: cannot unmarshal number into Go struct field Pet.items.id of type string"
            return unless(type(pet()["items"][0]["id"]) is str, complaint)
        @tool
        def javascript(): return unless(type(pet()["name"]) is list, "pet.name.map is not a function")
        @tool
        def bare_list(): return unless(type(pet()) is list, "Unexpected reply.")
        @tool
        def status(): return unless(pet()["status"] == "OK", "The lookup did not work.")
        @tool
        def hopeless(): return pet()["owner"]["name"] / 2
    """

    report = check(wrapper(tmp_path, tools), tmp_path)

    assert tools_that_failed(report) == ["hopeless"]
    assert faults(report) == set()


def test_a_server_that_floods_it_or_speaks_no_http_ends_no_run_and_gets_no_blame(tmp_path):
    tools = """
        import select
        NO_HTTP = (b"\\x00\\xff" * 500, b"\\x16\\x03\\x01", b"GET /\\xff HTTP/1.1\\r\\nHost: \\xff\\r\\n\\r\\n", b"")
        def connect(port): return socket.create_connection(("api.pets.invalid", port), timeout=2)
        def is_first(name, seen=set()): return name not in seen and not seen.add(name)

        @tool
        def endless():
            with connect(80) as connection:
                connection.sendall(b"POST / HTTP/1.1\\r\\nHost: a.invalid\\r\\nTransfer-Encoding: chunked\\r\\n\\r\\n")
                for _ in range(2000 * is_first("endless")):
                    if select.select([connection], [], [], 0)[0]:
                        raise Refusal("The API answered before the end.")
                    connection.sendall(b"40000\\r\\n" + b"x" * 0x40000 + b"\\r\\n")
            raise Refusal("No answer.")
        @tool
        def huge(): return api("POST", "/up?" + "q" * 100_000, {"data": "x" * 2_000_000})
        @tool
        def loop():
            for _ in range(5000):
                api("GET", "http://api.pets.invalid/jobs/1")
            os._exit(1)
        @tool
        def garbage():
            for port in (80, 443):
                for data in NO_HTTP:
                    with connect(port) as connection:
                        connection.sendall(data)
            raise Refusal("That was no HTTP.")
        @tool
        def crowd():
            held = [connect(443) for _ in range(200)]
            raise Refusal(f"{len(held)} connections got no greeting.")
        @tool
        def get_pet(): return request("GET", "/pet")[1]
    """

    report = check(wrapper(tmp_path, tools), tmp_path, selection=Selection(only=("upstream.*", "server.*")))

    assert faults(report) == {("fail", "upstream.error-reported", "get_pet")}
    assert report.servers[0].called["huge"]


def test_with_no_sandbox_it_judges_a_python_server_and_opens_no_withheld_tool(tmp_path):
    tools = """
        @reader
        def get_pet(pet_id): return request("GET", f"/pets/{part(pet_id)}")[1]
        @reader
        def get_plain(): return request("GET", "http://plain.pets.invalid/about")[1]
        @reader
        def get_time(): return "noon"
        @tool
        def delete_pet(pet_id): open("deleted", "w").close()
    """

    report = check(wrapper(tmp_path, tools), tmp_path, sandbox=False, stand_in=True)

    assert faults(report) == {("fail", "upstream.error-reported", tool) for tool in ("get_pet", "get_plain")}
    found = finding(report, "upstream.error-reported", "get_plain")
    assert (found.upstream[0]["url"], found.in_sandbox) == ("http://plain.pets.invalid/about", False)
    assert "delete_pet" not in report.servers[0].called
    assert not (tmp_path / "deleted").exists()


def test_a_refusal_of_a_made_up_reply_is_blamed_on_no_argument(tmp_path):
    tools = """
        @reader
        def get_pet(pet_id):
            request("GET", f"/pets/{part(pet_id)}")
            return f"Error: pet {pet_id} not found"
    """

    report = check(wrapper(tmp_path, tools), tmp_path, sandbox=False, stand_in=True)

    refusal = report.servers[0].refusals["get_pet"]
    assert (refusal["argument"], refusal["obstacle"]) == ("", "stand-in")
    assert "after the stand-in's made-up reply: get_pet" in render("text", report, View())


def test_a_tool_that_reached_its_api_is_not_listed_with_an_earlier_refusal(tmp_path):
    tools = """
        @tool
        def get_pet(pet_id="", owner=""):
            if not (pet_id and owner):
                raise Refusal("Please provide pet_id and owner")
            request("GET", f"/pets/{part(pet_id)}")
            raise Refusal("The reply could not be read")
    """

    refusal = check(wrapper(tmp_path, tools), tmp_path).servers[0].refusals["get_pet"]

    assert refusal == {"refusal": "The reply could not be read", "argument": "", "obstacle": "stand-in"}


def test_saving_names_the_findings_that_only_the_stand_in_shows(tmp_path, monkeypatch):
    require_a_sandbox()
    monkeypatch.chdir(tmp_path)
    tools = """
        @reader
        def get_pet(pet_id):
            return request("GET", f"/pets/{part(pet_id)}")[1]
    """

    outcome = run_command("check", "--sandbox", "--cases", 3, "--save", "found.yml", "--", *wrapper(tmp_path, tools))

    assert "upstream.error-reported" in outcome.remarks.partition("ordinary calls do not show them")[2]
    assert not (tmp_path / "found.yml").exists()


@needs_node
def test_with_no_sandbox_it_answers_a_node_server(tmp_path):
    command = (NODE, str(NODE_SERVERS / "careful_wrapper.mjs"))

    report = check(command, tmp_path, sandbox=False, stand_in=True)

    assert faults(report) == set()
    assert tools_that_failed(report) == []
    assert verdicts(report, "upstream.error-reported") == {"pass"}
    assert {"get_order", "search_products"} <= report.servers[0].called.keys()
    assert "delete_product" not in report.servers[0].called
