"""Works out which exchange each frame belongs to, also when the server gets ids wrong. No I/O."""

from collections import deque

from mcproof.model import codes
from mcproof.model.exchange import Exchange, Flaw, Frame, Kind, Match, Outcome, Phase
from mcproof.model.protocol import ACKNOWLEDGED, FILTER_KEYS, LISTEN, SUBSCRIPTION_ID
from mcproof.model.values import Json, as_object, as_text, weight_of

_REMEMBERED = 256
#: A load test may abandon all its calls in flight, and each of those may still be answered.
_UNANSWERED_REMEMBERED = 12_000
#: How much memory the exchanges that are over may hold between them.
_REMEMBERED_WEIGHT = 32 * 1024 * 1024
#: How much a server may send, besides answers, without any exchange beginning or ending. Much of it is kept.
_MOST_UNASKED = 192 * 1024 * 1024
#: This many unmatched responses reach that limit too, since after each the client waits for the right one.
_MOST_STRAYS = 300
_LARGE_FRAME = 4096
#: The `trouble` of an exchange that ends because a frame is over these limits.
UNREAD = "sent more than mcproof reads: too large or too deep a message, or a flood of them"


def _key(value: Json) -> str | int | None:
    """Return an id or a token as a dictionary key. JSON has one kind of number, so 1.0 is 1."""
    if type(value) is int or type(value) is str:
        return value
    return int(value) if type(value) is float and value.is_integer() else None


def _retyped(key: str | int | None) -> str | int | None:
    if isinstance(key, str):
        return int(key) if len(key) < 30 and key.removeprefix("-").isdecimal() else None
    return None if key is None else str(key)


def _token_of(exchange: Exchange) -> str | int | None:
    return _key(as_object(exchange.params.get("_meta")).get("progressToken"))


