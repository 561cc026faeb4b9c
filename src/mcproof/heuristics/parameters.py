"""Guesses the meaning of a parameter or a field from its name, format and description."""

import re
from enum import Enum, auto
from functools import lru_cache

from mcproof.heuristics.tools import Verb, acts_on_many, kind_of, verb_of
from mcproof.heuristics.words import START, WordList, is_plural, words_of


class Role(Enum):
    """The kind of value that a parameter takes."""

    PLAIN = auto()
    PATH = auto()
    URL = auto()
    HOST = auto()
    EMAIL = auto()
    #: Identifies something that exists on the server.
    ID = auto()
    MILLISECONDS = auto()
    SECONDS = auto()


_PATHS = WordList("path file filename filepath dir dirname directory folder cwd workdir")
_SOURCES_AND_TARGETS = WordList("source src destination dest dst target output input from to root location")
_URLS = WordList("url uri href link endpoint webhook website")
_HOSTS = WordList("host hostname domain ip")
_OWN_IDS = WordList("id uuid guid identifier")
#: A thing may have one of these beside its id, with another value.
_OTHER_IDS = WordList("uid pid gid oid pk rowid userid")
_NUMBERINGS = WordList("number num no nr")
_NAMES = WordList("name title key slug")
_HANDLES = WordList("handle ref index idx sku table branch row username")
_NUMBERED_THINGS = WordList(
    """issue ticket task todo note card item post comment message thread event job project board list document doc
    record entry user member account customer contact invoice parent pr bug story"""
)
_SCOPES = WordList("owner login org organization repo repository namespace workspace project database schema bucket")
_CURSORS = WordList("cursor token continuation after")
_POSITIONS = WordList("index idx row col column line position pos offset cell range start end page level slide")
_VERSIONS = WordList("hash sha etag checksum digest revision rev")
_MILLISECONDS = WordList("ms msec milli millisecond")
_SECONDS = WordList("second sec duration delay sleep wait")
_FOLDERS = WordList("dir directory folder tree list search repo root")
_PROSE = WordList("text content body description desc note data value comment summary details message")
_SEARCHES = WordList("query q search keyword term pattern filter text contains")
_FILTERS = WordList("filter category tag label type kind status state only genre")
_OLD = WordList("old search find anchor")
_NEW = WordList("new replacement replace destination dest dst")
_RELATIVES = WordList("from to source src target parent old existing next page")
_MORE = WordList("include full verbose")
_PARTS = WordList("head tail first last offset start end from to length limit lines bytes chars characters size max")
_WRAPPERS = WordList("text item record entry row value created saved")
_FALLS_BACK = re.compile(rf"default|{START}(?:current|active|latest)|\blast\b|\ball\b", re.IGNORECASE)
_COUNTS = re.compile(r"\b(?:number of|how many|count|amount|maximum|at most)\b", re.IGNORECASE)
_FORMATS = {
    **dict.fromkeys(("uri", "url", "iri", "uri-reference", "iri-reference", "uri-template"), Role.URL),
    **dict.fromkeys(("hostname", "idn-hostname", "ipv4", "ipv6"), Role.HOST),
    **dict.fromkeys(("email", "idn-email"), Role.EMAIL),
    **dict.fromkeys(("path", "file-path", "directory-path"), Role.PATH),
    "uuid": Role.ID,
}


@lru_cache(maxsize=4096)
def is_id(name: str) -> bool:
    """Whether the field holds an id that a server issues, as opposed to a name that a user chooses."""
    return _OWN_IDS.ends(name) or _OTHER_IDS.ends(name) or _NUMBERINGS.ends(name)


def are_the_same_id(first: str, second: str) -> bool:
    """Whether two fields name the same id. `id` and `uuid` do; `id` and `number` need not, as an issue has both."""
    return _OWN_IDS.ends(first) and _OWN_IDS.ends(second)


def is_a_name(name: str) -> bool:
    return _NAMES.ends(name)


def is_a_scope(name: str) -> bool:
    """Whether the field names what a thing belongs to, as the `owner` of a repository does."""
    return _SCOPES.ends(name)


def is_a_cursor(name: str) -> bool:
    return _CURSORS.ends(name)


def is_a_position(name: str) -> bool:
    """Whether the parameter is a place inside something, such as a line of a file."""
    return _POSITIONS.occurs_in(name)


def is_a_version(name: str) -> bool:
    """Whether the value only proves that the caller has seen the latest state of something."""
    return _VERSIONS.ends(name)


