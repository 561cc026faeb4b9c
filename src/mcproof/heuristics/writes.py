"""Guesses what a write promises, and what a read may rightly leave out, from names and English text."""

import re
from collections.abc import Iterable, Sequence

from mcproof.heuristics.parameters import is_the_new_value
from mcproof.heuristics.secrets import asks_for_a_credential
from mcproof.heuristics.selectors import is_a_safeguard, is_about_scope, only_steers_the_call, widens
from mcproof.heuristics.tools import Verb, asks_for_removal, replaces_the_whole, verb_of
from mcproof.heuristics.words import END, START, WordList, is_plural, words_of

_APPENDS = WordList("append prepend")
_ADDS_TO = WordList("append prepend add insert")
_UPDATES = WordList("update edit modify patch change rename move")
_MOVES = WordList("move rename mv")
_REMOVES_ONE = WordList("delete del remove rm drop destroy erase forget")
_LINKS = WordList("link connect relate relation relationship edge")
_CONTENT = WordList("text content body")
_EXPIRIES = WordList("ttl expire expiry expiration timeout lifetime retention ex px")
_DESCRIBES_THE_CALL = WordList("type kind format encoding")
_SEARCHES = WordList("search find query recall lookup")
_PATTERNS = WordList("pattern glob filter sql")
_KEEPS_THE_DELETED = WordList("trash bin deleted archive archived backup snapshot version revision")
_OVERWRITES = WordList("overwrite replace upsert")
_QUALIFIES_AN_OVERWRITE = WordList("allow if exist existing file")
_NO_VALUE = WordList("none no never off null unset empty clear default auto inherit unspecified unassigned unchanged")
_SAYS_IT_MAY_NOT_SHOW = re.compile(
    r"\bonly\b[^.\n]{0,40}\b(?:when|if|for|with)\b|\bignored\b|write.?only|\b(?:not|never) (?:stored|returned|shown)",
    re.IGNORECASE,
)
_SAYS_IT_KEEPS_THE_ORIGINAL = re.compile(
    r"immutable|supersed|\bnew id\b|\bnew (?:version|revision|copy)\b[^.\n]{0,30}\bid\b|\bid of the new\b",
    re.IGNORECASE,
)
_SAYS_IT_IS_A_DRAFT = re.compile(r"\b(?:draft|unpublished|staged)\b", re.IGNORECASE)
_SAYS_IT_REPLACES = re.compile(
    r"^[^.\n]*\b(?:replac|overwrit)|\b(?:entire|whole|full|complete)\w*\b[^.\n]{0,30}\b(?:replac|overwrit)"
    r"|\b(?:replac|overwrit)\w*\b[^.\n]{0,20}\b(?:entire|whole|all)\b"
    r"|\b(?:omit\w*|left out|not (?:given|provided|specified|included|sent))\b[^.\n]{0,40}"
    r"\b(?:clear|remov|reset|delet|lost|blank|empt)",
    re.IGNORECASE,
)
_SAYS_IT_WILL_NOT_OVERWRITE = re.compile(
    r"(?:\b(?:not|never|without)|n't)\b[^.\n]{0,20}\b(?:overwrit|replac)|must not (?:already )?exist"
    r"|\b(?:fail|error|refus|reject)\w*\b[^.\n]{0,40}\bexists?\b(?<!not exist)(?<!n't exist)",
    re.IGNORECASE,
)
_SAYS_IT_DELETES_SOFTLY = re.compile(
    r"\bsoft(?!ware)|trash|recycle|archiv|\bmarks?\b|restor|schedul|asynchron|queue", re.I
)
_ALLOWS_A_MISSING_TARGET = re.compile(
    rf"upsert|idempotent|silently|ignor|{START}no-?ops?{END}|if (?:it |they )?(?:exists?|present)"
    r"|\bcreat\w+[^.\n]{0,30}\b(?:if|when|automatic)|\bor creat|\bcreates? or",
    re.IGNORECASE,
)
_SAYS_IT_FILTERS = re.compile(
    r"\b(?:only|active|open|pending|published|approved|recent|latest|upcoming|today|top|popular|unread|current"
    r"|supported|built-?in|predefined|glob)\b",
    re.IGNORECASE,
)
_SAYS_IT_IS_PARTLY_DONE = re.compile(
    r"partial|\b\d+ of \d+\b|\b(?:created|added|saved|stored|updated|deleted|removed|succeeded)\b(?!\W*(?:0|false)\b)"
    r".{0,200}\b(?:but|however|failed|not.?found)\b",
    re.IGNORECASE | re.DOTALL,
)
_SAYS_IT_IS_NOT_DONE_YET = re.compile(
    rf"confirm(?!ed)|dry.?run|\bwould\b|\bwill be\b|{START}(?:(?:en|re)?queued|scheduled)|in progress", re.I
)
_SAYS_IT_IS_SHORTENED = re.compile(
    r"…|\.\.\.|truncat|omitted|\bmore\b|preview|snippet|excerpt|shorten|next_?(?:cursor|page)", re.I
)
_RECORDS_A_FAILURE = re.compile(r"fail|error|reject|invalid|refus", re.IGNORECASE)
_ASKS_FOR_A_RETRY = re.compile(
    r"retry|\bbusy\b|conflict|concurren|another|in progress|mismatch|too many"
    rf"|{START}(?:again{END}|modified|changed|stale|rate.?limit)",
    re.IGNORECASE,
)


