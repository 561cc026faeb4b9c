"""A refusal that contradicts the tool's schema is reported, and one on the merits is not."""

import pytest

from mcproof import api
from mcproof.heuristics.objections import objections_in

from support.plain import check, results
from support.reads import Checked
from support.toolbox import Toolbox

CORRECT = """
def listed(*values):
    return {"type": "string", "enum": list(values)}

def refusing(name, refusal, /, **properties):
    named(name, lambda **_: need(False, refusal), reads=True, **properties)

refusing("get_login", "Login is required")
refusing("get_key", "The parameter api_key is required. Set it in the environment.")
refusing("get_parcel", "Parcel is missing", parcel=S)
refusing("get_queue", "The queue is empty", queue=S)
refusing("get_voucher", "A valid voucher is required", voucher=S)
refusing("get_draft", "Call `get_login` first: `get_login` is required")
refusing("get_spec", "Missing required field 'apiVersion'", spec={"type": "object"})
refusing("get_manifest", "`name` is required", name=S, manifest=S | {"description": "The manifest, in YAML"})
refusing("get_room", "No such room. Please provide a `room_id`.", room_id=S)
refusing("get_deck", "Give an id or a key.", optional=["deck_id", "deck_key"], deck_id=S, deck_key=S)
refusing("get_log", "Output validation error: `lines` is required")
refusing("get_tags", "Expected label to be a non-empty dict", labels={"type": "array", "items": {"type": "object"}})
refusing("get_pin", "pin must be a string of four digits", pin=S)
refusing("get_order", "The API answered 400: no such order", order_id=S)

@tool(reads=True, field=S)
def get_field(field):
    raise Refused(f"Unknown field: {field}")

@tool(reads=True, optional=["stop_id", "line_id"], stop_id=S, line_id=S)
def get_route(stop_id=None, line_id=None):
    need(stop_id or line_id, "Either `stop_id` or `line_id` is required")
    need(not (stop_id and line_id), "Exactly one of `stop_id` or `line_id` is required")

@tool(reads=True, optional=["trip_id", "trip_url"], trip_id=S, trip_url=S)
def get_trip(trip_id=None, trip_url=None):
    trip_id = trip_url.partition("/trips/")[2] if trip_url else trip_id
    need(trip_id, "trip_id is required and could not be read from trip_url.")
    need(False, "That journey is over")

@tool(reads=True, optional=["weight", "born"], weight=S, born=S | {"description": "A date"})
def get_dose(weight="1", born="2020-01-01"):
    need(weight.isdigit(), "weight must be a number")
    need(re.fullmatch(r"[\\d-]{10}", born), "born is required")

@tool(reads=True, optional=["sort", "order"], sort=listed("age", "name"), order=listed("up", "down"))
def get_pets(sort=None, order=None):
    need(sort or not order, "HTTP 422: that combination is not possible")

@tool(reads=True, step={"type": "integer", "default": 0}, wait_seconds=N)
def get_series(step, wait_seconds):
    need(step, "step must be provided")
    need(wait_seconds, "wait_seconds must be provided")
    need(False, "The series has no points")

@tool(reads=True, optional=["mode", "other_branch_name"], branch_name=S, other_branch_name=S, mode=listed("one", "two"))
def get_distance(branch_name, other_branch_name=None, mode="one"):
    need(other_branch_name or mode == "one", "Both branch names are required")

@tool(reads=True, optional=["plan"], plan=listed("free", "gold"))
def get_quota(plan="free"):
    need(plan == "free", "HTTP 400: not on this account")

@tool(reads=True, optional=["label"], label=S | {"description": "A label, such as 'bug' or 'idea'"})
def get_tickets(label=None):
    need(label is None, "HTTP 422: Validation Failed")

@tool(reads=True, optional=["radius"], shape=listed("point", "circle"), radius=N)
def get_area(shape, radius=None):
    need(shape == "point" or radius is not None, "radius is required for a circle")

@tool(reads=True, kind=listed("length", "mass"), unit=listed("m", "kg"))
def get_scale(kind, unit):
    need((kind == "length") == (unit == "m"), f"Unknown unit for {kind}")
"""
FAULTY = """
refusing("get_fare", "No destination provided", destination=S)
refusing("get_seat", "Seat number is required", seatNumber=N)
refusing("get_crew", "shipName must be a non-empty string", shipName=S)
refusing("get_cabin", "Missing parameter: deck",
         request={"type": "object", "properties": {"deck": S}, "required": ["deck"]})
refusing("get_menu", "Provide at least one of meal_id, meal_name", dish=S)
refusing("get_cargo", "Invalid input: unknown property; allowed: hold_id", hold=S)
refusing("get_tides", "Request failed with status code 400")

@tool(reads=True)
def get_berth(**given):
    need("harbour" in RAW, "harbour is required")

@tool(reads=True, optional=["ports"], ports={"type": "array", "items": S})
def get_voyage(ports=()):
    need(not ports, "ports must be an array of objects")

@tool(reads=True, optional=["knots"], knots=N)
def get_speed(knots=None):
    need(knots is None, "Expected a string for knots")

@tool(reads=True, optional=["verbose"], verbose=B)
def get_weather(**given):
    need(not given, "Unrecognized argument 'verbose'")

@tool(reads=True, optional=["state"], state=listed("docked", "sailing"))
def get_ships(state=None):
    need(state is None, "The service answered 422: Validation Failed")

@tool(reads=True, optional=["flag"], flag=S | {"description": "One of: home, foreign"})
def get_owners(flag=None):
    need(flag is None, "400 Bad Request")

@tool(reads=True, optional=["sort"], query=S, sort=listed("age", "name"))
def search_wrecks(query, sort="age"):
    raise Refused("HTTP 422: the sort is out of date")

@tool(reads=True, optional=["depthMetres"], mode=listed("surface", "dive"), depthMetres=N)
def get_course(mode, **given):
    need(mode == "surface" or "depth_metres" in given, "depthMetres is required for a dive")

@tool(reads=True, side=listed("port", "starboard"))
def get_view(side):
    need(side == "port", f"Unknown side: {side}")

RAW, loads = {}, json.loads
def json_loads(text):
    RAW.clear()
    RAW.update((message := loads(text)).get("params", {}).get("arguments", {}))
    return message
json.loads = json_loads
"""


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return Checked(tmp_path_factory.mktemp("refusals"), CORRECT + FAULTY)