@lru_cache(maxsize=4096)
def role_of(name: str, type: str, format: str, description: str, owner: str) -> Role:
    """Guess a parameter's role. `owner` is the tool's name: in `delete_user(user)`, the parameter is an id."""
    words = words_of(name)
    last = words[-1] if words else ""
    summary = description[:200]
    opening = set(words_of(description[:40]))
    is_a_key = (is_id(name) and last not in _NUMBERINGS) or is_a_name(name) or _HANDLES.ends(name)
    is_numbered = last in _NUMBERINGS and (len(words) > 1 or not owner or _targets_one(owner))
    is_implied = last in words_of(owner)[1:] or _OWN_IDS.occurs_in(summary)
    if type in ("integer", "number"):
        if _MILLISECONDS.occurs_in(name) or ("millisecond" in words_of(summary) and _SECONDS.occurs_in(name)):
            return Role.MILLISECONDS
        if _SECONDS.occurs_in(name):
            return Role.SECONDS
        # As in `add_label(issue, label)`.
        is_a_parent = verb_of(owner) is Verb.ADD and _NUMBERED_THINGS.ends(name) and not is_plural(name)
        return Role.ID if is_a_key or is_numbered or is_implied or is_a_parent else Role.PLAIN
    if type != "string":
        return Role.PLAIN
    if format in _FORMATS:
        return _FORMATS[format]
    if is_id(name):
        # Its description may go on "or the URL-encoded path".
        opening.clear()
    if _URLS.ends(name) or (opening & {"url", "uri"} and not _PATHS.ends(name)):
        return Role.URL
    if _PATHS.ends(name) or (last == "name" and _PATHS.occurs_in(name)) or "path" in opening:
        return Role.PATH
    if _SOURCES_AND_TARGETS.ends(name) and _PATHS.occurs_in(f"{summary} {owner}"):
        return Role.PATH
    if _HOSTS.ends(name) or "hostname" in opening:
        return Role.HOST
    if "email" in words[-2:] and last in ("email", "address"):
        return Role.EMAIL
    return Role.ID if is_a_key or is_numbered or is_implied else Role.PLAIN


def _targets_one(tool: str) -> bool:
    return verb_of(tool) in (Verb.PUT, Verb.CHANGE, Verb.DELETE) and not acts_on_many(tool)


def is_surely_a_numeric_id(name: str, description: str, owner: str) -> bool:
    """Whether a number whose role is an id cannot be an amount, as that of `delete_rows(rows)` may be."""
    if _COUNTS.search(description[:200]) and not _NUMBERINGS.ends(name):
        return False
    if _NUMBERINGS.ends(name):
        return _targets_one(owner) or (len(words_of(name)) > 1 and not _COUNTS.search(description[:200]))
    is_described = _OWN_IDS.occurs_in(description[:40])
    return is_id(name) or is_described or (not is_plural(name) and not acts_on_many(owner))


@lru_cache(maxsize=4096)
def qualifier_of(name: str) -> tuple[str, ...]:
    """Return the kind of thing that a key identifies: `task` for `parent_task_id`, nothing for `id` or `file_path`."""
    return tuple(word for word in words_of(name)[:-1] if word not in _RELATIVES)


def is_a_bare_key(name: str) -> bool:
    """Whether the name says only what sort of key it is, and so is that of the tool's own subject."""
    lists = (_NAMES, _PATHS, _SOURCES_AND_TARGETS)
    return all(is_id(word) or any(word in known for known in lists) for word in words_of(name))


@lru_cache(maxsize=4096)
def kind_under(key: str) -> tuple[str, ...]:
    """Return the kind of thing that a reply's field holds, or nothing for a wrapper such as `items`."""
    return tuple(word for word in kind_of(key) if word not in _WRAPPERS)


def wants_a_folder(name: str) -> bool:
    return _FOLDERS.occurs_in(name)


def is_prose(name: str) -> bool:
    return _PROSE.ends(name)


def is_the_whole_text(name: str) -> bool:
    return words_of(name) in (("text",), ("content",), ("body",), ("description",), ("value",))


def is_a_title(name: str) -> bool:
    return words_of(name)[-1:] in (("title",), ("name",))


def is_a_search(name: str) -> bool:
    return _SEARCHES.occurs_in(name)


def is_a_filter(name: str) -> bool:
    return _FILTERS.occurs_in(name)


@lru_cache(maxsize=4096)
def is_the_old_value(name: str) -> bool:
    return _OLD.starts(name) or words_of(name) == ("target", "text")


@lru_cache(maxsize=4096)
def is_the_new_value(name: str) -> bool:
    return _NEW.starts(name)


def asks_for_more(name: str) -> bool:
    return _MORE.starts(name)


def asks_for_a_part(name: str) -> bool:
    return _PARTS.occurs_in(name)


def is_a_page_size(name: str) -> bool:
    return words_of(name) in (("limit",), ("page", "size"), ("per", "page"), ("max", "result"))


def hints_at_a_default(description: str) -> bool:
    return bool(_FALLS_BACK.search(description))
