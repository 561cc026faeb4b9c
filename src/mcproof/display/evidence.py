"""The evidence of a result as lines of text: the requests, the reply, the exception, the fix and the source."""

import os
import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from mcproof.display.kinds import is_test, source_of
from mcproof.display.terminal import View, escape, escape_lines, labelled
from mcproof.heuristics.own_code import within_package
from mcproof.model.paths import parsed
from mcproof.model.results import Failure, Result
from mcproof.model.text import clip, compact
from mcproof.model.values import Json, as_list, as_object, strings_in

_DIFF_STYLES = {"-": "green", "+": "red"}
LABEL_WIDTH = 9
_MOST_STEPS = 9
_MOST_UPSTREAM = 3
_ABOUT_TEXT = (
    *("tool.", "upstream.", "state.", "prompt.", "resource.", "server.no-leak"),
    *("tools.execution-error", "tools.inputs-validated", "tools.invalid-args", "tools.unknown-tool"),
)
_AROUND_TEXT = {"content", "structuredContent", "isError", "resultType", "_meta"}


def failure_lines(failure: Failure, view: View) -> Iterator[str]:
    yield f"{view.paint(escape(failure.location), 'bold')}: {escape(failure.message)}"
    yield from (f"  {view.paint(clip(escape(line), 4000), 'dim')}" for line in failure.excerpt)
    if failure.diff:
        yield f"  {view.paint('- expected', 'green')}  {view.paint('+ actual', 'red')}"
    for line in failure.diff:
        yield f"  {view.paint(clip(escape(line), 4000 if view.verbosity else 300), _DIFF_STYLES.get(line[0], 'dim'))}"


def evidence_lines(result: Result, view: View) -> list[str]:
    """The requests, the reply, the exception and its place, the fix and the source. Verbosity shows each in full."""
    longest = 4000 if view.verbosity else 300
    reply = reply_line(result, whole=view.verbosity > 0)
    rows = {
        "request": request_lines(result, longest, None if view.verbosity else _MOST_STEPS),
        "upstream": upstream_lines(result, longest, None if view.verbosity else _MOST_UPSTREAM),
        "reply": [] if reply is None else [clip(reply, longest)],
        "stderr": _whole_stderr(result) if view.verbosity else [clip(line, 200) for line in exception_lines(result)],
        "at": [clip(place, longest)] if (place := place_line(result)) else [],
        "fix": view.wrap(escape(result.fix or ""), 6 + LABEL_WIDTH),
        "source": [source] if result.revision and (source := source_of(result)) else [],
    }
    return [line.rstrip() for line in labelled(rows, view, 6, LABEL_WIDTH)]


def _whole_stderr(result: Result) -> list[str]:
    """The end of stderr, after the exception if that came earlier."""
    logged = textwrap.dedent("\n".join(line for line in escape_lines(result.stderr) if line.strip(" ^~|")))
    earlier = [line for line in exception_lines(result) if not _repeats(line, logged)]
    return [clip(line, 200) for line in (*earlier, *logged.splitlines())]


def exception_lines(result: Result) -> list[str]:
    """The exception, escaped. It is left out if the message or the reply already has it."""
    if result.exception is None:
        return []
    known = " ".join((result.message, *strings_in(result.reply)))
    return [] if _repeats(result.exception.text, known) else escape_lines(result.exception.text)


def _repeats(text: str, known: str) -> bool:
    return "".join(text.removeprefix("Error: ").split()) in "".join(known.split())


def place_line(result: Result, *, whole_path: bool = False) -> str:
    """`file:line` in the server's own code, and that line if it is known. Escaped, and empty if there is none."""
    if (exception := result.exception) is None or exception.file is None:
        return ""
    file = exception.file if whole_path else within_package(exception.file)
    return escape(f"{file.removeprefix(str(Path.cwd()) + os.sep)}:{exception.line}  {exception.code}".rstrip())


def request_lines(result: Result, longest: int, most: int | None) -> list[str]:
    """The steps of the repro, escaped. Equal steps in a row take one line, and beyond `most` the middle is cut."""
    runs = [(line, len(list(same))) for line, same in groupby(_request(step, longest) for step in result.repro)]
    lines = [line if times == 1 else f"{line}  ({times} times)" for line, times in runs]
    if most is None or len(lines) <= most:
        return lines
    head, tail = most // 2, (most - 1) // 2
    hidden = sum(times for _, times in runs[head:-tail])
    return [*lines[:head], f"({hidden} more; -v shows them)", *lines[-tail:]]


