"""Classifies a server's error texts: stack traces, runtime errors, refusals and validators' messages."""

import re
from functools import lru_cache

from mcproof.heuristics.words import END, START, WordList, words_of

_STACK_TRACE = re.compile(
    r"""Traceback\ \(most\ recent\ call\ last\)
    | File\ \\?"[^"\n]{1,300}\.py\\?",\ line\ \d+,\ in\                         # Python
    | (?:\n|\\n)\s{1,8}at\ [^\n]{0,300}?(?:\.[cm]?[jt]sx?|node:[\w/]+):\d+:\d+  # Node
    | \sat\ [\w$.<>/]{1,300}\(\w+\.(?:java|kt|scala):\d+\)                      # JVM
    | \sat\ [^\n]{1,300}\ in\ [^\n]{1,300}\.cs:line\ \d+                        # .NET
    | goroutine\ \d+\ \[running\] | panicked\ at\ \S{1,300}\.rs:\d+             # Go, Rust
    | \.rb:\d+:in\ [`'] | \#\d+\ \S{1,300}\.php\(\d+\):                         # Ruby, PHP
    """,
    re.VERBOSE,
)

_RUNTIME_ERROR = re.compile(
    r"""'\w+'\ object\ (?:has\ no\ attribute|is\ not\ (?:subscriptable|iterable|callable)|does\ not\ support
        |cannot\ be\ interpreted)
    | (?:list|tuple|string)\ (?:assignment\ )?index\ out\ of\ range | (?:list|tuple|string)\ indices\ must\ be
    | unsupported\ operand\ type | not\ supported\ between\ instances\ of | can\ only\ concatenate\ \w+\ \(not
    | unhashable\ type: | object\ of\ type\ '\w+'\ has\ no\ len | argument\ of\ type\ '\w+'\ is\ not
    | cannot\ unpack\ non-iterable | (?:not\ enough|too\ many)\ values\ to\ unpack | pop\ from\ empty\ list
    | \(\)\ argument\ must\ be\ a | can't\ multiply\ sequence\ by | expected\ string\ or\ bytes-like\ object
    | (?<!\w\ )name\ '\w+'\ is\ not\ defined | cannot\ access\ local\ variable | maximum\ recursion\ depth\ exceeded
    | \(\)\ missing\ \d+\ required\ (?:positional|keyword) | \(\)\ got\ an\ unexpected\ keyword\ argument
    | Object\ of\ type\ \w+\ is\ not\ JSON\ serializable | \(\)\ (?:arg\ is\ an\ empty|iterable\ argument\ is\ empty)
    | \b(?:KeyError|IndexError|AttributeError|NameError|ZeroDivisionError|UnboundLocalError)(?::\ |\()
    | Cannot\ (?:read|set)\ propert(?:y|ies)\ [^\n]{0,80}of\ (?:undefined|null) | Cannot\ destructure\ property
    | Cannot\ convert\ undefined\ or\ null\ to\ object | [\w)\]]\??\.[\w$]+\ is\ not\ a\ function
    | [\w)\]]\ is\ not\ iterable | is\ not\ an\ object\ \(evaluating | Maximum\ call\ stack\ size\ exceeded
    | ReferenceError:\  | Invalid\ array\ length(?![:,;.(\ ]*\w) | Converting\ circular\ structure\ to\ JSON
    | runtime\ error:\ (?:index|slice|invalid\ memory|integer\ divide) | interface\ conversion:\ interface
    | assignment\ to\ entry\ in\ nil\ map | Cannot\ invoke\ "[^"\n]{1,300}"\ because\ [^\n]{1,300}\ is\ null
    | Index\ -?\d+\ out\ of\ bounds\ for\ length\ \d+ | class\ [\w.$]+\ cannot\ be\ cast\ to\ class
    | called\ `\w+::unwrap\(\)` | (?:NullPointer|NullReference|IndexOutOfBounds|IndexOutOfRange|ClassCast)Exception
    | Cannot\ access\ '[\w$]+'\ before\ initialization | Assignment\ to\ constant\ variable
    | (?:^|(?<=:\ ))[a-z_$][\w$]*\ is\ not\ (?:defined|a\ function)$ | [\w$]\ is\ not\ a\ constructor$
    | Cannot\ use\ 'in'\ operator
    | Do\ not\ know\ how\ to\ serialize\ a\ BigInt | lateinit\ property\ \w+\ has\ not\ been\ initialized
    | null\ cannot\ be\ cast\ to\ non-null\ type | (?:Arithmetic|NoSuchElement|InvalidCast|KeyNotFound)Exception
    | Object\ reference\ not\ set\ to\ an\ instance | undefined\ method\ [`'][^\n]{1,80}\ for\ nil
    """,
    re.VERBOSE,
)

