"""A recording's file and its lines. docs/reference/files.md describes the format.

The file is JSON Lines, in sections that each begin with a line that names a suite, a test or a proxy.

A call's line holds one message of the client's and all that came back for it, without the ids and tokens that
differ from run to run. So the same calls give the same lines, whichever client made them.
"""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias

from mcproof.model.errors import UsageError
from mcproof.model.exchange import Outcome
from mcproof.model.files import DEEPEST, LARGEST_STORED, claim_input, read_text, write_atomically
from mcproof.model.protocol import (
    CAPABILITIES_KEY,
    CLIENT_INFO_KEY,
    MODERN,
    NEWEST_HANDSHAKE,
    REVISIONS,
    SUBSCRIPTION_ID,
    VERSION_KEY,
)
from mcproof.model.results import Verdict
from mcproof.model.server import Transport
from mcproof.model.templates import as_words
from mcproof.model.text import compact, did_you_mean, series
from mcproof.model.values import Json, JsonObject, as_object, is_too_deep, objects_in, type_name

#: One line of a recording.
Line: TypeAlias = JsonObject

OPENINGS = ("initialize", "server/discover")
INITIALIZED = "notifications/initialized"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
SESSION_HEADER = "mcp-session-id"
#: The revision of a client that sends no version header.
ASSUMED_REVISION = "2025-03-26"

#: The `ended` of a request that got no reply.
ENDINGS = {
    Outcome.UNAWAITED: "not awaited",
    Outcome.TIMED_OUT: "timed out",
    Outcome.STILL_WORKING: "still working",
    Outcome.NO_ANSWER: "no answer",
    Outcome.DROPPED: "dropped",
    Outcome.CLOSED: "closed",
}
OUTCOME_OF_ENDING = {ending: outcome for outcome, ending in ENDINGS.items()}

_OF_EVERY_REQUEST = {"progressToken", VERSION_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY}

#: In characters. It is more than the largest request and the largest reply together.
_LONGEST_LINE = 2**28

FORMAT = 1
HEADER = {"format": FORMAT, "kind": "mcproof recording"}

#: The type of each member, in the order that they are written. `object` is any.
_MEMBERS: dict[str, type] = {
    "suite": str,
    "test": str,
    "cell": str,
    "trial": int,
    "apart": dict,
    "skip": str,
    "given": dict,
    "variables": dict,
    "proxy": str,
    "command": list,
    "cwd": str,
    "env": dict,
    "url": str,
    "server": str,
    "as": str,
    "at": str,
    "client": str,
    "latency_ms": object,
    "outside": str,
    "request": object,
    "response": object,
    "raised": str,
    "message": dict,
    "method": str,
    "params": object,
    "transport": str,
    "revision": str,
    "session": bool,
    "notification": bool,
    "routine": bool,
    "together": bool,
    "before": list,
    "result": object,
    "error": object,
    "ended": str,
    "trouble": str,
    "http": dict,
    "headers": dict,
    "after": list,
    "closed": str,
    "findings": list,
}
_ORDER = {name: rank for rank, name in enumerate(_MEMBERS)}


def meta_of(message: JsonObject) -> JsonObject:
    """Returns the `_meta` in a message's params."""
    return as_object(as_object(message.get("params")).get("_meta"))


def own_params(method: str, params: Json) -> Json:
    """Returns a request's params, without the members that only identify the client or this one transmission."""
    if method in OPENINGS:
        return None
    if not isinstance(params, dict):
        return params
    kept = {key: value for key, value in params.items() if key != "requestId" or method != CANCELLED}
    if isinstance(meta := kept.get("_meta"), dict):
        kept["_meta"] = {key: value for key, value in meta.items() if key not in _OF_EVERY_REQUEST}
        if not kept["_meta"]:
            del kept["_meta"]
    return kept or None


def message_of(message: JsonObject) -> JsonObject:
    """Returns a server's request or notification as it is recorded. Only a request has an `answer`, null at first."""
    kept, params = {"method": as_words(message["method"])}, message.get("params")
    if isinstance(params, dict):
        params = {key: value for key, value in params.items() if key != "progressToken" or kept["method"] != PROGRESS}
        if SUBSCRIPTION_ID in as_object(params.get("_meta")):
            params["_meta"] = {**params["_meta"], SUBSCRIPTION_ID: None}
    return kept | ({} if params is None else {"params": params}) | ({"answer": None} if "id" in message else {})


