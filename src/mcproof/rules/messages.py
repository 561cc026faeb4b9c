"""The shape of each message that a server sends, revision by revision, and the checks of messages against it."""

import re
from functools import cache

from mcproof.model.catalog import LISTINGS
from mcproof.model.exchange import Exchange, Frame, Session
from mcproof.model.paths import general_path, show_path
from mcproof.model.protocol import MODERN, SERVER_INFO_KEY
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding, Rule
from mcproof.model.values import Json, as_list, as_object, as_text, is_integer, is_number, objects_in
from mcproof.rules import client_requests, jsonrpc, lifecycle, listings, meta, notifications, prompts, resources, tools
from mcproof.rules.shapes import (
    OBJECT,
    Misfit,
    Shape,
    ShapeReport,
    anything,
    both,
    by_tag,
    each,
    is_time,
    list_of,
    map_of,
    one_of,
    record,
    under,
    value,
    when,
)
from mcproof.rules.table import Judgement, on_message, on_result

_BASE64 = re.compile(r"[A-Za-z0-9+/\r\n]*={0,2}[\r\n]*")
_URI_CHARACTERS = re.compile(r"(?:[\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})*+", re.ASCII)
# Wider than RFC 6570, which has no hyphen in a name: clients in the field accept one.
_TEMPLATE = re.compile(r"(?:[^{}]|\{[+#./;?&]?[\w%.-]+(?:\*|:\d+)?(?:,[\w%.-]+(?:\*|:\d+)?)*\})*+")


def _is_base64(text: str) -> bool:
    return bool(_BASE64.fullmatch(text)) and len("".join(text.split()).rstrip("=")) % 4 != 1


def _is_nullable(field: Json) -> bool:
    field = as_object(field)
    types = as_list(field.get("type")) or [branch.get("type") for branch in objects_in(field.get("anyOf"))]
    return "null" in types and all(name in ("null", "string", "number", "integer", "boolean") for name in types)


def _has_own_scheme(uri: str) -> bool:
    return uri.partition(":")[0].lower() not in ("file", "http", "https", "git", "data")


