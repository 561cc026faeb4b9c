"""Guesses how a parameter of a writing tool selects the things that the tool changes."""

import re
from enum import Enum, auto
from functools import lru_cache

from mcproof.heuristics.parameters import Role, is_prose, is_surely_a_numeric_id, is_the_whole_text, role_of
from mcproof.heuristics.tools import Verb, acts_on_many, verb_of
from mcproof.heuristics.words import WordList, split, words_of


class SelectorUse(Enum):
    #: Names one thing: an id, a name, a path or an address.
    KEY = auto()
    #: Text that things are matched against literally, such as a prefix, a glob or a tag.
    PATTERN = auto()
    #: Text that the server interprets, and may ignore or match loosely.
    QUERY = auto()
    #: A bound, an age, a count or an exception. Any value may select things that exist.
    RANGE = auto()
    #: The data to write, or the destination of something new.
    CONTENT = auto()
    #: A property that a thing is given, or by which things are chosen, such as a status.
    ATTRIBUTE = auto()
    #: Describes the call and selects nothing, like a reason or a request id.
    REMARK = auto()
    UNKNOWN = auto()


_EXCEPTIONS = WordList("except exclude excluded keep retain preserve skip ignore not spare allowlist whitelist")
_BOUNDS = WordList(
    """before after since until till older newer than min max minimum maximum upto up through above below over under
    cutoff threshold start end lt lte gt gte"""
)
_QUANTITIES = WordList(
    """count limit n top first last size length depth age day hour minute second sec ms week month year ttl retention
    duration date time timestamp at step percent"""
)
_POSITIONS = WordList("offset line row column position version revision page")
_TIMES = WordList("date time datetime timestamp age day when period at due deadline")
_RANGE_IN_PROSE = re.compile(
    r"\b(?:to (?:keep|retain|preserve|spare)|except|exclud\w+"
    r"|(?:older|newer|less|greater) than|up to|and (?:above|below))\b",
    re.IGNORECASE,
)
_KEY_IN_PROSE = re.compile(r"(?:the |an? )?(?:\w+ )?(?:name|id|identifier)s? (?:of|to|for)\b", re.IGNORECASE)
_REMARKS = WordList(
    """reason justification why confirm confirmation approval password secret credential idempotency correlation trace
    api auth actor operator requester caller by timeout"""
)
_DESTINATIONS = WordList("new output out backup export report dest destination dst")
_PATTERNS = WordList("pattern glob prefix suffix regex regexp wildcard contains substring match")
_GROUPS = WordList("tag label category topic namespace")
_QUERIES = WordList("query q filter where search condition criteria selector expression sql statement keyword term")
_CONTENT = WordList("word html markdown prompt input payload subject caption metadata observation thought")
_ATTRIBUTES = WordList(
    """status state priority severity color colour type kind format language locale encoding unit currency role
    visibility rating score amount price quantity qty weight width height x y z done completed complete pinned starred
    read archived enabled active checked public private favorite"""
)
_SCOPES = WordList("scope target mode apply which what range extent action operation op command method strategy")
_WIDE = WordList(
    """all any every everything everyone everywhere global globally both entire whole full bulk other force recursive
    recursively cascade invert inverse regex glob wildcard prefix fuzzy partial"""
)
_NARROW = WordList("one single this self only exact none soft hard")
_SAFEGUARDS = WordList("only keep preserve exact skip safe dry dryrun soft preview simulate")
_CALL_FLAGS = WordList("confirm confirmed dry dryrun preview verbose")