def outcome_of(response: JsonObject) -> JsonObject:
    """Returns the `result` or the `error` of a response, or of a line. Empty if it has neither."""
    return {key: response[key] for key in ("result", "error") if key in response}


def opening_among(lines: Iterable[Line]) -> Line:
    """Returns the line that settled the revision, or makes one up: a client of 2026-07-28 need send none."""
    capabilities: JsonObject = {}
    for line in filter(succeeded, lines):
        if "revision" in line:
            return line
        if (kind := line["method"].partition("/")[0]) in ("tools", "resources", "prompts"):
            capabilities[kind] = {}
    info = {"name": "recording", "version": "0"}
    result = {"protocolVersion": NEWEST_HANDSHAKE, "capabilities": capabilities, "serverInfo": info}
    return {"method": "initialize", "transport": "stdio", "revision": NEWEST_HANDSHAKE, "result": result}


def gist_of_answer(result: Json) -> Json:
    """Returns the part of a client's answer that a reply may depend on: what the user or the model said, not roots."""
    return {key: value for key, value in as_object(result).items() if key in ("action", "content")}


def was_rejected(line: Line) -> bool:
    """Whether the request had to be sent again, because of a missing token, a lost session or a rate limit."""
    return as_object(line.get("http")).get("status") in (401, 404, 429)


def succeeded(line: Line) -> bool:
    return isinstance(line.get("result"), dict) and line["result"].get("isError") is not True


def messages_in(line: Line) -> Iterator[JsonObject]:
    yield from objects_in(line.get("before"))
    yield from objects_in(line.get("after"))


@dataclass(eq=False)
class Section:
    """A suite's start-up, one run of one test, or what a proxy saw."""

    head: JsonObject
    lines: list[Line] = field(default_factory=list)

    @property
    def key(self) -> tuple[Json, ...]:
        return key_of(self.head)


def key_of(head: JsonObject) -> tuple[Json, ...]:
    return head.get("suite"), head.get("test"), head.get("cell"), head.get("trial", 1)


def text_of(line: Line) -> str:
    ordered = dict(sorted(line.items(), key=lambda member: _ORDER.get(member[0], -1)))
    return json.dumps(ordered, ensure_ascii=False) + "\n"


def write_recording(path: Path, sections: Iterable[Section]) -> None:
    """Raises UsageError."""
    lines = [HEADER, *(line for section in sections for line in (section.head, *section.lines))]
    write_atomically(path, "".join(map(text_of, lines)), read_recording)


def read_if_there(path: Path) -> list[Section]:
    """Reads a file that is about to be overwritten. Raises UsageError if it holds anything but a recording."""
    try:
        return read_recording(path) if path.is_file() and path.stat().st_size else []
    except UsageError as error:
        raise UsageError(f"{error}. It was left as it is: remove it, or name another file.") from None


def read_recording(path: Path) -> list[Section]:
    """Raises UsageError."""
    sections: list[Section] = []
    latest: dict[Json, Line] = {}
    for number, line in _lines(path, read_text(path, largest=LARGEST_STORED).split("\n")):
        if "suite" in line or "proxy" in line:
            sections.append(Section(line))
            latest = {}
        elif not sections:
            raise UsageError(f"{path}:{number}: a line with `suite` or `proxy` must come first")
        elif "message" not in line:
            sections[-1].lines.append(line)
            latest |= {line["server"]: line} if "method" in line else {}
        elif line["server"] in latest:
            latest[line["server"]].setdefault("after", []).append(line["message"])
    return sections


