"""Each rule fires on a careless tool, and stays quiet on the near miss beside it."""

import json

import pytest
from click.testing import CliRunner

from mcproof.cli import main
from mcproof.explore.upstream import failures

from support.wrappers import KEY, check, faults, finding, require_a_sandbox, verdicts, wrapper

TOOLS = """
def quietly(*arguments):
    try:
        return api(*arguments)
    except Refusal:
        return {}

@reader
def get_pet(pet_id): return request("GET", f"/pets/{part(pet_id)}?key={KEY}")[1]
@reader
def list_pets(): return quietly("GET", "/pets").get("items", [])
@tool
def add_pet(name):
    quietly("POST", "/pets", {"name": name})
    return "Added."
@tool
def reserve(name):
    quietly("POST", "/reservations", {"name": name})
    return "Reserved."
@reader
def list_vets():
    status, data = request("GET", "/vets")
    if status in (401, 403):
        raise Refusal("The key was refused.")
    return data["items"] if status == 200 else "No vets found."
@reader
def get_breed(name):
    try:
        return api("GET", f"/breeds/{part(name)}")
    except Refusal as refusal:
        return {"success": False, "reason": str(refusal)}
@reader
def get_pets(pet_ids):
    pets = {each: request("GET", f"/pets/{part(each)}")[0] for each in pet_ids.split(",")}
    return [{"id": each, "error": None if status == 200 else f"HTTP {status}"} for each, status in pets.items()]
@tool
def add_pets(names):
    left = [name for name in names.split(",") if not quietly("POST", "/pets", {"name": name})]
    return {"errors": [{"name": name, "error": "socket hang up"} for name in left]}
@tool
def visit(url):
    from urllib.request import urlopen
    from urllib.error import HTTPError
    try:
        return {"status": urlopen(url, timeout=5).status}
    except HTTPError as error:
        return {"status": error.code}
    except Exception:
        raise Refusal("That cannot be reached.")

@tool
def delete_pet(pet_id): return api("DELETE", f"/pets/{pet_id}/record")
@reader
def search_pets(query): return api("GET", "/pets?q=" + quote(query, safe="&", errors="replace"))
@tool
def delete_toy(toy_id): return api("DELETE", "/toys/" + quote(toy_id, errors="replace"))
@tool(shelter="As `town/name`")
def delete_shelter(shelter): return api("DELETE", "/shelters/" + quote(shelter, errors="replace"))
@tool
def create_note(repo): return api("POST", "/repos/" + quote(repo, errors="replace") + "/notes", {})

@tool
def create_owner(name, phone=None): return api("POST", "/owners", {"name": name})
@reader
def list_owners(limit: int = 10): return api("GET", "/owners")["items"]
@reader
def list_other_owners(known_id=""): return [o for o in api("GET", "/owners")["items"] if str(o["id"]) != known_id]
@tool(tenant="Required for self-hosted clinics")
def create_clinic(name, tenant=None): return api("POST", "/clinics", {"name": name})
@tool(stamp="A time for the legacy format", strict="If false, retry without the address")
def create_kennel(name, stamp=None, strict: bool = False): return api("POST", "/kennels", {"name": name})
@tool(read_only=True, breed_id="Filter the returned pets by breed")
def list_pets_of_breed(breed_id=""):
    return [pet for pet in api("GET", "/pets")["items"] if pet.get("breed", breed_id) == breed_id]
@tool(urgency="One of low, normal and high")
def create_visit(urgency="normal"): return api("POST", "/visits", {"rank": {"high": 1, "low": 3}.get(urgency, 2)})

@tool
def update_pet(pet_id, name=None, colour=""):
    return api("PATCH", f"/pets/{part(pet_id)}", {"name": name, "colour": colour})
@tool(vet="Leave it out to clear the vet")
def update_vet(pet_id, vet=None): return api("PATCH", f"/pets/{part(pet_id)}", {"vet": vet})

def twice(path, body):
    try:
        return api("POST", path, body)
    except Refusal:
        return api("POST", path, body)

@tool
def create_payment(note): return twice("/payments", {"note": note})
@tool
def set_motto(motto): return twice("/motto", {"motto": motto})
@tool
def create_tag(name):
    twice("/graphql", {"query": "query { viewer { id } }"})
    return api("POST", "/tags", {"name": name})

@reader
def get_photo(url): return api("GET", url)
@reader
def get_region(region): return api("GET", f"https://{region}.pets.invalid/about")
@reader
def get_stock(): return api("GET", "/stock", headers={"X-Api-Key": KEY})

@reader
def get_inbox(): return api("PUT", "/inbox/seen", {})
@reader
def get_alerts(): return api("PATCH", "/alerts", {})
@reader
def get_next_job(): return api("DELETE", "/jobs/first")

@reader
def get_balance():
    try:
        return api("GET", "/balance")
    except Refusal:
        raise Refusal(f"GET /balance?key={KEY} failed")
@reader
def get_report():
    try:
        return api("GET", "/report")
    except Refusal:
        raise Refusal(traceback.format_exc())
"""
EXPECTED = {
    "upstream.error-reported": dict.fromkeys(
        ("get_pet", "list_pets", "add_pet", "reserve", "list_vets", "get_breed"), "fail"
    ),
    "upstream.argument-escaped": {"delete_pet": "fail", "delete_toy": "fail", "search_pets": "warn"},
    "upstream.argument-used": {"create_owner": "warn", "list_owners": "warn"},
    "upstream.omitted-not-sent": {"update_pet": "warn"},
    "upstream.write-not-repeated": {"create_payment": "warn"},
    "upstream.credentials-kept": dict.fromkeys(("get_photo", "get_region", "get_stock"), "fail"),
    "state.read-only": dict.fromkeys(("get_inbox", "get_alerts", "get_next_job"), "fail"),
    "server.no-leak": dict.fromkeys(("get_balance", "get_report"), "fail"),
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("careless")
    return check(wrapper(folder, TOOLS), folder)


def test_each_rule_fires_on_the_careless_tools_alone(report):
    expected = {(verdict, rule, tool) for rule, tools in EXPECTED.items() for tool, verdict in tools.items()}

    assert {fault for fault in faults(report) if fault[1] != "tool.error-flagged"} == expected


def test_a_repro_names_the_upstream_fault_and_is_replayed_with_it(report):
    found = finding(report, "upstream.error-reported", "list_vets")

    assert [step["upstream"] for step in found.repro] == ["HTTP 500"]
    assert found.replay["reproduced"] == found.replay["tries"] > 0


def test_a_finding_says_what_happened_and_shows_the_requests(report):
    for rule, tool, words, answers in [
        ("error-reported", "get_pet", "got HTTP 401, and the result holds the error without `isError`", ["401"]),
        ("error-reported", "list_pets", "looks as if the API had nothing to show", ["401"]),
        ("error-reported", "add_pet", "although nothing was written", ["401"]),
        ("error-reported", "list_vets", "got HTTP 500", ["500"]),
        ("argument-escaped", "delete_pet", "`#` in `pet_id` is not escaped, so the request went to DELETE", ["200"]),
        ("argument-escaped", "delete_toy", "`/` in `toy_id`", ["200"]),
        ("argument-escaped", "search_pets", "`&` in `query`", ["200"]),
        ("argument-used", "create_owner", "`phone` changes neither", ["200"]),
        ("omitted-not-sent", "update_pet", "colour, name was not given", ["200"]),
        ("write-not-repeated", "create_payment", "got a cut connection, and was sent 2 times", ["reset", "reset"]),
        ("credentials-kept", "get_photo", "`url` made the server send API_KEY to mcproof-elsewhere.invalid", ["200"]),
        ("credentials-kept", "get_stock", "a redirect made the server send API_KEY", ["302", "200"]),
    ]:
        found = finding(report, f"upstream.{rule}", tool)
        assert words in found.message
        assert [request["answer"] for request in found.upstream] == answers
        assert found.repro[-1]["params"]["name"] == tool
        assert found.in_sandbox


def test_a_rule_that_needs_more_is_skipped_with_the_remedy(report):
    messages = {result.id: result.message for result in report.results if result.verdict == "skip"}

    assert "--budget 2m" in messages["upstream.times-out"]
    assert "--openapi" in messages["upstream.request-valid"]


@pytest.mark.parametrize("flags", [(), ("--no-bodies",)])
def test_every_reporter_shows_the_request_and_masks_the_key(flags, tmp_path):
    require_a_sandbox()
    command = wrapper(
        tmp_path,
        """
        @tool
        def add_pet(name):
            return request("POST", f"/pets?key={KEY}", {"name": name, "token": KEY, "note": "in-the-body"})[1]
        @tool
        def delete_pet(pet_id):
            return api("DELETE", f"/{part(KEY)}/pets/{pet_id}")
        """,
    )
    kinds = ("text", "json", "junit", "sarif", "markdown", "github", "html")
    reporters = [f"--reporter={kind}={tmp_path / kind}" for kind in kinds]
    arguments = ["-v", "--only", "upstream.*", "--env", f"API_KEY={KEY}", *flags, *reporters, "--", *command]

    run = CliRunner().invoke(main, ["check", *arguments], catch_exceptions=False)

    assert run.exit_code == 1
    for kind in kinds:
        text = (tmp_path / kind).read_text()
        assert "upstream.error-reported" in text, kind
        assert KEY not in text + run.output, kind
        assert flags == () or "in-the-body" not in text, kind
        assert kind == "github" or "https://api.pets.invalid/v1/pets?key=" in text, kind
    results = json.loads((tmp_path / "json").read_text())["results"]
    (request,) = next(
        each["upstream"] for each in results if each["verdict"] == "fail" and each["subject"] == "add_pet"
    )
    assert request["url"] == "https://api.pets.invalid/v1/pets?key=[masked]"
    assert request["body"] is None if flags else request["body"]["token"] == "[masked]"


def test_a_key_that_follows_redirects_is_reported_once_for_a_server(tmp_path):
    tools = """
        @reader
        def list_pets(): return api("GET", "/pets", headers={"X-Api-Key": KEY})
        @reader
        def list_toys(): return api("GET", "/toys", headers={"X-Api-Key": KEY})
    """

    report = check(wrapper(tmp_path, tools), tmp_path)

    assert faults(report) == {("fail", "upstream.credentials-kept", "list_pets")}


def test_a_key_that_follows_the_redirect_of_an_api_on_loopback_is_a_note(tmp_path):
    tools = """
        @reader
        def list_pets(): return api("GET", "/pets", headers={"X-Api-Key": KEY})
    """

    report = check(wrapper(tmp_path, tools), tmp_path, env={"API_URL": "http://127.0.0.1:8123/v1"})

    assert faults(report) == set()
    assert "note" in verdicts(report, "upstream.credentials-kept")


def test_a_call_that_waits_for_ever_is_a_warning_and_one_that_retries_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "HANG_SECONDS", 2.0)
    tools = """
        @tool
        def add_pet(name): return api("POST", "/pets", {"name": name}, timeout=None)
        @reader
        def list_pets():
            try:
                api("GET", "/me", timeout=1)
            except Refusal:
                api("GET", "/me", timeout=5)
            return api("GET", "/pets")
    """

    report = check(wrapper(tmp_path, tools), tmp_path)

    assert faults(report) == {("warn", "upstream.times-out", "add_pet")}
    assert finding(report, "upstream.times-out", "add_pet").upstream[0]["answer"] == "hang"


