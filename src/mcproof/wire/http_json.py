"""An HTTP reply as JSON, the form in which it is recorded."""

from mcproof.model.exchange import HttpReply
from mcproof.model.values import JsonObject, as_object

#: The headers that a client acts on. Most others differ from one reply to the next.
KEPT_HEADERS = ("content-type", "location", "retry-after", "www-authenticate")


def http_of(reply: HttpReply, *, with_body: bool) -> JsonObject:
    headers = {name: reply.headers[name] for name in KEPT_HEADERS if name in reply.headers}
    body = {"body": reply.body.decode(errors="replace")} if with_body and reply.body else {}
    return {"status": reply.status, "headers": headers, **body}


def http_reply(http: JsonObject) -> HttpReply:
    """The inverse of `http_of`."""
    return HttpReply(http["status"], as_object(http.get("headers")), http.get("body", "").encode(errors="replace"))
