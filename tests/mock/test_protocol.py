"""The mock's answers to single messages, in both eras."""

from pathlib import Path

import pytest

from mcproof.model.protocol import META_PREFIX, REVISIONS

from support.mocks import mock_answer
from support.plain import HANDSHAKE, MODERN

BIRDS = Path(__file__).with_name("birds.yml")


def request(method, params=None, revision=HANDSHAKE, id=1):
    meta = {f"{META_PREFIX}protocolVersion": revision, f"{META_PREFIX}clientCapabilities": {}}
    params = {**(params or {}), **({"_meta": meta} if revision >= MODERN else {})}
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def answer(message, agreed=HANDSHAKE, speaks=(), file=BIRDS):
    return mock_answer(file, message, agreed, *(f"--protocol={revision}" for revision in speaks))


@pytest.mark.parametrize("revision", [HANDSHAKE, MODERN])
@pytest.mark.parametrize(
    ("method", "params", "key", "value"),
    [
        ("resources/list", {}, "resources", [{"uri": "birds://list", "name": "list", "mimeType": "text/plain"}]),
        ("resources/templates/list", {}, "resourceTemplates", []),
        (
            "resources/read",
            {"uri": "birds://list"},
            "contents",
            [{"uri": "birds://list", "mimeType": "text/plain", "text": "owl and wren"}],
        ),
        (
            "prompts/list",
            {},
            "prompts",
            [{"name": "describe", "description": "Describes one.", "arguments": [{"name": "bird"}]}],
        ),
        (
            "prompts/get",
            {"name": "describe"},
            "messages",
            [{"role": "user", "content": {"type": "text", "text": "Describe "}}],
        ),
    ],
)
def test_what_the_file_has_is_served_in_the_shape_of_the_era(revision, method, params, key, value):
    result = answer(request(method, params, revision))["result"]
    assert result[key] == value
    assert ("resultType" in result) == (revision == MODERN)
    assert ("ttlMs" in result) == (revision == MODERN and method != "prompts/get")


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (request("tools/list", {"cursor": "made up"}), -32602),
        (request("tools/call", {"name": "fnid"}), -32602),
        (request("tools/call", {"name": 1}), -32602),
        (request("tools/call", {"name": "count", "arguments": []}), -32602),
        (request("prompts/get", {"name": "other"}), -32602),
        (request("prompts/get", {"name": "describe", "arguments": {"bird": 1}}), -32602),
        (request("resources/read", {"uri": "birds://other"}), -32002),
        (request("resources/read", {"uri": "birds://other"}, MODERN), -32602),
        (request("initialize"), -32602),
        (request("logging/setLevel"), -32601),
        (request("ping", revision=MODERN), -32601),
        (request("server/discover"), -32601),
        (request("tools/list", {"_meta": {f"{META_PREFIX}protocolVersion": MODERN}}), -32602),
        ({**request("ping"), "params": []}, -32602),
        ([request("ping")], -32600),
    ],
)
def test_a_bad_request_gets_the_code_that_the_specification_gives(message, code):
    assert answer(message)["error"]["code"] == code


def test_a_required_argument_of_a_prompt_is_demanded(tmp_path):
    (tmp_path / "m.yml").write_text(BIRDS.read_text().replace("{name: bird}", "{name: bird, required: true}"))
    refusal = answer(request("prompts/get", {"name": "describe"}), file=tmp_path / "m.yml")
    assert refusal["error"] == {"code": -32602, "message": "Missing argument: bird"}


def test_a_revision_that_it_does_not_speak_is_refused_with_those_that_it_does():
    later = answer(request("tools/list", revision="2099-01-01"))["error"]
    older = answer(request("initialize", {"protocolVersion": HANDSHAKE}), None, speaks=(MODERN,))["error"]
    assert later["data"] == {"supported": list(REVISIONS), "requested": "2099-01-01"}
    assert older["data"] == {"supported": [MODERN], "requested": HANDSHAKE}


def test_a_batch_is_answered_in_the_one_revision_that_has_them():
    notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    batch = [request("ping", id=1), notification, {"jsonrpc": "2.0", "id": 9, "result": {}}, request("ping", id=2)]
    assert [reply["id"] for reply in answer(batch, "2025-03-26")] == [1, 2]
    assert answer([notification], "2025-03-26") is None
