"""mcproof from Python. The commands and the pytest plugin are thin shells around these names.

Each is imported on first use, so that a command pays only for its own.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcproof.api.clients import AsyncClient, Client, Reply
    from mcproof.api.findings import NoAnswer, RuleBroken, RuleWarning
    from mcproof.api.helpers import check_server, fuzz_server
    from mcproof.api.servers import ServerLike, server_of, suite_server
    from mcproof.api.stubs import Stub
    from mcproof.config.host_servers import servers_from
    from mcproof.engine.options import RunOptions, TestFilter
    from mcproof.features.audit.headers import audit_headers
    from mcproof.features.catalog.look import Look, call, catalog, rehearsal
    from mcproof.features.check.baseline import Baseline
    from mcproof.features.check.options import CheckOptions
    from mcproof.features.check.run import check
    from mcproof.features.run import run
    from mcproof.features.verify import VERIFY_PROBES, ProbeResult, Verification, verify
    from mcproof.loader.loading import load_suites
    from mcproof.model.errors import McproofError, NothingSelected, StartError, UsageError
    from mcproof.model.results import ExitStatus, Report, Result, Verdict
    from mcproof.model.server import Auth, Policy, Server, Transport
    from mcproof.redaction.results import Privacy
    from mcproof.rules import RULES
    from mcproof.rules.table import Selection

__all__ = [
    "RULES",
    "VERIFY_PROBES",
    "AsyncClient",
    "Auth",
    "Baseline",
    "CheckOptions",
    "Client",
    "ExitStatus",
    "Look",
    "McproofError",
    "NoAnswer",
    "NothingSelected",
    "Policy",
    "Privacy",
    "ProbeResult",
    "Reply",
    "Report",
    "Result",
    "RuleBroken",
    "RuleWarning",
    "RunOptions",
    "Selection",
    "Server",
    "ServerLike",
    "StartError",
    "Stub",
    "TestFilter",
    "Transport",
    "UsageError",
    "Verdict",
    "Verification",
    "audit_headers",
    "call",
    "catalog",
    "check",
    "check_server",
    "fuzz_server",
    "load_suites",
    "rehearsal",
    "run",
    "server_of",
    "servers_from",
    "suite_server",
    "verify",
]

_NAMES_BY_MODULE = {
    "api.clients": "AsyncClient Client Reply",
    "api.findings": "NoAnswer RuleBroken RuleWarning",
    "api.helpers": "check_server fuzz_server",
    "api.servers": "ServerLike server_of suite_server",
    "api.stubs": "Stub",
    "config.host_servers": "servers_from",
    "engine.options": "RunOptions TestFilter",
    "features.run": "run",
    "features.audit.headers": "audit_headers",
    "features.catalog.look": "Look call catalog rehearsal",
    "features.check.baseline": "Baseline",
    "features.check.options": "CheckOptions",
    "features.check.run": "check",
    "features.verify": "VERIFY_PROBES ProbeResult Verification verify",
    "loader.loading": "load_suites",
    "model.errors": "McproofError NothingSelected StartError UsageError",
    "model.results": "ExitStatus Report Result Verdict",
    "model.server": "Auth Policy Server Transport",
    "redaction.results": "Privacy",
    "rules": "RULES",
    "rules.table": "Selection",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(import_module(f"mcproof.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
