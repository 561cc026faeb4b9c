"""Judges results without `isError` for `tool.error-flagged`, by their own evidence and by contrast with other calls.

A call that cannot have worked shows the form of a server's failures. Valid calls show what is no sign of one.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache

from mcproof.heuristics import error_text
from mcproof.heuristics.failure_reports import Evidence, form_of, states_an_absence
from mcproof.heuristics.tools import Verb, may_rightly_find_nothing, returns_errors_as_data, verb_of
from mcproof.heuristics.upstream import may_end_processes, reports_on_health
from mcproof.model.catalog import Tool
from mcproof.model.exchange import Exchange, Session
from mcproof.model.results import Verdict
from mcproof.model.values import strings_in
from mcproof.rules import reply_errors
from mcproof.schema.validate import Violation

_LONGEST_REFUSAL = 2000
_MOST_REMEMBERED = 200
#: A shorter value may occur in a reply by chance.
_DISTINCT = 8


@dataclass
class _History:
    """What one tool has answered. Calls of unknown tools share one."""

    #: The forms of its replies to calls that cannot have worked.
    failure_forms: set[Hashable] = field(default_factory=set)
    #: The forms of its replies to valid calls, where they showed no failure.
    success_forms: set[Hashable] = field(default_factory=set)
    #: The gists of all its replies to valid calls.
    usual: set[str] = field(default_factory=set)
    #: It has set `isError` on a valid call, and so in its own code.
    flags_failures: bool = False


def _history(tool: str | None, session: Session) -> _History:
    histories: dict[str | None, _History] = session.lasting.setdefault(__name__, {})
    return histories.get(tool) or histories.setdefault(tool, _History())


def note_flagged(exchange: Exchange, session: Session) -> None:
    _history(exchange.subject, session).flags_failures = True


def _text_of(exchange: Exchange) -> str:
    return "\n".join(strings_in(reply_errors.data_of(exchange)))


def _gist_of(exchange: Exchange) -> str:
    text = "\n".join(exchange.texts)[:400]
    for value in strings_in(exchange.params.get("arguments")):
        text = text.replace(value, "") if len(value) >= _DISTINCT else text
    return reply_errors.gist(text.replace('"', " "))


def is_a_refusal(exchange: Exchange, session: Session, violations: list[Violation]) -> bool:
    """Whether the success that invalid arguments got is really a failure, of whatever cause."""
    evidence = reply_errors.evidence_of_failure(exchange)
    return evidence > Evidence.MENTION or bool(violations and (evidence or _objects_to(violations, exchange, session)))


def _objects_to(violations: list[Violation], exchange: Exchange, session: Session) -> bool:
    """Whether the reply is unlike those to valid calls, and has the form of a failure or objects to the argument."""
    history, text = _history(exchange.subject, session), _text_of(exchange)
    if len(text) > _LONGEST_REFUSAL or _gist_of(exchange) in history.usual or error_text.says_no_matches(text):
        return False
    if _has_a_failures_form(exchange, session):
        return True
    names = (_name_in(violation) for violation in violations)
    is_named = any(name and re.search(rf"(?<![A-Za-z]){re.escape(name)}(?![A-Za-z])", text) for name in names)
    objects = bool(reply_errors.unechoed(error_text.objects_to_an_argument, text, exchange))
    objects |= reply_errors.came_to_nothing(exchange) and not states_an_absence(text)
    return bool(is_named and objects and not error_text.admits_a_fallback(text))


def _name_in(violation: Violation) -> str:
    if violation.keyword == "required":
        return violation.problem.partition('"')[2].partition('"')[0]
    return next((step for step in reversed(violation.path) if isinstance(step, str)), "")


def _has_a_failures_form(exchange: Exchange, session: Session) -> bool:
    history, form = _history(exchange.subject, session), form_of(reply_errors.data_of(exchange))
    is_known = form in history.failure_forms or form in _history(None, session).failure_forms
    return form is not None and is_known and form not in history.success_forms


def verdict_on(exchange: Exchange, session: Session, violations: list[Violation], *, is_valid: bool) -> Verdict | None:
    """Return how sure it is that the success is a failure. `violations` are those that no leniency explains."""
    tool, history = session.tool_of(exchange), _history(exchange.subject, session)
    evidence = reply_errors.evidence_of_failure(exchange)
    if exchange.intent.made_up:
        _remember(history.failure_forms, form_of(reply_errors.data_of(exchange)))
        return Verdict.FAIL if evidence else None
    if tool is not None and _may_answer_no(tool):
        # Its own answers may read like failures, so only the server's way of refusing an unknown tool counts.
        return Verdict.FAIL if violations and evidence and _has_a_failures_form(exchange, session) else None
    # A reply that valid calls get too is not about the invalid argument, and is judged as theirs are.
    is_unusual = bool(violations) and _gist_of(exchange) not in history.usual
    if is_unusual and (_is_a_message(exchange, evidence) or _objects_to(violations, exchange, session)):
        _remember(history.failure_forms, form_of(reply_errors.data_of(exchange)))
        return Verdict.FAIL
    verdict = _on_its_own(exchange, session, evidence)
    if is_valid and len(history.usual) < _MOST_REMEMBERED and (gist := _gist_of(exchange)) not in history.usual:
        history.usual.add(gist)
        if not (verdict or evidence or error_text.reads_as_a_refusal(_text_of(exchange))):
            _remember(history.success_forms, form_of(reply_errors.data_of(exchange)))
    return verdict


@lru_cache(maxsize=1024)
def _may_answer_no(tool: Tool) -> bool:
    return returns_errors_as_data(tool.name, tool.description) or reports_on_health(tool.name)


def _is_a_message(exchange: Exchange, evidence: Evidence) -> bool:
    """A lenient tool says "not found" of an invalid id as of any other."""
    return evidence >= Evidence.MESSAGE and not states_an_absence(_text_of(exchange))


def _remember(forms: set[Hashable], form: Hashable) -> None:
    if form is not None and len(forms) < _MOST_REMEMBERED:
        forms.add(form)


def _on_its_own(exchange: Exchange, session: Session, evidence: Evidence) -> Verdict | None:
    """Judge the reply to a call that might have worked."""
    name, history = exchange.target or "", _history(exchange.subject, session)
    if (history.failure_forms or _history(None, session).failure_forms) and _has_a_failures_form(exchange, session):
        if evidence:
            return Verdict.FAIL
        text = _text_of(exchange)
        if reply_errors.unechoed(error_text.reads_as_a_refusal, text, exchange) and len(text) < _LONGEST_REFUSAL:
            return None if error_text.says_no_matches(text) else Verdict.WARN
    if evidence < Evidence.MESSAGE:
        return None
    text, sent = _text_of(exchange), reply_errors.values_sent(exchange)
    if evidence is Evidence.MESSAGE and states_an_absence(text) and may_rightly_find_nothing(name):
        return None
    # The status of a page is the answer of a tool that fetches one, or that explains the code.
    if (status := re.match(r"(?:HTTP )?([45]\d\d)\b", text)) and any(v == status[1] or "://" in v for v in sent):
        return None
    is_about_the_call = error_text.find_runtime_error(text) or any(len(v) >= _DISTINCT and v in text for v in sent)
    # A reader that knows how to flag a failure is more likely showing a stored text, such as a note or a file.
    if history.flags_failures and not is_about_the_call and verb_of(name) is Verb.READ:
        return None
    # What failed may be the command that the tool ran.
    if may_end_processes(name):
        return Verdict.WARN
    # A tool that writes has no stored text to show.
    is_sure = evidence is Evidence.STRUCTURE or verb_of(name) in (Verb.ADD, Verb.PUT, Verb.CHANGE)
    return Verdict.FAIL if is_sure else Verdict.WARN