# People catch these on purpose, and may add the runtime's words to their own.
_CAUGHT_ON_PURPOSE = re.compile(r"(?:Key|Index|ZeroDivision)Error|.* out of (?:range|bounds)|.* unpack$|pop from")
_CATCH_ALL = re.compile(r"error|exception|fail|unexpected|internal|panic|wrong|could ?n|\bunable", re.IGNORECASE)

# The Python and Kotlin SDKs put a prefix before the text of whatever a tool raised; Kotlin's has `null` for no text.
# The C# SDK gives the text of an McpException, and ends with a full stop for any other exception.
_WRAPPER = re.compile(
    r"(?:Error (?:executing|calling) tool \S+?|(?P<csharp>An error occurred invoking) '[^'\n]*'\.?)"
    r"(?:: (?:null|(?P<inner>.*)))?",
    re.DOTALL,
)
# A runtime's whole message for a missing key or item, or for a division by zero. A person might write either.
_TERSE_EXCEPTION = re.compile(
    r"'[^'\n]*'|(?:float |integer )?(?:floor )?(?:division|modulo)(?: or modulo)? by zero"
    r"|/ by zero|Key .* is missing in the map\.|Collection contains no element matching the predicate\."
)
# A runtime's message for a value that it cannot handle. If the server added text around it, it was caught.
_UNGUARDED_VALUE = re.compile(
    r"""'[\w-]+'\ codec\ can't\ encode\ .* | cannot\ convert\ float\ (?:infinity|NaN)\ to\ integer
    | (?:Python\ )?int\ too\ (?:large|big)\ to\ convert.* | cannot\ fit\ 'int'\ into\ an\ index-sized\ integer
    | date\ value\ out\ of\ range | math\ (?:domain|range)\ error | \(34,\ '[\w\ ]+'\) | range\(\)\ arg\ 3\ must\ .*
    | Invalid\ (?:count\ value:\ \S+|string\ length|time\ value) | to\w+\(\)\ (?:\w+\ )?argument\ must\ be\ between\ .*
    | Reduce\ of\ empty\ array\ with\ no\ initial\ value | For\ input\ string:\ ".*"
    | The\ "\w+"\ argument\ must\ be\ of\ type\ .*\ Received\ .*
    """,
    re.VERBOSE,
)
_LOGGED_BUG = re.compile(
    r"^[ \t\r|│]*((?:Key|Index|Attribute|Name|ZeroDivision|UnboundLocal|Type|Overflow|Recursion|Assertion"
    r"|UnicodeEncode|UnicodeDecode|Memory)Error\b.*"
    r"|(?:System|java\.lang)\.(?:NullReference|NullPointer|IndexOutOfRange|InvalidCast|DivideByZero)Exception\b.*)",
    re.MULTILINE,
)

