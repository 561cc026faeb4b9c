"""Checks each result, request and notification against its shape in `vocabulary`."""

from mcproof.model.catalog import LISTINGS
from mcproof.model.exchange import Exchange, Frame, Session
from mcproof.model.paths import general_path, show_path
from mcproof.model.results import Verdict
from mcproof.model.rule import Finding
from mcproof.model.values import Json, as_object, as_text
from mcproof.rules import client_requests, jsonrpc, lifecycle, listings, meta, notifications, prompts, resources, tools
from mcproof.rules.shapes import Misfit, ShapeReport
from mcproof.rules.table import Judgement, on_message, on_result
from mcproof.rules.vocabulary import vocabulary_of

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
