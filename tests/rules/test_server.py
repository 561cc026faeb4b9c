from mcproof.model.exchange import Intent, Outcome, Phase

from support.memory import GARBAGE, OVER_HTTP, PLAIN, Case, each_of, play, text

TOKEN = 'made-up-"token"-0123'
GIVEN = {"secrets": {TOKEN: "API_TOKEN", "postgres": "DB_PASSWORD"}}
TRACE = 'Traceback (most recent call last):\n  File "/srv/app.py", line 3, in find\nValueError: no'
PAGE = b"<pre>SyntaxError: Unexpected token<br> &nbsp; &nbsp;at parse (/srv/json.js:92:19)</pre>"


def exits(times=1, intent=PLAIN, *, orderly=False):
    def script(t):
        for _ in range(times):
            # Each round stands for a new connection to the restarted server.
            t.connection.ended_by = ""
            exchange = t.ask(intent=intent)
            t.connection.closed("exited", orderly=orderly)
            t.end(exchange)

    return script


async def exits_after_we_hang_up(t):
    await t.connection.close()
    t.connection.closed("exited with status 1")


def ends(outcome, intent=PLAIN):
    return lambda t: t.end(t.ask(intent=intent), outcome)


def hangs(stderr):
    def script(t):
        exchange = t.begin_call({})
        t.wire.stderr += stderr
        t.end(exchange, Outcome.TIMED_OUT)

    return script


def returns(words, sent="", stderr=""):
    def script(t):
        exchange = t.begin_call({"query": sent})
        t.wire.stderr += stderr
        t.answer(exchange, result={"content": [text(words)]})

    return script


def answers_the_era_probe(words):
    return lambda t: t.answer(t.ask(intent=Intent(phase=Phase.ERA)), error={"code": -32601, "message": words})


# fmt: off
CASES = [
    Case("server.survives", "warn", exits(intent=GARBAGE), exits_after_we_hang_up),
    Case("server.survives", "fail", exits(intent=GARBAGE), exits_after_we_hang_up, OVER_HTTP),
    Case("server.survives", "fail",
         exits(intent=Intent(violates_protocol=True, sent_by_hosts=True)), exits_after_we_hang_up),
    Case("server.survives", "fail", exits(intent=Intent(phase=Phase.ERA)), answers_the_era_probe("No")),
    Case("server.survives", "inconclusive", exits(orderly=True), exits_after_we_hang_up),
    Case("server.responds", "fail", ends(Outcome.TIMED_OUT), ends(Outcome.TIMED_OUT, GARBAGE)),
    Case("server.responds", "warn", ends(Outcome.DROPPED), ends(Outcome.DROPPED, GARBAGE), OVER_HTTP),
    Case("server.responds", "inconclusive", ends(Outcome.STILL_WORKING), ends(Outcome.UNAWAITED)),
    Case("server.responds", "inconclusive", hangs("ConnectionError. Retrying in 12 s"), ends(Outcome.UNAWAITED)),
    Case("server.responds", "inconclusive", hangs("getaddrinfo EAI_AGAIN api.example.com"), ends(Outcome.UNAWAITED)),
    Case("server.responds", "fail", hangs("FileNotFoundError: notes.json"), ends(Outcome.UNAWAITED)),
    Case("server.responds", "fail", hangs("Opened a network connection, timeout 30 s"), ends(Outcome.UNAWAITED)),
    Case("server.responds", "fail", ends(Outcome.TIMED_OUT), lambda t: t.end(t.notify(), Outcome.TIMED_OUT)),
    Case("server.no-leak", "fail", returns(f"key={TOKEN}"), returns(f"Nothing for {TOKEN}", sent=TOKEN), GIVEN),
    Case("server.no-leak", "fail", answers_the_era_probe(TOKEN), returns("The driver is postgres"), GIVEN),
    Case("server.no-leak", "fail", lambda t: t.fail_call(TRACE), lambda t: t.fail_call(TRACE, {"query": TRACE})),
    Case("server.no-leak", "fail",
         returns(f"Seen:\n{TRACE}", stderr=TRACE), returns(f"Seen:\n{TRACE}", stderr="read app.log")),
    Case("server.no-leak", "fail",
         lambda t: t.refuse(t.garble(), 400, PAGE), lambda t: t.refuse(t.garble(), 400, b"<pre>Bad</pre>"), OVER_HTTP),
]
# fmt: on


@each_of(CASES)
def test_the_fault_breaks_its_rule_and_no_other(case):
    assert case.said_of(case.fires) == {(case.rule, case.verdict)}


@each_of(CASES)
def test_the_near_miss_breaks_no_rule(case):
    assert case.said_of(case.quiet) == set()


def test_an_orderly_exit_fails_once_the_same_message_draws_it_again():
    assert ("server.survives", "fail") in play(exits(2, orderly=True)).said
