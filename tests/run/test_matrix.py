"""One test in many cells, and the surfaces that turn an action into a call."""

import pytest

from mcproof import api
from mcproof.engine.calls import actions_in_tools, call_for, own_arguments
from mcproof.engine.plan import Surface
from mcproof.model.catalog import Tool
from mcproof.model.templates import Template, split

from support.suites import passed, problem_in, verdicts
from support.suites import suite as suite

BOTH = "2025-03-26,2026-07-28"
MATRIX = """
    matrix:
      transports:
        stdio: {env: {CELL: "${cell.name}"}}
        http: {url: "http://127.0.0.1:${port}/mcp", env: {PORT: "${port}", CELL: "${cell.name}"}}
      revisions: [2025-03-26, 2026-07-28]
      same_result: true
    tools:
      - {name: everywhere, tool: mirror, args: {a: 1}}
      - name: told apart
        matrix: {transports: http, same_result: false}
        tool: env
        args: {name: CELL}
        expect: {target: text, matcher: {exact: "http-${cell.revision}"}}
      - {name: once, matrix: false, tool: mirror}
"""


def test_each_test_runs_in_each_of_its_cells(suite):
    report = suite.run(MATRIX, revision=BOTH)
    assert passed(report)
    assert [(result.name, result.cell, result.revision) for result in report.results] == [
        ("once", None, "2026-07-28"),
        ("everywhere", "transport=stdio revision=2025-03-26", "2025-03-26"),
        ("everywhere", "transport=stdio revision=2026-07-28", "2026-07-28"),
        ("everywhere", "transport=http revision=2025-03-26", "2025-03-26"),
        ("told apart", "transport=http revision=2025-03-26", "2025-03-26"),
        ("everywhere", "transport=http revision=2026-07-28", "2026-07-28"),
        ("told apart", "transport=http revision=2026-07-28", "2026-07-28"),
    ]
    assert len({(server.transport, server.revision) for server in report.servers}) == 4
    assert suite.starts == 5 and suite.left_nothing_running()


def test_cells_are_selected_by_name_and_by_protocol(suite):
    report = suite.run(
        MATRIX, revision=BOTH, filter=api.TestFilter(cells=("stdio",)), overrides={"protocol": "2026-07-28"}
    )
    assert [result.cell for result in report.results] == ["transport=stdio revision=2026-07-28"]
    with pytest.raises(api.NothingSelected, match="The matrix has transport=stdio"):
        suite.again(filter=api.TestFilter(cells=("transport=sse",)))


def test_two_versions_must_agree_but_for_what_is_ignored(suite):
    report = suite.run("""
        matrix:
          versions: {old: {env: {WORD: one}}, new: {env: {WORD: two}}}
          same_result: {ignore: json.pid}
        tools:
          - {name: differs, tool: env, args: {name: WORD}}
          - {name: differs only where ignored, tool: where}
          - {name: may differ, tool: env, args: {name: WORD}, matrix: {same_result: {ignore: text}}}
    """)
    assert verdicts(report) == ["pass", "pass", "pass", "fail", "pass", "pass"]
    assert 'text differs from the cell `version=old`: expected "one", got "two"' in report.results[3].message
    assert report.results[3].failures[0].diff


def test_a_misspelt_action_cannot_pass_for_an_expected_error(suite):
    report = suite.run("""
        matrix: {surfaces: {own: {tool: "${action}"}}}
        tools:
          - {name: right, action: refuse, expect: {target: outcome, matcher: {exact: refused}}}
          - {name: wrong, action: refuze, expect: {target: outcome, matcher: {exact: refused}}}
    """)
    assert verdicts(report) == ["pass", "fail"]
    assert "lists no action `refuze`. Did you mean `refuse`?" in report.results[1].message


def test_a_surface_whose_list_is_no_list_of_actions_says_so(suite):
    report = suite.run("""
        matrix:
          surfaces:
            one: {tool: mirror, args: {do: "${action}"}, list: {tool: mirror, args: {all: [1]}, target: json.all}}
            other: {tool: mirror, args: {do: "${action}"}}
        tools: [{name: t, action: a.b}]
    """)
    assert "json.all is not a list of actions" in report.results[0].message
    assert "Give it a `list`" in report.results[1].message


def template(text):
    return Template(tuple(split(text)))


def test_arguments_go_beside_the_surfaces_own_or_where_it_places_them():
    flat = Surface("flat", template("${domain}"), {"op": template("${verb}")})
    nested = Surface("nested", "run", {"op": template("${action}"), "in": {"put": template("${args}")}})
    assert call_for(flat, "notes.add", {"text": "x"}, {}) == ("notes", {"text": "x", "op": "add"})
    assert call_for(nested, "notes.add", None, {}) == ("run", {"op": "notes.add", "in": {"put": {}}})
    for surface in (flat, nested):
        assert own_arguments(surface, call_for(surface, "a.b", {"text": "x"}, {})[1]) == {"text": "x"}


def test_actions_are_read_from_names_and_enums_and_a_known_name_settles_a_split():
    own = Surface("own", template("app_${domain}_${verb}"), other_tools=("*_info",))
    tools = [Tool(name, {}) for name in ("app_user_groups_list", "app_notes_add", "app_server_info", "ping")]
    assert list(actions_in_tools(own, tools, ["user_groups.list"])) == ["user_groups.list", "notes.add"]
    schema = {"properties": {"op": {"$ref": "#/$defs/Op"}}, "$defs": {"Op": {"enum": ["add", "list"]}}}
    meta = Surface("meta", template("${domain}"), {"op": template("${verb}")})
    assert list(actions_in_tools(meta, [Tool("notes", {"inputSchema": schema}), *tools])) == ["notes.add", "notes.list"]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("tools: [{name: t, action: a.b}]", "`action` needs a `matrix` with `surfaces`"),
        ("matrix: {same_result: true}", "a matrix needs `transports`"),
        ("matrix: {revisions: []}", "`revisions` is empty"),
        ("matrix: {revisions: [2025-06-19]}", "Did you mean `2025-06-18`?"),
        ("matrix: {surfaces: {s: {tool: run}}}", "must say which action is meant"),
        ("matrix: {surfaces: {s: {tool: '${action}${args}'}}}", "can use only ${action}"),
        ("matrix: {versions: {old: {}}}\ntools: [{name: t, tool: x, matrix: {versions: olde}}]", "Did you mean `old`?"),
        ("tools: [{name: t, tool: x, matrix: {versions: old}}]", "the suite has none for its server"),
        ("matrix: {versions: {a: {}, b: {}}}\nhttp: [{name: t, http: /}]", "Narrow the test's cells"),
        ("servers: {a: {command: a}, b: {command: b}}\nmatrix: {versions: {v: {}}}", "the matrix needs `server`"),
    ],
)
def test_a_mistake_in_a_matrix_is_reported_once(suite, text, problem):
    assert problem_in(suite, text).count(problem) == 1