def stream_recording(path: Path, on_cut: Callable[[str], None]) -> Iterator[Line]:
    """Yields the lines of a recording of any size, which may be in the middle of a write. Raises UsageError.

    A last line that was cut off is left out, and `on_cut` gets a sentence that says so.
    """

    def texts(file: io.TextIOWrapper) -> Iterator[str]:
        for number, text in enumerate(iter(partial(file.readline, _LONGEST_LINE), ""), 1):
            if number > 1 and not text.endswith("\n") and len(text) < _LONGEST_LINE:
                try:
                    _parsed(text.strip() or "{}", "")
                except UsageError:
                    on_cut(f"{path}:{number}: the last line was cut off, and is left out.")
                    return
            yield text

    claim_input(path, "a recording")
    try:
        with path.open("rb") as data:
            file = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), errors="replace")
            yield from (line for _, line in _lines(path, texts(file)))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _lines(path: Path, texts: Iterable[str]) -> Iterator[tuple[int, Line]]:
    """Yields each line after the header, checked, with its number."""
    numbered = ((number, text) for number, text in enumerate(texts, 1) if text.strip())
    _check_header(path, next(numbered, (0, ""))[1])
    for number, text in numbered:
        line = _parsed(text.rstrip("\n"), f"{path}:{number}")
        if problem := _problem_with(line):
            raise UsageError(f"{path}:{number}: {problem}")
        # `proxy --append`, and joining two files, both give a recording.
        if line != HEADER:
            yield number, line


def chosen_server(path: Path, sections: list[Section], name: str | None) -> str:
    """Returns the name of the one server that the user means. Raises UsageError."""
    names = list(dict.fromkeys(str(line["server"]) for each in sections for line in each.lines if "method" in line))
    if not names:
        raise UsageError(f"{path}: the recording has no calls")
    if name is None and len(names) > 1:
        raise UsageError(f"{path} has the servers {series(names)}. Choose one with --server.")
    if name is not None and name not in names:
        raise UsageError(f"{path} has no server `{name}`.{did_you_mean(name, names) or f' It has {series(names)}.'}")
    return name or names[0]


def _check_header(path: Path, text: str) -> None:
    try:
        header = as_object(json.loads(text))
    except (ValueError, RecursionError):
        header = {}
    if header.get("kind") != HEADER["kind"]:
        raise UsageError(f"{path}: not a recording, which begins with the line {compact(HEADER)}")
    if header.get("format") != FORMAT:
        raise UsageError(f"{path}: the recording has format {compact(header.get('format'))}, and only {FORMAT} is read")


def _parsed(text: str, place: str) -> Json:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{place}:{error.colno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{place}: a value is too long or nested too deeply") from None
    if is_too_deep(value, text, DEEPEST):
        raise UsageError(f"{place}: a value is nested more than {DEEPEST} deep")
    return value


def _problem_with(line: Json) -> str:
    if not isinstance(line, dict):
        return f"a line must be an object, not a JSON {type_name(line)}"
    for name, value in line.items():
        if not isinstance(value, _MEMBERS.get(name, object)):
            return f"`{name}` cannot be a JSON {type_name(value)}"
    kinds = line.keys() & {"format", "suite", "proxy", "outside", "method", "message"}
    if len(kinds) != 1 or (kinds <= {"method", "message"} and "server" not in line):
        return "a line needs one of `suite`, `proxy` and `outside`, or else `server` with `method` or `message`"
    if "format" in line and line != HEADER:
        return f"only format {FORMAT} is read"
    if ("revision" in line) != ("transport" in line) or line.get("revision", MODERN) not in REVISIONS:
        return "an opening needs a `transport` and a known `revision`"
    messages = [*line.get("before", ()), *line.get("after", ()), *([line["message"]] if "message" in line else ())]
    if not all(isinstance(as_object(message).get("method"), str) for message in messages):
        return "each message of the server's needs a `method`"
    if not all(_is_finding(as_object(finding)) for finding in line.get("findings", ())):
        return "each finding needs a `rule`, a `verdict` and a `message`"
    if (http := line.get("http")) is not None and not _is_http(http):
        return "`http` needs a `status`, and its `headers` and `body` must be text"
    for name, known in (("ended", list(ENDINGS.values())), ("transport", [kind.value for kind in Transport])):
        if line.get(name, known[0]) not in known:
            return f"`{name}` must be one of: {', '.join(known)}"
    return ""


def _is_finding(finding: JsonObject) -> bool:
    texts = [value for name, value in finding.items() if name != "sdk"]
    complete = finding.keys() >= {"rule", "verdict", "message"}
    return complete and all(isinstance(text, str) for text in texts) and finding["verdict"] in list(Verdict)


def _is_http(http: JsonObject) -> bool:
    headers = http.get("headers", {})
    texts = [http.get("body", ""), *headers.values()] if isinstance(headers, dict) else [None]
    return http.get("status") in range(100, 1000) and all(isinstance(text, str) for text in texts)