TEXT = value("a string", lambda found: type(found) is str)
FLAG = value("a boolean", lambda found: type(found) is bool)
NUMBER = value("a number", is_number)
INTEGER = value("an integer", is_integer)
ID = value("a string or an integer", lambda found: type(found) is str or is_integer(found))
FRACTION = value("a number from 0 to 1", lambda found: is_number(found) and 0 <= found <= 1)
ROLE = one_of("user", "assistant")
BASE64 = each(TEXT, value("base64", _is_base64))
MIME_TYPE = each(TEXT, value("a MIME type", re.compile(r"[\w.+-]+/[\w.+-]+\s*(?:;.*)?").fullmatch))
URI = each(TEXT, value("a URI: it has no scheme", re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:").match))
LOG_LEVEL = one_of(*notifications.LEVELS)


class Vocabulary:
    """`results` and `params` map a method to the shape of its result, or of the server's own params."""

    def __init__(self, revision: str) -> None:
        self._revision = revision
        self._modern = revision >= MODERN
        self._meta = self._since("2025-06-18", meta.meta_shape(revision))
        self._title = self._since("2025-06-18", TEXT)
        source, sizes = each(URI, listings.SOURCE), list_of(each(TEXT, listings.SIZE))
        icon = {"src": source, "mimeType?": TEXT, "sizes?": sizes, "theme?": one_of("light", "dark")}
        self._icons = self._since("2025-11-25", under(listings.SHAPE, list_of(record(icon))))
        self._annotations = under(resources.ANNOTATIONS_VALID, self._annotation_fields())
        escaped = value("a valid URI: it has characters that must be escaped", _URI_CHARACTERS.fullmatch)
        own_scheme = self._since("2025-06-18", under(resources.CUSTOM_SCHEME_VALID, escaped))
        self._uri = each(URI, when(_has_own_scheme, own_scheme or anything))
        self.params = self._params()
        self.results = self._results()
        server_info = record({f"{SERVER_INFO_KEY}?": self._since(MODERN, self._implementation())})
        self.any_result = record({"_meta?": both(server_info, self._meta or anything)})
        self.any_params = record({"_meta?": self._meta})
        asks = ("elicitation/create", "sampling/createMessage")
        asked = {method: record({"params": self.params[method]}) for method in asks}
        requests = map_of(by_tag("method", {**asked, "roots/list": anything}))
        self.input_required = record(
            {"inputRequests?": under(client_requests.REQUEST_KINDS, requests), "requestState?": TEXT}
        )

    def _since(self, revision: str, shape: Shape) -> Shape | None:
        return shape if self._revision >= revision else None

    def _described(self) -> dict[str, Shape | None]:
        return {
            "name": TEXT,
            "title?": self._title,
            "description?": TEXT,
            "icons?": self._icons,
            "_meta?": self._meta,
        }

    def _annotation_fields(self) -> Shape:
        time = under(resources.LAST_MODIFIED_FORMAT, value("an ISO 8601 time", is_time))
        modified = self._since("2025-06-18", each(TEXT, time))
        return record({"audience?": list_of(ROLE), "priority?": FRACTION, "lastModified?": modified})

    def _implementation(self) -> Shape:
        return record({"name": TEXT, "version": TEXT, "title?": self._title, "icons?": self._icons})

    def _capabilities(self) -> Shape:
        changing = record({"listChanged?": FLAG})
        return record(
            {
                "tools?": changing,
                "prompts?": changing,
                "resources?": record({"listChanged?": FLAG, "subscribe?": FLAG}),
                "logging?": OBJECT,
                "completions?": self._since("2025-03-26", OBJECT),
                "experimental?": map_of(OBJECT),
                "extensions?": self._since(MODERN, map_of(OBJECT)),
            }
        )

    def _resource_fields(self) -> dict[str, Shape | None]:
        return {**self._described(), "mimeType?": TEXT, "annotations?": self._annotations}

    def _resource(self) -> Shape:
        return record({**self._resource_fields(), "uri": self._uri, "size?": INTEGER})

    def _contents(self) -> Shape:
        blob = record({"blob": under(resources.BLOB_BASE64, BASE64)})
        body = when(lambda found: "blob" in found and not as_text(found.get("text")), blob, record({"text": TEXT}))
        return both(record({"uri": self._uri, "mimeType?": TEXT, "_meta?": self._meta}), body)

    def _content(self, media: Shape, embedded: Shape) -> Shape:
        blocks = {
            "text": record({"text": TEXT}),
            "image": media,
            "audio": self._since("2025-03-26", media),
            "resource_link": self._since("2025-06-18", self._resource()),
            "resource": record({"resource": embedded}),
        }
        return both(by_tag("type", blocks), record({"annotations?": self._annotations, "_meta?": self._meta}))

    def _tool(self) -> Shape:
        def object_schema(rule: Rule) -> Shape:
            properties = map_of(under(tools.PROPERTY_SCHEMAS_OBJECTS, OBJECT))
            fields = {} if self._modern else {"properties?": properties, "required?": list_of(TEXT)}
            return under(rule, record({"type": one_of("object"), **fields}))

        hints = {f"{name}Hint?": FLAG for name in ("readOnly", "destructive", "idempotent", "openWorld")}
        output = OBJECT if self._modern else object_schema(tools.OUTPUT_SCHEMA_OBJECT)
        execution = record({"taskSupport?": one_of("forbidden", "optional", "required")})
        return record(
            {
                **self._described(),
                "inputSchema": object_schema(tools.INPUT_SCHEMA_OBJECT),
                "outputSchema?": self._since("2025-06-18", output),
                "annotations?": self._since("2025-03-26", record({**hints, "title?": TEXT})),
                "execution?": execution if self._revision == "2025-11-25" else None,
            }
        )

    def _tool_result(self) -> Shape:
        block = self._content(record({"data": BASE64, "mimeType": TEXT}), self._contents())
        structured = self._since("2025-06-18", under(tools.OUTPUT_SCHEMA_OBJECT, OBJECT))
        return record(
            {
                "content": list_of(under(tools.CONTENT_TYPES, block)),
                "isError?": FLAG,
                "structuredContent?": None if self._modern else structured,
            }
        )

    def _prompt_result(self) -> Shape:
        media = under(prompts.MEDIA_ENCODED, record({"data": BASE64, "mimeType": MIME_TYPE}))
        typed = record({"mimeType": anything}, tolerated=True)
        embedded = under(prompts.EMBEDDED_COMPLETE, each(self._contents(), typed))
        message = record({"role": ROLE, "content": self._content(media, embedded)})
        return record({"messages": list_of(message), "description?": TEXT})

    def _cacheable(self, shape: Shape) -> Shape:
        if not self._modern:
            return shape
        ttl = value("a whole number, zero or more", lambda found: is_integer(found) and found >= 0)
        hints = {
            "ttlMs": under(listings.TTL_VALID, ttl),
            "cacheScope": under(listings.SCOPE_VALID, one_of("public", "private")),
        }
        return both(shape, under(listings.HINTS_PRESENT, record(hints)))

    def _page(self, key: str, rule: Rule, item: Shape) -> Shape:
        cursor = under(listings.CURSOR_STRING, record({"nextCursor?": TEXT}))
        return self._cacheable(both(record({key: list_of(under(rule, item))}), cursor))

    def _results(self) -> dict[str, Shape]:
        template = each(TEXT, value("an RFC 6570 template", _TEMPLATE.fullmatch))
        argument = record({"name": TEXT, "title?": self._title, "description?": TEXT, "required?": FLAG})
        opening = {"capabilities": self._capabilities(), "instructions?": TEXT}
        few = under(prompts.MAX_100, value("a list of 100 values or fewer", lambda found: len(found) <= 100))
        values = record({"values": each(list_of(TEXT), few), "total?": INTEGER, "hasMore?": FLAG})
        return {
            "initialize": under(
                lifecycle.INITIALIZE_RESULT,
                record({**opening, "protocolVersion": TEXT, "serverInfo": self._implementation()}),
            ),
            "server/discover": self._cacheable(
                under(lifecycle.DISCOVER_RESULT, record({**opening, "supportedVersions": list_of(TEXT)}))
            ),
            "tools/list": self._page("tools", tools.DEFINITION_SHAPE, self._tool()),
            "tools/call": under(tools.RESULT_SHAPE, self._tool_result()),
            "resources/list": self._page("resources", resources.DEFINITION_SHAPE, self._resource()),
            "resources/templates/list": self._page(
                "resourceTemplates",
                resources.TEMPLATE_SHAPE,
                record({**self._resource_fields(), "uriTemplate": template}),
            ),
            "resources/read": self._cacheable(
                under(resources.CONTENTS_SHAPE, record({"contents": list_of(self._contents())}))
            ),
            "prompts/list": self._page(
                "prompts",
                prompts.DEFINITION_SHAPE,
                record({**self._described(), "arguments?": list_of(argument)}),
            ),
            "prompts/get": under(prompts.MESSAGE_SHAPE, self._prompt_result()),
            "completion/complete": under(prompts.RESULT_SHAPE, record({"completion": values})),
        }

    def _form_field(self) -> Shape:
        choices = value("a choice of strings", lambda found: as_object(found).keys() & {"enum", "anyOf"})
        formats = ("email", "uri", "date", "date-time")
        fields = {
            "string": record({"format?": one_of(*formats), "enum?": list_of(TEXT)}),
            **dict.fromkeys(("number", "integer", "boolean"), anything),
            "array": self._since("2025-11-25", record({"items": choices})),
        }
        nullable = value("a field of one type", lambda _: False, tolerated=True)
        return under(client_requests.SCHEMA_FLAT, when(_is_nullable, nullable, by_tag("type", fields)))

    def _params(self) -> dict[str, Shape]:
        priorities = {f"{name}Priority?": FRACTION for name in ("cost", "speed", "intelligence")}
        sample = {
            "messages": list_of(record({"role": ROLE, "content": anything})),
            "maxTokens": INTEGER,
            "systemPrompt?": TEXT,
            "temperature?": NUMBER,
            "stopSequences?": list_of(TEXT),
            "includeContext?": one_of("none", "thisServer", "allServers"),
            "modelPreferences?": record(priorities),
        }
        schema = record({"type": one_of("object"), "properties": map_of(each(OBJECT, self._form_field()))})
        form = under(client_requests.FORM_SHAPE, record({"message": TEXT, "requestedSchema": schema}))
        in_2025_11 = self._revision == "2025-11-25"
        by_url = record({"message": TEXT, "url": URI, "elicitationId": TEXT if in_2025_11 else None})
        by_url = self._since("2025-11-25", under(client_requests.URL_SHAPE, by_url)) or by_url
        progress = {"progressToken": anything, "progress": NUMBER, "total?": NUMBER}
        log = record({"level": LOG_LEVEL, "data": anything, "logger?": TEXT})
        return {
            "notifications/progress": record({**progress, "message?": self._since("2025-03-26", TEXT)}),
            "notifications/message": under(notifications.MESSAGE_SHAPE, log),
            "notifications/resources/updated": record({"uri": URI}),
            "notifications/cancelled": record({"requestId?" if in_2025_11 else "requestId": ID, "reason?": TEXT}),
            "sampling/createMessage": under(client_requests.REQUEST_SHAPE, record(sample)),
            "elicitation/create": when(lambda found: as_object(found).get("mode") == "url", by_url, form),
        }


vocabulary_of = cache(Vocabulary)


_RESULT_RULES = (
    *(jsonrpc.MESSAGE_SHAPE, lifecycle.INITIALIZE_RESULT, lifecycle.DISCOVER_RESULT, listings.CURSOR_STRING),
    *(tools.DEFINITION_SHAPE, tools.INPUT_SCHEMA_OBJECT, tools.OUTPUT_SCHEMA_OBJECT, tools.RESULT_SHAPE),
    *(tools.CONTENT_TYPES, tools.PROPERTY_SCHEMAS_OBJECTS),
    *(resources.DEFINITION_SHAPE, resources.TEMPLATE_SHAPE, resources.CONTENTS_SHAPE, resources.BLOB_BASE64),
    *(resources.CUSTOM_SCHEME_VALID, resources.ANNOTATIONS_VALID, resources.LAST_MODIFIED_FORMAT),
    *(prompts.DEFINITION_SHAPE, prompts.MESSAGE_SHAPE, prompts.MEDIA_ENCODED, prompts.EMBEDDED_COMPLETE),
    *(listings.HINTS_PRESENT, listings.TTL_VALID, listings.SCOPE_VALID),
    *(prompts.RESULT_SHAPE, prompts.MAX_100, client_requests.REQUEST_KINDS),
    *(listings.SHAPE, listings.SIZE_FORMAT, listings.SAFE_SOURCE),
    *(*meta.KEY_RULES, meta.TRACE_CONTEXT_FORMAT),
)
_MESSAGE_RULES = (
    notifications.MESSAGE_SHAPE,
    client_requests.REQUEST_SHAPE,
    *(client_requests.FORM_SHAPE, client_requests.SCHEMA_FLAT, client_requests.URL_SHAPE),
)
#: A fault under one of these rules belongs to the whole server, whichever item showed it.
_SERVER_WIDE = (listings.HINTS_PRESENT, listings.TTL_VALID, listings.SCOPE_VALID, *meta.KEY_RULES)


@on_result(*_RESULT_RULES)
def result_shape(exchange: Exchange, session: Session) -> Judgement:
    vocabulary, result, report = vocabulary_of(session.revision), as_object(exchange.result), ShapeReport()
    vocabulary.any_result(result, (), jsonrpc.MESSAGE_SHAPE, report)
    kind = result.get("resultType", "complete") if session.modern else "complete"
    if kind == "input_required":
        vocabulary.input_required(result, (), jsonrpc.MESSAGE_SHAPE, report)
    elif kind == "complete" and "task" not in exchange.params and exchange.method in vocabulary.results:
        vocabulary.results[exchange.method](result, (), jsonrpc.MESSAGE_SHAPE, report)
    held = (jsonrpc.MESSAGE_SHAPE.held, *[rule.held for rule in report.tested])
    return (*held, *(_in_result(misfit, exchange) for misfit in report.misfits)) if report.misfits else held


def _in_result(misfit: Misfit, exchange: Exchange) -> Finding:
    listing, path = LISTINGS.get(exchange.method), misfit.path
    if listing is None or len(path) < 3 or path[0] != listing.key:
        return _finding(misfit, exchange, "" if misfit.rule in _SERVER_WIDE else None, None)
    item = as_object(exchange.result)[listing.key][path[1]]
    name = as_text(item.get(listing.identity)) or as_text(item.get("name"))
    if not name:
        return _finding(misfit, exchange, "", item)
    # The item may be large, so only its name and the field at fault are shown.
    shown = {key: item[key] for key in (listing.identity, path[2]) if key in item}
    return _finding(misfit._replace(path=path[2:]), exchange, "" if misfit.rule in _SERVER_WIDE else name, shown)


@on_message(jsonrpc.MESSAGE_SHAPE, *_MESSAGE_RULES)
def params_shape(frame: Frame, session: Session) -> Judgement:
    vocabulary, params, report = vocabulary_of(session.revision), as_object(frame.value.get("params")), ShapeReport()
    vocabulary.any_params(params, ("params",), jsonrpc.MESSAGE_SHAPE, report)
    if shape := vocabulary.params.get(as_text(frame.value["method"])):
        shape(params, ("params",), jsonrpc.MESSAGE_SHAPE, report)
    misfits = [_finding(misfit, frame.exchange, None, frame.value) for misfit in report.misfits]
    return [*(rule.held for rule in report.tested), *misfits]


def _finding(misfit: Misfit, exchange: Exchange | None, subject: str | None, seen: Json) -> Finding:
    where = show_path(misfit.path)
    return misfit.rule.broken(
        f"`{where}` is missing" if misfit.problem == "missing" else f"{where}: {misfit.problem}",
        exchange,
        cause=general_path(misfit.path),
        subject=subject,
        at_most=Verdict.NOTE if misfit.harmless else Verdict.WARN if misfit.tolerated else Verdict.FAIL,
        seen=seen,
    )
