"""Every start of a server's process goes through the launch wrappers, which are left once it has been stopped."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from dataclasses import replace

import psutil
import pytest

from mcproof import api
from mcproof.engine.lending import lend
from mcproof.features.proxy.relay import relay
from mcproof.features.proxy.traffic import ProxyTraffic
from mcproof.probes import catalog, exits

from support.plain import check
from support.real import SERVERS
from support.suites import needs_linux, passed
from support.suites import suite as suite

LODGER = [sys.executable, "-S", str(SERVERS / "lodger.py")]
#: Logs its process id and the wrappers' variable, and then becomes the real command.
LOGGER = 'echo "$$ $WRAPPED" >> "$0"; exec "$@"'
pytestmark = needs_linux


class Wrappers:
    def __init__(self, log):
        self.log, self.events = log, []
        self.both = (self.outer, self.inner)

    @asynccontextmanager
    async def outer(self, spec):
        self.events.append("enter outer")
        try:
            yield replace(spec, env={**spec.env, "WRAPPED": "outer"})
        finally:
            self.events.append("leave outer")

    @asynccontextmanager
    async def inner(self, spec):
        self.events.append("enter inner")
        env = {**spec.env, "WRAPPED": spec.env["WRAPPED"] + "+inner"}
        try:
            yield replace(spec, command=("sh", "-c", LOGGER, str(self.log), *spec.command), env=env)
        finally:
            alive = any(psutil.pid_exists(int(pid)) for pid, _ in self.starts())
            self.events.append("leave inner" + " too early" * alive)

    def starts(self):
        return [line.split() for line in self.log.read_text().splitlines()] if self.log.exists() else []

    def assert_wrapped(self, times):
        assert [wrapped for _, wrapped in self.starts()] == ["outer+inner"] * times
        assert self.events == ["enter outer", "enter inner", "leave inner", "leave outer"] * times


@pytest.fixture
def wrappers(tmp_path):
    return Wrappers(tmp_path / "starts.log")


@pytest.fixture
def only_signals(monkeypatch):
    monkeypatch.setattr("mcproof.features.check.run.PROBES", (catalog.listings, exits.own_process, exits.signals))
    monkeypatch.setattr("mcproof.engine.exits.PATIENCE", 1.5)


def servers(transport, **settings):
    url = {"url": "http://127.0.0.1:${port}/mcp"} if transport == "http" else {}
    server = {"command": [*LODGER, transport], "env": {"PORT": "${port}"}, "protocol": "2025-11-25", **url, **settings}
    return f"servers: {json.dumps({'lodger': server})}"


def run(path, wrappers):
    return asyncio.run(api.run(api.load_suites([path]), api.RunOptions(launch_wrappers=wrappers.both)))


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_server_of_a_suite_is_wrapped(suite, wrappers, transport):
    assert passed(run(suite.write("tools: [{name: t, tool: ping}]", servers=servers(transport)), wrappers))

    wrappers.assert_wrapped(times=1)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_lent_server_is_wrapped_again_when_it_restarts(suite, wrappers, only_signals, transport):
    (loaded,) = api.load_suites([suite.write("", servers=servers(transport))])

    check(lend(loaded, "lodger", lambda server: replace(server, launch_wrappers=wrappers.both)))

    wrappers.assert_wrapped(times=len(exits.SIGNALS))


def test_a_server_that_should_refuse_to_start_is_wrapped(suite, wrappers):
    refusing = servers("stdio", command=[sys.executable, "-S", "-c", "raise SystemExit(3)"])

    assert passed(run(suite.write("startup: [{name: t, refuses: {exit_code: 3}}]", servers=refusing), wrappers))

    wrappers.assert_wrapped(times=1)


def test_a_server_that_never_gets_ready_leaves_its_wrappers(suite, wrappers):
    failing = servers("http", command=[sys.executable, "-S", "-c", "raise SystemExit(3)"])

    report = run(suite.write("tools: [{name: t, tool: ping}]", servers=failing), wrappers)

    assert report.exit_status() is api.ExitStatus.NO_SERVER
    wrappers.assert_wrapped(times=1)


def test_a_wrapper_is_left_when_the_program_does_not_exist(wrappers):
    server = api.Server(command=("/no/such/program",), launch_wrappers=(wrappers.outer,))

    assert asyncio.run(api.catalog(server, api.Privacy())).value is None
    assert wrappers.events == ["enter outer", "leave outer"]


def test_a_server_behind_the_proxy_is_wrapped(wrappers, monkeypatch):
    monkeypatch.setattr("mcproof.features.proxy.relay._read_stdin", lambda loop, on_data: None)
    server = api.Server(command=(sys.executable, "-S", "-c", "raise SystemExit(3)"), launch_wrappers=wrappers.both)
    traffic = ProxyTraffic(api.Privacy(), api.Selection(), None, lambda result: None)

    asyncio.run(relay(server, None, traffic, 0, lambda url: None))

    assert "exited with status 3" in str(traffic.start_error)
    wrappers.assert_wrapped(times=1)
