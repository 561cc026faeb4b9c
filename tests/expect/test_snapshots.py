"""What a snapshot stores, and what it masks."""

import json

import pytest

from mcproof.expect.snapshots import Snapshot, Snapshots, steady, unscrubbed
from mcproof.model.errors import UsageError
from mcproof.model.paths import parse_path

UUID = "123e4567-e89b-12d3-a456-426614174000"


def opened(folder, update=False):
    return Snapshots(folder / "s.yml", update=update, in_ci=False)


def stored(folder, value, **settings):
    snapshots = opened(folder)
    assert snapshots.compare(Snapshot("k", **settings), value, unscrubbed) is None
    snapshots.settle(passed=True)
    snapshots.finish(["k"])
    assert opened(folder).compare(Snapshot("k", **settings), value, unscrubbed) is None
    return json.loads(snapshots.path.read_text(encoding="utf-8"))["snapshots"]["k"]


@pytest.mark.parametrize(
    ("value", "form"),
    [
        (f"{UUID} at 2026-01-02T03:04:05.678+01:00", "<uuid> at <time>"),
        ("Tue, 15 Nov 1994 08:12:31 GMT", "<time>"),
        ({"createdAt": 1767225600, "size": 1767225600}, {"createdAt": "<time>", "size": 1767225600}),
        ({UUID: 1}, {"<uuid>": 1}),
        ('{"a": "x\\ny"}', {"$json": {"a": {"$lines": ["x", "y"]}}}),
        ("[Infinity, NaN]", {"$json": ["inf", "nan"]}),
        ("世界 \ud800", "世界 \ud800"),
    ],
)
def test_a_value_is_stored_readably_without_what_changes_on_each_run(tmp_path, value, form):
    assert stored(tmp_path, value) == form


def test_named_paths_are_masked_inside_json_text_and_automatic_masks_can_be_left_off(tmp_path):
    value = json.dumps({"items": [{"stock": 3, "id": UUID}]})
    form = stored(tmp_path, value, mask=(parse_path("items[*].stock"),), keep=("uuids",))
    assert form == {"$json": {"items": [{"stock": "<masked>", "id": UUID}]}}


def test_a_change_is_shown_at_its_path(tmp_path):
    stored(tmp_path, '{"a": {"b": "x\\ny"}}')
    assert opened(tmp_path).compare(Snapshot("k"), '{"a": {"b": "x\\nz"}}', unscrubbed).path == ("a", "b")


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("same_test", [False, True])
def test_matchers_that_share_a_snapshot_must_agree_from_the_first_run(tmp_path, update, same_test):
    snapshots = opened(tmp_path, update)
    assert snapshots.compare(Snapshot("k"), 1, unscrubbed) is None
    if not same_test:
        snapshots.settle(passed=True)
    assert snapshots.compare(Snapshot("k"), 2, unscrubbed)


@pytest.mark.parametrize("text", ["<<<<<<< HEAD", "[]", '{"format": 2, "snapshots": {}}'])
def test_a_damaged_file_is_refused(tmp_path, text):
    stored(tmp_path, 1)
    opened(tmp_path).path.write_text(text)
    with pytest.raises(UsageError, match=r"s\.yml\.json"):
        opened(tmp_path)


def in_text(levels):
    """JSON in a string in JSON, and so on. These escapes do not double at each level."""
    text = "[1]"
    for _ in range(levels):
        text = '["' + text.replace("\\", "\\u005c").replace('"', "\\u0022") + '"]'
    return text


@pytest.mark.parametrize(
    "value",
    [json.loads("[" * 299 + '"a\\nb"' + "]" * 299), "[" * 800 + "]" * 800, in_text(200)],
    ids=["value", "text", "texts"],
)
def test_whatever_a_message_can_hold_is_stored_so_that_it_opens_again(tmp_path, value):
    first = Snapshots(tmp_path / "s.yml", update=True, in_ci=False)
    first.compare(Snapshot("deep"), value, unscrubbed)
    first.settle(passed=True)
    first.finish(["deep"])
    later = Snapshots(tmp_path / "s.yml", update=False, in_ci=True)
    assert later.compare(Snapshot("deep"), value, unscrubbed) is None
    assert later.compare(Snapshot("deep"), [], unscrubbed) is not None


def test_a_server_s_own_key_is_not_taken_for_the_mark_of_json_text():
    assert len({json.dumps(steady(value, (), unscrubbed)) for value in ("[1]", {"$json": [1]}, {"$$json": [1]})}) == 3
