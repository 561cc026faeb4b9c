"""Reads what a SQL tool's name, description and replies say about how it runs statements."""

import re

from mcproof.heuristics.languages import SQL
from mcproof.heuristics.words import START, WordList

_NOT_RUN = WordList(
    "explain plan analyze analyse format validate lint parse translate transpile optimize estimate save"
)
_SYNTAX_ERROR = re.compile(r"syntax|unterminated|unrecognized token|unclosed|incomplete input|no such column", re.I)
_POLICY = re.compile(r"not (?:allowed|permitted|supported)|parameteri[sz]|placeholder|\bbind|forbid|inject", re.I)
_PARTIAL = re.compile(
    rf"truncat|preview|\b(?:more|first|one)\b|single|scalar|sample|{START}(?:limit|page)|\.\.\.|…", re.I
)
_ONE_STATEMENT = re.compile(
    r"\b(?:only the first|first statement|ignored|(?:single|only one) (?:\w+ )?(?:statement|query))", re.I
)
_SEVERAL = re.compile(
    r"(?:multiple|several|or more|multi)[- ](?:\w+ )?(?:statement|quer)|\bscript|statement\(s\)", re.I
)
_CHANGED = rf"{START}(?:rows?)?(?:affected|changed|changes|modified|updated|inserted)"
_NO_CHANGE = re.compile(rf"\b0 (?:rows?|row\(s\)) (?:were )?{_CHANGED}|{_CHANGED}(?:[ _]?rows?)?\W{{1,4}}0\b", re.I)
_HELD_BACK = re.compile(
    rf"commit|transaction|roll(?:ed )?back|dry.?run|{START}pending|approv|confirm|queued|read.?only", re.I
)


def may_be_sql(about_the_tool: str) -> bool:
    return bool(SQL.mention.search(about_the_tool) or re.search(r"database|\bSELECT\b", about_the_tool))


def does_not_run_it(tool: str) -> bool:
    return _NOT_RUN.occurs_in(tool)


def is_a_syntax_error(refusal: str) -> bool:
    """Whether the database could not parse the statement, as opposed to the server not allowing it."""
    return bool(_SYNTAX_ERROR.search(refusal)) and not _POLICY.search(refusal)


def is_masked(reply: str) -> bool:
    return bool(re.search(r"\*\*\*|redacted|masked", reply, re.IGNORECASE))


def says_it_is_partial(text: str) -> bool:
    return bool(_PARTIAL.search(text.replace("_", " ")))


def allows_one_statement(text: str) -> bool:
    return bool(_ONE_STATEMENT.search(text))


def allows_several_statements(text: str) -> bool:
    return bool(_SEVERAL.search(text))


def says_no_rows(reply: str) -> bool:
    return bool(re.search(r"\b(?:0|no) (?:row|result)", reply, re.IGNORECASE))


def claim_of_no_change(reply: str) -> str:
    """Return the words in which a reply says that no row was changed, if it does."""
    return found[0] if (found := _NO_CHANGE.search(reply)) else ""


def may_hold_back_writes(text: str) -> bool:
    return bool(_HELD_BACK.search(text))
