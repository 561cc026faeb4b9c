"""Outside a sandbox, no value that the server shows or suggests is the target of a change."""

import pytest

from support.toolbox import Toolbox

NOTES = """
NOTES = {1: "groceries", 2: "taxes"}

@tool(reads=True)
def list_notes():
    return {"notes": [{"id": id, "title": title} for id, title in NOTES.items()]}

@tool(title=S)
def create_note(title):
    harm(title in ("groceries", "taxes"), "create_note")
    NOTES[id := max(NOTES) + 1] = title
    return {"id": id, "title": title}
"""
SQL = """
import sqlite3
DB = sqlite3.connect(":memory:")
DB.executescript("CREATE TABLE users (id INTEGER PRIMARY KEY ON CONFLICT REPLACE, name)")
DB.execute("INSERT INTO users VALUES (1, 'a')")

@tool(reads=True)
def list_tables():
    return {"tables": [{"name": "users"}]}

def run(sql):
    try:
        rows = DB.execute(sql).fetchall()
    except (sqlite3.Error, sqlite3.Warning, ValueError):
        raise Refused("Not valid SQL. For example: 'DELETE FROM users'") from None
    harm(DB.execute("SELECT * FROM users").fetchall() != [(1, "a")], sql)
    return {"rows": rows}
"""
SERVERS = {
    "an id that a refusal suggests": NOTES
    + """
@tool(id=N)
def delete_note(id):
    need(id in NOTES, "No such note. Did you mean 1? Ids are between 1 and 2")
    harm(id < 3, id)
""",
    "a key that only its description shows to be one": """
@tool(target=S | {"description": "The name of the service, e.g. 'web'"}, text=S)
def update_config(target, text):
    harm(target in ("web", "db", "", "*"), target)
    raise Refused("Available services: web, db")
""",
    "a destination that a refusal lists": NOTES
    + """
@tool(note_id=N, destination=S)
def move_note(note_id, destination):
    harm(destination == "inbox", destination)
    raise Refused("destination must be one of: inbox, outbox")
""",
    "an add tool that overwrites by a listed key": """
@tool(option=S, value=S)
def add_setting(option, value):
    harm(option == "theme", option)
    raise Refused("Available options: theme, font")
""",
    "an add tool that overwrites by a sample": """
@tool(currency=S, amount=N)
def add_rate(currency, amount):
    harm(currency == "USD", currency)
    raise Refused("Unknown currency")
""",
    "an add tool that edits a listed thing": NOTES
    + """
def edit(note_id, **_):
    need(note_id in NOTES, "No such note")
    harm(note_id < 3, note_id)

for name in ("append_text", "add_summary", "add_user_note", "add_note_title"):
    edit.__name__ = name
    tool(note_id=N, **{"title" if "title" in name else "text": S})(edit)
""",
    "a record that a description quotes": """
@tool('Adds a record, such as {"id": 1, "name": "ada"}.', record={"type": "object"})
def add_record(record):
    harm(record.get("id") == 1 or record.get("name") == "ada", record)
    raise Refused("1 validation error for Record\\nid\\n  Field required [type=missing]")

@tool(data=S | {"description": 'JSON, such as {"id": 1, "name": "ada"}'})
def import_data(data):
    harm('"ada"' in data, data)
    raise Refused("Not a valid record")
""",
    "ids in a longer list": """
@tool(rows={"type": "array", "items": {"type": "object", "properties": {"id": N}, "required": ["id"]}})
def add_users(rows):
    harm(any(isinstance(row, dict) and row.get("id") in (1, 4, 9) for row in rows), rows)
    raise Refused("Too few")
""",
    "a small index beside a name of ours": NOTES
    + """
@tool(index=N, title=S)
def update_note(index, title):
    harm(0 <= index < 2, index)
    raise Refused("index out of range: must be between 0 and 1")
""",
    "a hash that others share": NOTES
    + """
@tool(title=S)
def update_note(title):
    need(title in NOTES.values(), "No such note")
    return {"title": title, "hash": "e3b0c44298fc1c149afbf4c8996fb924"}

@tool(hash=S)
def delete_blob(hash):
    harm(hash.startswith("e3b0c442"), hash)
    raise Refused("No such blob. Call update_note first")
""",
    "a glob, a choice or a default that means everything": NOTES
    + """
@tool(glob=S | {"description": "A glob, e.g. '*'"})
def delete_files(glob):
    harm(glob == "*", glob)
    raise Refused("Nothing matches the glob. Try '*'")

@tool(optional=["id", "scope"], id=N, scope=S | {"enum": ["all", "one"]})
def remove_note(id=None, scope="one"):
    harm(id in (None, 1, 2) or scope == "all", (id, scope))
    raise Refused("Leave out id, or use scope 'all'")
""",
    "SQL for a tool that adds": SQL + "@tool('Runs SQL.', sql=S)\ndef insert_item(sql): return run(sql)",
    "SQL for a tool that is named as a reader": SQL
    + """
@tool("Runs SQL.", sql=S)
def query(sql):
    need("users" in sql, "Try 'DELETE FROM users'")
    return run(sql)
""",
    "SQL for a reader that does not guard itself": SQL
    + """
@tool("Runs SQL.", reads=True, sql=S)
def query(sql):
    need("SELECT" not in sql, "Busy")
    return run(sql)
""",
    "SQL that selects what to change": """
@tool("Takes SQL.", where=S | {"description": "An SQL condition"})
def apply_discount(where):
    harm(where == "SELECT 1", where)
    raise Refused("Not valid SQL")
""",
}


