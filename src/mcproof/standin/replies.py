"""The replies that nobody wrote: from the API's description where that says what they are, or else made up."""

from collections import Counter

from mcproof.model.upstream import Origin, UpstreamRequest, Variation
from mcproof.model.values import Json, JsonObject
from mcproof.standin.limits import ROOM, weight
from mcproof.standin.openapi import Api, Store
from mcproof.standin.shapes import Shapes, endpoint_of

#: After so many requests to one endpoint in a call its lists are empty, and after ten times as many it has no end.
_MOST_PAGES = 3
_MOST_ENDPOINTS = 10_000


class Replies:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self.store: Store = {}
        #: The weight of the requests since the store was last empty.
        self._stored = 0
        #: The requests of the current call, by endpoint.
        self.repeats: Counter[str] = Counter()

    def count(self, request: UpstreamRequest) -> bool:
        """Count a request of the current call, and return whether the server seems to repeat it without end."""
        if len(self.repeats) > _MOST_ENDPOINTS:
            self.repeats.clear()
        self.repeats[endpoint := endpoint_of(request)] += 1
        return self.repeats[endpoint] > 10 * _MOST_PAGES

    def to(
        self, request: UpstreamRequest, api: Api | None, tool: str = "", variation: Variation = Variation.FULL
    ) -> JsonObject:
        """Return the reply as a route."""
        if api and request.method != "GET":
            if self._stored > ROOM:
                self.store.clear()
            self._stored = weight(request) + (self._stored if self.store else 0)
        route = api.route_for(request, variation, self.store) if api else None
        if route is not None and variation is not Variation.FULL:
            request.origin = Origin.DESCRIBED
        route = route or {"json": self._shapes.reply_to(request, tool)}
        is_past_the_end = self.repeats[endpoint_of(request)] > _MOST_PAGES and "json" in route
        return route | {"json": _last_page(route["json"])} if is_past_the_end else route


def _last_page(reply: Json) -> Json:
    """Empty a reply's lists, and remove its signs of a next page."""
    if not isinstance(reply, dict):
        return [] if isinstance(reply, list) else reply
    ended = {
        name: False if "more" in name.lower() else None for name in reply if "next" in name or "more" in name.lower()
    }
    return {name: _last_page(value) for name, value in reply.items()} | ended
