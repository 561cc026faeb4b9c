"""A server that we started is gone soon after SIGTERM, and after SIGINT."""

import shlex
import signal
import sys

import pytest

from mcproof.api import Server
from mcproof.probes import catalog, exits
from mcproof.wire.process import Child

from support.plain import BOTH_ERAS, complaints, quick_check, results
from support.plain import plain as plain
from support.real import SERVERS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")

RULE = "server.exits-on-signal"
LODGER = (sys.executable, "-S", str(SERVERS / "lodger.py"))


@pytest.fixture(autouse=True)
def only_these_probes(monkeypatch):
    monkeypatch.setattr("mcproof.features.check.run.PROBES", (catalog.listings, exits.own_process, exits.signals))
    # A shell starts its background jobs with SIGINT ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("mcproof.engine.exits.PATIENCE", 1.5)


def launched(line, *switches):
    """Behind a shell that, like many a launcher, passes no signal on."""
    return Server(command=("sh", "-c", line.format(shlex.join([*LODGER, "stdio", *switches]))))


@pytest.mark.parametrize(
    "server",
    [
        Server(command=(*LODGER, "stdio")),
        Server(command=(*LODGER, "stdio", "leaves-at-the-next-line")),
        launched("{}; true"),
        launched("(trap '' TERM INT; sleep 60) & exec {}"),
    ],
    ids=["any exit status", "blocked in a read, with last words", "behind a launcher", "a helper holds stdout"],
)
def test_a_server_that_leaves_passes(server):
    report = quick_check(server)

    assert complaints(report, "inconclusive") == []
    assert results(report, "pass", id=RULE)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_server_that_ignores_a_signal_gets_a_warning_that_names_it(impatient, name):
    report = quick_check(Server(command=(*LODGER, "stdio", f"ignores-{name}")))

    assert [(result.id, result.cause) for result in results(report, "warn", "fail")] == [(RULE, name)]


def test_a_server_that_outlives_its_launcher_is_not_gone(impatient):
    report = quick_check(launched("{}; true", "ignores-SIGTERM"))

    assert [result.cause for result in results(report, "warn", id=RULE)] == ["SIGTERM"]


def test_the_signals_are_sent_once_for_both_eras(plain, monkeypatch):
    sent, send = [], Child.signal
    monkeypatch.setattr(Child, "signal", lambda child, name: (sent.append(name), send(child, name)))

    report = plain.check(revisions=BOTH_ERAS)

    (held,), (skip,) = (results(report, verdict, id=RULE) for verdict in ("pass", "skip"))
    assert skip.message == f"judged once, in revision {held.revision}"
    assert sent == ["SIGTERM", "SIGINT"]


def test_a_signal_that_the_server_inherits_as_ignored_is_a_skip():
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    (skip,) = results(quick_check(Server(command=(*LODGER, "stdio"))), "skip", id=RULE)

    assert "SIGINT ignored" in skip.message


def test_a_server_that_we_did_not_start_is_a_skip(plain):
    (skip,) = results(plain.check(transport="http"), "skip", id=RULE)

    assert "did not start" in skip.message
