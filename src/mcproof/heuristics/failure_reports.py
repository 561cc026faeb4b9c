"""Decides whether the data of a successful result reports the call's own failure, by its structure and wording."""

import re
from collections.abc import Collection, Hashable
from enum import IntEnum
from functools import lru_cache

from mcproof.heuristics import error_text
from mcproof.heuristics.words import WordList, words_of
from mcproof.model.values import Json, JsonObject, strings_in


class Evidence(IntEnum):
    """How strongly the data suggests that the call failed."""

    NONE = 0
    #: It has the words of a failure, which data may have too.
    MENTION = 1
    #: It opens as an error message does, or has a failing status beside other data. So may a log or a job's record.
    OPENING = 2
    #: It is one error message, and nothing else.
    MESSAGE = 3
    #: It is an object that states a failure, and holds nothing but the reason.
    STRUCTURE = 4


#: For text in lower case. The search is several times faster if each choice starts with one fixed character.
_FAILURE_WORD = re.compile(
    r"err|fail|not|n't|unable|invalid|exception|traceback|unsupported|no such|must|required|range|false|unknown|only"
    r"|exists|denied|missing|unauthori|forbidden|4(?<!\w4)\d\d\b|5(?<!\w5)\d\d\b|❌|錯|错|失|不|找|エラー|見つ"
)
_MENTION = re.compile(
    r"""not[\ _]found | no\ such | (?:not|n't)\ exist | already\ exists | ^[^\w{]*(?:error|invalid|unknown|only)\b
    | "(?:success|ok)":\s*false | "status":\s*"(?:error|fail) | "error":\s*["{]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MENTION_IN_FIRST_LINE = re.compile(
    r"not found|no such \w+|does(?: not|n't) exist|out of range|is not valid|^\W*(?:❌|invalid\b|unsupported\b)"
    r"|^.{0,30}(?:錯誤|错误|失敗|失败|エラー|找不到|不存在|見つかりません)"
    r"|^(?:[\w'\"`-]+ ){0,4}(?:must (?:be|provide)|is required)",
    re.IGNORECASE,
)
_OPENING = re.compile(
    r"""\W*(?:(?:[\w-]+\ ){0,3}(?:\w*error|\w*exception|failure)\s*(?::|$|\ \w+ing\b|\ occurred|\ \(?\d{3}\b)
    | (?:[\w-]+\ ){0,3}(?:failed|unable\ to|could\ ?n[o']t|can(?:no|')t|unauthori[sz]ed|forbidden)\b
    | traceback\ \()""",
    re.VERBOSE | re.IGNORECASE,
)
_HEADING = re.compile(r"^#+ (?:\w+ )?(?:Error|Failed|\w*(?:錯誤|错误|エラー))\s*$", re.MULTILINE)
#: No line of a log, and no title of a record, is likely to open like this.
_MESSAGE = re.compile(
    r"""(?:❌\ *)?(?:Unknown\ tool\b | Error\ (?:executing|calling|processing|occurred)\b
    | An\ (?:unexpected\ )?error\ (?:has\ )?occurred | (?:Failed|Unable)\ to\ [^\n]*\Z
    | (?:HTTP\ )?[45]\d\d:?\ (?:Bad\ |Unauthori[sz]ed|Forbidden|Not\ Found|Too\ Many|Internal\ Server|Service\ Unav
        |Gateway\ Time|Unprocessable|Client\ Error|Server\ Error)
    | (?:[\w-]+\ ){0,4}(?:API|[Ss]ervice|[Ss]erver|[Rr]equest)\ (?:answered|returned|responded|replied|failed)
        (?:\ (?:with|status|code|HTTP|error):?)*\ [45]\d\d\b
    | (?:Invalid|Missing\ required)\ (?:\w+\ )?(?:argument|parameter|input)s?\b | (?:Access|Permission)\ denied\b)""",
    re.VERBOSE,
)
#: These may open a log or a title too, so they count only where a cause follows.
_LABEL = re.compile(
    r"""(?:❌\ *)?(?:(?:[A-Z]\w{1,20}\ ){0,2}(?:\w{0,20}(?:Error|Exception)|error|failed)(?:\ \w+ing\b[^:\n]{0,60})?:
    | (?:Failed\ to|Could\ not|Couldn't|Cannot|Invalid|Unsupported)\ ) | ❌""",
    re.VERBOSE,
)
_CAUSE = re.compile(r"\w(?:Error|Exception)\b|syntax error|\bErrno\b|\bE[A-Z]{4,}\b|[Vv]alid (?:option|value)s")
#: One short sentence that says that something is missing.
_ABSENCE = re.compile(
    r"(?:(?:\S+ ){0,6}(?:(?:was |is )?not found|does(?: not|n't) exist)|No such \w+)(?:\.|:? \S+| (?:in|at) \S+)?"
    r"|找不到.{1,100}|.{1,80}(?:不存在|見つかりません).?",
    re.IGNORECASE,
)
_LONGEST_MESSAGE = 2000
_MOST_LINES = 12

_SUCCESS_FLAGS = frozenset({("ok",), ("success",), ("succeeded",), ("successful",), ("is", "success")})
_ERROR_FLAGS = frozenset({("error",), ("is", "error"), ("failed",)})
_OUTCOMES = frozenset({("status",), ("result",), ("outcome",), ("object",), ("type",)})
_HTTP_STATUSES = frozenset({("status",), ("code",), ("status", "code"), ("http", "status")})
_ERRORS = frozenset({("error",), ("err",), ("error", "message"), ("error", "msg"), ("errmsg",), ("exception",)})
_REASONS = WordList("error err errmsg message msg reason detail")
_ABOUT_A_FAILURE = WordList(
    """error err errmsg errcode exception message msg reason detail description code status type object result outcome
    hint suggestion help tip available allowed supported expected retry retryable request trace traceback timestamp
    tool operation action documentation"""
)
#: With one of these, the object is the verdict on something that the tool examined or ran.
_VERDICTS = WordList("valid passed healthy reachable connected exists found exit returncode stdout stderr level")
_NO_ERROR = re.compile(r"\W*(?:ok|none|null|success|no errors?|false|0)?\W*", re.IGNORECASE)
_NEUTRAL_LABELS = WordList("result output response answer status message data info note text content value")


def may_report_a_failure(text: str) -> bool:
    """A quick test that rules out most replies, before they are parsed."""
    return _has_a_failure_word(text if len(text) <= 600 else f"{text[:600]}\n{text[-300:]}")


@lru_cache(maxsize=256)
def _has_a_failure_word(text: str) -> bool:
    return bool(_FAILURE_WORD.search(text.lower()))


def mentions_a_failure(text: str) -> bool:
    """Whether a short text, which may be JSON, has the words of a failure anywhere."""
    return len(text) < 400 and bool(_MENTION.search(text))


def evidence_in(data: Json, sent: Collection[str] = (), depth: int = 0) -> Evidence:
    """`sent` has the call's own values, as text. A member that only repeats one of them is not data."""
    if isinstance(data, str):
        return _in_text(data.strip(), sent)
    if isinstance(data, list) and len(data) == 1 and depth < 2:
        # The only item of a listing may be a record of something else's failure.
        return min(evidence_in(data[0], sent, depth + 1), Evidence.OPENING)
    if not isinstance(data, dict):
        return Evidence.NONE
    if (evidence := _in_object(data, sent)) or len(data) != 1 or depth >= 2:
        return evidence
    [(name, inner)] = data.items()
    evidence = evidence_in(inner, sent, depth + 1)
    return evidence if name in ("result", "response", *sent) else min(evidence, Evidence.MENTION)


def _in_text(text: str, sent: Collection[str]) -> Evidence:
    if _is_a_message(text, sent):
        return Evidence.MESSAGE
    if _OPENING.match(text[:300]) or _HEADING.search(text, 0, 200):
        return Evidence.OPENING
    is_mentioned = _MENTION_IN_FIRST_LINE.search(text[:200].partition("\n")[0])
    return Evidence.MENTION if is_mentioned else Evidence.NONE


def _is_a_message(text: str, sent: Collection[str]) -> bool:
    if len(text) > _LONGEST_MESSAGE:
        return False
    if text.startswith("Traceback (most"):
        return True
    lines = text.splitlines()
    # Several such lines are a log, or the findings of a linter.
    if sum(bool(_LABEL.match(line)) for line in lines) > 1:
        return False
    is_short = len(lines) <= _MOST_LINES or error_text.is_a_validation_report(text)
    if is_short and _MESSAGE.match(text):
        return True
    if label := _LABEL.match(text) or _HEADING.search(text, 0, 200):
        rest = text[label.end() :]
        is_refused = error_text.reads_as_a_refusal(rest) or error_text.blames_upstream(rest) or _CAUSE.search(rest)
        is_about_the_call = any(len(value) > 7 and value in rest for value in sent)
        return bool(error_text.find_runtime_error(text) or (is_short and (is_refused or is_about_the_call)))
    return states_an_absence(text)


def states_an_absence(text: str) -> bool:
    """Whether the text only says that something does not exist."""
    return len(text) < 400 and bool(_ABSENCE.fullmatch(text.strip())) and not error_text.says_no_matches(text)


def _in_object(data: JsonObject, sent: Collection[str]) -> Evidence:
    members = {words_of(name): value for name, value in data.items()} if len(data) <= 50 else {}
    if any(members.get(name) is True for name in _SUCCESS_FLAGS):
        return Evidence.NONE
    outcomes = {value.lower() for name in _OUTCOMES if isinstance(value := members.get(name), str)}
    is_flagged = any(members.get(name) is False for name in _SUCCESS_FLAGS)
    is_flagged |= any(members.get(name) is True for name in _ERROR_FLAGS)
    has_a_reason = any(_REASONS.ends(name) and any(strings_in(value)) for name, value in data.items())
    has_a_status = bool(outcomes & {"error", "fail", "failure"})
    has_a_status |= has_a_reason and any(members.get(name) in range(400, 600) for name in _HTTP_STATUSES)
    has_an_error = any(_is_an_error(members.get(name)) for name in _ERRORS) and not outcomes & {"ok", "success"}
    # A list of errors is a linter's answer, except in GraphQL's form.
    has_an_error |= bool(data.get("errors")) and "data" in data and not data["data"]
    has_failed = str(data.get("status")).lower().startswith(("error", "fail"))
    if not (is_flagged or has_a_status or has_an_error or has_failed):
        return Evidence.NONE
    is_a_record = "id" in data or any(_VERDICTS.occurs_in(name) for name in data)
    has_data = any(
        value and value is not True and not _ABOUT_A_FAILURE.occurs_in(name) and str(value) not in sent
        for name, value in data.items()
    )
    # A status of "failed" is far more often that of a job or a payment than of the call.
    is_stated = is_flagged or has_a_status or not has_failed
    if is_stated and not is_a_record and (not has_data or (is_flagged and has_a_reason)):
        return Evidence.STRUCTURE
    if is_flagged or has_failed:
        return Evidence.OPENING
    return Evidence.NONE if is_a_record else Evidence.MENTION


def _is_an_error(value: Json) -> bool:
    if isinstance(value, str):
        return not _NO_ERROR.fullmatch(value[:100])
    return isinstance(value, dict) and any(strings_in(value))


def form_of(data: Json) -> Hashable:
    """Return what a server's failures would have in common with this one, or None if nothing sets it apart.

    That is the label of a text, such as `Problem:`, or the members of an object with its flags and codes.
    """
    if isinstance(data, dict) and len(data) == 1 and "result" in data:
        data = data["result"]
    if isinstance(data, dict):
        marks = {name: value for name, value in data.items() if isinstance(value, int) and value}
        flags = {name for name, value in data.items() if value is False}
        is_marked = flags or any(_ABOUT_A_FAILURE.occurs_in(name) for name in marks)
        return (frozenset(data), frozenset(marks.items()), frozenset(flags)) if is_marked else None
    label = re.match(r"\s*([^\n:：!\d\"'{]{1,30})[:：!]", data) if isinstance(data, str) else None
    return label[1] if label and len(words_of(label[1])) <= 3 and not _NEUTRAL_LABELS.occurs_in(label[1]) else None
