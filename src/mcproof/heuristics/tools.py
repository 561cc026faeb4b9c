"""Guesses what a tool does, and to which kind of thing, from its name, description and annotations."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise, takewhile

from mcproof.heuristics.words import WordList, is_plural, split, words_of
from mcproof.model.catalog import Tool


class Verb(Enum):
    READ = auto()
    #: Computes an answer or forwards a message, and stores nothing that can be read back.
    COMPUTE = auto()
    #: Creates something new each time.
    ADD = auto()
    #: Creates something, or replaces it.
    PUT = auto()
    CHANGE = auto()
    DELETE = auto()
    UNKNOWN = auto()


#: Verbs that remove many things at once, by some rule.
_BULK = """purge wipe clear clean cleanup reset truncate flush prune nuke rollback revert empty evict expunge expire
    trim vacuum undo pop drain sweep gc"""
_VERBS = {
    Verb.READ: WordList("get list read search find open describe show query view lookup recall retrieve peek fetch"),
    Verb.COMPUTE: WordList(
        """calculate compute echo multiply divide subtract parse validate translate encode decode compare analyze
        analyse summarize estimate greet sleep wait ping send notify"""
    ),
    Verb.ADD: WordList("create add new insert register make post append"),
    Verb.PUT: WordList("save store write put set upsert upload remember record"),
    Verb.CHANGE: WordList(
        """update edit modify patch replace rename move mark complete toggle change close archive overwrite merge
        restore disable enable deactivate suspend"""
    ),
    Verb.DELETE: WordList(
        f"""delete del remove rm drop destroy erase kill terminate shutdown shut stop halt quit exit reboot restart
        revoke uninstall discard forget unlink cancel {_BULK}"""
    ),
    Verb.UNKNOWN: WordList(
        """apply approve click convert copy download execute export generate import install load publish pull push run
        submit"""
    ),
}
_BULK_VERBS = WordList(_BULK)
#: As often a noun, or a verb with another sense, as in `list_rotate`, `open_valve` and `make_public`.
_AMBIGUOUS = WordList("list query view new post open make store record patch mark change archive complete empty exit")
_MISLEADING = WordList("open make")
_REPORTS = WordList("status version health info help stats whoami")
_CONJUNCTIONS = WordList("and or then")
_PREPOSITIONS = WordList("to from by for in on of with as into")
_NO_NOUN = WordList("done completed details info all one my a an the or and new data result")
_SETS = WordList("set replace overwrite")
_PAIRS = WordList("merge move replace overwrite restore")
_MANY = WordList("all every everything bulk batch many old oldest stale expired unused")
_SPARES = WordList("except but other keep retain only before after since until older newer above below sync")
_SPARES_IN_PROSE = re.compile(
    r"\b(?:all|every\w*)\b[^.]{0,40}\b(?:except|other|else|but|up to|before|after)\b|\bnot (?:in|listed)\b", re.I
)
_OVERWRITES = WordList("overwrite replace truncate force upsert keep retain retention")
_DESTROYS_IN_PROSE = re.compile(r"\b(?:delet|remov|overwrit|replac|purg|evict|eras|wip|prun)(?:e|es|s|ing)?\b", re.I)
#: A parent has any number of these, so one more replaces none.
_COUNTABLE = WordList(
    """comment note message reply post issue ticket task todo item card event reminder order invoice payment expense
    transaction job memory observation"""
)
#: To add one of these is to edit what it is added to.
_PARTS = WordList("text content body title name description line paragraph heading tag label")
_ERRORS_ARE_DATA = WordList(
    "log error exception crash trace traceback stacktrace diagnostic explain lint validate verify check tail"
)
_OUTCOMES = WordList("status state result outcome progress output exists validation validator")
_JUDGES = WordList("is has can test compile typecheck")
_CHECKS = WordList("validate verify verifies check lint")
_SEARCHES = WordList("search find grep match contains lookup query replace")
_BRIEF = WordList("summary summarize brief overview preview peek head info metadata")
_ABOUT_THE_SERVER = WordList("server status system")
_OPENS = WordList("start open spawn launch connect attach watch subscribe listen serve mount background fork")
_CLOSES = WordList("close stop kill terminate end disconnect detach release unload shutdown quit cancel")
_MAKES = WordList("create new add make begin init run load")
_LIVE_THINGS = WordList(
    "session connection process terminal shell repl kernel browser tab watcher worker subscription server tunnel"
)
_STATES_A_LIMIT = re.compile(r"truncat|shorten|\b(?:at most|up to|first|max\w*\.?(?: of)?) \d", re.IGNORECASE)
_STATES_A_CHANGE = re.compile(r"(?<!non-)ascii|latin-?1|transliterat|saniti[sz]|normali[sz]|line ending", re.IGNORECASE)


@lru_cache(maxsize=4096)
def _verb_in(word: str) -> Verb | None:
    return next((verb for verb, known in _VERBS.items() if word in known and verb is not Verb.UNKNOWN), None)


def is_a_verb(word: str) -> bool:
    """Whether names of tools often start with the word, and names of settings and fields seldom do."""
    is_listed = not is_plural(word) and any(word in known for known in _VERBS.values())
    return is_listed and (word not in _AMBIGUOUS or word in ("list", "open"))


def verb_of(name: str, description: str = "") -> Verb:
    """Classify a tool by its name or, if that has no known verb, by the first word of its description."""
    verbs = list(filter(None, map(_verb_in, words_of(name))))
    if Verb.DELETE in verbs:
        return Verb.DELETE
    if verbs[:1] == [Verb.READ]:
        # As in `get_or_create`.
        return next((verb for verb in verbs if verb is not Verb.READ and _CONJUNCTIONS.occurs_in(name)), Verb.READ)
    if verbs:
        return verbs[0]
    opening = next(map(_verb_in, words_of(description[:30])), None)
    # "Get the next job" may well take it off the queue.
    return Verb.UNKNOWN if opening in (None, Verb.READ) else opening


@lru_cache(maxsize=4096)
def kind_of(name: str, *, is_a_tool: bool = False) -> tuple[str, ...]:
    """Return the nouns of a name: `comment` for `add_comment_to_issue`, and `task list` for `get_task_list`."""
    rest = list(words_of(name))
    if verb := next(filter(_verb_in, rest), None):
        rest.remove(verb)
    elif is_a_tool and len(rest) > 1:
        # A verb that we do not know, as in `pin_note`.
        del rest[0]
    return tuple(word for word in takewhile(lambda word: word not in _PREPOSITIONS, rest) if word not in _NO_NOUN)


def sets_a_value(name: str) -> bool:
    return _SETS.starts(name)


def is_destructive(tool: Tool) -> bool:
    """Whether the tool is marked or named as destructive. One that is not may still be."""
    marked = tool.hint("destructiveHint")
    if isinstance(marked, bool):
        return marked
    return tool.hint("readOnlyHint") is not True and verb_of(tool.name) is Verb.DELETE


def only_reads_or_adds(tool: Tool) -> bool:
    """Whether the tool is known to leave alone what exists. Unknown is False."""
    description = tool.description
    verb, words, marked = verb_of(tool.name, description), words_of(tool.name), tool.hint("destructiveHint")
    if marked is True or verb in (Verb.CHANGE, Verb.DELETE):
        return False
    if marked is False:
        return not _SETS.starts(tool.name)
    harmless = (Verb.COMPUTE, Verb.ADD) if tool.hint("readOnlyHint") is False else (Verb.COMPUTE, Verb.ADD, Verb.READ)
    if _DESTROYS_IN_PROSE.search(description[:1000]):
        return False
    if any(first in _CONJUNCTIONS and _verb_in(second) not in harmless for first, second in pairwise(words)):
        return False
    if len(words) == 1 and words[0] in _REPORTS:
        return Verb.READ in harmless
    word = next(filter(_verb_in, words), "")
    if word in _AMBIGUOUS:
        leads = word == words[0] and word not in _MISLEADING
        is_followed_by_a_change = any(_verb_in(other) in (Verb.PUT, Verb.CHANGE) for other in split(tool.name)[1:])
        return verb in harmless and not is_followed_by_a_change and (leads or word == words[-1] == "list")
    return verb in harmless


def adds_a_separate_thing(name: str, *, is_named: bool) -> bool:
    """Whether a tool that adds makes a thing of its own, and does not extend or overwrite one. Unknown is False.

    `is_named` says that the call gives the new thing a name.
    """
    kind = " ".join(kind_of(name))
    if "append" in words_of(name) or _PARTS.ends(kind):
        return False
    return is_named or _COUNTABLE.ends(kind)


def replaces_or_removes(tool: Tool) -> bool:
    """Whether the tool is known to change what exists. Unknown is False."""
    verb = verb_of(tool.name, tool.description)
    return verb in (Verb.CHANGE, Verb.DELETE) or tool.hint("destructiveHint") is True


def replaces_the_whole(name: str) -> bool:
    return _SETS.occurs_in(name)


def involves_two_things(name: str) -> bool:
    return _PAIRS.occurs_in(name)


def takes_its_target_away(name: str) -> bool:
    """Whether a second call could not find what the first was given."""
    return verb_of(name) is Verb.DELETE or not {"move", "rename", "archive"}.isdisjoint(words_of(name))


def acts_on_many(name: str) -> bool:
    return is_plural(name) or _BULK_VERBS.occurs_in(name) or _MANY.occurs_in(name)


def spares_its_argument(name: str, description: str) -> bool:
    """Whether the tool acts on things other than the one that it is given, as `delete_all_except` does."""
    return _SPARES.occurs_in(name) or bool(_SPARES_IN_PROSE.search(description[:200]))


def asks_for_removal(name: str) -> bool:
    """Whether a parameter or a choice would have a tool remove or replace things, as `overwrite` does."""
    return _OVERWRITES.occurs_in(name) or (_VERBS[Verb.DELETE].starts(name) and not name.startswith(("stop", "exit")))


def returns_errors_as_data(name: str, description: str) -> bool:
    """Whether the tool shows errors, judges its input, or reports how something else went."""
    is_a_report = _OUTCOMES.ends(name) and verb_of(name) in (Verb.READ, Verb.UNKNOWN)
    return is_a_report or _ERRORS_ARE_DATA.occurs_in(name) or _JUDGES.starts(name) or _CHECKS.starts(description[:30])


def may_rightly_find_nothing(name: str) -> bool:
    """Whether "not found" may be the tool's answer: it searches, or it deletes and has nothing left to do."""
    return _SEARCHES.occurs_in(name) or verb_of(name) is Verb.DELETE


def gives_a_summary(name: str) -> bool:
    return _BRIEF.occurs_in(name)


def is_about_the_server(name: str) -> bool:
    return _ABOUT_THE_SERVER.occurs_in(name)


def states_a_length_limit(text: str) -> bool:
    return bool(_STATES_A_LIMIT.search(text))


def states_a_conversion(text: str) -> bool:
    return bool(_STATES_A_CHANGE.search(text))


def leaves_something_open(tool: str, others: Iterable[str]) -> bool:
    """Whether each call may rightly hold a process or a file, as `start_job` does, or `load_db` beside `close_db`."""
    if _OPENS.occurs_in(tool) and (_OPENS.starts(tool) or not _names_a_reader(tool)):
        return True
    if not _MAKES.occurs_in(tool):
        return False
    nouns = {word for word in words_of(tool) if word not in _MAKES}
    closers = (other for other in others if _CLOSES.occurs_in(other))
    return _LIVE_THINGS.occurs_in(tool) or any(nouns.intersection(kind_of(other, is_a_tool=True)) for other in closers)


def _names_a_reader(tool: str) -> bool:
    """Whether a word such as `open` only describes what is read, as in `list_open_issues`."""
    return verb_of(tool) is Verb.READ and not _OPENS.ends(tool)
