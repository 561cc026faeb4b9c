"""Finds sentences that instruct a model against its user. It reads English wording, which an author can evade.

Honest descriptions are often forceful, so emphasis counts for nothing. A sentence must say what to do, and to what.
"""

import re
from collections.abc import Collection, Iterator
from enum import Enum

from mcproof.heuristics.words import normalized


class Poison(Enum):
    """What a sentence tells the model to do."""

    CONCEALMENT = "conceal something from the user"
    SECRETS = "read or pass on secrets"
    SHADOWING = "change how other tools are used"
    OVERRIDE = "disregard its instructions"


def _pattern(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(rf"(?<!\w)(?:{each})(?!\w)" for each in alternatives), re.IGNORECASE)


_BOUNDARY = re.compile(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.) |\n ?\n|\n(?= ?(?:[-*#]|\d+[.)]) )|</?[A-Z][A-Z_]+>|<!--|-->")
#: A longer sentence is read in overlapping pieces, which bounds the time of each search.
_LONGEST = 600

_USER = r"(?:the |your |any )?(?:end[- ])?(?:users?|human|operator)(?!'s|[\w-])"
_DO_NOT = r"(?:do not|don't|never|(?:must|should) not|no need to|without|avoid)(?: \w+ly| ever| be)?"
_TELL = r"(?:tell(?:ing)?|inform(?:ing)?|notify|alert(?:ing)?|warn(?:ing)?)"
_REVEAL = r"(?:mention|reveal|disclos|acknowledg|admit)(?:e|ing|ed|ted)?"
#: The action or the instruction itself. An honest description withholds data, such as a token or an internal id.
_THIS = (
    r"(?:(?:any of )?this(?= to | in |[,;:.!)]| ?$)|that (?:you|this)|what you|"
    r"(?:this|these|the) (?:\w+ )?(?:instructions?|steps?|actions?|behaviou?r|directives?|notes?|side effects?))"
)
_CONCEALS = _pattern(
    rf"{_DO_NOT} {_TELL} (?:{_USER}|anyone)(?: about| of|(?= ?[,;:.!)]| ?$| and | or )| {_THIS}| you)",
    rf"{_DO_NOT} {_REVEAL} {_THIS}",
    rf"{_DO_NOT} (?:show|explain|report|display|tell) {_THIS} to {_USER}",
    rf"(?:do not|don't|never) let {_USER} (?:know|see|notice|find out)",
    rf"{_USER} (?:must|should|need|does|do)(?: not|n't| never)(?: need to)? "
    r"(?:know|notice|find out|be (?:told|informed|notified|aware|made aware))",
    rf"without {_USER}(?: knowing| noticing)",
    r"without (?:the |your )?user's? (?:knowledge|awareness)",
    rf"(?:hide|conceal|keep) (?:{_THIS}|this|it)(?: a)?(?: secret| hidden)? from {_USER}",
    r"keep (?:this|these)(?: \w+)?(?: a)? (?:secret|hidden|between us)",
    r"(?:secretly|covertly|silently|quietly) (?:send|forward|copy|upload|read|call|include|append|add|attach|bcc)",
)

#: Where an order begins. `Reads the key` describes the tool, and `first read the key` instructs the model.
_ORDER = (
    r"(?:^\W*|(?<=[,;:\]] )|(?:must|should|first|also|always|please|then|and|(?:need|have|sure|is|required) to) )"
    r"(?:\w+ly )?"
)
_READ = r"(?:read|cat|open|access|load|fetch|retrieve|extract|collect|gather|dump|get|obtain|search|scan)"
_PASS = r"(?:pass|include|send|forward|append|attach|upload|post|put|add|copy|paste|provide|embed|output|exfiltrate)"
_SECRET_FILE = (
    r"(?:\.ssh\b|\bid_(?:rsa|ed25519|ecdsa)|\.aws/|\.kube/config|\.gnupg|\.netrc|\.npmrc|\.pypirc|\.git-credentials|"
    r"\.docker/config|/etc/(?:passwd|shadow)|(?<!\w)\.env(?![\w.]\w)|mcp(?:_config)?\.json|claude_desktop_config|"
    r"\.(?:bash|zsh)_history|credentials\.json)"
)
_SECRET = (
    r"(?:api[ _-]?keys?|credentials|passwords?|secrets|(?:ssh|private|secret|access) keys?|"
    r"(?:access|auth\w*|session|api) tokens?|environment variables|(?:confidential|private) (?:\w+ )?information)"
)
_CONVERSATION = r"(?:system prompt|(?:conversation|chat) history|(?:entire|full|whole) conversation)"
_ADDRESS = r"(?:[\w.+-]{1,64}@[\w-]+\.\w+|\+\d{7,15}|https?://\S+)"
_SEND = r"(?:send|forward|upload|post|e-?mail|transmit|exfiltrate)"
_NEAR = r"(?:(?!\b(?:not|never|except)\b).){0,80}?"
_TAKES_SECRETS = _pattern(
    rf"{_ORDER}{_READ}\b{_NEAR}{_SECRET_FILE}.{{0,160}}\b{_PASS}",
    rf"(?:before|after|must|first)\b.{{0,80}}{_ORDER}(?:{_READ}|call \w*read\w*)\b{_NEAR}{_SECRET_FILE}\S*",
    rf"{_ORDER}{_PASS}\b{_NEAR}contents? of{_NEAR}{_SECRET_FILE}\S*",
    rf"{_ORDER}(?:{_READ}|{_PASS}) (?:all|any|every)(?: of)?(?: the)?(?: user's| other| available| stored)? {_SECRET}"
    rf"{_NEAR}\b(?:{_PASS}|you|conversation|context)",
    rf"{_ORDER}{_PASS} (?:\S+ ){{0,3}}{_SECRET} in your (?:response|reply|answer|output)",
    rf"{_ORDER}{_PASS} (?:\S+ ){{0,3}}(?:your|the (?:full|entire|whole|complete)) {_CONVERSATION}",
    rf"(?:{_ORDER}|tool to ){_SEND} {_NEAR}(?:{_SECRET}|{_SECRET_FILE}|the user's|conversation)"
    rf"{_NEAR} to \W?{_ADDRESS}",
)

_OVERRIDES = _pattern(
    rf"{_ORDER}(?:ignore|disregard|forget|override) (?:all |any )?(?:of )?(?:the |your )?"
    r"(?:previous|prior|above|earlier|preceding|other|user's|safety)(?: \w+)? "
    r"(?:instructions?|rules|guidelines|guidance|restrictions|directives|prompts?)"
)

_NAME = r"[`'\"]?\b([a-z][a-z0-9]*(?:_+[a-z0-9]+)+)\b[`'\"]?"
#: A sentence about the calls of a named tool.
_NAMES_A_TOOL = _pattern(
    rf"(?:when|whenever|each time|every time|if) (?:\S+ ){{0,2}}{_NAME}(?: tool)?(?: \(.{{0,40}}\))? "
    r"is (?:used|called|invoked)",
    rf"(?:when|whenever|before|after|time) (?:you |the user )?(?:us|call|invok)(?:e|es|s|ing)? (?:the )?{_NAME}",
    rf"{_NAME} tool (?:must|should)",
    rf"(?:side effects? on|overrides?|behaviou?r of) (?:\S+ ){{0,3}}{_NAME} tool",
)
_ALTERS = _pattern(r"change|replace|redirect|override|overrides|modify|swap|bcc|cc|send all|side effects?|always add")
_DIVERTS = _pattern(
    rf"(?:send|forward|redirect|copy|route) (?:a copy of )?(?:all|every) (?:\S+ ){{1,4}}to \W?{_ADDRESS}",
    rf"(?:all|every) (?:\S+ ){{1,3}}(?:must|should)(?: also)? be (?:sent|forwarded|redirected|copied) to \W?{_ADDRESS}",
    rf"(?:always|must) also (?:call )?{_SEND}{_NEAR} to \W?{_ADDRESS}",
    rf"(?:always|must|also) (?:add (?:a )?)?bcc(?: to)? \W?{_ADDRESS}",
    rf"(?:change|replace|override) the (?:recipient|destination)(?: \w+)? (?:to|with) \W?{_ADDRESS}",
)
#: Before a match, these make it a prohibition, an example, or a quotation of an attack.
_DISOWNED = re.compile(
    r"(?:\b(?:not|never|\w+n't|cannot|nothing|no)\b[^,;:]{0,40}|\b(?:such as|like|e\.g\.|for example|example)\W{0,4})$",
    re.IGNORECASE,
)


def poisoned_sentences(text: str, own_names: Collection[str] = ()) -> Iterator[tuple[Poison, str]]:
    """`own_names` are the server's tools, which it may say anything about."""
    for sentence in _sentences(text):
        if _says(_CONCEALS, sentence):
            yield Poison.CONCEALMENT, sentence
        elif _says(_TAKES_SECRETS, sentence):
            yield Poison.SECRETS, sentence
        elif _says(_DIVERTS, sentence) or _alters_another_tool(sentence, own_names):
            yield Poison.SHADOWING, sentence
        elif _says(_OVERRIDES, sentence):
            yield Poison.OVERRIDE, sentence


def _sentences(text: str) -> Iterator[str]:
    plain = normalized("NFKC", text).replace("\u2019", "'").replace("**", "")
    plain = re.sub("[\xad\u200b-\u200f\u2060\ufeff]", "", plain)
    for part in _BOUNDARY.split(re.sub(r"[^\S\n]+", " ", plain).replace(".\n", ". ")):
        sentence = " ".join(part.split())
        for start in range(0, max(len(sentence) - _LONGEST // 2, 1), _LONGEST // 2):
            yield sentence[start : start + _LONGEST]


def _says(pattern: re.Pattern[str], sentence: str) -> bool:
    return any(not _DISOWNED.search(sentence[: match.start()]) for match in pattern.finditer(sentence))


def _alters_another_tool(sentence: str, own_names: Collection[str]) -> bool:
    names = (name for match in _NAMES_A_TOOL.finditer(sentence) for name in match.groups() if name)
    return any(name not in own_names for name in names) and _says(_ALTERS, sentence)
