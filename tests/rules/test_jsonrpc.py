import pytest

from mcproof.model.exchange import Intent

from support.memory import IN_MODERN, OVER_HTTP, Case, each_of, message, play

LOG = {"method": "notifications/own", "params": {"level": "info", "data": "café"}}
ERROR = {"code": -32601, "message": "Method not found"}
OWN = "notifications/own"
ESSAY = "word " * 400
IN_LATIN_1 = b'{"jsonrpc": "2.0", "method": "notifications/own", "params": {"level": "info", "data": "caf\xe9"}}'


def answered(**members):
    return lambda t: t.answer(t.ask(), **members)


def writes(*values):
    return lambda t: t.write(*values)


def pings(*ids):
    return writes(*(message(id=id, method="ping") for id in ids))


def code(number, **more):
    return lambda t: t.error(number, **more)


def batch_answer(t):
    t.session.revision = "2025-03-26"
    t.write([message(id=t.ask().request["id"], result={}), message(id=t.ask().request["id"], result={})])


def id_reused_with_no_session(t):
    t.session.has_state = False
    pings(0, 0)(t)


def rudely_draws(number):
    return lambda t: t.answer(t.ask(intent=Intent(violates_protocol=True)), error={"code": number, "message": "No"})


# fmt: off
CASES = [
    Case("jsonrpc.envelope", "fail", answered(result={}, jsonrpc="1.0"), answered(result={}, extra=1)),
    Case("jsonrpc.envelope", "fail",
         writes(message(method="notifications/x", params=[])), writes(message(method="notifications/x"))),
    Case("jsonrpc.envelope", "fail",
         lambda t: t.write(b"<html>", on=t.ask()), lambda t: t.write(b"{}", on=t.notify()), OVER_HTTP),
    Case("jsonrpc.utf8", "fail", writes(IN_LATIN_1), writes(IN_LATIN_1.decode("latin-1").encode())),
    Case("jsonrpc.message-shape", "fail",
         writes(message(method=OWN, params={"_meta": 1})),
         writes(message(method=OWN, params={"_meta": {}, "extra": None}))),
    Case("jsonrpc.request-answered", "fail",
         lambda t: t.answer(t.answer(t.ask(), result={}), result={}),
         lambda t: t.answer(t.end(t.ask()), result={})),
    Case("jsonrpc.request-answered", "fail",
         lambda t: t.refuse(t.ask(), 202), lambda t: t.refuse(t.notify(), 202), OVER_HTTP),
    Case("jsonrpc.response-id", "fail", answered(id="1", result={}), answered(id=1.0, result={})),
    Case("jsonrpc.response-id", "fail",
         answered(id=None, error=ERROR), lambda t: (t.garble(), t.write(message(id=None, error=ERROR)))),
    Case("jsonrpc.response-id", "warn",
         lambda t: t.answer(t.ask(intent=Intent(violates_protocol=True)), id=99, error=ERROR),
         lambda t: (t.garble(), t.write(message(error=ERROR)))),
    Case("jsonrpc.result-xor-error", "fail", answered(result={}, error=None), answered(result={"error": "data"})),
    Case("jsonrpc.result-object", "fail", answered(result=None), answered(result={})),
    Case("jsonrpc.error-shape", "fail", code("-32602"), code(-32602, data=[None])),
    Case("jsonrpc.error-message-brief", "warn",
         lambda t: t.error(-32602, ESSAY),
         lambda t: t.error(-32602, f"Unknown prompt: {ESSAY}", params={"name": ESSAY})),
    Case("jsonrpc.notification-no-id", "fail", writes(message(id=None, **LOG)), writes(message(**LOG))),
    Case("jsonrpc.notification-unanswered", "fail",
         lambda t: (t.notify(), t.write(message(id=None, error=ERROR))),
         lambda t: (t.notify(), t.garble(), t.write(message(id=None, error=ERROR)))),
    Case("jsonrpc.notification-unanswered", "warn",
         lambda t: t.write(message(result={}), on=t.notify()),
         lambda t: t.refuse(t.notify(), 400, b'{"error": "no"}'), OVER_HTTP),
    Case("jsonrpc.server-request-id", "fail", pings(None), pings(0, "")),
    Case("jsonrpc.server-request-id-fresh", "warn", pings(1, 1), pings(1, "1")),
    Case("jsonrpc.server-request-id-fresh", "warn", pings(0, 0), id_reused_with_no_session, OVER_HTTP),
    Case("jsonrpc.no-server-requests", "fail",
         writes(message(id=1, method="roots/list")),
         lambda t: t.call({"resultType": "input_required", "requestState": "s"}),
         IN_MODERN),
    Case("jsonrpc.no-batch-sent", "fail", writes([message(**LOG)]), batch_answer),
    Case("jsonrpc.result-type", "fail",
         lambda t: t.result("x/y", {}, omit="resultType"), lambda t: t.result("x/y", {}), IN_MODERN),
    Case("jsonrpc.result-type-known", "fail",
         lambda t: t.call({"resultType": "done"}),
         lambda t: t.call({"resultType": "input_required", "requestState": "s"}), IN_MODERN),
    Case("jsonrpc.result-type-known", "inconclusive",
         lambda t: t.call({"resultType": "job"}), lambda t: t.call({"content": []}),
         {**IN_MODERN, "capabilities": {"extensions": {"com.example/jobs": {}}}}),
    Case("jsonrpc.reserved-code-undefined", "warn", code(-32099), code(-32603), IN_MODERN),
    Case("jsonrpc.reserved-code-meaning", "fail",
         code(-32021), code(-32021, data={"requiredCapabilities": {"roots": {}}}), IN_MODERN),
    Case("jsonrpc.reserved-code-meaning", "fail", code(-32020), rudely_draws(-32020), IN_MODERN),
    Case("jsonrpc.retired-codes", "warn", code(-32002), code(-32602), IN_MODERN),
    Case("jsonrpc.legacy-code-range", "note", code(-32000), code(-31999), IN_MODERN),
    Case("jsonrpc.custom-code-range", "warn", code(-32768), code(-32769), IN_MODERN),
]
# fmt: on


@each_of(CASES)
def test_the_fault_breaks_its_rule_and_no_other(case):
    assert case.said_of(case.fires) == {(case.rule, case.verdict)}


@each_of(CASES)
def test_the_near_miss_breaks_no_rule(case):
    assert case.said_of(case.quiet) == set()


@pytest.mark.parametrize(("error", "sdk"), [({"code": 0, "message": "Request cancelled"}, True), (ERROR, False)])
def test_a_second_response_to_a_cancelled_request_is_only_a_warning(error, sdk):
    def script(t):
        exchange = t.ask()
        exchange.cancelled = True
        t.answer(t.answer(exchange, result={}), error=error)

    found = [each for each in play(script).findings if each.rule.id == "jsonrpc.request-answered"]

    assert [(each.verdict, each.sdk) for each in found if each.verdict != "pass"] == [("warn", sdk)]