_UPSTREAM = re.compile(
    rf"""timed?-?out | (?:not|n't)\ (?:re)?(?:connect|reach)
    | {START}(?:upstream | rate[\ _-]?limit | too\ many\ requests | quotas?{END} | timed?\ outs?{END} | unavailable
        | bad\ gateway | ECONN\w+ | ENOTFOUND | EAI_AGAIN | ENETUNREACH | getaddrinfo | fetch\ failed
        | network(?:s|ing)?{END} | name\ resolution | connection\ ?(?:refused|reset|error|attempts\ failed)
        | to\ (?:re)?(?:connect|reach) | unreachable | unauthori[sz]ed | not\ authenticated | forbidden
        | api[\ _-]?key | credentials | backend
        | (?:HTTP|status|(?:status|err|error)?code|returned|responded\ with)[\ :]+(?:40[13]|429|5\d\d)\b)
    """,
    re.VERBOSE | re.IGNORECASE,
)

_NO_CONNECTION = re.compile(
    r"""\b(?:ECONNREFUSED | ENOTFOUND | EAI_AGAIN | E(?:NET|HOST)UNREACH | connect(?:ion)?\ ?error)\b
    | name\ resolution | connection\ refused | network\ is\ unreachable | no\ such\ host | name\ or\ service\ not\ known
    """,
    re.VERBOSE | re.IGNORECASE,
)

_REFUSAL = re.compile(
    rf"""n't\ exist | {START}(?:invalid | not\ (?:a\ )?(?:valid|found|allowed|permitted|supported|exist) | no\ such
    | unknown | unsupported | required | missing | (?:must|should)(?:n'?t)?{END} | (?:un)?expected | denied | already
    | validation | can\ ?not | can't | too\ (?:long|large|small|big|many|short) | out\ of\ range | exceed
    | (?:non)?empty | no\ \w+\ (?:found|with|named) | n?either | not\ both | (?:is|not|on)\ a\ directory
    | no\ [\w\ ]{{1,30}}\ (?:provided|given|specified))
    """,
    re.VERBOSE | re.IGNORECASE,
)

