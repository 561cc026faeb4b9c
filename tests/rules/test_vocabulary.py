"""Holds our message shapes against the official schemas and examples, which are read in place."""

import json
from functools import cache
from pathlib import Path

import pytest

from mcproof.model.protocol import MODERN, REVISIONS
from mcproof.rules.jsonrpc import MESSAGE_SHAPE
from mcproof.rules.messages import vocabulary_of
from mcproof.rules.shapes import ShapeReport

from support.memory import OVER_HTTP, message, play

OFFICIAL = Path(__file__).parents[2].parent / "shared" / "spec" / "schema"
EXAMPLES = OFFICIAL / f"examples-{MODERN}"
pytestmark = pytest.mark.skipif(not OFFICIAL.is_dir(), reason="the official schemas are not in ../shared/spec/schema")

RESULTS = {
    "InitializeResult": "initialize",
    "DiscoverResult": "server/discover",
    "ListToolsResult": "tools/list",
    "CallToolResult": "tools/call",
    "ListResourcesResult": "resources/list",
    "ListResourceTemplatesResult": "resources/templates/list",
    "ReadResourceResult": "resources/read",
    "ListPromptsResult": "prompts/list",
    "GetPromptResult": "prompts/get",
    "CompleteResult": "completion/complete",
}
MESSAGES = {
    "ProgressNotification": "notifications/progress",
    "LoggingMessageNotification": "notifications/message",
    "ResourceUpdatedNotification": "notifications/resources/updated",
    "CancelledNotification": "notifications/cancelled",
    "CreateMessageRequest": "sampling/createMessage",
    "ElicitRequest": "elicitation/create",
}
# The setting that the examples take for granted.
LISTEN_ID = "listen-1"
EVERY_NOTICE = {
    **{f"{kind}ListChanged": True for kind in ("tools", "prompts", "resources")},
    "resourceSubscriptions": ["file:///project/config.json"],
}
DECLARED = {
    "capabilities": {"resources": {}, "logging": {}},
    "client_capabilities": {"elicitation": {"form": {}, "url": {}}, "sampling": {"tools": {}}, "roots": {}},
}


def scripts_for(kind, value):
    """The ways in which a server can send a value of this type. Empty for what only clients send."""

    def whole(method, result):
        return [lambda t: t.answer(t.ask(method, id=LISTEN_ID), result=result)]

    def needs(requests):
        return [lambda t: t.call({"resultType": "input_required", "inputRequests": requests})]

    def notifies(notification):
        token = notification.get("params", {}).get("progressToken")
        if "subscriptionId" in json.dumps(notification):
            asked = ("subscriptions/listen", {"notifications": EVERY_NOTICE})
        else:
            asked = ("x/work", {"_meta": {"progressToken": token, "io.modelcontextprotocol/logLevel": "debug"}})
        return [lambda t: t.write(notification, on=t.ask(*asked, id=LISTEN_ID))]

    results = {**RESULTS, "InputRequiredResult": "tools/call", "SubscriptionsListenResult": "subscriptions/listen"}
    if method := results.get(kind.removesuffix("Response")):
        return whole(method, value["result"] if kind.endswith("Response") else value)
    if kind.endswith("Error"):
        return [lambda t: t.answer(t.ask(), error=value.get("error", value))]
    if kind.endswith("Notification"):
        return notifies(value)
    if kind.endswith("NotificationParams"):
        return notifies(message(method=MESSAGES[kind.removesuffix("Params")], params=value))
    match kind:
        case "InputRequests":
            return needs(value)
        case "CreateMessageRequest" | "ElicitRequest" | "ListRootsRequest":
            return needs({"a": value})
        case "CreateMessageRequestParams" | "ElicitRequestFormParams" | "ElicitRequestURLParams":
            return needs({"a": {"method": MESSAGES[kind.partition("Request")[0] + "Request"], "params": value}})
        case "TextContent" | "ImageContent" | "AudioContent" | "ResourceLink" | "EmbeddedResource":
            prompt = {"messages": [{"role": "user", "content": value}]}
            return [lambda t: t.call({"content": [value]}), lambda t: t.result("prompts/get", prompt)]
        case "TextResourceContents" | "BlobResourceContents":
            return [lambda t: t.result("resources/read", {"contents": [value]})]
        case "Resource":
            return [lambda t: t.result("resources/list", {"resources": [value]})]
        case "Tool":
            return [lambda t: t.list_tools(value)]
        case "ServerCapabilities":
            return [lambda t: t.result("server/discover", {"supportedVersions": [MODERN], "capabilities": value})]
    return []


