"""What `list`, `call` and `check --dry-run` print."""

import pytest

from mcproof.display.terminal import View
from mcproof.features.catalog.text import render_catalog, render_rehearsal, render_reply

EMPTY = {
    "server": {"name": "shop", "version": "1.0", "transport": "stdio", "revision": "2025-11-25"},
    **{kind: [] for kind in ("tools", "resources", "resourceTemplates", "prompts")},
}


def lines_of(**items):
    return render_catalog({**EMPTY, **items}, View(False, 0, 100)).splitlines()[1:]


def test_each_kind_has_its_heading_and_each_item_the_first_line_of_its_description():
    assert lines_of() == ["It lists nothing."]
    assert lines_of(
        tools=[{"name": "\x1b[2Jbuy", "description": "Buys.\nAnd more.", "annotations": {"destructiveHint": True}}],
        resourceTemplates=[{"uriTemplate": "shop://{id}"}],
        prompts=[{"name": "haggle", "arguments": [{"name": "item", "required": True}, {"name": "tone"}]}],
    ) == [
        *("", "Tools (1)", "  \\x1b[2Jbuy()  [destructive]", "      Buys."),
        *("", "Resource templates (1)", "  shop://{id}"),
        *("", "Prompts (1)", "  haggle(item, tone?)"),
    ]


@pytest.mark.parametrize(
    ("schema", "shown"),
    [
        ({"enum": ["a", 1]}, '"a" | 1'),
        ({"anyOf": [{"type": "string"}, {"type": "string", "format": "uri"}, {"type": "null"}]}, "string | null"),
        ({"type": "array", "items": {"$ref": "#/$defs/Item"}}, "[Item]"),
        ({"type": ["integer", "null"]}, "integer | null"),
        (True, "any"),
    ],
)
def test_a_parameter_is_shown_with_its_type(schema, shown):
    tool = {"name": "buy", "inputSchema": {"properties": {"a": schema, "b": schema}, "required": ["a"]}}
    assert lines_of(tools=[tool])[-1] == f"  buy(a: {shown}, b?: {shown})"


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ({"error": {"code": -32602, "message": "No"}}, "Error -32602: No\n"),
        ({"result": {"content": [{"type": "image", "mimeType": "image/png", "data": "AA=="}]}}, "[image image/png]\n"),
        (
            {"result": {"content": [{"type": "resource", "resource": {"uri": "shop://1", "text": "a\nb"}}]}},
            "[resource shop://1]\na\nb\n",
        ),
        ({"result": {"content": [], "structuredContent": {"left": 2}}}, '{"left": 2}\n'),
    ],
)
def test_a_reply_is_shown_whatever_it_holds(reply, shown):
    assert render_reply(reply) == shown


def test_a_rehearsal_lists_the_calls_before_what_is_left_alone():
    tools = [
        {"tool": "buy", "called": False, "reason": "it may write"},
        {"tool": "find", "called": True, "writes": False, "sweep": True, "arguments": {"q": "a"}},
    ]
    assert render_rehearsal({"server": "shop", "tools": tools}).splitlines() == [
        "shop: a check would call 1 of 2 tools",
        '  call  find {"q": "a"}  (read-only, many calls)',
        "  skip  buy  (it may write)",
    ]