class Router:
    def __init__(self) -> None:
        self.pending: dict[Exchange, None] = {}
        #: The last message other than a liveness check, and so the first suspect for a failure.
        self.latest: Exchange | None = None
        self._by_id: dict[str | int | None, Exchange] = {}
        self._by_token: dict[str | int | None, Exchange] = {}
        self._finished: deque[Exchange] = deque()
        #: Kept apart, since a cancelled or slow request may rightly be answered any number of calls later.
        self._unanswered: deque[Exchange] = deque()
        #: Messages that could cause a response with no id, oldest first.
        self._without_id: deque[Exchange] = deque(maxlen=16)
        #: The server has answered a message sent at this time, so it has read all before it.
        self._read_until = 0.0
        self._has_listened = False
        self._unasked = 0
        #: The weight of the large frames that each exchange holds, oldest first.
        self._heavy: dict[Exchange, int] = {}

    def sent(self, exchange: Exchange) -> None:
        self._unasked = 0
        if sum(self._heavy.values()) > _REMEMBERED_WEIGHT:
            self._forget_large()
        self.pending[exchange] = None
        self._has_listened |= exchange.method == LISTEN
        if (key := _key(exchange.request.get("id"))) is not None:
            self._by_id[key] = exchange
        if (token := _token_of(exchange)) is not None:
            self._by_token[token] = exchange
        if exchange.is_notification or exchange.intent.unreadable:
            self._without_id.append(exchange)
        if exchange.intent.phase is not Phase.LIVENESS:
            self.latest = exchange

    def ended(self, exchange: Exchange) -> None:
        del self.pending[exchange]
        self._unasked = 0
        if exchange.reply is not None:
            self._read_until = max(self._read_until, exchange.started)
        remembered = self._unanswered if exchange.reply is None and "id" in exchange.request else self._finished
        remembered.append(exchange)
        if len(remembered) > (_UNANSWERED_REMEMBERED if remembered is self._unanswered else _REMEMBERED):
            self._forget(remembered.popleft())

    def _forget(self, exchange: Exchange) -> None:
        self._heavy.pop(exchange, None)
        for table, key in ((self._by_id, _key(exchange.request.get("id"))), (self._by_token, _token_of(exchange))):
            if table.get(key) is exchange:
                del table[key]

    def _forget_large(self) -> None:
        """Forget large exchanges early. A few hundred screenshots would otherwise fill the memory."""
        over = [exchange for exchange in self._heavy if exchange not in self.pending]
        weight = sum(self._heavy[exchange] for exchange in over)
        for exchange in over:
            if weight <= _REMEMBERED_WEIGHT:
                break
            weight -= self._heavy.pop(exchange)
            if exchange.reply is not None or exchange in self._finished:
                (self._finished if exchange in self._finished else self._unanswered).remove(exchange)
                self._forget(exchange)
            else:
                # Its answer may still come, and must then be recognised.
                exchange.messages = []

    def route(self, frame: Frame) -> None:
        """Set the frame's `exchange` and `match`. A frame over the memory limits loses its value."""
        self._match(frame)
        exchange = frame.exchange
        is_stray = frame.kind is Kind.RESPONSE and frame.match is Match.UNKNOWN
        if len(frame.raw) >= _LARGE_FRAME or is_stray:
            weight = weight_of(frame.raw)
            is_an_answer = frame.kind is Kind.RESPONSE and frame.match is Match.OWN
            if not is_an_answer:
                if self._unasked > _MOST_UNASKED:
                    frame.raw, frame.value, frame.flaw, frame.kind = frame.raw[:200], None, Flaw.TOO_LARGE, Kind.OTHER
                self._unasked += max(weight, _MOST_UNASKED // _MOST_STRAYS) if is_stray else weight
            if exchange is not None and (is_an_answer or exchange in self.pending):
                self._heavy[exchange] = self._heavy.get(exchange, 0) + weight
        if frame.flaw is Flaw.TOO_LARGE and exchange in self.pending:
            exchange.trouble = UNREAD

    def _match(self, frame: Frame) -> None:
        if frame.kind is Kind.RESPONSE:
            self._route_response(frame)
        elif self._has_listened and frame.kind is Kind.NOTIFICATION and (listen := self._subscription_of(frame)):
            frame.exchange = listen
        elif frame.kind is Kind.NOTIFICATION and frame.value.get("method") == "notifications/progress":
            self._look_up(frame, self._by_token, as_object(frame.value.get("params")).get("progressToken"))
        elif frame.exchange is None:
            frame.exchange, frame.crowded = self._in_flight(frame.kind is Kind.NOTIFICATION), len(self.pending) > 1

    def _subscription_of(self, frame: Frame) -> Exchange | None:
        if frame.exchange is not None:
            return frame.exchange if frame.exchange.method == LISTEN else None
        method, params = as_text(frame.value.get("method")), as_object(frame.value.get("params"))
        tag = as_object(params.get("_meta")).get(SUBSCRIPTION_ID)
        named = self._by_id.get(_key(params.get("requestId") if method == "notifications/cancelled" else tag))
        if named is not None and named.method == LISTEN:
            return named
        if method in FILTER_KEYS or method == ACKNOWLEDGED:
            # It has the wrong tag or none, but can only be meant for a subscription.
            return next((exchange for exchange in reversed(self.pending) if exchange.method == LISTEN), None)
        return None

    def _route_response(self, frame: Frame) -> None:
        carrier, id = frame.exchange, frame.value.get("id")
        if id is None and (loose := self._cause_of_idless(frame)):
            frame.exchange, frame.match = loose, Match.ANONYMOUS
        elif carrier is not None and carrier.is_notification:
            frame.match = Match.ANONYMOUS
        else:
            self._look_up(frame, self._by_id, id)
            if carrier is not None and frame.exchange is not carrier:
                frame.exchange, frame.match = carrier, Match.UNKNOWN

    def _cause_of_idless(self, frame: Frame) -> Exchange | None:
        if (carrier := frame.exchange) is not None:
            return carrier if carrier.is_notification or carrier.intent.unreadable else None
        garbage = [exchange for exchange in reversed(self._without_id) if not exchange.is_notification]
        if garbage and as_object(frame.value.get("error")).get("code") == codes.PARSE_ERROR:
            # Our notifications parse, and one piece of garbage may cause several errors.
            return next((exchange for exchange in garbage if exchange.outcome is Outcome.PENDING), garbage[0])
        unanswered = [exchange for exchange in reversed(self._without_id) if exchange.reply is None]
        awaited = [exchange for exchange in unanswered if exchange.outcome is Outcome.PENDING]
        if any("id" in exchange.request for exchange in self.pending):
            # A request that is still waiting is a likelier cause than a notification read long ago.
            unanswered = [old for old in unanswered if not old.is_notification or old.started >= self._read_until]
        # A slow answer to garbage is legal, so it gets the benefit of the doubt over a notification.
        return min(awaited or unanswered, key=lambda exchange: exchange.is_notification, default=None)

    def _look_up(self, frame: Frame, table: dict[str | int | None, Exchange], value: Json) -> None:
        key = _key(value)
        exact = table.get(key)
        if exact is not None and exact.reply is None:
            frame.exchange, frame.match = exact, Match.OWN
            return
        near = table.get(_retyped(key))
        if exact is not None and near not in self.pending:
            frame.exchange, frame.match = exact, Match.AFTER_ANSWER
        elif near is not None:
            frame.exchange, frame.match = near, Match.RETYPED
        else:
            frame.exchange, frame.match = frame.exchange or self._in_flight(table is self._by_token), Match.UNKNOWN

    def _in_flight(self, notification: bool = False) -> Exchange | None:
        """Return the request that an unaddressed frame most likely concerns. A subscription's own are tagged."""
        pending = [exchange for exchange in self.pending if not (notification and exchange.method == LISTEN)]
        requests = [exchange for exchange in pending if "id" in exchange.request]
        return self.latest if self.latest in pending and not requests else next(reversed(requests), None)
