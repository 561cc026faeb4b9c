"""An MCP server as the subject of a transcript test: each message becomes a call, and another call reads the state."""

from mcproof.engine.context import TechniqueContext
from mcproof.expect.assertions import capture_all
from mcproof.expect.facts import facts_of_exchange
from mcproof.expect.targets import Target
from mcproof.features.transcripts.plan import KIND_KEYS, Answer, MappedCall, Message, ServerMapping, SubjectError
from mcproof.model.errors import Undecided
from mcproof.model.exchange import Exchange
from mcproof.model.paths import Missing, look_up, parsed
from mcproof.model.replies import classify, texts_of
from mcproof.model.templates import as_words, fill
from mcproof.model.text import did_you_mean, quote, series
from mcproof.model.values import Json, JsonObject, as_object, as_text
from mcproof.rules import reply_errors

#: These statuses refuse the sender. Any other obstacle says nothing about the message.
_DENIALS = (401, 403)


class ServerSubject:
    def __init__(self, context: TechniqueContext, mapped: ServerMapping, messages: list[Message]) -> None:
        """Choose each message's call and identity. Raises SubjectError, before anything is sent, if one has none."""
        self._context = context
        self._mapped = mapped
        self._variables = context.test.assertion_context.variables
        self._routes = {message.number: (self._call_for(message), self._identity_of(message)) for message in messages}
        self.exchanges: list[Exchange] = []

    def _call_for(self, message: Message) -> MappedCall:
        calls, by = self._mapped.messages, self._mapped.by
        try:
            kind = message.kind if by is None else as_words(look_up(message.body, by))
        except Missing:
            kind = ""
        if call := calls.get(kind) or calls.get("*"):
            return call
        if not kind:
            places = series([f"`{key}`" for key in KIND_KEYS], last="or") if by is None else "member that `by` names"
            raise SubjectError(f"nothing maps {message}: it has no {places}")
        raise SubjectError(f"nothing maps {message}: `messages` has no `{kind}`.{did_you_mean(kind, calls)}")

    def _identity_of(self, message: Message) -> str:
        senders, sender = self._mapped.senders, as_text(message.body.get("sender"))
        if not senders:
            return self._context.identity
        if sender not in senders:
            raise SubjectError(f"nothing maps {message}: `senders` has no `{sender}`.{did_you_mean(sender, senders)}")
        return senders[sender]

    async def begin(self, header: JsonObject) -> None:
        for call in self._mapped.start:
            self.exchanges.append(exchange := await self._send(call, self._context.identity, "`start`"))
            if not exchange.succeeded:
                raise SubjectError(f"`start`: {classify(exchange).reason}")
            self._capture(call, exchange, "`start`")

    async def deliver(self, message: Message) -> Answer:
        call, identity = self._routes[message.number]
        is_repeat = self._variables.get("message") is message.body
        self._variables["message"] = message.body
        self.exchanges.append(exchange := await self._send(call, identity, str(message)))
        code = _code_at(self._mapped.error_code, exchange)
        if code is not None:
            return Answer(False, code, f"with {quote(code)}")
        if exchange.refused:
            text = _refusal_text(exchange) if self._mapped.error_code is None else ""
            return Answer(False, None, f"({classify(exchange).reason})", text)
        if not is_repeat:
            self._capture(call, exchange, str(message))
        return Answer(True)

    async def state(self, *, final: bool) -> Json:
        exchange = await self._send(self._mapped.state, self._context.identity, "`state`")
        if final:
            self.exchanges.append(exchange)
        try:
            if not exchange.succeeded:
                raise Missing(classify(exchange).reason)
            target = self._mapped.state_at
            state = _data_of(exchange) if target is None else target.find(facts_of_exchange(exchange))
        except Missing as missing:
            if final:
                raise SubjectError(f"`state`: {missing}") from None
            return None
        return parsed(state) if isinstance(state, str) else state

    async def _send(self, call: MappedCall, identity: str, purpose: str) -> Exchange:
        try:
            exchange = await self._context.test.call(
                fill(call.written, self._variables), self._context.server, identity
            )
        except Missing as missing:
            raise SubjectError(f"{purpose}: {missing}") from None
        if exchange.needs_input or (exchange.result is None and not exchange.refused):
            self.exchanges.append(exchange)
            raise SubjectError(f"{purpose}: {classify(exchange).reason}")
        if (why := reply_errors.obstacle(exchange)) and not (exchange.http and exchange.http.status in _DENIALS):
            raise Undecided(f"{purpose}: {why}")
        return exchange

    def _capture(self, call: MappedCall, exchange: Exchange, purpose: str) -> None:
        test = self._context.test
        uncaptured = capture_all(call.capture, facts_of_exchange(exchange), test.assertion_context)
        test.captured |= {name: self._variables[name] for name in call.capture.keys() & self._variables}
        if uncaptured:
            raise SubjectError(f"{purpose}: {uncaptured[0].message}")


def _data_of(exchange: Exchange) -> Json:
    result = as_object(exchange.result)
    structured = result.get("structuredContent")
    if structured is None:
        return "\n".join(texts_of(result))
    # The Python SDKs wrap a value in `result` unless it is an object of a known shape.
    return structured["result"] if as_object(structured).keys() == {"result"} else structured


def _code_at(target: Target | None, exchange: Exchange) -> str | None:
    """Return the error code at the target. A code there makes a refusal even of a result without `isError`."""
    try:
        code = target and target.find(facts_of_exchange(exchange))
    except Missing:
        return None
    return as_words(code) if code else None


def _refusal_text(refusal: Exchange) -> str:
    """Join all that may hold an error code: the message, status, `error.code`, `error.data` and structured content."""
    error, status = as_object(refusal.error), refusal.http.status if refusal.http and refusal.http_refused else None
    parts = (status, error.get("code"), error.get("data"), as_object(refusal.result).get("structuredContent"))
    return "\n".join([refusal.complaint, *(as_words(part) for part in parts if part is not None)])