def appends(words: str) -> bool:
    """Whether a tool's name, with the values that choose its mode, says that it keeps the text that is there."""
    return _APPENDS.occurs_in(words)


def adds_to_its_target(name: str) -> bool:
    return _ADDS_TO.occurs_in(name)


def updates(name: str) -> bool:
    return _UPDATES.occurs_in(name)


def moves(name: str) -> bool:
    return _MOVES.occurs_in(name)


def links_things(name: str) -> bool:
    return _LINKS.occurs_in(name)


def is_a_mode_that_writes(value: str) -> bool:
    return verb_of(value) not in (Verb.DELETE, Verb.READ)


def deletes_for_good(name: str, description: str) -> bool:
    """`remove_from_favourites` takes a thing out of a group, and does not delete it."""
    removes = _REMOVES_ONE.occurs_in(name) and "from" not in words_of(name)
    return removes and not _SAYS_IT_DELETES_SOFTLY.search(f"{name} {description[:500]}")


def may_show_the_deleted(name: str) -> bool:
    return _KEEPS_THE_DELETED.occurs_in(name)


def says_it_replaces(name: str, description: str) -> bool:
    return replaces_the_whole(name) or bool(_SAYS_IT_REPLACES.search(description[:2000].strip()))


def says_it_will_not_overwrite(description: str) -> bool:
    return bool(_SAYS_IT_WILL_NOT_OVERWRITE.search(description[:2000]))


def allows_an_overwrite(flag: str) -> bool:
    """Whether the flag forbids an overwrite when it is false, as `no_overwrite` and `keep_existing` do not."""
    return _OVERWRITES.occurs_in(flag) and all(w in _OVERWRITES or w in _QUALIFIES_AN_OVERWRITE for w in words_of(flag))


def says_it_keeps_the_original(description: str) -> bool:
    """Whether an update makes a new thing with an id of its own."""
    return bool(_SAYS_IT_KEEPS_THE_ORIGINAL.search(description[:2000]))


def says_it_is_a_draft(name: str, text: str) -> bool:
    """Whether the text says that a write is yet to be published. To `create_draft`, the draft is the thing itself."""
    return "draft" not in words_of(name) and bool(_SAYS_IT_IS_A_DRAFT.search(text[:2000]))


def may_not_be_shown(name: str, description: str) -> bool:
    """Whether a parameter is a secret, or is said to be kept only under some condition."""
    return asks_for_a_credential(name) or bool(_SAYS_IT_MAY_NOT_SHOW.search(description[:500]))


def stands_for_no_value(choice: str) -> bool:
    return _NO_VALUE.starts(choice)


def allows_a_missing_target(name: str, description: str) -> bool:
    return bool(_ALLOWS_A_MISSING_TARGET.search(f"{name} {description[:2000]}"))


def is_a_listing(name: str) -> bool:
    return not is_a_search_tool(name) and ("list" in words_of(name) or is_plural(name))


def is_a_search_tool(name: str) -> bool:
    return _SEARCHES.occurs_in(name)


def takes_plain_words(name: str, description: str) -> bool:
    """Whether a search's parameter takes words as they are, and no pattern or query language."""
    return not _PATTERNS.occurs_in(f"{name} {description[:200]}")


def says_it_filters(description: str) -> bool:
    return bool(_SAYS_IT_FILTERS.search(description[:300]))


def says_it_is_partly_done(text: str) -> bool:
    return bool(_SAYS_IT_IS_PARTLY_DONE.search(text[:2000]))


def says_it_is_not_done_yet(text: str) -> bool:
    return bool(_SAYS_IT_IS_NOT_DONE_YET.search(text[:2000]))


def says_it_is_shortened(text: str) -> bool:
    return bool(_SAYS_IT_IS_SHORTENED.search(text))


def records_a_failure(text: str) -> bool:
    return bool(_RECORDS_A_FAILURE.search(text))


def asks_for_a_retry(text: str) -> bool:
    return bool(_ASKS_FOR_A_RETRY.search(text[:2000]))


def may_be_stored(name: str, type: str, *, is_required: bool) -> bool:
    """Whether a parameter may be a field of what is written, and does not steer the call or end the thing's life."""
    if _EXPIRIES.occurs_in(name) or is_about_scope(name) or (is_required and _DESCRIBES_THE_CALL.ends(name)):
        return False
    steers = only_steers_the_call(name) or widens(name) or is_a_safeguard(name) or asks_for_removal(name)
    return not (type == "boolean" and (steers or appends(name)))


def field_words(name: str) -> tuple[str, ...]:
    """Return the words of the field that a parameter sets: `title` for `new_title`."""
    return words_of(name)[is_the_new_value(name) :] or words_of(name)


def is_the_same_field(first: Sequence[str], second: Sequence[str]) -> bool:
    """Whether two places in arguments, each given by the names that lead to it, set one field."""
    pairs = [(field_words(a), field_words(b)) for a, b in zip(reversed(first), reversed(second), strict=False)]
    return all(a == b or (len(a + b) == 2 and all(word in _CONTENT for word in a + b)) for a, b in pairs)


def is_about(kind: Iterable[str], nouns: Iterable[str]) -> bool:
    """Whether a tool of this kind works on the thing or the field that the nouns name, and on nothing else."""
    return all(word in _CONTENT for word in set(kind) - set(nouns))