def test_a_crash_on_a_failed_request_is_laid_to_its_tool_even_after_the_reply(tmp_path):
    tools = """
        @reader
        def list_pets():
            try:
                return request("GET", "/pets")[1]["items"]
            except KeyError:
                raise Refusal("The API refused.")
            except OSError:
                os._exit(3)
        @tool
        def add_pet(name):
            try:
                return api("POST", "/pets", {"name": name})
            except Refusal as refusal:
                if "401" in str(refusal):
                    AFTER_REPLY.append(lambda: os._exit(4))
                raise
        @tool
        def add_toy(name): return api("POST", "/toys", {"name": name})
        @tool
        def add_vet(name):
            if "licence" not in api("POST", "/vets", {"name": name}):
                AFTER_REPLY.append(lambda: os._exit(5))
            return name
    """

    report = check(wrapper(tmp_path, tools), tmp_path)

    assert faults(report) == {("fail", "server.survives", "list_pets"), ("fail", "server.survives", "add_pet")}
    assert finding(report, "server.survives", "list_pets").upstream[0]["answer"] == "reset"
    assert finding(report, "server.survives", "add_pet").upstream[0]["answer"] == "401"


def test_a_failure_that_makes_the_server_pause_is_tried_on_one_tool(tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "_SLOW", 0.3)
    tools = """
        def patiently(path):
            try:
                return api("POST", path, {})
            except Refusal as refusal:
                time.sleep(0.6 * ("502" in str(refusal)))
                raise
        @tool
        def add_pet(): return patiently("/pets")
        @tool
        def add_toy(): return patiently("/toys")
    """

    report = check(wrapper(tmp_path, tools), tmp_path)

    assert faults(report) == set()
    assert "pass" in verdicts(report, "upstream.error-reported")
    assert any("slow to give up" in result.message for result in report.results if result.verdict == "skip")
