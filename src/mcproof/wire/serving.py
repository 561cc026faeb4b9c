"""The settings of every HTTP server that we run: stubs, the mock and the proxy."""

import logging
from typing import Any

#: A server under test may put a long generated value in a URL or a header.
_LONGEST_LINE = 2**20

# aiohttp logs a traceback for each malformed request, whose sender gets an error status anyway.
_LOG = logging.getLogger("mcproof.http")
_LOG.addHandler(logging.NullHandler())

SERVER_SETTINGS: dict[str, Any] = {
    "access_log": None,
    "logger": _LOG,
    "handler_cancellation": True,
    "max_line_size": _LONGEST_LINE,
    "max_field_size": _LONGEST_LINE,
}
