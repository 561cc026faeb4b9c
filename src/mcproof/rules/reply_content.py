"""Whether a tool's successful result is of use to a model: it holds real values, and is not too large."""

import re
from functools import lru_cache
from itertools import islice

from mcproof.heuristics import garbage
from mcproof.heuristics.failure_reports import Evidence
from mcproof.heuristics.tools import Verb, verb_of
from mcproof.heuristics.upstream import may_end_processes
from mcproof.model.exchange import Exchange, Session
from mcproof.model.replies import payload
from mcproof.model.text import compact, fence, quote
from mcproof.model.values import as_list, as_object, as_text, numbers_in, objects_in, strings_in
from mcproof.rules import reply_errors
from mcproof.rules.arguments import violations_of
from mcproof.rules.table import SHOULD, Judgement, on_result, rule
from mcproof.schema.edge_cases import ORDINARY

MOST_TOKENS = 25_000
#: mcproof's own long strings, which a server repeats or has stored.
_FILLERS = ("x" * 1000, "a" * 1000)
#: A larger number may be a request for that many items.
_SMALL = 100
_LONG_ARGUMENTS = 1000
_MOST_PIECES = 20
_SAMPLES = re.compile(r"mcproof-\w+-samples")

# fmt: off
NO_GARBAGE = rule(
    "tool.no-garbage", SHOULD, "all", "a success holds no `NaN`, `undefined`, `Invalid Date` or `[object Object]`",
    fix="Check the value before formatting it. Refuse input that gives no answer, with `isError: true`, and write "
    "null in JSON for a number that does not exist.",
    source="server/tools#tool-result",
    detail="It counts where a value should stand: after a label, in a short sentence or a URL, or bare in JSON text. "
    "Words that mcproof sent, code and longer prose are left out, as are replies to invalid arguments and to extreme "
    "numbers.",
)
REPLY_SIZE = rule(
    "tool.reply-size", SHOULD, "all", f"a call with default arguments returns at most {MOST_TOKENS:,} tokens",
    fix="Return a page or a summary by default, and say how to get the rest. Hosts cut or refuse a larger reply.",
    source="server/tools#tool-result",
    detail="A token is taken as four bytes of text, or of `structuredContent` if that is longer. Images and audio do "
    "not count. A call that gives an optional argument or a large number is not judged, nor is a reply that holds "
    "what mcproof stored or a file that it made.",
)
# fmt: on


def is_representative(exchange: Exchange) -> bool:
    """Whether the size of the result is the server's doing, and not that of a long argument or of data of ours."""
    was_answered_by_us = exchange.effects is not None and bool(exchange.effects.requests)
    sent = _texts_sent(exchange)
    return not was_answered_by_us and sum(map(len, sent)) < _LONG_ARGUMENTS and not any(map(_SAMPLES.search, sent))


# Each of these keeps its latest answer, since the checks here and the monitor ask in turn about the same call.
@lru_cache(maxsize=1)
def _texts_sent(exchange: Exchange) -> list[str]:
    return list(strings_in(exchange.params.get("arguments")))


@lru_cache(maxsize=1)
def _structured_text(exchange: Exchange) -> str:
    result = as_object(exchange.result)
    return compact(result["structuredContent"]) if "structuredContent" in result else ""


def holds_our_data(exchange: Exchange) -> bool:
    """Whether the result shows what mcproof's earlier calls stored."""
    sent = compact(exchange.params.get("arguments"))
    return any(mark not in sent for mark in re.findall(r"mcproof-\w+", compact(exchange.result)))


@lru_cache(maxsize=1)
def tokens_of(exchange: Exchange) -> int:
    """Estimate what a result costs a model, apart from mcproof's own long strings. A host passes on only one copy."""
    result = as_object(exchange.result)
    embedded = (as_text(as_object(block.get("resource")).get("text")) for block in objects_in(result.get("content")))
    return -(-max(_own_bytes("".join((*exchange.texts, *embedded))), _own_bytes(_structured_text(exchange))) // 4)


def _own_bytes(text: str) -> int:
    size = len(text.encode(errors="replace"))
    for filler in _FILLERS:
        size -= text.count(filler) * len(filler)
    return size


@on_result(REPLY_SIZE, "tools/call")
def size(exchange: Exchange, session: Session) -> Judgement:
    tool, arguments = session.tool_of(exchange), exchange.arguments
    if tool is None or not exchange.succeeded or not is_representative(exchange):
        return None
    required = as_list(tool.input_schema.get("required"))
    if not (exchange.intent.plain_call or all(name in required for name in arguments)):
        return None
    if (tokens := tokens_of(exchange)) <= MOST_TOKENS:
        return REPLY_SIZE.held
    is_asked_for = any(abs(number) > _SMALL for number in numbers_in(arguments))
    if is_asked_for or holds_our_data(exchange):
        return None
    return REPLY_SIZE.broken(f"the reply has about {tokens:,} tokens", exchange, seen="")


@on_result(NO_GARBAGE, "tools/call")
def no_garbage(exchange: Exchange, session: Session) -> Judgement:
    tool, arguments = session.tool_of(exchange), exchange.params.get("arguments")
    if tool is None or not exchange.succeeded:
        return None
    # What one call stored, another may show.
    stored: set[str] = session.lasting.setdefault(NO_GARBAGE.id, set())
    sent = stored | garbage.words_in("\n".join(_texts_sent(exchange)))
    if sent != stored and not tool.hint("readOnlyHint") and verb_of(tool.name) not in (Verb.READ, Verb.COMPUTE):
        stored |= sent
    texts = exchange.texts
    if not garbage.words_in("\n".join([*texts, _structured_text(exchange)])):
        return NO_GARBAGE.held
    is_extreme = any(size > ORDINARY or 0 < size < 1 / ORDINARY for size in map(abs, numbers_in(arguments)))
    is_a_failure = reply_errors.evidence_of_failure(exchange) >= Evidence.MESSAGE
    if is_extreme or is_a_failure or violations_of(exchange, tool) != []:
        return None
    constants = dict.fromkeys(word for text in texts for word in garbage.bare_constants(text))
    found = [(word, f"the JSON text has a bare {word}, which is not JSON") for word in constants]
    # To a tool that evaluates code, NaN or undefined may be the answer.
    if not may_end_processes(tool.name):
        pieces = islice(garbage.garbage_in(payload(exchange.result).value), _MOST_PIECES)
        found += [(word, f"the result has {fence(word)} in place of a value: {quote(line)}") for word, line in pieces]
    for word, message in found:
        if sent.isdisjoint(garbage.words_in(word)):
            return NO_GARBAGE.broken(message, exchange)
    return NO_GARBAGE.held
