"""The certificates with which a stub answers for any host."""

import contextlib
import ssl
import sys
import traceback
from functools import cache, lru_cache

import trustme

#: The variables through which runtimes and libraries are told which certificates to trust.
TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "DENO_CERT", "GIT_SSL_CAINFO"),
    *("AWS_CA_BUNDLE", "HTTPLIB2_CA_CERTS"),
)


@cache
def authority() -> trustme.CA:
    """Made for this run, and trusted by no process but the servers that it starts."""
    return trustme.CA(organization_name="mcproof stand-in")


@lru_cache(maxsize=64)
def _context_for(*names: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0
    authority().issue_cert(*names).configure_cert(context)
    context.sni_callback = _choose_certificate
    return context


def _choose_certificate(connection: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> None:
    with contextlib.suppress(ValueError):
        connection.context = _context_for(name) if name else connection.context


@cache
def _ignore_names_that_are_not_ascii() -> None:
    """`ssl` refuses such a handshake before any callback, and prints a traceback."""
    report = sys.unraisablehook

    def hook(event: "sys.UnraisableHookArgs") -> None:
        callers = [frame.f_code.co_name for frame, _ in traceback.walk_tb(event.exc_traceback)]
        if event.exc_type is not UnicodeDecodeError or callers != ["do_handshake"]:
            report(event)

    sys.unraisablehook = hook


def tls_context(addresses: tuple[str, ...] = ()) -> ssl.SSLContext:
    """Return a context with a certificate for any name, and for these IP addresses, which a client does not name."""
    _ignore_names_that_are_not_ascii()
    return _context_for("127.0.0.1", "::1", *addresses)