def upstream_lines(result: Result, longest: int, most: int | None) -> list[str]:
    lines = [_upstream(each, longest) for each in result.upstream[:most]]
    if hidden := len(result.upstream) - len(lines):
        lines[-1] += f"  (and {hidden} more)"
    return lines


def reply_line(result: Result, *, whole: bool = False) -> str | None:
    """The reply, escaped. Its envelope is left out unless `whole` is set, or the finding may be about it."""
    if result.reply is None:
        return None
    gist = None if whole else reply_gist(result)
    if gist is None:
        return _reply(result.reply)
    kind, text = gist
    text = re.sub(r"\n *", " ", text) if text.startswith(("{\n", "[\n")) else text
    return escape(f"{kind}: {compact(text) if text != text.strip() or not text else text}")


def reply_gist(result: Result) -> tuple[str, str] | None:
    """The kind and the text of a reply that holds only text. None if its other members may matter."""
    reply = as_object(result.reply)
    if reply.get("jsonrpc") != "2.0" or not (result.id.startswith(_ABOUT_TEXT) or is_test(result)):
        return None
    if any(failure.rule and not failure.rule.startswith(_ABOUT_TEXT) for failure in result.failures):
        return None
    error, answer = as_object(reply.get("error")), as_object(reply.get("result"))
    if error.keys() == {"code", "message"} and isinstance(error["message"], str):
        return f"error {compact(error['code'])}", error["message"]
    blocks = [as_object(block) for block in as_list(answer.get("content"))]
    if not blocks or not all(each.keys() == {"type", "text"} and isinstance(each["text"], str) for each in blocks):
        return None
    text = "\n".join(block["text"] for block in blocks)
    copies = (None, {"result": text}, parsed(text), {"result": parsed(text)})
    if answer.keys() - _AROUND_TEXT or answer.get("structuredContent") not in copies:
        return None
    return "isError" if answer.get("isError") is True else "success", text


def _upstream(request: Json, longest: int) -> str:
    body = request.get("body")
    shown = "" if body is None else f" {clip(body if isinstance(body, str) else compact(body), longest // 3)}"
    return escape(
        f"{request.get('method')} {clip(str(request.get('url')), longest)}{shown}  -> {request.get('answer')}"
    )


def _request(step: Json, longest: int) -> str:
    # These go after the cut, since the finding makes no sense without them.
    notes = ["together with the one before"] if step.get("parallel") and "raw" not in step else []
    if left_out := as_list(step.get("without_meta")):
        notes.append(f"with no {', '.join(str(key).rpartition('/')[2] for key in left_out)} in _meta")
    notes += [f"from a client with the capabilities {compact(step['capabilities'])}"] if "capabilities" in step else []
    notes += [f"its upstream gives {step['upstream']}"] if "upstream" in step else []
    return _sent(step, longest) + (f"  ({clip(escape('; '.join(notes)), longest)})" if notes else "")


def _sent(step: Json, longest: int) -> str:
    if "http" not in step:
        return clip(_message(step), longest)
    http = as_object(step["http"])
    headers = [
        f"no {name}" if value is None else f"{name}: {value}" for name, value in as_object(http.get("headers")).items()
    ]
    how = clip(escape(f"{http.get('method')} with {', '.join(headers)}".removesuffix(" with ")), longest)
    return f"{clip(_message(step), longest)}  ({how})" if len(step) > 1 else how


def _message(step: Json) -> str:
    if "raw" in step:
        return escape(step["raw"])
    extras = [f"id {compact(step['id'])}"] if "id" in step else []
    extras += [f"with a pause after byte {step['split_at']}"] if "split_at" in step else []
    params = f" {compact(step['params'])}" if step["params"] else ""
    return escape(f"{step['method']}{params}" + (f"  ({', '.join(extras)})" if extras else ""))


def _reply(reply: Json) -> str:
    if isinstance(reply, dict) and reply.get("jsonrpc") == "2.0":
        reply = {key: value for key, value in reply.items() if key != "jsonrpc"}
        if "_meta" in as_object(reply.get("result")):
            # It is long and seldom the point, so it goes last, where a cut does least harm.
            reply["result"] = dict(sorted(reply["result"].items(), key=lambda member: member[0] == "_meta"))
    return escape(reply if isinstance(reply, str) else compact(reply))