@lru_cache(maxsize=4096)
def use_of(name: str, type: str, format: str, description: str, owner: str) -> SelectorUse:
    """Guess how a parameter selects things. `owner` is the tool's name."""
    role, verb, words = role_of(name, type, format, description, owner), verb_of(owner), words_of(name)
    if _EXCEPTIONS.occurs_in(name) or _RANGE_IN_PROSE.search(description[:100]):
        return SelectorUse.RANGE
    is_an_address = role in (Role.PATH, Role.URL, Role.HOST, Role.EMAIL)
    if not is_an_address and (_BOUNDS.occurs_in(name) or format in ("date", "date-time", "time", "duration")):
        return SelectorUse.RANGE
    if _REMARKS.starts(name) or _REMARKS.ends(name) or _is_about_the_call(words, owner):
        return SelectorUse.REMARK
    if _DESTINATIONS.starts(name) and words[0] not in words_of(owner):
        # `new_owner: 1` would name something that exists.
        return SelectorUse.CONTENT if type == "string" else SelectorUse.UNKNOWN
    if type in ("integer", "number"):
        if words == ("from", "id") and verb not in (Verb.CHANGE, Verb.DELETE):
            # As in `relate(from_id, to_id)`. Even as a lower bound, a fresh or new id selects nothing old.
            return SelectorUse.KEY
        is_an_end = words[:1] in (("from",), ("to",), ("first",), ("last",))
        if (
            role is Role.ID
            and not (is_an_end or _QUANTITIES.ends(name))
            and is_surely_a_numeric_id(name, description, owner)
        ):
            return SelectorUse.ATTRIBUTE if _ATTRIBUTES.ends(name) or _is_what_is_set(name, owner) else SelectorUse.KEY
        if (
            is_an_end
            or _QUANTITIES.occurs_in(name)
            or _POSITIONS.occurs_in(name)
            or role in (Role.SECONDS, Role.MILLISECONDS)
        ):
            return SelectorUse.RANGE
    elif is_an_address:
        return SelectorUse.KEY
    elif _PATTERNS.ends(name) or (_GROUPS.ends(name) and verb is Verb.DELETE):
        return SelectorUse.PATTERN
    elif _QUERIES.ends(name) or (verb is Verb.DELETE and is_the_whole_text(name)):
        return SelectorUse.QUERY
    elif _TIMES.ends(name):
        return SelectorUse.RANGE
    elif role is Role.ID and not _ATTRIBUTES.ends(name):
        return SelectorUse.CONTENT if is_the_whole_text(name) or _is_what_is_set(name, owner) else SelectorUse.KEY
    elif _KEY_IN_PROSE.match(description):
        return SelectorUse.KEY
    elif words in (("from",), ("to",)):
        return SelectorUse.RANGE
    if is_prose(name) or (type not in ("integer", "number") and _CONTENT.ends(name)) or format in ("byte", "base64"):
        return SelectorUse.REMARK if verb is Verb.DELETE else SelectorUse.CONTENT
    return SelectorUse.ATTRIBUTE if _ATTRIBUTES.ends(name) or _GROUPS.ends(name) else SelectorUse.UNKNOWN


def _is_about_the_call(words: tuple[str, ...], owner: str) -> bool:
    is_a_context = len(words) > 1 and words[0] in ("request", "session", "client", "transaction", "access")
    return (is_a_context or words[-1:] == ("token",)) and words[0] not in words_of(owner)


def _is_what_is_set(name: str, owner: str) -> bool:
    """Whether the parameter is the new value of a setter, as in `set_motto(motto)`."""
    return words_of(owner)[:1] == ("set",) and words_of(owner)[-1:] == words_of(name)[-1:]


def is_about_scope(name: str) -> bool:
    return _SCOPES.occurs_in(name)


def widens(text: str) -> bool:
    """Whether a flag or a choice makes a call affect more than the thing that it names."""
    return not words_of(text) or _WIDE.occurs_in(text)


def is_a_narrow_choice(text: str, owner: str) -> bool:
    """Whether a choice is known to keep a call to the thing that it names. Unknown is False."""
    is_one_action = len(split(text)) == 1 and verb_of(text) is not Verb.UNKNOWN and not acts_on_many(text)
    return not widens(text) and (_NARROW.occurs_in(text) or is_one_action or split(text) == split(owner)[-1:])


def is_a_safeguard(name: str) -> bool:
    """Whether a flag makes a call do less when it is true, as `dry_run` does."""
    return _SAFEGUARDS.occurs_in(name)


def only_steers_the_call(name: str) -> bool:
    """Whether a flag has no effect on which things a call touches."""
    return _CALL_FLAGS.starts(name) and not _WIDE.occurs_in(name)