_OBJECTION = re.compile(
    r"\b(?:invalid|required|missing|must|expected|needs?|has to be|should be|not (?:a )?valid|wrong"
    r"|please (?:give|provide|specify|supply|pass))\b",
    re.IGNORECASE,
)
_FALLBACK = re.compile(r"\b(?:using|used|ignor\w+|default\w*|assum\w+|fall\w* back|clamped|warning)\b", re.IGNORECASE)
_UNDEFINED_NAME = re.compile(r"(?<![\w.])(\w++)'? is not (?:defined|a function)")
_NO_SUCH = r"(?:unknown|no such|unrecogni[sz]ed) {0}\b|(?<![\w-]){0}(?: \S+)? not found"
# Words that show the arguments were being validated, and not something else inside the tool.
_ABOUT_ARGUMENTS = re.compile(
    r"validation errors? for (?:\w+Arguments|call\[)|Input validation error|Invalid arguments"
)
_WRONG_SHAPE = re.compile(
    r"""\[type=(?:missing|missing_argument|extra_forbidden|unexpected_keyword_argument|literal_error|enum
        |union_tag_\w+|int_from_float|(?:string|int|float|bool|list|dict|model|model_attributes)_type)\b  # pydantic
    | "code":\ "(?:invalid_(?:type|literal|enum_value|union_discriminator)|unrecognized_keys)"              # zod
    | \bRequired\ at\  | Expected\ \w+,\ received\ \w+ | Invalid\ input:\ expected\ \w+,\ received
    | Invalid\ (?:discriminator\ value|enum\ value|literal\ value|option:) | Unrecognized\ key | No\ matching\ discrim
    | is\ a\ required\ property | is\ not\ of\ type\ ['"] | Additional\ properties\ are\ not\ allowed       # jsonschema
    | must\ have\ required\ property | must\ NOT\ have\ additional | missing\ field\ `                      # ajv, serde
    """,
    re.VERBOSE,
)
_ON_THE_MERITS = re.compile(r"\[type=(?:value_error|assertion_error)\b|\n +(?:Value error|Assertion failed), ")
_OUT_OF_BOUNDS = re.compile(
    r"""\[type=(?:(?:greater|less)_than(?:_equal)?|(?:string_)?too_(?:short|long))\b | "code":\ "too_(?:small|big)"
    | (?:Number\ must\ be\ (?:greater|less)|(?:String|Array)\ must\ contain\ at) | Too\ (?:small|big):\ expected
    | is\ (?:less|greater)\ than\ the\ (?:min|max)imum\ of
    """,
    re.VERBOSE,
)
_HAND_WRITTEN = re.compile(r"missing (?:a )?required (?:argument|parameter|field|property)s?\b", re.IGNORECASE)
_CONDITIONAL = re.compile(r"\b(?:when|if|for|either|or|unless|with|without|one of)\b", re.IGNORECASE)
_BAD_RESULT = re.compile(
    r"""Invalid\ tools/call\ result                                                                # TypeScript
    | ^marshaling\ output:\                                                                        # Go
    | ^Failed\ to\ serialize\ structured\ content:\  | ^fail\ to\ serialize\ response\ to\ json    # Rust
    """,
    re.VERBOSE,
)
_SDK_CAUGHT_OUTPUT = re.compile(
    r"""Output\ validation\ error | Invalid\ structured\ content\ for\ tool                        # TypeScript, Python
    | has\ an\ output\ schema\ but\ no\ structured\ content | validation\ errors?\ for\ \w+Output\n
    | ^validating\ tool\ output:\                                                                  # Go
    | ^Tool\ \(.*\)\ output\ validation\ failed | ^Response\ missing\ structured\ content\ which   # Java
    """,
    re.VERBOSE,
)
_NO_MATCHES = re.compile(
    r"\W*(?:nothing\b|(?:found |there (?:are|were) )?(?:no|0) \w.{0,80}(?:found|match|available|exist|yet)"
    r"|(?:found |there (?:are|were) )(?:no|0) |no (?:results?|matches|data|items|entries|records)\b"
    r"|.{0,100}\bis empty or\b)",
    re.IGNORECASE,
)
_SAYS_NOTHING = re.compile(r"\W*+(?:error|failed|failure)?\W*+(?:none|null|undefined|object Object)?\W*", re.IGNORECASE)
_NOT_DONE = WordList("false not busy conflict retry again locked skipped ignored rejected stale queued pending failed")
_READ_AT_MOST = 100_000


# Several rules read each error, most calls of a sweep get the same few, and these patterns are slow.
@lru_cache(maxsize=128)
def _search(pattern: re.Pattern[str], text: str, start: int = 0) -> re.Match[str] | None:
    return pattern.search(text, start)


def find_stack_trace(text: str, start: int = 0) -> re.Match[str] | None:
    return _search(_STACK_TRACE, text[:_READ_AT_MOST], start)


def find_runtime_error(text: str) -> re.Match[str] | None:
    """Find the message with which a language's runtime reports a bug."""
    return _search(_RUNTIME_ERROR, text[:_READ_AT_MOST])


def logged_exception(stderr: str) -> str:
    """Return the last logged exception of a type that programs do not raise on purpose, or ""."""
    return next(reversed(_LOGGED_BUG.findall(stderr)), "")


def is_an_undefined_name(sent: str, error: str) -> bool:
    """Whether the error says that a word of the text that was sent is not defined."""
    match = _search(_UNDEFINED_NAME, error[:_READ_AT_MOST])
    return match is not None and match[1] in re.findall(r"\w+", sent[:_READ_AT_MOST])


def was_expected(line: str, thrown: str) -> bool:
    """Whether the server caught the exception on purpose: its own sentence precedes it, and not just "Failed to"."""
    own = unwrapped(line).partition(thrown)[0] if thrown else ""
    is_a_sentence = len(own.split()) >= 3 and not _CATCH_ALL.search(own)
    return is_a_sentence and bool(_CAUGHT_ON_PURPOSE.match(thrown))


