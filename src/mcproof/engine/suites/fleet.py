"""All the hosts of a suite: one for each server, cell and identity that a test has asked for."""

import asyncio
from dataclasses import replace

from mcproof.engine.suites.estate import Estate
from mcproof.engine.suites.hosts import Host
from mcproof.engine.suites.plan import ServerPlan, Test, merged_settings
from mcproof.model.values import JsonObject
from mcproof.redaction.results import Redactor


class Fleet:
    def __init__(self, estate: Estate, redactor: Redactor) -> None:
        #: Every host there has been, for the report.
        self.hosts: list[Host] = []
        self._estate = estate
        self._redactor = redactor
        #: By the server's name, the identity, and the id of a test that has a fresh server.
        self._open: dict[tuple[str, str, int], Host] = {}

    def plan_of(self, test: Test, server: str) -> ServerPlan:
        in_cell = test.cell is not None and test.cell.server.name == server
        return test.cell.server if test.cell and in_cell else self._estate.suite.servers[server]

    def host(self, test: Test, server: str, identity: str = "") -> Host:
        fresh = test.fresh if server == test.server else None
        key = server, identity, 0 if fresh is None else id(test)
        if key not in self._open:
            plan, owner = self.plan_of(test, server), None
            cell = test.cell if test.cell and plan is test.cell.server else None
            if identity:
                plan = _as_identity(plan, fresh or {}, self._estate.suite.identities[identity])
                fresh, owner = None, self.host(test, server) if "url" in plan.settings else None
            self._open[key] = Host(self._estate, plan, self._redactor, fresh, cell=cell, identity=identity, owner=owner)
            self._open[key].is_fresh = bool(key[2])
            self.hosts.append(self._open[key])
        return self._open[key]

    def in_the_way_of(self, test: Test, servers: set[str]) -> list[Host]:
        """The hosts of another cell. One cell runs at a time, since two may want the same port or files."""
        return [
            host
            for (server, _, fresh), host in self._open.items()
            if server in servers and not fresh and host.cell is not (test.cell if server == test.server else None)
        ]

    def shared(self) -> list[Host]:
        return [host for key, host in self._open.items() if not key[2]]

    def fresh_for(self, test: Test) -> list[Host]:
        return [host for key, host in self._open.items() if key[2] == id(test)]

    async def close(self, hosts: list[Host] | None = None, *, at_once: bool = False) -> None:
        hosts = list(self._open.values()) if hosts is None else hosts
        self._open = {key: host for key, host in self._open.items() if host not in hosts}
        try:
            # Identities leave first, while the process that they share is still there.
            await asyncio.gather(*(host.close(at_once=at_once) for host in hosts if host.identity))
        finally:
            await asyncio.gather(*(host.close(at_once=at_once) for host in hosts if not host.identity))


def _as_identity(plan: ServerPlan, fresh: JsonObject, identity: JsonObject) -> ServerPlan:
    """It never inherits the server's own credentials. Over HTTP it is its headers, and over stdio its process."""
    settings = merged_settings(plan.settings, fresh)
    settings.pop("auth", None)
    settings["headers"] = {k: v for k, v in settings["headers"].items() if k.lower() != "authorization"}
    wanted = ("headers", "auth") if "url" in settings else ("env", "args")
    own = {key: value for key, value in identity.items() if key in wanted}
    if "args" in own:
        own["args"] = [*settings.get("args", ()), *own["args"]]
    return replace(plan, settings=merged_settings(settings, own))