def test_no_official_example_of_what_a_server_sends_draws_a_fail_or_a_warning():
    judged, blamed = 0, []
    for path in sorted(EXAMPLES.glob("*/*.json")):
        for script in scripts_for(path.parent.name, json.loads(path.read_bytes())):
            judged += 1
            talk = play(script, revision=MODERN, **DECLARED, **OVER_HTTP)
            blamed += [
                (path.name, found.rule.id, found.message) for found in talk.findings if found.verdict.is_fail_or_warn
            ]
    excused = {
        # It leaves out two fields that the official schema itself requires.
        ("read-resource-result-response.json", "caching.hints-present"),
        # A client sends this one.
        ("user-requested-cancellation.json", "cancel.listen-only"),
        # It shows the params alone, without the subscription that they would be part of.
        ("file-resource-updated.json", "subscriptions.filter-respected"),
    }
    assert [found for found in blamed if found[:2] not in excused] == []
    assert judged > 70


@cache
def types_of(revision):
    schema = json.loads((OFFICIAL / f"{revision}.json").read_bytes())
    return schema.get("$defs") or schema["definitions"]


# Values for the strings whose form the schemas give only in prose or as a `format`.
SPECIAL = {"uri": "a://b", "src": "a://b", "url": "a://b", "mimeType": "a/b", "lastModified": "2025-01-12T15:00:58Z"}
SCALARS = {"string": "AAAA", "integer": 1, "number": 1, "boolean": True}
#: What these hold is the client's to judge, or is not looked into.
OPAQUE = {"requestedSchema", "modelPreferences", "tools", "toolChoice", "task", "metadata", "content", "_meta"}


def samples(schema, revision, pick, name="", path=(), depth=0):
    """A value with every field, and whether each field's path is required. `pick` chooses within unions."""
    while "$ref" in schema or "anyOf" in schema:
        branches = schema.get("anyOf") or [types_of(revision)[schema["$ref"].rpartition("/")[2]]]
        # Nested unions take different digits of `pick`, so that every combination comes up.
        schema, pick = branches[pick % len(branches)], pick // len(branches)
    kind = schema.get("type", "string")
    kind = kind[0] if isinstance(kind, list) else kind
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0], {}
    if kind == "array":
        item, required = samples(schema["items"], revision, pick, name, (*path, 0), depth + 1)
        return [item], required
    if kind != "object":
        return SPECIAL.get(name, SCALARS[kind]), {}
    value, required = {}, {}
    for key, inner in schema.get("properties", {}).items() if depth < 8 else ():
        value[key], below = samples(inner, revision, pick, key, (*path, key), depth + 1)
        required |= {(*path, key): key in schema.get("required", ()), **below}
    return value, required


def without(value, path):
    step, *rest = path
    if isinstance(value, list):
        return [without(value[0], rest)]
    return {**value, step: without(value[step], rest)} if rest else {k: v for k, v in value.items() if k != step}


def misfits(shape, value):
    survey = ShapeReport()
    shape(value, (), MESSAGE_SHAPE, survey)
    return [misfit for misfit in survey.misfits if not misfit.tolerated]


def shapes_and_schemas(revision):
    vocabulary, types = vocabulary_of(revision), types_of(revision)
    for kind in types.keys() & RESULTS.keys():
        yield kind, vocabulary.results[RESULTS[kind]], types[kind]
    for kind in types.keys() & MESSAGES.keys():
        yield kind, vocabulary.params[MESSAGES[kind]], types[kind]["properties"]["params"]


def is_left_to_others(kind, path):
    # `resultType` has a rule of its own, and `_meta` a shape of its own that all results share.
    return path[0] in ("resultType", "_meta") or (kind.endswith("Request") and not OPAQUE.isdisjoint(path[:-1]))


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_field_is_required_exactly_where_the_official_schema_requires_it(revision):
    disagreements, compared = set(), 0
    for kind, shape, schema in shapes_and_schemas(revision):
        for pick in range(10):
            value, required = samples(schema, revision, pick)
            assert misfits(shape, value) == [], kind
            for path, official in required.items():
                compared += 1
                if bool(misfits(shape, without(value, path))) != official and not is_left_to_others(kind, path):
                    disagreements.add((kind, path, official))
    assert disagreements == set()
    assert compared > 500