def unwrapped(text: str) -> str:
    """Remove the prefix that an SDK adds to a tool's exception."""
    return wrapped["inner"] or "" if (wrapped := _WRAPPER.fullmatch(text)) else text


def may_be_an_exception(text: str) -> bool:
    """Whether an SDK's wrapper holds nothing, or no more than a bare exception would leave."""
    wrapped = _WRAPPER.fullmatch(text)
    return wrapped is not None and (not wrapped["inner"] or bool(_TERSE_EXCEPTION.fullmatch(wrapped["inner"])))


def is_the_csharp_wrapper(text: str) -> bool:
    return (wrapped := _WRAPPER.fullmatch(text)) is not None and bool(wrapped["csharp"])


def is_an_unguarded_value(text: str) -> bool:
    return bool(_UNGUARDED_VALUE.fullmatch(text))


def reads_as_a_refusal(text: str) -> bool:
    return bool(_search(_REFUSAL, text[:2000]))


def objects_to_an_argument(text: str) -> bool:
    """Whether a short text says what is wrong with a value."""
    return len(text) < 300 and bool(_OBJECTION.search(text))


def admits_a_fallback(text: str) -> bool:
    """Whether the text says that the tool went on without a value that it could not use."""
    return bool(_FALLBACK.search(text))


def says_no_matches(text: str) -> bool:
    """Whether a short success only says that a search or a listing is empty."""
    return len(text) < 200 and bool(_NO_MATCHES.match(text))


def words_of_doubt(text: str) -> set[str]:
    """Return the words of a successful result that suggest that the work was not done."""
    return {word for word in words_of(text) if word in _NOT_DONE}


def says_no_such(kind: str, text: str) -> bool:
    return bool(re.search(_NO_SUCH.format(re.escape(kind)), text, re.IGNORECASE))


def blames_upstream(text: str) -> bool:
    return bool(_search(_UPSTREAM, text[:2000]))


def failed_to_connect(log: str) -> bool:
    return bool(_NO_CONNECTION.search(log[-2000:]))


def explains_nothing(text: str) -> bool:
    return bool(_SAYS_NOTHING.fullmatch(text))


def is_a_placeholder(text: str) -> bool:
    """Whether the text is blank, or what a runtime prints for a missing value or an object."""
    return not text.strip() or text in ("None", "undefined") or "[object Object]" in text


def is_a_validation_report(text: str) -> bool:
    """Whether the text is the full error report of zod or pydantic."""
    return '"path": [' in text or "validation error" in text


def is_about_the_arguments(text: str) -> bool:
    return bool(_ABOUT_ARGUMENTS.search(text))


def is_about_the_result(text: str) -> bool:
    """Whether an SDK refused the tool's own result. TypeScript's does so with the code for invalid params."""
    return bool(_search(_SDK_CAUGHT_OUTPUT, text[:_READ_AT_MOST])) or sdk_rejects_the_result(text)


def rejects_a_shape(text: str) -> bool:
    """Whether the text is a validator's message about a missing field, a type or a choice."""
    # For a union, pydantic also lists the types that the value is not, beside the server's own objection to it.
    return bool(_search(_WRONG_SHAPE, text[:_READ_AT_MOST])) and not _search(_ON_THE_MERITS, text[:_READ_AT_MOST])


def rejects_a_bound(text: str) -> bool:
    return bool(_search(_OUT_OF_BOUNDS, text[:_READ_AT_MOST]))


def demands_an_argument(text: str) -> bool:
    """Whether a server's own words say that an argument is always required."""
    return bool(_HAND_WRITTEN.search(text)) and not _CONDITIONAL.search(text)


def sdk_rejects_the_result(text: str) -> bool:
    return bool(_search(_BAD_RESULT, text[:_READ_AT_MOST]))
