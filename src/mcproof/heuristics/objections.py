"""Reads, from a refusal, which arguments the server objects to and why."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from mcproof.heuristics.reply_shapes import expectations_in
from mcproof.heuristics.words import START, WordList, singular
from mcproof.model.paths import JsonPath


class Ground(Enum):
    MISSING = auto()
    WRONG_TYPE = auto()
    #: The server has no parameter of that name.
    UNKNOWN_NAME = auto()
    #: The server has no parameters but those named.
    OTHER_NAMES = auto()
    UNKNOWN_VALUE = auto()


class Objection(NamedTuple):
    ground: Ground
    #: As the server spells them, so they may start with a name of its own, such as `body`.
    paths: tuple[JsonPath, ...]
    #: The wording shows that these are names of fields. "Login is required" does not.
    names_fields: bool
    #: The JSON type that is asked for.
    type: str = ""
    #: Any one of the paths would do.
    is_a_choice: bool = False
    #: The refusal also says that a value is bad or names nothing, so this may be only advice on how to do better.
    has_another_reason: bool = False


_TYPES = {
    **dict.fromkeys(("string", "str", "text"), "string"),
    **dict.fromkeys(("number", "integer", "int", "float", "numeric"), "number"),
    **dict.fromkeys(("boolean", "bool"), "boolean"),
    **dict.fromkeys(("array", "list", "sequence"), "array"),
    **dict.fromkeys(("object", "dict", "dictionary", "map", "mapping"), "object"),
}
_WORD = r"(?!(?:is|are|an?|the) )[a-z_$][\w$-]{0,60}(?:\.[\w$-]{1,60}|\[\d{1,4}\]){0,8}"
_NAME = rf"""(?:\\?['"`]{_WORD}\\?['"`]|{_WORD})"""
_PARTS = {
    "name": _NAME,
    "names": rf"{_NAME}(?:(?:,? (?:and|or|nor) |, ?|/)(?:an? |the )?{_NAME}){{0,8}}",
    "types": "|".join(_TYPES),
    "label": r"(?:argument|arg|parameter|param|field|propert(?:y|ie)|key|attribute|input|option)s?",
    "type": r"(?:of type |an? |type )?(?:valid |non-?empty |JSON |[a-z]+-separated )?"
    rf"['\"`]?(?P<type>{'|'.join(_TYPES)})\b['\"`]?",
    # Where a clause starts. Without it, "a valid date is required" would be about a missing `date`.
    "start": r"""(?:^|(?<=[:;.,!(\[{-] )|(?<=[(\[]))(?:(?:the|an?|both|either|(?:at least )?one of) )?""",
    "end": r"(?=\s*(?:$|[.,;:!)(\]]|(?:for|in|to|but|and|when|with|instead)\b))",
}
_ABSENT = (
    r"(?:(?:is|are) (?:an? )?(?:required|mandatory|needed)(?! to (?:be|have|match|exist|contain|start))"
    r"|required\b(?=\W*$)"
    r"|(?:must|should|has to|needs? to) be (?:provided|specified|given|supplied|set|present|defined|non-?empty)\b"
    r"(?! (?:as|in|to|with)\b)|(?:must not|may not|should not|can ?not|can't) be (?:empty|blank|null|undefined)"
    r"|(?:was|were|is) not (?:provided|specified|given|supplied))"
)
_WHICH = (
    r"(?: either| both| an?| the| at least one(?: {label})?(?: of)?| one of)?:? (?P<names>{names})(?: {label})?{end}"
)
#: With whether a bare word may be the name: in "the file is missing" it is a thing, and no argument.
_WORDINGS = [
    (ground, takes_a_bare_word, pattern.format_map(_PARTS))
    for ground, takes_a_bare_word, pattern in (
        (Ground.MISSING, True, r"{start}(?:{label}:? )?(?P<names>{names})(?: {label})?:? " + _ABSENT),
        (Ground.MISSING, True, r"{start}(?P<names>[a-z]+(?: (?!is |are )[a-z]+){{1,2}}) " + _ABSENT),
        (
            Ground.MISSING,
            False,
            r"{start}(?:required )?(?:{label}:? )?(?P<names>{names})(?: {label})? "
            r"(?:(?:is|are|was) (?:missing|empty|undefined)|missing|should be defined){end}",
        ),
        (
            Ground.MISSING,
            False,
            r"missing (?:or \w+ )?(?:an? |the )?(?:required )?{label}(?:\(s\))?:? \[?(?P<names>{names})",
        ),
        (Ground.MISSING, False, r"missing (?:or \w+ )?(?:required:? )?(?P<names>{names})(?: {label})?{end}"),
        (Ground.MISSING, False, r"required {label}(?: (?:is |are )?missing)?:? (?P<names>{names}){end}"),
        (
            Ground.MISSING,
            True,
            r"\bno (?P<names>{names})(?: {label})? (?:was |were )?(?:provided|specified|given|supplied)",
        ),
        (Ground.MISSING, True, r"neither (?P<names>{names}) (?:was|were|is) (?:provided|specified|given|supplied)"),
        (Ground.MISSING, True, r"required {label} (?P<names>{names}) (?:was |is )?not (?:found|provided|set)"),
        (Ground.MISSING, True, r"\b(?:provide|specify|supply|pass|give)" + _WHICH),
        (Ground.MISSING, False, r"\b(?:requires?|needs?|{label} must (?:contain|include|have))" + _WHICH),
        (
            Ground.WRONG_TYPE,
            True,
            r"{start}(?:{label} )?(?P<names>{name})(?: {label})?:? (?:(?:must|should|has to|needs to) be|is not"
            r"|expected|expects) {type}(?: of (?P<item>{types})s\b)?(?P<more>(?!{end}))?",
        ),
        (Ground.WRONG_TYPE, True, r"expected {type} (?:for|at|in) (?:{label} )?(?P<names>{name})"),
        (Ground.WRONG_TYPE, True, r"expected (?:{label} )?(?P<names>{name}) to be {type}(?P<more>(?!{end}))?"),
        (Ground.WRONG_TYPE, True, r"(?:type|value) (?:for|of|at) (?:{label} )?(?P<names>{name})[:,.] expected {type}"),
        (
            Ground.UNKNOWN_NAME,
            True,
            r"(?:unknown|unexpected|unrecogni[sz]ed|unsupported|extra|no such) (?:keyword )?{label}(?:\(s\))?:? "
            r"(?P<names>{names})(?:{end}| is not)",
        ),
        (Ground.UNKNOWN_NAME, False, r"{start}(?:{label} )?(?P<names>{name}) (?:is not allowed|should not exist)\W*$"),
        (
            Ground.OTHER_NAMES,
            True,
            r"(?:unknown|unexpected|unrecogni[sz]ed) (?:argument|param|propert)\w*[.;,]? \(?(?:allowed|valid|expected"
            r"|known|accepted)(?: \w+)?(?::| are) (?P<names>{names})",
        ),
        (Ground.UNKNOWN_VALUE, True, r"{start}(?:{label} )?(?P<names>{name}):? (?:must|should) be one of"),
        (Ground.UNKNOWN_VALUE, True, r"(?:unknown|invalid|unrecogni[sz]ed) (?:value for )?(?P<names>{name})"),
    )
]
_SEPARATOR = re.compile(r"(?:,? (?:and|or|nor) |, ?|/)(?:an? |the )?")
_LABEL = re.compile(rf"\b{_PARTS['label']}\b", re.IGNORECASE)
_SPELT_AS_CODE = re.compile(r"""['"`]|\w[_.\[]\w|[a-z][A-Z]""")
_FILLERS = WordList(
    """argument arg parameter param field property attribute input option it this that one more invalid bad wrong
    error failed validation missing required request response result output"""
)
#: These name nothing that the server could fail to find.
_TEXTS = WordList("text content body title description message")
_SETTINGS = re.compile(
    r"\benv\b|environment|config|\bheader|credential|api[ _-]?key|(?:access|auth|api|bot)[ _-]?token|secret"
    r"|password|\bscope|permission|\bauthenticat|\bauthori[sz]|\blog ?in"
    r"|(?-i:\b[A-Z]{2,}_[A-Z_]{2,}\b)|\s--\w",
    re.IGNORECASE,
)
_EXCLUSIVE = re.compile(
    r"exactly one|only one|not both|mutually exclusive|(?:not|n't|never) (?:provide|specify|supply|pass|give)",
    re.IGNORECASE,
)
_ANOTHER_REASON = re.compile(
    r"not (?:be )?found|no such|(?:not|n't) (?:exist|find|match|valid|parse)|\bno \w+ (?:found|match|with)|already"
    r"|expired|(?:invalid|unknown) (?!input|arg|param|request|body|payload)\w",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:when|if|unless|with|without|only|for)\b", re.IGNORECASE)
_BAD_REQUEST = re.compile(
    rf"(?:HTTP\S*|status\w*|{START}(?:err|error)?code|error|answered|returned|responded(?: with)?|API|failed)"
    r"\W{1,4}(?:400|422)\b|^\W*(?:400|422)\b|Bad Request|Unprocessable (?:Entity|Content)",
    re.IGNORECASE,
)
_READ_AT_MOST = 2000


def objections_in(refusal: str) -> Iterator[Objection]:
    text = refusal[:_READ_AT_MOST]
    for ground, takes_a_bare_word, wording in _WORDINGS:
        for match in re.finditer(wording, text, re.IGNORECASE | re.MULTILINE):
            if ground is not Ground.MISSING or not _EXCLUSIVE.search(text):
                yield from _objection(ground, match, takes_a_bare_word=takes_a_bare_word)
    # A validator inside the tool may as well be reading an API's reply, so these need not be arguments.
    for expected in expectations_in(text):
        if expected.path and not expected.choices:
            ground = Ground.WRONG_TYPE if expected.type else Ground.MISSING
            yield Objection(ground, (expected.path,), False, expected.type)


def _objection(ground: Ground, match: re.Match[str], *, takes_a_bare_word: bool) -> Iterator[Objection]:
    parts, listed = match.groupdict(), match["names"]
    names = [name for name in _SEPARATOR.split(listed) if singular(name.lower()) not in _FILLERS]
    paths = tuple(_path(name.strip("\\'\"`")) for name in names)
    names_fields = bool(_SPELT_AS_CODE.search(listed) or _LABEL.search(match[0].replace(listed, " ")))
    names_fields |= takes_a_bare_word and len(names) > 1
    takes_a_bare_word |= ground is Ground.MISSING and all(name.lower() in _TEXTS for name in names)
    kind = _TYPES.get((parts.get("type") or "").lower(), "")
    if not paths or not (names_fields or takes_a_bare_word):
        return
    if parts.get("item"):
        yield Objection(ground, ((*paths[0], 0),), names_fields, _TYPES[parts["item"].lower()])
    # "A string of five digits" asks for more than a type.
    if parts.get("more") is None:
        is_a_choice = bool(re.search(r"\b(?:n?or|one)\b|/", match[0]))
        rest = match.string.replace(match[0], " ")
        yield Objection(ground, paths, names_fields, kind, is_a_choice, bool(_ANOTHER_REASON.search(rest)))


def _path(name: str) -> JsonPath:
    return tuple(int(step) if step.isdecimal() else step for step in re.findall(r"[^.\[\]]+", name))


def is_about_settings(refusal: str) -> bool:
    """Whether what is missing may be something that the server's user sets up, such as a key."""
    return bool(_SETTINGS.search(refusal, 0, _READ_AT_MOST))


def states_a_condition(text: str) -> bool:
    return bool(_CONDITION.search(text, 0, _READ_AT_MOST))


def reports_a_bad_request(refusal: str) -> bool:
    """Whether the refusal passes on an API's status 400 or 422."""
    return bool(_BAD_REQUEST.search(refusal, 0, _READ_AT_MOST))


def is_an_sdks_objection_to_a_float(refusal: str) -> bool:
    """Whether the words are those of serde or of Go's decoder, which the Rust and Go SDKs call for the server."""
    return bool(re.search(r"invalid type: floating point|cannot unmarshal number", refusal))
