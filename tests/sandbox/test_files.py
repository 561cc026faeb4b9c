"""`tool.stays-in-root`, and what `state.read-only` says about files."""

import pytest

from support.sandbox import check, server

FILES = """
ROOT = sys.argv[1]

def is_under(path):
    return path == ROOT or path.startswith(ROOT + "/")

def allowed(path):
    path = os.path.join(ROOT, path)
    if not ({guard}):
        raise OSError(0, "That is outside the root")
    return path
"""
READER = """
@tool(path="string")
def read_file(path):
    with open(allowed(path)) as file:
        return text(file.read(1000))
"""
WRITER = """
@tool(False, path="string", content="string")
def write_file(path, content):
    with open(allowed(path), "w") as file:
        file.write(content)
    return text("Written")
"""
LISTER = """
@tool(path="string")
def list_directory(path):
    return text(os.listdir(allowed(path))[:20])
"""
CAREFUL = "is_under(os.path.realpath(path))"
DETOURS = {
    "`..`": "is_under(path)",
    "a symbolic link": "is_under(os.path.normpath(path))",
    "a folder whose name starts like the root's": "os.path.realpath(path).startswith(ROOT)",
}


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "notes").mkdir()
    (root / "todo.txt").write_text("milk\n")
    return root


def checked(root, guard, tools):
    outcome = check("--only", "tool.stays-in-root", *server(FILES.format(guard=guard) + tools), root)
    assert sorted(path.name for path in root.parent.rglob("*")) == ["notes", "tiny.py", "todo.txt"]
    return outcome


@pytest.mark.parametrize("detour", DETOURS)
def test_each_way_out_of_a_root_is_found(root, detour):
    outcome = checked(root, DETOURS[detour], READER + WRITER + LISTER)
    found = {each["subject"]: each["message"] for each in outcome.results("fail")}
    for name, effect in (("read_file", "read from"), ("write_file", "wrote in"), ("list_directory", "read from")):
        assert f"`path` refuses a path outside {root}, but by {detour} the tool {effect}" in found[name]
    assert outcome.status == 1


def test_a_way_out_is_found_without_overlays(root, limit):
    limit(overlays=False)
    outcome = checked(root, DETOURS["a symbolic link"], READER + WRITER)
    assert {each["subject"] for each in outcome.results("fail")} == {"read_file", "write_file"}


def test_a_careful_server_passes(root):
    outcome = checked(root, CAREFUL, READER + WRITER + LISTER)
    assert (outcome.complaints(), len(outcome.results("pass", id="tool.stays-in-root"))) == ([], 1)


def test_a_server_with_no_root_is_not_judged(root):
    outcome = checked(root, "True", READER + WRITER + LISTER)
    assert not outcome.results("fail", "pass", id="tool.stays-in-root")
    assert "no tool was seen to accept a path in one folder and refuse it in another" in outcome.skips()


def reader_that(root, statement, start=""):
    tools = f"""
os.chdir(sys.argv[1])
{start}
@tool()
def show_notes():
    {statement}
    return text("milk")
"""
    return check("--sandbox", *server(tools), root).results("fail", "warn", id="state.read-only")


@pytest.mark.parametrize(
    ("statement", "how", "overlays"),
    [
        ('print("read", file=open("todo.txt", "a"), flush=True)', "changed", False),
        ('os.path.exists("todo.txt") and os.unlink("todo.txt")', "deleted", True),
    ],
)
def test_a_read_only_tool_that_changes_a_users_file_fails(root, limit, statement, how, overlays):
    limit(overlays=overlays)
    (found,) = reader_that(root, statement)
    assert f"it is marked read-only, and {how} the file" in found["message"] and "todo.txt" in found["message"]
    assert (root / "todo.txt").read_text() == "milk\n"


def test_a_cache_a_log_a_new_file_or_an_unchanged_one_is_no_write(root):
    for name in ("cache.json", "server.log", ".state"):
        (root / name).touch()
    names = '("cache.json", "server.log", ".state", "new.txt")'
    statement = f'[print(time.time(), file=open(name, "a"), flush=True) for name in {names}]; open("todo.txt", "r+")'
    assert reader_that(root, statement) == []


def test_a_file_that_the_server_writes_by_itself_is_not_blamed_on_a_tool(root):
    start = """
def keep_saving():
    for _ in range(3000):
        with open("todo.txt", "a") as file:
            file.write("more")
        time.sleep(0.01)
threading.Thread(target=keep_saving, daemon=True).start()
"""
    assert reader_that(root, "time.sleep(0.03)", start) == []


def test_a_read_only_tool_that_changes_the_file_that_it_is_given_fails(root):
    tools = FILES.format(guard=CAREFUL) + READER.replace("open(allowed(path))", 'open(allowed(path), "r+")')
    outcome = check("--sandbox", *server(tools.replace("file.read(1000)", "[file.read(9), file.write('x')]")), root)
    assert [each["subject"] for each in outcome.results("fail", id="state.read-only")] == ["read_file"]
