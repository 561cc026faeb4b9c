"""The recording's file, its aliases, and how calls are matched."""

import json

import pytest

from mcproof.api import UsageError
from mcproof.features.recording.format import Section, message_of, read_recording
from mcproof.features.recording.masking import Aliases, Masker, with_copy_changed
from mcproof.features.recording.matching import Index, Playback, ReplayCursor, fits
from mcproof.model.paths import parse_path

from support.recordings import GREETING, HEADER, call, write

HEAD = json.dumps(HEADER) + '\n{"proxy": "notes"}\n'
CALL = '{"server": "a", "method": "ping", %s}'


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "not a recording"),
        ('{"format": 2, "kind": "mcproof recording"}', "has format 2"),
        (HEAD + '{"format": 2}', ":3: only format 1"),
        (HEAD + '{"server": "a", "met', ":3:17: not valid JSON"),
        (HEAD + "[1]", ":3: a line must be an object"),
        (HEAD + "[" * 300 + "]" * 300, ":3: a value is nested more than"),
        (HEAD + '{"method": "ping"}', ":3: a line needs"),
        (json.dumps(HEADER) + "\n" + CALL % '"result": {}', ":2: a line with `suite` or `proxy` must come first"),
        (HEAD + CALL % '"before": 1', "`before` cannot be a JSON integer"),
        (HEAD + CALL % '"after": [{}]', "needs a `method`"),
        (HEAD + CALL % '"findings": [{"rule": "a"}]', "each finding needs"),
        (HEAD + CALL % '"http": {"status": "ok"}', "`http` needs a `status`"),
        (HEAD + CALL % '"ended": "somehow"', "`ended` must be one of"),
        (HEAD + CALL % '"revision": "2025-11-25"', "an opening needs"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, text, problem):
    (path := tmp_path / "r.jsonl").write_text(text)
    with pytest.raises(UsageError, match=problem):
        read_recording(path)


def test_a_message_whose_method_is_no_text_is_kept_so_that_the_file_opens(tmp_path):
    line = {"server": "a", "message": message_of({"jsonrpc": "2.0", "method": 7})}
    (tmp_path / "r.jsonl").write_text(HEAD + CALL % '"result": {}' + "\n" + json.dumps(line))
    assert read_recording(tmp_path / "r.jsonl")[0].lines[0]["after"] == [{"method": "7"}]


def test_joined_files_saved_by_another_editor_are_read(tmp_path):
    path = write(tmp_path / "r.jsonl", GREETING, {"message": {"method": "notifications/message"}})
    path.write_text((path.read_text() + "\n") * 2, encoding="utf-16", newline="\r\n")

    assert [section.lines[0]["after"] for section in read_recording(path)] == [
        [{"method": "notifications/message"}]
    ] * 2


def test_an_alias_comes_back_as_the_text_of_the_run_that_replays():
    then, now = Aliases(), Aliases()
    for aliases, folder, key in ((then, "/tmp/a", 'key"1/x'), (now, "/tmp/b", 'new"2/y')):
        aliases.add(folder, "scratch", place=True)
        aliases.add_secrets({key: "KEY"})
    then.add_secrets({"another": "KEY"})
    written = then.conceal(["/tmp/a/f", "/tmp/ab", 'key"1/x', 'key\\"1/x', "key%221%2Fx", "${KEY} $${KEY}", "another"])

    assert "1" not in str(written)
    expected = ["/tmp/b/f", "/tmp/ab", 'new"2/y', 'new\\"2/y', "new%222%2Fy", "${KEY} $${KEY}", "[masked:KEY_2]"]
    assert now.reveal(written) == expected


@pytest.mark.parametrize(
    ("recorded", "sent", "expected"),
    [
        ("[masked]", {"any": 1}, True),
        ("Bearer [masked:KEY]!", "Bearer abc!", True),
        ("Bearer [masked:KEY]!", "Basic abc!", False),
        ("a[masked]b[masked]c", "a-b-b-c", True),
        ([1, {"a": True}], [1.0, {"a": 1}], False),
    ],
)
def test_only_what_was_masked_may_differ(recorded, sent, expected):
    assert fits(recorded, sent) is expected


def test_calls_match_whatever_their_spelling():
    line = {"server": "notes", **call("add", "3", a=1, b=2)}
    params = {"_meta": {"traceparent": "00"}, "arguments": {"b": 2.0, "a": 1}, "name": "add"}
    index = Index([line])

    assert index.find({**line, "params": params}) == [line]
    assert index.find({**line, "params": {**params, "arguments": {"a": True, "b": 2}}}) == []


@pytest.mark.parametrize(
    ("structured", "texts", "changed", "expected"),
    [
        ({"a": 1}, ['{"a":1}'], {"a": 2}, ['{"a": 2}']),
        ({"result": "hi"}, ["hi"], {"result": "ho"}, ["ho"]),
        ({"result": [1, 2]}, ["1", "2"], {"result": [2]}, ["2"]),
        ({"a": 1}, ["One."], {"a": 2}, ["One."]),
    ],
)
def test_text_follows_structured_content_only_where_it_was_a_copy(structured, texts, changed, expected):
    result = {"structuredContent": structured, "content": [{"type": "text", "text": text} for text in texts]}
    content = with_copy_changed(result, {**result, "structuredContent": changed})["content"]
    assert [block["text"] for block in content] == expected


def test_paths_reach_into_notifications_answers_and_pages_and_a_cookie_is_a_secret():
    paths = map(parse_path, ("params.data", "result.content.pin", "json.salary"))
    log = {"method": "notifications/message", "params": {"data": "Al's address"}}
    question = {"method": "elicitation/create", "answer": {"result": {"content": {"pin": 4711}}}}
    lines = Masker(Aliases(), paths).lines(
        [
            {**call("find", "Sent to Al's address"), "before": [question]},
            {"server": "notes", "message": log},
            {"outside": "seen", "response": [log]},
            {"outside": "seen", "response": {"headers": {"set-cookie": "sid=abcdef123456"}}},
            {"outside": "http", "response": {"text": '{"salary": 91234, "name": "Al"}'}},
        ]
    )

    assert not any(hidden in json.dumps(lines) for hidden in ("address", "4711", "abcdef123456", "91234"))
    assert json.loads(lines[-1]["response"]["text"]) == {"salary": "[masked]", "name": "Al"}


def test_a_listing_is_answered_as_of_the_test_that_asks():
    def listing(*names):
        return {"server": "a", "method": "tools/list", "routine": True, "result": {"tools": list(names)}}

    sections = [Section({}, lines) for lines in ([listing("old")], [], [listing("old", "new")], [])]
    playback, asked = Playback(sections, []), {"server": "a", "method": "tools/list"}
    takes = [ReplayCursor(playback, section, may_borrow=False, may_repeat=False) for section in sections[1:]]

    assert [take.routine(asked)["result"]["tools"] for take in takes] == [["old"], ["old", "new"], ["old", "new"]]
