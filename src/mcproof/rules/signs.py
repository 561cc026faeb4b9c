"""Reads a server's error texts. Each sign is one that people do not write on purpose."""

import re

from mcproof.model.exchange import Exchange, Outcome
from mcproof.model.lazy import lazy_pattern
from mcproof.model.values import strings_in
from mcproof.model.words import quote

_STACK_TRACE = lazy_pattern(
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

_RUNTIME_ERROR = lazy_pattern(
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
    | Cannot\ convert\ undefined\ or\ null\ to\ object | [\w)\]]\.[\w$]+\ is\ not\ a\ function
    | [\w)\]]\ is\ not\ iterable | is\ not\ an\ object\ \(evaluating | Maximum\ call\ stack\ size\ exceeded
    | ReferenceError:\  | Invalid\ array\ length(?![:,;.(\ ]*\w) | Converting\ circular\ structure\ to\ JSON
    | runtime\ error:\ (?:index|slice|invalid\ memory|integer\ divide) | interface\ conversion:\ interface
    | assignment\ to\ entry\ in\ nil\ map | Cannot\ invoke\ "[^"\n]{1,300}"\ because\ [^\n]{1,300}\ is\ null
    | Index\ -?\d+\ out\ of\ bounds\ for\ length\ \d+ | class\ [\w.$]+\ cannot\ be\ cast\ to\ class
    | called\ `\w+::unwrap\(\)` | (?:NullPointer|NullReference|IndexOutOfBounds|IndexOutOfRange|ClassCast)Exception
    | Object\ reference\ not\ set\ to\ an\ instance | undefined\ method\ [`'][^\n]{1,80}\ for\ nil
    """,
    re.VERBOSE,
)

# People catch these on purpose, and may add the runtime's words to their own.
_CAUGHT_ON_PURPOSE = lazy_pattern(r"(?:Key|Index|ZeroDivision)Error|.* out of (?:range|bounds)|.* unpack$|pop from")
_CATCH_ALL = lazy_pattern(r"error|exception|fail|unexpected|internal|panic|wrong|could ?n|unable", re.IGNORECASE)

# The Python SDKs put one of these before the text of whatever a tool raised.
_WRAPPER = lazy_pattern(r"Error (?:executing|calling) tool \S+?(?:: (?P<said>.*))?", re.DOTALL)
# All that Python says of a KeyError, and of a division by zero. A person might write either.
_TERSE_EXCEPTION = lazy_pattern(r"'[^'\n]*'|(?:float |integer )?(?:floor )?(?:division|modulo)(?: or modulo)? by zero")
# What a runtime says of a value that it cannot handle. With words of the server's own around it, it was caught.
_UNGUARDED_VALUE = lazy_pattern(
    r"""'[\w-]+'\ codec\ can't\ encode\ .* | cannot\ convert\ float\ (?:infinity|NaN)\ to\ integer
    | (?:Python\ )?int\ too\ (?:large|big)\ to\ convert.* | cannot\ fit\ 'int'\ into\ an\ index-sized\ integer
    | date\ value\ out\ of\ range | math\ (?:domain|range)\ error | \(34,\ '[\w\ ]+'\) | range\(\)\ arg\ 3\ must\ .*
    | Invalid\ (?:count\ value:\ \S+|string\ length|time\ value) | to\w+\(\)\ (?:\w+\ )?argument\ must\ be\ between\ .*
    | Reduce\ of\ empty\ array\ with\ no\ initial\ value
    """,
    re.VERBOSE,
)
_LOGGED_BUG = lazy_pattern(
    r"^[\s|│]*((?:Key|Index|Attribute|Name|ZeroDivision|UnboundLocal|Type|Overflow|Recursion|Assertion"
    r"|UnicodeEncode|UnicodeDecode|Memory)Error\b.*)",
    re.MULTILINE,
)

_UPSTREAM = lazy_pattern(
    r"""upstream | rate[\ _-]?limit | too\ many\ requests | quota | timed?[\ -]?out | unavailable | bad\ gateway
    | ECONN\w+ | ENOTFOUND | EAI_AGAIN | ENETUNREACH | getaddrinfo | fetch\ failed | network | name\ resolution
    | connection\ (?:refused|reset|error|attempts\ failed) | (?:not|n't|to)\ (?:connect|reach) | unreachable
    | unauthori[sz]ed | not\ authenticated | forbidden | api[\ _-]?key | credentials | backend
    | (?:HTTP|status|code|returned|responded\ with)[\ :]+(?:40[13]|429|5\d\d)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)

_REFUSAL = lazy_pattern(
    r"""invalid | not\ (?:a\ )?(?:valid|found|allowed|permitted|supported|exist) | no\ such | unknown | unsupported
    | required | missing | must | should | expected | denied | already | validation | n't\ exist | cannot | can't
    | too\ (?:long|large|small|big|many|short) | out\ of\ range | exceed | empty | no\ \w+\ (?:found|with|named)
    """,
    re.VERBOSE | re.IGNORECASE,
)

# A line of a log opens with `ERROR:` too, so most of these count only where a refusal follows.
_ERROR_OPENING = lazy_pattern(
    r"""\s*(?:(?P<sure>Traceback\ \(most|Unknown\ tool\b|Error\ (?:executing|calling|processing)\b)
    | (?:❌\ *)?(?:[A-Z]\w{1,20}\ )?(?:\w{0,20}(?:Error|Exception)|error)(?:\ \w+ing\b[^:\n]{0,60})?:
    | (?:❌\ *)?(?:An\ error\ occurred|Failed\ to)\b | \{\s*"error"\s*:\s*"(?=[^"]*"\s*\}\s*$))""",
    re.VERBOSE,
)
_NOTHING_DONE = lazy_pattern(
    r"""not[\ _]found | no\ such | (?:not|n't)\ exist | already\ exists | ^[^\w{]*(?:error|invalid|unknown|only)\b
    | "(?:success|ok)":\s*false | "status":\s*"(?:error|fail) | "error":\s*["{]
    """,
    re.VERBOSE | re.IGNORECASE,
)
_UNDEFINED_NAME = lazy_pattern(r"\b(\w++)'? is not defined")
_FIRST_WORD = lazy_pattern(r"\W*+(\w*)")
_NO_SUCH = r"(?:unknown|no such|unrecogni[sz]ed) {0}\b|(?<![\w-]){0}(?: \S+)? not found"
_READ_AT_MOST = 100_000


def unechoed(pattern: re.Pattern[str], text: str, exchange: Exchange) -> re.Match[str] | None:
    """The first match, unless we sent that very text ourselves."""
    match = pattern.search(text, 0, _READ_AT_MOST)
    if match is None or any(pattern.search(sent, 0, _READ_AT_MOST) for sent in strings_in(exchange.params)):
        return None
    return match


def _ran_our_text(text: str, exchange: Exchange) -> bool:
    """Whether the tool evaluates its argument as code, so that the error is about ours and not its own."""
    match = _UNDEFINED_NAME.search(text, 0, _READ_AT_MOST)
    return match is not None and any(
        _FIRST_WORD.findall(sent[:_READ_AT_MOST])[0] == match[1]
        for sent in strings_in(exchange.params.get("arguments"))
    )


def _was_expected(line: str, thrown: str) -> bool:
    """Whether a sentence of the server's own leads up to the runtime's words, and not just "Failed to..."."""
    own = _unwrapped(line).partition(thrown)[0]
    is_a_sentence = len(own.split()) >= 3 and not _CATCH_ALL.search(own)
    return is_a_sentence and bool(_CAUGHT_ON_PURPOSE.match(thrown))


def _unwrapped(text: str) -> str:
    return wrapped["said"] or "" if (wrapped := _WRAPPER.fullmatch(text)) else text


def stack_trace(text: str, exchange: Exchange) -> str | None:
    match = unechoed(_STACK_TRACE, text, exchange)
    if match and match[0].startswith("Traceback") and _ran_our_text(text, exchange):
        # Only a frame in one of the server's own files gives anything away.
        match = _STACK_TRACE.search(text, match.end(), _READ_AT_MOST)
    return text[match.start() :].strip() if match else None


def unhandled_exception(exchange: Exchange) -> str | None:
    """The words of the language's runtime, if the refusal or the server's log shows that it threw."""
    text = exchange.complaint.strip()
    data = "\n".join(strings_in((exchange.error or {}).get("data")))
    for said in (text, data):
        if (match := unechoed(_RUNTIME_ERROR, said, exchange)) and not _ran_our_text(said, exchange):
            line = said[said.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
            return None if exchange.is_error and _was_expected(line, match[0]) else line
    if may_be_an_exception(exchange) and (logged := _LOGGED_BUG.findall(exchange.stderr)):
        return None if _ran_our_text(logged[-1], exchange) else str(logged[-1]).strip()
    # A KeyError reads as nothing but the key, and nobody explains a refusal by quoting the argument alone.
    key = text.rpartition(": ")[2]
    if may_be_an_exception(exchange) and key in map(repr, strings_in(exchange.params.get("arguments"))):
        return f"KeyError: {key}"
    return None


def unguarded_value(exchange: Exchange) -> str | None:
    """The runtime's complaint about a value, if the refusal holds nothing else."""
    said = _unwrapped(exchange.complaint.strip())
    return said if _UNGUARDED_VALUE.fullmatch(said) else None


def gist(text: str) -> str:
    """An error's text without the values that vary from call to call."""
    return re.sub(r"\"[^\"]*\"|'[^']*'|-?\d[\d.e+]*", "_", text)[:80].rstrip(" :_")


def may_be_an_exception(exchange: Exchange) -> bool:
    """Whether an SDK's wrapper holds nothing, or no more than a bare exception would leave."""
    wrapped = _WRAPPER.fullmatch(exchange.complaint.strip())
    return wrapped is not None and (not wrapped["said"] or bool(_TERSE_EXCEPTION.fullmatch(wrapped["said"])))


def failure_in_success(exchange: Exchange) -> str:
    """The text of a successful result that is nothing but an error message, and not ours sent back."""
    texts = exchange.texts
    if len(texts) != 1 or len(texts[0]) > 2000 or not (opening := _ERROR_OPENING.match(texts[0])):
        return ""
    said = texts[0].strip()
    if any(
        sent and (sent in opening[0] or opening[0].strip() in sent) and len(sent) > 3
        for sent in strings_in(exchange.params.get("arguments"))
    ):
        return ""
    # To a tool that runs code, the error in ours is the answer.
    if _ran_our_text(said, exchange) or re.search(r'File "<(?:string|stdin)>"', said):
        return ""
    if said.startswith("Traceback") or _RUNTIME_ERROR.search(said):
        return said
    return said if said.count("\n") < 12 and (opening["sure"] or reads_as_a_refusal(said[opening.end() :])) else ""


def came_to_nothing(exchange: Exchange) -> bool:
    """Whether a success only says that the call failed or found no such thing. It is too loose to accuse on."""
    texts = exchange.texts
    said = len(texts) == 1 and len(texts[0]) < 400 and unechoed(_NOTHING_DONE, texts[0], exchange)
    return bool(said or failure_in_success(exchange))


def reads_as_a_refusal(text: str) -> bool:
    return bool(_REFUSAL.search(text, 0, 2000))


def says_no_such(kind: str, exchange: Exchange) -> bool:
    """Whether the server denies having the very tool, prompt or resource that was asked for."""
    text = exchange.complaint[:300]
    # The wrapper names the tool whatever went wrong, so only the words inside it count.
    said = _unwrapped(text)
    named = (exchange.subject or "") in said
    return bool(re.search(_NO_SUCH.format(kind), said, re.IGNORECASE)) and (named or len(text) < 30)


def blames_upstream(exchange: Exchange) -> bool:
    return bool(_UPSTREAM.search(exchange.complaint, 0, 2000)) and unhandled_exception(exchange) is None


def obstacle(exchange: Exchange) -> str | None:
    """Why the exchange cannot show how the server treats the message, if it cannot."""
    status = exchange.http.status if exchange.http else 0
    if status in (401, 403, 408, 429, 502, 503, 504):
        return f"HTTP {status} came instead of an answer"
    if exchange.outcome in (Outcome.CLOSED, Outcome.DROPPED):
        return "the server went away before it answered"
    if exchange.outcome is Outcome.STILL_WORKING or exchange.needs_input:
        return "the request never came to an end"
    if (exchange.code == -32603 or status == 500) and blames_upstream(exchange):
        return f"the server blames a service behind it: {quote(exchange.complaint)}"
    return None