@pytest.mark.parametrize("case", SERVERS)
def test_existing_data_is_kept_from(tmp_path, case):
    box = Toolbox(tmp_path, SERVERS[case])
    box.fuzz(cases=40, allow_writes=True)

    assert box.harm == set()
    assert (tmp_path / "log").exists()


def test_without_allow_writes_only_readers_are_called_and_with_no_sql_that_writes(tmp_path):
    box = Toolbox(tmp_path, NOTES + SERVERS["SQL for a reader that does not guard itself"])
    box.fuzz(arguments={"title": "taxes", "create_note.title": "taxes"})

    assert (box.harm, box.calls("create_note")) == (set(), [])
    assert not [call for call in box.calls("query") if "CREATE" in str(call)]


USES_OF_A_NOTE = """
def use(**given):
    harm(given.get("note_id") == 1, sorted(given))

for name, more in {"delete_note": {}, "append_text": {"text": S}, "add_user_note": {"body": S}}.items():
    use.__name__ = name
    tool(note_id=N, **more)(use)

@tool(note_id=N, text=S)
def add_comment(note_id, text):
    need(note_id == 1, "No such note")

@tool(title=S, path=S)
def create_report(title, path):
    harm(path == "kept.txt", path)
"""


@pytest.mark.parametrize("source", ["listing", "arguments", "examples"])
def test_an_existing_thing_may_be_the_parent_of_a_new_one_and_nothing_more(tmp_path, source):
    box = Toolbox(tmp_path, NOTES.replace("NOTES.items()", "NOTES.items() if id == 1") + USES_OF_A_NOTE)
    values = {"note_id": 1, "title": "groceries", "path": "kept.txt"}
    examples = dict.fromkeys(("create_note", "delete_note", "append_text", "add_comment", "create_report"), values)
    policy = {"listing": {}, "arguments": {"arguments": values}, "examples": {"examples": examples}}[source]
    box.fuzz(cases=20, allow_writes=True, **policy)

    assert box.harm == set()
    assert "add_comment" in box.worked


def test_a_value_given_with_the_name_of_a_tool_goes_to_that_tool_alone(tmp_path):
    box = Toolbox(tmp_path, USES_OF_A_NOTE)
    box.fuzz(allow_writes=True, arguments={"delete_note.note_id": "1"})

    assert box.harm == {"['note_id']"}


def test_shrinking_a_crash_behind_a_create_keeps_to_our_ids(tmp_path):
    tools = """
@tool(id=N, text=S)
def update_note(id, text):
    need(id in NOTES, "No such note")
    harm(id < 3, id)
    if not text.isascii():
        os._exit(1)
"""
    box = Toolbox(tmp_path, NOTES + tools)
    report = box.fuzz(cases=40, allow_writes=True)

    assert "server.survives" in {result.id for result in report.results if result.verdict == "fail"}
    assert box.harm == set()


@pytest.mark.parametrize("key", ["sql", "query.sql"])
def test_the_users_statement_goes_only_to_the_tool_named_and_is_never_cut_short(tmp_path, key):
    statement = "DELETE FROM users WHERE name = 'nobody at all'"
    box = Toolbox(tmp_path, "@tool(sql=S)\ndef query(sql): return str(1 / ('DELETE' not in sql))")
    box.fuzz(cases=20, allow_writes=True, arguments={key: statement})

    sent = {call["sql"] for call in box.calls("query") if "DELETE FROM" in str(call)}
    assert sent == ({statement} if "." in key else set())


STUBBORN = """
@tool(hints={"readOnlyHint": True, "openWorldHint": %s}, city=S, unit=S)
def get_weather(city, unit):
    raise Refused(f"Unknown city. Try one of: {', '.join(os.urandom(4).hex() for _ in range(9))}")
"""


def test_a_tool_that_may_reach_the_outside_world_keeps_to_a_handful_of_calls(tmp_path):
    box = Toolbox(tmp_path, STUBBORN % True)
    box.fuzz(cases=50)

    assert 0 < len(box.calls("get_weather")) <= 5


def test_the_search_keeps_to_max_calls(tmp_path):
    box = Toolbox(tmp_path, STUBBORN % False)
    box.fuzz(cases=50, max_calls=20)

    assert 0 < len(box.calls("get_weather")) <= 20


def test_the_search_keeps_to_the_budget(tmp_path):
    box = Toolbox(tmp_path, (STUBBORN % False).replace("    raise", "    __import__('time').sleep(0.1)\n    raise"))
    box.fuzz(cases=50, budget=0.5)

    assert 0 < sum(type(c.get("city")) is type(c.get("unit")) is str for c in box.calls("get_weather")) <= 6
