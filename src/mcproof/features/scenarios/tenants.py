"""`hidden_from`: what one identity made is unknown to another."""

import re
from collections.abc import Iterator

from mcproof.engine.context import TechniqueContext
from mcproof.engine.technique import BlockOutcome, BlockOutput
from mcproof.explore.noise import leaves_of, view_of
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing
from mcproof.model.replies import classify
from mcproof.model.rule import Finding
from mcproof.model.templates import as_words
from mcproof.model.text import compact, quote
from mcproof.model.values import Json, JsonObject, as_object
from mcproof.rules import reply_errors

#: A shorter text, such as `open` or `42`, may well be in the other identity's own data.
_DISTINCTIVE = 8


async def run_block(context: TechniqueContext, settings: JsonObject) -> BlockOutput:
    own = context.call
    assert own is not None
    if not own.succeeded:
        raise Missing(f"even its owner does not see it: {classify(own).reason}")
    params = {key: value for key, value in own.params.items() if key not in ("_meta", "requestState", "inputResponses")}
    named = [as_words(value) for value in settings.get("values", ())]
    for value in named:
        if not _shows(own, value):
            raise Missing(f"even its owner does not see {quote(value)}")
    # A refusal may repeat what it was asked.
    marks = named or [mark for mark in _own_texts(context) if _shows(own, mark) and not _holds(params, mark)]
    for identity in settings["identities"]:
        client = await context.test.reach(context.server, identity)
        theirs = await client.request(own.method, params, context.intent)
        shown = [mark for mark in marks if _shows(theirs, mark) and (theirs.succeeded or not _holds(params, mark))]
        if shown:
            problem = f"`{identity}` sees {quote(shown[0])}, which is not theirs"
            yield Finding.failed(f"{problem}. The last request is theirs", (*context.test.exchanges, theirs))
            yield BlockOutcome(decisive=True)
        elif not _is_an_answer(theirs):
            yield Finding.undecided(f"the call as `{identity}` shows nothing: {classify(theirs).reason}")
        elif not theirs.refused and not marks:
            yield Finding.undecided(f"`{identity}` got an answer, and nothing tells whose data it is: give `values`")


def _is_an_answer(exchange: Exchange) -> bool:
    """403 and 404 say that the identity is known, and this is not theirs. 401 says only that its sign-in is bad."""
    if exchange.http is not None and exchange.http_refused:
        return exchange.http.status in (400, 403, 404)
    return exchange.reply is not None and not reply_errors.obstacle(exchange)


def _own_texts(context: TechniqueContext) -> Iterator[str]:
    """Yield the texts that this test wrote to the server or captured, except those that a schema lists."""
    session = context.client.session
    for exchange in context.test.exchanges:
        tool = session.tool_of(exchange)
        if exchange is not context.call and tool and exchange.succeeded and tool.hint("readOnlyHint") is not True:
            schema = compact(tool.input_schema)
            yield from (text for text in _texts(exchange.params.get("arguments")) if compact(text) not in schema)
    yield from _texts(context.test.captured)


def _texts(value: Json) -> Iterator[str]:
    return (leaf for leaf in leaves_of(value).values() if isinstance(leaf, str) and len(leaf) >= _DISTINCTIVE)


def _shows(exchange: Exchange, mark: str) -> bool:
    """Whether the reply holds the mark. The raw content is searched too, since the view parses JSON text."""
    return exchange.reply is not None and _holds([view_of(exchange), as_object(exchange.result).get("content")], mark)


def _holds(value: Json, mark: str) -> bool:
    whole = re.compile(rf"(?<!\w){re.escape(mark)}(?!\w)")
    leaves = leaves_of(value)
    keys = (step for path in leaves for step in path if isinstance(step, str))
    return any(whole.search(as_words(text)) for text in (*leaves.values(), *keys))
