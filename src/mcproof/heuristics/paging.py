"""Guesses which parameters page a list, and which members of a reply count its items or lead to its next page."""

import re
from enum import Enum, auto

from mcproof.heuristics.parameters import is_a_cursor
from mcproof.heuristics.words import END, WordList, words_of


class Paging(Enum):
    SIZE = auto()
    OFFSET = auto()
    PAGE = auto()
    CURSOR = auto()


def _names(text: str) -> set[tuple[str, ...]]:
    return {words_of(name) for name in text.split()}


_NAMES = {
    Paging.SIZE: _names(
        """limit page_size per_page page_limit page_length items_per_page results_per_page max_results max_items
        max_count max_entries max_records max_rows num_results n_results result_limit top_k top_n take"""
    ),
    Paging.OFFSET: _names("offset skip start_at start_index"),
    Paging.PAGE: _names("page page_number page_num page_no page_index"),
    Paging.CURSOR: _names(
        """cursor next_cursor start_cursor page_cursor after_cursor page_token next_token next_page_token
        continuation continuation_token pagination_token after"""
    ),
}
#: These page a list only if their description says so.
_VAGUE = {
    Paging.SIZE: (
        WordList("count size max n k top first last num number limit"),
        re.compile(
            r"(?:max\w{0,30}|most|number|how many)\b.{0,40}\b(?:return|list|show|fetch|retriev|result|page)", re.I
        ),
    ),
    Paging.OFFSET: (WordList("start from"), re.compile(r"\bskip|\boffset|paginat", re.IGNORECASE)),
}
_OTHER_UNIT = re.compile(
    r"\b(?:byte|token|depth|level|minute|hour|day|pixel|utc|hint|approx|identifier|id\b|each\b"
    rf"|(?:char|character|word|second|time(?:out|stamp|zone|frame)?)s?{END}|per (?!page|call|request))",
    re.IGNORECASE,
)
_FROM_ZERO = re.compile(
    r"\bskip|(?:zero|\b0)[- ](?:based|indexed)|(?:from|\bat|default\w{0,9}:?(?: to| is)?) 0\b", re.I
)
_FROM_ONE = re.compile(
    r"\b(?:one|1)[- ](?:based|indexed)|(?:from|\bat|default\w{0,9}:?(?: to| is)?) 1\b", re.IGNORECASE
)
_ONWARD = WordList("next end continuation")
_CURSOR_IN_PROSE = re.compile(r"(?i)next[ _]?(?:page[ _]?)?(?:cursor|token)[*`'\"]*\s*[:=][\s*`'\"]*([\w=+/.-]*[\w=])")
_ITEMS = WordList("item result record entry row hit match element")
_WRAPPERS = WordList("data value list node edge object content")
_COUNTS = WordList("count total num number found matched returned size")
_COUNT_IN_PROSE = re.compile(
    r"(?i)\b(?:found|showing|listing|retrieved) (\d{1,9}) [a-z]|\b(\d{1,9}) [a-z ()]{1,30}(?: found\b|:\W*$)"
    r"|s \((\d{1,9})(?: total| found)?\):?\W*$"
)
_ONLY_COUNTS = WordList("count total number many stats statistics summary size exists")
_LISTS = WordList("list search find query browse all")
_NARROWS = re.compile(
    r"\b(?:my|you|own\w*|user's|only|that|which|with(?! the| its)|whose|where|currently|active|open\w*|running"
    r"|recent\w*|pending|public|visible"
    r"|(?!stored|saved|registered|configured|defined|sorted|ordered|paginated)\w+ed)\b",
    re.IGNORECASE,
)


def paging_role(name: str, type: str, description: str) -> Paging | None:
    words = words_of(name)
    if words in _NAMES[Paging.CURSOR]:
        is_opaque = type == "string" and (words != ("after",) or "cursor" in description.lower())
        return Paging.CURSOR if is_opaque else None
    if type not in ("integer", "number") or _OTHER_UNIT.search(f"{' '.join(words)} {description[:120]}"):
        return None
    named = (role for role, names in _NAMES.items() if words in names)
    described = (
        role for role, (first, said) in _VAGUE.items() if first.starts(name) and said.search(description[:200])
    )
    return next(named, None) or next(described, None)


def first_position(description: str) -> int | None:
    """Return the offset or number of the first page, if the description gives it."""
    return 1 if _FROM_ONE.search(description) else 0 if _FROM_ZERO.search(description) else None


def is_the_next_cursor(key: str, parameter: str) -> bool:
    return (is_a_cursor(key) and _ONWARD.occurs_in(key)) or words_of(key) in (words_of(parameter), ("next",))


def cursor_in_prose(text: str) -> re.Match[str] | None:
    return _CURSOR_IN_PROSE.search(text)


def says_there_is_more(key: str) -> bool:
    return not {"more", "next", "truncated", "cursor"}.isdisjoint(words_of(key))


def holds_the_items(key: str, about_the_tool: str) -> bool:
    """Whether a list under this key is what the tool lists, and not a property of one thing."""
    return (
        _ITEMS.ends(key) or _WRAPPERS.ends(key) or words_of(key)[-1:] in [(word,) for word in words_of(about_the_tool)]
    )


def counts_the_items(key: str, list_key: str) -> bool:
    """Whether a member such as `total` or `note_count` is the number of the list's items."""
    words = words_of(key)
    is_of_the_list = all(word in _COUNTS or word in _ITEMS or word in words_of(list_key) for word in words)
    return is_of_the_list and _COUNTS.occurs_in(key) and words != ("size",) and words != ("number",)


def count_in_prose(text: str) -> int | None:
    """Return the number of items that the first line announces."""
    match = _COUNT_IN_PROSE.search(text.strip().partition("\n")[0][:200])
    return int(match[1] or match[2] or match[3]) if match else None


def only_counts(text: str) -> bool:
    return _ONLY_COUNTS.occurs_in(text)


def is_named_as_a_listing(name: str) -> bool:
    return _LISTS.occurs_in(name)


def describes_a_filter(description: str) -> bool:
    """Whether a listing's description says that it leaves some things out."""
    return bool(_NARROWS.search(description.strip().partition("\n")[0].partition(". ")[0]))