def test_a_refusal_on_the_merits_is_no_finding(tmp_path):
    checked = Checked(tmp_path, CORRECT)

    assert checked.messages() == []
    assert {"tool.can-succeed", "tool.accepts-whole-floats"} <= checked.passed()


@pytest.mark.parametrize(
    ("tool", "verdict", "cause"),
    [
        ("get_fare", "fail", "given destination"),
        ("get_seat", "fail", "given seatNumber"),
        ("get_crew", "fail", "given shipName"),
        ("get_cabin", "fail", "given request.deck"),
        ("get_course", "fail", "given depthMetres"),
        ("get_berth", "fail", "undeclared harbour"),
        ("get_menu", "warn", "undeclared meal_id"),
        ("get_cargo", "fail", "unknown hold"),
        ("get_weather", "fail", "unknown verbose"),
        ("get_voyage", "fail", "type ports[*]"),
        ("get_speed", "fail", "type knots"),
        ("get_view", "warn", "value side"),
        ("get_ships", "fail", "upstream state"),
        ("get_owners", "warn", "upstream flag"),
        ("search_wrecks", "warn", "upstream"),
        ("get_tides", "warn", "upstream"),
    ],
)
def test_a_refusal_that_contradicts_the_schema_gives_one_finding(faulty, tool, verdict, cause):
    assert faulty.found(tool) == {(verdict, "tool.can-succeed", cause)}


def test_a_validators_own_message_is_left_to_the_rule_that_needs_no_control(tmp_path):
    tools = """
@tool(reads=True, title=S)
def get_book(title):
    raise Refused("Input validation error: 'shelf_id' is a required property. Missing required parameter: shelf_id")
"""
    assert Checked(tmp_path, tools).found() == set()


def test_a_whole_float_that_is_refused_is_a_warning_and_json_text_one_note(tmp_path):
    tools = """
@tool(reads=True, optional=["days"], days=N)
def get_forecast(days=1):
    pass

@tool(reads=True, days=N)
def get_history(days):
    raise Refused("The archive is closed")

@tool(reads=True, cities={"type": "array", "items": S})
def get_maps(cities):
    pass

@tool(reads=True, cities={"type": "array", "items": S})
def get_flags(cities):
    pass
"""
    checked = Checked(tmp_path, tools, prelude="")

    assert checked.found() == checked.found("get_forecast") == {("warn", "tool.accepts-whole-floats", "")}
    assert [note.id for note in results(checked.report, "note")] == ["tool.accepts-json-text"]


@pytest.mark.parametrize(
    ("refusal", "ground", "name"),
    [
        ("The 'body' parameter is required.", "MISSING", "body"),
        ('required argument "due" not found', "MISSING", "due"),
        ("Neither url nor path was provided", "MISSING", "url"),
        ("Nothing to update: give at least one of name, colour", "MISSING", "name"),
        ("arguments must contain 'query'", "MISSING", "query"),
        ("key is required", "MISSING", "key"),
        ("Missing title", "MISSING", "title"),
        ("body.parent should be defined, instead was `undefined`", "MISSING", "parent"),
        ("tags must be a comma-separated string", "WRONG_TYPE", "tags"),
        ("Expected `labels` to be of type `array` but received a string", "WRONG_TYPE", "labels"),
        ("Extra argument 'dry_run' is not allowed", "UNKNOWN_NAME", "dry_run"),
        ("property colour should not exist", "UNKNOWN_NAME", "colour"),
    ],
)
def test_an_objection_is_read_in_any_usual_wording(refusal, ground, name):
    first = next(objections_in(refusal))

    assert (first.ground.name, first.paths[0][-1]) == (ground, name)


@pytest.mark.parametrize(
    "refusal",
    [
        "Missing file",
        "The inbox is empty",
        "Please provide a valid address",
        "The name is required to be unique",
        "Deleting is not allowed",
        "Invalid input: expected number",
        "Error: must be a string",
        "Cannot specify both head and tail parameters",
        "Provide a path or a url, not both",
    ],
)
def test_a_refusal_on_the_merits_holds_no_objection(refusal):
    assert list(objections_in(refusal)) == []


def test_text_that_an_sdk_parses_and_then_refuses_is_a_warning_marked_sdk(tmp_path):
    tools = """
@tool(reads=True, optional=["value"], value=S | {"type": ["string", "null"]})
def get_length(value=None):
    pass

def parsing(params):
    refusal = "1 validation error for get_lengthArguments\\nvalue\\n  Input should be a valid string "
    refusal += "[type=string_type, input_value=[1, 2], input_type=list]"
    failed = params.get("arguments") == {"value": "[1,2]"}
    return {"content": [{"type": "text", "text": refusal if failed else "Done."}], "isError": failed}

METHODS["tools/call"] = parsing
"""
    server = api.Server(command=Toolbox(tmp_path, tools).command)
    report = check(server, cases=1, selection=api.Selection(only=("tool.accepts-valid", "tool.can-succeed")))

    assert [(each.id, each.cause, each.sdk) for each in results(report, "fail", "warn")] == [
        ("tool.accepts-valid", "parsed", True)
    ]
